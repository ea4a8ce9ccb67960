"""`extend` for a job in Git: the commit that states its longer limit, which is then updated in place.

The limit that it adds to is the one in force, which may be a template's, a queue's default, or one that was committed a
moment ago. The plan of the change holds a running job to its budget and to the reservations.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from reconciler.commands.changes.types import Base, Change
from reconciler.commands.edit.targets import Selection, Target
from reconciler.commands.extend.limits import (
    no_limit,
    notes_on,
    require_budget_to_start,
    require_time_left,
    require_within_queue,
    too_late,
)
from reconciler.commands.shared.offline import NoSnapshot, decide_from, stored_snapshot
from reconciler.git.status.snapshots import BadSnapshot
from reconciler.model.errors import ReconcilerError
from reconciler.model.jobs import Job
from reconciler.model.objects import dig
from reconciler.model.phases import FINAL
from reconciler.model.queues import Queue
from reconciler.model.times import format_duration
from reconciler.planning.decide import Decision
from reconciler.planning.lifecycle.active import is_cut_short
from reconciler.planning.lifecycle.checks import time_left, time_limit
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.lifecycle.workload import present_stamp
from reconciler.specs.kinds import is_meant_as_spec
from reconciler.workloads.run_options import own_deadline


class _Limit(NamedTuple):
    """The time limit of one job that has yet to end."""

    job: Job
    seconds: int
    queues: list[Queue]
    used: int
    """If it resumes, what its earlier attempts count for."""
    ends: int | None = None
    """When the limit ends, if the job runs."""


def extend(wanted: str, more: int, base: Base) -> Change:
    """The change that gives a job, or each trial of a matrix, `more` seconds. Raises ReconcilerError."""
    selection, decision = Selection(base, [wanted]), _decision(base)
    for job_id, record in selection.undeclared.items():
        raise too_late(job_id, f"it is {record.phase}")
    (target,) = selection.targets
    if target.is_trial and len(base.specs.matrices[target.jobs[0].parent]) > 1:
        raise ReconcilerError(shared_limit(target.id, "trials of the matrix", target.jobs[0].parent, more))
    if len({(job.time_limit, job.total_time) for job in target.jobs}) > 1:
        raise ReconcilerError(
            f"The trials of {target.id} take their time limits from matrix values. A changed value makes another "
            f"trial, so give them one timeLimit in {target.controls.file}."
        )
    limits = _limits(target, selection, decision)
    longest = max(limits, key=lambda each: (each.seconds, each.ends or 0))
    longer = longest.seconds + more
    for queue in (queue for each in limits for queue in each.queues):
        require_within_queue(target.id, longest.seconds, more, queue)
    # Trials that wait for their budget are no reason to refuse those that run.
    if decision and not any(each.ends for each in limits):
        require_budget_to_start(longest.job.id, longer, decision)
    _require_within_deadline(target, longer)
    is_single = len(limits) == 1 and not target.is_schedule
    selection.notes += notes_on(target.id, longest.seconds, longer, longest.ends if is_single else None, base.now)
    selection.notes += _set_limits(target, limits, longer, more)
    if any(each.shape.has_deadline for rendered in longest.job.renderings for each in rendered.pod_sets):
        selection.notes.append("warning: its pods have an activeDeadlineSeconds of their own, which stays as it is.")
    change = selection.change("Extend", [target.id])
    if not change.files:
        raise ReconcilerError(
            f"{target.controls.file} asks for {format_duration(longer)} already, and that was not granted. "
            f"For the reason: reconciler explain {target.id}"
        )
    questions = (
        [f"{target.id} has a schedule, so all its later times get that limit too."] if target.is_schedule else []
    )
    return replace(change, message=f"{change.message} by {format_duration(more)}", questions=questions)


def shared_limit(job_id: str, members: str, owner: str, more: int) -> str:
    """The refusal for a job that has no time limit of its own."""
    return (
        f"{job_id} has no spec of its own: the {members} {owner} share one time limit. "
        f"To extend them all: reconciler extend {owner} {format_duration(more)}"
    )


def _decision(base: Base) -> Decision | None:
    with suppress(NoSnapshot, BadSnapshot):
        return decide_from(base.specs, stored_snapshot(base.store), base.records, base.now).decision
    return None


def _limits(target: Target, selection: Selection, decision: Decision | None) -> list[_Limit]:
    """The limits of the target's jobs that can be extended. If there is none, raises the first one's refusal."""
    decided = decision.jobs if decision else {}
    times = [each.job.spec for each in decided.values() if each.job.spec and each.job.spec.time_of == target.id]
    limits, refusals = [], []
    for job in (*target.jobs, *times):
        try:
            limits.append(_limit_of(job, decided.get(job.id), selection))
        except ReconcilerError as refusal:
            refusals.append(refusal)
    if not limits:
        raise refusals[0]
    return limits


def _limit_of(job: Job, decided: JobDecision | None, selection: Selection) -> _Limit:
    """The limit in force for one job. Raises ReconcilerError if it has none, or if its end is decided."""
    base, record = selection.base, selection.record_of(job.id)
    if record and record.phase in FINAL and selection.has_ended(job):
        raise too_late(job.id, f"it is {record.phase}. `reconciler rerun` runs it again")
    if job.state == "stopped":
        raise too_late(job.id, "it is stopped")
    workload = decided.job.observed.workload if decided and decided.job.observed.charge else None
    if not (decided and workload and workload.stamp.run >= job.run):
        queues = [base.specs.queues[each.queue] for each in job.renderings]
        seconds = max((limit for queue in queues if (limit := time_limit(job, queue, record))), default=None)
        if seconds is None:
            raise no_limit(job.id)
        return _Limit(job, seconds, queues, (job.total_time or 0) - (time_left(job, record) or 0))
    stamp = present_stamp(decided, workload)
    if stamp.time_limit is None:
        raise no_limit(job.id)
    seconds, ends = stamp.time_limit - stamp.limit_offset, workload.created + stamp.time_limit
    require_time_left(job.id, seconds, ends, base.now)
    if decided.mark:
        raise too_late(job.id, f"its attempt is ending: {decided.mark.message or decided.mark.phase}")
    if is_cut_short(stamp):
        raise ReconcilerError(
            f"This attempt of {job.id} was given only {format_duration(seconds)}, as it is when it has to be gone "
            "before a reservation. It cannot be extended, and the job resumes afterwards."
        )
    queue = base.specs.queues.get(stamp.queue)
    return _Limit(job, seconds, [queue] if queue else [], stamp.time_used, ends)


def _require_within_deadline(target: Target, longer: int) -> None:
    """Raise ReconcilerError if the cluster itself would end a native manifest's workload sooner."""
    value = target.controls.value
    spec = dig(value, "spec", "jobTemplate", "spec") or value.get("spec")
    stated = [] if is_meant_as_spec(value) else [spec, dig(spec, "template", "spec")]
    deadline = min(filter(None, (own_deadline({"spec": each}) for each in stated)), default=None)
    if deadline and deadline < longer:
        raise ReconcilerError(
            f"{target.id} would need {format_duration(longer)}, and its manifest's activeDeadlineSeconds ends it after "
            f"{format_duration(deadline)}. No commit changes that for a run that has started. For later runs, replace "
            f"it in {target.controls.file} by the annotation reconciler.gitops/time-limit."
        )


def _set_limits(target: Target, limits: list[_Limit], longer: int, more: int) -> list[str]:
    """Set the limit in the target's document, with the total time that it needs. Returns what is to be said of it."""
    controls, job = target.controls, target.jobs[0]
    controls.time_limit = longer
    if job.total_time is None:
        return []
    if job.time_limit and job.time_limit >= longer:
        # It was the total time that bounded the attempt. But only another timeLimit moves a running attempt's end.
        caps = (queue.max_time_limit for each in limits for queue in each.queues if queue.max_time_limit)
        raised = min(job.time_limit + more, min(caps, default=job.time_limit + more))
        controls.time_limit = raised if raised > job.time_limit else job.time_limit - 1
    needed = max(each.used + each.seconds + more for each in limits)
    if needed <= job.total_time:
        return []
    controls.total_time = needed
    return [f"Its totalTime goes from {format_duration(job.total_time)} to {format_duration(needed)}."]
