"""The review of a change: the difference between two plans, one with the change and one without it.

Both are made for the same cluster, records and time, so whatever would happen anyway drops out.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

from reconciler.analysis.flavor_changes import flavor_changes
from reconciler.analysis.pricing import with_prices
from reconciler.analysis.queue_fields import changed_fields
from reconciler.analysis.reservation_changes import against_base, against_records, differently_displaced
from reconciler.analysis.schedule_changes import schedules_against_base, schedules_against_records
from reconciler.model.containment import contain
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Action, Cause, Phase, Reason
from reconciler.model.plan import JobPlan, Plan, QueuePlan
from reconciler.model.quantities import Resources, times
from reconciler.model.reasons import AWAITS_NODES
from reconciler.model.records import Record, used
from reconciler.model.specs import Specs
from reconciler.model.views import JobChange, QueueChange, Review
from reconciler.planning.context import Context
from reconciler.planning.decide import Decision
from reconciler.planning.lifecycle.checks import time_limit

_Change = Literal["added", "changed", "removed", "affected", "none"]
_ORDER = (Action.EVICT, Action.STOP, Action.START, Action.ADOPT, Action.UPDATE, Action.WAIT, Action.NONE)
_NEVER = (Reason.INVALID_SPEC, Reason.UNSCHEDULABLE, Reason.REFUSED, Reason.ADOPTION_REFUSED)


class Side(NamedTuple):
    """A plan with its forecast, and what it was decided from."""

    plan: Plan
    context: Context
    changed: Mapping[str, Record | None]
    """The records that the decision has changed."""

    @classmethod
    def of(cls, decision: Decision, plan: Plan) -> "Side":
        """`plan` is the decision's own, with its forecast and with what a dry run has found."""
        return cls(plan, decision.context, decision.plan.changes.jobs)

    def record(self, job_id: str) -> Record | None:
        return self.changed[job_id] if job_id in self.changed else self.context.records.find(job_id)


def whole(head: Side) -> Review:
    """The review of one plan, with no base. Every job is shown, and queues are compared with their records."""
    plan, context, _ = head
    recorded, former = context.records.queues, {name: old for old, name in context.policy.new_renames.items()}
    queues = []
    for row in plan.queues:
        lingers = row.queue.name not in context.specs.queues and row.action == "none" and not any(row.used.values())
        if lingers or row.queue.name in context.policy.renames:
            continue
        record = recorded.get(former.get(row.queue.name, row.queue.name))
        is_declared = row.action not in ("remove", "none")
        queues.append(
            QueueChange(row, changed_fields(record.spec if record else None, row.queue) if is_declared else ())
        )
    jobs = (_job(head, row, "none") for row in plan.jobs.values())
    review = Review(
        plan=plan,
        now=context.now,
        jobs=_in_order(_with_evictions(jobs, plan)),
        queues=queues,
        sync_steps=plan.sync_steps,
        diagnostics=plan.diagnostics,
        schedules=schedules_against_records(plan, context.records.summary.schedules),
        reservations=against_records(plan, context.records.summary.reservations),
        flavors=() if context.specs.halted else flavor_changes(plan, context.records.summary.flavors),
    )
    return with_prices(review, head.context, head.record)


def compare(head: Side, base: Side, touched: Collection[str], breaches: Iterable[Diagnostic] = ()) -> Review:
    """The review of a change. `touched` has the files that it edits, and `breaches` what the base's rules refuse."""
    jobs = _in_order(_with_evictions(_concerned(head, base), head.plan))
    schedules = schedules_against_base(head.plan, base.plan, head.context.specs, base.context.specs, _own_spec)
    futile = {*_reused_ids(head, base.context.specs), *_unschedulable(jobs)}
    superseded = {(each.file, each.line, "warning") for each in futile}
    found = {d for d in (*head.plan.diagnostics, *breaches) if (d.file, d.line, d.severity) not in superseded}
    found -= _standing_warnings(found, head, base, touched, jobs)
    inherited = {each for each in found.intersection(base.plan.diagnostics) if each.file not in touched}
    anyway = {(step.verb, step.subject): step.body for step in base.plan.sync_steps}
    review = Review(
        plan=head.plan,
        now=head.context.now,
        jobs=jobs,
        queues=list(_queues(head, base, {job.row.queue for job in jobs})),
        sync_steps=[step for step in head.plan.sync_steps if anyway.get((step.verb, step.subject)) != step.body],
        diagnostics=sorted((found - inherited) | futile),
        inherited=sorted(inherited),
        base=base.plan.revision,
        schedules=schedules,
        reservations=against_base(head.plan, base.plan),
        flavors=[each for each in flavor_changes(head.plan, base.context.policy.flavors) if each.action != "none"],
    )
    return with_prices(review, head.context, head.record)


