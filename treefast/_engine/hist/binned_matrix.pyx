"""The feature matrix as bin indexes, for the histogram search.

A *column* gives each row a *code*: the bin of one feature or, in a bundle, the bins of several
*member* features. There are three kinds:

- A *narrow* column has one-byte codes, stored twice: contiguously for partitioning rows, and in a
  row-major *panel* of up to PANEL_COLUMNS columns for building histograms.
- A *wide* column has codes of two or four bytes.
- A *sparse* column lists, for each row, the bins of the nonzeros of many features.
"""

cimport numpy as cnp
from libc.math cimport NAN, isnan
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from treefast._engine.data.feature_matrix cimport (
    SPARSE,
    MatrixColumn,
    get_nonzero_values,
    load_range,
)
from treefast._engine.model.node cimport Branch
from treefast._engine.support.binary_search cimport (
    count_below,
    fill_eytzinger_array,
    get_search_depth,
    rank_values,
)
from treefast._engine.support.intrinsics cimport load_flag, set_flag
from treefast._engine.support.memory cimport new_array
from treefast._engine.support.stable_partition cimport Code

from functools import partial

import numpy as np

from treefast._engine.hist.feature_bundling import FeatureBundle, make_bundles

cnp.import_array()

cdef enum:
    TILE_ROWS = 256
    ROWS_PER_TASK = 16 * TILE_ROWS
    PANEL_COLUMNS = 64
    MAX_WIDE_CODES = 1 << 14  # Wide columns share a pass over the rows while they fit the cache.
    SPARSE_COLUMN_BINS = 1 << 15  # Split sparse columns near this size, to fit the cache,
    MIN_NONZEROS_PER_ROW = 4  # unless that leaves too few nonzeros to justify a pass.


cdef inline bint store_bins(
    Code* codes, const int32_t* bins, Py_ssize_t count, int32_t missing_bin
) noexcept nogil:
    """Copy `bins` to `codes`, and return whether any equals `missing_bin`."""
    cdef Py_ssize_t index
    cdef int32_t max_bin = 0
    for index in range(count):
        codes[index] = bins[index]
        max_bin = max(max_bin, bins[index])
    return max_bin == missing_bin


cdef inline int32_t find_bin(const BinnedFeature* feature, double value) noexcept nogil:
    if value != value:
        return feature.n_bins
    return count_below(feature.thresholds, feature.n_bins - 1, value)


def _write_bins_task(BinEncoder encoder, Py_ssize_t task, worker):
    with nogil:
        encoder.write_bins(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, encoder.n_rows))


def _write_panels_task(BinnedMatrix matrix, Py_ssize_t task, worker):
    with nogil:
        matrix.write_panels(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, matrix.n_rows))


def _copy_codes_task(BinnedMatrix matrix, list columns, Py_ssize_t task, worker):
    cdef CodeColumn* column = matrix.columns + <Py_ssize_t> columns[task]
    cdef uint8_t[::1] codes = np.empty(matrix.n_rows, np.uint8)
    cdef Py_ssize_t row
    matrix.narrow_codes[columns[task]] = codes
    with nogil:
        for row in range(matrix.n_rows):
            codes[row] = column.panel_codes[row * column.row_stride]
    column.codes, column.code_stride = &codes[0], 1


