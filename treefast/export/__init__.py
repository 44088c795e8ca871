"""Exports a fitted model as text, plots, SQL, ONNX or a scikit-learn estimator."""

from treefast.exceptions import UnsupportedModelError
from treefast.export.onnx import to_onnx
from treefast.export.scikit_learn import to_sklearn
from treefast.export.sql import to_sql
from treefast.export.text import export_text
from treefast.export.visualization.charts import (
    plot_boosting_curve,
    plot_importances,
    plot_oob_curve,
    plot_pruning_table,
)
from treefast.export.visualization.dependence_chart import plot_partial_dependence
from treefast.export.visualization.graphviz import export_graphviz
from treefast.export.visualization.html import to_html
from treefast.export.visualization.plot_tree import plot_tree
from treefast.tree.display import register_html_renderer

__all__ = [
    "UnsupportedModelError",
    "export_graphviz",
    "export_text",
    "plot_boosting_curve",
    "plot_importances",
    "plot_oob_curve",
    "plot_partial_dependence",
    "plot_pruning_table",
    "plot_tree",
    "to_onnx",
    "to_sklearn",
    "to_sql",
]

register_html_renderer(to_html)
