"""Drawing charts as plain SVG: no script, style sheet or outside font, so that any Git host shows them.

Every text and attribute is escaped here, so a chart may pass on names from specs as they are.
"""

import math
import re
from collections.abc import Iterable, Sequence
from html import escape
from itertools import count
from typing import Literal, NamedTuple

from reconciler.reports.text import plain

INK, FAINT, GRID = "#222222", "#666666", "#e3e3e3"
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#8c8c3c")
"""Mostly Okabe and Ito's colours, which readers with a colour deficiency can tell apart."""
LETTER = 7
"""A generous width for one letter."""

_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


class Scale(NamedTuple):
    """Maps the values from `low` to `high` onto the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return self.start + (value - self.low) / ((self.high - self.low) or 1) * (self.end - self.start)


def ticks(low: float, high: float, most: int) -> range:
    """Round whole numbers from `low` to `high`, in at most `most` steps."""
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(step for step in steps if step * most >= high - low)
    return range(math.ceil(low / step) * step, int(high) + 1, step)


def shorten(text: str, letters: int) -> str:
    """The text cut to a number of letters.

    It loses its middle, because the trials of a matrix differ only at the end.
    """
    half = (letters - 1) // 2
    return text if len(text) <= letters else f"{text[:half]}…{text[-half:]}"


class Canvas:
    """An SVG image that shapes are added to. Its height is given last, when it is rendered."""

    def __init__(self, width: int, title: str) -> None:
        self._width, self._title = width, title
        self._parts: list[str] = []

    def text(
        self,
        x: float,
        y: float,
        text: str,
        anchor: Literal["start", "middle", "end"] = "start",
        *,
        colour: str = INK,
        bold: bool = False,
    ) -> None:
        style = {"text-anchor": anchor, "fill": colour, "font-weight": "bold" if bold else "normal"}
        self._add("text", {"x": x, "y": y, **style}, _escaped(text))

    def box(self, x: float, y: float, width: float, height: float, colour: str, tooltip: str = "") -> None:
        title = f"<title>{_escaped(tooltip)}</title>" if tooltip else ""
        self._add("rect", {"x": x, "y": y, "width": width, "height": height, "fill": colour}, title)

    def line(self, x1: float, y1: float, x2: float, y2: float, colour: str = GRID) -> None:
        self._add("line", {"x1": x1, "y1": y1, "x2": x2, "y2": y2, "stroke": colour})

    def stack(self, edges: Sequence[float], layers: Iterable[tuple[str, Sequence[float]]], y: Scale) -> None:
        """Draw stepped areas on top of each other. A layer is a colour, and a value between each two edges."""
        tops, outlines = [0.0] * (len(edges) - 1), []
        for colour, values in layers:
            tops = [top + value for top, value in zip(tops, values, strict=True)]
            steps = "".join(f"V{y(top):.1f}H{edge:.1f}" for top, edge in zip(tops, edges[1:], strict=True))
            outlines.append((colour, f"M{edges[0]:.1f} {y(0):.1f}{steps}V{y(0):.1f}Z"))
        for colour, outline in reversed(outlines):
            self._add("path", {"d": outline, "fill": colour})

    def legend(self, left: float, y: float, entries: Iterable[tuple[str, str]]) -> float:
        """Draw a legend from entries of a colour and a name. Returns the baseline of its last line."""
        x = left
        for colour, name in entries:
            width = 28 + LETTER * len(name)
            if x + width > self._width:
                x, y = left, y + 18
            self.box(x, y - 10, 11, 11, colour)
            self.text(x + 15, y, name)
            x += width
        return y

    def render(self, height: float) -> str:
        size = f'width="{self._width}" height="{height:.0f}"'
        head = (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {self._width} {height:.0f}" role="img" '
            f'font-family="sans-serif" font-size="12"><title>{_escaped(self._title)}</title>'
        )
        return "\n".join([head, f'<rect {size} fill="white"/>', *self._parts, "</svg>\n"])

    def _add(self, tag: str, attributes: dict[str, str | float], content: str = "") -> None:
        pairs = (f'{k}="{_escaped(v) if isinstance(v, str) else round(v, 1)}"' for k, v in attributes.items())
        self._parts.append(f"<{tag} {' '.join(pairs)}>{content}</{tag}>")


def _escaped(text: str) -> str:
    return escape(_NOT_XML.sub("\ufffd", plain(text)))