cdef class BinEncoder:
    """Converts the dense features of X to bin indexes.

    `feature_bins` is the result of `find_bin_thresholds`. A feature is categorical if its
    `n_categories` is positive.
    """

    def __init__(self, FeatureMatrix X not None, n_categories, list feature_bins not None):
        cdef Py_ssize_t index
        cdef BinnedFeature* feature
        cdef list dense_features = []
        self.X = X
        self.n_rows = X.n_rows
        self.n_features = X.n_columns
        self.arrays = []
        self.features = <BinnedFeature*> self.retain_array(
            np.zeros(self.n_features * sizeof(BinnedFeature), "B"), "B"
        )
        self.addresses = np.zeros((2, self.n_features), np.uintp)
        sizes = np.array([len(thresholds) for thresholds, _ in feature_bins])
        cdef const double* all_thresholds = <double*> self.retain_array(
            np.insert(
                np.concatenate([thresholds for thresholds, _ in feature_bins]), sizes.cumsum(), NAN
            ),
            float,
        )
        for index, (thresholds, is_exact) in enumerate(feature_bins):
            feature = self.features + index
            feature.thresholds = all_thresholds
            feature.n_bins = len(thresholds)
            feature.column = -1
            feature.is_exact = is_exact
            all_thresholds += feature.n_bins + 1
            # Node totals are accumulated with a dense column, so at least one is required.
            if X.columns[index].type == SPARSE and (dense_features or index < self.n_features - 1):
                continue
            dense_features.append(index)
            feature.is_categorical = n_categories[index] > 0
            if feature.is_categorical:
                bin_of_category = np.full(n_categories[index] + 1, len(thresholds))
                bin_of_category[thresholds.astype(np.intp) + 1] = np.arange(len(thresholds))
                feature.bin_of_category = <int32_t*> self.retain_array(bin_of_category, "i4") + 1
            else:
                self.addresses[1, index] = <size_t> new_array(
                    self.arrays, 2 * len(thresholds) * sizeof(uint64_t)
                )
                fill_eytzinger_array(
                    feature.thresholds, feature.n_bins - 1, <uint64_t*> self.addresses[1, index]
                )
        self.dense_features = np.array(dense_features, np.intp)

    cdef void* retain_array(self, array, dtype) except NULL:
        cdef cnp.ndarray contiguous = np.ascontiguousarray(array, dtype)
        self.arrays.append(contiguous)
        return contiguous.data

    def encode_features(self, thread_pool):
        """Return each dense feature's bin indexes, by feature. A missing value has the last."""
        cdef Py_ssize_t index
        cdef dict codes = {}
        for index in self.dense_features:
            codes[index] = np.empty(self.n_rows, np.min_scalar_type(self.features[index].n_bins))
            self.addresses[0, index] = <size_t> (<cnp.ndarray> codes[index]).data
        thread_pool.for_each(
            partial(_write_bins_task, self), (self.n_rows - 1) // ROWS_PER_TASK + 1
        )
        return codes

    cdef void write_bins(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        """A numeric feature's lookup is its thresholds in Eytzinger order."""
        cdef void** codes = <void**> &self.addresses[0, 0]
        cdef void** lookups = <void**> &self.addresses[1, 0]
        cdef double[TILE_ROWS] values
        cdef int32_t[TILE_ROWS] bins
        cdef Py_ssize_t position, index, row, length
        cdef BinnedFeature* feature
        cdef bint has_missing
        while start < end:
            length = min(<Py_ssize_t> TILE_ROWS, end - start)
            for position in range(self.dense_features.shape[0]):
                index = self.dense_features[position]
                feature = self.features + index
                load_range(self.X.columns + index, start, length, values)
                if feature.is_categorical:
                    for row in range(length):
                        bins[row] = feature.bin_of_category[
                            <int32_t> (values[row] if values[row] >= 0 else -1)
                        ]
                else:
                    rank_values(
                        <uint64_t*> lookups[index],
                        get_search_depth(feature.n_bins - 1),
                        values,
                        length,
                        feature.n_bins,
                        bins,
                    )
                if feature.n_bins < N_CODES:
                    has_missing = store_bins(
                        <uint8_t*> codes[index] + start, bins, length, feature.n_bins
                    )
                elif feature.n_bins <= 0xFFFF:
                    has_missing = store_bins(
                        <uint16_t*> codes[index] + start, bins, length, feature.n_bins
                    )
                else:
                    has_missing = store_bins(
                        <uint32_t*> codes[index] + start, bins, length, feature.n_bins
                    )
                if has_missing and not load_flag(&feature.has_missing):
                    set_flag(&feature.has_missing)
            start += length


cdef class BinnedMatrix(BinEncoder):
    """A sparse feature with fewer than `min_leaf_rows` nonzeros has no valid split, and is omitted.

    With `has_missing`, X is already a list of results of `encode_features`. It has a flag for each
    feature, which must be set if any process has a missing value in it.
    """

    def __init__(
        self,
        FeatureMatrix X not None,
        n_categories,
        list feature_bins not None,
        thread_pool,
        min_leaf_rows=1,
        has_missing=None,
    ):
        cdef Py_ssize_t index
        super().__init__(X, n_categories, feature_bins)
        self.is_sparse, self.narrow_codes = X.is_sparse, {}
        if has_missing is None:
            single_features = self.list_dense_features(self.encode_features(thread_pool))
        else:
            for index in range(self.n_features):
                self.features[index].has_missing = has_missing[index]
            single_features = self.list_dense_features(dict(enumerate(X.source)))
        narrow = make_bundles([bundle for bundle in single_features if bundle.n_codes <= N_CODES])
        wide = [bundle for bundle in single_features if bundle.n_codes > N_CODES]
        self.arrange_columns(
            narrow, wide, self.group_sparse_features(min_leaf_rows), thread_pool.size
        )
        thread_pool.for_each(
            partial(_write_panels_task, self), (self.n_rows - 1) // ROWS_PER_TASK + 1
        )

    def keep_contiguous_codes(self, features, thread_pool):
        """Store the narrow columns of other features only in the panels, which partition slowly.

        The matrix must be dense, and no tree may be growing.
        """
        cdef CodeColumn* column
        cdef Py_ssize_t index
        kept = {self.features[index].column for index in features}
        self.X, self.has_partial_copy = None, True
        for index in self.narrow_codes.keys() - kept:
            column = self.columns + index
            column.codes, column.code_stride = column.panel_codes, column.row_stride
            del self.narrow_codes[index]
        added = [
            index
            for index in kept - self.narrow_codes.keys()
            if index >= 0 and self.columns[index].panel_codes != NULL
        ]
        thread_pool.for_each(partial(_copy_codes_task, self, added), len(added))

    cdef list list_dense_features(self, dict codes):
        """Return a single-feature bundle for each dense feature that is not constant."""
        cdef Py_ssize_t index
        cdef BinnedFeature* feature
        cdef list bundles = []
        for index in codes:
            feature = self.features + index
            is_required = index == self.dense_features[len(codes) - 1] and not bundles
            if feature.n_bins + feature.has_missing > 1 or is_required:
                n_codes = feature.n_bins + (feature.has_missing or feature.n_bins >= N_CODES)
                bundles.append(FeatureBundle(codes[index], n_codes, index))
        return bundles

    cdef int arrange_columns(
        self, list narrow, list wide, list sparse, Py_ssize_t n_threads
    ) except -1:
        """Assign the narrow columns to column groups of similar cost, and the groups to panels."""
        cdef Py_ssize_t index, n_panels = (len(narrow) + PANEL_COLUMNS - 1) // PANEL_COLUMNS
        cdef Py_ssize_t panels_per_thread = (n_panels + n_threads - 1) // n_threads
        cdef Py_ssize_t n_column_groups = min(panels_per_thread * n_threads, len(narrow))
        cdef uint8_t* panel
        narrow.sort(key=FeatureBundle.get_bin_count, reverse=True)
        column_groups = [narrow[index::n_column_groups] for index in range(n_column_groups)]
        panels = column_groups if n_panels != 1 else [sum(column_groups, [])]
        panel_sizes = [len(bundles) for bundles in panels]
        n_wide_codes = 0 if panels else MAX_WIDE_CODES
        for bundle in wide:
            n_wide_codes += bundle.n_codes
            if n_wide_codes > MAX_WIDE_CODES:
                n_wide_codes = bundle.n_codes
                panel_sizes.append(0)
            panel_sizes[len(panel_sizes) - 1] += 1
        panel_sizes += [1] * len(sparse)
        group_sizes = [len(group) for group in column_groups] + [1] * (len(wide) + len(sparse))
        group_sizes = group_sizes if n_threads > 1 else panel_sizes
        self.column_groups = <ColumnRange*> self.retain_array(make_ranges(group_sizes), np.intp)
        self.panels = <ColumnRange*> self.retain_array(make_ranges(panel_sizes), np.intp)
        self.n_column_groups, self.n_panels = len(group_sizes), len(panel_sizes)
        self.columns = <CodeColumn*> self.retain_array(
            np.zeros((sum(panel_sizes) + 1) * sizeof(CodeColumn), "B"), "B"
        )
        for bundles in panels:
            # The padding allows eight codes to be loaded at once.
            panel = <uint8_t*> new_array(self.arrays, self.n_rows * len(bundles) + sizeof(uint64_t))
            memset(panel + self.n_rows * len(bundles), 0, sizeof(uint64_t))
            for index in range(len(bundles)):
                self.columns[self.n_columns].panel_codes = panel + index
                self.columns[self.n_columns].row_stride = len(bundles)
                self.add_dense_column(bundles[index])
        for bundle in wide:
            self.add_dense_column(bundle)
        for members in sparse:
            self.add_sparse_column(members)
        for index in range(self.n_features):
            if self.features[index].is_categorical:
                self.features[index].split_offset = self.histogram_size
                n_bytes = sizeof(BestSplit) + (self.features[index].n_bins + 1) * sizeof(Branch)
                self.histogram_size += (n_bytes - 1) // sizeof(int64_t) + 1
        return 0

    cdef CodeColumn* append_column(self, members, Py_ssize_t n_codes) except NULL:
        """Append a column, and assign its members' `member_offset` and `histogram_offset`."""
        cdef CodeColumn* column = self.columns + self.n_columns
        cdef BinnedFeature* feature
        cdef Py_ssize_t index
        column.n_codes = n_codes
        column.members = <int32_t*> self.retain_array(members, np.int32)
        column.n_members = len(members)
        column[1].code_offset = column.code_offset + max(
            pad_bin_count(n_codes), <Py_ssize_t> COLUMN_STRIDE
        )
        for index in range(column.n_members):
            feature = self.features + column.members[index]
            feature.column = self.n_columns
            feature.member_offset = column.n_member_bins
            feature.histogram_offset = self.histogram_size
            feature.n_padded_bins = pad_bin_count(feature.n_bins + feature.has_missing)
            column.n_member_bins += feature.n_padded_bins
            self.histogram_size += 2 * feature.n_padded_bins
        self.n_columns += 1
        return column

    cdef list group_sparse_features(self, Py_ssize_t min_nonzeros):
        """Return the member features of each sparse column."""
        cdef Py_ssize_t index, n_nonzeros = 0, n_bins = 0
        cdef list members = []
        if not self.X.is_sparse:
            return members
        cdef uint8_t[::1] is_dense = np.zeros(self.n_features, np.uint8)
        is_dense.base[self.dense_features.base] = True
        for index in range(self.n_features):
            if not is_dense[index] and self.X.columns[index].n_nonzeros >= min_nonzeros:
                members.append(index)
                n_nonzeros += self.X.columns[index].n_nonzeros
                n_bins += pad_bin_count(self.features[index].n_bins + 1)
        n_groups = max(
            min(n_bins // SPARSE_COLUMN_BINS, n_nonzeros // self.n_rows // MIN_NONZEROS_PER_ROW), 1
        )
        n_groups = max(n_groups, (n_bins >> 30) + 1)
        return [group for group in np.array_split(members, n_groups) if len(group)]

    cdef int add_sparse_column(self, members) except -1:
        cdef Py_ssize_t index, nonzero, n_bins = 0
        cdef const MatrixColumn* source
        cdef BinnedFeature* feature
        cdef int32_t[::1] codes, row_starts = np.zeros(self.n_rows + 2, np.int32)
        cdef int32_t* cursors = &row_starts[1]  # Each ends at the start of the next row.
        for index in members.tolist():
            source = self.X.columns + index
            feature = self.features + index
            for nonzero in range(source.n_nonzeros):
                cursors[source.rows[nonzero] + 1] += 1
                feature.has_missing |= isnan(get_nonzero_values(source)[nonzero]) != 0
            n_bins += pad_bin_count(feature.n_bins + feature.has_missing)
        np.cumsum(row_starts, out=row_starts.base)
        codes = np.empty(cursors[self.n_rows], np.int32)
        cdef CodeColumn* column = self.append_column(members, n_bins)
        column.codes = self.retain_array(codes.base, None)
        self.codes_per_row += len(codes) / <double> self.n_rows
        column.row_starts = <int32_t*> self.retain_array(row_starts.base, None)
        with nogil:
            for index in range(column.n_members):
                source = self.X.columns + column.members[index]
                feature = self.features + column.members[index]
                feature.most_frequent_bin = find_bin(feature, 0)
                for nonzero in range(source.n_nonzeros):
                    codes[cursors[source.rows[nonzero]]] = feature.member_offset + find_bin(
                        feature, get_nonzero_values(source)[nonzero]
                    )
                    cursors[source.rows[nonzero]] += 1
        return 0

    cdef int add_dense_column(self, bundle) except -1:
        cdef CodeColumn* column = self.append_column(bundle.members, bundle.n_codes)
        cdef BinnedFeature* feature
        cdef Py_ssize_t index
        if column.panel_codes == NULL:
            self.arrays.append(bundle.codes)
        else:
            self.narrow_codes[self.n_columns - 1] = bundle.codes
        column.codes, column.code_stride = (<cnp.ndarray?> bundle.codes).data, 1
        column.code_size = bundle.codes.itemsize
        self.codes_per_row += 1
        if column.n_members == 1:
            return 0
        bins_of_codes = bundle.decode_member_bins()
        member_bins = bins_of_codes.astype(np.int32)
        for index in range(column.n_members):
            feature = self.features + column.members[index]
            feature.bin_of_code = <uint8_t*> self.retain_array(bins_of_codes[index], np.uint8)
            feature.most_frequent_bin = np.bincount(member_bins[index]).argmax()
            member_bins[index] += feature.member_offset
            member_bins[index, bins_of_codes[index] == feature.most_frequent_bin] = -1
        codes, members = np.nonzero(member_bins.T >= 0)
        column.links = <BundleLink*> self.retain_array(
            np.column_stack([codes, member_bins[members, codes]]), np.int32
        )
        column.n_links = len(codes)
        return 0

    cdef void write_panels(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        cdef Py_ssize_t index, row, tile_end, row_stride
        cdef const uint8_t* codes
        cdef uint8_t* panel_codes
        while start < end:
            tile_end = min(start + TILE_ROWS, end)
            for index in range(self.n_columns):
                codes = <const uint8_t*> self.columns[index].codes
                panel_codes = <uint8_t*> self.columns[index].panel_codes
                row_stride = self.columns[index].row_stride
                for row in range(start, tile_end if row_stride else start):
                    panel_codes[row * row_stride] = codes[row]
            start = tile_end


def make_ranges(list sizes):
    counts = np.array(sizes, np.intp)
    return np.column_stack([counts.cumsum() - counts, counts])
