"""RIPPER's sequential covering: rules for one class (the positives) against the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treefast.baselines._ripper import FoilSearch, compute_error_bits, compute_rule_bits, drop_rules
from treefast.baselines.ranks import RankCondition, RankedFeatures

MAX_EXCESS_BITS = 64  # Covering stops when the description length exceeds its minimum by this.
WEIGHT_TOLERANCE = 1e-12

# Scores a rule from the negative and the positive weight that it covers.
type PruningMetric = Callable[[float, float], float]


class CandidateRule(NamedTuple):
    """A rule, the active rows that it covers, and its description length."""

    conditions: list[RankCondition]
    rows: np.ndarray
    bits: float


def _compute_precision(negative: float, positive: float) -> float:
    """Laplace smoothing prefers the more general of two error-free rules."""
    return (positive + 1) / (positive + negative + 2)


def _compute_error_reduction(negative: float, positive: float) -> float:
    return positive - negative


@dataclass
class SequentialCovering:
    """Learns the rules of one class at a time. Rows that they cover then become inactive."""

    features: RankedFeatures
    weights: np.ndarray
    prune_fraction: float
    min_weight: float
    n_optimizations: int
    seed: int

    def __post_init__(self) -> None:
        self.is_active = np.ones(len(self.weights), bool)
        self.labels = np.zeros(len(self.weights), np.uint8)
        self.n_possible = self.features.count_conditions()
        columns = self.features.ranks, self.features.n_values, self.features.is_nominal
        self.search = FoilSearch(*columns, self.weights, self.labels, self.seed)

    def learn_class(self, is_positive: np.ndarray) -> list[list[RankCondition]]:
        self.labels[:] = is_positive
        self.rows = np.flatnonzero(self.is_active)
        self.totals = self.search.sum_weights(self.rows)
        rules = self._add_rules([])
        for _ in range(self.n_optimizations):
            for index in range(len(rules)):
                rules[index] = self._optimize_rule(rules[:index], rules[index], rules[index + 1 :])
            rules = self._add_rules(rules)
        self.is_active = self._find_uncovered(rules)
        return [rule.conditions for rule in rules]

    def _find_uncovered(self, rules: list[CandidateRule]) -> np.ndarray:
        """Return a mask of the active rows that none of `rules` covers."""
        is_uncovered = self.is_active.copy()
        for rule in rules:
            is_uncovered[rule.rows] = False
        return is_uncovered

    def _drop_rules(self, rules: list[CandidateRule]) -> tuple[float, list[CandidateRule]]:
        return drop_rules(rules, self.weights, self.labels, *self.totals)

    def _add_rules(self, rules: list[CandidateRule]) -> list[CandidateRule]:
        """Add rules for the uncovered positives, then drop rules by description length."""
        rules, is_uncovered = list(rules), self._find_uncovered(rules)
        model_bits, min_bits = 0.0, np.inf
        while True:
            rows = np.flatnonzero(is_uncovered)
            covered = np.subtract(self.totals, self.search.sum_weights(rows))
            bits = model_bits + compute_error_bits(*self.totals, *covered)
            min_bits = min(min_bits, bits)
            if bits > min_bits + MAX_EXCESS_BITS:
                break
            growing, pruning = self.search.split_rows(rows, self.prune_fraction)
            if not (conditions := self._grow_rule([], growing)):
                break
            rule = self._prune_rule(conditions, pruning, _compute_precision)
            rules.append(rule)
            is_uncovered[rule.rows] = False
            model_bits += rule.bits
        return self._drop_rules(rules)[1]

    def _optimize_rule(
        self, before: list[CandidateRule], rule: CandidateRule, after: list[CandidateRule]
    ) -> CandidateRule:
        """Return `rule`, its revision or its replacement, whichever gives the fewest total bits."""
        rows = np.flatnonzero(self._find_uncovered(before))
        growing, pruning = self.search.split_rows(rows, self.prune_fraction)
        # The prediction for a row that a later rule covers does not depend on this rule.
        pruning = pruning[self._find_uncovered(after)[pruning]]
        variants = [rule]
        for start in rule.conditions, []:
            if conditions := self._grow_rule(start, growing):
                variants.append(self._prune_rule(conditions, pruning, _compute_error_reduction))
        return min(variants, key=lambda each: self._drop_rules([*before, each, *after])[0])

    def _grow_rule(self, start: list[RankCondition], rows: np.ndarray) -> list[RankCondition]:
        """Append the condition of maximum FOIL gain until no gain is positive."""
        conditions, rows = list(start), self.search.select_rows(rows, start)
        min_weight = self.min_weight * (1 - WEIGHT_TOLERANCE)
        while condition := self.search.find_condition(rows, min_weight):
            conditions.append(condition)
            rows = self.search.select_rows(rows, [condition])
        return conditions

    def _prune_rule(
        self, conditions: list[RankCondition], rows: np.ndarray, metric: PruningMetric
    ) -> CandidateRule:
        """Keep the prefix of `conditions` that maximizes `metric` on the pruning `rows`."""
        prefixes = []
        for length, condition in enumerate(conditions, 1):
            rows = self.search.select_rows(rows, [condition])
            prefixes.append((metric(*self.search.sum_weights(rows)), length))
        conditions = conditions[: max(prefixes)[1]]
        bits = compute_rule_bits(len(conditions), self.n_possible)
        return CandidateRule(conditions, self.search.select_rows(self.rows, conditions), bits)
