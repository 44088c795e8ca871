"""Checks that the components of a loaded model, each valid by itself, are consistent."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from treefast._engine.model.sparse_values import SparseValues
from treefast._tree import Tree
from treefast.data import Schema
from treefast.data.training_set import list_classes
from treefast.ensemble.bags import Bag, RowSample
from treefast.ensemble.base import BaseBagged
from treefast.ensemble.boosting.stages import Stages
from treefast.ensemble.boosting.start import Constant
from treefast.ensemble.foreign import ConstantMember
from treefast.ensemble.forest import BaseTreeEnsemble
from treefast.inspection.decision_list import DecisionList, Operator
from treefast.persistence.allocation_limit import AllocationLimit, require, require_equal
from treefast.pruning.table import PruningTable
from treefast.tree.base import BaseTree
from treefast.tree.compact import CompactTree

# The number of classes that each link requires, where 0 means regression.
CLASS_COUNT_BY_LINK = {"identity": 0, "log": 0, "sorted": 0, "logit": 2, "half_logit": 2}
RESERVED_CATEGORY_COUNT = 256  # The memory reserved per node covers a lookup table of this size.
PRUNING_COLUMNS = {"alpha", "cp", "n_leaves", "train_error", "chosen"}


def _get_value_shape(model: Any) -> tuple[int, int]:
    classes = list_classes(model)
    return model.n_outputs_, 1 if classes is None else max(map(len, classes))


def _count_classes(model: Any) -> list[int]:
    return list(map(len, list_classes(model) or ()))


def _check_category_codes(features: np.ndarray, max_codes: np.ndarray, schema: Schema) -> None:
    is_out_of_range = max_codes >= schema.n_categories[features]
    if is_out_of_range.any():  # A multiway split treats False and True as categories.
        kinds = {schema.features[index].kind for index in np.unique(features[is_out_of_range])}
        is_known = kinds == {"boolean"} and max_codes[is_out_of_range].max() < 2
        require(
            is_known,
            f"a tree splits on the unknown category code {max_codes[is_out_of_range].max()}",
        )


def _check_splits(tree: Tree, schema: Schema, limit: AllocationLimit) -> None:
    require_equal("tree_.n_features", tree.n_features, schema.n_features)
    if len(tree.branches) == 0:
        return
    for splits in (tree.nodes, tree.surrogates)[: 1 + bool(len(tree.surrogates))]:
        indices = np.flatnonzero(splits["n_branches"] > 0)
        last_branches = splits["first_branch"][indices] + splits["n_branches"][indices] - 1
        max_codes = tree.branches["level"][last_branches]  # A split's categories are sorted.
        _check_category_codes(splits["feature"][indices], max_codes, schema)
        if splits is tree.nodes:  # The predictor may build a lookup table for each split.
            limit.reserve_bytes(
                int(np.minimum(max_codes, 32 + 4.0 * splits["n_rows"][indices].clip(0)).sum())
            )


def _check_compact_splits(tree: CompactTree, schema: Schema, limit: AllocationLimit) -> None:
    require_equal("tree_.n_features", tree.outline.n_features, schema.n_features)
    max_codes = tree.check()
    if "branches" not in tree.outline.pools:
        return
    if max_codes.max() < RESERVED_CATEGORY_COUNT:
        _check_category_codes(np.arange(len(max_codes)), max_codes, schema)
    else:
        _check_splits(tree.build_structure(), schema, limit)


def check_tree(model: Any, limit: AllocationLimit) -> None:
    tree = vars(model)["tree_"]
    if isinstance(tree, CompactTree):
        model.compact_tree_ = vars(model).pop("tree_")
        values = tree.values
        _check_compact_splits(tree, model.schema_, limit)
    else:
        values = tree.value
        _check_splits(tree, model.schema_, limit)
    require_equal("tree_.value.shape[1:]", values.shape[1:], _get_value_shape(model))
    if model.n_outputs_ > 1:
        for output, n_classes in enumerate(_count_classes(model)):
            _check_probabilities(tree, output, n_classes)
    if (costs := vars(model).get("cost_matrix_")) is not None:
        require_equal("cost_matrix_.shape", costs.shape, values.shape[2:] * 2)
        require(model.n_outputs_ == 1 and np.isfinite(costs).all(), "cost_matrix_ is invalid")


def _check_probabilities(tree: Tree | CompactTree, output: int, n_classes: int) -> None:
    """An output with fewer classes than another must have zeros in its padding."""
    parts = [tree.value] if isinstance(tree, Tree) else [tree.values, tree.inner_values]
    for values in parts:
        if isinstance(values, SparseValues):
            outputs, classes = np.divmod(values.columns, values.shape[2])
            is_valid = (values.nonzeros >= 0).all() and (
                classes[outputs == output] < n_classes
            ).all()
        else:
            is_valid = values is None or (
                (values[:, output] >= 0).all() and not values[:, output, n_classes:].any()
            )
        require(is_valid, f"tree_.value is invalid for the {n_classes} classes of output {output}")


def check_pruning_table(table: PruningTable, limit: AllocationLimit) -> None:
    require(table.keys() >= PRUNING_COLUMNS, "pruning_table_ lacks a required column")
    for name, column in table.items():
        is_numeric = type(name) is str and column.dtype.kind in "bif"
        require(is_numeric and column.shape == (len(table.chosen),), "pruning_table_ is invalid")
    require(table.chosen.dtype == bool and table.chosen.sum() == 1, "chosen must mark one row")


def check_bag(bag: Bag, limit: AllocationLimit) -> None:
    n_eligible = bag.n_rows
    if bag.eligible is not None:
        require_equal("len(bag_.eligible)", len(bag.eligible), (bag.n_rows + 7) // 8)
        n_eligible = int(np.count_nonzero(np.unpackbits(bag.eligible, count=bag.n_rows)))
    minimum = 1 if bag.with_replacement else bag.n_draws
    require(n_eligible >= minimum, f"bag_ needs {minimum} eligible rows, got {n_eligible}")


def _check_nested_estimator(estimator: Any, model: Any, n_features: int) -> None:
    """Check an estimator whose public methods `model` calls with `n_features` columns."""
    task = ClassifierMixin if isinstance(model, ClassifierMixin) else RegressorMixin
    name = type(estimator).__name__
    is_valid = isinstance(estimator, task) and "schema_" in vars(estimator)
    require(is_valid, f"{name} must be a fitted {task.__name__}")
    require_equal(f"{name}.n_features_in_", estimator.n_features_in_, n_features)
    require_equal(f"{name}.n_outputs_", estimator.n_outputs_, model.n_outputs_)
    for classes, known_classes in zip(
        list_classes(estimator) or (), list_classes(model) or (), strict=True
    ):
        require(
            set(classes.tolist()) <= set(known_classes.tolist()), f"{name} has an unknown class"
        )


def _check_members(model: Any) -> None:
    schema, are_trees = model.schema_, isinstance(model.estimator_, BaseTree)
    require(are_trees or not isinstance(model, BaseTreeEnsemble), "estimator_ must be a tree")
    targets = model.n_outputs_, _count_classes(model)
    for member in model.estimators_:
        features = getattr(vars(member).get("bag_"), "features", None)
        if features is not None:
            is_valid = 0 <= features.min() <= features.max() < schema.n_features
            require(is_valid, f"bag_.features must be in [0, {schema.n_features})")
        if are_trees:
            is_valid = isinstance(member, BaseTree) and "schema_" in vars(member)
            require(is_valid, "estimators_ must contain fitted trees")
            is_valid = member.schema_ is schema or member.schema_.features == schema.features
            require(is_valid, "a tree's schema_ differs from its ensemble's")
            member_targets = member.n_outputs_, _count_classes(member)
            require_equal("a tree's output and class counts", member_targets, targets)
        elif isinstance(member, ConstantMember):
            require_equal("ConstantMember.target.size", member.target.size, model.n_outputs_)
        else:
            _check_nested_estimator(
                member, model, schema.n_features if features is None else len(features)
            )


def check_bagged(model: Any, limit: AllocationLimit, bag_type: type = Bag) -> None:
    _check_members(model)
    bags = [vars(member).get("bag_") for member in model.estimators_]
    require(all(isinstance(bag, bag_type) for bag in bags), "an estimator lacks bag_")


def check_isolation_forest(model: Any, limit: AllocationLimit) -> None:
    check_bagged(model, limit, RowSample)
    require_equal("n_outputs_", model.n_outputs_, 1)
    is_valid = 0 <= model.expected_path_length_ < np.inf and np.isfinite(model.offset_)
    require(is_valid, "expected_path_length_ or offset_ is invalid")


def check_adaboost(model: Any, limit: AllocationLimit) -> None:
    _check_members(model)
    weights, n_members = model.estimator_weights_, len(model.estimators_)
    require_equal("n_outputs_", model.n_outputs_, 1)
    require_equal("len(estimator_errors_)", len(model.estimator_errors_), len(weights))
    is_valid = len(weights) >= n_members and np.isfinite(weights).all() and weights.min() >= 0
    require(is_valid and weights[:n_members].any(), "estimator_weights_ is invalid")
    if isinstance(model, ClassifierMixin):
        require_equal("len(has_weight_)", len(model.has_weight_), len(model.classes_))
        require(model.has_weight_.any(), "has_weight_ must contain True")


def check_stages(stages: Stages, limit: AllocationLimit) -> None:
    require_equal("len(stages_.trees)", len(stages.trees), len(stages.rates) * stages.n_outputs)
    require(np.isfinite([*stages.baseline, *stages.rates]).all(), "stages_ must be finite")
    for tree in stages.trees:
        require_equal("a boosted tree's value.shape[1:]", tree.value.shape[1:], (1, 1))
        require_equal("a boosted tree's missing", tree.missing, "learn")


def _check_tree_parameters(model: Any) -> None:
    expected_keys = {"first_round", *model._tree_parameter_names}
    for entry in model.tree_parameters_:
        is_valid = entry.keys() == expected_keys and type(entry["first_round"]) is int
        require(is_valid, "an entry of tree_parameters_ has invalid keys or first_round")
    require(model.tree_parameters_[0]["first_round"] == 0, "tree_parameters_ must start at round 0")


def check_boosted_model(model: Any, limit: AllocationLimit) -> None:
    stages, n_classes = model.stages_, sum(_count_classes(model))
    n_scores = {"softmax": n_classes, "sorted": stages.n_outputs}.get(stages.link, model.n_outputs_)
    is_valid = n_classes == CLASS_COUNT_BY_LINK.get(stages.link, n_classes) and n_scores > 0
    is_valid &= model.n_outputs_ == 1 or (
        model._supports_multiple_targets and stages.link in ("identity", "log")
    )
    is_valid &= stages.n_outputs == model.n_trees_per_iteration_ == n_scores
    require(is_valid, f"stages_ with link={stages.link!r} does not match {n_classes} classes")
    n_rounds = vars(model).get("n_iter_", vars(model).get("n_estimators_"))
    require_equal("the iteration count", {n_rounds}, {len(stages.rates)})
    _check_tree_parameters(model)
    for tree in stages.trees:
        _check_splits(tree, model.schema_, limit)


def check_booster(model: Any, limit: AllocationLimit) -> None:
    check_boosted_model(model, limit)
    stages, n_classes = model.stages_, sum(_count_classes(model))
    n_rounds, n_scores = len(stages.rates), stages.n_outputs
    require_equal("the iteration count", {model.best_iteration_}, {n_rounds})
    n_points, n_comparable = len(model.curves_.points), len(model.curves_.comparable)
    is_valid = n_points == n_comparable == 0 or 0 <= n_points - n_comparable <= n_rounds < n_points
    require(
        is_valid, f"curves_ has {n_points} points, {n_comparable} comparable, for {n_rounds} rounds"
    )
    init = vars(model).get("init_", "zero")
    if isinstance(init, Constant):
        is_valid = init.link == stages.link and len(init.scores) == n_scores
        is_valid &= n_classes == (0 if init.classes is None else len(init.classes))
        require(is_valid, f"init_ must have link={stages.link!r} and {n_scores} scores")
    elif init != "zero":
        _check_nested_estimator(init, model, model.n_features_in_)


def check_decision_list(rules: DecisionList, limit: AllocationLimit) -> None:
    n_tests = rules.n_tests.tolist()
    sizes = {len(rules.weights), len(rules.n_rows)}
    require_equal("the length of weights and n_rows", sizes, {len(n_tests)})
    require(n_tests[-1:] == [0] and min(n_tests) == 0, "n_tests must end in a default, 0")
    sizes = set(map(len, (rules.columns, rules.operators, rules.values)))
    require_equal("the number of conditions", sizes, {sum(n_tests)})
    is_known = set(rules.operators.tolist()) <= set(Operator)
    require(is_known and (rules.values < np.inf).all(), "operators or values are invalid")
    with np.errstate(over="ignore", invalid="ignore"):
        totals = rules.weights.sum(axis=1)
        is_valid = (rules.weights >= 0).all() and totals.all() and np.isfinite(totals.sum())
    require(is_valid, "weights must be >= 0, with a finite positive sum for each rule")


def check_ripper(model: Any, limit: AllocationLimit) -> None:
    rules, features = model.decision_list_, model.schema_.features
    require_equal("the rules' number of classes", [rules.weights.shape[1]], _count_classes(model))
    for column, operator, value in rules.list_conditions():
        require(
            0 <= column < len(features), f"columns must be in [0, {len(features)}), got {column}"
        )
        feature = features[column]
        if operator == Operator.EQUALS:
            is_category = value.is_integer() and 0 <= value < len(feature.levels)
            require(is_category, f"{feature.name!r} has no category with code {value}")
        elif operator in (Operator.LESS_EQUAL, Operator.GREATER):
            require(feature.kind != "category", f"the categories of {feature.name!r} have no order")


def check_selector(selector: Any, limit: AllocationLimit) -> None:
    require(isinstance(selector.estimator, BaseBagged), "estimator must be a bagged ensemble")
    schema = selector.estimator_.schema_
    columns = selector.importances_, selector.importances_std_, selector.support_
    sizes = {selector.n_features_in_, *map(len, columns)}
    require_equal("the selector's feature count", sizes, {schema.n_features})
    names = [] if schema.names is None else schema.names
    is_valid = np.array_equal(getattr(selector, "feature_names_in_", []), names)
    require(is_valid, "feature_names_in_ differs from that of estimator_")
