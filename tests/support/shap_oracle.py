"""Shapley values computed from their definition, and hand-built trees to test them on."""

from itertools import permutations, product
from math import comb

import numpy as np
import pandas as pd

from treefast import DecisionTreeRegressor, to_sklearn
from treefast._tree import BRANCH_TYPE, LEAF_FIELDS, NODE_TYPE, SURROGATE_TYPE, TERM_TYPE, Tree
from treefast.ensemble.additive_model import as_additive_model


def apply_condition(tree, condition, value, rest=None):
    """Return the child that a node's or surrogate's condition assigns to `value`, or None."""
    if np.isnan(value):
        return None
    if not condition["n_branches"]:
        is_reversed = "is_reversed" in condition.dtype.names and condition["is_reversed"]
        return int(value > condition["threshold"]) ^ int(is_reversed)
    branches = tree.branches[condition["first_branch"] :][: condition["n_branches"]]
    return dict(branches.tolist()).get(value, rest) if value >= 0 else None


def find_child(tree, index, row):
    """Return the row's child, or None if it is split fractionally among all children."""
    node = tree.nodes[index]
    rest = node["n_children"] - 1 if node["has_rest"] else None
    children = [apply_condition(tree, node, row[node["feature"]], rest)]
    children += [
        apply_condition(tree, each, row[each["feature"]]) for each in tree.surrogates_of(index)
    ]
    children += [None if tree.missing == "fractional" else node["missing_child"]]
    return next((child for child in children if child is not None), None)


def compute_coalition_values(tree, values, row, is_known):
    """Return the expected prediction given the known features, shaped (coalitions, scores)."""
    reach_probabilities = np.zeros((tree.node_count, len(is_known)))
    reach_probabilities[0] = 1
    for index in np.flatnonzero(tree.n_children):
        children = tree.first_child[index] + np.arange(tree.n_children[index])
        weights = tree.weighted_n_node_samples[children]
        fractions = weights / weights.sum()
        child = find_child(tree, index, row)
        known_fractions = fractions if child is None else np.arange(len(children)) == child
        branch_probabilities = np.where(
            is_known[:, tree.feature[index]], known_fractions[:, None], fractions[:, None]
        )
        reach_probabilities[children] = reach_probabilities[index] * branch_probabilities
    is_leaf = tree.n_children == 0
    return reach_probabilities[is_leaf].T @ values[is_leaf]


def list_coalitions(n_features):
    """Return whether each feature is in each coalition. Feature j is bit j of the index."""
    return (np.arange(2**n_features)[:, None] >> np.arange(n_features) & 1).astype(bool)


def compute_shapley_values(coalition_values):
    """Map (rows, coalitions, scores) to (rows, features, scores)."""
    n_rows, n_coalitions, n_scores = coalition_values.shape
    n_features = n_coalitions.bit_length() - 1
    result = np.zeros((n_rows, n_features, n_scores))
    for known, feature in product(range(n_coalitions), range(n_features)):
        if not known >> feature & 1:
            gain = coalition_values[:, known | 1 << feature] - coalition_values[:, known]
            result[:, feature] += gain / (n_features * comb(n_features - 1, known.bit_count()))
    return result


def compute_interaction_values(coalition_values):
    """Map (rows, coalitions, scores) to (rows, features, features, scores)."""
    values = compute_shapley_values(coalition_values)
    n_rows, n_features, n_scores = values.shape
    result = np.zeros((n_rows, n_features, n_features, n_scores))
    for known, (i, j) in product(range(2**n_features), permutations(range(n_features), 2)):
        if not known & (1 << i | 1 << j):
            corners = [known, known | 1 << i, known | 1 << j, known | 1 << i | 1 << j]
            gain = np.tensordot(coalition_values[:, corners], [1, -1, -1, 1], (1, 0))
            count = (n_features - 1) * comb(n_features - 2, known.bit_count())
            result[:, i, j] += gain / (2 * count)
    result[:, range(n_features), range(n_features)] = values - result.sum(axis=2)
    return result


def compute_path_dependent_game(model, rows):
    """Return an AdditiveModel's sums over the trees, shaped (rows, coalitions, scores)."""
    is_known = list_coalitions(rows.shape[1])
    result = np.zeros((len(rows), len(is_known), len(model.baseline)))
    for tree, values, first in model.iter_terms():
        for row, sums in zip(rows, result[..., first : first + values.shape[1]], strict=True):
            sums += compute_coalition_values(tree, values, row, is_known)
    return result / model.divisor


