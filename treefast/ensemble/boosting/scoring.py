"""Monitors a fit with a scikit-learn scorer instead of the loss."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from sklearn.metrics import check_scoring, get_scorer_names

from treefast._param_validation import Constraint
from treefast.data.indexing import take_input_rows
from treefast.ensemble.boosting.base import BaseBoosting
from treefast.ensemble.boosting.booster import Booster
from treefast.ensemble.boosting.datasets import TRAINING, VALIDATION, BoostingDataset
from treefast.ensemble.boosting.metrics import ClassificationMetrics, Metric, RegressionMetrics

MAX_SCORED_TRAINING_ROWS = 10_000
SCORER_NAME = Constraint(
    "'loss' or the name of a scorer",
    lambda name: isinstance(name, str) and (name == "loss" or name in get_scorer_names()),
)


def _find_metric(model: BaseBoosting, dataset: BoostingDataset, rows: np.ndarray) -> Metric | None:
    """Return a faster equivalent of the scorer `model.scoring`, if there is one."""
    data, link = dataset.data, model.stages_.link
    # A user's subclass may override the methods that the scorer calls.
    if callable(model.scoring) or not type(model).__module__.startswith("treefast."):
        return None
    y, weights = data.y[rows, 0], None if data.weights is None else data.weights[rows]
    if data.classes is not None:
        scores = ClassificationMetrics(link, y, weights, data.classes[0])
        if model.scoring == "neg_log_loss" and model.loss == "log_loss" and link == "softmax":
            # The gradients already need these probabilities.
            indexes = y.astype(np.intp) * len(data.y) + rows
            probabilities = dataset.predictions.get_probabilities()
            return lambda _: scores.compute_mean_log(probabilities.take(indexes))
        metrics = scores.get_metrics()
    else:
        is_single = model.stages_.n_outputs == 1 and link != "sorted"
        metrics = RegressionMetrics(link, y, weights).get_metrics() if is_single else {}
    return metrics.get(model.scoring)


def make_scorer_evaluator(model: BaseBoosting, booster: Booster) -> Callable[[], list[float]]:
    """Return a function that gives the negated score of the training and validation subsets."""
    scorer = check_scoring(model, model.scoring)

    def make_evaluator(dataset: BoostingDataset, rows: np.ndarray) -> Callable[[], float]:
        metric = _find_metric(model, dataset, rows)
        get_X = cache(lambda: take_input_rows(dataset.X, dataset.get_input_rows(rows)))
        y, weights = dataset.decode_targets(rows), dataset.data.weights
        arguments = {} if weights is None else {"sample_weight": weights[rows]}

        def evaluate() -> float:
            # Predicting X with all trees after every round would take quadratic time.
            values = dataset.predictions.values
            raw_predictions = (values if len(rows) == values.shape[1] else values.take(rows, 1)).T
            with np.errstate(all="ignore"):
                score = math.nan if metric is None else metric(raw_predictions)
            if not math.isfinite(score):  # The scorer has its own value or error for such cases.
                current_model = model._copy_for_scoring(booster.stages, get_X(), raw_predictions)
                score = scorer(current_model, get_X(), y, **arguments)
            return -float(score)

        return evaluate

    dataset, validation_set = booster.learner.dataset, booster.validation_set
    subset_ids = dataset.subset_ids
    rows = np.flatnonzero(np.ones(len(dataset.y)) if subset_ids is None else subset_ids == TRAINING)
    if len(rows) > MAX_SCORED_TRAINING_ROWS:
        rng = np.random.default_rng(booster.seed)
        rows = np.sort(rng.choice(rows, MAX_SCORED_TRAINING_ROWS, replace=False))
    evaluators = [make_evaluator(dataset, rows)]
    if validation_set is not None:
        evaluators.append(make_evaluator(validation_set, np.arange(len(validation_set.y))))
    elif subset_ids is not None:
        evaluators.append(make_evaluator(dataset, np.flatnonzero(subset_ids == VALIDATION)))
    return lambda: [evaluate() for evaluate in evaluators] + [np.nan] * (3 - len(evaluators))
