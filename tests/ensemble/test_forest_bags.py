"""Bootstrap sampling, warm starts and out-of-bag estimates of forests."""

import copy
import pickle
import warnings
from dataclasses import replace

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.datasets import make_classification
from sklearn.metrics import mean_absolute_error

from tests.support.datasets import make_problem
from tests.support.estimators import (
    FOREST_CLASSIFIERS,
    assert_identical,
    assert_same_splits,
    make_forest,
    make_noisy_dataset,
)
from tests.support.out_of_bag_oracle import (
    assert_oob_matches_oracle,
    get_oob_predictions,
    ignore_missing_oob_scores,
)
from treefast import (
    BaggingRegressor,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    load,
    save,
)
from treefast.ensemble import out_of_bag

pytestmark = ignore_missing_oob_scores

COLUMNS = ["real", ("number", 6), ("category", 20), "real"]


@pytest.mark.parametrize(
    ("max_samples", "n_drawn"),
    [(None, 200), (50, 50), (0.3, 60), (1e-9, 1), (1.5, 300), (500, 500)],
)
def test_max_samples_sets_the_size_of_a_bag(forest, max_samples, n_drawn):
    model = forest(bootstrap=True, max_samples=max_samples).fit(*make_noisy_dataset())
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert len(rows) == member.tree_.weighted_n_node_samples[0] == n_drawn
        assert len(set(rows)) == member.tree_.n_node_samples[0]


@pytest.mark.slow
def test_rows_are_drawn_by_weight_but_heavy_rows_are_still_out_of_bag(forest):
    X, y = make_noisy_dataset(30)
    weights = np.tile([0, 1, 4], 10)
    bags = (
        forest(n_estimators=400, max_depth=1, bootstrap=True).fit(X, y, weights).estimators_samples_
    )
    counts = np.array([np.bincount(rows, minlength=30) for rows in bags])
    assert not counts[:, weights == 0].any()
    # The reference weight is (1 + 4 * 4) / (1 + 4).
    assert_allclose(counts[:, weights == 1].mean(axis=0), 1 / 3.4, atol=0.12)
    assert_allclose(counts[:, weights == 4].mean(axis=0), 1, atol=0.2)
    assert (counts[:, weights == 4] == 0).mean() == pytest.approx(1 / np.e, abs=0.04)


def test_without_a_bootstrap_every_tree_sees_every_row(forest):
    X, y = make_noisy_dataset()
    assert_array_equal(forest(bootstrap=False).fit(X, y).estimators_samples_, [range(200)] * 4)
    for parameters in {"oob_score": True}, {"max_samples": 0.5}:
        with pytest.raises(ValueError, match="bootstrap"):
            forest(bootstrap=False, **parameters).fit(X, y)


@pytest.mark.parametrize("options", [{"voting": "hard"}, {"class_weight": {0: 9}}], ids=str)
@pytest.mark.parametrize("classifier", FOREST_CLASSIFIERS)
def test_the_score_follows_the_voting_and_ignores_class_weights(classifier, options):
    problem = make_problem("gini", 0, 300, COLUMNS, n_classes=3)
    model = problem.fit(classifier, bootstrap=True, oob_score=True, max_depth=4, **options)
    assert_oob_matches_oracle(model, problem)


def test_out_of_bag_estimates_of_two_equal_outputs_are_those_of_one(forest):
    problem = make_problem("gini", 0, 300, COLUMNS, n_classes=3)
    options = {"bootstrap": True, "oob_score": True, "max_depth": 3}
    one = problem.fit(forest, **options)
    two = replace(problem, y=problem.y.repeat(2, axis=1)).fit(forest, **options)
    assert_allclose(get_oob_predictions(two), np.stack([get_oob_predictions(one)] * 2, axis=-1))
    assert_allclose(two.oob_errors_, one.oob_errors_)
    assert two.oob_score_ == pytest.approx(one.oob_score_)


def test_a_metric_gets_the_scored_rows_and_any_weights_that_it_takes(forest):
    X, y = make_noisy_dataset()
    y, weights = y + 10, np.linspace(1, 9, len(y))
    model = forest(bootstrap=True, oob_score=mean_absolute_error).fit(X, y, weights)
    values = get_oob_predictions(model).reshape(len(y), -1)
    rows = ~np.isnan(values[:, 0])
    predicted = values[rows].argmax(axis=1) + 10 if is_classifier(model) else values[rows, 0]
    assert model.oob_score_ == pytest.approx(
        np.average(abs(y[rows] - predicted), weights=weights[rows])
    )
    model.set_params(oob_score=lambda y, predicted: len(y)).fit(X, y, weights)
    assert model.oob_score_ == rows.sum()


