"""Error estimates, confidence intervals and significance tests for classifiers."""

from treefast.evaluation.bayes_error_rate import BayesError, bayes_error
from treefast.evaluation.comparison_result import Comparison, Pair
from treefast.evaluation.costs import ExpectedCost, expected_cost
from treefast.evaluation.intervals import ErrorInterval, error_interval
from treefast.evaluation.model_comparison import compare
from treefast.evaluation.pruning_estimates import ErrorEstimates, error_estimates

__all__ = [
    "BayesError",
    "Comparison",
    "ErrorEstimates",
    "ErrorInterval",
    "ExpectedCost",
    "Pair",
    "bayes_error",
    "compare",
    "error_estimates",
    "error_interval",
    "expected_cost",
]
