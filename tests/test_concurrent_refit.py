"""A call that overlaps a `fit` in another thread returns the old or the new model's result."""

import copy
import inspect
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression

import treefast as tf
from tests.inputs.estimator_cases import ALL_CASES
from treefast.baselines import BayesianNetwork
from treefast.data.training_set import set_fitted_attributes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MODELS = [
    estimator_case()
    for estimator_case in ALL_CASES
    if not estimator_case.is_booster and not estimator_case.variant
]
MODELS += [
    tf.BaggingClassifier(LogisticRegression(), 2, random_state=0),
    tf.AdaBoostClassifier(LogisticRegression(), n_estimators=2),
]
FITTING_METHODS = {"fit", "fit_predict", "fit_transform", "prune", "cost_complexity_pruning_path"}
X_TEST = np.array([[0, "b"], [3, "c"], [5, "d"], [1, "c"]], object)


def make_training_data(model, class_count, categories):
    """Return X and y. The two calls differ in their classes and in the codes of the categories."""
    rng = np.random.default_rng(class_count)
    y = np.arange(60) % class_count
    numbers = y + rng.integers(0, 2, 60)
    if has_external_members(model):
        return np.column_stack([numbers, -y]), y
    X = np.array([*zip(numbers, rng.choice(list(categories), 60), strict=True)], object)
    return X, y * class_count


def has_external_members(model):
    return isinstance(getattr(model, "estimator", None), LogisticRegression)


def list_calls(model):
    """Return each public method that takes X, as a function of the model."""
    X = np.eye(4, 2) if has_external_members(model) else X_TEST
    calls = {}
    for name in dir(type(model)):
        method = None if name[0] == "_" or name in FITTING_METHODS else getattr(model, name, None)
        if inspect.ismethod(method) and "X" in (parameters := inspect.signature(method).parameters):
            arguments = (X, [0, 0, 2, 5]) if "y" in parameters else (X,)
            calls[name] = lambda each, name=name, args=arguments: getattr(each, name)(*args)
    if hasattr(model, "feature_importances_"):
        calls["feature_importances_"] = lambda each: each.feature_importances_
    return calls


def convert_to_lists(result):
    if isinstance(result, Iterator | tuple | list):
        return [convert_to_lists(each) for each in result]
    return result.toarray().tolist() if issparse(result) else np.asarray(result).tolist()


def call_with_refit(call, model, refit, event_index):
    """Run `refit` at one function call or return within `call`. Also return their count."""
    events = count()

    def profile(frame, event, argument):
        if next(events) == event_index:
            refit(model)

    sys.setprofile(profile)
    try:
        return convert_to_lists(call(model)), next(events)
    finally:
        sys.setprofile(None)


def assert_isolated(call, old, new, refit_with_data):
    expected = [convert_to_lists(call(old)), convert_to_lists(call(new))]
    fitted = {name: value for name, value in vars(new).items() if name.endswith("_")}
    _, event_count = call_with_refit(call, old, None, -1)
    for index in {*range(8), *range(0, event_count, event_count // 8 + 1)}:
        result, _ = call_with_refit(
            call, copy.copy(old), lambda m: set_fitted_attributes(m, fitted), index
        )
        assert result in expected, index
    if refit_with_data:
        result, _ = call_with_refit(call, copy.copy(old), refit_with_data, event_count // 3)
        assert result in expected


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_refit_during_a_call_gives_the_old_or_the_new_result(model):
    new_data = make_training_data(model, 5, "abcd")
    old, new = clone(model).fit(*make_training_data(model, 2, "bcd")), clone(model).fit(*new_data)
    calls = list_calls(old)
    assert "predict_proba" in calls or "decision_function" in calls or not is_classifier(model)
    for name, call in calls.items():
        assert_isolated(call, old, new, name == "predict" and (lambda each: each.fit(*new_data)))


def test_a_refit_during_a_query_gives_the_old_or_the_new_result():
    old = BayesianNetwork([(0, 1)]).fit([["b", "x"], ["c", "y"], ["c", "x"]])
    new = clone(old).fit([["a", "w"], ["b", "y"], ["c", "x"], ["c", "y"]])
    assert_isolated(lambda network: network.query(0, {1: "x"}), old, new, None)
    assert_isolated(lambda network: network.probability({0: "c", 1: "x"}), old, new, None)


def test_predict_runs_while_another_thread_refits_with_more_classes():
    X = np.random.default_rng(0).random((2000, 2))
    targets = [(X[:, 0] * class_count).astype(int) for class_count in (2, 40)]
    model = tf.AdaBoostClassifier(n_estimators=3, n_jobs=1)
    expected = [model.fit(X, y).predict(X).tolist() for y in targets]
    with ThreadPoolExecutor(1) as pool:
        refits = pool.submit(lambda: [model.fit(X, y) for y in targets * 10])
        while not refits.done():
            assert model.predict(X).tolist() in expected
        refits.result()
