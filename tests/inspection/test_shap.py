"""SHAP values are the Shapley values of the model's own predictions."""

import gc
import hashlib
import pickle
import weakref
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import treefast as tf
from tests.support.datasets import make_problem
from tests.support.estimators import (
    ESTIMATORS,
    FORESTS,
    MISSING_MODES,
    get_estimator_name,
    make_noisy_dataset,
    predict_outputs,
)
from tests.support.process_cases import assert_interrupted
from tests.support.shap_oracle import compute_brute_force_shap, make_chain_tree, make_random_tree
from tests.support.subprocess_runner import run_python
from treefast import shap_values
from treefast.ensemble.additive_model import as_additive_model
from treefast.exceptions import UnsupportedModelError
from treefast.inspection import shap as shap_module

COLUMNS = ["real", ("number", 4), ("category", 14), ("ordered", 5), ("boolean", 2)]
BOOSTERS = [
    partial(tf.GradientBoostingClassifier, n_estimators=3, subsample=0.8, random_state=0),
    partial(tf.GradientBoostingRegressor, n_estimators=3, loss="absolute_error"),
    partial(tf.HistGradientBoostingClassifier, max_iter=3, min_samples_leaf=5),
    partial(tf.HistGradientBoostingRegressor, max_iter=3, min_samples_leaf=5),
]
MODELS = {get_estimator_name(each): each for each in ESTIMATORS + FORESTS}
MODELS |= {each.func.__name__: each for each in BOOSTERS}
MODELS |= {
    "votes": partial(tf.RandomForestClassifier, 3, max_depth=4, voting="hard", random_state=0),
    "bagged C4.5": partial(tf.BaggingClassifier, tf.C45Classifier(), 3, random_state=0),
    "subspaces": partial(tf.BaggingRegressor, n_estimators=3, max_features=3, random_state=0),
}


def predict_scores(model, X):
    return (
        model._raw_predict(X).squeeze() if hasattr(model, "stages_") else predict_outputs(model, X)
    )


def assert_additive(result, scores, tolerance=1e-12):
    totals = result.base_values + result.values.sum(axis=1)
    assert totals.shape == scores.shape
    assert_allclose(totals, scores, rtol=0, atol=tolerance)


