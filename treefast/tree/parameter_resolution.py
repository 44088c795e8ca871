"""Resolves the parameters whose meaning depends on the training set."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from treefast._param_validation import ParameterError, is_integer
from treefast.data.training_set import TrainingSet


def resolve_row_count(size: float, data: TrainingSet) -> int:
    """Return a row count, given an int or a fraction of `data.n_total_rows`."""
    return int(size) if is_integer(size) else math.ceil(size * data.n_total_rows)


def resolve_max_features(max_features: float | str | None, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    return int(max_features) if is_integer(max_features) else max(1, int(max_features * n_features))


def count_drawn_features(max_features: float | str | None, data: TrainingSet) -> int:
    """Return how many usable features a node draws, or n_features if it draws them all."""
    n_features = n_usable = data.schema.n_features
    if "excluded" in data.extra_params:
        n_usable -= int(data.extra_params["excluded"].sum())
    n_drawn = resolve_max_features(max_features, n_usable)
    return n_drawn if n_drawn < n_usable else n_features


def resolve_monotonic_cst(monotonic_cst: Any, data: TrainingSet) -> np.ndarray | None:
    """Return each feature's monotonic constraint as -1, 0 or 1."""
    if monotonic_cst is None:
        return None
    schema = data.schema
    if data.y.shape[1] > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if data.n_classes > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    if isinstance(monotonic_cst, Mapping):
        names = [feature.name for feature in schema.features]
        known = set(names)
        if unknown := [name for name in monotonic_cst if name not in known]:
            raise ParameterError(f"monotonic_cst names columns that X does not have: {unknown}.")
        monotonic_cst = [monotonic_cst.get(name, 0) for name in names]
    constraints = np.asarray(monotonic_cst)
    if constraints.shape != (schema.n_features,):
        raise ParameterError(
            f"monotonic_cst has shape {constraints.shape} but X has {schema.n_features} features."
        )
    if not np.isin(constraints, (-1, 0, 1)).all():
        raise ParameterError(f"monotonic_cst must hold only -1, 0 or 1. Got {monotonic_cst!r}.")
    for index in np.flatnonzero((constraints != 0) & schema.is_categorical & ~schema.is_ordered):
        raise ParameterError(
            f"monotonic_cst constrains column {schema.features[index].name!r}, "
            "whose categories have no order."
        )
    return constraints.astype(np.int8)
