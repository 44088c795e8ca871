"""Encodes each row by the leaves that it reaches in a forest of random trees."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse import get_index_dtype
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.validation import check_is_fitted

from treefast._engine.predict.dispatch import add_values
from treefast._engine.predict.ensemble_predictor import EnsemblePredictor
from treefast._engine.predict.tree_predictor import TreePredictor
from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
from treefast._param_validation import BOOLEAN, generate_init
from treefast._snapshot import take_snapshot
from treefast.data.feature_matrix import count_rows, take_rows
from treefast.data.training_set import TrainingSet
from treefast.ensemble.averaging import get_cached
from treefast.ensemble.bags import draw_bags
from treefast.ensemble.forest import BaseForest
from treefast.ensemble.unsupervised import (
    RANDOM_TREE_PARAMETERS,
    BaseUnsupervisedForest,
    RandomTreeTrainer,
)
from treefast.tree import ExtraTreeRegressor
from treefast.tree.base import BaseTree
from treefast.tree.routing import get_csr_type

TREE_PARAMETERS = [
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "categorical_features",
]
CHUNK_ROWS = 1024  # The results of a chunk stay in the cache until they are converted to integers.


class LeafColumns(NamedTuple):
    """The output columns. The trees of `predictor` have their leaves' column indexes as values."""

    predictor: EnsemblePredictor
    leaves_by_tree: list[np.ndarray]
    n_columns: int


def assign_leaf_columns(members: Sequence[BaseTree]) -> LeafColumns:
    predictors, leaves_by_tree, n_columns = [], [], 0
    for member in members:
        tree = member.compact_tree_.build_structure() if member._is_packed else member.tree_
        leaves, columns = np.flatnonzero(tree.n_children == 0), np.zeros((tree.node_count, 1, 1))
        columns.flat[leaves] = np.arange(n_columns, n_columns + len(leaves))
        predictors.append(TreePredictor(tree, columns))
        leaves_by_tree.append(leaves)
        n_columns += len(leaves)
    return LeafColumns(EnsemblePredictor(tuple(predictors)), leaves_by_tree, n_columns)


@generate_init()
class RandomTreesEmbedding(TransformerMixin, BaseUnsupervisedForest):
    """A one-hot encoding of the leaf that a row reaches in each of many random trees.

    Parameters
    ----------
    n_estimators : int, default=100
    max_depth : int or None, default=5
    min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_leaf_nodes,
    min_impurity_decrease, categorical_features
        As in the single trees. The impurity is that of uniform random targets.
    sparse_output : bool, default=True
        Return a CSR matrix, whose type follows scikit-learn's `sparse_interface` setting.
    n_jobs, random_state, verbose, warm_start
        As in the forests.

    Attributes
    ----------
    estimators_ : list of ExtraTreeRegressor
    one_hot_encoder_, feature_importances_, estimators_samples_, n_features_in_,
    feature_names_in_, n_outputs_ : as in scikit-learn.

    Examples
    --------
    >>> from treefast import RandomTreesEmbedding
    >>> model = RandomTreesEmbedding(3, random_state=0)
    >>> model.fit_transform([["red", 1.0], ["blue", 2.0]]).shape
    (2, 6)
    """

    n_estimators: int = 100
    _: KW_ONLY
    max_depth: int | None = 5
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    sparse_output: bool = True
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    warm_start: bool = False
    categorical_features: Any = "from_dtype"

    _constraints: ClassVar = BaseUnsupervisedForest._constraints | {"sparse_output": BOOLEAN}

    feature_importances_ = BaseForest.feature_importances_

    def _draw_bags(self, data: TrainingSet, n_fitted: int) -> tuple[list[Any], np.ndarray | None]:
        bags, weights = draw_bags(data, None, False, self._draw_seeds())
        return bags[n_fitted:], weights

    def _make_trainer(self, data: TrainingSet) -> RandomTreeTrainer:
        prototype = self._make_prototype(ExtraTreeRegressor, TREE_PARAMETERS)
        return RandomTreeTrainer(prototype.set_params(**RANDOM_TREE_PARAMETERS), data, {})

    def _get_leaf_columns(self) -> LeafColumns:
        check_is_fitted(self, "estimators_")
        return get_cached(self.estimators_, assign_leaf_columns)

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """A new fitted encoder that converts the result of `apply` to that of `transform`."""
        leaves = self._get_leaf_columns().leaves_by_tree
        encoder = OneHotEncoder(categories=leaves, sparse_output=self.sparse_output)
        return encoder.fit([[tree_leaves[0] for tree_leaves in leaves]])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return ``randomtreesembedding_{tree}_{leaf}`` for each output column."""
        self = take_snapshot(self)
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # Validates the names.
        names = [
            f"randomtreesembedding_{tree}_{leaf}"
            for tree, leaves in enumerate(self._get_leaf_columns().leaves_by_tree)
            for leaf in leaves.tolist()
        ]
        return np.array(names, object)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return the encoding of X."""
        return self.fit(X, y, sample_weight).transform(X)

    def transform(self, X: Any) -> Any:
        """Return a matrix with a column for each leaf, and 1 where a row reaches that leaf."""
        self = take_snapshot(self)
        X = self._encode_features(X)
        predictor, _, n_columns = self._get_leaf_columns()
        n_rows, n_trees = count_rows(X), len(self.estimators_)
        index_type = get_index_dtype(maxval=max(n_rows * n_trees, n_columns))
        columns, values = np.empty((n_rows, n_trees), index_type), np.empty((n_rows, n_trees))

        def encode_chunk(index: int, worker: int) -> None:
            rows = slice(index * CHUNK_ROWS, (index + 1) * CHUNK_ROWS)
            values[rows] = 0  # Until they are set to 1, they serve as the predictor's output.
            add_values(predictor, take_rows(X, rows) if n_rows > CHUNK_ROWS else X, 1, values[rows])
            columns[rows] = values[rows]
            values[rows] = 1

        n_chunks = (n_rows - 1) // CHUNK_ROWS + 1
        with ThreadPool(min(count_threads(self.n_jobs, columns.size), n_chunks)) as thread_pool:
            thread_pool.for_each(encode_chunk, n_chunks)
        starts = np.arange(0, columns.size + 1, n_trees, dtype=index_type)
        encoded = get_csr_type()((values.ravel(), columns.ravel(), starts), (n_rows, n_columns))
        return encoded if self.sparse_output else encoded.toarray()
