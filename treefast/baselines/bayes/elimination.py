"""Variable elimination in log space, for many rows of evidence at once."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

MAX_TABLE_SIZE = 10_000_000


class Factor(NamedTuple):
    """Log probabilities, with an axis for each variable of the scope."""

    scope: tuple[Any, ...]
    table: np.ndarray


class EliminationPlan(NamedTuple):
    """The variables to sum out, in order, and those to keep. Table sizes are entries per row."""

    hidden: list[Any]
    kept: Sequence[Any]
    sizes: Mapping[Any, int]
    max_table_size: int


def make_plan(factors: Sequence[Factor], observed: Any, kept: Sequence[Any]) -> EliminationPlan:
    """Order the variables greedily by smallest resulting table. `observed` is any container."""
    sizes: dict[Any, int] = {}
    neighbors: dict[Any, set[Any]] = defaultdict(set)  # Each includes the variable itself.
    for scope, table in factors:
        sizes.update(zip(scope, table.shape, strict=True))
        free = [variable for variable in scope if variable not in observed]
        for variable in free:
            neighbors[variable].update(free)
    table_sizes = {
        variable: math.prod(map(sizes.__getitem__, scope)) for variable, scope in neighbors.items()
    }
    remaining = {
        variable: index for index, variable in enumerate(neighbors) if variable not in kept
    }
    heap = [(table_sizes[variable], index, variable) for variable, index in remaining.items()]
    heapq.heapify(heap)
    hidden, max_table_size = [], math.prod(sizes[variable] for variable in kept)
    while heap:
        table_size, _, variable = heapq.heappop(heap)
        if variable not in remaining or table_size != table_sizes[variable]:
            continue
        del remaining[variable]
        hidden.append(variable)
        max_table_size = max(max_table_size, table_size)
        if max_table_size > 2**63:  # Already intractable, so the remaining order is irrelevant.
            break
        others = neighbors.pop(variable) - {variable}
        for other in others & remaining.keys():
            growth = math.prod(sizes[each] for each in others - neighbors[other])
            table_sizes[other] = table_sizes[other] * growth // sizes[variable]
            neighbors[other] |= others
            neighbors[other].remove(variable)
            heapq.heappush(heap, (table_sizes[other], remaining[other], other))
    return EliminationPlan(hidden, kept, sizes, max_table_size)


def check_tractable(plan: EliminationPlan, limit: int) -> None:
    if plan.max_table_size > limit:
        size = min(plan.max_table_size, 2**63)
        raise ValueError(
            f"The query is intractable: it needs a table of at least {size:,} entries, but the "
            f"limit is {limit:,}. Observe more variables, or use fewer edges."
        )


def eliminate(
    factors: Sequence[Factor], plan: EliminationPlan, evidence: Mapping[Any, Any]
) -> np.ndarray:
    """Return log P(kept, evidence), with an axis for each kept variable and then one for rows.

    `evidence` maps variables to their states in each row. A variable that `plan` does not treat as
    observed may be missing (-1) in some rows.
    """
    rank = {variable: index for index, variable in enumerate([*plan.hidden, *plan.kept])}
    sizes = [plan.sizes[variable] for variable in rank]
    last = len(plan.hidden)
    # Bucket elimination: a table's axes are sorted by rank, and its first selects its bucket.
    buckets: dict[int, dict[tuple[int, ...], np.ndarray]] = defaultdict(dict)

    def add_to_bucket(ranks: tuple[int, ...], table: np.ndarray) -> None:
        bucket = buckets[min((*ranks, last))]
        bucket[ranks] = bucket[ranks] + table if ranks in bucket else table

    def multiply_bucket(index: int) -> tuple[tuple[int, ...], np.ndarray]:
        bucket = buckets.pop(index)
        ranks = tuple(sorted(set().union(*bucket)))
        product = np.zeros(1)
        for axes, table in bucket.items():
            product = product + table.reshape([sizes[r] if r in axes else 1 for r in ranks] + [-1])
        return ranks, product

    add_to_bucket((), np.zeros(1))
    for scope, table in factors:
        free = sorted((rank[each], axis) for axis, each in enumerate(scope) if each in rank)
        fixed = [axis for axis, each in enumerate(scope) if each not in rank]
        rows = [evidence[scope[axis]] for axis in fixed] or [None]
        table = table.transpose([axis for _, axis in free] + fixed)[..., *rows]
        add_to_bucket(tuple(index for index, _ in free), table)
    for variable, index in rank.items():
        if (states := evidence.get(variable)) is not None:
            is_possible = (states == np.arange(sizes[index])[:, None]) | (states < 0)
            add_to_bucket((index,), np.where(is_possible, 0, -np.inf))
    for index in range(last):
        ranks, product = multiply_bucket(index)
        add_to_bucket(ranks[1:], log_sum_exp(product))
    return multiply_bucket(last)[1]


def log_sum_exp(logs: np.ndarray) -> np.ndarray:
    """Reduce the first axis, with less overhead than `scipy.special.logsumexp`."""
    maximum = np.maximum(logs.max(axis=0), np.finfo(np.float64).min)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - maximum).sum(axis=0)) + maximum
