"""The two ways to evaluate a model on a grid: predicting at each point, and traversing its trees.

Both return an array of shape (n_outputs, n_rows, n_points) or, given weights, their weighted sum
over the rows, of shape (n_outputs, 1, n_points).
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, product
from typing import Any

import numpy as np

from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
from treefast.data import EncodedFeatures, Schema, count_rows
from treefast.data.feature_matrix import replace_columns, take_rows
from treefast.ensemble.additive_model import AdditiveModel, TreeTerm
from treefast.ensemble.boosting.links import apply_inverse_link
from treefast.inspection._grid_traversal import Traversal

# A block's scores should fit the cache, but each block partitions the grid again.
CACHED_SCORES = 1 << 18
MIN_BLOCK_ROWS, MAX_BLOCK_ROWS = 1 << 7, 1 << 13
MAX_BLOCK_VALUES = 1 << 23
MAX_BATCH_NODES = 1 << 18  # A forest's compact trees are expanded in batches of this size.
MIN_TASKS = 4


@dataclass(frozen=True)
class GridQuery:
    """`grid` maps a feature's index to its encoded value at each point. `weights` sum to 1."""

    X: EncodedFeatures
    grid: dict[int, np.ndarray]
    response_method: str
    offset: np.ndarray | None
    weights: np.ndarray | None

    @property
    def n_points(self) -> int:
        return len(next(iter(self.grid.values())))

    def reduce_rows(self, responses: np.ndarray, rows: slice) -> np.ndarray:
        """Convert the responses of `rows`, of shape (n_points, n_rows, n_outputs), to a result."""
        if self.weights is None:
            return responses.T
        return np.einsum("pro,r->op", responses, self.weights[rows])[:, None]

    def select_outputs(self, responses: np.ndarray, axis: int) -> np.ndarray:
        """Keep only the second of two probabilities."""
        is_binary = self.response_method == "predict_proba" and responses.shape[axis] == 2
        return np.split(responses, 2, axis)[1] if is_binary else responses


class _EncodedSchema(Schema):
    """Lets a model's prediction methods take rows that are already encoded."""

    def encode(self, X: Any, *args: Any, **kwargs: Any) -> EncodedFeatures:
        return X


def predict_on_grid(model: Any, query: GridQuery) -> np.ndarray:
    """Predict at each point. Few rows are repeated, so that one call covers several points."""
    model = copy.copy(model)
    model.schema_ = _EncodedSchema(*model.schema_.__reduce__()[1])
    predict, n_rows = getattr(model, query.response_method), count_rows(query.X)
    step, parts = max(_count_block_rows(model.schema_.n_features) // n_rows, 1), []
    for first in range(0, query.n_points, step):
        count = min(step, query.n_points - first)
        rows = np.tile(np.arange(n_rows), count) if count > 1 else slice(None)
        columns = {
            index: values[first : first + count].repeat(n_rows)
            for index, values in query.grid.items()
        }
        arguments = {} if query.offset is None else {"offset": query.offset[rows]}
        responses = predict(replace_columns(take_rows(query.X, rows), columns), **arguments)
        responses = query.select_outputs(responses.reshape(count, n_rows, -1), axis=2)
        parts.append(query.reduce_rows(responses, slice(None)))
    return np.concatenate(parts, axis=2)


def traverse_on_grid(additive: AdditiveModel, query: GridQuery) -> np.ndarray:
    """Traverse each tree once for each block of rows. No task depends on the number of threads."""
    link = "identity" if query.response_method == "decision_function" else additive.link
    n_rows, n_scores = count_rows(query.X), len(additive.baseline)
    starts = additive.baseline + (np.zeros((n_rows, 1)) if query.offset is None else query.offset)
    # Without a link, a leaf needs only the total weight of its rows.
    leaf_weights = query.weights if link == "identity" else None
    row_size = query.n_points * n_scores if leaf_weights is None else 1
    max_rows = _count_block_rows(max(additive.schema.n_features, row_size))
    step = min(max(CACHED_SCORES // row_size, MIN_BLOCK_ROWS), max_rows)
    blocks = [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
    n_groups = 1 if leaf_weights is None else max(MIN_TASKS // len(blocks), 1)
    n_result_rows = n_rows if query.weights is None else 1
    totals = np.zeros((query.n_points, n_result_rows, n_scores)).T  # The traversal's layout.

    def evaluate_block(terms: list[TreeTerm], rows: slice, worker: int) -> np.ndarray:
        weights = None if leaf_weights is None else leaf_weights[rows]
        traversal = Traversal(query.X, rows.start, rows.stop, query.grid, n_scores, weights)
        scores = traversal.sum_terms(terms, pool, worker)
        if link == "identity":
            return scores.T
        scores += starts[rows]
        # NumPy reduces the short class axis of softmax several times faster if it is strided.
        responses = apply_inverse_link(link, np.asfortranarray(scores.reshape(-1, n_scores)))
        responses = query.select_outputs(responses.reshape(*scores.shape[:2], -1), axis=2)
        return query.reduce_rows(responses, rows)

    max_nodes = MAX_BATCH_NODES if link == "identity" else np.inf
    n_threads = count_threads(additive.model.n_jobs, n_rows * query.n_points)
    with ThreadPool(n_threads) as pool:
        for batch in _batch_terms(additive, max_nodes):
            groups = [batch[first::n_groups] for first in range(n_groups)]
            for tasks in batched(product(groups, blocks), 2 * n_threads + MIN_TASKS, strict=False):
                parts = _map_tasks(pool, evaluate_block, tasks)
                for (_, rows), part in zip(tasks, parts, strict=True):
                    totals[:, rows if query.weights is None else slice(None)] += part
    if link == "identity":
        totals /= additive.divisor
        totals += query.reduce_rows(starts[None], slice(None))
    if query.response_method == "predict_proba":
        totals.clip(0, 1, out=totals)  # Difference arrays leave rounding errors.
    return query.select_outputs(totals, axis=0)


def _count_block_rows(values_per_row: int) -> int:
    return min(max(MAX_BLOCK_VALUES // values_per_row, 1), MAX_BLOCK_ROWS)


def _batch_terms(additive: AdditiveModel, max_nodes: float) -> Iterator[list[TreeTerm]]:
    batch: list[TreeTerm] = []
    n_nodes = 0
    for term in additive.iter_terms():
        if n_nodes > max_nodes:
            yield batch
            batch, n_nodes = [], 0
        batch.append(term._replace(values=np.ascontiguousarray(term.values)))
        n_nodes += term.tree.node_count
    yield batch


def _map_tasks(
    pool: ThreadPool, function: Callable[..., np.ndarray], tasks: Sequence[tuple[Any, ...]]
) -> list[np.ndarray]:
    """Return `function(*task, worker)` for each task, in order."""
    results: dict[int, np.ndarray] = {}
    pool.for_each(
        lambda index, worker: results.setdefault(index, function(*tasks[index], worker)), len(tasks)
    )
    return [results[index] for index in range(len(tasks))]
