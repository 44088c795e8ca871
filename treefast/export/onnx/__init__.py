"""Exports a model as an ONNX graph."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from treefast._param_validation import one_of
from treefast.ensemble.additive_model import as_additive_model
from treefast.exceptions import make_unsupported_error

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Any, *, time_unit: str = "ns") -> ModelProto:
    """Return an ONNX model that predicts as this one does, in float64 throughout.

    Parameters
    ----------
    model : a fitted tree, forest, bagging of treefast's trees, gradient booster or AdaBoost
    time_unit : {"ns", "us", "ms", "s"}, default="ns"
        The unit of the int64 inputs for dates and durations.

    Returns
    -------
    onnx.ModelProto
        After a fit on an array it has one input, `X`. After a fit on a frame it has one of shape
        (rows, 1) for each column. A classifier's outputs are `label` and `probabilities`, and a
        regressor's is `prediction`. A booster that was fitted with an offset has a last input,
        `offset`, with a column for each raw score.

    Raises
    ------
    UnsupportedModelError
        If its outputs could differ from `predict`. It is a ValueError that gives the reason.

    Examples
    --------
    >>> import numpy as np
    >>> from onnx.reference import ReferenceEvaluator
    >>> from treefast import DecisionTreeClassifier, to_onnx
    >>> model = DecisionTreeClassifier().fit([[1], [2], [None]], ["low", "high", "high"])
    >>> session = ReferenceEvaluator(to_onnx(model))
    >>> label, probabilities = session.run(None, {"X": np.array([[1.0], [np.nan]])})
    >>> label.tolist()
    ['low', 'high']
    """
    one_of("ns", "us", "ms", "s").check(time_unit, "time_unit", "to_onnx")
    additive_model = as_additive_model(model, "to_onnx", allow_adaboost=True)
    if additive_model.link == "isolation":
        raise make_unsupported_error(model, "to_onnx", "only to_sql exports outlier scores")
    if find_spec("onnx") is None:
        raise ImportError("to_onnx needs the onnx package, which treefast's extra 'onnx' installs.")
    from treefast.export.onnx.predictions import build_model

    return build_model(additive_model, time_unit)
