"""The scheduler's part in a pass: its input is gathered from the decisions, and its answer is turned into steps."""

from collections.abc import Mapping
from dataclasses import replace

from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.phases import Action, Cause, Phase, Reason
from reconciler.model.plan import CleanUp, Evict, JobPlan, Start, Stop
from reconciler.model.pods import whole_cost
from reconciler.model.quantities import is_accelerator
from reconciler.model.reasons import AWAITS_NODES
from reconciler.model.snapshot import Node
from reconciler.model.stamps import MAX_NAME_BYTES, Mark, Nomination, Stamp
from reconciler.model.times import LAST_INSTANT
from reconciler.model.topology import describe_domains
from reconciler.planning.accounts.flavors import bound_roles, contradicts, rules_of
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.active import restamp
from reconciler.planning.lifecycle.adoption import released
from reconciler.planning.lifecycle.attempts.observe import is_held_up
from reconciler.planning.lifecycle.attempts.requeue import free_attempts, gave_way
from reconciler.planning.lifecycle.attempts.resuming import time_used
from reconciler.planning.lifecycle.attempts.runs import attempts_of_run, next_attempt_number
from reconciler.planning.lifecycle.pending import last_attempt_in_the_way, rendered_for, waiting
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.namespaces import note_on_start
from reconciler.planning.nodes.domains import domains_of
from reconciler.planning.nodes.held_places import with_held_places
from reconciler.planning.nodes.pinning import with_places
from reconciler.planning.nodes.selected_devices import with_selections
from reconciler.planning.nodes.shared_claims import waits_for_claims
from reconciler.planning.observations import Observed
from reconciler.planning.policy import Policy
from reconciler.planning.prices import prices_in_force
from reconciler.scheduling.placement.capacity import Capacity
from reconciler.scheduling.resource_quotas import never_fits
from reconciler.scheduling.types import Admission, Allocation, Option, Schedule, SchedulerInput, Wait

_NODES_NAMED = 4


def scheduler_input(jobs: Mapping[str, JobDecision], observed: Observed, context: Context) -> SchedulerInput:
    """What the jobs hold and what they ask for, with the queues and the nodes."""
    policy = context.policy
    allocations = [allocation for decision in jobs.values() for allocation in decision.allocations]
    allocations.sort(key=lambda allocation: allocation.id)
    pending = [decision.pending for decision in jobs.values() if decision.pending]
    snapshot, allocations = with_selections(allocations, jobs, context)
    capacity = policy.costs.capacity(snapshot, policy.queues.values())
    allocations = with_held_places(allocations, observed.jobs, pending, capacity.node_index, policy.costs.autoscaled)
    return SchedulerInput(policy.tree, capacity, allocations, pending, observed.spent)


def admit(
    jobs: Mapping[str, JobDecision],
    result: Schedule,
    capacity: Capacity,
    context: Context,
    last: Mapping[str, JobDecision],
) -> dict[str, JobDecision]:
    """The decisions with the scheduler's answer: each pending job starts, preempts others or is told why it waits.

    The jobs that start or preempt come last, in the scheduler's order, which so becomes the order of their steps.
    `last` is the last pass's result.
    """
    admitted = dict(jobs)
    nodes = {node.name: node for node in context.snapshot.nodes} if result.admissions or result.preemptions else {}
    for job_id, wait in result.waits.items():
        decision, known = jobs[job_id], last.get(job_id)
        is_the_same = known and known.reusable and known.pending is decision.pending and known.wait == wait
        admitted[job_id] = known if known and is_the_same else _with_wait(decision, wait, capacity, context)
    for job in result.nominated:
        admitted[job.id] = _with_nomination(admitted[job.id], job.nomination)
    behind = waits_for_claims(result.admissions, jobs, context)
    for admission in result.admissions:
        decision = admitted.pop(admission.job.id)
        if admission.job.id in behind:
            admitted[admission.job.id] = waiting(decision, admission.option, behind[admission.job.id], context.policy)
        else:
            admitted[admission.job.id] = _started(decision, admission, context, nodes)
    for admission, victims in result.preemptions:
        preempted = {victim.id: _preempted(jobs[victim.id], victim, admission, context) for victim in victims}
        preemptor = admitted.pop(admission.job.id)
        stops = tuple(stop for _, stop in preempted.values())
        admitted |= {job_id: decision for job_id, (decision, _) in preempted.items()}
        start = _start_step(preemptor, admission, context, nodes)
        admitted[admission.job.id] = preemptor.with_step(Evict(start, stops))
    return admitted


