"""The features that a model was fitted on, and the encoding of new data to match them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
from treefast.data.category_index import CategoryIndex
from treefast.data.column_readers import get_text
from treefast.data.columns import (
    CONTENT_OF_KIND,
    CategoricalColumn,
    Column,
    Kind,
    NumericColumn,
    add_error_context,
)
from treefast.data.feature import Feature
from treefast.data.feature_matrix import MAX_ROWS, EncodedFeatures, is_engine_array, to_engine_array
from treefast.data.input_table import InputTable, Label
from treefast.data.integer_categories import IntegerCategoryEncoder
from treefast.data.label_matching import (
    are_positions,
    format_labels,
    normalize_nan_labels,
    open_for_prediction,
)
from treefast.data.numeric_columns import encode_numeric_column
from treefast.data.object_columns import convert_periods, infer_column_type
from treefast.data.single_row import encode_row
from treefast.data.text import ISO_DATE, NUMBER, find_mismatches, parse_column, remove_markers

NUMERIC_KINDS = ("number", "boolean")


class Schema:
    """The features seen at fit.

    Parameters
    ----------
    n_features : int
    labels : list or None
        The column labels, if the input was a frame.
    described : mapping of int to Feature
        Features by column index. The others are numeric features of `default_kind`, which are
        built only if `features` is read, so that the constructor is fast for wide input.
    default_kind : {"number", "boolean"}

    Attributes
    ----------
    n_categories : int32 array
        Each feature's number of categories: 0 unless it is categorical.
    is_categorical, is_ordered : bool arrays
        Ordered features count as categorical.
    """

    def __init__(
        self,
        n_features: int,
        labels: list[Label] | None,
        described: Mapping[int, Feature],
        default_kind: Kind = "number",
    ) -> None:
        self.n_features = n_features
        self.labels = labels
        self.n_categories = np.zeros(n_features, np.int32)
        self.is_categorical = np.zeros(n_features, bool)
        self.is_ordered = np.zeros(n_features, bool)
        self._described = dict(described)
        self._default_kind = default_kind
        # The features whose encoded values differ from the input values.
        self._recoded = {
            index: feature
            for index, feature in sorted(described.items())
            if feature.kind not in NUMERIC_KINDS or feature.origin
        }
        self._takes_plain_numbers = not self._recoded
        for index, feature in self._recoded.items():
            if feature.is_categorical:
                self.n_categories[index] = len(feature.levels)
                self.is_categorical[index] = True
                self.is_ordered[index] = feature.kind == "ordered"

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.n_features, self.labels, self._described, self._default_kind)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """Every feature, in the engine's column order."""
        names = name_features(self.n_features, self.labels)
        return tuple(
            self._described.get(index) or Feature(name, self._default_kind)
            for index, name in enumerate(names)
        )

    @cached_property
    def names(self) -> np.ndarray | None:
        """scikit-learn's `feature_names_in_`: None unless every label is a string."""
        if self.labels is None or set(map(type, self.labels)) != {str}:
            return None
        return np.array(self.labels, object)

    @cached_property
    def _category_indexes(self) -> dict[int, CategoryIndex]:
        return {
            index: CategoryIndex(feature)
            for index, feature in self._described.items()
            if feature.is_categorical
        }

    @cached_property
    def _row_indexes(self) -> list[CategoryIndex | None] | None:
        """The argument of `encode_row`, or None if a column holds times or large integers."""
        if not all(feature.is_categorical for feature in self._recoded.values()):
            return None
        return list(map(self._category_indexes.get, range(self.n_features)))

    @cached_property
    def _integer_encoder(self) -> IntegerCategoryEncoder | None:
        """The fast path for a numeric matrix that has categorical columns, if it applies."""
        return IntegerCategoryEncoder.build(self._recoded)

    def encode(
        self, X: Any, estimator_name: str, is_training: bool = False, n_jobs: int | None = 1
    ) -> EncodedFeatures:
        """Encode X as at fit. `estimator_name` is used in error messages.

        An unseen category is a missing value or, with `is_training`, an error. `n_jobs` threads
        look up the text of a frame.
        """
        if self._takes_plain_numbers and type(X) is np.ndarray and X.ndim == 2:
            n_rows, n_columns = X.shape
            if n_columns == self.n_features and 0 < n_rows <= MAX_ROWS and is_engine_array(X):
                return X

        table = open_for_prediction(X, self.labels, estimator_name)
        positions = self.locate_columns(table, estimator_name)
        if table.matrix is not None and isinstance(positions, range):
            if self._takes_plain_numbers:
                return to_engine_array(table.matrix)
            if not is_training and self._integer_encoder is not None:
                return self._integer_encoder.encode(table.matrix)
        if table.n_rows == 1 and table.read_first_value and self._row_indexes is not None:
            row = encode_row(list(map(table.read_first_value, positions)), self._row_indexes)
            if row is not None and not is_training:
                return row
        sparse, dense = table.sparse, set(self._recoded)
        if table.select_sparse and (selection := table.select_sparse(positions)):
            sparse, dense = selection.X, dense | selection.find_dense_columns()
        if sparse is None:
            encoded = {} if is_training else self._encode_text_columns(table, positions, n_jobs)
            return [
                encoded[index]
                if index in encoded
                else self._encode_column(table, index, position, is_training)
                for index, position in enumerate(positions)
            ]
        dense.update(sparse.find_dense_columns().tolist() if is_training else ())
        sparse.dense = {
            index: self._encode_column(table, index, positions[index], is_training)
            for index in sorted(dense)
        }
        return sparse

    def _encode_text_columns(
        self, table: InputTable, positions: Sequence[int], n_jobs: int | None
    ) -> dict[int, np.ndarray]:
        """Return by feature the columns that `CategoryIndex.encode_text` can encode."""
        if table.get_array is None:
            return {}
        indexes = self._category_indexes
        texts = {index: get_text(table.get_array(positions[index])) for index in indexes}
        if not (texts := {index: text for index, text in texts.items() if text is not None}):
            return {}
        with ThreadPool(count_threads(n_jobs, table.n_rows * len(texts) // 2)) as pool:
            encoded = {index: indexes[index].encode_text(texts[index], pool) for index in texts}
        return {index: column for index, column in encoded.items() if column is not None}

    def _encode_column(
        self, table: InputTable, index: int, position: int, is_training: bool
    ) -> np.ndarray:
        feature = self._described.get(index) or self.features[index]
        try:
            column = table.read_column(position)
            if feature.is_categorical:
                return self._category_indexes[index].encode(column, is_training)
            if (
                isinstance(column, NumericColumn)
                and column.mask is None
                and index not in self._recoded
                and is_engine_array(column.values)
            ):
                return column.values
            return _encode_numeric(column, feature)
        except (TypeError, ValueError) as error:
            raise add_error_context(error, f"Column {feature.name!r} of X") from error

    def locate_columns(self, table: InputTable, estimator_name: str) -> Sequence[int]:
        expected, actual = self.labels, table.labels
        if (
            expected
            and actual
            and expected != actual
            and not all(map(are_positions, (expected, actual)))
        ):
            expected, actual = normalize_nan_labels(expected), normalize_nan_labels(actual)
            position_of_label = {label: position for position, label in enumerate(actual)}
            absent = [label for label in expected if label not in position_of_label]
            if not absent:
                if len(position_of_label) < len(actual):
                    check_unique_labels(actual, expected)
                return [position_of_label[label] for label in expected]
            is_unnamed = are_positions(expected) or are_positions(actual)
            if len(absent) < len(expected) or not is_unnamed:
                raise ValueError(
                    f"X lacks {len(absent)} column(s) that {estimator_name} was fitted on: "
                    f"{format_labels(absent)}."
                )
        if table.n_columns != self.n_features:
            raise ValueError(
                f"X has {table.n_columns} features, but {estimator_name} is expecting "
                f"{self.n_features} features as input."
            )
        return range(self.n_features)


def make_name_getter(labels: list[Label] | None) -> Callable[[int], str]:
    """Return a function from a column index to the feature's name."""
    if labels is None or are_positions(labels):
        return "feature_{}".format
    return lambda index: str(labels[index])


def name_features(n_features: int, labels: list[Label] | None) -> list[str]:
    return list(map(make_name_getter(labels), range(n_features)))


def check_unique_labels(actual: list[Label], expected: list[Label]) -> None:
    counts = Counter(actual)
    if duplicated := [label for label in dict.fromkeys(expected) if counts[label] > 1]:
        raise ValueError(f"X has duplicated column names: {format_labels(duplicated)}.")


def _parse_text(column: CategoricalColumn, feature: Feature) -> NumericColumn:
    cleaned = remove_markers(column)
    if isinstance(cleaned, NumericColumn):
        return cleaned
    pattern = ISO_DATE if feature.kind == "datetime" else NUMBER
    invalid = (
        cleaned.categories if feature.kind == "duration" else find_mismatches(cleaned, pattern)
    )
    if len(invalid):
        advice = " Dates as text must be in ISO 8601 format." if pattern is ISO_DATE else ""
        raise ValueError(
            f"it holds text, such as {invalid[0]!r}, but held {CONTENT_OF_KIND[feature.kind]} at "
            f"fit.{advice} If the column holds categories, list it in categorical_features."
        )
    return parse_column(cleaned, pattern)


def _encode_numeric(column: Column, feature: Feature) -> np.ndarray:
    column = infer_column_type(column)
    if isinstance(column, CategoricalColumn) and feature.kind == "datetime":
        column = convert_periods(column)
    if isinstance(column, CategoricalColumn):
        if feature.is_blank:
            return np.full(len(column.codes), np.nan, np.float32)
        column = _parse_text(column, feature)

    kind = column.kind
    is_same_kind = kind == feature.kind or (kind in NUMERIC_KINDS and feature.kind in NUMERIC_KINDS)
    if is_same_kind and column.is_zone_aware == feature.is_zone_aware:
        return encode_numeric_column(column, feature.origin)
    if feature.is_blank or column.is_all_missing():
        return np.full(len(column.values), np.nan, np.float32)
    if is_same_kind:
        now, at_fit = ("a", "none") if column.is_zone_aware else ("no", "one")
        raise ValueError(
            f"its datetimes have {now} time zone, but had {at_fit} at fit, so they are ambiguous."
        )
    raise TypeError(
        f"it holds {CONTENT_OF_KIND[kind]}, but held {CONTENT_OF_KIND[feature.kind]} at fit."
    )
