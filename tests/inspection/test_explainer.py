"""TreeExplainer's values equal brute-force Shapley values, in shap's shapes."""

import hashlib
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import treefast as tf
from tests.inspection.test_shap import COLUMNS, MODELS, predict_scores
from tests.support.datasets import make_problem
from tests.support.estimators import MISSING_MODES, make_noisy_dataset
from tests.support.process_cases import assert_interrupted
from tests.support.shap_oracle import (
    compute_interaction_values,
    compute_interventional_game,
    compute_path_dependent_game,
    compute_shapley_values,
    convert_for_shap,
    make_chain_tree,
    make_random_tree,
)
from tests.support.subprocess_runner import run_python
from treefast.ensemble.additive_model import as_additive_model
from treefast.inspection import TreeExplainer, nonlinear_shap
from treefast.inspection import shap as shap_module

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")

BoostedClassifier = partial(tf.HistGradientBoostingClassifier, max_iter=4, learning_rate=0.7)
BoostedRegressor = partial(tf.HistGradientBoostingRegressor, max_iter=4, learning_rate=0.7)
# (model, class count, the method to explain) by link
NONLINEAR_CASES = {
    "logit": (BoostedClassifier, 2, "predict_proba"),
    "softmax": (BoostedClassifier, 3, "predict_proba"),
    "half_logit": (partial(tf.GradientBoostingClassifier, loss="exponential"), 2, "predict_proba"),
    "log": (partial(BoostedRegressor, loss="poisson"), 4, "predict"),
    "sorted": (partial(BoostedRegressor, loss="quantile", quantile=[0.4, 0.5]), 9, "predict"),
}


@pytest.fixture
def shap():
    return pytest.importorskip("shap", reason="shap is not installed")


def assert_close(actual, expected):
    assert_allclose(actual, np.reshape(expected, np.shape(actual)), rtol=0, atol=1e-11)


def make_mixed_dataset(n_classes, n_rows=150):
    problem = make_problem("gini", 0, n_rows, COLUMNS, missing_fraction=0.2, n_classes=n_classes)
    return problem.to_frame(), problem.y[:, 0]


def assert_exact(model, X, background):
    predict = partial(predict_scores, model)
    game = compute_interventional_game(predict, X, background)
    explainer = TreeExplainer(model, background)
    assert_close(explainer.expected_value, game[0, 0])
    assert_close(explainer.shap_values(X), compute_shapley_values(game))
    assert_close(explainer.shap_values(X[:1]), compute_shapley_values(game[:1]))
    assert_close(explainer.shap_interaction_values(X), compute_interaction_values(game))

    rows = tf.shap_values(model, X[:3]).data
    game = compute_path_dependent_game(as_additive_model(model, "The test"), rows)
    expected, explainer = compute_interaction_values(game), TreeExplainer(model)
    assert_close(explainer.shap_interaction_values(X)[:3], expected)
    assert_close(explainer.shap_interaction_values(X[:3]), expected)
    assert_close(explainer.shap_interaction_values(X[:1]), expected[:1])
    assert_close(explainer.expected_value + explainer.shap_values(X).sum(axis=1), predict(X))


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", MODELS)
def test_every_model_matches_brute_force(name, n_classes):
    X, y = make_mixed_dataset(n_classes)
    model = MODELS[name]().fit(X[:70], y[:70])
    X["x2"] = X["x2"].cat.rename_categories({3: 99})
    assert_exact(model, X[70:81], X[-18:])


@pytest.mark.slow
@pytest.mark.parametrize("missing", MISSING_MODES)
@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_splits_matches_brute_force(seed, missing):
    rng, categories = np.random.default_rng(seed), [0, 1, 2, 3, 4 + seed % 2 * 70_000]
    X = pd.DataFrame(rng.choice([*categories, 9, np.nan], (90, 3)))
    assert_exact(make_random_tree(rng, missing, categories), X[:10], X[10:])


def test_interventional_values_credit_the_surrogate_that_routes_a_row():
    x = np.arange(20.0)
    X = np.column_stack([x, np.where(x == 0, 30, x)])
    model = tf.DecisionTreeRegressor(missing="surrogate").fit(X, 1.0 * (x >= 10))
    assert_close(TreeExplainer(model, [[np.nan, 2]]).shap_values([[np.nan, 15]]), [0, 1])


