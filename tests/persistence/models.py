"""Small models that together use every part of the format, and helpers to compare them."""

import warnings
from dataclasses import fields, is_dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier

import treefast as tf
from treefast import baselines, pruning
from treefast._tree import Tree
from treefast.data import Schema
from treefast.ensemble._leaf_samples import LeafSamples
from treefast.ensemble.foreign import ConstantMember

N_ROWS = 90


def make_frame():
    """Use arithmetic, not a random generator, so that the rows are the same in every release."""
    row = np.arange(N_ROWS)
    return pd.DataFrame(
        {
            "size": np.where(row % 11 == 0, np.nan, row * 37 % 101 / 7),
            "depth": row * 53 % 89 / 3,
            "colour": [["red", "зелёный", "青", None, "grey"][each] for each in row * row % 7 % 5],
            "grade": pd.Categorical.from_codes(row // 2 % 3, ["low", "mid", "top", "unused"], True),
            "when": pd.to_datetime(1_700_000_000 + row * 29 % 61 * 3600, unit="s", utc=True),
            "id": 2**60 + row * 13 % 17,
            "flag": row % 4 == 1,
        }
    )


X = make_frame()
NUMBERS = (X["size"].fillna(3) + X["depth"] / 3 + 6 * (X["colour"] == "red") + X["flag"]).to_numpy()
CLASSES = np.array(["ant", "bee", "cat"])[np.digitize(NUMBERS + np.arange(N_ROWS) % 5, [12, 18])]
WEIGHTS = np.arange(N_ROWS) % 7 / 3
COSTS = [[0, 1, 2], [3, 0, 1], [1, 4, 0]]
TWO = {"n_estimators": 2, "random_state": 0}
SHALLOW = {"max_depth": 4, **TWO}
PARIS = ZoneInfo("Europe/Paris")
LABELS = {
    "text": ["naïve", "名前", "\ud83d\ude00", '"$\\\0'],
    "bytes": [b"\xff", b"a"],
    "huge": [-(10**30), 2**64],
    "bool": [False, True],
    "date": [date(1, 1, 1), date(2020, 2, 29)],
    "datetime": [datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 10, 25, 2, fold=1, tzinfo=PARIS)],
    "time": [time(1, 2, 3, 4), time(23)],
    "timedelta": [timedelta(-1, 2, 3), timedelta(5)],
    "Decimal": [Decimal("1.00"), Decimal(2)],
    "Fraction": [Fraction(1), Fraction(2)],
    "UUID": [UUID(int=1), UUID(int=2)],
    "NumPy": [np.int8(1), np.float32(2), np.uint64(2**63)],
    "Timestamp": [pd.Timestamp(1, tz=PARIS), pd.Timestamp("2020-01-01", tz=UTC)],
    "Timedelta": [pd.Timedelta(1), pd.Timedelta("1D")],
    "Period": [pd.Period("2020-01"), pd.Period("2020-02")],
    "Interval": [pd.Interval(0, 1.5), pd.Interval(1.5, np.inf)],
}
# Parameters are saved without validation, so one can hold a value for every codec.
EVERY_VALUE = [
    *LABELS.values(),
    *((1, None), {2}, frozenset([3]), range(1, 9, 2), {(1, "a"): -np.inf}, pd.NA, pd.NaT),
    *(np.array(["a", "bc"], "T"), np.array([[b"a"]]), np.array([1], "M8[D]")),
    pd.Series([True, False], ["a", "b"], name="mask"),
    pd.DataFrame(COSTS, pd.MultiIndex.from_arrays([[1, 1, 2], list("abc")])),
    np.random.RandomState(0),
]

