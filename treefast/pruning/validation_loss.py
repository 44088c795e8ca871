"""Each node's loss on validation rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from treefast._cost_matrix import select_class
from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._tree import Tree
from treefast.data.cross_validation import choose_validation_rows
from treefast.data.training_set import TrainingSet, get_weights
from treefast.pruning._validation_loss import sum_losses
from treefast.pruning.base import PruningContext, PruningMethod, PruningResult


def get_loss_unit(tree: Tree, context: PruningContext) -> float:
    """Return a typical loss. Dividing by it keeps squares of squared errors from overflowing."""
    if context.is_classification:
        return 1.0 if context.costs is None else context.costs.max()
    return tree.impurity[0] or 1.0


def compute_node_losses(
    tree: Tree, data: TrainingSet, context: PruningContext, unit: float
) -> np.ndarray:
    """Return each node's weighted sums of loss and squared loss, of shape (2, node_count)."""
    weights = get_weights(data)
    rows = np.flatnonzero(weights)
    predictions = (
        select_class(tree.value, context.costs)
        if context.is_classification
        else tree.value[:, :, 0]
    )
    return sum_losses(
        tree,
        FeatureMatrix(data.X),
        rows,
        data.y[rows].astype(np.float64),
        weights[rows],
        np.ascontiguousarray(predictions, np.float64),
        "misclassification" if context.is_classification else context.impurity,
        None if context.costs is None else np.ascontiguousarray(context.costs),
        unit,
    )


def grow_and_validate(
    method: PruningMethod,
    data: TrainingSet,
    context: PruningContext,
    fraction: float,
    random_state: Any,
) -> PruningResult:
    """Grow a tree without `fraction` of the rows, and prune it on those. One row serves as both."""
    training = validation = data
    if (mask := choose_validation_rows(data, context.groups, fraction, random_state)) is not None:
        training, validation = data.select_rows(~mask), data.select_rows(mask)
    return method._prune(context.grow(training), replace(context, data=validation))
