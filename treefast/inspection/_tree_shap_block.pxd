"""What the TreeSHAP kernels share: a block of rows in vector lanes, and its routing at a split."""

from libc.math cimport NAN
from libc.string cimport memset

from treefast._engine.data.feature_matrix cimport MatrixColumn, load_range
from treefast._engine.model.node cimport UNKNOWN, SplitArrays, route_row
from treefast._engine.support.buffer_pool cimport CACHE_LINE
from treefast._engine.support.intrinsics cimport unlikely
from treefast._engine.support.memory cimport Buffer, reserve
from treefast._engine.support.simd cimport has_avx2  # for the C type treefast_four
from treefast._engine.support.thread_pool cimport ThreadPool
from treefast.inspection._tree_shap_compiler cimport NO_LOOKUP, BinarySplit, ChildLookup, MeanMerge


cdef extern from *:
    """
    typedef __typeof__((treefast_four) {0} > (treefast_four) {0}) treefast_four_mask;
    #define treefast_broadcast(value) ((treefast_four) {value, value, value, value})
    #define treefast_select(mask, yes, no) ((treefast_four) \\
        (((mask) & (treefast_four_mask) (yes)) | (~(mask) & (treefast_four_mask) (no))))
    #define treefast_if_above(four, limit, yes, no) treefast_select((four) > (limit), yes, no)
    #define treefast_if_nan(four, yes, no) treefast_select((four) != (four), yes, no)
    """
    # A vector of four doubles. Cython treats it as a double, and emits its arithmetic unchanged.
    ctypedef double Double4 "treefast_four"
    Double4 broadcast "treefast_broadcast" (double value) nogil
    Double4 if_above "treefast_if_above" (Double4 x, Double4 limit, Double4 yes, Double4 no) nogil
    Double4 if_nan "treefast_if_nan" (Double4 x, Double4 yes, Double4 no) nogil


cdef enum:
    LANES = 4
    STEPS_PER_CHECK = 1 << 14  # A step is about the work of one split for a block of 32 rows.


cdef struct InterruptPoller:
    void* thread_pool  # NULL if the call is too short to be interrupted
    int worker
    Py_ssize_t steps_until_check


cdef struct QuadraturePoint:
    Double4 known    # t
    Double4 unknown  # 1 - t
    Double4 weight


cdef struct QuadratureRule:
    const QuadraturePoint* points
    Py_ssize_t n_points


cdef struct TreeView:
    # The fields of a `CompiledTree`, and quadrature rules that are exact for it.
    const BinarySplit* splits
    const MeanMerge* merges
    const ChildLookup* lookups
    const float* entries
    SplitArrays split_arrays
    Py_ssize_t n_splits
    Py_ssize_t n_buffers
    Py_ssize_t n_path_features
    Py_ssize_t depth
    bint has_fractional_rows
    QuadratureRule for_rows
    QuadratureRule for_one_row


cdef struct ShapBlock:
    # Consecutive rows. A feature's values, and its Shapley values for one score, each take `width`
    # vectors.
    const MatrixColumn* columns
    Py_ssize_t start
    Py_ssize_t n_rows
    Py_ssize_t width
    Py_ssize_t n_features
    Py_ssize_t n_scores
    bint has_point_lanes  # X has one row, so each lane takes a different quadrature point
    Double4* feature_values
    Double4* shap_values
    Double4* child_indices  # by depth


cdef struct BlockRouter:
    # A split's condition on a block. `above`, `below` and `missing` are fractions of a row that go
    # to the light child.
    const Double4* values
    Double4 threshold
    Double4 above
    Double4 below
    Double4 missing


cdef inline int poll_interrupt(InterruptPoller* poller, Py_ssize_t n_steps) except -1 nogil:
    poller.steps_until_check -= n_steps
    if unlikely(poller.steps_until_check <= 0):
        poller.steps_until_check = STEPS_PER_CHECK
        if poller.thread_pool != NULL:
            (<ThreadPool> poller.thread_pool).check_interrupt(poller.worker)
    return 0


cdef inline Py_ssize_t count_vectors(Py_ssize_t n_lanes) noexcept nogil:
    return (n_lanes + LANES - 1) // LANES


