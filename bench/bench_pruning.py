"""C4.5 against J48, and the overhead of pruning and surrogate splits. Single-threaded."""

import pytest
from sklearn.base import clone

from bench import datasets
from bench.implementations import make_sklearn_estimator, make_treefast_estimator
from bench.j48 import make_j48_runner
from bench.targets import Target, make_metric_ratio, make_score_difference, make_speedup_metric
from treefast import C45Classifier
from treefast.pruning import MDL, CostComplexity, EntropyLoss, ErrorBased, Pessimistic, ReducedError

C45 = "C4.5"
PATH = "Pruning: the cost-complexity path"
CV = "Pruning: a fit with 10-fold cross-validation"
METHODS = "Pruning: a fitted tree"
SURROGATES = "Fit: surrogates"

DEFAULT_FIT = "default fit"
DATASETS = ["adult", "covertype_93k", "flights_late"]
SOURCES = [*DATASETS, "california_housing", 100_000]
PRUNINGS = {
    "cp": CostComplexity(cp=1e-5),
    "validation set": CostComplexity(),
    "reduced error": ReducedError(),
    "pessimistic": Pessimistic(),
    "entropy loss": EntropyLoss(),
    "MDL": MDL(),
    "error based": ErrorBased(subtree_raising=False),
    "raising": ErrorBased(),
}


TIME_RATIO = make_metric_ratio("seconds", DEFAULT_FIT)
TARGETS = [
    Target(
        "C4.5: speedup over J48, worst case", [C45], make_speedup_metric("J48"), min, minimum=10
    ),
    Target(
        "C4.5: held-out score minus J48's, worst case",
        [C45],
        make_score_difference("J48"),
        min,
        minimum=-0.005,
    ),
    Target(
        "Pruning path: speedup over scikit-learn",
        [PATH],
        make_speedup_metric("scikit-learn"),
        min,
        minimum=20,
    ),
    Target(
        "10-fold pruning: time relative to a default fit, worst case",
        [CV],
        TIME_RATIO,
        max,
        maximum=15,
    ),
    Target(
        "Other pruning, without subtree raising: time relative to a default fit, worst case",
        [METHODS],
        TIME_RATIO,
        max,
        maximum=1,
        tag="bounded",
    ),
    Target(
        "Surrogates: time relative to a default fit, worst case",
        [SURROGATES],
        TIME_RATIO,
        max,
        maximum=2.5,
    ),
]


def make_fit_call(model, split):
    return lambda: clone(model).fit(split.X_train, split.y_train)


def make_score_function(split):
    return lambda model: {"score": split.score(model.predict(split.X_test))}


@pytest.mark.parametrize("implementation", ["treefast", "J48"])
@pytest.mark.parametrize("dataset", DATASETS)
def test_c45(measure_call, tmp_path, dataset, implementation):
    split = datasets.load_real(dataset)
    if implementation == "J48":
        # J48's reported build time replaces the measured time, which includes reading the files.
        measure_call(
            make_j48_runner(split, tmp_path),
            C45,
            dataset,
            implementation,
            rounds=1,
            compute_metrics=dict,
        )
    else:
        fit = make_fit_call(C45Classifier(n_jobs=1), split)
        measure_call(
            fit, C45, dataset, implementation, rounds=2, compute_metrics=make_score_function(split)
        )


@pytest.mark.parametrize("implementation", ["treefast", "scikit-learn"])
def test_path(measure_call, implementation):
    split = datasets.make_continuous(50_000, is_regression=True)
    is_treefast = implementation == "treefast"
    model = (make_treefast_estimator if is_treefast else make_sklearn_estimator)(split, None, None)
    measure_call(
        lambda: model.cost_complexity_pruning_path(split.X_train, split.y_train),
        PATH,
        "50,000 rows, regression",
        implementation,
        rounds=3 if is_treefast else 1,
    )


@pytest.mark.parametrize("implementation", ["treefast", DEFAULT_FIT])
@pytest.mark.parametrize("group", [CV, SURROGATES], ids=["cv", "surrogates"])
@pytest.mark.parametrize("source", SOURCES)
def test_fit_with_option(measure_call, source, group, implementation):
    split = datasets.load_dataset(source, None)
    model = make_treefast_estimator(split, None, None)
    if implementation != DEFAULT_FIT:
        model.set_params(**{"pruning": "cv"} if group == CV else {"missing": "surrogate"})
    rounds = 1 if model.pruning and len(split.y_train) > 50_000 else 3
    case = datasets.format_case_name(source, None, None)
    measure_call(
        make_fit_call(model, split),
        group,
        case,
        implementation,
        rounds=rounds,
        compute_metrics=make_score_function(split),
    )


@pytest.mark.parametrize("implementation", ["treefast", DEFAULT_FIT])
@pytest.mark.parametrize("name", PRUNINGS)
@pytest.mark.parametrize("dataset", ["adult", "covertype_93k", "letter", "california_housing"])
def test_method(measure_call, dataset, name, implementation):
    split, method = datasets.load_real(dataset), PRUNINGS[name]
    if split.is_regression and not isinstance(method, CostComplexity | ReducedError):
        pytest.skip("the pruning method supports classification only")
    fit = make_fit_call(make_treefast_estimator(split, None, None), split)
    model = fit()
    rows = {
        "validation set": (split.X_test, split.y_test),
        "reduced error": (split.X_test, split.y_test),
        "raising": (split.X_train, split.y_train),
    }.get(name, ())
    call = fit if implementation == DEFAULT_FIT else lambda: model.prune(method, *rows)
    tags = [] if name == "raising" else ["bounded"]
    measure_call(call, METHODS, f"{dataset}, {name}", implementation, rounds=3, tags=tags)
