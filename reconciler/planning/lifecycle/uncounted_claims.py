"""Jobs with a claim for devices that cannot be counted. Such a job waits, since its devices would be free of quota."""

from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.phases import Reason
from reconciler.model.pods import has_claims
from reconciler.planning.accounts.devices.claims import Claimed
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import Wait


def wait_for_its_claims(spec: Job, rendered: RenderedJob, policy: Policy) -> Wait | None:
    """Why a job's claims keep it from starting in one of its queues, if they do."""
    problem = _claimed(spec, rendered, policy).problem if has_claims(rendered.pod_sets) else ""
    return Wait(Reason.UNCOUNTED_CLAIM, problem) if problem else None


def with_claims_reported(decision: JobDecision, spec: Job, policy: Policy, *, can_start: bool) -> JobDecision:
    """With a diagnostic for what is wrong with a job's devices. `can_start` is true if some queue could start it."""
    for rendered in spec.renderings:
        if not (policy.costs.devices or has_claims(rendered.pod_sets)):
            continue
        claimed = _claimed(spec, rendered, policy)
        if claimed.is_error and not (can_start or decision.submission):
            decision = decision.with_error(claimed.problem)
        elif claimed.problem or claimed.warning:
            decision = decision.with_warning(claimed.problem or claimed.warning)
    return decision


def _claimed(spec: Job, rendered: RenderedJob, policy: Policy) -> Claimed:
    devices = policy.costs.devices_in(policy.queues[rendered.queue].cluster)
    return devices.claimed(spec.namespace, rendered.pod_sets)
