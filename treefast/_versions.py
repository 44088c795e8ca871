"""The version of stored models, and the migrations that `load` and pickle apply to older ones."""

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator

VERSION = 5
PICKLE_VERSION_KEY = "_treefast_format"

type Fields = dict[str, Any]

CART_NAMES = "DecisionTreeClassifier", "DecisionTreeRegressor"
TREE_ENSEMBLE_PREFIXES = "RandomForest", "ExtraTrees", "Bagging", "AdaBoost"
# The parameters that format 1 passed on to the trees in `estimators_`.
BOOSTER_TREE_PARAMETERS = {
    "HistGradientBoosting": ("max_depth", "max_leaf_nodes"),
    "GradientBoosting": (
        *("max_depth", "max_leaf_nodes", "min_samples_split", "min_samples_leaf"),
        *("min_weight_fraction_leaf", "min_impurity_decrease", "max_features", "ccp_alpha"),
    ),
}


def _get_record_name(value: object) -> str:
    """Return the name of the treefast class that `value` is an instance of, or an empty string."""
    classes = (cls for cls in type(value).__mro__ if cls.__module__.startswith("treefast."))
    return next((cls.__name__ for cls in classes), "")


def _migrate_to_format_2(name: str, fields: Fields) -> tuple[str, Fields]:
    if name in CART_NAMES:
        fields["category_penalty"] = 0.0
    elif name.startswith(TREE_ENSEMBLE_PREFIXES):
        # In format 1, the ensemble's category_penalty alone applied to its trees.
        fitted_trees = [fields.get("estimator_"), *fields.get("estimators_", ())]
        penalties = [(tree, fields["category_penalty"]) for tree in fitted_trees]
        for tree, penalty in [(fields.get("estimator"), 1.0), *penalties]:
            if tree is not None and _get_record_name(tree) in CART_NAMES:
                tree.category_penalty = penalty
    for prefix, parameter_names in BOOSTER_TREE_PARAMETERS.items():
        if name.startswith(prefix) and "stages_" in fields:
            fields["best_iteration_"] = len(fields["stages_"].rates)
            parameters = {parameter: fields[parameter] for parameter in parameter_names}
            fields["tree_parameters_"] = [{"first_round": 0, **parameters}]
    return name, fields


def _migrate_to_format_4(name: str, fields: Fields) -> tuple[str, Fields]:
    if name.startswith(tuple(BOOSTER_TREE_PARAMETERS)):
        fields |= {"l1_regularization": 0.0, "min_split_gain": 0.0}
        fields["min_child_weight"] = None if name.startswith("Hist") else 0.0
        if name.endswith("Regressor"):
            fields["tweedie_power"] = 1.5
        if "stages_" in fields:
            fields["requires_offset_"] = False
    return name, fields


# Step k takes the name and fields of a record of format k, and returns those of format k + 1.
# The objects in the fields are already migrated.
MIGRATIONS: dict[int, Callable[[str, Fields], tuple[str, Fields]]] = {
    1: _migrate_to_format_2,
    2: lambda name, fields: (name, fields),  # Format 3 only adds sparse leaf values.
    3: _migrate_to_format_4,
    4: lambda name, fields: (name, fields),  # Format 5 only adds 64-bit row counts.
}


def migrate_record(version: int, name: str, fields: Fields) -> tuple[str, Fields]:
    for step in range(version, VERSION):
        name, fields = MIGRATIONS[step](name, fields)
    return name, fields


class VersionedEstimator(BaseEstimator):
    """Records `VERSION` in its pickles, and migrates older ones. Format 1 recorded none."""

    def __getstate__(self) -> Fields:
        return super().__getstate__() | {PICKLE_VERSION_KEY: VERSION}

    def __setstate__(self, state: Fields) -> None:
        fields = dict(state)
        version = fields.pop(PICKLE_VERSION_KEY, 1)
        if version > VERSION:
            raise ValueError(
                f"The pickle has format {version}, but this release reads formats up to "
                f"{VERSION}. Upgrade treefast."
            )
        super().__setstate__(migrate_record(version, _get_record_name(self), fields)[1])
