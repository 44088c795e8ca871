"""Sparse input gives the same model and predictions as the equivalent dense input."""

import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

import treefast
from tests.support.estimators import predict_outputs
from treefast import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from treefast._engine.data.feature_matrix import has_canonical_indexes
from treefast._engine.data.sparse_matrix import SparseMatrix
from treefast.baselines import NaiveBayesClassifier, Perceptron

SMALL_ENSEMBLE = {"n_estimators": 4, "random_state": 0}
SMALL_BOOSTER = {"max_iter": 4, "random_state": 0, "min_samples_leaf": 3}
MODELS = [
    DecisionTreeClassifier(),
    DecisionTreeClassifier(criterion="entropy", min_samples_leaf=3),
    DecisionTreeClassifier(criterion="gain_ratio", max_leaf_nodes=20),
    DecisionTreeClassifier(missing="surrogate", max_depth=8),
    DecisionTreeClassifier(missing="fractional", max_depth=6),
    DecisionTreeClassifier(splitter="random", random_state=0),
    DecisionTreeClassifier(pruning="cost_complexity", random_state=0),
    DecisionTreeRegressor(),
    DecisionTreeRegressor(criterion="poisson"),
    DecisionTreeRegressor(criterion="absolute_error", max_depth=6),
    DecisionTreeRegressor(criterion="absolute_error", max_depth=4, missing="surrogate"),
    ID3Classifier(),
    C45Classifier(),
    RandomForestClassifier(**SMALL_ENSEMBLE),
    RandomForestRegressor(**SMALL_ENSEMBLE),
    ExtraTreesClassifier(**SMALL_ENSEMBLE),
    ExtraTreesRegressor(criterion="absolute_error", max_depth=5, **SMALL_ENSEMBLE),
    BaggingClassifier(max_features=0.5, **SMALL_ENSEMBLE),
    BaggingRegressor(**SMALL_ENSEMBLE),
    AdaBoostClassifier(**SMALL_ENSEMBLE),
    AdaBoostRegressor(**SMALL_ENSEMBLE),
    GradientBoostingClassifier(subsample=0.7, **SMALL_ENSEMBLE),
    GradientBoostingRegressor(loss="huber", **SMALL_ENSEMBLE),
    HistGradientBoostingClassifier(max_features=0.6, early_stopping=True, **SMALL_BOOSTER),
    HistGradientBoostingRegressor(max_bins=8, **SMALL_BOOSTER),
    HistGradientBoostingRegressor(interaction_cst="pairwise", **SMALL_BOOSTER),
]
parametrize_model = pytest.mark.parametrize(
    "model", MODELS, ids=lambda model: " ".join(repr(model).split())
)


def make_dataset(seed, n_rows, n_columns, density, n_classes, has_missing=False, is_integer=False):
    """Return features of varying density, some empty, and a target that depends on several."""
    rng = np.random.default_rng(seed)
    densities = density * rng.exponential(size=n_columns) ** 2 / 2
    X = rng.normal(0.5, size=(n_rows, n_columns))
    X = np.where(rng.random(X.shape) < densities, np.ceil(X) if is_integer else X, 0)
    signal = X @ rng.normal(size=n_columns) + rng.normal(size=n_rows) / 4
    y = np.digitize(signal, np.quantile(signal, np.linspace(0, 1, n_classes + 1)[1:-1]))
    if has_missing:
        X[rng.random(X.shape) < densities / 5] = np.nan
    return X, y


def list_trees(model):
    if hasattr(model, "stages_"):
        return model.stages_.trees
    return [member.tree_ for member in getattr(model, "estimators_", [model])]


def assert_same_model(model, X, y, weights=None, as_sparse=sparse.csr_array):
    if not is_classifier(model) and y.ndim == 1:
        y = y + np.random.default_rng(0).random(len(y))
    expected = clone(model).fit(X, y, sample_weight=weights)
    actual = clone(model).fit(as_sparse(X), y, sample_weight=weights)
    for one, other in zip(list_trees(actual), list_trees(expected), strict=True):
        for name in ("feature", "threshold", "first_child", "missing_child"):
            assert_array_equal(getattr(one, name), getattr(other, name), name)
        for name in ("feature", "threshold"):
            assert_array_equal(one.surrogates[name], other.surrogates[name])
    X_test = np.random.default_rng(0).permuted(X, axis=0)
    assert_allclose(
        predict_outputs(actual, X_test), predict_outputs(expected, X_test), rtol=1e-9, atol=1e-12
    )
    for rows in (X_test, X_test[:1]):
        assert_array_equal(predict_outputs(actual, as_sparse(rows)), predict_outputs(actual, rows))
    return actual


