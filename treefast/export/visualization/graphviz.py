"""Exports a tree in Graphviz's DOT language."""

import html
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from treefast._param_validation import BOOLEAN, Constraint
from treefast.export.visualization.colors import (
    LINE_COLOR,
    MUTED_COLOR,
    TEXT_COLOR,
    choose_text_colors,
)
from treefast.export.visualization.diagram import DiagramBox, DiagramStyle, TreeDiagram, wrap_text
from treefast.tree.base import BaseTree

# Graphviz copies a font's name into SVG without escaping it.
FONT_NAME = Constraint(
    "the name of a font, without quotes or markup",
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"[\w ,.:+-]+", value)),
)
BAR_WIDTH_POINTS = 100
TABLE = '<table border="0" cellspacing="0" cellpadding="{}">{}</table>'


def export_graphviz(
    decision_tree: BaseTree,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int | None = None,
    fontname: str = "helvetica",
    fill_colors: Sequence[Any] | None = None,
    max_nodes: int | None = None,
    gain: bool = False,
    weight: bool = False,
) -> str | None:
    """Return a fitted tree as DOT, or write it to a file. ``dot -Tsvg`` draws it.

    Parameters
    ----------
    decision_tree : a fitted single tree, or a tree of an ensemble
    out_file : path or open text file, optional
        A path is written in UTF-8. With a file, nothing is returned.
    leaves_parallel : bool, default=False
        Put every leaf in the last row.
    rotate : bool, default=False
        Grow from left to right.
    special_characters : bool, default=False
        Write ≤ and ≠. Names are kept as they are either way.
    fontname : str, default="helvetica"
    max_nodes : int, optional
        As in `plot_tree`, like the other parameters, but by default there is no limit.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier, export_graphviz
    >>> model = DecisionTreeClassifier().fit([[1], [2]], ["low", "high"])
    >>> [line for line in export_graphviz(model).splitlines() if "->" in line][0]
    '0 -> 1 [label=< &lt;= 1.5 >];'
    """
    caller_name = "export_graphviz"
    style = DiagramStyle.from_arguments(locals(), caller_name)
    diagram = TreeDiagram(decision_tree, style, caller_name)
    for name, value in (
        ("leaves_parallel", leaves_parallel),
        ("rotate", rotate),
        ("rounded", rounded),
    ):
        BOOLEAN.check(value, name, caller_name)
    FONT_NAME.check(fontname, "fontname", caller_name)

    font = f'fontname="{fontname}"'
    direction, footer = "LR" if rotate else "TB", _draw_footer(diagram)
    colors = f'color="{LINE_COLOR}", fontcolor="{TEXT_COLOR}"'
    statements = [
        f"graph [{font}, fontsize=11, rankdir={direction}, ordering=out, label={footer}]",
        f"node [{font}, fontsize=11, shape=box, {colors}]",
        f"edge [{font}, fontsize=11, arrowhead=none, {colors}]",
        *_draw_boxes(diagram.boxes, rounded),
    ]
    if leaves_parallel:
        leaves = (str(index) for index, box in enumerate(diagram.boxes) if not box.children)
        statements.append(f"{{rank=same; {'; '.join(leaves)}}}")
    text = "digraph Tree {\n" + "".join(f"{each};\n" for each in statements) + "}\n"
    if out_file is None:
        return text
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(text, encoding="utf-8")
    else:
        out_file.write(text)
    return None


def _escape(text: str) -> str:
    r"""Graphviz expands \N and the like even in HTML labels, and fails on an empty run of text."""
    lines = [
        html.escape(line).replace("\\", "\\\\").replace("]", "&#93;") for line in wrap_text(text)
    ]
    return "<br/>".join(lines) or " "


def _draw_boxes(boxes: list[DiagramBox], rounded: bool) -> Iterator[str]:
    for index, box in enumerate(boxes):
        title_color, detail_color = choose_text_colors(box.fill)
        cells = [f"<b>{_escape(box.title)}</b>", *map(_draw_bar, box.bars)]
        cells += [f'<font color="{detail_color}">{_escape(line)}</font>' for line in box.lines]
        if box.hidden:
            cells.append(f"<i>{box.hidden}</i>")
        table = TABLE.format(1, "".join(f"<tr><td>{cell}</td></tr>" for cell in cells))
        style = "filled" + ",rounded" * bool(rounded) + ",dashed" * bool(box.hidden)
        colors = f'fontcolor="{title_color}", fillcolor="{box.fill}"'
        yield f'{index} [label=<{table}>, style="{style}", {colors}]'
    for index, box in enumerate(boxes):
        for child in box.children:
            bold = f', penwidth=2, color="{MUTED_COLOR}"' if boxes[child].takes_missing else ""
            yield f"{index} -> {child} [label=< {_escape(boxes[child].branch)} >{bold}]"


def _draw_swatch(color: str, width: int) -> str:
    return f'<td bgcolor="{color}" width="{width}" height="7"></td>'


def _draw_bar(bar: list[tuple[str, float]]) -> str:
    widths = [(color, round(BAR_WIDTH_POINTS * fraction)) for color, fraction in bar]
    cells = "".join(_draw_swatch(color, width) for color, width in widths if width)
    return TABLE.format(0, f"<tr>{cells or _draw_swatch(LINE_COLOR, BAR_WIDTH_POINTS)}</tr>")


def _draw_footer(diagram: TreeDiagram) -> str:
    legend = "".join(
        f"{_draw_swatch(color, 16)}<td>{_escape(name)}</td>" for color, name in diagram.legend
    )
    rows = f"<tr><td>{TABLE.format(3, f'<tr>{legend}</tr>')}</td></tr>" if legend else ""
    return f"<{TABLE.format(3, f'{rows}<tr><td>{diagram.caption}</td></tr>')}>"
