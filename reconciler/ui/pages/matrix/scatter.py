"""The chart of a result against a value, with a point for each trial."""

from collections.abc import Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

from reconciler.model.records import Record
from reconciler.model.results import number_text
from reconciler.reports.text import plain
from reconciler.ui.axes import Axis, Tick, around, is_log_like
from reconciler.ui.pages.matrix.trials import START, Column, Matrix, Order

MOST_LINKED = 300
"""With more points than this, those that would cover each other are drawn once, and none is a link."""
_MOST_GROUPS = 40
_MOST_OWN_TICKS = 12
_WIDE_RANGE = 1000


class Point(NamedTuple):
    """A trial's place in the chart."""

    x: float
    y: float
    trial: Record


class Group(NamedTuple):
    """The results of the trials that share a value."""

    text: str
    x: float
    y: float
    """The place of the median."""
    trials: int
    figures: Sequence[str]
    """The lowest, the median and the highest."""


class Scatter(NamedTuple):
    """A chart, whose places are fractions of its width and its height."""

    points: Sequence[Point]
    x_ticks: Sequence[Tick]
    y_axis: Axis
    scale: str
    """`linear`, `logarithmic`, `categories` or `order`."""
    groups: Sequence[Group]
    """Empty if there are too many values to tell apart."""

    @property
    def cloud(self) -> list[tuple[int, float]]:
        """The distinct places of very many points, in percent from the top left."""
        return sorted({(round(100 * each.x), round(60 * (1 - each.y)) / 0.6) for each in self.points})

    @property
    def ends(self) -> dict[str, Point]:
        low, high = min(self.points, key=lambda each: each.y), max(self.points, key=lambda each: each.y)
        return {"lowest": low, "highest": high} if low.y < high.y else {}


def scatter(matrix: Matrix, result: Column, against: Column) -> Scatter | None:
    """The chart, or None if no trial has both."""
    having = [trial for trial in matrix.trials if result.name in trial.result]
    if against != START:
        having = [trial for trial in having if against.name in matrix.values_of(trial)]
    if not having:
        return None
    numbers = [trial.result[result.name] for trial in having]
    # One run that diverges would press all the others into a line.
    y_axis = around(numbers, is_log=min(numbers) > 0 and max(numbers) > _WIDE_RANGE * median_low(numbers))
    if against == START:
        ranks = {trial.id: rank for rank, trial in enumerate(sorted(having, key=lambda t: t.attempts[-1].start), 1)}
        axis = around(ranks.values(), is_log=False)
        points = [Point(axis.place(ranks[t.id]), y_axis.place(t.result[result.name]), t) for t in having]
        return Scatter(points, [tick for tick in axis.ticks if "." not in tick.text], y_axis, "order", ())
    places, ticks, scale = _value_axis(matrix, against)
    points = [Point(places[matrix.cell(t, against)], y_axis.place(t.result[result.name]), t) for t in having]
    by_value: dict[str, list[float]] = {text: [] for text in places}
    for trial in having:
        by_value[matrix.cell(trial, against)].append(trial.result[result.name])
    groups = [_group(text, places[text], own, y_axis) for text, own in by_value.items() if own]
    return Scatter(points, ticks, y_axis, scale, groups if len(groups) <= _MOST_GROUPS else ())


def _value_axis(matrix: Matrix, column: Column) -> tuple[Mapping[str, float], Sequence[Tick], str]:
    """The place of each value from left to right, the ticks, and the kind of scale."""
    in_order = (matrix.values_of(trial) for trial in matrix.in_order(Order(column, highest_first=False)))
    texts = list(dict.fromkeys(values[column.name] for values in in_order if column.name in values))
    numbers = matrix.numbers(column)
    # A weight decay of 0 beside 1e-5 and 0.1 has no place on a logarithmic axis, and a linear one would crowd the rest.
    has_zero = numbers and min(numbers.values()) == 0 and is_log_like([each for each in numbers.values() if each])
    if numbers is None or (has_zero and len(texts) <= _MOST_GROUPS):
        places = {text: (index + 0.5) / len(texts) for index, text in enumerate(texts)}
        return places, [Tick(at, plain(text)) for text, at in places.items()], "categories"
    axis = around(numbers.values(), is_log=is_log_like(numbers.values()))
    places = {text: axis.place(numbers[text]) for text in texts}
    ticks = [Tick(at, text) for text, at in places.items()] if len(texts) <= _MOST_OWN_TICKS else axis.ticks
    return places, ticks, "logarithmic" if axis.is_log else "linear"


def _group(text: str, x: float, numbers: Sequence[float], y_axis: Axis) -> Group:
    ordered = sorted(numbers)
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    median = low if low == high else low / 2 + high / 2
    figures = [number_text(each) for each in (ordered[0], median, ordered[-1])]
    return Group(text, x, y_axis.place(median), len(numbers), figures)
