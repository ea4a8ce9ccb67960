"""Which jobs are in a waiting job's way."""

from collections.abc import Hashable, Sequence

from reconciler.model.phases import Reason
from reconciler.model.plan import JobPlan
from reconciler.planning.decide import Decision
from reconciler.scheduling.gates import Gates, gate_key
from reconciler.scheduling.placement.conflicts import has_conflicts, is_in_the_way
from reconciler.scheduling.quota import Quota, QuotaUsage
from reconciler.scheduling.resource_quotas import LimitUsage
from reconciler.scheduling.types import Allocation, Option, PendingJob


class Blockers:
    """Answers for one decision. Jobs that are alike share an answer, since a matrix may have thousands of them."""

    def __init__(self, decision: Decision) -> None:
        self._decision, self._gates = decision, Gates(decision.scheduler, decision.context.now)
        self._known: dict[object, list[Allocation]] = {}

    def of(self, row: JobPlan) -> list[str]:
        """The ids of the job that it waits behind, those that it runs after, and those that hold what it needs."""
        job = self._decision.jobs[row.id]
        after = job.upcoming.after if job.upcoming else ()
        ids = [row.other, *sorted(job_id for group in after for job_id in group.ids)]
        if job.pending and row.reason != Reason.UNSCHEDULABLE:
            ids += (holder.id for holder in self._holders(job.pending, row.reason))
        return [job_id for job_id in dict.fromkeys(ids) if job_id]

    def likeness(self, row: JobPlan) -> Hashable:
        """A value that is equal for two jobs only if `of` gives them the same answer."""
        job = self._decision.jobs[row.id]
        return row.other, job.upcoming and job.upcoming.after, job.pending and _likeness(job.pending, row.reason)

    def _holders(self, job: PendingJob, reason: str) -> list[Allocation]:
        key = _likeness(job, reason)
        if key not in self._known:
            at_a_gate, allocations = self._gates.holders(job, reason), self._decision.scheduler.allocations
            self._known[key] = in_the_way(self._decision, job, allocations) if at_a_gate is None else at_a_gate
        return self._known[key]


def _likeness(job: PendingJob, reason: str) -> Hashable:
    return job.options, job.preemptible, gate_key()(job), reason


def in_the_way(decision: Decision, job: PendingJob, among: Sequence[Allocation]) -> list[Allocation]:
    """The allocations that hold something that the job needs, on its nodes or under its quota, soonest to end first.

    A job that could start would evict the opportunistic ones, so those are named only if there are no others.
    """
    accounts, node_index = decision.scheduler.tree.accounts, decision.scheduler.capacity.node_index
    is_over_quota = decision.plan.jobs[job.id].reason == Reason.QUOTA_EXCEEDED
    usage = QuotaUsage(decision.scheduler.tree)
    if any(option.flavor for option in job.options):
        for other in decision.scheduler.allocations:
            usage.hold(other)
    found: dict[str, Allocation] = {}
    for option in job.options:
        if option.flavor:
            # The job's reason is that of its first flavor, and each of the others has its own.
            if decision.scheduler.capacity.never_fits(option.gang):
                continue
            is_over_quota = Quota(usage, usage).refusal(job, option) is not None
        nodes = node_index.usable_by(option.gang)
        limiting = {account for account in accounts(*option.line) if account.max or not job.preemptible}
        under_its_quota = [other for other in among if not limiting.isdisjoint(accounts(other.queue, other.flavor))]
        under_its_quota += _under_full_limits(decision, option, among)
        on_its_nodes = [other for other in among if any(each.node in nodes for each in other.assignments)]
        holders = under_its_quota if is_over_quota and under_its_quota else on_its_nodes
        found |= {other.id: other for other in holders if other.requests.keys() & option.gang.requests.keys()}
        if holders is on_its_nodes and has_conflicts(option.gang):
            found |= {other.id: other for other in among if is_in_the_way(other.assignments, option.gang)}
    protected = [other for other in found.values() if not other.opportunistic]
    return sorted(
        protected or found.values(), key=lambda other: (other.end is None, other.end or other.start, other.id)
    )


def _under_full_limits(decision: Decision, option: Option, among: Sequence[Allocation]) -> list[Allocation]:
    """The allocations that count in a ResourceQuota's limit which they leave too little of for the option."""
    if not option.gang.namespace_use.pods:
        return []
    usage = LimitUsage(decision.scheduler.tree.limits)
    for other in among:
        usage.add(other.namespace_use.pods)
    full = set(usage.exceeded(option.gang.namespace_use.pods))
    return [other for other in among if not full.isdisjoint(other.namespace_use.pods)]
