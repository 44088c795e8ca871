"""Reductions over the rows of a fit, with the same result however processes divide those rows."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from treefast._engine.support.compensated_sum import sum_by_group


class Communicator(Protocol):
    """Connects the processes of one fit. They must all make the same calls in the same order."""

    rank: int

    def reduce[T](self, value: T, combine: Callable[[T, T], T]) -> T:
        """Return the same combination of every process's `value` in each of them.

        An array that is passed or returned must not be modified afterwards.
        """

    def leave_if(self, is_leaving: bool) -> None:
        """Go on without the processes that pass True, in which this raises. Not all may."""

    def check_open(self) -> None:
        """Raise if the fit was abandoned."""


@dataclass(frozen=True, eq=False)
class Shard:
    """The rows of this process: all of them, unless there is a `communicator`.

    They are then whole partitions of the input, and `partition_sizes` has the row count of each
    by its index, in increasing order. The arrays that methods take have a value for each local row.
    """

    communicator: Communicator | None = None
    partition_sizes: dict[int, int] = field(default_factory=dict)

    @property
    def is_distributed(self) -> bool:
        return self.communicator is not None

    def reduce[T](self, value: T, combine: Callable[[T, T], T]) -> T:
        return value if self.communicator is None else self.communicator.reduce(value, combine)

    def gather[T](self, value: T) -> list[T]:
        """Return every process's `value`, in the order of their ranks."""
        rank = 0 if self.communicator is None else self.communicator.rank
        by_rank = self.reduce({rank: value}, operator.or_)
        return [by_rank[each] for each in sorted(by_rank)]

    def add_integers(self, value: Any) -> Any:
        return self.reduce(value, operator.add)

    def find_minimum(self, values: np.ndarray) -> float:
        return self.reduce(values.min(), min)

    def find_maximum(self, values: np.ndarray) -> float:
        return self.reduce(values.max(), max)

    def add_compensated(self, sums: np.ndarray) -> list[float]:
        """Return the total over the processes of each (value, error) in `sums`."""
        if self.communicator is None:
            return [value + error if error == error else value for value, error in sums.tolist()]
        terms = np.concatenate(self.gather(sums), axis=1)
        return [math.fsum(row) if np.isfinite(row).all() else sum(row[::2]) for row in terms]

    def sum_groups(
        self, values: np.ndarray | None, groups: np.ndarray, n_groups: int
    ) -> np.ndarray:
        """Return the sum of `values` in each group or, if that is None, its row count."""
        if values is None:
            return self.add_integers(np.bincount(groups, minlength=n_groups)).astype(np.float64)
        values, groups = np.ascontiguousarray(values), np.ascontiguousarray(groups, np.int32)
        return np.array(self.add_compensated(sum_by_group(values, groups, n_groups)))

    def sum_rows(self, values: np.ndarray) -> np.float64:
        sums = sum_by_group(np.ascontiguousarray(values, np.float64), None, 1)
        return np.float64(self.add_compensated(sums)[0])

    def average_rows(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.float64:
        if weights is None:
            return self.sum_rows(values) / self.add_integers(len(values))
        return self.sum_rows(values * weights) / self.sum_rows(weights)

    def round_weights(self, weights: np.ndarray | None) -> np.ndarray | None:
        """Scale weights to the largest integers that add up exactly. Positive ones stay so."""
        if weights is None:
            return None
        n_bits = 53 - int(self.add_integers(len(weights))).bit_length()
        return np.ceil(np.ldexp(weights, n_bits - math.frexp(self.find_maximum(weights))[1]))

    def _list_sizes(self, n_rows: int) -> list[int]:
        return list(self.partition_sizes.values()) if self.is_distributed else [n_rows]

    def _count_preceding(self, counts: np.ndarray) -> np.ndarray:
        """Return, for each local partition, the sum of `counts` over all earlier partitions."""
        indexes = list(self.partition_sizes) if self.is_distributed else [0]
        by_index = self.reduce(dict(zip(indexes, counts, strict=True)), operator.or_)
        all_indexes = sorted(by_index)
        totals = np.cumsum([by_index[index] for index in all_indexes], axis=0)
        return totals[np.searchsorted(all_indexes, indexes)] - counts

    def find_row_ranges(self, n_rows: int) -> np.ndarray:
        """Return the global index of each partition's first row, and its row count."""
        sizes = np.array(self._list_sizes(n_rows))
        return np.column_stack([self._count_preceding(sizes), sizes])

    def rank_rows(self, labels: np.ndarray, n_labels: int) -> np.ndarray:
        """Return each row's position if all the rows were sorted stably by label."""
        ends = np.cumsum(self._list_sizes(len(labels)))
        ranks = np.empty(len(labels), np.int64)
        parts = np.split(labels.astype(np.min_scalar_type(n_labels)), ends[:-1])
        counts = np.array([np.bincount(part, minlength=n_labels) for part in parts])
        totals = self.add_integers(counts.sum(axis=0))
        firsts = totals.cumsum() - totals + self._count_preceding(counts)
        for part, part_ranks, part_counts, part_firsts in zip(
            parts, np.split(ranks, ends[:-1]), counts, firsts, strict=True
        ):
            shifts = np.repeat(part_firsts - (part_counts.cumsum() - part_counts), part_counts)
            part_ranks[part.argsort(kind="stable")] = np.arange(len(part)) + shifts
        return ranks

    def take_rows(self, rows: np.ndarray) -> Shard:
        """Return the shard of the sorted `rows`. A process without any leaves the fit."""
        if self.communicator is None:
            return self
        self.communicator.leave_if(len(rows) == 0)
        sizes = np.diff(rows.searchsorted(np.cumsum([0, *self.partition_sizes.values()])))
        by_index = dict(zip(self.partition_sizes, sizes.tolist(), strict=True))
        return replace(self, partition_sizes=by_index)


ALL_ROWS = Shard()
