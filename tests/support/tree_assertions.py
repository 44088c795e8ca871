"""Traverses a fitted tree and compares every node with an oracle."""

import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from tests.support import array_oracle, multiway_oracle, oracle
from tests.support.oracle import TIE_TOLERANCE
from treefast import C45Classifier, ID3Classifier

MAX_EXHAUSTIVE_CATEGORIES = 12


def is_close(actual, expected):
    return math.isclose(actual, expected, rel_tol=1e-8, abs_tol=1e-11)


def assert_tree_matches_oracle(model, problem, searcher=oracle):
    """Check each node's statistics, each split's optimality and each leaf's stopping reason."""
    checker_class = {ID3Classifier: ID3Checker, C45Classifier: C45Checker}.get(
        type(model), CartChecker
    )
    checker_class(model, problem, searcher).run()


class TreeChecker:
    """The traversal. Subclasses define a correct split and when a node may be a leaf."""

    def __init__(self, model, problem, searcher):
        self.model, self.tree, self.searcher = model, model.tree_, searcher
        self.learns_missing = model.missing == "learn"
        self.classes = None
        if is_classifier(model):
            self.classes = [np.unique(y).tolist() for y in problem.y.T]
        is_excluded = np.isnan(problem.X).all(axis=1) & (model.missing == "surrogate")
        self.problem = problem.take((problem.weights > 0) & ~is_excluded)
        self.total_weight = self.problem.weights.sum()
        self.importances = np.zeros(problem.X.shape[1])
        self.surrogates = {}

    def run(self):
        tree, stack, n_visited = self.tree, [(0, 0, self.problem)], 0
        while stack:
            index, depth, node = stack.pop()
            n_visited += 1
            self.check_statistics(index, node)
            if tree.n_children[index] == 0:
                assert self.must_stop(node, depth) or not self.has_acceptable_split(node, depth), (
                    index
                )
                continue
            assert not self.must_stop(node, depth), index
            children = self.route(index, node.X)
            self.check_split(index, node, children)
            self.importances[tree.feature[index]] += tree.gain[index]
            if self.model.missing == "surrogate":
                self.check_surrogates(index, node, children)
                children = self.follow_surrogates(index, node.X, children)
                children[children < 0] = self.find_majority_child(index, node)
            branches = list(node.partition(children, tree.n_children[index]))
            self.check_missing_child(index, node, [branch.weights.sum() for branch in branches])
            for child, branch in enumerate(branches, tree.first_child[index]):
                if len(branch.y):
                    stack.append((child, depth + 1, branch))
                else:
                    n_visited += 1
                    self.check_empty_leaf(child, index)
        assert n_visited == tree.node_count
        importances = self.importances / (self.importances.sum() or 1)
        assert_allclose(self.model.feature_importances_, importances, atol=1e-9)
        self.check_predictions(self.problem.take(slice(500)))
        self.check_predictions(self.problem.make_prediction_set(100))

    def check_statistics(self, index, node):
        assert self.tree.n_node_samples[index] == len(node.y)
        assert is_close(self.tree.weighted_n_node_samples[index], node.weights.sum())
        assert is_close(self.tree.impurity[index], oracle.compute_impurity(node))
        expected = oracle.compute_prediction(node, self.classes)
        for actual, expected_item in zip(self.tree.value[index], expected, strict=True):
            # `value` is padded for an output that has fewer classes than another.
            assert all(map(is_close, actual, expected_item, strict=False)), (
                index,
                actual,
                expected_item,
            )

    def check_empty_leaf(self, index, parent):
        tree = self.tree
        assert tree.n_children[index] == tree.n_node_samples[index] == 0
        assert tree.weighted_n_node_samples[index] == 0
        assert_array_equal(tree.value[index], tree.value[parent])

    def must_stop(self, node, depth):
        return (
            (node.y == node.y[0]).all()
            or depth == self.model.max_depth
            or node.sizes.sum() * (1 + TIE_TOLERANCE) < getattr(self.model, "min_samples_split", 0)
        )

    def read_branches(self, column, branches):
        categories = self.model.schema_.features[column].levels or (0, 1)
        return {categories[code]: child for code, child in branches.tolist()}

    def route(self, index, X):
        """Return each row's child under the primary split, or -1 if that is undetermined."""
        tree, column = self.tree, self.tree.feature[index]
        child_by_category = self.read_branches(column, tree.branches_of(index))
        children = apply_condition(
            child_by_category or (tree.threshold[index], False), X[:, column]
        )
        if tree.has_rest[index]:
            children[(children < 0) & ~np.isnan(X[:, column])] = tree.n_children[index] - 1
        if self.learns_missing:
            children[children < 0] = tree.missing_child[index]
        return children

    def follow_surrogates(self, index, X, children):
        for surrogate in self.surrogates.get(index, []):
            children = np.where(
                children < 0, apply_condition(surrogate.condition, X[:, surrogate.column]), children
            )
        return children

    def check_missing_child(self, index, node, weights):
        is_learned = self.learns_missing and np.isnan(node.X[:, self.tree.feature[index]]).any()
        assert self.tree.saw_missing[index] == is_learned
        if not is_learned:
            heaviest = np.flatnonzero(np.array(weights) >= max(weights) * (1 - TIE_TOLERANCE))
            prefers_last = self.learns_missing and len(weights) == 2
            assert self.tree.missing_child[index] == heaviest[-1 if prefers_last else 0]

    def check_predictions(self, dataset):
        """Route rows through the checked splits, and compare with `apply` and the predictions."""
        tree, leaves = self.tree, np.zeros(len(dataset.y), int)
        fractions = np.zeros((tree.node_count, len(dataset.y)))
        fractions[0] = 1
        for index in np.flatnonzero(tree.n_children):
            children = self.follow_surrogates(index, dataset.X, self.route(index, dataset.X))
            single_children = np.where(children < 0, tree.missing_child[index], children)
            leaves = np.where(leaves == index, tree.first_child[index] + single_children, leaves)
            if self.model.missing != "fractional":
                children = single_children
            for child in range(tree.n_children[index]):
                child_index = tree.first_child[index] + child
                fraction = (
                    tree.weighted_n_node_samples[child_index] / tree.weighted_n_node_samples[index]
                )
                fractions[child_index] = fractions[index] * np.where(
                    children < 0, fraction, children == child
                )
            fractions[index] = 0
        frame = dataset.to_frame()
        assert_array_equal(self.model.apply(frame), leaves)
        expected = np.einsum("nr,noc->orc", fractions, tree.value)
        if self.classes is None:
            actual = self.model.predict(frame).reshape(len(leaves), -1).T[:, :, None]
        else:
            actual = self.model.predict_proba(frame)
            actual = actual if isinstance(actual, list) else [actual]
        for output, expected_item in zip(actual, expected, strict=True):
            assert_allclose(output, expected_item[:, : output.shape[1]], rtol=1e-9, atol=1e-12)


