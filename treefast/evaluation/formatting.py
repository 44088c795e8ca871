"""Text formatting of evaluation results."""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """Format columns, each aligned left ("<") or right (">") as `alignments` specifies."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{alignment}{width}" for alignment, width in zip(alignments, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats, strict=True)).rstrip() for row in rows)


def format_percent(confidence: float) -> str:
    return f"{100 * confidence:g}%"


def format_interval(low: float, high: float, sign: str = "") -> str:
    return f"{low:{sign}.4f} to {high:{sign}.4f}"
