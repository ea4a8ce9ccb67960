"""Jobs whose pods the API server refuses, or has not been asked about with success. Such a job holds nothing."""

from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.phases import Cause, Phase, Reason
from reconciler.model.records import Record
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Mark
from reconciler.planning.lifecycle.later_pods import has_done_work
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.lifecycle.workload import is_stoppable, stopped
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import Wait


def wait_for_its_pods(spec: Job, rendered: RenderedJob, policy: Policy) -> Wait | None:
    """Why the verdict on a job's pods keeps it from starting in one of its queues, if it does."""
    verdict = policy.verdict(spec, rendered)
    if verdict.refusal:
        return Wait(Reason.REFUSED, f"its pods: {verdict.refusal}")
    if verdict.awaited and verdict.pilot != spec.id:
        return Wait(Reason.AWAITING_DRY_RUN, verdict.awaited)
    return None


def with_refusal_reported(decision: JobDecision, spec: Job, policy: Policy) -> JobDecision:
    """With a diagnostic for each refusal of the pods of a job that none of its queues can start.

    A webhook may have denied another job of the same shape for its env values, so that is only a warning.
    """
    for rendered in spec.renderings:
        verdict = policy.verdict(spec, rendered)
        message = f"the cluster refuses its pods: {verdict.refusal}"
        if verdict.is_certain and not decision.submission:
            decision = decision.with_error(message)
        elif verdict.refusal:
            decision = decision.with_warning(message)
    return decision


def lacks_pods(record: Record, workload: Workload) -> bool:
    """True if an attempt that has done no work has too few pods to start, and its controller cannot create them."""
    if not workload.trouble or record.phase is not Phase.STARTING or workload.stamp.adopted or workload.suspended:
        return False
    needed = workload.stamp.min_available or workload.pods_to_start or 1
    return len(workload.pods) < needed and not has_done_work(record, workload)


def end_if_pods_are_refused(decision: JobDecision, now: int) -> JobDecision:
    """Queue a job again once a dry run confirms that its pods cannot be created. That uses no retry.

    A webhook that is down may be back in a moment, so for that only an attempt with no pod at all is ended.
    """
    refusal, record, workload = decision.job.refusal, decision.record, decision.job.observed.workload
    if not (refusal and refusal.of_pods and now < refusal.until and record and workload):
        return decision
    if not (lacks_pods(record, workload) and is_stoppable(decision, workload)):
        return decision
    if workload.pods and refusal.reason is not Reason.REFUSED:
        return decision
    message = f"its pods could not be created: {refusal.message.removeprefix('its pods: ')}"
    return stopped(decision, record, workload, Mark(Phase.QUEUED, Cause.PODS_REFUSED, message))
