"""Exact k-nearest-neighbor search. A KD-tree or a matrix product only prunes candidates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from treefast.baselines._column_statistics import scale_rows
from treefast.baselines._neighbor_heap import NEIGHBOR, NeighborHeaps
from treefast.baselines.encoding import (
    BLOCK_SIZE,
    EncodedRows,
    Encoding,
    compute_min_max,
    iterate_row_blocks,
)

MAX_ONE_HOT_WIDTH = 16
QUERY_BLOCK_SIZE = 256
MAX_COORDINATE = 1e6  # Embedded queries are clipped to this, so that float32 cannot overflow.
MIN_PRESELECT_WIDTH = 256  # From this width, exact distances cost more than ranking their bounds.
MAX_DUPLICATES = 32  # A KD-tree cannot split duplicate rows, so a query reads them all.


def _push_lowest_bounds(heaps: NeighborHeaps, bounds: np.ndarray, n_neighbors: int) -> None:
    """Push the points of lowest bound, which prune most others, and set their bounds to NaN."""
    candidates = bounds.argpartition(n_neighbors - 1, axis=1)[:, :n_neighbors].copy()
    heaps.push_candidates(candidates)
    np.put_along_axis(bounds, candidates, np.nan, axis=1)


@dataclass
class NeighborSearch:
    """The training rows, as the two arrays of `EncodedRows`, with lazily built search indexes.

    The indexes hold *embeddings* of rows, whose distances are lower bounds on the exact ones:
    categories may share a one-hot column, and distant queries are clipped.
    """

    encoding: Encoding
    numbers: np.ndarray
    levels: np.ndarray

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.encoding, self.numbers, self.levels)

    @property
    def _points(self) -> EncodedRows:
        return EncodedRows(self.numbers, self.levels)

    @cached_property
    def _normalization(self) -> tuple[np.ndarray, float]:
        """A center, and a factor that scales every row to within 1 of it, for float32 accuracy."""
        numbers = self.numbers
        means = np.ones(len(numbers)) @ numbers / len(numbers)
        minimums, maximums = compute_min_max(numbers)
        extents = np.maximum(maximums - means, means - minimums)
        radius = (extents * self.encoding.number_factors).max(initial=1e-100)
        mean_row = EncodedRows(means[None], np.full((1, self.levels.shape[1]), -1))
        center = self.encoding.to_dense_inputs(mean_row, np.float64, MAX_ONE_HOT_WIDTH)[0]
        return center, 1 / max(radius, bool(self.levels.size))

    def _embed(self, points: EncodedRows) -> np.ndarray:
        center, factor = self._normalization
        embedding = self.encoding.to_dense_inputs(points, np.float64, MAX_ONE_HOT_WIDTH)
        scale_rows(embedding, center, np.full(len(center), factor), embedding)
        return embedding

    def _embed_queries(self, queries: EncodedRows) -> np.ndarray:
        embedding = self._embed(queries)
        return embedding.clip(-MAX_COORDINATE, MAX_COORDINATE, out=embedding)

    def _hash_rows(self) -> np.ndarray:
        numbers, codes = self._points
        factors = np.cos(np.arange(numbers.shape[1] + codes.shape[1]))
        return numbers @ factors[: numbers.shape[1]] + codes @ factors[numbers.shape[1] :]

    @cached_property
    def _has_many_duplicates(self) -> bool:
        hashes = np.sort(self._hash_rows())
        return bool((hashes[MAX_DUPLICATES:] == hashes[:-MAX_DUPLICATES]).any())

    @cached_property
    def _trees(self) -> dict[int | None, tuple[np.ndarray, cKDTree]]:
        return {}

    def _get_tree(self, max_duplicates: int | None) -> tuple[np.ndarray, cKDTree]:
        """Return row indices and their KD-tree, with at most `max_duplicates` copies of a row."""
        if max_duplicates not in self._trees:
            rows = np.arange(len(self.numbers))
            if max_duplicates is not None:
                values = np.hstack(self._points)
                rows = np.argsort(self._hash_rows(), kind="stable")
                is_excess = np.zeros(len(rows), bool)
                is_duplicate = np.append(False, (np.diff(values[rows], axis=0) == 0).all(axis=1))
                run = np.cumsum(~is_duplicate)
                is_excess[max_duplicates:] = run[max_duplicates:] == run[:-max_duplicates]
                rows = rows[~is_excess]
            points = self._points if max_duplicates is None else self._points.take(rows)
            embedding = self._embed(points)
            self._trees[max_duplicates] = rows, cKDTree(embedding, leafsize=32, balanced_tree=False)
        return self._trees[max_duplicates]

    @cached_property
    def _augmented_embeddings(self) -> np.ndarray:
        """Each embedding x and |x|². The product with (-2 * q, 1) is |x - q|² - |q|²."""
        augmented = np.empty((len(self.numbers), self._width + 1), np.float32)
        for rows in iterate_row_blocks(len(augmented), 4 * augmented.shape[1], min_rows=1):
            embedding = self._embed(self._points.take(rows))
            augmented[rows, -1] = self._bound_squared_norms(embedding)
            augmented[rows, :-1] = embedding
        return augmented

    @property
    def _width(self) -> int:
        return len(self._normalization[0])

    def _bound_squared_norms(self, embedding: np.ndarray) -> np.ndarray:
        """Return squared norms, reduced by a bound on the float32 error of a distance."""
        return np.vecdot(embedding, embedding) * (1 - (self._width + 10) * 2.0**-22) - 1e-30

    def find(self, queries: EncodedRows, n_neighbors: int, algorithm: str) -> np.ndarray:
        """Return queries x neighbors, nearest first, as records of `point` and squared distance."""
        if algorithm == "auto":
            is_narrow = self._width <= 15 and len(self.numbers) >= 64 * 2**self._width
            algorithm = "kd_tree" if is_narrow else "brute"
        n_neighbors = min(n_neighbors, len(self.numbers))
        if algorithm == "kd_tree" and self._width:
            return self._search_kd_tree(queries, n_neighbors)
        return self._search_brute_force(queries, n_neighbors)

    def _create_heaps(self, queries: EncodedRows, n_neighbors: int) -> NeighborHeaps:
        return NeighborHeaps(self._points, queries, self.encoding.number_factors, n_neighbors)

    def _search_brute_force(self, queries: EncodedRows, n_neighbors: int) -> np.ndarray:
        neighbors = np.empty((len(queries.numbers), n_neighbors), NEIGHBOR)
        is_wide = self._width >= MIN_PRESELECT_WIDTH
        for start in range(0, len(neighbors), QUERY_BLOCK_SIZE):
            rows = slice(start, start + QUERY_BLOCK_SIZE)
            embedding = self._embed_queries(queries.take(rows))
            offsets = self._bound_squared_norms(embedding)
            padded = np.empty((len(embedding), self._width + 1), np.float32)
            scale_rows(embedding, np.zeros(self._width), np.full(self._width, -2.0), padded)
            padded[:, -1] = 1
            heaps = self._create_heaps(queries.take(rows), n_neighbors)
            step = BLOCK_SIZE // len(embedding)
            for first in range(0, len(self.numbers), step):
                bounds = padded @ self._augmented_embeddings[first : first + step].T
                if first == 0 and is_wide and n_neighbors < bounds.shape[1]:
                    _push_lowest_bounds(heaps, bounds, n_neighbors)
                heaps.push_within_bounds(first, bounds, offsets, self._normalization[1] ** 2)
            neighbors[rows] = heaps.sort()
        return neighbors

    def _search_kd_tree(
        self, queries: EncodedRows, n_neighbors: int, n_extra: int = 1
    ) -> np.ndarray:
        """Query the KD-tree, and retry with more candidates where the last neighbor may be tied."""
        drops_duplicates = n_extra > 1 or self._has_many_duplicates
        points, tree = self._get_tree(n_neighbors if drops_duplicates else None)
        n_candidates = n_neighbors + n_extra
        if n_candidates > len(points) or n_extra > max(1, len(self.numbers) // 256):
            return self._search_brute_force(queries, n_neighbors)
        neighbors = np.empty((len(queries.numbers), n_neighbors), NEIGHBOR)
        for rows in iterate_row_blocks(len(neighbors), n_candidates):
            block = queries.take(rows)
            distances, candidates = tree.query(self._embed_queries(block), n_candidates)
            heaps = self._create_heaps(block, n_neighbors)
            heaps.push_candidates(points[candidates])
            neighbors[rows] = heaps.sort()
            last = np.sqrt(neighbors["square"][rows, -1]) * self._normalization[1]
            if (needs_retry := distances[:, -1] <= last * (1 + 1e-9) + 1e-14).any():
                retried = self._search_kd_tree(block.take(needs_retry), n_neighbors, 8 * n_extra)
                neighbors[rows][needs_retry] = retried
        return neighbors
