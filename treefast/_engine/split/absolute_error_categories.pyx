"""The optimal binary partition of a feature's categories under weighted absolute error.

Each child predicts a *center*, and each category joins the center with the lower loss. Some best
pair has one center on each side of the overall median. A category's loss is convex, so the matrix
of losses by pair is Monge: raising the lower center never lowers its best partner. Solving the
middle row of a rectangle of pairs thus leaves two smaller rectangles, and each category's choice is
fixed throughout one of them.

Losses are relative to the loss at the median and are built outwards from it. Their rounding error
then shrinks with the distance between the centers, so close centers compare correctly.
"""

from array import array

from cpython.mem cimport PyMem_RawFree
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from treefast._engine.support.memory cimport allocate


cdef struct LinearPiece:  # loss = slope * distance + intercept, from center `start` outwards
    double slope
    double intercept
    int32_t start

cdef struct LossCurve:  # One category's loss on one side of the median.
    LinearPiece* pieces
    int32_t n_pieces
    double initial_slope

cdef struct Center:  # A distinct target. Center 0 of either side is the median.
    double distance
    double fixed_loss    # Of the categories that choose this side throughout the rectangle.
    double slope_change  # The changes hold a sum of curves, and are zero between sums.
    double intercept_change
    double summed_loss

cdef struct MedianSide:
    Center* centers
    LossCurve* curves
    int32_t n_centers

cdef struct CenterRange:  # Both ends are included.
    int32_t first
    int32_t last

cdef struct CenterSearch:
    MedianSide lower
    MedianSide upper
    double best_loss
    int32_t best_lower
    int32_t best_upper


cdef int compute_category_preferences(
    const double* targets,
    const double* weights,
    const int32_t* categories,
    int32_t n_rows,
    int32_t n_categories,
    double* preferences,
) except -1 nogil:
    cdef size_t n_centers = <size_t>n_rows + 1
    cdef size_t n_curves = 2 * <size_t>n_categories
    cdef size_t n_pieces = n_rows + n_curves
    cdef size_t size = (
        n_centers * sizeof(Center) + n_curves * sizeof(LossCurve) + n_pieces * sizeof(LinearPiece)
        + n_categories * sizeof(int32_t)
    )
    cdef Center* centers = <Center*>memset(allocate(size), 0, size)
    cdef LossCurve* curves = <LossCurve*>(centers + n_centers)
    cdef LinearPiece* pieces = <LinearPiece*>(curves + n_curves)
    cdef int32_t* unassigned = <int32_t*>(pieces + n_pieces)
    cdef int32_t median = find_median_row(weights, n_rows)
    cdef int32_t category
    cdef CenterSearch search

    search.lower = MedianSide(centers, curves, 1)
    search.upper = MedianSide(centers + median + 1, curves + n_categories, 1)
    pieces = initialize_curves(
        curves, pieces, targets, weights, categories, n_rows, n_categories, median, -1
    )
    initialize_curves(
        curves + n_categories, pieces, targets, weights, categories, n_rows, n_categories, median, 1
    )
    extend_curves(&search.lower, targets, weights, categories, median, -1, -1)
    extend_curves(&search.upper, targets, weights, categories, median, n_rows, 1)

    search.best_loss = 0
    search.best_lower = 0
    search.best_upper = 0
    for category in range(n_categories):
        unassigned[category] = category
    cdef CenterRange lower = CenterRange(0, search.lower.n_centers - 1)
    cdef CenterRange upper = CenterRange(0, search.upper.n_centers - 1)
    search_rectangle(&search, lower, upper, unassigned, n_categories)
    for category in range(n_categories):
        preferences[category] = compute_preference(
            &search, category, search.best_lower, search.best_upper
        )
    PyMem_RawFree(centers)
    return 0


cdef int32_t find_median_row(const double* weights, int32_t n_rows) noexcept nogil:
    cdef double total_weight = 0
    cdef double weight_so_far = 0
    cdef int32_t row
    for row in range(n_rows):
        total_weight += weights[row]
    for row in range(n_rows - 1):
        weight_so_far += weights[row]
        if 2 * weight_so_far >= total_weight:
            return row
    return n_rows - 1


cdef LinearPiece* initialize_curves(
    LossCurve* curves, LinearPiece* pieces, const double* targets, const double* weights,
    const int32_t* categories,
    int32_t n_rows,
    int32_t n_categories,
    int32_t median,
    int32_t direction,
) noexcept nogil:
    """Give each curve its first piece and capacity for one per row. Return the unused pieces."""
    cdef int32_t row, category
    for row in range(n_rows):
        if direction * (targets[row] - targets[median]) > 0:
            curves[categories[row]].initial_slope -= weights[row]
            curves[categories[row]].n_pieces += 1
        else:
            curves[categories[row]].initial_slope += weights[row]
    for category in range(n_categories):
        pieces[0] = LinearPiece(curves[category].initial_slope, 0, 0)
        curves[category].pieces = pieces
        pieces += curves[category].n_pieces + 1
        curves[category].n_pieces = 1
    return pieces


