"""Waiting jobs: which of them the scheduler may consider, and what follows from its answer."""

import hashlib
from dataclasses import replace

from reconciler.model.clusters import qualified
from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.objects import ASK_AGAIN_AFTER
from reconciler.model.phases import Action, Cause, Phase, Reason
from reconciler.model.plan import CleanUp, Evict, JobPlan, Start, Stop, job_of
from reconciler.model.records import Record
from reconciler.model.stamps import Mark, Stamp
from reconciler.model.times import format_duration, format_instant
from reconciler.planning.dependencies import named
from reconciler.planning.draft import Draft
from reconciler.planning.limits import backoff_ends, was_misplaced
from reconciler.planning.memo import InLine
from reconciler.planning.outages import awaits_first_choice, may_be_elsewhere, outage_of, unavailable
from reconciler.planning.outcomes import is_over
from reconciler.planning.recording import is_unstarted
from reconciler.planning.started_specs import is_edited
from reconciler.planning.trial_runs import how_to_run_again
from reconciler.scheduling.gangs import Wait
from reconciler.scheduling.types import Admission, Option, PendingJob, Preemption, Schedule, Upcoming

KEEPS_ITS_TURN = 20
"""For how long a further attempt keeps others from its room while the last one's outcome is being pushed."""

RESUMES_FOR = 60
"""For how long after a disruption a job outranks lower shares, so that one lost node does not cost it the rest."""
_FROM_THE_CLUSTER = (Reason.REFUSED, Reason.NAME_CONFLICT)


def waiting_of(draft: Draft, job: Job, record: Record, options: tuple[Option, ...]) -> PendingJob:
    has_preempted = record.reason == Reason.AWAITING_EVICTION or job.id in draft.evictors
    last = record.attempts[-1] if record.attempts else None
    return PendingJob(
        job.id,
        options,
        job.priority,
        record.first_seen,
        job.preemptible,
        not record.restrained,
        has_preempted,
        job.parent,
        job.max_parallel,
        (last.end or 0) + RESUMES_FOR if last and last.reason == Cause.DISRUPTED and last.run == record.run else 0,
    )


def enqueue(draft: Draft, job: Job, record: Record, options: tuple[Option, ...], after: frozenset[str]) -> None:
    """`after` has the dependencies that have yet to end."""
    draft.write(job.id, record)
    if job.id in draft.rows:
        return
    if job.deadline and not job.time_limit:
        for option in options:
            if option.time_limit and option.time_limit != job.deadline:
                limit = format_duration(option.time_limit)
                draft.warn(job, f"queue {option.queue} ends it after {limit}, which is before its own deadline")
    obstacles = [_obstacle(draft, job, _variant(job, option)) for option in options]
    usable = (
        tuple(o for o, obstacle in zip(options, obstacles, strict=True) if not obstacle) if any(obstacles) else options
    )
    if job.state == "held":
        _wait(draft, record, options[0], Wait(Reason.JOB_HELD, "its spec says state: held"))
    elif elsewhere := may_be_elsewhere(draft, job) or awaits_first_choice(draft, job):
        _wait(draft, record, options[0], elsewhere)
    elif is_edited(job, record):
        _wait(draft, record, options[0], _unpushed(draft, job.id) or _spec_is_lost(draft, job, record))
    elif not usable and obstacles[0]:
        _wait(draft, record, options[0], obstacles[0])
    elif later := _later(draft, record, after):
        draft.upcoming.append(Upcoming(waiting_of(draft, job, record, usable), later[0], after))
        _wait(draft, record, usable[0], later[1])
    else:
        draft.waiting.append(waiting_of(draft, job, record, usable))


def carry_out(draft: Draft, result: Schedule) -> None:
    started = {admission.job.id for admission in result.admissions}
    draft.steps = [step for step in draft.steps if not (isinstance(step, CleanUp) and job_of(step) in started)]
    for admission in result.admissions:
        _start(draft, admission)
    for preemption in result.preemptions:
        _evict(draft, preemption)
    known, in_line, waits, rows = draft.memo.in_line, {}, result.waits, draft.rows
    for waiting in draft.waiting:
        job_id = waiting.id
        wait, before = waits.get(job_id), known.get(job_id)
        if before and before.waiting is waiting and before.wait == wait:
            in_line[job_id], rows[job_id] = before, before.row
        elif wait and (record := draft.record(job_id)):
            _wait(draft, record, waiting.options[0], wait)
            job = draft.job(job_id)
            if wait.reason is Reason.UNSCHEDULABLE:
                draft.warn(job, f"it cannot run on this cluster as it is: {wait.message}")
            elif (
                job_id not in draft.changed
                and not (job.after or job.deadline)
                and not record.attempts
                and job.run == record.run
            ):
                in_line[job_id] = InLine(job, record, waiting, wait, rows[job_id])
    draft.memo.in_line = in_line
    if result.wake_at is not None:
        draft.is_due(result.wake_at)


