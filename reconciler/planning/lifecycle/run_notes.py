"""Keeps `Record.runs` up to date: when each run came, what it asked for, and when its owner kept it from starting.

A note changes only with the job's own spec, or when its record changes anyway. So this causes no status commit, and a
record of an earlier release gets its note when it is next written.
"""

from dataclasses import replace
from operator import attrgetter

from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Phase, Reason
from reconciler.model.recorded_runs import Asked, Hold, RecordedRun, asked_in
from reconciler.model.records import Record
from reconciler.model.snapshot import Workload
from reconciler.planning.lifecycle.asked import asked_by, asked_by_workload
from reconciler.planning.lifecycle.attempts.runs import has_started
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.lifecycle.workload import present_stamp
from reconciler.planning.policy import Policy

_options = attrgetter("flavors", "priority", "preemptible", "time_limit", "total_time", "max_parallel")
"""What a `Job` and an `Asked` have in common, and an edit can change without a change of the record's digest."""


def with_run_noted(decision: JobDecision, policy: Policy, now: int) -> JobDecision:
    """The decision with the present run described in its record."""
    record, recorded = decision.record, decision.job.observed.recorded
    if record is None or (record is recorded and record.phase in FINAL):
        return decision
    if recorded and recorded.phase in FINAL and record.phase in FINAL and record.run == recorded.run:
        return decision
    if recorded and record.run < recorded.run:
        kept = tuple(each for each in record.runs if each.run <= record.run)
        return decision.with_record(replace(record, runs=kept))
    is_noted = _has_note(record)
    if not is_noted and record == recorded:
        return decision
    asked = _asked(decision, record, asked_in(record.runs, record.run) if is_noted else None, policy)
    if asked is None:
        return decision
    earlier, note = (record.runs[:-1], record.runs[-1]) if is_noted else _begun(decision, record, asked, now)
    own = None if earlier and asked == asked_in(earlier, record.run) else asked
    note = _with_waits(note if own is note.asked else replace(note, asked=own), decision, record, now)
    if record.runs and (note is record.runs[-1] or note == record.runs[-1]):
        return decision
    return decision.with_record(replace(record, runs=(*earlier, note)))


def _has_note(record: Record) -> bool:
    """Whether the record describes its present run."""
    return bool(record.runs) and record.runs[-1].run == record.run


def _begun(
    decision: JobDecision, record: Record, asked: Asked, now: int
) -> tuple[tuple[RecordedRun, ...], RecordedRun]:
    """The notes of the earlier runs, and a new one for the present run."""
    before, earlier = decision.job.observed.record, tuple(each for each in record.runs if each.run < record.run)
    # An earlier release did not note since when a job was held.
    was_held = before is not None and before.reason == Reason.JOB_HELD and not has_started(before)
    note = RecordedRun(record.run, record.first_seen, asked, holds=(Hold(record.first_seen),) if was_held else ())
    if not (earlier and before and before.phase is Phase.QUEUED and before.run == earlier[-1].run):
        return earlier, note
    # The new run has taken the place in line of one that was waiting.
    if not has_started(before) and before.first_seen == record.first_seen:
        return earlier[:-1], replace(earlier[-1], run=record.run)
    holds = (Hold(note.submit, now),) if note.submit < now else ()
    return (*earlier[:-1], replace(earlier[-1], withdrawn=now)), replace(note, holds=holds)


def _asked(decision: JobDecision, record: Record, known: Asked | None, policy: Policy) -> Asked | None:
    """What the run asks for, or None if nothing tells. It is the very `known` value if nothing has changed."""
    spec, workload, recorded = (
        _spec_of(decision, record),
        _workload_of(decision, record),
        decision.job.observed.recorded,
    )
    # What a cluster adds to pods is looked at only now and then, or one LimitRange would rewrite the whole backlog.
    is_outdated = not recorded or recorded.digest != record.digest or len(recorded.attempts) != len(record.attempts)
    asked = known
    if spec and record.digest in ("", spec.digest) and (known is None or is_outdated):
        asked = asked_by(spec, record.queue, policy)
    elif known is None and workload:
        asked = asked_by_workload(workload, policy)
    elif spec and known and record.phase is Phase.QUEUED and _has_other_options(spec, known):
        asked = replace(asked_by(spec, record.queue, policy), pods=known.pods, topology=known.topology)
    if asked is None or workload is None or record.phase is Phase.QUEUED:
        return asked
    # An edit counts for a running attempt only as far as it was let into the stamp.
    stamp = present_stamp(decision, workload)
    if (asked.priority, asked.time_limit, asked.total_time) == (stamp.priority, stamp.own_time_limit, stamp.total_time):
        return asked
    return replace(asked, priority=stamp.priority, time_limit=stamp.own_time_limit, total_time=stamp.total_time)


