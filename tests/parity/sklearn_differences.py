"""Finds the differences between an estimator and its scikit-learn counterpart.

`actual` is treefast's object and `reference` is scikit-learn's. Differences are reported under the
names that docs/migration.md uses.
"""

import inspect
import warnings
from collections.abc import Iterator
from numbers import Integral, Number

import numpy as np
import pandas as pd
import sklearn.ensemble
import sklearn.tree
from scipy.sparse import issparse
from sklearn._loss import HalfBinomialLoss, HalfSquaredError
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import get_tags
from sklearn.utils._param_validation import Hidden, Interval, Options
from threadpoolctl import threadpool_limits

import treefast

SKLEARN_NAMESPACE = vars(sklearn.tree) | vars(sklearn.ensemble)
ESTIMATOR_NAMES = [
    name for name in treefast.__all__ if inspect.isclass(SKLEARN_NAMESPACE.get(name))
]
PROTOCOL = ["__len__", "__getitem__", "__iter__"]
METHODS_OF_X = ["predict", "predict_proba", "predict_log_proba", "decision_function"]
METHODS_OF_X += [f"staged_{name}" for name in METHODS_OF_X] + ["apply", "decision_path"]
METHODS_OF_X += ["score_samples", "transform"]
# Node order and random number generators differ, so only these results' shapes are compared.
SHAPE_ONLY = {"apply", "decision_path", "estimators_samples_"}
RANDOM_SPLIT_PREFIXES = "Extra", "Isolation", "RandomTrees"
ROUTING_METHODS = {"apply", "predict", "decision_path"}
CHILD_ARRAYS = {"children_left", "children_right"}

SMALL = {"n_estimators": 3, "max_iter": 3, "max_depth": 2, "min_samples_leaf": 8, "random_state": 0}
# These disable sampling in both libraries, so the models must be equal.
DETERMINISTIC = {"bootstrap": False, "max_features": 1.0}
STOPPING = {"early_stopping": True, "validation_fraction": None}
RANDOMIZED = [
    {"bootstrap": True, "oob_score": True, "n_estimators": 12},
    # With few validation rows the loss can rise by chance, and treefast then discards a round.
    {"subsample": 0.5, "n_iter_no_change": 9, "validation_fraction": 0.4},
    {"early_stopping": True},
    {"categorical_features": [2]},
]
# Values that scikit-learn's constraints describe only by their type.
EXAMPLES = {
    "random_state": [None, np.int64(1), np.random.RandomState(0)],
    "class_weight": [{0: 2.0}, {0: 1, 1: 3}, [{0: 1, 1: 3}]],
    "monotonic_cst": [[1, 0, 0], np.array([1, -1, 0]), {"a": 1}],
    "interaction_cst": [[[0, 1]], [{0}, (1, 2)]],
    "categorical_features": [[2], ["c"], [False, False, True], np.array([2]), []],
    "oob_score": [lambda y, predicted: 0.0],
    "scoring": ["r2", lambda model, X, y: 0.0],
    "init": [DummyClassifier(), DummyRegressor()],
    "estimator": [sklearn.tree.ExtraTreeClassifier(), sklearn.tree.ExtraTreeRegressor()],
    "loss": [HalfSquaredError(), HalfBinomialLoss()],
    "n_jobs": [1, -1],
    "verbose": [0, 2, True],
}
# Other settings that a parameter needs in order to take effect.
PREREQUISITES = {
    "oob_score": {"bootstrap": True},
    "max_samples": {"bootstrap": True},
    "loss": {"quantile": 0.5},
    "quantile": {"loss": "quantile"},
    "scoring": {"early_stopping": True},
    "validation_fraction": {"early_stopping": True, "n_iter_no_change": 2},
}


def make_pair(name, *settings):
    """Return treefast's and scikit-learn's estimators, with the settings that the latter has."""
    known = SKLEARN_NAMESPACE[name]().get_params()
    chosen = {key: value for each in settings for key, value in each.items() if key in known}
    return getattr(treefast, name)(**chosen), SKLEARN_NAMESPACE[name](**chosen)


