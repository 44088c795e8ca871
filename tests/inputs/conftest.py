"""Parametrizes each test that takes `estimator_case` over all estimators that are not exempt."""

import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning

from tests.inputs.estimator_cases import ALL_CASES


def pytest_generate_tests(metafunc):
    if "estimator_case" not in metafunc.fixturenames:
        return
    exemptions = [mark.kwargs["applies"] for mark in metafunc.definition.iter_markers("exempt")]
    cases = [each for each in ALL_CASES if not any(applies(each) for applies in exemptions)]
    assert cases, f"Every estimator is exempt from {metafunc.definition.name}."
    metafunc.parametrize("estimator_case", cases, ids=str)


@pytest.fixture(autouse=True)
def ignore_convergence_warnings():
    warnings.simplefilter("ignore", ConvergenceWarning)
