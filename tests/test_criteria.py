"""Impurities and gains of plain columns agree with textbooks and with other libraries."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from treefast import DecisionTreeClassifier, DecisionTreeRegressor
from treefast.criteria import entropy, gain_ratio, gini, information_gain, mse

# Li Hang, Statistical Learning Methods, table 5.1.
LOANS = pd.DataFrame(
    {
        "age": list("yyyyymmmmmooooo"),
        "has_job": list("nnyynnnynnnnyyn"),
        "owns_house": list("nnnynnnyyyyynnn"),
        "credit": list("fggfffggeeeggef"),
    }
)
APPROVED = np.array(list("nnyynnnyyyyyyyn"))


def test_textbook_entropy_and_gains():
    assert entropy(APPROVED) == pytest.approx(0.9709506)
    gains = [information_gain(LOANS[name], APPROVED) for name in LOANS]
    assert gains == pytest.approx([0.0830075, 0.3236502, 0.4199731, 0.3629896], abs=1e-7)


@pytest.mark.parametrize(
    ("name", "category", "expected"),
    [("age", "y", 0.44), ("age", "m", 0.48), ("has_job", "y", 0.32), ("credit", "g", 0.4740741)],
)
def test_textbook_gini_of_one_category_against_the_rest(name, category, expected):
    rows = (LOANS[name] == category).to_numpy()
    after = sum(side.mean() * gini(APPROVED[side]) for side in (rows, ~rows))
    assert after == pytest.approx(expected)


def test_textbook_tree():
    tree = DecisionTreeClassifier().fit(LOANS, APPROVED).tree_
    assert LOANS.columns[tree.feature[tree.n_children > 0]].tolist() == ["owns_house", "has_job"]


def test_textbook_squared_error():
    y = [5.56, 5.7, 5.91, 6.4, 6.8, 7.05, 8.9, 8.7, 9.0, 9.05]  # Li Hang, example 8.2
    losses = [
        position * mse(y[:position]) + (10 - position) * mse(y[position:])
        for position in (1, 3, 6, 9)
    ]
    assert losses == pytest.approx([15.72309, 8.365638, 1.930008, 15.7386], abs=1e-5)
    assert DecisionTreeRegressor().fit(np.arange(1, 11)[:, None], y).tree_.threshold[0] == 6.5


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3, 40])
def test_agreement_with_scipy_and_sklearn(n_classes, is_weighted):
    rng = np.random.default_rng(n_classes)
    x, y = rng.integers(7, size=300), rng.integers(n_classes, size=300)
    repeats = rng.integers(4, size=300) if is_weighted else np.ones(300, int)
    weights = repeats / 7 if is_weighted else None
    all_x, all_y = x.repeat(repeats), y.repeat(repeats)
    probabilities = np.bincount(all_y) / len(all_y)
    gain = mutual_info_score(all_x, all_y) / np.log(2)
    assert entropy(y, weights) == pytest.approx(stats.entropy(probabilities, base=2))
    assert gini(y, weights) == pytest.approx(1 - probabilities @ probabilities)
    assert mse(y, weights) == pytest.approx(all_y.var())
    assert information_gain(x, y, weights) == pytest.approx(gain)
    split_information = stats.entropy(np.bincount(all_x), base=2)
    assert gain_ratio(x, y, weights) == pytest.approx(gain / split_information)


def test_a_trees_root_has_the_same_impurity_and_gain():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=100), rng.integers(3, size=100)
    tree = DecisionTreeClassifier(criterion="entropy").fit(x[:, None], y).tree_
    assert tree.impurity[0] == entropy(y)
    assert tree.gain[0] == pytest.approx(information_gain(x <= tree.threshold[0], y))


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, pd.Categorical, pl.Series])
def test_any_column_is_accepted(container):
    assert entropy(container(list("aabc"))) == 1.5
    assert information_gain(container(list("ppqq")), container(list("aabc"))) == pytest.approx(1)


def test_constant_input_gives_exactly_zero():
    assert entropy(["a"] * 3) == gini(["a"] * 3) == mse([0.1] * 3) == 0
    assert information_gain([1, 1, 1], [0, 1, 1]) == gain_ratio([1, 1, 1], [0, 1, 1]) == 0


def test_missing_values_form_one_group():
    assert information_gain([1, 1, None, np.nan], [0, 0, 1, 2]) == pytest.approx(1)


def test_mse_is_accurate_with_a_large_offset():
    assert mse(1e12 + np.array([1, 3, 5, 3])) == pytest.approx(2)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (entropy, ([],), "empty"),
        (gini, ([0.5, 1.5],), "continuous"),
        (entropy, (["a", None],), "missing"),
        (mse, (["a", "b"],), "numeric"),
        (gini, ([0, 1], [1, -1]), "negative"),
        (information_gain, ([0, 1, 2], [0, 1]), "inconsistent"),
        (gain_ratio, ([[0, 1], [1, 0]], [0, 1]), "one column"),
    ],
)
def test_bad_columns_are_rejected(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
