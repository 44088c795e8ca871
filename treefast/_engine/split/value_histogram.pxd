from libc.stdint cimport int32_t

from treefast._criterion cimport Criterion
from treefast._engine.presort.prepared_features cimport PreparedFeature, PreparedFeatures
from treefast._engine.split.node_statistics cimport NodeStatistics
from treefast._engine.split.split_search cimport SearchWorkspace, SplitSearch
from treefast._engine.support.memory cimport reserve


cdef struct BinBounds:
    # What `bucket_scan` derives from a histogram, for one direction of the missing values.
    Py_ssize_t size     # of each array
    double* prefixes    # the left child after each bin, with one array for each item of a bin
    double* boundaries  # upper bounds on gain / weight: of the threshold after each bin,
    double* upper       # and of that or any threshold inside the bin
    double highest      # of `upper`


cdef struct ValueHistogram:
    # Bin k sums the rows whose rank >> shift is first_bin + k. Missing values are in bin n_bins.
    double* bins
    Py_ssize_t n_bins  # zero if the feature was found to be constant, without summing any row
    Py_ssize_t first_bin
    int shift
    int32_t feature
    bint has_missing
    const int32_t* ranks  # by position, or NULL if they were not kept
    bint is_bounded       # `bucket_scan` applies, and sets the following
    double floor
    BinBounds[2] bounds


cdef struct NonEmptyBins:
    # The ranks that occur in a node, ascending, and their bins.
    Py_ssize_t count
    int32_t* ranks
    double** bins
    bint has_missing  # if so, the last bin is that of the missing values
    # Set only by `build_compact_histogram`; see `get_bin_index`.
    const int32_t* rank_by_position
    const int32_t* bin_by_rank


cdef inline Py_ssize_t get_bin_index(
    const NonEmptyBins* non_empty, Py_ssize_t position
) noexcept nogil:
    return non_empty.bin_by_rank[non_empty.rank_by_position[position]]


cdef inline Py_ssize_t get_bin_stride(const Criterion* criterion) noexcept nogil:
    """Bins fill whole vectors. A scalar bin's fourth item sums its rows' absolute deviations."""
    return (criterion.width + 3) & ~3


cdef inline int reserve_non_empty_bins(
    NonEmptyBins* non_empty, Py_ssize_t count, SearchWorkspace* workspace
) except -1 nogil:
    non_empty.bins = <double**> reserve(
        &workspace.non_empty, count * (sizeof(double*) + sizeof(int32_t))
    )
    non_empty.ranks = <int32_t*> (non_empty.bins + count)
    return 0


cdef int list_non_empty_bins(
    const ValueHistogram* histogram,
    int32_t missing_rank,
    SplitSearch* search,
    NonEmptyBins* non_empty,
) except -1 nogil
cdef int build_compact_histogram(
    PreparedFeatures prepared,
    const PreparedFeature* feature,
    const NodeStatistics* node_stats,
    NonEmptyBins* non_empty,
    SearchWorkspace* workspace,
) except -1 nogil
cdef Py_ssize_t scan_bins(
    SplitSearch* search, const NonEmptyBins* non_empty, const double* values
) except -1 nogil
