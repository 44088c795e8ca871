"""Graphviz parses the output of `export_graphviz`, which matches the tree."""

import html
import io
import re

import numpy as np
import pandas as pd
import pytest
import sklearn.tree

from tests.support.estimators import make_noisy_dataset
from tests.support.export_cases import (
    CHAIN_DEPTH,
    SPECIAL_STRINGS,
    TREE_FITTERS,
    fit_chain_tree,
    fit_special_string_tree,
    make_mixed_frame,
    needs_dot,
    render_dot,
)
from treefast import DecisionTreeClassifier, export_graphviz


@pytest.mark.slow
@needs_dot
@pytest.mark.parametrize("kind", TREE_FITTERS)
def test_dot_draws_every_kind_of_tree(kind):
    model = TREE_FITTERS[kind](*make_mixed_frame(0, 50))
    drawn = render_dot(export_graphviz(model, filled=True, rounded=True))
    assert sum(name.isdigit() for name in drawn) == model.tree_.node_count
    assert sum("->" in name for name in drawn) == model.tree_.node_count - 1


@needs_dot
def test_names_are_drawn_as_written():
    source = export_graphviz(fit_special_string_tree("数\0"), rotate=True, leaves_parallel=True)
    drawn = render_dot(source)
    assert drawn["0"][0] == r"数\x00"
    for box_id, text in enumerate(sorted(SPECIAL_STRINGS), 1):
        assert (drawn[str(box_id)][0], drawn[f"0->{box_id}"]) == (text, [f"= {text}"])


@needs_dot
def test_empty_names_are_valid():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"": ["", " "]}), ["", " "])
    assert {"0", "1", "2"} <= render_dot(export_graphviz(model)).keys()


def test_the_numbers_are_sklearns():
    X, y = make_noisy_dataset()
    pattern = r"gini = ([\d.]+).*?samples = (\d+).*?value = \[(.*?)\]"
    statistics = []
    for module, export in (sklearn.tree, sklearn.tree.export_graphviz), (None, export_graphviz):
        tree = module.DecisionTreeClassifier if module else DecisionTreeClassifier
        source = html.unescape(export(tree(max_depth=2).fit(X.astype(np.float32), y)))
        matches = re.findall(pattern, source)
        statistics.append(
            sorted([float(each) for each in ",".join(row).split(",")] for row in matches)
        )
    assert len(statistics[0]) == 7
    assert statistics[0] == statistics[1]


@pytest.mark.parametrize("kind", ["cart-learn", "id3-learn", "costs-surrogate"])
def test_the_bold_branches_lead_an_empty_row_to_its_prediction(kind):
    model = TREE_FITTERS[kind](*make_mixed_frame(1))
    source, box_id = export_graphviz(model, node_ids=True), "0"
    bold = dict(re.findall(r"^(\d+) -> (\d+) .*penwidth", source, re.M))
    while box_id in bold:
        box_id = bold[box_id]
    label, node = re.search(rf"^{box_id} \[.*?<b>(\d)</b>.*#(\d+)<", source, re.M).groups()
    assert (int(label), int(node)) == (model.predict([[None] * 6]), model.apply([[None] * 6]))


def test_options_change_the_labels():
    model = DecisionTreeClassifier().fit([[0], [1], [2]], [0, 1, 1])
    assert export_graphviz(model, label="root").count("samples") == 1
    assert "gini" not in export_graphviz(model, impurity=False)
    assert "samples = 66.7%" in export_graphviz(model, proportion=True)
    assert "class = yes" in export_graphviz(model, class_names=["no", "yes"])
    assert "class = 1" in export_graphviz(model, class_names=True)
    assert "≤ 0.5" in export_graphviz(model, special_characters=True)


def test_gain_and_weight_are_those_of_the_node():
    X, y, weights = [[0], [1], [2], [3]], [0, 1, 1, 0], [4, 1, 1, 2]
    source = export_graphviz(DecisionTreeClassifier().fit(X, y, weights), gain=True, weight=True)
    # The root's Gini index falls from 3/8 to 1/4, and its right child's from 1/2 to 0.
    assert re.findall(r"gain = ([\d.]+)", source) == ["0.125", "0.5"]
    assert re.findall(r"weight = ([\d.]+)", source) == ["8", "4", "4", "2", "2"]


def test_precision_counts_decimals():
    model = DecisionTreeClassifier().fit([[0.01]] * 99 + [[0.01468]], [0] * 99 + [1])
    source = export_graphviz(model, precision=3)
    assert "gini = 0.02<" in source
    assert "&lt;= 0.012 " in source


def test_pure_nodes_get_the_full_fill_color_and_legible_text():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    source = export_graphviz(model, filled=True, fill_colors=["navy", "yellow"])
    assert re.findall(r'fontcolor="(#\w+)", fillcolor="(#\w+)"', source) == [
        ("#1f2933", "#ffffff"),
        ("#ffffff", "#000080"),
        ("#1f2933", "#ffff00"),
    ]


def test_files_get_the_same_text(tmp_path):
    model, path, stream = fit_special_string_tree("数"), tmp_path / "tree.dot", io.StringIO()
    assert export_graphviz(model, path) is export_graphviz(model, stream) is None
    assert path.read_text(encoding="utf-8") == stream.getvalue() == export_graphviz(model)


@pytest.mark.slow
def test_a_deep_chain_is_not_truncated():
    assert export_graphviz(fit_chain_tree()).count(" -> ") == 2 * CHAIN_DEPTH


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": -1},
        {"max_nodes": 0},
        {"label": "some"},
        {"rotate": "yes"},
        {"fontname": 'a"b'},
        {"feature_names": ["a", "b"]},
        {"class_names": ["a"]},
        {"fill_colors": ["red"]},
    ],
    ids=str,
)
def test_a_invalid_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        export_graphviz(DecisionTreeClassifier().fit([[0], [1]], [0, 1]), **options)
