"""Reads the arguments of a booster's `fit`, and creates its loss."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin

from treefast._param_validation import ParameterError
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.evaluation_set import read_evaluation_set
from treefast.data.partitioned.reading import PartitionedSource, read_partitions
from treefast.data.partitioned.sources import FitArguments
from treefast.data.training_set import TrainingSet, check_one_output, read_training_set
from treefast.ensemble.boosting.custom_loss import CustomLoss
from treefast.ensemble.boosting.datasets import (
    FitInput,
    drop_zero_weight_rows,
    rescale_extreme_weights,
)
from treefast.ensemble.boosting.losses import Huber, Loss, Pinball, Tweedie
from treefast.ensemble.boosting.multi_output import MultiOutputLoss
from treefast.ensemble.boosting.offsets import read_offset
from treefast.ensemble.warm_start import match_targets

KIND_AND_LINK_BY_LOSS = {
    "log_loss": ("logistic", "logit"),
    "exponential": ("exponential", "half_logit"),
    "squared_error": ("squared", "identity"),
}
TWEEDIE_POWERS = {"poisson": 1, "gamma": 2}


class FitProblem(NamedTuple):
    """What a fit minimizes. The training weights were divided by `weight_unit`."""

    training: FitInput
    validation: FitInput | None
    loss: Loss
    weight_unit: float


def read_fit_problem(
    model: Any, training: FitArguments, validation: FitArguments, is_warm_start: bool = False
) -> FitProblem:
    data, offset = _read_training_set(model, training, is_warm_start)
    training = training._replace(offset=offset)
    loss = make_loss(model, data)
    training_input, weight_unit = _create_input(training, data, loss, "")
    if all(argument is None for argument in validation):
        return FitProblem(training_input, None, loss, weight_unit)
    if validation.X is None or validation.y is None:
        raise ValueError("A validation set requires both X_val and y_val.")
    if (training.offset is None) != (validation.offset is None):
        raise ValueError("With X_val, pass both offset and offset_val, or neither.")
    validation_data = _read_validation_set(model, validation, data)
    validation_input = _create_input(validation, validation_data, loss, "_val")[0]
    return FitProblem(training_input, validation_input, loss, weight_unit)


def _read_training_set(
    model: Any, arguments: FitArguments, is_warm_start: bool
) -> tuple[TrainingSet, Any]:
    """Return the data, and the `offset` argument of the same rows."""
    options = {
        "is_classification": isinstance(model, ClassifierMixin),
        "categorical_features": model.categorical_features,
        "schema": model.schema_ if is_warm_start else None,
        "max_rows": model._max_rows,
    }
    if isinstance(arguments.X, PartitionedSource):
        data, offset = read_partitions(arguments.X, **options)
    else:
        data = read_training_set(*arguments[:3], **options, n_jobs=model.n_jobs)
        offset = arguments.offset
        if not model._supports_multiple_targets:
            check_one_output(data, arguments.y, type(model).__name__)
    if is_warm_start:
        data = match_targets(data, model, "With warm_start")
    class_weight = getattr(model, "class_weight", None)
    return replace(data, weights=data.apply_class_weight(class_weight, data.weights)), offset


def _read_validation_set(model: Any, arguments: FitArguments, training: TrainingSet) -> TrainingSet:
    data = read_evaluation_set(
        *arguments[:3],
        schema=training.schema,
        n_outputs=training.y.shape[1],
        classes=training.classes,
        class_weight=getattr(model, "class_weight", None),
        estimator_name=type(model).__name__,
    )
    if data.classes is not None and data.n_classes > training.n_classes:
        unseen = np.array(data.classes[0][training.n_classes :].tolist()).tolist()
        raise ValueError(f"y_val has classes that y does not: {unseen}.")
    return data


def _create_input(
    arguments: FitArguments, data: TrainingSet, loss: Loss, suffix: str
) -> tuple[FitInput, float]:
    """Return the rows of positive weight and their weight unit. `suffix` ends argument names."""
    shape, offset = (len(data.y), loss.n_outputs), arguments.offset
    data, row_indexes = drop_zero_weight_rows(data)
    data, weight_unit = rescale_extreme_weights(data)
    loss.check_targets(data, f"y{suffix}")
    if offset is not None:
        warn_if_reordered(arguments.X, **{f"offset{suffix}": offset})
        offset = read_offset(offset, shape, loss.link, f"offset{suffix}", row_indexes)
    return FitInput(arguments.X, row_indexes, data, offset), weight_unit


def make_loss(model: Any, data: TrainingSet) -> Loss:
    """Return a new loss for the parameters of `model`. A loss holds the state of one booster."""
    quantile, n_targets = model._get_quantile(), data.y.shape[1]
    if np.ndim(quantile) and model.loss in ("quantile", "huber"):
        if model.loss == "huber" or n_targets > 1:
            raise ParameterError(
                f"The quantiles {quantile!r} require loss='quantile' and one target, "
                f"got loss={model.loss!r} and {n_targets} target(s)."
            )
        return MultiOutputLoss([Pinball(float(each)) for each in quantile], "sorted")
    losses = [_make_target_loss(model, quantile, data) for _ in range(n_targets)]
    return losses[0] if n_targets == 1 else MultiOutputLoss(losses, losses[0].link)


def _make_target_loss(model: Any, quantile: Any, data: TrainingSet) -> Loss:
    name = model.loss
    if callable(name):
        return CustomLoss(name, data)
    if name == "exponential" and data.n_classes > 2:
        raise ValueError(
            "loss='exponential' is only suitable for a binary classification problem, "
            f"but y has {data.n_classes} classes. Use loss='log_loss'."
        )
    if data.classes is not None and data.n_classes != 2:
        return Loss("softmax", "softmax", data.n_classes)
    if name == "absolute_error":
        return Pinball(0.5, factor=2)
    if name in ("quantile", "huber"):
        return Huber(quantile) if name == "huber" else Pinball(quantile)
    if name in KIND_AND_LINK_BY_LOSS:
        return Loss(*KIND_AND_LINK_BY_LOSS[name])
    return Tweedie(name, TWEEDIE_POWERS.get(name) or float(model.tweedie_power))
