"""Every public estimator, with the settings that let one test cover them all."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import ClassifierMixin, clone

import treefast as tf
from treefast import baselines

SEEDED = {"random_state": 0}
SMALL_ENSEMBLE = {"n_estimators": 3} | SEEDED
ONE_FULL_STEP = {"learning_rate": 1, "max_depth": None, "max_leaf_nodes": None}


@dataclass(frozen=True, eq=False)
class EstimatorCase:
    """An estimator class. Calling the case creates an instance that is small and seeded.

    Attributes
    ----------
    variant : parameters that distinguish this case from others of the same class.
    unsampled : parameters that disable row sampling and row-count limits.
    unlimited : additional parameters that let the trees fit every row.
    copies, weight : the repeat count and sample weight that a row needs to form a leaf.
    """

    estimator_class: type
    family: str
    small_parameters: dict = field(default_factory=dict)
    variant: dict = field(default_factory=dict)
    unsampled: dict = field(default_factory=dict)
    unlimited: dict = field(default_factory=dict)
    copies: int = 1
    weight: int | None = None

    def __call__(self, **parameters):
        return clone(self.estimator_class(**self.small_parameters | self.variant | parameters))

    def __str__(self):
        return "-".join([self.estimator_class.__name__, *map(str, self.variant.values())])

    @property
    def is_classifier(self):
        return issubclass(self.estimator_class, ClassifierMixin)

    @property
    def is_supervised(self):
        return self.family != "unsupervised"

    @property
    def samples_features(self):
        return self.family == "forest" or self.has_random_splits

    @property
    def is_single_tree(self):
        return self.family in ("cart", "multiway")

    @property
    def is_booster(self):
        return self.family in ("gradient", "histogram")

    @property
    def is_baseline(self):
        return self.family == "baseline"

    @property
    def learns_missing(self):
        return not self.is_baseline and getattr(self(), "missing", "learn") == "learn"

    @property
    def supports_multioutput(self):
        is_binned_regressor = self.family in ("histogram", "auto") and not self.is_classifier
        return self.is_single_tree or self.family in ("forest", "bagging") or is_binned_regressor

    @property
    def has_random_splits(self):
        return not self.is_supervised or self.estimator_class.__name__.startswith("Extra")

    def has_parameter(self, parameter):
        return parameter in self.estimator_class().get_params()

    def get_size_parameters(self, count):
        """Return parameters for `count` estimators or rounds; empty for a single tree."""
        name = "max_iter" if self.family in ("histogram", "auto") else "n_estimators"
        return {name: count} if self.has_parameter(name) else {}

    def make_fully_grown(self, **parameters):
        rounds = self.get_size_parameters(1) if self.is_booster else {}
        return self(**self.unsampled | self.unlimited | rounds | parameters)

    def fit_fully_grown(self, X, y, weights=None, **parameters):
        """Fit so that each distinguishable training row is predicted exactly."""
        if self.copies > 1:
            rows = np.tile(np.arange(len(y)), self.copies)
            X, y = take_rows(X, rows), take_rows(y, rows)
            weights = None if weights is None else take_rows(weights, rows)
        if self.weight:
            weights = self.weight * (np.ones(len(y)) if weights is None else np.asarray(weights))
        return self.make_fully_grown(**parameters).fit(X, y, weights)


def take_rows(data, rows):
    if isinstance(data, list):
        return [data[row] for row in rows]
    return data.take(rows) if isinstance(data, pd.DataFrame | pd.Series | pa.Table) else data[rows]


def make_case_pair(prefix, family, small_parameters=SMALL_ENSEMBLE, **settings):
    classes = (getattr(tf, prefix + task) for task in ("Classifier", "Regressor"))
    return [
        EstimatorCase(estimator_class, family, small_parameters, **settings)
        for estimator_class in classes
    ]


def make_baseline_case(estimator_class, small_parameters=(), **variant):
    return EstimatorCase(estimator_class, "baseline", dict(small_parameters), variant, copies=20)


UNPRUNED_C45 = {"unlimited": {"pruning": None}, "weight": 1000}
ESTIMATOR_CASES = [
    *make_case_pair("DecisionTree", "cart", {}),
    *make_case_pair("DecisionTree", "cart", {}, variant={"missing": "surrogate"}),
    *make_case_pair("DecisionTree", "cart", {}, variant={"missing": "fractional"}),
    *make_case_pair("ExtraTree", "cart", SEEDED),
    EstimatorCase(tf.ID3Classifier, "multiway"),
    EstimatorCase(tf.ID3Classifier, "multiway", variant={"missing": "fractional"}),
    EstimatorCase(tf.C45Classifier, "multiway", **UNPRUNED_C45),
    EstimatorCase(tf.C45Classifier, "multiway", variant={"missing": "learn"}, **UNPRUNED_C45),
    *make_case_pair("RandomForest", "forest", unsampled={"bootstrap": False}),
    EstimatorCase(
        tf.RandomForestQuantileRegressor, "forest", SMALL_ENSEMBLE, unsampled={"bootstrap": False}
    ),
    *make_case_pair("ExtraTrees", "forest"),
    *make_case_pair("Bagging", "bagging", unsampled={"bootstrap": False}),
    *make_case_pair("GradientBoosting", "gradient", unlimited=ONE_FULL_STEP),
    EstimatorCase(
        tf.GradientBoostingClassifier,
        "gradient",
        SMALL_ENSEMBLE,
        variant={"min_child_weight": 1e-320},  # Selects the Newton gain, and limits nothing.
        unlimited=ONE_FULL_STEP,
    ),
    *make_case_pair(
        "HistGradientBoosting",
        "histogram",
        {"max_iter": 3} | SEEDED,
        unsampled={"min_samples_leaf": 1, "early_stopping": False},
        unlimited=ONE_FULL_STEP,
    ),
    *make_case_pair(
        "AutoBoosting", "auto", {"max_iter": 2} | SEEDED, unlimited={"max_iter": 20}, copies=20
    ),
    EstimatorCase(
        tf.AdaBoostClassifier,
        "adaboost",
        SMALL_ENSEMBLE,
        unlimited={"estimator": tf.DecisionTreeClassifier()},
    ),
    EstimatorCase(
        tf.AdaBoostRegressor,
        "adaboost",
        SMALL_ENSEMBLE,
        unlimited={"estimator": tf.DecisionTreeRegressor()},
        copies=20,
    ),
    make_baseline_case(baselines.NaiveBayesClassifier),
    make_baseline_case(baselines.NaiveBayesClassifier, numeric="bins"),
    make_baseline_case(baselines.BayesianNetworkClassifier),
    make_baseline_case(baselines.RipperClassifier, SEEDED),
    make_baseline_case(baselines.KNeighborsClassifier),
    make_baseline_case(baselines.RoteClassifier),
    make_baseline_case(baselines.Perceptron, {"max_iter": 20}),
    make_baseline_case(
        baselines.MLPClassifier,
        {"hidden_layer_sizes": 8, "learning_rate_init": 0.1, "max_iter": 15} | SEEDED,
    ),
]
UNSUPERVISED_CASES = [
    EstimatorCase(tf.IsolationForest, "unsupervised", SMALL_ENSEMBLE),
    EstimatorCase(tf.RandomTreesEmbedding, "unsupervised", SMALL_ENSEMBLE),
]
ALL_CASES = ESTIMATOR_CASES + UNSUPERVISED_CASES
EXCLUDED_ESTIMATORS = {
    baselines.BayesianNetwork: "A density model: it has no target.",
    tf.OOBImportanceSelector: "A feature selector: it wraps a forest that is listed above.",
}
