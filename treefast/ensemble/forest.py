"""Random forests and extremely randomized trees."""

import copy
import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array, csr_matrix, hstack
from sklearn.utils.validation import check_is_fitted

from treefast._engine.predict.dispatch import find_leaves
from treefast._param_validation import (
    BOOLEAN,
    CLASS_WEIGHT,
    ParameterError,
    check_parameters,
    generate_init,
    integer,
    one_of,
    with_shared_parameters,
)
from treefast._snapshot import take_snapshot
from treefast._tree import TERM_TYPE
from treefast.data import EncodedFeatures
from treefast.data.feature_matrix import get_column
from treefast.data.training_set import TrainingSet
from treefast.ensemble.averaging import get_ensemble_predictor
from treefast.ensemble.base import (
    BaggedClassifier,
    BaggedRegressor,
    BaseBagged,
    BaseParallelEnsemble,
)
from treefast.ensemble.tree_trainer import TreeTrainer
from treefast.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from treefast.tree.parameter_resolution import resolve_monotonic_cst
from treefast.tree.routing import build_decision_path

TREE_PARAMETERS = [
    "criterion",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "category_penalty",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
    "monotonic_cst",
    "categorical_features",
]

SHARED_PARAMETERS = """\
    n_estimators : int, default=100
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf,
    max_features, max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst,
    categorical_features
        As in the single trees.
    bootstrap : bool
        Train each tree on rows drawn with replacement.
    max_samples : int or float, optional
        How many rows to draw; a float is a fraction of the rows.
    oob_score : bool or callable, default=False
        Compute the out-of-bag score, optionally with a callable ``metric(y_true, y_pred)``.
    category_penalty : float, default=1.0
        How strongly the means of more than 12 categories are shrunk before a split is chosen,
        which keeps identifiers and rare categories from being memorized. 0 gives the exact search.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to `n_estimators`.
    n_jobs : int, optional
        The number of threads. By default, all usable cores on large inputs. The result
        does not depend on it.
    random_state : int or RandomState, optional
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list of fitted trees
    oob_score_, oob_decision_function_, oob_prediction_
        With `oob_score`. A row that is never out of bag is NaN, and is excluded from the score.
    oob_errors_ : array of shape (n_estimators,)
        With `oob_score`, the error rate or mean squared error as trees are added.
    feature_importances_, estimators_samples_, n_features_in_, feature_names_in_, n_outputs_,
    classes_, n_classes_, is_categorical_ : as in scikit-learn."""


def _get_class_labels(model: Any) -> list[Any]:
    return [np.asarray(item).tolist() for item in getattr(model, "classes_", ())]


def compute_standardized_terms(data: TrainingSet, monotonic_cst: Any) -> np.ndarray:
    """Return an oblique split term for each non-constant, unconstrained numeric feature."""
    constraints = resolve_monotonic_cst(monotonic_cst, data)
    is_usable = ~data.schema.is_categorical & (constraints is None or constraints == 0)
    terms = []
    for feature in np.flatnonzero(is_usable).tolist():
        values = get_column(data.X, feature).astype(np.float64)
        values = values[np.isfinite(values) & (data.weights is None or data.weights > 0)]
        if len(values) == 0 or values.min() == values.max():
            continue
        scale = np.abs(values).max()  # Squares of the values themselves might overflow.
        deviation = (values / scale).std() * scale
        if deviation > 1e-300:
            terms.append((1 / deviation, (values / scale).mean() * scale, feature))
    return np.array(terms, TERM_TYPE)


class BaseTreeEnsemble(BaseParallelEnsemble):
    """An ensemble whose members are always treefast's trees."""

    def _make_prototype(self, tree_type: Any, names: list[str]) -> Any:
        """Return an unfitted tree with the ensemble's values of these parameters, validated."""
        # Copies, so that editing a list in place does not change the parameters of fitted trees.
        settings = {name: copy.copy(getattr(self, name)) for name in names}
        prototype = tree_type(**settings)
        constraints = prototype._constraints
        check_parameters(self, {name: constraints[name] for name in settings.keys() & constraints})
        return prototype

    def _encode_features(self, X: Any) -> EncodedFeatures:
        X = super()._encode_features(X)
        self._check_schemas()
        return X

    def _check_members(self) -> None:
        """Raise unless `predict` is the members' mean, as SHAP values and the exports assume."""
        self._check_schemas()

    def _check_schemas(self) -> None:
        schema = self.schema_
        for member in self.estimators_:  # Users merge forests by joining these lists.
            if member.schema_ is not schema and (
                member.schema_.features != schema.features
                or _get_class_labels(member) != _get_class_labels(self)
            ):
                raise ValueError(
                    "estimators_ contains a tree whose features, categories or classes differ "
                    "from the forest's."
                )

    def apply(self, X: Any) -> np.ndarray:
        """Return the leaf index of each row in each tree, of shape (n_samples, n_estimators)."""
        self = take_snapshot(self)
        X = self._encode_features(X)
        return find_leaves(get_ensemble_predictor(self.estimators_), X, self.n_jobs)

    def decision_path(self, X: Any) -> tuple[csr_array | csr_matrix, np.ndarray]:
        """Return the trees' decision paths side by side, and the column at which each starts."""
        self = take_snapshot(self)
        leaves = self.apply(X)
        paths = [
            build_decision_path(member.tree_, item)
            for member, item in zip(self.estimators_, leaves.T, strict=True)
        ]
        return hstack(paths, format="csr"), np.cumsum([0, *(path.shape[1] for path in paths)])


