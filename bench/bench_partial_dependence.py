"""Partial dependence against both methods of scikit-learn, and against a loop over `predict`.

scikit-learn explains its own model with the same settings. Its "recursion" method does not read
the rows, and returns an approximation of the mean over them.
"""

from functools import cache, partial
from itertools import product

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.inspection
from threadpoolctl import threadpool_limits

import treefast
from bench.targets import Target, make_speedup_metric
from treefast.inspection.dependence import partial_dependence

GROUP = "Partial dependence"
BRUTE, RECURSION, LOOP = "scikit-learn, brute", "scikit-learn, recursion", "loop over predict"
TRAINING_ROWS = 10_000
MODELS = {
    "boosted regressor": ("HistGradientBoostingRegressor", {"early_stopping": False}),
    "boosted classifier": ("HistGradientBoostingClassifier", {"early_stopping": False}),
    "forest of 10 full trees": ("RandomForestRegressor", {"n_estimators": 10}),
}
# (rows, features, grid resolution, kind)
QUERIES = {
    "200 rows": (200, [0], 100, "average"),
    "10,000 rows": (10_000, [0], 100, "average"),
    "1,000 rows, individual curves": (1_000, [0], 100, "individual"),
    "1,000 rows, two features": (1_000, [0, 1], 20, "average"),
}
TARGETS = [
    Target(
        f"Partial dependence: speedup over {description}, worst case",
        [GROUP],
        make_speedup_metric(peer),
        min,
        minimum=minimum,
    )
    for description, peer, minimum in [
        ("scikit-learn's brute method", BRUTE, 10),
        ("a loop over treefast's predict", LOOP, 1),
    ]
]


@cache
def make_dataset():
    random = np.random.default_rng(0)
    X = random.standard_normal((TRAINING_ROWS, 12))
    return X, X[:, :4] @ [1, 0.7, 0.4, 0.1] + X[:, 0] * X[:, 1] + random.standard_normal(len(X))


@cache
def get_fitted_model(library, name):
    (X, y), (class_name, settings) = make_dataset(), MODELS[name]
    model = getattr(library, class_name)(random_state=0, **settings)
    model.set_params(**dict.fromkeys(model.get_params().keys() & {"n_jobs"}, 1))
    return model.fit(X, y > 0 if "Classifier" in class_name else y)


def predict_in_loop(model, X, features, grid_resolution, kind):
    predict, changed, results = getattr(model, "predict_proba", model.predict), X.copy(), []
    axes = np.linspace(*np.quantile(X[:, features], [0.05, 0.95], axis=0), grid_resolution).T
    for point in product(*axes):
        changed[:, features] = point
        predictions = predict(changed)
        results.append(predictions.mean(axis=0) if kind == "average" else predictions)
    return np.array(results)


IMPLEMENTATIONS = {
    "treefast": (treefast, partial_dependence),
    LOOP: (treefast, predict_in_loop),
    BRUTE: (sklearn.ensemble, partial(sklearn.inspection.partial_dependence, method="brute")),
    RECURSION: (
        sklearn.ensemble,
        partial(sklearn.inspection.partial_dependence, method="recursion"),
    ),
}


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("name", MODELS)
def test_partial_dependence(measure_call, name, query, implementation):
    n_rows, features, resolution, kind = QUERIES[query]
    if implementation == RECURSION and kind != "average":
        pytest.skip("scikit-learn's recursion method has no individual curves.")
    library, compute = IMPLEMENTATIONS[implementation]
    X = make_dataset()[0][:n_rows]
    with threadpool_limits(1):
        model = get_fitted_model(library, name)
        measure_call(
            lambda: compute(model, X, features, grid_resolution=resolution, kind=kind),
            GROUP,
            f"{name}, {query}",
            implementation,
            rounds=1 if implementation == BRUTE else 3,
        )
