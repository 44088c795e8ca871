"""Quantile regression forests (Meinshausen, 2006)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import r2_score

from treefast._engine.predict.dispatch import find_leaves
from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
from treefast._param_validation import (
    BOOLEAN,
    NONE,
    Constraint,
    fraction,
    generate_init,
    integer,
    is_integer,
    number,
    one_of,
    with_shared_parameters,
)
from treefast._snapshot import take_snapshot
from treefast.data import EncodedFeatures, count_rows
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.feature_matrix import take_rows
from treefast.data.partitioned.prediction import accept_dask
from treefast.data.training_set import TrainingSet
from treefast.ensemble._leaf_samples import (
    INTERPOLATIONS,
    LeafSamples,
    compute_quantiles,
    draw_leaf_rows,
)
from treefast.ensemble.averaging import get_ensemble_predictor
from treefast.ensemble.bags import MAX_DRAWS, Bag
from treefast.ensemble.forest import SHARED_PARAMETERS, ForestRegressor
from treefast.ensemble.out_of_bag import estimate_out_of_bag
from treefast.ensemble.tree_trainer import TreeTrainer
from treefast.exceptions import UnsupportedModelError
from treefast.tree.shared import SharedTrainingSet

# Prediction holds this many leaf indexes at a time for each thread.
LEAVES_PER_THREAD = 2**21
# With fewer rows, ordering them by leaf costs more than it saves.
MIN_SORTED_ROWS = 200
# Within this range, sums and ratios of weights neither overflow nor underflow.
MIN_WEIGHT, MAX_WEIGHT = 1e-100, 1e100

QUANTILE = number(0, 1)
QUANTILES = (
    one_of("mean")
    | QUANTILE
    | Constraint(
        "a non-empty list of such numbers",
        lambda values: (
            np.iterable(values) and len([*values]) > 0 and all(map(QUANTILE.accepts, values))
        ),
    )
)


@dataclass
class QuantileTreeTrainer(TreeTrainer):
    """Also stores each tree's `leaf_samples_`."""

    max_samples_leaf: int | None = None

    def __post_init__(self) -> None:
        weights = self.data.weights
        self.targets = np.array(self.data.y, np.float64, order="C")
        if weights is not None:
            is_in_range = MIN_WEIGHT < weights.max() < MAX_WEIGHT
            weights = (weights if is_in_range else weights / weights.max()).clip(MIN_WEIGHT)
        self.weights = weights

    def attach_member(self, member: Any) -> Any:
        samples = member.leaf_samples_
        member.leaf_samples_ = self._make_samples(samples.starts, samples.rows)
        return super().attach_member(member)

    def _make_samples(self, starts: np.ndarray | None, rows: np.ndarray) -> LeafSamples:
        # With a limit, the weights have already determined which rows were drawn.
        weights = self.weights if self.max_samples_leaf is None else None
        return LeafSamples(starts, rows, self.targets, weights)

    def _train_member(
        self, shared: SharedTrainingSet, bag: Bag, data_attributes: dict[str, Any]
    ) -> Any:
        member: Any = super()._train_member(shared, bag, data_attributes)
        counts = bag.get_counts()
        rows = np.flatnonzero(counts > 0).astype(np.int32)
        counts = counts.take(rows)
        weights = None if self.max_samples_leaf is None else self.weights
        starts, samples = draw_leaf_rows(
            rows,
            find_leaves((member._predictor,), self.data.X, 1, rows)[:, 0],
            counts,
            counts * (1.0 if weights is None else weights.take(rows)),
            member.compact_tree_.outline.n_nodes,
            self.max_samples_leaf or MAX_DRAWS,
            bag.seed + 4,  # `bags.py` uses the smaller offsets.
        )
        member.leaf_samples_ = self._make_samples(starts, samples)
        return member


