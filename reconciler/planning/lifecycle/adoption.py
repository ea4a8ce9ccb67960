"""A job whose manifest stands for a live object: it adopts that object, releases it, or waits without being created."""

from dataclasses import replace

from reconciler.model.adoption import ADOPT_ANNOTATION
from reconciler.model.clusters import called
from reconciler.model.jobs import ENDS_THE_ATTEMPT, Job, RenderedJob
from reconciler.model.phases import FINAL, Action, Phase, Reason
from reconciler.model.plan import Adopt, JobPlan
from reconciler.model.records import Record
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Stamp
from reconciler.model.times import format_duration, format_instant
from reconciler.planning.lifecycle.attempts.outcomes import ending
from reconciler.planning.lifecycle.checks import limit_problem, options_of, why_not_taken_in
from reconciler.planning.lifecycle.pending import queued_record, reconcile_pending, waiting
from reconciler.planning.lifecycle.types import Adoption, JobDecision
from reconciler.planning.lifecycle.unreachable import unavailable
from reconciler.planning.lifecycle.workload import with_allocation
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import NO_USE, Option, PendingJob, Wait


def is_adopted_now(decision: JobDecision) -> bool:
    """True if the job's workload is a live object that has yet to be stamped."""
    adoption, workload = decision.job.adoption, decision.job.observed.workload
    if adoption is None or workload is None:
        return False
    return adoption.verdict == "adopt" and workload.ref.uid == adoption.found.ref.uid


def adopted(decision: JobDecision, policy: Policy, now: int) -> JobDecision:
    """Stamp the object and charge it, and do nothing else. Only a workload that is ours may be stopped or evicted."""
    spec, record, adoption = decision.job.spec, decision.record, decision.job.adoption
    workload, charge = decision.job.observed.workload, decision.job.observed.charge
    assert spec and record and adoption and workload
    stamp = with_own_limit(replace(workload.stamp, limit_offset=now - workload.created), spec)
    if workload.deleted is None:
        decision = decision.with_step(Adopt(workload, stamp, spec))
    elif record is decision.job.observed.recorded:
        return with_allocation(decision.showing(record), policy, now)
    decision = with_allocation(decision, policy, now)
    allocations = tuple(each._replace(preemptible=False) for each in decision.allocations)
    if not adoption.is_followed:
        # Its pods still count in their namespace's ResourceQuotas as another's.
        allocations = tuple(each._replace(namespace_use=NO_USE) for each in allocations)
    if spec.state in ENDS_THE_ATTEMPT and ending(workload) is None:
        state = spec.state
        decision = decision.with_warning(f"it is {state} as soon as it is adopted, as its spec says state: {state}")
    is_open = ending(workload) is None and spec.state not in ENDS_THE_ATTEMPT
    ends = now + spec.time_limit if spec.time_limit and is_open else None
    if adoption.found.presumed:
        phase, message = Phase.QUEUED, _presumption(spec, workload)
    else:
        phase, message = record.phase, _what_happens(spec, workload, record, ends)
    requests = charge.requests if charge else stamp.requests
    row = JobPlan(spec.id, stamp.queue, phase, Action.ADOPT, "", message, requests, ends=ends)
    return decision._replace(row=row, allocations=allocations)


def with_own_limit(stamp: Stamp, spec: Job) -> Stamp:
    """The stamp of an adopted attempt with the time limit that its manifest states, and with no other."""
    return replace(stamp, time_limit=spec.time_limit and spec.time_limit + stamp.limit_offset)


def as_declared_job(decision: JobDecision, spec: Job) -> JobDecision:
    """The decision with the record of a job from outside Git made the manifest's, if the two are the same job.

    This is for one that waits or has ended. The record of one that runs follows its new stamp.
    """
    job, record = decision.job, decision.record
    if not (record and record.submitted and spec.handover and spec.handover.covers(record.submitted)):
        return decision
    is_released = job.adoption and job.adoption.verdict == "release" and job.adoption.found.ref.uid == record.submitted
    is_finished = record.phase in FINAL and record.attempts and spec.run <= record.run
    # With the annotation alone, a later object of that name may be the one that is meant.
    has_successor = spec.handover.uid != record.submitted and job.taken and not _is_its_object(decision, record)
    if not is_released and (not is_finished or has_successor):
        return decision
    origin, record = job.origin, replace(record, user=job.user(record))
    return decision.with_record(
        replace(record, submitted="", file=spec.file, digest=spec.digest, commit=origin.commit, author=origin.author)
    )


