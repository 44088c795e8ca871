"""A fit that reads its source in batches gives the model of the in-memory fit."""

import dask.array
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from sklearn.base import clone

from tests.large_data.cases import (
    CASES,
    TARGETS,
    assert_same_model,
    divide_table,
    fit_in_memory,
    make_table,
    select_columns,
)
from treefast import HistGradientBoostingRegressor, RandomForestRegressor
from treefast.data.partitioned import sources

TABLE = make_table()


@pytest.fixture(autouse=True)
def use_small_batches(monkeypatch):
    monkeypatch.setattr(sources, "BATCH_ROWS", 700)
    with dask.config.set(scheduler="synchronous"):
        yield


def write_files(table, directory, suffix):
    for index, start in enumerate(range(0, len(table), 1100)):
        part = table[start : start + 1100]
        getattr(part, f"to_{suffix}")(directory / f"{index}.{suffix}", index=False)
    return pyarrow.dataset.dataset(directory, format=suffix)


@pytest.mark.parametrize("name", CASES)
def test_every_option(name):
    model, arguments = CASES[name]
    source = pyarrow.dataset.dataset(pa.table(select_columns(TABLE, arguments)))
    assert_same_model(clone(model).fit(source, **arguments), fit_in_memory(model, TABLE, arguments))


@pytest.mark.parametrize("kind", ["parquet", "polars", "duckdb", "dask"])
def test_every_source(kind, tmp_path):
    model, arguments = CASES["two classes"]
    table = select_columns(TABLE, arguments)
    source = {
        "parquet": lambda: write_files(table, tmp_path, "parquet"),
        "polars": lambda: pl.from_pandas(table).lazy(),
        "duckdb": lambda: duckdb.connect().from_arrow(pa.table(table)),
        "dask": lambda: divide_table(table),
    }[kind]()
    assert_same_model(clone(model).fit(source, **arguments), fit_in_memory(model, TABLE, arguments))


def test_csv_files(tmp_path):
    model, arguments = CASES["squared error"]
    dataset = write_files(
        select_columns(TABLE, arguments).drop(columns="text_number"), tmp_path, "csv"
    )
    whole = dataset.to_table()
    expected = clone(model).fit(whole.drop_columns("number"), whole["number"])
    assert_same_model(clone(model).fit(dataset, "number"), expected)


@pytest.mark.slow
def test_bin_edges_come_from_the_same_sample_of_many_rows():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=130_000), rng.integers(1000, size=(130_000, 2))]
    y, weights = X @ [1, 0.01, 0] + X[:, 2] % 2, rng.random(len(X))
    model = HistGradientBoostingRegressor(max_iter=3, categorical_features=[2], random_state=0)
    lazy = [
        dask.array.from_array(each, chunks)
        for each, chunks in [(X, (50_001, 2)), (y, 70_000), (weights, -1)]
    ]
    assert_same_model(clone(model).fit(*lazy), model.fit(X, y, weights))


