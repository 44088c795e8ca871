from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from treefast._criterion cimport Criterion, add_bin
from treefast._engine.model.node cimport Branch
from treefast._engine.split.split_search cimport SplitSearch
from treefast._engine.split.value_histogram cimport NonEmptyBins


cdef enum SubsetMethod:
    BEST_SUBSET
    RANDOM_SUBSET
    BEST_CATEGORY  # one category against the rest
    RANDOM_CATEGORY
    RANDOM_PROJECTION  # a random threshold on a random combination of the categories' means
    RANDOM_ORDER       # the best prefix of the categories in a random order
    SORTED_ORDER       # the same in the order of their values
    GIVEN_SUBSET


cdef struct SubsetRequest:
    const NonEmptyBins* categories
    SubsetMethod method
    bint has_rest  # unlisted categories go to the second child
    uint64_t seed
    const uint8_t* sides  # for GIVEN_SUBSET: the child of each category
    Branch* branches      # receives the child of each category, if a split is accepted


cdef int search_subsets(SplitSearch* search, SubsetRequest request) except -1 nogil


cdef inline void sum_left_bins(
    const Criterion* criterion, const NonEmptyBins* categories, const uint8_t* sides, double* left
) noexcept nogil:
    cdef Py_ssize_t index
    memset(left, 0, criterion.width * sizeof(double))
    for index in range(categories.count):
        if sides[index] == 0:
            add_bin(left, categories.bins[index], criterion.width)
