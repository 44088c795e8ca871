"""Cross-validates several estimators on the same folds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from treefast._param_validation import is_integer
from treefast.data import ClassTargets, read_weights
from treefast.data.cross_validation import compute_stratified_ranks, count_fold_occurrences
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.evaluation_set import read_groups
from treefast.data.indexing import open_indexable, take_if_row_aligned, take_input_rows
from treefast.data.input_table import open_table
from treefast.evaluation.misclassification import encode_predictions, read_labels


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray


class ComparisonDataset:
    """The caller's X in indexable form, with validated labels, weights and groups."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        warn_if_reordered(X, y=y, sample_weight=sample_weight)
        is_dict = isinstance(X, Mapping) and not issparse(X)  # A DOK matrix is a mapping too.
        if is_dict or isinstance(X, Sequence) or getattr(X, "ndim", 2) == 1:
            self.X, self.n_rows = X, open_table(X, "X").n_rows
        else:
            self.X, table = open_indexable(X)
            self.n_rows = table.n_rows
        self.labels: ClassTargets = read_labels(y, self.n_rows)
        self.codes = self.labels.codes[:, 0]
        self.y = self.labels.classes[0][self.codes]
        self.weights = read_weights(sample_weight, self.n_rows)
        self.groups = read_groups(groups, self.n_rows)
        self.raw_groups = groups
        self.is_used = np.ones(self.n_rows, bool) if self.weights is None else self.weights > 0

    def take_rows(self, indices: np.ndarray, estimator: Any) -> Any:
        """Select rows of X. For external estimators, records are not padded with absent keys."""
        is_list = isinstance(self.X, Sequence)
        is_builtin = type(estimator).__module__.startswith("treefast.")
        is_builtin_records = is_builtin and is_list and isinstance(self.X[0], Mapping)
        if (is_list and not is_builtin_records) or getattr(self.X, "ndim", 2) == 1:
            return take_if_row_aligned(self.X, indices, self.n_rows)
        return take_input_rows(self.X, indices)


def resolve_folds(
    dataset: ComparisonDataset, cv: Any, n_repeats: int, random_state: Any
) -> list[Fold]:
    """Convert the `cv` parameter of `compare` to folds of the rows with nonzero weight."""
    if is_integer(cv):
        random = check_random_state(random_state)
        splitters = [_make_stratified_splitter(dataset, cv, random) for _ in range(n_repeats)]
        return [_read_fold(fold, dataset) for each in splitters for fold in each.split()]
    if n_repeats != 1:
        raise ValueError(f"n_repeats={n_repeats} needs an int cv. Use a repeated splitter instead.")
    splits = cv.split(dataset.X, dataset.y, dataset.raw_groups) if hasattr(cv, "split") else cv
    folds = [_read_fold(fold, dataset) for fold in splits]
    if len(folds) < 2:
        raise ValueError(f"cv must give at least 2 folds, but gave {len(folds)}.")
    return folds


def _make_stratified_splitter(
    dataset: ComparisonDataset, n_folds: int, random: Any
) -> PredefinedSplit:
    """Unlike `StratifiedKFold`, this accepts groups, and classes with fewer rows than folds."""
    is_used, groups = dataset.is_used, dataset.groups
    ranks, n_units = compute_stratified_ranks(is_used, dataset.codes, groups, random)
    if n_units < n_folds:
        units = "rows" if groups is None else "groups"
        raise ValueError(f"cv={n_folds} needs at least {n_folds} {units}, but got {n_units}.")
    return PredefinedSplit(ranks % n_folds)


def _read_fold(split: Any, dataset: ComparisonDataset) -> Fold:
    all_rows = np.arange(dataset.n_rows)
    counts = count_fold_occurrences(split, dataset.n_rows)
    fold = Fold(*(all_rows.repeat(each * dataset.is_used) for each in counts))
    if min(map(len, fold)) == 0:
        raise ValueError("cv gave a fold with no training rows or no test rows of any weight.")
    units = all_rows if dataset.groups is None else dataset.groups
    if np.isin(units[fold.test], units[fold.train]).any():
        unit = "row" if dataset.groups is None else "group"
        raise ValueError(f"cv gave a fold that both trains and tests on the same {unit}.")
    return fold


def score_folds(
    estimators: Mapping[Any, Any], dataset: ComparisonDataset, folds: list[Fold], n_jobs: int | None
) -> dict[Any, np.ndarray]:
    """Return each estimator's error rate in each fold."""
    jobs = [
        delayed(_score_fold)(*each, dataset, fold) for each in estimators.items() for fold in folds
    ]
    errors = np.reshape(Parallel(n_jobs)(jobs), (len(estimators), len(folds)))
    return dict(zip(estimators, errors, strict=True))


def _score_fold(name: Any, estimator: Any, dataset: ComparisonDataset, fold: Fold) -> float:
    train, test = fold
    arguments = {}
    if dataset.weights is not None:
        if (keyword := _find_keyword(estimator, "sample_weight")) is None:
            raise ValueError(f"The fit of {name!r} takes no sample_weight.")
        arguments[keyword] = dataset.weights[train]
    if dataset.groups is not None and (keyword := _find_keyword(estimator, "groups")):
        arguments[keyword] = dataset.groups[train]
    try:
        model = clone(estimator).fit(
            dataset.take_rows(train, estimator), dataset.y[train], **arguments
        )
        predicted = encode_predictions(
            model.predict(dataset.take_rows(test, estimator)), dataset.labels
        )
    except Exception as error:
        error.add_note(f"This came from {name!r}, in one of compare's folds.")
        raise
    weights = None if dataset.weights is None else dataset.weights[test]
    return float(np.average(predicted != dataset.codes[test], weights=weights))


def _find_keyword(estimator: Any, argument: str) -> str | None:
    """Return the keyword that passes `argument` to the final classifier's `fit`, or None."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        keyword = _find_keyword(last, argument)
        if not get_config()["enable_metadata_routing"]:
            return keyword and f"{step}__{keyword}"
        if argument == "groups" and not get_routing_for_object(estimator).consumes(
            "fit", ["groups"]
        ):
            return None
        return keyword
    if has_fit_parameter(estimator, argument):
        return argument
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):  # A search over parameters.
        if argument == "groups":
            return argument if "Group" in type(estimator.cv).__name__ else None
        return _find_keyword(estimator.estimator, argument)
    return None
