"""Sample weights act as row repeat counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.inputs.assertions import (
    MIXED_COLUMNS,
    assert_equivalent,
    make_mixed_dataset,
    predict_outputs,
)
from tests.inputs.exemptions import (
    classifiers_only,
    except_forced_resampling,
    except_frequency_weights,
    except_row_counts,
    require_parameter,
    tree_models_only,
)

pytestmark = tree_models_only


def test_zero_deletes_a_row(estimator_case):
    X, y, weights = make_mixed_dataset(weights="zero")
    is_kept = weights > 0
    expected = estimator_case().fit(X[is_kept], y[is_kept], weights[is_kept])
    y = y if estimator_case.is_classifier else np.where(is_kept, y, 1e30)
    assert_equivalent(estimator_case().fit(X, y, weights), expected, X)


@classifiers_only
def test_a_class_without_weight_is_never_predicted(estimator_case):
    X, y, _ = make_mixed_dataset()
    model = estimator_case().fit(X, y, y != 0)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.predict_proba(X)[:, 0].max() < 1e-9


@except_forced_resampling
@pytest.mark.parametrize("missing_fraction", [0, 0.15])
@except_row_counts
def test_an_integer_repeats_a_row(estimator_case, missing_fraction):
    X, y, weights = make_mixed_dataset(
        columns=[*MIXED_COLUMNS, ("category", 12)],
        missing_fraction=missing_fraction,
        weights="zero",
    )
    X, counts = X.round({"x0": 1}), 3 * weights.astype(int)
    rows = np.repeat(np.arange(len(y)), counts)
    # In small nodes, the row-count limits for surrogates and fractional rows would differ.
    is_limited = estimator_case.variant.get("missing") in ("surrogate", "fractional")
    options = estimator_case.unsampled | ({"max_depth": 2} if is_limited else {})
    weighted, repeated = estimator_case(**options), estimator_case(**options)
    assert_equivalent(weighted.fit(X, y, counts), repeated.fit(X.iloc[rows], y[rows]), X)


def has_importances(estimator_case):
    """As in scikit-learn, bagging and isolation forests have none."""
    return hasattr(estimator_case.estimator_class, "feature_importances_")


def assert_scale_is_ignored(estimator_case, scale):
    X, y, weights = make_mixed_dataset(
        columns=[*MIXED_COLUMNS, ("category", 30)], weights="fractional"
    )
    weights = weights / weights.mean()
    unscaled, scaled = (estimator_case().fit(X, y, weights * each) for each in (1, scale))
    assert_equivalent(scaled, unscaled, X)
    if has_importances(estimator_case):
        assert_allclose(scaled.feature_importances_, unscaled.feature_importances_, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-300, 1e-15, 0.1])
def test_a_small_scale_is_ignored(estimator_case, scale):
    assert_scale_is_ignored(estimator_case, scale)


@pytest.mark.slow
@except_frequency_weights
@pytest.mark.parametrize("scale", [3, 1e15, 1e300])
def test_a_large_scale_is_ignored(estimator_case, scale):
    assert_scale_is_ignored(estimator_case, scale)


@pytest.mark.slow
@pytest.mark.parametrize("min_exponent", [-30, -15])
def test_weights_may_span_thirty_orders_of_magnitude(estimator_case, min_exponent):
    X, y, _ = make_mixed_dataset(missing_fraction=0.2)
    model = estimator_case(**estimator_case.get_size_parameters(10)).fit(
        X, y, np.logspace(min_exponent, min_exponent + 30, len(y))
    )
    assert np.isfinite(predict_outputs(model, X)).all()
    members = model.estimators_ if estimator_case.family == "bagging" else []
    for each in [model] if has_importances(estimator_case) else members:
        assert (each.feature_importances_ >= 0).all()
        assert each.feature_importances_.sum() == pytest.approx(1)


@require_parameter("class_weight")
def test_balanced_classes_weigh_the_same(estimator_case):
    X, y, _ = make_mixed_dataset()
    y = np.minimum(y, 1)
    model = estimator_case(class_weight="balanced").fit(X, y)
    assert_equivalent(model, estimator_case().fit(X, y, len(y) / 2 / np.bincount(y)[y]), X)


@require_parameter("class_weight")
def test_class_weights_multiply_the_weights_of_rows(estimator_case):
    X, y, weights = make_mixed_dataset(weights="integer")
    model = estimator_case(class_weight={0: 4, 1: 1, 2: 2}).fit(X, y, weights)
    assert_equivalent(model, estimator_case().fit(X, y, weights * np.array([4, 1, 2])[y]), X)
