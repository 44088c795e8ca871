"""Nearest neighbors match a naive search, and the rote classifier matches only equal rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from tests.support.estimators import make_noisy_dataset
from treefast.baselines import KNeighborsClassifier, RoteClassifier

each_algorithm = pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
DATASETS = {
    "continuous": lambda rng, n: rng.normal(size=(n, 19)),
    "few duplicates": lambda rng, n: rng.integers(150, size=(n, 1)) * 1.0,
    "ties": lambda rng, n: rng.integers(12, size=(n, 3)) * 1.0,
    "duplicates": lambda rng, n: rng.integers(2, size=(n, 2)) * 1.0,
    "beyond float32": lambda rng, n: rng.normal(size=(n, 3)) + 1e9 * rng.integers(2, size=(n, 1)),
    "tiny": lambda rng, n: 1e-100 * rng.normal(size=(n, 2)),
    "outliers": lambda rng, n: rng.normal(size=(n, 2)) * 10.0 ** rng.integers(-20, 60, (n, 1)),
}


def assert_matches_naive_search(model, queries, squares):
    distances, rows = model.kneighbors(queries)
    expected = squares.argsort(axis=1, kind="stable")[:, : model.n_neighbors]
    assert_array_equal(rows, expected)
    assert_allclose(distances**2, np.take_along_axis(squares, expected, 1), rtol=1e-12)


@pytest.mark.slow
@each_algorithm
@pytest.mark.parametrize("dataset", DATASETS)
def test_neighbors_are_those_of_a_naive_search(dataset, algorithm):
    rng = np.random.default_rng(0)
    X, queries = DATASETS[dataset](rng, 2100), DATASETS[dataset](rng, 270)
    queries[0] = 1e70
    model = KNeighborsClassifier(7, algorithm=algorithm, scaling=None).fit(X, np.arange(2100) % 2)
    squares = sum((queries[:, [each]] - X[:, each]) ** 2 for each in range(X.shape[1]))
    assert_matches_naive_search(model, queries, squares)


@pytest.mark.parametrize("n_neighbors", [1, 7, 60])
def test_wide_rows_with_ties_find_the_neighbors_of_a_naive_search(n_neighbors):
    X, queries = np.split(np.random.default_rng(0).integers(2, size=(80, 301)) * 1.0, [60])
    queries[0] = 1e70
    model = KNeighborsClassifier(n_neighbors, scaling=None).fit(X, np.arange(60) % 2)
    assert_matches_naive_search(model, queries, ((queries[:, None] - X) ** 2).sum(axis=2))


@each_algorithm
def test_categories_and_missing_values_add_the_documented_distances(algorithm):
    rng = np.random.default_rng(0)
    X = rng.integers([5, 3, 60], size=(700, 3)) * 1.0
    X[rng.random(X.shape) < 0.1] = np.nan
    model = KNeighborsClassifier(algorithm=algorithm, scaling=None, categorical_features=[1, 2])
    model.fit(X[:600], np.arange(600) % 2)
    is_missing, codes = np.isnan(X[:, 0]), np.nan_to_num(X[:, 1:], nan=-1)
    sizes = np.where(is_missing, np.nanmean(X[:600, 0]), X[:, 0])
    squares = (sizes[600:, None] - sizes[:600]) ** 2 + (is_missing[600:, None] != is_missing[:600])
    assert_matches_naive_search(
        model, X[600:], squares + 2 * (codes[600:, None] != codes[:600]).sum(axis=2)
    )


@each_algorithm
def test_scaling_preserves_ties(algorithm):
    X = np.arange(50.0)[::-1, None]
    model = KNeighborsClassifier(1, algorithm=algorithm).fit(X, np.arange(50) % 2)
    assert_array_equal(model.kneighbors(X - 0.5, return_distance=False)[:, 0], range(50))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("scaling", "scaler"), [(None, None), ("standard", StandardScaler()), ("range", MinMaxScaler())]
)
def test_votes_agree_with_sklearn(weights, scaling, scaler):
    X, y = make_noisy_dataset(300)
    X *= [1, 10, 100, 0.1]
    reference = make_pipeline(scaler, sklearn.neighbors.KNeighborsClassifier(weights=weights))
    estimator = KNeighborsClassifier(weights=weights, scaling=scaling)
    assert_allclose(
        *(model.fit(X[:200], y[:200]).predict_proba(X) for model in (estimator, reference))
    )


def test_weights_are_frequencies_and_indices_refer_to_the_original_rows():
    model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], list("abcd"), [0, 0.5, 5, 1])
    assert model.kneighbors([[0]], 9, return_distance=False).tolist() == [[1, 2, 3]]
    assert_allclose(model.predict_proba([[0]]), [[0, 0.2, 0.8, 0]])


def test_the_model_copies_its_rows_and_pickles_no_index():
    X, y = make_noisy_dataset()
    model = KNeighborsClassifier(1, scaling=None).fit(X, y)
    queries, size = X.copy(), len(pickle.dumps(model.search_))
    X[:] = 0
    assert_array_equal(model.predict(queries), y)
    assert len(pickle.dumps(model.search_)) < size + 1000


def test_rote_votes_among_equal_rows_and_falls_back_on_the_prior():
    X = pd.DataFrame({"size": [0.0, -0.0, np.nan, np.inf], "sky": ["sun", "sun", None, "fog"]})
    model = RoteClassifier().fit(X, list("abba"), [3, 1, 2, 2])
    rows = pd.DataFrame({"sky": ["sun", None, "fog", "sun"], "size": [0, -np.nan, np.inf, 1e-300]})
    assert model.has_match(rows).tolist() == [True, True, True, False]
    probabilities = [[0.75, 0.25], [0, 1], [1, 0], [5 / 8, 3 / 8]]
    assert_allclose(model.predict_proba(rows), probabilities)
    assert_allclose(
        [model.predict_proba(rows[row : row + 1])[0] for row in range(4)], probabilities
    )
    with pytest.raises(ValueError, match="Row 3 of X equals no training row"):
        model.set_params(fallback="error").predict(rows)
