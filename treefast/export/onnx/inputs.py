"""Declares a graph's inputs, and encodes them as the engine's feature values."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from treefast.data import Feature, Schema
from treefast.data.datetimes import TICKS_PER_SECOND
from treefast.data.text import MISSING_MARKERS
from treefast.exceptions import UnsupportedModelError
from treefast.export.input_encoding import (
    ColumnEncoding,
    check_distinct,
    check_unicode,
    plan_encoding,
)
from treefast.export.onnx.graph import GraphBuilder

MISSING_PATTERN = rf"\s*(None|(?i:{'|'.join(map(re.escape, sorted(MISSING_MARKERS)))}))\s*"


def select_integer_type(values: Sequence[int], description: str) -> type:
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= min(values) and max(values) <= np.iinfo(dtype).max:
            return dtype
    raise UnsupportedModelError(f"ONNX has no integer type that holds {description}.")


def _get_input_type(encoding: ColumnEncoding) -> type:
    source = encoding.source
    if encoding.is_text:
        return object
    if source.kind in ("datetime", "duration"):
        return np.int64
    if source.is_categorical or source.origin:
        return select_integer_type(
            list(encoding.keys or [source.origin]), f"the column {source.name!r}"
        )
    return np.float64


class InputEncoder:
    """One input per DataFrame column, or a single `X`, which is text if the column types differ."""

    def __init__(self, graph: GraphBuilder, schema: Schema, time_unit: str) -> None:
        self._graph, self._ticks_per_second = graph, TICKS_PER_SECOND.get(time_unit, 1)
        self._encodings = list(map(plan_encoding, schema.features))
        self._types = list(map(_get_input_type, self._encodings))
        self._names = [feature.name for feature in schema.features]
        self._is_frame = self._names == list(map(str, schema.labels or ()))
        # A categorical feature without categories is never read, so it does not affect X's type.
        types = {_get_input_type(each) for each in self._encodings if each.keys != {}} or {
            np.float64
        }
        self._is_mixed = len(types) > 1
        if not self._is_frame:
            graph.add_input("X", object if self._is_mixed else types.pop(), schema.n_features)
            return
        check_distinct(self._names, "ONNX")
        if "" in self._names:
            raise UnsupportedModelError("ONNX cannot have an input named ''.")
        for name, dtype in zip(self._names, self._types, strict=True):
            graph.add_input(check_unicode(name), dtype, 1)

    def read(self, features: np.ndarray) -> tuple[str, int, np.ndarray]:
        """Return a feature matrix with NaN where missing, its width, and the features' columns."""
        is_numeric = all(each.keys is None for each in self._encodings)
        if not self._is_frame and is_numeric and set(self._types) == {np.float64}:
            return "X", len(self._encodings), features
        used, indices = np.unique(features, return_inverse=True)
        return (
            self._graph.apply("Concat", *map(self._encode_column, used.tolist()), axis=1),
            len(used),
            indices,
        )

    def _encode_column(self, index: int) -> str:
        graph, dtype, (source, keys) = self._graph, self._types[index], self._encodings[index]
        column = self._names[index] if self._is_frame else graph.gather_columns("X", [index])
        if not self._is_frame and self._is_mixed and dtype is not object:
            column = self._parse_numbers(column, source, dtype)
        if dtype in (np.int64, np.uint64) and not source.is_categorical:
            column, dtype = self._convert_integers(column, source, dtype), np.float64
        return column if keys is None else self._look_up_codes(column, keys, dtype)

    def _parse_numbers(self, column: str, feature: Feature, dtype: Any) -> str:
        """Convert a column of a mixed `X`, as `X.astype(str)` formats it, to `dtype`."""
        if feature.kind in ("datetime", "duration"):  # Cast would read "2024-02-29" as 2024.
            raise UnsupportedModelError(
                f"ONNX cannot parse the {feature.kind} column {feature.name!r} from the text of a "
                "mixed array. Fit on a DataFrame, which gives each column its own input."
            )
        graph = self._graph
        missing = "nan" if dtype is np.float64 else str(np.iinfo(dtype).min)
        for pattern, text in (MISSING_PATTERN, missing), ("(?i)true", "1"), ("(?i)false", "0"):
            matches = graph.apply("RegexFullMatch", column, pattern=pattern)
            column = graph.apply("Where", matches, np.array([text], object), column)
        return graph.cast(column, dtype)

    def _convert_integers(self, column: str, feature: Feature, dtype: Any) -> str:
        """Convert integers to float64 as `fit` does. The minimum integer is missing, like NaT."""
        graph, is_time = self._graph, feature.kind != "number"
        unit = self._ticks_per_second if is_time else 2**32
        low = graph.apply("Mod", column, dtype(unit))
        high = graph.apply("Sub", column, low)
        low = graph.cast(low, float)
        if is_time:
            seconds = graph.apply("Sub", graph.apply("Div", high, unit), feature.origin)
            high, low = graph.cast(seconds, float), graph.apply("Div", low, float(unit))
        else:
            origin_low = feature.origin % unit
            high = graph.apply("Sub", graph.cast(high, float), float(feature.origin - origin_low))
            low = graph.apply("Sub", low, float(origin_low))
        is_missing = graph.apply("Equal", graph.cast(column, np.int64), np.iinfo(dtype).min)
        return graph.apply("Where", is_missing, np.nan, graph.apply("Add", high, low))

    def _look_up_codes(self, column: str, keys: dict[Any, int], dtype: Any) -> str:
        graph = self._graph
        if not keys:
            return graph.apply("Expand", np.nan, graph.apply("Shape", column))
        table = np.array(list(map(check_unicode, keys) if dtype is object else keys), dtype)
        if dtype is np.uint64:
            column, table = graph.cast(column, np.int64), table.view(np.int64)
        codes = graph.apply(
            "LabelEncoder",
            column,
            keys_tensor=table,
            values_tensor=np.array(list(keys.values()), np.int64),
            default_tensor=np.array([-1], np.int64),
        )
        return graph.apply("Where", graph.apply("Less", codes, 0), np.nan, graph.cast(codes, float))