def compute_interventional_game(predict, X, background):
    """Return the mean of `predict` on hybrids of two frames, shaped (rows, coalitions, scores)."""
    is_known = list_coalitions(X.shape[1])
    shape = len(X), len(is_known), len(background)
    row, coalition, other = np.indices(shape).reshape(3, -1)
    sources = np.where(is_known[coalition], row[:, None], len(X) + other[:, None])
    both = pd.concat([X, background])
    hybrids = {name: both[name].array[sources[:, index]] for index, name in enumerate(X)}
    return predict(pd.DataFrame(hybrids)).reshape(*shape, -1).mean(axis=2)


def compute_brute_force_shap(model, rows):
    """Return an AdditiveModel's SHAP values, shaped (rows, features, scores), by enumeration."""
    return compute_shapley_values(compute_path_dependent_game(model, rows))


def convert_for_shap(model):
    """Return a forest's or a boosted classifier's numeric trees in a form that shap takes."""
    if not hasattr(model, "stages_"):
        return to_sklearn(model)
    additive_model = as_additive_model(model, "shap")
    trees = [
        {
            "children_left": tree.children_left,
            "children_right": tree.children_right,
            "children_default": tree.children_left,
            "features": tree.feature,
            "thresholds": tree.threshold,
            "values": values * np.eye(len(additive_model.baseline))[first_score],
            "node_sample_weight": tree.weighted_n_node_samples.copy(),
        }
        for tree, values, first_score in additive_model.iter_terms()
    ]
    return {"trees": trees, "base_offset": additive_model.baseline, "tree_output": "log_odds"}


def make_leaves(count):
    nodes = np.zeros(count, NODE_TYPE)
    for name, empty in LEAF_FIELDS.items():
        nodes[name] = empty
    return nodes


def make_regressor(nodes, values, n_features, branches=(), missing="learn"):
    """Wrap `nodes` in a regressor. An internal node's weight is the sum over its leaves."""
    split_arrays = (
        np.array(list(branches), BRANCH_TYPE),
        np.empty(0, SURROGATE_TYPE),
        np.empty(0, TERM_TYPE),
    )
    tree = Tree(nodes, values[:, None, None], *split_arrays, n_features, missing)
    nodes["weight"] = tree.sum_subtrees(nodes["weight"] * (nodes["n_children"] == 0))
    model = DecisionTreeRegressor(missing=missing).fit(np.zeros((1, n_features)), [0])
    model.tree_ = tree.with_values(tree.value, nodes)
    return model


def make_chain_tree(features, thresholds, weights, values):
    """Split k sends values up to its threshold to leaf k, and the rest to the next node."""
    depth = len(features)
    nodes, all_values = make_leaves(2 * depth + 1), np.zeros(2 * depth + 1)
    inner = nodes[:-1:2]
    inner["feature"], inner["threshold"] = features, thresholds
    inner["first_child"], inner["n_children"] = 2 * np.arange(depth) + 1, 2
    inner["missing_child"] = 0
    is_leaf = nodes["n_children"] == 0
    nodes["weight"][is_leaf], all_values[is_leaf] = weights, values
    return make_regressor(nodes, all_values, max(features) + 1)


def make_random_tree(rng, missing, categories, n_splits=12, n_features=3):
    """Return a tree with random splits of every kind, including ones that no fit would choose."""
    nodes, branches, count = make_leaves(5 * n_splits + 1), [], 1
    for _ in range(n_splits):
        node = nodes[rng.choice(np.flatnonzero(nodes["n_children"][:count] == 0))]
        is_threshold = rng.random() < 0.3
        n_children = 2 if is_threshold else rng.integers(1, 6)
        node["feature"], node["threshold"] = rng.integers(n_features), rng.choice(categories)
        node["first_child"], node["n_children"] = count, n_children
        node["missing_child"] = rng.integers(n_children)
        count += n_children
        if not is_threshold:
            known = np.sort(rng.choice(categories, 3, replace=False))
            node["first_branch"], node["n_branches"] = len(branches), 3
            node["has_rest"] = rng.random() < 0.4
            branches += [(category, rng.integers(n_children)) for category in known]
    nodes["weight"] = rng.lognormal(size=len(nodes))
    return make_regressor(nodes[:count], rng.normal(size=count), n_features, branches, missing)