@pytest.mark.slow
@parametrize_model
@pytest.mark.parametrize(
    ("dataset_arguments", "is_weighted"),
    [
        ((0, 300, 20, 0.08, 2), False),
        ((1, 200, 400, 0.02, 3, True), False),
        ((2, 400, 300, 0.02, 2, False, True), True),
        ((3, 300, 30, 0.08, 4, True, True), True),
    ],
)
def test_the_model_is_the_dense_one(model, dataset_arguments, is_weighted):
    X, y = make_dataset(*dataset_arguments)
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 1.7, 2.9], len(y))
    assert_same_model(model, X, y, weights if is_weighted else None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(n_jobs=2),
        DecisionTreeRegressor(n_jobs=2, max_depth=30),
        RandomForestClassifier(n_jobs=2, **SMALL_ENSEMBLE),
        GradientBoostingRegressor(n_jobs=2, **SMALL_ENSEMBLE),
        HistGradientBoostingClassifier(n_jobs=2, **SMALL_BOOSTER),
    ],
    ids=repr,
)
@pytest.mark.parametrize("shape", [(2000, 2000, 0.004), (12_000, 40, 0.05)])
def test_large_nodes_and_two_threads(model, shape):
    assert_same_model(model, *make_dataset(4, *shape, 2))


def test_bins_from_a_sample_of_many_rows():
    X, y = make_dataset(5, 120_000, 4, 0.04, 2, has_missing=True)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    assert_same_model(HistGradientBoostingRegressor(**SMALL_BOOSTER), X, y, weights)


def test_weights_that_span_many_orders_of_magnitude():
    X, y = make_dataset(6, 200, 30, 0.05, 2)
    weights = np.where(X[:, :10].any(axis=1), 1e6, 1e-3) * np.random.default_rng(0).random(200)
    assert_same_model(DecisionTreeClassifier(max_depth=6), X, y, weights)


def test_many_classes_outputs_and_constraints():
    X, y = make_dataset(7, 600, 30, 0.08, 300, has_missing=True)
    assert_same_model(DecisionTreeClassifier(), X, y // 2)
    assert_same_model(ExtraTreesClassifier(**SMALL_ENSEMBLE), X, y // 2)
    assert_same_model(DecisionTreeRegressor(), X, np.c_[y, np.sqrt(y + 1)])
    constraints = np.arange(30) % 3 - 1
    assert_same_model(DecisionTreeRegressor(monotonic_cst=constraints), X, y)
    assert_same_model(
        HistGradientBoostingRegressor(monotonic_cst=constraints, **SMALL_BOOSTER), X, y
    )
    assert_same_model(RandomForestClassifier(oblique=True, **SMALL_ENSEMBLE), X, y // 150)


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), ID3Classifier(), C45Classifier()], ids=repr
)
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32, np.longdouble])
def test_every_numeric_dtype(model, dtype):
    X, y = make_dataset(8, 200, 30, 0.08, 2, is_integer=True)
    assert_same_model(model, np.abs(X).astype(dtype), y)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_every_format(sparse_format, kind):
    X, y = make_dataset(9, 60, 12, 0.1, 2)
    assert_same_model(
        DecisionTreeClassifier(), X, y, None, getattr(sparse, f"{sparse_format}_{kind}")
    )


def test_noncanonical_csr_follows_scipy_and_is_not_modified():
    csr_arrays = [1.0, 2, 0, 5, -5, 4], np.array([1, 1, 0, 1, 1, 0]), np.r_[0, 3, 6, [6] * 18]
    X = sparse.csr_array(csr_arrays, (20, 2))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    before = pickle.dumps((X.data, X.indices, X.indptr))
    model = DecisionTreeRegressor().fit(X, np.r_[1, 2, [0] * 18])
    assert sorted(model.tree_.threshold[model.tree_.feature >= 0]) == [1.5, 2]
    assert pickle.dumps((X.data, X.indices, X.indptr)) == before


def test_categories_and_huge_integers():
    X, y = make_dataset(10, 300, 12, 0.1, 3, is_integer=True)
    for make in (DecisionTreeClassifier, partial(HistGradientBoostingClassifier, **SMALL_BOOSTER)):
        assert_same_model(make(categorical_features=[0, 3, 7]), X, y)
    huge = sparse.csr_array(np.r_[[0] * 40, 2**60, 2**60 + 1, 2**60 + 1][:, None])
    labels = np.r_[[0] * 41, 1, 1]
    assert_array_equal(DecisionTreeClassifier().fit(huge, labels).predict(huge), labels)


