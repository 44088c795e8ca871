"""Each node's training row count and errors as a leaf. Multiple outputs are averaged."""

import numpy as np

from treefast._cost_matrix import select_class
from treefast._tree import Tree


def get_count_scale(tree: Tree) -> float:
    """Return the factor that `rescale_to_counts` applies to the tree's training weights."""
    return max(1.0, tree.n_node_samples[0] / tree.weighted_n_node_samples[0])


def compute_node_counts(tree: Tree) -> np.ndarray:
    """Return each node's weight as a row count."""
    return tree.weighted_n_node_samples * get_count_scale(tree)


def compute_node_fractions(tree: Tree) -> np.ndarray:
    """Return each node's fraction of the training weight."""
    return tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]


def compute_error_rates(tree: Tree, costs: np.ndarray | None) -> np.ndarray:
    """Return each node's weighted misclassification rate, or the mean cost of its prediction."""
    predicted = select_class(tree.value, costs)
    if costs is None:
        # One minus the majority's probability would lose the precision needed to detect ties.
        class_costs = np.arange(tree.value.shape[2]) != predicted[:, :, None]
    else:
        class_costs = costs.T[predicted]
    return np.einsum("nok,nok->n", tree.value, class_costs) / tree.n_outputs


def compute_training_errors(tree: Tree, costs: np.ndarray | None) -> np.ndarray:
    """Return each node's count of misclassified rows, or the total cost of its prediction."""
    return compute_node_counts(tree) * compute_error_rates(tree, costs)


def normalize_costs(costs: np.ndarray | None) -> np.ndarray | None:
    """Scale costs to a mean misclassification cost of 1, for constants that count errors."""
    return None if costs is None else costs / costs.sum() * max(costs.size - len(costs), 1)
