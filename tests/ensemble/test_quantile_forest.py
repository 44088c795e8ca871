"""The quantile forest, against NumPy's quantiles of the training targets in each row's leaves."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import treefast as tf
from tests.ensemble.boosting.boosters import make_mixed_data, make_numeric_data
from treefast import RandomForestQuantileRegressor
from treefast.ensemble import quantile_forest
from treefast.ensemble._leaf_samples import LeafSamples
from treefast.exceptions import UnsupportedModelError

X, Y, WEIGHTS = make_numeric_data(n_rows=200)
X_TEST = make_numeric_data(n_rows=30, seed=1)[0]
QUANTILES = [0.5, 0, 1, 0.05, 0.25, 0.2501, 0.25, 0.875]
TARGETS = {
    "continuous": Y,
    "tied": np.round(Y).clip(0),
    "skewed": np.exp(10 * Y),
    "constant": np.full(200, 0.1),
    "tiny": 1e-310 * Y,
}


def make_forest(n_estimators=7, **options):
    settings = {"max_samples_leaf": None, "min_samples_leaf": 5, "random_state": 0}
    return RandomForestQuantileRegressor(n_estimators, **settings | options)


def find_leaf_rows(forest, X_train, X_test):
    """Return the bag's rows, with repeats, in the leaf of each test row in each tree."""
    training_leaves, bags = forest.apply(X_train), forest.estimators_samples_
    return [
        [bag[training_leaves[bag, tree] == leaves[tree]] for tree, bag in enumerate(bags)]
        for leaves in forest.apply(X_test)
    ]


