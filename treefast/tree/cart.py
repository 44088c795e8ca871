"""CART: binary trees for classification and regression."""

from typing import Any, ClassVar

from sklearn.utils import Bunch

from treefast._engine.growth.tree_params import ExactParams
from treefast._param_validation import (
    CLASS_WEIGHT,
    MIN_SAMPLES_LEAF,
    MIN_SAMPLES_SPLIT,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    fraction,
    generate_init,
    integer,
    number,
    one_of,
    with_shared_parameters,
)
from treefast.data.training_set import TrainingSet
from treefast.pruning.cost_complexity import compute_impurity_path
from treefast.tree.base import BaseTree, TreeClassifier, TreeRegressor
from treefast.tree.parameter_resolution import (
    count_drawn_features,
    resolve_max_features,
    resolve_monotonic_cst,
    resolve_row_count,
)
from treefast.tree.seeds import draw_tree_seed
from treefast.tree.shared import SharedTrainingSet

IMPURITY_OF_CRITERION = {
    "log_loss": "entropy",
    "gain_ratio": "entropy",
    "friedman_mse": "squared_error",
}

SHARED_PARAMETERS = """\
    splitter : {"best", "random"}, default="best"
        Try every split of each feature, or one at random.
    max_depth : int, optional
    min_samples_split : int or float, default=2
        The minimum number of rows to split a node; a float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of rows in each child; a float is a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of the total weight in each child.
    max_features : int, float or {"sqrt", "log2"}, optional
        How many features to draw at each node. More are drawn if none of them can be split.
    random_state : int or RandomState, optional
        Seeds `max_features` and the random splitter. Nothing else is random: ties go to the
        first column and the lowest threshold.
    max_leaf_nodes : int, optional
        Grow best first, up to this many leaves.
    min_impurity_decrease : float, default=0.0
        The minimum impurity decrease of a split, weighted by the node's fraction of the weight.
    ccp_alpha : float, default=0.0
        Prune by cost-complexity on impurity, as scikit-learn does, before any other `pruning`.
    monotonic_cst : array-like or dict of {-1, 0, 1}, optional
        The direction in which the prediction (for two classes, the probability of the second)
        may move with each feature, by position or by name.
    categorical_features : "from_dtype", array-like of bool, int or str, or None
        Which columns are categories. By default, those that hold text or have a category type.
    categorical_split : {"subset", "one_vs_rest"}, default="subset"
        Partition a feature's categories into any two subsets, or one category against the rest.
    category_penalty : float, default=1.0
        How strongly the means of more than 12 categories are shrunk before a split is chosen,
        which keeps identifiers and rare categories from being memorized. 0 gives the exact search.
    min_impurity_split : float, default=0.0
        A node whose impurity is below this is a leaf.
    missing : {"learn", "surrogate", "fractional"}, default="learn"
        A row whose split feature is missing goes to a learned child, follows surrogate splits
        on other features, or goes to both children with fractional weights.
    max_surrogates : int, default=5
    pruning : pruning method or name, optional
        An object from `treefast.pruning`, or "cv", "cost_complexity", "error_based",
        "pessimistic", "reduced_error", "mdl" or "entropy_loss".
    n_jobs : int, optional
        Threads. By default, all usable cores on large inputs. It never changes the result.

    Attributes
    ----------
    tree_ : Tree
    pruning_table_ : PruningTable
        The subtrees that `CostComplexity` chose from, if that was the pruning.
    schema_ : Schema
        The columns seen at fit, with their categories.
    feature_importances_, n_features_in_, feature_names_in_, n_outputs_, max_features_,
    is_categorical_ : as in scikit-learn."""


