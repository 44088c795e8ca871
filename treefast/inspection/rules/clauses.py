"""A rule's merged conditions on one feature: their intersection, evaluation and formatting."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treefast.data.feature_matrix import EncodedFeatures, get_column
from treefast.inspection.rules.value_sets import contains, intersect, is_empty
from treefast.tree.conditions import Condition, format_condition


@dataclass(frozen=True, slots=True)
class Operand:
    """A column or, given `terms`, the sum of weight * (column - center) over them."""

    name: str
    column: int
    decimals: int | None = None
    terms: tuple[tuple[float, float, int], ...] = ()

    def read_values(self, X: EncodedFeatures) -> np.ndarray:
        if not self.terms:
            return get_column(X, self.column).astype(np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            parts = [
                weight * (get_column(X, column).astype(np.float64) - center)
                for weight, center, column in self.terms
            ]
            return sum(parts[1:], parts[0])

    def format_condition(self, condition: Condition, show_missing: bool = True) -> str:
        if is_empty(condition):
            return f"{self.name} in {{}}"
        return format_condition(
            condition, self.name, self.decimals, show_missing=show_missing, is_brief=True
        )


class SurrogateCondition(NamedTuple):
    """A surrogate split: true for `accepted` values, and undefined for `unknown` ones."""

    operand: Operand
    accepted: Condition
    unknown: Condition


class SurrogateChain(NamedTuple):
    """The first of `surrogates` that is defined for a row decides. If none is, `default` does."""

    surrogates: tuple[SurrogateCondition, ...]
    default: bool

    def evaluate(self, X: EncodedFeatures) -> np.ndarray:
        result = np.array(self.default)
        for operand, accepted, unknown in reversed(self.surrogates):
            column = operand.read_values(X)
            result = np.where(contains(unknown, column), result, contains(accepted, column))
        return result

    def __str__(self) -> str:
        conditions = [each.operand.format_condition(each.accepted) for each in self.surrogates]
        return "; if unknown, ".join([*conditions, "yes" if self.default else "no"])


class ClauseCase(NamedTuple):
    """A row in `condition` that satisfies all `surrogate_chains` has coverage `fraction`."""

    condition: Condition
    fraction: float = 1.0
    surrogate_chains: tuple[SurrogateChain, ...] = ()

    def intersect_with(self, other: ClauseCase) -> ClauseCase:
        condition = intersect(self.condition, other.condition)
        return ClauseCase(
            condition,
            self.fraction * other.fraction,
            self.surrogate_chains + other.surrogate_chains,
        )


@dataclass(frozen=True, slots=True)
class Clause:
    """The values that satisfy `condition`, plus `exceptions` for those that a split cannot route.

    These sets are disjoint. `first & second` merges two clauses on the same operand.

    >>> from treefast.data import Feature
    >>> age, feature = Operand("age", 0), Feature("age")
    >>> adult = Clause(age, Condition(feature, above=17.5))
    >>> print(adult & Clause(age, Condition(feature, at_most=65.0)))
    17.5 < age <= 65
    """

    operand: Operand
    condition: Condition
    exceptions: tuple[ClauseCase, ...] = ()

    @property
    def _cases(self) -> tuple[ClauseCase, ...]:
        return ClauseCase(self.condition), *self.exceptions

    def __and__(self, other: Clause) -> Clause:
        primary, *others = (
            left.intersect_with(right) for left in self._cases for right in other._cases
        )
        exceptions = tuple(case for case in others if not is_empty(case.condition))
        return Clause(self.operand, primary.condition, exceptions)

    def compute_coverage(self, X: EncodedFeatures) -> np.ndarray:
        """Return the fraction of each row that satisfies the clause."""
        column = self.operand.read_values(X)
        coverage = np.zeros(len(column))
        for case in self._cases:
            is_match = contains(case.condition, column)
            for chain in case.surrogate_chains:
                is_match &= chain.evaluate(X)
            coverage[is_match] = case.fraction
        return coverage

    def __str__(self) -> str:
        return self.to_text()

    def to_text(self, show_missing: bool = True) -> str:
        text = self.operand.format_condition(self.condition, show_missing)
        has_disjunction = text != self.operand.format_condition(self.condition, False)
        return f"({text})" if has_disjunction else text

    def describe_exceptions(self) -> list[str]:
        return [
            f"where {self.operand.format_condition(case.condition)}: "
            + (
                " and ".join(f"[{chain}]" for chain in case.surrogate_chains)
                or f"{100 * case.fraction:.4g}% of the row passes"
            )
            for case in self.exceptions
        ]
