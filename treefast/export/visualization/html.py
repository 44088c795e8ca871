"""Renders a tree as collapsible HTML, without scripts or a plotting library."""

import html
from typing import Any

from treefast.export.visualization.colors import LINE_COLOR
from treefast.export.visualization.diagram import (
    DiagramBox,
    DiagramStyle,
    TreeDiagram,
    escape_unprintable,
)

# Browsers flatten elements that are nested several hundred deep.
STYLE = DiagramStyle(max_depth=40, max_nodes=400, impurity=False)
OPEN_DEPTH = 3
CSS = f"""
.treefast {{font: 13px/1.8 sans-serif; white-space: nowrap; overflow-x: auto}}
.treefast details > details, .treefast details > div
  {{margin-left: 0.35em; padding-left: 1.2em; border-left: 1px solid {LINE_COLOR}}}
.treefast summary {{display: list-item; cursor: pointer}}
.treefast small {{opacity: 0.7; margin-left: 0.6em}}
.treefast .bar
  {{display: inline-flex; vertical-align: middle; width: 5em; height: 0.7em; margin-left: 0.6em}}
"""


def to_html(model: Any) -> str:
    """Return the notebook representation of a fitted tree."""
    diagram = TreeDiagram(model, STYLE, "the notebook view")
    tree = model.tree_
    size = f"{tree.n_leaves:,} leaves, depth {tree.max_depth:,}"
    legend = " ".join(
        f'<span style="color: {color}">■</span> {_escape(name)}' for color, name in diagram.legend
    )
    parts = [
        f'<div class="treefast tex2jax_ignore mathjax_ignore"><style>{CSS}</style>',
        f"<div><code>{_escape(' '.join(repr(model).split()))}</code><small>{size}</small></div>",
    ]
    stack: list[tuple[DiagramBox, str] | None] = [(diagram.boxes[0], "")]  # None ends a subtree
    while stack:
        if (item := stack.pop()) is None:
            parts.append("</details>")
            continue
        box, parent_title = item
        if not box.children:
            parts.append(f"<div>{_render_box(box, parent_title)}</div>")
            continue
        state = ' open=""' if box.depth < OPEN_DEPTH else ""
        parts.append(f"<details{state}><summary>{_render_box(box, parent_title)}</summary>")
        stack += [None, *((diagram.boxes[child], box.title) for child in reversed(box.children))]
    return "".join([*parts, f"<div>{legend}<small>{diagram.caption}</small></div></div>"])


def _escape(text: str) -> str:
    """Wrap each dollar sign and backslash in an element, so that MathJax ignores it."""
    escaped = html.escape(escape_unprintable(text))
    return escaped.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def _render_box(box: DiagramBox, parent_title: str) -> str:
    text = _escape(
        f"{parent_title} {box.branch}" if box.branch else box.title if parent_title else "all rows"
    )
    if box.takes_missing:
        text = f"<b>{text}</b>"
    if not (box.children or box.hidden):
        text += f" → {_escape(box.title)}"
    for bar in box.bars:
        parts = (
            f'<i style="background: {color}; width: {fraction:.1%}"></i>' for color, fraction in bar
        )
        text += f'<span class="bar">{"".join(parts)}</span>'
    details = " · ".join(filter(None, [*box.lines, box.hidden]))
    return f"{text}<small>{_escape(details)}</small>"
