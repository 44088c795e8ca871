"""`to_sql` gives `predict_proba` and `decision_function`, with one named column per class."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treefast as tf
from tests.export.mixed_table import X_TEST, get_fitted_model
from tests.export.runners import assert_same_scores, quote_name, to_arrow

X = pd.DataFrame({"x": np.arange(12.0)})
EXTREME_SCORES = [0, 1e-320, 30, 354, 355, 400, 708, 709.7, 710, 745, 746, 1e4, 1e18, 1e150]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "CART, costs",
        "CART, several labels",
        "forest",
        "forest, votes",
        "histogram, logit",
        "histogram, softmax",
        "C4.5",
    ],
)
def test_scores_agree_with_the_model(database, name):
    database.check_scores(get_fitted_model(name), X_TEST[::5])


@pytest.mark.parametrize(
    "model", [tf.AdaBoostClassifier(), tf.GradientBoostingClassifier(n_estimators=1)]
)
def test_one_class(database, model):
    database.check_scores(model.fit(X, ["only"] * len(X)), X)


def test_leaves_with_many_distinct_probabilities(database):
    random = np.random.default_rng(0)
    features = np.arange(100.0).repeat(3)[:, None]
    model = tf.DecisionTreeClassifier().fit(features, np.arange(300) % 3, random.random(300))
    assert model.get_n_leaves() == 100
    actual = database.select(model, features[::3], method="predict_proba")
    assert_array_equal(actual.astype(float), model.predict_proba(features[::3]))


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
def test_each_split_is_written_once_for_all_classes(dialect):
    model = tf.RandomForestClassifier(3, bootstrap=False).fit(X, np.arange(12) // 2)
    assert tf.to_sql(model, dialect=dialect, method="predict_proba").count("5.5") == 3


@pytest.mark.slow
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_forest_with_more_trees_than_the_column_limit(database):
    model = tf.RandomForestClassifier(10, max_depth=1, random_state=0).fit(X, np.arange(12) % 2)
    model.estimators_ *= 170
    database.check_scores(model, X[::6])


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("log_loss", 2), ("exponential", 2), ("log_loss", 3)]
)
def test_extreme_and_null_offsets(database, loss, n_classes):
    model = tf.GradientBoostingClassifier(n_estimators=2, loss=loss).fit(X, X["x"] % n_classes)
    scores = np.r_[np.nan, EXTREME_SCORES, np.negative(EXTREME_SCORES)]
    offsets = pd.DataFrame({"a": scores, "b": scores, "c": -scores})
    offsets = offsets.iloc[:, : model.n_trees_per_iteration_]
    table = offsets.assign(x=1.0)
    for method in "predict_proba", "decision_function":
        actual = database.select(model, table, method=method, offset=list(offsets))
        expected = getattr(model, method)(table[1:], offset=offsets[1:])
        assert set(actual[0]) == {None}
        assert_same_scores(actual[1:], expected)


def test_a_log_link_overflows_and_underflows_without_an_error(database):
    model = tf.GradientBoostingRegressor(n_estimators=2, loss="poisson").fit(X, X["x"] % 3)
    table = pd.DataFrame({"x": 1.0, "a": np.r_[EXTREME_SCORES, np.negative(EXTREME_SCORES)]})
    with np.errstate(over="ignore"):
        expected = np.exp(np.log(model.predict(table, offset=0)) + table["a"].to_numpy())
    actual = database.select(model, table, offset="a")[:, 0].astype(float)
    assert_allclose(actual, expected, rtol=1e-12, atol=2.3e-308)


def select_by_name(database, query, names):
    columns = ", ".join(f"result.{quote_name(name)}" for name in names)
    query = f"SELECT {columns} FROM ({query}) AS result ORDER BY result.row"
    return np.array(database.run(query, "data", to_arrow(X)), object)


@pytest.mark.parametrize(
    ("labels", "suffixes"),
    [
        ([False, True], ["False", "True"]),
        (["", '"; --', "<b>", "it's\\", "名"], ["", '"; --', "<b>", "it's\\", "名"]),
        (["a\0b", "a_b"], ["0_a_b", "1_a_b"]),
    ],
)
def test_columns_are_named_after_the_classes(database, labels, suffixes):
    y = np.resize(np.array(labels, object), len(X))
    model = tf.GradientBoostingClassifier(n_estimators=2).fit(X, y)
    for method, names in [
        ("predict_proba", [f"probability_{suffix}" for suffix in suffixes]),
        ("decision_function", [f"score_{s}" for s in suffixes] if len(labels) > 2 else ["score"]),
    ]:
        query = tf.to_sql(model, dialect=database.name, method=method, keep=["row"])
        assert_same_scores(select_by_name(database, query, names), getattr(model, method)(X))


def test_colliding_names_include_the_class_index(database):
    labels = ["é" * 40 + "1", "é" * 40 + "2"] if database.name == "postgres" else ["A", "a"]
    y = np.c_[np.resize(labels, len(X)), np.resize(["u", "v", "w"], len(X))]
    model = tf.DecisionTreeClassifier(max_depth=2).fit(X, y)
    suffixes = [f"0_0_{labels[0]}", f"0_1_{labels[1]}", "1_0_u", "1_1_v", "1_2_w"]
    query = tf.to_sql(model, dialect=database.name, method="predict_proba", keep=["row"])
    actual = select_by_name(database, query, [f"probability_{suffix}" for suffix in suffixes])
    assert_same_scores(actual, model.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (tf.DecisionTreeRegressor(), {"method": "predict_proba"}, r"one of \['predict'\]"),
        (tf.BaggingClassifier(), {"method": "decision_function"}, "not a method of Bagging"),
        (tf.ID3Classifier(), {"method": "fit"}, "'method'"),
        (tf.ID3Classifier(), {"method": "predict_proba", "keep": ["probability_true"]}, "keep"),
    ],
)
def test_invalid_arguments_are_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        tf.to_sql(model.fit(X, X["x"] > 3), **arguments)