def restamp(stamp: Stamp, job: Job, time_limit: int | None) -> Stamp:
    """The stamp with the job's present values for the fields that are updated in place."""
    hashes = {key: hashlib.sha256(value.encode()).hexdigest()[:12] for key, value in job.annotations.items()}
    return replace(
        stamp,
        priority=job.priority,
        time_limit=time_limit,
        own_time_limit=job.time_limit,
        labels=job.labels,
        annotations=hashes,
    )


def barred(draft: Draft, name: str) -> Wait | None:
    """Why a queue starts nothing. A former name can still be in force, beside a file that cannot be read."""
    if name in draft.renames:
        return Wait(Reason.INVALID_SPEC, f"queue {name} has been renamed. Name {draft.renames[name]}")
    held = next((queue.name for queue in draft.tree.chain(name) if queue.state == "held"), None)
    return Wait(Reason.QUEUE_HELD, f"queue {held} is held") if held else None


def _later(draft: Draft, record: Record, after: frozenset[str]) -> tuple[int, Wait] | None:
    """The earliest time at which a job that must wait for more than room may be considered, and why."""
    if after:
        return draft.now, Wait(Reason.DEPENDENCY, f"it runs after {named(draft, after)}", min(after))
    if (until := backoff_ends(record)) and not draft.is_due(until):
        last = record.attempts[-1]
        return until, Wait(Reason.BACKOFF, f"{last.message or last.reason}. It tries again at {format_instant(until)}")
    if wait := _unpushed(draft, record.id):
        ended = record.attempts[-1].end if record.attempts else None
        if ended is None or not is_over(draft.snapshot.workloads[record.id]) or draft.is_due(ended + KEEPS_ITS_TURN):
            return draft.now, wait
    return None


def _unpushed(draft: Draft, job_id: str) -> Wait | None:
    last = draft.snapshot.workloads.get(job_id)
    if last and (last.held or last.deleted is not None or not is_over(last)):
        return Wait(Reason.BACKOFF, "the outcome of its last attempt has to be pushed, and that workload gone")
    return None


def _spec_is_lost(draft: Draft, job: Job, record: Record) -> Wait:
    """For an edited job that is due a further attempt, where the spec that its run started with cannot be had."""
    commit = (record.revision or record.commit)[:12]
    source = f"commit {commit} is gone, or its queue no longer takes it" if commit else "no commit is recorded for it"
    message = (
        f"run {record.run} started with another spec, and cannot go on with that one: {source}. "
        f"Undo the edit to go on, or {how_to_run_again(draft, job, record)}"
    )
    draft.warn(job, message)
    return Wait(Reason.SPEC_CHANGED, message)


def _obstacle(draft: Draft, job: Job, rendered: RenderedJob) -> Wait | None:
    snapshot, cluster = draft.snapshot, draft.queues[rendered.queue].cluster
    if wait := barred(draft, rendered.queue):
        return wait
    if wait := unavailable(draft, rendered.queue):
        return wait
    if missing := snapshot.unserved and [
        kind for kind in rendered.needs if qualified(cluster, str(kind)) in snapshot.unserved
    ]:
        draft.is_due(draft.now + ASK_AGAIN_AFTER)
        return Wait(Reason.KIND_NOT_SERVED, f"the cluster does not serve {missing[0]}. Install its operator")
    if (
        snapshot.taken
        and job.id not in draft.submitted
        and (name := rendered.full_name(cluster, job.namespace)) in snapshot.taken
    ):
        return Wait(Reason.NAME_CONFLICT, f"{name} exists and is not this repository's. Rename one of them")
    refusal = snapshot.refusals.get(job.id)
    if (
        refusal
        and refusal.objects in [each.fingerprint() for each in job.renderings]
        and not draft.is_due(refusal.until)
    ):
        return Wait(refusal.reason, refusal.message)
    return None