def make_dataset(model, n_classes=2, n_outputs=1):
    """Return values that survive float32 and 255 bins, and uneven weights that prevent ties."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": rng.permutation(120) / 8, "b": rng.permutation(120) / 8, "c": np.arange(120) % 3.0}
    )
    y = (X.a + X.b + X.c).to_numpy()[:, None] + rng.uniform(1, 12, (120, n_outputs))
    if is_classifier(model):
        y = y.argsort(axis=0).argsort(axis=0) * n_classes // len(y)
    return X, y.squeeze(), rng.uniform(1, 2, 120)


def list_public_names(instance):
    return [
        name
        for name in dir(instance)
        if (name[0] != "_" or name in PROTOCOL) and hasattr(instance, name)
    ]


def compare_signatures(actual, reference):
    """treefast may add optional parameters if no positional parameter moves."""
    actual, reference = (
        inspect.signature(actual).parameters,
        inspect.signature(reference).parameters,
    )
    for position, (name, expected) in enumerate(reference.items()):
        result = actual.get(name)
        is_matching = result and (result.kind, repr(result.default)) == (
            expected.kind,
            repr(expected.default),
        )
        is_positional = expected.kind == expected.POSITIONAL_OR_KEYWORD
        if not is_matching or (is_positional and list(actual).index(name) != position):
            yield name
    shared_names = [name for name in actual if name in reference]
    if shared_names != [name for name in reference if name in actual]:
        yield "parameter order"
    for name in actual.keys() - reference:
        if actual[name].default is actual[name].empty:
            yield name


def is_equivalent(actual, reference, has_values):
    """Whether two results have the same form and, if `has_values`, the same contents."""
    if isinstance(reference, Iterator):
        return isinstance(actual, Iterator) and is_equivalent(
            list(actual), list(reference), has_values
        )
    if isinstance(reference, list | tuple):
        return (
            type(actual) is type(reference)
            and len(actual) == len(reference)
            and all(
                is_equivalent(*pair, has_values) for pair in zip(actual, reference, strict=True)
            )
        )
    if issparse(reference):
        return issparse(actual) and (actual.format, actual.shape[0]) == (
            reference.format,
            reference.shape[0],
        )
    if isinstance(reference, np.ndarray):
        if not isinstance(actual, np.ndarray) or actual.shape != reference.shape:
            return False
        if reference.dtype == object:
            return is_equivalent(list(actual.flat), list(reference.flat), has_values)
    elif isinstance(reference, Number | np.bool_):
        if not isinstance(actual, Number | np.bool_):
            return False
    elif reference is None or isinstance(reference, str):
        return type(actual) is type(reference) and actual == reference
    else:
        return type(actual).__name__ == type(reference).__name__
    kinds = np.asarray(actual).dtype.kind, np.asarray(reference).dtype.kind
    return kinds[0] == kinds[1] and (not has_values or np.allclose(actual, reference, 1e-4, 1e-6))


def compare_fitted(actual, reference, X, has_values):
    parameters = reference.get_params()
    for name in list_public_names(reference):
        if not hasattr(actual, name):
            yield name
        elif name not in parameters:
            result, expected = getattr(actual, name), getattr(reference, name)
            if inspect.isroutine(expected):
                yield from (f"{name}({each})" for each in compare_signatures(result, expected))
                if name not in METHODS_OF_X:
                    continue
                result, expected = result(X), expected(X)
            if not is_equivalent(result, expected, has_values and name not in SHAPE_ONLY):
                yield name


def list_preorder(tree):
    nodes, stack = [], [0]
    while stack:
        nodes.append(node := stack.pop())
        if tree.children_left[node] != -1:
            stack += [tree.children_right[node], tree.children_left[node]]
    return np.array(nodes)


def compare_trees(actual, reference):
    """scikit-learn numbers its nodes in preorder."""
    order = list_preorder(actual)
    for name in list_public_names(reference):
        if not hasattr(actual, name):
            yield f"tree_.{name}"
            continue
        result, expected = getattr(actual, name), getattr(reference, name)
        if name in ROUTING_METHODS:  # tests/tree/test_routing.py compares them.
            continue
        if inspect.isroutine(expected):
            result, expected = result(), expected()
        if np.shape(result)[:1] == order.shape:
            result = result[order]
        if name in CHILD_ARRAYS:
            result = np.where(result < 0, result, order.argsort()[result])
        if name in ("missing_go_to_left", "split_kind"):  # Undefined for a leaf.
            result, expected = result[reference.feature >= 0], expected[reference.feature >= 0]
        if not is_equivalent(result, expected, has_values=True):
            yield f"tree_.{name}"


def list_tasks(model, settings):
    """The numbers of classes and outputs to try."""
    # scikit-learn's trees support them only for a single binary or numeric target.
    if "categorical_features" in settings:
        return [(2, 1)]
    is_multioutput = get_tags(model).target_tags.multi_output
    return [(2, 1)] + [(3, 1)] * is_classifier(model) + [(2, 2)] * is_multioutput


def find_interface_differences(name):
    yield from compare_signatures(getattr(treefast, name), SKLEARN_NAMESPACE[name])
    default = SKLEARN_NAMESPACE[name]()
    variants = [
        each for each in [STOPPING, *RANDOMIZED] if each.keys() <= default.get_params().keys()
    ]
    for settings in [{}, *variants]:
        has_values = settings not in RANDOMIZED and not name.startswith(RANDOM_SPLIT_PREFIXES)
        for task in list_tasks(default, settings):
            actual, reference = make_pair(name, SMALL, DETERMINISTIC, settings)
            X, y, weights = make_dataset(default, *task)
            if "estimator" in default.get_params():
                tree = "DecisionTree" + ("Classifier" if is_classifier(default) else "Regressor")
                actual.estimator, reference.estimator = make_pair(tree, {"max_depth": 2})
            # scikit-learn would use the weights as sampling probabilities.
            if name.startswith("Bagging"):
                weights = None
            actual.fit(X, y, sample_weight=weights)
            reference.fit(X, y, sample_weight=weights)
            yield from compare_fitted(actual, reference, X, has_values)
            if has_values and hasattr(reference, "tree_"):
                yield from compare_trees(actual.tree_, reference.tree_)


def list_valid_values(constraint):
    """Every option, and both ends and the inside of every range."""
    if isinstance(constraint, Hidden):
        return list_valid_values(constraint.constraint)
    if isinstance(constraint, Options):
        return sorted(constraint.options)
    if isinstance(constraint, Interval):
        is_integer = constraint.type is Integral
        ends = [end for end in (constraint.left, constraint.right) if end is not None]
        if is_integer:
            values = [*ends, ends[0] + 1, np.int32(ends[0] + 1)] if ends else [1]
        else:
            values = [*map(float, ends), 0.25, np.float32(0.25), 1.5, 1]
        return [value for value in values if value in constraint]
    if constraint == "boolean":
        return [True, False, np.True_]
    return [None] if constraint is None else []


def can_fit(model, X, y):
    try:
        model.fit(X, y)
    except ValueError, TypeError:
        return False
    return True


def find_rejected_values(name):
    """Yield the parameter values that scikit-learn accepts and treefast rejects."""
    reference = SKLEARN_NAMESPACE[name]()
    X, y, _ = make_dataset(reference)
    for key in reference.get_params():
        constraints = reference._parameter_constraints[key]
        values = [value for each in constraints for value in list_valid_values(each)]
        for value in values + EXAMPLES.get(key, []):
            pair = make_pair(name, SMALL, PREREQUISITES.get(key, {}), {key: value})
            if not can_fit(pair[0], X, y) and can_fit(pair[1], X, y):
                yield f"{key}={value!r}" if np.isscalar(value) else f"{key}={type(value).__name__}"


def find_differences(name):
    # The warnings are of deprecated values, and of rows that are never out of bag.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1, "openmp"):
        return {*find_interface_differences(name), *find_rejected_values(name)}
