from libc.stdint cimport int32_t, int64_t, uint64_t

from treefast._engine.growth.category_shrinkage cimport SignalEstimate
from treefast._engine.growth.tree_params cimport (
    MAX_UNSHRUNK_CATEGORIES,
    HistogramParams,
    TreeParams,
)
from treefast._engine.hist.binned_matrix cimport BestSplit, BinnedFeature
from treefast._engine.hist.position_scan cimport SplitContext
from treefast._engine.objective.quantized_gradients cimport GradientTotals, QuantizationScales


cdef extern from *:
    # Gains within this relative tolerance are tied.
    const double GAIN_TOLERANCE "1e-10"


cdef struct FeatureList:
    const BinnedFeature* features  # of the whole matrix
    const int32_t* indexes
    Py_ssize_t count


cdef struct ScanBuffers:
    # One thread's scratch memory. `allocate_scan_buffers` sets the lengths.
    double* gains
    double* keys
    int32_t* order
    int32_t* present  # the non-empty bins of a categorical feature
    uint64_t* scratch
    int64_t* cumulative_sums
    double* categories


cdef inline bint has_many_categories(const BinnedFeature* feature) noexcept nogil:
    return feature.is_categorical and feature.n_bins > MAX_UNSHRUNK_CATEGORIES


cdef int allocate_scan_buffers(ScanBuffers* buffers, Py_ssize_t n_bins, list arrays) except -1
cdef SplitContext make_split_context(
    GradientTotals totals,
    const QuantizationScales* scales,
    Py_ssize_t count_offset,
    TreeParams params,
    HistogramParams histogram_params,
    double lower,
    double upper,
    SignalEstimate estimate,
    uint64_t seed,
) noexcept nogil
cdef double evaluate_splits(
    const SplitContext* context,
    FeatureList feature_list,
    int64_t* histogram,
    double* gains,
    double gain_to_beat,
    const ScanBuffers* buffers,
) noexcept nogil
cdef const BestSplit* get_best_split(
    const SplitContext* context,
    const BinnedFeature* features,
    Py_ssize_t index,
    int64_t* histogram,
    const ScanBuffers* buffers,
    BestSplit* numeric_split,
) noexcept nogil
