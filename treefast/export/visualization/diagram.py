"""The content of a tree diagram (boxes, labels and colors), which every renderer draws."""

import heapq
import re
import textwrap
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from treefast._cost_matrix import select_class
from treefast._param_validation import BOOLEAN, NONE, integer, one_of
from treefast.export.visualization.colors import (
    MAX_PALETTE_STRENGTH,
    WHITE,
    get_color,
    tint_color,
)
from treefast.tree.conditions import (
    Condition,
    format_condition,
    format_number,
    format_rounded,
    format_split_feature,
    get_branch_conditions,
    get_surrogate_conditions,
)
from treefast.tree.display_names import (
    check_tree,
    choose_decimals,
    resolve_class_names,
    resolve_feature_names,
)

MAX_LISTED = 12  # categories per branch, numbers per list, bars per box, classes per legend
LINE_LENGTH = 30  # fits a timestamp with nanoseconds and a zone
DEFAULT_PRECISION = 3  # of values and impurities
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
CAPTIONS = {
    "learn": "Missing values and unseen categories take the bold branch.",
    "surrogate": "Missing values and unseen categories follow surrogates, or else the bold branch.",
    "fractional": "Missing values and unseen categories take every branch, weighted by its size.",
}


@dataclass(frozen=True)
class DiagramStyle:
    """The parameters that `plot_tree` documents."""

    max_depth: int | None = None
    max_nodes: int | None = None
    feature_names: Any = None
    class_names: Any = None
    label: str = "all"
    filled: bool = False
    impurity: bool = True
    gain: bool = False
    weight: bool = False
    node_ids: bool = False
    proportion: bool = False
    precision: int | None = None
    fill_colors: Any = None
    special_characters: bool = True

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any], caller_name: str) -> DiagramStyle:
        """Select and validate the style parameters among a function's `arguments`."""
        fields = {name: value for name, value in arguments.items() if hasattr(cls, name)}
        for name in fields.keys() & STYLE_CONSTRAINTS.keys():
            STYLE_CONSTRAINTS[name].check(fields[name], name, caller_name)
        return cls(**fields)


STYLE_CONSTRAINTS = {
    "max_depth": NONE | integer(0),
    "max_nodes": NONE | integer(1),
    "label": one_of("all", "root", "none"),
    "precision": NONE | integer(0),
} | {name: BOOLEAN for name, default in vars(DiagramStyle()).items() if isinstance(default, bool)}


@dataclass
class DiagramBox:
    """A node, or a placeholder for several branches. `branch` labels its incoming edge.

    A bar is a list of (color, fraction). `hidden` describes the nodes that are truncated here.
    """

    title: str
    lines: list[str] = field(default_factory=list)
    bars: list[list[tuple[str, float]]] = field(default_factory=list)
    fill: str = WHITE
    hidden: str = ""
    branch: str = ""
    takes_missing: bool = False
    depth: int = 0
    children: list[int] = field(default_factory=list)