@pytest.mark.parametrize("classifier", FOREST_CLASSIFIERS)
def test_rare_rows_get_estimates_when_each_bag_is_balanced(classifier):
    X, _ = make_noisy_dataset(1000)
    y = X[:, 0] > np.quantile(X[:, 0], 0.99)
    model = classifier(
        n_estimators=25, bootstrap=True, oob_score=True, class_weight="balanced_subsample"
    )
    positive = model.fit(X, y).oob_decision_function_[:, 1]
    assert np.isfinite(positive).all()
    assert positive[y].mean() > 10 * positive[~y].mean()


def test_the_score_is_close_to_the_held_out_one(forest):
    X, y = make_noisy_dataset(6000)
    model = forest(n_estimators=30, bootstrap=True, oob_score=True).fit(X[:2000], y[:2000])
    assert model.oob_score_ == pytest.approx(model.score(X[2000:], y[2000:]), abs=0.04)
    assert model.oob_errors_[-1] < model.oob_errors_[0]
    assert not hasattr(model.set_params(oob_score=False).fit(X[:50], y[:50]), "oob_score_")


def test_a_bag_may_miss_every_positive_count():
    model = make_forest("poisson", n_estimators=20).fit(np.arange(9.0)[:, None], [0] * 8 + [3])
    # No Poisson split may leave a side all zero, so each tree predicts its bag's mean.
    means = [3 * np.mean(rows == 8) for rows in model.estimators_samples_]
    assert min(means) == 0
    assert model.predict([[8]])[0] == pytest.approx(np.mean(means))


def test_warm_start_equals_a_single_fit(forest):
    problem = make_problem(
        "gini", 0, 300, COLUMNS, missing_fraction=0.1, weights="zero", n_classes=3
    )
    options = {"bootstrap": True, "oob_score": True}
    expected = problem.fit(forest, n_estimators=7, **options)
    model = problem.fit(forest, n_estimators=3, warm_start=True, **options)
    first = model[0]
    model.set_params(n_estimators=7).fit(problem.to_frame(), problem.y, problem.weights)
    assert model[0] is first
    assert_identical(model, expected)
    assert_array_equal(model.oob_errors_, expected.oob_errors_)
    assert_array_equal(get_oob_predictions(model), get_oob_predictions(expected))


def test_warm_start_needs_more_trees(forest):
    X, y = make_noisy_dataset()
    model = forest(warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="n_estimators"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="n_estimators"):
        model.set_params(n_estimators=2).fit(X, y)
    assert len(model) == 4


@pytest.mark.parametrize("classifier", FOREST_CLASSIFIERS)
def test_warm_start_on_other_rows_keeps_the_categories_and_classes(classifier):
    X, y = [["a"], ["b"], ["c"]], ["x", "y", "z"]
    model = classifier(warm_start=True, bootstrap=False).fit(X, y)
    model.set_params(n_estimators=8).fit(X[1:], y[1:])
    assert_array_equal(model.predict_proba(X[1:]), np.eye(3)[1:])
    with pytest.raises(ValueError, match="new classes"):
        model.set_params(n_estimators=9).fit(X, ["x", "y", "new"])


def test_integer_weights_equal_repeated_rows_without_category_penalty(forest):
    """category_penalty counts rows, so that it does not depend on the scale of the weights."""
    columns = ["real", ("number", 5), ("category", 5), ("category", 30)]
    problem = make_problem(
        "gini", 0, 300, columns, missing_fraction=0.1, weights="zero", n_classes=3
    )
    assert_same_splits(
        *(
            each.fit(forest, bootstrap=False, category_penalty=0)
            for each in (problem, problem.repeat_by_weight())
        )
    )


def test_maximum_weights_do_not_overflow_in_a_bag():
    X, y, weights = [[0], [1], [2]], [0, 1, 2], np.array([1e308, 1e307, 1e307])
    huge, plain = (
        make_forest("gini", n_estimators=20).fit(X, y, each) for each in (weights, weights / 1e307)
    )
    assert_allclose(huge.predict_proba(X), plain.predict_proba(X))


def test_another_seed_gives_another_forest(forest):
    X, y = make_noisy_dataset()
    leaves = (forest(random_state=seed).fit(X, y).apply(X) for seed in (0, 1))
    assert not np.array_equal(*leaves)


