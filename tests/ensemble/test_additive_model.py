import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import treefast as tf
from tests.export.mixed_table import SINGLE_PATH_MODELS, X_TEST, get_fitted_model
from treefast._engine.predict.dispatch import find_leaves
from treefast._engine.predict.tree_predictor import TreePredictor
from treefast.ensemble.additive_model import as_additive_model
from treefast.ensemble.boosting.links import apply_inverse_link
from treefast.exceptions import UnsupportedModelError


@pytest.mark.parametrize("name", SINGLE_PATH_MODELS)
def test_the_terms_sum_to_the_predictions(name):
    model = get_fitted_model(name)
    additive = as_additive_model(model, "test")
    X = additive.schema.encode(X_TEST, "test")
    scores = np.tile(additive.baseline, (len(X_TEST), 1))
    for tree, values, first in additive.iter_terms():
        leaves = find_leaves((TreePredictor(tree),), X, 1)[:, 0]
        scores[:, first : first + values.shape[1]] += values[leaves]
    scores /= additive.divisor
    if hasattr(model, "stages_"):
        expected = (
            model.predict(X_TEST) if additive.classes is None else model.predict_proba(X_TEST)
        )
        assert_allclose(apply_inverse_link(additive.link, scores), expected)
    else:
        assert_allclose(scores.reshape(-1, *additive.score_shape), model._predict_values(X_TEST))


def test_members_stay_packed():
    forest = tf.RandomForestRegressor(2).fit([[0], [1]], [0, 1])
    assert len(list(as_additive_model(forest, "test").iter_terms())) == 2
    assert all(member._is_packed for member in forest)


def test_fractional_votes_require_allow_fractional_votes():
    model = get_fitted_model("blended votes")
    assert as_additive_model(model, "test", allow_fractional_votes=True).has_fractional_votes
    with pytest.raises(UnsupportedModelError, match="weighted average of leaves"):
        as_additive_model(model, "test")


def test_merged_forests_with_different_categories_raise():
    first, second = (tf.RandomForestRegressor(1).fit([[a], ["z"]], [0, 1]) for a in "ab")
    first.estimators_ += second.estimators_
    with pytest.raises(ValueError, match="features, categories or classes differ"):
        as_additive_model(first, "test")


def test_an_external_model_is_rejected_by_name():
    with pytest.raises(UnsupportedModelError, match="test cannot take this LinearRegression"):
        as_additive_model(LinearRegression(), "test")
