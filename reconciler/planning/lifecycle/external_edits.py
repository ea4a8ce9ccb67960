"""A job from outside Git whose owner edits it after its release: it is updated in place, as a job from Git would be."""

from dataclasses import replace

from reconciler.model.jobs import Job
from reconciler.model.phases import Action, Phase
from reconciler.model.plan import Update
from reconciler.model.queues import Queue
from reconciler.model.records import Record
from reconciler.model.snapshot import Workload
from reconciler.model.times import format_duration
from reconciler.planning.lifecycle.checks import limit_problem, time_limit
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.lifecycle.workload import charged_flavor
from reconciler.planning.policy import Policy


def with_edits(decision: JobDecision, record: Record, policy: Policy, now: int) -> tuple[JobDecision, list[str]]:
    """The decision with the update that the workload's edits call for, and a phrase for each that is not taken up."""
    workload = decision.job.observed.workload
    if not (workload and workload.edited and record.phase in (Phase.STARTING, Phase.RUNNING)) or policy.stale:
        return decision, []
    edited, old, queue = workload.edited, workload.stamp, policy.queue_of(workload, record.queue)
    if edited.trouble:
        return decision, [f"keeps the settings that it had: {edited.trouble}"]
    spec = Job(record.id, "", 1, (), time_limit=edited.time_limit, deadline=edited.deadline, labels=edited.labels)
    stamp, changed, refused = old, [], []
    if (edited.time_limit, edited.deadline) != (old.own_time_limit, old.deadline):
        limit = _new_limit(spec, old.time_limit, queue)
        if problem := _limit_problem(decision, spec, limit, workload, queue, policy, now):
            refused.append(f"keeps its old time limit: {problem}")
        else:
            stamp = replace(stamp, time_limit=limit, own_time_limit=edited.time_limit, deadline=edited.deadline)
            changed.append("timeLimit")
    most = queue.permissions.max_priority
    priority = edited.priority if most is None else min(edited.priority, most)
    if old.priority not in (priority, edited.priority):
        stamp = replace(stamp, priority=priority)
        changed.append("priority")
    if edited.user not in ("", old.user):
        stamp = replace(stamp, user=edited.user)
        changed.append("user")
    if edited.preemptible != old.preemptible:
        refused.append("has had its annotation preemptible changed, which counts only from its next release")
    if changed:
        decision = decision.with_step(Update(workload, replace(stamp, labels=edited.labels), spec))
        decision = decision.showing(record, Action.UPDATE, message=f"updated in place: {', '.join(changed)}")
    return decision, refused


def _new_limit(spec: Job, before: int | None, queue: Queue) -> int | None:
    """The limit for what the workload now states. It is shorter only if its owner has asked for a shorter one."""
    limit, stated = time_limit(spec, queue), spec.time_limit or spec.deadline
    if stated and (before is None or stated < before):
        return stated
    return None if limit is None or before is None else max(limit, before)


def _limit_problem(
    decision: JobDecision, spec: Job, limit: int | None, workload: Workload, queue: Queue, policy: Policy, now: int
) -> str | None:
    """Why the job cannot have the limit. Nobody reviews these edits, so a slip such as 8m for 8h must not end it."""
    before = workload.stamp.time_limit
    if limit == before:
        return None
    if limit is not None and (before is None or limit < before):
        is_past = workload.created + limit <= now
        return f"it has run for longer than {format_duration(limit)}. To end it, delete it" if is_past else None
    if why := decision.job.extension_refused:
        return f"the new one {why}"
    return limit_problem(spec, limit, queue, policy, charged_flavor(decision, workload))
