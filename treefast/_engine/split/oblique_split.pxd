from libc.stdint cimport int32_t, uint64_t

from treefast._engine.growth.tree_params cimport ExactParams
from treefast._engine.model.node cimport Term
from treefast._engine.presort.prepared_features cimport PreparedFeatures
from treefast._engine.split.split_search cimport SplitSearch


cdef enum:
    MAX_TERMS = 4


cdef struct LinearCombination:
    int32_t n_terms
    Term[MAX_TERMS] terms


cdef int search_combinations(
    SplitSearch* search,
    PreparedFeatures prepared,
    ExactParams params,
    uint64_t seed,
    LinearCombination* best,
) except -1 nogil