@pytest.mark.parametrize("depth", [13, 64, 65])
def test_symmetric_features_on_one_path_contribute_equally(depth):
    """The tree is 1 if every feature is. 64 features are the most that fit a mask."""
    weights = np.append(0.01 * 0.99 ** np.arange(depth), 0.99**depth)
    model = make_chain_tree(np.arange(depth), 0.5, weights, np.arange(depth + 1) == depth)
    X = np.ones((9, depth))
    assert_allclose(TreeExplainer(model, 0 * X).shap_values(X), 1 / depth, rtol=1e-11)
    interactions = TreeExplainer(model).shap_interaction_values(X)[:, ~np.eye(depth, dtype=bool)]
    assert_allclose(interactions, 0.01 * (1 - 0.99 ** (depth - 1)) / (depth - 1) / 2, rtol=1e-10)


def test_every_row_of_a_large_background_is_used():
    X, y = make_noisy_dataset(2300)
    model = BoostedClassifier().fit(X, y % 2)
    game = compute_interventional_game(
        model.decision_function, pd.DataFrame(X[-2:]), pd.DataFrame(X)
    )
    assert_close(TreeExplainer(model, X).shap_values(X)[-2:], compute_shapley_values(game))
    explainer = TreeExplainer(model, X, "probability")
    totals = explainer.expected_value + explainer.shap_values(X[:3], approximate=True).sum(axis=1)
    assert_close(totals, model.predict_proba(X[:3])[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize("link", NONLINEAR_CASES)
def test_a_nonlinear_output_matches_brute_force(link, monkeypatch):
    monkeypatch.setattr(nonlinear_shap, "CHUNK_SIZE", 40 if link == "softmax" else 1000)
    make, n_classes, method = NONLINEAR_CASES[link]
    X, y = make_mixed_dataset(n_classes)
    model = make().fit(X, y)
    assert model.stages_.link == link
    explainer, predict = TreeExplainer(model, X[-9:], method), getattr(model, method)
    game = compute_interventional_game(predict, X[:5], X[-9:])
    assert_close(explainer.expected_value, game[0, 0])
    assert_close(explainer.shap_values(X[:5]), compute_shapley_values(game))
    if link != "sorted":
        rescaled = explainer.shap_values(X[:5], approximate=True)
        assert_close(explainer.expected_value + rescaled.sum(axis=1), predict(X[:5]))
        assert_close(explainer.shap_values(X[:1], approximate=True), rescaled[:1])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_log_loss_matches_brute_force(n_classes):
    X, y = make_mixed_dataset(n_classes)
    model = BoostedClassifier().fit(X, np.array(list("abc"))[y])
    explainer = TreeExplainer(model, X[-9:], "log_loss")
    game = -compute_interventional_game(model.predict_log_proba, X[:2], X[-9:])
    game = np.stack([game[0, :, 1:2], game[1, :, :1]])
    assert_close(explainer.expected_value("b"), game[0, 0])
    assert_close(explainer.shap_values(X[:2], ["b", "a"]), compute_shapley_values(game))
    rescaled = explainer.shap_values(X[:2], ["b", "a"], approximate=True)
    assert_close(rescaled.sum(axis=1), game[:, -1] - game[:, 0])
    with pytest.raises(ValueError, match="requires y of size 2, got None"):
        explainer.shap_values(X[:2])
    with pytest.raises(ValueError, match="label 'z'"):
        explainer.shap_values(X[:2], ["a", "z"])


@pytest.mark.parametrize("approximate", [False, True])
def test_an_offset_goes_to_the_base_values(shap, approximate):
    X, y = make_mixed_dataset(4)
    offset = np.linspace(-1, 1, len(X))
    model = BoostedRegressor(loss="poisson").fit(X, y, offset=offset)
    expected = model.predict(X, offset=offset)
    for output, transform in [("raw", np.exp), ("predict", np.asarray)]:
        explainer = TreeExplainer(model, X[:5], output)
        result = explainer(X, offset=offset, approximate=approximate)
        assert_close(transform(result.base_values + result.values.sum(axis=1)), expected)
    with pytest.raises(ValueError, match="got offset=None"):
        explainer.shap_values(X)


def test_exact_probabilities_of_many_features_are_refused():
    X = np.random.default_rng(0).normal(size=(400, 20))
    model = BoostedClassifier(max_iter=10).fit(X, X.sum(axis=1) > 0)
    with pytest.raises(ValueError, match=r"the trees use 20\. Pass approximate=True"):
        TreeExplainer(model, X[:3], "probability").shap_values(X[:1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "n_classes", "output"),
    [
        (partial(tf.RandomForestClassifier, 3, random_state=0), 3, "raw"),
        (partial(tf.RandomForestClassifier, 3, random_state=0), 2, "raw"),
        (partial(tf.RandomForestRegressor, 3, random_state=0), 5, "raw"),
        (partial(tf.GradientBoostingClassifier, n_estimators=5), 2, "probability"),
    ],
)
def test_numeric_trees_match_shap(shap, make, n_classes, output):
    X = np.random.default_rng(0).integers(50, size=(300, 12)).astype(float)
    model = make().fit(X, X[:, :4].sum(axis=1) // 20 % n_classes)
    peer, X = convert_for_shap(model), X + 0.25
    assert_equal = partial(assert_allclose, rtol=0, atol=1e-6, strict=True)
    explainer, expected = (
        TreeExplainer(model, X[:70], output),
        shap.TreeExplainer(peer, X[:70], output),
    )
    assert_equal(explainer.shap_values(X[-9:], approximate=True), expected.shap_values(X[-9:]))
    assert_equal(explainer.expected_value, expected.expected_value)
    actual, expected = (
        each(X[:9], interactions=True) for each in (TreeExplainer(model), shap.TreeExplainer(peer))
    )
    assert_equal(actual.values, expected.values)
    assert_equal(actual.base_values, expected.base_values)


def test_several_outputs_of_classes_give_a_list():
    X, y = make_noisy_dataset(60)
    model = tf.RandomForestClassifier(2, random_state=0).fit(X, y[:, None] % [2, 3])
    explainer = TreeExplainer(model, X[:7], "probability")
    for base, values, expected in zip(
        explainer.expected_value, explainer.shap_values(X), model.predict_proba(X), strict=True
    ):
        assert_close(base + values.sum(axis=1), expected)


def test_a_pipeline_explains_its_transformed_columns(shap):
    X = pd.DataFrame({"size": np.arange(30.0), "kind": list("abc") * 10})
    columns = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["kind"]))
    pipeline = make_pipeline(columns, make_pipeline("passthrough", tf.DecisionTreeRegressor()))
    pipeline.fit(X, X["size"] * (X["kind"] == "b"))
    explainer, transformed = TreeExplainer(pipeline, X[:8]), columns.transform(X)
    expected = TreeExplainer(pipeline[-1][-1], transformed[:8]).shap_values(transformed)
    pipeline.fit(X[:9], np.arange(9))
    result = explainer(X)
    assert result.feature_names == list(columns.get_feature_names_out())
    assert_array_equal(result.values, expected)
    assert_array_equal(result.data, transformed)
    assert_array_equal(explainer.shap_values(X.iloc[4]), explainer.shap_values(X[4:5])[0])


def test_a_pipeline_without_names_has_default_names(shap):
    pipeline = make_pipeline(FunctionTransformer(np.sqrt), tf.DecisionTreeRegressor())
    result = TreeExplainer(pipeline.fit([[0], [4]], [0, 1]))([[9]])
    assert (result.feature_names, result.data.tolist()) == (["feature_0"], [[3]])


def test_sparse_input_batches_and_pickles_give_the_same_values(monkeypatch):
    X, y = make_noisy_dataset()
    X[X < 0.5] = 0
    model = BoostedClassifier().fit(X, y)
    expected = TreeExplainer(model, X[:9], "probability")
    monkeypatch.setattr(shap_module, "BATCH_BYTES", 100)
    sparse = scipy.sparse.csr_array(X)
    explainer = pickle.loads(pickle.dumps(TreeExplainer(model, sparse[:9], "probability")))
    for approximate in (False, True):
        assert_close(
            explainer.shap_values(sparse[:20], approximate=approximate),
            expected.shap_values(X[:20], approximate=approximate),
        )


@pytest.mark.parametrize("output", ["raw", "probability"])
def test_a_constant_model_has_zero_values(output):
    X = np.zeros((6, 2))
    explainer = TreeExplainer(BoostedClassifier().fit(X, [0, 1] * 3), X, output)
    assert_array_equal(explainer.shap_values(X), X, strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model_output": "probability"}, "requires background rows"),
        ({"model_output": "predict"}, "model_output must be one of"),
        ({"feature_perturbation": "interventional"}, "when data is None"),
        ({"feature_perturbation": "tree_path_dependent", "data": [[0]]}, "when data is given"),
        ({"feature_names": ["a", "b"]}, r"len\(feature_names\)=2"),
        ({"data": [[0, 1]]}, "expecting 1 features"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        TreeExplainer(BoostedClassifier().fit([[0], [1]], [0, 1]), **arguments)


def hash_values(n_jobs=1):
    X, y = make_mixed_dataset(3, 700)
    digest = hashlib.sha256()
    for make in (MODELS["votes"], tf.C45Classifier, BoostedClassifier):
        model = make(n_jobs=n_jobs).fit(X, y)
        background = X[: 3 if make is tf.C45Classifier else 70]
        digest.update(TreeExplainer(model, background).shap_values(X).tobytes())
        digest.update(TreeExplainer(model).shap_interaction_values(X).tobytes())
    return digest.hexdigest()


@pytest.mark.slow
def test_results_are_independent_of_threads_and_vector_instructions():
    script = f"import {__name__} as t; print(t.hash_values(3))"
    portable = run_python("-c", script, TREEFAST_PORTABLE="1")
    assert portable.stdout.strip() == hash_values(1) == hash_values(2)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["masks", "hybrids", "interactions"])
def test_ctrl_c_stops_a_long_call(kernel):
    steps = np.arange(1000 if kernel == "masks" else 10_000)
    model = make_chain_tree(steps % 60, steps, np.ones(len(steps) + 1), np.arange(len(steps) + 1))
    X = np.broadcast_to(1e5, (3000, 60))
    if kernel == "interactions":
        assert_interrupted(partial(TreeExplainer(model).shap_interaction_values, X))
    else:
        assert_interrupted(partial(TreeExplainer(model, X).shap_values, X))


def test_tabulated_masks_give_the_values_of_single_rows():
    rng = np.random.default_rng(0)
    model = make_chain_tree(np.arange(12), 0.2, np.ones(13), rng.normal(size=13))
    X = rng.random((400, 12))
    explainer = TreeExplainer(model, X[:100])
    assert_close(explainer.shap_values(X)[-30:], [explainer.shap_values(row) for row in X[-30:]])


def test_an_isolation_forest_explains_its_path_length():
    X = make_mixed_dataset(2)[0]
    model = tf.IsolationForest(n_estimators=3, random_state=0).fit(X)
    result, explainer = tf.shap_values(model, X), TreeExplainer(model, X[:9])
    path_lengths = result.base_values + result.values.sum(axis=1)
    assert_close(explainer.expected_value + explainer.shap_values(X).sum(axis=1), path_lengths)


def test_arrays_follow_the_columns_of_a_reordered_frame():
    X = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=["signal", "weak"])
    explainer = tf.TreeExplainer(tf.DecisionTreeRegressor().fit(X, X.signal + X.weak / 5))
    reordered = X.assign(extra=1)[["weak", "extra", "signal"]]
    values = explainer.shap_values(X)
    assert_array_equal(explainer.shap_values(reordered), np.insert(values[:, ::-1], 1, 0, axis=1))
    assert_array_equal(
        explainer.shap_interaction_values(reordered)[:, ::-2, ::-2],
        explainer.shap_interaction_values(X),
    )


def test_a_series_of_documents_is_a_batch():
    documents = pd.Series(["good film", "bad film", "good plot", "bad plot"])
    pipeline = make_pipeline(CountVectorizer(), tf.DecisionTreeRegressor())
    explainer = tf.TreeExplainer(pipeline.fit(documents, [1, 0, 1, 0]))
    assert_allclose(explainer.shap_values(documents).sum(axis=1), [0.5, -0.5, 0.5, -0.5])


@pytest.mark.slow
def test_a_masker_supplies_the_background():
    import shap

    X = np.random.default_rng(0).random((20, 2))
    model = tf.DecisionTreeRegressor().fit(X, X[:, 0])
    explainer = tf.TreeExplainer(model, shap.maskers.Independent(X[:5]))
    assert explainer.expected_value == pytest.approx(X[:5, 0].mean())
