"""Validates the parameters and targets of a warm start against the fitted ensemble."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from treefast._param_validation import ParameterError
from treefast.data import ClassTargets
from treefast.data.evaluation_set import recode_classes
from treefast.data.training_set import TrainingSet, list_classes


def check_member_count(n_estimators: int, n_fitted: int) -> None:
    if n_estimators < n_fitted:
        raise ParameterError(
            f"n_estimators={n_estimators} must be larger or equal to "
            f"len(estimators_)={n_fitted} when warm_start==True"
        )
    if n_estimators == n_fitted:
        warnings.warn(
            "Warm-start fitting without increasing n_estimators does not fit new trees.",
            stacklevel=4,
        )


def match_targets(data: TrainingSet, ensemble: Any, context: str) -> TrainingSet:
    """Return the data with its classes coded as the fitted ensemble codes them."""
    if data.y.shape[1] != ensemble.n_outputs_:
        raise ValueError(
            f"{context}, y must still have {ensemble.n_outputs_} output(s), got {data.y.shape[1]}."
        )
    known = list_classes(ensemble)
    if data.classes is None or known is None:
        return data
    recoded = recode_classes(ClassTargets(data.y, data.classes), known)
    for classes, earlier in zip(recoded.classes, known, strict=True):
        if len(classes) > len(earlier):
            new = np.array(classes[len(earlier) :].tolist()).tolist()
            raise ValueError(f"{context}, y cannot have new classes, but has {new}.")
    return replace(data, y=recoded.codes, classes=known)
