"""Columns are matched by name, and exporters escape the names."""

import pickle
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.inputs.assertions import (
    LIBRARIES,
    assert_identical,
    assert_same_outputs,
    get_tree_estimators,
)
from tests.inputs.exemptions import sql_exportable_only, supervised_only, tree_models_only
from tests.support.estimators import make_noisy_dataset
from tests.support.export_cases import needs_dot, render_dot
from treefast import export_graphviz, export_text, to_sql

NAMES = ["größe", "重さ", 'a "b" [c]\\', "^.*$"]
NAME = "<b>größe</b> \"重さ\" ['\\n']; --"
CATEGORIES = ["<i>&amp;", 'it\'s "\\"); --']


@pytest.mark.slow
@pytest.mark.parametrize("library", LIBRARIES)
def test_columns_are_matched_by_name(estimator_case, library):
    X, y = make_noisy_dataset(100)
    columns = dict(zip(NAMES, X.T.copy(), strict=True))
    model = estimator_case().fit(LIBRARIES[library](columns), y)
    assert model.feature_names_in_.tolist() == NAMES
    shuffled = {"extra": ["text"] * len(y)} | dict(reversed(columns.items()))
    assert_identical(model, estimator_case().fit(X, y), LIBRARIES[library](shuffled), X)


def test_column_label_may_be_nan(estimator_case):
    X, y = make_noisy_dataset(100)
    dummies = pd.get_dummies(np.where(X[:, 0] > 1, np.nan, X[:, 3].round()), dummy_na=True)
    for frame in dummies, pd.concat({"level": dummies}, axis=1):
        model = pickle.loads(pickle.dumps(estimator_case().fit(frame, y)))
        assert_same_outputs(model, frame, frame.to_numpy())
        assert_same_outputs(model, frame.iloc[:, ::-1], frame.to_numpy())


def test_refit_resets_feature_names(estimator_case):
    X, y = make_noisy_dataset(100)
    model = estimator_case().fit(pd.DataFrame(X, columns=NAMES), y)
    assert not hasattr(model.fit(X[:, :2], y), "feature_names_in_")
    assert model.n_features_in_ == 2


def fit_special_string_model(estimator_case):
    return estimator_case.fit_fully_grown(pd.DataFrame({NAME: CATEGORIES}), [0, 1])


def assert_contains_names(text):
    assert NAME in text
    assert any(category in text for category in CATEGORIES)


@tree_models_only
def test_names_appear_literally_in_text_and_html(estimator_case):
    tree = get_tree_estimators(fit_special_string_model(estimator_case))[0]
    assert_contains_names(export_text(tree))
    assert_contains_names("".join(ElementTree.fromstring(tree._repr_html_()).itertext()))


@pytest.mark.slow
@needs_dot
@tree_models_only
def test_names_appear_literally_in_dot_and_svg(estimator_case):
    rendered = render_dot(
        export_graphviz(get_tree_estimators(fit_special_string_model(estimator_case))[0])
    )
    assert_contains_names(" ".join(line for lines in rendered.values() for line in lines))


@tree_models_only
@sql_exportable_only
@supervised_only
def test_names_are_escaped_in_sql(estimator_case):
    with closing(sqlite3.connect(":memory:")) as database:
        pd.DataFrame({NAME: CATEGORIES}).to_sql("data", database)
        model = fit_special_string_model(estimator_case)
        actual = database.execute(to_sql(model, dialect="sqlite")).fetchall()
    assert_allclose(
        np.ravel(actual), [0, 1], atol=1e-3 if estimator_case.family == "auto" else 1e-12
    )
