"""What each queue used in each day or hour, as `usage` measures it. The sums are exact, so any period is their sum."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from statistics import median_high

from reconciler.commands.usage import measure
from reconciler.model.quantities import add_into
from reconciler.model.records import Record
from reconciler.model.times import DAY, HOUR
from reconciler.ui.history import History
from reconciler.ui.reading import Reading

_LONGEST_ATTEMPT = 400 * DAY


@dataclass(slots=True)
class Use:
    """What some queues used in some time, and how long the runs that started then had waited."""

    amounts: dict[str, int] = field(default_factory=dict)
    """Thousandths times seconds, by resource."""
    cost: Fraction | None = None
    """None if nothing had a price."""
    unpriced: dict[str, int] = field(default_factory=dict)
    """The part of `amounts` that had no price."""
    lacks_prices: bool = False
    """An attempt had no price at all, or none for its accelerators."""
    waits: list[int] = field(default_factory=list)

    @property
    def median_wait(self) -> int:
        return median_high(self.waits) if self.waits else 0

    @property
    def long_wait(self) -> int:
        """The wait that nine in ten runs did not exceed."""
        return sorted(self.waits)[(9 * len(self.waits) - 1) // 10] if self.waits else 0


def added(parts: Iterable[Use]) -> Use:
    whole = Use()
    for part in parts:
        add_into(whole.amounts, part.amounts)
        add_into(whole.unpriced, part.unpriced)
        if part.cost is not None:
            whole.cost = part.cost + (whole.cost or 0)
        whole.lacks_prices |= part.lacks_prices
        whole.waits += part.waits
    return whole


Entries = Sequence[tuple[int, Use]]
"""Use, each with the start of its day or hour. One start may come several times."""
Ledger = Mapping[str, Entries]
"""The entries of each queue."""


def by_day(reading: Reading) -> Ledger:
    """The index of the use in each day of UTC, under each queue's present name."""
    return _with_present(reading, reading.history.cached(_past_by_day), DAY)


def by_hour(reading: Reading) -> Ledger:
    """The same for each hour. Only a short history is asked for it."""
    return _with_present(reading, reading.history.cached(_past_by_hour), HOUR)


@dataclass(frozen=True)
class _Past:
    """What is worked out once from the finished records, for as long as no further job finishes."""

    records: Mapping[int, Sequence[Record]]
    """The records that have a part in each step of time."""
    uses: Mapping[int, Mapping[str, Use]]
    unbounded: Sequence[Record]
    """The records whose attempts have no end, or none that can be believed. Only the present time bounds those."""


def _past_by_day(history: History) -> _Past:
    return _past(history, DAY)


def _past_by_hour(history: History) -> _Past:
    return _past(history, HOUR)


def _past(history: History, step: int) -> _Past:
    bounded, unbounded = list[Record](), list[Record]()
    for record in history.jobs.values():
        has_ends = all(each.end is not None and each.end - each.start < _LONGEST_ATTEMPT for each in record.attempts)
        (bounded if has_ends else unbounded).append(record)
    records = _by_step(bounded, step, None)
    return _Past(records, {start: _uses(own, start, start + step) for start, own in records.items()}, unbounded)


def _with_present(reading: Reading, past: _Past, step: int) -> Ledger:
    now, renames = reading.now, reading.records.renames()
    present = now - now % step
    recent = _by_step((*reading.records.live.values(), *past.unbounded), step, now)
    recent.setdefault(present, []).extend(past.records.get(present, ()))
    steps = [(start, uses) for start, uses in past.uses.items() if start < present]
    steps += ((start, _uses(own, start, min(start + step, now))) for start, own in recent.items())
    ledger: dict[str, list[tuple[int, Use]]] = {}
    for start, uses in steps:
        for queue, use in uses.items():
            ledger.setdefault(renames.get(queue, queue), []).append((start, use))
    return ledger


def _by_step(records: Iterable[Record], step: int, now: int | None) -> dict[int, list[Record]]:
    """The records by the start of each step in which one of their attempts ran, up to `now` if that is given."""
    found: dict[int, list[Record]] = {}
    for record in records:
        starts: set[int] = set()
        for attempt in record.attempts:
            end = min(each for each in (attempt.end, now) if each is not None)
            starts.update(range(attempt.start - attempt.start % step, end + 1, step))
        for start in starts:
            found.setdefault(start, []).append(record)
    return found


def _uses(records: Sequence[Record], since: int, until: int) -> dict[str, Use]:
    uses = {
        each.key: Use(each.amounts, each.cost, dict(each.unpriced), each.unpriced_attempts > 0)
        for each in measure(records, "queue", since, until, until).subtotals
    }
    for record in records:
        for queue, start, wait in _waits(record):
            if since <= start < until:
                uses.setdefault(queue, Use()).waits.append(wait)
    return uses


def _waits(record: Record) -> Iterator[tuple[str, int, int]]:
    """For each run that has started: its queue, its first start, and how long that was after it was first seen."""
    for attempt in record.attempts:
        if attempt.number != 1 or attempt.adopted:
            continue
        run = next((each for each in record.runs if each.run == attempt.run), None)
        if run and not run.unqueued:
            yield attempt.queue, attempt.start, max(0, attempt.start - run.submit)
        elif run is None and attempt.run == record.run:
            yield attempt.queue, attempt.start, max(0, attempt.start - record.first_seen)