@generate_init(kw_only=True)
class BaseCart(BaseTree):
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    random_state: Any = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    categorical_split: str = "subset"
    category_penalty: float = 1.0
    min_impurity_split: float = 0.0
    missing: str = "learn"
    max_surrogates: int = 5
    pruning: Any = None
    n_jobs: int | None = None

    _constraints: ClassVar = {
        "splitter": one_of("best", "random"),
        "max_depth": NONE | integer(1),
        "min_samples_split": MIN_SAMPLES_SPLIT,
        "min_samples_leaf": MIN_SAMPLES_LEAF,
        "min_weight_fraction_leaf": number(0, 0.5),
        "max_features": NONE | integer(1) | fraction() | one_of("sqrt", "log2"),
        "random_state": RANDOM_STATE,
        "max_leaf_nodes": NONE | integer(2),
        "min_impurity_decrease": number(0),
        "min_impurity_split": number(0),
        "ccp_alpha": number(0),
        "categorical_split": one_of("subset", "one_vs_rest"),
        "category_penalty": number(0),
        "missing": one_of("learn", "surrogate", "fractional"),
        "max_surrogates": integer(0),
        "n_jobs": N_JOBS,
    }

    @property
    def _impurity(self) -> str:
        return IMPURITY_OF_CRITERION.get(self.criterion) or self.criterion

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow a tree, and return each `ccp_alpha` at which it shrinks. The model is not changed.

        Returns
        -------
        Bunch
            `ccp_alphas`, which start at zero and strictly increase, and the `impurities` of the
            leaves of the subtree that each one gives.

        Examples
        --------
        >>> from treefast import DecisionTreeRegressor
        >>> X, y = [[1], [2], [3], [4]], [1, 3, 11, 13]
        >>> DecisionTreeRegressor().cost_complexity_pruning_path(X, y).ccp_alphas.tolist()
        [0.0, 0.5, 25.0]
        """
        alphas, impurities = compute_impurity_path(
            self._grow(self._read_training_set(X, y, sample_weight))
        )
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _get_data_attributes(self, data: TrainingSet) -> dict[str, Any]:
        max_features = resolve_max_features(self.max_features, data.schema.n_features)
        return super()._get_data_attributes(data) | {"max_features_": max_features}

    def _resolve_size_limits(self, data: TrainingSet) -> dict[str, Any]:
        """Return the `ExactParams` arguments that limit the tree's size and the features drawn."""
        return {
            "max_depth": self.max_depth,
            "max_leaves": self.max_leaf_nodes,
            "max_features": count_drawn_features(self.max_features, data),
            "min_split_rows": resolve_row_count(self.min_samples_split, data),
            "min_leaf_rows": resolve_row_count(self.min_samples_leaf, data),
            "min_weight_fraction_leaf": self.min_weight_fraction_leaf,
            "min_impurity": self.min_impurity_split,
            "min_decrease": self.min_impurity_decrease,
        }

    def _resolve_params(self, data: TrainingSet) -> dict[str, Any]:
        return self._resolve_size_limits(data) | {
            "missing": self.missing,
            "grouping": self.categorical_split,
            "category_penalty": self.category_penalty,
            "selection": "gain_ratio" if self.criterion == "gain_ratio" else "gain",
            "is_random": self.splitter == "random",
            "max_surrogates": self.max_surrogates,
            "needs_gain": self.missing == "surrogate",
            "monotonic_cst": resolve_monotonic_cst(self.monotonic_cst, data),
        }

    def _make_tree_params(self, data: TrainingSet) -> ExactParams:
        resolved = data.resolved_params if isinstance(data, SharedTrainingSet) else None
        return ExactParams(**(resolved or self._resolve_params(data)), **data.extra_params)

    def _draw_seed(self, params: ExactParams, data: TrainingSet) -> int:
        if not params.is_random and params.max_features >= data.schema.n_features:
            return 0  # Do not advance the random state.
        return draw_tree_seed(self.random_state)


@with_shared_parameters(SHARED_PARAMETERS)
@generate_init(kw_only=True, insert_before={"criterion": "splitter", "class_weight": "ccp_alpha"})
class DecisionTreeClassifier(BaseCart, TreeClassifier):
    """A binary classification tree, found by exact search.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        "log_loss" is "entropy". "gain_ratio" finds each feature's best split by entropy, and
        then takes the one with the highest gain over split information.
    class_weight : dict, list of dicts or "balanced", optional
        Multiplies the sample weights.
    cost_matrix : array-like of shape (n_classes, n_classes), optional
        The cost of predicting the column's class for the row's, in the order of `classes_`.
        Leaves predict the class of minimum expected cost, and pruning on error uses these costs.
    {shared}
    classes_, n_classes_ : as in scikit-learn.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier
    >>> X = [["red", 1.0], ["blue", None], ["green", 3.0], ["blue", 4.0]]
    >>> model = DecisionTreeClassifier().fit(X, ["warm", "cool", "cool", "cool"])
    >>> model.predict([["red", 2.5]]).tolist()
    ['warm']
    """

    criterion: str = "gini"
    class_weight: Any = None
    cost_matrix: Any = None

    _constraints: ClassVar = BaseCart._constraints | {
        "criterion": one_of("gini", "entropy", "log_loss", "gain_ratio"),
        "class_weight": CLASS_WEIGHT,
    }


@with_shared_parameters(SHARED_PARAMETERS)
@generate_init(kw_only=True, insert_before={"criterion": "splitter"})
class DecisionTreeRegressor(BaseCart, TreeRegressor):
    """A binary regression tree, found by exact search.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        Leaves predict the median under "absolute_error", and otherwise the mean. "friedman_mse"
        is "squared_error".
    {shared}

    Examples
    --------
    >>> from treefast import DecisionTreeRegressor
    >>> model = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3], [4]], [1, 2, 10, 11])
    >>> model.predict([[0], [9]]).tolist()
    [1.5, 10.5]
    """

    criterion: str = "squared_error"

    _constraints: ClassVar = BaseCart._constraints | {
        "criterion": one_of("squared_error", "friedman_mse", "absolute_error", "poisson"),
    }
