"""Extracts the ordered rules of a decision list."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from treefast.data import Feature
from treefast.inspection.decision_list import Operator, RuleCondition
from treefast.inspection.rules.base import Rule
from treefast.inspection.rules.clauses import Clause, Operand
from treefast.inspection.rules.model import MISSING_NOTE, ModelRules, to_row_values
from treefast.inspection.rules.value_sets import exclude_missing, get_categories
from treefast.tree.conditions import Condition
from treefast.tree.display_names import choose_distinct_decimals

NOTE = f"The first rule that a row satisfies applies. {MISSING_NOTE}"


def _make_condition(feature: Feature, operator: int, value: float) -> Condition:
    if operator == Operator.LESS_EQUAL:
        return exclude_missing(Condition(feature, at_most=value))
    if operator == Operator.GREATER:
        return exclude_missing(Condition(feature, above=value))
    if operator == Operator.EQUALS:
        return Condition(feature, levels=(feature.levels[int(value)],))
    has_categories = bool(get_categories(feature))
    if operator == Operator.MISSING:
        return (
            Condition(feature, True, ())
            if has_categories
            else Condition(feature, True, above=math.inf)
        )
    if has_categories:
        return Condition(feature, levels=(), excludes=True)
    return Condition(feature, at_most=math.inf)


class OrderedRules(ModelRules):
    """The rules of a `RipperClassifier`, from `extract_rules`.

    A rule's support, confidence and `n_rows` count the training rows that match no earlier rule.
    Its `covers` method ignores earlier rules.

    Examples
    --------
    >>> from treefast import extract_rules
    >>> from treefast.baselines import RipperClassifier
    >>> model = RipperClassifier(random_state=0).fit([[1], [2], [3]] * 20, list("abb") * 20)
    >>> extract_rules(model).explain([3])
    '1: if true then b  [support 66.7%, confidence 100.0%]'
    """

    def __init__(self, model: Any, names: list[str], decimals: int | None) -> None:
        self._model = model
        rules, features = model.decision_list_, model.schema_.features
        splits = [
            (column, value)
            for column, operator, value in rules.list_conditions()
            if operator in (Operator.LESS_EQUAL, Operator.GREATER)
        ]
        feature_decimals = choose_distinct_decimals(features, splits, decimals)

        def merge_conditions(conditions: list[RuleCondition]) -> tuple[Clause, ...]:
            clauses: dict[int, Clause] = {}
            for column, operator, value in conditions:
                operand = Operand(names[column], column, feature_decimals[column])
                clause = Clause(operand, _make_condition(features[column], operator, value))
                clauses[column] = clauses[column] & clause if column in clauses else clause
            return tuple(clauses.values())

        probabilities, weights = rules.probabilities, rules.weights.sum(axis=1)
        fields = zip(
            map(merge_conditions, rules.list_rules()),
            to_row_values(model.classes_.take(probabilities.argmax(axis=1))),
            (weights / weights.sum()).tolist(),
            probabilities.max(axis=1).tolist(),
            rules.n_rows.tolist(),
            strict=True,
        )
        super().__init__((Rule(*each, model.schema_) for each in fields), NOTE)

    def apply(self, X: Any) -> np.ndarray:
        """Return the index of the first rule that each row satisfies."""
        return self._model.apply(X)

    def shares(self, X: Any) -> csr_array:
        """Return a sparse (n_rows, n_rules) matrix with a 1 at each row's rule."""
        rule_indices = self.apply(X)
        coordinates = np.arange(len(rule_indices)), rule_indices
        return csr_array(
            (np.ones(len(rule_indices)), coordinates), shape=(len(rule_indices), len(self))
        )
