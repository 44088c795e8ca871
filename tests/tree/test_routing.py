"""`tree_.apply`, `tree_.predict` and `tree_.decision_path`, against scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import treefast
from treefast import DecisionTreeClassifier, tree

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("name", "y"),
    [
        ("DecisionTreeRegressor", X[:, 0] * X[:, 1]),
        ("DecisionTreeRegressor", X[:, :2] ** 2),
        ("DecisionTreeClassifier", np.digitize(X.sum(axis=1), [-1, 1])),
    ],
)
def test_results_equal_scikit_learns(name, y, convert):
    # With `max_leaf_nodes`, both libraries number the nodes in the same order.
    actual, expected = (
        getattr(module, name)(max_leaf_nodes=5).fit(X, y).tree_ for module in (tree, sklearn.tree)
    )
    rows = convert(X[::-1] * 1.1)
    assert_array_equal(actual.apply(rows), expected.apply(rows))
    assert_allclose(actual.predict(rows), expected.predict(rows), strict=True)
    assert_array_equal(actual.decision_path(rows).toarray(), expected.decision_path(rows).toarray())
    assert_array_equal(actual.split_kind, np.where(expected.feature < 0, -1, expected.split_kind))


@pytest.mark.parametrize(
    "column",
    [
        1_700_000_000 * 10**9 + np.arange(4) * 10**9,
        pd.Categorical([10, 20, 30, 40], ordered=True),
        pd.Categorical([10, 20, 30, 40]),
    ],
    ids=["large integers", "ordered", "categories"],
)
def test_encoded_features_are_read_as_the_estimator_reads_them(column):
    frame = pd.DataFrame({"x": column})
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(frame, [0, 0, 1, 1])))
    for rows in frame, frame.to_numpy(np.int64):
        assert model.tree_.predict(rows).argmax(axis=1).tolist() == [0, 0, 1, 1]


def test_a_wrong_width_and_a_detached_tree_are_rejected():
    fitted = DecisionTreeClassifier().fit(X, X[:, 0] > 0).tree_
    with pytest.raises(ValueError, match="2 features"):
        fitted.apply(X[:, :2])
    with pytest.raises(ValueError, match="Get it from a fitted estimator"):
        pickle.loads(pickle.dumps(fitted)).apply(X)


def test_the_exporters_are_in_the_tree_package():
    for name in "plot_tree", "export_text", "export_graphviz":
        assert getattr(tree, name) is getattr(treefast, name)
    assert not hasattr(tree, "to_sql")