def _standing_warnings(
    found: Iterable[Diagnostic], head: Side, base: Side, touched: Collection[str], jobs: Iterable[JobChange]
) -> set[Diagnostic]:
    """The warnings that the base has too, about files and jobs that the change leaves alone.

    They are for their own team. A warning about the cluster, which names no file, bears on every plan and is kept.
    """
    before = {(each.file, each.message) for each in base.plan.diagnostics if each.severity == "warning"}
    specs = head.context.specs
    unedited = {*specs.jobs, *specs.matrices} - {job.parent or job.row.id for job in jobs if job.change != "affected"}
    return {
        each
        for each in found
        if each.severity == "warning" and each.file != "." and (each.file, each.message) in before
        # A warning about a job opens with its id, and a file may hold the jobs of several people.
        if each.file not in touched or each.message.partition(": ")[0] in unedited
    }


def _in_order(jobs: Iterable[JobChange]) -> list[JobChange]:
    return sorted(jobs, key=lambda job: (_ORDER.index(job.row.action), job.row.id))


def _with_evictions(jobs: Iterable[JobChange], plan: Plan) -> Iterator[JobChange]:
    """The jobs, with the time and the loss of each eviction that a reservation is to bring."""
    due = {job.id: job for row in plan.reservations for job in row.in_the_way if job.evicted_at is not None}
    for job in jobs:
        eviction = due.get(job.row.id)
        yield replace(job, evicted_at=eviction.evicted_at, lost=eviction.lost) if eviction else job


def _concerned(head: Side, base: Side) -> Iterator[JobChange]:
    """The jobs that the change edits, and the others that fare differently because of it."""
    displaced = differently_displaced(head.plan, base.plan)
    for job_id in head.plan.jobs.keys() | base.plan.jobs.keys():
        change, before = _change(job_id, head.context.specs, base.context.specs), base.plan.jobs.get(job_id)
        if (
            change == "affected"
            and job_id not in displaced
            and _result(head.plan, job_id) == _result(base.plan, job_id)
        ):
            continue
        row = head.plan.jobs.get(job_id) or _vanished(base.plan.jobs[job_id], change)
        job = replace(_job(head, row, change), before=before, estimate_before=base.plan.estimates.get(job_id))
        if job_id not in head.context.specs.jobs and (old := base.context.specs.jobs.get(job_id)):
            job = replace(job, parent=old.parent, file=job.file or old.file)
        yield job


def _change(job_id: str, head: Specs, base: Specs) -> _Change:
    new, old = head.jobs.get(job_id), base.jobs.get(job_id)
    if new and old:
        return "affected" if _own_spec(new) == _own_spec(old) else "changed"
    # A file that cannot be read may still declare the job.
    stays = bool(new or head.is_frozen(job_id) or (old and old.file in head.bad_files))
    if stays != bool(old or base.is_frozen(job_id)):
        return "added" if stays else "removed"
    return "changed" if new or old else "affected"


def _own_spec(job: Job) -> object:
    """What a job's own document says: without its file and line, and without what its queue adds to its pods."""
    after = tuple(replace(each, line=1) for each in job.after)
    queues = [rendered.queue for rendered in job.renderings]
    return replace(job, file="", line=1, revision="", renderings=(), after=after), queues


def _result(plan: Plan, job_id: str) -> object:
    """What the plan means for a job, in a form that can be compared with another plan's."""
    row, estimate = plan.jobs.get(job_id), plan.estimates.get(job_id)
    if row is None:
        return None
    evictor = row.other if row.action is Action.EVICT else ""
    flavor = row.flavor if row.action is Action.START else ""
    start = estimate and estimate.start
    # A job that starts at the same time all the same is not affected by waiting for another reason.
    return row.queue, row.phase, row.action, row.requests, evictor, flavor, start or row.reason


def _vanished(before: JobPlan, change: _Change) -> JobPlan:
    """The row of a job that is finished or was never recorded, and that no sound file declares any more."""
    if before.phase in FINAL:
        return before._replace(
            action=Action.NONE, reason="", message=f"its record is kept, as {before.phase}", other=""
        )
    if change == "removed":
        return before._replace(action=Action.NONE, reason="", message="it is removed before it starts", other="")
    return before._replace(action=Action.WAIT, reason=Reason.INVALID_SPEC, message="its spec has an error", other="")


def _job(head: Side, row: JobPlan, change: _Change) -> JobChange:
    try:
        return _in_detail(head, row, change)
    except Exception as failure:
        message = f"its details cannot be shown, because of {contain(failure, row.id)}"
        return JobChange(row._replace(reason=Reason.INTERNAL_ERROR, message=message), change)


