"""An isolation forest's mean path length in SQL and in SHAP values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treefast as tf
from tests.export.mixed_table import X_TEST, X_TRAIN
from tests.support.shap_oracle import compute_brute_force_shap
from treefast.ensemble.additive_model import as_additive_model

GRID = np.indices((4, 4)).reshape(2, -1).T.astype(float)


@pytest.mark.slow
def test_every_method_on_every_kind_of_column(database):
    model = tf.IsolationForest(n_estimators=4, max_features=0.7, random_state=0).fit(X_TRAIN)
    assert set(model.predict(X_TEST[::3])) == {-1, 1}
    database.check(model, X_TEST[::3])
    database.check_scores(model, X_TEST[::3])


def test_a_score_at_or_next_to_the_offset(database):
    model = tf.IsolationForest(n_estimators=3, max_samples=8, random_state=0).fit(GRID)
    scores = np.unique(model.score_samples(GRID))[:3]
    for model.offset_ in np.r_[scores, np.nextafter(scores, 0)]:
        database.check(model, GRID)
    decisions = database.select(model, GRID, method="decision_function")[:, 0]
    assert_array_equal(decisions < 0, model.predict(GRID) == -1)


@pytest.mark.parametrize("n_rows", [1, 5])
def test_a_model_with_no_splits(database, n_rows):
    model = tf.IsolationForest(n_estimators=3).fit(np.zeros((n_rows, 2)))
    database.check(model, GRID)
    database.check_scores(model, GRID)


def test_shap_values_explain_the_mean_path_length():
    X = X_TRAIN[["number", "color", "town", "naive"]]
    model = tf.IsolationForest(n_estimators=3, max_samples=20, random_state=0).fit(X)
    result = tf.shap_values(model, X_TEST[::30])
    path_lengths = -model.expected_path_length_ * np.log2(-model.score_samples(X_TEST[::30]))
    assert_allclose(result.base_values + result.values.sum(axis=1), path_lengths, strict=True)
    encoded = result.data - [feature.origin for feature in model.schema_.features]
    expected = compute_brute_force_shap(as_additive_model(model, "test"), encoded)
    assert_allclose(result.values, expected[:, :, 0], atol=1e-12)


def test_an_embedding_is_rejected():
    with pytest.raises(ValueError, match="to_sql cannot take this RandomTreesEmbedding"):
        tf.to_sql(tf.RandomTreesEmbedding(2).fit(GRID))
