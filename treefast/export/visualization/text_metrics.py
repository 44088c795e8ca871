"""Measures and draws literal text with matplotlib. Importing this requires the `plot` extra."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

try:
    from matplotlib import font_manager, pyplot, rcParams
    from matplotlib.text import Annotation
    from matplotlib.textpath import text_to_path
except ImportError as error:
    raise ImportError("Plots need the plot extra: pip install matplotlib") from error

__all__ = ["FittedText", "get_literal_text_style", "measure_line", "pyplot"]

MIN_FONT_SIZE = 1  # matplotlib's lower limit


def get_literal_text_style(texts: Iterable[str], weight: str = "normal") -> dict[str, Any]:
    """Return text properties that disable mathtext and add fallback fonts for `texts`.

    `weight` is reset to "normal" if the fonts lack a character in that weight.
    """
    families, characters = list(rcParams["font.family"]), "".join(texts)
    missing = _find_missing_glyphs(_find_face(families, weight), set(characters))
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        if not missing:
            break
        if (
            font.name.startswith("Last Resort")
            or _find_missing_glyphs(font.fname, missing) == missing
        ):
            continue
        if (
            still_missing := _find_missing_glyphs(_find_face([font.name], weight), missing)
        ) != missing:
            families.append(font.name)
            missing = still_missing
    if missing and weight != "normal":
        return get_literal_text_style([characters])
    return {"parse_math": False, "usetex": False, "family": families, "weight": weight}


def _find_face(families: list[str], weight: str) -> str:
    return font_manager.findfont(font_manager.FontProperties(family=families, weight=weight))


def _find_missing_glyphs(path: str, characters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(path)
    except OSError, RuntimeError:  # matplotlib's list of fonts can be out of date.
        return characters
    return {each for each in characters if not (each.isspace() or font.get_char_index(ord(each)))}


@lru_cache(maxsize=4096)
def measure_line(line: str, families: tuple[str, ...], weight: str) -> float:
    """Return the width of a line in units of its font size."""
    font = font_manager.FontProperties(family=list(families), weight=weight, size=1)
    return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]


class FittedText(Annotation):
    """Text whose font size is one unit of the axes, so that it follows a zoom or a resize.

    It shrinks further if, after pixel rounding, it would exceed `max_size`, a (width, height) pair.
    """

    max_size = 0.0, 0.0

    def draw(self, renderer: Any) -> None:
        assert self.axes is not None
        unit = abs(self.axes.transData.get_matrix().diagonal()[:2]).min()
        size = unit / renderer.points_to_pixels(1)
        while size >= MIN_FONT_SIZE:
            self.set_fontsize(size)
            extent = self.get_window_extent(renderer)
            if extent.width <= unit * self.max_size[0] and extent.height <= unit * self.max_size[1]:
                super().draw(renderer)
                return
            size *= 0.95
        self.set_fontsize(MIN_FONT_SIZE)