@with_shared_parameters(SHARED_PARAMETERS)
@generate_init(kw_only=True)
class RandomForestQuantileRegressor(ForestRegressor):
    """A random forest that predicts any quantile, from the training targets in a row's leaves.

    It has the trees of `RandomForestRegressor`. The out-of-bag attributes describe their mean, and
    `monotonic_cst` is not supported.

    Parameters
    ----------
    default_quantiles : float, list of floats or "mean", default=0.5
        What `predict` returns when it is not given `quantiles`.
    max_samples_leaf : int, float or None, default=1
        How many of its training rows each leaf keeps, drawn in proportion to their weights. A float
        is a fraction of all rows. None keeps every row, with its weight.
    {shared}

    Examples
    --------
    >>> from treefast import RandomForestQuantileRegressor
    >>> X, y = [["near"]] * 101 + [["far"]] * 101, [*range(101), *range(0, 1010, 10)]
    >>> forest = RandomForestQuantileRegressor(max_samples_leaf=None, bootstrap=False).fit(X, y)
    >>> forest.predict([["near"], ["far"]], quantiles=[0.1, 0.9]).tolist()
    [[10.0, 90.0], [100.0, 900.0]]
    """

    default_quantiles: Any = 0.5
    max_samples_leaf: float | None = 1

    _constraints: ClassVar = ForestRegressor._constraints | {
        "default_quantiles": QUANTILES,
        "max_samples_leaf": NONE | integer(1) | fraction(),
        "monotonic_cst": Constraint(
            "None, since it would constrain only the mean", lambda value: value is None
        ),
    }

    def _make_trainer(self, data: TrainingSet) -> TreeTrainer:
        limit: Any = self.max_samples_leaf
        if limit is not None:
            limit = limit if is_integer(limit) else math.ceil(limit * data.n_active_rows)
            limit = min(limit, MAX_DRAWS)
        prototype = super()._make_trainer(data).prototype
        return QuantileTreeTrainer(prototype, data, {}, max_samples_leaf=limit)

    def _check_members(self) -> None:
        if not (isinstance(self.default_quantiles, str) and self.default_quantiles == "mean"):
            raise UnsupportedModelError(
                f"This {type(self).__name__} predicts default_quantiles="
                f"{self.default_quantiles!r}, and a quantile is not a sum over trees. To explain "
                "or export its mean, call set_params(default_quantiles='mean') first. To explain "
                "or export a quantile, fit a booster with loss='quantile'."
            )
        super()._check_members()

    @accept_dask
    def predict(
        self,
        X: Any,
        quantiles: Any = None,
        interpolation: str = "linear",
        *,
        weighted_leaves: bool = False,
        oob_score: bool = False,
    ) -> np.ndarray:
        """Return quantiles of the pooled training targets in each row's leaves.

        Parameters
        ----------
        X : array, list of rows, or pandas, polars or Arrow table
        quantiles : float, list of floats or "mean", optional
            In [0, 1] and in any order. By default, `default_quantiles`. "mean" gives the
            prediction of `RandomForestRegressor`.
        interpolation : {"linear", "lower", "higher", "midpoint", "nearest"}, default="linear"
            As `method` in `numpy.quantile`.
        weighted_leaves : bool, default=False
            Give every leaf the same total weight, instead of pooling their rows.
        oob_score : bool, default=False
            Use only the trees that were not trained on the row, or give NaN if there is none. X
            must be the training rows, in their order.

        Returns
        -------
        array of shape (n_samples, n_outputs, n_quantiles)
            Without the second or third axis if its length is 1.
        """
        self = take_snapshot(self)
        name = f"{type(self).__name__}.predict"
        quantiles = self.default_quantiles if quantiles is None else quantiles
        QUANTILES.check(quantiles, "quantiles", name)
        one_of(*INTERPOLATIONS).check(interpolation, "interpolation", name)
        BOOLEAN.check(weighted_leaves, "weighted_leaves", name)
        BOOLEAN.check(oob_score, "oob_score", name)
        X = self._encode_features(X)
        if oob_score:
            self._check_training_row_count(count_rows(X))
        if not isinstance(quantiles, str):
            values = self._predict_quantiles(
                X,
                np.array(quantiles, np.float64, ndmin=1),
                interpolation,
                weighted_leaves,
                oob_score,
            )
        elif oob_score:
            unused_y = np.zeros((count_rows(X), self.n_outputs_))
            data = TrainingSet(self.schema_, X, unused_y, None, None)
            values = estimate_out_of_bag(self, data, None).values
        else:
            values = self._average_predictions(slice(None), X, None, False)
        return values.squeeze(tuple(axis for axis in (1, 2) if values.shape[axis] == 1))

    def _check_training_row_count(self, n_rows: int) -> None:
        for bag in self.bags_:
            if bag.n_rows != n_rows or not bag.with_replacement:
                raise ValueError(
                    f"oob_score=True requires bootstrap=True and the {bag.n_rows} training rows, "
                    f"got bootstrap={bag.with_replacement} and {n_rows} rows."
                )

    def _predict_quantiles(
        self,
        X: EncodedFeatures,
        quantiles: np.ndarray,
        interpolation: str,
        weighted_leaves: bool,
        is_out_of_bag: bool,
    ) -> np.ndarray:
        members, n_rows, columns = self.estimators_, count_rows(X), quantiles.argsort()
        predictor = get_ensemble_predictor(members)
        samples = tuple([member.leaf_samples_ for member in members])
        if is_out_of_bag:
            is_in_bag = np.array([bag.get_counts() > 0 for bag in self.bags_]).T
        n_threads = count_threads(self.n_jobs, n_rows * len(members))
        blocks: list[Any] = [slice(None)]
        if n_rows >= MIN_SORTED_ROWS:
            # Neighbors in one tree share many nodes of the others, which then stay in the cache.
            order = find_leaves(predictor.predictors[:1], X, self.n_jobs)[:, 0].argsort()
            n_blocks = n_rows * len(members) // (LEAVES_PER_THREAD * n_threads) + 1
            blocks = np.array_split(order, min(n_blocks, n_rows))
        results = np.empty((n_rows, self.n_outputs_, len(quantiles)))
        for rows in blocks:
            leaves = find_leaves(predictor, take_rows(X, rows), self.n_jobs)
            if is_out_of_bag:
                leaves[is_in_bag[rows]] = -1
            with ThreadPool(n_threads) as thread_pool:
                results[rows] = compute_quantiles(
                    samples, leaves, quantiles[columns], interpolation, weighted_leaves, thread_pool
                ).take(columns.argsort(), axis=2)
        return results

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, quantiles: Any = 0.5) -> float:
        """Return the coefficient of determination, R², of one quantile or of "mean"."""
        warn_if_reordered(X, y=y, sample_weight=sample_weight)
        return float(r2_score(y, self.predict(X, quantiles), sample_weight=sample_weight))
