"""Compares fitted models on a test set, or unfitted models by cross-validation."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from treefast._param_validation import N_JOBS, NONE, RANDOM_STATE, integer, one_of
from treefast.data.cross_validation import CV
from treefast.evaluation.comparison_result import Comparison, Pair
from treefast.evaluation.effective_sample_size import EffectiveSampleSize
from treefast.evaluation.intervals import (
    CONFIDENCE,
    ErrorInterval,
    compute_binomial_interval,
    compute_interval_from_rows,
)
from treefast.evaluation.misclassification import check_classifier, find_misclassified
from treefast.evaluation.resampling import ComparisonDataset, Fold, resolve_folds, score_folds
from treefast.evaluation.significance import (
    IntervalEstimate,
    adjust_holm,
    compare_independent,
    compare_paired,
    run_t_test,
)
from treefast.pruning.cost_complexity import DEFAULT_FOLDS

FOLD_TESTS = {"corrected": "Corrected resampled t-test", "paired_t": "Paired t-test"}


class PairwiseTester(NamedTuple):
    """Each model's error interval, and a function that tests the difference between two models."""

    description: str
    intervals: dict[Any, ErrorInterval]
    test: Callable[[Any, Any], IntervalEstimate]
    fold_errors: dict[Any, np.ndarray] | None = None


