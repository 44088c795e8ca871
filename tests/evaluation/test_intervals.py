import numpy as np
import pytest
from scipy.stats import binomtest

from tests.evaluation.stub_classifiers import ColumnClassifier, make_paired_rows
from treefast import DecisionTreeClassifier, DecisionTreeRegressor
from treefast.evaluation import error_interval

MODEL = ColumnClassifier().fit()
X, y = make_paired_rows(8, 0, 0, 32)


@pytest.mark.parametrize("method", ["wilson", "exact"])
@pytest.mark.parametrize(("errors", "n_rows"), [(0, 1), (0, 50), (1, 7), (20, 100), (9, 9)])
def test_intervals_are_scipys(method, errors, n_rows):
    expected = tuple(binomtest(errors, n_rows).proportion_ci(0.9, method))
    for given in errors, errors / n_rows:
        actual = error_interval(given, n_rows, confidence=0.9, method=method)
        assert tuple(actual) == pytest.approx(expected, abs=1e-10)


def test_a_model_gives_the_interval_of_its_count():
    assert error_interval(MODEL, X, y) == error_interval(8, 40)


def test_a_new_label_is_an_error():
    model = DecisionTreeClassifier().fit([[0], [1]], ["a", "b"])
    assert error_interval(model, [[0], [1]], ["a", "c"]).error == 0.5


def test_integer_weights_are_frequencies_and_others_are_scale_invariant():
    weights = np.arange(40) % 4
    repeated = error_interval(MODEL, X.repeat(weights, axis=0), y.repeat(weights))
    assert error_interval(MODEL, X, y, sample_weight=weights) == repeated
    for scale in 1e-15, 100.1:
        actual = error_interval(MODEL, X, y, sample_weight=weights * scale)
        assert actual.n_rows == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_duplicates_within_a_group_do_not_raise_the_effective_size():
    rows = np.arange(40).repeat(10)
    assert 35 < error_interval(MODEL, X[rows], y[rows], groups=rows).n_rows <= 40
    assert error_interval(
        ColumnClassifier(1).fit(), X[rows], y[rows], groups=rows
    ).n_rows == pytest.approx(40)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((11, 10), {}, "errors must be"),
        ((2.0, 10), {}, "errors must be"),
        ((np.nan, 10), {}, "errors must be"),
        ((0, 0), {}, "n_rows"),
        ((1, 10), {"confidence": 95}, "confidence"),
        ((1, 10), {"method": "wald"}, "method"),
        ((1, 10), {"groups": [1]}, "need rows"),
        ((MODEL, X), {}, "Call error_interval"),
        ((MODEL, X, y[1:]), {}, "inconsistent"),
        ((MODEL, X, y.astype(str)), {}, "None of y's labels"),
        ((MODEL, X, X), {}, "one target"),
        ((MODEL, X, y), {"groups": y}, "only one group"),
        ((DecisionTreeRegressor(), X, y), {}, "needs a classifier"),
        ((DecisionTreeClassifier(), X, y), {}, "not fitted"),
    ],
)
def test_invalid_input_is_named_in_the_error(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        error_interval(*arguments, **options)
