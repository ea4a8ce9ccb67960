"""Holds a job back while another is about to have a ResourceClaim allocated that they both name.

The claim's devices will be on the other job's node, and only its allocation says for certain which that is.
"""

from collections.abc import Iterator, Mapping, Sequence

from reconciler.model.phases import FINAL, Reason
from reconciler.model.pods import PodSet
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.pending import rendered_for
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.scheduling.types import Admission, Wait


def waits_for_claims(
    admissions: Sequence[Admission], jobs: Mapping[str, JobDecision], context: Context
) -> dict[str, Wait]:
    """The wait of each admitted job that has to let another go first, by id."""
    costs = context.policy.costs
    if not (admissions and any(each.devices.claims for each in costs.devices.values())):
        return {}

    def unallocated(cluster: str, namespace: str, pod_sets: tuple[PodSet, ...]) -> Iterator[tuple[str, ...]]:
        if any(claim.shared for each in pod_sets for claim in each.shape.claims):
            for name in costs.devices_in(cluster).claimed(namespace, pod_sets).unallocated:
                yield cluster, namespace, name

    first = {
        claim: job_id
        for job_id, each in context.snapshot.workloads.items()
        if each.progress.phase not in FINAL and not (each.suspended or each.mark or each.deleted)
        for claim in unallocated(each.cluster, each.ref.namespace, each.pod_sets)
    }
    waits = {}
    for admission in admissions:
        job_id, spec = admission.job.id, jobs[admission.job.id].job.spec
        assert spec is not None
        cluster = context.policy.queues[admission.option.queue].cluster
        claims = list(unallocated(cluster, spec.namespace, rendered_for(spec, admission.option).pod_sets))
        if taken := next((claim for claim in claims if first.get(claim, job_id) != job_id), None):
            message = f'it shares ResourceClaim "{taken[2]}" with {first[taken]}, and follows that job to its node'
            waits[job_id] = Wait(Reason.BACKOFF, message)
        else:
            first |= dict.fromkeys(claims, job_id)
    return waits
