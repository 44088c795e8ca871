"""Bootstrap sampling. A *bag* is the sample of rows and features of one base estimator."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from treefast._param_validation import ParameterError, is_integer
from treefast.data.training_set import TrainingSet
from treefast.ensemble._bootstrap import draw_counts
from treefast.tree.parameter_resolution import resolve_max_features

MAX_DRAWS = 2**31 - 1
# Above this, the weights of a bag might add up to infinity.
MAX_WEIGHT = np.finfo(np.float64).max / (2 * MAX_DRAWS)
# Limits on the subsampling of low-weight rows, so that a few huge weights do not empty the bags.
MAX_REFERENCE_OVER_MEAN = 2
MAX_WEIGHT_FACTOR = 10


@dataclass(frozen=True, slots=True)
class Bag:
    """A sample of rows, kept as the seed that draws it.

    Rows are drawn uniformly from those set in the packed bits of `eligible`, or from all if it is
    None. `features` is None if the member may use them all.
    """

    n_rows: int
    n_draws: int
    with_replacement: bool
    eligible: np.ndarray | None = None
    seed: int = 0
    features: np.ndarray | None = None

    def get_counts(self) -> np.ndarray:
        """Return the number of times that each row is drawn."""
        return self._draw_counts().astype(np.int32)

    def _draw_counts(self) -> np.ndarray:
        if self.eligible is None:
            return draw_counts(self.seed, self.n_rows, self.n_draws, self.with_replacement)
        rows = np.flatnonzero(np.unpackbits(self.eligible, count=self.n_rows))
        counts = np.zeros(self.n_rows)
        counts[rows] = draw_counts(self.seed, len(rows), self.n_draws, self.with_replacement)
        return counts

    def compute_weights(self, weights: np.ndarray | None) -> np.ndarray:
        """Return each row's weight times its count in the bag."""
        counts = self._draw_counts()
        if weights is None:
            return counts
        if weights.max() > MAX_WEIGHT:
            counts /= 2 * (MAX_DRAWS + 1)
        return counts * weights

    def get_rows(self) -> np.ndarray:
        """Return the indexes of the drawn rows, with repeats."""
        return np.repeat(np.arange(self.n_rows), self.get_counts())

    def get_out_of_bag_rows(self) -> np.ndarray:
        return np.flatnonzero(self._draw_counts() == 0)


@dataclass(frozen=True, slots=True)
class RowSample:
    """A bag that stores its sorted `rows`, because drawing a `Bag` takes time for each row of X."""

    rows: np.ndarray
    seed: int
    features: np.ndarray | None

    @property
    def n_draws(self) -> int:
        return len(self.rows)

    def get_rows(self) -> np.ndarray:
        return self.rows.astype(np.intp)


def iter_row_samples(
    data: TrainingSet, n_draws: int, with_replacement: bool, seed: int
) -> Iterator[np.ndarray]:
    """Yield samples of sorted row indexes. Each draw's probabilities are the rows' weights."""
    random = np.random.default_rng(seed)
    weights = np.ones(1) if data.weights is None else data.weights[data.weights > 0]
    eligible = None if data.weights is None else np.flatnonzero(data.weights)
    n_eligible, is_uniform = data.n_active_rows, weights.min() == weights.max()
    cumulative = np.cumsum(weights / weights.max())
    while True:
        if is_uniform:
            rows = random.choice(n_eligible, n_draws, with_replacement, shuffle=False)
        else:
            uniform = random.random(n_draws if with_replacement else 2 * n_draws)
            rows = cumulative[:-1].searchsorted(uniform * cumulative[-1], side="right")
            if not with_replacement:
                rows = _take_distinct_rows(rows, n_draws, weights, random)
        yield np.sort(rows if eligible is None else eligible[rows]).astype(np.int32)


def _take_distinct_rows(
    draws: np.ndarray, n_rows: int, weights: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Return the first `n_rows` distinct `draws`. If they are too few, draw among the others."""
    rows = draws[np.sort(np.unique(draws, return_index=True)[1])[:n_rows]]
    if len(rows) == n_rows:
        return rows
    keys = np.log(weights) + random.gumbel(size=len(weights))  # Their order is that of the draws.
    keys[rows] = np.inf
    return keys.argpartition(-n_rows)[-n_rows:]


def compute_bootstrap_weights(weights: np.ndarray) -> np.ndarray:
    """Return the weight that each row has in a bootstrap sample, per draw.

    A fully grown tree gives any row its own leaf, whatever its weight, so weights must affect
    which rows are drawn. A row below the reference weight is raised to it, and `draw_bags` draws
    it less often by the same factor. Rows above it keep their weights and are not drawn more
    often, so they are still out of bag for a third of the members.
    """
    largest = weights.max()
    scaled = weights[weights > 0] / largest
    weighted_mean = np.average(scaled, weights=scaled)
    reference = largest * min(weighted_mean, MAX_REFERENCE_OVER_MEAN * scaled.mean())
    with np.errstate(over="ignore"):
        return np.clip(reference, weights, weights * MAX_WEIGHT_FACTOR)


def draw_bags(
    data: TrainingSet, max_samples: float | None, with_replacement: bool, seeds: list[int]
) -> tuple[list[Bag], np.ndarray | None]:
    """Return a bag for each seed, and the weights for `Bag.compute_weights`."""
    n_rows, weights = len(data.y), data.weights
    if weights is None:
        n_draws = _count_draws(n_rows, max_samples, with_replacement)
        return [Bag(n_rows, n_draws, with_replacement, seed=seed) for seed in seeds], None
    has_weight = weights > 0
    bag_weights = compute_bootstrap_weights(weights) if with_replacement else weights
    probabilities = weights[has_weight] / bag_weights[has_weight]
    n_draws = _count_draws(round(probabilities.sum()), max_samples, with_replacement)
    eligible = None if has_weight.all() else np.packbits(has_weight)
    bags = [Bag(n_rows, n_draws, with_replacement, eligible, seed) for seed in seeds]
    if probabilities.min() == 1:
        return bags, weights

    def subsample_rows(bag: Bag) -> Bag:
        is_eligible = has_weight.copy()
        # seed + 2 draws the features.
        uniform = np.random.default_rng(bag.seed + 3).random(len(probabilities))
        is_eligible[has_weight] = uniform < probabilities
        return replace(bag, eligible=np.packbits(is_eligible))

    return list(map(subsample_rows, bags)), bag_weights


def _count_draws(n_eligible: int, max_samples: float | None, with_replacement: bool) -> int:
    if max_samples is None:
        return n_eligible
    n_draws = int(max_samples if is_integer(max_samples) else max(max_samples * n_eligible, 1))
    limit = MAX_DRAWS if with_replacement else n_eligible
    if n_draws > limit:
        raise ParameterError(
            f"max_samples={max_samples} gives {n_draws:,} rows, but the maximum is {limit:,}."
        )
    return n_draws


def draw_features(
    seed: int, n_features: int, max_features: float, with_replacement: bool
) -> np.ndarray | None:
    """Return the sorted features of the bag with this seed, with repeats, or None for all."""
    n_draws = resolve_max_features(max_features, n_features)
    if n_draws > n_features:
        raise ParameterError(
            f"max_features={max_features} exceeds the {n_features} feature(s) of X."
        )
    if n_draws == n_features and not with_replacement:
        return None
    return Bag(n_features, n_draws, with_replacement, seed=seed + 2).get_rows()


def list_bag_features(bags: list[Bag], n_features: int) -> list[np.ndarray]:
    return [np.arange(n_features) if bag.features is None else bag.features for bag in bags]
