"""A booster's per-round scores equal scikit-learn's, and common ones do not call its scorers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import check_scoring, mean_poisson_deviance

from tests.ensemble.boosting.boosters import make_booster, make_numeric_data
from treefast import HistGradientBoostingRegressor
from treefast.ensemble.boosting.prediction import BoostedModel

AUC_FORMS = [f"roc_auc_{form}{suffix}" for form in ("ovr", "ovo") for suffix in ("", "_weighted")]
CLASSIFICATION = [
    *(None, "accuracy", "balanced_accuracy", "f1_micro", "f1_macro", "f1_weighted"),
    *("neg_log_loss", "neg_brier_score", "average_precision", *AUC_FORMS),
]
REGRESSION = [
    *(None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error"),
    *("neg_mean_absolute_error", "neg_mean_absolute_percentage_error"),
    *("neg_mean_poisson_deviance", "neg_mean_gamma_deviance"),
]
CASES = [
    *(("log_loss", name) for name in [*CLASSIFICATION, "roc_auc", "f1"]),
    *(("multiclass", name) for name in CLASSIFICATION),
    *((loss, name) for loss in ("squared_error", "poisson") for name in REGRESSION),
    ("exponential", "neg_log_loss"),
]


def assert_scores_match(model, training, validation):
    model.fit(
        *training, **dict(zip(("X_val", "y_val", "sample_weight_val"), validation, strict=True))
    )
    scorer = check_scoring(model, model.scoring)
    expected = [
        scorer(model, X, y, sample_weight=weights) for X, y, weights in (training, validation)
    ]
    assert_allclose([model.train_score_[-1], model.validation_score_[-1]], expected, rtol=1e-12)


@pytest.fixture
def forbid_scorer_calls(monkeypatch):
    monkeypatch.delattr(BoostedModel, "_copy_for_scoring")


@pytest.mark.usefixtures("forbid_scorer_calls")
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("loss", "scoring"), CASES)
def test_common_scores_equal_the_scorers(loss, scoring, is_weighted):
    def make_dataset(seed):
        X, y, weights = make_numeric_data(loss, n_rows=150, seed=seed)
        # scikit-learn's one-vs-one AUC takes no weights.
        has_weights = is_weighted and not (loss == "multiclass" and "ovo" in str(scoring))
        weights[::7] = 0
        return X, y + 20 if loss == "squared_error" else y, weights if has_weights else None

    # Few leaves give many tied scores.
    model = make_booster("histogram", loss, n_rounds=3, scoring=scoring, learning_rate=0.5)
    assert_scores_match(model, make_dataset(0), make_dataset(1))


@pytest.mark.usefixtures("forbid_scorer_calls")
@pytest.mark.parametrize("scoring", ["f1", "average_precision", "roc_auc", "neg_brier_score"])
@pytest.mark.parametrize("labels", [[1, 2], [-1, 1], [False, True]])
def test_the_positive_class_is_that_of_the_scorer(scoring, labels):
    X, y, weights = make_numeric_data("log_loss", n_rows=100)
    data = X, np.take(labels, y), weights
    model = make_booster("histogram", "log_loss", n_rounds=2, scoring=scoring)
    assert_scores_match(model, data, data)


@pytest.mark.usefixtures("forbid_scorer_calls")
@pytest.mark.parametrize(
    "scoring", ["neg_mean_poisson_deviance", "neg_mean_absolute_percentage_error"]
)
def test_targets_of_zero(scoring):
    X, y, weights = make_numeric_data("poisson", n_rows=100)
    data = X, np.floor(y), weights
    assert_scores_match(make_booster("histogram", "poisson", scoring=scoring), data, data)


def test_undefined_scores_get_the_value_or_error_of_the_scorer():
    X, y, _ = make_numeric_data(n_rows=100)
    constant = X, np.ones(100), None
    assert_scores_match(make_booster("histogram", scoring="r2"), (X, y, None), constant)
    with pytest.raises(ValueError, match="strictly positive"):
        make_booster("histogram", scoring="neg_mean_gamma_deviance").fit(X, y, X_val=X, y_val=y)
    classifier = make_booster("histogram", "log_loss", scoring="roc_auc")
    with pytest.warns(UndefinedMetricWarning, match="Only one class"):
        classifier.fit(X, y > 0, X_val=X[y > 0], y_val=y[y > 0] > 0)


def test_a_subclass_is_scored_by_its_own_predictions():
    class ClippedRegressor(HistGradientBoostingRegressor):
        def predict(self, X, offset=None):
            return super().predict(X, offset=offset).clip(0)

    data = make_numeric_data(n_rows=100)
    assert_scores_match(
        ClippedRegressor(max_iter=3, early_stopping=False, scoring="r2"), data, data
    )


@pytest.mark.usefixtures("forbid_scorer_calls")
def test_scores_include_the_offset():
    X, y, exposure = make_numeric_data("poisson", n_rows=100)
    offset = np.log(exposure)
    model = make_booster("histogram", "poisson", scoring="neg_mean_poisson_deviance")
    model.fit(X, y, offset=offset, X_val=X[:50], y_val=y[:50], offset_val=offset[:50])
    expected = -mean_poisson_deviance(y[:50], model.predict(X[:50], offset=offset[:50]))
    assert model.validation_score_[-1] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("scoring", [None, "r2", "neg_mean_absolute_error"])
def test_several_targets_use_the_scorer(scoring):
    X, y, weights = make_numeric_data(n_rows=100)
    data = X, np.c_[y, 100 * y**2], weights
    assert_scores_match(make_booster("histogram", scoring=scoring), data, data)


@pytest.mark.parametrize("quantiles", [[0.9], [0.1, 0.9]])
def test_a_list_of_quantiles_uses_the_score_method(quantiles):
    data = make_numeric_data(n_rows=100)
    model = make_booster("histogram", "quantile", quantile=quantiles, scoring=None)
    assert_scores_match(model, data, data)