def escape_unprintable(text: str) -> str:
    r"""Escape unprintable characters, such as a newline as \n."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def wrap_text(text: str, length: int = LINE_LENGTH) -> list[str]:
    text = escape_unprintable(text)
    if 0 < len(text) <= length and not text.isspace():
        return [text]
    return textwrap.wrap(text, length, break_on_hyphens=False)


def _truncate_list(items: Any) -> tuple[Any, ...]:
    if len(items) <= MAX_LISTED:
        return tuple(items)
    return *items[: MAX_LISTED - 2], f"… {len(items) - MAX_LISTED + 2:,} more"


class TreeDiagram:
    """`boxes[0]` is the root, and a box precedes its children.

    `legend` pairs colors with classes, and `caption` explains the routing of missing values.
    """

    def __init__(self, model: Any, style: DiagramStyle, caller_name: str) -> None:
        check_tree(model, "decision_tree", caller_name)
        self._model, self._style, self._tree = model, style, model.tree_
        self._features = model.schema_.features
        self._names = resolve_feature_names(model, style.feature_names)
        is_boolean = isinstance(style.class_names, bool)
        self._labels = resolve_class_names(model, None if is_boolean else style.class_names)
        self._names_every_class = style.class_names if is_boolean else style.class_names is not None
        self._decimals = choose_decimals(model, style.precision)
        self._colors = self._resolve_colors()
        self._sizes = self._tree.sum_subtrees(np.ones(self._tree.node_count)).astype(int)
        self._heights = self._tree.compute_heights()
        halves = self._tree.value[:, :, 0] / 2  # Their range cannot overflow.
        spans = np.ptp(halves, axis=0)
        self._normalized_values = ((halves - halves.min(axis=0)) / np.where(spans, spans, 1)).mean(
            axis=1
        )

        self.boxes = self._build_boxes()
        self.caption = CAPTIONS[self._tree.missing] if len(self.boxes) > 1 else ""
        self.legend: list[tuple[str, str]] = []
        if self._labels and len(self._labels) == 1 and len(self._colors) <= MAX_LISTED:
            self.legend = list(zip(self._colors, self._labels[0], strict=True))

    def _resolve_colors(self) -> list[str]:
        n_colors, fill_colors = self._tree.value.shape[2], self._style.fill_colors
        if fill_colors is None:
            return list(map(get_color, range(n_colors)))
        if len(fill_colors) != n_colors:
            raise ValueError(
                f"fill_colors must contain {n_colors} elements, got {len(fill_colors)}."
            )
        from matplotlib import colors

        return list(map(colors.to_hex, fill_colors))

    def _build_boxes(self) -> list[DiagramBox]:
        """Expand the nodes in order of decreasing weight, up to `max_nodes` and `max_depth`."""
        tree, style = self._tree, self._style
        weights = tree.weighted_n_node_samples
        boxes, heap = [self._make_box(0)], [(0.0, 0, 0)]
        while heap:
            _, node, index = heapq.heappop(heap)
            box, first = boxes[index], tree.first_child[node]
            children = np.arange(first, first + tree.n_children[node])
            if len(children) == 0:
                continue
            capacity = (style.max_nodes or tree.node_count) - len(boxes)
            if box.depth == style.max_depth or capacity < 2:
                box.hidden = f"{self._sizes[node] - 1:,} nodes hidden, {self._heights[node]:,} deep"
                continue
            by_weight = children[np.argsort(-weights[children], kind="stable")]
            shown, others = np.split(
                by_weight, [capacity if len(children) <= capacity else capacity - 1]
            )
            conditions = get_branch_conditions(tree, node, self._features)
            missing_child = -1 if tree.missing == "fractional" else first + tree.missing_child[node]
            first_new = len(boxes)
            for child in sorted(shown):
                heapq.heappush(heap, (-weights[child], child, len(boxes)))
                boxes.append(self._make_box(child))
                boxes[-1].branch = self._format_branch(node, conditions[child - first])
                boxes[-1].takes_missing = child == missing_child
            if len(others):
                hidden = f"{self._sizes[others].sum():,} nodes hidden"
                title = f"{len(others):,} more branches"
                boxes.append(
                    DiagramBox(title, hidden=hidden, takes_missing=missing_child in others)
                )
            box.children = list(range(first_new, len(boxes)))
            for each in boxes[first_new:]:
                each.depth = box.depth + 1
        return boxes

    def _format_condition(self, condition: Condition, column: int, show_missing: bool) -> str:
        """Format a condition without its feature name."""
        if condition.levels:
            condition = replace(condition, levels=_truncate_list(condition.levels))
        decimals = self._decimals[column]
        text = format_condition(condition, "", decimals, show_missing=show_missing, is_brief=True)
        text = text.removeprefix(" ")
        if self._style.special_characters:
            return re.sub("^!=", "≠", re.sub("^<=", "≤", text))
        return text

    def _format_branch(self, node: int, condition: Condition) -> str:
        tree = self._tree
        return self._format_condition(condition, tree.feature[node], tree.saw_missing[node])

    def _make_box(self, node: int) -> DiagramBox:
        tree, labels = self._tree, self._labels
        value, is_leaf = tree.value[node], tree.n_children[node] == 0
        if labels is None:
            outcome = self._format_numbers(value[:, 0])
            box, color, strength = (
                DiagramBox(outcome),
                self._colors[0],
                self._normalized_values[node],
            )
            fields = {} if is_leaf else {"value": outcome}
        else:
            predicted = select_class(value, self._model.cost_matrix_)
            names = [each[code] for each, code in zip(labels, predicted, strict=True)]
            outcome = ", ".join(_truncate_list(names))
            probabilities = [row[: len(each)] for row, each in zip(value, labels, strict=True)]
            bars = [
                [(self._colors[code], row[code]) for code in np.flatnonzero(row)]
                for row in probabilities[:MAX_LISTED]
            ]
            # The predicted class's margin over the next, relative to its maximum.
            first, second = np.sort(np.pad(value, ((0, 0), (1, 0))))[:, :-3:-1].T
            strength = ((first - second) / (1 - second)).mean()
            color = self._colors[predicted[0] if len(labels) == 1 else 0]
            box = DiagramBox(outcome, bars=bars)
            scale = 1 if self._style.proportion else tree.weighted_n_node_samples[node]
            lists = [f"[{self._format_numbers(scale * row)}]" for row in probabilities]
            fields = {"value": ", ".join(_truncate_list(lists))}
            if not is_leaf and self._names_every_class:
                fields["class"] = outcome
        is_named = self._style.label == "all" or (self._style.label == "root" and node == 0)
        fields = self._format_statistics(node) | fields
        box.lines = [f"{name} = {text}" if is_named else text for name, text in fields.items()]
        if not is_leaf:
            box.title = format_split_feature(
                tree, node, self._names, self._features, is_exact=self._style.precision is None
            )
            box.lines += self._format_surrogates(node)
        if self._style.filled:
            strength *= MAX_PALETTE_STRENGTH if self._style.fill_colors is None else 1
            box.fill = tint_color(color, strength)
        return box

    def _format_statistics(self, node: int) -> dict[str, str]:
        tree, style = self._tree, self._style
        fields = {"node": f"#{node}"} if style.node_ids else {}
        # Trees that are grown from bins of gradients record no impurity.
        if style.impurity and (tree.impurity[0] or tree.node_count == 1):
            is_log_loss = getattr(self._model, "criterion", None) == "log_loss"
            fields["log_loss" if is_log_loss else self._model._impurity] = self._format_number(
                tree.impurity[node]
            )
        if style.gain and tree.n_children[node]:
            weight_fraction = tree.weighted_n_node_samples[node] / tree.weighted_n_node_samples[0]
            fields["gain"] = self._format_number(tree.gain[node] / weight_fraction)
        n_rows = tree.n_node_samples[node]
        fraction = n_rows / tree.n_node_samples[0]
        fields["samples"] = f"{fraction:.1%}" if style.proportion else str(n_rows)
        if style.weight:
            weight, total = tree.weighted_n_node_samples[[node, 0]]
            fields["weight"] = (
                f"{weight / total:.1%}" if style.proportion else self._format_number(weight)
            )
        return fields

    def _format_number(self, number: float) -> str:
        if self._style.precision is None:
            return format_number(number, DEFAULT_PRECISION)
        return format_rounded(number, self._style.precision)

    def _format_numbers(self, numbers: np.ndarray) -> str:
        return ", ".join(
            each if isinstance(each, str) else self._format_number(each)
            for each in _truncate_list(numbers.tolist())
        )

    def _format_surrogates(self, node: int) -> list[str]:
        surrogates = self._tree.surrogates_of(node)
        if len(surrogates) == 0:
            return []
        column = surrogates[0]["feature"]
        condition = get_surrogate_conditions(self._tree, surrogates[0], self._features)[0]
        text = f"{self._names[column]} {self._format_condition(condition, column, False)}"
        more = f" (+{len(surrogates) - 1} more)" if len(surrogates) > 1 else ""
        return [f"surrogate for the first branch: {text}{more}"]
