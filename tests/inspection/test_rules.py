"""Rules cover every row once, and agree with `predict`."""

import pickle
import re

import narwhals
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from tests.support.estimators import predict_outputs
from tests.support.export_cases import (
    CHAIN_DEPTH,
    SPECIAL_STRINGS,
    TREE_FITTERS,
    fit_chain_tree,
    fit_special_string_tree,
    make_mixed_frame,
)
from treefast import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
    extract_rules,
)
from treefast.data import read_features
from treefast.inspection import Rule, RuleList
from treefast.inspection.rules.clauses import Clause, Operand
from treefast.tree.conditions import Condition


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "missing_fraction"), [(0, 0), (1, 0.15), (2, 0.4)])
@pytest.mark.parametrize("kind", TREE_FITTERS)
def test_each_rules_conditions_cover_the_rows_of_its_leaf(kind, seed, missing_fraction):
    model = TREE_FITTERS[kind](*make_mixed_frame(seed, 100, missing_fraction))
    X, _ = make_mixed_frame(9, 300, 0.3, has_unseen_categories=True)
    rules, values = extract_rules(model), model.schema_.encode(X, "test")
    coverage = np.column_stack([rule.covers_cells(values) for rule in rules])
    assert_allclose(coverage.sum(axis=1), 1)
    assert_allclose(coverage, rules.shares(X).toarray())
    assert_array_equal(rules.leaves[rules.apply(X)], model.apply(X))
    assert sum(rule.support for rule in rules) == pytest.approx(1)
    for rule in rules:
        assert len({clause.operand for clause in rule.clauses}) == len(rule.clauses)
    is_single_rule = coverage.max(axis=1) == 1
    predicted = np.array([rule.prediction for rule in rules])[coverage.argmax(axis=1)]
    assert_array_equal(predicted[is_single_rule], model.predict(X)[is_single_rule])
    if model.missing == "fractional":
        average = coverage @ model.tree_.value[rules.leaves, 0]
        assert_allclose(average.squeeze(), predict_outputs(model, X), atol=1e-12)
    else:
        assert is_single_rule.all()
    assert len(rules.to_frame()) == len(re.findall(r"^\d+: if ", str(rules), re.M)) == len(rules)


def evaluate_printed_condition(text, X):
    """Return which rows satisfy one printed condition, by parsing its text."""
    text = text.strip("()")
    name = next(word for word in text.split() if word in X)
    column, is_missing = X[name], X[name].isna()
    if " is " in text:
        return is_missing != ("not" in text)
    condition = text.removesuffix(" or missing")
    if match := re.fullmatch(r"\w+ (=|!=|in|not in) \{?(.*?)\}?", condition):
        passes = column.astype(str).isin(match[2].split(", ")) == (match[1] in ("=", "in"))
    else:
        passes = X.eval(re.sub(r"(\d{4}-\S+)", r"'\1'", condition))
    return passes.where(~is_missing, condition != text)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cart-learn", "one_vs_rest-learn", "id3-learn", "extra"])
def test_the_printed_rules_predict_as_the_tree_does(kind):
    X, y = make_mixed_frame(3, 70)
    model, (X_test, _) = TREE_FITTERS[kind](X, y), make_mixed_frame(4, has_unseen_categories=True)
    X_known = X_test.assign(town=X_test["town"].where(X_test["town"].isin(X["town"])))
    predicted, match_count = model.predict(X_test), 0
    for conditions, label in re.findall(r": if (.*) then (\d)", str(extract_rules(model))):
        is_match = np.all(
            [evaluate_printed_condition(each, X_known) for each in conditions.split(" and ")],
            axis=0,
        )
        assert (predicted[is_match] == int(label)).all()
        match_count += is_match
    assert (match_count == 1).all()


def test_support_and_confidence_are_fractions_of_the_weight():
    X, y = make_mixed_frame(0)
    weights = np.random.default_rng(0).uniform(1, 5, len(y))
    for rule in extract_rules(TREE_FITTERS["costs-learn"](X, y).fit(X, y, weights)):
        rows = rule.covers(X) == 1
        assert rule.n_rows == rows.sum()
        assert rule.support == pytest.approx(weights[rows].sum() / weights.sum())
        is_correct = y[rows] == rule.prediction
        assert rule.confidence == pytest.approx(np.average(is_correct, weights=weights[rows]))


TRIPS = pd.DataFrame({"sky": ["rain"] * 3 + ["sun"] * 5, "km": [4, 5, 6, 1, 2, 3, 2, 1]})
MODES = ["bus"] * 3 + ["walk"] * 5


def test_a_surrogate_is_printed():
    rules = extract_rules(DecisionTreeClassifier(missing="surrogate").fit(TRIPS, MODES))
    assert rules.explain({"km": 9, "sky": None, "other": 0}) == (
        "0: if sky = rain then bus  [support 37.5%, confidence 100.0%]\n"
        "    where sky is missing: [km > 3.5; if unknown, no]"
    )
    assert "missing" not in rules.to_text(show_missing=False)


