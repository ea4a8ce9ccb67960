"""The events of one job between two pushes, and who is to be told of each."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.notifications import DEFAULT_EVENTS, PULL_REQUEST, Event
from reconciler.model.phases import FINAL, Cause, Phase, Reason
from reconciler.model.records import Attempt, QueueRecord, Record
from reconciler.model.transitions import Change, transitions

_ASKED_FOR = (Cause.STOPPED, Cause.REMOVED, Cause.REPLACED)
_EVICTIONS = (Cause.EVICTED, Cause.DISRUPTED)


class Happening(NamedTuple):
    """One event of one job."""

    event: Event | None
    """None for the end of a run that is neither a success nor a failure, as when its owner has stopped it."""
    record: Record
    """For an end, the record as it stood then."""
    attempt: Attempt | None = None
    """The attempt that started or was evicted. It is None for an end."""


class Audience(NamedTuple):
    """A job's `notify`, completed by its queue's."""

    events: tuple[Event, ...] = ()
    to: tuple[str, ...] = ()

    def of_end(self, events: set[Event | None]) -> tuple[str, ...]:
        """The receivers of an end that counts as these events. A pending commit status needs every end."""
        if not events.isdisjoint(self.events):
            return self.to
        may_be_pending = "started" in self.events or "evicted" in self.events
        return (PULL_REQUEST,) if may_be_pending and PULL_REQUEST in self.to else ()

    def of(self, happening: Happening) -> tuple[str, ...]:
        """The receivers of one event."""
        if happening.attempt is None:
            return self.of_end({happening.event})
        return self.to if happening.event in self.events else ()


def audience_of(record: Record, *queues: Mapping[str, QueueRecord]) -> Audience:
    """Who is told what about a job. Its queue is looked up in each of `queues` in turn.

    A queue has no record only if that was lost and its file is broken. The job's record is then from its stamp, which
    has what the queue said at the start.
    """
    queue = next((each[record.queue].spec for each in queues if record.queue in each), None)
    notify = queue.notify_of(record.notify) if queue else record.notify
    if notify is None or notify.events == ():
        return Audience()
    return Audience(notify.events or DEFAULT_EVENTS, notify.to or ())


def happenings(before: Record | None, after: Record) -> list[Happening]:
    """All that happened between two records of a job, in order. There may be several attempts, and several runs."""
    found = [*_of_attempts(before, after), *(Happening(outcome_of(each), each) for each in _ends(before, after))]
    # The sort is stable, so each run's end follows its attempts.
    return sorted(found, key=lambda each: each.attempt.run if each.attempt else each.record.run)


def outcome_of(record: Record) -> Event | None:
    """The event that a final record stands for. Any end without success that nobody asked for is a failure."""
    if record.phase is Phase.SUCCEEDED:
        return "succeeded"
    if record.phase is Phase.SKIPPED:
        return "failed" if record.reason == Reason.DEPENDENCY else None
    return None if record.phase is Phase.TERMINATED and (record.reason in _ASKED_FOR or record.session) else "failed"


def was_evicted(attempt: Attempt) -> bool:
    """True if the attempt was ended for another job or by the cluster, and its job was queued again."""
    return attempt.outcome is Phase.TERMINATED and attempt.reason in _EVICTIONS


def _of_attempts(before: Record | None, after: Record) -> Iterator[Happening]:
    """The starts and the evictions. An eviction counts once it is over, since a victim may yet succeed in time."""
    known = {(each.run, each.number): each for each in before.attempts} if before else {}
    for attempt in after.attempts:
        earlier = known.get((attempt.run, attempt.number))
        if earlier is None and not attempt.adopted:
            yield Happening("started", after, attempt)
        if was_evicted(attempt) and not (earlier and was_evicted(earlier)):
            yield Happening("evicted", after, attempt)


def _ends(before: Record | None, after: Record) -> Iterator[Record]:
    """The record of each run that has ended since, also of one that a further run has followed before the push."""
    first_open = 0 if before is None else before.run + (before.phase in FINAL)
    last_attempts = {each.run: each for each in after.attempts if first_open <= each.run < after.run}
    previous = after.previous
    if previous and first_open <= previous.run < after.run:
        attempt = last_attempts.pop(previous.run, None)
        message = attempt.message if attempt and attempt.reason == previous.reason else ""
        yield replace(_as_of(after, previous.run, previous.phase, previous.reason, message), commit=previous.commit)
    for run, attempt in last_attempts.items():
        # A run whose last attempt was only interrupted has been replaced while it waited, and has no outcome.
        if attempt.outcome and attempt.outcome is not Phase.TERMINATED:
            ended = _as_of(after, run, attempt.outcome, attempt.reason, attempt.message)
            yield replace(ended, commit=before.commit) if before and before.run == run else ended
    if any(each.change is Change.FINISHED for each in transitions(before, after)):
        yield after


def _as_of(record: Record, run: int, phase: Phase, reason: str, message: str) -> Record:
    attempts = tuple(each for each in record.attempts if each.run <= run)
    return replace(record, run=run, phase=phase, reason=reason, message=message, attempts=attempts)
