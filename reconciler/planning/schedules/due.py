"""Which time of one schedule has come, and which times never will. This looks at no job."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.cron import Cron
from reconciler.model.phases import Cause
from reconciler.model.schedules import Schedule, ScheduleRecord, ScheduleState
from reconciler.model.times import DAY, Instant

LONGEST_STEP_BACK = DAY
"""A schedule that is settled further ahead than this was settled by a wrong clock, and goes on from now."""


class Skip(NamedTuple):
    """Times in a row that do not run."""

    first: Instant
    last: Instant
    reason: str
    why: str


class Due(NamedTuple):
    """What the clock has brought since the schedule was last recorded."""

    record: ScheduleRecord
    """The schedule's record, settled up to these times."""
    skips: tuple[Skip, ...] = ()
    time: Instant | None = None
    """The time that is to become a job. It is later than all the skipped ones."""

    def skipping(self, reason: str, why: str) -> "Due":
        """The same, with the time that has come skipped as well."""
        assert self.time is not None
        return Due(self.record, (*self.skips, Skip(self.time, self.time, reason, why)))


def due(
    before: ScheduleRecord | None,
    schedule: Schedule,
    state: ScheduleState,
    known: Collection[Instant],
    now: Instant,
    *,
    can_start: bool,
    not_before: Instant,
) -> Due:
    """What has become due. `known` has the times that have jobs, which a crash may have kept from the record.

    While the schedule is held or no job of it could start, its times stay unsettled, as they do in an outage.
    """
    known = [time for time in known if time <= now + LONGEST_STEP_BACK]
    old = _as_last_seen(before, schedule.cron, known, now)
    record = replace(old, cron=schedule.cron, state=state, last=max(filter(None, (old.last, *known)), default=None))
    if now < not_before == old.not_before:
        return Due(record)
    # Lowering `notBefore` brings back no time that it has kept out.
    old = replace(old, settled=max(old.settled, min(now, max(not_before, old.not_before) - 1)))
    record = replace(record, settled=old.settled, not_before=not_before)
    is_edited, was_stopped = old.cron != schedule.cron, old.state == "stopped"
    may_run = state == "active" and can_start
    is_paused = not (may_run or was_stopped or state == "stopped")
    # Only the first skipped time is recorded at once, or a stopped schedule would go on making commits.
    stays_stopped = was_stopped and state == "stopped" and old.skipped is not None
    if (is_paused or stays_stopped) and not is_edited:
        return Due(record)
    latest = old.cron.latest(old.settled, now)
    # The past times of a new line never were due.
    record = replace(record, settled=max(old.settled, now) if is_edited or was_stopped else latest or old.settled)
    if latest is None:
        return Due(record)
    deadline = schedule.starting_deadline
    if was_stopped or state == "stopped":
        reason, why = Cause.STOPPED, "its spec said state: stopped"
    elif is_edited and (not may_run or schedule.cron.after(latest - 1) != latest):
        reason, why = Cause.MISSED, "its schedule was changed first"
    elif deadline is not None and now - latest > deadline:
        reason, why = Cause.MISSED, "its startingDeadlineSeconds had passed"
    else:
        reason, why = Cause.MISSED, "a later time had come before it could start"
        if record.last is None or record.last < latest:
            return Due(record, tuple(_between(old, latest - 1, known, reason, why)), latest)
    return Due(record, tuple(_between(old, latest, known, reason, why)))


def _as_last_seen(
    before: ScheduleRecord | None, cron: Cron, known: Collection[Instant], now: Instant
) -> ScheduleRecord:
    """The record to go on from. A schedule that is new, or is back, has no time before now but those that have jobs."""
    if before and max(before.settled, before.last or 0) > now + LONGEST_STEP_BACK:
        return ScheduleRecord(cron=cron, settled=now)
    if before and before.state != "removed":
        return before
    settled = before.settled if before else 0
    since = min((time for time in known if settled < time <= now), default=now)
    return ScheduleRecord(cron=cron, settled=max(since, settled), last=before.last if before else None)


def _between(old: ScheduleRecord, until: Instant, known: Collection[Instant], reason: str, why: str) -> Iterator[Skip]:
    """The rows of unsettled times up to `until` that have no jobs."""
    with_jobs = sorted({time for time in (*known, old.last) if time and old.settled < time <= until})
    for after, before in zip((old.settled, *with_jobs), (*with_jobs, until + 1), strict=True):
        last = old.cron.latest(after, before - 1)
        if last is not None:
            yield Skip(old.cron.after(after), last, reason, why)
