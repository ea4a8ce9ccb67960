"""What attempts have used over time, for budgets, fair share and `usage`."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from reconciler.model.quantities import Resources, add_into
from reconciler.model.records import Attempt, Record
from reconciler.model.times import overlap


class Span(NamedTuple):
    """A time during which an attempt held the same resources, for the same queue and labels."""

    start: int
    end: int
    queue: str
    requests: Resources
    labels: Mapping[str, str] | None
    """With None, the record's labels stand in."""


def spans(attempt: Attempt, now: int) -> Iterator[Span]:
    """The attempt from its start to its end, or to now, with a span for each of its stages."""
    start = attempt.start
    for stage in attempt.earlier:
        yield Span(start, stage.until, stage.queue, stage.requests, stage.labels)
        start = stage.until
    yield Span(start, now if attempt.end is None else attempt.end, attempt.queue, attempt.requests, attempt.labels)


def used(attempt: Attempt, window: tuple[int, int], now: int) -> dict[str, int]:
    """What the attempt used within a window, in thousandths times seconds."""
    amounts: dict[str, int] = {}
    for span in spans(attempt, now):
        add_into(amounts, span.requests, overlap(span.start, span.end, window))
    return amounts


def author_of(record: Record, attempt: Attempt) -> str:
    """The author whom an attempt's hours are counted for."""
    if attempt.author is not None:
        return attempt.author
    previous = record.previous
    return previous.author if previous and attempt.run <= previous.run else record.author


def labels_of(record: Record, attempt: Attempt) -> Mapping[str, str]:
    """The labels that an attempt's hours are counted under."""
    return record.labels if attempt.labels is None else attempt.labels
