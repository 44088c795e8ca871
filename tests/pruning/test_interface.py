"""The `pruning` parameter and the `prune` method, on ordinary, extreme and invalid input."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.support.estimators import (
    assert_identical,
    assert_same_splits,
    make_noisy_dataset,
    make_weight_check_xfails,
)
from tests.support.subprocess_runner import run_python
from treefast import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
)
from treefast.pruning import CostComplexity, EntropyLoss, ErrorBased, Pessimistic, ReducedError

CLASSIFICATION_METHODS = ["error_based", "pessimistic", "mdl", "entropy_loss"]
VALIDATION_METHODS = ["cv", "cost_complexity", "reduced_error"]
NAMES = CLASSIFICATION_METHODS + VALIDATION_METHODS

each_name = pytest.mark.parametrize("name", NAMES)


def get_expected_failed_checks(estimator):
    reason = "Folds can separate the copies of a row, but cannot split its weight."
    holds_out = estimator.pruning in VALIDATION_METHODS
    return make_weight_check_xfails(reason) if holds_out else {}


@pytest.mark.slow
@parametrize_with_checks(
    [
        DecisionTreeClassifier(pruning="cv"),
        DecisionTreeClassifier(pruning=ErrorBased()),
        DecisionTreeRegressor(pruning=CostComplexity(cp=0.01)),
        DecisionTreeRegressor(pruning="reduced_error"),
        ID3Classifier(pruning="mdl"),
    ],
    expected_failed_checks=get_expected_failed_checks,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", [*CLASSIFICATION_METHODS, "cv"])
@pytest.mark.parametrize("learner", [DecisionTreeClassifier, ID3Classifier, C45Classifier])
def test_prune_gives_a_copy_like_the_fit_with_that_pruning(learner, name):
    X, y = make_noisy_dataset(1500)
    y = np.array(["a", "b", "c"])[y]
    model = learner(pruning=None, class_weight={"b": 0.3}).fit(X, y)
    before = pickle.dumps(model)
    pruned = model.prune(name, X, y)
    assert pickle.dumps(model) == before
    assert pruned.pruning == name
    assert pruned.get_n_leaves() < model.get_n_leaves()
    assert_identical(pickle.loads(pickle.dumps(pruned)), clone(pruned).fit(X, y))


def test_a_table_belongs_to_the_last_pruning():
    X, y = make_noisy_dataset()
    model = DecisionTreeClassifier(pruning="cv").fit(X, y)
    assert not hasattr(model.prune("mdl"), "pruning_table_")
    assert hasattr(model, "pruning_table_")
    assert not hasattr(model.set_params(pruning=None).fit(X, y), "pruning_table_")


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (DecisionTreeRegressor(pruning=CostComplexity()), {"pruning__cp": [1, 0.05]}),
        (DecisionTreeClassifier(pruning="pessimistic"), {"pruning__penalty": [500, 1]}),
    ],
)
def test_a_methods_parameters_can_be_searched(model, grid):
    before = repr(model)
    assert GridSearchCV(model, grid, cv=3).fit(*make_noisy_dataset()).best_index_ == 1
    assert repr(model) == before


def test_a_base_estimator_of_a_forest_is_pruned_by_ccp_alpha_and_by_prune():
    X, y = make_noisy_dataset()
    assert RandomForestClassifier(2, ccp_alpha=1).fit(X, y).estimators_[0].get_n_leaves() == 1
    member = RandomForestClassifier(2, random_state=0).fit(X, y).estimators_[0]
    assert len(set(member.prune(CostComplexity(cp=1)).apply(X))) == 1


@each_name
def test_a_zero_weight_deletes_a_row_and_small_weights_are_rescaled(name):
    X, y = make_noisy_dataset()
    weights = np.random.default_rng(0).integers(3, size=200).astype(float)
    kept, model = weights > 0, DecisionTreeClassifier(pruning=name)
    expected = clone(model).fit(X[kept], y[kept], weights[kept] / weights[kept].mean())
    assert_same_splits(model.fit(X, y, weights * 1e-15), expected)


@pytest.mark.parametrize("name", CLASSIFICATION_METHODS)
def test_an_integer_weight_repeats_a_row(name):
    X, y = make_noisy_dataset()
    counts, model = np.arange(200) % 3 + 1, DecisionTreeClassifier(pruning=name)
    expected = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_splits(model.fit(X, y, counts), expected)


@pytest.mark.parametrize(("offset", "scale"), [(1e10, 1), (0, 1e-13), (0, 1e140)])
@pytest.mark.parametrize("name", VALIDATION_METHODS)
def test_the_targets_units_do_not_matter(name, offset, scale):
    X, y = make_noisy_dataset()
    model = DecisionTreeRegressor(pruning=name)
    expected = model.fit(X, y).predict(X)
    found = model.fit(X, offset + y * scale).predict(X)
    assert_allclose((found - offset) / scale, expected, atol=1e-5)


@each_name
@pytest.mark.parametrize("y", [[0], [0, 0, 0], [0, 1], [0, 1, 2], [0] * 20 + [1]])
def test_tiny_tables_and_rare_classes(name, y):
    X = np.arange(len(y))[:, None]
    assert set(DecisionTreeClassifier(pruning=name).fit(X, y).predict(X)) <= set(y)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMES if name != "cost_complexity"])
def test_a_chain_ten_thousand_deep(name):
    X, y = np.arange(10_001.0)[:, None], np.arange(10_001) % 2
    weights = np.full(len(y), 1000)
    model = DecisionTreeClassifier().fit(X, y, weights)
    pruned = model.prune("cost_complexity" if name == "cv" else name, X, y, weights)
    assert pruned.get_depth() == 10_000
    assert model.prune(CostComplexity(cp=1)).get_depth() == 0


@each_name
def test_monotonic_constraints_still_hold(name):
    grid = np.random.default_rng(0).normal(size=(200, 1, 4)).repeat(40, axis=1)
    grid[:, :, 1] = np.linspace(-3, 3, 40)
    for seed in range(10):
        X, y = make_noisy_dataset(300, seed=seed)
        model = DecisionTreeClassifier(monotonic_cst=[0, 1, 0, 0], pruning=name).fit(X, y == 1)
        proba = model.predict_proba(grid.reshape(-1, 4))[:, 1].reshape(200, 40)
        assert (np.diff(proba) >= 0).all()


@pytest.mark.parametrize("cost_matrix", [None, [[0, 1], [3, 0]]])
def test_an_unseen_label_is_an_error_everywhere(cost_matrix):
    model = DecisionTreeClassifier(cost_matrix=cost_matrix).fit([[0], [1]], ["no", "yes"])
    pruned = model.prune("cost_complexity", [[0], [1], [0], [1]], ["no", "yes", "maybe", "aye"])
    assert pruned.pruning_table_.validation_error[0] == (0.5 if cost_matrix is None else 1.5)
    assert_array_equal(pruned.classes_, ["no", "yes"])
    assert model.prune("reduced_error", [[1], [1]], ["yes", "?"]).get_n_leaves() == 1 + (
        cost_matrix is None
    )


def test_held_out_columns_and_categories_are_matched_by_name():
    X = pd.DataFrame({"sky": ["sun", "rain", "fog"] * 4, "noise": range(12)})
    model = ID3Classifier().fit(X, [1, 0, 0] * 4)
    held_out = pd.DataFrame({"noise": [0, 0, None], "sky": ["hail", "sun", None]})
    assert model.prune("reduced_error", held_out, [0, 1, 0]).get_n_leaves() == 3


@pytest.mark.parametrize(
    ("name", "expected"),
    [("error_based", "X_train"), ("cv", "X_train"), ("reduced_error", "X_held_out")],
)
def test_a_method_without_its_rows_says_what_to_pass(name, expected):
    with pytest.raises(ValueError, match=expected):
        DecisionTreeClassifier().fit(*make_noisy_dataset()).prune(name)


@pytest.mark.parametrize("name", ["error_based", "cv"])
def test_rows_that_cannot_be_the_training_rows(name):
    X, y = make_noisy_dataset()
    model = DecisionTreeClassifier().fit(X, y)
    for rows, message in [
        ((X[:50], y[:50]), "had 200 rows, but got 50"),
        ((X, y + 1), "never seen"),
        ((X, np.c_[y, y]), "2 output"),
        ((X[:, :2], y), "2 features"),
        ((X,), "both X and y"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.prune(name, *rows)


@pytest.mark.parametrize("name", ["error_based", "cv"])
def test_other_rows_passed_as_the_training_rows_give_a_valid_tree(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flag": rng.random(300) < 0.5, "level": rng.choice(list("abc"), 300)})
    y = X["flag"] ^ (X["level"] == "a")
    model = C45Classifier().fit(X, y)
    for other in (
        X.assign(flag=None),
        X.assign(level="z"),
        X.assign(flag=np.arange(300) * 1e6 - 7),
    ):
        assert_allclose(model.prune(name, other, y).predict_proba(X).sum(axis=1), 1)


def test_an_unfitted_model_cannot_be_pruned():
    with pytest.raises(NotFittedError):
        DecisionTreeClassifier().prune("mdl")


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("cross", "'pruning' parameter"),
        (CostComplexity, "'pruning' parameter"),
        (CostComplexity(alpha=-1), "'alpha'"),
        (CostComplexity(cv=1), "'cv'"),
        (CostComplexity(cv="10"), "'cv'"),
        (CostComplexity(rule="max"), "'rule'"),
        (CostComplexity(cp=0.1, cv=3), "cp and cv"),
        (ReducedError(1.0), "'validation_fraction'"),
        (ErrorBased(0.6), "'confidence'"),
        (Pessimistic(np.nan), "'penalty'"),
        (EntropyLoss(-1), "'alpha'"),
        *((name, "no meaning for regression") for name in CLASSIFICATION_METHODS),
    ],
    ids=str,
)
def test_a_bad_method_is_named_and_leaves_the_model_as_it_was(method, message):
    X, y = make_noisy_dataset()
    model = DecisionTreeRegressor(max_depth=2).fit(X, y).set_params(pruning=method)
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(X[:, :2], y)
    assert vars(model) == before


INTERRUPTION = """
import numpy as np
from tests.support.process_cases import assert_interrupted
from treefast import DecisionTreeClassifier

X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
model = DecisionTreeClassifier().fit(X, y)
X, y = np.tile(X, (300, 1)), np.tile(y, 300)
for name in ("error_based", "reduced_error"):
    assert_interrupted(lambda: model.prune(name, X, y))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs signals")
def test_ctrl_c_stops_the_loops_over_rows():
    run_python("-c", INTERRUPTION)
