from libc.stdint cimport int32_t

from treefast._criterion cimport Criterion
from treefast._engine.data.targets cimport Targets
from treefast._engine.support.memory cimport Buffer


cdef struct NodeStatisticsMemory:
    Buffer weighted_targets, stat_indexes, weights, class_weights, classes, totals
    Buffer codes, sorted_targets, scratch


cdef struct SortedTargets:
    # One output's targets in ascending order, for absolute error.
    double* targets
    double* weights
    int32_t* positions


cdef struct NodeStatistics:
    # The rows of one node, with their targets indexed by position.
    const int32_t* rows
    Py_ssize_t n_rows
    Criterion criterion
    double weight
    double weight_unit  # as in the targets
    double min_row_weight
    double fractional_row_count
    double impurity
    bint is_pure
    double loss           # in the criterion's units, as are gains
    double loss_unit      # converts those to weight x impurity
    double total_squares  # see `compute_total_squares`; negative until a search needs it
    double value_origin   # a one-stat bin predicts value_origin + value_unit x stat / weight
    double value_unit
    const int32_t* codes  # NULL, or `Targets.codes` by position, padded to eight with no weight
    Py_ssize_t n_classes
    bint has_encoded_rows        # the criterion's arrays by position are filled in
    const int32_t* classes       # of each stat; with two classes, the other one follows
    const double* class_weights  # by label, numbered across the outputs
    const int32_t* stat_by_label
    NodeStatisticsMemory memory


cdef int compute_node_statistics(
    NodeStatistics* node_stats,
    Targets targets,
    const int32_t* rows,
    const double* fractions,
    Py_ssize_t n_rows,
    double* value,
) except -1 nogil
cdef int allocate_totals(NodeStatistics* node_stats, Py_ssize_t n_stats) except -1 nogil
cdef int encode_classes(NodeStatistics* node_stats) except -1 nogil
cdef int encode_rows(NodeStatistics* node_stats) except -1 nogil
cdef double compute_total_squares(const NodeStatistics* node_stats) except -1 nogil


cdef inline int ensure_rows_encoded(const NodeStatistics* node_stats) except -1 nogil:
    """Encode the rows on first use, because class histograms do not need them."""
    return 0 if node_stats.has_encoded_rows else encode_rows(<NodeStatistics*> node_stats)


cdef inline double* get_padded_weights(const NodeStatistics* node_stats) noexcept nogil:
    """The encoded rows' weights, even if all are 1. Zeros pad them to a multiple of four.

    One stat's `weighted_targets` are padded likewise.
    """
    return <double*> node_stats.memory.weights.data


cdef inline SortedTargets get_sorted_targets(
    const NodeStatistics* node_stats, Py_ssize_t output
) noexcept nogil:
    cdef double* start = (
        <double*> node_stats.memory.sorted_targets.data + 3 * output * node_stats.n_rows
    )
    return SortedTargets(
        start, start + node_stats.n_rows, <int32_t*> (start + 2 * node_stats.n_rows)
    )
