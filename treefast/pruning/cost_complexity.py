"""CART's cost-complexity pruning: a subtree chosen by a penalty or by validation error."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from treefast._param_validation import (
    NONE,
    RANDOM_STATE,
    ParameterError,
    fraction,
    generate_init,
    number,
    one_of,
)
from treefast._tree import Tree
from treefast.data.cross_validation import CV, generate_folds
from treefast.data.training_set import TrainingSet, get_weights
from treefast.pruning._subtree_costs import COST_TOLERANCE
from treefast.pruning.base import PruningContext, PruningMethod, PruningResult
from treefast.pruning.node_errors import compute_error_rates, compute_node_fractions
from treefast.pruning.table import PruningTable
from treefast.pruning.validation_loss import compute_node_losses, get_loss_unit, grow_and_validate
from treefast.pruning.weakest_links import PruningPath

DEFAULT_FOLDS = 10
SELECTORS = ("alpha", "cp", "cv", "validation_fraction")

# Validation rows, a pruning path, and the step of that path for each row of the pruning table.
type ValidationFold = tuple[TrainingSet, PruningPath, np.ndarray]


def compute_impurity_costs(tree: Tree) -> np.ndarray:
    return compute_node_fractions(tree) * tree.impurity


def compute_error_costs(tree: Tree, context: PruningContext) -> np.ndarray:
    if context.is_classification:
        return compute_node_fractions(tree) * compute_error_rates(tree, context.costs)
    return compute_impurity_costs(tree)


def prune_at_alpha(tree: Tree, alpha: float) -> Tree:
    """Prune on impurity as scikit-learn's `ccp_alpha` does, so that zero prunes nothing."""
    if alpha == 0:
        return tree
    path = PruningPath(tree, compute_impurity_costs(tree))
    return path.get_subtree(path.find_step(alpha))


