"""Visits every leaf that some hybrid of one row and one background row reaches.

A hybrid takes the features in a coalition from the row, and the others from the background row. It
is routed as `predict` routes it, so a surrogate split is a condition on the surrogate's feature.
The fraction of a hybrid that reaches a leaf is a product with one factor for each feature: the *one
fraction* if the feature is in the coalition, and the *zero fraction* otherwise.

This is slower than `_tree_shap_interventional.pxd`, but takes any tree and has more outputs.
"""

from treefast._engine.data.feature_matrix cimport MatrixColumn, get_feature_value
from treefast._engine.model.node cimport (
    FRACTIONAL,
    UNKNOWN,
    MissingMode,
    Node,
    SplitArrays,
    Surrogate,
    route_value,
)
from treefast._engine.support.memory cimport Buffer, reserve, reserve_zeroed
from treefast.inspection._tree_shap_block cimport InterruptPoller, poll_interrupt


cdef enum HybridOutput:
    # The shape of a row's output, without the last axis of scores:
    SHAPLEY_VALUES      # (n_features,)
    INTERACTION_VALUES  # (n_features, n_features)
    COALITION_VALUES    # (n_background_rows, 2**n_players)


cdef struct TermView:
    const Node* nodes
    SplitArrays split_arrays
    MissingMode mode
    const double* values  # of shape (n_nodes, n_scores)
    Py_ssize_t first_score
    Py_ssize_t n_scores


cdef struct ConditionIndex:
    Py_ssize_t node
    Py_ssize_t rank  # 0 for the node's own split, and k for its kth surrogate


cdef struct Factor:
    Py_ssize_t feature
    double one_fraction
    double zero_fraction
    double log_derivative


cdef struct PendingBranch:
    ConditionIndex condition
    Factor factor  # of the feature that selects this branch
    Py_ssize_t n_factors  # on the path before it
    Py_ssize_t n_undos


cdef struct FactorUndo:
    Py_ssize_t index
    Factor factor


cdef struct CoalitionTerm:
    Py_ssize_t coalition
    double coefficient


cdef struct HybridBuffers:
    Buffer factors
    Buffer factor_indexes
    Buffer branches
    Buffer undos
    Buffer terms


cdef struct HybridTraversal:
    TermView term
    const MatrixColumn* columns
    const MatrixColumn* background_columns
    Py_ssize_t row
    Py_ssize_t background_row
    Py_ssize_t n_features
    Py_ssize_t n_scores
    HybridOutput output
    double* results  # of the row
    const double* quadrature  # rows of (t, 1 - t, weight); the rule of n points starts at n - 1
    const Py_ssize_t* player_bits  # by feature
    Py_ssize_t pair_size  # of the results of each background row; 0 if they are summed
    const double* pair_weights  # NULL, or of shape (n_scores, n_background_rows)
    double pair_weight
    InterruptPoller poller
    HybridBuffers* buffers
    Factor* factors  # of the features whose fractions are not both 1
    Py_ssize_t* factor_indexes  # by feature; valid only if that factor has this feature
    Py_ssize_t n_factors
    Py_ssize_t n_branches
    Py_ssize_t n_undos


cdef inline Py_ssize_t find_factor(const HybridTraversal* state, Py_ssize_t feature) noexcept nogil:
    """Return the index of the feature's factor, or `n_factors` if it has none."""
    cdef Py_ssize_t index = state.factor_indexes[feature]
    if index < state.n_factors and state.factors[index].feature == feature:
        return index
    return state.n_factors


cdef inline int push_branch(
    HybridTraversal* state, ConditionIndex condition, Factor factor
) except -1 nogil:
    if factor.one_fraction > 0 or factor.zero_fraction > 0:
        reserve(&state.buffers.branches, (state.n_branches + 1) * sizeof(PendingBranch))
        (<PendingBranch*> state.buffers.branches.data)[state.n_branches] = PendingBranch(
            condition, factor, state.n_factors, state.n_undos
        )
        state.n_branches += 1
    return 0


