"""Jobs and nodes that a pass leaves as they are, because handling them has raised an exception.

No rule sees such a job. So it is neither started nor stopped, its record stands, and it keeps its finalizer. It is
charged from the plainest facts there are, and for too much where those do not tell. Such a node gets no new pods.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from reconciler.model.containment import Causes, SetAside, Suspect
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.jobs import Job
from reconciler.model.objects import LIMIT_RANGE, NODE, RUNTIME_CLASS
from reconciler.model.phases import FINAL, Action, Phase, Reason
from reconciler.model.plan import JobPlan, row_of
from reconciler.model.pods import amounts
from reconciler.model.quantities import Resources, larger, total
from reconciler.model.records import Record, Records
from reconciler.model.resource_quotas import RESOURCE_QUOTA
from reconciler.model.snapshot import Node, SentStart, Snapshot, Submission, Workload
from reconciler.model.specs import Specs
from reconciler.model.users import user_of
from reconciler.planning.accounts.charges import charge_of
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.attempts.observe import is_recorded
from reconciler.planning.lifecycle.attempts.outcomes import is_over
from reconciler.planning.lifecycle.types import JobDecision, JobState, Observation
from reconciler.planning.policy import Policy
from reconciler.planning.unqueued import other_id
from reconciler.scheduling.types import NO_USE, Allocation, NamespaceUse, NodeAssignment

_NODE = "node "
"""What the key of a node starts with, among the suspects. The id of a job has no space."""
_ADVICE = "The log has its traceback"


def suspects_of(specs: Specs, snapshot: Snapshot, records: Records) -> list[Suspect]:
    """All that a pass could set aside: the nodes, the jobs that have started, and then the others, oldest first."""
    places = {each.job_id: (each.queue, "") for each in snapshot.submissions.values()}
    places |= {job_id: (each.stamp.queue, each.stamp.file) for job_id, each in snapshot.workloads.items()}
    places |= {job_id: (record.queue, record.file) for job_id, record in records.live.items()}
    places |= {job_id: (job.renderings[0].queue, job.file) for job_id, job in specs.jobs.items()}
    ages = {job_id: 0 if job_id in snapshot.workloads else 1 if job_id in records.live else 2 for job_id in places}
    jobs = sorted((f"{ages[job_id]} {queue}", file, job_id) for job_id, (queue, file) in places.items())
    return [*(("", "", _NODE + node.name) for node in snapshot.nodes), *jobs]


def jobs_to_set_aside(causes: Causes, specs: Specs, snapshot: Snapshot, records: Records) -> Causes:
    """The jobs among the `causes`, and those that depend on something which the snapshot could not read, by id."""
    found = {key: cause for key, cause in causes.items() if not key.startswith(_NODE)}
    if not (found or snapshot.set_aside):
        return found
    started = {record.attempts[-1].uid: job_id for job_id, record in records.live.items() if record.attempts}
    by_uid = started | {record.submitted: job_id for job_id, record in records.live.items()}
    by_uid |= {each.ref.uid: job_id for job_id, each in snapshot.workloads.items()}
    for each in snapshot.set_aside:
        ids = (each.job, each.uid and by_uid.get(each.uid), *_priced_by(each, specs, snapshot))
        cause = f"{each.cause} in reading {_described(each, specs)}" if each.kind else each.cause
        found = dict.fromkeys(filter(None, ids), cause) | found
    for submission in snapshot.submissions.values():
        if submission.job_id in found and other_id(submission) in records.live:
            found.setdefault(other_id(submission), found[submission.job_id])
    return found


def _priced_by(unread: SetAside, specs: Specs, snapshot: Snapshot) -> Iterator[str]:
    """The jobs that have no workload, and whose cost or limits are unknown without an object."""
    if unread.kind not in (LIMIT_RANGE.kind, RESOURCE_QUOTA.kind, RUNTIME_CLASS.kind):
        return
    waiting = [(each.job_id, each.cluster, each.pod_sets) for each in snapshot.submissions.values() if each.suspended]
    for job in specs.jobs.values():
        waiting += [(job.id, specs.queues[each.queue].cluster, each.pod_sets) for each in job.renderings]
    for job_id, cluster, pod_sets in waiting:
        workload = snapshot.workloads.get(job_id)
        if cluster == unread.cluster and (workload is None or is_over(workload)):
            uses_class = not unread.namespace and any(each.shape.runtime_class == unread.name for each in pod_sets)
            if uses_class or job_id.startswith(f"{unread.namespace}/"):
                yield job_id


def without_set_aside(snapshot: Snapshot, jobs: Causes, causes: Causes) -> Snapshot:
    """The snapshot as the rules see it: with nothing of these jobs, and no room on a node that is in doubt."""
    if not (causes or snapshot.set_aside):
        return snapshot
    blank = {key.removeprefix(_NODE): cause for key, cause in causes.items() if key.startswith(_NODE)}
    full = {each.node for each in snapshot.set_aside}
    foreign = {name: used for name, used in snapshot.foreign.items() if name not in blank}
    return replace(
        snapshot,
        nodes=tuple(Node(node.name, {}) if node.name in blank else node for node in snapshot.nodes),
        foreign=foreign | {node.name: node.allocatable for node in snapshot.nodes if node.name in full - blank.keys()},
        workloads={job_id: each for job_id, each in snapshot.workloads.items() if job_id not in jobs},
        submissions={key: each for key, each in snapshot.submissions.items() if not _is_among(each, jobs)},
        adoptable={key: None if each and each.job_id in jobs else each for key, each in snapshot.adoptable.items()},
        set_aside=(*snapshot.set_aside, *(SetAside(NODE.kind, cause, node=name) for name, cause in blank.items())),
    )


def _is_among(submission: Submission, jobs: Causes) -> bool:
    return submission.job_id in jobs or other_id(submission) in jobs


def with_set_aside(context: Context, jobs: Causes, given: Snapshot) -> Context:
    """The context with these jobs noted. Their workloads are back in it, so that their queues and storage stay."""
    if given is context.given:
        return context
    kept = {job_id: given.workloads[job_id] for job_id in jobs.keys() & given.workloads.keys()}
    snapshot = replace(context.snapshot, workloads={**context.snapshot.workloads, **kept})
    return context._replace(snapshot=snapshot, given=given, set_aside=jobs)


def clear_of_unread_nodes(jobs: Mapping[str, Observation], snapshot: Snapshot) -> Mapping[str, Observation]:
    """The jobs with no planned place on a node that could not be read. Such a node would pass for one that is lost."""
    unread = {each.node for each in snapshot.set_aside if each.kind == NODE.kind}
    if not unread:
        return jobs
    placements = {job_id: job.workload.stamp.placement for job_id, job in jobs.items() if job.workload}
    return {job_id: jobs[job_id] for job_id, each in placements.items() if all(map(unread.isdisjoint, each.values()))}


def set_aside_decisions(context: Context) -> dict[str, JobDecision]:
    """A decision for each job that is set aside. It has no step, and changes no record."""
    submitted: dict[str, list[Submission]] = {}
    for each in context.given.submissions.values() if context.set_aside else ():
        job_id = other_id(each) if other_id(each) in context.set_aside else each.job_id
        submitted.setdefault(job_id, []).append(each)
    return {job_id: _decision(job_id, submitted.get(job_id, []), context) for job_id in sorted(context.set_aside)}


def _decision(job_id: str, submissions: list[Submission], context: Context) -> JobDecision:
    spec, record = context.specs.jobs.get(job_id), context.records.find(job_id)
    allocations = tuple(_allocations(job_id, record, submissions, context))
    message = f"it is left as it is, because of {context.set_aside[job_id]}"
    decision = JobDecision(JobState(job_id, Observation(record, record)), record, allocations=allocations)
    if record and record.phase is not Phase.QUEUED:
        row = row_of(record)._replace(reason=Reason.INTERNAL_ERROR, message=message)
    else:
        queues = [each.queue for each in allocations] + [each.queue for each in submissions]
        queue = record.queue if record else spec.renderings[0].queue if spec else next(iter(queues), "")
        requests = total(each.requests for each in allocations)
        row = JobPlan(job_id, queue, Phase.QUEUED, Action.WAIT, Reason.INTERNAL_ERROR, message, requests)
    return decision._replace(row=row, diagnostics=(_diagnostic(row, spec, record, message, context.policy),))


def _diagnostic(row: JobPlan, spec: Job | None, record: Record | None, message: str, policy: Policy) -> Diagnostic:
    """An error at the job's file. One from outside Git has none, and gets a warning at its queue's."""
    if spec:
        return error(spec.file, spec.line, f"{spec.parent or row.id}: {message}. {_ADVICE}")
    if record and record.file:
        return error(record.file, 1, f"{record.parent or row.id}: {message}. {_ADVICE}")
    queue = policy.queues.get(row.queue)
    return warning(queue.file if queue else ".", queue.line if queue else 1, f"{row.id}: {message}. {_ADVICE}")


def _allocations(
    job_id: str, record: Record | None, submissions: list[Submission], context: Context
) -> Iterator[Allocation]:
    """What the job may hold, by its workload, by its record, by the journal of starts, or as a submission."""
    workload, policy = context.given.workloads.get(job_id), context.policy
    attempt = record.attempts[-1] if record and record.attempts and record.attempts[-1].end is None else None
    held = [each for each in context.given.unrecorded_starts if each.id == job_id]
    if workload and (attempt or _may_run(workload, record)):
        allocation = _of_workload(workload, attempt.requests if attempt else {}, context)
        yield allocation._replace(flavor=attempt.flavor or allocation.flavor) if attempt else allocation
    elif record and attempt:
        terms = attempt.queue, "", attempt.start, attempt.requests, attempt.time_limit, record.parent
        held.append(SentStart(job_id, attempt.run, attempt.number, *terms, flavor=attempt.flavor, user=user_of(record)))
    else:
        running = (each for each in submissions if not each.suspended and each.progress.phase not in FINAL)
        held += [
            SentStart(job_id, 1, 1, each.queue, "", each.created, _cost(each, policy), user=each.user)
            for each in running
        ]
    for each in held:
        yield _not_ending(Allocation.of_unreachable(each, policy.renames.get(each.queue, each.queue)), context.now)


def _may_run(workload: Workload, record: Record | None) -> bool:
    """False if the workload is known to be over. One that could not be read has no status, but its record may tell."""
    return any(pod.live for pod in workload.pods) or not (is_over(workload) or is_recorded(record, workload))


def _of_workload(workload: Workload, recorded: Resources, context: Context) -> Allocation:
    stamp, policy = workload.stamp, context.policy
    live = [pod for pod in workload.pods if pod.live]
    requests = larger(larger(stamp.requests, recorded), total(dict(pod.cost) for pod in live))
    bound = Counter((pod.node, pod.cost) for pod in live if pod.node)
    assignments = (*(NodeAssignment(*place, pods) for place, pods in bound.items()), *_due(workload, requests))
    quotas = policy.costs.quotas_of(workload.cluster, workload.ref.namespace)
    use = {q.key(name): n for q in quotas for name, n in workload.quota_use.get(q.name, {}).items() if name in q.hard}
    namespace_use = NamespaceUse(use, {}) if use else NO_USE
    # This may be just what has raised, and has been reported then.
    with suppress(Exception):
        if workload.pod_sets:
            charge = charge_of(workload, policy.costs)
            requests, namespace_use = larger(requests, charge.requests), charge.namespace_use
            assignments = tuple(each._replace(rules=None) for each in charge.assignments)
    allocation = Allocation.of_workload(
        stamp,
        queue=policy.charged_queue(stamp.queue, context.specs.jobs.get(stamp.id)),
        requests=requests,
        assignments=assignments,
        start=workload.created,
        namespace_use=namespace_use,
    )
    return _not_ending(allocation._replace(preemptible=False, grace=0), context.now)


def _due(workload: Workload, requests: Resources) -> Iterator[NodeAssignment]:
    """Room on each planned node that lacks one of its pods. With the size of a pod unknown, that is the whole job's."""
    planned = sum(map(Counter, workload.stamp.placement.values()), Counter[str]())
    for node in sorted(planned - Counter(pod.node for pod in workload.pods if pod.phase != "Failed")):
        yield NodeAssignment(node, amounts(requests), 1)


