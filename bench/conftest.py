"""The fixture through which every benchmark records its result."""

from contextlib import suppress
from importlib import metadata

import pytest

LIBRARIES = [
    "treefast",
    "scikit-learn",
    "ydf",
    "scikit-learn-intelex",
    "lightgbm",
    "xgboost",
    "xgboost-cpu",
    "hessboost",
    "catboost",
    "chimeraboost",
    "quantile-forest",
    "shap",
    "onnxruntime",
    "wittgenstein",
    "numpy",
]


@pytest.fixture
def measure_call(benchmark):
    """Time `call` and record the result under (`group`, `case`, `implementation`).

    The fastest of `rounds` is kept, and each round averages `iterations` calls. `compute_metrics`
    maps the call's return value to a dict of additional metrics, and is not timed. A `Target` can
    select cases by `tags`.
    """

    def measure_call(
        call, group, case, implementation, *, rounds, iterations=1, compute_metrics=None, tags=()
    ):
        benchmark.group = group
        result = benchmark.pedantic(call, rounds=rounds, iterations=iterations)
        benchmark.extra_info.update(
            case=case,
            implementation=implementation,
            tags=list(tags),
            metrics=compute_metrics(result) if compute_metrics else {},
        )

    return measure_call


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["libraries"] = {}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            machine_info["libraries"][name] = metadata.version(name)
