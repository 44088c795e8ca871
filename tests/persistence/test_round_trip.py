"""A loaded model equals the saved one in every type and bit."""

import copy
import pickle
from enum import StrEnum
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.ensemble
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import treefast as tf
from tests.persistence.models import (
    CASES,
    CLASSES,
    COSTS,
    LABELS,
    NUMBERS,
    X,
    assert_same,
    compute_outputs,
    get_fit_arguments,
    get_fitted_model,
)
from tests.support.out_of_bag_oracle import ignore_missing_oob_scores
from treefast.persistence.columns import decode_column, encode_column
from treefast.pruning import CostComplexity


@pytest.mark.parametrize("name", CASES)
def test_a_fitted_model_round_trips(reload, name):
    loaded = reload(get_fitted_model(name))
    assert_same(compute_outputs(loaded), compute_outputs(get_fitted_model(name)))
    assert_same(loaded, get_fitted_model(name))
    assert_same(compute_outputs(pickle.loads(pickle.dumps(loaded))), compute_outputs(loaded))


@pytest.mark.parametrize("name", CASES)
def test_an_unfitted_model_round_trips(reload, name):
    assert_same(reload(CASES[name][0]), CASES[name][0])


@pytest.mark.parametrize("name", [name for name in CASES if hasattr(CASES[name][0], "warm_start")])
@ignore_missing_oob_scores
def test_a_loaded_model_warm_starts_identically(reload, name):
    more = {"max_iter" if "histogram" in name else "n_estimators": 4, "warm_start": True}
    models = [copy.deepcopy(get_fitted_model(name)), reload(get_fitted_model(name))]
    assert_same(*(model.set_params(**more).fit(X, **get_fit_arguments(name)) for model in models))


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_names_categories_and_classes_keep_their_types(reload, labels):
    values = np.array(labels * 3, object)
    frame = pd.DataFrame(dict.fromkeys(range(len(labels)), pd.Series(values, dtype=object)))
    frame.columns = pd.Index(labels, object)
    model = tf.ID3Classifier(categorical_features=[0])
    if isinstance(labels[0], str | bytes | UUID | pd.Period | pd.Interval):
        model.set_params(categorical_features="from_dtype")
    loaded = reload(model.fit(frame, values))
    assert_same(loaded, model)
    assert_same(loaded.predict(frame.iloc[:, ::-1]), model.predict(frame))
    assert len(set(loaded.apply(frame))) == len(labels)


@pytest.mark.parametrize("dtype", ["U3", "S3", "T", ">i2", "f2", "?", "M8[D]", "m8[ns]"])
def test_classes_keep_their_dtype(reload, dtype):
    model = tf.DecisionTreeClassifier().fit([[0], [1]], np.array([0, 1]).astype(dtype))
    assert_same(reload(model), model)


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_a_multiway_split_on_booleans(reload, container):
    model = tf.ID3Classifier().fit(container([[False], [True]]), ["no", "yes"])
    assert_same(reload(model), model)


def test_tuples_and_missing_values_as_column_labels(reload):
    frame = pd.DataFrame(np.eye(4), columns=[("a", 1), ("a", (2, None)), np.nan, pd.NA])
    model = tf.DecisionTreeRegressor().fit(frame, [1, 2, 3, 4])
    assert_same(reload(model), model)


@pytest.mark.parametrize(
    "parameters",
    [
        {"cost_matrix": pd.DataFrame(COSTS, ["cat", "bee", "ant"], ["ant", "bee", "cat"])},
        {"categorical_features": X.columns[2:4]},
        {"categorical_features": pd.Series(X.columns.isin(["colour", "grade"]), X.columns)},
        {"categorical_features": range(2, 4), "max_depth": np.int64(3), "ccp_alpha": np.float32(0)},
        {"pruning": CostComplexity(cv=list(KFold(2).split(X)))},
    ],
    ids=["frame", "index", "series", "scalars", "folds"],
)
def test_parameters_keep_their_types(reload, parameters):
    model = tf.DecisionTreeClassifier(**parameters).fit(X, CLASSES)
    assert_same(reload(model), model)


@pytest.mark.parametrize("name", ["cart_classifier", "forest_classifier", "histogram_classifier"])
@ignore_missing_oob_scores
def test_requests_for_metadata_are_kept(reload, name):
    with config_context(enable_metadata_routing=True):
        model = clone(CASES[name][0]).set_fit_request(sample_weight="cost")
        model.set_score_request(sample_weight=False).fit(X, **get_fit_arguments(name))
    routing = reload(model).get_metadata_routing()
    assert routing.fit.requests["sample_weight"] == "cost"
    assert routing.score.requests["sample_weight"] is False
    assert routing.score.requests == model.get_metadata_routing().score.requests


def test_the_base_estimators_of_an_ensemble_may_request_metadata(reload):
    with config_context(enable_metadata_routing=True):
        tree = tf.DecisionTreeClassifier().set_fit_request(sample_weight=True)
        model = tf.BaggingClassifier(tree, 2).fit(X, CLASSES, sample_weight=np.ones(len(X)))
    loaded = reload(model)
    assert loaded.estimator.get_metadata_routing().fit.requests["sample_weight"] is True
    assert_same(compute_outputs(loaded), compute_outputs(model))


