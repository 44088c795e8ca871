from treefast._engine.growth.split_record cimport SplitRecord
from treefast._engine.presort.prepared_features cimport PreparedFeature, PreparedFeatures
from treefast._engine.split.histogram_batch cimport HistogramBatch
from treefast._engine.split.sorted_scan cimport SortedRows
from treefast._engine.split.split_search cimport SplitSearch
from treefast._engine.split.value_histogram cimport ValueHistogram


cdef int sort_rows(
    PreparedFeatures prepared,
    const PreparedFeature* feature,
    SplitSearch* search,
    SortedRows* sorted_rows,
) except -1 nogil
cdef void convert_position_to_rank(SplitRecord* split, const SortedRows* sorted_rows) noexcept nogil
cdef int bound_histograms(
    HistogramBatch* batch, SplitSearch* search, const signed char* directions, double* floor
) except -1 nogil
cdef int scan_buckets(
    PreparedFeatures prepared, SplitSearch* search, const ValueHistogram* histogram
) except -1 nogil
