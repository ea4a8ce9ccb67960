"""The charts of use over time: a column for each hour, day, week or month."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from reconciler.model.times import DAY, HOUR, MINUTE, bounds, format_duration
from reconciler.ui.axes import Axis, Tick, from_zero
from reconciler.ui.pages.usage.ledger import Ledger, Use, added

Step = Literal["hour", "day", "week", "month", "year"]

_LONGEST: Mapping[Step, int] = {"hour": 2 * DAY, "day": 62 * DAY, "week": 400 * DAY, "month": 1800 * DAY}
"""The longest time that is drawn in each step."""
_FORMS: Mapping[Step, str] = {"hour": "%H:%M", "day": "%d %b", "week": "%d %b", "month": "%b %Y", "year": "%Y"}
_NAMED = 7
_WAIT_STEPS = (*(n * MINUTE for n in (1, 2, 5, 10, 15, 30)), *(n * HOUR for n in (1, 2, 3, 6, 12)))


class Column(NamedTuple):
    """The use in one step of time."""

    start: int
    label: str
    parts: Sequence[Use]
    """That of each series."""
    whole: Use


class OverTime(NamedTuple):
    """The use of some queues in columns. The largest queues each have a series, and the rest share one."""

    step: Step
    series: Sequence[str]
    columns: Sequence[Column]
    has_rest: bool
    """The last series is that of the rest."""

    @property
    def ticks(self) -> list[Tick]:
        return [
            Tick((index + 0.5) / len(self.columns), each.label, each.start if self.step == "hour" else None)
            for index, each in enumerate(self.columns)
        ]

    def axis(self, height: Callable[[Use], float]) -> Axis:
        return from_zero(max(height(each.whole) for each in self.columns))

    @property
    def wait_axis(self) -> Axis:
        longest = max(each.whole.long_wait for each in self.columns)
        step = next((each for each in _WAIT_STEPS if 4 * each >= longest), math.ceil(longest / 4 / DAY) * DAY)
        steps = max(1, math.ceil(longest / step))
        ticks = [Tick(number / steps, format_duration(number * step)) for number in range(steps + 1)]
        return Axis(lambda seconds: seconds / (steps * step), ticks)


def step_for(seconds: int) -> Step:
    return next((step for step, longest in _LONGEST.items() if seconds <= longest), "year")


def over_time(ledger: Ledger, largest_first: Sequence[str], step: Step, since: int, until: int) -> OverTime:
    """The ledger's entries in columns. It must have none outside that time."""
    starts = [_bounds(step, since)[0]]
    while _bounds(step, starts[-1])[1] < until:
        starts.append(_bounds(step, starts[-1])[1])
    groups = {name: [name] for name in largest_first}
    if len(largest_first) > _NAMED + 1:
        rest = list(largest_first[_NAMED:])
        groups = {name: [name] for name in largest_first[:_NAMED]} | {f"{len(rest):,} other queues": rest}
    cells = [[list[Use]() for _ in groups] for _ in starts]
    for index, names in enumerate(groups.values()):
        for name in names:
            for start, use in ledger.get(name, ()):
                cells[bisect_right(starts, start) - 1][index].append(use)
    columns = []
    for start, own in zip(starts, cells, strict=True):
        parts = [added(each) for each in own]
        label = datetime.fromtimestamp(start, UTC).strftime(_FORMS[step])
        columns.append(Column(start, label if step == "hour" else label.lstrip("0"), parts, added(parts)))
    return OverTime(step, list(groups), columns, len(groups) < len(largest_first))


def _bounds(step: Step, instant: int) -> tuple[int, int]:
    if step == "hour":
        return instant - instant % HOUR, instant - instant % HOUR + HOUR
    return bounds(step, instant)