def _with_wait(decision: JobDecision, wait: Wait, capacity: Capacity, context: Context) -> JobDecision:
    assert decision.pending is not None
    option = decision.pending.options[0]
    if option.flavor and capacity.never_fits(option.gang):
        own = (each for each in decision.pending.options if each.queue == option.queue)
        option = next((each for each in own if not capacity.never_fits(each.gang)), option)
    result = waiting(decision, option, wait, context.policy)
    limits = context.policy.tree.limits
    fits_no_nodes = wait.reason is Reason.UNSCHEDULABLE and AWAITS_NODES not in wait.message
    if fits_no_nodes or (limits and never_fits(decision.pending, limits)):
        result = result.with_warning(f"it cannot run on this cluster as it is: {wait.message}")
    return result._replace(wait=wait)


def _with_nomination(decision: JobDecision, nomination: Nomination | None) -> JobDecision:
    record, row = decision.record, decision.row
    assert record is not None
    if row and nomination and nomination.queue == row.queue and nomination.flavor != row.flavor:
        decision = decision._replace(row=row._replace(flavor=nomination.flavor))
    return decision if record.nomination == nomination else decision.with_record(replace(record, nomination=nomination))


def _started(decision: JobDecision, admission: Admission, context: Context, nodes: Mapping[str, Node]) -> JobDecision:
    # The start itself replaces the last attempt's workload.
    decision = decision._replace(steps=tuple(step for step in decision.steps if not isinstance(step, CleanUp)))
    option = admission.option
    if wait := last_attempt_in_the_way(decision.job.observed.workload):
        return waiting(decision, option, wait, context.policy)
    chosen = sorted({assignment.node for assignment in admission.assignments})
    where = ", ".join(chosen) if len(chosen) <= _NODES_NAMED else f"{len(chosen)} nodes"
    has_topology = option.gang.domain_rules or option.gang.is_exclusive
    domains = domains_of(option.gang, admission.placement, nodes) if has_topology else ()
    where += f", in {describe_domains(domains)}" if domains else ""
    where += f", in flavor {option.flavor}" if option.flavor else ""
    message = f"on {where}{note_on_start(option.queue, context)}"
    if ignored := context.policy.costs.ignored_in(context.policy.queues[option.queue].cluster, option.gang.requests):
        message += f". Placement ignores {', '.join(ignored)}"
    if decision.job.spec and (use := rendered_for(decision.job.spec, option).runtime) and use.note:
        message += f". {use.note}"
    row = JobPlan(admission.job.id, option.queue, Phase.QUEUED, Action.START, "", message, option.gang.requests)
    row = row._replace(flavor=option.flavor) if option.flavor else row
    row = row._replace(user=admission.job.user, domains=domains)
    if decision.job.adoption:
        row = released(row, decision, context.now)
    start = _start_step(decision, admission, context, nodes)
    if admission.could_delay:
        unprotected = f"It could delay {admission.could_delay}, so any job that needs its place evicts it at once"
        row = row._replace(message=f"{row.message}. The start is opportunistic. {unprotected}", opportunistic=True)
    if context.policy.blocks_drains(start.stamp):
        row = row._replace(message=f"{row.message}. A PodDisruptionBudget will block drains of its nodes")
    return decision.with_step(start)._replace(row=row)


def _preempted(
    decision: JobDecision, victim: Allocation, admission: Admission, context: Context
) -> tuple[JobDecision, Stop]:
    """A victim's decision, and the stop that becomes part of its preemptor's step."""
    preemptor, workload = admission.job.id, decision.job.observed.workload
    assert workload is not None and decision.row is not None
    why = _why_evicted(victim, admission.option, context)
    unstarted = is_held_up(decision.record, workload)
    mark = Mark(Phase.QUEUED, Cause.EVICTED, f"{preemptor} {why}", by=preemptor, unstarted=unstarted)
    if sum(len(each.node) for each in admission.assignments) <= MAX_NAME_BYTES:
        mark = replace(mark, nomination=admission.job.nomination)
    row = decision.row._replace(action=Action.EVICT, reason=mark.reason, message=mark.message, other=preemptor)
    # The victim's own steps are dropped. An update would change the version that the mark is written against.
    return decision._replace(row=row, steps=()), Stop(workload, mark)


def _why_evicted(victim: Allocation, option: Option, context: Context) -> str:
    """The ground on which a job evicts this victim, in words that follow that job's id."""
    if victim.opportunistic:
        return "needs its place, and the attempt was opportunistic"
    if victim.queue == option.queue:
        return "has a higher priority"
    why = f"reclaims the guarantee of queue {option.queue}" + (f" in flavor {option.flavor}" if option.flavor else "")
    begun = (each for each in context.policy.reservations if each.start <= context.now)
    names = [each.name for each in begun if context.policy.may_use(option.queue, each)]
    return f"{why}, which has reservation {names[0]}" if names else why