def reconcile_handed_over(decision: JobDecision, spec: Job, policy: Policy, now: int) -> JobDecision:
    """Act on a job that waits for an attempt, and whose manifest stands for a live object."""
    adoption = decision.job.adoption
    if adoption and adoption.verdict == "release":
        return _in_line(decision, spec, adoption, policy, now)
    if adoption and adoption.verdict == "refuse":
        return _refused(decision, spec, adoption, adoption.found.obstacle, policy, now)
    why = _why_not_created(decision, spec, policy)
    return _held_back(decision, spec, why, policy, now) if why else reconcile_pending(decision, spec, policy, now)


def released(row: JobPlan, decision: JobDecision, now: int) -> JobPlan:
    """The row of a start, for a job whose suspended object is resumed in place of one being created."""
    spec, adoption = decision.job.spec, decision.job.adoption
    assert spec and adoption
    ends = spec.time_limit and now + spec.time_limit
    return row._replace(message=f"by adopting and resuming {adoption.found.ref}. {_limit_text(ends)}", ends=ends)


def _limit_text(ends: int | None) -> str:
    return f"Its time limit ends it at {format_instant(ends)}" if ends else "No time limit ends this attempt"


def _is_its_object(decision: JobDecision, record: Record) -> bool:
    workload = decision.job.observed.workload
    return workload is not None and workload.ref.uid == record.submitted


def _why_not_created(decision: JobDecision, spec: Job, policy: Policy) -> Wait | None:
    """Why a job that has no object to adopt now must not get a new one either."""
    job, record = decision.job, decision.record
    assert spec.handover is not None
    name = f"{spec.renderings[0].kind.kind} {spec.id}"
    if job.adoption:
        wait = unavailable(job.adoption.queue, policy)
        return wait or Wait(Reason.AWAITING_ADOPTION, f"{name} is being deleted, so it is not adopted")
    if (record and record.attempts) or job.observed.workload:
        return None
    if job.unsearched is not None:
        wait = unavailable(job.unsearched, policy)
        where = called(policy.queues[job.unsearched].cluster)
        return wait or Wait(Reason.AWAITING_ADOPTION, f"{where} has yet to be searched for {name}")
    if spec.handover.required:
        advice = f"Check its name and its queue's namespace. To create it, remove the annotation {ADOPT_ANNOTATION}"
        return Wait(Reason.AWAITING_ADOPTION, f"there is no {name} to adopt. {advice}")
    if record and record.unadopted == spec.handover.uid:
        advice = "To run it again, remove its metadata.uid"
        return Wait(Reason.AWAITING_ADOPTION, f"{name} went before it could be adopted, and may have run. {advice}")
    return None


def _refused(decision: JobDecision, spec: Job, adoption: Adoption, why: str, policy: Policy, now: int) -> JobDecision:
    """Leave the object alone, and say why."""
    message = f"{adoption.found.ref} is not adopted: {why}"
    decision = _held_back(decision.with_warning(message), spec, Wait(Reason.ADOPTION_REFUSED, message), policy, now)
    return _remembering_its_object(decision, spec)


def _remembering_its_object(decision: JobDecision, spec: Job) -> JobDecision:
    """Note in the record that the object exists. If it runs to its end and deletes itself, the job is not created."""
    record, uid = decision.record, spec.handover.uid if spec.handover else ""
    if record is None or record.phase is not Phase.QUEUED or record.unadopted == uid:
        return decision
    return decision.with_record(replace(record, unadopted=uid))