def _has_other_options(spec: Job, asked: Asked) -> bool:
    return _options(spec) != _options(asked) or tuple([each.queue for each in spec.renderings]) != asked.queues


def _with_waits(note: RecordedRun, decision: JobDecision, record: Record, now: int) -> RecordedRun:
    """The note with what its owner makes the run wait for, and with its end if that came while it waited."""
    spec, before = _spec_of(decision, record), decision.job.observed.record
    if record.phase not in FINAL:
        note = replace(note, withdrawn=None) if note.withdrawn else note
    elif not (before and before.run == record.run and before.phase in FINAL):
        note = replace(note, withdrawn=now)
    workload = None if note.unqueued else _workload_of(decision, record)
    if workload and workload.stamp.attempt == 1:
        stamp = present_stamp(decision, workload)
        note = replace(note, unqueued=True) if stamp.skipped_line or stamp.limit_offset else note
    if spec is None:
        return note
    # A dependency that is added to a run which has started is none that it had to wait for.
    if (spec.after or note.after) and not (_has_note(record) and _was_stored_as_started(decision, record)):
        note = _with_after(note, spec, before, now)
    if spec.not_before != note.not_before and not _was_stored_as_started(decision, record):
        # A time that is brought forward has held the job until now.
        was_held = spec.not_before < now < note.not_before
        holds = (Hold(note.submit, now), *note.holds) if was_held else note.holds
        note = replace(note, not_before=spec.not_before, holds=holds)
    is_held = spec.state in ("held", "paused") or (record.silent_since is not None and record.phase is Phase.QUEUED)
    was_held = bool(note.holds) and note.holds[-1].until is None
    if is_held and not was_held and record.phase not in FINAL:
        return replace(note, holds=(*note.holds, Hold(now)))
    if was_held and not is_held:
        return replace(note, holds=(*note.holds[:-1], Hold(note.holds[-1].since, now)))
    return note


def _with_after(note: RecordedRun, spec: Job, before: Record | None, now: int) -> RecordedRun:
    """The note with the names in the spec's `after`. If one that the job waited for is taken out, it was held so far.

    A time of a schedule loses the names of earlier times as those end, so it keeps them all.
    """
    names = tuple(each.name for each in spec.after)
    if names == note.after:
        return note
    was_waiting = before is not None and (before.phase, before.reason) == (Phase.QUEUED, Reason.DEPENDENCY)
    if was_waiting and not spec.time_of and not set(note.after) <= set(names):
        return replace(note, after=names, holds=(Hold(note.submit, now), *note.holds))
    return replace(note, after=tuple(dict.fromkeys((*note.after, *names))))


def _spec_of(decision: JobDecision, record: Record) -> Job | None:
    """The job's spec, unless that is for a further run, or for a job from Git that only has the same name."""
    spec = decision.job.spec
    is_own = spec and spec.run <= record.run and (decision.submission or not record.submitted)
    return spec if is_own else None


def _workload_of(decision: JobDecision, record: Record) -> Workload | None:
    """The workload of the run's latest attempt."""
    workload = decision.job.observed.workload
    return (
        workload
        if workload and record.attempts and record.attempts[-1].run == workload.stamp.run == record.run
        else None
    )


def _was_stored_as_started(decision: JobDecision, record: Record) -> bool:
    """True if the stored record has an attempt of this run. A `notBefore` that is set then is for a later attempt."""
    recorded = decision.job.observed.recorded
    return recorded is not None and recorded.run == record.run and has_started(recorded)
