"""The k-nearest-neighbors classifier."""

from dataclasses import KW_ONLY, field
from typing import Any, ClassVar

import numpy as np

from treefast._param_validation import (
    Constraint,
    check_parameters,
    generate_init,
    integer,
    one_of,
    with_shared_parameters,
)
from treefast._snapshot import take_snapshot
from treefast.baselines.base import ProbabilisticBaseline
from treefast.baselines.encoding import (
    ENCODING_PARAMETERS,
    SCALING,
    drop_zero_weight_rows,
    iterate_row_blocks,
    learn_encoding,
)
from treefast.baselines.neighbor_search import NeighborSearch
from treefast.data import EncodedFeatures, count_rows
from treefast.data.feature_matrix import take_rows
from treefast.data.training_set import TrainingSet


def normalize_votes(
    rows: np.ndarray, labels: np.ndarray, votes: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Return each class's fraction of each row's votes, or zeros for a row without votes."""
    flat_indices = (rows * shape[1] + labels).ravel()
    sums = np.bincount(flat_indices, votes.ravel(), shape[0] * shape[1]).reshape(shape)
    totals = sums.sum(axis=1, keepdims=True)
    return sums / np.where(totals > 0, totals, 1)


@with_shared_parameters(ENCODING_PARAMETERS)
@generate_init()
class KNeighborsClassifier(ProbabilisticBaseline):
    """A vote of the nearest training rows. Of equidistant rows, the earlier is nearer.

    Distance is Euclidean over the scaled numeric features, and each differing category adds 2 to
    its square. A row of weight 3 counts as three neighbors. A row of weight 0.5 counts as one
    neighbor with half a vote.

    Parameters
    ----------
    n_neighbors : int, default=5
        If there are fewer training rows, all vote.
    weights : {"uniform", "distance"}, default="uniform"
        With "distance", a vote is divided by its distance, and exact matches alone vote if any do.
    algorithm : {"auto", "kd_tree", "brute"}, default="auto"
        This changes only the speed.
    {shared}

    Attributes
    ----------
    search_ : NeighborSearch
        The training rows whose weight is not zero.
    labels_ : int32 array
        Their classes, as indices into `classes_`.
    sample_weight_ : array or None
        The weights of all training rows.

    Examples
    --------
    >>> X = [[1.0, "red"], [2.0, "red"], [8.0, "blue"], [None, "blue"]]
    >>> KNeighborsClassifier(1).fit(X, ["a", "a", "b", "b"]).predict([[7, "blue"]]).tolist()
    ['b']
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_neighbors": integer(1),
        "weights": one_of("uniform", "distance"),
        "algorithm": one_of("auto", "kd_tree", "brute"),
        "scaling": SCALING,
    }

    n_neighbors: int = 5
    _: KW_ONLY
    weights: str = "uniform"
    algorithm: str = "auto"
    scaling: str | None = "standard"
    categorical_features: Any = "from_dtype"
    search_: NeighborSearch = field(init=False)
    labels_: np.ndarray = field(init=False)
    sample_weight_: np.ndarray | None = field(init=False)

    def _learn(self, data: TrainingSet) -> dict[str, Any]:
        X, labels, weights = drop_zero_weight_rows(data)
        if isinstance(X, np.ndarray):
            X = np.array(X, np.float64, order="C")  # Copied, since the model stores it.
        encoding = learn_encoding(data.schema, X, weights, self.scaling)
        numbers, codes = encoding.encode(X)
        return {
            "search_": NeighborSearch(encoding, numbers, codes),
            "labels_": labels.astype(np.int32),
            "sample_weight_": None if data.weights is None else data.weights.astype(np.float64),
        }

    def _search(self, X: EncodedFeatures, n_neighbors: int) -> tuple[np.ndarray, np.ndarray]:
        queries = self.search_.encoding.encode(X)
        neighbors = self.search_.find(queries, int(n_neighbors), self.algorithm)
        return np.sqrt(neighbors["square"]), neighbors["point"]

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances and the indices of each row's nearest training rows.

        Parameters
        ----------
        X : array, list of rows, or table
        n_neighbors : int, optional
            By default, the constructor's `n_neighbors`.
        return_distance : bool, default=True
            If False, only the indices are returned.
        """
        self = take_snapshot(self)
        n_neighbors = self.n_neighbors if n_neighbors is None else n_neighbors
        integer(1).check(n_neighbors, "n_neighbors", "kneighbors")
        distances, points = self._search(self._encode(X), n_neighbors)
        if self.sample_weight_ is not None:
            points = np.flatnonzero(self.sample_weight_)[points]
        return (distances, points.copy()) if return_distance else points.copy()

    def _compute_probabilities(self, X: EncodedFeatures) -> np.ndarray:
        check_parameters(self, self._constraints)
        probabilities = np.empty((count_rows(X), len(self.classes_)))
        n_neighbors = min(self.n_neighbors, 2**62)
        weights = self.sample_weight_
        weights = None if weights is None else weights[weights > 0]
        for rows in iterate_row_blocks(len(probabilities), n_neighbors + self.schema_.n_features):
            distances, points = self._search(take_rows(X, rows), n_neighbors)
            votes = np.ones(points.shape)
            if weights is not None:
                counts = weights[points].clip(1, n_neighbors)
                n_remaining = n_neighbors - (counts.cumsum(axis=1) - counts)
                votes = np.minimum(weights[points], 1) * n_remaining.clip(0, counts)
            if self.weights == "distance":
                nearest = distances[:, :1]
                is_farther = distances > nearest
                votes[is_farther] *= (nearest / np.where(is_farther, distances, 1))[is_farther]
            queries = np.arange(len(points))[:, None]
            shape = len(points), probabilities.shape[1]
            probabilities[rows] = normalize_votes(queries, self.labels_[points], votes, shape)
        return probabilities
