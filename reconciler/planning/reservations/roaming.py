"""Marks the waiting jobs whose pods no rule of ours can keep off a drained node.

A JobSet, a TrainJob or an MPIJob that was submitted outside Git takes no node affinity from us. kube-scheduler prefers
an empty node, so such a job would land on the very node that is being drained. The scheduler has it wait instead.
"""

from collections.abc import Mapping

from reconciler.planning.context import Context
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.scheduling.types import PendingJob
from reconciler.workloads.registry import adapter_of


def with_roaming(jobs: Mapping[str, JobDecision], context: Context) -> Mapping[str, JobDecision]:
    """The decisions, with `Option.roams` set for each such job while there is a drain."""
    if not (context.snapshot.submissions and any(each.is_drain for each in context.policy.reservations)):
        return jobs
    marked = {
        job_id: decision._replace(
            pending=decision.pending and _roaming(decision.pending),
            upcoming=decision.upcoming and decision.upcoming._replace(job=_roaming(decision.upcoming.job)),
            reusable=False,
        )
        for job_id, decision in jobs.items()
        if decision.submission and adapter_of(decision.submission.ref.kind).keeps_node_rules
    }
    return {**jobs, **marked}


def _roaming(job: PendingJob) -> PendingJob:
    return job._replace(options=tuple(option._replace(roams=True) for option in job.options))
