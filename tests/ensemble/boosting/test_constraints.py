"""Monotonic and interaction constraints, row and feature sampling, and class weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.class_weight import compute_sample_weight

from tests.ensemble.boosting.boosters import (
    LOSSES,
    assert_same_model,
    make_booster,
    make_mixed_data,
    make_numeric_data,
    parametrize_search,
    predict_raw,
)


@pytest.mark.slow
@parametrize_search
@pytest.mark.parametrize("loss", LOSSES[:-1])
@pytest.mark.parametrize("options", [{}, {"subsample": 0.6, "l2_regularization": 2}], ids=str)
def test_predictions_follow_monotonic_constraints(search, loss, options):
    X, y, weights = make_mixed_data(loss)
    monotonic_cst = {"a": 1, "b": -1, "c": 1, "size": 1}
    model = make_booster(search, loss, 8, max_depth=6, monotonic_cst=monotonic_cst, **options)
    model.fit(X, y, weights)
    for name, direction in monotonic_cst.items():
        grid = range(5) if name == "size" else np.linspace(-3, 3, 30)
        swept = X.iloc[np.repeat(np.arange(80), len(grid))].assign(**{name: np.tile(grid, 80)})
        steps = direction * np.diff(predict_raw(model, swept).reshape(80, -1))
        assert steps.min() >= 0, name
        assert name != "a" or steps.max() > 0


def iterate_path_features(model):
    """Yield the set of split features on the path to each node."""
    for tree in model.stages_.trees:
        paths = {0: frozenset()}
        for node in np.flatnonzero(tree.n_children):
            first = tree.first_child[node]
            paths[first] = paths[first + 1] = paths[node] | {int(tree.feature[node])}
        yield from paths.values()


@parametrize_search
@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 20, "max_features": 0.6}], ids=str)
def test_a_path_uses_one_interaction_group(search, options):
    X, y, _ = make_mixed_data(n_rows=1000)
    sets = [{0, 1}, {1, 3, 4}, {2, 5, 6}]
    model = make_booster(search, n_rounds=30, max_depth=5, **options)
    paths = set(
        iterate_path_features(
            model.set_params(interaction_cst=[["a", 1], {1, 3, "shop"}]).fit(X, y)
        )
    )
    assert all(any(path <= each for each in sets) for path in paths)
    assert all(each in paths for each in map(frozenset, sets))


@parametrize_search
@pytest.mark.parametrize(("name", "size"), [("no_interactions", 1), ("pairwise", 2)])
def test_named_interaction_constraints(search, name, size):
    model = make_booster(search, max_depth=5, interaction_cst=name).fit(*make_mixed_data())
    assert max(map(len, iterate_path_features(model))) == size


@parametrize_search
@pytest.mark.parametrize("sets", [[], [range(7)], [[]]], ids=str)
def test_one_set_of_all_features_changes_nothing(search, sets):
    free, bound = (
        make_booster(search, interaction_cst=each).fit(*make_mixed_data()) for each in (None, sets)
    )
    assert_same_model(free, bound)


@parametrize_search
def test_each_round_samples_its_own_rows(search):
    X, y, _ = make_numeric_data()
    model = make_booster(search, subsample=0.25, learning_rate=1e-9).fit(X, y)
    sizes = [tree.n_node_samples[0] for tree in model.stages_.trees]
    # The histogram booster draws each row independently: the standard deviation is 8.7 rows.
    assert sizes == pytest.approx([100] * 5, abs=0 if search == "exact" else 26)
    assert len({tree.value.flat[0].round(6) for tree in model.stages_.trees}) == 5
    again = make_booster(search, subsample=0.25, learning_rate=1e-9)
    assert_same_model(again.fit(X, y), model)
    assert (again.set_params(random_state=1).fit(X, y).predict(X) != model.predict(X)).any()


@parametrize_search
def test_each_node_samples_its_own_features(search):
    X, y, _ = make_numeric_data()
    model = make_booster(search, n_rounds=120, max_features=0.25, learning_rate=1e-9).fit(X, y)
    roots = np.bincount([tree.feature[0] for tree in model.stages_.trees])
    assert_allclose(roots, [30] * 4, atol=15)
    assert max(map(len, iterate_path_features(model))) == 3


@parametrize_search
def test_l2_shrinks_a_leaf(search):
    X, y = [[0], [0], [1], [1]], [-1, -1, 1, 1]
    model = make_booster(search, n_rounds=1, learning_rate=1, l2_regularization=6).fit(X, y)
    assert_allclose(model.predict([[0], [1]]), [-0.25, 0.25])


@parametrize_search
@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 2: 0.5}], ids=str)
def test_class_weights_are_sample_weights(search, class_weight):
    X, y, _ = make_numeric_data("multiclass")
    model = make_booster(search, "multiclass", class_weight=class_weight).fit(X, y)
    expected = make_booster(search, "multiclass").fit(X, y, compute_sample_weight(class_weight, y))
    assert_allclose(predict_raw(model, X), predict_raw(expected, X), atol=1e-9)


@parametrize_search
def test_a_zero_weight_class_is_never_predicted(search):
    X, y, _ = make_numeric_data("multiclass")
    model = make_booster(search, "multiclass", class_weight={1: 0}).fit(X, y)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert model.predict_proba(X)[:, 1].max() < 1e-9
