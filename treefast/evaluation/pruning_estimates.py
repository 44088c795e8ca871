"""A tree's error as each pruning method estimates it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from treefast._param_validation import check_parameters
from treefast._tree import BRANCH_TYPE, LEAF_FIELDS, NODE_TYPE, SURROGATE_TYPE, TERM_TYPE, Tree
from treefast.data import apply_class_weight, read_weights
from treefast.evaluation.effective_sample_size import EffectiveSampleSize
from treefast.evaluation.formatting import format_interval, format_percent, format_table
from treefast.evaluation.intervals import ErrorInterval, compute_interval_from_rows
from treefast.evaluation.misclassification import (
    check_classifier,
    check_single_target,
    compute_costs,
    encode_predictions,
    read_true_labels,
)
from treefast.pruning.error_based import ErrorBased, compute_error_bounds
from treefast.pruning.mdl import compute_leaf_bits, compute_split_bits
from treefast.pruning.node_errors import compute_node_counts, compute_training_errors
from treefast.pruning.pessimistic import Pessimistic, compute_pessimistic_errors


@dataclass(frozen=True, slots=True, repr=False)
class ErrorEstimates:
    """A tree's estimated error rates or, if it has a `cost_matrix`, mean costs.

    Attributes
    ----------
    resubstitution, pessimistic, upper_bound : float
        From the training rows: unadjusted, with a penalty per leaf, and C4.5's upper bound.
    mdl, mdl_of_root : float
        The description length in bits of the tree and its errors, and that of a single leaf.
    held_out : float, or None without test rows
    held_out_interval : ErrorInterval or None
        At 95%. There is none under a `cost_matrix` or `class_weight`.
    n_leaves : int
    measure : {"error", "cost"}

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier
    >>> error_estimates(DecisionTreeClassifier().fit([[0], [1]], [0, 1])).pessimistic
    0.5
    """

    resubstitution: float
    pessimistic: float
    upper_bound: float
    mdl: float
    mdl_of_root: float
    held_out: float | None
    held_out_interval: ErrorInterval | None
    n_leaves: int
    measure: str

    def __repr__(self) -> str:
        rows = [
            ["resubstitution", f"{self.resubstitution:.4f}", ""],
            ["pessimistic", f"{self.pessimistic:.4f}", ""],
            ["upper bound", f"{self.upper_bound:.4f}", ""],
            ["MDL", f"{self.mdl:,.1f}", f"bits; a single leaf takes {self.mdl_of_root:,.1f}"],
        ]
        if self.held_out is not None:
            limits = self.held_out_interval
            note = (
                f"{format_percent(limits.confidence)} interval {format_interval(*limits)}"
                if limits
                else ""
            )
            rows.append(["held out", f"{self.held_out:.4f}", note])
        leaves = "1 leaf" if self.n_leaves == 1 else f"{self.n_leaves:,} leaves"
        return f"Estimated {self.measure} of a tree with {leaves}\n{format_table(rows, '<><')}"


def error_estimates(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    penalty: float = 0.5,
    confidence: float = 0.25,
) -> ErrorEstimates:
    """Return a tree's resubstitution, pessimistic, upper-bound and MDL estimates.

    Parameters
    ----------
    model : fitted classification tree
        treefast's or scikit-learn's, or a pipeline or parameter search that ends in one.
    X, y, sample_weight, groups : optional
        Rows that the tree was not fitted on, for its held-out error. See `error_interval`.
    penalty : float, default=0.5
        For each leaf, as in `Pessimistic`.
    confidence : float in (0, 0.5], default=0.25
        Of the upper bound, as in `ErrorBased`. Lower values raise the bound.

    Returns
    -------
    ErrorEstimates

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier
    >>> X, y = [[row] for row in range(40)], [0] * 20 + [1] * 10 + [0] + [1] * 9
    >>> estimates = error_estimates(DecisionTreeClassifier(max_depth=1).fit(X, y))
    >>> estimates.resubstitution, estimates.pessimistic
    (0.025, 0.05)
    """
    check_classifier(model, "error_estimates")
    for method in Pessimistic(penalty), ErrorBased(confidence):
        check_parameters(method, method._constraints)
    estimator, tree = _unwrap_tree(model)
    costs = getattr(estimator, "cost_matrix_", None)
    held_out = interval = None
    if any(each is not None for each in (X, y, sample_weight, groups)):
        if X is None or y is None:
            raise ValueError(
                "error_estimates needs both X and y for a held-out error, but one is None."
            )
        class_weight = getattr(estimator, "class_weight", None)
        held_out, interval = _compute_held_out_error(
            model, X, y, sample_weight, groups, costs, class_weight
        )
    is_leaf, n_rows, bits = (
        tree.n_children == 0,
        compute_node_counts(tree)[0],
        compute_leaf_bits(tree, costs),
    )
    return ErrorEstimates(
        resubstitution=float(compute_training_errors(tree, costs)[is_leaf].sum() / n_rows),
        pessimistic=float(compute_pessimistic_errors(tree, costs, penalty)[is_leaf].sum() / n_rows),
        upper_bound=float(compute_error_bounds(tree, costs, confidence)[is_leaf].sum() / n_rows),
        mdl=float(np.where(is_leaf, bits, compute_split_bits(tree)).sum()),
        mdl_of_root=float(bits[0]),
        held_out=held_out,
        held_out_interval=interval,
        n_leaves=tree.n_leaves,
        measure="error" if costs is None else "cost",
    )


def _compute_held_out_error(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    costs: np.ndarray | None,
    class_weight: Any,
) -> tuple[float, ErrorInterval | None]:
    """Return the held-out error, with the costs and weights of the training errors."""
    predictions = model.predict(X)
    y_true = read_true_labels(model, y, len(predictions))
    codes, predicted = y_true.codes[:, 0], encode_predictions(predictions, y_true)
    if costs is None and class_weight is None:
        sample_size = EffectiveSampleSize(len(codes), sample_weight, groups)
        interval = compute_interval_from_rows(predicted != codes, sample_size, 0.95)
        return interval.error, interval
    weights = apply_class_weight(class_weight, y_true, read_weights(sample_weight, len(codes)))
    losses = predicted != codes if costs is None else compute_costs(costs, codes, predicted)
    return float(np.average(losses, weights=weights)), None


def _unwrap_tree(model: Any) -> tuple[Any, Tree]:
    """Return the final estimator inside any pipelines and searches, and its tree."""
    check_is_fitted(model)
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        model = model[-1] if isinstance(model, Pipeline) else model.best_estimator_
    if not hasattr(model, "tree_"):
        raise TypeError(
            f"error_estimates needs a single tree, but got {type(model).__name__}. "
            "error_interval measures any classifier on test rows."
        )
    tree = model.tree_
    check_single_target(tree.n_outputs, "the tree")
    return model, tree if isinstance(tree, Tree) else _convert_sklearn_tree(tree)


def _convert_sklearn_tree(source: Any) -> Tree:
    """Return a Tree with a scikit-learn tree's structure and counts, but not its conditions."""
    parents = np.flatnonzero(source.children_left >= 0)
    order = np.append(0, np.column_stack([source.children_left, source.children_right])[parents])
    nodes = np.zeros(source.node_count, NODE_TYPE)
    for field, value in LEAF_FIELDS.items():
        nodes[field] = value
    nodes["weight"], nodes["n_rows"] = source.weighted_n_node_samples, source.n_node_samples
    for field, value in ("feature", 0), ("n_children", 2), ("missing_child", 0):
        nodes[field][parents] = value
    nodes["first_child"][parents] = 1 + 2 * np.arange(len(parents))
    branches, surrogates, terms = (np.empty(0, t) for t in (BRANCH_TYPE, SURROGATE_TYPE, TERM_TYPE))
    values = source.value[order]
    return Tree(nodes[order], values, branches, surrogates, terms, source.n_features, "learn")
