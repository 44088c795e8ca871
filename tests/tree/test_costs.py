"""With a `cost_matrix`, a leaf predicts the class of minimum expected cost."""

import numpy as np
import pandas as pd
import pytest

from tests.support.datasets import make_problem
from tests.support.estimators import CLASSIFIERS, assert_identical, get_estimator_name
from treefast import export_text

pytestmark = pytest.mark.parametrize("classifier", CLASSIFIERS, ids=get_estimator_name)
X, Y = [[0]] * 4, ["well", "well", "well", "ill"]


def test_costs_change_the_decisions_but_not_the_splits(classifier):
    problem = make_problem(
        "gini", 0, 300, ["real", ("category", 4)], missing_fraction=0.2, n_classes=3
    )
    costs, frame = [[0, 1.1, 2.3], [7.1, 0.2, 4.7], [1.3, 0.9, 0]], problem.to_frame()
    plain = problem.fit(classifier, max_depth=3, pruning=None)
    model = problem.fit(classifier, max_depth=3, pruning=None, cost_matrix=costs)
    if classifier.__name__ != "C45Classifier":  # Which collapses subtrees that save no error.
        assert_identical(model, plain)
    expected = [
        min(range(3), key=lambda label: sum(proba[true] * costs[true][label] for true in range(3)))
        for proba in model.predict_proba(frame)
    ]
    assert model.predict(frame).tolist() == expected != plain.predict(frame).tolist()


@pytest.mark.parametrize(("cost", "expected"), [(2.9, "well"), (3, "ill"), (3.1, "ill")])
def test_rows_are_true_classes_and_the_first_class_wins_a_tie(classifier, cost, expected):
    model = classifier(cost_matrix=[[0, cost], [1, 0]]).fit(X, Y)
    assert model.predict([[0]]) == [expected]
    assert model.predict_proba([[0]]).tolist() == [[0.25, 0.75]]
    assert export_text(model) == f"|--- class: {expected}\n"


def test_a_frame_of_costs_is_matched_by_label(classifier):
    labels = ["well", "absent", "ill"]
    costs = pd.DataFrame([[0, 9, 1], [9, 0, 9], [5, 9, 0]], labels, labels)
    assert classifier(cost_matrix=costs).fit(X, Y).cost_matrix_.tolist() == [[0, 5], [1, 0]]


@pytest.mark.parametrize(
    "costs",
    [
        "high",
        [0, 1],
        [[0, 1], [1]],
        np.ones((3, 3)),
        np.zeros((2, 2)),
        [[0, -1], [1, 0]],
        [[0, np.nan], [1, 0]],
        [[0, np.inf], [1, 0]],
        pd.DataFrame(1 - np.eye(2), ["well", "sick"], ["well", "sick"]),
    ],
)
def test_bad_costs_are_rejected(classifier, costs):
    with pytest.raises(ValueError, match="cost_matrix"):
        classifier(cost_matrix=costs).fit(X, Y)


def test_costs_with_several_outputs_are_rejected(classifier):
    with pytest.raises(ValueError, match=r"cost_matrix.*multiple outputs"):
        classifier(cost_matrix=1 - np.eye(2)).fit(X, np.column_stack([Y, Y]))
