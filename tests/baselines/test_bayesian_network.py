"""Network queries and the classifier's probabilities equal those of full enumeration."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mutual_info_score

from treefast import load, save
from treefast.baselines import BayesianNetwork, BayesianNetworkClassifier, NaiveBayesClassifier
from treefast.baselines.bayes import lookup

YES_NO = ["yes", "no"]
HEART = BayesianNetwork.from_tables(
    {
        "disease": ["exercise", "diet"],
        "heartburn": "diet",
        "pressure": ["disease"],
        "pain": ["disease", "heartburn"],
    },
    dict.fromkeys(["exercise", "disease", "heartburn", "pain"], YES_NO)
    | {"diet": ["healthy", "unhealthy"], "pressure": ["high", "low"]},
    {
        "exercise": [0.7, 0.3],
        "diet": [0.25, 0.75],
        "disease": [[[0.25, 0.75], [0.45, 0.55]], [[0.55, 0.45], [0.75, 0.25]]],
        "heartburn": {"unhealthy": [0.85, 0.15], "healthy": [0.2, 0.8]},
        "pressure": [[0.85, 0.15], [0.2, 0.8]],
        "pain": [[0.8, 0.2], [0.6, 0.4], [0.4, 0.6], [0.1, 0.9]],
    },
)


def enumerate_joint(network, kept, evidence):
    """P(kept, evidence), from the product of every table."""
    names = list(network.states_)
    operands = []
    for name, table in network.tables_.items():
        operands += [table, [names.index(each) for each in (*network.parents_[name], name)]]
    for name, state in evidence.items():
        operands += [np.array(network.states_[name]) == state, [names.index(name)]]
    return np.einsum(*operands, [names.index(name) for name in kept]).ravel()


def make_random_parents(rng, names):
    order = [names[index] for index in rng.permutation(len(names))]
    return {name: [p for p in order[:i] if rng.random() < 0.45] for i, name in enumerate(order)}


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ({}, 0.49),
        ({"pressure": "high", "pain": None, "diet": pd.NA}, 0.8032787),
        ({"pressure": "high", "diet": "healthy", "exercise": "yes"}, 0.5862069),
        ({"pain": "yes"}, 0.710992),
        ({"pain": "yes", "heartburn": "yes"}, 0.688915),
    ],
)
def test_the_heart_disease_example(evidence, expected):
    assert HEART.query("disease", evidence)["yes"] == pytest.approx(expected, abs=1e-6)


def test_queries_equal_enumeration():
    n_impossible = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        parents, sizes = make_random_parents(rng, range(7)), rng.integers(1, 4, 7)
        tables = {}
        for name, node_parents in parents.items():
            table = rng.random(sizes[[*node_parents, name]])
            table *= (table > 0.2) | (table == table.max(axis=-1, keepdims=True))
            tables[name] = table / table.sum(axis=-1, keepdims=True)
        states = {name: range(size) for name, size in enumerate(sizes)}
        network = BayesianNetwork.from_tables(parents, states, tables)
        kept = rng.permutation(7)[: 1 + seed % 3].tolist()
        evidence = {name: rng.integers(sizes[name]) for name in states if rng.random() < 0.4}
        joint = enumerate_joint(network, kept, evidence)
        assert network.probability(evidence) == pytest.approx(joint.sum())
        if joint.any():
            answer = network.query(kept, evidence)
            assert list(answer) == list(itertools.product(*map(states.get, kept)))
            assert_allclose(list(answer.values()), joint / joint.sum())
        else:
            n_impossible += 1
            with pytest.raises(ValueError, match="impossible"):
                network.query(kept, evidence)
    assert 0 < n_impossible < 50


def test_a_long_chain_neither_recurses_nor_underflows():
    names, step = range(2401), [[0.5, 0.5], [0.5, 0.5]]
    tables = dict.fromkeys(names, step) | {0: [0.5, 0.5], 1: [[0.9, 0.1], [0.3, 0.7]]}
    edges = list(itertools.pairwise(names))
    network = BayesianNetwork.from_tables(edges, dict.fromkeys(names, "ab"), tables)
    evidence = dict.fromkeys(names[1::2], "a")
    assert network.query(0, evidence)["a"] == pytest.approx(0.75)
    assert network.log_probability(evidence) == pytest.approx(math.log(0.6) - 1199 * math.log(2))


def test_an_intractable_query_is_rejected():
    pairs = {f"{a}-{b}": [a, b] for a, b in itertools.combinations(range(26), 2)}
    tables = dict.fromkeys(range(26), (0.5, 0.5)) | dict.fromkeys(pairs, np.full((2, 2, 2), 0.5))
    network = BayesianNetwork.from_tables(pairs, dict.fromkeys(tables, "ab"), tables)
    assert network.query("0-1") == pytest.approx({"a": 0.5, "b": 0.5})
    with pytest.raises(ValueError, match="intractable"):
        network.query(0, dict.fromkeys(pairs, "a"))


@pytest.mark.parametrize(
    ("structure", "tables", "message"),
    [
        ([("a", "b"), ("b", "a")], {}, "cycle: '.' -> '.' -> '.'"),
        ({"a": "a"}, {}, "cycle"),
        (["ab"], {}, "pair"),
        ({"a": "c"}, {}, "names 'c'"),
        ({}, {"c": [1]}, "table for 'c'"),
        ({"b": "a"}, {}, r"'b' must have shape \(2, 2\)"),
        ({"b": "a"}, {"b": {0: [1, 0]}}, "'b' has no row"),
        ({}, {"b": [0.5, 0.6]}, "'b' must be probabilities"),
        ({}, {"b": [1.5, -0.5]}, "'b' must be probabilities"),
        ({}, {"b": ["x", 1]}, "'b' must hold"),
    ],
)
def test_invalid_networks(structure, tables, message):
    with pytest.raises(ValueError, match=message):
        BayesianNetwork.from_tables(
            structure, {"a": [0, 1], "b": [0, 1]}, {"a": [1, 0], "b": [1, 0]} | tables
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["age"], "no variable 'age'"),
        (["diet", {"pain": 1}], "no state 1"),
        ([["diet"] * 2], "twice"),
    ],
)
def test_invalid_queries(arguments, message):
    with pytest.raises(ValueError, match=message):
        HEART.query(*arguments)


def test_tables_use_rows_where_the_variable_and_its_parents_are_present():
    X = pd.DataFrame({"a": ["x", "x", "x", "y", None], "b": [True, True, False, None, True]})
    network = BayesianNetwork([("a", "b")], alpha=0).fit(X, sample_weight=[2, 1, 1, 1, 1])
    assert network.query("a") == pytest.approx({"x": 0.8, "y": 0.2})
    assert_allclose(network.tables_["b"], [[0.25, 0.75], [0.5, 0.5]])
    assert network.set_params(alpha=1).fit(X).query("b", {"a": "x"})[True] == pytest.approx(0.6)


def test_a_table_above_the_size_limit_is_rejected():
    with pytest.raises(ValueError, match="table of 0 would have 100,000,000 entries"):
        BayesianNetwork({0: [1, 2, 3]}).fit(np.arange(400).reshape(100, 4))


def test_a_network_is_saved(tmp_path):
    save(HEART, tmp_path / "heart")
    assert load(tmp_path / "heart").query("pain", {"diet": "healthy"}) == HEART.query(
        "pain", {"diet": "healthy"}
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_classifier_marginalizes_missing_values(seed, monkeypatch):
    monkeypatch.setattr(lookup, "BLOCK_SIZE", 1 if seed % 2 else 2**16)
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((80, 5)) < 0.2, np.nan, rng.integers(3, size=(80, 5)))
    structure = "tan" if seed < 2 else make_random_parents(rng, [*range(5), "class"])
    model = BayesianNetworkClassifier(structure).fit(X, rng.integers(3, size=80))
    for row, probabilities in zip(X[:25], model.predict_proba(X[:25]), strict=True):
        evidence = {name: value for name, value in enumerate(row) if value == value}
        joint = enumerate_joint(model.network_, ["class"], evidence)
        assert_allclose(probabilities, joint / joint.sum())


def make_noisy_chain(n_rows):
    """Each column is mostly a copy of the one before, or else of the class."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    columns = [rng.integers(3, size=n_rows)]
    for _ in range(4):
        draw = rng.random(n_rows)
        noise = np.where(draw < 0.8, y, rng.integers(3, size=n_rows))
        columns.append(np.where(draw < 0.6, columns[-1], noise))
    return pd.DataFrame(dict(zip("abcde", columns, strict=True)))[list("adbec")], y