def _held_back(decision: JobDecision, spec: Job, wait: Wait, policy: Policy, now: int) -> JobDecision:
    """Show why the job waits. Not even `state: stopped` ends its record, since its object may be running."""
    options, first = options_of(spec, decision.record, policy), spec.renderings[0]
    gang = policy.costs.gang(policy.queues[first.queue].cluster, spec.namespace, first.pod_sets)
    if unknown := decision.job.dependencies.unknown:
        decision = decision.with_error(decision.job.dependencies.message, unknown.line)
    if not options.usable and wait.reason is Reason.AWAITING_ADOPTION:
        if problem := why_not_taken_in(spec, decision.record, first.queue, policy):
            decision = decision.with_error(problem)
        else:
            decision = decision.with_warning(f"it can only be adopted, and not started: {options.problems[0]}")
    decision = decision.with_record(queued_record(decision.job, spec, decision.record, policy, now))
    return waiting(decision, Option(first.queue, gang, None), wait, policy)


def _in_line(decision: JobDecision, spec: Job, adoption: Adoption, policy: Policy, now: int) -> JobDecision:
    """Queue a suspended object with its own pods, which are the ones that its release starts."""
    found = adoption.found
    assert found.workload is not None
    if problem := limit_problem(spec, spec.time_limit, policy.queues[adoption.queue], policy):
        return _refused(decision, spec, adoption, problem, policy, now)
    rendered = next(each for each in spec.renderings if each.queue == adoption.queue)
    pod_sets = rendered.pod_sets if any(each.pooled for each in rendered.pod_sets) else found.workload.pod_sets
    rendered = RenderedJob(
        adoption.queue,
        rendered.kind,
        spec.name,
        pod_sets,
        grace=found.grace,
        volumes=rendered.volumes,
        pod_key=rendered.pod_key,
        traits=found.workload.traits or rendered.traits,
        broken_rules=rendered.broken_rules,
    )
    spec = replace(spec, renderings=(rendered,), deadline=None)
    decision = decision._replace(job=decision.job._replace(spec=spec, taken=()))
    decision = _remembering_its_object(reconcile_pending(decision, spec, policy, now), spec)
    if decision.pending:
        decision = decision._replace(pending=_without_default_limit(decision.pending, spec))
    if upcoming := decision.upcoming:
        decision = decision._replace(upcoming=upcoming._replace(job=_without_default_limit(upcoming.job, spec)))
    return decision


def _without_default_limit(pending: PendingJob, spec: Job) -> PendingJob:
    """The job with only its own time limit, so that backfill does not count on one that will not end it."""
    return pending._replace(options=tuple(each._replace(time_limit=spec.time_limit) for each in pending.options))


def _what_happens(spec: Job, workload: Workload, record: Record, ends: int | None) -> str:
    """The row's message for an object that the snapshot shows."""
    if workload.progress.phase in FINAL and (mark := ending(workload)):
        left = ". The pods that have outlived it are then ended" if record.phase is Phase.STOPPING else ""
        retried = ", and it is retried" if record.phase is Phase.QUEUED else ""
        return f"{workload.ref} has ended, and is recorded as {mark.phase}{retried}{left}"
    if spec.state in ENDS_THE_ATTEMPT:
        return f"{workload.ref} is taken over, and is then {spec.state}, as its spec says state: {spec.state}"
    limit = "Only its own spec's deadline ends this attempt" if spec.deadline and not ends else _limit_text(ends)
    return f"{workload.ref} is taken over as it runs, and its pods are not touched. {limit}"


def _presumption(spec: Job, workload: Workload) -> str:
    """The row's message for an object that a stored snapshot does not tell of."""
    if spec.state in ENDS_THE_ATTEMPT:
        then = f"and is then {spec.state}"
    elif spec.time_limit:
        then = f"and its time limit ends it {format_duration(spec.time_limit)} later"
    else:
        then = "with no time limit"
    otherwise = "waits, and is not created" if spec.handover and spec.handover.required else "is queued as a new one"
    return (
        f"the stored snapshot does not show whether {workload.ref} exists and can be adopted. "
        f"If so, it is taken over as it is, {then}. If it does not exist, the job {otherwise}"
    )
