"""Makes a prediction method return a lazy Dask collection when it is given one."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from treefast.data.partitioned.sources import align_chunks, is_dask_collection
from treefast.data.training_set import list_classes


def accept_dask[Method: Callable[..., Any]](method: Method) -> Method:
    @wraps(method)
    def dispatch(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if type(X) is np.ndarray or not is_dask_collection(X):
            return method(self, X, *arguments, **options)
        return _map_partitions(self, method.__name__, X, arguments, options)

    return dispatch  # type: ignore[return-value]


class PartitionPredictor:
    """Predicts for one partition. `example` is the result for one row, or for `output` of it."""

    def __init__(
        self, call: Callable[..., Any], example: np.ndarray, output: int | None, columns: Any
    ) -> None:
        self.call, self.example, self.output, self.columns = call, example, output, columns

    def predict(self, X: Any, offset: Any = None) -> Any:
        if len(X):
            result = self.call(X) if offset is None else self.call(X, offset=offset)
            result = result if self.output is None else result[self.output]
        else:
            result = self.example[:0]
        if isinstance(X, np.ndarray):
            return result
        import pandas

        dtype = object if result.dtype == object else None  # pandas would infer it from the rows.
        if result.ndim == 1:
            return pandas.Series(result, X.index, dtype)
        return pandas.DataFrame(result, X.index, self.columns, dtype)


def _predict_partition(X: Any, predictor: PartitionPredictor, *offset: Any) -> Any:
    return predictor.predict(X, *offset)


def _call_method(
    method: Callable[..., Any], arguments: tuple, options: dict[str, Any], X: Any, **offset: Any
) -> Any:
    return method(X, *arguments, **options, **offset)


def _map_partitions(
    model: Any, name: str, X: Any, arguments: tuple, options: dict[str, Any]
) -> Any:
    import dask
    import dask.array

    check_is_fitted(model)
    model = copy.copy(model)  # A later fit must not change the result.
    model.n_jobs = 1
    offsets, is_array = [], isinstance(X, dask.array.Array)
    if is_dask_collection(options.get("offset")):
        if isinstance(options["offset"], dask.array.Array) != is_array:
            raise TypeError("X and offset must both be Dask arrays, or neither.")
        offsets.append(align_chunks(options.pop("offset"), X, "offset"))
    elif np.ndim(options.get("offset", 0)):
        raise TypeError("X is a Dask collection, so offset must be one too, or a number.")
    call = partial(_call_method, getattr(model, name), arguments, options)
    X = align_chunks(X, X, "X")
    # A row of missing values checks the columns, and gives the result's dtype and width.
    row = np.full((1, *X.shape[1:]), np.nan) if is_array else {each: [None] for each in X.columns}
    examples = call(row, offset=0) if offsets else call(row)

    def map_output(example: np.ndarray, output: int | None) -> Any:
        classes = list_classes(model)
        columns = classes[output or 0] if classes and "proba" in name else None
        predictor = PartitionPredictor(call, example, output, columns)
        # One task holds the model, instead of every partition's.
        shared = dask.delayed(predictor, traverse=False)
        if not is_array:
            meta = predictor.predict(X._meta)
            return X.map_partitions(_predict_partition, shared, *offsets, meta=meta)
        axes = "ik"[: example.ndim]
        return dask.array.blockwise(
            *(_predict_partition, axes, X, "ij", shared, None),
            *(item for each in offsets for item in (each, "il"[: each.ndim])),
            new_axes=dict(zip(axes[1:], example.shape[1:], strict=True)),
            concatenate=True,
            align_arrays=False,
            meta=np.empty((0,) * example.ndim, example.dtype),
        )

    if isinstance(examples, list):
        return [map_output(example, output) for output, example in enumerate(examples)]
    return map_output(examples, None)
