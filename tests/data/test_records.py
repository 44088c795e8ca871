"""A record is read in the same way alone and in a batch."""

import sqlite3
from collections import namedtuple
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor as ExternalTree

import treefast as tf

X = pd.DataFrame({"a": [0, 0, 1, 1, np.nan, np.nan, np.nan], "b": [0, 1, 0, 1, 0, 1, np.nan]})
Y = np.arange(7.0)
TREE = tf.DecisionTreeRegressor().fit(X, Y)
EXTERNAL = tf.BaggingRegressor(ExternalTree(), 1, bootstrap=False).fit(X, Y)
COMPLETE = {"a": 1.0, "b": 0.0}
each_record_type = pytest.mark.parametrize(
    ("model", "convert"),
    [(TREE, dict), (TREE, pd.Series), (EXTERNAL, pd.Series)],
    ids=["dict", "Series", "Series, external estimator"],
)


@each_record_type
@pytest.mark.parametrize(
    ("record", "expected"),
    [({"b": 1.0}, 5), ({}, 6), ({"b": 1.0, "a": 0.0}, 1), ({"id": 9, "b": 1.0, "a": np.nan}, 5)],
)
def test_a_prediction_does_not_depend_on_the_batch(model, convert, record, expected):
    record, other = convert(record), convert(COMPLETE | {"note": 3})
    assert model.predict([record]).tolist() == [expected]
    assert model.predict([record, other]).tolist() == [expected, 2]
    assert model.predict([other, record]).tolist() == [2, expected]
    if convert is dict:
        assert model.predict(record).tolist() == [expected]


@each_record_type
def test_a_misspelled_key_is_an_error_in_any_batch(model, convert):
    record, other = convert({"A": 0.0, "b": 1.0}), convert(COMPLETE)
    for index, batch in (0, [record]), (0, [record, other]), (1, [other, record]):
        with pytest.raises(ValueError, match=f"Row {index} of X lacks.*'a'.*misspelled: 'A'"):
            model.predict(batch)


def test_dicts_and_series_in_one_batch():
    assert TREE.predict([{"b": 1}, pd.Series(COMPLETE)]).tolist() == [5, 2]


def test_an_absent_category_or_date_is_missing():
    frame = pd.DataFrame({"town": ["u", "v", None], "day": pd.to_datetime([0, 1, None], unit="D")})
    for name in frame:
        model = tf.DecisionTreeRegressor().fit(frame[[name]].assign(x=0), [1, 2, 3])
        assert model.predict({"x": 0}).tolist() == [3]


@pytest.mark.parametrize("columns", [{"b": [1]}, pd.DataFrame({"b": [1]})])
def test_a_frame_must_have_every_column(columns):
    with pytest.raises(ValueError, match=r"X lacks 1 column.*'a'"):
        TREE.predict(columns)


def test_named_tuples_and_database_rows_must_be_in_the_training_order():
    assert TREE.predict(list(X.itertuples(index=False))).tolist() == Y.tolist()
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        database_row = database.execute("SELECT 1 AS b, 0 AS a").fetchone()
    for row in namedtuple("Row", "b a")(1, 0), database_row:
        for batch in [row], [(0, 1), row]:
            with pytest.raises(ValueError, match=r"'b' at index 0.*at index 1"):
                TREE.predict(batch)


@pytest.mark.parametrize("convert", [dict, pd.Series])
@pytest.mark.parametrize("training", [X.to_numpy(), pd.DataFrame(X.to_numpy())])
def test_without_training_names_all_records_need_the_same_key_order(training, convert):
    model = tf.DecisionTreeRegressor().fit(training, Y)
    assert model.predict([convert(COMPLETE)] * 2).tolist() == [2, 2]
    with pytest.raises(ValueError, match=r"Row 1 of X has the keys 'b', 'a'"):
        model.predict([convert(COMPLETE), convert({"b": 0.0, "a": 1.0})])


def test_a_nan_label_matches_any_nan_key():
    model = tf.DecisionTreeRegressor().fit(X.set_axis([np.nan, "b"], axis=1), Y)
    assert model.predict([{float("nan"): 1, "b": 0}, {"b": 1}]).tolist() == [2, 5]
