"""The kinds of booster that the search compares."""

from typing import NamedTuple

# Trees grow with the square root of the rows above this count.
REFERENCE_ROWS = 5000
MAX_SIZE_FACTOR = 8
MAX_SUBSAMPLED_ROWS = 5000


class Candidate(NamedTuple):
    max_leaf_nodes: int
    min_samples_leaf: int
    max_features: float
    has_random_thresholds: bool
    has_target_means: bool
    subsample: float = 0.8


# They differ in every respect, so that their errors partly cancel. The slowest comes first.
CANDIDATES = [
    Candidate(32, 2, 1.0, has_random_thresholds=True, has_target_means=False),
    Candidate(24, 3, 0.25, has_random_thresholds=False, has_target_means=True),
    Candidate(8, 1, 0.5, has_random_thresholds=True, has_target_means=True),
    Candidate(8, 1, 0.6, has_random_thresholds=False, has_target_means=False),
]


def list_candidates(n_rows: int, allows_target_means: bool, is_constant: bool) -> list[Candidate]:
    """If every feature `is_constant`, subsampling would only add noise to the baseline."""
    is_subsampled = n_rows <= MAX_SUBSAMPLED_ROWS and not is_constant
    size_factor = min(max(n_rows / REFERENCE_ROWS, 1) ** 0.5, MAX_SIZE_FACTOR)
    return [
        candidate._replace(
            max_leaf_nodes=round(candidate.max_leaf_nodes * size_factor),
            has_target_means=candidate.has_target_means and allows_target_means,
            subsample=candidate.subsample if is_subsampled else 1.0,
        )
        for candidate in CANDIDATES
    ]