def _in_detail(head: Side, row: JobPlan, change: _Change) -> JobChange:
    context = head.context
    job, record = context.specs.jobs.get(row.id), context.records.live.get(row.id)
    never = row.action is Action.WAIT and row.reason in _NEVER and AWAITS_NODES not in row.message
    is_created = row.phase is Phase.QUEUED and row.action is not Action.ADOPT
    return JobChange(
        row,
        change,
        head.plan.estimates.get(row.id),
        never=never,
        repeats=is_created and change != "affected" and _has_succeeded(context.records.find(row.id)),
        lost=_lost(head, row),
        cost=_cost(context, job, row) if job and not never else None,
        parent=job.parent if job else record.parent if record else context.specs.frozen_trials.get(row.id, ""),
        file=job.file if job else context.specs.frozen.get(row.id) or (record.file if record else ""),
        line=job.line if job else 1,
        user_matters=bool(job and job.user)
        or any(queue.tells_users_apart for queue in context.policy.tree.chain(row.queue)),
    )


def _has_succeeded(record: Record | None) -> bool:
    return record is not None and record.phase is Phase.SUCCEEDED


def _lost(head: Side, row: JobPlan) -> Resources:
    """The work that a job loses by being stopped, in thousandths times seconds."""
    record = head.record(row.id) if row.action in (Action.EVICT, Action.STOP) else None
    if record is None or not record.attempts or (attempt := record.attempts[-1]).end is not None:
        return {}
    spec = head.context.specs.jobs.get(row.id)
    if (row.action is Action.EVICT or row.reason == Cause.PAUSED) and spec and spec.total_time:
        return {}
    return used(attempt, (attempt.start, head.context.now), head.context.now)


def _cost(context: Context, job: Job, row: JobPlan) -> Resources | None:
    """The most that a job which has yet to start can use, in thousandths times seconds. None with no time limit."""
    queue = context.policy.queues.get(row.queue)
    if row.ends is not None:
        return times(row.requests, row.ends - context.now)
    # No default limit ends an adopted attempt.
    if job.id in context.adoptions or row.reason == Reason.AWAITING_ADOPTION:
        return times(row.requests, job.time_limit) if job.time_limit and row.action is Action.WAIT else None
    if queue is None or row.phase is not Phase.QUEUED or row.action not in (Action.START, Action.WAIT):
        return None
    limit = time_limit(job, queue, context.records.find(job.id) if job.total_time else None)
    return None if limit is None else times(row.requests, limit)


def _reused_ids(head: Side, base: Specs) -> Iterator[Diagnostic]:
    """An error for each new job that has the id of a finished one.

    Once merged it would never run, and its author would take the other job's outcome for its own.
    """
    for job in head.context.specs.jobs.values():
        if job.time_of:
            continue
        old = base.jobs.get(job.id)
        if (old and (old.file == job.file or old.digest == job.digest)) or base.frozen.get(job.id) == job.file:
            continue
        record = head.record(job.id)
        if record and record.phase in FINAL and job.run <= record.run and record.digest not in ("", job.digest):
            yield error(
                job.file,
                job.line,
                f"{job.parent or job.id}: a job of this name and another spec has ended as {record.phase}, so this one "
                f"would not run. Choose another name, or set run to {record.run + 1}",
            )


def _unschedulable(jobs: Iterable[JobChange]) -> Iterator[Diagnostic]:
    """An error for each edited job that fits no nodes. Once merged that is only a warning, since nodes come and go."""
    for job in jobs:
        if job.change in ("added", "changed") and job.row.reason == Reason.UNSCHEDULABLE and job.never:
            message = f"it cannot run on this cluster as it is: {job.row.message}. To merge it anyway, set state: held"
            yield error(job.file, job.line, f"{job.parent or job.row.id}: {message}")


def _queues(head: Side, base: Side, of_jobs: Collection[str]) -> Iterator[QueueChange]:
    before, after = ({row.queue.name: row for row in side.plan.queues} for side in (base, head))
    former = {name: old for old, name in head.context.policy.renames.items() if old in base.context.specs.queues}
    for name, row in sorted((before | after).items()):
        old, new = base.context.specs.queues.get(former.get(name, name)), head.context.specs.queues.get(name)
        if name in head.context.policy.renames:
            continue
        if new and name in former:
            yield QueueChange(replace(row, action="rename"), changed_fields(old, new))
        elif old and not new:
            left = row if name in after else replace(row, used_after={}, flavors=())
            yield QueueChange(replace(left, action="remove"))
        elif new and ((fields := changed_fields(old, new)) or not old):
            yield QueueChange(replace(row, action="update" if old else "create"), fields)
        elif name in of_jobs or (name in before and _use_after(before[name]) != _use_after(row)):
            yield QueueChange(replace(row, action="none"))


def _use_after(row: QueuePlan) -> object:
    return row.used_after, {use.quota.name: use.used_after for use in row.flavors if use.used_after}
