"""What attempts have used over time, for budgets, fair share and `usage`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from reconciler.model.ids import namespace_of
from reconciler.model.periods import overlap
from reconciler.model.quantities import Resources, add_into
from reconciler.model.records import Attempt, Record

LABEL = "label:"
"""What comes before a label's key in `--by`."""
GROUPINGS = ("queue", "namespace", "job", "author")


class Subtotal(NamedTuple):
    """What one group of jobs has used."""

    key: str
    """What the group has in common, such as its queue. It is empty for the jobs that lack the label or the author."""
    attempts: int
    amounts: dict[str, int]
    """Thousandths times seconds by resource, which are exact."""


class Usage(NamedTuple):
    """What jobs have used within a window of time, in groups."""

    since: int | None
    """None means from the first record on."""
    until: int
    by: str
    """What the jobs are grouped by, as `--by` spells it."""
    subtotals: Sequence[Subtotal]
    simulated: bool = False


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


def measure(
    records: Iterable[Record],
    by: str,
    since: int | None,
    until: int,
    now: int,
    queue_of: Callable[[str], str | None] = lambda queue: queue,
) -> Usage:
    """Add up what the records' attempts used between `since` and `until`, in groups.

    `queue_of` gives the name under which a queue's use counts, or None to leave that queue out.
    """
    attempts = Counter[str]()
    amounts: dict[str, dict[str, int]] = {}
    for record in records:
        for attempt in record.attempts:
            keys = set()
            for span in spans(attempt, now):
                queue, seconds = queue_of(span.queue), overlap(span.start, span.end, (since or 0, until))
                if queue is not None and seconds:
                    key = _key(by, record, attempt, span._replace(queue=queue))
                    add_into(amounts.setdefault(key, {}), span.requests, seconds)
                    keys.add(key)
            attempts.update(keys)
    return Usage(since, until, by, [Subtotal(key, attempts[key], amounts[key]) for key in sorted(amounts)])


def _key(by: str, record: Record, attempt: Attempt, span: Span) -> str:
    if by.startswith(LABEL):
        labels = record.labels if span.labels is None else span.labels
        return labels.get(by.removeprefix(LABEL), "")
    namespace = namespace_of(record.id)
    return {"queue": span.queue, "namespace": namespace, "job": record.id, "author": author_of(record, attempt)}[by]
