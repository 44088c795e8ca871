"""Naive Bayes matches textbook examples and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from treefast.baselines import NaiveBayesClassifier

BORROWERS = list(
    zip(
        ["yes", "no", "no", "yes", "no", "no", "yes", "no", "no", "no"],
        "smsmdmdsms",
        [125, 100, 70, 120, 95, 60, 220, 85, 75, 90],
        strict=True,
    )
)
DEFAULTED = [label == "y" for label in "nnnnynnyny"]


def predict_joint(model, row):
    return np.exp(model.predict_joint_log_proba([row])[0])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"alpha": 0}, [1 / 15, 1 / 45]), ({"priors": "smoothed"}, [28 / 459, 5 / 153])],
)
def test_li_hangs_example(settings, expected):
    X = list(zip("111112222233333", "SMMSSSMMLLLMMLL", strict=True))
    y = [-1, -1, 1, 1, -1, -1, -1, 1, 1, 1, 1, 1, 1, 1, -1]
    model = NaiveBayesClassifier(**settings).fit(X, y)
    assert_allclose(predict_joint(model, ["2", "S"]), expected)
    assert model.predict([["2", "S"]]) == -1


@pytest.mark.parametrize(
    ("settings", "likelihoods"),
    [
        ({"alpha": 0}, [0.002348505, 0]),
        ({"m": 3, "p": [2 / 3, 1 / 3]}, [0.002589226, 1.350196e-10]),
        ({"m": 3, "p": {True: 1 / 3, False: 2 / 3}}, [0.002589226, 1.350196e-10]),
    ],
)
def test_the_borrower_example(settings, likelihoods):
    model = NaiveBayesClassifier(ddof=1, var_smoothing=0, **settings).fit(BORROWERS, DEFAULTED)
    assert_allclose([model.theta_[:, 2], model.var_[:, 2]], [[110, 90], [2975, 25]])
    assert_allclose(predict_joint(model, ["no", "m", 120]) / [0.7, 0.3], likelihoods, rtol=1e-6)
    assert_allclose(
        predict_joint(model, [None, None, 120]) / [0.7, 0.3], [7.192295e-3, 1.215177e-9], 1e-6
    )


def test_the_m_estimate_divides_m_among_the_categories():
    model = NaiveBayesClassifier(m=3).fit(BORROWERS, DEFAULTED)
    assert model.categories_[1] == ("d", "m", "s")
    assert_allclose(model.tables_[1][1], [2 / 6, 1 / 6, 3 / 6])


@pytest.mark.parametrize(("n_rows", "n_columns", "n_classes"), [(500, 9, 3), (120, 130, 40)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_scikit_learn_agrees(n_rows, n_columns, n_classes, is_weighted):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_columns)) * (1 + y[:, None]) + y[:, None]
    weights = 1 + rng.random(n_rows) if is_weighted else None
    priors = rng.dirichlet(np.ones(n_classes))
    pairs = [
        (X, {"var_smoothing": 0, "priors": priors}, GaussianNB(var_smoothing=0, priors=priors)),
        (
            X.astype(int) % 4,
            {"alpha": 0.5, "categorical_features": range(n_columns)},
            CategoricalNB(alpha=0.5),
        ),
    ]
    for rows, settings, reference in pairs:
        estimator = NaiveBayesClassifier(**settings).fit(rows, y, weights)
        reference.fit(rows, y, weights)
        for method in "predict_joint_log_proba", "predict_log_proba", "predict_proba":
            assert_allclose(
                getattr(estimator, method)(rows), getattr(reference, method)(rows), atol=1e-9
            )


def test_missing_values_are_skipped():
    X = [[1, "a"], [3, None], [None, "b"], [4, "a"], [8, "a"], [None, None]]
    model = NaiveBayesClassifier(var_smoothing=0).fit(X, [0, 0, 0, 1, 1, 1])
    assert_allclose(predict_joint(model, [5, None]), norm.pdf(5, [2, 6], [1, 2]) / 2)
    assert_allclose(predict_joint(model, [None, "a"]), [2 / 4 / 2, 3 / 4 / 2])


def test_a_feature_missing_in_one_class_uses_the_pooled_distribution():
    X = [[1, "a"], [3, "a"], [5, "a"], [7, "b"], [None, None]]
    model = NaiveBayesClassifier(alpha=0).fit(X, [0, 0, 1, 1, 2])
    assert_allclose([model.theta_[2, 0], model.var_[2, 0]], [4, 5])
    assert_allclose(model.tables_[1][2], [0.75, 0.25])


def test_a_class_too_small_for_ddof_uses_the_pooled_variance():
    model = NaiveBayesClassifier(ddof=1).fit([[0], [2], [4]], [0, 0, 1])
    assert_allclose(model.var_[:, 0], [2, 8 / 3])


@pytest.mark.parametrize(("scale", "shift"), [(1e-300, 0), (1e307, 0), (1, 1e15), (2.0**-52, 1)])
def test_predictions_are_invariant_to_feature_scale(scale, shift):
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = rng.integers(6, size=(60, 2)) + 3.0 * y[:, None]
    transformed = X * [scale, 1] + [shift, 0]
    probabilities = [
        NaiveBayesClassifier().fit(rows, y).predict_proba(rows) for rows in (X, transformed)
    ]
    assert_allclose(*probabilities, atol=0.15 if shift else 1e-9)  # A shifted mean is rounded.


def test_extreme_float64_values_are_separated():
    X = [[-1.5e308], [-1.4e308], [1.4e308], [1.5e308]]
    assert NaiveBayesClassifier().fit(X, [0, 0, 1, 1]).predict(X).tolist() == [0, 0, 1, 1]


def test_infinity_needs_bins():
    X, y = [[0, -np.inf], [0, 1], [0, 2], [0, np.inf]], [0, 1, 1, 0]
    assert NaiveBayesClassifier(numeric="bins").fit(X, y).predict(X).tolist() == y
    with pytest.raises(ValueError, match="'feature_1' of X holds infinity"):
        NaiveBayesClassifier().fit(X, y)
    with pytest.raises(ValueError, match="'feature_1' of X holds infinity"):
        NaiveBayesClassifier().fit(X[1:3], [0, 1]).predict(X)


def test_bins_hold_equal_weights():
    model = NaiveBayesClassifier(numeric="bins", n_bins=4)
    X, y = np.arange(8)[:, None], np.arange(8) % 2
    assert model.fit(X, y).cuts_[0].tolist() == [1.5, 3.5, 5.5]
    assert model.fit(X, y, [3, 3, 1, 1, 1, 1, 1, 1]).cuts_[0].tolist() == [0.5, 1.5, 4.5]


def test_a_row_with_zero_likelihood_gets_the_priors():
    model = NaiveBayesClassifier(alpha=0).fit([["a", "x"], ["b", "y"], ["b", "y"]], [0, 1, 1])
    assert_allclose(model.predict_proba([["a", "y"], ["a", "x"]]), [[1 / 3, 2 / 3], [1, 0]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"priors": [0.5, 0.6]}, "sum to 1"),
        ({"priors": [1]}, "for each class"),
        ({"priors": {True: 1}}, "for each class"),
        ({"m": 1, "p": [0.5, -1]}, "for each class"),
        ({"p": 0.5}, "needs m"),
        ({"n_bins": 257}, "n_bins"),
    ],
)
def test_invalid_parameters(settings, message):
    with pytest.raises(ValueError, match=message):
        NaiveBayesClassifier(**settings).fit(BORROWERS, DEFAULTED)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_rows_with_missing_values_match_a_naive_density(dtype):
    rng = np.random.default_rng(0)
    X, y = rng.normal(5, size=(90, 37)).astype(dtype), np.arange(90) % 3
    X[rng.random(X.shape) < 0.1] = np.nan
    model = NaiveBayesClassifier(var_smoothing=0).fit(X, y)
    groups = X.astype(np.float64).reshape(30, 3, 37)
    means, variances = np.nanmean(groups, axis=0), np.nanvar(groups, axis=0)
    terms = (X[:, None] - means) ** 2 / variances + np.log(2 * np.pi * variances)
    expected = np.log(1 / 3) - np.nansum(terms, axis=2) / 2
    assert model.predict_joint_log_proba(X) == pytest.approx(expected, rel=1e-12)