def apply_condition(condition, values):
    """Return each value's child or -1. `condition` is a dict or (threshold, is_reversed)."""
    if isinstance(condition, dict):
        return np.array([condition.get(value, -1) for value in values.tolist()])
    threshold, is_reversed = condition
    return np.where(np.isnan(values), -1, (values > threshold) ^ is_reversed)


class CartChecker(TreeChecker):
    @property
    def limits(self):
        return self.model.min_samples_leaf, self.model.min_weight_fraction_leaf * self.total_weight

    def must_stop(self, node, depth):
        min_impurity = self.model.min_impurity_split
        return super().must_stop(node, depth) or (
            min_impurity and oracle.compute_impurity(node) < min_impurity
        )

    def has_acceptable_split(self, node, depth):
        if (
            self.model.splitter == "random"
            or self.model.get_n_leaves() == self.model.max_leaf_nodes
        ):
            return False
        minimum = self.model.min_impurity_decrease * self.total_weight / node.weights.sum()
        if self.model.missing == "surrogate":
            if self.model.max_features is not None:  # The sampled features may all have zero gain.
                return False
            minimum = max(minimum, TIE_TOLERANCE * oracle.compute_impurity(node))
        return any(
            split.gain >= minimum or minimum == 0
            for column in self.find_candidate_features(node)
            for split in self.find_guaranteed_splits(node, column)[0]
        )

    def get_scored_mask(self, node, column):
        """Return the mask of the rows on which the gain of `column` is computed."""
        return ~np.isnan(node.X[:, column]) | self.learns_missing

    def find_candidate_features(self, node):
        """Return the features whose scored rows do not all have the same target."""
        targets = [node.y[self.get_scored_mask(node, column)] for column in range(node.X.shape[1])]
        return {column for column, y in enumerate(targets) if (y != y[:1]).any()}

    def find_guaranteed_splits(self, node, column):
        """Return the best splits that the engine must consider, and whether they are optimal."""
        is_scored = self.get_scored_mask(node, column)
        if not is_scored.any():
            return [], True
        scored = node.take(is_scored)
        search, is_exact = self.choose_search(scored, column)
        searcher = oracle if search == "one_vs_rest" else self.searcher
        splits = []
        for split in (
            searcher.find_best_splits(scored, column, search, *self.limits) if search else []
        ):
            sides = np.full(len(node.y), -1)
            sides[is_scored] = split.goes_left
            splits.append(
                oracle.Split(split.gain * scored.weights.sum() / node.weights.sum(), sides)
            )
        return splits[:1] if search == "thresholds" else splits, is_exact

    def choose_search(self, node, column):
        if node.kinds[column] != "category":
            return "thresholds", True
        if self.model.categorical_split == "one_vs_rest":
            return "one_vs_rest", True
        values = node.X[:, column]
        is_small = len(np.unique(values[~np.isnan(values)])) <= MAX_EXHAUSTIVE_CATEGORIES
        is_limited = self.limits != (1, 0) or (node.sizes < 1).any()
        is_single = node.y.shape[1] == 1
        if node.criterion == "absolute_error":
            return ("subsets", True) if is_small and is_single and not is_limited else (None, False)
        if not is_single or (self.classes and len(self.classes[0]) > 2):
            return ("subsets", True) if is_small else (None, False)
        if node.criterion == "poisson":
            groups = np.unique(values, return_inverse=True)[1]
            is_limited |= not np.bincount(groups, node.y[:, 0]).all()
        return "subsets" if is_small and not is_limited else "prefixes", not is_limited

    def check_condition(self, index, node):
        """A threshold is a midpoint, and a category subset lists only observed categories."""
        tree, column = self.tree, self.tree.feature[index]
        values, threshold = node.drop_missing(column).X[:, column], tree.threshold[index]
        if node.kinds[column] == "category":
            categories = set(self.read_branches(column, tree.branches_of(index)))
            assert tree.has_rest[index] == (self.model.categorical_split == "one_vs_rest")
            assert categories <= set(values)
            assert len(categories) == (1 if tree.has_rest[index] else len(set(values)))
        elif self.model.splitter == "best":
            low, high = (
                values[values <= threshold].max(),
                values[values > threshold].min(initial=np.inf),
            )
            assert is_close(threshold, (low + high) / 2)

    def check_split(self, index, node, children):
        self.check_condition(index, node)
        chosen, margin = self.tree.feature[index], TIE_TOLERANCE * oracle.compute_impurity(node)
        scored, sides = node.take(children >= 0), np.where(children < 0, -1, children == 0)
        gain = oracle.compute_gain(scored, (children[children >= 0] == 0).tolist(), *self.limits)
        assert gain is not None, f"node {index} violates a leaf size constraint"
        gain *= scored.weights.sum() / node.weights.sum()
        assert is_close(self.tree.gain[index], gain * node.weights.sum() / self.total_weight)
        assert self.tree.gain[index] >= self.model.min_impurity_decrease * (1 - TIE_TOLERANCE)
        assert gain > margin / 1000 or self.model.missing != "surrogate"
        if self.model.splitter == "random":
            return

        splits, _ = self.find_guaranteed_splits(node, chosen)
        assert all(gain >= split.gain - margin for split in splits), (
            f"node {index} has suboptimal {gain=}"
        )
        if node.kinds[chosen] != "category":
            assert list(sides) == list(splits[0].goes_left), (
                f"node {index} violates the tie-breaking rule"
            )
        if self.model.max_features is not None:
            return
        score = oracle.compute_score(node, oracle.Split(gain, sides.tolist()))
        for column in self.find_candidate_features(node) - {chosen}:
            splits, is_exact = self.find_guaranteed_splits(node, column)
            if splits and (is_exact or node.criterion != "gain_ratio"):
                other_score = min(oracle.compute_score(node, split) for split in splits)
                required_margin = margin / 10 if column < chosen else -margin
                assert score - other_score >= required_margin, (
                    f"feature {column} should win node {index}"
                )

    def check_surrogates(self, index, node, children):
        expected = array_oracle.find_surrogates(node, self.tree.feature[index], children)
        expected = self.surrogates[index] = expected[: self.model.max_surrogates]
        actual = self.tree.surrogates_of(index)
        assert actual["feature"].tolist() == [each.column for each in expected], index
        for record, expected_item in zip(actual, expected, strict=True):
            assert is_close(record["agreement"], expected_item.agreement)
            assert is_close(record["adjusted"], expected_item.adjusted)
            if isinstance(expected_item.condition, dict):
                branches = self.tree.branches[record["first_branch"] :][: record["n_branches"]]
                assert (
                    self.read_branches(expected_item.column, branches) == expected_item.condition
                ), index
            else:
                assert is_close(record["threshold"], expected_item.condition[0]), index
                assert record["is_reversed"] == expected_item.condition[1]
            self.importances[expected_item.column] += self.tree.gain[index] * expected_item.adjusted

    def find_majority_child(self, index, node):
        """Return the child with more weight among the non-missing rows; the first on a tie."""
        children = self.route(index, node.X)
        left, right = (node.weights[children == child].sum() for child in (0, 1))
        return right > left * (1 + TIE_TOLERANCE)


