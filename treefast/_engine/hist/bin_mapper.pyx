"""Chooses each feature's bins.

A feature's *thresholds* are the inclusive upper bounds of its bins or, for a categorical feature,
the category code of each bin. The bins are *exact* if each contains only its threshold.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint16_t, uint64_t

from treefast._engine.data.feature_matrix cimport (
    SPARSE,
    FeatureMatrix,
    MatrixColumn,
    get_nonzero_values,
    load_range,
    load_rows,
)
from treefast._engine.support.float_hash_table cimport (
    FloatHashTable,
    assign_value_ids,
    create_hash_table,
    get_hash_table_nbytes,
)
from treefast._engine.support.intrinsics cimport STORE_BATCH
from treefast._engine.support.memory cimport new_array
from treefast._engine.support.radix_sort cimport argsort_missing_last, interpolate_threshold
from treefast._engine.support.size_checks cimport check_range

import numpy as np

cdef enum:
    TILE_ROWS = 256
    MAX_GROUP_SIZE = 16
    SPARSE_GROUP_SIZE = 1024
    MAX_DISTINCT = 1024  # A column with more values is sampled and sorted.
    MAX_BYTE_CATEGORIES = 255
    ISOLATION_WINDOW = 8  # distinct values on each side
    BINS_PER_ISOLATED_VALUE = 16

# Just below integers, so that rounding does not decide a comparison of row counts.
cdef double ISOLATION_WEIGHT_RATIO = 7.999
cdef double ISOLATION_DISTANCE_RATIO = 31.999
cdef double MIN_ISOLATED_FRACTION = 4.999e-5

# A node's row count and hessian sum are packed into one 64-bit integer.
MAX_ROWS = 1 << 28
SAMPLE_ROWS = 100_000


cdef inline bint is_isolated(
    const double* values,
    const double* weights,
    Py_ssize_t n_values,
    Py_ssize_t index,
    bint by_distance,
) noexcept nogil:
    """Whether a value's weight, or the distance to the nearest value, far exceeds that of three
    quarters of its neighbors. A marked weight is negative.
    """
    cdef Py_ssize_t neighbor, first = max(index - ISOLATION_WINDOW, 0)
    cdef Py_ssize_t last = min(index + ISOLATION_WINDOW, n_values - 1)
    cdef Py_ssize_t n_exceptions = 0
    cdef double distance = min(
        values[index] - values[index - 1] if index > first else INFINITY,
        values[index + 1] - values[index] if index < last else INFINITY,
    )
    for neighbor in range(first, last):
        if by_distance:
            n_exceptions += (
                ISOLATION_DISTANCE_RATIO * (values[neighbor + 1] - values[neighbor]) > distance
            )
        else:
            n_exceptions += (
                ISOLATION_WEIGHT_RATIO * fabs(weights[neighbor + (neighbor >= index)])
                > weights[index]
            )
        if 4 * n_exceptions > last - first:
            return False
    return True


cdef void mark_isolated_values(
    const double* values, double* weights, Py_ssize_t n_values, Py_ssize_t max_bins
) noexcept nogil:
    """Set the weight of each isolated value, such as the sentinel -9999, to infinity.

    If either criterion selects too many values, `min_weight` doubles until it does not.
    """
    cdef Py_ssize_t index, count, max_count = max_bins // BINS_PER_ISOLATED_VALUE
    cdef double min_weight, total_weight = 0
    cdef int by_distance
    for index in range(n_values):
        total_weight += weights[index]
    for by_distance in reversed(range(2)):
        min_weight = MIN_ISOLATED_FRACTION * total_weight
        while True:
            count = 0
            for index in range(n_values):
                if weights[index] > min_weight:
                    count += is_isolated(values, weights, n_values, index, by_distance)
            if count <= max_count:
                break
            min_weight *= 2
        for index in range(n_values if count else 0):
            if weights[index] > min_weight and is_isolated(
                values, weights, n_values, index, by_distance
            ):
                weights[index] = -weights[index]
    for index in range(n_values):
        weights[index] = INFINITY if weights[index] < 0 else weights[index]


cdef inline bint borders_isolated_value(const double* weights, Py_ssize_t index) noexcept nogil:
    """Whether a threshold is required between values `index` and `index + 1`."""
    return weights[index] == INFINITY or weights[index + 1] == INFINITY


cdef double find_heavy_weight(
    const double* weights,
    Py_ssize_t n_values,
    Py_ssize_t max_bins,
    double* light_weight,
    Py_ssize_t* n_heavy,
) noexcept nogil:
    """Return the weight from which a value is *heavy*: it fills a quantile bin by itself.

    Also write the number of heavy values, and the total weight of the others.
    """
    cdef double heavy_weight = INFINITY
    cdef Py_ssize_t index, n_before
    n_heavy[0] = -1
    while True:
        n_before = n_heavy[0]
        light_weight[0] = n_heavy[0] = 0
        for index in range(n_values):
            n_heavy[0] += weights[index] >= heavy_weight
            light_weight[0] += 0 if weights[index] >= heavy_weight else weights[index]
        # Each heavy value can also end a bin of light values early.
        if n_heavy[0] == n_before or 2 * n_heavy[0] >= max_bins:
            return heavy_weight
        heavy_weight = min(heavy_weight, light_weight[0] / (max_bins - n_heavy[0]))


cdef Py_ssize_t compute_quantile_thresholds(
    double* values, double* weights, Py_ssize_t n_values, Py_ssize_t max_bins
) noexcept nogil:
    """Overwrite sorted `values` with thresholds of equal-weight bins, and return their count."""
    cdef Py_ssize_t index, n_heavy, n_free, n_bins = 0, n_reserved = 0
    cdef double light_weight, target, bin_weight = 0
    mark_isolated_values(values, weights, n_values, max_bins)
    for index in range(n_values - 1):
        n_reserved += borders_isolated_value(weights, index)
    cdef double heavy_weight = find_heavy_weight(
        weights, n_values, max_bins, &light_weight, &n_heavy
    )
    cdef bint is_full
    for index in range(n_values - 1):
        if weights[index] >= heavy_weight:
            n_heavy -= 1
            is_full = True
        else:
            bin_weight += weights[index]
            n_free = max_bins - n_bins - n_heavy
            target = light_weight / max(n_free, 1)
            # End the bin unless the next value would bring its weight closer to `target`.
            is_full = n_free > 1 and bin_weight + 0.5 * weights[index + 1] >= target
        if borders_isolated_value(weights, index):
            n_reserved -= 1
            is_full = True
        is_full |= n_values - index <= max_bins - n_bins
        if is_full and n_bins + n_reserved < max_bins - 1:
            values[n_bins] = interpolate_threshold(values[index], values[index + 1], 0.5)
            n_bins += 1
            light_weight -= bin_weight
            bin_weight = 0
    values[n_bins] = INFINITY
    return n_bins + 1


cdef Py_ssize_t merge_equal_values(
    double* values, double* weights, Py_ssize_t n_values
) noexcept nogil:
    """Merge equal sorted values in place, summing their weights, and drop the trailing NaNs."""
    cdef Py_ssize_t index, count = values[0] == values[0]
    for index in range(1, n_values):
        if values[index] == values[count - 1 + (count == 0)]:
            weights[count - 1] += weights[index]
        elif values[index] == values[index]:
            values[count], weights[count] = values[index], weights[index]
            count += 1
    return count


cdef object argsort_stable(const double[::1] values):
    """NaNs sort last. Stability makes the weight sums of equal values platform-independent."""
    cdef int32_t[::1] order = np.empty(len(values), np.int32)
    cdef uint64_t[::1] scratch = np.empty(2 * len(values), np.uint64)
    with nogil:
        argsort_missing_last(&values[0], &order[0], values.shape[0], &scratch[0])
    return order.base


def bin_values(values, weights, Py_ssize_t max_bins, bint has_all_rows):
    """Return the thresholds for `values`, and whether the bins are exact."""
    order = None if weights is None else argsort_stable(values)
    cdef double[::1] sorted_values = np.sort(values) if weights is None else values.take(order)
    cdef double[::1] sums = np.ones(len(values)) if weights is None else weights.take(order)
    cdef Py_ssize_t count
    cdef bint is_exact
    with nogil:
        count = merge_equal_values(&sorted_values[0], &sums[0], sorted_values.shape[0])
        is_exact = has_all_rows and 0 < count <= max_bins
        if not is_exact:
            count = compute_quantile_thresholds(&sorted_values[0], &sums[0], count, max_bins)
    return sorted_values.base[:count] + 0.0, is_exact


def bin_sparse_features(
    FeatureMatrix X,
    const Py_ssize_t[::1] features,
    const double[:, ::1] row_weights,
    const double[::1] totals,
    bint has_sample,
    Py_ssize_t max_bins,
):
    """Return what `bin_dense_features` would for the densified features.

    `row_weights[0]` has the weights of all rows and `row_weights[1]` those of the sample. `totals`
    has the sum of each.
    """
    cdef Py_ssize_t feature, count, capacity = 1
    cdef const MatrixColumn* column
    cdef bint is_sampled, is_exact
    cdef list results = []
    for feature in features:
        capacity = max(capacity, X.columns[feature].n_nonzeros + 1)
    cdef double[:, ::1] scratch = np.empty((6, capacity))
    thresholds = scratch.base[0]
    for feature in features:
        column = X.columns + feature
        count = compute_sparse_value_weights(
            column, X.n_rows, &row_weights[0, 0], totals[0], &scratch[0, 0], capacity
        )
        is_sampled = count + has_missing_values(column) > MAX_DISTINCT and has_sample
        if is_sampled:
            count = compute_sparse_value_weights(
                column, X.n_rows, &row_weights[1, 0], totals[1], &scratch[0, 0], capacity
            )
        is_exact = not is_sampled and 0 < count <= max_bins
        if not is_exact:
            count = compute_quantile_thresholds(&scratch[0, 0], &scratch[1, 0], count, max_bins)
        results.append((thresholds[:count].copy(), is_exact))
    return results


cdef bint has_missing_values(const MatrixColumn* column) noexcept nogil:
    cdef Py_ssize_t nonzero
    for nonzero in range(column.n_nonzeros):
        if get_nonzero_values(column)[nonzero] != get_nonzero_values(column)[nonzero]:
            return True
    return False


cdef Py_ssize_t compute_sparse_value_weights(
    const MatrixColumn* column,
    Py_ssize_t n_rows,
    const double* row_weights,
    double total,
    double* scratch,
    Py_ssize_t capacity,
) noexcept nogil:
    """Count a sparse column's distinct values of positive weight, including the implicit zero.

    `scratch` has six arrays of length `capacity`. The first receives the values, and the second
    their weights.
    """
    cdef double* unsorted = scratch + 2 * capacity
    cdef int32_t* order = <int32_t*> (scratch + 3 * capacity)
    cdef Py_ssize_t index, stored, count = 0, n_nonzeros = column.n_nonzeros
    cdef double weight, zero_weight = total
    for index in range(n_nonzeros):
        unsorted[index] = get_nonzero_values(column)[index]
        zero_weight -= row_weights[column.rows[index]]
    unsorted[n_nonzeros] = 0
    zero_weight = max(zero_weight, 1e-16 * total) if n_nonzeros < n_rows else 0
    argsort_missing_last(unsorted, order, n_nonzeros + 1, <uint64_t*> (scratch + 4 * capacity))
    for index in range(n_nonzeros + 1):
        stored = order[index]
        weight = row_weights[column.rows[stored]] if stored < n_nonzeros else zero_weight
        scratch[count], scratch[capacity + count] = unsorted[stored], weight
        count += weight > 0
    return merge_equal_values(scratch, scratch + capacity, count) if count else 0


cdef void add_value_weights(
    const uint16_t* ids,
    Py_ssize_t count,
    const double* weights,
    Py_ssize_t first,
    double* sums,
) noexcept nogil:
    """Each id has STORE_BATCH accumulators, which avoids store-to-load dependencies."""
    cdef Py_ssize_t start, lane
    cdef Py_ssize_t[STORE_BATCH] indexes
    for start in range(0, count - 3, 4):
        for lane in range(STORE_BATCH):
            indexes[lane] = ids[start + lane] * STORE_BATCH + lane
        for lane in range(STORE_BATCH):
            sums[indexes[lane]] += 1 if weights == NULL else weights[first + start + lane]
    for start in range(count - count % STORE_BATCH, count):
        sums[ids[start] * STORE_BATCH] += 1 if weights == NULL else weights[first + start]


def draw_sample(Py_ssize_t n_rows, Py_ssize_t size):
    """Return all rows, or one random row from each of `size` equal ranges."""
    dtype = np.int32 if n_rows <= MAX_ROWS else np.int64
    if n_rows <= size:
        return np.arange(n_rows, dtype=dtype)
    indexes = np.arange(size) + np.random.default_rng(0).random(size)
    return (indexes * (<double> n_rows / size)).clip(0, n_rows - 1).astype(dtype)


def count_distinct_values(
    FeatureMatrix X, const Py_ssize_t[::1] features, const double[::1] weights
):
    """Return each dense feature's distinct values and their weights, or None past MAX_DISTINCT."""
    check_range("len(features)", len(features), 1, MAX_GROUP_SIZE)
    cdef Py_ssize_t index, length, start = 0, n_features = len(features)
    cdef Py_ssize_t n_bytes = get_hash_table_nbytes(MAX_DISTINCT)
    cdef FloatHashTable[MAX_GROUP_SIZE] hash_tables
    cdef bint[MAX_GROUP_SIZE] has_few_values
    cdef double[TILE_ROWS] tile
    cdef uint16_t[TILE_ROWS] ids
    cdef list arrays = [], results = [None] * n_features
    cdef char* table_memory = <char*> new_array(arrays, n_features * n_bytes)
    cdef double[:, :, ::1] weight_sums = np.zeros((n_features, MAX_DISTINCT, STORE_BATCH))
    cdef const double* row_weights = NULL
    if weights is not None:
        row_weights = &weights[0]
    with nogil:
        for index in range(n_features):
            hash_tables[index] = create_hash_table(table_memory + index * n_bytes, MAX_DISTINCT)
            has_few_values[index] = True
        while start < X.n_rows:
            length = min(<Py_ssize_t> TILE_ROWS, X.n_rows - start)
            for index in range(n_features):
                if has_few_values[index]:
                    load_range(X.columns + features[index], start, length, tile)
                    has_few_values[index] = assign_value_ids(&hash_tables[index], tile, length, ids)
                if has_few_values[index]:
                    add_value_weights(ids, length, row_weights, start, &weight_sums[index, 0, 0])
            start += length
    for index in range(n_features):
        if has_few_values[index]:
            length = hash_tables[index].n_values
            distinct = np.array(<double[:length]> hash_tables[index].values)
            results[index] = distinct, weight_sums.base[index, :length].sum(axis=1)
    return results


