"""`export_text` describes the tree with the user's feature, category and class names."""

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from sklearn.exceptions import NotFittedError

from tests.support.estimators import CART_TYPES, make_noisy_dataset
from treefast import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, export_text

SIZES = pd.CategoricalDtype(["small", "medium", "large"], ordered=True)


def get_branches(values, y):
    """Return the branch of each label in a tree with one split."""
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": values}), list(y))
    first, first_leaf, second, second_leaf = export_text(model).splitlines()
    return {first_leaf[-1]: first[5:], second_leaf[-1]: second[5:]}


@pytest.mark.parametrize(
    "options",
    [{}, {"max_depth": 1}, {"spacing": 1}, {"decimals": 4}, {"feature_names": list("abcd")}],
    ids=str,
)
@pytest.mark.parametrize("estimator", CART_TYPES)
def test_numeric_trees_read_as_in_sklearn(estimator, options):
    X, y = make_noisy_dataset(600)
    X, weights = X.astype(np.float32), np.random.default_rng(0).uniform(1, 2, 600)
    model, sklearn_model = (
        each(max_depth=3, min_samples_leaf=50).fit(X, y, weights)
        for each in (estimator, getattr(sklearn.tree, estimator.__name__))
    )
    assert export_text(model, **{"decimals": 2} | options) == sklearn.tree.export_text(
        sklearn_model, **options
    )


@pytest.mark.parametrize(
    ("values", "y", "a", "b"),
    [
        ([1, 2], "ab", "x <= 1.50", "x >  1.50"),
        ([1, 2, None], "aba", "x <= 1.50 or missing", "x >  1.50"),
        ([1, 2, None], "abb", "x <= 1.50", "x >  1.50 or missing"),
        ([1, 2, None], "aab", "x is not missing", "x is missing"),
        (["p", "q", "r"], "aba", "x in {p, r}", "x = q"),
        (["p", "q", None], "abb", "x = p", "x = q or missing"),
        (["p", "q", None], "aab", "x in {p, q}", "x is missing"),
        ([False, True], "ab", "x = False", "x = True"),
        (pd.Series(SIZES.categories, dtype=SIZES), "aab", "x in {small, medium}", "x = large"),
        ([2**60, 2**60 + 1], "ab", f"x <= {2**60}.50", f"x >  {2**60}.50"),
        (
            pd.to_datetime(["2020-01-01", "2020-01-02"]),
            "ab",
            "x <= 2020-01-01T12:00:00",
            "x >  2020-01-01T12:00:00",
        ),
        (pd.to_timedelta([1, 2], "h"), "ab", "x <= 1:30:00", "x >  1:30:00"),
    ],
)
def test_conditions_use_the_columns_original_values(values, y, a, b):
    assert get_branches(values, y) == {"a": a, "b": b}


@pytest.mark.parametrize("name", ["重さ", "a \"b\" 'c'", "[x]\\n", "<b>&amp;</b>", "{0} %s"])
def test_names_and_categories_appear_literally(name):
    model = DecisionTreeClassifier().fit(pd.DataFrame({name: [name, "z"]}), [name, "other"])
    assert f"|--- {name} = {name}\n|   |--- class: {name}\n" in export_text(model)


def test_class_names_and_weights():
    model = DecisionTreeClassifier().fit([[0], [0], [1]], [0, 1, 1], [3, 1, 2.5])
    assert export_text(model, class_names=["no", "yes"], show_weights=True, decimals=1) == (
        "|--- feature_0 <= 0.5\n"
        "|   |--- weights: [3.0, 1.0] class: no\n"
        "|--- feature_0 >  0.5\n"
        "|   |--- weights: [0.0, 2.5] class: yes\n"
    )


def test_a_dict_of_class_names_is_rejected_and_not_read_as_its_keys():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    with pytest.raises(TypeError, match="class_names must list the names in order"):
        export_text(model, class_names={0: "no", 1: "yes"})


def test_a_single_leaf_with_several_outputs():
    assert export_text(DecisionTreeRegressor().fit([[0]], [[1, 2]])) == "|--- value: [1.00, 2.00]\n"
    assert export_text(DecisionTreeClassifier().fit([[0]], [["a", "b"]])) == "|--- class: a, b\n"


def test_unlimited_depth_shows_every_leaf():
    model = DecisionTreeClassifier().fit(np.arange(30)[:, None], np.arange(30) % 2)
    assert export_text(model).count("class:") == 11
    assert export_text(model, max_depth=None).count("class:") == 30


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("feature_names", ["a", "b"]),
        ("class_names", ["a"]),
        ("max_depth", -1),
        ("spacing", 0),
        ("decimals", -1),
    ],
)
def test_invalid_options_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        export_text(DecisionTreeClassifier().fit([[0], [1]], [0, 1]), **{name: value})


def test_only_a_fitted_tree_is_accepted():
    with pytest.raises(NotFittedError):
        export_text(DecisionTreeClassifier())
    with pytest.raises(TypeError, match="treefast tree"):
        export_text("tree")


def test_a_multiway_split_lists_the_declared_categories_and_then_missing_values():
    X = pd.DataFrame({"x": pd.Series(["large", "large", "small", None], dtype=SIZES)})
    assert export_text(ID3Classifier().fit(X, list("bbac"))) == (
        "|--- x = small\n|   |--- class: a\n"
        "|--- x = medium\n|   |--- class: b\n"
        "|--- x = large\n|   |--- class: b\n"
        "|--- x is missing\n|   |--- class: c\n"
    )


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ("babb", ["x = q", "x != q or missing"]),
        ("baba", ["x = q or missing", "x != q"]),
        ("bbba", ["x is missing", "x is not missing"]),
    ],
)
def test_one_category_against_the_rest(y, expected):
    model = DecisionTreeClassifier(categorical_split="one_vs_rest")
    lines = export_text(model.fit(pd.DataFrame({"x": ["p", "q", "r", None]}), list(y))).splitlines()
    assert [line[5:] for line in lines[::2]] == expected


def test_surrogates_are_shown_as_conditions_for_the_first_branch():
    X = pd.DataFrame(
        {
            "x": [1, 2, 3, 4, 5, 6],
            "color": list("pqprrp"),
            "size": pd.Series(["small"] * 2 + ["large"] * 3 + [None], dtype=SIZES),
            "falling": [6, 5, 4, 3, 2, 1],
        }
    )
    assert export_text(DecisionTreeClassifier(missing="surrogate").fit(X, list("aaabbb"))) == (
        "|--- x <= 3.50\n"
        "|    surrogate: falling >  3.50 (agreement 100.0%)\n"
        "|    surrogate: color in {p, q} (agreement 83.3%)\n"
        "|    surrogate: size in {small, medium} (agreement 66.7%)\n"
        "|   |--- class: a\n"
        "|--- x >  3.50\n"
        "|   |--- class: b\n"
    )