def test_the_tree_maximizes_conditional_mutual_information():
    X, y = make_noisy_chain(600)
    gains = {
        pair: sum(
            (y == k).sum() * mutual_info_score(*X[y == k][list(pair)].T.values) for k in (0, 1)
        )
        for pair in itertools.combinations("abcde", 2)
    }
    parents = BayesianNetworkClassifier().fit(X, y).network_.parents_
    edges = {
        (node_parents[1], name) for name, node_parents in parents.items() if len(node_parents) == 2
    }
    assert edges == set(itertools.pairwise("abcde")) == set(sorted(gains, key=gains.get)[-4:])


@pytest.mark.parametrize("n_categories", [100, 600])
def test_a_high_cardinality_noise_feature_is_not_a_parent(n_categories):
    X, y = make_noisy_chain(600)
    X["id"] = "id" + (np.arange(600) % n_categories).astype(str)
    parents = BayesianNetworkClassifier().fit(X, y).network_.parents_
    assert all("id" not in node_parents for node_parents in parents.values())


def test_the_class_is_added_to_a_structure_without_it():
    X, y = make_noisy_chain(50)
    X = X.rename(columns={"c": "class"})
    parents = BayesianNetworkClassifier([("class", "b")]).fit(X, y).network_.parents_
    assert (parents["a"], parents["b"]) == (("class_",), ("class_", "class"))


def test_the_naive_structure_is_naive_bayes():
    X, y = make_noisy_chain(50)
    naive = NaiveBayesClassifier(numeric="bins", priors="smoothed").fit(X, y)
    network = BayesianNetworkClassifier("naive").fit(X, y)
    assert_allclose(network.predict_proba(X), naive.predict_proba(X))
