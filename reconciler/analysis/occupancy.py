"""Reads from a decision which jobs hold each node, and when each node will be free of them.

The times are bounds that the reconciler enforces: time limits, evictions and grace periods. They are no forecast.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from reconciler.model.clusters import called, cluster_key
from reconciler.model.diagnostics import first_few
from reconciler.model.matching import admits
from reconciler.model.objects import HOSTNAME_LABEL
from reconciler.model.occupancy import DrainState, NodeJob, NodeJobs, Origin
from reconciler.model.pods import DEFAULT_GRACE, NodeRules
from reconciler.model.quantities import times, total
from reconciler.model.records import used
from reconciler.model.reservations import Window
from reconciler.model.snapshot import Node, Workload
from reconciler.model.times import Instant
from reconciler.planning.decide import Decision
from reconciler.planning.lifecycle.later_pods import is_pinned, runs_in_waves
from reconciler.scheduling.types import Allocation, NodeAssignment

_NAMED = 3


def jobs_by_node(decision: Decision, names: Collection[str] | None = None) -> list[NodeJobs]:
    """The nodes of these qualified names, or all, each with its jobs."""
    occupancy = _Occupancy(decision)
    nodes = sorted(decision.context.snapshot.nodes, key=lambda node: node.name)
    return [occupancy.of(node) for node in nodes if names is None or node.name in names]


class _Occupancy:
    """The running jobs of one decision, indexed by node."""

    def __init__(self, decision: Decision) -> None:
        self._decision, self._now = decision, decision.context.now
        self._allocations = {each.id: each for each in decision.scheduler.allocations if each.id}
        self._windows = sorted(
            (each for each in decision.scheduler.windows if not (each.resources or each.queues)),
            key=lambda each: (not each.is_drain, each.start, each.name),
        )
        rows = decision.plan.reservations
        self._why_left = {(row.reservation.name, job.id): job.why_left for row in rows for job in row.in_the_way}
        self._jobs = {job_id: self._job(each) for job_id, each in self._allocations.items()}
        self._places: dict[str, dict[str, list[NodeAssignment]]] = {}
        for allocation in self._allocations.values():
            for place in self._places_of(allocation):
                self._places.setdefault(place.node, {}).setdefault(allocation.id, []).append(place)

    def of(self, node: Node) -> NodeJobs:
        places = self._places.get(node.name, {})
        window = next((each for each in self._windows if node.name in each.nodes), None)
        jobs = [self._on_node(self._jobs[job_id], own, window) for job_id, own in sorted(places.items())]
        may_come = [job for job in self._may_come(node, window) if job.id not in places] if window else []
        unknown = self._why_unknown(node, jobs)
        return NodeJobs(
            node=node,
            jobs=jobs,
            may_come=may_come,
            other_pods=self._decision.context.snapshot.foreign.get(node.name, {}),
            maintenance=window,
            state=self._state(window, is_empty=not (jobs or unknown)),
            free_at=None if unknown else self._free_at(jobs, may_come, window),
            unknown=unknown,
        )

    def _on_node(self, job: NodeJob, places: Sequence[NodeAssignment], window: Window | None) -> NodeJob:
        return job._replace(
            pods=sum(each.pods for each in places),
            held=total(times(dict(each.cost), each.pods) for each in places),
            why_left=self._why_left.get((window.name, job.id), "") if window else "",
        )

    def _state(self, window: Window | None, *, is_empty: bool) -> DrainState:
        if window is None:
            return "none"
        if self._now < window.start:
            return "scheduled"
        # Until the reconciler has recorded the Reservation, it may still start a job there.
        context = self._decision.context
        is_known = (
            context.records.summary.reservations.get(window.name) == context.specs.shared.reservations[window.name]
        )
        return "drained" if is_empty and is_known else "draining"

    def _why_unknown(self, node: Node, jobs: Sequence[NodeJob]) -> str:
        cluster = cluster_key(node.name)
        if cluster in self._decision.context.snapshot.outages:
            return f"{called(cluster)} is out of reach, so its jobs are not known"
        summary = self._decision.context.records.summary
        if jobs and (summary.shutdown or summary.observing):
            how = f"was {summary.shutdown.how}" if summary.shutdown else "only observes"
            return f"the reconciler {how}, so it ends no job"
        endless = [job.id for job in jobs if job.gone_by is None]
        if not endless:
            return ""
        return f"{first_few(endless, _NAMED)} {'has' if len(endless) == 1 else 'have'} no time limit"

    def _free_at(self, jobs: Sequence[NodeJob], may_come: Sequence[NodeJob], window: Window | None) -> Instant:
        ends = [self._now, *(job.gone_by or 0 for job in jobs)]
        if window and self._now < window.start:
            # A job that states no grace period may start with a limit that ends just as the window begins.
            ends.append(window.start + DEFAULT_GRACE)
            ends += (job.gone_by or 0 for job in may_come if job.evicted_at is not None)
        return max(ends)

    def _job(self, allocation: Allocation) -> NodeJob:
        evicted_at = self._decision.scheduler.evictions.get(allocation.id)
        workload = self._workload(allocation)
        told_to_stop = allocation.end if evicted_at is None else evicted_at
        if allocation.terminating and told_to_stop is None:
            told_to_stop = self._now
        grace = allocation.grace or DEFAULT_GRACE
        job = NodeJob(
            id=allocation.id,
            queue=allocation.queue,
            user=allocation.user,
            origin=_origin(workload),
            requests=allocation.requests,
            limit_ends=None if allocation.terminating else allocation.end,
            is_stopping=allocation.terminating and evicted_at is None,
            evicted_at=evicted_at,
            gone_by=None if told_to_stop is None else max(self._now, told_to_stop + grace),
            preemptible=allocation.preemptible,
            resumes=allocation.resumes,
            at_stake={},
        )
        return self._with_stake(job)

    def _with_stake(self, job: NodeJob) -> NodeJob:
        """The job with the work that it would lose. One that resumes keeps what it has saved, as the plan counts it."""
        decided = self._decision.jobs.get(job.id)
        if job.resumes or job.is_stopping or not (decided and decided.record and decided.record.attempts):
            return job
        attempt, at = decided.record.attempts[-1], job.evicted_at or self._now
        return job._replace(at_stake=used(attempt, (attempt.start, at), at)) if attempt.end is None else job

    def _workload(self, allocation: Allocation) -> Workload | None:
        decided = self._decision.jobs.get(allocation.id)
        return decided.job.observed.workload if decided else None

    def _places_of(self, allocation: Allocation) -> Sequence[NodeAssignment]:
        """Where a job's pods are, or must go. A place that is only held for a pod that is not pinned does not count."""
        decided, workload = self._decision.jobs.get(allocation.id), self._workload(allocation)
        charge = decided.job.observed.charge if decided else None
        has_started = workload is not None and any(pod.node for pod in workload.pods)
        if charge and workload and has_started and not is_pinned(workload):
            return charge.bound
        return allocation.assignments

    @cached_property
    def _unpinned(self) -> list[tuple[Allocation, Workload]]:
        """The jobs that have pods still to come, which kube-scheduler may put on any node that their rules allow."""
        found = []
        for allocation in self._allocations.values():
            workload = self._workload(allocation)
            if workload is None or allocation.terminating or is_pinned(workload):
                continue
            charge = self._decision.jobs[allocation.id].job.observed.charge
            if runs_in_waves(workload) or any(each.pooled for each in workload.pod_sets) or (charge and charge.due):
                found.append((allocation, workload))
        return found

    def _may_come(self, node: Node, window: Window) -> Iterator[NodeJob]:
        """The jobs that may put a pod on the node while it is reserved, each as it would then fare."""
        at = max(self._now, window.start)
        for allocation, workload in self._unpinned:
            job = self._jobs[allocation.id]
            if (allocation.end is not None and allocation.end <= at) or not _may_use(node, allocation, workload):
                continue
            if window.evict and allocation.preemptible and job.evicted_at is None:
                gone_by = at + (allocation.grace or DEFAULT_GRACE)
                job = self._with_stake(job._replace(evicted_at=at, gone_by=gone_by))
            yield job


def _may_use(node: Node, allocation: Allocation, workload: Workload) -> bool:
    """Whether kube-scheduler may put one of the job's pods on the node."""
    if not node.usable or workload.cluster != cluster_key(node.name):
        return False
    if node.labels.get(HOSTNAME_LABEL) in workload.stamp.kept_off:
        return False
    rules = [each.shape.rules for each in workload.pod_sets] + [each.rules for each in allocation.assignments]
    return any(admits(node, each) for each in rules if isinstance(each, NodeRules))


def _origin(workload: Workload | None) -> Origin:
    if workload is None or not workload.stamp.admitted:
        return "git"
    return "session" if workload.stamp.session else "submitted"
