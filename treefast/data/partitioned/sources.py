"""Opens an Arrow dataset, a polars LazyFrame, a DuckDB relation or a Dask collection."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import narwhals

from treefast.data.type_inference import is_index_label

BATCH_ROWS = 1 << 17
READ_BUFFER_BYTES = 1 << 20  # for each column of a Parquet file


class FitArguments(NamedTuple):
    """A training set, a batch of one, or a validation set, as the user passed it."""

    X: Any
    y: Any
    sample_weight: Any
    offset: Any


type Partitions = Mapping[int, Callable[[], Iterable[FitArguments]]]


def _is_instance(value: Any, module: str, class_name: str) -> bool:
    """Only a library that is already imported can have created `value`."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], class_name))


def is_dask_collection(value: Any) -> bool:
    return hasattr(type(value), "npartitions") and hasattr(type(value), "__dask_graph__")


def _is_column_reference(argument: Any) -> bool:
    names = argument if isinstance(argument, list) else [argument]
    return all(isinstance(name, str) for name in names)


def _check_arguments(arguments: FitArguments, columns: list | None) -> None:
    is_dask = is_dask_collection(arguments.X)
    for name, argument in zip(FitArguments._fields[1:], arguments[1:], strict=True):
        if columns is not None and _is_column_reference(argument):
            names = [argument] if isinstance(argument, str) else argument
            if absent := [each for each in names if each not in columns]:
                raise ValueError(f"{name} names {absent[0]!r}, which is not a column of X.")
        elif not (
            (is_dask and is_dask_collection(argument))
            or (name != "y" and (argument is None or isinstance(argument, Real)))
        ):
            forms = ["a column's name as a string"] * (columns is not None)
            forms += ["a Dask collection"] * is_dask
            raise TypeError(
                f"X is a {type(arguments.X).__name__}, so {name} must be {' or '.join(forms)}, "
                f"got {type(argument).__name__}."
            )


def _split_columns(frame: Any, *arguments: Any) -> FitArguments:
    """Move the columns that `arguments` name out of `frame`, and drop a stored pandas index."""
    if not hasattr(frame, "columns"):
        return FitArguments(frame, *arguments)
    table, parts = narwhals.from_native(frame), []
    names = list(filter(is_index_label, table.columns))
    for argument in arguments:
        if _is_column_reference(argument):
            names += [argument] if isinstance(argument, str) else argument
            argument = table[argument].to_native()
        parts.append(argument)
    features = table.drop(list(dict.fromkeys(names))).to_native() if names else frame
    return FitArguments(features, *parts)


def _check_columns(subject: str, actual: list, expected: list) -> None:
    shared = set(actual) & set(expected)
    if differing := [name for name in [*expected, *actual] if name not in shared]:
        presence = "has the extra" if differing[0] in actual else "lacks the"
        raise ValueError(f"{subject} {presence} column {differing[0]!r}.")


def _scan_dataset(dataset: Any) -> Iterator[Any]:
    """Yield tables of about BATCH_ROWS rows. Arrow would fill a file's absent column with nulls."""
    import pyarrow.dataset

    batches: list = []
    first_names, last_path = None, None
    options: dict[str, Any] = {
        "batch_size": BATCH_ROWS,
        "batch_readahead": 1,
        "fragment_readahead": 1,
    }
    if isinstance(getattr(dataset, "format", None), pyarrow.dataset.ParquetFileFormat):
        # By default, Arrow holds a whole file in memory while it decodes it.
        options["fragment_scan_options"] = pyarrow.dataset.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=READ_BUFFER_BYTES
        )
    scanner = dataset.scanner(**options)
    for batch, fragment in scanner.scan_batches():
        if (path := getattr(fragment, "path", None)) != last_path:
            names, last_path = fragment.physical_schema.names, path
            first_names = first_names or names
            _check_columns(f"The file {path} of X", names, first_names)
        batches.append(batch)
        if sum(map(len, batches)) >= BATCH_ROWS // 2:
            yield pyarrow.Table.from_batches(batches)
            batches = []
    if batches:
        yield pyarrow.Table.from_batches(batches)


def release_batch_memory() -> None:
    """Call this when no batch is referenced. Arrow's pool would keep hundreds of megabytes."""
    if "pyarrow" in sys.modules:
        sys.modules["pyarrow"].default_memory_pool().release_unused()


def _scan_relation(relation: Any) -> Iterator[Any]:
    import pyarrow

    for batch in relation.to_arrow_reader(BATCH_ROWS):
        yield pyarrow.Table.from_batches([batch])


def _read_dask_partition(index: int, columns: list | None, X: Any, *others: Any) -> FitArguments:
    if columns is not None:
        _check_columns(f"Partition {index} of X", list(X.columns), columns)
        X = X[columns]
    for name, other in zip(FitArguments._fields[1:], others, strict=True):
        if hasattr(other, "shape") and other.shape[:1] != X.shape[:1] and other.ndim:
            raise ValueError(
                f"Partition {index} has {X.shape[0]} rows in X, but {other.shape[0]} in {name}."
            )
    return _split_columns(X, *others)


