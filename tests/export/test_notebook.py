"""The HTML representation of a fitted tree in a notebook."""

from xml.etree import ElementTree

import sklearn

from tests.support.export_cases import (
    SPECIAL_STRINGS,
    TREE_FITTERS,
    fit_chain_tree,
    fit_special_string_tree,
    make_mixed_frame,
)
from treefast import DecisionTreeClassifier


def parse_html(model):
    return ElementTree.fromstring(model._repr_mimebundle_()["text/html"])


def test_each_internal_node_is_collapsible():
    model = TREE_FITTERS["c45-fractional"](*make_mixed_frame(0))
    assert (
        len(parse_html(model).findall(".//details"))
        == model.tree_.node_count - model.get_n_leaves()
    )
    assert len(parse_html(model).findall(".//details/div")) == model.get_n_leaves()


def test_names_are_text_and_not_markup():
    page = parse_html(fit_special_string_tree("<img>"))
    text = "".join(page.itertext())
    assert all(f"<img> = {each} → {each}" in text for each in SPECIAL_STRINGS)
    assert page.find(".//script") is page.find(".//img") is None
    assert not any(piece.count("$") > 1 for piece in page.itertext())


def test_a_deep_chain_is_truncated():
    assert "19,920 nodes hidden" in fit_chain_tree()._repr_html_()


def test_sklearns_display_is_used_before_fit_and_in_text_mode():
    assert "sk-container" in DecisionTreeClassifier()._repr_mimebundle_()["text/html"]
    with sklearn.config_context(display="text"):
        assert list(fit_chain_tree()._repr_mimebundle_()) == ["text/plain"]
        assert not hasattr(fit_chain_tree(), "_repr_html_")