def _start_step(decision: JobDecision, admission: Admission, context: Context, nodes: Mapping[str, Node]) -> Start:
    """The step that creates the job's next attempt, or that releases a workload submitted outside Git."""
    spec, record, last, option = decision.job.spec, decision.record, decision.job.observed.workload, admission.option
    assert spec is not None and record is not None
    rendered, cluster = rendered_for(spec, option), context.policy.queues[option.queue].cluster
    stamp = Stamp(
        id=spec.id,
        run=record.run,
        attempt=next_attempt_number(record),
        queue=option.queue,
        first_seen=record.first_seen,
        priority=spec.priority,
        name=rendered.name,
        file=spec.file,
        commit=record.commit,
        author=record.author,
        user=admission.job.user,
        revision=spec.revision or context.specs.revision or "",
        digest=spec.digest,
        parent=spec.parent,
        trial=spec.trial,
        time_of=spec.time_of,
        notify=context.policy.queues[option.queue].notify_of(spec.notify),
        grace=rendered.grace,
        preemptible=spec.preemptible,
        opportunistic=bool(admission.could_delay),
        gave_way=gave_way(attempts_of_run(record)),
        retries=spec.retries,
        free_attempts=free_attempts(attempts_of_run(record)) if spec.retries else 0,
        min_available=spec.min_available,
        parts=rendered.parts,
        volumes=rendered.volumes,
        requests=option.gang.requests,
        prices=prices_in_force(context.policy, cluster, option.flavor, option.gang.requests),
        devices=context.policy.costs.devices_in(cluster).claimed(spec.namespace, rendered.pod_sets).by_role,
        mutations=context.policy.verdict(spec, rendered).mutations,
    )
    if option.flavor:
        stamp = _in_flavor(stamp, spec, rendered, option.flavor, context.policy)
    stamp = with_places(restamp(stamp, spec, option.time_limit), rendered, decision, admission, context, nodes)
    if adoption := decision.job.adoption:
        is_evictable = bool(spec.handover and spec.handover.evictable)
        stamp = replace(stamp, adopted=context.now, preemptible=is_evictable, pinned=False)
        return Start(rendered, stamp, cluster=cluster, submission=adoption.found.ref)
    if any(attempt.adopted for attempt in record.attempts):
        stamp = replace(stamp, follows_adoption=True)
    if submission := decision.submission:
        stamp = replace(stamp, file="", admitted=context.now, annotated=submission.annotated, deadline=spec.deadline)
        stamp = replace(stamp, session=submission.session)
        return Start(rendered, stamp, cluster=cluster, submission=submission.ref)
    if option.time_limit is not None:
        used = time_used(attempts_of_run(record)) if spec.total_time else 0
        stamp = replace(stamp, limit_ends=min(context.now + option.time_limit, LAST_INSTANT), time_used=used)
    replaces = last.ref if last and last.cluster == cluster and not last.stamp.admitted else None
    return Start(rendered, stamp, replaces, cluster)


def in_first_flavor(stamp: Stamp, spec: Job, rendered: RenderedJob, policy: Policy) -> Stamp:
    """The stamp with the flavor that a job prefers in one of its queues, for showing or trying it before admission.

    This goes by its pods as they are written, since what webhooks make of them may be what is to be found out.
    """
    offered = policy.tree.flavors_of(rendered.queue)
    names = [name for name in spec.flavors or offered if name in policy.flavors and (name in offered or not offered)]
    if not names:
        return stamp
    demands = policy.costs.demands_in(policy.queues[rendered.queue].cluster, spec.namespace, rendered.pod_sets)
    if not (spec.flavors or any(map(is_accelerator, whole_cost(demands)))):
        return stamp
    first = next((name for name in names if not contradicts(policy.flavors[name], demands)), None)
    return _in_flavor(stamp, spec, rendered, first, policy) if first else stamp


def _in_flavor(stamp: Stamp, spec: Job, rendered: RenderedJob, flavor: str, policy: Policy) -> Stamp:
    """The stamp with the attempt's flavor, and with what binds its pods to that. A later edit of it changes neither."""
    demands = policy.costs.demands_in(
        policy.queues[stamp.queue].cluster, spec.namespace, policy.pod_sets(spec, rendered)
    )
    return replace(
        stamp, flavor=flavor, flavor_rules=rules_of(policy.flavors[flavor]), flavor_roles=bound_roles(demands)
    )
