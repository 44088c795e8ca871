"""Thresholds on sparse random linear combinations of standardized features."""

from treefast._criterion cimport ABSOLUTE_ERROR
from treefast._engine.data.feature_matrix cimport FLOAT64, MatrixColumn, load_rows
from treefast._engine.growth.split_record cimport ROUTE_BY_VALUE
from treefast._engine.model.node cimport add_term
from treefast._engine.split.absolute_error_scan cimport scan_absolute_error
from treefast._engine.split.sorted_scan cimport SortedRows, scan_sorted_rows
from treefast._engine.support.memory cimport reserve
from treefast._engine.support.radix_sort cimport sort_by_value
from treefast._engine.support.splitmix64 cimport random_below, random_uniform


cdef void draw_combination(
    ExactParams params, uint64_t* seed, LinearCombination* combination
) noexcept nogil:
    cdef Py_ssize_t index, n_usable = params.standard_terms.shape[0]
    cdef Py_ssize_t n_terms = 2 + random_below(seed, min(n_usable, <Py_ssize_t> MAX_TERMS) - 1)
    cdef Term term
    combination.n_terms = 0
    while combination.n_terms < n_terms:
        term = params.standard_terms[random_below(seed, n_usable)]
        term.weight *= 2 * random_uniform(seed) - 1
        for index in range(combination.n_terms):
            if combination.terms[index].feature == term.feature:
                break
        else:
            combination.terms[combination.n_terms] = term
            combination.n_terms += 1


cdef int search_combination(
    SplitSearch* search, PreparedFeatures prepared, const LinearCombination* combination
) except -1 nogil:
    cdef Py_ssize_t index, position, n_rows = search.n_rows, n_present = 0
    cdef double* sums = <double*> reserve(&search.workspace.values, 2 * n_rows * sizeof(double))
    cdef double* values = sums + n_rows
    cdef int32_t* order = <int32_t*> reserve(&search.workspace.order, 2 * n_rows * sizeof(int32_t))
    cdef int32_t* positions = order + n_rows
    cdef uint64_t* scratch = <uint64_t*> reserve(
        &search.workspace.items, 2 * n_rows * sizeof(uint64_t)
    )
    cdef MatrixColumn column = MatrixColumn(<char*> sums, sizeof(double), FLOAT64, 0, NULL)
    cdef const Term* term
    for position in range(n_rows):
        sums[position] = 0
        positions[position] = position
    for index in range(combination.n_terms):
        term = combination.terms + index
        load_rows(&prepared.features[term.feature].column, search.node_stats.rows, n_rows, values)
        for position in range(n_rows):
            sums[position] = add_term(sums[position], term, values[position])
    # Present rows fill `order` from the front, and the rest from the back.
    for position in range(n_rows):
        order[n_present] = order[n_rows - 1 - position + n_present] = position
        n_present += sums[position] == sums[position]
    sort_by_value(sums, order, n_present, scratch)
    cdef SortedRows sorted_rows = SortedRows(order, n_present, positions, &column, NULL, False)
    if n_present == 0:
        return 0
    if search.criterion.impurity == ABSOLUTE_ERROR:
        return scan_absolute_error(search, &sorted_rows)
    return scan_sorted_rows(search, &sorted_rows)


cdef int search_combinations(
    SplitSearch* search,
    PreparedFeatures prepared,
    ExactParams params,
    uint64_t seed,
    LinearCombination* best,
) except -1 nogil:
    """Try `n_combinations` random combinations. `best` has no terms unless one is accepted."""
    cdef LinearCombination combination
    cdef double gain_to_beat
    best.n_terms = 0
    for _ in range(params.n_combinations):
        if search.gain_to_beat > search.node_stats.loss:
            break
        draw_combination(params, &seed, &combination)
        search.feature = combination.terms[0].feature
        gain_to_beat = search.gain_to_beat
        search_combination(search, prepared, &combination)
        if search.gain_to_beat != gain_to_beat:
            search.best.routing = ROUTE_BY_VALUE
            best[0] = combination
    return 0
