"""The MLP's gradients match finite differences, and its training matches scikit-learn's."""

import numpy as np
import pytest
import sklearn.neural_network
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from tests.support.estimators import make_noisy_dataset
from treefast.baselines import MLPClassifier
from treefast.baselines.activations import ACTIVATIONS
from treefast.baselines.layers import Layers

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
PLAIN = {"scaling": None, "dtype": "float64", "random_state": 0}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_gradient_equals_finite_differences(activation, n_classes):
    rng = np.random.default_rng(0)
    sizes = [3, 4, 2, 1 if n_classes == 2 else 3]
    values, layers = Layers.allocate(activation, sizes, float)
    gradient, gradient_layers = Layers.allocate(activation, sizes, float)
    batch = rng.normal(size=(9, 3)), np.arange(9) % n_classes, rng.dirichlet(np.ones(9))
    start = rng.normal(size=len(values)) * 0.7

    def compute_loss(point):
        values[:] = point
        return layers.backpropagate(*batch, n_classes, 0.1, gradient_layers)

    derivatives = [
        (compute_loss(start + h) - compute_loss(start - h)) / 2e-6
        for h in 1e-6 * np.eye(len(start))
    ]
    compute_loss(start)
    assert_allclose(gradient, derivatives, atol=1e-7)


@pytest.mark.parametrize(
    ("activation", "outputs"),
    [
        ("leaky_relu", [-0.02, 3]),
        ("prelu", [-0.5, 3]),
        ("elu", [np.expm1(-2), 3]),
        ("swish", [-2 * expit(-2), 3 * expit(3)]),
        ("glu", [-2 * expit(3)]),
        ("maxout", [3]),
    ],
)
def test_activations_that_sklearn_lacks_follow_their_definitions(activation, outputs):
    assert_allclose(ACTIVATIONS[activation].forward(np.array([[-2.0, 3]]), 0.25), [outputs])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_learns_in_float32(activation):
    X, y = make_noisy_dataset()
    model = MLPClassifier(8, activation, init="he", solver="adagrad", max_iter=25, random_state=0)
    assert model.set_params(learning_rate_init=0.2).fit(X, y).score(X, y) > 0.7


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"activation": "relu", "alpha": 0.1, "tol": 0.02, "n_iter_no_change": 2},
        {"activation": "tanh", "solver": "sgd"},
        {"activation": "identity", "solver": "sgd", "nesterovs_momentum": False, "shuffle": False},
    ],
)
def test_training_agrees_with_sklearn(settings, n_classes):
    X, y = make_noisy_dataset()
    parameters = settings | {"batch_size": 64, "max_iter": 12, "learning_rate_init": 0.01}
    estimator = MLPClassifier((6, 5), **parameters, **PLAIN).fit(X, y % n_classes)
    reference = sklearn.neural_network.MLPClassifier((6, 5), random_state=0, **parameters)
    assert_allclose(estimator.loss_curve_, reference.fit(X, y % n_classes).loss_curve_)
    assert_allclose(estimator.predict_proba(X), reference.predict_proba(X))


def test_adagrad_divides_by_the_root_of_the_summed_squares():
    values, gradient = np.zeros(2), np.array([3.0, -1.0])
    step = MLPClassifier(solver="adagrad", learning_rate_init=1)._make_solver(values, gradient)
    step()
    gradient[:] = 4, 0
    step()
    assert_allclose(values, [-1 - 4 / 5, 1])


@pytest.mark.parametrize(("init", "variance"), [("xavier", 2 / 350), ("he", 2 / 50)])
def test_initial_weights_have_their_variance(init, variance):
    model = MLPClassifier(300, init=init, max_iter=1, learning_rate_init=1e-9, random_state=0)
    assert_allclose(model.fit(*make_noisy_dataset(20, 50)).coefs_[0].var(), variance, rtol=0.03)


def test_early_stopping_keeps_the_best_epoch():
    X, y = make_noisy_dataset(100, 20)
    model = MLPClassifier(early_stopping=True, learning_rate_init=0.01, **PLAIN).fit(X, y)
    n_best, probabilities = model.validation_loss_curve_.argmin() + 1, model.predict_proba(X)
    assert n_best < model.n_iter_ < 50
    with pytest.warns(ConvergenceWarning, match="still decreasing"):
        assert_array_equal(
            model.set_params(max_iter=n_best).fit(X, y).predict_proba(X), probabilities
        )


def test_sample_weights_shift_the_probabilities():
    model = MLPClassifier((), learning_rate_init=0.1, random_state=0, tol=None)
    model.fit([[0], [0]], [0, 1], [1e-15, 3e-15])
    assert_allclose(model.predict_proba([[0]]), [[0.25, 0.75]], atol=0.01)


def test_divergence_is_an_error_that_leaves_the_earlier_model():
    X, y = make_noisy_dataset()
    model = MLPClassifier(solver="sgd", max_iter=5).fit(X, y)
    probabilities = model.predict_proba(X)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate_init=1e30).fit(X, y)
    assert_array_equal(model.predict_proba(X), probabilities)
