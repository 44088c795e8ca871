"""Reference pruning by recursion over the rows: subtree enumeration and C4.5's subtree raising."""

import itertools
import math
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from treefast.data.feature_matrix import get_column

UNKNOWN = -1


def get_children(tree, node):
    return range(tree.first_child[node], tree.first_child[node] + tree.n_children[node])


def enumerate_subtrees(tree, node=0):
    """Return every pruned subtree of `node` as (leaves, split nodes)."""
    subtrees = [((node,), ())]
    if tree.n_children[node]:
        for child_subtrees in itertools.product(
            *(enumerate_subtrees(tree, c) for c in get_children(tree, node))
        ):
            leaves, splits = (sum(each, ()) for each in zip(*child_subtrees, strict=True))
            subtrees.append((leaves, (node, *splits)))
    return subtrees


def find_pruned_leaves(tree, pruned, node=0, pruned_node=0):
    """The nodes of `tree` that are the leaves of `pruned`."""
    if pruned.n_children[pruned_node] == 0:
        return (node,)
    assert pruned.feature[pruned_node] == tree.feature[node]
    pairs = zip(get_children(tree, node), get_children(pruned, pruned_node), strict=True)
    return sum((find_pruned_leaves(tree, pruned, *pair) for pair in pairs), ())


def find_min_cost_leaves(tree, leaf_costs, split_costs=None):
    """Return the leaves of the smallest subtree with minimum cost."""
    subtrees = enumerate_subtrees(tree)
    split_costs = np.zeros(tree.node_count) if split_costs is None else split_costs
    totals = [
        leaf_costs[[*leaves]].sum() + split_costs[[*splits]].sum() for leaves, splits in subtrees
    ]
    limit = min(totals) + 1e-11
    tied = [leaves for (leaves, _), total in zip(subtrees, totals, strict=True) if total <= limit]
    return min(tied, key=len)


def encode_features(model, X):
    values = model.schema_.encode(X, "oracle")
    columns = [get_column(values, index) for index in range(model.n_features_in_)]
    return np.column_stack(columns).astype(float)


def apply_condition(tree, condition, values):
    """Return each row's child under the condition of a node or a surrogate."""
    values = values[:, condition["feature"]]
    if condition["n_branches"] == 0:
        is_reversed = "is_reversed" in condition.dtype.names and condition["is_reversed"]
        return np.where(np.isnan(values), UNKNOWN, (values > condition["threshold"]) != is_reversed)
    child_by_category = dict(
        tree.branches[condition["first_branch"] :][: condition["n_branches"]].tolist()
    )
    has_rest = "has_rest" in condition.dtype.names and condition["has_rest"]
    rest = condition["n_children"] - 1 if has_rest else UNKNOWN
    return np.array(
        [child_by_category.get(value, rest) if value >= 0 else UNKNOWN for value in values], int
    )


def route_rows(tree, node, values):
    """Return each row's child by the primary split alone, and with surrogates as a fallback."""
    primary = assigned = apply_condition(tree, tree.nodes[node], values)
    for surrogate in tree.surrogates_of(node):
        assigned = np.where(assigned == UNKNOWN, apply_condition(tree, surrogate, values), assigned)
    return primary, assigned


def compute_node_row_weights(model, X, weights):
    """Return the weight with which each row reaches each node, with shape (nodes, rows)."""
    tree, values = model.tree_, encode_features(model, X)
    result = np.zeros((tree.node_count, len(values)))
    result[0] = weights
    for node in np.flatnonzero(tree.n_children):
        _, assigned = route_rows(tree, node, values)
        for position, child in enumerate(get_children(tree, node)):
            fraction = position == tree.missing_child[node]
            if tree.missing == "fractional":
                fraction = tree.weighted_n_node_samples[child] / tree.weighted_n_node_samples[node]
            result[child] = result[node] * np.where(
                assigned == UNKNOWN, fraction, assigned == position
            )
    return result


