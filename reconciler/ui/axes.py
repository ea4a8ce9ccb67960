"""The axes of charts. A place on an axis is a fraction of its length, so that a chart fits any width."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from reconciler.reports.charts.svg import shorten

_STEPS = 5
_MARGIN = 0.04
_FEWEST_LETTERS = 8


class Tick(NamedTuple):
    """A labelled place on an axis."""

    at: float
    text: str
    instant: int | None = None
    """The time that the label stands for, if it is to be shown in the reader's zone."""


class Axis(NamedTuple):
    """An axis of numbers."""

    place: Callable[[float], float]
    ticks: Sequence[Tick]
    is_log: bool = False


def natural(text: str) -> list[tuple[str, int, str]]:
    """A key that sorts `rack-2` before `rack-10`."""
    return [(word, len(digits.lstrip("0")), digits.lstrip("0")) for word, digits in re.findall(r"(\D*)(\d*)", text)]


def thinned(ticks: Sequence[Tick], letters: int) -> list[Tick]:
    """As many of the ticks as have room on an axis that is so many letters long, with long labels cut."""
    gap = min((after.at - before.at for before, after in pairwise(ticks)), default=1)
    longest = max((len(each.text) for each in ticks), default=0)
    width = min(longest, max(_FEWEST_LETTERS, int(gap * letters) - 2))
    kept: list[Tick] = []
    for tick in ticks:
        if not kept or (tick.at - kept[-1].at) * letters >= width + 1:
            kept.append(tick._replace(text=shorten(tick.text, width)))
    return kept


def from_zero(highest: float) -> Axis:
    """An axis for bars, which ends at a round number."""
    step = _round_step(highest or 1)
    steps = max(1, math.ceil(highest / step))
    ticks = [Tick(number / steps, _label(number * step)) for number in range(steps + 1)]
    return Axis(lambda value: value / (steps * step), ticks)


def around(numbers: Collection[float], *, is_log: bool) -> Axis:
    """An axis that holds the numbers, with a margin at each end."""
    # Halves are taken so that the distance between any two finite numbers is finite.
    scale: Callable[[float], float] = math.log10 if is_log else lambda value: value / 2
    low, high = min(numbers), max(numbers)
    start, length = scale(low), scale(high) - scale(low)
    if length < 1e-300:
        return Axis(lambda _: 0.5, [Tick(0.5, _label(low))])

    def place(value: float) -> float:
        return _MARGIN + (1 - 2 * _MARGIN) * ((scale(value) - start) / length)

    marks = _powers(low, high) if is_log else _multiples(low, high, 2 * _round_step(length, (1, 2.5, 5, 10)))
    marks = [mark for mark in marks if 0 <= place(mark) <= 1]
    marks = marks if len(marks) > 1 else [low, high]
    return Axis(place, [Tick(place(mark), _label(mark)) for mark in marks], is_log)


def is_log_like(numbers: Collection[float]) -> bool:
    """Whether the numbers lie more evenly on a logarithmic axis than on a linear one, as learning rates do."""
    distinct = sorted(set(numbers))
    if len(distinct) < 3 or distinct[0] <= 0 or distinct[-1] < 8 * distinct[0]:
        return False
    return _unevenness([math.log(each) for each in distinct]) < _unevenness(distinct)


def _label(number: float) -> str:
    """A number in few letters, as there is little room beside an axis: `0.85`, `250`, `40k`, `1.5M`."""
    for size, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(number) < 1000 * size:
            return f"{number / size:.6g}{letter}"
    return f"{number:,.6g}"


def _unevenness(rising: Sequence[float]) -> float:
    """How far the numbers are, in all, from the places that equal gaps would give them."""
    length, last = rising[-1] - rising[0], len(rising) - 1
    return sum(abs((each - rising[0]) / length - index / last) for index, each in enumerate(rising))


def _round_step(length: float, digits: Sequence[float] = (1, 2, 5, 10)) -> float:
    power = 10.0 ** math.floor(math.log10(length / _STEPS))
    return next((digit * power for digit in digits if digit * power >= length / _STEPS), 10 * power)


def _multiples(low: float, high: float, step: float) -> list[float]:
    return [number * step for number in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _powers(low: float, high: float) -> list[float]:
    exponents = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
    return [10.0**exponent for exponent in exponents[:: 1 + len(exponents) // (2 * _STEPS)]]
