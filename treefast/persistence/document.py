"""Converts a model to and from JSON. An object with a "$" key is a record of that type."""

import json
import math
import zlib
from typing import Any

import numpy as np
from narwhals.dependencies import is_polars_dataframe, is_polars_series
from sklearn.base import BaseEstimator

from treefast import _versions
from treefast._tree import Tree
from treefast.data import Schema
from treefast.persistence.allocation_limit import AllocationLimit, require
from treefast.persistence.arrays import read_array, write_array
from treefast.persistence.container import FileContents
from treefast.persistence.registry import CLASS_CODECS
from treefast.persistence.trees import TreeReader, TreeWriter
from treefast.persistence.value_codecs import VALUE_CODECS, get_value_codec_name
from treefast.tree.compact import CompactTree

# These are written once, however many references to them the model has.
SHARED_TYPES = np.ndarray, Schema, np.random.RandomState
BYTES_PER_CHARACTER = 32
BYTES_PER_ITEM = 64
MAX_JSON_INT = 2**63 - 1


def write_document(model: Any) -> FileContents:
    writer = DocumentWriter()
    record = writer.write(model, "it")
    table = {"$": "trees"} | writer.write_table(writer.trees.finish())
    text = json.dumps([table, record], ensure_ascii=False, separators=(",", ":"))
    document = zlib.compress(text.encode(errors="surrogatepass"))
    return FileContents(_versions.VERSION, np.frombuffer(writer.data, np.uint8), document)


def read_document(contents: FileContents, limit: AllocationLimit) -> Any:
    require(contents.version > 0, "its format version must be positive, got 0")
    decompressor = zlib.decompressobj()
    max_length = (
        0 if limit.max_bytes == math.inf else int(limit.max_bytes) // BYTES_PER_CHARACTER + 1
    )
    text = decompressor.decompress(contents.document, max_length)
    limit.reserve_bytes(BYTES_PER_CHARACTER * len(text))
    require(decompressor.eof, "its document is truncated")
    hook = DocumentReader(contents, limit).read
    _, model = json.loads(text.decode(errors="surrogatepass"), object_hook=hook)
    require(isinstance(model, BaseEstimator), "it contains no estimator")
    return model


class DocumentWriter:
    def __init__(self) -> None:
        self.data, self.trees = bytearray(), TreeWriter()
        self.names = {codec.cls: name for name, codec in CLASS_CODECS.items()}
        self.shared: dict[int, tuple[int, Any]] = {}  # The reference prevents reuse of the id.

    def write(self, value: Any, location: str) -> Any:
        """Convert a value to JSON types. `location` names it in error messages."""
        cls = type(value)
        if value is None or cls in (bool, str):
            return value
        if (cls is int and abs(value) <= MAX_JSON_INT) or (cls is float and math.isfinite(value)):
            return value
        if cls is list:
            return [self.write(item, location) for item in value]
        if cls not in SHARED_TYPES:
            return self._write_record(value, location)
        if id(value) in self.shared:
            return {"$": "same", "id": self.shared[id(value)][0]}
        shared_id = len(self.shared)
        self.shared[id(value)] = shared_id, value
        return self._write_record(value, location) | {"#": shared_id}

    def write_table(self, part: Any) -> Any:
        if isinstance(part, dict):
            return {name: self.write_table(each) for name, each in part.items()}
        return self._write_record(part, "it") if isinstance(part, np.ndarray) else part

    def _write_record(self, value: Any, location: str) -> dict[str, Any]:
        if name := self.names.get(type(value)):
            fields = CLASS_CODECS[name].write(value)
            return {"$": name} | {
                field: self.write(part, f"{name}.{field}") for field, part in fields.items()
            }
        if type(value) is np.ndarray or is_polars_dataframe(value) or is_polars_series(value):
            name, fields = "array", write_array(np.asarray(value), self.data)
        elif type(value) in (Tree, CompactTree):
            name, fields = "tree", self.trees.add(value)
        elif name := get_value_codec_name(value):
            fields = VALUE_CODECS[name].write(value)
        else:
            description = f"a {type(value).__module__}.{type(value).__qualname__}"
            description = "a function" if callable(value) else description
            raise ValueError(
                f"{location} contains {description}, which the format does not support"
            )
        return {"$": name} | {field: self.write(part, location) for field, part in fields.items()}


class DocumentReader:
    def __init__(self, contents: FileContents, limit: AllocationLimit) -> None:
        self.version, self.data, self.limit = contents.version, contents.data, limit
        self.trees = TreeReader({}, limit)
        self.shared: dict[int, Any] = {}
        self.is_past_table = False

    def read(self, fields: dict[str, Any]) -> Any:
        """Decode a JSON object whose values have already been decoded."""
        if "$" not in fields:
            return fields
        shared_id = fields.pop("#", None)
        value = self._read_record(*_versions.migrate_record(self.version, fields.pop("$"), fields))
        if shared_id is not None:
            require(type(value) in SHARED_TYPES, f"a {type(value).__name__} cannot be shared")
            self.shared[shared_id] = value
        return value

    def _read_record(self, name: str, fields: dict[str, Any]) -> Any:
        if name == "same":
            value = self.shared[fields["id"]]
            self.limit.reserve_bytes(getattr(value, "nbytes", 0))
            return value
        if name in CLASS_CODECS:
            return CLASS_CODECS[name].read(fields, self.limit)
        if name == "tree":
            return self.trees.read(**fields)
        if name == "array":
            array = read_array(fields, self.data, self.limit)
            # Only the trees may keep a view of the whole data section.
            return array.copy() if self.is_past_table else array
        if name == "trees":
            self.trees, self.is_past_table = TreeReader(fields, self.limit), True
            return None
        require(name in VALUE_CODECS, f"it contains the unknown record type {name!r}")
        value = VALUE_CODECS[name].read(**fields)
        if type(value) is range:  # Its consumer may convert it to a list.
            self.limit.reserve_bytes(BYTES_PER_ITEM * len(value))
        return value
