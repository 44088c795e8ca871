"""The workloads in the summary table and in the README's chart."""

from statistics import geometric_mean
from typing import NamedTuple

from bench import (
    bench_adaboost,
    bench_auto_boosting,
    bench_baselines,
    bench_bayes,
    bench_boosting,
    bench_ensemble_predict,
    bench_fit,
    bench_forest,
    bench_predict,
    bench_quantile_forest,
    bench_random_trees,
    bench_shap,
    bench_sparse,
    bench_survey,
)
from bench.targets import make_speedup_metric

SKLEARN = ["scikit-learn"]
ISOLATION_FOREST = bench_random_trees.TITLES["IsolationForest"]
WORKLOADS = [
    ("Fit a tree: continuous features", bench_fit.CONTINUOUS, SKLEARN),
    ("Fit a tree: real datasets", bench_fit.REAL, SKLEARN),
    ("Fit a random forest", bench_forest.ONE_THREAD, SKLEARN),
    ("Fit a random forest: small datasets", bench_forest.SMALL, SKLEARN),
    ("Fit extra trees", bench_forest.EXTRA_TREES, SKLEARN),
    ("Fit an isolation forest", f"{ISOLATION_FOREST}: {bench_random_trees.FIT}", SKLEARN),
    ("Fit exact boosting", bench_boosting.EXACT_SEARCH, SKLEARN),
    ("Fit AdaBoost", bench_adaboost.FIT, SKLEARN),
    ("Fit histogram boosting", bench_boosting.ONE_THREAD, bench_boosting.PEERS),
    ("Fit boosting without tuning", bench_auto_boosting.GROUP, ["CatBoost"]),
    ("Fit and predict a quantile forest", bench_quantile_forest.BOTH, [bench_quantile_forest.PEER]),
    ("Fit sparse datasets", bench_sparse.FIT, bench_survey.PEERS),
    ("Fit with every option, on other datasets", bench_survey.OPTIONS, bench_survey.PEERS),
    ("Fit neighbors or a perceptron", bench_baselines.FIT, SKLEARN),
    ("Fit naive Bayes", bench_bayes.FIT, SKLEARN),
    ("Predict with a tree", bench_predict.BATCH, SKLEARN),
    ("Predict with a forest", bench_ensemble_predict.FOREST, [*SKLEARN, "onnxruntime"]),
    ("Predict with a booster", bench_ensemble_predict.BOOSTED, ["XGBoost", "ydf"]),
    ("Predict one row with a forest", bench_ensemble_predict.ONE_ROW, SKLEARN),
    ("Score with an isolation forest", f"{ISOLATION_FOREST}: {bench_random_trees.BATCH}", SKLEARN),
    ("Predict sparse rows", bench_sparse.PREDICT, bench_survey.PEERS),
    ("SHAP values", bench_shap.GROUP, ["XGBoost", "shap"]),
]


class WorkloadSummary(NamedTuple):
    """`speedups` maps each case name to treefast's speedup over the fastest of `peers`."""

    workload: str
    peers: list[str]
    speedups: dict[str, float]

    @property
    def mean(self):
        return geometric_mean(self.speedups.values())

    @property
    def weakest_case(self):
        return min(self.speedups, key=self.speedups.get)


def evaluate_group(cases, group, metric):
    """Map the name of each case in `group` to its `metric`, omitting unmeasured cases."""
    return {case.name: value for case in cases if case.group == group and (value := metric(case))}


def summarize_workloads(cases):
    """Return a summary of each workload that was measured against a peer."""
    return [
        WorkloadSummary(workload, peers, speedups)
        for workload, group, peers in WORKLOADS
        if (speedups := evaluate_group(cases, group, make_speedup_metric(*peers)))
    ]