def assert_exact(model, X):
    result = shap_values(model, X)
    assert_additive(result, predict_scores(model, X))
    expected = compute_brute_force_shap(as_additive_model(model, "The test"), result.data)
    assert_allclose(result.values, expected.reshape(result.values.shape), rtol=0, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("name", MODELS)
def test_every_model_matches_brute_force(name, n_classes):
    problem = make_problem(
        "gini",
        n_classes,
        90,
        COLUMNS,
        missing_fraction=0.1,
        weights="fractional",
        n_classes=n_classes,
    )
    model = MODELS[name]().fit(problem.to_frame(), problem.y[:, 0], problem.weights)
    X = problem.make_prediction_set(70, 0.15).to_frame()
    X["x2"] = X["x2"].cat.rename_categories({3: 99})
    assert_exact(model, X[:10])
    assert_additive(shap_values(model, X), predict_scores(model, X))


@pytest.mark.slow
@pytest.mark.parametrize(
    "categories", [[0, 1, 2, 3, 4], [0, 1, 2, 500, 70_000]], ids=["few", "sparse"]
)
@pytest.mark.parametrize("missing", MISSING_MODES)
@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_splits_matches_brute_force(seed, missing, categories):
    rng = np.random.default_rng(seed)
    assert_exact(
        make_random_tree(rng, missing, categories), rng.choice([*categories, 9, np.nan], (21, 3))
    )


@pytest.mark.parametrize("missing", ["learn", "fractional"])
def test_a_category_without_rows_is_explained(missing):
    X = pd.DataFrame({"a": pd.Categorical(list("xxyyzz"), list("wxyz")), "b": list("pqpqpq")})
    model = tf.ID3Classifier(missing=missing).fit(X, [0, 1, 1, 1, 2, 0])
    assert (model.tree_.weighted_n_node_samples == 0).any()
    assert_exact(model, pd.DataFrame({"a": ["w", "x", None, "new"], "b": list("pqpq")}))


def test_surrogate_routing_is_attributed_to_the_primary_feature():
    x = np.arange(20.0)
    X = np.column_stack([x, np.where(x == 0, 30, x)])
    model = tf.DecisionTreeRegressor(missing="surrogate").fit(X, 1.0 * (x >= 10))
    assert_allclose(shap_values(model, [[np.nan, 2], [np.nan, 15]]).values, [[-0.5, 0], [0.5, 0]])


def test_a_fractionally_routed_missing_value_contributes_zero():
    X, y = make_noisy_dataset()
    model = tf.C45Classifier().fit(X, y)
    X[:, 0] = np.nan
    values = shap_values(model, X).values
    assert values.any()
    assert not values[:, 0].any()


@pytest.mark.parametrize("n_classes", [(2, 2), (1, 2), (2, 3)])
def test_several_outputs_of_classes_give_a_list(n_classes):
    X, y = make_noisy_dataset(60)
    model = tf.RandomForestClassifier(2, random_state=0).fit(X, y[:, None] % n_classes)
    results = shap_values(model, X[:4])
    expected = compute_brute_force_shap(as_additive_model(model, "The test"), X[:4]).reshape(
        4, 4, 2, -1
    )
    for output, probabilities in enumerate(model.predict_proba(X[:4])):
        assert_additive(results[output], probabilities)
        assert_allclose(
            results[output].values, expected[..., output, : probabilities.shape[1]], 0, 1e-12
        )


def test_several_outputs_of_numbers_share_an_array():
    X, y = make_noisy_dataset(60)
    assert_exact(tf.DecisionTreeRegressor().fit(X, np.column_stack([y, X[:, 1]])), X[:4])


@pytest.mark.parametrize("make", [tf.DecisionTreeClassifier, FORESTS[1], BOOSTERS[3]])
def test_a_constant_model_has_zero_shap_values(make):
    X, _ = make_noisy_dataset(30)
    model = make().fit(X, np.full(30, 7))
    assert_additive(shap_values(model, X), predict_scores(model, X))
    assert not shap_values(model, X).values.any()


def test_the_result_describes_the_columns_of_the_fit():
    X = pd.DataFrame({"size": [1.0, 2, 3, 4], "kind": list("abab")})
    X["at"] = pd.to_datetime([100, 200, 300, 400], unit="s")
    model = tf.DecisionTreeClassifier().fit(X, list("ppqq"))
    X_test = X.assign(kind=["b", None, "new", "a"], extra=0).iloc[:, ::-1]
    result = shap_values(model, X_test)
    assert (result.feature_names, result.output_names) == (["size", "kind", "at"], ["p", "q"])
    assert_array_equal(result.data, [[1, 1, 100], [2, np.nan, 200], [3, np.nan, 300], [4, 0, 400]])


def test_a_row_has_the_same_values_in_any_batch():
    X, y = make_noisy_dataset(400, 12)
    model = tf.RandomForestClassifier(3, random_state=0).fit(X, y)
    values = shap_values(model, X).values
    for n_rows in (2, 4, 5, 8, 9, 31, 33, 45):
        assert_array_equal(shap_values(model, X[7 : 7 + n_rows]).values, values[7 : 7 + n_rows])
    assert_allclose(shap_values(model, X[:1]).values, values[:1], rtol=0, atol=1e-15)


@pytest.mark.slow
def test_a_chain_of_depth_10000_matches_brute_force():
    rng, steps = np.random.default_rng(0), np.arange(10_000)
    model = make_chain_tree(steps % 3, steps, np.ones(10_001), rng.normal(size=10_001))
    assert_exact(model, np.array([[1e5, 1e5, 1e5], [9000, 20, 5000]]))


@pytest.mark.parametrize("n_rows", [1, 12])
@pytest.mark.parametrize("depth", [33, 400])
def test_symmetric_features_on_one_path_contribute_equally(depth, n_rows):
    """The tree is 1 if every feature is, and each split passes the same fraction."""
    weights = np.append(0.01 * 0.99 ** np.arange(depth), 0.99**depth)
    model = make_chain_tree(np.arange(depth), 0.5, weights, np.arange(depth + 1) == depth)
    values = shap_values(model, np.ones((n_rows, depth))).values
    assert_allclose(values, (1 - 0.99**depth) / depth, rtol=1e-11)


@pytest.mark.parametrize("missing", MISSING_MODES)
def test_weights_may_span_thirty_orders(missing):
    problem = make_problem("squared_error", 0, 80, COLUMNS, missing_fraction=0.1)
    weights = 10 ** np.random.default_rng(0).uniform(-15, 15, 80)
    model = tf.DecisionTreeRegressor(missing=missing).fit(problem.to_frame(), problem.y, weights)
    assert_exact(model, problem.to_frame()[:10])


def test_a_huge_value_of_tiny_weight_causes_no_cancellation():
    model = make_chain_tree([0, 1, 2], 0.5, [1e-30, 1, 2, 1e-25], [1e25, 1, 2, -1e20])
    assert_exact(model, np.array([[1.0, 0, 0], [1, 1, 0]]))


def hash_shap_values(n_jobs=1):
    problem = make_problem("gini", 0, 1500, COLUMNS, missing_fraction=0.1, n_classes=3)
    X, digest = problem.to_frame(), hashlib.sha256()
    for make in (FORESTS[0], tf.C45Classifier, BOOSTERS[2]):
        model = make(n_jobs=n_jobs).fit(X, problem.y[:, 0])
        for rows in (X, X[:1]):
            digest.update(shap_values(model, rows).values.tobytes())
    return digest.hexdigest()


def test_results_are_independent_of_the_thread_count():
    assert hash_shap_values(1) == hash_shap_values(2) == hash_shap_values(3)


@pytest.mark.slow
def test_the_portable_kernel_is_bit_identical():
    script = f"import {__name__} as t; print(t.hash_shap_values())"
    portable = run_python("-c", script, TREEFAST_PORTABLE="1")
    assert portable.stdout.strip() == hash_shap_values()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_long_call(n_jobs):
    steps = np.arange(10_000)
    model = make_chain_tree(steps % 200, steps, np.ones(10_001), np.arange(10_001)).set_params(
        n_jobs=n_jobs
    )
    X = np.broadcast_to(1e5, (20_000, 200))
    before = shap_values(model, X[:1]).values
    assert_interrupted(lambda: shap_values(model, X))
    assert_array_equal(shap_values(model, X[:1]).values, before)


@pytest.mark.parametrize("make", [tf.DecisionTreeClassifier, FORESTS[0], BOOSTERS[2]])
def test_refitting_invalidates_the_cache(make):
    model = make()
    for seed in range(2):
        X, y = make_noisy_dataset(seed=seed)
        assert_additive(shap_values(model.fit(X, y), X), predict_scores(model, X))


def test_removing_a_tree_invalidates_the_cache():
    X, y = make_noisy_dataset()
    model = FORESTS[1]().fit(X, y)
    shap_values(model, X)
    del model.estimators_[0]
    assert_additive(shap_values(model, X), np.mean([tree.predict(X) for tree in model], axis=0))


def test_the_cache_neither_modifies_nor_retains_the_model():
    X, y = make_noisy_dataset()
    model = FORESTS[0]().fit(X, y)
    before, reference = pickle.dumps(model), weakref.ref(model)
    shap_values(model, X)
    assert len(pickle.dumps(model)) == len(before)
    del model
    gc.collect()
    assert reference() is None


def test_a_large_model_is_compiled_in_batches_and_not_cached(monkeypatch):
    X, y = make_noisy_dataset()
    model = FORESTS[0]().fit(X, y)
    with monkeypatch.context() as patch:
        patch.setattr(shap_module, "BATCH_BYTES", 100)
        batched = shap_values(model, X)
    assert model not in shap_module._cache
    assert_allclose(batched.values, shap_values(model, X).values, rtol=0, atol=1e-14)
    assert_additive(batched, model.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (tf.RandomForestClassifier(2, oblique=True, random_state=0), "oblique"),
        (tf.AdaBoostClassifier(n_estimators=2), "weighted vote"),
        (tf.BaggingClassifier(sklearn.tree.DecisionTreeClassifier(), 2), "base estimators"),
        (sklearn.tree.DecisionTreeClassifier(), "not one of treefast's"),
    ],
)
def test_unsupported_models_are_rejected(model, reason):
    X, y = make_noisy_dataset()
    with pytest.raises(UnsupportedModelError, match=f"shap_values cannot take.*{reason}"):
        shap_values(model.fit(X, y), X)


