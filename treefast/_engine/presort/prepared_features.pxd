from libc.stdint cimport int32_t

from treefast._engine.data.feature_matrix cimport FeatureMatrix, MatrixColumn
from treefast._engine.presort.float32_keys cimport NOT_KEYED, Float32Keys
from treefast._engine.presort.sparse_index cimport SparseIndex


cdef enum FeatureLayout:
    PRESORTED        # the row indexes in order of value, missing last
    LOW_CARDINALITY  # each row's rank among a few distinct values, or its category code
    RANKED           # each row's rank among many distinct values
    RAW              # nothing is prepared
    SPARSE_SORTED    # the nonzeros of a sparse feature, in order of value


cdef struct PreparedFeature:
    MatrixColumn column
    FeatureLayout layout
    bint is_categorical
    bint has_missing      # always true of a categorical feature
    bint is_repetitive    # many rows have equal values
    int32_t n_ranks       # a missing value has the rank n_ranks
    int32_t layout_index  # its index in `orders`
    int32_t rank_mask     # a rank is the word at `rank_offset` in a row of `ranks`, and this
    Py_ssize_t rank_offset
    double* values        # by rank if LOW_CARDINALITY; by nonzero if SPARSE_SORTED


cdef class PreparedFeatures:
    cdef readonly FeatureMatrix matrix
    cdef readonly Py_ssize_t n_rows
    cdef readonly Py_ssize_t n_features
    cdef PreparedFeature* features
    cdef Py_ssize_t n_presorted
    cdef int32_t* orders  # n_presorted x n_rows
    cdef Py_ssize_t n_ranked
    cdef char* ranks  # row-major, so that the ranks of one row share a cache line
    cdef Py_ssize_t rank_row_size
    cdef SparseIndex sparse_index  # None unless X is sparse
    cdef Float32Keys keys          # None unless the layout is "keyed"
    cdef list arrays

    cdef void load_ranks(
        self, const PreparedFeature* feature, const int32_t* rows, Py_ssize_t n_rows, int32_t* ranks
    ) noexcept nogil


cdef inline bint is_keyed(PreparedFeatures prepared, Py_ssize_t feature) noexcept nogil:
    return prepared.keys is not None and prepared.keys.layout_indexes[feature] != NOT_KEYED
