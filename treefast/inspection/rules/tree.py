"""Extracts one rule for each leaf of a tree."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.validation import check_is_fitted

from treefast._cost_matrix import select_class
from treefast._engine.predict.dispatch import find_leaf_fractions
from treefast._param_validation import NONE, instance_of, integer
from treefast.data import count_rows
from treefast.inspection.decision_list import DecisionListModel
from treefast.inspection.rules.base import Rule
from treefast.inspection.rules.clauses import (
    Clause,
    ClauseCase,
    Operand,
    SurrogateChain,
    SurrogateCondition,
)
from treefast.inspection.rules.model import MISSING_NOTE, UNSEEN_NOTE, ModelRules, to_row_values
from treefast.inspection.rules.ordered import OrderedRules
from treefast.inspection.rules.value_sets import (
    add_unrouted_values,
    exclude_missing,
    get_unrouted_values,
)
from treefast.tree.base import BaseTree
from treefast.tree.conditions import (
    format_split_feature,
    get_branch_conditions,
    get_surrogate_conditions,
)
from treefast.tree.display_names import (
    TREE_CONSTRAINT,
    choose_decimals,
    resolve_class_names,
    resolve_feature_names,
)

MODEL_CONSTRAINT = TREE_CONSTRAINT | instance_of("a RipperClassifier", DecisionListModel)
NOTES = {
    "learn": MISSING_NOTE,
    "surrogate": (
        'A missing value satisfies a condition that says "missing", or else its "where" line: in '
        f"each [...], the first applicable surrogate split must hold. {UNSEEN_NOTE}"
    ),
    "fractional": (
        'A row with a missing value is divided among rules by the product of their "where" lines, '
        f"and their probabilities or values are averaged. {UNSEEN_NOTE}"
    ),
}


def extract_rules(
    tree: BaseTree | DecisionListModel,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    decimals: int | None = None,
) -> TreeRules | OrderedRules:
    """Return a tree as if-then rules, which together cover every row exactly once.

    The rules of a `RipperClassifier` are ordered: the first that a row satisfies applies.

    Parameters
    ----------
    tree : a fitted single tree, a tree of an ensemble, or a RipperClassifier
    feature_names, class_names : sequences of str, optional
        Replace the names seen at fit.
    decimals : int, optional
        By default printed thresholds are exact. An int rounds them, with more decimals where two
        would be equal. Rules always apply the exact ones.

    Returns
    -------
    TreeRules or OrderedRules
        A sequence of `Rule`, with `to_frame`, `apply`, `shares`, `predict` and `explain`.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier, extract_rules
    >>> X, y = [[5], [15], [25], [35], [None]], ["cold", "mild", "mild", "hot", "cold"]
    >>> rules = extract_rules(DecisionTreeClassifier().fit(X, y), feature_names=["heat"])
    >>> rules[0]
    if (heat <= 10 or missing) then cold  [support 40.0%, confidence 100.0%]
    >>> print(rules.explain([20]))
    1: if 10 < heat <= 30 then mild  [support 40.0%, confidence 100.0%]
    """
    MODEL_CONSTRAINT.check(tree, "tree", "extract_rules")
    check_is_fitted(tree)
    (NONE | integer(0)).check(decimals, "decimals", "extract_rules")
    model: Any = copy.copy(tree)  # A refit must not change the rules.
    labels = resolve_class_names(model, class_names)
    if labels and class_names is not None:
        model.classes_ = np.array(labels[0])
    names = resolve_feature_names(model, feature_names)
    if isinstance(model, DecisionListModel):
        return OrderedRules(model, names, decimals)
    return TreeRules(model, _LeafPaths(model, names, decimals))


class _LeafPaths:
    """Iterates over the leaves from left to right, each with the merged clauses of its path."""

    def __init__(self, model: BaseTree, names: list[str], decimals: int | None) -> None:
        self.tree, self.features = model.tree_, model.schema_.features
        self.names, self.decimals = names, decimals
        self.feature_decimals = choose_decimals(model, decimals)

    def __iter__(self) -> Iterator[tuple[int, tuple[Clause, ...]]]:
        stack: list[tuple[int, dict[Operand, Clause]]] = [(0, {})]
        while stack:
            node, path_clauses = stack.pop()
            if self.tree.n_children[node] == 0:
                yield node, tuple(path_clauses.values())
                continue
            branches = enumerate(self._make_clauses(node), self.tree.first_child[node])
            for child, clause in reversed(list(branches)):
                earlier = path_clauses.get(clause.operand)
                merged = earlier & clause if earlier else clause
                stack.append((child, path_clauses | {clause.operand: merged}))

    def _make_operand(self, column: int) -> Operand:
        return Operand(self.names[column], int(column), self.feature_decimals[column])

    def _make_clauses(self, node: int) -> list[Clause]:
        """Return a clause for each child."""
        tree = self.tree
        operand = self._make_operand(tree.feature[node])
        if terms := tuple(tree.terms_of(node).tolist()):
            formula = format_split_feature(
                tree, node, self.names, self.features, is_exact=self.decimals is None
            )
            operand = Operand(formula, operand.column, self.decimals, terms)
        branches = list(map(exclude_missing, get_branch_conditions(tree, node, self.features)))
        clauses = [Clause(operand, branch) for branch in branches]
        missing_child = tree.missing_child[node]
        if tree.missing == "fractional":
            unknown, weights = get_unrouted_values(branches), tree.weighted_n_node_samples
            fractions = weights[tree.first_child[node] :][: len(branches)] / weights[node]
            return [
                replace(clause, exceptions=(ClauseCase(unknown, fraction),))
                if fraction > 0
                else clause
                for clause, fraction in zip(clauses, fractions.tolist(), strict=True)
            ]
        if surrogates := list(map(self._make_surrogate_conditions, tree.surrogates_of(node))):
            unknown = get_unrouted_values(branches)
            for child, conditions in enumerate(zip(*surrogates, strict=True)):
                case = ClauseCase(
                    unknown, surrogate_chains=(SurrogateChain(conditions, child == missing_child),)
                )
                clauses[child] = replace(clauses[child], exceptions=(case,))
        else:
            clauses[missing_child] = Clause(operand, add_unrouted_values(branches, missing_child))
        return clauses

    def _make_surrogate_conditions(self, surrogate: np.void) -> list[SurrogateCondition]:
        """Return a surrogate split's condition for each child."""
        sides = list(
            map(exclude_missing, get_surrogate_conditions(self.tree, surrogate, self.features))
        )
        operand, unknown = self._make_operand(surrogate["feature"]), get_unrouted_values(sides)
        return [SurrogateCondition(operand, side, unknown) for side in sides]


