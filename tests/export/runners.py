"""Runs an exported model in its target runtime, and compares the result with `predict`."""

import sqlite3
from contextlib import closing
from functools import partial

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from sklearn.base import is_classifier, is_regressor

from treefast import to_onnx, to_sql

POSTGRES_TYPES = {
    "float": "REAL",
    "double": "FLOAT8",
    "int64": "BIGINT",
    "uint64": "NUMERIC",
    "bool": "BOOLEAN",
    "date32[day]": "DATE",
    "timestamp[us]": "TIMESTAMP",
    "timestamp[us, tz=Europe/Paris]": "TIMESTAMPTZ",
    "duration[us]": "INTERVAL",
}


def quote_name(name):
    return '"' + name.replace('"', '""') + '"'


def to_arrow(X):
    """Half of the missing values in a float column become NULL, and the rest stay NaN."""
    if not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(X).infer_objects().add_prefix("feature_")
    columns = {"row": pa.array(np.arange(len(X)))}
    for name, column in X.items():
        if column.dtype in (np.float32, np.float64):
            is_null = column.isna().to_numpy() & (np.arange(len(X)) % 2 == 0)
            columns[name] = pa.array(column.to_numpy(), mask=is_null)
        else:
            columns[name] = pa.array(column)
    return pa.table(columns)


def run_in_duckdb(query, name, table):
    with pytest.importorskip("duckdb").connect(config={"threads": 1}) as database:
        database.register("given", table)
        database.execute(f"CREATE TABLE {quote_name(name)} AS FROM given")
        return database.execute(query).fetchall()


def run_in_sqlite(query, name, table):
    def to_sqlite_values(column):
        if pa.types.is_duration(column.type):
            column = column.cast(pa.duration("ns")).cast(pa.int64())
        is_time = pa.types.is_temporal(column.type)
        return [str(value) if is_time and value else value for value in column.to_pylist()]

    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(
            f"CREATE TABLE {quote_name(name)} ({','.join(map(quote_name, table.column_names))})"
        )
        insert = f"INSERT INTO {quote_name(name)} VALUES ({','.join('?' * table.num_columns)})"
        database.executemany(insert, zip(*map(to_sqlite_values, table.columns), strict=True))
        return database.execute(query).fetchall()


def run_in_postgres(connection, query, name, table):
    columns = [
        f"{quote_name(f.name)} {POSTGRES_TYPES.get(str(f.type), 'TEXT')}" for f in table.schema
    ]
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {quote_name(name)} ({','.join(columns)})")
        with cursor.copy(f"COPY {quote_name(name)} FROM STDIN") as copy:
            for row in table.to_pylist():
                copy.write_row(list(row.values()))
        return cursor.execute(query).fetchall()


def assert_same_predictions(model, X, actual):
    expected = model.predict(X)
    if not is_regressor(model):
        assert_array_equal(np.asarray(actual, object), expected.astype(object), strict=True)
    else:
        assert_allclose(np.asarray(actual, float), expected, rtol=1e-12, strict=True)


def assert_same_scores(actual, expected):
    assert set(map(type, actual.flat)) == {float}
    expected = np.column_stack(expected if isinstance(expected, list) else [expected])
    assert_allclose(actual.astype(float), expected, rtol=1e-12, atol=1e-15, strict=True)


class Database:
    def __init__(self, dialect, run):
        self.name, self.run = dialect, run

    def check(self, model, X, table="data"):
        actual = self.select(model, X, table)
        assert_same_predictions(model, X, actual[:, 0] if actual.shape[1] == 1 else actual)

    def check_scores(self, model, X):
        """Compare each method of the model that gives probabilities or scores."""
        methods = "predict_proba", "decision_function", "score_samples"
        for method in filter(partial(hasattr, model), methods):
            assert_same_scores(self.select(model, X, method=method), getattr(model, method)(X))

    def select(self, model, X, table="data", **options):
        query = to_sql(model, table, self.name, keep=["row"], **options)
        rows = sorted(self.run(query, table, to_arrow(X)), key=lambda row: row[-1])
        return np.array(rows, object)[:, :-1]


def get_dtype(value):
    return onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def to_tensor(column, dtype, time_unit):
    """Convert a column to the input type that the manual specifies."""
    if dtype.kind == "O":
        return column.astype(object).fillna("no such category").to_numpy()
    if dtype.kind == "f":
        return column.astype("Float64").to_numpy(float, na_value=np.nan)
    if column.dtype.kind in "iu":
        return column.to_numpy(dtype, na_value=np.iinfo(dtype).min)
    times = column if column.dtype.kind == "m" else pd.to_datetime(column, utc=True)
    return times.dt.as_unit(time_unit).array.asi8


def import_onnxruntime():
    return pytest.importorskip(
        "onnxruntime", reason="onnxruntime is not installed: it has no build for Python 3.15"
    )


def export_valid_onnx(model, **options):
    exported = to_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    return exported


class OnnxRuntime:
    name = "onnx"

    def create_session(self, exported):
        runtime = import_onnxruntime()
        settings = runtime.SessionOptions()
        settings.intra_op_num_threads = 1
        return runtime.InferenceSession(exported.SerializeToString(), settings)

    def check(self, model, X, time_unit="ns"):
        exported = export_valid_onnx(model, time_unit=time_unit)
        if isinstance(X, pd.DataFrame):
            feed = {
                each.name: to_tensor(X[each.name], get_dtype(each), time_unit)[:, None]
                for each in exported.graph.input
            }
        else:
            feed = {"X": X.astype(str) if X.dtype == object else X}
        outputs = self.create_session(exported).run(None, feed)
        if not is_classifier(model):
            assert_same_predictions(model, X, *outputs)
            return
        n_outputs, probabilities = len(outputs) // 2, model.predict_proba(X)
        labels = np.stack(outputs[:n_outputs], axis=1, dtype=object)
        assert_same_predictions(model, X, labels[:, 0] if n_outputs == 1 else labels)
        probabilities = [probabilities] if n_outputs == 1 else probabilities
        for actual, expected in zip(outputs[n_outputs:], probabilities, strict=True):
            assert_allclose(actual, expected, rtol=1e-12, atol=1e-15, strict=True)


class OnnxReference(OnnxRuntime):
    """The evaluator of the onnx package, which is slow and recursive."""

    def create_session(self, exported):
        return ReferenceEvaluator(exported)
