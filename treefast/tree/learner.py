"""Prepares a training set for the presorted or the binned search, and chooses between them."""

from dataclasses import dataclass, field

import numpy as np

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.data.targets import Targets
from treefast._engine.exact.parallel_growth import grow_tree
from treefast._engine.growth.tree_params import ExactParams, HistogramParams, TreeParams
from treefast._engine.hist.binned_matrix import BinnedMatrix
from treefast._engine.hist.histogram_grower import HistogramGrower
from treefast._engine.presort.prepared_features import PreparedFeatures
from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
from treefast._tree import Tree
from treefast.data import Schema
from treefast.data.feature_matrix import get_column
from treefast.data.shard import ALL_ROWS, Shard
from treefast.data.training_set import TrainingSet, get_weights
from treefast.tree.exact_binning import try_bin_exactly

# A histogram beats a presorted scan while it fits the cache and its bins hold several rows.
MAX_HISTOGRAM_SIZE = 2048
MIN_ROWS_PER_VALUE = 16
# Features are ranked instead of presorted if a node searches at most this fraction of them.
MAX_RANKED_FEATURE_FRACTION = 0.4
# The impurities for which `small_node` can search a node of up to SMALL_NODE_ROWS.
ESTIMATED_IMPURITIES = "gini", "entropy", "squared_error"
SMALL_NODE_ROWS = 64


def check_poisson_targets(data: TrainingSet) -> None:
    y = data.active_y
    if y.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative, which Poisson regression does not allow."
        )
    if data.shard.find_maximum(y) == 0:
        raise ValueError("Sum of y is not positive, which Poisson regression needs.")


def choose_layout(params: ExactParams, impurity: str, data: TrainingSet) -> tuple[int, str]:
    """Return the maximum cardinality for value histograms, and the layout of other features."""
    n_searched = min(params.max_features, data.schema.n_features)
    # Keeping every feature sorted is wasteful if a node searches only a few.
    searches_few = MAX_RANKED_FEATURE_FRACTION * data.schema.n_features >= n_searched
    # A row that is split among several children has no single index in a presorted column.
    is_ranked = searches_few or params.missing == "fractional" or params.is_c45
    is_classification = data.classes is not None
    # Compared with sorting in every node, class histograms stay faster for more values.
    max_histogram_size = MAX_HISTOGRAM_SIZE * (4 if is_ranked and is_classification else 1)
    max_cardinality = min(
        max_histogram_size // (1 + data.y.shape[1] * max(1, data.n_classes - 1)),
        len(data.y) // (MIN_ROWS_PER_VALUE * (1 if is_classification else 2)),
    )
    if impurity == "absolute_error":
        max_cardinality = 0
    elif params.may_use_keys:
        return 0, "keyed_columns" if n_searched == 1 else "keyed"
    if params.is_random:
        return max_cardinality, "ranked" if params.missing == "surrogate" else "raw"
    if is_ranked:
        return max_cardinality, "ranked"
    if params.allows_estimates and data.y.shape[1] == 1 and impurity in ESTIMATED_IMPURITIES:
        # A deep regression tree spends most of its time in small nodes, which are faster on ranks.
        is_deep = not is_classification and params.get_max_leaves() * SMALL_NODE_ROWS >= len(data.y)
        return max_cardinality, "ranked" if is_deep else "mixed"
    return max_cardinality, "presorted"


def count_categories(schema: Schema, is_multiway: bool) -> np.ndarray:
    """Return each feature's number of categories, or 0 if it is split by a threshold."""
    if not is_multiway:
        return schema.n_categories * ~schema.is_ordered
    is_boolean = [feature.kind == "boolean" for feature in schema.features]
    return np.where(is_boolean, np.int32(2), schema.n_categories)


def get_weights_without_all_missing_rows(data: TrainingSet) -> np.ndarray | None:
    """Return the weights with zero for all-missing rows, unless no other row has weight."""
    missing_rows = np.arange(len(data.y))
    for index, is_categorical in enumerate(data.schema.is_categorical):
        values = get_column(data.X, index)[missing_rows]
        missing_rows = missing_rows[~(values >= 0) if is_categorical else values != values]
        if len(missing_rows) == 0:
            return data.weights
    weights = get_weights(data).copy()
    weights[missing_rows] = 0
    return weights if weights.any() else data.weights


@dataclass(frozen=True)
class PresortedLearner:
    """Grows trees by the exact search. Unless `is_reused`, growth may overwrite `features`."""

    features: PreparedFeatures
    impurity: str
    is_reused: bool

    def grow_tree(
        self,
        y: np.ndarray,
        n_classes: int,
        weights: np.ndarray | None,
        params: ExactParams,
        seed: int,
        thread_pool: ThreadPool,
        regularization: dict[str, float] | None = None,
    ) -> Tree:
        targets = Targets(self.impurity, y, weights, n_classes, regularization)
        return grow_tree(self.features, targets, params, seed, thread_pool, self.is_reused)


@dataclass(frozen=True)
class BinnedLearner:
    """Grows trees by the histogram search, with one reusable grower for each thread pool."""

    matrix: BinnedMatrix
    params: TreeParams
    histogram_params: HistogramParams
    shard: Shard = ALL_ROWS
    _growers: dict[ThreadPool, HistogramGrower] = field(default_factory=dict)

    def get_grower(self, thread_pool: ThreadPool) -> HistogramGrower:
        if thread_pool not in self._growers:
            self._growers[thread_pool] = HistogramGrower(
                self.matrix,
                self.params,
                self.histogram_params,
                thread_pool,
                self.shard if self.shard.is_distributed else None,
            )
        return self._growers[thread_pool]


type TreeLearner = PresortedLearner | BinnedLearner


def create_learner(
    data: TrainingSet,
    impurity: str,
    params: ExactParams,
    thread_pool: ThreadPool,
    allow_binned: bool = False,
    is_reused: bool = True,
    layout: tuple[int, str] | None = None,
) -> TreeLearner:
    """Prepare `data.X` for the faster of the two searches, which find the same splits."""
    if impurity == "poisson":
        check_poisson_targets(data)
    n_categories = count_categories(data.schema, params.is_multiway)
    is_variance = impurity == "squared_error" or (impurity == "gini" and data.n_classes == 2)
    if allow_binned and is_variance and data.y.shape[1] == 1:
        matrix = try_bin_exactly(data, n_categories, params, thread_pool)
        if matrix is not None:
            return BinnedLearner(matrix, params, HistogramParams())
    layout = layout or choose_layout(params, impurity, data)
    features = PreparedFeatures(FeatureMatrix(data.X), n_categories, *layout, thread_pool)
    return PresortedLearner(features, impurity, is_reused)


def grow_single_tree(
    data: TrainingSet,
    weights: np.ndarray | None,
    impurity: str,
    params: ExactParams,
    seed: int,
    n_jobs: int | None,
) -> Tree:
    """Grow one tree, on features that are prepared for it alone."""
    with ThreadPool(count_threads(n_jobs, len(data.y) * data.schema.n_features)) as thread_pool:
        learner = create_learner(data, impurity, params, thread_pool, is_reused=False)
        assert isinstance(learner, PresortedLearner)
        return learner.grow_tree(data.y, data.n_classes, weights, params, seed, thread_pool)
