"""Builds an ONNX graph, and generates unique names for its values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from onnx.checker import MAXIMUM_PROTOBUF

from treefast.exceptions import UnsupportedModelError

ML_DOMAIN = "ai.onnx.ml"
ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
# The first opsets whose trees support float64 and category sets.
OPSETS = {"": 21, ML_DOMAIN: 5}
IR_VERSION = 10


def to_tensor_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class GraphBuilder:
    """Declare the inputs first, so that generated names cannot collide with theirs."""

    def __init__(self) -> None:
        opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
        graph = helper.make_graph([], "treefast", [], [])
        self.model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="treefast"
        )
        self._graph = self.model.graph
        self._names: set[str] = set()
        self._size = 0

    def add_input(self, name: str, dtype: Any, width: int) -> str:
        name = self._reserve_name(name)
        self._graph.input.append(
            helper.make_tensor_value_info(name, to_tensor_type(dtype), ["N", width])
        )
        return name

    def add_output(self, name: str, value: str, dtype: Any, *widths: int) -> None:
        name = self._reserve_name(name)
        self._append(self._graph.node, helper.make_node("Identity", [value], [name]))
        shape: Sequence[str | int] = ["N", *widths]
        self._graph.output.append(helper.make_tensor_value_info(name, to_tensor_type(dtype), shape))

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Return the result's name. An operand that is not a name is a constant."""
        names = [each if isinstance(each, str) else self._add_constant(each) for each in operands]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = numpy_helper.from_array(value)
        result = self._reserve_name(f"{operator}_{len(self._names)}")
        domain = ML_DOMAIN if operator in ML_OPERATORS else None
        node = helper.make_node(operator, names, [result], domain=domain, **attributes)
        self._append(self._graph.node, node)
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self.apply("Cast", value, to=to_tensor_type(dtype))

    def gather_columns(self, matrix: str, indices: Any) -> str:
        """Return a matrix for a list of indices, or a vector for a single index."""
        return self.apply("Gather", matrix, np.asarray(indices, np.int64), axis=1)

    def sort_rows(self, matrix: str, width: int) -> str:
        result, indices = (self._reserve_name(f"TopK_{len(self._names)}") for _ in range(2))
        operands = [matrix, self._add_constant(np.array([width], np.int64))]
        node = helper.make_node("TopK", operands, [result, indices], axis=1, largest=0)
        self._append(self._graph.node, node)
        return result

    def _add_constant(self, value: Any) -> str:
        name = self._reserve_name(f"constant_{len(self._names)}")
        self._append(self._graph.initializer, numpy_helper.from_array(np.asarray(value), name))
        return name

    def _append(self, container: Any, item: Any) -> None:
        self._size += item.ByteSize()
        if self._size > MAXIMUM_PROTOBUF:
            raise UnsupportedModelError("An ONNX model holds at most 2 GB. Limit the trees' size.")
        container.append(item)

    def _reserve_name(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name
