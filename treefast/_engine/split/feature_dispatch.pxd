from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.growth.tree_params cimport ExactParams
from treefast._engine.split.categorical_split cimport CategoryBuffers
from treefast._engine.split.partitioner cimport Partitioner
from treefast._engine.split.sparse_scan cimport NodeNonzeros
from treefast._engine.split.split_search cimport SplitSearch
from treefast._engine.split.value_histogram cimport ValueHistogram


cdef struct FeatureSource:
    # What has been gathered for one feature in one node.
    const OpenNode* open_node
    const ValueHistogram* histogram  # NULL unless it was built in a batch
    const NodeNonzeros* nonzeros  # valid if the feature is sparse
    const CategoryBuffers* categories


cdef int search_feature(
    SplitSearch* search, const FeatureSource* source, Partitioner partitioner, ExactParams params
) except -1 nogil
