"""The codecs and validation of the baselines that compute on numerically encoded rows."""

from typing import Any

import numpy as np

from treefast import baselines
from treefast._param_validation import NONE, Constraint, instance_of, one_of
from treefast.baselines.activations import ACTIVATIONS
from treefast.baselines.encoding import Encoding
from treefast.baselines.gradient_descent import count_scores
from treefast.baselines.layers import list_shapes
from treefast.baselines.neighbor_search import MAX_ONE_HOT_WIDTH, NeighborSearch
from treefast.persistence.allocation_limit import AllocationLimit, require, require_equal
from treefast.persistence.codecs import (
    MATRIX,
    SCHEMA,
    VECTOR,
    array_of,
    int_in_range,
    list_of,
    make_estimator_codec,
    make_record_codec,
)

FLAGS, LABELS = array_of(bool, 1), array_of(np.int32, 1)
ENCODING = instance_of("an encoding", Encoding)
LAYERS = list_of(array_of(np.float32, 1, 2) | array_of(np.float64, 1, 2))
EMPTY = Constraint("an empty list", lambda value: type(value) is list and not value)
GRADIENT_DESCENT_FIELDS = {"encoding_": ENCODING, "n_iter_": int_in_range(1)}


def _are_finite(*arrays: np.ndarray) -> bool:
    return all(np.isfinite(each).all() for each in arrays)


def _check_encoding(encoding: Encoding, limit: AllocationLimit) -> None:
    schema, vectors = encoding.schema, (encoding.fills, encoding.centres, encoding.factors)
    n_numeric = int(np.count_nonzero(~schema.is_categorical))
    require_equal("the length of fills, centres and factors", set(map(len, vectors)), {n_numeric})
    require_equal("len(has_gaps)", len(encoding.has_gaps), schema.n_features)
    require_equal("len(is_kept)", len(encoding.is_kept), int(schema.n_categories.sum()))
    require(_are_finite(*vectors), "fills, centres and factors must be finite")
    for flags in encoding.has_gaps, encoding.is_kept:
        require((flags.view(np.uint8) <= 1).all(), "has_gaps and is_kept must be 0 or 1")


def _check_search(search: NeighborSearch, limit: AllocationLimit) -> None:
    numbers, levels, one_hot_widths = search.numbers, search.levels, search.encoding.one_hot_widths
    require_equal("numbers.shape[1]", numbers.shape[1], len(search.encoding.number_factors))
    require_equal("levels.shape", levels.shape, (len(numbers), len(one_hot_widths)))
    require(len(numbers) > 0 and _are_finite(numbers), "numbers must be non-empty and finite")
    require(((levels >= 0) & (levels < one_hot_widths)).all(), "levels has an unknown category")
    limit.reserve_bytes(12 * (numbers.size + MAX_ONE_HOT_WIDTH * levels.size))


def _check_classifier(model: Any, encoding: Encoding | None = None) -> None:
    require(isinstance(model.classes_, np.ndarray), "classes_ must have one output")
    require(encoding is None or encoding.schema is model.schema_, "schema must be schema_")


def _check_labels(model: Any, n_rows: int, weights: np.ndarray | None) -> None:
    labels = model.labels_
    is_valid = len(labels) == n_rows > 0 and 0 <= labels.min() <= labels.max() < model.n_classes_
    require(is_valid, f"labels_ must be {n_rows} codes in [0, {model.n_classes_})")
    if weights is not None:
        is_valid = len(weights) == n_rows and _are_finite(weights) and weights.min() > 0
        require(is_valid, f"the sample weights must be {n_rows} finite positive numbers")


def _check_neighbors(model: Any, limit: AllocationLimit) -> None:
    _check_classifier(model, model.search_.encoding)
    weights = model.sample_weight_
    weights = None if weights is None else weights[weights != 0]
    _check_labels(model, len(model.search_.numbers), weights)


def _check_rote(model: Any, limit: AllocationLimit) -> None:
    _check_classifier(model)
    _check_labels(model, len(model.rows_), model.weights_)
    require_equal("rows_.shape[1]", model.rows_.shape[1], model.n_features_in_)
    is_valid = len(model.class_prior_) == model.n_classes_ and _are_finite(model.class_prior_)
    require(is_valid, f"class_prior_ must be {model.n_classes_} finite numbers")


def _check_perceptron(model: Any, limit: AllocationLimit) -> None:
    _check_classifier(model, model.encoding_)
    n_scores = count_scores(model.n_classes_)
    require_equal("coef_.shape", model.coef_.shape, (n_scores, model.encoding_.n_inputs))
    sizes = {len(model.intercept_), len(model.separated_)}
    require_equal("the length of intercept_ and separated_", sizes, {n_scores})
    require(_are_finite(model.coef_, model.intercept_), "coef_ and intercept_ must be finite")


def _check_mlp(model: Any, limit: AllocationLimit) -> None:
    _check_classifier(model, model.encoding_)
    hidden = [len(coef) for coef in model.coefs_[1:]]
    sizes = [model.encoding_.n_inputs, *hidden, count_scores(model.n_classes_)]
    groups = model.coefs_, model.intercepts_, model.slopes_
    shapes = [[part.shape for part in group] for group in groups]
    require(all(hidden), f"the hidden layer sizes must be positive, got {hidden}")
    require_equal("the layer shapes", shapes, list_shapes(model.activation_, sizes))
    require(all(_are_finite(*group) for group in groups), "the layer weights must be finite")


NUMERIC_BASELINE_CODECS = {
    "KNeighborsClassifier": make_estimator_codec(
        baselines.KNeighborsClassifier,
        {
            "search_": instance_of("a neighbor search", NeighborSearch),
            "labels_": LABELS,
            "sample_weight_": NONE | VECTOR,
        },
        _check_neighbors,
    ),
    "RoteClassifier": make_estimator_codec(
        baselines.RoteClassifier,
        {"rows_": MATRIX, "labels_": LABELS, "weights_": VECTOR, "class_prior_": VECTOR},
        _check_rote,
    ),
    "Perceptron": make_estimator_codec(
        baselines.Perceptron,
        GRADIENT_DESCENT_FIELDS | {"coef_": MATRIX, "intercept_": VECTOR, "separated_": FLAGS},
        _check_perceptron,
    ),
    "MLPClassifier": make_estimator_codec(
        baselines.MLPClassifier,
        GRADIENT_DESCENT_FIELDS
        | {
            "activation_": one_of(*ACTIVATIONS),
            "coefs_": LAYERS,
            "intercepts_": LAYERS,
            "slopes_": EMPTY | LAYERS,
            "loss_curve_": VECTOR,
            "validation_loss_curve_": VECTOR,
        },
        _check_mlp,
    ),
    "Encoding": make_record_codec(
        Encoding,
        {
            "schema": SCHEMA,
            "fills": VECTOR,
            "centres": VECTOR,
            "factors": VECTOR,
            "has_gaps": FLAGS,
            "is_kept": FLAGS,
        },
        _check_encoding,
    ),
    "NeighborSearch": make_record_codec(
        NeighborSearch,
        {"encoding": ENCODING, "numbers": MATRIX, "levels": array_of(np.int32, 2)},
        _check_search,
    ),
}
