"""The time axis: the spans that a reader can choose, and where an instant lies on one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reconciler.model.reservations import FOREVER
from reconciler.model.times import DAY, HOUR, MINUTE
from reconciler.ui.pages.timeline.tracks import WAITS, Stretch, Track


class Span(NamedTuple):
    """How far an axis reaches on each side of now."""

    label: str
    back: int
    ahead: int


SPANS = {
    "hours": Span("6 hours", 2 * HOUR, 4 * HOUR),
    "day": Span("Day", 8 * HOUR, 16 * HOUR),
    "week": Span("Week", 4 * DAY, 3 * DAY),
    "month": Span("Month", 23 * DAY, 7 * DAY),
}
"""The fixed spans, by their word in an address."""

_REACHES = [hours * HOUR for hours in (1, 2, 3, 4, 6, 8, 12, 16, 20, 28, 36, 48, 72, 120, 168, 336, 720, 2160, 8760)]
"""How far a fitted axis may reach. With few choices, it keeps its scale from one minute to the next."""
_STEPS = (30 * MINUTE, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY, 28 * DAY, 91 * DAY)
_MOST_TICKS = 7


class Axis(NamedTuple):
    """The time that a chart shows. It may end before now."""

    start: int
    now: int
    end: int

    def at(self, instant: int) -> float:
        """Where an instant lies, in percent of the width. One that is off the axis lies at its edge."""
        return round(100 * (min(max(instant, self.start), self.end) - self.start) / (self.end - self.start), 2)

    def has(self, instant: int) -> bool:
        return self.start <= instant <= self.end

    def meets(self, start: int, end: int) -> bool:
        return start <= self.end and end >= self.start

    @property
    def ticks(self) -> range:
        """Round times in UTC. The page's script puts those of the reader's zone in their place."""
        step = next((each for each in _STEPS if each * _MOST_TICKS >= self.end - self.start), _STEPS[-1])
        return range(self.start - self.start % step + step, self.end, step)


def fixed(span: Span, now: int) -> Axis:
    return Axis(now - span.back, now, now + span.ahead)


def fitted(tracks: Iterable[Track], now: int) -> Axis:
    """An axis with nine in ten of the jobs' starts and foreseen ends, so that a few long ones squeeze no others."""
    stretches = [each for track in tracks for each in track.stretches]
    held = [each for each in stretches if each.kind not in WAITS]
    if held and (past := _long_ago(stretches, now)):
        return past
    back = _most([now - each.start for each in held if each.start < now])
    starts = [each.start - now for each in held if each.kind == "expected"]
    ends = [each.end - now for each in held if each.kind == "may-run" and each.end < FOREVER]
    ahead = max(_most(starts) * 5 // 4, _most(ends))
    if not ahead:
        goes_on = any(each.end == FOREVER for each in stretches)
        return Axis(now - _reach(back), now, now + _reach(min(back, DAY) if goes_on else back // 8))
    ahead = _reach(min(ahead, 14 * DAY))
    return Axis(now - _reach(min(max(back, ahead // 4), 2 * ahead)), now, now + ahead)


def _long_ago(stretches: Sequence[Stretch], now: int) -> Axis | None:
    """An axis that ends before now, if all was over so long ago that most of one which reached now would be empty."""
    first, last = min(each.start for each in stretches), max(each.end for each in stretches)
    margin = max(5 * MINUTE, (last - first) // 16)
    if first <= last and now - last > max(HOUR, 2 * (last - first)):
        return Axis(first - margin, now, last + margin)
    return None


def _most(lengths: list[int]) -> int:
    return sorted(lengths)[len(lengths) * 9 // 10] if lengths else 0


def _reach(seconds: int) -> int:
    return next((each for each in _REACHES if each >= seconds), _REACHES[-1])