class TreeRules(ModelRules):
    """The rules of a tree, from `extract_rules`. A row's rule is found by traversing the tree.

    Attributes
    ----------
    leaves : array of int
        Each rule's node in `tree_`.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier, extract_rules
    >>> rules = extract_rules(DecisionTreeClassifier().fit([[1], [2]], ["low", "high"]))
    >>> rules.apply([[9], [0]]).tolist()
    [1, 0]
    """

    def __init__(self, model: Any, paths: _LeafPaths) -> None:
        tree = model.tree_
        leaves, clauses = zip(*paths, strict=True)
        self._model, self.leaves = model, np.array(leaves)
        self._rule_index_by_node = np.zeros(tree.node_count, np.intp)
        self._rule_index_by_node[self.leaves] = np.arange(len(leaves))

        values, weights = tree.value[self.leaves], tree.weighted_n_node_samples
        confidences = [None] * len(leaves)
        if hasattr(model, "classes_"):
            predicted = select_class(values, model.cost_matrix_)[:, :, None]
            confidences = to_row_values(np.take_along_axis(values, predicted, axis=2))
        fields = zip(
            clauses,
            to_row_values(model._to_predictions(values)),
            (weights[self.leaves] / weights[0]).tolist(),
            confidences,
            tree.n_node_samples[self.leaves].tolist(),
            strict=True,
        )
        super().__init__((Rule(*each, model.schema_) for each in fields), NOTES[tree.missing])

    def apply(self, X: Any) -> np.ndarray:
        """Return the index of each row's rule. A fractional row follows the heaviest branches."""
        return self._rule_index_by_node[self._model.apply(X)]

    def shares(self, X: Any) -> csr_array:
        """Return the fraction of each row that each rule covers, as a sparse matrix.

        Its shape is (n_rows, n_rules), and each row sums to 1.
        """
        encoded = self._model.schema_.encode(X, type(self._model).__name__)
        n_rows = count_rows(encoded)
        rows, leaves, fractions = find_leaf_fractions(
            self._model._predictor, encoded, np.arange(n_rows, dtype=np.int32)
        )
        return csr_array(
            (fractions, (rows, self._rule_index_by_node[leaves])), shape=(n_rows, len(self))
        )
