"""Compares the labels of new input with those at fit, for each row that has its own labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series

from treefast.data.input_table import (
    InputTable,
    Label,
    get_records,
    list_keys,
    open_features,
    open_records,
)

MAX_LABELS_SHOWN = 5
UNLABELED_ROW_TYPES = frozenset([list, tuple, np.ndarray])

type Records = Sequence[Mapping[Label, Any]]


def open_for_prediction(X: Any, labels: list[Label] | None, estimator_name: str) -> InputTable:
    """Open X for a model that was fitted on `labels`. No row affects how another is read."""
    is_sequence = isinstance(X, list | tuple)
    if is_sequence and UNLABELED_ROW_TYPES.issuperset(map(type, X)):
        return open_features(X)
    records = get_records(X)
    if is_sequence and not records:
        has_names = labels is not None and not are_positions(labels)
        records = _convert_series(X, has_names)
        if labels and has_names and not records:
            _check_field_positions(X, labels, estimator_name)
    if not records:
        return open_features(X)
    return open_records(records, _match_keys(records, labels, estimator_name))


def _convert_series(rows: Sequence[Any], has_names: bool) -> Records | None:
    """Return the rows as records, unless they are to be matched by position."""
    records = []
    for row in rows:
        if is_pandas_series(row) and all(isinstance(label, str) for label in row.index):
            record = row.to_dict()
        else:
            record = row
        if not isinstance(record, Mapping) or len(record) < len(row):  # or has duplicate labels
            return None
        records.append(record)
    # Without names to match, rows whose labels differ are windows of a series.
    is_frame = has_names or all(record.keys() == records[0].keys() for record in records)
    return records if is_frame else None


def _match_keys(records: Records, labels: list[Label] | None, estimator_name: str) -> list[Label]:
    """Return the labels of the records' columns, including any of `labels` that no record has."""
    if labels and all(all(map(record.__contains__, labels)) for record in records):
        return labels
    keys = list_keys(records)
    expected = dict.fromkeys(normalize_nan_labels(labels or []))
    actual = dict(zip(normalize_nan_labels(keys), keys, strict=True))
    unknown = {key for label, key in actual.items() if label not in expected}
    if not labels or (0 < len(unknown) == len(keys) and any(map(are_positions, (labels, keys)))):
        _check_key_order(records, estimator_name)
        return keys
    for index, record in enumerate(records) if unknown else ():
        extra = unknown.intersection(record)
        if extra and len(record) - len(extra) < len(expected):
            present = normalize_nan_labels(list(record))
            absent = [label for label in expected if label not in present]
            raise ValueError(
                f"Row {index} of X lacks {len(absent)} column(s) that {estimator_name} was fitted "
                f"on: {format_labels(absent)}, and has unknown keys that may be misspelled: "
                f"{format_labels([key for key in record if key in extra])}. Correct or remove "
                "those keys, or pass None for each missing value."
            )
    return keys + [label for label in expected if label not in actual]


def _check_key_order(records: Records, estimator_name: str) -> None:
    first_keys = list(records[0])
    for index, record in enumerate(records):
        if list(record) != first_keys:
            raise ValueError(
                f"Row {index} of X has the keys {format_labels(list(record))}, but row 0 has "
                f"{format_labels(first_keys)}. They cannot be matched to names that "
                f"{estimator_name} was fitted on, so every row needs the same keys in one order."
            )


def _check_field_positions(rows: Sequence[Any], labels: list[Label], estimator_name: str) -> None:
    """Named tuples and database rows are matched by position, so their names must agree."""
    positions = {label: position for position, label in enumerate(labels)}
    for fields in dict.fromkeys(map(_get_field_names, rows)):
        for position, name in enumerate(fields):
            if isinstance(name, str) and positions.get(name, position) != position:
                raise ValueError(
                    f"The rows of X are matched by position, but have the field {name!r} at index "
                    f"{position}, and {estimator_name} was fitted with it at index "
                    f"{positions[name]}. Pass dicts or a DataFrame to match columns by name."
                )


def _get_field_names(row: Any) -> tuple[Label, ...]:
    return tuple(row.keys() if hasattr(row, "keys") else getattr(row, "_fields", ()))


def are_positions(labels: list[Label]) -> bool:
    """Return whether labels are the ones that pandas gives to columns without names."""
    return type(labels[0]) is int and labels == list(range(len(labels)))


def normalize_nan_labels(labels: list[Label]) -> list[Label]:
    """Replace NaN labels, as from `get_dummies`, by `np.nan`: NaN matches only by identity."""
    if set(map(type, labels)) == {str}:
        return labels
    return [
        tuple(normalize_nan_labels(list(label)))
        if isinstance(label, tuple)
        else (np.nan if isinstance(label, float) and label != label else label)
        for label in labels
    ]


def format_labels(labels: list[Label]) -> str:
    shown = ", ".join(map(repr, labels[:MAX_LABELS_SHOWN]))
    return shown if len(labels) <= MAX_LABELS_SHOWN else f"{shown}, ..."