def test_all_zero_matrix_predicts_the_mean():
    for model in MODELS:
        if not is_classifier(model) and not isinstance(model, AdaBoostRegressor):
            fitted = clone(model).fit(sparse.csr_array((30, 3)), np.arange(30.0))
            assert_allclose(fitted.predict(sparse.csr_array((1, 3))), 14.5, atol=2)


def test_every_method_accepts_sparse_input():
    X, y = make_dataset(11, 1200, 12, 0.08, 2, has_missing=True)
    rows = sparse.csc_array(X)
    tree = DecisionTreeClassifier(max_depth=5).fit(X, y)
    forest = RandomForestClassifier(20, oob_score=True, random_state=0)
    assert forest.fit(X, y).oob_score_ == forest.fit(rows, y).oob_score_
    booster = HistGradientBoostingClassifier(max_iter=10).fit(X, y)
    for read in [
        tree.apply,
        forest.apply,
        forest.predict_proba,
        booster.decision_function,
        lambda X: list(booster.staged_predict(X)),
        lambda X: tree.decision_path(X).toarray(),
        lambda X: treefast.shap_values(booster, X).values,
        lambda X: treefast.extract_rules(tree)[0].covers(X),
        lambda X: treefast.oob_permutation_importance(forest, X, y, random_state=0).importances,
        lambda X: tree.cost_complexity_pruning_path(X, y).ccp_alphas.round(12),
    ]:
        assert_array_equal(read(rows), read(X))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=10),
        ExtraTreesClassifier(2, max_depth=10),
        HistGradientBoostingClassifier(max_iter=1, max_leaf_nodes=4, early_stopping=False),
        AdaBoostClassifier(n_estimators=2),
    ],
    ids=repr,
)
def test_sparse_input_is_never_densified(model):
    X = sparse.random_array((50_000, 20_000), density=5e-5, rng=0, format="csr")
    tracemalloc.start()
    try:
        model.fit(X, np.arange(50_000) % 2).predict(X[:500])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50_000 * 20_000 / 8


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_the_fast_index_check_agrees_with_a_loop_over_the_rows(index_type):
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(300):
        X = sparse.csr_array(random.random((5, 6)) < 0.3)
        starts, columns = X.indptr.astype(index_type), X.indices.astype(index_type)
        changed = starts[:-1] if random.random() < 0.5 or X.nnz == 0 else columns
        changed[random.integers(len(changed))] += random.integers(-2, 3)
        rows = [[-1, *row, 6] for row in np.split(columns, starts[1:-1])]
        expected = starts[0] == 0 and (np.diff(starts) >= 0).all()
        expected = expected and all((np.diff(row) > 0).all() for row in rows)
        assert has_canonical_indexes(starts, columns, 6) == expected
        outcomes.add(bool(expected))
    assert outcomes == {False, True}


def test_bad_sparse_input_is_rejected():
    model = DecisionTreeClassifier()
    corrupt = sparse.csr_array(np.eye(2))
    corrupt.indices[1] = 10**6
    for X, message in [
        (corrupt, "indices"),
        (sparse.csr_array(np.eye(2) * 1j), "Complex"),
        (sparse.coo_array(np.ones(2)), "2-D"),
        (sparse.csr_array((0, 2)), "no rows"),
        (sparse.coo_array((2**31, 2)), "rows, but at most"),
        (sparse.coo_array((2, 2**31)), "at most"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, [0, 1])
    with pytest.raises(ValueError, match="has 3 features"):
        model.fit(np.eye(2), [0, 1]).predict(sparse.csr_array((1, 3)))
    for baseline in (NaiveBayesClassifier(), Perceptron()):
        with pytest.raises(TypeError, match="toarray"):
            baseline.fit(sparse.csr_array(np.eye(2)), [0, 1])


def test_threads_that_convert_a_matrix_concurrently_get_the_same_arrays(monkeypatch):
    matrix, barrier = SparseMatrix(sparse.csr_array(np.eye(3))), threading.Barrier(2, timeout=10)

    def convert_in_both_threads(self):
        barrier.wait()
        return self.matrix.tocsc()

    monkeypatch.setattr(SparseMatrix, "by_column", property(convert_in_both_threads))
    with ThreadPoolExecutor(2) as executor:
        first, second = executor.map(lambda _: matrix.column_arrays, range(2))
    assert first is second is matrix.column_arrays
