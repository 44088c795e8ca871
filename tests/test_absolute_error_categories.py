"""Under absolute error, the best category partition is a prefix of the order by preference."""

import numpy as np
import pytest

from treefast._engine.split.absolute_error_categories import compute_preferences

TARGETS = {
    "continuous": lambda rng, size: rng.normal(size=size),
    "heavy tails": lambda rng, size: rng.standard_cauchy(size),
    "heavy ties": lambda rng, size: rng.integers(-2, 3, size).astype(float),
    "near ties": lambda rng, size: rng.integers(1, 5, size) + rng.integers(3, size=size) * 4e-16,
    "mostly zero": lambda rng, size: rng.normal(size=size) * (rng.random(size) < 0.4),
}


def make_rows(rng, kind, weighted, n_rows, n_categories):
    targets = np.sort(TARGETS[kind](rng, n_rows))
    weights = rng.lognormal(size=n_rows) if weighted else np.ones(n_rows)
    codes = np.append(
        np.arange(n_categories), rng.integers(n_categories, size=n_rows - n_categories)
    )
    return targets, weights, rng.permutation(codes).astype(np.int32)


def compute_losses(targets, weights, codes):
    """Return the loss of each category (rows) for each candidate prediction (columns)."""
    losses = np.zeros((codes.max() + 1, len(targets)))
    np.add.at(losses, codes, weights[:, None] * np.abs(targets[:, None] - targets))
    return losses


def compute_min_partition_loss(losses, partitions):
    return ((partitions @ losses).min(axis=1) + ((1 - partitions) @ losses).min(axis=1)).min()


def compute_min_subset_loss(losses):
    subsets = np.arange(1, 2 ** (len(losses) - 1))
    return compute_min_partition_loss(losses, (subsets[:, None] >> np.arange(len(losses))) & 1)


def compute_min_prefix_loss(losses, keys):
    return compute_min_partition_loss(losses[np.argsort(keys)], np.tri(len(losses))[:-1])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", TARGETS)
def test_a_prefix_is_the_best_of_all_subsets(kind, weighted):
    rng = np.random.default_rng(0)
    for _ in range(150):
        n_categories = rng.integers(2, 9)
        rows = make_rows(rng, kind, weighted, n_categories + rng.integers(25), n_categories)
        losses = compute_losses(*rows)
        preferences = compute_preferences(*rows, n_categories)
        assert compute_min_prefix_loss(losses, preferences) == pytest.approx(
            compute_min_subset_loss(losses), 1e-12
        )


@pytest.mark.parametrize("n_categories", [3, 40, 150])
@pytest.mark.parametrize("kind", TARGETS)
def test_preferences_come_from_the_best_pair_of_centers(kind, n_categories):
    rows = make_rows(np.random.default_rng(1), kind, True, 200, n_categories)
    losses = compute_losses(*rows)
    pair_losses = np.array([np.minimum(column[:, None], losses).sum(axis=0) for column in losses.T])
    lower, upper = np.nonzero(np.triu(pair_losses <= pair_losses.min() * (1 + 1e-12)))
    preferences = np.array(compute_preferences(*rows, n_categories))
    errors = np.abs(losses[:, lower] - losses[:, upper] - preferences[:, None]).max(axis=0)
    assert errors.min() <= 1e-12 * losses.max()


def test_beats_ordering_by_median():
    # Categories 1 and 2 each slightly prefer the side opposite to their own median.
    targets = np.array([-10.0, -10, -10, -1, 1, 10, 10, 10])
    weights = np.array([50.0, 2, 1, 2, 2, 1, 2, 50])
    codes = np.array([0, 2, 1, 1, 2, 2, 1, 3], dtype=np.int32)
    losses = compute_losses(targets, weights, codes)
    medians = targets[losses.argmin(axis=1)]
    preferences = compute_preferences(targets, weights, codes, 4)
    assert compute_min_prefix_loss(losses, preferences) == compute_min_subset_loss(losses)
    assert compute_min_prefix_loss(losses, medians) > compute_min_subset_loss(losses)


def test_constant_targets_give_no_preference():
    assert compute_preferences(np.ones(3), np.ones(3), np.arange(3, dtype=np.int32), 3) == [0, 0, 0]


@pytest.mark.parametrize("codes", [[0, 1], [0, 1, 2], [-1, 0, 1]])
def test_malformed_categories_are_rejected(codes):
    with pytest.raises(ValueError, match="categories must"):
        compute_preferences(np.zeros(3), np.ones(3), np.array(codes, dtype=np.int32), 2)
