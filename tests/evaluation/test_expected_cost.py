from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.svm import LinearSVC

from treefast import DecisionTreeClassifier
from treefast.evaluation import expected_cost

X, y = [[0]] * 4, ["ill", "well", "well", "well"]
MODEL = DummyClassifier().fit(X, y)


def test_a_frame_of_costs_is_matched_by_label_and_weights_count():
    costs = pd.DataFrame([[0, 1], [10, 0]], ["well", "ill"], ["well", "ill"])
    actual = expected_cost(MODEL, X, y, cost_matrix=costs, sample_weight=[2, 1, 1, 0])
    assert actual.decisions.tolist() == ["ill"] * 4
    assert actual.risks[0].tolist() == [0.75, 2.5]
    assert (actual.expected, actual.actual, actual.actual_of_predict) == (0.75, 0.5, 5)


@pytest.mark.parametrize(
    ("classes", "labels", "risks"),
    [
        ([0, 2], [0, 1, 2], [3, 1]),
        ([1, 2], [0, 1, 2], [3.5, 2.5]),
        ([False, True], [2, 1, 0], [2.5, 3.5]),
        ([date(2020, 1, 1), date(2020, 1, 3)], [date(2020, 1, day) for day in (1, 2, 3)], [3, 1]),
    ],
)
def test_a_frame_of_costs_may_have_more_classes_of_any_kind(classes, labels, risks):
    costs = pd.DataFrame([[0, 1, 2], [3, 0, 5], [6, 7, 0]], labels, labels)
    model = DecisionTreeClassifier().fit([[0], [0]], classes)
    assert expected_cost(model, [[0]], cost_matrix=costs).risks.tolist() == [risks]


@pytest.mark.parametrize(
    ("rows", "message"), [(["well", "sick"], "no row for the class ill"), (["ill"] * 2, "two rows")]
)
def test_a_cost_frame_with_wrong_labels_is_rejected(rows, message):
    with pytest.raises(ValueError, match=message):
        expected_cost(MODEL, X, cost_matrix=pd.DataFrame(1 - np.eye(2), rows, ["well", "ill"]))


def test_decisions_are_those_of_a_tree_with_the_same_costs():
    X, y = load_iris(return_X_y=True)
    costs = [[0, 1, 1], [1, 0, 1], [1, 20, 0]]
    plain = DecisionTreeClassifier(max_depth=2).fit(X, y)
    cost_sensitive = DecisionTreeClassifier(max_depth=2, cost_matrix=costs).fit(X, y)
    actual = expected_cost(plain, X, y, cost_matrix=costs)
    np.testing.assert_array_equal(actual.decisions, cost_sensitive.predict(X))
    assert actual.expected == pytest.approx(actual.actual)
    assert actual.actual < actual.actual_of_predict


def test_a_tie_goes_to_the_first_class_and_a_new_label_costs_most():
    actual = expected_cost(MODEL, X[:2], ["ill", "new"], cost_matrix=[[0, 3], [1, 0]])
    assert (actual.decisions[0], actual.actual) == ("ill", 1.5)


@pytest.mark.parametrize(
    ("model", "costs", "message"),
    [(LinearSVC(), 1, "predict_proba"), (MODEL, None, "None"), (MODEL, [[0, 1]], "each pair")],
)
def test_invalid_input_is_named_in_the_error(model, costs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        expected_cost(model, X, cost_matrix=costs)
