cimport cython
from libc.stdint cimport uint8_t

from treefast._engine.data.feature_matrix cimport FeatureMatrix
from treefast._engine.objective.losses cimport LossParams
from treefast._engine.objective.quantized_gradients cimport GradientMagnitudes


cdef enum:
    TRAINING, VALIDATION, OUT_OF_BAG, N_SUBSETS


@cython.final
cdef class RawPredictions:
    cdef readonly Py_ssize_t n_rows
    cdef readonly Py_ssize_t n_outputs
    cdef LossParams loss
    cdef FeatureMatrix targets
    cdef double[:, ::1] raw_values
    cdef double[:, ::1] probabilities
    cdef const double[:, :, ::1] custom_gradients
    cdef const double* weights
    cdef const uint8_t* subset_ids
    cdef object weight_array
    cdef object subset_array

    cdef bint has_hessians(self, bint is_newton) noexcept nogil
    cdef GradientMagnitudes compute_weighted_gradients(
        self,
        Py_ssize_t output,
        Py_ssize_t start,
        Py_ssize_t count,
        bint is_newton,
        bint needs_maximums,
        double* pairs,
    ) noexcept nogil
