"""Single decision trees."""

from importlib import import_module
from typing import Any

from treefast.tree.cart import DecisionTreeClassifier, DecisionTreeRegressor
from treefast.tree.extra import ExtraTreeClassifier, ExtraTreeRegressor
from treefast.tree.multiway import C45Classifier, ID3Classifier

__all__ = [
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ID3Classifier",
    "export_graphviz",
    "export_text",
    "plot_tree",
]


def __getattr__(name: str) -> Any:
    """The exporters are here in scikit-learn. They import this package, so it imports them late."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("treefast.export"), name)