cdef inline int pop_branch(HybridTraversal* state, ConditionIndex* condition) except -1 nogil:
    """Restore the factors to those of the last pending branch, and store its condition."""
    state.n_branches -= 1
    cdef const PendingBranch* branch = <PendingBranch*> state.buffers.branches.data
    branch += state.n_branches
    cdef FactorUndo* undos = <FactorUndo*> reserve(
        &state.buffers.undos, (state.n_undos + 1) * sizeof(FactorUndo)
    )
    while state.n_undos > branch.n_undos:
        state.n_undos -= 1
        state.factors[undos[state.n_undos].index] = undos[state.n_undos].factor
    state.n_factors = branch.n_factors
    cdef Py_ssize_t index = find_factor(state, branch.factor.feature)
    if index < state.n_factors:
        undos[state.n_undos] = FactorUndo(index, state.factors[index])
        state.n_undos += 1
    else:
        state.n_factors += 1
    state.factors[index] = branch.factor
    state.factor_indexes[branch.factor.feature] = index
    condition[0] = branch.condition
    return 0


cdef inline ConditionIndex find_next_condition(
    const Node* node, Py_ssize_t child, ConditionIndex condition
) noexcept nogil:
    if child != UNKNOWN:
        return ConditionIndex(node.first_child + child, 0)
    if condition.rank < node.n_surrogates:
        return ConditionIndex(condition.node, condition.rank + 1)
    return ConditionIndex(node.first_child + node.missing_child, 0)


cdef inline int push_fractional_branches(
    HybridTraversal* state, const Node* node, Factor factor, Py_ssize_t own, Py_ssize_t other
) except -1 nogil:
    """`own` and `other` are the children of the row and the background row, or UNKNOWN."""
    cdef const Node* children = state.term.nodes + node.first_child
    cdef Factor child_factor = factor
    cdef double fraction, weight = 0
    cdef Py_ssize_t child
    for child in range(node.n_children):
        weight += children[child].weight
    for child in range(node.n_children):
        fraction = children[child].weight / weight
        child_factor.one_fraction = fraction if own == UNKNOWN else child == own
        child_factor.zero_fraction = fraction if other == UNKNOWN else child == other
        child_factor.one_fraction *= factor.one_fraction
        child_factor.zero_fraction *= factor.zero_fraction
        push_branch(state, ConditionIndex(node.first_child + child, 0), child_factor)
    return 0


cdef inline int descend(HybridTraversal* state, ConditionIndex condition) except -1 nogil:
    """Follow the conditions to a leaf, or to the first one at which hybrids diverge."""
    cdef SplitArrays arrays = state.term.split_arrays
    cdef const Node* node = state.term.nodes + condition.node
    cdef const Surrogate* surrogate = NULL
    cdef Py_ssize_t feature, index, own, other
    cdef double value, background_value
    cdef ConditionIndex other_condition
    cdef Factor factor
    while node.n_children:
        poll_interrupt(&state.poller, 1)
        feature = node.feature
        if condition.rank:
            surrogate = arrays.surrogates + node.first_surrogate + condition.rank - 1
            feature = surrogate.feature
        value = get_feature_value(state.columns + feature, state.row)
        background_value = get_feature_value(
            state.background_columns + feature, state.background_row
        )
        if condition.rank:
            own = route_value(surrogate, arrays.branches, value)
            other = route_value(surrogate, arrays.branches, background_value)
        else:
            own = route_value(node, arrays.branches, value)
            other = route_value(node, arrays.branches, background_value)
        index = find_factor(state, feature)
        factor = state.factors[index] if index < state.n_factors else Factor(feature, 1, 1, 0)
        own = own if factor.one_fraction else other
        other = other if factor.zero_fraction else own
        if state.term.mode == FRACTIONAL and (own == UNKNOWN or other == UNKNOWN):
            return push_fractional_branches(state, node, factor, own, other)
        other_condition = find_next_condition(node, other, condition)
        condition = find_next_condition(node, own, condition)
        if condition.node != other_condition.node:
            push_branch(state, condition, Factor(feature, factor.one_fraction, 0, 0))
            return push_branch(state, other_condition, Factor(feature, 0, factor.zero_fraction, 0))
        node = state.term.nodes + condition.node
    cdef const double* values = state.term.values + condition.node * state.term.n_scores
    if state.output == COALITION_VALUES:
        return add_coalition_terms(state, values)
    return add_shapley_terms(state, values)


cdef inline void add_scaled(
    const HybridTraversal* state, Py_ssize_t entry, const double* values, double scale
) noexcept nogil:
    cdef double* results = state.results + entry * state.n_scores + state.term.first_score
    cdef Py_ssize_t score
    for score in range(state.term.n_scores):
        results[score] += scale * values[score]


