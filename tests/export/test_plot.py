"""`plot_tree` draws the tree's content without overlaps."""

import inspect
import io
import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import sklearn.tree

import treefast
from tests.support.export_cases import (
    SPECIAL_STRINGS,
    TREE_FITTERS,
    fit_chain_tree,
    fit_special_string_tree,
    make_mixed_frame,
)
from treefast import DecisionTreeClassifier, ID3Classifier, plot_tree
from treefast.export.visualization.node_layout import compute_node_centers

matplotlib = pytest.importorskip("matplotlib")
from matplotlib import pyplot  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402


def draw_tree(model, size=(12, 8), **options):
    ax = Figure(size).subplots()
    plot_tree(model, ax=ax, **options)
    return ax


def get_texts(ax):
    return [text.get_text().replace("\n", " ") for text in ax.texts]


@pytest.mark.parametrize("name", ["plot_tree", "export_graphviz"])
def test_sklearns_parameters_are_accepted(name):
    actual_signature, sklearn_signature = (
        inspect.signature(getattr(each, name)) for each in (treefast, sklearn.tree)
    )
    for parameter in sklearn_signature.parameters.values():
        actual = actual_signature.parameters[parameter.name]
        expected_default = None if parameter.name == "precision" else parameter.default
        assert (actual.kind, actual.default) == (parameter.kind, expected_default)


@pytest.mark.parametrize("seed", range(20))
def test_the_layout_keeps_order_and_centers_parents(seed):
    rng = np.random.default_rng(seed)
    children, widths = [[] for _ in range(60)], rng.uniform(1, 9, 60)
    for node in range(1, 60):
        children[rng.integers(node)].append(node)
    centers, row = compute_node_centers(children, widths), [0]
    while row := [child for node in row for child in children[node]]:
        assert (np.diff(centers[row]) >= (widths[row][1:] + widths[row][:-1]) / 2 - 1e-9).all()
    for node, siblings in enumerate(children):
        assert not siblings or centers[node] == pytest.approx(
            centers[[siblings[0], siblings[-1]]].mean()
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("id3-learn", (14, 6)),
        ("cart-surrogate", (5, 4)),
        ("oblique", (9, 9)),
        ("two_classes", (9, 3)),
    ],
)
def test_nothing_overlaps_even_after_a_resize(kind, size):
    X, y = make_mixed_frame(0)
    model = TREE_FITTERS[kind](X.add_suffix(" as it was first written down"), y)
    ax = draw_tree(model, max_nodes=13, filled=True, rounded=True)
    ax.figure.set_size_inches(size)
    ax.figure.savefig(io.BytesIO(), format="raw")
    texts = [text.get_window_extent() for text in ax.texts]
    frames = [path.get_extents(ax.transData) for path in ax.collections[2].get_paths()]
    for extents in texts, frames:
        assert not any(one.overlaps(other) for one, other in combinations(extents, 2))
    assert all(ax.bbox.contains(*corner) for each in texts + frames for corner in each.corners())


def test_bar_lengths_are_proportional_to_class_probabilities():
    model = DecisionTreeClassifier().fit([[0]] * 4, list("abbb"))
    bars = draw_tree(model, fill_colors=["red", (0, 0, 1)]).collections[3]
    first, second = (path.get_extents().width for path in bars.get_paths()[:2])
    assert second == pytest.approx(3 * first)
    assert bars.get_facecolor()[:2, :3].tolist() == [[1, 0, 0], [0, 0, 1]]


def test_names_are_drawn_as_written():
    ax = draw_tree(fit_special_string_tree("$a_$\n"))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert {r"$a_$\n", *SPECIAL_STRINGS, *(f"= {text}" for text in SPECIAL_STRINGS)} <= set(
        get_texts(ax)
    )
    assert ">$x^2$<" in svg.getvalue()


def test_a_missing_glyph_uses_a_fallback_font():
    ax = draw_tree(DecisionTreeClassifier().fit(pd.DataFrame({"ᶁⓐ": [0, 1]}), [0, 1]))
    ax.figure.draw_without_rendering()  # A missing glyph would warn.
    assert len(ax.texts[0].get_fontfamily()) > 1


def test_a_truncated_node_counts_the_hidden_nodes():
    assert "19,996 nodes hidden, 9,998 deep" in " ".join(
        get_texts(draw_tree(fit_chain_tree(), max_depth=2))
    )
    assert "19,902 nodes hidden" in " ".join(get_texts(draw_tree(fit_chain_tree())))
    wide = ID3Classifier().fit("c" + np.arange(50).astype(str)[:, None], np.arange(50) % 2)
    assert {"42 more branches", "42 nodes hidden"} <= set(get_texts(draw_tree(wide, max_nodes=10)))


def test_a_new_figure_fits_the_tree_and_an_open_one_is_used():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    try:
        title = plot_tree(model, fontsize=14)[0]
        title.figure.draw_without_rendering()
        assert title.get_fontsize() == pytest.approx(14, rel=0.11)
        assert pyplot.gca() is plot_tree(model)[0].axes
        assert len(pyplot.get_fignums()) == 1
    finally:
        pyplot.close("all")


@pytest.mark.slow
def test_only_plots_need_matplotlib():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import treefast\n"
        "tree = treefast.DecisionTreeClassifier().fit([[0], [1]], [0, 1])\n"
        "treefast.export_graphviz(tree, filled=True); tree._repr_html_(); treefast.plot_tree(tree)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install matplotlib" in result.stderr.splitlines()[-1]