def test_invalid_input_is_rejected():
    X, y = make_noisy_dataset()
    with pytest.raises(NotFittedError):
        shap_values(tf.DecisionTreeRegressor(), X)
    with pytest.raises(ValueError, match="expecting 4 features"):
        shap_values(tf.DecisionTreeRegressor().fit(X, y), X[:, :3])


@pytest.mark.filterwarnings("ignore")
def test_shap_accepts_the_result():
    pytest.importorskip("shap", reason="shap is not installed")
    X = pd.DataFrame({"size": [1.0, 2, 3, 4], "kind": ["a", "b", "a", None]})
    result = shap_values(tf.DecisionTreeClassifier().fit(X, list("pqpq")), X)
    explanation = result.to_shap()[:, :, 1]
    assert_array_equal(explanation.values, result.values[..., 1])
    assert explanation[1].display_data.tolist() == [2, "b"]


def test_a_booster_of_one_class_has_the_shape_of_its_score():
    X = np.arange(6.0).reshape(3, 2)
    model = tf.HistGradientBoostingClassifier(max_iter=2).fit(X, ["a"] * 3)
    result = shap_values(model, X)
    actual = result.values.sum(axis=1) + result.base_values
    np.testing.assert_array_equal(actual, model.decision_function(X), strict=True)
