"""Jobs in a cluster that does not answer.

They stay charged, are neither touched nor taken for lost, and start nowhere else.
"""

from reconciler.model.clusters import called
from reconciler.model.diagnostics import warning
from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Reason
from reconciler.model.records import Record, Summary
from reconciler.model.snapshot import Outage, SentStart, Workload
from reconciler.model.users import user_of
from reconciler.planning.lifecycle.attempts.outcomes import is_over
from reconciler.planning.lifecycle.checks import time_limit
from reconciler.planning.lifecycle.types import JobDecision, JobState
from reconciler.planning.lifecycle.unserved import given_up_at
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import Allocation, Wait

_UNDECLARED = Outage("it is not declared", seen=False)
_LAST_SEEN_IN_AN_UNDECLARED_CLUSTER = warning(
    ".",
    1,
    "jobs were last seen in a cluster that is not declared. Declare it again. "
    "If it is gone for good, `reconciler apply --accept-loss` records them as Lost",
)


def is_unreachable(record: Record | None, workload: Workload | None, policy: Policy, summary: Summary) -> bool:
    """True if the record's open attempt is in a cluster that has not answered, and whose loss was not accepted."""
    attempt = record.attempts[-1] if record and record.attempts else None
    if attempt is None or attempt.end is not None or not attempt.cluster:
        return False
    if attempt.cluster in policy.identities.values() or attempt.cluster in summary.gone:
        return False
    return workload is None or is_over(workload)


def reconcile_unreachable(decision: JobDecision, policy: Policy, now: int) -> JobDecision:
    """Charge the job for each attempt that may be running in such a cluster, and show it as it was last seen."""
    job, record = decision.job, decision.record
    attempts = []
    if record and job.observed.unreachable:
        attempts.append(_open_attempt(record, job.spec, policy))
        answers = record.attempts[-1].cluster in policy.identities.values()
        why = "its cluster does not serve its kind" if answers else "its cluster is out of reach"
        if answers and record.unserved_since is None:
            why = "its kind may not be listed"
        decision = decision.showing(record, message=f"{why}, so this is what was last seen")
        if answers:
            decision = decision.waking_at(given_up_at(record, now))
        elif not policy.outages:
            decision = decision.with_diagnostic(_LAST_SEEN_IN_AN_UNDECLARED_CLUSTER)
    if job.unrecorded and job.observed.charge is None:
        attempts.append(job.unrecorded)
    if not attempts:
        return decision
    allocations = (Allocation.of_unreachable(each, policy.charged_queue(each.queue, job.spec)) for each in attempts)
    return decision._replace(allocations=tuple(allocations))


def outage_of(queue: str, policy: Policy) -> Outage | None:
    """What is wrong with the queue's cluster, if anything."""
    cluster = policy.queues[queue].cluster
    return policy.outages.get(cluster) or (None if cluster in policy.clusters else _UNDECLARED)


def unavailable(queue: str, policy: Policy) -> Wait | None:
    """Why the queue starts nothing, if its cluster does not answer."""
    if outage := outage_of(queue, policy):
        return Wait(Reason.CLUSTER_UNAVAILABLE, f"{called(policy.queues[queue].cluster)} is out of reach: {outage.why}")
    return None


def may_be_elsewhere(job: JobState, spec: Job, policy: Policy) -> Wait | None:
    """Why a job waits that may have been started already, in a cluster that does not answer.

    A start that was sent just before a crash is in no record, and only that cluster can tell what came of it.
    """
    if job.unrecorded:
        return _until_seen(f"it was sent to {_name(job.sent_to)}, which is out of reach, and may be running there")
    # With one queue there is no other place to start.
    if len(spec.renderings) > 1:
        for rendered in spec.renderings:
            outage = outage_of(rendered.queue, policy)
            if outage and not outage.seen:
                return unavailable(rendered.queue, policy)
    key = unaccounted_cluster(job, spec, policy)
    return None if key is None else _until_seen(f"it may have been started in {_name(key)}, which is out of reach")


def unaccounted_cluster(job: JobState, spec: Job, policy: Policy) -> str | None:
    """The key of a cluster that the job could have started in, and of whose unrecorded starts nothing is known."""
    if not policy.unaccounted_clusters or all(outage_of(rendered.queue, policy) for rendered in spec.renderings):
        return None
    keys = {"", *(policy.queues[rendered.queue].cluster for rendered in spec.renderings)}
    recorded = job.observed.recorded
    if recorded and recorded.phase not in FINAL and recorded.queue in policy.recorded:
        keys.add(policy.recorded[recorded.queue])
    return next((key for key in policy.unaccounted_clusters if key in keys), None)


def _name(key: str) -> str:
    return called(key) if key else "another cluster"


def _until_seen(why: str) -> Wait:
    advice = "`reconciler apply --accept-loss` lets it start, at the risk that it runs twice"
    return Wait(Reason.CLUSTER_UNAVAILABLE, f"{why}. It waits until that cluster answers. If it never will, {advice}")


def _open_attempt(record: Record, spec: Job | None, policy: Policy) -> SentStart:
    """The record's open attempt, with what it is charged."""
    attempt = record.attempts[-1]
    limit, queue = attempt.time_limit, policy.queues.get(attempt.queue)
    if limit is None and queue and not record.revision:
        # Release 0.1.0 recorded no time limit and no revision, so the limit is the one that Git gives.
        limit = time_limit(spec, queue) if spec else queue.default_time_limit or queue.max_time_limit
    return SentStart(
        id=record.id,
        run=attempt.run,
        attempt=attempt.number,
        queue=attempt.queue,
        cluster=attempt.cluster,
        at=attempt.start,
        requests=attempt.requests,
        time_limit=limit,
        parent=record.parent,
        flavor=attempt.flavor,
        user=user_of(record),
    )
