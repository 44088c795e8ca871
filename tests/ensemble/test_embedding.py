"""Random tree embeddings, against scikit-learn's one-hot encoder."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, csr_matrix
from sklearn import config_context
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import estimator_checks

from tests.inputs.assertions import assert_identical, make_mixed_dataset
from treefast import RandomTreesEmbedding
from treefast.ensemble.embedding import CHUNK_ROWS

X = np.random.default_rng(0).normal(size=(200, 3))


def make_model(**parameters):
    return RandomTreesEmbedding(**{"n_estimators": 5, "random_state": 0} | parameters)


@pytest.mark.slow
@estimator_checks.parametrize_with_checks([make_model()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
    ],
)
def test_feature_name_checks(check):
    check("RandomTreesEmbedding", make_model(sparse_output=False))


@pytest.mark.parametrize("n_rows", [1, 50, 2 * CHUNK_ROWS + 1])
def test_the_output_is_the_one_hot_encoding_of_the_leaves(n_rows):
    frame, _, _ = make_mixed_dataset(n_rows + 100)
    model = make_model(n_jobs=2).fit(frame[:100])
    encoder = OneHotEncoder().fit(model.apply(frame[:100]))
    leaves, actual = model.apply(frame[100:]), model.transform(frame[100:]).toarray()
    assert_array_equal(actual, encoder.transform(leaves).toarray(), strict=True)
    assert_array_equal(actual, model.one_hot_encoder_.transform(leaves).toarray())
    names = encoder.get_feature_names_out([f"randomtreesembedding_{tree}" for tree in range(5)])
    assert_array_equal(model.get_feature_names_out(), names)


def test_sparse_input_gives_the_same_output():
    rows = np.tile(X * (X > [0, 1.2, 1.5]), (11, 1))
    actual = make_model().fit_transform(csr_array(rows))
    assert_array_equal(actual.toarray(), make_model(sparse_output=False).fit_transform(rows))


@pytest.mark.parametrize(
    ("interface", "expected"), [("sparray", csr_array), ("spmatrix", csr_matrix)]
)
def test_the_output_follows_the_sparse_interface(interface, expected):
    with config_context(sparse_interface=interface):
        assert type(make_model().fit_transform(X)) is expected


def test_a_frame_output_keeps_the_index():
    frame = pd.DataFrame(X, np.arange(200)[::-1])
    model = make_model(sparse_output=False).set_output(transform="pandas")
    output = model.fit_transform(frame)
    assert_array_equal(output.index, frame.index)
    assert_array_equal(output.columns, model.get_feature_names_out())


def test_unlimited_trees_separate_all_distinct_rows():
    frame = pd.DataFrame({"id": [f"row {index // 2}" for index in range(200)]})
    frame["at"] = pd.to_datetime(1_700_000_000 + np.arange(200) % 2, unit="s")
    assert make_model(max_depth=None).fit_transform(frame).shape == (200, 5 * 200)


def test_the_output_follows_edits_of_the_trees():
    model = make_model().fit(X)
    model.transform(X)
    model[1].tree_ = model[1].tree_.collapse(model[1].tree_.compute_node_depths() > 1)
    expected = OneHotEncoder().fit_transform(model.apply(X))
    assert_array_equal(model.transform(X).toarray(), expected.toarray())


def test_a_warm_start_equals_a_single_fit():
    model = make_model(n_estimators=2, max_leaf_nodes=6, warm_start=True).fit(X)
    assert_identical(
        model.set_params(n_estimators=5).fit(X), make_model(max_leaf_nodes=6).fit(X), X
    )
