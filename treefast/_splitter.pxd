cimport cython
from libc.stdint cimport uint8_t, uint64_t

from treefast._engine.data.targets cimport Targets
from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.growth.split_record cimport SplitRecord
from treefast._engine.growth.tree_params cimport ExactParams
from treefast._engine.presort.prepared_features cimport PreparedFeatures
from treefast._engine.split.categorical_split cimport CategoryBuffers
from treefast._engine.split.class_histogram_cache cimport ClassHistogramCache
from treefast._engine.split.feature_sampler cimport FeatureSampler
from treefast._engine.split.node_statistics cimport NodeStatistics
from treefast._engine.split.oblique_split cimport LinearCombination
from treefast._engine.split.partitioner cimport Partitioner
from treefast._engine.split.small_node cimport SmallNodeSearch
from treefast._engine.split.sparse_scan cimport SparseNodeIndex
from treefast._engine.split.split_search cimport SearchWorkspace, SplitConstraints
from treefast._engine.support.memory cimport Buffer
from treefast._engine.support.thread_pool cimport ThreadPool


cdef struct NodeSearch:
    # The settings of the search in progress, which are the same for all its features and threads.
    OpenNode* open_node
    const uint8_t* is_skipped        # by feature
    const uint64_t* cached_counters  # NULL unless the node has a cached class histogram
    SplitConstraints constraints
    double tolerance
    double initial_gain_to_beat
    bint shares_gain_to_beat  # a feature is searched only for splits that beat earlier features
    bint keeps_each_feature   # each feature's best split goes to `Splitter.splits`


@cython.final
cdef class Splitter:
    cdef PreparedFeatures prepared
    cdef Partitioner partitioner
    cdef Targets targets
    cdef ExactParams params
    cdef ThreadPool thread_pool
    cdef int worker
    cdef SearchWorkspace* workspaces  # by worker
    cdef ClassHistogramCache histogram_cache
    cdef SparseNodeIndex sparse_node  # None unless X is sparse
    cdef FeatureSampler sampler
    cdef SmallNodeSearch small_search
    cdef bint compares_lanes  # see `run_random_batch`
    # A floor affects the order of additions, so only features of one group share it. Groups never
    # depend on the number of threads.
    cdef Py_ssize_t group_size
    cdef Py_ssize_t n_chunks  # into which threads divide the selected features
    cdef CategoryBuffers categories
    cdef SplitRecord* splits  # by feature
    cdef Buffer split_memory

    cdef NodeStatistics node_stats
    cdef NodeSearch task
    cdef LinearCombination combination  # has terms if the best split is oblique

    cdef bint is_large(self, const OpenNode* open_node) noexcept nogil
    cdef int find_split(self, OpenNode* open_node, bint use_threads) except -1 nogil
    cdef int begin_task(self, Py_ssize_t n_searched) except -1 nogil
    cdef void end_task(self) noexcept nogil
    cdef int search_selected(self, bint use_threads) except -1 nogil