@pytest.mark.parametrize("y", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles_are_those_of_the_pooled_leaves(y, interpolation):
    forest = make_forest().fit(X, y)
    expected = [
        np.quantile(y[np.concatenate(rows)], QUANTILES, method=interpolation)
        for rows in find_leaf_rows(forest, X, X_TEST)
    ]
    assert_allclose(forest.predict(X_TEST, QUANTILES, interpolation), expected, 1e-10, 1e-320)


def test_raw_frames_and_several_outputs():
    frame, y = make_mixed_data(n_rows=200)[:2]
    y = np.c_[y, -(np.asarray(y) ** 2)]
    forest = make_forest(max_depth=2).fit(frame, y)
    expected = [
        np.quantile(y[np.concatenate(rows)], QUANTILES, axis=0).T
        for rows in find_leaf_rows(forest, frame, frame[:20])
    ]
    assert_allclose(forest.predict(frame[:20], QUANTILES), expected)
    assert forest.predict(frame[:1]).shape == forest.predict(frame[:1], "mean").shape == (1, 2)


def test_by_default_each_tree_contributes_one_target():
    forest = RandomForestQuantileRegressor(20, random_state=0).fit(X, Y)
    expected = np.quantile([tree.predict(X_TEST) for tree in forest], QUANTILES, axis=0).T
    assert_allclose(forest.predict(X_TEST, np.array(QUANTILES)), expected)
    assert_allclose(forest.predict(X_TEST), expected[:, 0], strict=True)


@pytest.mark.parametrize(("max_samples_leaf", "limit"), [(1, 1), (8, 8), (0.03, 6)])
def test_a_leaf_keeps_at_most_max_samples_leaf_of_its_rows(max_samples_leaf, limit):
    forest = make_forest(1, max_samples_leaf=max_samples_leaf, bootstrap=False).fit(X, Y)
    kept = forest.predict(X_TEST, np.linspace(0, 1, 50), "lower")
    for values, (rows,) in zip(kept, find_leaf_rows(forest, X, X_TEST), strict=True):
        assert set(values) <= set(Y[rows])
        assert len(set(values)) == min(limit, len(rows))


@pytest.mark.parametrize("max_samples_leaf", [1, 3, None])
@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
def test_weights_determine_the_distribution_in_a_leaf(max_samples_leaf, scale):
    forest = make_forest(200, max_samples_leaf=max_samples_leaf, bootstrap=False)
    forest.fit([[0]] * 4, [10, 20, 30, 40], scale * np.array([1, 0, 8, 1]))
    assert forest.predict([[0]], [0.02, 0.2, 0.8, 0.98]).tolist() == [[10, 30, 30, 40]]


@pytest.mark.parametrize("weighted_leaves", [False, True])
def test_integer_weights_equal_repeated_rows(weighted_leaves):
    weights = np.random.default_rng(0).integers(4, size=200)
    forest = make_forest(1, bootstrap=False, min_samples_leaf=1, max_depth=2)
    options = {"quantiles": QUANTILES, "weighted_leaves": weighted_leaves}
    expected = forest.fit(X.repeat(weights, 0), Y.repeat(weights)).predict(X_TEST, **options)
    assert_allclose(forest.fit(X, Y, weights).predict(X_TEST, **options), expected)


def test_weighted_leaves_count_equally():
    forest = make_forest(3, max_features=1, max_depth=4).fit(X, Y)
    actual = forest.predict(X_TEST, QUANTILES, "lower", weighted_leaves=True)
    for values, leaves in zip(actual, find_leaf_rows(forest, X, X_TEST), strict=True):
        weights = np.concatenate([np.full(len(rows), 1 / len(rows)) for rows in leaves])
        levels = np.multiply(QUANTILES, 1 - weights.min() / 3) + 1e-12
        y = Y[np.concatenate(leaves)]
        assert_array_equal(values, np.quantile(y, levels, weights=weights, method="inverted_cdf"))


def test_the_mean_is_that_of_the_random_forest():
    options = {"min_samples_leaf": 5, "oob_score": True, "random_state": 0}
    forest = make_forest(40, **options).fit(X, Y, WEIGHTS)
    expected = tf.RandomForestRegressor(40, **options).fit(X, Y, WEIGHTS)
    assert_array_equal(forest.predict(X_TEST, "mean"), expected.predict(X_TEST))
    assert_array_equal(forest.predict(X, "mean", oob_score=True), expected.oob_prediction_)
    assert forest.score(X, Y, quantiles="mean") == expected.score(X, Y)


def test_out_of_bag_quantiles_omit_the_trees_of_the_row(monkeypatch):
    monkeypatch.setattr(quantile_forest, "LEAVES_PER_THREAD", 100)
    monkeypatch.setattr(quantile_forest, "MIN_SORTED_ROWS", 1)
    forest = make_forest(3).fit(X, Y)
    expected = np.full((200, 2), np.nan)
    for row, leaves in enumerate(find_leaf_rows(forest, X, X)):
        if kept := [rows for rows in leaves if row not in rows]:
            expected[row] = np.quantile(Y[np.concatenate(kept)], [0.1, 0.9])
    assert np.isnan(expected).any()
    assert_allclose(forest.predict(X, [0.1, 0.9], oob_score=True), expected)
    with pytest.raises(ValueError, match="the 200 training rows, got bootstrap=True and 30 rows"):
        forest.predict(X_TEST, oob_score=True)


def test_threads_blocks_and_sparse_input_give_the_same_bits(monkeypatch):
    X, y, weights = make_numeric_data(n_rows=3000)
    expected = make_forest(30, max_depth=6, max_samples_leaf=4, n_jobs=1).fit(X, y, weights)
    expected = expected.predict(X, QUANTILES)
    monkeypatch.setattr(quantile_forest, "LEAVES_PER_THREAD", 20_000)
    forest = make_forest(30, max_depth=6, max_samples_leaf=4, n_jobs=2)
    forest.fit(csr_array(X), y, weights)
    assert_array_equal(forest.predict(csr_array(X), QUANTILES), expected)


def test_a_warm_start_pools_the_targets_of_every_fit():
    y = np.arange(3.0)
    forest = make_forest(1, bootstrap=False, warm_start=True).fit([[0]] * 3, y)
    y += 10  # The first tree must have its own copy.
    forest.set_params(n_estimators=2).fit([[0]] * 2, y[:2])
    assert forest.predict([[0]], np.linspace(0, 1, 5)).tolist() == [[0, 1, 2, 10, 11]]


@pytest.mark.parametrize("quantiles", [-0.1, 95, np.nan, [], [0.5, "mean"], "median", [[0.5]]])
def test_invalid_quantiles_are_rejected(quantiles):
    with pytest.raises(ValueError, match="'default_quantiles' parameter"):
        make_forest(default_quantiles=quantiles).fit(X, Y)
    with pytest.raises(ValueError, match="'quantiles' parameter"):
        make_forest(1).fit(X, Y).predict(X, quantiles)


def test_monotonic_constraints_are_rejected():
    with pytest.raises(ValueError, match=r"monotonic_cst.*only the mean"):
        make_forest(monotonic_cst=[1, 0, 0, 0]).fit(X, Y)


@pytest.mark.parametrize("function", [tf.to_sql, tf.to_onnx, tf.to_sklearn, tf.shap_values])
def test_sums_over_trees_are_refused_for_quantiles(function):
    arguments = [X] if function is tf.shap_values else []
    with pytest.raises(UnsupportedModelError, match="default_quantiles='mean'"):
        function(make_forest().fit(X, Y), *arguments)


def test_the_mean_can_be_exported():
    forest = make_forest(default_quantiles="mean").fit(X, Y)
    assert_allclose(tf.to_sklearn(forest).predict(X_TEST), forest.predict(X_TEST))


def test_stored_trees_share_one_copy_of_the_targets(tmp_path):
    forest = make_forest().fit(X, Y, WEIGHTS)
    tf.save(forest, tmp_path / "forest")
    for loaded in tf.load(tmp_path / "forest"), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(loaded.predict(X, QUANTILES), forest.predict(X, QUANTILES))
        assert len({id(tree.leaf_samples_.targets) for tree in loaded}) == 1


@pytest.mark.parametrize(
    ("starts", "rows", "n_weights"),
    [([0, 1], [2], 2), ([0, 1], [-1], 2), ([0, 2], [0], 2), ([1, 0], [0], 2), ([0, 1], [0], 1)],
)
def test_corrupt_leaf_samples_are_rejected(starts, rows, n_weights):
    with pytest.raises(ValueError, match="must"):
        LeafSamples(np.int32(starts), np.int32(rows), np.zeros((2, 1)), np.ones(n_weights))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 0, -1])
def test_invalid_targets_and_weights_in_a_pickle_do_not_crash(value):
    forest = make_forest().fit(X, Y)
    invalid = np.where(np.arange(200) % 3, value, 1.0)
    for tree in forest:
        samples = tree.leaf_samples_
        tree.leaf_samples_ = LeafSamples(samples.starts, samples.rows, invalid[:, None], invalid)
    predictions = forest.predict(X, QUANTILES, "lower")
    assert np.isin(np.nan_to_num(predictions), np.nan_to_num(invalid)).all()
