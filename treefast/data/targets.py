"""Reads class labels and numeric targets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from treefast.data.columns import (
    CONTENT_OF_KIND,
    CategoricalColumn,
    Column,
    NumericColumn,
    add_error_context,
)
from treefast.data.input_table import InputTable, open_table
from treefast.data.numeric_columns import encode_numeric_column, may_round
from treefast.data.object_columns import find_text, infer_column_type
from treefast.data.scalars import infer_value_kind

MAX_TARGET = 1e150  # its square still fits in float64
MISSING_MESSAGE = "it contains NaN or another missing value."
INFINITE_MESSAGE = "it contains infinity."


@dataclass(frozen=True, slots=True)
class ClassTargets:
    """Row `i` of output `k` has the label `classes[k][codes[i, k]]`."""

    codes: np.ndarray
    classes: list[np.ndarray]


def read_classes(y: Any, n_rows: int) -> ClassTargets:
    """Return labels as C-contiguous int32 codes into each output's sorted classes.

    >>> targets = read_classes(["yes", "no", "yes"], 3)
    >>> targets.codes.ravel().tolist(), targets.classes[0].tolist()
    ([1, 0, 1], ['no', 'yes'])
    """
    outputs = _read_outputs(_open_targets(y, n_rows), _read_labels)
    classes = [_restore_text_dtype(classes, y) for _, classes in outputs]
    return ClassTargets(_stack_columns([codes for codes, _ in outputs]), classes)


def read_numbers(y: Any, n_rows: int) -> np.ndarray:
    """Return targets as C-contiguous float64, one column per output. It may share y's memory."""
    return _stack_columns(_read_outputs(_open_targets(y, n_rows), _read_numeric_target))


def read_float_values(column: Column) -> np.ndarray:
    """Return a numeric column as contiguous float64, with NaN for missing values."""
    column = infer_column_type(column)
    if isinstance(column, CategoricalColumn):
        raise ValueError(f"it must be numeric, but holds text, such as {find_text(column)!r}.")
    if column.kind not in ("number", "boolean"):
        raise TypeError(f"it must be numeric, but holds {CONTENT_OF_KIND[column.kind]}.")
    return np.ascontiguousarray(encode_numeric_column(column, 0), np.float64)


def read_finite_numbers(column: Column) -> tuple[np.ndarray, float, float]:
    """Return a column as contiguous float64, with its minimum and maximum."""
    numbers = read_float_values(column)
    minimum, maximum = float(numbers.min()), float(numbers.max())
    if minimum != minimum:
        raise ValueError(MISSING_MESSAGE)
    if minimum == -np.inf or maximum == np.inf:
        raise ValueError(INFINITE_MESSAGE)
    return numbers, minimum, maximum


def _open_targets(y: Any, n_rows: int) -> InputTable:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    table = open_table(y, "y")
    if table.n_rows != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {table.n_rows} rows."
        )
    if table.n_rows == 0 or table.n_columns == 0:
        raise ValueError(f"y is empty: its shape is ({table.n_rows}, {table.n_columns}).")
    return table


def _read_outputs[Result](table: InputTable, read: Callable[[Column], Result]) -> list[Result]:
    outputs = []
    for index in range(table.n_columns):
        try:
            outputs.append(read(table.read_column(index)))
        except (TypeError, ValueError) as error:
            label = index if table.labels is None else table.labels[index]
            is_single_column = table.labels is None and table.n_columns == 1
            raise add_error_context(
                error, "Input y" if is_single_column else f"Column {label!r} of y"
            ) from error
    return outputs


def _stack_columns(outputs: list[np.ndarray]) -> np.ndarray:
    return outputs[0].reshape(-1, 1) if len(outputs) == 1 else np.stack(outputs, axis=1)


def _read_numeric_target(column: Column) -> np.ndarray:
    column = infer_column_type(column)
    numbers, minimum, maximum = read_finite_numbers(column)
    if max(-minimum, maximum) > MAX_TARGET:
        raise ValueError(f"it holds values beyond +-{MAX_TARGET:g}, too large to square.")
    assert isinstance(column, NumericColumn)
    if may_round(column.values) and column.values.tolist() != numbers.tolist():
        raise ValueError(
            "it holds integers too large for float64 to keep exactly. "
            "Subtract an offset, or convert it to float to accept the rounding."
        )
    return numbers


def _read_labels(column: Column) -> tuple[np.ndarray, np.ndarray]:
    categorical = column.factorize()
    if categorical.is_declared:
        categorical = categorical.drop_unused()
    categories = categorical.categories
    if not isinstance(categories, np.ndarray):
        categories = np.asarray(categories)
    if categorical.codes.min() < 0:
        raise ValueError(MISSING_MESSAGE)
    _check_labels(categories)
    try:
        classes = np.sort(categories)
    except TypeError:
        types = ", ".join(sorted({type(category).__name__ for category in categories}))
        raise ValueError(f"Unknown label type: its labels ({types}) cannot be sorted.") from None
    is_new = classes[1:] != classes[:-1]
    if not is_new.all():
        classes = classes[np.append(True, is_new)]
    table = np.zeros(len(categories) + 1, np.int32)
    table[:-1] = classes.searchsorted(categories)
    return categorical.map_codes(table, np.int32), classes


def _restore_text_dtype(classes: np.ndarray, y: Any) -> np.ndarray:
    """Give text that was read as objects the dtype that `np.asarray(y)` has."""
    if isinstance(y, list | tuple) and isinstance(classes[0], str | bytes):
        is_plain = set(map(type, classes)) <= {str, bytes, np.str_, np.bytes_}
        return np.array(classes.tolist()) if is_plain else classes
    return classes.astype(y.dtype) if isinstance(y, np.ndarray) and y.dtype.kind == "T" else classes


def _check_labels(categories: np.ndarray) -> None:
    kind = categories.dtype.kind
    if kind == "O":
        if None in map(infer_value_kind, categories):
            raise ValueError(MISSING_MESSAGE)
        categories = np.array([category for category in categories if isinstance(category, float)])
    elif kind not in "fMm":
        return
    if np.isnan(categories).any():
        raise ValueError(MISSING_MESSAGE)
    if np.isinf(categories).any():
        raise ValueError(INFINITE_MESSAGE)
    if kind not in "Mm" and (fractional := categories[categories != np.floor(categories)]).size:
        raise ValueError(
            f"Unknown label type: continuous values, such as {fractional[0]}. "
            "A classifier needs discrete classes; use a regressor for a continuous target."
        )
