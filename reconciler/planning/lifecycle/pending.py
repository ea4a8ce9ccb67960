"""A job that waits for its next attempt: whether the scheduler may consider it now, later or not at all."""

from dataclasses import replace
from functools import partial

from reconciler.model.adoption import HOW_TO_ADOPT
from reconciler.model.clusters import qualified
from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.objects import ASK_AGAIN_AFTER
from reconciler.model.phases import FINAL, Action, Cause, Phase, Reason
from reconciler.model.records import Attempt, Outcome, Record
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Mark
from reconciler.model.times import Instant, format_duration, format_instant
from reconciler.model.users import user_of
from reconciler.planning.lifecycle.attempts.outcomes import is_over
from reconciler.planning.lifecycle.attempts.requeue import Requeue, gave_way, terms_after
from reconciler.planning.lifecycle.attempts.resuming import used_up
from reconciler.planning.lifecycle.attempts.runs import attempts_of_run, has_run, is_edited
from reconciler.planning.lifecycle.broken_rules import barring_rules, with_broken_rules
from reconciler.planning.lifecycle.checks import options_of, queue_block, time_left
from reconciler.planning.lifecycle.lost_nodes import node_in_the_way
from reconciler.planning.lifecycle.matrix_runs import how_to_run_again, matrix_run_for
from reconciler.planning.lifecycle.pausing import wait_for_release
from reconciler.planning.lifecycle.refused_pods import wait_for_its_pods, with_refusal_reported
from reconciler.planning.lifecycle.runtimes import with_problems, with_runtime_warnings
from reconciler.planning.lifecycle.types import JobDecision, JobState
from reconciler.planning.lifecycle.uncounted_claims import wait_for_its_claims, with_claims_reported
from reconciler.planning.lifecycle.unreachable import may_be_elsewhere, outage_of, unaccounted_cluster, unavailable
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import Option, PendingJob, Upcoming, Wait

STOPPED = Mark(Phase.TERMINATED, Cause.STOPPED, "its spec says state: stopped")
KEEPS_ITS_TURN = 20
"""For how many seconds a further attempt keeps others from its nodes while the last one is recorded or deleted."""
_NO_TERMS = Requeue()
_WITH_STORED_MESSAGE = (
    Reason.JOB_PAUSED,
    Reason.REFUSED,
    Reason.AWAITING_DRY_RUN,
    Reason.NAME_CONFLICT,
    Reason.UNCOUNTED_CLAIM,
    Reason.AWAITING_ADOPTION,
    Reason.ADOPTION_REFUSED,
    Reason.NODE_UNREACHABLE,
)


def reconcile_pending(decision: JobDecision, spec: Job, policy: Policy, now: int) -> JobDecision:
    """Act on a declared job that is new, is Queued, or has ended and is asked to run again."""
    job, dependencies = decision.job, decision.job.dependencies
    record = queued_record(job, spec, decision.record, policy, now)
    if spec.state == "stopped":
        mark = stop_mark(spec)
        decision = decision.showing(record, Action.STOP, mark.reason, mark.message)
        return decision.with_record(replace(record, phase=mark.phase, reason=mark.reason, message=mark.message))
    if spec.total_time and (time_left(spec, record) or 0) <= 0:
        mark = used_up(spec.total_time)
        record = replace(record, phase=mark.phase, reason=mark.reason, message=mark.message)
        return decision.with_record(record).showing(record)
    options = options_of(spec, decision.record, policy)
    if not options.usable:
        decision = with_problems(decision, spec, options.problems)
    if dependencies.unknown:
        decision = decision.with_error(dependencies.message, dependencies.unknown.line)
    if any(rendered.broken_rules for rendered in spec.renderings):
        decision = with_broken_rules(decision, spec, record)
        if barring_rules(spec, record):
            return refused(decision, spec, policy)
    if dependencies.unknown or not options.usable:
        return refused(decision, spec, policy)
    if cause := dependencies.failed:
        message = f"it was to run after {cause.id}, which is {cause.phase}"
        record = replace(record, phase=Phase.SKIPPED, reason=Reason.DEPENDENCY, message=message, skipped_for=cause.id)
        return decision.with_record(record).showing(record)
    return enqueued(decision, spec, record, options.usable, policy, now)


def stop_mark(spec: Job) -> Mark:
    """How a job ends whose state is `stopped`."""
    return Mark(Phase.TERMINATED, Cause.REPLACED, spec.replaced_because) if spec.replaced_because else STOPPED


