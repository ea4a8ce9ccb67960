"""Validates and plans a change from Git alone, and finds the running jobs that it would end."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from reconciler.analysis.diff import Side, compare
from reconciler.analysis.forecast import forecast
from reconciler.commands.changes.types import Base, Change
from reconciler.commands.shared.absence import without_starts
from reconciler.commands.shared.offline import NoSnapshot, decide_from, stored_snapshot
from reconciler.git.status.snapshots import BadSnapshot
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.jobs import ENDS_THE_ATTEMPT
from reconciler.model.phases import Action, Cause, Phase
from reconciler.model.records import Record
from reconciler.model.schedules import TRIAL_SUFFIX
from reconciler.model.specs import Specs
from reconciler.model.views import Review
from reconciler.planning.decide import diagnose
from reconciler.reports.text import minute

_AT_WORK = (Phase.STARTING, Phase.RUNNING)


class Verdict(NamedTuple):
    """What a change would do."""

    diagnostics: list[Diagnostic]
    """The errors and warnings that count against it. Those of others' files are left out."""
    endings: dict[str, str]
    """A sentence for each running job that it ends, by id."""
    review: Review | None
    """None if the status branch has no snapshot to plan with."""


def check(base: Base, change: Change, specs: Specs) -> Verdict:
    """The verdict on a change, which turns the base's specs into `specs`."""
    endings = dict(_ended_by_their_specs(base, specs))
    with suppress(NoSnapshot, BadSnapshot):
        dated = stored_snapshot(base.store)
        decisions = (decide_from(each, dated, base.records, base.now).decision for each in (specs, base.specs))
        after, before = (Side.of(each, without_starts(forecast(each), base.absence)) for each in decisions)
        review = compare(after, before, change.files.keys())
        endings |= _ended_by_the_plan(review, before)
        return Verdict(_own(review.diagnostics, before.plan.diagnostics, change, specs), endings, review)
    found = _own(diagnose(specs, base.records), diagnose(base.specs, base.records), change, specs)
    return Verdict(found, endings, None)


def _own(after: Iterable[Diagnostic], before: Iterable[Diagnostic], change: Change, specs: Specs) -> list[Diagnostic]:
    """The diagnostics that are new, and the old errors that would keep the change from having its effect."""
    known = {(each.file, each.message) for each in before}
    frozen = {file for file in change.files if file in specs.bad_files}
    frozen |= {specs.frozen[job_id] for job_id in change.jobs if job_id in specs.frozen}
    return [
        each
        for each in after
        if (each.file, each.message) not in known or (each.severity == "error" and each.file in frozen)
    ]


def _ended_by_their_specs(base: Base, specs: Specs) -> Iterator[tuple[str, str]]:
    """The jobs that the records show at work, and that the change stops, pauses, removes or runs again.

    The plan alone would miss those that cannot be ended just now, as when their cluster is out of reach.
    """
    for job_id, record in base.records.live.items():
        if record.phase not in _AT_WORK or record.submitted:
            continue
        key = _declared_as(record)
        old, new = base.specs.jobs.get(key), specs.jobs.get(key)
        if new is None:
            if (old or base.specs.is_frozen(key)) and not specs.is_frozen(key):
                yield job_id, f"{job_id} is running, and would be ended: its spec is removed."
        elif new.state in ENDS_THE_ATTEMPT and (old is None or old.state != new.state):
            yield job_id, f"{job_id} is running, and would be {new.state}."
        elif not record.time_of and new.run > max(record.run, old.run if old else 0):
            yield job_id, f"{job_id} is running, and would be ended for run {new.run} to start."


def _declared_as(record: Record) -> str:
    """The id under which the specs have a job. For a time of a schedule, that is its template's."""
    if not record.time_of:
        return record.id
    return f"{record.time_of}-{record.id[-TRIAL_SUFFIX:]}" if record.parent else record.time_of


def _ended_by_the_plan(review: Review, before: Side) -> dict[str, str]:
    """The jobs that the plan stops or evicts, now or for a reservation, and would not without the change."""
    doomed = {job.id: job.evicted_at for row in before.plan.reservations for job in row.in_the_way}
    endings = {}
    for job in review.jobs:
        row, ends = job.row, (Action.STOP, Action.EVICT)
        if row.phase not in _AT_WORK or (job.before and job.before.action in ends):
            continue
        if row.action in ends:
            verb = "evicted" if row.action is Action.EVICT else "paused" if row.reason == Cause.PAUSED else "ended"
            endings[row.id] = f"{row.id} is running, and would be {verb}: {row.message or row.reason}."
        elif job.evicted_at is not None and job.evicted_at != doomed.get(row.id):
            endings[row.id] = f"{row.id} is running, and would be evicted at {minute(job.evicted_at)}."
    return endings