# An estimator, then any arguments of `fit` other than X and the default target.
CASES = {
    "cart_classifier": (
        tf.DecisionTreeClassifier(
            missing="surrogate", pruning=pruning.CostComplexity(cp=0.01), cost_matrix=COSTS
        ),
        {},
    ),
    "cart_regressor": (
        tf.DecisionTreeRegressor(
            missing="fractional",
            pruning=pruning.ReducedError(),
            random_state=np.random.RandomState(1),
        ),
        {"y": np.c_[NUMBERS, -NUMBERS]},
    ),
    "cart_outputs": (
        tf.DecisionTreeClassifier(max_depth=4, pruning=pruning.EntropyLoss(1.0)),
        {"y": pd.DataFrame({"a": CLASSES, "b": NUMBERS > 9})},
    ),
    "extra_tree_classifier": (tf.ExtraTreeClassifier(max_depth=3, random_state=0), {}),
    "extra_tree_regressor": (tf.ExtraTreeRegressor(max_depth=3, random_state=0), {}),
    "neighbors": (baselines.KNeighborsClassifier(weights="distance"), {"sample_weight": WEIGHTS}),
    "rote": (baselines.RoteClassifier(), {"sample_weight": WEIGHTS}),
    "perceptron": (baselines.Perceptron(batch_size=4, tol=None), {"y": X["flag"]}),
    "mlp": (
        baselines.MLPClassifier(
            (4, 3),
            "prelu",
            max_iter=3,
            tol=None,
            early_stopping=True,
            dtype="float64",
            random_state=0,
        ),
        {},
    ),
    "id3": (tf.ID3Classifier(pruning=pruning.Pessimistic(), class_weight={"ant": 2}), {}),
    "c45": (tf.C45Classifier(pruning=pruning.ErrorBased(0.4)), {}),
    "forest_classifier": (
        tf.RandomForestClassifier(oblique=True, oob_score=True, **TWO),
        {"sample_weight": WEIGHTS},
    ),
    "forest_regressor": (
        tf.RandomForestRegressor(criterion="absolute_error", oob_score=True, **SHALLOW),
        {},
    ),
    "quantile_forest": (tf.RandomForestQuantileRegressor(**SHALLOW), {}),
    "pooled_quantile_forest": (
        tf.RandomForestQuantileRegressor(
            default_quantiles=[0.1, 0.9], max_samples_leaf=None, **SHALLOW
        ),
        {"sample_weight": WEIGHTS},
    ),
    "extra_classifier": (tf.ExtraTreesClassifier(voting="hard", **SHALLOW), {}),
    "extra_regressor": (tf.ExtraTreesRegressor(**SHALLOW), {"y": np.c_[NUMBERS, -NUMBERS]}),
    "isolation_forest": (
        tf.IsolationForest(max_samples=30, contamination=0.1, max_features=6, **TWO),
        {"sample_weight": WEIGHTS},
    ),
    "embedding": (tf.RandomTreesEmbedding(max_depth=3, **TWO), {}),
    "bagging_classifier": (
        tf.BaggingClassifier(tf.C45Classifier(pruning=pruning.MDL()), max_features=5, **TWO),
        {},
    ),
    "bagging_regressor": (
        tf.BaggingRegressor(tf.DecisionTreeRegressor(max_depth=3, pruning="cv"), **TWO),
        {},
    ),
    "bagged_boosters": (
        tf.BaggingRegressor(
            tf.HistGradientBoostingRegressor("poisson", max_iter=1, min_samples_leaf=2),
            n_estimators=3,
            max_samples=8,
            max_features=3,
            random_state=1,
        ),
        {"y": 1.0 * (np.arange(N_ROWS) % 9 == 0)},
    ),
    "adaboost_classifier": (tf.AdaBoostClassifier(**TWO), {}),
    "adaboost_regressor": (tf.AdaBoostRegressor(**TWO), {}),
    "boosting_classifier": (tf.GradientBoostingClassifier(subsample=0.7, **TWO), {}),
    "boosting_regressor": (
        tf.GradientBoostingRegressor(init=tf.DecisionTreeRegressor(max_depth=1), **TWO),
        {},
    ),
    "histogram_classifier": (
        tf.HistGradientBoostingClassifier(max_iter=3, early_stopping=True, random_state=0),
        {"y": NUMBERS > 12},
    ),
    "histogram_regressor": (
        tf.HistGradientBoostingRegressor(
            "gamma", max_iter=2, interaction_cst=[{0, 1}], monotonic_cst={"size": 1}, random_state=0
        ),
        {"y": NUMBERS + 1},
    ),
    "boosting_quantiles": (
        tf.GradientBoostingRegressor(loss="quantile", alpha=[0.4, 0.6], min_child_weight=5, **TWO),
        {},
    ),
    "histogram_targets": (
        tf.HistGradientBoostingRegressor(
            "tweedie", max_iter=2, l1_regularization=1, random_state=0
        ),
        {"y": np.c_[NUMBERS, 1e9 * WEIGHTS]},
    ),
    "auto_classifier": (tf.AutoBoostingClassifier(max_iter=1, random_state=0), {}),
    "auto_regressor": (
        tf.AutoBoostingRegressor("absolute_error", max_iter=2, random_state=0),
        {"sample_weight": WEIGHTS},
    ),
    "naive_bayes": (baselines.NaiveBayesClassifier(m=2, ddof=1), {"sample_weight": WEIGHTS}),
    "network_classifier": (baselines.BayesianNetworkClassifier(n_bins=3), {}),
    "ripper": (baselines.RipperClassifier(random_state=0), {"sample_weight": 30 * WEIGHTS}),
    "selector": (
        tf.OOBImportanceSelector(tf.RandomForestRegressor(**SHALLOW), random_state=0),
        {},
    ),
}


