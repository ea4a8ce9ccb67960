"""Resource-hours in a window of time, for chargeback."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reconciler.model.ids import namespace_of
from reconciler.model.periods import overlap
from reconciler.model.quantities import add_into
from reconciler.model.records import Attempt, Record

LABEL = "label:"
GROUPINGS = ("queue", "namespace", "job", "author")


class Subtotal(NamedTuple):
    key: str
    """Empty for the jobs that lack the label or the author."""
    attempts: int
    amounts: dict[str, int]
    """Thousandths times seconds, which are exact."""


class Usage(NamedTuple):
    since: int | None
    until: int
    by: str
    subtotals: Sequence[Subtotal]
    simulated: bool = False


def measure(records: Iterable[Record], by: str, since: int | None, until: int, now: int) -> Usage:
    subtotals: dict[str, Subtotal] = {}
    for record in records:
        for attempt in record.attempts:
            if seconds := overlap(attempt.start, now if attempt.end is None else attempt.end, (since or 0, until)):
                key = _key(by, record, attempt)
                subtotal = subtotals.get(key) or Subtotal(key, 0, {})
                add_into(subtotal.amounts, attempt.requests, seconds)
                subtotals[key] = subtotal._replace(attempts=subtotal.attempts + 1)
    return Usage(since, until, by, [subtotals[key] for key in sorted(subtotals)])


def _key(by: str, record: Record, attempt: Attempt) -> str:
    if by.startswith(LABEL):
        return record.labels.get(by.removeprefix(LABEL), "")
    namespace = namespace_of(record.id)
    return {"queue": attempt.queue, "namespace": namespace, "job": record.id, "author": record.author}[by]
