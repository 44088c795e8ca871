"""Reads interaction constraints."""

from collections.abc import Collection
from typing import Any

from treefast._param_validation import NONE, Constraint, ParameterError, is_integer, one_of
from treefast.data import Schema

MAX_PATH_FEATURES = {"no_interactions": 1, "pairwise": 2}


def _is_collection(value: Any) -> bool:
    is_single = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Collection) and not is_single


INTERACTIONS = (
    NONE
    | one_of(*MAX_PATH_FEATURES)
    | Constraint(
        "a list of sets of columns",
        lambda groups: _is_collection(groups) and all(map(_is_collection, groups)),
    )
)


def read_interactions(interaction_cst: Any, schema: Schema) -> int | list[list[int]] | None:
    """Return the `interactions` of `TreeParams`. Unlisted features form one more group."""
    if interaction_cst is None:
        return None
    if isinstance(interaction_cst, str):
        return MAX_PATH_FEATURES[interaction_cst]
    index_by_name = {feature.name: index for index, feature in enumerate(schema.features)}

    def get_feature_index(column: Any) -> int:
        feature_index: Any = index_by_name.get(column) if isinstance(column, str) else column
        if not (is_integer(feature_index) and 0 <= feature_index < schema.n_features):
            raise ParameterError(
                "interaction_cst must hold names of columns, or positions in "
                f"[0, {schema.n_features - 1}]. Got {column!r}."
            )
        return int(feature_index)

    groups = [set(map(get_feature_index, group)) for group in interaction_cst]
    return [sorted(group) for group in [*groups, set(range(schema.n_features)).difference(*groups)]]