def get_fit_arguments(name):
    model, arguments = CASES[name]
    return {"y": CLASSES if is_classifier(model) else NUMBERS} | arguments


@cache
def get_fitted_model(name):
    """Shared between tests, which must not change it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        return clone(CASES[name][0]).fit(X, **get_fit_arguments(name))


def compute_outputs(model, rows=X):
    """Return the output of each of the model's prediction methods, by name."""
    if isinstance(model, tf.RandomTreesEmbedding):
        return {"columns": model.transform(rows).indices, "names": model.get_feature_names_out()}
    if hasattr(model, "transform"):
        return {"kept": model.transform(rows).columns.tolist()}
    methods = ["predict", "predict_proba", "decision_function", "apply"]
    return {name: getattr(model, name)(rows) for name in methods if hasattr(model, name)}


def get_single_trees(model):
    model = model.estimator_ if hasattr(model, "support_") else model
    members = getattr(model, "estimators_", [model])
    members = members.ravel() if isinstance(members, np.ndarray) else members
    return [member for member in members if hasattr(member, "get_depth")]


def _get_state(value):
    """Return an object's state without using the codecs, or None if it is a plain value."""
    if isinstance(value, BaseEstimator | ConstantMember):
        state = dict(vars(value))
        if packed := state.pop("compact_tree_", None):
            state["tree_"] = state.get("tree_") or packed.expand()
            state["importances"] = value.feature_importances_
        return state
    if isinstance(value, Tree):
        surrogates = value.surrogates.copy()
        surrogates["first_branch"] *= surrogates["n_branches"] > 0
        arrays = value.branches, surrogates, value.terms
        return [value.nodes, value.value, *arrays, value.n_features, value.missing]
    if isinstance(value, LeafSamples):
        return [value.starts, value.rows, value.targets, value.weights]
    if isinstance(value, Schema):
        return [value.labels, value.features, value.n_categories, value._takes_plain_numbers]
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return None


def assert_same(one, other, path="model"):
    """Assert recursively that types are the same and values are bit-identical."""
    assert type(one) is type(other), path
    if _get_state(one) is not None:
        assert_same(_get_state(one), _get_state(other), path)
    elif isinstance(one, dict):
        assert one.keys() == other.keys(), path
        for key in one:
            assert_same(one[key], other[key], f"{path}.{key}")
    elif isinstance(one, list | tuple):
        for pair in zip(one, other, strict=True):
            assert_same(*pair, path)
    elif isinstance(one, np.ndarray):
        assert (one.dtype, one.shape) == (other.dtype, other.shape), path
        if one.dtype.kind in "OT":
            assert_same(one.tolist(), other.tolist(), path)
        else:
            assert one.tobytes() == other.tobytes(), path
    elif isinstance(one, pd.DataFrame | pd.Series | pd.Index):
        assert one.equals(other), path
    else:
        assert repr(one) == repr(other) or (isinstance(one, set) and one == other), path
