"""The colors of all plots, as #rrggbb."""

import colorsys
from collections.abc import Iterable

TEXT_COLOR, MUTED_COLOR, LINE_COLOR, WHITE = "#1f2933", "#52606d", "#9aa5b1", "#ffffff"
PALETTE = ["#3b7dd8", "#f08c2e", "#35a574", "#d8506b", "#8d6bd0", "#d4b62c", "#3fb8cc", "#96674a"]
MAX_PALETTE_STRENGTH = 0.4  # of a fill, so that the class bars stand out from it
GOLDEN_ANGLE_TURNS = 0.381966  # Successive hues stay far apart however many there are.


def _to_hex(channels: Iterable[float]) -> str:
    return "#" + "".join(f"{round(channel):02x}" for channel in channels)


def get_color(index: int) -> str:
    if index < len(PALETTE):
        return PALETTE[index]
    return _to_hex(
        255 * each for each in colorsys.hls_to_rgb(index * GOLDEN_ANGLE_TURNS % 1, 0.6, 0.5)
    )


def tint_color(color: str, strength: float) -> str:
    """Return white at `strength` 0, and `color` at 1."""
    return _to_hex(255 - strength * (255 - channel) for channel in bytes.fromhex(color[1:]))


def choose_text_colors(fill: str) -> tuple[str, str]:
    """Return legible colors for a title and for details on `fill`."""
    red, green, blue = bytes.fromhex(fill[1:])
    luma = (0.299 * red + 0.587 * green + 0.114 * blue) / 255
    if luma < 0.5:
        return WHITE, WHITE
    return TEXT_COLOR, MUTED_COLOR if luma > 0.7 else TEXT_COLOR