def test_a_fractional_row_lists_its_rules():
    rules = extract_rules(C45Classifier().fit(TRIPS[["sky"]], MODES))
    assert rules.explain(["hail"]).splitlines() == [
        "62.5% of the row takes rule 1: if sky = sun then walk  [support 62.5%, confidence 100.0%]",
        "    where sky is missing: 62.5% of the row passes",
        "37.5% of the row takes rule 0: if sky = rain then bus  [support 37.5%, confidence 100.0%]",
        "    where sky is missing: 37.5% of the row passes",
        "Together they predict walk.",
    ]


def test_a_row_is_explained_in_any_form():
    X, y = make_mixed_frame(0)
    rules = extract_rules(DecisionTreeClassifier().fit(X, y))
    for index, number in enumerate(rules.apply(X[:15])):
        row = X.iloc[index]
        by_name = row, row[::-1].to_dict(), [dict(row)]
        for form in X.iloc[[index]], *by_name, list(row), [list(row)]:
            assert rules.explain(form) == f"{number}: {rules[number]}"
    with pytest.raises(ValueError, match="one row, but got 2"):
        rules.explain(X[:2])
    with pytest.raises(ValueError, match=r"lacks .*'count'"):
        rules.explain({"real": 1, "cuont": 2})


@pytest.mark.parametrize(
    "values", [1e-12 * np.arange(4), 1 + 1e-9 * np.arange(4), 2**60 + np.arange(4)], ids=str
)
def test_close_thresholds_are_printed_distinctly(values):
    rules = extract_rules(DecisionTreeRegressor().fit(values[:, None], range(4)))
    assert len(set(re.findall(r"<= (\S+)", str(rules)))) == 3
    assert_array_equal([rule.covers(values[:, None]) for rule in rules], np.eye(4))


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_a_frame_has_columns_for_each_output(backend):
    model = DecisionTreeClassifier().fit([[0], [1]], [["a", "c"], ["b", "d"]])
    frame = extract_rules(model).to_frame(backend)
    assert np.array(frame["prediction_1"]).tolist() == ["c", "d"]
    assert np.array(frame["confidence_0"]).tolist() == [1, 1]


def test_names_are_literal_or_replaced():
    rules = extract_rules(fit_special_string_tree("a\\b"))
    assert all(f"a\\b = {rule.prediction}" in str(rule) for rule in rules)
    assert {rule.prediction for rule in rules} == set(SPECIAL_STRINGS)
    model = DecisionTreeClassifier().fit([[0], [1], [2]], [0, 1, 1])
    rules = extract_rules(model, feature_names=["x"], class_names=["no", "yes"])
    assert str(rules[0]).startswith("if x <= 0.5 then no")
    assert (rules.predict([[0]]), model.predict([[0]])) == (["no"], [0])


def test_rules_are_unchanged_by_refitting_and_pickling():
    model = DecisionTreeClassifier().fit([[0], [1]], ["a", "b"])
    rules = extract_rules(model)
    model.fit([[0], [1]], ["c", "d"])
    assert pickle.loads(pickle.dumps(rules)).predict([[0], [1]]).tolist() == ["a", "b"]


def test_a_rule_needs_no_tree():
    schema, _ = read_features(TRIPS)
    clause = Clause(Operand("km", 1), Condition(schema.features[1], above=3.5))
    rules = RuleList(
        [Rule((clause,), "bus", 0.375, 1, 3, schema), Rule((), "walk", 0.625, 1, 5, schema)]
    )
    assert str(rules) == (
        "0: if km > 3.5 then bus  [support 37.5%, confidence 100.0%]\n"
        "1: if true then walk  [support 62.5%, confidence 100.0%]"
    )
    assert_array_equal(rules[0].covers(TRIPS), TRIPS["km"] > 3.5)


@pytest.mark.slow
def test_a_chain_merges_to_one_condition_a_rule():
    rules = extract_rules(fit_chain_tree())
    assert len(rules) == CHAIN_DEPTH + 1
    assert {len(rule.clauses) for rule in rules} == {1}
    assert str(rules[7:9]).startswith(f"7: {rules[7]}\n8: ")
    assert "9,981 more rules" in repr(rules)
    assert "4999.5 < feature_0 <= 5000.5 then 0" in rules.explain([5000])


def test_text_length_is_linear_in_the_branch_count():
    X = "c" + np.arange(2000).astype(str)[:, None]
    model = ID3Classifier(missing="fractional").fit(X, np.arange(2000) % 2)
    assert len(str(extract_rules(model))) < 2000 * 200


def test_only_a_fitted_tree_is_accepted():
    with pytest.raises(NotFittedError):
        extract_rules(DecisionTreeClassifier())
    with pytest.raises(TypeError, match="estimators_"):
        extract_rules(RandomForestClassifier())


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_a_frame_of_rules_with_interval_labels(backend):
    y = pd.Series(pd.cut([1, 7], [0, 5, 10]))
    frame = extract_rules(DecisionTreeClassifier().fit([[0], [1]], y)).to_frame(backend)
    expected = y.tolist() if backend == "pandas" else ["(0, 5]", "(5, 10]"]
    assert narwhals.from_native(frame)["prediction"].to_list() == expected
