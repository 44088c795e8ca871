"""The loan table of Li Hang's Statistical Learning Methods (table 5.1), and the fish of
Harrington's Machine Learning in Action (chapter 3)."""

import numpy as np
import pandas as pd
import pytest

from treefast import C45Classifier, DecisionTreeClassifier, ID3Classifier, export_text
from treefast.criteria import entropy, information_gain

LOAN = pd.DataFrame(
    [
        ["young", "no", "no", "fair", "no"],
        ["young", "no", "no", "good", "no"],
        ["young", "yes", "no", "good", "yes"],
        ["young", "yes", "yes", "fair", "yes"],
        ["young", "no", "no", "fair", "no"],
        ["middle", "no", "no", "fair", "no"],
        ["middle", "no", "no", "good", "no"],
        ["middle", "yes", "yes", "good", "yes"],
        ["middle", "no", "yes", "excellent", "yes"],
        ["middle", "no", "yes", "excellent", "yes"],
        ["old", "no", "yes", "excellent", "yes"],
        ["old", "no", "yes", "good", "yes"],
        ["old", "yes", "no", "good", "yes"],
        ["old", "yes", "no", "excellent", "yes"],
        ["old", "no", "no", "fair", "no"],
    ],
    columns=["age", "has_job", "owns_house", "credit", "y"],
)
FISH = pd.DataFrame(
    [["1", "1", "yes"], ["1", "1", "yes"], ["1", "0", "no"], ["0", "1", "no"], ["0", "1", "no"]],
    columns=["no surfacing", "flippers", "y"],
)


def fit(model, table):
    return model.fit(table.drop(columns="y"), table["y"])


@pytest.mark.parametrize(
    ("table", "bits", "gains"),
    [
        (LOAN, 0.971, {"age": 0.083, "has_job": 0.324, "owns_house": 0.420, "credit": 0.363}),
        (
            LOAN.query("owns_house == 'no'"),
            0.918,
            {"age": 0.251, "has_job": 0.918, "credit": 0.474},
        ),
        (FISH, 0.971, {"no surfacing": 0.420, "flippers": 0.171}),
    ],
    ids=["loan", "loan without a house", "fish"],
)
def test_information_gains(table, bits, gains):
    assert entropy(table["y"]) == pytest.approx(bits, abs=1e-3)
    for name, gain in gains.items():
        assert information_gain(table[name], table["y"]) == pytest.approx(gain, abs=1e-3)
        tree = fit(ID3Classifier(), table[[name, "y"]]).tree_
        assert (tree.impurity[0], tree.gain[0]) == pytest.approx((bits, gain), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "ginis"),
    [
        ("age", {"young": 0.44, "middle": 0.48, "old": 0.44}),
        ("has_job", {"yes": 0.32}),
        ("owns_house", {"yes": 0.27}),
        ("credit", {"excellent": 0.36, "good": 0.47, "fair": 0.32}),
    ],
)
def test_gini_of_one_category_against_the_rest(name, ginis):
    def compute_split_gini(values):
        model = DecisionTreeClassifier(max_depth=1, categorical_split="one_vs_rest")
        tree = model.fit(values.to_frame(), LOAN["y"]).tree_
        return np.average(tree.impurity[1:], weights=tree.n_node_samples[1:])

    for category, gini in ginis.items():
        assert compute_split_gini(LOAN[name] == category) == pytest.approx(gini, abs=0.005)
    assert compute_split_gini(LOAN[name]) == pytest.approx(min(ginis.values()), abs=0.005)


@pytest.mark.parametrize(
    "model",
    [
        ID3Classifier(),
        ID3Classifier(criterion="gain_ratio"),
        C45Classifier(),
        DecisionTreeClassifier(categorical_split="one_vs_rest"),
    ],
    ids=repr,
)
def test_the_loan_tree(model):
    assert export_text(fit(model, LOAN)).replace("!= no", "= yes") == (
        "|--- owns_house = no\n"
        "|   |--- has_job = no\n"
        "|   |   |--- class: no\n"
        "|   |--- has_job = yes\n"
        "|   |   |--- class: yes\n"
        "|--- owns_house = yes\n"
        "|   |--- class: yes\n"
    )


def test_the_fish_tree():
    assert export_text(fit(ID3Classifier(), FISH)) == (
        "|--- no surfacing = 0\n"
        "|   |--- class: no\n"
        "|--- no surfacing = 1\n"
        "|   |--- flippers = 0\n"
        "|   |   |--- class: no\n"
        "|   |--- flippers = 1\n"
        "|   |   |--- class: yes\n"
    )


@pytest.mark.parametrize(
    ("model", "root"),
    [
        (ID3Classifier(), "row"),
        (ID3Classifier(criterion="gain_ratio"), "owns_house"),
        (C45Classifier(), "owns_house"),
        (C45Classifier(min_samples_leaf=1), "owns_house"),
    ],
    ids=str,
)
def test_only_plain_gain_selects_a_row_number(model, root):
    fit(model, LOAN.assign(row=pd.Categorical(range(15))))
    assert model.feature_names_in_[model.tree_.feature[0]] == root
