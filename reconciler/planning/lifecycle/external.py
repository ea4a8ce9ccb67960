"""Jobs that were submitted outside Git. Each waits in its queue as a job that Git declares would."""

from dataclasses import replace

from reconciler.model.adoption import ADOPT_ANNOTATION
from reconciler.model.diagnostics import warning
from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.objects import Ref
from reconciler.model.phases import FINAL, Cause, Phase, Reason
from reconciler.model.queues import Queue
from reconciler.model.records import Record
from reconciler.model.snapshot import Submission
from reconciler.planning.lifecycle.broken_rules import barring_rules
from reconciler.planning.lifecycle.checks import options_of
from reconciler.planning.lifecycle.external_edits import with_edits
from reconciler.planning.lifecycle.external_flavors import confined, flavor_trouble
from reconciler.planning.lifecycle.pending import enqueued
from reconciler.planning.lifecycle.types import JobDecision, Observation
from reconciler.planning.lifecycle.unserved import awaiting_its_kind, custom_kind, given_up_at
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import Wait

_WITHDRAWN = "it was deleted, or taken out of its queue while it waited"
_SKIPPED_ITS_QUEUE = "was not suspended, so it skipped the line. It is charged and recorded, and never stopped"


def reconcile_submissions(decision: JobDecision, policy: Policy, now: int) -> JobDecision:
    """Queue the oldest submission of the job's name, if that name is free, and warn of each that is left suspended."""
    job, record, last = decision.job, decision.record, decision.job.observed.workload
    if last and last.stamp.skipped_line and job.observed.charge:
        queue = policy.queues.get(policy.charged_queue(last.stamp.queue, job.spec))
        decision = _with_warning(decision, queue, last.ref, _SKIPPED_ITS_QUEUE) if queue else decision
    if not job.submissions:
        return decision
    is_live = record is not None and record.phase not in FINAL
    is_from_git = job.spec or job.missing.is_named or (record and is_live and not record.submitted)
    is_in_use = _has_unfinished_workload(job.observed) or (last and is_live)
    for submission in job.submissions:
        if submission.queue not in policy.declared:
            continue
        queue, ref = policy.queues[submission.queue], submission.ref
        if is_from_git:
            decision = _with_warning(decision, queue, ref, "is left suspended: a job from Git has its name")
        elif is_in_use or submission is not job.submissions[0]:
            decision = _with_warning(decision, queue, ref, "is left suspended until another job of its name has ended")
        elif submission.cluster not in policy.outages and decision.row is None and not policy.halted:
            decision = _queued(decision, submission, queue, policy, now)
    return decision


def reconcile_external_record(decision: JobDecision, record: Record, policy: Policy, now: int) -> JobDecision:
    """Act on the record of such a job when no submission waits for it. Git cannot remove it, and only its owner can."""
    if decision.row:
        return decision
    queue, workload = policy.queues.get(record.queue), decision.job.observed.workload
    if record.phase is not Phase.QUEUED:
        decision, refused = with_edits(decision.showing(record), record, policy, now)
        for what in refused:
            decision = _with_warning(decision, queue, workload.ref, what) if queue and workload else decision
        return decision
    is_unreachable = not policy.identities or (queue and queue.cluster in policy.outages)
    specs_are_uncertain = policy.halted or policy.stale or record.queue in policy.frozen_queues
    kept = None if workload else awaiting_its_kind(record, None, policy, now)
    if kept:
        decision = decision.with_record(kept).waking_at(given_up_at(kept, now))
    if workload or kept or is_unreachable or specs_are_uncertain:
        return decision.showing_wait(record.queue, (record.reason or Reason.BACKOFF, "it is suspended", ""), {})
    if record.session and not record.attempts:
        return decision.with_record(None)
    record = replace(record, phase=Phase.TERMINATED, reason=Cause.DELETED, message=_WITHDRAWN)
    return decision.with_record(record).showing(record)


def name_conflict(spec: Job, record: Record, observed: Observation) -> str | None:
    """Why a job from Git may not take over the name of the external job that has this record."""
    if _has_unfinished_workload(observed):
        how = f'the annotation {ADOPT_ANNOTATION}: "true" and a run of at most {record.run}'
        return (
            "a job from outside Git has this name and has not ended. Rename this one, or wait. "
            f"To adopt it, declare it as a native manifest with {how}"
        )
    if spec.run <= record.run and (record.run != 1 or record.attempts):
        return f"a job from outside Git has used this name. Rename this one, or set run to {record.run + 1}"
    return None


def _has_unfinished_workload(observed: Observation) -> bool:
    """True if the job's workload is not over, or its outcome is not pushed yet."""
    return observed.workload is not None and (observed.workload.held or observed.charge is not None)


def _queued(decision: JobDecision, submission: Submission, queue: Queue, policy: Policy, now: int) -> JobDecision:
    """Give a submission a spec and a record, as if it were declared at its queue's line, and queue it."""
    ref, before = submission.ref, decision.record
    if before is None or before.submitted != ref.uid or before.phase in FINAL:
        # A name that is used again is a further run.
        record = Record(submission.job_id, Phase.QUEUED, 1, queue.name, submission.created, submitted=ref.uid)
        if before:
            record = replace(record, run=before.run + 1, attempts=before.attempts, runs=before.runs)
    else:
        record = replace(before, queue=queue.name)
    record = replace(record, kind=custom_kind(ref.kind), unserved_since=None, user=submission.user or record.user)
    record = replace(record, session=submission.session)
    most = queue.permissions.max_priority
    rendered = RenderedJob(
        queue.name,
        ref.kind,
        ref.name,
        submission.pod_sets,
        grace=submission.grace,
        pod_key=submission.pod_key,
        traits=submission.traits,
        broken_rules=submission.broken_rules,
    )
    spec = Job(
        id=record.id,
        file=queue.file,
        line=queue.line,
        renderings=(confined(rendered, queue, policy),),
        flavors=submission.flavors,
        topology=submission.topology,
        priority=submission.priority if most is None else min(submission.priority, most),
        run=record.run,
        time_limit=submission.time_limit,
        deadline=submission.deadline,
        preemptible=submission.preemptible,
        labels=submission.labels,
        user=record.user,
        notify=submission.notify,
    )
    decision = decision._replace(job=decision.job._replace(spec=spec), submission=submission)
    options = options_of(spec, before, policy)
    trouble = submission.trouble or flavor_trouble(submission, queue, policy)
    trouble = trouble or next((rule.message for rule in barring_rules(spec, record)), "")
    if trouble or not options.usable:
        why = trouble or options.problems[0]
        decision = _with_warning(decision, queue, ref, f"is left suspended: {why}")
        return decision.showing_wait(queue.name, Wait(Reason.INVALID_SPEC, why), {})
    for rule in submission.broken_rules:
        decision = _with_warning(decision, queue, ref, f"is queued although {rule.message}")
    return enqueued(decision, spec, record, options.usable, policy, now)


def _with_warning(decision: JobDecision, queue: Queue, ref: Ref, what: str) -> JobDecision:
    """With a warning at the queue's spec, since the job has none."""
    message = f"queue {queue.name}: {ref.kind.kind} {ref.namespace}/{ref.name}, from outside Git, {what}"
    return decision.with_diagnostic(warning(queue.file, queue.line, message))
