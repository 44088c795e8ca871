"""Reads a `TrainingSet` from partitions. The targets stay in memory, and the features do not."""

import operator
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from treefast.data.columns import Column, NumericColumn, add_error_context
from treefast.data.feature_matrix import get_column
from treefast.data.input_table import open_table
from treefast.data.partitioned.sources import FitArguments, Partitions
from treefast.data.partitioned.summary import (
    concatenate_tables,
    find_numeric_columns,
    summarize_features,
)
from treefast.data.schema import Schema
from treefast.data.shard import Communicator, Shard
from treefast.data.targets import ClassTargets, read_classes, read_numbers
from treefast.data.training_set import TrainingSet
from treefast.data.type_inference import read_features
from treefast.data.weights import check_total_weight, read_offset_columns, read_row_weights

MAX_UNMERGED_SUMMARIES = 16
MAX_CLUSTER_ROWS = 1 << 36


def _hash_values(column: Column) -> np.ndarray:
    if isinstance(column, NumericColumn) and column.values.dtype.kind in "biuf":
        bits = np.ascontiguousarray(column.values, np.float64).view(np.uint64)
        return bits ^ bits >> 32
    categorical = column.factorize()
    hashes = [zlib.crc32(repr(each).encode()) for each in categorical.list_categories()]
    return np.array([*hashes, 0], np.uint64)[categorical.codes]


def _sum_bits(values: np.ndarray) -> int:
    return int(np.asarray(values, np.float64).view(np.uint64).sum())


def _compute_target_checksum(batch: FitArguments, first_row: int) -> int:
    """The checksum depends on the order of the rows, but not on their division into batches."""
    positions = 2 * np.arange(first_row, first_row + batch.X.shape[0], dtype=np.uint64) + 1
    tables = [open_table(each, "y") for each in batch[1:] if hasattr(each, "__len__")]
    return sum(
        int(_hash_values(table.read_column(index)) @ positions)
        for table in tables
        for index in range(table.n_columns)
    )


@dataclass
class PartitionedSource:
    """This process's partitions. `checksums` has what earlier passes over each have seen.

    `summary` is the table from which `read_partitions` inferred the schema, if it did.
    """

    partitions: Partitions
    communicator: Communicator | None = None
    checksums: dict[tuple[int, str], Any] = field(default_factory=dict)
    summary: Any = None

    def get_name(self, index: int) -> str:
        is_whole = self.communicator is None and len(self.partitions) == 1
        return "X" if is_whole else f"Partition {index} of X"

    def verify_checksum(self, index: int, subject: str, checksum: Any) -> None:
        if self.checksums.setdefault((index, subject), checksum) != checksum:
            raise ValueError(
                f"{self.get_name(index)} changed between two passes over it: its {subject} "
                "changed. Every scan must give the same rows in the same order: "
                "sort, persist or save the result of a shuffle or a join."
            )

    @contextmanager
    def name_errors(self, index: int) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            raise add_error_context(error, f"In a batch of {self.get_name(index)}") from error

    def iterate_batches(self) -> Iterator[tuple[int, FitArguments]]:
        """Yield each batch that has rows, with the index of its partition."""
        for index, read_batches in self.partitions.items():
            n_rows = checksum = 0
            for batch in read_batches():
                if self.communicator is not None:
                    self.communicator.check_open()
                if batch.X.shape[0] == 0:
                    continue
                checksum += _compute_target_checksum(batch, n_rows)
                n_rows += batch.X.shape[0]
                if n_rows > self.checksums.get((index, "row count"), n_rows):
                    break
                yield index, batch
            self.verify_checksum(index, "row count", n_rows)
            self.verify_checksum(index, "targets", checksum % 2**64)


@dataclass(frozen=True)
class PartitionedFeatures:
    """The encoded features of the sorted `rows` of a source, or of all its `n_rows`."""

    source: PartitionedSource
    schema: Schema
    n_rows: int
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, rows: np.ndarray) -> PartitionedFeatures:
        return replace(self, n_rows=len(rows), rows=rows if self.rows is None else self.rows[rows])

    def iterate_batches(self) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """Read the source again, and yield each batch's row range and dense columns."""
        checksums: dict[int, int] = {}
        end = 0
        for index, batch in self.source.iterate_batches():
            with self.source.name_errors(index):
                X = self.schema.encode(batch.X, "the estimator", is_training=True)
            columns = [get_column(X, feature) for feature in range(self.schema.n_features)]
            sums = _sum_bits(X) if isinstance(X, np.ndarray) else sum(map(_sum_bits, columns))
            checksums[index] = checksums.get(index, 0) + sums
            start, end = end, end + len(columns[0])
            if self.rows is None:
                yield slice(start, end), columns
            elif len(kept := self.rows[selection := slice(*self.rows.searchsorted([start, end]))]):
                yield selection, [column[kept - start] for column in columns]
        for index, checksum in checksums.items():
            self.source.verify_checksum(index, "features", checksum % 2**64)


