"""Chooses the features and the values at which partial dependence is evaluated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treefast._param_validation import is_integer
from treefast.data import EncodedFeatures, Feature, Schema
from treefast.data.datetimes import TICKS_PER_SECOND
from treefast.data.feature_matrix import get_column
from treefast.data.input_table import InputTable
from treefast.data.schema import make_name_getter
from treefast.data.type_inference import find_listed_columns
from treefast.inspection.decision_list import read_float_column

TIME_DTYPES = {"datetime": "datetime64", "duration": "timedelta64"}


@dataclass(frozen=True)
class GridAxis:
    """The values of feature `index` of a schema, in the input's units and as they are encoded."""

    index: int
    name: str
    is_categorical: bool
    values: np.ndarray
    encoded: np.ndarray


def make_axes(
    schema: Schema,
    table: InputTable,
    X: EncodedFeatures,
    weights: np.ndarray | None,
    features: Any,
    *,
    categorical_features: Any,
    feature_names: Any,
    percentiles: tuple[float, float],
    grid_resolution: int,
    custom_values: Mapping[Any, Any] | None,
) -> list[GridAxis]:
    """Return an axis for each of `features`, which are labels or positions in `table`."""
    positions = schema.locate_columns(table, "the model")
    labels = table.labels or schema.labels
    if feature_names is not None:
        labels = list(feature_names)
        if len(labels) != table.n_columns:
            raise ValueError(
                f"feature_names has {len(labels)} names, but X has {table.n_columns} columns."
            )
    table = replace(table, labels=labels)
    selected = [_find_position(key, table, "features") for key in list_features(features)]
    if not selected or len(set(selected)) < len(selected):
        raise ValueError(f"features must list one or more distinct columns, got {features!r}.")
    custom = {
        _find_position(key, table, "custom_values"): values
        for key, values in (custom_values or {}).items()
    }
    listed = find_listed_columns(categorical_features, table)

    axes = []
    for position in selected:
        name = make_name_getter(labels)(position)
        if position not in positions:
            raise ValueError(f"features has {name!r}, but the model was not fitted on that column.")
        index = positions.index(position)
        feature = schema.features[index]
        is_categorical = feature.is_categorical or feature.kind == "boolean" or position in listed
        values = custom.get(position)
        if values is None:
            column = read_float_column(X, index, feature)
            column = column if weights is None else column[weights > 0]
            resolution = len(column) + 1 if is_categorical else grid_resolution
            values = _choose_values(column, feature, percentiles, resolution)
        encoded = _encode_values(values, feature)
        if feature.kind in TIME_DTYPES:  # Custom times can be text or objects.
            values = _decode_times(encoded, encoded, feature)
        axes.append(GridAxis(index, name, is_categorical, _to_array(values), encoded))
    return axes


def list_features(features: Any) -> list[Any]:
    return [features] if isinstance(features, str) or is_integer(features) else list(features)


def _find_position(key: Any, table: InputTable, argument: str) -> int:
    is_position = is_integer(key) and 0 <= key < table.n_columns
    if table.labels and key in table.labels:
        position = table.labels.index(key)
        if is_position and position != key:
            raise ValueError(
                f"{argument} has {key!r}, which is both an index and the label of column "
                f"{position} of X. Convert the labels to strings."
            )
        return position
    if is_position:
        return int(key)
    raise ValueError(
        f"{argument} has {key!r}, which is neither a column name of X nor an index in "
        f"[0, {table.n_columns - 1}]."
    )


def _choose_values(
    column: np.ndarray, feature: Feature, percentiles: tuple[float, float], resolution: int
) -> np.ndarray:
    """Return the distinct values if there are fewer than `resolution`, or else an even grid."""
    column = np.sort(column[column == column])
    if len(column) == 0:
        raise ValueError(
            f"Column {feature.name!r} of X has only missing values or unseen categories. "
            "Pass its grid in custom_values."
        )
    grid = distinct = column[np.append(True, column[1:] != column[:-1])]
    if len(distinct) >= resolution and np.isfinite(distinct).any():
        low, high = np.quantile(column[np.isfinite(column)], percentiles)
        if low == high:  # One value fills the column, as zero does in sparse data.
            low, high = np.quantile(distinct[np.isfinite(distinct)], percentiles)
        grid = np.linspace(low, high, resolution)

    if feature.is_categorical:
        return np.array(feature.levels, object)[grid.astype(np.intp)]
    if feature.kind in TIME_DTYPES:
        return np.unique(_decode_times(grid, distinct, feature))
    if feature.origin:
        return np.array([feature.origin + int(each) for each in np.unique(grid.round())], object)
    return grid.astype(bool) if feature.kind == "boolean" and np.isin(grid, (0, 1)).all() else grid


def _decode_times(seconds: np.ndarray, distinct: np.ndarray, feature: Feature) -> np.ndarray:
    """Return encoded `seconds` as times, in the coarsest unit that holds the `distinct` values."""
    for unit in "s", "ms", "us", "ns":
        ticks_per_second = TICKS_PER_SECOND.get(unit, 1)
        error = abs((distinct * ticks_per_second).round() / ticks_per_second - distinct)
        if not (error > 2 * np.spacing(abs(distinct) + 1)).any():
            break
    whole, fraction = np.divmod(np.nan_to_num(seconds), 1)
    ticks = (whole.astype(np.int64) + feature.origin) * ticks_per_second
    ticks += (fraction * ticks_per_second).round().astype(np.int64)
    times = ticks.view(f"{TIME_DTYPES[feature.kind]}[{unit}]")
    times[np.isnan(seconds)] = "NaT"
    return times


def _encode_values(values: Any, feature: Feature) -> np.ndarray:
    if np.ndim(values) != 1 or len(values) == 0:
        raise ValueError(
            f"custom_values for {feature.name!r} must be 1-D and not empty, "
            f"got shape {np.shape(values)}."
        )
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":  # They are in UTC.
        feature = replace(feature, is_zone_aware=False)
    schema = Schema(1, [feature.name], {0: feature})
    return get_column(schema.encode({feature.name: values}, "the model"), 0).astype(np.float64)


def _to_array(values: Any) -> np.ndarray:
    """NumPy would turn the numbers and NaN in a list with text into text."""
    array = np.asarray(values)
    return np.array(values, object) if array.dtype.kind in "US" else array
