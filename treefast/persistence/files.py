"""Saves and loads a model."""

import math
import os
import zlib
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from treefast.exceptions import UnsupportedModelError
from treefast.persistence.allocation_limit import AllocationLimit
from treefast.persistence.atomic import write_atomically
from treefast.persistence.container import pack, read_contents
from treefast.persistence.document import read_document, write_document

# The exceptions that Python, NumPy, pandas and the validation raise for an invalid field.
DECODING_ERRORS = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to one file. If that fails, an existing file is left unchanged.

    Parameters
    ----------
    model : treefast estimator, fitted or not
    path : str or path
        A symbolic link is followed. A replaced file keeps its mode and POSIX ACL.

    Raises
    ------
    ValueError
        If the model contains a function, or an object of a class that the format does not support.
        Write a scikit-learn `Pipeline` with `skops.io.dump` instead.

    Examples
    --------
    >>> import os, tempfile
    >>> from treefast import DecisionTreeClassifier, save
    >>> model = DecisionTreeClassifier().fit([["sun"], ["rain"]], ["walk", "bus"])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(model, f"{directory}/travel.treefast")
    ...     os.listdir(directory)
    ['travel.treefast']
    """
    if isinstance(model, Pipeline):
        raise UnsupportedModelError(
            "A Pipeline cannot be saved, because the format holds only treefast's estimators. "
            "Write it with skops.io.dump(pipeline, path); the manual's page 'Saving models' lists "
            "the types to trust when loading it. Use pickle only for files that you trust. If the "
            "other steps only encode categories or impute missing values, fit the estimator on "
            "the raw DataFrame and save that."
        )
    if not isinstance(model, BaseEstimator):
        raise UnsupportedModelError(
            f"save(model, path) takes a treefast estimator, but got a {type(model).__name__}. "
            "Use pickle for other objects."
        )
    # Decoding the document verifies that the file will load, and measures the memory it needs.
    limit = AllocationLimit(math.inf)
    try:
        contents = write_document(model)
        read_document(contents, limit)
    except DECODING_ERRORS as error:
        raise UnsupportedModelError(
            f"This {type(model).__name__} cannot be saved: {error}. Use pickle for it."
        ) from error
    write_atomically(path, pack(contents, limit.compute_min_file_size()))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one. No code in it is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        It has the same parameters and fitted attributes, and makes bit-identical predictions.

    Raises
    ------
    ValueError
        If the file is not a model, is truncated or altered, or is of a newer format.

    Examples
    --------
    >>> import tempfile
    >>> from treefast import DecisionTreeClassifier, load, save
    >>> model = DecisionTreeClassifier().fit([["sun"], ["rain"]], ["walk", "bus"])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(model, f"{directory}/travel.treefast")
    ...     load(f"{directory}/travel.treefast").predict([["rain"]]).tolist()
    ['bus']
    """
    name = os.fspath(path)
    contents, size = read_contents(name)
    try:
        return read_document(contents, AllocationLimit.for_file(size))
    except (*DECODING_ERRORS, zlib.error, OSError) as error:
        raise ValueError(f"{name!r} is corrupt: {error}") from error
