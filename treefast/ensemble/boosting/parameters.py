"""The parameters that the exact and the histogram boosters share."""

from itertools import pairwise
from typing import Any

import numpy as np

from treefast._param_validation import CLASS_WEIGHT, Constraint, ParameterError, number, one_of

FUNCTION = Constraint("a function", callable)
CLASSIFIER_PARAMETERS = {
    "loss": one_of("log_loss", "exponential") | FUNCTION,
    "class_weight": CLASS_WEIGHT,
}
REGRESSION_LOSSES = (
    *("squared_error", "absolute_error", "huber", "quantile"),
    *("poisson", "gamma", "tweedie"),
)
REGRESSOR_PARAMETERS = {
    "loss": one_of(*REGRESSION_LOSSES) | FUNCTION,
    "tweedie_power": number(1, 2),
}
QUANTILE = number(0, 1, open_ends="()")


def _are_increasing_quantiles(values: Any) -> bool:
    is_sequence = isinstance(values, list | tuple) or np.ndim(values) == 1
    return (
        is_sequence
        and len(values) > 0
        and all(map(QUANTILE.accepts, values))
        and all(lower < upper for lower, upper in pairwise(values))
    )


QUANTILES = QUANTILE | Constraint("a strictly increasing list of them", _are_increasing_quantiles)

DEFAULT_HUBER_QUANTILE = 0.9


def resolve_quantile(loss: Any, quantile: Any) -> Any:
    if loss == "quantile" and quantile is None:
        raise ParameterError("With loss='quantile', set `quantile` to a number in (0, 1).")
    return DEFAULT_HUBER_QUANTILE if quantile is None else quantile


SHARED_PARAMETERS = """\
    learning_rate : float, default=0.1
        The shrinkage factor applied to each tree's values.
    subsample : float, default=1.0
        The fraction of rows that each round samples.
    l2_regularization : float, default=0.0
        Added to a leaf's hessian, which shrinks the values of small leaves.
    l1_regularization : float, default=0.0
        Moves a leaf's gradient sum towards zero by this amount.
    min_split_gain : float, default=0.0
        The gain that a split must exceed: G^2 / H of the children minus that of the parent, for
        penalized sums of gradients G and hessians H.
    monotonic_cst : array-like or dict of {-1, 0, 1}, optional
        The direction in which the prediction (for two classes, the probability of the second)
        may move with each feature, by position or by name.
    interaction_cst : {"pairwise", "no_interactions"} or list of sets of columns, optional
        The features on a path from the root must lie in one set. Unlisted features form one more.
    categorical_features : "from_dtype", array-like of bool, int or str, or None
        Which columns are categories. By default, those that hold text or have a category type.
    category_penalty : float, default=1.0
        How strongly the means of more than 12 categories are shrunk before a split is chosen,
        which keeps identifiers and rare categories from being memorized. 0 gives the exact search.
    warm_start : bool, default=False
        Keep the rounds that are fitted, and add more.
    random_state : int or RandomState, optional
        Seeds the sampling of rows and features, and the rows held out for early stopping.
    n_jobs : int, optional
        The number of threads: by default, all cores on large inputs. It never changes the result.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    stages_ : Stages
        The baseline raw predictions and the trees.
    best_iteration_ : int
        The number of rounds in the model. Early stopping discards those after the best one.
    requires_offset_ : bool
        Whether `fit` received an `offset`. Prediction then raises without one.
    feature_importances_ : array
        Each feature's fraction of the total split gain.
    n_trees_per_iteration_, n_features_in_, feature_names_in_, is_categorical_ : as in scikit-learn.
    """