def _variant(job: Job, option: Option) -> RenderedJob:
    return next(rendered for rendered in job.renderings if rendered.queue == option.queue)


def _wait(draft: Draft, record: Record, option: Option, wait: Wait) -> None:
    # Other messages hold numbers that change whenever any job ends, and would rewrite the whole backlog each time.
    message = wait.message if wait.reason in _FROM_THE_CLUSTER else ""
    # A cluster that is only slow would otherwise have its backlog rewritten twice for every pass that it misses.
    passing = wait.reason is Reason.CLUSTER_UNAVAILABLE and (outage := outage_of(draft, option.queue)) and outage.busy
    if not passing and (record.reason != wait.reason or record.message != message):
        draft.write(record.id, replace(record, reason=wait.reason, message=message))
    draft.show_waiting(record.id, option.queue, wait.reason, wait.message, option.gang.requests, wait.behind)


def _start(draft: Draft, admission: Admission) -> None:
    job_id, option, record = admission.job.id, admission.option, draft.record(admission.job.id)
    assert record is not None
    if wait := _unpushed(draft, job_id):
        _wait(draft, record, option, wait)
        return
    draft.steps.append(_start_step(draft, admission))
    nodes = sorted({assignment.node for assignment in admission.assignments})
    where = f"on {', '.join(nodes) if len(nodes) <= 4 else f'{len(nodes)} nodes'}"
    draft.rows[job_id] = JobPlan(job_id, option.queue, Phase.QUEUED, Action.START, "", where, option.gang.requests)


def _evict(draft: Draft, preemption: Preemption) -> None:
    job, queue = preemption.admission.job, preemption.admission.option.queue
    stops = []
    for victim in preemption.victims:
        why = "has a higher priority" if victim.queue == queue else f"reclaims the guarantee of queue {queue}"
        workload = draft.snapshot.workloads[victim.id]
        unstarted = is_unstarted(draft.record(victim.id), workload)
        mark = Mark(Phase.QUEUED, Cause.EVICTED, f"{job.id} {why}", by=job.id, unstarted=unstarted)
        stops.append(Stop(workload, mark))
        draft.rows[victim.id] = draft.rows[victim.id]._replace(
            action=Action.EVICT, reason=mark.reason, message=mark.message, other=job.id
        )
    # An update would change the version that the mark is written against.
    victims = {victim.id for victim in preemption.victims}
    draft.steps = [step for step in draft.steps if job_of(step) not in victims]
    draft.steps.append(Evict(_start_step(draft, preemption.admission), tuple(stops)))


def _start_step(draft: Draft, admission: Admission) -> Start:
    job, option, record = draft.job(admission.job.id), admission.option, draft.record(admission.job.id)
    assert record is not None
    rendered, last = _variant(job, option), draft.snapshot.workloads.get(job.id)
    cluster = draft.queues[option.queue].cluster
    placed = cluster not in draft.costs.autoscaled
    stamp = Stamp(
        id=job.id,
        run=record.run,
        attempt=1 + max((attempt.number for attempt in record.attempts if attempt.run == record.run), default=0),
        queue=option.queue,
        first_seen=record.first_seen,
        priority=job.priority,
        name=rendered.name,
        file=job.file,
        commit=record.commit,
        author=record.author,
        revision=job.revision or draft.specs.revision or "",
        digest=job.digest,
        parent=job.parent,
        trial=job.trial,
        grace=rendered.grace,
        preemptible=job.preemptible,
        retries=job.retries,
        min_available=job.min_available,
        parts=rendered.parts,
        volumes=rendered.volumes,
        requests=option.gang.requests,
        placement=admission.placement if placed else {},
        fills=admission.fills if placed else (),
        pinned=job.topology is not None or not was_misplaced(record),
    )
    if job.id in draft.submitted:
        submission = draft.snapshot.submissions[job.id]
        stamp = replace(stamp, file="", admitted=draft.now, annotated=submission.annotated)
        return Start(rendered, restamp(stamp, job, option.time_limit), cluster=cluster, submission=submission.ref)
    replaces = last.ref if last and last.cluster == cluster and not last.stamp.admitted else None
    return Start(rendered, restamp(stamp, job, option.time_limit), replaces, cluster)
