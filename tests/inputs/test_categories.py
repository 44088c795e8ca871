"""Categories are matched by value, and high cardinality is supported."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.inputs.assertions import (
    assert_predicts,
    assert_same_outputs,
    count_leaves,
    get_tree_estimators,
    make_column_frame,
    predict_outputs,
)
from tests.inputs.exemptions import (
    baselines_only,
    binary_splits_only,
    classifiers_only,
    except_chosen_trees,
    multiway_splits_only,
    supervised_only,
    tree_models_only,
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "train_dtype", [object, "string", pd.CategoricalDtype(list("cadb"))], ids=str
)
@supervised_only
def test_categories_are_matched_by_value(estimator_case, train_dtype):
    model = estimator_case.fit_fully_grown(
        make_column_frame(list("abcd"), train_dtype), [0, 1, 2, 3]
    )
    for categories in "abcd", "dcba", "db", "zbyd":
        assert_predicts(
            model, make_column_frame(["d", "b"], pd.CategoricalDtype(list(categories))), [3, 1]
        )


@supervised_only
def test_integer_and_float_categories_match(estimator_case):
    model = estimator_case.fit_fully_grown(
        make_column_frame([1, 3, 5]), [0, 1, 0], categorical_features=["x"]
    )
    assert_predicts(model, make_column_frame([5.0, 3.0]), [0, 1])
    assert_same_outputs(model, make_column_frame([3.5]), make_column_frame([None]))


@pytest.mark.parametrize("categorical_features", [[0], ["x"], [True]], ids=str)
@supervised_only
def test_numbers_may_be_declared_categories(estimator_case, categorical_features):
    X, y = make_column_frame([0, 1, 2, 3]), [0, 1, 0, 1]
    model = estimator_case.fit_fully_grown(X, y, categorical_features=categorical_features)
    assert model.is_categorical_.tolist() == [True]
    assert_predicts(model, X, y)
    if not estimator_case.has_random_splits:  # A random subset need not be the right one.
        assert all(member.get_depth() == 1 for member in get_tree_estimators(model))


@pytest.mark.parametrize("dtype", [object, pd.CategoricalDtype(["a", "unused", "b"])], ids=str)
@supervised_only
def test_an_unseen_category_is_missing(estimator_case, dtype):
    model = estimator_case.fit_fully_grown(
        make_column_frame(["a", "a", "b", "b", None], dtype), [0, 0, 1, 1, 2]
    )
    assert_same_outputs(model, make_column_frame(["new"]), make_column_frame([None]))
    if estimator_case.family != "multiway" or dtype is object:
        assert_same_outputs(model, make_column_frame(["unused"]), make_column_frame([None]))
    if estimator_case.learns_missing:
        assert_predicts(model, make_column_frame([None, "b"]), [2, 1])


@multiway_splits_only
def test_a_declared_but_unused_category_predicts_as_its_parent(estimator_case):
    X = make_column_frame(["a", "b", "b", "b"], pd.CategoricalDtype(["a", "unused", "b"]))
    assert_allclose(
        predict_outputs(
            estimator_case.fit_fully_grown(X, [0, 1, 1, 1]), make_column_frame(["unused"])
        ),
        [[0.25, 0.75]],
    )


@binary_splits_only
@except_chosen_trees
@supervised_only
def test_an_ordered_category_keeps_its_order(estimator_case):
    sizes = ["small", "medium", "large"]
    ordered = make_column_frame(sizes, pd.CategoricalDtype(sizes, ordered=True))
    assert count_leaves(estimator_case.fit_fully_grown(ordered, [0, 1, 0])) == {3}
    model = estimator_case.fit_fully_grown(ordered, [0, 0, 1])
    assert_predicts(model, make_column_frame(sizes), [0, 0, 1])
    if not estimator_case.has_random_splits:
        assert (
            count_leaves(model)
            == count_leaves(estimator_case.fit_fully_grown(make_column_frame(sizes), [0, 1, 0]))
            == {2}
        )


@cache
def make_high_cardinality_dataset():
    X = make_column_frame([f"id{number}" for number in range(50_000)], "category")
    return X, np.random.default_rng(0).integers(2, size=50_000)


@pytest.mark.slow
@tree_models_only
@except_chosen_trees
@supervised_only
def test_fifty_thousand_categories_are_separated(estimator_case):
    X, y = make_high_cardinality_dataset()
    no_penalty = {"category_penalty": 0} if estimator_case.has_parameter("category_penalty") else {}
    model = estimator_case.fit_fully_grown(
        X, y, **no_penalty | estimator_case.get_size_parameters(1)
    )
    assert_predicts(model, X[::-1], y[::-1])
    if estimator_case.is_single_tree and not estimator_case.has_random_splits:
        assert model.get_n_leaves() == (2 if estimator_case.family == "cart" else 50_000)


@pytest.mark.slow
@baselines_only
def test_fifty_thousand_categories_cost_little_memory_or_accuracy(estimator_case):
    X, y = make_high_cardinality_dataset()
    X, model = pd.DataFrame({"sign": y, "x": X["x"]}), estimator_case()
    if estimator_case.has_parameter("max_iter"):
        model.set_params(max_iter=1)
    tracemalloc.start()
    try:
        predicted = model.fit(X, y).predict(X[:300])
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()
    assert_array_equal(predicted, y[:300])


@except_chosen_trees
@supervised_only
def test_many_categories_with_many_classes(estimator_case):
    n_categories, n_classes = (30, 15) if estimator_case.is_baseline else (300, 50)
    X, y = (
        make_column_frame(np.arange(3 * n_categories) % n_categories, "category"),
        np.arange(3 * n_categories) % n_classes,
    )
    no_penalty = {"category_penalty": 0} if estimator_case.has_parameter("category_penalty") else {}
    assert_predicts(estimator_case.fit_fully_grown(X, y, **no_penalty), X, y)


@classifiers_only
def test_classes_are_sorted_and_the_first_wins_a_tie(estimator_case):
    y = pd.Categorical(["pear", "fig", "apple", "fig", "pear"], ["pear", "fig", "apple"])
    model = estimator_case(**estimator_case.unsampled).fit([[1, "a"]] * 5, y)
    assert model.classes_.tolist() == ["apple", "fig", "pear"]
    # Randomized gradient descent does not end in an exact tie.
    if not estimator_case.has_parameter("shuffle"):
        assert model.predict([[0, "a"]]).tolist() == ["fig"]
        for labels in "ba", "cab":
            assert model.fit([[1]] * len(labels), list(labels)).predict([[1]]) == ["a"]
