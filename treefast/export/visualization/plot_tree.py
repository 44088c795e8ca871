"""Plots a tree with matplotlib."""

from collections.abc import Sequence
from typing import Any

from treefast._param_validation import BOOLEAN, NONE, number
from treefast.export.visualization.diagram import DiagramStyle, TreeDiagram
from treefast.tree.base import BaseTree

POINTS_PER_INCH = 72
DEFAULT_FONT_SIZE, MAX_FONT_SIZE = 10, 16
MAX_FIGURE_INCHES = 50


def plot_tree(
    decision_tree: BaseTree,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int | None = None,
    ax: Any = None,
    fontsize: float | None = None,
    fill_colors: Sequence[Any] | None = None,
    max_nodes: int | None = 100,
    gain: bool = False,
    weight: bool = False,
) -> list[Any]:
    """Draw a fitted tree, with each condition on its branch and a bar of each node's classes.

    Parameters
    ----------
    decision_tree : a fitted single tree, or a tree of an ensemble
    max_depth : int, optional
        The deepest nodes drawn; the root is at 0. A dashed box counts the nodes hidden below it.
    feature_names, class_names : sequences of str, optional
        Replace the names seen at fit. With `class_names`, or True, every node shows a class.
    label : {"all", "root", "none"}, default="all"
        Which boxes show field names such as "samples".
    filled : bool, default=False
        Shade a box by its class and confidence, or by its value.
    impurity, node_ids : bool, default=True and False
        Show each node's impurity, and its index in `tree_`.
    proportion : bool, default=False
        Show proportions instead of counts.
    rounded : bool, default=False
        Round the boxes' corners.
    precision : int, optional
        By default thresholds are exact, and other numbers have 3 decimals. An int rounds both,
        with more decimals where two thresholds would be equal.
    ax : matplotlib Axes, optional
        It is cleared. By default the current axes or, if no figure is open, a new one that fits.
    fontsize : float, optional
        In points. Text is made smaller if the tree would not fit the axes.
    fill_colors : sequence of matplotlib colors, optional
        One for each class, or one for a regressor. With `filled`, a pure node has the full color.
    max_nodes : int or None, default=100
        The maximum number of boxes. The nodes with the most weight are expanded first.
    gain, weight : bool, default=False
        Show each split's impurity decrease within its node, and each node's total sample weight.

    Returns
    -------
    list of matplotlib Annotation
        The title of each box, the root's first.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from treefast import DecisionTreeClassifier, plot_tree
    >>> model = DecisionTreeClassifier().fit([[1], [2]], ["low", "high"])
    >>> titles = plot_tree(model, feature_names=["tide"], ax=Figure().subplots())
    >>> [title.get_text() for title in titles]
    ['tide', 'low', 'high']
    """
    style = DiagramStyle.from_arguments(locals(), "plot_tree")
    BOOLEAN.check(rounded, "rounded", "plot_tree")
    (NONE | number(0, open_ends="(")).check(fontsize, "fontsize", "plot_tree")
    from treefast.export.visualization.text_metrics import pyplot  # isort: skip
    from treefast.export.visualization.matplotlib_renderer import MatplotlibRenderer

    renderer = MatplotlibRenderer(TreeDiagram(decision_tree, style, "plot_tree"))
    size = renderer.width, renderer.height
    if ax is None and not pyplot.get_fignums():
        unit = min((fontsize or DEFAULT_FONT_SIZE) / POINTS_PER_INCH, MAX_FIGURE_INCHES / max(size))
        ax = pyplot.figure(figsize=[max(unit * each, 1) for each in size]).add_axes((0, 0, 1, 1))
    ax = pyplot.gca() if ax is None else ax
    ax.clear()
    ax.set_axis_off()
    ax.set_aspect("auto")
    width, height = ax.get_window_extent().size * POINTS_PER_INCH / ax.figure.dpi
    points = min(width / size[0], height / size[1], fontsize or MAX_FONT_SIZE)
    titles = renderer.draw(ax, rounded, points)
    half_width, half_height, middle = width / points / 2, height / points / 2, size[1] / 2
    ax.set(xlim=(-half_width, half_width), ylim=(middle + half_height, middle - half_height))
    ax.set_aspect("equal")
    return titles
