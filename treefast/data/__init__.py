"""Converts arrays and data frames to the encoded features, targets and weights of the engine.

>>> schema, encoded = read_features([[1.5, "red"], [None, "blue"]])
>>> schema.features[1].levels
('blue', 'red')
>>> schema.encode([[2, "red"], [3, "green"]], "Tree")
[array([2, 3]), array([ 1, -1], dtype=int8)]
"""

from treefast.data.feature import Feature
from treefast.data.feature_matrix import EncodedFeatures, count_rows
from treefast.data.schema import Schema
from treefast.data.targets import ClassTargets, read_classes, read_numbers
from treefast.data.type_inference import read_features
from treefast.data.weights import apply_class_weight, read_weights

__all__ = [
    "ClassTargets",
    "EncodedFeatures",
    "Feature",
    "Schema",
    "apply_class_weight",
    "count_rows",
    "read_classes",
    "read_features",
    "read_numbers",
    "read_weights",
]