def enqueued(
    decision: JobDecision, spec: Job, record: Record, options: tuple[Option, ...], policy: Policy, now: int
) -> JobDecision:
    """Hand a job that has passed the admission checks to the scheduler, or say what else it has to wait for."""
    job, decision = decision.job, decision.with_record(record)
    if decision.row:
        return decision
    decision = with_runtime_warnings(_with_deadline_warnings(decision, spec, options), spec)
    usable, obstacles = [], []
    queue, obstacle = None, None
    for option in options:
        # What stands in the way in a queue does so in all its flavors.
        if option.queue != queue:
            queue = option.queue
            obstacle, until = _obstacle(job, spec, rendered_for(spec, option), policy, now)
            decision = decision.waking_at(until) if until else decision
        if obstacle:
            obstacles.append(obstacle)
        else:
            usable.append(option)
    decision = with_claims_reported(decision, spec, policy, can_start=bool(usable))
    if spec.state in ("held", "paused"):
        return waiting(decision, options[0], wait_for_release(spec), policy)
    if wait := may_be_elsewhere(job, spec, policy):
        return waiting(decision, options[0], wait, policy)
    if in_the_way := node_in_the_way(record, job.observed.workload, policy):
        wait, until = in_the_way
        if until and usable:
            upcoming = Upcoming(
                pending_job(job, spec, record, tuple(usable)), max(until, spec.not_before), job.dependencies.pending
            )
            decision = decision._replace(upcoming=upcoming)
        return waiting(decision, options[0], wait, policy)
    if wait := _awaits_first_choice(spec, policy):
        return waiting(decision.waking_at(now + 1), options[0], wait, policy)
    if is_edited(spec, record):
        return _without_its_spec(decision, record, options[0], policy)
    if not usable:
        return waiting(with_refusal_reported(decision, spec, policy), options[0], obstacles[0], policy)
    # Equal jobs share one tuple of options, by which the scheduler knows them to be alike.
    return _now_or_later(
        decision, record, pending_job(job, spec, record, tuple(usable) if obstacles else options), policy, now
    )


def pending_job(job: JobState, spec: Job, record: Record, options: tuple[Option, ...]) -> PendingJob:
    """The job as the scheduler sees it."""
    terms = terms_after(attempts_of_run(record)) if record.attempts else _NO_TERMS
    return PendingJob(
        id=spec.id,
        options=options,
        priority=spec.priority,
        first_seen=max(record.first_seen, spec.not_before, terms.in_line_since),
        preemptible=spec.preemptible,
        may_preempt=not record.restrained,
        has_preempted=record.reason == Reason.AWAITING_EVICTION or job.has_victims,
        nomination=record.nomination or job.nomination,
        parent=spec.parent,
        max_parallel=spec.max_parallel,
        user=job.user(record),
        recovers_until=terms.recovers_until,
        has_objects=bool(job.observed.workload or record.submitted or job.adoption),
        safe_only=_is_safe_only(job, spec, record),
    )


def _is_safe_only(job: JobState, spec: Job, record: Record) -> bool:
    """Whether an opportunistic start is ruled out. An eviction ends a session, and may be barred to an adopted job."""
    if record.session or (job.adoption and not (spec.handover and spec.handover.evictable)):
        return True
    return bool(record.attempts) and not spec.total_time and gave_way(attempts_of_run(record))


def waiting(decision: JobDecision, option: Option, wait: Wait, policy: Policy) -> JobDecision:
    """Show why a job waits, and keep the reason in its record."""
    record = decision.record
    assert record is not None
    # Other messages hold numbers that change whenever any job ends, and would rewrite the whole backlog each time.
    message = wait.message if wait.reason in _WITH_STORED_MESSAGE else ""
    # A cluster that is only slow would otherwise have its backlog rewritten twice for every pass that it misses.
    outage = outage_of(option.queue, policy) if wait.reason is Reason.CLUSTER_UNAVAILABLE else None
    if not (outage and outage.busy) and (record.reason, record.message) != (wait.reason, message):
        nomination = record.nomination if wait.reason is Reason.AWAITING_EVICTION else None
        decision = decision.with_record(replace(record, reason=wait.reason, message=message, nomination=nomination))
    return decision.showing_wait(option.queue, wait, option.gang.requests, option.flavor)


def refused(decision: JobDecision, spec: Job, policy: Policy) -> JobDecision:
    """Show a job that has an error. A new one gets no record, so that it is still new when the error is fixed."""
    record, first = decision.record, spec.renderings[0]
    if record and record.phase is Phase.QUEUED:
        decision = decision.with_record(replace(record, reason=Reason.INVALID_SPEC, message=""))
    gang = policy.costs.gang(policy.queues[first.queue].cluster, spec.namespace, policy.pod_sets(spec, first))
    return decision.showing_wait(first.queue, Wait(Reason.INVALID_SPEC, f"{spec.file} has an error"), gang.requests)


