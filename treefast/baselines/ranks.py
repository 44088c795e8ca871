"""Rank-encodes features for RIPPER's search, and converts conditions back to feature values."""

from collections.abc import Sequence

import numpy as np

from treefast.baselines._ripper import compute_threshold
from treefast.data import EncodedFeatures, Feature, count_rows
from treefast.inspection.decision_list import Operator, RuleCondition, read_float_column

# A column, and the minimum and maximum rank that satisfy the condition.
type RankCondition = tuple[int, int, int]


class RankedFeatures:
    """`ranks` is columns x rows. A missing value has the rank `n_values[column]`, the last."""

    def __init__(self, X: EncodedFeatures, features: Sequence[Feature]) -> None:
        self.ranks = np.empty((len(features), count_rows(X)), np.int32)
        self.values = []
        for column, feature in enumerate(features):
            numbers = read_float_column(X, column, feature)
            values, self.ranks[column] = np.unique(numbers, return_inverse=True)
            self.values.append(values[~np.isnan(values)])
        self.n_values = np.array(list(map(len, self.values)), np.intp)
        self.is_nominal = np.array([feature.kind == "category" for feature in features])

    def count_conditions(self) -> int:
        """Count the possible conditions: one per category, and two per distinct numeric value."""
        return int(self.n_values @ np.where(self.is_nominal, 1, 2))

    def to_value_condition(self, condition: RankCondition) -> RuleCondition:
        column, low, high = condition
        values = self.values[column]
        if low == len(values):
            return column, Operator.MISSING, 0
        if high - low + 1 == len(values):
            return column, Operator.PRESENT, 0
        if self.is_nominal[column]:
            return column, Operator.EQUALS, values[low]
        if low == 0:
            return column, Operator.LESS_EQUAL, compute_threshold(values[high], values[high + 1])
        return column, Operator.GREATER, compute_threshold(values[low - 1], values[low])
