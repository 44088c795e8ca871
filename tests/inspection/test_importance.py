"""Out-of-bag permutation importance equals permuting a copy of X and predicting again."""

import os
import signal
import threading
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.ensemble.bagging_datasets import RESAMPLING_CHECKS, make_mixed_dataset
from treefast import (
    BaggingClassifier,
    BaggingRegressor,
    C45Classifier,
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    ID3Classifier,
    OOBImportanceSelector,
    RandomForestClassifier,
    RandomForestRegressor,
    oob_permutation_importance,
)
from treefast.inspection import importance


@pytest.fixture
def permutations(monkeypatch):
    """The permutations that were drawn, keyed by the seed of each base estimator's bag."""
    drawn, draw = {}, importance.draw_permutation
    monkeypatch.setattr(
        importance,
        "draw_permutation",
        lambda bag, *rest: drawn.setdefault(bag.seed, draw(bag, *rest)),
    )
    return drawn


def compute_naive_importances(model, X, y, weights, permutations, is_external=False):
    result = np.zeros((X.shape[1], len(model)))
    for index, (member, bag) in enumerate(zip(model, model.bags_, strict=True)):
        permutation = permutations[bag.seed]
        rows, indices = permutation.rows, np.arange(len(permutation.rows))
        assert set(rows) == set(np.flatnonzero(weights)) - set(model.estimators_samples_[index])
        frames = [X.iloc[rows]]
        for feature, name in enumerate(X):
            source_indices = permutation.get_source_indices(feature)
            assert_array_equal(np.sort(source_indices), indices)
            assert (source_indices != indices).all()
            frames.append(frames[0].assign(**{name: frames[0][name].array[source_indices]}))
        errors = []
        for frame in frames:
            columns = model.estimators_features_[index] if is_external else slice(None)
            predicted = member.predict(frame.iloc[:, columns])
            losses = predicted != y[rows] if is_classifier(model) else (predicted - y[rows]) ** 2
            errors.append(np.average(losses.reshape(len(rows), -1).mean(1), weights=weights[rows]))
        result[:, index] = np.subtract(errors[1:], errors[0])
    return result


COSTS = [[0, 1, 1], [4.3, 0, 2.1], [1.2, 1, 0]]
MODELS = [
    RandomForestClassifier(),
    RandomForestRegressor(category_penalty=0),
    RandomForestClassifier(oblique=True),
    RandomForestRegressor(oblique=5),
    ExtraTreesClassifier(bootstrap=True),
    BaggingClassifier(ID3Classifier(), max_features=3, category_penalty=0),
    BaggingClassifier(C45Classifier()),
    BaggingClassifier(DecisionTreeClassifier(missing="surrogate")),
    BaggingClassifier(DecisionTreeClassifier(cost_matrix=COSTS, max_depth=4)),
]


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_importances_match_a_naive_implementation(model, has_missing, permutations):
    X, y = make_mixed_dataset(is_classifier(model), 1200, has_missing)
    rng = np.random.default_rng(1)
    X["town"], weights = (
        "t" + rng.integers(300, size=len(y)).astype(str),
        rng.integers(0, 5, len(y)),
    )
    model.set_params(n_estimators=2, random_state=0).fit(X, y, weights)
    result = oob_permutation_importance(model, X, y, sample_weight=weights, random_state=0)
    expected = compute_naive_importances(model, X, y, weights, permutations)
    assert_allclose(result.importances, expected, atol=1e-12)
    assert_allclose(result.importances_mean, expected.mean(axis=1), atol=1e-12)
    assert_allclose(result.importances_std, expected.std(axis=1), atol=1e-12)


@pytest.mark.parametrize("forest", [RandomForestClassifier, RandomForestRegressor])
def test_arrays_with_several_outputs(forest, permutations):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 3)), columns=list("abc"))
    y = np.column_stack([X["a"] > 0, X["b"].round()])
    model = forest(3, random_state=0).fit(X.to_numpy(), y)
    result = oob_permutation_importance(model, X.to_numpy(), y)
    assert not any("tree_" in vars(member) for member in model)
    expected = compute_naive_importances(model, X, y, np.ones(len(y)), permutations)
    assert_allclose(result.importances, expected, atol=1e-12)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, np.asarray, csr_matrix])
@pytest.mark.parametrize(
    "model", [BaggingClassifier(RidgeClassifier()), BaggingRegressor(LinearRegression())], ids=str
)
def test_other_estimators(model, convert, permutations):
    X, y = make_mixed_dataset(is_classifier(model), has_missing=False)
    X = X.drop(columns="sky").astype(float)
    model.set_params(n_estimators=2, max_features=2, random_state=0).fit(convert(X), y)
    result = oob_permutation_importance(model, convert(X), y, random_state=0)
    expected = compute_naive_importances(
        model, X, y, np.ones(len(y)), permutations, is_external=True
    )
    assert_allclose(result.importances, expected, atol=1e-12)


