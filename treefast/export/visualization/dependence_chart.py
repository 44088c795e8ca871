"""The chart of partial dependence on one or two features."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch, check_random_state

from treefast._param_validation import NONE, integer, one_of
from treefast.data import read_weights
from treefast.data.indexing import take_if_row_aligned, take_input_rows
from treefast.data.input_table import open_features
from treefast.export.visualization.charts import MAX_MARKED_POINTS, get_or_create_axes
from treefast.export.visualization.colors import get_color
from treefast.export.visualization.diagram import wrap_text
from treefast.inspection.dependence import partial_dependence
from treefast.inspection.dependence_grid import list_features

FUNCTION_NAME = "plot_partial_dependence"
MAX_TICKS = 40
DURATION_UNITS, SECOND = [("days", 86_400), ("hours", 3600), ("minutes", 60)], ("seconds", 1)
MAX_TICK_CHARACTERS = 60  # More than this in the x axis's labels would overlap unless rotated.


def plot_partial_dependence(
    estimator: Any,
    X: Any,
    features: Any,
    *,
    target: Any = None,
    kind: str = "average",
    subsample: int | None = 100,
    random_state: Any = 0,
    ax: Any = None,
    **arguments: Any,
) -> Any:
    """Plot partial dependence: lines for a number or time, bars for categories, a map for a pair.

    Parameters
    ----------
    estimator, X, **arguments : as in `partial_dependence`
    features : int, str, or a list of one or two
    target : class label or int, optional
        The class to show, or the index of a regressor's output. By default, all outputs are shown;
        a pair of features needs one.
    kind : {"average", "individual", "both"}, default="average"
        "individual" draws a line for each sampled row, or points for categories.
    subsample : int or None, default=100
        The maximum number of rows to draw. The average always uses every row.
    random_state : int, RandomState or None, default=0
    ax : matplotlib Axes, optional
        The axes to draw on, which are returned. By default, a new figure is created.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from treefast import DecisionTreeRegressor
    >>> X = [["a", 0], ["a", 1], ["b", 0], ["b", 1]]
    >>> tree = DecisionTreeRegressor().fit(X, [0, 2, 10, 12])
    >>> ax = plot_partial_dependence(tree, X, 0, ax=Figure().subplots())
    >>> [float(bar.get_height()) for bar in ax.patches]
    [1.0, 11.0]
    """
    one_of("average", "individual", "both").check(kind, "kind", FUNCTION_NAME)
    (NONE | integer(1)).check(subsample, "subsample", FUNCTION_NAME)
    keys = list_features(features)
    if len(keys) > (2 if kind == "average" else 1):
        raise ValueError(
            f"features must have one feature, or two with kind='average', got {features!r} with "
            f"kind={kind!r}."
        )
    result = partial_dependence(estimator, X, keys, **arguments)
    if kind != "average":
        arguments["custom_values"] = dict(zip(keys, result.grid_values, strict=True))
        result.individual = _compute_sampled_curves(
            estimator, X, keys, subsample, random_state, arguments
        )
    is_probability = arguments.get("response_method") != "decision_function"
    outputs = _select_outputs(estimator, result, target, is_probability)
    if len(keys) == 2 and len(outputs) > 1:
        raise ValueError(f"Pass target to choose one of {len(outputs)} outputs for two features.")

    quantity = "prediction"
    if is_classifier(estimator):
        quantity = "probability" if is_probability else "decision function"
    if len(outputs) == 1 and (name := next(iter(outputs.values()))):
        quantity = f"{quantity} of {name}"
    ax = get_or_create_axes(ax)
    if len(keys) == 2:
        _draw_map(ax, result, next(iter(outputs)), quantity)
    else:
        _draw_curves(ax, result, outputs, kind)
        _set_label(ax.yaxis, quantity)
    return ax


def _compute_sampled_curves(
    estimator: Any,
    X: Any,
    keys: list[Any],
    subsample: int | None,
    random_state: Any,
    arguments: dict[str, Any],
) -> np.ndarray:
    n_rows = open_features(X).n_rows
    weights = read_weights(arguments.get("sample_weight"), n_rows)
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    rows = np.sort(check_random_state(random_state).permutation(rows)[:subsample])
    offset = take_if_row_aligned(arguments.get("offset"), rows, n_rows)
    arguments = arguments | {"sample_weight": None, "offset": offset, "kind": "individual"}
    return partial_dependence(estimator, take_input_rows(X, rows), keys, **arguments).individual


def _select_outputs(
    estimator: Any, result: Bunch, target: Any, is_probability: bool
) -> dict[int, str]:
    """Return the names of the outputs to show, by index. This adds the first of two classes."""
    n_outputs = len(result.average)
    targets = estimator.classes_.tolist() if is_classifier(estimator) else list(range(n_outputs))
    if target is not None and target not in targets:
        raise ValueError(f"target must be one of {targets}, got {target!r}.")
    if len(targets) > n_outputs:
        target = targets[1] if target is None else target
        for key in result.keys() & {"average", "individual"}:
            result[key] = np.concatenate([is_probability - result[key], result[key]])
    prefix = "" if is_classifier(estimator) else "output "
    return {
        index: f"{prefix}{each}" if len(targets) > 1 else ""
        for index, each in enumerate(targets)
        if target is None or each == target
    }


def _draw_curves(ax: Any, result: Bunch, outputs: dict[int, str], kind: str) -> None:
    from treefast.export.visualization.text_metrics import get_literal_text_style

    positions, order = _set_up_axis(ax.xaxis, result, 0)
    is_categorical, width = result.is_categorical[0], 0.8 / len(outputs)
    handles = []
    for rank, output in enumerate(outputs):
        x = positions + (rank + 0.5) * width - 0.4 if is_categorical else positions
        color, average = get_color(rank), result.average[output, order]
        if kind != "average":
            curves = result.individual[output][:, order].T
            style = "." if is_categorical else "-"
            handle = ax.plot(x, curves, style, color=color, linewidth=0.5, alpha=0.3)[0]
        if kind != "individual" and is_categorical:
            handle = ax.bar(x, average, width, color=color, alpha=1 if kind == "average" else 0.4)
        elif kind != "individual":
            marker = "." if len(x) <= MAX_MARKED_POINTS else ""
            [handle] = ax.plot(x, average, marker=marker, color=color, linewidth=2, zorder=3)
        handles.append(handle)
        for index in () if is_categorical else np.flatnonzero(_find_missing(result.grid_values[0])):
            level = result.average[output, index]
            ax.axhline(level, color=color, linestyle="--", linewidth=1)
            ax.text(0.01, level, "missing", va="bottom", transform=ax.get_yaxis_transform())
    if len(outputs) > 1:
        names = ["\n".join(wrap_text(name)) for name in outputs.values()]
        for text in ax.legend(handles, names, frameon=False).get_texts():
            text.set(**get_literal_text_style(names))


def _find_missing(values: np.ndarray) -> np.ndarray:
    return np.isnan(values if values.dtype.kind in "mM" else values.astype(np.float64))


def _draw_map(ax: Any, result: Bunch, output: int, quantity: str) -> None:
    x, x_order = _set_up_axis(ax.xaxis, result, 0)
    y, y_order = _set_up_axis(ax.yaxis, result, 1)
    values = result.average[output][np.ix_(x_order, y_order)].T
    mesh = ax.pcolormesh(x, y, values, shading="nearest", rasterized=True)
    _set_label(ax.figure.colorbar(mesh, ax=ax).long_axis, quantity)


def _set_up_axis(axis: Any, result: Bunch, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Label an axis for one feature. Return ascending coordinates, and their grid indexes."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    from treefast.export.visualization.text_metrics import get_literal_text_style

    values, name = result.grid_values[index], result.feature_names[index]
    if result.is_categorical[index]:
        positions = np.arange(len(values))
        shown = positions[:: -(-len(values) // MAX_TICKS)]
        ticks = [
            "\n".join(wrap_text("missing" if value is None else str(value)))
            for value in values[shown]
        ]
        axis.set_ticks(shown, ticks, **get_literal_text_style(ticks))
        if axis is axis.axes.xaxis and max(map(len, ticks)) * len(ticks) > MAX_TICK_CHARACTERS:
            axis.set_tick_params(rotation=90)
        _set_label(axis, name)
        return positions, positions
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
        longest = np.nanmax(abs(values))
        unit, size = next((each for each in DURATION_UNITS if longest > 2 * each[1]), SECOND)
        values, name = values / size, f"{name} ({unit})"
    elif values.dtype.kind == "M":
        axis.set_major_locator(locator := AutoDateLocator())
        axis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        values = values.astype(np.float64)
    _set_label(axis, name)
    order = np.argsort(values)
    order = order[np.isfinite(values[order])]
    return values[order], order


def _set_label(axis: Any, text: str) -> None:
    from treefast.export.visualization.text_metrics import get_literal_text_style

    axis.set_label_text("\n".join(wrap_text(text, 60)), **get_literal_text_style([text]))
