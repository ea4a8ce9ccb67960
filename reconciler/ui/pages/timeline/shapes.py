"""The geometry of a chart: bars and marks for one job, and an outline for what many jobs hold together."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from math import log2
from typing import NamedTuple

from reconciler.model.quantities import UNIT, Resources, is_accelerator
from reconciler.ui.pages.timeline.axis import Axis
from reconciler.ui.pages.timeline.tracks import WAITS, Stretch

_MOST_BARS = 24
_MOST_STEPS = 120
_THINNEST, _THICKEST = 6, 20


class Bar(NamedTuple):
    """A stretch as it is drawn. Lengths along the axis are in percent, and the height is in pixels."""

    kind: str
    left: float
    right: float
    height: int
    """0 for a wait, which is a line."""

    @property
    def width(self) -> float:
        """Never so little that a short attempt cannot be seen."""
        return max(0.2, round(self.right - self.left, 2))


class Area(NamedTuple):
    """An amount over time, as two SVG paths in a box of 100 by 100."""

    past: str
    future: str
    peak: int
    top: int
    """The amount at the top of the box."""


def bars(stretches: Sequence[Stretch], axis: Axis) -> list[Bar]:
    """The bars of a job, with the waits first since they lie behind. Of very many, the latest are drawn."""
    shown = [each for each in stretches if axis.meets(each.start, each.end)][-_MOST_BARS:]
    drawn = (Bar(each.kind, axis.at(each.start), axis.at(each.end), _height(each)) for each in shown)
    return sorted(drawn, key=lambda bar: bar.height > 0)


def marks(stretches: Iterable[Stretch], axis: Axis) -> list[tuple[str, float]]:
    """How and where the latest attempts end. A last one that goes on beyond the axis is marked `onward`."""
    found = {}
    for each in stretches:
        if each.ending and axis.has(each.end):
            found[each.ending, axis.at(each.end)] = each.end
        elif each.start <= axis.end < each.end:
            found["onward", 100] = axis.end
    return sorted(found, key=found.__getitem__)[-_MOST_BARS:]


def _height(stretch: Stretch) -> int:
    """Two pixels more for each doubling of the job's accelerators."""
    if stretch.kind in WAITS:
        return 0
    return min(_THICKEST, _THINNEST + 2 * round(log2(max(1, accelerators(stretch.requests) / UNIT))))


def accelerators(requests: Resources) -> int:
    return sum(amount for name, amount in requests.items() if is_accelerator(name))


def area(held: Iterable[tuple[int, int, int]], axis: Axis, at_least: int = 0) -> Area:
    """The sum of amounts that are each held from a start to an end, in a box that is high enough for `at_least`."""
    now = min(axis.now, axis.end)
    changes = Counter({axis.start: 0, now: 0})
    for start, end, amount in held:
        if start < end and start < axis.end and end > axis.start:
            changes[max(start, axis.start)] += amount
            changes[end] -= amount
    times = sorted(time for time in changes if time < axis.end)
    steps = list(zip(times, accumulate(changes[time] for time in times), strict=True))
    peak, present = max(level for _, level in steps), bisect_left(times, now)
    top = max(peak, at_least, 1)
    return Area(_path(steps[:present], now, axis, top), _path(steps[present:], axis.end, axis, top), peak, top)


def _path(steps: list[tuple[int, int]], end: int, axis: Axis, top: int) -> str:
    if not any(level for _, level in steps):
        return ""
    if len(steps) > _MOST_STEPS:
        steps = _peaks(steps, end)
    return "M" + "H".join(
        (
            f"{axis.at(steps[0][0]):g} 100",
            *(f"{axis.at(time):g}V{100 - 100 * level / top:.0f}" for time, level in steps),
            f"{axis.at(end):g}V100Z",
        )
    )


def _peaks(steps: list[tuple[int, int]], end: int) -> list[tuple[int, int]]:
    """Fewer steps, each at the highest level of the time that it stands for."""
    start = steps[0][0]
    length = (end - start) // _MOST_STEPS + 1
    peaks: dict[int, int] = {}
    for (time, level), (until, _) in zip(steps, [*steps[1:], (end, 0)], strict=True):
        for part in range((time - start) // length, (until - 1 - start) // length + 1):
            peaks[part] = max(level, peaks.get(part, 0))
    return [(start + part * length, level) for part, level in peaks.items()]
