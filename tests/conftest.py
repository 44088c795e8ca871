import pytest

pytest.register_assert_rewrite(
    "tests.inputs.assertions",
    "tests.inputs.process_cases",
    "tests.support.tree_assertions",
    "tests.support.estimators",
    "tests.persistence.models",
)

from tests.support.estimators import (  # noqa: E402
    CARTS,
    ESTIMATORS,
    FORESTS,
    MISSING_LEARNERS,
    get_estimator_name,
)
from treefast._engine.growth.tree_params import ExactParams  # noqa: E402


@pytest.fixture(params=ESTIMATORS, ids=get_estimator_name)
def estimator(request):
    """Each estimator class in turn."""
    return request.param


@pytest.fixture(params=CARTS, ids=get_estimator_name)
def cart(request):
    """Each binary tree, with each way to handle missing values."""
    return request.param


@pytest.fixture(params=MISSING_LEARNERS, ids=get_estimator_name)
def missing_learner(request):
    """Each estimator that can split on missingness itself."""
    return request.param


@pytest.fixture(params=FORESTS, ids=get_estimator_name)
def forest(request):
    """Each kind of forest, small and seeded."""
    return request.param


@pytest.fixture
def break_ties_by_feature_order(monkeypatch):
    """Make an ensemble's trees break ties by column order, as a single tree does."""

    def make_params(member_seed=None, **parameters):
        return ExactParams(**parameters)

    for module in "cart", "multiway":
        monkeypatch.setattr(f"treefast.tree.{module}.ExactParams", make_params)
