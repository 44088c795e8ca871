"""Interaction values and interventional SHAP values against shap and XGBoost, on one thread.

treefast and shap explain the same trees, and shap also runs with its experimental algorithms.
XGBoost explains its own model of the same settings and similar size. Each implementation explains
one row before timing.
"""

from functools import partial

import pytest

import treefast
from bench.bench_shap import MODELS, get_fitted_model, make_dataset, make_xgboost_explainer
from bench.targets import Target, make_speedup_metric
from tests.support.shap_oracle import convert_for_shap
from treefast.inspection import TreeExplainer

INTERACTIONS = "SHAP interaction values"
INTERVENTIONAL = "Interventional SHAP values"
PROBABILITIES = "Interventional SHAP values: rescaled probabilities"
BACKGROUND_ROWS = 100
PEERS = ["shap", "shap (experimental)", "XGBoost"]
TARGETS = [
    Target(
        f"{group}, {tag}: speedup over the fastest peer, worst case",
        [group],
        make_speedup_metric(*PEERS),
        min,
        minimum=5,
        tag=tag,
    )
    for group in (INTERACTIONS, INTERVENTIONAL, PROBABILITIES)
    for tag in ("batch", "one row")
]


def make_explainer(group, name, implementation):
    """Return a function of X."""
    if implementation == "XGBoost":
        return make_xgboost_explainer(name, "pred_interactions")[0]
    model = get_fitted_model(treefast, name).set_params(n_jobs=1)
    background = None if group == INTERACTIONS else make_dataset(2)[0][:BACKGROUND_ROWS]
    output = "probability" if group == PROBABILITIES else "raw"
    if implementation == "treefast":
        explainer = TreeExplainer(model, background, output)
    else:
        explainer = pytest.importorskip("shap", reason="shap is not installed").TreeExplainer(
            convert_for_shap(model),
            background,
            output,
            enable_experimental=implementation != "shap",
        )
    if group == INTERACTIONS:
        return explainer.shap_interaction_values
    approximate = implementation == "treefast"  # shap always rescales.
    return partial(explainer.shap_values, approximate=approximate, check_additivity=False)


def list_cases():
    for name, (n_classes, _, depth) in MODELS.items():
        for implementation in ["treefast", *PEERS]:
            # shap's default algorithms are left out where they would exceed the time limit.
            if implementation == "shap" and n_classes > 2:
                continue
            if implementation != "shap" or depth == 3:
                yield INTERACTIONS, name, implementation
            if implementation != "XGBoost":
                yield INTERVENTIONAL, name, implementation
                if depth and n_classes == 2:
                    yield PROBABILITIES, name, implementation


@pytest.mark.parametrize("is_batch", [True, False], ids=["batch", "one_row"])
@pytest.mark.parametrize(("group", "name", "implementation"), list(list_cases()))
def test_explainer(measure_call, group, name, implementation, is_batch):
    n_rows = (256 if MODELS[name][2] else 32) if is_batch else 1
    explain, X = make_explainer(group, name, implementation), make_dataset(2)[2][:n_rows]
    explain(X[:1])
    measure_call(
        lambda: explain(X),
        group,
        f"{name}, {n_rows:,} row{'s' * is_batch}",
        implementation,
        rounds=1 if implementation == "shap" and is_batch else 2 if is_batch else 10,
        tags=["batch" if is_batch else "one row"],
    )
