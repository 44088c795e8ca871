import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import treefast as tf
from tests.export.mixed_table import SURROGATE_AND_FRACTIONAL_MODELS, X_TEST, get_fitted_model
from tests.export.runners import run_in_sqlite, to_arrow
from treefast.export import UnsupportedModelError

PAIR = pd.DataFrame({"x": [1.0, 2.0]})
STUMP = tf.DecisionTreeRegressor().fit(PAIR, [10, 20])


@pytest.mark.slow
@pytest.mark.parametrize("name", SURROGATE_AND_FRACTIONAL_MODELS)
def test_surrogates_and_fractional_routing(database, name):
    database.check(get_fitted_model(name), X_TEST)


@pytest.mark.parametrize("seed", range(4))
def test_fractional_routing_breaks_ties_identically(database, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(42, 2))
    model = tf.C45Classifier(pruning=None).fit(X, np.arange(42) % 3)
    database.check(model, np.where(random.random(X.shape) < 0.6, np.nan, X))


@pytest.mark.slow
def test_a_deep_fractional_tree(database):
    X = np.arange(70.0)[:, None]
    model = tf.DecisionTreeClassifier(missing="fractional").fit(X, np.arange(70) % 2)
    assert model.get_depth() == 69
    database.check(model, np.r_[X, [[np.nan]]])


@pytest.mark.slow
def test_a_balanced_tree_too_deep_to_nest(database):
    X = np.arange(2.0**12)[:, None]
    model = tf.DecisionTreeRegressor().fit(X, X[:, 0])
    assert model.get_depth() == 12
    database.check(model, X[::7])


@pytest.mark.parametrize(
    "table", ['a"; DROP TABLE b; --', "it's\\", "a.b", "表", "step0", "source"]
)
def test_a_table_name_is_escaped(database, table):
    database.check(STUMP, PAIR, table)


def test_the_query_yields_only_the_prediction_from_a_qualified_table():
    with closing(sqlite3.connect(":memory:")) as connection:
        PAIR.to_sql("rows", connection)
        actual = pd.read_sql(tf.to_sql(STUMP, ("main", "rows"), "sqlite"), connection)
    assert actual.to_dict("list") == {"prediction": [10, 20]}


def test_an_absent_column_is_an_error_and_not_a_string():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        run_in_sqlite(
            tf.to_sql(STUMP, dialect="sqlite"), "data", to_arrow(PAIR.add_prefix("other "))
        )


def test_backslashes_are_safe_under_any_setting(postgres):
    model = tf.DecisionTreeClassifier().fit([["\\"], ["'"]], ["a\\", "b"])
    with postgres.transaction(force_rollback=True):
        postgres.execute("CREATE TABLE data AS SELECT CHR(92) AS feature_0")
        postgres.execute("SET LOCAL standard_conforming_strings = off")
        assert postgres.execute(tf.to_sql(model, dialect="postgres")).fetchall() == [("a\\",)]


def test_the_nul_character(database):
    X = pd.DataFrame({"x": ["a\0b", "a\0c", "a"]}, dtype=object)
    model = tf.DecisionTreeRegressor().fit(X, [1, 2, 3])
    if database.name == "postgres":
        with pytest.raises(UnsupportedModelError, match="NUL character"):
            database.check(model, X)
    else:
        database.check(model, X)


def test_dates_as_labels(database):
    model = tf.DecisionTreeClassifier().fit(PAIR, np.array(["1960-01-02", "2030-03-04"], "M8[D]"))
    rows = database.run(tf.to_sql(model, dialect=database.name), "data", to_arrow(PAIR))
    assert [str(label) for (label,) in rows] == ["1960-01-02 00:00:00", "2030-03-04 00:00:00"]


@pytest.mark.parametrize(
    ("dialect", "names", "message"),
    [
        ("sqlite", ["a", "A"], "cannot distinguish"),
        ("duckdb", ["a", "A"], "cannot distinguish"),
        ("postgres", ["a" * 63 + "1", "a" * 63 + "2"], "cannot distinguish"),
        ("duckdb", ["", "a"], "named ''"),
        ("sqlite", ["\0", "a"], "named"),
    ],
)
def test_names_that_a_database_cannot_represent_are_rejected(dialect, names, message):
    X = pd.DataFrame([[0, 0], [0, 1], [1, 0]], columns=names)
    with pytest.raises(UnsupportedModelError, match=message):
        tf.to_sql(tf.DecisionTreeRegressor().fit(X, [0, 1, 5]), dialect=dialect)


def test_a_query_too_wide_is_rejected():
    with pytest.raises(UnsupportedModelError, match="1,600 columns"):
        tf.to_sql(STUMP, dialect="postgres", keep=list(map(str, range(1700))))


@pytest.mark.slow
def test_a_query_too_deep_is_rejected():
    X = np.arange(7000.0)[:, None]
    model = tf.DecisionTreeRegressor(missing="fractional").fit(X, np.arange(7000) % 2)
    with pytest.raises(UnsupportedModelError, match="nested subqueries"):
        tf.to_sql(model)


@pytest.mark.parametrize(
    "arguments",
    [
        {"dialect": "oracle"},
        {"table": None},
        {"table": ()},
        {"keep": "id"},
        {"keep": ["Prediction"]},
    ],
)
def test_invalid_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        tf.to_sql(STUMP, **arguments)
