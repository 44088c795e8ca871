"""SQL agrees with `predict` on each column type and collation of each database."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

import treefast as tf
from treefast.export import UnsupportedModelError


@pytest.fixture
def connection(request, dialect):
    if dialect == "postgres":
        postgres = request.getfixturevalue("postgres")
        with postgres.transaction(force_rollback=True):
            postgres.execute(
                "CREATE COLLATION nocase "
                "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
            )
            postgres.execute("CREATE DOMAIN price AS REAL")
            yield postgres
        return
    with closing({"duckdb": duckdb, "sqlite": sqlite3}[dialect].connect(":memory:")) as opened:
        if dialect == "duckdb":
            opened.execute("SET threads = 1; SET timezone = 'Asia/Kathmandu'")
        yield opened


@pytest.fixture
def predict_in_sql(connection, dialect):
    def predict_in_sql(model, column_type, values):
        connection.execute(f"CREATE TABLE data (id INTEGER, x {column_type})")
        placeholder = "%s" if dialect == "postgres" else "?"
        rows = ", ".join(f"({index}, {placeholder})" for index in range(len(values)))
        connection.execute(f"INSERT INTO data VALUES {rows}", list(values))
        query = tf.to_sql(model, dialect=dialect, keep=["id"]) + " ORDER BY 2"
        return [prediction for prediction, _ in connection.execute(query).fetchall()]

    return predict_in_sql


def fit_row_indexes(values, **settings):
    """Fit a tree that predicts each value's index."""
    model = tf.DecisionTreeRegressor(**settings)
    return model.fit(pd.DataFrame({"x": values}), np.arange(len(values)))


CASES = ["a", "A", "a ", "é", "e", None]
PADDED = ["a  ", "ab ", "abc", "   ", None]
BYTES = [b"a", "é".encode(), b"\\x61", b"", None]


@pytest.mark.parametrize(
    ("dialect", "column_type", "values"),
    [
        ("sqlite", "TEXT COLLATE NOCASE", CASES),
        ("sqlite", "TEXT COLLATE RTRIM", CASES),
        ("sqlite", "BLOB", BYTES),
        ("duckdb", "TEXT COLLATE NOCASE.NOACCENT", CASES),
        ("duckdb", "ENUM ('a', 'A', 'a ', 'é', 'e')", CASES),
        ("duckdb", "BLOB", BYTES),
        ("postgres", "TEXT COLLATE nocase", CASES),
        ("postgres", "BYTEA", BYTES),
        ("postgres", "CHAR(3)", PADDED),
        ("postgres", "CHAR(3) COLLATE nocase", ["A  ", *PADDED]),
        ("postgres", "CHAR(3)", ["a", "ab", "abc", None]),
    ],
)
def test_categories_are_compared_bytewise(predict_in_sql, column_type, values):
    assert predict_in_sql(fit_row_indexes(values), column_type, values) == list(range(len(values)))


@pytest.mark.parametrize("dialect", ["duckdb"])
@pytest.mark.parametrize(
    ("column_type", "start", "unit"),
    [
        ("TIMESTAMP_S", "9999-12-31T00:00:00", "s"),
        ("TIMESTAMP_MS", "9999-12-31T00:00:00", "ms"),
        ("TIMESTAMP_NS", "1969-12-31T23:59:59.999999998", "ns"),
        ("TIMESTAMPTZ", "9999-12-30T00:00:00", "s"),
        ("TIMESTAMPTZ_NS", "2024-02-29T00:00:00", "ns"),
        ("TIME_NS", "1970-01-01T13:00:00", "ns"),
    ],
)
def test_duckdb_time_resolutions(predict_in_sql, column_type, start, unit):
    values = np.datetime64(start, unit) + np.arange(4).view(f"m8[{unit}]")
    texts = list(map(str, values))
    if "TZ" in column_type:
        values, texts = pd.DatetimeIndex(values, tz="UTC"), [f"{each}Z" for each in texts]
    elif column_type == "TIME_NS":
        values, texts = values.view("m8[ns]"), [each[11:] for each in texts]
    assert predict_in_sql(fit_row_indexes(values), column_type, texts) == [0, 1, 2, 3]


@pytest.mark.parametrize("dialect", ["postgres"])
@pytest.mark.parametrize("column_type", ["REAL", "price"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32], ids=["printed", "float32"])
@pytest.mark.parametrize("tree", [tf.DecisionTreeClassifier(), tf.C45Classifier(pruning=None)])
def test_postgres_real_is_read_as_at_fit(predict_in_sql, column_type, dtype, tree):
    values = np.arange(2000, 2100) / 100
    X = pd.DataFrame({"x": values.astype(dtype)})
    model = tree.fit(pd.concat([X[::2]] * 20), np.tile(np.arange(50) // 2, 20))
    assert model.get_n_leaves() == 25
    assert predict_in_sql(model, column_type, values.tolist()) == model.predict(X).tolist()


NUMBER_TEXTS = ["-1.5", "9.5", "10", "2e3"]
DATE_TEXTS = ["2024-02-29", "2024-02-29T08:00", "2024-02-29 09:00:00", "2024-02-29T09:00:00.5"]


@pytest.mark.parametrize(
    ("dialect", "values"),
    [
        ("duckdb", NUMBER_TEXTS),
        ("postgres", NUMBER_TEXTS),
        ("sqlite", [*NUMBER_TEXTS, "?"]),
        ("sqlite", [*DATE_TEXTS, " NA "]),
    ],
)
def test_numbers_and_dates_are_parsed_from_text(predict_in_sql, values):
    model = fit_row_indexes(values)
    assert not model.schema_.features[0].is_categorical
    assert predict_in_sql(model, "TEXT", values) == list(range(len(values)))


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
@pytest.mark.parametrize(("values", "text"), [(NUMBER_TEXTS, "12 kg"), (DATE_TEXTS, "2024-02")])
def test_text_that_a_database_cannot_parse_is_an_error(predict_in_sql, values, text):
    errors = duckdb.Error, sqlite3.Error, psycopg.Error
    with pytest.raises(errors, match=f"{text}|VARCHAR|text"):
        predict_in_sql(fit_row_indexes(values), "TEXT", [text])


def test_labels_with_nanoseconds_are_rejected():
    model = tf.DecisionTreeClassifier().fit([[0], [1]], np.array([1, 2]).view("M8[ns]"))
    with pytest.raises(UnsupportedModelError, match="label"):
        tf.to_sql(model)
