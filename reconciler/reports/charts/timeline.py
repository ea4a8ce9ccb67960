"""A simulation as a picture: use over time, then each queue's jobs, all on one time axis.

A few jobs get a row each. Thousands would be a smear, so then each queue shows how many run and how many wait, and
only the longest waits get rows.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, cycle, pairwise

from reconciler.model.phases import Phase
from reconciler.model.quantities import UNIT, is_bytes
from reconciler.model.times import DAY, HOUR, MINUTE, format_duration
from reconciler.model.views import History, SimulatedJob
from reconciler.reports.charts.svg import FAINT, INK, LETTER, PALETTE, Canvas, Scale, shorten, ticks
from reconciler.reports.reservations import what_it_takes, who_may_use
from reconciler.reports.simulation import by_start, headline, longest_waits, reserved_spans, utilization

_WIDTH, _LEFT, _RIGHT = 1100, 240, 1060
_ROW, _MOST_ROWS, _BINS = 18, 60, 205
_NAME = _LEFT // LETTER - 2
_WAITING, _EVICTED, _FAILED = "#c4c4c4", "#444444", "#c1121f"

_Interval = tuple[int, int, float]
"""A start, an end, and an amount that is held between them."""


def timeline_chart(history: History) -> str:
    """The SVG of a simulation."""
    chart = _Chart(history)
    if resource := next(iter(utilization(history)), None):
        chart.use(resource)
    chart.reservations()
    few = len(history.jobs) <= _MOST_ROWS
    for queue in chart.colours:
        if jobs := [job for job in history.jobs if job.queue == queue]:
            (chart.rows if few else chart.counts)(f"Queue {queue}", by_start(jobs))
    if not few:
        chart.rows("The longest waits", longest_waits(history.jobs))
    return chart.canvas.render(chart.y)


class _Chart:
    """Draws panels one below the other. `y` is where the next one begins."""

    def __init__(self, history: History) -> None:
        self._history, self.canvas = history, Canvas(_WIDTH, headline(history))
        self._first, last = history.period
        self._last = max(last, self._first + 1)
        self._x = Scale(self._first, self._last, _LEFT, _RIGHT)
        queues = {job.queue for job in history.jobs} | {span.queue for job in history.jobs for span in job.attempts}
        self.colours = dict(zip(sorted(queues), cycle(PALETTE)))
        self.canvas.text(16, 24, headline(history), bold=True)
        names = [(colour, shorten(queue, _NAME)) for queue, colour in self.colours.items()]
        states = [(_WAITING, "waiting"), (_EVICTED, "evicted"), (_FAILED, "failed")]
        self.y = self.canvas.legend(16, 46, [*names, *states]) + 16

    def use(self, resource: str) -> None:
        """Draw what each queue held of a resource over time."""
        unit, name = (UNIT * 2**30, f"{resource} (Gi)") if is_bytes(resource) else (UNIT, resource)
        held: dict[str, list[_Interval]] = {queue: [] for queue in self.colours}
        for job in self._history.jobs:
            for span in job.attempts:
                held[span.queue].append((span.start, span.end, span.requests.get(resource, 0) / unit))
        capacity = self._history.capacity[resource] / unit
        layers = [(self.colours[queue], intervals) for queue, intervals in held.items()]
        self._stacked(f"Use of {name}, out of {round(capacity, 3):,.12g}", layers, 140, capacity)

    def reservations(self) -> None:
        """Draw a row for each reservation that lies within the time axis."""
        spans = [
            (each, max(start, self._first), min(end or self._last, self._last))
            for each, start, end in reserved_spans(self._history)
        ]
        spans = [(each, start, end) for each, start, end in spans if start < end][:_MOST_ROWS]
        if not spans:
            return
        top = self._panel("Reservations", _ROW * len(spans))
        for index, (each, start, end) in enumerate(spans):
            y = top + index * _ROW
            self.canvas.text(_LEFT - 8, y + 13, shorten(each.name, _NAME), "end")
            self._bar(start, end, y + 3, 12, FAINT, f"{what_it_takes(each)}, for {who_may_use(each)}")

    def counts(self, title: str, jobs: Sequence[SimulatedJob]) -> None:
        """Draw how many of one queue's jobs ran and waited over time."""
        running = [(span.start, span.end, 1.0) for job in jobs for span in job.attempts]
        waiting = [(start, end, 1.0) for job in jobs for start, end in self._waits(job)]
        layers = [(self.colours[jobs[0].queue], running), (_WAITING, waiting)]
        self._stacked(f"{title}: jobs running and waiting", layers, 100, 1)

    def rows(self, title: str, jobs: Sequence[SimulatedJob]) -> None:
        """Draw a row for each job, with a bar for each wait and each attempt."""
        top = self._panel(title, _ROW * len(jobs))
        for index, job in enumerate(jobs):
            y = top + index * _ROW
            self.canvas.text(_LEFT - 8, y + 13, shorten(job.id, _NAME), "end")
            for start, end in self._waits(job):
                self._bar(start, end, y + 7, 4, _WAITING, f"{job.id} waits {format_duration(end - start)}")
            for span in job.attempts:
                failed = job.phase is Phase.FAILED or span is not job.attempts[-1]
                colour = _EVICTED if span.evicted else _FAILED if failed else self.colours[span.queue]
                tooltip = f"{job.id} runs {format_duration(span.end - span.start)} in {span.queue}"
                self._bar(span.start, span.end, y + 3, 12, colour, tooltip)
            if not job.attempts:
                self.canvas.text(_LEFT + 4, y + 13, f"never started: {job.reason or job.phase}")

    def _waits(self, job: SimulatedJob) -> list[tuple[int, int]]:
        return [(start, end) for start, end in job.waits if end > start]

    def _bar(self, start: int, end: int, y: float, height: int, colour: str, tooltip: str) -> None:
        self.canvas.box(self._x(start), y, max(1.5, self._x(end) - self._x(start) - 0.5), height, colour, tooltip)

    def _stacked(self, title: str, layers: Sequence[tuple[str, list[_Interval]]], height: int, least: float) -> None:
        """Draw a panel of stacked areas, whose vertical axis reaches at least `least`."""
        times = {self._first, self._last, *(time for _, spans in layers for span in spans for time in span[:2])}
        edges = sorted(times)
        step = math.ceil((self._last - self._first) / _BINS)
        if len(edges) > _BINS and step > 1:
            edges = [*range(self._first, self._last, step), self._last]
            title += f" (means over {format_duration(step)})"
        means = [(colour, _means(intervals, edges)) for colour, intervals in layers]
        high = max(least, *map(sum, zip(*(values for _, values in means), strict=True)))
        top = self._panel(title, height)
        y = Scale(0, high, top + height, top)
        for tick in ticks(0, high, 5):
            self.canvas.line(_LEFT, y(tick), _RIGHT, y(tick))
            self.canvas.text(_LEFT - 8, y(tick) + 4, f"{tick:,}", "end", colour=FAINT)
        self.canvas.stack([self._x(edge) for edge in edges], means, y)

    def _panel(self, title: str, height: int) -> float:
        """Draws a title and a time axis, and returns the top of the space between them."""
        self.canvas.text(16, self.y + 14, title, bold=True)
        top, length = self.y + 28, self._last - self._first
        units = ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"))
        unit, letter = next((each for each in units if length >= 3 * each[0]), (1, "s"))
        for tick in ticks(self._first / unit, self._last / unit, 10):
            x = self._x(tick * unit)
            self.canvas.line(x, top, x, top + height + 4)
            self.canvas.text(x, top + height + 17, f"{tick:,}{letter}", "middle", colour=FAINT)
        self.canvas.line(_LEFT, top + height, _RIGHT, top + height, INK)
        self.y = top + height + 28
        return top


def _means(intervals: Iterable[_Interval], edges: Sequence[int]) -> list[float]:
    """The mean amount that is held between each two edges."""
    changes = dict.fromkeys(edges, 0.0)
    for start, end, amount in intervals:
        changes[start] = changes.get(start, 0) + amount
        changes[end] = changes.get(end, 0) - amount
    times = sorted(changes)
    levels = accumulate(changes[time] for time in times)
    areas = (level * (end - start) for level, (start, end) in zip(levels, pairwise(times), strict=False))
    area_until = dict(zip(times, accumulate(areas, initial=0.0), strict=True))
    return [(area_until[end] - area_until[start]) / (end - start) for start, end in pairwise(edges)]