def compare(
    models: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    baseline: Any = None,
    confidence: float = 0.95,
    cv: Any = None,
    n_repeats: int = 1,
    test: str | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Test whether classifiers differ in their error rates.

    Parameters
    ----------
    models : dict or list
        Unfitted classifiers are cross-validated on shared folds of X and y. Fitted ones are tested
        on X and y, by McNemar's test. Results of `error_interval` represent models that were
        tested on independent sets, and need no X and y. A list is named by its classes.
    X, y : table and labels
    sample_weight : array-like of shape (n_samples,), optional
        Weights the errors as in `error_interval`. In cross-validation, it is also passed to `fit`.
    groups : array-like of shape (n_samples,), optional
        A group stays in one fold. On test rows, groups are the independent units.
    baseline : name, optional
        Test each model against this one. By default every pair is tested. Either way, p-values
        get Holm's correction.
    confidence : float in (0, 1), default=0.95
        Of the intervals. A difference is significant if its p-value is under 1 - confidence.
    cv : int, scikit-learn splitter or iterable of (train, test), optional
        By default 10 shuffled, stratified folds. If it is given, fitted models are refitted too,
        as copies.
    n_repeats : int, default=1
        How many times an int `cv` shuffles the rows. Repeats raise the false-positive rate.
    test : {"corrected", "paired_t"}, optional
        For folds. The default, "corrected", accounts for overlapping training sets.
    random_state : int, RandomState or None, default=0
        Shuffles the folds. The models keep their own seeds.
    n_jobs : int, optional
        How many fits run at once, through joblib. One by default.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treefast import DecisionTreeClassifier as Tree
    >>> result = compare({"stump": Tree(max_depth=1), "tree": Tree()}, *load_iris(return_X_y=True))
    >>> result.verdict
    'tree is better than stump.'
    """
    CONFIDENCE.check(confidence, "confidence", "compare")
    CV.check(cv, "cv", "compare")
    integer(1).check(n_repeats, "n_repeats", "compare")
    (NONE | one_of(*FOLD_TESTS)).check(test, "test", "compare")
    RANDOM_STATE.check(random_state, "random_state", "compare")
    N_JOBS.check(n_jobs, "n_jobs", "compare")
    named = _name_models(models)
    if baseline is not None and baseline not in list(named):
        raise ValueError(f"baseline must be one of {list(named)}. Got {baseline!r}.")
    has_fold_options = test is not None or n_repeats != 1
    if all(isinstance(each, ErrorInterval) for each in named.values()):
        if has_fold_options or any(each is not None for each in (X, y, sample_weight, groups, cv)):
            raise ValueError("Results of error_interval are compared without rows or folds.")
        return _build_comparison(_make_independent_tester(named, confidence), baseline, confidence)
    for model in named.values():
        check_classifier(model, "compare")
    if X is None or y is None:
        raise ValueError("compare needs X and y to test classifiers on.")
    if cv is None and _are_fitted(named):
        if has_fold_options:
            raise ValueError(
                f"test={test!r} and n_repeats={n_repeats} are for folds. Pass cv to refit models."
            )
        tester = _make_paired_tester(named, X, y, sample_weight, groups, confidence)
    else:
        dataset = ComparisonDataset(X, y, sample_weight, groups)
        folds = resolve_folds(dataset, DEFAULT_FOLDS if cv is None else cv, n_repeats, random_state)
        errors = score_folds(named, dataset, folds, n_jobs)
        tester = _make_fold_tester(errors, folds, test or "corrected", confidence)
    return _build_comparison(tester, baseline, confidence)


def _name_models(models: Any) -> dict[Any, Any]:
    if not isinstance(models, Mapping | list | tuple):
        raise TypeError(f"models must be a dict or a list, but is a {type(models).__name__}.")
    if len(models) < 2:
        raise ValueError(f"compare needs at least 2 models, but got {len(models)}.")
    if isinstance(models, Mapping):
        return dict(models)
    kinds = [type(each[-1] if isinstance(each, Pipeline) else each).__name__ for each in models]
    counts = Counter(kinds)
    return {
        f"{kind} {index}" if counts[kind] > 1 else kind: model
        for index, (kind, model) in enumerate(zip(kinds, models, strict=True), start=1)
    }


def _are_fitted(models: dict[Any, Any]) -> bool:
    unfitted = []
    for name, model in models.items():
        try:
            check_is_fitted(model)
        except NotFittedError:
            unfitted.append(name)
    if 0 < len(unfitted) < len(models):
        raise ValueError(
            f"Some models are fitted, but not {unfitted}. Fit them all to test them on X and y, "
            "or give cv to cross-validate them all."
        )
    return not unfitted


def _make_independent_tester(
    intervals_by_name: dict[Any, ErrorInterval], confidence: float
) -> PairwiseTester:
    intervals = {
        name: compute_binomial_interval(each.error, each.n_rows, confidence)
        for name, each in intervals_by_name.items()
    }
    return PairwiseTester(
        "Fisher's exact test on independent test sets",
        intervals,
        lambda first, second: compare_independent(intervals[first], intervals[second]),
    )


def _make_paired_tester(
    models: dict[Any, Any], X: Any, y: Any, sample_weight: Any, groups: Any, confidence: float
) -> PairwiseTester:
    errors = {name: find_misclassified(model, X, y) for name, model in models.items()}
    size = EffectiveSampleSize(len(next(iter(errors.values()))), sample_weight, groups)
    in_groups = "" if groups is None else f" in {size.n_units:,} groups"
    return PairwiseTester(
        f"McNemar's test on {np.count_nonzero(size.weights):,} rows{in_groups}",
        {name: compute_interval_from_rows(each, size, confidence) for name, each in errors.items()},
        lambda first, second: compare_paired(errors[first], errors[second], size, confidence),
    )


def _make_fold_tester(
    errors: dict[Any, np.ndarray], folds: list[Fold], test: str, confidence: float
) -> PairwiseTester:
    n_train, n_test = np.array([list(map(len, fold)) for fold in folds]).T
    overlap = n_test.sum() / n_train.sum() if test == "corrected" else 0
    step = 1 / n_test.max()
    n_rows = float(len(np.unique(np.concatenate([fold.test for fold in folds]))))
    intervals = {}
    for name, rates in errors.items():
        mean, low, high, _ = run_t_test(rates, overlap, step, confidence)
        # Stratification hides the variance of class frequencies, which the binomial includes.
        binomial = compute_binomial_interval(mean, n_rows, confidence)
        intervals[name] = replace(
            binomial, low=max(min(low, binomial.low), 0.0), high=max(high, binomial.high)
        )
    return PairwiseTester(
        f"{FOLD_TESTS[test]} on {len(folds):,} folds of {n_rows:,.0f} rows",
        intervals,
        lambda first, second: run_t_test(errors[first] - errors[second], overlap, step, confidence),
        errors,
    )


def _build_comparison(tester: PairwiseTester, baseline: Any, confidence: float) -> Comparison:
    names = list(tester.intervals)
    if baseline is None:
        tested = list(combinations(names, 2))
    else:
        tested = [(name, baseline) for name in names if name != baseline]
    estimates = [tester.test(*pair) for pair in tested]
    p_values = adjust_holm([each.p_value for each in estimates])
    pairs = [
        Pair(first, second, difference, low, high, p_value, raw, p_value < 1 - confidence)
        for (first, second), (difference, low, high, raw), p_value in zip(
            tested, estimates, p_values, strict=True
        )
    ]
    return Comparison(
        tester.description, tester.intervals, pairs, baseline, confidence, tester.fold_errors
    )
