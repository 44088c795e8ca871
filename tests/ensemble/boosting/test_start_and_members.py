"""The `init` estimator and the `estimators_` of an exact booster."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from tests.ensemble.boosting.boosters import make_booster, make_mixed_data, make_numeric_data
from treefast import DecisionTreeRegressor, export_text


def test_the_default_init_predicts_like_a_classifier():
    start = make_booster("exact", "log_loss").fit([[0], [1], [2], [3]], list("abbb")).init_
    assert_array_equal(start.predict([[0]]), ["b"])
    assert_allclose(start.predict_proba([[0]]), [[0.25, 0.75]])


def test_the_members_add_up_from_an_init_that_reads_the_unencoded_input():
    X, y, weights = make_mixed_data()
    weights[::4] = 0
    init = DecisionTreeRegressor(max_depth=2)
    model = make_booster("exact", init=init, n_iter_no_change=9).fit(X, y, weights)
    assert not hasattr(init, "tree_")
    assert model.init_.tree_.n_node_samples[0] == 405
    expected = model.init_.predict(X) + 0.1 * sum(tree.predict(X) for (tree,) in model)
    assert_allclose(model.predict(X.iloc[:, ::-1]), expected, atol=1e-12)
    assert_array_equal(model.apply(X)[:, -1], model[-1][0].apply(X))
    assert export_text(model[0][0]).startswith(f"|--- {X.columns[model[0][0].tree_.feature[0]]} ")


def test_an_init_must_accept_sample_weight_only_if_given():
    X, y, weights = make_numeric_data()
    model = make_booster("exact", init=KNeighborsRegressor(), n_iter_no_change=9)
    assert model.fit(X, y).init_.n_samples_fit_ == 360
    with pytest.raises(ValueError, match="does not support sample weights"):
        model.fit(X, y, weights)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_an_init_must_predict_positive_values_under_a_log_link(loss):
    X, y, _ = make_numeric_data()
    with pytest.raises(ValueError, match="init must predict"):
        make_booster("exact", loss, init=LinearRegression()).fit(X, np.exp(y))


class ClassifierWithoutClasses:
    def fit(self, X, y):
        self.model = LogisticRegression().fit(X, y)

    def predict_proba(self, X):
        return self.model.predict_proba(X)


@pytest.mark.parametrize("loss", ["log_loss", "multiclass"])
def test_an_init_needs_no_classes_attribute(loss):
    X, codes, _ = make_numeric_data(loss)
    y = np.array(["c", "a", "b"])[codes]
    model = make_booster("exact", loss, init=ClassifierWithoutClasses()).fit(X, y)
    expected = make_booster("exact", loss, init=LogisticRegression()).fit(X, y)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    model.init_.predict_proba = lambda X: np.ones((len(X), 5))
    with pytest.raises(ValueError, match=r"returned shape \(400, 5\)"):
        model.predict(X)
