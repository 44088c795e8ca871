"""Exports a tree as indented text."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from treefast._cost_matrix import select_class
from treefast._param_validation import NONE, integer
from treefast._tree import Tree
from treefast.tree.base import BaseTree
from treefast.tree.conditions import (
    TEXT_DECIMALS,
    format_condition,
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


def export_text(
    decision_tree: BaseTree,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | None = None,
    show_weights: bool = False,
) -> str:
    """Return a fitted tree as text, with the names of its features, categories and classes.

    Parameters
    ----------
    decision_tree : a fitted single tree
    feature_names, class_names : sequences of str, optional
        Replace the names seen at fit.
    max_depth : int or None, default=10
        Deeper subtrees are truncated.
    spacing : int, default=3
        The width of an indent.
    decimals : int, optional
        By default thresholds are exact, and values have 2 decimals. An int rounds both, with more
        decimals where two thresholds would be equal or every value would round to zero.
    show_weights : bool, default=False
        Show the weight of each class in a leaf.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier, export_text
    >>> X = [["red"], ["blue"], ["green"], [None]]
    >>> model = DecisionTreeClassifier().fit(X, ["warm", "cool", "cool", "warm"])
    >>> print(export_text(model, feature_names=["color"]), end="")
    |--- color in {blue, green}
    |   |--- class: cool
    |--- color = red or missing
    |   |--- class: warm
    """
    check_tree(decision_tree, "decision_tree", "export_text")
    (NONE | integer(0)).check(max_depth, "max_depth", "export_text")
    integer(1).check(spacing, "spacing", "export_text")
    (NONE | integer(0)).check(decimals, "decimals", "export_text")
    tree, features = decision_tree.tree_, decision_tree.schema_.features
    names = resolve_feature_names(decision_tree, feature_names)
    labels = resolve_class_names(decision_tree, class_names)

    costs = getattr(decision_tree, "cost_matrix_", None)

    feature_decimals = choose_decimals(decision_tree, decimals, is_brief=False)
    value_decimals = TEXT_DECIMALS if decimals is None else decimals
    if labels is None:
        value_decimals = _count_decimals(np.abs(tree.value).max(), value_decimals)

    lines = []
    stack = [(0, 0, "")]  # a node, its depth, and the lines of the branch that leads to it
    while stack:
        node, depth, branch = stack.pop()
        lines.append(branch)
        indent = ("|" + " " * spacing) * depth + "|" + "-" * spacing + " "
        if tree.n_children[node] == 0:
            leaf = _format_leaf(tree, node, labels, costs, value_decimals, show_weights)
            lines.append(f"{indent}{leaf}\n")
        elif max_depth is not None and depth > max_depth:
            height = tree.get_cached(Tree.compute_heights)[node] + 1
            lines.append(f"{indent}truncated branch of depth {height}\n")
        else:
            name = format_split_feature(tree, node, names, features, is_exact=decimals is None)
            format_branch = partial(
                format_condition,
                name=name,
                decimals=feature_decimals[tree.feature[node]],
                show_missing=tree.saw_missing[node],
            )
            branches = [
                f"{indent}{format_branch(condition)}\n"
                for condition in get_branch_conditions(tree, node, features)
            ]
            for surrogate in tree.surrogates_of(node):
                column = surrogate["feature"]
                condition = get_surrogate_conditions(tree, surrogate, features)[0]
                text = format_condition(
                    condition, names[column], feature_decimals[column], show_missing=False
                )
                agreement = f"agreement {surrogate['agreement']:.1%}"
                branches[0] += f"{indent.replace('-', ' ')}surrogate: {text} ({agreement})\n"
            for child in reversed(range(len(branches))):
                stack.append((tree.first_child[node] + child, depth + 1, branches[child]))
    return "".join(lines)


def _count_decimals(maximum: float, decimals: int) -> int:
    """Return `decimals`, plus the leading zeros of `maximum` if it is below 0.01."""
    return decimals - math.floor(math.log10(maximum)) - 1 if 0 < maximum < 0.01 else decimals


def _format_numbers(numbers: np.ndarray, decimals: int) -> str:
    return "[" + ", ".join(f"{number:.{decimals}f}" for number in numbers) + "]"


def _format_leaf(
    tree: Tree,
    node: int,
    labels: list[list[str]] | None,
    costs: np.ndarray | None,
    decimals: int,
    show_weights: bool,
) -> str:
    if labels is None:
        return f"value: {_format_numbers(tree.value[node, :, 0], decimals)}"
    class_codes = select_class(tree.value[node], costs)
    text = "class: " + ", ".join(
        names[code] for names, code in zip(labels, class_codes, strict=True)
    )
    if not show_weights:
        return text
    weights = tree.value[node] * tree.weighted_n_node_samples[node]
    lists = [
        _format_numbers(row[: len(names)], decimals)
        for row, names in zip(weights, labels, strict=True)
    ]
    return f"weights: {', '.join(lists)} {text}"