def test_a_polars_parameter_is_loaded_as_an_array(reload):
    model = tf.DecisionTreeClassifier(cost_matrix=pl.DataFrame(COSTS, orient="row"))
    assert reload(model).cost_matrix.tolist() == COSTS


def test_a_random_state_continues_its_stream(reload):
    random = np.random.RandomState(3)
    random.normal()
    loaded = reload(tf.RandomForestRegressor(random_state=random))
    assert loaded.random_state.normal(size=3).tolist() == random.normal(size=3).tolist()


def test_the_steps_of_a_tuned_pipeline_can_be_saved(reload):
    selector = clone(CASES["selector"][0]).set_output(transform="pandas")
    pipeline = make_pipeline(selector, tf.GradientBoostingRegressor(n_estimators=2, init="zero"))
    grid = {"gradientboostingregressor__max_depth": np.arange(1, 3)}
    for _, step in GridSearchCV(pipeline, grid, cv=2).fit(X, NUMBERS).best_estimator_.steps:
        assert_same(reload(step), step)


def test_joined_forests_and_edited_base_estimators_are_saved_as_they_predict(reload):
    forest, other = (tf.RandomForestRegressor(2, random_state=n).fit(X, NUMBERS) for n in (0, 1))
    forest.estimators_ += other.estimators_
    forest[0].tree_ = forest[0].tree_.collapse(forest[0].tree_.compute_node_depths() > 1)
    assert forest[1].get_depth() > 1
    loaded = reload(forest)
    assert_same(compute_outputs(loaded), compute_outputs(forest))
    assert [member._is_packed for member in loaded] == [False, True, True, True]


def test_a_base_estimator_can_be_saved_alone(reload):
    member = get_fitted_model("forest_classifier")[1]
    assert_same(reload(member), member)


@pytest.mark.slow
def test_a_chain_10_000_deep(reload):
    rows = np.arange(10_001.0)[:, None]
    model = tf.DecisionTreeClassifier().fit(rows, np.arange(10_001) % 2)
    assert model.get_depth() == 10_000
    assert_same(reload(model), model)


def test_a_highly_compressible_model_still_loads(reload):
    model = tf.RandomForestClassifier(2, random_state=0).fit(np.arange(2000)[:, None], range(2000))
    rows = np.arange(0, 2000, 40)[:, None]
    assert_same(compute_outputs(reload(model), rows), compute_outputs(model, rows))


@pytest.mark.parametrize(
    ("values", "coding"),
    [
        ([np.nan] * 9, {"constant"}),
        ([0, 1, 1], {"bits"}),
        ([0.0, -0.0, 2.0**32, 5e-324], {"values"}),
        ([-2, 70_000], {"values"}),
        ([0.0] * 50 + [-0.0, 0.1, np.inf], {"usual", "bits", "others"}),
        ([0.1, 0.2, np.nan] * 9, {"table", "entries"}),
    ],
)
def test_each_coding_of_a_column_is_exact(values, coding):
    values = np.array(values)
    assert encode_column(values).keys() == coding
    assert_same(decode_column(encode_column(values), len(values)).astype(values.dtype), values)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_a_forest_takes_a_third_of_sklearns_pickle(path, name):
    rows = np.random.default_rng(0).normal(size=(500, 5))
    y = rows.sum(axis=1) if "Regressor" in name else rows.sum(axis=1) > 0
    tf.save(getattr(tf, name)(10, random_state=0).fit(rows, y), path)
    sklearn_model = getattr(sklearn.ensemble, name)(10, random_state=0).fit(rows, y)
    assert path.stat().st_size <= len(pickle.dumps(sklearn_model)) / 3


class TreeSubclass(tf.DecisionTreeRegressor):
    pass


def add_attribute(model):
    model.note = "by hand"
    return model


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (tf.GradientBoostingRegressor(loss=lambda y, scores: y), r"\.loss contains a function"),
        (tf.RandomForestRegressor(oob_score=max), r"\.oob_score contains a function"),
        (tf.BaggingRegressor(Ridge()), r"\.estimator contains a sklearn.*Ridge"),
        (tf.DecisionTreeRegressor(pruning=CostComplexity(cv=KFold())), r"\.cv contains .*KFold"),
        (tf.ID3Classifier(class_weight={StrEnum("Pet", "cat").cat: 2}), "Pet"),
        (tf.ExtraTreesRegressor(random_state=np.random.RandomState(np.random.PCG64())), "MT19937"),
        (add_attribute(tf.ID3Classifier()), "'note'"),
        (TreeSubclass(), "TreeSubclass"),
        (Ridge(), "Ridge"),
        ("model.treefast", "takes a treefast estimator"),
    ],
)
def test_unsupported_contents_are_rejected(path, model, reason):
    with pytest.raises(ValueError, match=f"{reason}.*Use pickle"):
        tf.save(model, path)
    assert not path.exists()
