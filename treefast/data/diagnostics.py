"""Warnings about input that is valid, but probably not what the user intended."""

import contextlib
import os
import sys
import warnings
from pathlib import Path
from typing import Any

from treefast.data.feature import Feature

PACKAGE_DIRECTORY = f"{Path(__file__).parents[1]}{os.sep}"
# A booster reads its input inside a context manager.
INTERNAL_PREFIXES = PACKAGE_DIRECTORY, contextlib.__file__.removesuffix(".py")
MIN_UNSEEN_ROWS = 10
MAX_SAMPLE_ROWS = 2_000


def warn_user(message: str) -> None:
    """Issue a `UserWarning` that is attributed to the first caller outside the package."""
    warnings.warn(message, UserWarning, skip_file_prefixes=INTERNAL_PREFIXES)


def warn_if_reordered(X: Any, **arguments: Any) -> None:
    """Warn for each pandas argument whose index is a permutation of the index of X."""
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(X, pandas.DataFrame)):
        return
    for name, argument in arguments.items():
        if not isinstance(argument, pandas.Series | pandas.DataFrame):
            continue
        index = argument.index
        if len(index) != len(X) or index.nlevels != X.index.nlevels or index.equals(X.index):
            continue
        if index.isin(X.index).all() and X.index.isin(index).all():
            warn_user(
                f"The indexes of X and {name} hold the same labels in another order. Rows are "
                f"matched by position: pass {name}.loc[X.index] to match them by label, or "
                f"{name}.to_numpy() if the positions are correct."
            )


def warn_all_unseen(feature: Feature, sample: list[Any]) -> None:
    """Warn that a batch has no known category. `sample` has the first non-missing values.

    These are ordinary and get no warning: a few rows, the rows of one new category, and
    identifiers, which rarely repeat.
    """
    if len(sample) >= MIN_UNSEEN_ROWS and 2 <= len(set(sample)) <= len(sample) / 2:
        warn_user(
            f"Every value in column {feature.name!r} of X is an unseen category, and is treated "
            f"as missing: it holds values such as {sample[0]!r}, but held {feature.levels[0]!r} "
            "at fit."
        )