@generate_init()
class BaseForest(BaseTreeEnsemble, BaseBagged):
    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = "sqrt"
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    warm_start: bool = False

    _tree_type: ClassVar[Any]

    def _make_trainer(self, data: TrainingSet) -> TreeTrainer:
        prototype = self._make_prototype(self._tree_type, TREE_PARAMETERS)
        if self.max_samples is not None and not self.bootstrap:
            raise ParameterError(
                f"max_samples cannot be set if bootstrap=False, got {self.max_samples}."
            )
        params: dict[str, Any] = {}
        oblique = getattr(self, "oblique", False)
        (BOOLEAN | integer(0)).check(oblique, "oblique", type(self).__name__)
        if oblique:
            terms = compute_standardized_terms(data, self.monotonic_cst)
            default_count = max(round(math.sqrt(len(terms))), 3)
            params["n_combinations"] = default_count if BOOLEAN.accepts(oblique) else oblique
            params["standard_terms"] = terms
        balance_each_bag = getattr(self, "class_weight", None) == "balanced_subsample"
        return TreeTrainer(prototype, data, params, balance_each_bag)

    @property
    def estimator(self) -> Any:
        """A tree of the members' class, with default parameters. See `estimator_`."""
        return self._tree_type()

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the trees' importances."""
        check_is_fitted(self, "estimators_")
        totals = np.sum([member.feature_importances_ for member in self.estimators_], axis=0)
        return totals / totals.sum() if totals.any() else totals


@generate_init(kw_only=True)
class ForestClassifier(BaggedClassifier, BaseForest):
    class_weight: Any = None
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    category_penalty: float = 1.0
    voting: str = "soft"

    _tree_type = DecisionTreeClassifier
    _constraints: ClassVar = BaseBagged._constraints | {
        "class_weight": CLASS_WEIGHT | one_of("balanced_subsample"),
        "voting": one_of("soft", "hard"),
    }


@generate_init(kw_only=True)
class ForestRegressor(BaggedRegressor, BaseForest):
    criterion: str = "squared_error"
    max_features: float | str | None = 1.0
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    category_penalty: float = 1.0

    _tree_type = DecisionTreeRegressor


@with_shared_parameters(SHARED_PARAMETERS)
@generate_init(kw_only=True)
class RandomForestClassifier(ForestClassifier):
    """A random forest of exact classification trees.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
    voting : {"soft", "hard"}, default="soft"
        Average the trees' probabilities, or count their votes.
    oblique : bool or int, default=False
        Also try this many random linear combinations of two to four numeric columns at each
        node; True means the square root of their number, and at least three.
    {shared}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treefast import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[5, 3, 1, 0]]).tolist()
    [0]
    """

    oblique: bool | int = False


@with_shared_parameters(SHARED_PARAMETERS)
@generate_init(kw_only=True)
class RandomForestRegressor(ForestRegressor):
    """A random forest of exact regression trees.

    Parameters
    ----------
    oblique : bool or int, default=False
        Also try this many random linear combinations of two to four numeric columns at each
        node; True means the square root of their number, and at least three.
    {shared}

    Examples
    --------
    >>> from treefast import RandomForestRegressor
    >>> X = [["small"], ["large"]] * 20
    >>> RandomForestRegressor(random_state=0).fit(X, [1, 5] * 20).predict([["large"]]).tolist()
    [5.0]
    """

    oblique: bool | int = False


@with_shared_parameters(SHARED_PARAMETERS)
@generate_init(kw_only=True)
class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomized classification trees: one random split for each drawn feature.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
    voting : {"soft", "hard"}, default="soft"
        Average the trees' probabilities, or count their votes.
    {shared}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treefast import ExtraTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict([[5, 3, 1, 0]]).tolist()
    [0]
    """

    bootstrap: bool = False

    _tree_type = ExtraTreeClassifier


@with_shared_parameters(SHARED_PARAMETERS)
@generate_init(kw_only=True)
class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomized regression trees: one random split for each drawn feature.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> from treefast import ExtraTreesRegressor
    >>> X = [["small"], ["large"]] * 20
    >>> ExtraTreesRegressor(random_state=0).fit(X, [1, 5] * 20).predict([["large"]]).tolist()
    [5.0]
    """

    bootstrap: bool = False

    _tree_type = ExtraTreeRegressor
