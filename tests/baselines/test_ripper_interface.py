"""RIPPER on edge-case inputs, its printed rules, and its persistence."""

import signal
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.persistence.models import CLASSES, WEIGHTS, X, assert_same, get_fitted_model
from treefast import extract_rules, save
from treefast.baselines import RipperClassifier

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "Rows are held out at random."
}
ORDERED = pd.CategoricalDtype(["low", "mid", "top", "unused"], ordered=True)


def fit(X, y, sample_weight=None, **parameters):
    return RipperClassifier(**{"random_state": 0} | parameters).fit(X, y, sample_weight)


@parametrize_with_checks(
    [RipperClassifier()], expected_failed_checks=lambda model: EXPECTED_FAILURES
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([3.0, 1.0, None], "x > 2"),
        ([None, 1.0, 3.0], "x is missing"),
        ([1.0, None, None], "x is not missing"),
        ([np.inf, 1.0, None], "x > 1"),
        (["a", "b", None], "x = a"),
        ([None, "a", "b"], "x is missing"),
        ([True, False, False], "x = True"),
        (pd.array([None, True, False]), "x is missing"),
        (pd.Categorical(["top", "low", "mid"], dtype=ORDERED), "x in {top, unused}"),
        (pd.to_datetime(["2020-01-01", "2020-01-03", None]), "x <= 2020-01-02T00:00:00"),
    ],
)
def test_conditions_are_formatted_by_feature_type(values, text):
    frame, y = pd.DataFrame({"x": values}).iloc[[0, 1, 2] * 10], ["yes", "no", "no"] * 10
    model = fit(frame, y)
    rule, _ = extract_rules(model)
    assert rule.describe_conditions() == text
    assert_array_equal(rule.covers(frame), [1, 0, 0] * 10)
    assert_array_equal(model.predict(frame), y)


@pytest.mark.parametrize(
    "values",
    [
        16_777_216 + np.arange(4),
        2**60 + np.arange(4),
        1e-12 * np.arange(4),
        1 + np.finfo(float).eps * np.arange(4),
        1 + np.finfo(np.float32).eps * np.arange(4, dtype=np.float32),
        np.array([-np.inf, -1.5e308, 1.5e308, np.inf]),
    ],
)
def test_separable_values_are_separated(values):
    for y in np.eye(4, dtype=int):
        model = fit(values.repeat(12)[:, None], y.repeat(12))
        assert_array_equal(model.predict(values[:, None]), y)


def test_the_first_printed_rule_that_covers_a_row_is_its_prediction():
    model = get_fitted_model("ripper")
    rules, rng = extract_rules(model), np.random.default_rng(0)
    mixed = X.apply(lambda column: column.sample(900, replace=True, random_state=rng).array)
    mixed.loc[::7, "colour"], mixed.loc[::5, "grade"] = "unseen", None
    first = np.argmax([rule.covers(mixed) for rule in rules], axis=0)
    assert len(set(first)) == len(rules) > 5
    assert_array_equal(rules.apply(mixed), first)
    assert_array_equal(model.predict(mixed), [rules[number].prediction for number in first])
    assert rules.explain(mixed[:1]) == f"{first[0]}: {rules[first[0]]}"
    for number, rule in enumerate(rules):
        weights = WEIGHTS * (model.apply(X) == number)
        probabilities = [weights @ (name == CLASSES) / weights.sum() for name in model.classes_]
        assert_allclose(model.predict_proba(X)[weights.argmax()], probabilities)
        assert_allclose(
            [rule.support, rule.confidence], [weights.sum() / WEIGHTS.sum(), max(probabilities)]
        )
        assert rule.n_rows == np.count_nonzero(weights)


def test_rules_accept_custom_names_and_are_unaffected_by_a_refit():
    model = fit([[0], [1], [1]] * 9, [0, 1, 1] * 9)
    rules = extract_rules(model, feature_names=["x"], class_names=["no", "yes"])
    model.fit([[0]], [7])
    assert rules.explain([0]).startswith("0: if x <= 0.5 then no ")
    assert rules.predict([[0], [1]]).tolist() == ["no", "yes"]
    with pytest.raises(NotFittedError):
        extract_rules(RipperClassifier())


@pytest.mark.parametrize(
    ("rows", "y", "probabilities"),
    [
        ([[1]], [0], [1]),
        ([[1], [2]], [0, 0], [1]),
        ([[1, None]] * 40, [0, 1, 1, 1] * 10, [0.25, 0.75]),
        ([["a"]] * 2000, range(2000), [1 / 2000] * 2000),
    ],
)
def test_without_a_useful_condition_it_predicts_the_class_frequencies(rows, y, probabilities):
    assert_allclose(fit(rows, list(y)).predict_proba(rows[:1]), [probabilities])


def test_zero_weight_rows_are_ignored_and_tiny_weights_are_rescaled():
    numbers, kept = X[["size", "depth"]].to_numpy(), WEIGHTS > 0
    expected = fit(numbers[kept], CLASSES[kept]).predict_proba(numbers)
    assert len(np.unique(expected, axis=0)) > 1
    for scale in 1, 1e-15:
        assert_allclose(fit(numbers, CLASSES, scale * kept).predict_proba(numbers), expected)


@pytest.mark.parametrize("weights", [np.logspace(-15, 15, len(X)), 1e306])
def test_extreme_weights_give_valid_probabilities(weights):
    assert_allclose(fit(X, CLASSES, weights).predict_proba(X).sum(axis=1), 1)


def test_the_seed_determines_the_model():
    models = [fit(X, CLASSES, 30, random_state=seed) for seed in (0, 0, 1)]
    assert_same(*models[:2])
    assert str(extract_rules(models[0])) != str(extract_rules(models[2]))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_an_interrupted_fit_leaves_the_earlier_model():
    model, rng = fit(X, CLASSES, n_optimizations=0), np.random.default_rng(0)
    before = dict(vars(model.set_params(n_optimizations=10**5)))
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(rng.random((500, 5)), rng.integers(0, 2, 500))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert all(vars(model)[name] is value for name, value in before.items())


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("n_tests", [1, 1], "default"),
        ("n_tests", [2, 0], "number of conditions"),
        ("n_rows", [1], "length of weights and n_rows"),
        ("columns", [1], "columns"),
        ("operators", [5], "operators or values"),
        ("operators", [0], "no order"),
        ("values", [2.0], "no category"),
        ("weights", [[1.0, 0], [0, 0]], "weights must be"),
        ("weights", [[1.0], [1.0]], "classes"),
    ],
)
def test_rules_inconsistent_with_their_model_are_rejected(tmp_path, name, value, message):
    model = fit([["a"], ["b"], ["b"]] * 9, [0, 1, 1] * 9)
    model.decision_list_ = replace(model.decision_list_, **{name: np.array(value)})
    with pytest.raises(ValueError, match=message):
        save(model, tmp_path / "model")
