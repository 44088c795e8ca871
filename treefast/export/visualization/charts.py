"""Charts of a fit's results: pruning tables, feature importances and learning curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from treefast._param_validation import NONE, instance_of, integer
from treefast.data.schema import name_features
from treefast.ensemble.adaboost.base import BaseAdaBoost
from treefast.ensemble.boosting.base import BaseBoosting
from treefast.ensemble.boosting.datasets import OUT_OF_BAG, TRAINING, VALIDATION
from treefast.export.visualization.colors import MUTED_COLOR, PALETTE
from treefast.export.visualization.diagram import wrap_text
from treefast.tree.display_names import resolve_names

SUBSET_LABELS = {TRAINING: "training", VALIDATION: "validation", OUT_OF_BAG: "out of bag"}
MAX_MARKED_POINTS = 40


def plot_pruning_table(model: Any, *, ax: Any = None) -> Any:
    """Plot each subtree's errors against its leaf count, and mark the selected subtree.

    Parameters
    ----------
    model : a tree that was pruned by `CostComplexity`
    ax : matplotlib Axes, optional
        The axes to draw on, which are returned. By default, a new figure is created.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from treefast import DecisionTreeClassifier, plot_pruning_table
    >>> model = DecisionTreeClassifier(pruning="cv").fit(*load_iris(return_X_y=True))
    >>> plot_pruning_table(model, ax=Figure().subplots()).get_xlabel()
    'leaves'
    """
    table = _get_required_attribute(
        model, "pruning_table_", "Prune it by CostComplexity, as pruning='cv' does."
    )
    ax, leaves = get_or_create_axes(ax), table.n_leaves
    _plot_curve(ax, leaves, table.train_error, "training")
    for column, name in ("cv_error", "cross-validation"), ("validation_error", "validation"):
        if column in table:
            errors, standard_error = table[column], table.standard_error
            _plot_curve(ax, leaves, errors, f"{name} ± standard error", PALETTE[1])
            ax.fill_between(
                leaves,
                errors - standard_error,
                errors + standard_error,
                color=PALETTE[1],
                alpha=0.2,
                lw=0,
            )
    selected = leaves[table.chosen][0]
    ax.axvline(
        selected, color=MUTED_COLOR, linestyle="--", linewidth=1, label=f"selected: {selected:,}"
    )
    if leaves.max() > MAX_MARKED_POINTS:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    return _label_axes(ax, "leaves", "error")


def plot_importances(
    source: Any,
    *,
    feature_names: Sequence[str] | None = None,
    max_features: int | None = 20,
    ax: Any = None,
) -> Any:
    """Plot a bar for each feature, the most important first.

    Parameters
    ----------
    source : a fitted model, a result of permutation importance, or one number for each feature
        A model gives its `feature_importances_` and its names. A result, treefast's or
        scikit-learn's, gives means with a standard deviation either side. A dict or a pandas
        series gives numbers by name.
    feature_names : sequence of str, optional
    max_features : int or None, default=20
        The maximum number of bars. The axis label gives the total number of features.
    ax : matplotlib Axes, optional
        The axes to draw on, which are returned. By default, a new figure is created.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from treefast import plot_importances
    >>> ax = plot_importances([0.2, 0.8], feature_names=["age", "dose"], ax=Figure().subplots())
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['dose', 'age']
    """
    from treefast.export.visualization.text_metrics import get_literal_text_style

    (NONE | integer(1)).check(max_features, "max_features", "plot_importances")
    deviations, labels, metric = None, None, "importance"
    if isinstance(source, Mapping) and "importances_mean" in source:
        means, deviations = source["importances_mean"], np.asarray(source["importances_std"])
        metric = "permutation importance ± standard deviation"
    elif hasattr(source, "fit"):
        means = _get_required_attribute(
            source, "feature_importances_", "Plot its permutation importance."
        )
        labels = list(getattr(source, "feature_names_in_", ())) or None
        labels = source.schema_.labels if hasattr(source, "schema_") else labels
    elif isinstance(source, Mapping):
        means, labels = list(source.values()), list(source)
    else:
        means, labels = source, list(source.keys()) if hasattr(source, "keys") else None
    means = np.asarray(means, np.float64)
    if means.ndim != 1 or len(means) == 0:
        raise ValueError(f"Expected one importance for each feature, got shape {means.shape}.")
    names = resolve_names(feature_names, name_features(len(means), labels), "feature_names")
    shown = np.argsort(-means, kind="stable")[:max_features]
    wrapped = [wrap_text(names[column], 36) for column in shown]
    row_height = 0.12 + 0.17 * max(map(len, wrapped))
    ax, positions = (
        get_or_create_axes(ax, height=min(1 + row_height * len(shown), 100)),
        np.arange(len(shown)),
    )
    errors = None if deviations is None else deviations[shown]
    ax.barh(positions, means[shown], xerr=errors, color=PALETTE[0], ecolor=MUTED_COLOR)
    ticks = list(map("\n".join, wrapped))
    ax.set_yticks(positions, ticks, **get_literal_text_style(ticks))
    ax.set_ylim(len(shown) - 0.4, -0.6)
    is_truncated = len(shown) < len(means)
    ax.set_xlabel(f"{metric} (top {len(shown):,} of {len(means):,})" if is_truncated else metric)
    return ax


def plot_oob_curve(forest: Any, *, ax: Any = None) -> Any:
    """Plot the out-of-bag error against the number of estimators.

    Parameters
    ----------
    forest : a forest or bagging ensemble that was fitted with ``oob_score=True``
    ax : matplotlib Axes, optional
        The axes to draw on, which are returned. By default, a new figure is created.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from treefast import RandomForestClassifier, plot_oob_curve
    >>> forest = RandomForestClassifier(20, oob_score=True).fit(*load_iris(return_X_y=True))
    >>> plot_oob_curve(forest, ax=Figure().subplots()).get_ylabel()
    'error rate'
    """
    errors = _get_required_attribute(
        forest, "oob_errors_", "Fit a forest or bagging with oob_score=True."
    )
    ax = get_or_create_axes(ax)
    _plot_curve(ax, np.arange(len(errors)) + 1, errors, SUBSET_LABELS[OUT_OF_BAG])
    return _label_axes(
        ax, "estimators", "error rate" if is_classifier(forest) else "mean squared error"
    )


def plot_boosting_curve(booster: Any, *, ax: Any = None) -> Any:
    """Plot the loss after each iteration, on each data set that `fit` evaluated.

    Parameters
    ----------
    booster : a fitted gradient booster, or AdaBoost
        A histogram booster records curves only with early stopping or `X_val`. AdaBoost gives
        each base estimator's weighted error.
    ax : matplotlib Axes, optional
        The axes to draw on, which are returned. By default, a new figure is created.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from treefast import GradientBoostingClassifier, plot_boosting_curve
    >>> model = GradientBoostingClassifier(n_estimators=5).fit(*load_iris(return_X_y=True))
    >>> [line.get_label() for line in plot_boosting_curve(model, ax=Figure().subplots()).lines]
    ['training']
    """
    description = "a treefast booster other than AutoBoosting, which records no curve"
    constraint = instance_of(description, BaseBoosting, BaseAdaBoost)
    constraint.check(booster, "booster", "plot_boosting_curve")
    check_is_fitted(booster)
    if isinstance(booster, BaseAdaBoost):
        ax, errors = get_or_create_axes(ax), booster.estimator_errors_[: len(booster)]
        _plot_curve(ax, np.arange(len(errors)) + 1, errors, SUBSET_LABELS[TRAINING])
        return _label_axes(ax, "iteration", "weighted error of the base estimator")
    curves = booster.curves_.to_array()
    if np.isnan(curves).all():
        raise ValueError("The booster recorded no loss curve. Fit it with early_stopping or X_val.")
    is_loss = getattr(booster, "scoring", "loss") == "loss"
    ax, values = get_or_create_axes(ax), curves if is_loss else -curves
    for subset, name in SUBSET_LABELS.items():
        if not np.isnan(curves[:, subset]).all():
            _plot_curve(ax, np.arange(len(curves)), values[:, subset], name, PALETTE[subset])
    if not np.isnan(curves[:, VALIDATION]).all():
        best = np.nanargmin(curves[:, VALIDATION])
        ax.axvline(best, color=MUTED_COLOR, linestyle="--", linewidth=1, label=f"best: {best:,}")
    return _label_axes(ax, "iteration", "loss" if is_loss else "score")


def _get_required_attribute(model: Any, attribute: str, hint: str) -> Any:
    check_is_fitted(model)
    if (value := getattr(model, attribute, None)) is None:
        raise ValueError(f"This {type(model).__name__} has no {attribute}. {hint}")
    return value


def get_or_create_axes(ax: Any, height: float = 4) -> Any:
    from treefast.export.visualization.text_metrics import pyplot

    if ax is None:
        ax = pyplot.figure(figsize=(7, height), layout="constrained").subplots()
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def _plot_curve(ax: Any, x: Any, y: Any, name: str, color: str = PALETTE[0]) -> None:
    ax.plot(x, y, marker="." if len(x) <= MAX_MARKED_POINTS else "", label=name, color=color)


def _label_axes(ax: Any, x_label: str, metric: str) -> Any:
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True)
    ax.set(xlabel=x_label, ylabel=metric)
    ax.legend(frameon=False)
    return ax