cdef void extend_curves(
    MedianSide* side, const double* targets, const double* weights, const int32_t* categories,
    int32_t median, int32_t stop, int32_t direction,
) noexcept nogil:
    """Iterate outwards from the median, listing the centers and adding a piece for each row."""
    cdef int32_t row = median
    cdef double distance
    cdef LossCurve* curve
    cdef LinearPiece piece
    while row != stop:
        distance = direction * (targets[row] - targets[median])
        if distance > side.centers[side.n_centers - 1].distance:
            side.centers[side.n_centers].distance = distance
            side.n_centers += 1
        if distance > 0:
            curve = &side.curves[categories[row]]
            piece = curve.pieces[curve.n_pieces - 1]
            piece.slope += 2 * weights[row]
            piece.intercept -= 2 * weights[row] * distance
            piece.start = side.n_centers - 1
            curve.pieces[curve.n_pieces] = piece
            curve.n_pieces += 1
        row += direction


cdef void search_rectangle(
    CenterSearch* search,
    CenterRange lower,
    CenterRange upper,
    int32_t* unassigned,
    int32_t n_unassigned,
) noexcept nogil:
    """Find the best pair in lower x upper. Each recursive call halves the lower range."""
    if lower.first > lower.last:
        return
    cdef int32_t middle = lower.first + (lower.last - lower.first) // 2
    cdef int32_t partner = find_best_partner(search, middle, upper, unassigned, n_unassigned)
    cdef int32_t n_lower = partition_categories(search, middle, partner, unassigned, n_unassigned)
    cdef int32_t n_upper = n_unassigned - n_lower
    cdef double shared_loss = search.upper.centers[partner].fixed_loss

    # A chord's slope grows with either end, so a category that chooses the lower center still does
    # when both centers increase, and one that chooses the upper still does when both decrease.
    cdef CenterRange first_lower = CenterRange(lower.first, middle - 1)
    cdef CenterRange first_upper = CenterRange(partner, upper.last)
    add_fixed_losses(&search.lower, first_lower, unassigned, n_lower)
    search_rectangle(search, first_lower, first_upper, unassigned + n_lower, n_upper)

    # The partner belongs to both rectangles, so undo what the first one added there.
    search.upper.centers[partner].fixed_loss = shared_loss
    cdef CenterRange second_lower = CenterRange(middle + 1, lower.last)
    cdef CenterRange second_upper = CenterRange(upper.first, partner)
    add_fixed_losses(&search.upper, second_upper, unassigned + n_lower, n_upper)
    search_rectangle(search, second_lower, second_upper, unassigned, n_lower)


cdef int32_t find_best_partner(
    CenterSearch* search,
    int32_t lower,
    CenterRange upper,
    const int32_t* unassigned,
    int32_t n_unassigned,
) noexcept nogil:
    """Return the best upper center for this lower one, and record the pair if it is the best."""
    cdef Center* centers = search.upper.centers
    cdef int32_t partner = upper.first
    cdef double partner_loss = INFINITY
    cdef double loss
    cdef int32_t index, center
    for index in range(n_unassigned):
        loss = compute_loss(&search.lower, unassigned[index], lower)
        add_capped_curve(&search.upper, unassigned[index], upper, loss)
    sum_curves(centers, upper)
    for center in range(upper.first, upper.last + 1):
        loss = centers[center].fixed_loss + centers[center].summed_loss
        if loss < partner_loss:
            partner_loss = loss
            partner = center
    loss = search.lower.centers[lower].fixed_loss + partner_loss
    if loss < search.best_loss:
        search.best_loss = loss
        search.best_lower = lower
        search.best_upper = partner
    return partner


cdef int32_t partition_categories(
    const CenterSearch* search,
    int32_t lower,
    int32_t upper,
    int32_t* categories,
    int32_t n_categories,
) noexcept nogil:
    """Move the categories that choose the lower center to the front, and count them."""
    cdef int32_t n_lower = 0
    cdef int32_t index
    for index in range(n_categories):
        # Ties go first: when both centers are the median, only the second rectangle remains, and
        # every category must stay unassigned in it.
        if compute_preference(search, categories[index], lower, upper) <= 0:
            categories[index], categories[n_lower] = categories[n_lower], categories[index]
            n_lower += 1
    return n_lower