def test_only_the_seed_changes_the_result():
    X, y = make_mixed_dataset(n_rows=5000)
    model = RandomForestClassifier(20, random_state=0).fit(X, y)
    one, two, other = (
        oob_permutation_importance(model, X, y, random_state=seed, n_jobs=n_jobs).importances
        for seed, n_jobs in [(0, 1), (0, 2), (1, 1)]
    )
    assert_array_equal(one, two)
    assert (one != other).any()


def test_estimators_with_no_rows_to_permute_are_excluded():
    X, y = np.arange(4.0)[:, None], np.arange(4.0)
    model = RandomForestRegressor(20, random_state=0).fit(X, y)
    result = oob_permutation_importance(model, X, y, random_state=0)
    has_too_few_rows = [len(set(rows)) > 2 for rows in model.estimators_samples_]
    assert_array_equal(np.isnan(result.importances[0]), has_too_few_rows)
    assert_allclose(result.importances_mean, np.nanmean(result.importances))


def test_invalid_arguments_are_rejected():
    X, y = make_mixed_dataset()
    with pytest.raises(ValueError, match="fitted on 300"):
        oob_permutation_importance(RandomForestClassifier(2).fit(X, y), X[1:], y[1:])
    with pytest.raises(ValueError, match="new classes"):
        oob_permutation_importance(RandomForestClassifier(2).fit(X, y), X, y == "low")
    with pytest.raises(ValueError, match="bootstrap=True"):
        oob_permutation_importance(ExtraTreesClassifier(2).fit(X, y), X, y)
    with pytest.raises(TypeError, match="forest or bagging"):
        oob_permutation_importance(DecisionTreeClassifier().fit(X, y), X, y)
    with pytest.raises(NotFittedError):
        oob_permutation_importance(RandomForestClassifier(), X, y)


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c(n_jobs):
    X, y = make_mixed_dataset(n_rows=50_000)
    model = RandomForestClassifier(1, random_state=0).fit(X, y)
    model.estimators_ *= 5000
    timer, start = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)), time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            oob_permutation_importance(model, X, y, n_jobs=n_jobs)
    finally:
        timer.cancel()
    assert time.monotonic() - start < 1.2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_weak_flag_beats_noise_and_an_id(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "c"])
    X["id"], X["flag"] = "id" + rng.permutation(3000).astype(str), rng.random(3000) < 0.5
    y = rng.random(3000) < np.where(X["flag"], 0.6, 0.4)
    selector = OOBImportanceSelector(RandomForestClassifier(50), max_features=1, random_state=0)
    pd.testing.assert_frame_equal(selector.fit_transform(X, y), X[["flag"]])
    assert selector.get_feature_names_out().tolist() == ["flag"]
    assert selector.estimator_.feature_importances_[-1] < 0.2  # Impurity prefers the noise.


@pytest.mark.parametrize(
    ("settings", "selected"),
    [
        ({}, ["depth"]),
        ({"threshold": "median"}, ["depth", "width"]),
        ({"threshold": 0.1}, ["depth", "sky", "width"]),
        ({"threshold": 0.1, "max_features": 0.25}, ["depth"]),
        ({"threshold": 99}, []),
    ],
)
def test_the_selector_keeps_raw_columns(settings, selected):
    X, y = make_mixed_dataset(False, 2000, has_missing=False)
    selector = OOBImportanceSelector(RandomForestRegressor(20), random_state=0, **settings)
    pd.testing.assert_frame_equal(selector.fit(X, y).transform(X.iloc[:, ::-1]), X[selected])
    assert selector.transform(pl.from_pandas(X)).columns == selected


@pytest.mark.slow
@parametrize_with_checks(
    [OOBImportanceSelector(RandomForestRegressor(10))],
    expected_failed_checks=lambda _: RESAMPLING_CHECKS,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_selector_keeps_dicts_as_dicts():
    columns = {"size": [1] * 40, "color": ["red", "blue"] * 20}
    selector = OOBImportanceSelector(RandomForestClassifier(5), max_features=1, random_state=0)
    assert selector.fit_transform(columns, [0, 1] * 20) == {"color": columns["color"]}
    assert selector.transform({"color": "red", "size": 1}) == {"color": "red"}
    records = [{"size": 1}, {"color": "red"}]
    assert selector.transform(records) == [{"color": None}, {"color": "red"}]