def _cost(submission: Submission, policy: Policy) -> Resources:
    """What a submission's pods ask for, or nothing if that is what cannot be told. They count on their nodes anyway."""
    with suppress(Exception):
        return policy.costs.gang(submission.cluster, submission.ref.namespace, submission.pod_sets).requests
    return {}


def _not_ending(allocation: Allocation, now: int) -> Allocation:
    """The allocation without a time limit that has passed. Nothing enforces it, so nobody may count on that."""
    return allocation._replace(end=None) if allocation.end is not None and allocation.end <= now else allocation


def set_aside_warnings(context: Context) -> Iterator[Diagnostic]:
    """A warning for each object that could not be read, and is no job's."""
    for each in context.snapshot.set_aside:
        if each.kind and not each.job:
            effect = f"node {each.node} gets no new pods" if each.node else "it is left out"
            subject = _described(each, context.specs)
            yield warning(".", 1, f"{subject} cannot be read, because of {each.cause}, so {effect}. {_ADVICE}")


def is_in_our_namespace(unread: SetAside, specs: Specs) -> bool:
    """False for an object in a namespace that no queue has. Its name must not reach the status branch."""
    return not unread.namespace or any(queue.namespace == unread.namespace for queue in specs.queues.values())


def _described(unread: SetAside, specs: Specs) -> str:
    name = "/".join(filter(None, (unread.namespace, unread.name))) if is_in_our_namespace(unread, specs) else ""
    if unread.kind == NODE.kind:
        name = unread.node
    return f"{unread.kind} {name}" if name else f"a {unread.kind}"
