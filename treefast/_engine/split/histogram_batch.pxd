from libc.stdint cimport int32_t, uint64_t

from treefast._engine.growth.tree_params cimport ExactParams
from treefast._engine.split.class_histogram_cache cimport ClassHistogramCache
from treefast._engine.split.split_search cimport SplitSearch
from treefast._engine.split.value_histogram cimport ValueHistogram


cdef enum:
    MAX_BATCH_HISTOGRAMS = 12


cdef struct HistogramBatch:
    # Histograms in the order in which their features will be searched.
    ValueHistogram[MAX_BATCH_HISTOGRAMS] histograms
    Py_ssize_t count
    Py_ssize_t n_taken


cdef Py_ssize_t build_histograms(
    HistogramBatch* batch,
    SplitSearch* search,
    ClassHistogramCache cache,
    const uint64_t* cached_counters,
    ExactParams params,
    const int32_t* features,
    Py_ssize_t count,
) except -1 nogil


cdef inline const ValueHistogram* take_histogram(
    HistogramBatch* batch, Py_ssize_t feature
) noexcept nogil:
    """Return the feature's histogram, or NULL if the batch has none for it."""
    if batch.n_taken == batch.count or batch.histograms[batch.n_taken].feature != feature:
        return NULL
    batch.n_taken += 1
    return &batch.histograms[batch.n_taken - 1]
