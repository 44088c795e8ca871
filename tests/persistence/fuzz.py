"""Corrupts files while keeping their checksums valid, and uses each model that loads.

A long run: ``python -m tests.persistence.fuzz FIRST_SEED N_SEEDS``.
"""

import copy
import faulthandler
import random
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

from tests.persistence.file_mutation import find_records, iter_locations, parse_file, write_raw_file
from tests.persistence.models import CASES, X, compute_outputs, get_single_trees
from tests.persistence.release_cases import NUMERIC_X
from tests.persistence.write_fixtures import CURRENT_FORMAT_DIRECTORY
from treefast import export_text, load

NAMES = sorted([*CASES, "many_classes_forest", "values"])
FILES = [CURRENT_FORMAT_DIRECTORY / f"{name}.treefast" for name in NAMES]
EDGE_VALUES = [
    *(None, True, False, -1, 0, 1, 2, 3, 255, 2**31 - 1, 2**31, 2**32, 2**63 - 1, 10**30),
    *(0.5, 1e308, float("nan"), "", "learn", "surrogate", "fractional", "softmax", "category"),
    *("<f8", "<i8", "|u1", "|O", "<U999999999", [], {}, [0], [1, 1]),
]
EDGE_NUMBERS = [0, 1, 2, 3, -1, 127, 255, 2**31 - 1, np.inf, np.nan, 1e308]


def mutate_file(data, document, rng):
    mutation = rng.randrange(8)
    if mutation < 3:
        array = rng.choice([each for each in find_records(document, "array") if "offset" in each])
        size = int(np.prod(array["shape"]))
        numbers = np.frombuffer(data, array["dtype"], size, array["offset"])
        with np.errstate(all="ignore"):
            edge_value = np.array(rng.choice([*EDGE_NUMBERS, *numbers[:8]])).astype(numbers.dtype)
        numbers[rng.randrange(size or 1) :][:1] = edge_value
        return
    if mutation == 3:
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        return
    locations = list(iter_locations(document))
    part, key = rng.choice(locations)
    if mutation == 4:
        del part[key]
    elif mutation == 5:
        source, name = rng.choice([each for each in locations if each[1] == key])
        part[key] = copy.deepcopy(source[name])
    elif mutation == 6 and type(part[key]) is int:
        part[key] += rng.choice([-8, -1, 1, 8])
    else:
        part[key] = copy.deepcopy(rng.choice(EDGE_VALUES))


def use_model(model):
    """A mutated model may not match X, in which case it raises the usual input errors."""
    with suppress(ValueError, TypeError):
        compute_outputs(model, X[:20])
    with suppress(ValueError, TypeError):
        compute_outputs(model, X[:2].assign(size=np.nan, depth=np.nan, colour=None))
    with suppress(ValueError, TypeError):
        compute_outputs(model, NUMERIC_X[:20])
    if not hasattr(model, "schema_"):
        return
    getattr(model, "feature_importances_", None)
    for tree in get_single_trees(model):
        export_text(tree, show_weights=True)
        with suppress(ValueError, TypeError):
            tree.decision_path(X[:5])
            tree.prune("pessimistic")


def run_case(seed, path):
    """Return whether the mutated file was "rejected" or "used"."""
    rng = random.Random(seed)
    data, document = parse_file(rng.choice(FILES))
    with warnings.catch_warnings(action="ignore"):
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            with suppress(
                LookupError, TypeError, ValueError, OverflowError
            ):  # After other mutations.
                mutate_file(data, document, rng)
        write_raw_file(path, data, document)
        try:
            model = load(path)
        except ValueError:
            return "rejected"
        use_model(model)
    return "used"


def main(first, count):
    outcomes = Counter()
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(first, first + count):
            faulthandler.dump_traceback_later(20, exit=True)
            try:
                outcomes[run_case(seed, Path(directory, "mutated"))] += 1
            except Exception as error:
                outcomes["failed"] += 1
                print(f"seed {seed}: {error!r}", flush=True)
    print(dict(outcomes))
    return outcomes["failed"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