def test_category_dtypes_may_differ_between_partitions():
    table = TABLE[["few", "number"]].assign(code=np.arange(3000) // 250 + 0.5)
    frame = divide_table(table).astype({"code": "category"})
    model = HistGradientBoostingRegressor(max_iter=2)
    whole = frame.compute()
    expected = clone(model).fit(whole[["few", "code"]], whole.number)
    assert expected.is_categorical_.tolist() == [False, True]
    assert_same_model(model.fit(frame[["few", "code"]], frame.number), expected)


def test_a_column_with_numbers_and_text_in_different_partitions_must_be_listed():
    tables = [TABLE[["few", "number"]][:50], TABLE[["number"]][:50].assign(few="text")]
    frame = dd.from_delayed(list(map(dask.delayed, tables)), meta=tables[0][:0], verify_meta=False)
    model, whole = HistGradientBoostingRegressor(max_iter=1), pd.concat(tables)
    with pytest.raises(ValueError, match="'few' of X is numeric in some partitions"):
        model.fit(frame, "number")
    model.set_params(categorical_features=["few"])
    assert_same_model(clone(model).fit(frame, "number"), model.fit(whole[["few"]], whole.number))


def test_a_warm_start_and_a_validation_set():
    model, arguments = CASES["squared error"]
    X, source = TABLE.drop(columns=TARGETS), pl.from_pandas(select_columns(TABLE, arguments)).lazy()
    validation = {"X_val": X[::7], "y_val": TABLE.number[::7]}
    streamed, expected = (clone(model).set_params(warm_start=True) for _ in range(2))
    for max_iter in 2, 4:
        streamed.set_params(max_iter=max_iter).fit(source, "number", **validation)
        expected.set_params(max_iter=max_iter).fit(X, TABLE.number, **validation)
    assert_same_model(streamed, expected)


@pytest.mark.parametrize(
    ("change", "subject"),
    [
        (lambda table: table[1:], "row count"),
        (lambda table: pd.concat([table, table]), "row count"),
        (lambda table: table[::-1], "targets"),
        (lambda table: table.assign(real=table.real + 1), "features"),
    ],
)
def test_a_source_that_changes_is_named(change, subject):
    table, n_reads = TABLE[["real", "number"]], [0]

    def read_partition(index):
        n_reads[0] += index
        return change(table) if index and n_reads[0] == 3 else table

    model = HistGradientBoostingRegressor(max_iter=1)
    with pytest.raises(ValueError, match=f"Partition 1 of X changed .* its {subject}"):
        model.fit(dd.from_map(read_partition, [0, 1], meta=table[:0]), "number")
    assert not hasattr(model, "stages_")


def test_a_file_with_other_columns_is_named(tmp_path):
    TABLE[["real", "few", "number"]].to_parquet(tmp_path / "a.parquet")
    TABLE[["real", "number"]].to_parquet(tmp_path / "b.parquet")
    with pytest.raises(ValueError, match=r"b\.parquet of X lacks the column 'few'"):
        HistGradientBoostingRegressor().fit(pyarrow.dataset.dataset(tmp_path), "number")


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"y": "absent"}, "y names 'absent', which is not a column"),
        ({}, {"y": TABLE.number}, "y must be a column's name as a string, got Series"),
        ({}, {"y": "late_missing"}, "In a batch of X: Input y: it contains NaN"),
        ({}, {"y": "number", "sample_weight": "real"}, "sample_weight must not be negative"),
        ({}, {"y": "number", "sample_weight": 0}, "zero for every row"),
        ({"scoring": "r2"}, {"y": "number"}, "LazyFrame, so scoring must be 'loss'"),
    ],
)
def test_bad_arguments(parameters, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        HistGradientBoostingRegressor(**parameters).fit(pl.from_pandas(TABLE).lazy(), **arguments)


def test_an_empty_source_and_other_estimators_raise():
    source = pl.from_pandas(TABLE).lazy()
    with pytest.raises(ValueError, match="X has 0 rows"):
        HistGradientBoostingRegressor().fit(source.filter(pl.col("few") > 9), "number")
    with pytest.raises(TypeError, match="X is a lazy frame"):
        RandomForestRegressor().fit(source, "number")


def test_arrays_of_a_disk_shuffle_are_rejected():
    shuffled = dd.from_pandas(TABLE[["real", "few"]], 3).shuffle("few", shuffle_method="disk")
    X, y = shuffled[["few"]], shuffled.real
    for arguments in (X.values, y.values), (X, y.values), (X.values, y):
        with pytest.raises(ValueError, match="X or y is an array from a disk shuffle"):
            HistGradientBoostingRegressor().fit(*arguments)


def test_a_warning_is_attributed_to_the_caller():
    X = pl.DataFrame({"price": [f"${each}" for each in range(200)], "y": range(200)})
    with pytest.warns(UserWarning, match="Column 'price'") as records:
        HistGradientBoostingRegressor(max_iter=1).fit(X.lazy(), "y")
    assert [record.filename for record in records] == [__file__]


def test_validation_targets_can_be_named_columns():
    table = TABLE[["real", "few", "number"]]
    source, model = pl.from_pandas(table).lazy(), HistGradientBoostingRegressor(max_iter=3)
    named = clone(model).fit(source, "number", X_val=table[:50], y_val="number")
    separate = clone(model).fit(source, "number", X_val=table[:50], y_val=table.number[:50])
    assert named.validation_score_.tolist() == separate.validation_score_.tolist()
    with pytest.raises(TypeError, match="X_val must be in memory, got a lazy LazyFrame"):
        model.fit(source, "number", X_val=source, y_val="number")


def test_a_stored_pandas_index_is_not_a_feature(tmp_path):
    table = TABLE[["real", "number"]].sort_values("number", ignore_index=True)
    table.sample(frac=0.8, random_state=0).to_parquet(path := tmp_path / "table.parquet")
    dataset, model = pyarrow.dataset.dataset(path), HistGradientBoostingRegressor(max_iter=2)
    assert "__index_level_0__" in dataset.schema.names
    frame = pl.read_parquet(path)
    for arguments in (
        (dataset, "number"),
        (frame.lazy(), "number"),
        (frame.drop("number"), frame["number"]),
        (dataset.to_table().drop_columns("number"), frame["number"]),
    ):
        assert model.fit(*arguments).feature_names_in_.tolist() == ["real"]
