"""An ordered list of rules stored as arrays, and the search for each row's first matching rule."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import islice

import numpy as np

from treefast.data import EncodedFeatures, Feature, Schema, count_rows
from treefast.data.feature_matrix import get_column


class Operator(IntEnum):
    """Model files store these values. A missing value satisfies only `MISSING`."""

    LESS_EQUAL = 0
    GREATER = 1
    EQUALS = 2
    MISSING = 3
    PRESENT = 4


# (column, operator, operand). The operand is a threshold, a category code, or 0 if unused.
type RuleCondition = tuple[int, int, float]

COMPARISONS: dict[int, np.ufunc] = {
    Operator.LESS_EQUAL.value: np.less_equal,
    Operator.GREATER.value: np.greater,
    Operator.EQUALS.value: np.equal,
}


def read_float_column(X: EncodedFeatures, column: int, feature: Feature) -> np.ndarray:
    """Return a column as float64, with NaN for missing values."""
    values = get_column(X, column).astype(np.float64)
    if feature.is_categorical:
        values[values < 0] = np.nan
    return values


def _evaluate_condition(values: np.ndarray, operator: int, value: float) -> np.ndarray:
    if operator in COMPARISONS:
        return COMPARISONS[operator](values, value)
    return np.isnan(values) == (operator == Operator.MISSING)


def apply_rules(rules: list[list[RuleCondition]], X: EncodedFeatures, schema: Schema) -> np.ndarray:
    """Return the index of the first rule that each row satisfies. The last rule always matches."""
    used = {column for conditions in rules for column, _, _ in conditions}
    columns = {column: read_float_column(X, column, schema.features[column]) for column in used}
    rule_indices = np.full(count_rows(X), len(rules) - 1)
    is_unmatched = np.ones(len(rule_indices), bool)
    for index, conditions in enumerate(rules[:-1]):
        is_match = is_unmatched.copy()
        for column, operator, value in conditions:
            is_match &= _evaluate_condition(columns[column], operator, value)
        rule_indices[is_match] = index
        is_unmatched ^= is_match
    return rule_indices


@dataclass(frozen=True, eq=False)
class DecisionList:
    """Ordered rules, the last without conditions. Each predicts its class of maximum weight.

    Attributes
    ----------
    n_tests : array of shape (n_rules,)
        The number of conditions in each rule.
    columns, operators, values : arrays of shape (n_conditions,)
        The conditions of all the rules, concatenated.
    weights, n_rows : arrays of shape (n_rules, n_classes) and (n_rules,)
        The weight and the number of the training rows whose first matching rule is this one.
    """

    n_tests: np.ndarray
    columns: np.ndarray
    operators: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    n_rows: np.ndarray

    @property
    def probabilities(self) -> np.ndarray:
        """The class probabilities, of shape (n_rules, n_classes)."""
        return self.weights / self.weights.sum(axis=1, keepdims=True)

    def list_conditions(self) -> list[RuleCondition]:
        parts = self.columns, self.operators, self.values
        return list(zip(*(part.tolist() for part in parts), strict=True))

    def list_rules(self) -> list[list[RuleCondition]]:
        conditions = iter(self.list_conditions())
        return [list(islice(conditions, count)) for count in self.n_tests.tolist()]

    def apply(self, X: EncodedFeatures, schema: Schema) -> np.ndarray:
        return apply_rules(self.list_rules(), X, schema)


class DecisionListModel:
    """Base class of the classifiers that `extract_rules` reads as ordered rules."""

    decision_list_: DecisionList
