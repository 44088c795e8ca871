"""Boosting test cases that run in a subprocess."""

import hashlib
from functools import partial

import numpy as np

from tests.ensemble.boosting.boosters import (
    LOSSES,
    SEARCHES,
    get_round_parameter,
    make_booster,
    make_mixed_data,
    make_numeric_data,
    predict_raw,
)
from tests.support.process_cases import assert_interrupted


def compute_models_digest():
    digest = hashlib.sha256()
    for loss in LOSSES:
        X, y, weights = make_mixed_data(loss, 1500, 300)
        for search in SEARCHES:
            model = make_booster(search, loss, 3, subsample=0.8, n_iter_no_change=9).fit(
                X, y, weights
            )
            digest.update(predict_raw(model, X).tobytes() + model.validation_score_.tobytes())
    return digest.hexdigest()


def check_interruption(search):
    for loss, n_jobs, depth in [("huber", 2, 3), ("multiclass", 3, None)]:
        X, y, _ = make_numeric_data(loss, 60_000)
        model = make_booster(search, loss, n_jobs=n_jobs, warm_start=True).fit(X[:99], y[:99])
        model.set_params(max_depth=depth, **get_round_parameter(search, 10**6))
        before, expected = dict(vars(model)), predict_raw(model, X)
        assert_interrupted(partial(model.fit, X, y))
        assert vars(model).keys() == before.keys()
        assert all(value is before[name] for name, value in vars(model).items())
        assert np.array_equal(predict_raw(model, X), expected)