cdef void add_fixed_losses(
    MedianSide* side, CenterRange span, const int32_t* categories, int32_t n_categories
) noexcept nogil:
    cdef int32_t index, center
    if n_categories == 0 or span.first > span.last:
        return
    for index in range(n_categories):
        add_curve(side, categories[index], span)
    sum_curves(side.centers, span)
    for center in range(span.first, span.last + 1):
        side.centers[center].fixed_loss += side.centers[center].summed_loss


cdef void add_capped_curve(
    MedianSide* side, int32_t category, CenterRange span, double cap
) noexcept nogil:
    """Add min(loss, cap), where the cap is the category's loss at a center of the other side."""
    # By convexity, the centers within the cap come first.
    cdef int32_t crossing = span.first
    cdef int32_t beyond = span.last + 1
    cdef int32_t middle
    cdef const LinearPiece* piece
    while crossing < beyond:
        middle = crossing + (beyond - crossing) // 2
        if compute_loss(side, category, middle) <= cap:
            crossing = middle + 1
        else:
            beyond = middle
    if crossing == span.first:
        add_line(&side.centers[crossing], 0, cap)
        return
    piece = add_curve(side, category, CenterRange(span.first, crossing - 1))
    if crossing <= span.last:
        add_line(&side.centers[crossing], -piece.slope, cap - piece.intercept)


cdef const LinearPiece* add_curve(
    MedianSide* side, int32_t category, CenterRange span
) noexcept nogil:
    """Add the category's pieces within `span` to the changes, and return the last of them."""
    cdef const LossCurve* curve = &side.curves[category]
    cdef const LinearPiece* piece = find_piece(curve, span.first)
    cdef const LinearPiece* last = find_piece(curve, span.last)
    cdef Center* knot
    add_line(&side.centers[span.first], piece.slope, piece.intercept)
    while piece < last:
        knot = &side.centers[piece[1].start]
        add_line(knot, piece[1].slope - piece.slope, piece[1].intercept - piece.intercept)
        piece += 1
    return last


cdef inline void add_line(Center* center, double slope, double intercept) noexcept nogil:
    center.slope_change += slope
    center.intercept_change += intercept


cdef void sum_curves(Center* centers, CenterRange span) noexcept nogil:
    """Turn the changes into each center's summed loss, and clear them."""
    cdef double slope = 0
    cdef double intercept = 0
    cdef int32_t center
    for center in range(span.first, span.last + 1):
        slope += centers[center].slope_change
        intercept += centers[center].intercept_change
        centers[center].summed_loss = slope * centers[center].distance + intercept
        centers[center].slope_change = 0
        centers[center].intercept_change = 0


cdef inline double compute_preference(
    const CenterSearch* search, int32_t category, int32_t lower, int32_t upper
) noexcept nogil:
    return (
        compute_loss(&search.lower, category, lower) - compute_loss(&search.upper, category, upper)
    )


cdef inline double compute_loss(
    const MedianSide* side, int32_t category, int32_t center
) noexcept nogil:
    cdef const LinearPiece* piece = find_piece(&side.curves[category], center)
    return piece.slope * side.centers[center].distance + piece.intercept


cdef inline const LinearPiece* find_piece(const LossCurve* curve, int32_t center) noexcept nogil:
    """Return the last piece that starts at or before the center."""
    cdef const LinearPiece* piece = curve.pieces
    cdef int32_t n_candidates = curve.n_pieces
    cdef int32_t half
    while n_candidates > 1:
        half = n_candidates // 2
        if piece[half].start <= center:
            piece += half
        n_candidates -= half
    return piece


def compute_preferences(
    const double[::1] targets,
    const double[::1] weights,
    const int32_t[::1] categories,
    int32_t n_categories,
):
    """Expose `compute_category_preferences` to the tests."""
    cdef int32_t n_rows = targets.shape[0]
    if n_rows == 0 or weights.shape[0] != n_rows or categories.shape[0] != n_rows:
        raise ValueError(
            "targets, weights and categories must have the same positive length, got "
            f"{n_rows}, {weights.shape[0]} and {categories.shape[0]}."
        )
    if min(categories) < 0 or max(categories) >= n_categories:
        raise ValueError(
            f"categories must be in range(n_categories={n_categories}), got "
            f"{min(categories)} to {max(categories)}."
        )
    cdef double[::1] result = array("d", [0]) * n_categories
    compute_category_preferences(
        &targets[0], &weights[0], &categories[0], n_rows, n_categories, &result[0]
    )
    return list(result)
