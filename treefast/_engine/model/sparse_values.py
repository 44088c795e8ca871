"""The class probabilities of a tree's leaves, where most are zero. Pickles name this module."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class SparseValues:
    """An array of `shape` (n_values, n_outputs, n_classes), in compressed sparse row form.

    Value k has the entries `starts[k]` to `starts[k + 1]` of `columns` and `nonzeros`. A column is
    an index into the flattened last two axes. `np.asarray` returns the dense array.
    """

    shape: tuple[int, int, int]
    starts: np.ndarray
    columns: np.ndarray
    nonzeros: np.ndarray

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        dense = np.zeros((len(self), math.prod(self.shape[1:])), dtype)
        dense[np.arange(len(self)).repeat(np.diff(self.starts)), self.columns] = self.nonzeros
        return dense.reshape(self.shape)

    def check(self) -> None:
        """Validate the indexes, which prediction uses without bounds checks."""
        n_values, n_outputs, n_classes = self.shape
        starts, columns = self.starts, self.columns
        if not (
            n_classes > 1
            and starts.shape == (n_values + 1,)
            and starts[0] == 0
            and (starts[:-1] < starts[1:]).all()
            and columns.shape == self.nonzeros.shape == (starts[-1],)
            and ((columns >= 0) & (columns < n_outputs * n_classes)).all()
        ):
            raise ValueError(
                f"The tree is corrupt: its sparse values of shape {self.shape} have invalid "
                "starts or columns."
            )
