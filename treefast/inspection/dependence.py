"""Partial dependence: a model's mean prediction as some features move over a grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from treefast._param_validation import NONE, Constraint, instance_of, integer, number, one_of
from treefast._snapshot import take_snapshot
from treefast.data import count_rows, read_weights
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.input_table import open_features
from treefast.ensemble.additive_model import AdditiveModel, as_additive_model
from treefast.ensemble.base import BaseEnsemble
from treefast.ensemble.boosting.offsets import read_offset
from treefast.ensemble.boosting.prediction import BoostedModel
from treefast.ensemble.boosting.start import Constant
from treefast.ensemble.tree_trainer import is_builtin_tree
from treefast.exceptions import UnsupportedModelError, make_unsupported_error
from treefast.inspection.dependence_grid import make_axes
from treefast.inspection.dependence_methods import GridQuery, predict_on_grid, traverse_on_grid
from treefast.tree.base import BaseTree

FUNCTION_NAME = "partial_dependence"
# What the traversal of a tree costs, in predictions of one row by that tree.
COST_PER_ROW = 6
COST_PER_TREE = 3000
COST_PER_COMPACT_NODE = 6

PERCENTILES = Constraint(
    "two increasing numbers in [0, 1]",
    lambda pair: (
        np.shape(pair) == (2,) and all(map(number(0, 1).accepts, pair)) and pair[0] < pair[1]
    ),
)


def partial_dependence(
    estimator: Any,
    X: Any,
    features: Any,
    *,
    sample_weight: Any = None,
    categorical_features: Any = None,
    feature_names: Any = None,
    response_method: str = "auto",
    percentiles: tuple[float, float] = (0.05, 0.95),
    grid_resolution: int = 100,
    custom_values: Mapping[Any, Any] | None = None,
    method: str = "auto",
    kind: str = "average",
    offset: Any = None,
) -> Bunch:
    """Return the mean prediction over X when `features` are set to each point of a grid.

    Parameters
    ----------
    estimator : fitted treefast tree, or ensemble of them
        Its `n_jobs` sets the number of threads, which does not affect the result.
    X : array, sparse matrix, list of rows, or pandas, polars or Arrow table
    features : int, str, or a list of them
        The names or indexes of columns of X. The grid is the product of their values.
    sample_weight : array-like of shape (n_samples,), optional
        The weights of the mean. Rows of weight zero do not affect the grid either.
    categorical_features : array-like of bool, int or str, optional
        Numeric columns whose grid is all their values. The model's own categories need no listing.
    feature_names : array-like of str, optional
        The names of X's columns.
    response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
        "auto" is `predict_proba` for a classifier and `predict` for a regressor.
    percentiles : pair of floats, default=(0.05, 0.95)
        The ends of a numeric feature's grid.
    grid_resolution : int, default=100
        The number of evenly spaced values. A feature with fewer distinct values uses those.
    custom_values : dict, optional
        Grid values by feature name or index. Only these can include a missing value.
    method : {"auto", "recursion", "brute"}, default="auto"
        Traverse each tree once, or predict at each point. The results are equal up to rounding.
    kind : {"average", "individual", "both"}, default="average"
    offset : float or array-like, optional
        As in a booster's `predict`.

    Returns
    -------
    Bunch
        `grid_values` has an array for each feature; times with a zone are in UTC. `average` has
        shape (n_outputs, *grid_shape), and `individual` (n_outputs, n_samples, *grid_shape). The
        outputs are the targets, quantiles or classes; of two classes, only the second.
        `feature_names` and `is_categorical` describe the grid's features.

    Examples
    --------
    >>> from treefast import DecisionTreeRegressor
    >>> X = [["a", 0], ["a", 1], ["b", 0], ["b", 1]]
    >>> result = partial_dependence(DecisionTreeRegressor().fit(X, [0, 2, 10, 12]), X, [0])
    >>> result.grid_values[0].tolist(), result.average.tolist()
    (['a', 'b'], [[1.0, 11.0]])
    """
    one_of("average", "individual", "both").check(kind, "kind", FUNCTION_NAME)
    one_of("auto", "recursion", "brute").check(method, "method", FUNCTION_NAME)
    PERCENTILES.check(percentiles, "percentiles", FUNCTION_NAME)
    integer(2).check(grid_resolution, "grid_resolution", FUNCTION_NAME)
    (NONE | instance_of("a dict", Mapping)).check(custom_values, "custom_values", FUNCTION_NAME)
    model = _get_supported_model(estimator)
    response_method = _resolve_response_method(model, response_method)

    table = open_features(X)
    encoded = model.schema_.encode(X, type(model).__name__, n_jobs=model.n_jobs)
    warn_if_reordered(X, sample_weight=sample_weight, offset=offset)
    weights = read_weights(sample_weight, table.n_rows)
    axes = make_axes(
        model.schema_,
        table,
        encoded,
        weights,
        features,
        categorical_features=categorical_features,
        feature_names=feature_names,
        percentiles=percentiles,
        grid_resolution=grid_resolution,
        custom_values=custom_values,
    )
    weights = np.ones(table.n_rows) if weights is None else weights / weights.max()
    weights /= weights.sum()
    columns = np.meshgrid(*(axis.encoded for axis in axes), indexing="ij")
    query = GridQuery(
        encoded,
        {axis.index: column.ravel() for axis, column in zip(axes, columns, strict=True)},
        response_method,
        _read_offset(model, offset, table.n_rows),
        weights if kind == "average" else None,
    )
    responses = _evaluate_query(model, query, method)
    responses = responses.reshape(*responses.shape[:2], *columns[0].shape)

    result = Bunch(
        grid_values=[axis.values for axis in axes],
        feature_names=[axis.name for axis in axes],
        is_categorical=[axis.is_categorical for axis in axes],
    )
    if kind == "average":
        result.average = responses[:, 0]
    else:
        result.individual = responses
    if kind == "both":
        result.average = np.einsum("or...,r->o...", responses, weights)
    return result


def _list_members(model: Any) -> list[Any]:
    """Return the estimators that hold the trees. A booster holds them itself."""
    return [] if isinstance(model, BoostedModel) else getattr(model, "estimators_", [model])


def _get_supported_model(estimator: Any) -> Any:
    """Return a snapshot of a fitted model that predicts from encoded rows alone."""
    if isinstance(estimator, BaseTree | BaseEnsemble | BoostedModel):
        model = take_snapshot(estimator)
        check_is_fitted(model)
        if isinstance(getattr(model, "classes_", None), list):
            raise make_unsupported_error(model, FUNCTION_NAME, "it classifies several outputs")
        if (
            (is_classifier(model) or is_regressor(model))
            and isinstance(getattr(model, "init_", "zero"), Constant | str)
            and all(map(is_builtin_tree, _list_members(model)))
        ):
            return model
    raise make_unsupported_error(
        estimator,
        FUNCTION_NAME,
        "it is not a classifier or regressor that consists only of treefast's trees. "
        "For other classifiers and regressors, use sklearn.inspection.partial_dependence",
    )


def _resolve_response_method(model: Any, response_method: str) -> str:
    names = [name for name in ("predict_proba", "decision_function") if hasattr(model, name)]
    one_of("auto", *names).check(response_method, "response_method", FUNCTION_NAME)
    return [*names, "predict"][0] if response_method == "auto" else response_method


def _read_offset(model: Any, offset: Any, n_rows: int) -> np.ndarray | None:
    if offset is None and getattr(model, "requires_offset_", False):
        raise ValueError(
            f"This {type(model).__name__} was fitted with an offset, but got offset=None. Pass "
            "each row's offset, or offset=0 to add nothing."
        )
    if offset is None:
        return None
    if not isinstance(model, BoostedModel):
        raise ValueError(f"offset applies only to gradient boosters, not {type(model).__name__}.")
    return read_offset(offset, (n_rows, model.stages_.n_outputs), model.stages_.link)


def _evaluate_query(model: Any, query: GridQuery, method: str) -> np.ndarray:
    if method == "brute" or (method == "auto" and not _is_traversal_faster(model, query)):
        return predict_on_grid(model, query)
    if (additive := _find_additive_model(model)) is not None:
        return traverse_on_grid(additive, query)
    if method == "auto":
        return predict_on_grid(model, query)
    raise make_unsupported_error(
        model, FUNCTION_NAME, "method='recursion' requires a sum of trees without oblique splits"
    )


def _is_traversal_faster(model: Any, query: GridQuery) -> bool:
    sizes = [each.compact_tree_.outline.n_nodes for each in _list_members(model) if each._is_packed]
    n_rows, n_nodes = count_rows(query.X), sum(sizes) / max(len(sizes), 1)
    cost = COST_PER_ROW * n_rows + COST_PER_TREE + COST_PER_COMPACT_NODE * n_nodes
    return cost < query.n_points * n_rows


def _find_additive_model(model: Any) -> AdditiveModel | None:
    """Return the model as a sum of trees whose splits each read one feature, if it is one."""
    if any(
        "terms" in each.compact_tree_.outline.pools if each._is_packed else len(each.tree_.terms)
        for each in _list_members(model)
    ):
        return None
    try:
        return as_additive_model(model, FUNCTION_NAME)
    except UnsupportedModelError:  # AdaBoost, a quantile forest, or hard votes with fractional rows
        return None
