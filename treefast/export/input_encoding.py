"""Shared by SQL and ONNX: how each input column is encoded as the engine's feature values."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from treefast._tree import Tree
from treefast.data import Feature, Schema, read_features
from treefast.data.category_index import CategoryIndex
from treefast.data.column_readers import read_numpy_column
from treefast.data.columns import to_object_array
from treefast.data.feature_matrix import get_column
from treefast.data.numeric_columns import EXACT_INTEGER_LIMIT
from treefast.data.text import INTEGER
from treefast.ensemble.additive_model import AdditiveModel, TreeTerm
from treefast.exceptions import UnsupportedModelError
from treefast.tree.conditions import Condition, get_branch_conditions, get_surrogate_conditions

# The format in which `to_category` stores a time that datetime and timedelta cannot represent.
NANOSECONDS = re.compile(r"-?\d+ ns")


class ColumnEncoding(NamedTuple):
    """A column is read as `source`. For a categorical feature, `keys` maps that value to its code.

    A source of kind "category" is compared without conversion: its keys are text or huge integers.
    """

    source: Feature
    keys: dict[Any, int] | None = None

    @property
    def is_text(self) -> bool:
        return self.source.is_categorical and all(isinstance(key, str) for key in self.keys or ())


def plan_encoding(feature: Feature) -> ColumnEncoding:
    if not feature.is_categorical:
        return ColumnEncoding(feature)
    categories: list[Any] = list(feature.levels)
    types = set(map(type, categories))
    if times := [
        each for each in categories if isinstance(each, str) and NANOSECONDS.fullmatch(each)
    ]:
        raise UnsupportedModelError(
            f"The category {times[0]!r} of {feature.name!r} cannot be exported: it has the form "
            "of a time with nanoseconds, or outside the years 1 to 9999. Round such times to "
            "microseconds, fit them as a non-categorical feature, or rename the category."
        )
    if types <= {str} or (types == {int} and max(map(abs, categories)) > EXACT_INTEGER_LIMIT):
        return ColumnEncoding(feature, _index_categories(feature, categories))
    if types <= {bool, int, float} and all(float(category) == category for category in categories):
        source = Feature(feature.name, "boolean" if types == {bool} else "number")
        return ColumnEncoding(source, _index_categories(feature, list(map(float, categories))))
    if types in ({datetime}, {timedelta}):
        schema, X = read_features([[category] for category in categories], None)
        keys = {key: code for code, key in enumerate(get_column(X, 0).tolist())}
        if len(keys) == len(categories):
            return ColumnEncoding(replace(schema.features[0], name=feature.name), keys)
    type_names = " and ".join(sorted(each.__name__ for each in types))
    raise UnsupportedModelError(
        f"The categories of {feature.name!r} ({type_names}) fit no SQL or ONNX type. "
        "Convert them to text."
    )


def _index_categories(feature: Feature, keys: list[Any]) -> dict[Any, int]:
    """Map each category's key to its code, and each equivalent that `predict` accepts for it."""
    codes = {key: code for code, key in enumerate(keys)}
    if candidates := [each for key in keys for each in _list_variants(key) if each not in codes]:
        # The categories are included so that the batch is never reported as all unseen.
        column = read_numpy_column(to_object_array([*candidates, *feature.levels]))
        matches = CategoryIndex(feature).encode(column, is_training=False)[: len(candidates)]
        codes |= {
            key: int(code) for key, code in zip(candidates, matches, strict=True) if code >= 0
        }
    return codes


def _list_variants(key: Any) -> list[Any]:
    """Return other forms of a category: 0.1 as a float32, or "10" as "10.0", and the reverse."""
    if isinstance(key, float) and math.isfinite(key) and not key.is_integer():
        return [float(np.float32(key)), float(str(np.float32(key)))]
    if isinstance(key, str) and INTEGER.fullmatch(integer := key.removesuffix(".0")):
        return [integer, f"{integer}.0"]
    return []


class EncodedConditions:
    """Builds conditions on encoded values, in which a category is replaced by its code."""

    def __init__(self, schema: Schema) -> None:
        self._numeric_features = [Feature(each.name) for each in schema.features]
        self._coded_features = [
            Feature(each.name, "category", tuple(range(len(each.levels) or 2)))  # 2 for a boolean
            for each in schema.features
        ]

    def get_node_conditions(self, tree: Tree, node: int) -> list[Condition]:
        return get_branch_conditions(tree, node, self._select_features(tree.nodes[node]))

    def get_surrogate_conditions(self, tree: Tree, surrogate: np.void) -> list[Condition]:
        return get_surrogate_conditions(tree, surrogate, self._select_features(surrogate))

    def _select_features(self, split: np.void) -> list[Feature]:
        return self._coded_features if split["n_branches"] else self._numeric_features


def iter_axis_aligned_terms(model: AdditiveModel) -> Iterator[TreeTerm]:
    """Yield the model's terms, and raise if a tree has an oblique split."""
    for term in model.iter_terms():
        if len(term.tree.terms):
            raise UnsupportedModelError(
                "Oblique splits, which use a combination of columns, cannot be exported."
            )
        yield term


def check_distinct(names: Iterable[Any], system_name: str) -> None:
    """`names` must already be normalized as the target system compares them."""
    for name, count in Counter(names).items():
        if count > 1:
            raise UnsupportedModelError(
                f"{system_name} cannot distinguish two columns named {name!r}."
            )


def check_unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UnsupportedModelError(f"{text!r} cannot be written as UTF-8.") from None
    return text
