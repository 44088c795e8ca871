"""The table of cross-validated errors, and how rows are held out."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RepeatedKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_validate,
)

from tests.support.datasets import make_problem
from tests.support.estimators import assert_identical, make_noisy_dataset
from treefast import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from treefast.pruning import CostComplexity, ReducedError

COSTS = np.array([[0, 1, 2], [4, 0, 1], [2, 3, 0]])
MODELS = [
    DecisionTreeClassifier(),
    DecisionTreeClassifier(cost_matrix=COSTS, missing="surrogate"),
    DecisionTreeRegressor(max_depth=4),
    ID3Classifier(),
    C45Classifier(missing="learn"),
]


def clone_with_pruning(model, method):
    return clone(model).set_params(pruning=method)


def compute_losses(model, X, y):
    if not is_classifier(model):
        return (model.predict(X) - y) ** 2
    return (1 - np.eye(3) if model.cost_matrix is None else COSTS)[y, model.predict(X)]


@pytest.mark.slow
@pytest.mark.parametrize("cost", ["error", "impurity"])
@pytest.mark.parametrize(
    "cv",
    [
        StratifiedKFold(3),
        TimeSeriesSplit(2),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    ],
)
@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_the_table_is_that_of_refitting_and_predicting(model, cv, cost):
    columns = ["real", ("category", 4), ("number", 6)]
    problem = make_problem(
        "gini", 0, 120, columns, n_classes=3, missing_fraction=0.03, weights="integer"
    )
    X, y, weights = problem.X, problem.y[:, 0], problem.weights
    model = clone(model).set_params(categorical_features=[1])
    fitted = clone_with_pruning(model, CostComplexity(cv=cv, cost=cost)).fit(X, y, weights)
    table, folds = fitted.pruning_table_, list(cv.split(X, y))
    tested = np.concatenate([test for _, test in folds])
    grown = [
        clone_with_pruning(model, None).fit(X, y, weights * np.isin(range(len(y)), train))
        for train, _ in folds
    ]
    means, standard_errors = [], []
    for alpha in [*np.sqrt(table.alpha[:-1] * table.alpha[1:]), 1e9]:
        losses = np.concatenate(
            [
                compute_losses(each.prune(CostComplexity(alpha, cost=cost)), X[test], y[test])
                for each, (_, test) in zip(grown, folds, strict=True)
            ]
        )
        means.append(np.average(losses, weights=weights[tested]))
        variance = np.average((losses - means[-1]) ** 2, weights=weights[tested])
        standard_errors.append(np.sqrt(variance / weights[np.unique(tested)].sum()))
    assert_allclose(table.cv_error, means)
    assert_allclose(table.standard_error, standard_errors)

    best = np.flatnonzero(np.isclose(means, min(means), rtol=1e-12))[-1]
    within = np.flatnonzero(means <= means[best] + standard_errors[best])[-1]
    assert fitted.get_n_leaves() == table.n_leaves[best] == table.n_leaves[table.chosen].item()
    fitted.set_params(pruning__rule="1se").fit(X, y, weights)
    assert fitted.get_n_leaves() == table.n_leaves[within]
    training_error = np.average(compute_losses(fitted, X, y), weights=weights)
    assert table.train_error[within] == pytest.approx(training_error)


class Spy(DecisionTreeClassifier):
    """Records which rows each tree is grown on."""

    def _grow(self, data):
        self.used.append(np.ones(len(data.y), bool) if data.weights is None else data.weights > 0)
        return super()._grow(data)


def record_held_out_rows(method, y, **fit):
    """Return a mask of shape (n_trees, n_rows), True for the rows that a tree was not grown on."""
    spy = Spy(pruning=method)
    spy.used = []
    spy.fit(np.arange(len(y))[:, None], y, **fit)
    return ~np.array(spy.used)


@pytest.mark.parametrize("name", ["cv", "cost_complexity"])
def test_ten_folds_are_shuffled_and_stratified(name):
    y = np.repeat([0, 1, 2, 3], [60, 30, 9, 1])
    full_fit, *folds = record_held_out_rows(name, y)
    assert not full_fit.any()
    assert (np.sum(folds, axis=0) == 1).all()
    for fold in folds:
        assert fold.sum() == 10
        assert np.bincount(y[fold])[:2].tolist() == [6, 3]
        assert len(set(np.diff(np.flatnonzero(fold[:60])))) > 1
    assert_array_equal(record_held_out_rows(name, y)[1:], folds)
    assert (record_held_out_rows(CostComplexity(random_state=1), y)[1:] != folds).any()


@pytest.mark.parametrize("method", [ReducedError(0.2), CostComplexity(validation_fraction=0.2)])
def test_a_validation_fraction_is_stratified_and_never_grown_on(method):
    X, y = np.arange(100)[:, None], np.random.default_rng(0).permutation(100) < 30
    (is_held_out,) = record_held_out_rows(method, y)
    assert np.bincount(y[is_held_out]).tolist() == [14, 6]
    expected = (
        DecisionTreeClassifier()
        .fit(X[~is_held_out], y[~is_held_out])
        .prune(method, X[is_held_out], y[is_held_out])
    )
    assert_identical(DecisionTreeClassifier(pruning=method).fit(X, y), expected)


@pytest.mark.parametrize("method", ["cv", "reduced_error", CostComplexity(cv=GroupKFold(3))])
def test_groups_are_not_split(method):
    groups = np.array(list("abcdef") * 10)
    is_held_out = record_held_out_rows(method, np.arange(60) % 7 < 3, groups=groups)
    assert is_held_out.any()
    for fold in is_held_out:
        assert not set(groups[fold]) & set(groups[~fold])


def test_groups_are_routed_as_metadata():
    X, y = make_noisy_dataset()
    groups = np.arange(200) % 8
    model = DecisionTreeClassifier(pruning=CostComplexity(cv=GroupKFold(3)))
    with sklearn.config_context(enable_metadata_routing=True):
        routed = clone(model).set_fit_request(groups=True)
        params = {"groups": groups}
        result = cross_validate(routed, X, y, cv=KFold(2), params=params, return_estimator=True)
    assert_identical(result["estimator"][0], model.fit(X[100:], y[100:], groups=groups[100:]))


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1] * 4, "only one group"), ([1, 2], "each of 4 rows"), ([1, 2, None, 2], "groups.*missing")],
)
def test_bad_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(pruning="cv").fit(np.eye(4), [0, 1, 0, 1], groups=groups)


def test_a_list_of_folds_or_of_masks_is_a_splitter():
    X, y = make_noisy_dataset()
    folds = list(KFold(3).split(X))
    masks = [[np.isin(range(200), side) for side in fold] for fold in folds]
    tables = [
        DecisionTreeClassifier(pruning=CostComplexity(cv=cv)).fit(X, y).pruning_table_.cv_error
        for cv in (KFold(3), folds, masks, [[side.tolist() for side in fold] for fold in folds])
    ]
    assert (np.diff(tables, axis=0) == 0).all()


@pytest.mark.parametrize("cv", [[], [([0, 1], [9])], [1, 2], [([0.5], [1])], [([0, 1], [])]])
def test_bad_folds(cv):
    with pytest.raises(ValueError, match=r"cv (must|gave)"):
        DecisionTreeClassifier(pruning=CostComplexity(cv=cv)).fit(np.eye(4), [0, 1, 0, 1])


def test_a_fold_with_no_poisson_events_is_left_out():
    model = DecisionTreeRegressor(criterion="poisson", pruning="cv").fit(np.eye(5), [0, 0, 3, 0, 0])
    assert np.isfinite(model.pruning_table_.cv_error).all()


def test_later_cross_validation_repeats_the_earlier_pruning_in_each_fold():
    X, y = make_noisy_dataset()
    model, cv = C45Classifier().fit(X, y), KFold(4)
    table = model.prune(CostComplexity(cv=cv), X, y).pruning_table_
    accuracy = cross_validate(model, X, y, cv=cv)["test_score"].mean()
    assert table.cv_error[0] == pytest.approx(1 - accuracy)


def test_the_table_prints_pickles_and_makes_a_frame():
    X, y = make_noisy_dataset()
    table = DecisionTreeRegressor(pruning="cv").fit(X, y + X[:, 1]).pruning_table_
    frame = pd.DataFrame(pickle.loads(pickle.dumps(table)))
    columns = ["alpha", "cp", "n_leaves", "train_error", "cv_error", "standard_error", "chosen"]
    header, *lines = str(table).splitlines()
    assert list(frame) == header.split() == columns
    assert len(lines) < 35 < len(frame)
    (marked,) = [line.split() for line in lines if line.endswith("*")]
    assert int(marked[2]) == frame.n_leaves[frame.chosen].item()
