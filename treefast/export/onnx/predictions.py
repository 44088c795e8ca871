"""Builds the ONNX graph that sums a model's trees and converts the scores to outputs."""

from typing import Any

import numpy as np
from onnx import ModelProto

from treefast._cost_matrix import COST_TIE_FACTOR
from treefast.data.datetimes import count_nanoseconds
from treefast.data.scalars import infer_value_kind, to_category
from treefast.ensemble.additive_model import AdditiveModel
from treefast.ensemble.boosting.links import LOGIT_SCALES
from treefast.exceptions import UnsupportedModelError
from treefast.export.adaboost import describe_samme_link, plan_median_search
from treefast.export.input_encoding import check_unicode, iter_axis_aligned_terms
from treefast.export.onnx.graph import GraphBuilder
from treefast.export.onnx.inputs import InputEncoder, select_integer_type
from treefast.export.onnx.trees import TreeEnsembleBuilder


def build_model(model: AdditiveModel, time_unit: str) -> ModelProto:
    graph = GraphBuilder()
    scores = _sum_trees(model, graph, InputEncoder(graph, model.schema, time_unit))
    n_outputs, width = model.score_shape
    if model.link == "median":
        graph.add_output("prediction", _find_weighted_median(model, graph, scores), float)
        return graph.model
    if model.classes is None:
        numbers = graph.apply("Exp", scores) if model.link == "log" else scores
        if model.link == "sorted":
            numbers = graph.sort_rows(scores, n_outputs)
        if model.has_scalar_score:
            graph.add_output("prediction", graph.gather_columns(numbers, 0), float)
        else:
            graph.add_output("prediction", numbers, float, n_outputs)
        return graph.model

    all_probabilities = []
    for output, name in enumerate(model.get_output_names("label")):
        labels = _to_tensor(model.classes[output], time_unit)
        output_scores = graph.gather_columns(
            scores, output * width + np.arange(min(len(labels), width))
        )
        codes, probabilities = _classify(model, graph, output_scores)
        graph.add_output(name, graph.apply("Gather", labels, codes), labels.dtype)
        all_probabilities.append((probabilities, 2 if model.link in LOGIT_SCALES else len(labels)))
    for name, (probabilities, count) in zip(
        model.get_output_names("probabilities"), all_probabilities, strict=True
    ):
        graph.add_output(name, probabilities, float, count)
    return graph.model


def _sum_trees(model: AdditiveModel, graph: GraphBuilder, inputs: InputEncoder) -> str:
    """Return the scores, of shape (n_rows, n_scores).

    A TreeEnsemble leaf holds one number. If the model's leaves hold several, it holds an index into
    a lookup table, whose rows are summed in the engine's order so that tied classes round
    identically.
    """
    sums: Any = model.baseline
    if model.requires_offset:
        sums = graph.apply("Sum", sums, graph.add_input("offset", float, len(model.baseline)))
    ensemble, tables = TreeEnsembleBuilder(model.schema), list[np.ndarray]()
    for tree, values, first_score in iter_axis_aligned_terms(model):
        values = values[tree.n_children == 0]
        if values.shape[1] == 1:
            ensemble.add(tree, values[:, 0], first_score)
        else:
            table, rows = np.unique(values, axis=0, return_inverse=True)
            ensemble.add(tree, rows.ravel(), len(tables))
            tables.append(table)
    tree_outputs = ensemble.apply(graph, inputs, len(tables) or len(model.baseline))
    if not tables:
        # onnxruntime drops an Add of a number that is 0 in float32, but not a Sum.
        sums = graph.apply("Sum", sums, tree_outputs)
    else:
        tree_outputs = graph.cast(tree_outputs, np.int64)
    for index, table in enumerate(tables):
        sums = graph.apply(
            "Add", sums, graph.apply("Gather", table, graph.gather_columns(tree_outputs, index))
        )
    # onnxruntime drops a Div by a scalar that is 1 in float32.
    return graph.apply("Div", sums, np.full(len(model.baseline), model.divisor, float))


def _find_weighted_median(model: AdditiveModel, graph: GraphBuilder, scores: str) -> str:
    strides, half_weight = plan_median_search(model)
    index: Any = np.zeros((1, 1))
    for stride in strides:
        candidate = graph.apply("Add", index, float(stride))
        is_below = graph.cast(graph.apply("Less", scores, candidate), float)
        # Unlike ReduceSum, CumSum adds in a fixed order.
        sums = graph.apply("CumSum", graph.apply("Mul", is_below, model.member_weights), 1)
        is_too_low = graph.apply("Less", graph.gather_columns(sums, [-1]), half_weight)
        index = graph.apply("Where", is_too_low, candidate, index)
    index = graph.cast(graph.gather_columns(index, 0), np.int64)
    return graph.apply("Gather", model.sorted_leaf_values, index)


def _compute_samme_probabilities(model: AdditiveModel, graph: GraphBuilder, fractions: str) -> str:
    link = describe_samme_link(model)
    if link.priors is not None:
        return graph.apply("Expand", link.priors, graph.apply("Shape", fractions))
    logits = graph.apply("Mul", fractions, link.logit_scale)
    return graph.apply("Softmax", graph.apply("Where", link.has_weight, logits, -np.inf))


def _classify(model: AdditiveModel, graph: GraphBuilder, scores: str) -> tuple[str, str]:
    """Return class codes and probabilities, like `apply_inverse_link` and `select_class`."""
    if model.link in LOGIT_SCALES:
        odds = graph.apply("Exp", graph.apply("Mul", scores, -float(LOGIT_SCALES[model.link])))
        second = graph.apply("Div", 1.0, graph.apply("Add", odds, 1.0))
        codes = graph.cast(graph.apply("Greater", graph.gather_columns(scores, 0), 0.0), np.int64)
        return codes, graph.apply("Concat", graph.apply("Sub", 1.0, second), second, axis=1)
    probabilities = graph.apply("Softmax", scores) if model.link == "softmax" else scores
    if model.link == "samme":
        probabilities = _compute_samme_probabilities(model, graph, scores)
    if model.costs is not None:
        expected = graph.apply("MatMul", probabilities, model.costs)
        # onnxruntime drops a Mul by a scalar that is 1 in float32.
        margins = np.full(len(model.costs), COST_TIE_FACTOR)
        cost_limit = graph.apply("Mul", graph.apply("ReduceMin", expected, [1]), margins)
        scores = graph.cast(graph.apply("LessOrEqual", expected, cost_limit), float)
    return graph.apply("ArgMax", scores, axis=1, keepdims=0), probabilities


def _to_tensor(classes: np.ndarray, time_unit: str) -> np.ndarray:
    if classes.dtype.kind in "bf":
        return classes.astype(bool if classes.dtype.kind == "b" else np.float64)
    labels: list[Any] = list(map(to_category, classes))
    if infer_value_kind(classes[0]) in ("datetime", "duration"):
        tick = count_nanoseconds(np.timedelta64(1, time_unit))  # type: ignore[call-overload]
        labels, remainders = np.array(
            [divmod(count_nanoseconds(c), tick) for c in classes], object
        ).T
        if any(remainders):
            raise UnsupportedModelError(f"The labels are finer than time_unit={time_unit!r}.")
    types = set(map(type, labels))
    if types == {str}:
        return np.array(list(map(check_unicode, labels)), object)
    if types <= {bool, int}:
        return np.array(
            labels, bool if types == {bool} else select_integer_type(labels, "the labels")
        )
    raise UnsupportedModelError(f"ONNX has no type for labels such as {classes[0]!r}.")