def compute_impurity_path(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """Return the alphas at which `prune_at_alpha` changes the tree, and the leaves' impurity."""
    costs = compute_impurity_costs(tree)
    path = PruningPath(tree, costs)
    impurities = path.sum_over_leaves(costs)
    if len(impurities) == 1 < tree.node_count:  # All gains are 0, but alpha=0 keeps the splits.
        return np.array([0, np.finfo(float).tiny]), impurities.repeat(2)
    return path.alphas, impurities


@generate_init()
class CostComplexity(PruningMethod):
    """The smallest subtree that minimizes cost + alpha x leaves. It sets `pruning_table_`.

    Give at most one of `alpha`, `cp`, `cv` and `validation_fraction`. With none, `fit`
    cross-validates in 10 folds, and `model.prune` takes its rows as a validation set.

    Parameters
    ----------
    alpha : float, optional
        The penalty per leaf, with the cost per unit of weight as in scikit-learn.
    cp : float, optional
        The penalty per leaf as a fraction of the root's cost, as in rpart.
    cv : int, scikit-learn splitter or iterable of (train, test) indexes, optional
        Choose alpha by cross-validation, growing one tree for each fold. An int shuffles the
        rows, stratifies them by class and keeps each of `groups` in one fold. In `model.prune`,
        pass the training rows.
    rule : {"min", "1se"}, default="min"
        Take the minimum held-out error, or the smallest tree within one standard error of it.
    cost : {"error", "impurity"}, default="error"
        The cost of a leaf. "error" is misclassification or its `cost_matrix`; for
        regression both are the tree's criterion. Held-out rows always measure error.
    validation_fraction : float, optional
        Choose alpha on this fraction of the rows, which `fit` holds out. In `model.prune`, all
        the rows given are the held-out ones.
    random_state : int, RandomState or None, default=0
        Shuffles the rows for an int `cv` and for `validation_fraction`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treefast import DecisionTreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = DecisionTreeClassifier(pruning=CostComplexity(cv=10, rule="1se")).fit(X, y)
    >>> model.pruning_table_.n_leaves.tolist()
    [9, 7, 4, 3, 2, 1]
    >>> model.get_n_leaves()
    3
    """

    _constraints: ClassVar = {
        "alpha": NONE | number(0),
        "cp": NONE | number(0),
        "cv": CV,
        "rule": one_of("min", "1se"),
        "cost": one_of("error", "impurity"),
        "validation_fraction": NONE | fraction(open_ends="()"),
        "random_state": RANDOM_STATE,
    }
    _requires_classification = False

    alpha: float | None = None
    _: KW_ONLY
    cp: float | None = None
    cv: Any = None
    rule: str = "min"
    cost: str = "error"
    validation_fraction: float | None = None
    random_state: Any = 0

    def _list_selectors(self) -> list[str]:
        return [name for name in SELECTORS if getattr(self, name) is not None]

    def _check(self, context: PruningContext) -> None:
        super()._check(context)
        if len(given := self._list_selectors()) > 1:
            raise ParameterError(
                f"CostComplexity chooses its subtree in one way, but got {' and '.join(given)}."
            )

    def _grow_and_prune(self, data: TrainingSet, context: PruningContext) -> PruningResult:
        if self.validation_fraction is not None:
            return grow_and_validate(
                self, data, context, self.validation_fraction, self.random_state
            )
        cv = self.cv if self._list_selectors() else DEFAULT_FOLDS
        return self._choose_subtree(context.grow(data), context, cv)

    def _prune(self, tree: Tree, context: PruningContext) -> PruningResult:
        return self._choose_subtree(tree, context, self.cv)

    def _compute_leaf_costs(self, tree: Tree, context: PruningContext) -> np.ndarray:
        return (
            compute_error_costs(tree, context)
            if self.cost == "error"
            else compute_impurity_costs(tree)
        )

    def _choose_subtree(self, tree: Tree, context: PruningContext, cv: Any) -> PruningResult:
        costs = self._compute_leaf_costs(tree, context)
        path = PruningPath(tree, costs)
        steps = np.arange(len(path.alphas))
        table = PruningTable(
            alpha=path.alphas,
            cp=path.alphas / (costs[0] or 1),
            n_leaves=path.sum_over_leaves(np.ones(tree.node_count)).astype(np.intp),
            train_error=path.sum_over_leaves(
                costs if self.cost == "error" else compute_error_costs(tree, context)
            ),
        )
        if self.alpha is not None:
            step = path.find_step(self.alpha)
        elif self.cp is not None:
            step = path.find_step(float(self.cp) * float(costs[0]))
        else:
            folds: Iterable[ValidationFold]
            if cv is None:
                data = context.get_validation_set(self, ", or give it an alpha or a cp")
                name, folds = "validation_error", [(data, path, steps)]
            else:
                data = context.get_training_set(tree, self)
                name, folds = "cv_error", self._grow_folds(data, context, cv, path.alphas)
            errors, standard_errors = measure_errors(
                folds, data, context, get_loss_unit(tree, context)
            )
            table |= {name: errors, "standard_error": standard_errors}
            step = choose_step(errors, standard_errors, self.rule)
        table["chosen"] = steps == step
        return PruningResult(path.get_subtree(step), table)

    def _grow_folds(
        self, data: TrainingSet, context: PruningContext, cv: Any, alphas: np.ndarray
    ) -> Iterator[ValidationFold]:
        """Evaluate each subtree by the fold's tree at the geometric mean of its alpha interval."""
        mean_alphas = np.append(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:]), np.inf)
        labels = None if data.classes is None else data.y[:, 0]
        X, y, groups = context.split_arguments
        if X is None:  # A base estimator of an ensemble has only the encoded rows.
            X, y = data.y, data.y[:, 0]
        for counts in generate_folds(
            cv, get_weights(data), labels, context.groups, self.random_state, (X, y, groups)
        ):
            training, validation = map(data.select_rows, counts)
            if can_grow(training, context) and validation.n_active_rows:
                tree = context.grow(training)
                path = PruningPath(tree, self._compute_leaf_costs(tree, context))
                yield validation, path, path.find_steps(mean_alphas)


def can_grow(data: TrainingSet, context: PruningContext) -> bool:
    if context.impurity == "poisson":
        return bool(data.active_y.any())
    return data.n_active_rows > 0


def measure_errors(
    folds: Iterable[ValidationFold], data: TrainingSet, context: PruningContext, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each subtree's mean loss on the validation rows, and that mean's standard error."""
    sums: Any = 0
    weight, is_tested = 0.0, np.zeros(len(data.y), bool)
    for validation, path, steps in folds:
        losses = compute_node_losses(path.tree, validation, context, unit)
        sums += np.array([path.sum_over_leaves(each)[steps] for each in losses])
        weight += get_weights(validation).sum()
        is_tested |= get_weights(validation) > 0
    if weight == 0:
        raise ParameterError(
            "cv gave no fold with rows on both sides. A generator is used up by one fit: "
            "pass a list or a splitter."
        )
    mean, mean_square = sums / weight
    # A row that a repeated splitter tests several times counts once in the sample size.
    count = max(get_weights(data)[is_tested].sum(), np.count_nonzero(is_tested))
    return mean * unit, np.sqrt((mean_square - mean**2).clip(0) / count) * unit


def choose_step(errors: np.ndarray, standard_errors: np.ndarray, rule: str) -> int:
    """Return the last step, which is the smallest tree, whose error satisfies `rule`."""
    # Each error is a cumulative sum, so it includes the rounding error of the earlier ones.
    lower_bounds = errors - COST_TOLERANCE * np.maximum.accumulate(errors)
    best = int(np.flatnonzero(lower_bounds <= errors.min())[-1])
    if rule == "min":
        return best
    return int(np.flatnonzero(lower_bounds <= errors[best] + standard_errors[best])[-1])
