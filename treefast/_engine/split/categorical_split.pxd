from libc.stdint cimport int32_t, uint32_t, uint64_t

from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.growth.split_record cimport SplitRecord
from treefast._engine.growth.tree_params cimport MAX_UNSHRUNK_CATEGORIES, ExactParams
from treefast._engine.model.node cimport UNKNOWN, Branch
from treefast._engine.presort.prepared_features cimport PreparedFeature, PreparedFeatures
from treefast._engine.split.split_search cimport SplitSearch
from treefast._engine.split.value_histogram cimport NonEmptyBins
from treefast._engine.support.intrinsics cimport trailing_zeros
from treefast._engine.support.memory cimport Buffer


cdef struct CategoryMemory:
    Buffer branches, branch_starts, seen


cdef struct CategoryBuffers:
    # What the searches of one tree keep for each categorical feature.
    Branch* branches  # of each feature's best split; see `get_branches`
    Py_ssize_t* branch_starts
    uint64_t* seen  # by feature, from `find_seen_categories`; NULL if the tree does not use it
    bint has_shrunk_features
    CategoryMemory memory


cdef inline bint is_shrunk(const PreparedFeature* feature, ExactParams params) noexcept nogil:
    return (
        params.category_penalty > 0
        and feature.is_categorical
        and feature.n_ranks > MAX_UNSHRUNK_CATEGORIES
    )


cdef inline Branch* get_branches(const CategoryBuffers* buffers, Py_ssize_t feature) noexcept nogil:
    return buffers.branches + buffers.branch_starts[feature]


cdef inline void write_subset(
    SplitRecord* split, uint32_t categories, uint32_t right, int n_categories, Branch* branches
) noexcept nogil:
    """The sets have a bit for each category, and bit `n_categories` for the missing values."""
    cdef int category
    split.missing_child = right >> n_categories if categories >> n_categories else UNKNOWN
    categories &= (1 << n_categories) - 1
    while categories:
        category = trailing_zeros(categories)
        branches[split.n_branches] = Branch(category, right >> category & 1)
        split.n_branches += 1
        categories &= categories - 1


cdef int initialize_category_buffers(
    CategoryBuffers* buffers,
    PreparedFeatures prepared,
    ExactParams params,
    const int32_t* rows,
    Py_ssize_t n_rows,
) except -1
cdef int search_categories(
    SplitSearch* search,
    const OpenNode* open_node,
    const PreparedFeature* feature,
    const NonEmptyBins* categories,
    ExactParams params,
    const CategoryBuffers* buffers,
) except -1 nogil