def bin_dense_features(
    FeatureMatrix X,
    const Py_ssize_t[::1] features,
    const double[::1] weights,
    const int32_t[::1] sample,
    Py_ssize_t max_bins,
):
    """Return the result of `bin_values` for each of up to MAX_GROUP_SIZE features."""
    cdef Py_ssize_t feature, n_sampled = len(sample)
    cdef double[::1] values = np.empty(n_sampled)
    cdef list results = []
    sample_weights = None if weights is None else np.take(weights, sample)
    for feature, distinct in zip(features, count_distinct_values(X, features, weights)):
        if distinct is not None:
            results.append(bin_values(*distinct, max_bins, True))
            continue
        with nogil:
            load_rows(X.columns + feature, &sample[0], n_sampled, &values[0])
        results.append(bin_values(values.base, sample_weights, max_bins, n_sampled == X.n_rows))
    return results


def count_category_rows(codes, Py_ssize_t n_categories):
    """Return what `bin_categories` needs: zeros if every category gets a bin in any case."""
    if n_categories <= MAX_BYTE_CATEGORIES:
        return np.zeros(n_categories, np.intp)
    return np.bincount(codes[codes >= 0].astype(np.intp), minlength=n_categories)


def bin_categories(counts, bint drop_singletons):
    """Return the categories that get a bin, and True because the bins are exact.

    With `drop_singletons` and over MAX_BYTE_CATEGORIES, those seen once are treated as missing.
    """
    if len(counts) <= MAX_BYTE_CATEGORIES:
        return np.arange(len(counts), dtype=np.float64), True
    max_dropped_count = drop_singletons and np.count_nonzero(counts) > MAX_BYTE_CATEGORIES
    return np.flatnonzero(counts > max_dropped_count).astype(np.float64), True


