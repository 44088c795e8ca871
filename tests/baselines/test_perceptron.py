"""The perceptron matches the textbook and scikit-learn, and warns on non-separable data."""

import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from tests.support.estimators import make_noisy_dataset
from treefast.baselines import Perceptron

PLAIN = {"scaling": None, "shuffle": False, "average": False}
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@unconverged
def test_li_hangs_example_epoch_by_epoch():
    coefs = [[2, 2, 0], [1, 1, -1], [0, 0, -2], [2, 2, -2], [1, 1, -3], [1, 1, -3]]
    for n_epochs, coef in enumerate(coefs, 1):
        model = Perceptron(max_iter=n_epochs, **PLAIN).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
        assert [*model.coef_[0], *model.intercept_] == coef
        assert model.separated_.tolist() == [n_epochs >= 5]


@unconverged
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"tol": None, "max_iter": 9, "fit_intercept": False}])
def test_hyperplanes_agree_with_sklearn(n_classes, options):
    X, y = make_noisy_dataset(n_columns=11)
    y, weights = y % n_classes, np.arange(200) % 3 + 1.0
    estimator = Perceptron(eta0=0.5, n_iter_no_change=5, **PLAIN, **options).fit(X, y, weights)
    reference = sklearn.linear_model.Perceptron(eta0=0.5, shuffle=False, **options)
    reference.fit(X, y, sample_weight=weights)
    assert_allclose(estimator.decision_function(X), reference.decision_function(X), atol=1e-9)
    assert estimator.n_iter_ == reference.n_iter_


@unconverged
@pytest.mark.parametrize("batch_size", [1, 7, None])
@pytest.mark.parametrize("average", [False, True])
def test_a_batch_sums_the_updates_of_misclassified_rows(batch_size, average):
    X, y = make_noisy_dataset(40)
    rows = np.c_[X, np.ones(40)] * np.where(y == 1, 1, -1)[:, None]
    coef, visited, size = np.zeros(5), [], batch_size or 40
    for start in [*range(0, 40, size)] * 3:
        batch = rows[start : start + size]
        coef = coef + batch[batch @ coef <= 0].sum(axis=0)
        visited += [coef] * len(batch)
    model = Perceptron(batch_size=batch_size, max_iter=3, **PLAIN).set_params(average=average)
    model.fit(X, y == 1)
    expected = np.mean(visited, axis=0) if average else coef
    assert_allclose([*model.coef_[0], *model.intercept_], expected, atol=1e-12)


@pytest.mark.parametrize("batch_size", [1, 3, None])
def test_non_separable_data_gives_a_warning(batch_size):
    X, model = [[0, 0], [0, 1], [1, 0], [1, 1]], Perceptron(batch_size=batch_size)
    assert model.fit(X, [0, 0, 0, 1]).separated_.all()
    with pytest.warns(ConvergenceWarning, match="not linearly separable"):
        assert not model.fit(X, [0, 1, 1, 0]).separated_.any()


@unconverged
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_wide_float32_rows_get_the_classes_that_float64_gives(n_classes, size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 100))
    model = Perceptron(scaling=None, fit_intercept=False, max_iter=3)
    model.fit(X * size, np.arange(600) % n_classes)
    # Half the rows are projected onto a decision boundary, where float32 rounding decides.
    normal = model.coef_[0] - model.coef_[1:2].sum(axis=0)
    X[::2] -= np.outer(X[::2] @ normal, normal / (normal @ normal))
    X[1, 3] = np.nan
    X = (X * size).astype(np.float32)
    assert model.predict(X).tolist() == model.predict(X.astype(np.float64)).tolist()
    X[5, 7] = np.inf
    with pytest.raises(ValueError, match="'feature_7' of X holds a number that is infinite"):
        model.predict(X)