cdef inline int add_shapley_terms(HybridTraversal* state, const double* values) except -1 nogil:
    """Add a leaf's Shapley values or interactions, by quadrature over t."""
    cdef Factor* factors = state.factors
    cdef Py_ssize_t index, first, second, row_entry, n_points = 1, n_factors = state.n_factors
    cdef const double* point
    cdef double product, denominator, term, interaction
    while 2 * n_points < n_factors:
        n_points *= 2
    for index in range(n_points - 1, 2 * n_points - 1):
        point = state.quadrature + 3 * index
        product = state.pair_weight * point[2]
        for first in range(n_factors):
            denominator = point[0] * factors[first].one_fraction
            denominator += point[1] * factors[first].zero_fraction
            product *= denominator
            factors[first].log_derivative = (
                factors[first].one_fraction - factors[first].zero_fraction
            ) / denominator
        for first in range(n_factors if product else 0):
            term = product * factors[first].log_derivative
            if state.output == SHAPLEY_VALUES:
                add_scaled(state, factors[first].feature, values, term)
                continue
            row_entry = factors[first].feature * state.n_features
            for second in range(n_factors):
                if second != first:
                    interaction = product * factors[first].log_derivative / 2
                    interaction *= factors[second].log_derivative
                    add_scaled(state, row_entry + factors[second].feature, values, interaction)
                    term -= interaction
            add_scaled(state, row_entry + factors[first].feature, values, term)
            poll_interrupt(&state.poller, n_factors)
        poll_interrupt(&state.poller, n_factors)
    return 0


cdef inline int add_coalition_terms(HybridTraversal* state, const double* values) except -1 nogil:
    """Expand a leaf's product into terms that apply to every superset of a coalition."""
    cdef CoalitionTerm* terms = <CoalitionTerm*> reserve(
        &state.buffers.terms, sizeof(CoalitionTerm) << state.n_factors
    )
    cdef Py_ssize_t index, term, bit, required = 0, n_terms = 1
    cdef double scale = 1
    cdef Factor factor
    terms[0] = CoalitionTerm(0, 1)
    for index in range(state.n_factors):
        factor = state.factors[index]
        bit = state.player_bits[factor.feature]
        if factor.zero_fraction == 0:
            required |= bit
            scale *= factor.one_fraction
            continue
        for term in range(n_terms):
            terms[n_terms + term] = CoalitionTerm(
                terms[term].coalition | bit,
                terms[term].coefficient * (factor.one_fraction - factor.zero_fraction),
            )
            terms[term].coefficient *= factor.zero_fraction
        n_terms *= 2
    for term in range(n_terms):
        add_scaled(state, terms[term].coalition | required, values, scale * terms[term].coefficient)
    return poll_interrupt(&state.poller, n_terms)


cdef inline void sum_subsets(double* values, Py_ssize_t size, Py_ssize_t n_scores) noexcept nogil:
    """Replace each coalition's terms by the sum over its subsets."""
    cdef Py_ssize_t index, start, stride = n_scores
    while stride < size:
        start = 0
        while start < size:
            for index in range(start, start + stride):
                values[index + stride] += values[index]
            start += 2 * stride
        stride *= 2


cdef inline int traverse_hybrids(
    HybridTraversal* state, const TermView* terms, Py_ssize_t n_terms, Py_ssize_t n_background
) except -1 nogil:
    """Run one row through every term, against every background row."""
    cdef ConditionIndex condition
    cdef Py_ssize_t index, row
    cdef double* results = state.results
    state.factors = <Factor*> reserve(&state.buffers.factors, state.n_features * sizeof(Factor))
    state.factor_indexes = <Py_ssize_t*> reserve_zeroed(
        &state.buffers.factor_indexes, state.n_features * sizeof(Py_ssize_t)
    )
    for index in range(n_terms):
        state.term = terms[index]
        for row in range(n_background):
            state.background_row, state.results = row, results + row * state.pair_size
            state.n_factors = state.n_branches = state.n_undos = 0
            state.pair_weight = 1
            if state.pair_weights != NULL:
                state.pair_weight = state.pair_weights[state.term.first_score * n_background + row]
            descend(state, ConditionIndex(0, 0))
            while state.n_branches:
                pop_branch(state, &condition)
                descend(state, condition)
    for row in range(n_background if state.output == COALITION_VALUES else 0):
        sum_subsets(results + row * state.pair_size, state.pair_size, state.n_scores)
    return 0
