from libc.stdint cimport int32_t, uint8_t

from treefast._engine.data.feature_matrix cimport FeatureMatrix
from treefast._engine.growth.split_record cimport SplitRecord
from treefast._engine.hist.feature_bundling cimport N_CODES
from treefast._engine.objective.quantized_gradients cimport GradientSums


cdef enum:
    # The number of sums from one narrow column to the next. The padding keeps the columns' first
    # sums, which are updated most often, out of the same cache set.
    COLUMN_STRIDE = N_CODES + 4


cdef struct BinnedFeature:
    const double* thresholds     # followed by NaN, for the missing-value bin at index n_bins
    const uint8_t* bin_of_code   # NULL unless the feature is bundled
    const int32_t* bin_of_category  # if categorical; index -1 is for missing values
    int32_t n_bins
    int32_t n_padded_bins        # with any missing-value bin, rounded up by `pad_bin_count`
    int32_t column               # negative if the feature cannot be split
    int32_t member_offset        # of its first bin among the bins of its column's members
    int32_t most_frequent_bin    # if bundled or sparse, the bin that is computed by subtraction
    Py_ssize_t histogram_offset
    Py_ssize_t split_offset      # if categorical, of its `BestSplit` in a histogram's buffer
    bint is_categorical
    bint is_exact                # each bin contains only its threshold
    bint has_missing


cdef struct BestSplit:
    # Followed in memory by its branches, if the feature is categorical.
    SplitRecord record
    GradientSums left


cdef struct BundleLink:
    # Rows with this code of a bundle are in this bin of one of its members.
    int32_t code
    int32_t member_bin


cdef struct CodeColumn:
    const void* codes
    Py_ssize_t code_stride      # 1, or `row_stride` if `codes` is in the panel
    const uint8_t* panel_codes  # the first row's code in the row-major panel
    Py_ssize_t row_stride       # of the panel
    Py_ssize_t code_offset      # of its first sum among the code sums of all columns
    const int32_t* members      # feature indexes
    const BundleLink* links
    int32_t n_members
    int32_t n_links
    int32_t n_member_bins
    int32_t n_codes
    int code_size               # in bytes
    const int32_t* row_starts   # CSR offsets into `codes` for a sparse column; otherwise NULL


cdef struct ColumnRange:
    # Adjacent narrow columns of one panel, and then any wide columns. Or one sparse column.
    Py_ssize_t first
    Py_ssize_t count


cdef class BinEncoder:
    cdef FeatureMatrix X
    cdef readonly Py_ssize_t n_rows
    cdef readonly Py_ssize_t n_features
    cdef BinnedFeature* features
    cdef Py_ssize_t[::1] dense_features  # those with a code for every row
    cdef size_t[:, ::1] addresses  # of each feature's codes, and of its lookup
    cdef list arrays

    cdef void* retain_array(self, array, dtype) except NULL
    cdef void write_bins(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil


cdef class BinnedMatrix(BinEncoder):
    cdef readonly Py_ssize_t n_columns
    cdef readonly Py_ssize_t n_panels
    cdef Py_ssize_t n_column_groups
    cdef CodeColumn* columns  # followed by a sentinel whose code_offset is the total
    cdef ColumnRange* panels
    cdef ColumnRange* column_groups  # Each is accumulated and searched by one thread.
    cdef Py_ssize_t histogram_size
    cdef double codes_per_row
    cdef bint is_sparse
    cdef dict narrow_codes  # the contiguous copies, by column
    cdef readonly bint has_partial_copy

    cdef void write_panels(self, Py_ssize_t start, Py_ssize_t end) noexcept nogil
    cdef list list_dense_features(self, dict codes)
    cdef int add_dense_column(self, bundle) except -1
    cdef CodeColumn* append_column(self, members, Py_ssize_t n_codes) except NULL
    cdef list group_sparse_features(self, Py_ssize_t min_nonzeros)
    cdef int add_sparse_column(self, members) except -1
    cdef int arrange_columns(
        self, list narrow, list wide, list sparse, Py_ssize_t n_threads
    ) except -1


cdef inline Py_ssize_t pad_bin_count(Py_ssize_t n_bins) noexcept nogil:
    """Round up to a multiple of the vector length, so that loops over bins have no remainder."""
    return (n_bins + 3) & ~3
