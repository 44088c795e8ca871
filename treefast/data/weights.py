"""Reads sample weights and combines them with class weights."""

import math
import operator
from collections.abc import Mapping
from datetime import date, time, timedelta
from numbers import Real
from typing import Any

import numpy as np

from treefast.data.columns import add_error_context
from treefast.data.datetimes import count_nanoseconds
from treefast.data.input_table import open_table
from treefast.data.scalars import infer_value_kind
from treefast.data.shard import ALL_ROWS, Shard
from treefast.data.targets import ClassTargets, read_finite_numbers, read_float_values


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Return weights as contiguous float64. They may share the caller's memory."""
    if sample_weight is None:
        return None
    weights = read_row_weights(sample_weight, n_rows)
    check_total_weight(weights, "sample_weight", ALL_ROWS)
    return weights


def read_row_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Read the weights of a batch, which may all be zero."""
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, float(sample_weight))
    table = open_table(sample_weight, "sample_weight")
    if (table.n_rows, table.n_columns) != (n_rows, 1):
        shape = (table.n_rows,) if table.is_vector else (table.n_rows, table.n_columns)
        raise ValueError(
            f"sample_weight must have one weight for each of {n_rows} rows, but has shape {shape}."
        )
    try:
        weights, minimum, _ = read_finite_numbers(table.read_column(0))
    except (TypeError, ValueError) as error:
        raise add_error_context(error, "Input sample_weight") from error
    if minimum < 0:
        raise ValueError(f"sample_weight must not be negative, but holds {minimum}.")
    return weights


def read_offset_columns(offset: Any, n_rows: int, name: str) -> np.ndarray:
    """Return `offset` as float64 columns, of any length. A number gives one of `n_rows`."""
    if isinstance(offset, Real):
        return np.full((n_rows, 1), float(offset))
    table = open_table(offset, name)
    if table.matrix is not None:
        return table.matrix.astype(np.float64)
    try:
        columns = [read_float_values(table.read_column(i)) for i in range(table.n_columns)]
    except (TypeError, ValueError) as error:
        raise add_error_context(error, f"Input {name}") from error
    return np.stack(columns, axis=1)


def apply_class_weight(
    class_weight: Any, targets: ClassTargets, weights: np.ndarray | None, shard: Shard = ALL_ROWS
) -> np.ndarray | None:
    """Return `weights` times each row's class weight in every output.

    "balanced" gives the same total weight to each class that has any. It counts `weights`, so an
    integer weight is a repeated row and zero a deleted one.
    """
    if class_weight is None:
        return weights
    result = np.ones(len(targets.codes)) if weights is None else weights.copy()
    for output, mapping in enumerate(_list_weight_mappings(class_weight, len(targets.classes))):
        codes, classes = targets.codes[:, output], targets.classes[output]
        with np.errstate(over="ignore", invalid="ignore"):
            factors = (
                _compute_balanced_weights(shard.sum_groups(weights, codes, len(classes)))
                if mapping is None
                else _look_up_weights(mapping, classes)
            )
            result *= factors.take(codes)
    check_total_weight(result, "The sample weight times class_weight", shard)
    return result


def check_total_weight(weights: np.ndarray, subject: str, shard: Shard) -> None:
    with np.errstate(over="ignore"):
        total = shard.reduce(float(weights.sum()), operator.add)
    if total == 0:
        raise ValueError(f"{subject} is zero for every row: at least one weight must be positive.")
    if not math.isfinite(total):
        raise ValueError(f"{subject} adds up to more than float64 can hold.")


def _list_weight_mappings(class_weight: Any, n_outputs: int) -> list[Mapping[Any, Any] | None]:
    """Return each output's dict of class weights, or None where it is "balanced" instead."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return [None] * n_outputs
    mappings = [class_weight] if isinstance(class_weight, Mapping) else class_weight
    if not isinstance(mappings, list | tuple) or not all(
        isinstance(mapping, Mapping) for mapping in mappings
    ):
        raise ValueError(
            "class_weight must be None, 'balanced', a dict or a list of dicts, "
            f"got {class_weight!r}."
        )
    if len(mappings) != n_outputs:
        raise ValueError(
            f"class_weight needs one dict for each of y's {n_outputs} output(s), "
            f"got {len(mappings)}."
        )
    return list(mappings)


def _compute_balanced_weights(totals: np.ndarray) -> np.ndarray:
    weight_per_class = totals.sum() / np.count_nonzero(totals)
    return np.divide(weight_per_class, totals, out=np.zeros(len(totals)), where=totals > 0)


def _look_up_weights(mapping: Mapping[Any, Any], classes: np.ndarray) -> np.ndarray:
    for label, weight in mapping.items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise ValueError(
                f"class_weight must be finite and not negative, but is {weight!r} for {label!r}."
            )
    by_key = {to_class_key(label): weight for label, weight in mapping.items()}
    keys = list(map(to_class_key, classes))
    is_weighted = np.array([key in by_key for key in keys])
    # An unknown key alone may be a class that this fold lacks. Beside an unweighted class it is
    # more likely a misspelling.
    if not is_weighted.all() and is_weighted.sum() < len(mapping):
        raise ValueError(
            f"The classes, {classes[~is_weighted].tolist()}, are not in class_weight, "
            f"whose keys are {list(mapping)}."
        )
    return np.array([by_key.get(key, 1) for key in keys], np.float64)


def to_class_key(label: Any) -> Any:
    """Return a key under which a datetime or duration matches in any type, unit or time zone."""
    is_time = isinstance(label, date | time | timedelta | np.datetime64 | np.timedelta64)
    return (
        (kind, count_nanoseconds(label)) if is_time and (kind := infer_value_kind(label)) else label
    )


def rescale_to_counts(weights: np.ndarray | None) -> np.ndarray | None:
    """Return weights to use as row counts: rescaled to a mean of 1 if their mean is lower."""
    if weights is None or weights.max() >= len(weights):
        return weights
    mean = weights.sum() / np.count_nonzero(weights)
    return weights / mean if mean < 1 else weights