def compute_error_upper_bound(errors, count, confidence):
    if errors == 0:
        return count * (1 - confidence ** (1 / count))
    if errors < 1:
        low, high = (
            compute_error_upper_bound(0, count, confidence),
            compute_error_upper_bound(1, count, confidence),
        )
        return low + errors * (high - low)
    if errors + 0.5 >= count:
        return max(count, errors)
    z, rate = NormalDist().inv_cdf(1 - confidence), (errors + 0.5) / count
    half_width = z * math.sqrt(rate * (1 - rate) / count + z**2 / (4 * count**2))
    return count * (rate + z**2 / (2 * count) + half_width) / (1 + z**2 / count)


def find_max_weight_index(weights, prefers_last):
    return np.flatnonzero(np.array(weights) >= max(weights) * (1 - 1e-12))[-prefers_last]


@dataclass
class SubtreeNode:
    """A node of the unpruned tree, with the weight of each row that currently reaches it."""

    node: int
    children: list = field(default_factory=list)
    weights: np.ndarray | None = None


class ErrorBasedOracle:
    """Error-based pruning. `y` is rows x outputs of class codes."""

    def __init__(self, model, X, y, confidence, subtree_raising, costs=None):
        self.tree, self.values, self.y = model.tree_, encode_features(model, X), y
        self.confidence, self.subtree_raising, self.n_raised = confidence, subtree_raising, 0
        zero_one_costs = 1 - np.eye(y.max() + 1)
        self.costs = (
            zero_one_costs if costs is None else costs / (costs.sum() / zero_one_costs.sum())
        )

    def copy_subtree(self, node=0):
        return SubtreeNode(
            node, [self.copy_subtree(child) for child in get_children(self.tree, node)]
        )

    def count_classes(self, weights):
        return np.array([np.bincount(labels, weights, len(self.costs)) for labels in self.y.T])

    def missing_prefers_last(self, subtree):
        return self.tree.missing == "learn" and len(subtree.children) == 2

    def distribute_rows(self, subtree, weights):
        """Return a copy of `subtree` with the rows that `weights` describes routed through it."""
        if not subtree.children:
            return SubtreeNode(subtree.node, [], weights)
        tree, positions = self.tree, range(len(subtree.children))
        primary, assigned = route_rows(tree, subtree.node, self.values)
        known = np.array([weights[primary == position].sum() for position in positions])
        if tree.missing == "fractional":
            fractions = known / known.sum()
        elif tree.saw_missing[subtree.node]:
            fractions = np.equal(positions, tree.missing_child[subtree.node])
        else:
            fractions = np.equal(
                positions, find_max_weight_index(known, self.missing_prefers_last(subtree))
            )
        children = [
            self.distribute_rows(
                child, weights * np.where(assigned == UNKNOWN, fraction, assigned == position)
            )
            for position, child, fraction in zip(
                positions, subtree.children, fractions, strict=True
            )
        ]
        return SubtreeNode(subtree.node, children, weights)

    def estimate_errors(self, subtree):
        if subtree.children:
            return sum(map(self.estimate_errors, subtree.children))
        if not subtree.weights.any():
            return 0
        return np.mean(
            [self.estimate_output_errors(each) for each in self.count_classes(subtree.weights)]
        )

    def estimate_output_errors(self, counts):
        expected = counts @ self.costs
        predicted = np.isclose(expected, expected.min(), rtol=1e-12, atol=0).argmax()
        errors = np.delete(counts, predicted).sum()
        added_errors = compute_error_upper_bound(errors, counts.sum(), self.confidence) - errors
        return (
            expected[predicted]
            + added_errors * np.delete(self.costs[:, predicted], predicted).mean()
        )

    def prune(self, subtree):
        if not subtree.children:
            return subtree
        subtree = replace(subtree, children=[self.prune(child) for child in subtree.children])
        leaf = replace(subtree, children=[])
        heaviest = find_max_weight_index([child.weights.sum() for child in subtree.children], True)
        branch = self.distribute_rows(subtree.children[heaviest], subtree.weights)
        raised_errors = self.estimate_errors(branch) if self.subtree_raising else math.inf
        if self.estimate_errors(leaf) <= min(self.estimate_errors(subtree), raised_errors) + 0.1:
            return leaf
        if raised_errors <= self.estimate_errors(subtree) + 0.1:
            self.n_raised += 1
            return self.prune(branch)
        return subtree
