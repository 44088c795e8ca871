"""Stores a schema as its labels, plus a record for each feature that differs from the default."""

from datetime import datetime, timedelta
from typing import Any, get_args

from treefast._param_validation import BOOLEAN, NONE, instance_of, one_of
from treefast.data import Feature, Schema
from treefast.data.columns import Kind
from treefast.data.feature_matrix import MAX_COLUMNS
from treefast.persistence.allocation_limit import AllocationLimit, is_count, require
from treefast.persistence.codecs import (
    ANY,
    ClassCodec,
    int_in_range,
    list_of,
    make_field_checker,
    make_record_codec,
)
from treefast.persistence.value_codecs import require_labels

BYTES_PER_FEATURE = 256
CATEGORY_TYPES = {str, bytes, bool, int, float, datetime, timedelta}
FIELDS = {
    "n_features": int_in_range(1, MAX_COLUMNS),
    "labels": NONE | list_of(ANY),
    "default_kind": one_of("number", "boolean"),
    "described": instance_of("a dict", dict),
}


def _check_feature(feature: Feature, limit: AllocationLimit) -> None:
    categories = feature.levels
    require(set(map(type, categories)) <= CATEGORY_TYPES, "levels has an unsupported type")
    require(len(set(categories)) == len(categories), f"{feature.name!r} has a duplicate category")
    require(feature.is_categorical or not categories, f"numeric {feature.name!r} has categories")
    require(feature.origin.bit_length() <= 1024, "origin must have at most 1024 bits")


def _write_schema(schema: Schema) -> dict[str, Any]:
    return {
        "n_features": schema.n_features,
        "labels": schema.labels,
        "default_kind": schema._default_kind,
        "described": {int(index): feature for index, feature in schema._described.items()},
    }


def _read_schema(fields: dict[str, Any], limit: AllocationLimit) -> Schema:
    make_field_checker("Schema", FIELDS, {})(fields)
    n_features, labels = fields["n_features"], fields["labels"]
    limit.reserve_bytes(BYTES_PER_FEATURE * n_features)
    require(labels is None or len(labels) == n_features, f"len(labels) must be {n_features}")
    require_labels(labels or ())
    for index, feature in fields["described"].items():
        require(is_count(index, 0, n_features - 1), f"described keys must be in [0, {n_features})")
        require(type(feature) is Feature, f"described[{index}] must be a Feature")
    return Schema(**fields)


SCHEMA_CODEC = ClassCodec(Schema, tuple(FIELDS), _write_schema, _read_schema)
FEATURE_CODEC = make_record_codec(
    Feature,
    {
        "name": instance_of("text", str),
        "kind": one_of(*get_args(Kind)),
        "levels": instance_of("a tuple", tuple),
        "origin": instance_of("an int", int),
        "is_zone_aware": BOOLEAN,
        "is_blank": BOOLEAN,
    },
    _check_feature,
)
