import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import optimize, special, stats

from tests.evaluation.stub_classifiers import (
    ColumnClassifier,
    make_column_classifiers,
    make_paired_rows,
)
from treefast.evaluation import compare, error_interval
from treefast.evaluation.significance import adjust_holm


@pytest.mark.parametrize("counts", [(1, 7, 1, 12), (5, 0, 0, 95), (40, 20, 9, 91), (3, 3, 0, 4)])
def test_paired_rows_get_the_exact_test_and_the_score_interval(counts):
    only_a, only_b, n_rows = *counts[:2], sum(counts)
    pair = compare(make_column_classifiers(), *make_paired_rows(*counts)).pair("a", "b")
    assert pair.difference == pytest.approx((only_a - only_b) / n_rows)
    assert pair.p_value == pytest.approx(stats.binomtest(only_a, only_a + only_b).pvalue)

    def compute_score(difference):
        def compute_negative_log_likelihood(fraction):
            probabilities = [fraction + difference, fraction, 1 - 2 * fraction - difference]
            return -special.xlogy([only_a, only_b, n_rows - only_a - only_b], probabilities).sum()

        limits = max(0, -difference), (1 - difference) / 2
        fraction = optimize.minimize_scalar(
            compute_negative_log_likelihood, bounds=limits, options={"xatol": 1e-12}
        ).x
        variance = (2 * fraction + difference - difference**2) / n_rows
        return (pair.difference - difference) / variance**0.5

    assert [compute_score(pair.low), compute_score(pair.high)] == pytest.approx(
        [1.95996, -1.95996], abs=1e-4
    )


def test_identical_models_do_not_differ_significantly():
    result = compare(make_column_classifiers(), *make_paired_rows(0, 0, 0, 100))
    pair = result.pair("a", "b")
    assert (pair.difference, pair.p_value) == (0, 1)
    assert -pair.low == pair.high == pytest.approx(error_interval(0, 100).high)
    assert result.verdict == "The data cannot tell a from b."


def test_a_model_that_is_always_wrong_has_an_interval_limit_of_one():
    result = compare(make_column_classifiers(), *make_paired_rows(10, 0, 0, 0))
    assert (result.pair("a", "b").high, result.pair("b", "a").low) == (1, -1)
    assert (result.best, result.verdict) == ("b", "b is better than a.")


def test_weights_repeat_rows_and_groups_discount_copies():
    X, y = make_paired_rows(9, 2, 3, 16)
    rows = np.arange(30).repeat(5)
    plain, copied = (
        compare(make_column_classifiers(), X[each], y[each]).pairs[0][2:7] for each in (..., rows)
    )
    for expected, result in [
        (copied, compare(make_column_classifiers(), X, y, sample_weight=np.full(30, 5))),
        (plain, compare(make_column_classifiers(), X, y, sample_weight=np.full(30, 5.5))),
        (plain, compare(make_column_classifiers(), X[rows], y[rows], groups=rows.astype(str))),
    ]:
        assert result.pairs[0][2:7] == pytest.approx(expected)


def test_groups_control_the_false_positive_rate():
    random, groups, y = np.random.default_rng(0), np.arange(600) // 20, np.zeros(600, int)
    datasets = [
        (random.random((600, 2)) < random.beta(1, 3, (30, 2))[groups]) * 1 for _ in range(100)
    ]
    grouped, naive = (
        np.mean(
            [
                compare(make_column_classifiers(), X, y, groups=each).pairs[0].is_significant
                for X in datasets
            ]
        )
        for each in (groups, None)
    )
    assert grouped <= 0.05 < 0.2 < naive


@pytest.mark.parametrize(
    ("first", "second", "published"),
    [((56, 70), (48, 80), (0.0524, 0.3339)), ((9, 10), (3, 10), (0.1705, 0.8090))],
)
def test_independent_sets_give_newcombes_examples(first, second, published):
    (pair,) = compare([error_interval(*first), error_interval(*second, confidence=0.5)]).pairs
    assert (pair.low, pair.high) == pytest.approx(published, abs=5e-5)
    table = [[errors, n_rows - errors] for errors, n_rows in (first, second)]
    assert pair.p_value == pytest.approx(stats.fisher_exact(table).pvalue)


def test_holm_steps_down():
    assert adjust_holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert adjust_holm([0.6, 0.9]) == [1, 1]


def test_many_models_are_corrected_for_the_pairs_that_were_tested():
    X, y = (np.arange(200)[:, None] < [0, 30, 31, 60, 70, 80, 90]) * 1, np.zeros(200, int)
    all_pairs, baseline_pairs = (
        compare(make_column_classifiers(7), X, y),
        compare(make_column_classifiers(7), X, y, baseline="b"),
    )
    assert (len(all_pairs.pairs), len(baseline_pairs.pairs)) == (21, 6)
    assert baseline_pairs.pair("g", "b").p_value == pytest.approx(6 * 2.0**-59, abs=0)
    assert all_pairs.verdict == "a is better than b, c, d and 3 others."
    assert baseline_pairs.verdict == (
        "b is worse than a. b is better than d, e, f and g. The data cannot tell b from c."
    )
    assert "Holm's correction for 6 pairs" in str(baseline_pairs)
    with pytest.raises(ValueError, match="not tested"):
        baseline_pairs.pair("a", "c")


def test_the_plot_draws_each_interval_and_takes_names_literally():
    result = compare(
        {"$^$": ColumnClassifier(0).fit(), 2: ColumnClassifier(1).fit()},
        *make_paired_rows(1, 20, 0, 79),
    )
    ax, pair = result.plot(ax=Figure().subplots()), result.pair(2, "$^$")
    assert ax.collections[0].get_segments()[0].tolist() == [[pair.low, 1], [pair.high, 1]]
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert [each.get_text() for each in ax.get_yticklabels()] == ["$^$ (0.0100)", "2 (0.2000)"]


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (ColumnClassifier(), {}, "dict or a list"),
        ([ColumnClassifier()], {}, "at least 2"),
        ([ColumnClassifier, ColumnClassifier()], {}, "the class ColumnClassifier"),
        ([ColumnClassifier().fit(), ColumnClassifier()], {}, r"not \['ColumnClassifier 2'\]"),
        (make_column_classifiers(), {"baseline": "z"}, "baseline"),
        (make_column_classifiers(), {"test": "paired_t"}, "for folds"),
        (make_column_classifiers(), {"confidence": 1}, "confidence"),
        ([error_interval(1, 5)] * 2, {}, "without rows"),
    ],
)
def test_invalid_input_is_named_in_the_error(models, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(models, *make_paired_rows(1, 1, 1, 1), **options)
