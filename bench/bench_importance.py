"""Out-of-bag permutation importance against scikit-learn's with ``n_repeats=1``."""

import numpy as np
import pytest
import sklearn.ensemble
from sklearn.inspection import permutation_importance

import treefast
from bench.targets import Target, make_speedup_metric

GROUP = "Permutation importance"
N_TREES = 10
CASES = [(20_000, 8, False), (20_000, 8, True), (30_000, 28, False), (5_000, 400, False)]
TARGETS = [
    Target(
        "Out-of-bag importance: speedup over scikit-learn, worst case",
        [GROUP],
        make_speedup_metric("scikit-learn"),
        min,
        minimum=10,
    )
]
IMPLEMENTATIONS = {
    "treefast": (treefast, treefast.oob_permutation_importance, {}),
    "scikit-learn": (sklearn.ensemble, permutation_importance, {"n_repeats": 1}),
}


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize(("rows", "columns", "is_regression"), CASES)
def test_importance(measure_call, rows, columns, is_regression, implementation):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns), dtype=np.float32)
    y = X[:, :4] @ [1, 0.7, 0.4, 0.1] + X[:, 0] * X[:, 1] + random.standard_normal(rows)
    y = y if is_regression else (y > 0).astype(np.int64)
    library, importance, settings = IMPLEMENTATIONS[implementation]
    forest_type = library.RandomForestRegressor if is_regression else library.RandomForestClassifier
    forest = forest_type(N_TREES, n_jobs=1, random_state=0).fit(X, y)
    measure_call(
        lambda: importance(forest, X, y, n_jobs=1, random_state=0, **settings),
        GROUP,
        f"{rows:,} rows x {columns}, {'regression' if is_regression else 'classification'}",
        implementation,
        rounds=3,
    )
