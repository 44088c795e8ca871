"""Draws a tree diagram with matplotlib. Lengths are in font-size units, and y points down."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.patches import FancyBboxPatch, Patch, Rectangle

from treefast.export.visualization.colors import (
    LINE_COLOR,
    MUTED_COLOR,
    TEXT_COLOR,
    choose_text_colors,
)
from treefast.export.visualization.diagram import (
    DiagramBox,
    TreeDiagram,
    escape_unprintable,
    wrap_text,
)
from treefast.export.visualization.node_layout import compute_node_centers
from treefast.export.visualization.text_metrics import (
    FittedText,
    get_literal_text_style,
    measure_line,
)

LINE_HEIGHT, BAR_HEIGHT, BAR_PITCH = 1.35, 0.55, 0.95
PADDING, SPACING, MIN_WIDTH = 0.5, 0.9, 5.0
CONNECTOR_HEIGHT, STUB_HEIGHT = 1.8, 0.45  # of an edge, above and below its label
FOOTER_WIDTH = 42.0


@dataclass
class TextBlock:
    """Lines of text that are drawn as one."""

    lines: list[str]
    width: float
    font: dict[str, Any]

    @property
    def height(self) -> float:
        return LINE_HEIGHT * len(self.lines)


@dataclass
class NodeLabel:
    """The text of a box, and its size excluding the branch label."""

    branch: TextBlock
    title: TextBlock
    details: TextBlock
    n_bars: int

    @property
    def width(self) -> float:
        return max(self.title.width, self.details.width, MIN_WIDTH) + 2 * PADDING

    @property
    def height(self) -> float:
        return self.title.height + BAR_PITCH * self.n_bars + self.details.height + 2 * PADDING


class MatplotlibRenderer:
    """Lays out one row of boxes per depth, with the edges and their labels between the rows."""

    def __init__(self, diagram: TreeDiagram) -> None:
        self._diagram, boxes = diagram, diagram.boxes
        texts = [text for box in boxes for text in (box.branch, *box.lines)]
        self._font = get_literal_text_style(
            map(escape_unprintable, texts + [name for _, name in diagram.legend])
        )
        self._title_font = get_literal_text_style(
            (escape_unprintable(box.title) for box in boxes), "bold"
        )
        self._node_labels = node_labels = list(map(self._make_node_label, boxes))

        widths = np.array(
            [max(node_label.width, node_label.branch.width) + SPACING for node_label in node_labels]
        )
        self._centers = compute_node_centers([box.children for box in boxes], widths.tolist())
        left, right = (self._centers - widths / 2).min(), (self._centers + widths / 2).max()
        self._centers -= (left + right) / 2

        depths = [box.depth for box in boxes]
        heights, labels = np.zeros((2, max(depths) + 1))
        np.maximum.at(heights, depths, [node_label.height for node_label in node_labels])
        np.maximum.at(labels, depths, [node_label.branch.height for node_label in node_labels])
        bands = labels + CONNECTOR_HEIGHT + STUB_HEIGHT
        bands[0] = PADDING
        bottoms = np.cumsum(bands + heights)
        self._tops, self._connector_ys = bottoms - heights, bottoms + CONNECTOR_HEIGHT / 2

        self._legend_entries: list[tuple[str, TextBlock, float, float]] = []
        self._caption = self._make_block(wrap_text(diagram.caption, 80))
        self._caption_top = self._lay_out_legend(
            bottoms[-1] + 2 * SPACING, max(right - left, FOOTER_WIDTH)
        )
        legend_width = max((-2 * x for _, _, x, _ in self._legend_entries), default=0)
        self.width = max(right - left, self._caption.width + SPACING, legend_width + SPACING)
        self.height = self._caption_top + self._caption.height + PADDING

    def _make_block(self, lines: list[str], is_title: bool = False) -> TextBlock:
        font = self._title_font if is_title else self._font
        widths = (measure_line(line, tuple(font["family"]), font["weight"]) for line in lines)
        return TextBlock(lines, max(widths, default=0), font)

    def _make_node_label(self, box: DiagramBox) -> NodeLabel:
        details = [part for line in [*box.lines, box.hidden] for part in wrap_text(line)]
        title = self._make_block(wrap_text(box.title, 24), is_title=True)
        return NodeLabel(
            self._make_block(wrap_text(box.branch, 22)),
            title,
            self._make_block(details),
            len(box.bars),
        )

    def _lay_out_legend(self, top: float, max_width: float) -> float:
        """Lay out the legend in centered rows, and return its bottom coordinate."""
        entries = [
            (color, self._make_block(wrap_text(name))) for color, name in self._diagram.legend
        ]
        while entries:
            ends = np.cumsum([0, *(block.width + 3 for _, block in entries)])
            count = max(1, int((ends[1:] <= max_width).sum()))
            row, entries = entries[:count], entries[count:]
            for (color, block), start in zip(row, ends, strict=False):
                self._legend_entries.append((color, block, start - ends[count] / 2, top))
            top += max(LINE_HEIGHT, *(block.height for _, block in row)) + PADDING
        return top

    def draw(self, ax: Any, rounded: bool, points: float) -> list[Any]:
        """Return the title of each box. `points` is the size of one unit, for the line widths."""
        line_width = min(1.0, points / 10)
        frames: list[Patch] = []
        patches: list[Patch] = []
        titles = []
        for box, node_label, x in zip(
            self._diagram.boxes, self._node_labels, self._centers, strict=True
        ):
            top, left = self._tops[box.depth], x - node_label.width / 2
            frames.append(
                FancyBboxPatch(
                    (left, top),
                    node_label.width,
                    node_label.height,
                    f"round,pad=0,rounding_size={PADDING}" if rounded else "square,pad=0",
                    facecolor=box.fill,
                    edgecolor=MUTED_COLOR if box.hidden else LINE_COLOR,
                    linestyle="--" if box.hidden else "-",
                    linewidth=line_width,
                )
            )
            if node_label.branch.lines:
                self._draw_text(
                    ax,
                    node_label.branch,
                    x,
                    top - STUB_HEIGHT - node_label.branch.height,
                    TEXT_COLOR,
                )
            title_color, detail_color = choose_text_colors(box.fill)
            titles.append(self._draw_text(ax, node_label.title, x, top + PADDING, title_color))
            y = top + PADDING + node_label.title.height
            for bar in box.bars:
                start = left + PADDING
                for color, fraction in bar:
                    length = fraction * (node_label.width - 2 * PADDING)
                    corner = start, y + (BAR_PITCH - BAR_HEIGHT) / 2
                    patches.append(Rectangle(corner, length, BAR_HEIGHT, color=color, lw=0))
                    start += length
                y += BAR_PITCH
            self._draw_text(ax, node_label.details, x, y, detail_color)
        for color, block, entry_x, entry_y in self._legend_entries:
            patches.append(Rectangle((entry_x + 0.7, entry_y + 0.2), 0.9, 0.9, color=color, lw=0))
            self._draw_text(ax, block, entry_x + 2.1 + block.width / 2, entry_y, TEXT_COLOR)
        self._draw_text(ax, self._caption, 0, self._caption_top, MUTED_COLOR)
        for takes_missing, color, width in (
            (False, LINE_COLOR, line_width),
            (True, MUTED_COLOR, 2 * line_width),
        ):
            edges = LineCollection(self._trace_edges(takes_missing), colors=color, linewidths=width)
            ax.add_collection(edges)
        for layer in frames, patches:
            ax.add_collection(PatchCollection(layer, match_original=True, zorder=2.5))
        return titles

    def _trace_edges(self, takes_missing: bool) -> list[Any]:
        boxes, edges = self._diagram.boxes, []
        for box, node_label, x in zip(boxes, self._node_labels, self._centers, strict=True):
            bottom, connector_y = (
                self._tops[box.depth] + node_label.height,
                self._connector_ys[box.depth],
            )
            for child in box.children:
                if boxes[child].takes_missing == takes_missing:
                    end, top = self._centers[child], self._tops[box.depth + 1]
                    label = top - STUB_HEIGHT - self._node_labels[child].branch.height
                    edges.append([(x, bottom), (x, connector_y), (end, connector_y), (end, label)])
                    edges.append([(end, top - STUB_HEIGHT), (end, top)])
        return edges

    def _draw_text(self, ax: Any, block: TextBlock, x: float, top: float, color: str) -> Any:
        text = FittedText(
            "\n".join(block.lines),
            (x, top + block.height / 2),
            ha="center",
            va="center",
            color=color,
            in_layout=False,
            **block.font,
        )
        text.max_size = block.width + 0.8 * SPACING, block.height + 0.1
        return ax.add_artist(text)