cdef inline Double4* reserve_vectors(Buffer* buffer, Py_ssize_t count) except NULL nogil:
    cdef char* memory = <char*> reserve(buffer, count * sizeof(Double4) + CACHE_LINE)
    return <Double4*> (memory + (CACHE_LINE - <size_t> memory % CACHE_LINE))


cdef inline void repeat_last_row(const ShapBlock* block, double* lanes) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(block.n_rows, block.width * LANES):
        lanes[lane] = lanes[block.n_rows - 1]


cdef inline int load_block(ShapBlock* block, Py_ssize_t n_results, Buffer* buffer) except -1 nogil:
    """Load the feature values, and zero `n_results` entries of `shap_values` for each row."""
    cdef Py_ssize_t feature
    cdef double* lanes
    block.feature_values = reserve_vectors(buffer, (block.n_features + n_results) * block.width)
    block.shap_values = block.feature_values + block.n_features * block.width
    memset(block.shap_values, 0, n_results * block.width * sizeof(Double4))
    for feature in range(block.n_features):
        lanes = <double*> (block.feature_values + feature * block.width)
        load_range(block.columns + feature, block.start, block.n_rows, lanes)
        repeat_last_row(block, lanes)
    return 0


cdef inline void store_result(
    const ShapBlock* block, const Double4* result, double* values, Py_ssize_t row_size
) noexcept nogil:
    """Add each row's lane of `result` to `values[row * row_size]`."""
    cdef const double* lanes = <double*> result
    cdef Py_ssize_t row
    values += block.start * row_size
    if block.has_point_lanes:
        values[0] += (lanes[0] + lanes[1]) + (lanes[2] + lanes[3])
        return
    for row in range(block.n_rows):
        values[row * row_size] += lanes[row]


cdef inline void store_shap_values(const ShapBlock* block, double* values) noexcept nogil:
    cdef Py_ssize_t entry, row_size = block.n_features * block.n_scores
    for entry in range(row_size):
        store_result(block, block.shap_values + entry * block.width, values + entry, row_size)


cdef inline void compute_child_indices(
    const ShapBlock* block, const TreeView* tree, const BinarySplit* split
) noexcept nogil:
    """Store the index of the child that each row takes, or NaN if it is unknown."""
    cdef const ChildLookup* lookup = tree.lookups + split.lookup
    cdef const float* children = tree.entries + lookup.first_entry
    cdef const double* codes = <double*> (block.feature_values + split.feature * block.width)
    cdef double* child_indices = <double*> (block.child_indices + split.depth * block.width)
    cdef double code, last_code = lookup.n_entries - 1
    cdef Py_ssize_t row, child
    if lookup.n_entries:
        for row in range(block.n_rows):
            code = codes[row]
            child_indices[row] = children[<Py_ssize_t> min(code, last_code)] if code >= 0 else NAN
    else:
        for row in range(block.n_rows):
            child = route_row(&lookup.node, tree.split_arrays, block.columns, block.start + row)
            child_indices[row] = NAN if child == UNKNOWN else child
    repeat_last_row(block, child_indices)


cdef inline BlockRouter make_router(
    const ShapBlock* block, const TreeView* tree, const BinarySplit* split, Py_ssize_t width
) noexcept nogil:
    """`width` is `block.width`. The splits above `split` must have been routed before it."""
    cdef BlockRouter router
    router.values = block.feature_values + split.feature * width
    if split.lookup_depth:
        router.values = block.child_indices + split.lookup_depth * width
        if split.lookup != NO_LOOKUP:
            compute_child_indices(block, tree, split)
    router.threshold = broadcast(split.threshold)
    router.above = broadcast(split.is_light_above)
    router.below = 1.0 - router.above
    router.missing = broadcast(split.missing_fraction)
    return router


cdef inline Double4 compute_row_fraction(BlockRouter router, Py_ssize_t vector) noexcept nogil:
    """Return the fraction of each row that goes to the light child."""
    cdef Double4 values = router.values[vector]
    cdef Double4 fraction = if_above(values, router.threshold, router.above, router.below)
    return if_nan(values, router.missing, fraction)