def find_bin_thresholds(
    FeatureMatrix X,
    n_categories,
    thread_pool,
    max_bins,
    *,
    weights=None,
    drop_singletons=False,
    max_total_bins=None,
):
    """Return (thresholds, is_exact) for each feature. Numeric bins have about equal weights.

    With `max_total_bins`, rows are not sampled, and the result is None if it has more bins.
    """
    if X.n_rows > MAX_ROWS:
        raise ValueError(f"X has {X.n_rows:,} rows, but binning is limited to {MAX_ROWS:,} rows.")
    cdef Py_ssize_t column
    is_sparse = np.array([X.columns[column].type == SPARSE for column in range(X.n_columns)])
    numeric = np.flatnonzero((n_categories == 0) & ~is_sparse)
    group_size = max(1, min(<int> MAX_GROUP_SIZE, len(numeric) // (4 * thread_pool.size)))
    groups = [numeric[first : first + group_size] for first in range(0, len(numeric), group_size)]
    sample = draw_sample(X.n_rows, SAMPLE_ROWS if max_total_bins is None else X.n_rows)
    feature_bins, n_bins = {}, [n_categories.sum()]

    def add_results(group, results):
        feature_bins.update(zip(group.tolist(), results))
        n_bins.append(sum(len(thresholds) for thresholds, _ in results))

    def bin_group(index, worker):
        if max_total_bins is None or sum(n_bins) <= max_total_bins:
            add_results(
                groups[index], bin_dense_features(X, groups[index], weights, sample, max_bins)
            )

    thread_pool.for_each(bin_group, len(groups))
    if X.is_sparse:
        row_weights = np.stack([np.ones(X.n_rows), np.bincount(sample, minlength=X.n_rows)])
        row_weights *= 1 if weights is None else weights
        totals, sparse_features = row_weights.sum(axis=1), np.flatnonzero(is_sparse)
        for group in np.split(
            sparse_features, range(SPARSE_GROUP_SIZE, len(sparse_features), SPARSE_GROUP_SIZE)
        ):
            if max_total_bins is None or sum(n_bins) <= max_total_bins:
                has_sample = len(sample) < X.n_rows
                add_results(
                    group, bin_sparse_features(X, group, row_weights, totals, has_sample, max_bins)
                )
    if max_total_bins is not None and sum(n_bins) > max_total_bins:
        return None
    for feature in np.flatnonzero(n_categories).tolist():
        if X.is_sparse:
            codes = X.source.column(feature)
        else:
            codes = X.source[:, feature] if X.is_matrix else X.source[feature]
        counts = count_category_rows(codes, n_categories[feature])
        feature_bins[feature] = bin_categories(counts, drop_singletons)
    return [feature_bins[feature] for feature in range(X.n_columns)]