class ID3Checker(TreeChecker):
    @property
    def n_categories(self):
        features = self.model.schema_.features
        return [2 if each.kind == "boolean" else len(each.levels) for each in features]

    def choose_split(self, node):
        return multiway_oracle.choose_id3(node, self.n_categories, self.model)

    def has_acceptable_split(self, node, depth):
        return self.choose_split(node) is not None

    def check_split(self, index, node, children):
        tree, expected = self.tree, self.choose_split(node)
        assert expected is not None, f"node {index} should be a leaf"
        assert tree.feature[index] == expected.column, index
        assert_array_equal(children, expected.children)
        assert is_close(tree.gain[index], expected.gain * node.weights.sum() / self.total_weight)
        if expected.threshold is not None:
            assert tree.n_children[index] == 2
            assert is_close(tree.threshold[index], expected.threshold)
        else:
            assert (
                tree.n_children[index]
                == self.n_categories[expected.column] + tree.saw_missing[index]
            )


class C45Checker(ID3Checker):
    def choose_split(self, node):
        minimum = self.model.min_samples_leaf
        return multiway_oracle.choose_c45(node, self.n_categories, self.problem, minimum)

    def has_acceptable_split(self, node, depth):
        """Even unpruned, C4.5 may collapse a subtree that saves no training error."""
        return self.count_errors(node, depth) < self.count_leaf_errors(node) - 0.001

    def count_leaf_errors(self, node):
        return np.mean([node.weights.sum() - np.bincount(y, node.weights).max() for y in node.y.T])

    def count_errors(self, node, depth):
        candidate = None if self.must_stop(node, depth) else self.choose_split(node)
        if candidate is None:
            return self.count_leaf_errors(node)
        branches = node.partition(candidate.children, candidate.children.max() + 1)
        return sum(self.count_errors(branch, depth + 1) for branch in branches if len(branch.y))
