"""Scores rows under conditional probability tables, and marginalizes missing values."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from treefast.baselines._log_likelihood import sum_entries
from treefast.baselines.bayes import elimination
from treefast.baselines.bayes.blocks import BLOCK_SIZE, iterate_blocks
from treefast.baselines.bayes.counts import compute_log
from treefast.baselines.bayes.elimination import Factor


@dataclass(frozen=True)
class Lookup:
    """A discrete network's log probability tables. Variables are indices, and the class is last.

    Marginalizing a childless variable gives 1, so its table has an extra first state of probability
    1 for missing values. Only a missing parent needs variable elimination. Any other row's score is
    the sum of one row of `entries` for each table whose scope includes the class.
    """

    factors: list[Factor]
    is_childless: np.ndarray  # Variables x 1, without the class.
    entries: np.ndarray  # Entries x classes.
    starts: np.ndarray  # Tables x 1: each table's offset in `entries`.
    members: np.ndarray  # Scope positions x tables: variable indices. Padding has a stride of 0.
    strides: np.ndarray

    @classmethod
    def build(cls, parents: Sequence[Sequence[int]], tables: Sequence[np.ndarray]) -> Self:
        target = len(tables) - 1
        is_childless = np.ones(len(tables), bool)
        is_childless[[target, *chain.from_iterable(parents)]] = False
        factors = []
        for variable, (variable_parents, table) in enumerate(zip(parents, tables, strict=True)):
            if is_childless[variable]:
                table = np.concatenate([np.ones((*table.shape[:-1], 1)), table], axis=-1)
            factors.append(Factor((*variable_parents, variable), compute_log(table)))

        relevant = [factor for factor in factors if target in factor.scope]
        width = max(len(factor.scope) for factor in relevant) - 1
        members, strides = np.zeros((2, width, len(relevant)), np.intp)
        entries = []
        for table_index, (scope, table) in enumerate(relevant):
            axes = [axis for axis, variable in enumerate(scope) if variable != target]
            stride = 1
            for position, axis in enumerate(reversed(axes)):
                members[position, table_index], strides[position, table_index] = scope[axis], stride
                stride *= table.shape[axis]
            entries.append(table.transpose([*axes, scope.index(target)]).reshape(stride, -1))
        starts = np.cumsum([0, *map(len, entries[:-1])])[:, None]
        flat = np.ascontiguousarray(np.concatenate(entries), np.float64)
        return cls(factors, is_childless[:-1, None], flat, starts, members, strides[..., None])

    def score(self, states: np.ndarray) -> np.ndarray:
        """Return classes x rows of log probabilities. Modifies `states` (variables x rows).

        Tables that are the same for every class may be left out of a row's scores.
        """
        states += self.is_childless
        n_rows, n_classes = states.shape[1], self.entries.shape[1]
        scores = np.empty((n_classes, n_rows))
        for rows in iterate_blocks(n_rows, len(self.starts) + n_classes):
            indices = self.starts
            for members, strides in zip(self.members, self.strides, strict=True):
                indices = indices + states[members, rows] * strides
            scores[:, rows] = sum_entries(self.entries, indices).T
        if states.min(initial=0) < 0:
            incomplete = np.flatnonzero(states.min(axis=0) < 0)
            scores[:, incomplete] = self._marginalize_missing(states.take(incomplete, axis=1))
        return scores

    def _marginalize_missing(self, states: np.ndarray) -> np.ndarray:
        is_missing = states < 0
        observed = set(np.flatnonzero(~is_missing.any(axis=1)).tolist())
        plan = elimination.make_plan(self.factors, observed, [len(states)])
        scores = np.empty((self.entries.shape[1], states.shape[1]))
        if plan.max_table_size > BLOCK_SIZE and (is_missing != is_missing[:, :1]).any():
            # Eliminating every missing variable at once can cost far more than per pattern.
            patterns = np.unique(is_missing, axis=1, return_inverse=True)[1].ravel()
            for pattern in range(patterns.max() + 1):
                is_match = patterns == pattern
                scores[:, is_match] = self._marginalize_missing(states[:, is_match])
            return scores
        elimination.check_tractable(plan, elimination.MAX_TABLE_SIZE)
        # Pending tables stay in their buckets, so memory also grows with their number.
        row_size = plan.max_table_size * (1 + len(plan.hidden) // 64)
        for rows in iterate_blocks(states.shape[1], row_size):
            evidence = dict(enumerate(states[:, rows]))
            scores[:, rows] = elimination.eliminate(self.factors, plan, evidence)
        return scores
