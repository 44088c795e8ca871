"""Both Bayes classifiers handle edge-case inputs, and follow scikit-learn's estimator API."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.persistence.models import CLASSES, X
from treefast import load, save
from treefast.baselines import BayesianNetwork, BayesianNetworkClassifier, NaiveBayesClassifier

MODELS = {
    "gaussian": NaiveBayesClassifier,
    "bins": partial(NaiveBayesClassifier, numeric="bins"),
    "tan": BayesianNetworkClassifier,
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]()


@pytest.mark.slow
@parametrize_with_checks([NaiveBayesClassifier(), BayesianNetworkClassifier(), BayesianNetwork()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_block_size_does_not_affect_predictions(model, monkeypatch):
    weights = 1 + np.arange(len(X)) % 3
    probabilities = model.fit(X, CLASSES, weights).predict_proba(X)
    monkeypatch.setattr("treefast.baselines.bayes.blocks.BLOCK_SIZE", 8)
    assert_allclose(model.fit(X, CLASSES, weights).predict_proba(X), probabilities)


def test_unseen_and_unused_categories_are_missing(model):
    model.fit(X, CLASSES)
    unseen, missing = X.assign(colour="mauve", grade="unused"), X.assign(colour=None, grade=None)
    assert_allclose(model.predict_proba(unseen), model.predict_proba(missing))


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_integer_categories_in_numeric_and_object_arrays_agree(model, dtype):
    rows = np.random.default_rng(0).choice([-3, 0, 1, 5], (60, 3))
    model.set_params(categorical_features=range(3)).fit(rows, rows.sum(axis=1) > 2)
    X_test = np.arange(-6, 9, dtype=dtype).reshape(5, 3)
    if dtype is np.float32:
        X_test = np.vstack([X_test, dtype([[0.5, np.nan, -np.inf], [1e30, -0.0, np.inf]])])
    assert_allclose(model.predict_proba(X_test), model.predict_proba(X_test.astype(object)))


def test_constant_and_all_missing_columns_are_ignored(model):
    probabilities = model.fit(X, CLASSES).predict_proba(X)
    no_text = pd.Categorical([None] * len(X))
    extended = X.assign(one=0.1, word="a", blank=np.nan, no_text=no_text)
    assert_allclose(
        model.fit(extended, CLASSES).predict_proba(extended.assign(one=7, blank=1)), probabilities
    )


def test_unseen_ids_are_ignored(model):
    probabilities = model.fit(X, CLASSES).predict_proba(X)
    model.fit(X.assign(key="k" + X.index.astype(str)), CLASSES)
    assert_allclose(model.predict_proba(X.assign(key="new")), probabilities)


def test_weights_are_repeated_rows(model):
    weights = np.where(X["colour"] == "red", 0, np.arange(len(X)) % 4)
    rows = np.repeat(np.arange(len(X)), weights)
    probabilities = model.fit(X.iloc[rows], CLASSES[rows]).predict_proba(X)
    assert_allclose(model.fit(X, CLASSES, weights).predict_proba(X), probabilities, atol=1e-9)


def test_a_class_without_weight_is_never_predicted(model):
    assert not model.fit(X, CLASSES, 1 * (CLASSES != "ant")).predict_proba(X)[:, 0].any()


def test_2000_classes(model):
    rows = np.arange(2000)[:, None]
    probabilities = model.fit(rows, rows[:, 0]).predict_proba(rows[::100])
    assert_allclose(probabilities[range(20), range(0, 2000, 100)], probabilities.max(axis=1))


@pytest.mark.parametrize(("name", "n_columns"), [("gaussian", 20_000), ("tan", 1500)])
def test_many_features(name, n_columns, monkeypatch):
    monkeypatch.setattr("treefast.baselines.bayes.tree_augmented.MAX_TOTAL_STATES", 100)
    y = np.arange(12) % 2
    rows = np.random.default_rng(0).normal(y[:, None], size=(12, n_columns))
    assert_allclose(MODELS[name]().fit(rows, y).predict_proba(rows), np.eye(2)[y], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "attribute", "change"),
    [
        ("gaussian", "theta_", lambda old: old[:, :2]),
        ("gaussian", "std_", lambda old: old * [[1], [-1], [1]]),
        ("bins", "tables_", lambda old: old[::-1]),
        ("bins", "class_prior_", lambda old: old * 2),
        ("tan", "categories_", lambda old: [categories and categories[1:] for categories in old]),
        ("tan", "cuts_", lambda old: [old[0][::-1], *old[1:]]),
    ],
)
def test_inconsistent_attributes_are_not_saved(name, attribute, change, tmp_path):
    model = MODELS[name]().fit(X, CLASSES)
    save(model, tmp_path / "model")
    assert (load(tmp_path / "model").predict_proba(X) == model.predict_proba(X)).all()
    setattr(model, attribute, change(getattr(model, attribute)))
    with pytest.raises(ValueError, match="cannot be saved"):
        save(model, tmp_path / "model")


def test_weights_near_overflow_give_the_same_structure():
    large, near_overflow = (
        BayesianNetworkClassifier().fit(X, CLASSES, each)
        for each in (2.0**300, 2.0 ** (1024 - len(X).bit_length()))
    )
    assert near_overflow.network_.parents_ == large.network_.parents_