def last_attempt_in_the_way(last: Workload | None) -> Wait | None:
    """Why no further attempt may start yet, if the last one still has pods or its outcome is not safe in Git."""
    if last and (last.held or not is_over(last) or any(pod.stranded for pod in last.pods)):
        return Wait(Reason.BACKOFF, "the outcome of its last attempt has to be pushed, and that workload gone")
    if last and last.deleted is not None:
        return Wait(Reason.BACKOFF, f"{last.ref} of its last attempt is being deleted, and still has a finalizer")
    return None


def rendered_for(spec: Job, option: Option) -> RenderedJob:
    return next(rendered for rendered in spec.renderings if rendered.queue == option.queue)


def _now_or_later(decision: JobDecision, record: Record, pending: PendingJob, policy: Policy, now: int) -> JobDecision:
    """Make a job pending, unless its dependencies, its `notBefore`, its backoff or its last attempt come first."""
    dependencies, workload = decision.job.dependencies, decision.job.observed.workload
    not_before = terms_after(attempts_of_run(record)).not_before if record.attempts else 0
    earliest = decision.job.spec.not_before if decision.job.spec else 0
    if dependencies.pending:
        first = min(each.first for each in dependencies.pending)
        not_before, wait = max(now, earliest), Wait(Reason.DEPENDENCY, dependencies.message, first)
    elif max(now, not_before) < earliest:
        not_before, wait = earliest, Wait(Reason.NOT_BEFORE, f"its spec says notBefore: {format_instant(earliest)}")
        decision = decision.waking_at(earliest)
    elif now < not_before:
        why = record.attempts[-1].message or record.attempts[-1].reason
        wait = Wait(Reason.BACKOFF, f"{why}. It tries again at {format_instant(not_before)}")
        decision = decision.waking_at(not_before)
    elif in_the_way := last_attempt_in_the_way(workload):
        ended = _turn_began(record.attempts[-1], policy) if record.attempts else None
        if workload and is_over(workload) and ended is not None:
            turn_ends = max(ended, workload.deleted or 0) + KEEPS_ITS_TURN
            if now < turn_ends:
                return decision._replace(pending=pending).waking_at(turn_ends)
        not_before, wait = now, in_the_way
    else:
        return decision._replace(pending=pending)
    decision = decision._replace(upcoming=Upcoming(pending, not_before, dependencies.pending))
    return waiting(decision, pending.options[0], wait, policy)


def _turn_began(last: Attempt, policy: Policy) -> Instant | None:
    """From when a further attempt keeps its turn: when the last one's end was seen, which may be long after it came.

    While Git is down no outcome can be pushed, and each `apply` would see that end anew and keep the nodes idle.
    """
    return last.end if policy.stale else last.noticed or last.end


def _obstacle(
    job: JobState, spec: Job, rendered: RenderedJob, policy: Policy, now: int
) -> tuple[Wait | None, Instant | None]:
    """Why one of the job's queues cannot start it now, whatever is free, and when to look again."""
    cluster, refusal = policy.queues[rendered.queue].cluster, job.refusal
    if wait := queue_block(rendered.queue, policy) or unavailable(rendered.queue, policy):
        return wait, None
    if policy.terminating_namespaces and qualified(cluster, spec.namespace) in policy.terminating_namespaces:
        return Wait(Reason.BACKOFF, f"namespace {spec.namespace} is being deleted. It is then created again"), None
    if wait := wait_for_its_claims(spec, rendered, policy):
        return wait, None
    if policy.unserved:
        for kind in rendered.needs:
            if qualified(cluster, str(kind)) in policy.unserved:
                message = f"the cluster does not serve {kind}. Install its operator"
                return Wait(Reason.KIND_NOT_SERVED, message), now + ASK_AGAIN_AFTER
    if rendered.runtime and not rendered.runtime.is_applied:
        return Wait(Reason.RUNTIME_UNKNOWN, rendered.runtime.wait), None
    if job.taken and (wait := _name_conflict(job, spec, rendered, cluster)):
        return wait, None
    if (policy.verdicts.known or policy.verdicts.limit_ranges) and (wait := wait_for_its_pods(spec, rendered, policy)):
        return wait, None
    if refusal and now < refusal.until and refusal.objects in [each.fingerprint() for each in spec.renderings]:
        return Wait(refusal.reason, refusal.message), refusal.until
    return None, None