def _merge_classes(parts: list[ClassTargets], shard: Shard) -> ClassTargets:
    if (n_outputs := len(parts[0].classes)) > 1:
        raise ValueError(f"A classifier learns one target, but y has {n_outputs} columns.")
    local = np.unique(np.concatenate([part.classes[0] for part in parts]))
    classes = np.unique(np.concatenate(shard.gather(local)))
    codes = [classes.searchsorted(part.classes[0]).astype(np.int32)[part.codes] for part in parts]
    return ClassTargets(np.concatenate(codes), [classes])


def _check_numeric_batches(schema: Schema, numeric_columns: set[int]) -> None:
    """A summary keeps only the extremes of `numeric_columns`, so it lacks their categories."""
    for index in sorted(numeric_columns):
        if (feature := schema.features[index]).levels:
            raise ValueError(
                f"Column {feature.name!r} of X is numeric in some partitions and categorical in "
                "others. Convert it to one dtype, or list it in categorical_features."
            )


def read_partitions(
    source: PartitionedSource,
    *,
    is_classification: bool,
    categorical_features: Any,
    schema: Schema | None,
    max_rows: int,
) -> tuple[TrainingSet, np.ndarray | None]:
    """Return what `read_training_set` would for these rows, and their offsets, in one pass."""
    summaries, weights, offsets = [], [], []
    targets: list[Any] = []
    sizes: dict[int, int] = {}
    n_local_rows = 0
    numeric_columns: set[int] = set()

    def merge_summaries(tables: list[Any]) -> Any:
        return summarize_features(concatenate_tables(tables), categorical_features)

    for index, batch in source.iterate_batches():
        n_rows = batch.X.shape[0]
        sizes[index] = sizes.get(index, 0) + n_rows
        n_local_rows += n_rows
        if n_local_rows > max_rows:
            raise ValueError(
                f"X has more than {max_rows:,} rows in one process. Divide it among more workers."
            )
        with source.name_errors(index):
            targets.append((read_classes if is_classification else read_numbers)(batch.y, n_rows))
            if batch.sample_weight is not None:
                weights.append(read_row_weights(batch.sample_weight, n_rows))
            if batch.offset is not None:
                offsets.append(read_offset_columns(batch.offset, n_rows, "offset"))
            if schema is None:
                summaries.append(summarize_features(batch.X, categorical_features))
                numeric_columns |= find_numeric_columns(summaries[-1], categorical_features)
        if len(summaries) > MAX_UNMERGED_SUMMARIES:
            summaries = [merge_summaries(summaries)]
    shard = Shard(source.communicator, sizes)
    if not 0 < (n_total_rows := shard.add_integers(n_local_rows)) <= MAX_CLUSTER_ROWS:
        raise ValueError(f"X has {n_total_rows:,} rows, but must have 1 to {MAX_CLUSTER_ROWS:,}.")
    if source.communicator is not None:
        source.communicator.leave_if(n_local_rows == 0)
    if schema is None:
        summary = shard.reduce(merge_summaries(summaries), lambda *pair: merge_summaries([*pair]))
        schema, source.summary = read_features(summary, categorical_features)[0], summary
        _check_numeric_batches(schema, shard.reduce(numeric_columns, operator.or_))
    classes = None
    if is_classification:
        merged = _merge_classes(targets, shard)
        y, classes = merged.codes, merged.classes
    else:
        y = np.concatenate(targets)
    row_weights = np.concatenate(weights) if weights else None
    if row_weights is not None:
        check_total_weight(row_weights, "sample_weight", shard)
    X: Any = PartitionedFeatures(source, schema, n_local_rows)
    data = TrainingSet(schema, X, y, row_weights, classes, shard=shard)
    return data, np.concatenate(offsets) if offsets else None
