"""What a review says of queues: the fields that change, and their use before and after."""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.model.plan import QueuePlan
from reconciler.model.quantities import format_quantity
from reconciler.model.views.review import FieldChange
from reconciler.reports.text import by_interest

BAR = 20
"""The width of a bar, in characters."""


class Gauge(NamedTuple):
    """A queue's use of one resource, as a bar and in figures."""

    resource: str
    bar: str
    """Empty where the queue has no `max`."""
    figures: str


def gauges(row: QueuePlan) -> Iterator[Gauge]:
    """A gauge for each resource that the queue bounds, or for each that it uses if it bounds none."""
    queue = row.queue
    for name in by_interest({*queue.max, *queue.min} or {*row.used, *row.used_after}):
        before, after = row.used.get(name, 0), row.used_after.get(name, 0)
        figures = " → ".join(format_quantity(name, amount) for amount in dict.fromkeys((before, after)))
        figures += f" of {format_quantity(name, queue.max[name])}" if name in queue.max else ""
        figures += f", {format_quantity(name, queue.min[name])} guaranteed" if queue.min.get(name) else ""
        yield Gauge(name, bar(before, after, queue.max[name]) if queue.max.get(name) else "", figures)


def field_text(change: FieldChange) -> str:
    before, after = ("unset" if value is None else value for value in (change.before, change.after))
    return f"{change.field}: {before} → {after}"


def bar(before: int, after: int, limit: int, width: int = BAR) -> str:
    """A bar of use out of a limit.

    It is full for what stays in use, dark for what is taken, medium for what is freed and light for what is idle.
    """
    was, now = (min(width, -(-amount * width // limit)) for amount in (before, after))
    return ("█" * min(was, now) + "▓" * (now - was) + "▒" * (was - now)).ljust(width, "░")
