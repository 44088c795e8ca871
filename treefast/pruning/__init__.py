"""Pruning methods. Pass one, or its short name, as `pruning=` or to `model.prune`.

>>> from sklearn.datasets import load_iris
>>> from treefast import DecisionTreeClassifier
>>> X, y = load_iris(return_X_y=True)
>>> model = DecisionTreeClassifier().fit(X, y)
>>> model.get_n_leaves(), model.prune(CostComplexity(cp=0.1)).get_n_leaves()
(9, 3)
"""

from treefast.pruning.cost_complexity import CostComplexity
from treefast.pruning.entropy_loss import EntropyLoss
from treefast.pruning.error_based import ErrorBased
from treefast.pruning.mdl import MDL
from treefast.pruning.pessimistic import Pessimistic
from treefast.pruning.reduced_error import ReducedError
from treefast.pruning.table import PruningTable

__all__ = [
    "MDL",
    "CostComplexity",
    "EntropyLoss",
    "ErrorBased",
    "Pessimistic",
    "PruningTable",
    "ReducedError",
]
