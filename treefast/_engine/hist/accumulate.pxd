from libc.stdint cimport int32_t

from treefast._engine.hist.binned_matrix cimport CodeColumn
from treefast._engine.objective.quantized_gradients cimport (
    GradientTotals,
    QuantizationScales,
    QuantizedGradientPair,
    RowGradients,
)


cdef enum:
    PREFETCH_DISTANCE = 24  # A row index array must be followed by this many valid indexes.


cdef void accumulate_rows(
    const CodeColumn* columns,
    Py_ssize_t n_columns,
    const int32_t* rows,
    Py_ssize_t n_rows,
    RowGradients gradients,
    const QuantizationScales* scales,
    bint needs_products,
    QuantizedGradientPair* code_sums,
    GradientTotals* totals,
) noexcept nogil
