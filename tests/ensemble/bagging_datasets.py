"""Data for the tests of bagging, Dask and importance."""

import numpy as np
import pandas as pd

from tests.support.estimators import make_weight_check_xfails

RESAMPLING_CHECKS = make_weight_check_xfails("Rows are resampled.")


def make_mixed_dataset(has_classes=True, n_rows=300, has_missing=True):
    """Numbers, text and a category that is declared out of order."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "depth": rng.normal(size=n_rows),
            "sky": pd.Categorical(
                rng.choice(["sun", "fog", "rain"], n_rows), ["sun", "rain", "fog"]
            ),
            "size": rng.integers(5, size=n_rows),
            "width": rng.normal(size=n_rows).astype(np.float32),
        }
    )
    y = (X["depth"] + (X["sky"] == "sun") + X["width"] / 2 + rng.normal(size=n_rows) / 2).to_numpy()
    if has_missing:
        for name in "depth", "sky":
            X[name] = X[name].mask(rng.random(n_rows) < 0.15)
    return X, np.array(["low", "mid", "high"])[np.digitize(y, [0, 1])] if has_classes else y
