"""Derives the engine's seed from a tree's `random_state`, alone or in an ensemble."""

import threading
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from treefast._param_validation import is_integer

_thread_state = threading.local()


def draw_tree_seed(random_state: Any) -> int:
    if is_integer(random_state):  # Creating a generator takes as long as growing a small tree.
        if not hasattr(_thread_state, "generator"):
            _thread_state.generator = np.random.RandomState()
        _thread_state.generator.seed(random_state)
        random_state = _thread_state.generator
    return int(check_random_state(random_state).randint(2**63 - 1, dtype=np.int64))
