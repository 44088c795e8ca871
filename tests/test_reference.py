"""Comparisons with recorded results of Weka's J48 and Id3 and R's rpart, in TREEFAST_SHARED."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treefast import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from treefast.pruning import CostComplexity, ErrorBased

REFERENCE = Path(__file__).parents[1] / os.environ.get("TREEFAST_SHARED", "../shared") / "reference"
if not (REFERENCE / "manifest.json").exists():
    pytest.skip(
        f"no reference results in {REFERENCE}; TREEFAST_SHARED sets their location",
        allow_module_level=True,
    )

J48_RUNS = {
    "pruned": {},
    "unpruned": {"pruning": None},
    "no_raising": {"pruning": ErrorBased(subtree_raising=False)},
}
TOLERANCE = {"rtol": 0, "atol": 1e-6}


@cache
def read_reference(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def list_reference_datasets(program):
    return sorted(path.stem for path in (REFERENCE / program).glob("*.json"))


def load_reference_dataset(name):
    """The features, and the target as a number or as its index among the declared classes."""
    entry = read_reference("manifest")[name]
    X = pd.read_csv(REFERENCE / entry["file"], dtype=str, keep_default_na=False, na_values=[""])
    y, categories = X.pop(entry["target"]), entry["categorical"]
    for column in X:
        X[column] = X[column].astype(
            pd.CategoricalDtype(categories[column]) if column in categories else float
        )
    if entry["task"] == "regression":
        return X, y.to_numpy(float)
    return X, y.map(entry["classes"].index).to_numpy(int)


@pytest.mark.slow
@pytest.mark.parametrize("run", J48_RUNS)
@pytest.mark.parametrize("name", list_reference_datasets("j48"))
def test_j48(name, run, request):
    if name == "glass":
        reason = "J48 does not split between values 1e-5 apart"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    X, y = load_reference_dataset(name)
    model, expected = (
        C45Classifier(**J48_RUNS[run]).fit(X, y),
        read_reference(f"j48/{name}")["runs"][run],
    )
    assert (model.tree_.node_count, model.get_n_leaves()) == (
        expected["size"],
        expected["n_leaves"],
    )
    probabilities = np.array(expected["proba"])[:, model.classes_]
    assert_allclose(model.predict_proba(X), probabilities, **TOLERANCE)


@pytest.mark.parametrize("name", list_reference_datasets("id3"))
def test_id3(name):
    X, y = load_reference_dataset(name)
    model, expected = ID3Classifier().fit(X, y), read_reference(f"id3/{name}")
    assert (model.tree_.node_count, model.get_n_leaves()) == (
        expected["size"],
        expected["n_leaves"],
    )
    assert_array_equal(model.predict(X), expected["pred"])


@cache
def fit_like_rpart(name):
    X, y = load_reference_dataset(name)
    learner = DecisionTreeRegressor if y.dtype == float else DecisionTreeClassifier
    model = learner(
        min_samples_split=20,
        min_samples_leaf=7,
        missing="surrogate",
        category_penalty=0,
        pruning=CostComplexity(cp=0.01),
    )
    return model.fit(X, y), X, read_reference(f"rpart/{name}")["runs"]["default"]


def list_rpart_datasets_without_ties():
    names = list_reference_datasets("rpart")
    return [
        name for name in names if read_reference(f"rpart/{name}")["runs"]["default"]["first_wins"]
    ]


@pytest.mark.parametrize("name", list_reference_datasets("rpart"))
def test_rpart_predictions(name):
    model, X, expected = fit_like_rpart(name)
    agreement = np.isclose(model.predict(X), expected["pred"], **TOLERANCE).mean()
    assert agreement >= (1 if expected["first_wins"] else 0.98)
    assert model.get_n_leaves() == expected["n_leaves"]


@pytest.mark.parametrize("name", list_rpart_datasets_without_ties())
def test_rpart_surrogates_and_importance(name):
    model, X, expected = fit_like_rpart(name)
    tree = model.tree_
    splits, sizes = X.columns[tree.feature], tree.n_node_samples
    actual = [
        (splits[node], sizes[node], X.columns[each["feature"]], each["agreement"], each["adjusted"])
        for node in np.flatnonzero(tree.n_children)
        for each in tree.surrogates_of(node)
    ]
    expected_surrogates = [
        (node["split"]["feature"], node["n"], each["feature"], each["agree"], each["adj"])
        for node in expected["nodes"]
        for each in node.get("surrogates", [])
    ]
    assert [row[:3] for row in sorted(actual)] == [row[:3] for row in sorted(expected_surrogates)]
    assert_allclose(
        [row[3:] for row in sorted(actual)],
        [row[3:] for row in sorted(expected_surrogates)],
        **TOLERANCE,
    )
    importance = tree.compute_feature_importances(normalize=False) * tree.n_node_samples[0]
    expected_importance = [expected["variable_importance"].get(column, 0) for column in X]
    assert_allclose(importance, expected_importance, atol=1e-5)


@pytest.mark.parametrize("name", list_rpart_datasets_without_ties())
def test_rpart_table(name):
    model, _, expected = fit_like_rpart(name)
    table = model.pruning_table_
    relative_errors = dict(
        zip(table.n_leaves - 1, table.train_error / table.train_error[-1], strict=True)
    )
    for row in expected["cptable"]:
        assert relative_errors[row["nsplit"]] == pytest.approx(row["rel_error"], abs=1e-6)