def _name_conflict(job: JobState, spec: Job, rendered: RenderedJob, cluster: str) -> Wait | None:
    """Why the job waits, if another object has its name, or that of the JobSet which a TrainJob would get."""
    name, *others = rendered.needed_names(cluster, spec.namespace)
    if name in job.taken:
        return Wait(Reason.NAME_CONFLICT, f"{name} exists and is not this repository's. {_way_out(job, spec)}")
    # While the last attempt is there, that JobSet is its own.
    if others and others[0] in job.taken and job.observed.workload is None:
        return Wait(Reason.NAME_CONFLICT, f"{others[0]} exists, and Trainer needs its name. Rename one of them")
    return None


def _way_out(job: JobState, spec: Job) -> str:
    """What to do about an object that has the job's name. Only a run that has had no attempt can adopt it."""
    record = job.observed.record
    if record and any(attempt.run >= spec.run for attempt in record.attempts):
        return "Delete it, and whatever makes it again, or rename one of them"
    return HOW_TO_ADOPT


def _awaits_first_choice(spec: Job, policy: Policy) -> Wait | None:
    """A job does not fall back on a later queue because the cluster of its first is a moment late with its answer."""
    first = spec.renderings[0].queue
    outage = outage_of(first, policy) if len(spec.renderings) > 1 else None
    return unavailable(first, policy) if outage and outage.busy else None


def _with_deadline_warnings(decision: JobDecision, spec: Job, options: tuple[Option, ...]) -> JobDecision:
    """Warn of each queue whose maximum cuts short the deadline that a native manifest gives itself."""
    if spec.deadline and not spec.time_limit:
        for option in options:
            if option.time_limit and option.time_limit != spec.deadline:
                limit = format_duration(option.time_limit)
                message = f"queue {option.queue} ends it after {limit}, which is before its own deadline"
                decision = decision.with_warning(message)
    return decision


def _without_its_spec(decision: JobDecision, record: Record, option: Option, policy: Policy) -> JobDecision:
    """For an edited job that is due a further attempt, where the spec that its run started with is not in hand."""
    if wait := last_attempt_in_the_way(decision.job.observed.workload):
        return waiting(decision, option, wait, policy)
    commit = (record.revision or record.commit)[:12]
    source = f"commit {commit} is gone, or its queue no longer takes it" if commit else "no commit is recorded for it"
    message = (
        f"run {record.run} started with another spec, and cannot go on with that one: {source}. "
        f"Undo the edit to go on, or {how_to_run_again(record, decision.job.matrix)}"
    )
    return waiting(decision.with_warning(message), option, Wait(Reason.SPEC_CHANGED, message), policy)


def queued_record(job: JobState, spec: Job, record: Record | None, policy: Policy, now: int) -> Record:
    """The record of a job that waits. It changes only with the job's own spec, not with the rest of its file."""
    queues = [rendered.queue for rendered in spec.renderings]
    if record and unaccounted_cluster(job, spec, policy) is not None:
        # The recorded queue is the only sign of where the job may have been started.
        queues = [record.queue]
    user = job.user(record)
    if record and record.phase not in FINAL and user != user_of(record):
        record = replace(record, user=user)
    # A record has many fields, so in a plan of thousands of new jobs it matters that each is built only once.
    run, new = spec.run, partial(Record, spec.id, Phase.QUEUED, first_seen=now)
    if record is None:
        build = new
    elif record.phase in FINAL:
        previous = Outcome(record.run, record.phase, record.reason, record.digest, record.commit, record.author)
        build = partial(new, attempts=record.attempts, runs=record.runs, previous=previous)
    elif spec.run <= record.run and has_run(record):
        # The record goes on naming the spec that the run started with, and who wrote that.
        queue = record.queue if record.queue in queues else queues[0]
        kept = replace(record, queue=queue, file=spec.file, labels=spec.labels)
        return record if kept == record else kept
    elif (
        spec.run <= record.run
        and record.queue in queues
        and record.matrix_run == matrix_run_for(spec, record.run)
        and (record.digest, record.file, record.labels) == (spec.digest, spec.file, spec.labels)
        and (record.companion_files, record.trial) == (spec.companion_files, spec.trial)
    ):
        return record
    else:
        run, build = max(spec.run, record.run), partial(replace, record)
    return build(
        run=run,
        queue=queues[0],
        file=spec.file,
        commit=job.origin.commit,
        author=job.origin.author,
        user=user,
        digest=spec.digest,
        parent=spec.parent,
        trial=spec.trial,
        time_of=spec.time_of,
        matrix_run=matrix_run_for(spec, run),
        labels=spec.labels,
        companion_files=spec.companion_files,
    )
