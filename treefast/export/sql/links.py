"""Converts a model's scores to labels, numbers, probabilities or decision values in SQL."""

import math
import sys
from bisect import bisect_left
from itertools import compress

import numpy as np

from treefast._cost_matrix import COST_TIE_FACTOR
from treefast.ensemble.additive_model import AdditiveModel
from treefast.ensemble.boosting.links import LOGIT_SCALES
from treefast.export.adaboost import describe_samme_link, plan_median_search
from treefast.export.sql.query import QueryBuilder

# PostgreSQL raises an error if EXP overflows or underflows. Below the minimum, its result would be
# subnormal, and 0 is used instead.
MIN_EXPONENT, MAX_EXPONENT = math.log(sys.float_info.min), math.log(sys.float_info.max)
MAX_PATH_LENGTH = np.float64(2**40)


def write_numbers(model: AdditiveModel, query: QueryBuilder, scores: list[str]) -> list[str]:
    """Return a regressor's prediction for each output."""
    if model.link == "sorted":
        return query.define_sorted(scores)
    if model.link == "median":
        return [_write_weighted_median(model, query, scores)]
    if model.link == "log":
        return [
            f"CASE WHEN {score} < {MIN_EXPONENT} THEN 0.0 WHEN {score} > {MAX_EXPONENT} "
            f"THEN {query.dialect.infinity} ELSE EXP({score}) END"
            for score in scores
        ]
    return scores


def _write_weighted_median(model: AdditiveModel, query: QueryBuilder, scores: list[str]) -> str:
    format_float, index = query.dialect.format_float, "0"
    weights = list(map(format_float, model.member_weights.tolist()))
    strides, half_weight = plan_median_search(model)
    for stride in strides:
        weight_below = query.define_sum(
            [
                f"CASE WHEN {score} < {index} + {stride} THEN {weight} ELSE 0 END"
                for score, weight in zip(scores, weights, strict=True)
            ]
        )
        is_too_high = f"{weight_below} >= {format_float(half_weight)}"
        index = query.define("index", f"{index} + CASE WHEN {is_too_high} THEN 0 ELSE {stride} END")
    return query.dialect.format_lookup(index, model.sorted_leaf_values)


def write_labels(
    model: AdditiveModel, query: QueryBuilder, scores: list[str], labels: list[list[str]]
) -> list[str]:
    """Return a classifier's prediction for each output."""
    if model.link in LOGIT_SCALES:
        return [f"CASE WHEN {scores[0]} > 0 THEN {labels[0][-1]} ELSE {labels[0][0]} END"]
    return [
        write_class_selection(query, output_scores, model.costs, names)
        for output_scores, names in zip(_group_by_output(model, scores), labels, strict=True)
    ]


def _group_by_output(model: AdditiveModel, scores: list[str]) -> list[list[str]]:
    return [
        scores[output * model.score_shape[1] :][: len(classes)]
        for output, classes in enumerate(model.classes or ())
    ]


def write_class_selection(
    query: QueryBuilder, scores: list[str], costs: np.ndarray | None, results: list[str]
) -> str:
    """The SQL equivalent of `select_class`."""
    dialect = query.dialect
    if costs is None:
        comparison = f">= {query.define_extremum(dialect.greatest, scores)}"
    else:
        scores = [
            query.define_sum(
                [f"{s} * {dialect.format_float(c)}" for s, c in zip(scores, row, strict=True)]
            )
            for row in costs.T.tolist()
        ]
        minimum = query.define_extremum(dialect.least, scores)
        comparison = f"<= {minimum} * {dialect.format_float(COST_TIE_FACTOR)}"
    clauses = [
        f"WHEN {s} {comparison} THEN {result}" for s, result in zip(scores, results, strict=True)
    ]
    return f"CASE {' '.join(clauses)} END"


def write_probabilities(model: AdditiveModel, query: QueryBuilder, scores: list[str]) -> list[str]:
    """Return the probability of each class, output by output."""
    if model.link in LOGIT_SCALES:
        scale, score = LOGIT_SCALES[model.link], scores[0]
        limit = MIN_EXPONENT / scale
        second = query.define(
            "sigmoid",
            f"CASE WHEN {score} < {limit} THEN 0.0 WHEN {score} > {-limit} THEN 1.0 "
            f"ELSE 1 / (1 + EXP({-scale} * {score})) END",
        )
        return [f"1 - {second}", second]
    if model.link == "softmax":
        return _write_softmax(query, scores)
    if model.link == "samme":
        return _write_samme_probabilities(model, query, scores)
    return [score for output_scores in _group_by_output(model, scores) for score in output_scores]


def _write_softmax(query: QueryBuilder, scores: list[str]) -> list[str]:
    maximum = query.define_extremum(query.dialect.greatest, scores)
    differences = [f"{score} - {maximum}" for score in scores]
    odds = [
        query.define("odds", f"CASE WHEN {each} < {MIN_EXPONENT} THEN 0.0 ELSE EXP({each}) END")
        for each in differences
    ]
    total = query.define_sum(odds)
    return [f"{each} / {total}" for each in odds]


def _write_samme_probabilities(
    model: AdditiveModel, query: QueryBuilder, fractions: list[str]
) -> list[str]:
    link, format_float = describe_samme_link(model), query.dialect.format_float
    if link.priors is not None:
        return list(map(format_float, link.priors.tolist()))
    logits = [
        query.define("logit", f"{fraction} * {format_float(link.logit_scale)}")
        for fraction in compress(fractions, link.has_weight)
    ]
    nonzero = iter(_write_softmax(query, logits))
    return [next(nonzero) if has_weight else format_float(0.0) for has_weight in link.has_weight]


def write_decisions(model: AdditiveModel, query: QueryBuilder, scores: list[str]) -> list[str]:
    """Return the columns of `decision_function`."""
    if model.link != "samme":
        return scores
    link, format_float = describe_samme_link(model), query.dialect.format_float
    slope = format_float(link.slope)
    if len(scores) <= 2:
        return [f"({scores[-1]} - {scores[0]}) * {slope}"]
    return [f"{score} * {slope} + {format_float(link.intercept)}" for score in scores]


def write_outlier_results(
    model: AdditiveModel, query: QueryBuilder, path_length: str
) -> dict[str, str]:
    """Return the result of each of an isolation forest's methods."""
    dialect, forest = query.dialect, model.model
    expected_length, offset = float(forest.expected_path_length_), float(forest.offset_)
    if expected_length == 0:  # Each tree has one row, and every score is -0.5.
        path_length, expected_length = dialect.format_float(1.0), 1.0
    # Training rows can score exactly `offset_`, and POWER may round differently from NumPy. The
    # label therefore compares path lengths. Positive floats are ordered like their bits.
    threshold_bits = bisect_left(
        range(MAX_PATH_LENGTH.view(np.int64)),
        offset,
        key=lambda bits: -np.exp2(np.int64(bits).view(np.float64) / -expected_length),
    )
    threshold = float(np.int64(threshold_bits).view(np.float64))
    is_outlier = f"{path_length} < {dialect.format_float(threshold)}"
    score = f"-POWER(2, {path_length} / {dialect.format_float(-expected_length)})"
    decision = f"{score} + {dialect.format_float(-offset)}"
    return {
        "predict": f"CASE WHEN {is_outlier} THEN -1 ELSE 1 END",
        "score_samples": score,
        "decision_function": (
            f"CASE WHEN {is_outlier} "
            f"THEN {dialect.least}({decision}, {dialect.format_float(-math.ulp(offset))}) "
            f"ELSE {dialect.greatest}({decision}, 0.0) END"
        ),
    }
