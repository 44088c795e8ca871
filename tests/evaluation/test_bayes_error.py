import math

import numpy as np
import pytest
from scipy.stats import bernoulli, cauchy, expon, multivariate_normal, norm, poisson, uniform

from treefast.evaluation import bayes_error


def compute_gaussian_error(distance, prior):
    shift = math.log(prior / (1 - prior)) / distance
    return prior * norm.sf(distance / 2 + shift) + (1 - prior) * norm.sf(distance / 2 - shift)


@pytest.mark.parametrize(("distance", "prior"), [(2, 0.5), (1, 0.9), (0.1, 0.4), (20, 0.01)])
@pytest.mark.parametrize(("center", "scale"), [(0, 1), (0, 1e-12), (1e6, 3)])
def test_two_gaussians_match_the_closed_form(distance, prior, center, scale):
    densities = [norm(center, scale), norm(center + distance * scale, scale)]
    actual = bayes_error(densities, [prior, 1 - prior])
    assert actual.error == pytest.approx(compute_gaussian_error(distance, prior), rel=1e-7, abs=0)


def test_a_boundary_is_found_where_the_densities_underflow():
    assert bayes_error([norm(0), norm(100)]).boundaries == pytest.approx((50,))


def test_unequal_variances_have_two_boundaries():
    actual, boundary = bayes_error([norm(0, 1), norm(0, 2)]), math.sqrt(8 * math.log(2) / 3)
    assert actual.boundaries == pytest.approx((-boundary, boundary))
    assert float(actual) == pytest.approx(norm.sf(boundary) + norm.cdf(boundary / 2) - 0.5)


@pytest.mark.parametrize(
    ("densities", "priors", "expected"),
    [
        ([norm(), norm()], [3, 1], 0.25),
        ([norm(), norm(1)], [1, 0], 0),
        ([norm(0), norm(2), norm(4)], None, 4 / 3 * norm.sf(1)),
        ([uniform(0, 1), uniform(5, 1)], None, 0),
        ({"a": uniform(0, 2), "b": uniform(1, 4)}, {"b": 0.2, "a": 0.8}, 0.05),
        ([expon(), expon(scale=0.5)], None, 0.375),
        ([cauchy(-1), cauchy(1)], None, 0.25),
        ([bernoulli(0.2), bernoulli(0.7)], None, 0.25),
        ([poisson(1), poisson(4)], None, (poisson.sf(2, 1) + poisson.cdf(2, 4)) / 2),
    ],
)
def test_other_closed_forms(densities, priors, expected):
    assert bayes_error(densities, priors).error == pytest.approx(expected, abs=1e-10)


def test_functions_are_integrated_within_bounds():
    assert bayes_error([lambda x: 2 * x, lambda x: 1], bounds=(0, 1)).error == pytest.approx(0.375)
    narrow = [lambda x, c=c: math.exp(-((x - c) ** 2) / 2) / math.tau**0.5 for c in (300, 302)]
    assert bayes_error(narrow, bounds=(-1e3, 1e3)).error == pytest.approx(norm.sf(1))


def test_several_variables_are_sampled():
    shift, covariance = np.array([1, 2, 0]), np.eye(3) + 0.5
    distance = math.sqrt(shift @ np.linalg.solve(covariance, shift))
    densities = [multivariate_normal(mean, covariance) for mean in (0 * shift, shift)]
    actual = bayes_error(densities, [0.7, 0.3], n_samples=20_000)
    assert (
        abs(actual.error - compute_gaussian_error(distance, 0.7))
        < 3 * actual.standard_error
        < 0.003
    )


@pytest.mark.parametrize(
    ("densities", "options", "message"),
    [
        ([norm()], {}, "at least 2"),
        ([norm(), norm()], {"priors": [1, -1]}, "priors"),
        ([norm(), norm()], {"priors": {"a": 1}}, "keys"),
        ([norm(), poisson(1)], {}, "one kind"),
        ([norm(), norm(0, -1)], {}, "valid parameters"),
        ([norm(), abs], {}, "bounds"),
        ([abs, abs], {"bounds": (0, np.inf)}, "finite"),
        ([abs, abs], {"bounds": (0, 1)}, "integrates to 0.5"),
        ([multivariate_normal([0, 0]), multivariate_normal([0, 0, 0])], {}, "number of variables"),
    ],
)
def test_invalid_input_is_named_in_the_error(densities, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bayes_error(densities, **options)