def test_low_weights_reduce_the_effect_of_noisy_rows_on_fully_grown_trees():
    rng = np.random.default_rng(0)
    X, X_test = rng.random((600, 1)), rng.random((500, 1))
    noise = np.tile([0.1, 1], 300)
    y = X[:, 0] + noise * rng.normal(size=600)
    errors = [
        np.std(forest(30, random_state=0).fit(X, y, noise**-2).predict(X_test) - X_test[:, 0])
        for forest in (RandomForestRegressor, sklearn.ensemble.RandomForestRegressor)
    ]
    unweighted = RandomForestRegressor(30, random_state=0).fit(X, y).predict(X_test)
    assert errors[0] < 1.5 * errors[1] < np.std(unweighted - X_test[:, 0]) / 2


def test_balanced_class_weights_give_the_recall_of_scikit_learn():
    X, y = make_classification(8000, 10, n_informative=5, weights=[0.97], random_state=0)
    positives = X[2000:][y[2000:] == 1]

    def compute_recall(forest, seed):
        model = forest(30, class_weight="balanced", random_state=seed).fit(X[:2000], y[:2000])
        return model.predict(positives).mean()

    recall, expected = (
        np.mean([compute_recall(forest, seed) for seed in range(4)])
        for forest in (RandomForestClassifier, sklearn.ensemble.RandomForestClassifier)
    )
    assert recall > 0.85 * expected


def test_one_huge_weight_leaves_a_tenth_of_the_rows_in_a_bag():
    X, y = make_noisy_dataset(1000)
    model = RandomForestRegressor(2).fit(X, y, np.append(1e12, np.ones(999)))
    assert [len(rows) for rows in model.estimators_samples_] == [101, 101]


@pytest.mark.parametrize("ensemble", [RandomForestRegressor, BaggingRegressor])
def test_rows_that_are_never_out_of_bag_give_a_warning(ensemble):
    X, y = make_noisy_dataset()
    with pytest.warns(UserWarning, match="Some inputs do not have OOB scores") as caught:
        model = ensemble(n_estimators=2, oob_score=True).fit(X, y)
    row_count = len(set.intersection(*map(set, model.estimators_samples_)))
    assert np.isnan(model.oob_prediction_).sum() == row_count
    assert f" {row_count} of 200 rows" in str(caught[0].message)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        model.set_params(n_estimators=40, random_state=0).fit(X, y)


@pytest.mark.parametrize("is_forest", [True, False])
def test_earlier_members_keep_their_parameters_in_a_warm_start(is_forest, tmp_path):
    X, y = make_noisy_dataset()
    constraints, prefix = [1, 0, 0, 0], "" if is_forest else "estimator__"
    model = RandomForestRegressor() if is_forest else BaggingRegressor(DecisionTreeRegressor())
    first = {"max_depth": 1, "monotonic_cst": constraints, "criterion": "absolute_error"}
    model.set_params(n_estimators=1, warm_start=True, **{prefix + k: v for k, v in first.items()})
    expected = model.fit(X, y)[0].predict(X)
    constraints[0] = 0
    model.set_params(**{f"{prefix}max_depth": 3, f"{prefix}criterion": "squared_error"})
    save(model.set_params(n_estimators=2, category_penalty=2).fit(X, y), tmp_path / "model")
    for each in model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert [
            (tree.max_depth, tree.criterion, tree.monotonic_cst[0], tree.category_penalty)
            for tree in each
        ] == [(1, "absolute_error", 1, 1), (3, "squared_error", 0, 2)]
        assert_array_equal(each[0].predict(X), expected)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_out_of_bag_estimates_do_not_depend_on_the_blocks(monkeypatch, n_jobs):
    random = np.random.default_rng(0)
    X, y, weights = random.random((8001, 1)), random.random(8001), random.integers(1, 4, 8001)
    model = RandomForestRegressor(25, max_depth=2, oob_score=True, random_state=0, n_jobs=n_jobs)
    expected = copy.copy(model.fit(X, y, weights))
    monkeypatch.setattr(out_of_bag, "BLOCK_ROWS", 4000)
    monkeypatch.setattr(out_of_bag, "BATCH_MEMBERS", 7)
    model.fit(X, y, weights)
    assert_array_equal(model.oob_prediction_, expected.oob_prediction_)
    assert_allclose(model.oob_errors_, expected.oob_errors_, rtol=1e-12)
