"""Extremely randomized trees: CART with random splits by default."""

from treefast._param_validation import generate_init
from treefast.tree.cart import DecisionTreeClassifier, DecisionTreeRegressor


@generate_init(kw_only=True, insert_before={"criterion": "splitter", "class_weight": "ccp_alpha"})
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A classification tree that takes the best of one random split for each drawn feature.

    It is the base estimator of `ExtraTreesClassifier`. Its other parameters and its attributes are
    those of `DecisionTreeClassifier`.

    Parameters
    ----------
    splitter : {"random", "best"}, default="random"
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"

    Examples
    --------
    >>> from treefast import ExtraTreeClassifier
    >>> model = ExtraTreeClassifier(random_state=0).fit([["red"], ["blue"]], ["warm", "cool"])
    >>> model.predict([["red"]]).tolist()
    ['warm']
    """

    splitter: str = "random"
    max_features: float | str | None = "sqrt"


@generate_init(
    kw_only=True, insert_before={"criterion": "splitter", "min_impurity_decrease": "max_leaf_nodes"}
)
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A regression tree that takes the best of one random split for each drawn feature.

    It is the base estimator of `ExtraTreesRegressor`. Its other parameters and its attributes are
    those of `DecisionTreeRegressor`.

    Parameters
    ----------
    splitter : {"random", "best"}, default="random"
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0

    Examples
    --------
    >>> from treefast import ExtraTreeRegressor
    >>> ExtraTreeRegressor(random_state=0).fit([[1], [2]], [10, 20]).predict([[2]]).tolist()
    [20.0]
    """

    splitter: str = "random"
    max_features: float | str | None = 1.0
