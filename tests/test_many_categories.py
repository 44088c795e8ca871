"""Features with many categories: noise is ignored, and signal is used in full."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import treefast as tf

SMALL = {"n_estimators": 30, "random_state": 0}
REGRESSORS = {
    "tree": tf.DecisionTreeRegressor(),
    "absolute_error": tf.DecisionTreeRegressor(criterion="absolute_error"),
    "poisson": tf.DecisionTreeRegressor(criterion="poisson"),
    "surrogate": tf.DecisionTreeRegressor(missing="surrogate"),
    "fractional": tf.DecisionTreeRegressor(missing="fractional"),
    "forest": tf.RandomForestRegressor(**SMALL),
    "extra_trees": tf.ExtraTreesRegressor(**SMALL),
    "bagging": tf.BaggingRegressor(random_state=0),
    "adaboost": tf.AdaBoostRegressor(**SMALL),
    "exact_booster": tf.GradientBoostingRegressor(),
    "histogram_booster": tf.HistGradientBoostingRegressor(),
}
CLASSIFIERS = {
    "gini": tf.DecisionTreeClassifier(),
    "entropy": tf.DecisionTreeClassifier(criterion="entropy"),
    "gain_ratio": tf.DecisionTreeClassifier(criterion="gain_ratio"),
    "one_vs_rest": tf.DecisionTreeClassifier(categorical_split="one_vs_rest"),
    "forest": tf.RandomForestClassifier(**SMALL),
    "extra_trees": tf.ExtraTreesClassifier(**SMALL),
    "bagging": tf.BaggingClassifier(random_state=0),
    "bagged_c45": tf.BaggingClassifier(tf.C45Classifier(), random_state=0),
    "adaboost": tf.AdaBoostClassifier(tf.DecisionTreeClassifier(max_depth=20), **SMALL),
    "exact_booster": tf.GradientBoostingClassifier(n_estimators=10),
    "histogram_booster": tf.HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=5),
}


def format_categories(codes):
    return np.char.add("c", codes.astype(str))


def compute_rmse(model, X, y, train_count):
    predicted = clone(model).fit(X[:train_count], y[:train_count]).predict(X[train_count:])
    return np.sqrt(np.mean((predicted - y[train_count:]) ** 2))


@pytest.mark.parametrize(("category_count", "class_count"), [(13, 13), (200, 20)])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_categories_that_determine_the_class_are_learned(name, category_count, class_count):
    codes = np.tile(np.arange(category_count), 10)
    X, y = {"c": format_categories(codes)}, codes % class_count
    assert clone(CLASSIFIERS[name]).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("name", ["gini", "forest", "extra_trees", "bagging"])
def test_many_classes_are_learned_beside_noise_features(name):
    random = np.random.default_rng(7)
    codes = np.tile(np.arange(200), 20)
    X = pd.DataFrame(random.normal(size=(4000, 4)), columns=list("abcd"))
    X["category"], y = format_categories(codes), codes % 20
    assert clone(CLASSIFIERS[name]).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("name", REGRESSORS)
def test_categories_of_four_rows_that_set_the_target_are_used(name):
    random = np.random.default_rng(0)
    codes = np.tile(np.arange(500), 8)
    y = 10 + random.normal(size=500)[codes] + 0.3 * random.normal(size=4000)
    X = pd.DataFrame({"c": format_categories(codes), "x": random.normal(size=4000)})
    # The best possible is 0.335, one training row of the category gives 0.42, and the mean 1.04.
    assert compute_rmse(REGRESSORS[name], X, y, 2000) < 0.44


@pytest.mark.slow
@pytest.mark.parametrize("has_few_values", [False, True])
@pytest.mark.parametrize("category_count", [100, 1000, 10**9])
@pytest.mark.parametrize("name", REGRESSORS)
def test_noise_categories_barely_raise_the_error(name, category_count, has_few_values):
    random = np.random.default_rng(1)
    values = random.integers(3, size=(5000, 3)) if has_few_values else random.random((5000, 3))
    y = 10 + values.sum(axis=1) + random.normal(size=5000) / 2
    X = pd.DataFrame(values, columns=list("abc"))
    noisy = X.assign(id=format_categories(random.integers(category_count, size=5000)))
    model = REGRESSORS[name]
    assert compute_rmse(model, noisy, y, 1500) < 1.04 * compute_rmse(model, X, y, 1500)


@pytest.mark.parametrize(
    "parameters", [{}, {"max_depth": 5}, {"pruning": "cv"}, {"class_weight": {0: 9}}], ids=str
)
def test_an_identifier_does_not_change_a_tree(parameters):
    random = np.random.default_rng(2)
    X = pd.DataFrame(random.normal(size=(1500, 4)), columns=list("abcd"))
    y = 1 * (X.sum(axis=1) + random.normal(size=1500) > 0)
    with_id = X.assign(id=format_categories(np.arange(1500)))
    model = tf.DecisionTreeClassifier(**parameters)
    expected = clone(model).fit(X[:1000], y[:1000]).predict(X[1000:])
    assert np.array_equal(model.fit(with_id[:1000], y[:1000]).predict(with_id[1000:]), expected)
    exact = model.set_params(category_penalty=0, pruning=None).fit(with_id, y)
    assert exact.feature_importances_[-1] == 1


def test_a_few_duplicated_identifiers_are_treated_as_noise():
    random = np.random.default_rng(3)
    X = pd.DataFrame({"x": random.normal(size=2000), "id": format_categories(np.arange(2000))})
    y = (X["x"] + random.normal(size=2000) > 0).to_numpy()
    rows = np.r_[np.arange(2000), np.arange(20)]
    model = tf.DecisionTreeClassifier(max_depth=3).fit(X.iloc[rows], y[rows])
    assert model.feature_importances_[1] < 0.01


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_the_stored_gain_is_the_true_decrease_in_impurity(criterion):
    random = np.random.default_rng(4)
    codes = random.integers(40, size=400)
    y = random.poisson(3 * random.random(40)[codes] * (codes > 8))
    model = tf.DecisionTreeRegressor(criterion=criterion, max_depth=1)
    tree = model.fit({"c": format_categories(codes)}, y).tree_
    losses = tree.impurity * tree.weighted_n_node_samples / 400
    assert tree.gain[0] == pytest.approx(losses[0] - losses[1] - losses[2])
    assert tree.gain[0] > 0


def test_the_split_is_the_best_prefix_by_shrunk_mean():
    """The formulas of docs/mathematics.md, on categories of 1 to 30 rows."""
    random = np.random.default_rng(5)
    counts = np.arange(1, 31)
    codes = np.repeat(np.arange(30), counts)
    y = np.exp(random.normal(size=30)[codes]) + 2 * random.normal(size=len(codes))
    residuals, row_count, repeated = y - y.mean(), len(y), counts[1:]
    sums = np.bincount(codes, residuals)
    total, between = (residuals**2).sum(), sums**2 / counts
    between_freedom, within_freedom = (1 - repeated / row_count).sum(), (repeated - 1).sum() + 2
    noise = 1.75 * (total - between.sum() + 2 * total / (row_count - 1)) / within_freedom
    margin = np.sqrt(2 * between_freedom * (1 + between_freedom / within_freedom))
    squared_fractions = ((counts / row_count) ** 2).sum()
    coefficient = (repeated * (1 - 2 * repeated / row_count + squared_fractions)).sum()
    ratio = (between[1:].sum() / noise - between_freedom - margin) / coefficient
    assert ratio > 0
    removed = 1 / (1 + counts * ratio)
    shrunk = (1 - removed) * sums + removed * counts * (removed @ sums) / (removed @ counts)
    order = np.argsort(shrunk / counts)
    left_sums, left_counts = shrunk[order].cumsum()[:-1], counts[order].cumsum()[:-1]
    left_count = np.argmax(left_sums**2 / (left_counts * (row_count - left_counts))) + 1

    X, categories = {"c": format_categories(codes)}, {"c": format_categories(np.arange(30))}
    model = tf.DecisionTreeRegressor(max_depth=1)
    leaves = model.fit(X, y).apply(categories)
    assert set(np.flatnonzero(leaves == leaves[order[0]])) == set(order[:left_count])
    assert not np.array_equal(
        model.set_params(category_penalty=0).fit(X, y).apply(categories), leaves
    )


def test_a_forest_treats_a_declared_but_unused_category_as_missing():
    random = np.random.default_rng(6)
    codes = 2 * random.integers(15, size=300)
    X = pd.DataFrame({"c": pd.Categorical(codes, range(30)), "x": random.normal(size=300)})
    model = tf.RandomForestRegressor(**SMALL).fit(X, codes / 30 + random.normal(size=300))
    assert np.array_equal(model.predict(X.assign(c=15)), model.predict(X.assign(c=None)))
