"""The base classes of the single trees: fitting, prediction and inspection."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED, AutoRequestMixin
from sklearn.utils.validation import check_is_fitted

from treefast._cost_matrix import read_costs, select_class
from treefast._engine.growth.tree_params import ExactParams
from treefast._engine.predict.dispatch import average_values, find_leaves
from treefast._engine.predict.tree_predictor import TreePredictor
from treefast._param_validation import check_parameters
from treefast._snapshot import take_snapshot
from treefast._tree import Tree
from treefast.data.partitioned.prediction import accept_dask
from treefast.data.training_set import TrainingSet, read_training_set, set_fitted_attributes
from treefast.tree.compact import CompactTree
from treefast.tree.display import NotebookDisplayMixin
from treefast.tree.learner import grow_single_tree
from treefast.tree.outputs import ClassifierOutputMixin, RegressorOutputMixin
from treefast.tree.prunable import PruningMixin
from treefast.tree.routing import TreeInput, build_decision_path
from treefast.tree.shared import SharedTrainingSet


class BaseTree(AutoRequestMixin, NotebookDisplayMixin, PruningMixin):
    """A single tree. Subclasses define `_constraints` and `_make_tree_params`."""

    # Unless the tree requests them, the `groups` of a search are for its splitter alone.
    __metadata_request__fit: ClassVar = {"check_input": UNUSED, "groups": False}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    _keeps_declared_order: ClassVar[bool] = False
    categorical_features: Any
    n_jobs: int | None
    compact_tree_: CompactTree

    def _resolve_params(self, data: TrainingSet) -> dict[str, Any] | None:
        """Return the `ExactParams` arguments if the members of an ensemble can share them."""
        return None

    def _make_tree_params(self, data: TrainingSet) -> ExactParams:
        raise NotImplementedError

    def _draw_seed(self, params: ExactParams, data: TrainingSet) -> int:
        return 0

    def _grow(self, data: TrainingSet) -> Tree:
        """Return the unpruned tree."""
        params, weights = self._make_tree_params(data), self._get_growth_weights(data)
        if isinstance(data, SharedTrainingSet):
            return data.grow_tree(weights, self._impurity, params)
        return grow_single_tree(
            data, weights, self._impurity, params, self._draw_seed(params, data), self.n_jobs
        )

    def _get_data_attributes(self, data: TrainingSet) -> dict[str, Any]:
        """Return the fitted attributes that are known before growing."""
        return data.get_fitted_attributes()

    def _read_training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        check_parameters(self, self._constraints)
        data = read_training_set(
            X,
            y,
            sample_weight,
            is_classification=isinstance(self, ClassifierMixin),
            categorical_features=self.categorical_features,
            class_weight=getattr(self, "class_weight", None),
            declared_order=self._keeps_declared_order,
            n_jobs=self.n_jobs,
        )
        return self._rescale_weights(data)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        groups: Any = None,
    ) -> Self:
        """Grow and prune the tree. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, list of rows, or pandas, polars or Arrow table
            Numbers, text, categories, dates and missing values need no preprocessing.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            A weight of zero deletes a row, and an integer repeats it.
        check_input : bool
            Accepted for compatibility with scikit-learn. Input is always checked.
        groups : array-like of shape (n_samples,), optional
            When pruning holds rows out, the rows of a group stay together.
        """
        data = self._read_training_set(X, y, sample_weight)
        set_fitted_attributes(
            self, self._get_data_attributes(data) | self._fit_tree(data, X, y, groups)
        )
        return self

    @property
    def tree_(self) -> Tree:
        """The fitted tree. In an ensemble, it is expanded from `compact_tree_` on first access."""
        attributes = self.__dict__
        if (tree := attributes.get("tree_")) is None:
            check_is_fitted(self, "compact_tree_")
            tree = attributes.setdefault("tree_", self.compact_tree_.expand())
        tree.get_cached(TreeInput).schema = attributes.get("schema_")
        return tree

    @tree_.setter
    def tree_(self, tree: Tree) -> None:
        self.__dict__["tree_"] = tree

    @property
    def _is_packed(self) -> bool:
        return "tree_" not in self.__dict__ and "compact_tree_" in self.__dict__

    @property
    def _predictor(self) -> TreePredictor:
        if (tree := self.__dict__.get("tree_")) is not None:
            return tree.get_cached(TreePredictor)
        if not self._is_packed:
            check_is_fitted(self, "compact_tree_")
        return self.compact_tree_.predictor

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the index in `tree_` of the leaf that each row reaches.

        Under ``missing="fractional"``, a row that lacks a feature follows the heaviest branch.
        """
        self = take_snapshot(self)
        return self._find_leaves(X)

    def _find_leaves(self, X: Any) -> np.ndarray:
        predictors = (self._predictor,)
        encoded = self.schema_.encode(X, type(self).__name__, n_jobs=self.n_jobs)
        return find_leaves(predictors, encoded, self.n_jobs)[:, 0]

    def _predict_values(self, X: Any) -> np.ndarray:
        """Return the leaf values, of shape (n_rows, n_outputs, n_classes)."""
        predictor = self._predictor
        return average_values(
            (predictor,),
            self.schema_.encode(X, type(self).__name__, n_jobs=self.n_jobs),
            self.n_jobs,
        )

    def decision_path(self, X: Any, check_input: bool = True) -> csr_array | csr_matrix:
        """Return a sparse rows x nodes matrix, with 1 where a row passes through a node.

        Its type follows scikit-learn's `sparse_interface` setting.
        """
        self = take_snapshot(self)
        return build_decision_path(self.tree_, self.apply(X))

    def get_depth(self) -> int:
        """Return the number of splits on the longest path."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's fraction of the total impurity decrease; all zero for a single leaf."""
        self = take_snapshot(self)
        if self._is_packed:
            return self.compact_tree_.compute_feature_importances()
        return self.tree_.compute_feature_importances()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags


def compute_majority_classes(tree: Tree) -> np.ndarray:
    return select_class(tree.value, None)


class TreeClassifier(ClassifierOutputMixin, BaseTree):
    cost_matrix: Any
    cost_matrix_: np.ndarray | None

    def _get_data_attributes(self, data: TrainingSet) -> dict[str, Any]:
        return data.get_fitted_attributes() | {
            "cost_matrix_": read_costs(self.cost_matrix, data.classes)
        }

    @accept_dask
    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return each row's most probable class or, given `cost_matrix`, that of minimum cost.

        The first in `classes_` wins a tie.
        """
        self = take_snapshot(self)
        tree = self.__dict__.get("tree_")
        if tree is None or tree.missing == "fractional" or self.cost_matrix_ is not None:
            return self._to_predictions(self._predict_values(X))
        codes, leaves = tree.get_cached(compute_majority_classes), self._find_leaves(X)
        if self.n_outputs_ == 1:
            if len(leaves) > len(codes):
                return self.classes_.take(codes).take(leaves)
            return self.classes_.take(codes.take(leaves))
        return self._decode_targets(codes.take(leaves, axis=0))

    @accept_dask
    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return the class probabilities of each row's leaf; a list for multiple outputs."""
        self = take_snapshot(self)
        return self._format_probabilities(self._predict_values(X))


class TreeRegressor(RegressorOutputMixin, BaseTree):
    @accept_dask
    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the value of each row's leaf."""
        self = take_snapshot(self)
        return self._to_predictions(self._predict_values(X))
