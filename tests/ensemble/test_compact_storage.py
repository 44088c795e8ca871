"""Downcast node fields, and the sparse leaves of forests with many classes."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treefast import (
    BaggingClassifier,
    DecisionTreeClassifier,
    RandomForestClassifier,
    load,
    oob_permutation_importance,
    save,
)
from treefast._engine.model.sparse_values import SparseValues
from treefast.tree._compact_nodes import downcast_losslessly


@pytest.mark.parametrize("length", [1, 257, 3000])
@pytest.mark.parametrize(
    ("outlier", "expected"),
    [
        *[(255, "u1"), (256, "u2"), (2**16, "u4"), (2**32, "i8"), (-1, "i8")],
        *[(255.0, "u1"), (65_535.0, "u2"), (2.0**32 - 1, "u4"), (2.0**32, "f4"), (-0.0, "f4")],
        *[(0.5, "f4"), (np.nan, "f4"), (-np.inf, "f4"), (0.1, "f8"), (1e300, "f8"), (5e-324, "f8")],
    ],
)
def test_the_smallest_lossless_dtype_is_chosen(length, outlier, expected):
    values = np.roll(np.array([*np.arange(length - 1) % 7, outlier], type(outlier)), length // 2)
    downcast = downcast_losslessly(values)
    assert downcast.dtype == expected
    assert downcast.astype(values.dtype).tobytes() == values.tobytes()


def make_dataset(n_outputs=1):
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 3))
    y = np.column_stack([random.integers(40, size=400), random.integers(7, size=400)])
    return X[:400], y[:, 0] if n_outputs == 1 else y, X[400:]


def stack_outputs(probabilities):
    return np.hstack(probabilities) if isinstance(probabilities, list) else probabilities


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("min_samples_leaf", [1, 3])
def test_sparse_leaves_predict_as_single_trees_do(voting, n_outputs, min_samples_leaf, tmp_path):
    X, y, X_test = make_dataset(n_outputs)
    X, X_test = X[:, :1], X_test[:, :1]  # One feature leaves no ties for the seeds to break.
    model = RandomForestClassifier(
        9, min_samples_leaf=min_samples_leaf, voting=voting, random_state=0
    ).fit(X, y)
    assert all(isinstance(member.compact_tree_.values, SparseValues) for member in model)
    expected = 0
    for bag in model.bags_:
        tree = DecisionTreeClassifier(min_samples_leaf=min_samples_leaf).fit(X, y, bag.get_counts())
        outputs = tree.predict_proba(X_test) if n_outputs > 1 else [tree.predict_proba(X_test)]
        if voting == "hard":
            outputs = [np.eye(each.shape[1])[each.argmax(axis=1)] for each in outputs]
        expected = expected + np.hstack(outputs)
    assert_allclose(model[-1].tree_.value, tree.tree_.value, atol=1e-12)
    save(model, tmp_path / "model")
    for each in model, pickle.loads(pickle.dumps(model)), load(tmp_path / "model"):
        for n_rows in 1, 100, 1100:
            actual = stack_outputs(each.predict_proba(X_test[:n_rows]))
            assert_array_equal(actual, expected[:n_rows] / 9)


def test_sparse_leaves_give_the_importances_of_dense_ones():
    X, y, _ = make_dataset()
    model = BaggingClassifier(n_estimators=3, random_state=0).fit(X, y)
    expanded = copy.deepcopy(model)
    assert all(member.tree_.value.shape[2] == 40 for member in expanded)
    actual, expected = (
        oob_permutation_importance(each, X, y, random_state=0) for each in (model, expanded)
    )
    assert_array_equal(actual.importances, expected.importances)


@pytest.mark.slow
def test_a_forest_is_as_small_with_many_classes_as_with_few(tmp_path):
    X = np.random.default_rng(0).normal(size=(2000, 2))
    sizes = {}
    for n_classes in 10, 900:
        model = RandomForestClassifier(3, random_state=0).fit(X, np.arange(2000) % n_classes)
        save(model, tmp_path / "model")
        sizes[n_classes] = np.array([len(pickle.dumps(model)), (tmp_path / "model").stat().st_size])
    assert (sizes[900] < 2 * sizes[10]).all()


@pytest.mark.parametrize(
    ("field", "index", "value"),
    [("starts", 0, -1), ("starts", 3, 10**6), ("starts", -1, 10**6), ("columns", 2, 40)],
)
def test_corrupt_sparse_leaves_are_rejected(field, index, value):
    X, y, _ = make_dataset()
    packed = RandomForestClassifier(1, random_state=0).fit(X, y)[0].compact_tree_
    array = getattr(packed.values, field).copy()
    array[index] = value
    packed.values = replace(packed.values, **{field: array})
    with pytest.raises(ValueError, match="corrupt"):
        pickle.loads(pickle.dumps(packed))
