"""Parses, estimates and validates a network's conditional probability tables."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from treefast.baselines.bayes.counts import count_states, is_distribution, normalize_counts
from treefast.baselines.bayes.elimination import MAX_TABLE_SIZE
from treefast.baselines.bayes.graph import Parents

type States = dict[Any, tuple[Any, ...]]


def read_table(values: Any, name: Any, parents: Parents, states: States) -> np.ndarray:
    """`values` is an array, or a dict from the parents' states to a row of probabilities."""
    shape = _get_table_shape(name, parents, states)
    if isinstance(values, Mapping):
        rows = {key if isinstance(key, tuple) else (key,): row for key, row in values.items()}
        values = []
        for key in itertools.product(*(states[parent] for parent in parents[name])):
            if key not in rows:
                raise ValueError(f"The table of {name!r} has no row for {parents[name]} = {key}.")
            values.append(rows[key])
    try:
        table = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The table of {name!r} must hold equal rows of numbers.") from error
    if table.shape == (math.prod(shape[:-1]), shape[-1]):
        table = table.reshape(shape)
    check_table(table, name, parents, states)
    return normalize_counts(table)


def check_table(table: np.ndarray, name: Any, parents: Parents, states: States) -> None:
    if not 0 < len(set(states[name])) == len(states[name]):
        raise ValueError(f"{name!r} must have one or more distinct states. Got {states[name]!r}.")
    if table.shape != (shape := _get_table_shape(name, parents, states)):
        raise ValueError(
            f"The table of {name!r} must have shape {shape}, an axis for each parent and then its "
            f"own, but has {table.shape}."
        )
    if not is_distribution(table):
        raise ValueError(f"Each row of the table of {name!r} must be probabilities that sum to 1.")


def estimate_table(
    name: Any,
    parents: Parents,
    states: States,
    observed: Mapping[Any, np.ndarray],
    weights: np.ndarray | None,
    alpha: float,
) -> np.ndarray:
    """Estimate a table from the rows in which the variable and its parents are all present."""
    shape = _get_table_shape(name, parents, states)
    if parents[name] and math.prod(shape) > MAX_TABLE_SIZE:
        raise ValueError(
            f"The table of {name!r} would have {math.prod(shape):,} entries, but the limit is "
            f"{MAX_TABLE_SIZE:,}. Give it fewer parents or fewer states."
        )
    family = [observed[variable] for variable in (*parents[name], name)]
    return normalize_counts(count_states(family, shape, weights) + alpha)


def _get_table_shape(name: Any, parents: Parents, states: States) -> tuple[int, ...]:
    return tuple(len(states[variable]) for variable in (*parents[name], name))
