"""Datasets and trees with extreme shapes, and features with tied gains."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.inputs.assertions import (
    assert_identical,
    assert_predicts,
    count_leaves,
    get_tree_estimators,
    predict_outputs,
)
from tests.inputs.exemptions import (
    classifiers_only,
    except_chosen_trees,
    except_forced_resampling,
    except_random_splits,
    supervised_only,
    tree_models_only,
)
from tests.support.estimators import make_noisy_dataset
from treefast import export_graphviz, export_text, load, save

DEPTH = 10_000


@pytest.mark.parametrize("n_rows", [1, 50])
@supervised_only
def test_one_row_or_one_class(estimator_case, n_rows):
    X, _ = make_noisy_dataset(n_rows)
    model = estimator_case().fit(X, [7] * n_rows)
    assert_array_equal(model.predict(-X), 7)
    assert_array_equal(getattr(model, "feature_importances_", 0), np.zeros(4))
    if hasattr(model, "predict_proba"):
        assert_array_equal(model.predict_proba(X), np.ones((n_rows, 1)))
    for member in get_tree_estimators(model):
        assert (member.get_depth(), member.get_n_leaves()) == (0, 1)
        assert_array_equal(member.decision_path(X).toarray(), np.ones((n_rows, 1)))


@tree_models_only
@pytest.mark.parametrize("counts", [[5, 5], [1, 3], [2, 5, 3], [1, 1, 1]], ids=str)
@supervised_only
def test_constant_features_predict_the_mean_or_the_class_priors(estimator_case, counts):
    y = np.arange(len(counts)).repeat(counts)
    model = estimator_case(**estimator_case.unsampled).fit([[1, "a"]] * len(y), y)
    assert count_leaves(model) == {1}
    if estimator_case.has_parameter("default_quantiles"):
        model.set_params(default_quantiles="mean")
    expected = np.divide(counts, len(y)) if estimator_case.is_classifier else y.mean()
    assert_allclose(predict_outputs(model, [[5, "b"]])[0], expected)
    assert not estimator_case.is_classifier or model.predict([[5, "b"]]) == np.argmax(counts)


@pytest.mark.slow
@tree_models_only
@classifiers_only
@except_chosen_trees
def test_two_thousand_classes(estimator_case):
    y = np.arange(4000) // 2
    X = np.column_stack([y >> bit & 1 for bit in range(11)])
    # A booster's round has a tree for each class, so those are kept to stumps.
    model = estimator_case.fit_fully_grown(
        X, y, **{"max_depth": 1} if estimator_case.is_booster else {}
    )
    probabilities = model.predict_proba(X[:3])
    assert probabilities.shape == (3, 2000)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert estimator_case.is_booster or (model.predict(X) == y).all()


@cache
def make_wide_dataset():
    X, _ = make_noisy_dataset(60, 20_000)
    X[:, 19_998] = X[:, 19_998] > 0
    return X, X[:, 19_998].astype(int)


@pytest.mark.slow
@tree_models_only
@except_chosen_trees
@supervised_only
def test_twenty_thousand_columns(estimator_case):
    X, y = make_wide_dataset()
    # A forest samples few features, but continues until one is not constant.
    if estimator_case.samples_features:
        X = X * (np.arange(20_000) == 19_998)
    model = estimator_case(**estimator_case.get_size_parameters(1)).fit(X, y)
    assert get_tree_estimators(model)[0].tree_.feature.tolist() == [19_998, -2, -2]
    assert len(set(zip(y, predict_outputs(model, X).reshape(60, -1)[:, 0], strict=True))) == 2


@pytest.mark.slow
@tree_models_only
@except_random_splits
@except_forced_resampling
def test_degenerate_tree_of_depth_ten_thousand(estimator_case, tmp_path):
    X, y = np.arange(DEPTH + 1.0)[:, None], np.arange(DEPTH + 1) % 2
    # Each feature covers a range of 250 values, which its bins can resolve.
    if estimator_case.family == "histogram":
        X = (X - np.arange(0, DEPTH, 250)).clip(0, 250)
    model = estimator_case.fit_fully_grown(X, y, **estimator_case.get_size_parameters(1))
    (tree,) = get_tree_estimators(model)
    assert tree.get_depth() == DEPTH
    rows = np.r_[:100, 100:DEPTH:97, -100:0]
    assert_predicts(model, X[rows], y[rows])
    assert tree.decision_path(X[-1:]).sum() == DEPTH + 1
    save(model, tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_identical(copy, model, X[-9:])
    assert "truncated branch of depth 9990" in export_text(tree)
    assert export_text(tree, max_depth=2000, spacing=1).count("<=") == 2001
    assert "hidden" in export_graphviz(tree, max_depth=3)
    if estimator_case.is_single_tree:
        assert tree.prune("reduced_error", X[:2], y[:2]).get_depth() < 3


@pytest.mark.slow
@tree_models_only
def test_identical_columns_give_the_same_model_every_time(estimator_case):
    X, y = make_noisy_dataset(60, n_columns=1)
    duplicated_X = np.hstack([X, X])
    expected = estimator_case().fit(duplicated_X, y)
    if estimator_case.is_single_tree and not estimator_case.has_random_splits:
        assert_array_equal(expected.tree_.feature, estimator_case().fit(X, y).tree_.feature)
    nodes = [member.tree_.nodes.tolist() for member in get_tree_estimators(expected)]
    model = estimator_case()
    for _ in range(50):
        assert repr(
            [
                member.tree_.nodes.tolist()
                for member in get_tree_estimators(model.fit(duplicated_X, y))
            ]
        ) == repr(nodes)
    assert_identical(model, expected, duplicated_X)
