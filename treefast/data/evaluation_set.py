"""Reads labeled rows that are passed to a fitted model, and the `groups` argument."""

from typing import Any

import numpy as np

from treefast.data.categories import compute_value_ranks
from treefast.data.columns import add_error_context
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.feature_matrix import count_rows
from treefast.data.input_table import open_table
from treefast.data.schema import Schema
from treefast.data.targets import MISSING_MESSAGE, ClassTargets, read_classes, read_numbers
from treefast.data.training_set import TrainingSet
from treefast.data.weights import apply_class_weight, read_weights


def read_evaluation_set(
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    schema: Schema,
    n_outputs: int,
    classes: list[np.ndarray] | None,
    class_weight: Any,
    estimator_name: str,
) -> TrainingSet:
    """Encode rows as at fit. Unseen labels are appended to `classes`."""
    encoded = schema.encode(X, estimator_name)
    n_rows = count_rows(encoded)
    warn_if_reordered(X, y=y, sample_weight=sample_weight)
    weights = read_weights(sample_weight, n_rows)
    if classes is None:
        numbers = read_numbers(y, n_rows)
        _check_outputs(numbers, n_outputs, estimator_name)
        return TrainingSet(schema, encoded, numbers, weights, None)
    found = read_classes(y, n_rows)
    _check_outputs(found.codes, n_outputs, estimator_name)
    targets = recode_classes(found, classes)
    weights = apply_class_weight(class_weight, targets, weights)
    return TrainingSet(schema, encoded, targets.codes, weights, targets.classes)


def _check_outputs(y: np.ndarray, n_outputs: int, estimator_name: str) -> None:
    if y.shape[1] != n_outputs:
        raise ValueError(
            f"y has {y.shape[1]} output(s), but {estimator_name} was fitted on {n_outputs}."
        )


def recode_classes(found: ClassTargets, classes: list[np.ndarray]) -> ClassTargets:
    """Return labels as codes into `classes`, to which unseen labels are appended."""
    codes, extended = np.empty_like(found.codes), []
    for output, (given, known) in enumerate(zip(found.classes, classes, strict=True)):
        code_of = {label: code for code, label in enumerate(known)}
        table = [code_of.setdefault(label, len(code_of)) for label in given]
        codes[:, output] = np.take(table, found.codes[:, output])
        extended.append(known if len(code_of) == len(known) else np.fromiter(code_of, object))
    return ClassTargets(codes, extended)


def read_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Return an integer code for each row's group.

    >>> first, second, third = read_groups(["Ann", "Bo", "Ann"], 3).tolist()
    >>> first == third != second
    True
    """
    if groups is None:
        return None
    table = open_table(groups, "groups")
    if (table.n_rows, table.n_columns) != (n_rows, 1):
        raise ValueError(
            f"groups must have one label for each of {n_rows} rows, "
            f"but has {table.n_rows} row(s) of {table.n_columns}."
        )
    try:
        codes = compute_value_ranks(table.read_column(0))
        if codes.min() < 0:
            raise ValueError(MISSING_MESSAGE)
    except (TypeError, ValueError) as error:
        raise add_error_context(error, "Input groups") from error
    return codes