def delay_dask_partitions(arguments: FitArguments) -> list[Any]:
    """Return a delayed `FitArguments` for each partition of the Dask collection `arguments.X`."""
    import dask

    X = arguments.X
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, but it is {X.ndim}-D.")
    columns = list(X.columns) if hasattr(X, "columns") else None
    _check_arguments(arguments, columns)
    collections = {
        name: align_chunks(each, X, name)
        for name, each in arguments._asdict().items()
        if is_dask_collection(each)
    }
    # One expression keeps the rows aligned: apart, X and y could each repeat a shuffle.
    if all(hasattr(each, "map_partitions") for each in collections.values()):
        combined = X.map_partitions(
            _pack_values,
            *list(collections.values())[1:],
            meta=X._meta,
            enforce_metadata=False,
            transform_divisions=False,
        )
        groups = combined.to_delayed()
    else:
        blocks = [list_blocks(each) for each in collections.values()]
        groups = list(zip(*blocks, strict=True))
    constants = {
        name: each for name, each in arguments._asdict().items() if name not in collections
    }
    return [
        dask.delayed(partial(_unpack_values, index, columns, list(collections), constants))(group)
        for index, group in enumerate(groups)
    ]


def _pack_values(*values: Any) -> tuple:
    return values


def _unpack_values(
    index: int, columns: list | None, names: list[str], constants: dict[str, Any], values: tuple
) -> FitArguments:
    arguments = FitArguments(**dict(zip(names, values, strict=True)), **constants)
    return _read_dask_partition(index, columns, *arguments)


def count_row_chunks(collection: Any) -> int:
    return collection.numblocks[0] if hasattr(collection, "numblocks") else collection.npartitions


def align_chunks(collection: Any, X: Any, name: str) -> Any:
    """Return `collection` with whole rows in each chunk, divided as those of X are."""
    pair = X, collection
    has_array = collection is not X and any(hasattr(each, "rechunk") for each in pair)
    # Dask repeats a disk shuffle, whose keys have this prefix, for each array.
    if has_array and any("zpartd" in str(key) for each in pair for key in each.__dask_graph__()):
        raise ValueError(
            f"X or {name} is an array from a disk shuffle, so their rows can be in different "
            "orders. Pass the DataFrame's columns, or persist it before converting it."
        )
    if hasattr(collection, "rechunk"):
        chunks = dict.fromkeys(range(1, collection.ndim), -1)
        if hasattr(X, "chunks") and X.shape[0] == collection.shape[0]:  # Unknown sizes are NaN.
            chunks[0] = X.chunks[0]
        collection = collection.rechunk(chunks) if chunks else collection
    if count_row_chunks(collection) != count_row_chunks(X):
        raise ValueError(
            f"X has {count_row_chunks(X)} partitions, but {name} has "
            f"{count_row_chunks(collection)}."
        )
    return collection


def list_blocks(collection: Any) -> list[Any]:
    blocks = collection.to_delayed()
    return blocks if isinstance(blocks, list) else blocks.ravel().tolist()


def _open_scan(X: Any) -> tuple[list, Callable[[], Iterable[Any]]] | None:
    """Return the columns of a source on this machine, and a function that yields its batches."""
    if _is_instance(X, "pyarrow.dataset", "Dataset"):
        return X.schema.names, partial(_scan_dataset, X)
    if _is_instance(X, "polars", "LazyFrame"):
        return X.collect_schema().names(), partial(X.collect_batches, chunk_size=BATCH_ROWS)
    if _is_instance(X, "duckdb", "DuckDBPyRelation"):
        return X.columns, partial(_scan_relation, X)
    return None


def open_partitions(arguments: FitArguments) -> Partitions | None:
    """Return a function that reads each partition, by index, or None if X is in memory."""
    if is_dask_collection(arguments.X):
        delayed = delay_dask_partitions(arguments)
        return {index: partial(_compute_batches, each) for index, each in enumerate(delayed)}
    if (opened := _open_scan(arguments.X)) is None:
        return None
    columns, scan = opened
    _check_arguments(arguments, columns)
    return {0: lambda: (_split_columns(frame, *arguments[1:]) for frame in scan())}


def resolve_validation_columns(validation: FitArguments) -> FitArguments:
    """Beside a lazy X, the validation targets can also be named columns of `X_val`."""
    X = validation.X
    if is_dask_collection(X) or _open_scan(X):
        raise TypeError(
            f"X_val must be in memory, got a lazy {type(X).__name__}. Collect it, or use "
            "validation_fraction to hold out rows of X."
        )
    return _split_columns(*validation)


def _compute_batches(delayed: Any) -> list[FitArguments]:
    return [delayed.compute()]
