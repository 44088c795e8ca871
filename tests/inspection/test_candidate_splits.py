"""The table of candidate splits matches textbooks, and its best row is the fitted split."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array, random_array
from sklearn.base import clone, is_classifier

from tests.tree.test_textbook import LOAN
from treefast import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
)
from treefast.inspection.candidate_splits import get_candidate_splits
from treefast.tree.conditions import format_condition, get_branch_conditions

# Quinlan's weather table.
WEATHER = pd.DataFrame(
    {
        "outlook": list("ssorrrossrsoor"),
        "temperature": list("hhhmcccmcmmmhm"),
        "humidity": list("hhhhnnnhnnnhnh"),
        "windy": list("ftfffttfffttft"),
        "y": list("nnyyynynyyyyyn"),
    }
)
HUMIDITY = [85, 90, 86, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 91]


def fit_and_tabulate(model, table, node=0):
    X, y = table.drop(columns="y"), table["y"]
    return get_candidate_splits(model.fit(X, y), X, y, node)


def test_loan_gains():
    root, child = (fit_and_tabulate(ID3Classifier(), LOAN, node) for node in (0, 1))
    assert_allclose(root.gain, [0.083, 0.324, 0.420, 0.363], atol=1e-3)
    assert_allclose(child.gain, [0.251, 0.918, np.nan, 0.474], atol=1e-3)
    assert [*root.feature[root.best], *child.feature[child.best]] == ["owns_house", "has_job"]


def test_loan_gini_indexes():
    table = fit_and_tabulate(DecisionTreeClassifier(categorical_split="one_vs_rest"), LOAN)
    assert_allclose(table.gini_index, [0.44, 0.32, 0.27, 0.32], atol=0.005)
    assert pd.DataFrame(table).shape == (4, 5)
    assert repr(table).splitlines()[::4] == [
        "feature     split            gain    gini_index  best",
        "credit      credit = fair    0.16    0.32",
    ]


@pytest.mark.parametrize("model", [ID3Classifier(), C45Classifier()], ids=repr)
def test_weather_gain_ratios(model):
    table = fit_and_tabulate(model, WEATHER)
    assert_allclose(table.gain, [0.247, 0.029, 0.152, 0.048], atol=1e-3)
    assert_allclose(table.split_information, [1.577, 1.557, 1.000, 0.985], atol=1e-3)
    assert_allclose(table.gain_ratio, [0.156, 0.019, 0.152, 0.049], atol=1e-3)
    assert table.split[table.best].tolist() == ["3 branches"]


def test_c45_corrections():
    """A missing outlook scales its gain by 13/14, and a threshold's gain is penalized."""
    table = fit_and_tabulate(
        C45Classifier(), WEATHER.assign(outlook=WEATHER["outlook"].mask(WEATHER.index == 11))
    )
    assert_allclose([table.gain[0], table.split_information[0]], [0.199, 1.809], atol=1e-3)
    sunny = fit_and_tabulate(C45Classifier(), WEATHER.assign(humidity=HUMIDITY), node=3)
    assert sunny.split[sunny.best].tolist() == ["humidity <= 75"]
    assert_allclose(sunny.gain[2], 0.971 - np.log2(2) / 5, atol=1e-3)


def make_dataset(n_rows=400):
    rng = np.random.default_rng(0)
    codes = rng.integers(30, size=n_rows)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    X = X.assign(few=rng.integers(4, size=n_rows), many=pd.Categorical(codes))
    X["kind"] = rng.choice(list("xyz"), n_rows)
    y = X["a"] + X["few"] / 2 + np.sin(codes) + (X["kind"] == "x") + rng.normal(size=n_rows)
    return X.mask(rng.random(X.shape) < 0.1), y.to_numpy(), rng.integers(4, size=n_rows) / 2


def assert_best_rows_are_fitted_splits(model, X, y, weights=None):
    tree = model.fit(X, y, weights).tree_
    inner = np.flatnonzero(tree.n_children)
    assert len(inner) > 3
    for node in inner[:: len(inner) // 25 + 1]:
        table = get_candidate_splits(model, X, y, node, sample_weight=weights)
        feature, node_weights = tree.feature[node], tree.weighted_n_node_samples
        assert np.flatnonzero(table.best).tolist() == [feature]
        gain = tree.gain[node] * node_weights[0] / node_weights[node]
        assert_allclose(table.gain[feature], gain, atol=1e-12)
        if tree.n_children[node] == 2:
            first = get_branch_conditions(tree, node, model.schema_.features)[0]
            condition = format_condition(
                first, first.feature.name, None, show_missing=False, is_brief=True
            )
            assert table.split[feature].removesuffix(" or missing") == condition
        if not isinstance(model, C45Classifier):
            is_ratio = model.criterion == "gain_ratio"
            scores = table.gain_ratio if is_ratio else table.get("penalized_gain", table.gain)
            assert scores[feature] == pytest.approx(np.nanmax(scores))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(criterion="entropy", class_weight="balanced", min_samples_leaf=0.02),
        DecisionTreeClassifier(criterion="gain_ratio", missing="surrogate", max_leaf_nodes=20),
        DecisionTreeClassifier(missing="fractional", min_samples_leaf=5),
        DecisionTreeRegressor(min_weight_fraction_leaf=0.02, categorical_split="one_vs_rest"),
        DecisionTreeRegressor(monotonic_cst={"a": 1, "b": -1}, max_depth=6),
        DecisionTreeRegressor(criterion="absolute_error", max_depth=4),
        DecisionTreeRegressor(criterion="poisson", ccp_alpha=0.001),
        ID3Classifier(),
        C45Classifier(pruning=None),
    ],
    ids=repr,
)
def test_the_best_row_is_the_fitted_split(model, is_weighted):
    X, y, weights = make_dataset()
    y = np.digitize(y, [0, 2]) if is_classifier(model) else y - y.min()
    assert_best_rows_are_fitted_splits(clone(model), X, y, weights if is_weighted else None)


def test_sparse_rows_and_several_outputs():
    X = csr_array(random_array((200, 300), density=0.05, rng=0))
    y = np.random.default_rng(0).normal(size=(200, 2))
    assert_best_rows_are_fitted_splits(DecisionTreeRegressor(max_depth=3), X, y)


def test_each_row_is_the_stump_of_its_feature():
    X, y, weights = make_dataset()
    model = DecisionTreeRegressor(max_depth=1, min_samples_leaf=30)
    expected = [clone(model).fit(X[[name]], y, weights).tree_.gain[0] for name in X]
    model.set_params(splitter="random", max_features=1, min_impurity_decrease=9).fit(X, y, weights)
    table = get_candidate_splits(model, X, y, sample_weight=weights)
    assert_allclose(np.nan_to_num(table.gain), expected)


def test_a_pure_leaf_has_no_split():
    table = fit_and_tabulate(ID3Classifier(), LOAN, node=2)
    assert np.isnan(table.gain).all()
    assert not table.best.any()


def test_bad_arguments_are_named():
    X, y = LOAN.drop(columns="y"), LOAN["y"]
    model = ID3Classifier().fit(X, y)
    with pytest.raises(ValueError, match=r"node.*\[0, 4\]"):
        get_candidate_splits(model, X, y, 5)
    with pytest.raises(ValueError, match="reaches node=2"):
        get_candidate_splits(model, X[:2], y[:2], 2)
    with pytest.raises(ValueError, match="single trees"):
        get_candidate_splits(RandomForestClassifier(), X, y)
