"""The terms that all jobs of a pass share: the queues in force, and the state of the clusters and of the specs.

The decision about a job depends on that job's own state, on these terms and on the time, and on nothing else. So it
can be reused for as long as the terms compare equal.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from reconciler.model.clusters import Clusters, by_key, qualified
from reconciler.model.flavors import Flavor
from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.money import Prices
from reconciler.model.mutations import PodVerdict, mutated
from reconciler.model.objects import DISRUPTION_BUDGET
from reconciler.model.pods import PodSet
from reconciler.model.queues import Queue
from reconciler.model.recorded_runs import RecordedPods
from reconciler.model.records import Records
from reconciler.model.reservations import Reservation
from reconciler.model.snapshot import Outage, Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.model.stamps import Stamp
from reconciler.planning.accounts.costs import Costs, costs_of
from reconciler.planning.accounts.verdicts import PodVerdicts
from reconciler.scheduling.quota import QuotaTree
from reconciler.scheduling.types import Option


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """The shared terms. Add here whatever a rule for one job needs to know of the whole repository or cluster."""

    queues: Mapping[str, Queue]
    """The declared queues, and the removed ones that are still in force because they have jobs."""
    declared: frozenset[str]
    """The names of the queues that Git declares."""
    parents: frozenset[str]
    """The names of the queues that have declared queues below them."""
    recorded: Mapping[str, str]
    """The name of each queue that has a record, with the key of the cluster that the record gives."""
    frozen_queues: frozenset[str]
    """As in `Specs`."""
    renames: Mapping[str, str]
    """From each former name of a queue to its present one."""
    new_renames: Mapping[str, str]
    """Those of the renames that the records do not have yet."""
    clusters: Clusters
    """The declared clusters, by key."""
    cluster_prices: Mapping[str, Prices]
    """The prices of each Cluster that has some, by name. The last good ones stand in for those with an error."""
    flavors: Mapping[str, Flavor]
    """The flavors that are in force, by name."""
    flavors_with_no_node: frozenset[str]
    """The names of those that select no node. It is empty if a cluster adds nodes on demand."""
    reservations: tuple[Reservation, ...]
    """The reservations that are in force and not over, the earliest first."""
    halted: bool
    stale: bool
    """True if the specs are halted, and if they are stale, as `Specs` explains."""
    identities: Mapping[str, str]
    outages: Mapping[str, Outage]
    unaccounted_clusters: tuple[str, ...]
    unserved: frozenset[str]
    unlisted: frozenset[str]
    terminating_namespaces: tuple[str, ...]
    """These are as in `Snapshot`."""
    costs: Costs
    verdicts: PodVerdicts
    tree: QuotaTree = field(compare=False)
    known_options: dict[object, tuple[Option, ...]] = field(compare=False, default_factory=dict)
    """The options found so far for each shape of job. Equal jobs share them, and the scheduler tries them once."""
    recorded_pods: dict[object, tuple[RecordedPods, ...]] = field(compare=False, default_factory=dict)
    """The pods of each shape of job that this pass has noted in a record."""

    def queue_of(self, workload: Workload, name: str = "") -> Queue:
        """The queue that a workload runs in, or the named one. A queue that nobody remembers has the defaults."""
        name = name or workload.stamp.queue
        return self.queues.get(name) or Queue(name, workload.ref.namespace)

    def blocks_drains(self, stamp: Stamp) -> bool:
        """Whether an attempt has a PodDisruptionBudget while it runs. One that skipped the line is not ours to keep."""
        if stamp.preemptible or stamp.skipped_line:
            return False
        queue = self.queues.get(self.renames.get(stamp.queue, stamp.queue))
        return queue is not None and queue.block_drains and self.may_keep_budgets(queue.cluster)

    def may_keep_budgets(self, cluster: str) -> bool:
        """Whether the reconciler has the rights for PodDisruptionBudgets in a cluster, as far as it can tell."""
        return qualified(cluster, str(DISRUPTION_BUDGET)) not in self.unlisted

    def verdict(self, spec: Job, rendered: RenderedJob) -> PodVerdict:
        """What the API server does with a job's pods in one of its queues."""
        return self.verdicts.of(self.queues[rendered.queue].cluster, spec.namespace, rendered)

    def pod_sets(self, spec: Job, rendered: RenderedJob) -> tuple[PodSet, ...]:
        """A job's pods in one of its queues, as webhooks and policies will leave them."""
        if not self.verdicts.known:
            return rendered.pod_sets
        verdict = self.verdict(spec, rendered)
        return mutated(rendered.pod_sets, verdict.mutations) if verdict.mutations else rendered.pod_sets

    def may_use(self, queue: str, reservation: Reservation) -> bool:
        """Whether a reservation lists the queue or one above it, under its present name or a former one."""
        above = {each.name for each in self.tree.chain(self.renames.get(queue, queue))}
        return any(self.renames.get(name, name) in above for name in reservation.queues)

    def charged_queue(self, queue: str, spec: Job | None) -> str:
        """The queue that is charged for a job that was admitted by `queue`.

        If that queue is no longer declared, it is the queue's new name, or else a queue that the job now lists.
        Otherwise a rename would give a team its whole quota a second time.
        """
        if queue in self.declared and queue not in self.renames:
            return queue
        present = self.renames.get(queue, queue)
        listed = [self.renames.get(each.queue, each.queue) for each in spec.renderings] if spec else [present]
        if present in listed:
            return present
        return next((name for name in listed if name not in self.recorded), listed[0])


def policy_of(specs: Specs, snapshot: Snapshot, records: Records, now: int = 0) -> Policy:
    """The shared terms of one pass, with the renames of queues resolved. Without `now`, no reservation is over."""
    new = _new_renames(specs, records)
    renames = _all_renames(specs, records, new)
    queues = {name: record.spec for name, record in records.queues.items()} | dict(specs.queues)
    for name, queue in queues.items():
        if queue.parent in renames:
            queues[name] = replace(queue, parent=renames[queue.parent])
    clusters = by_key(specs.shared.clusters)
    reservations = (each for each in specs.shared.reservations.values() if each and not each.is_over(now))
    flavors = {name: flavor for name, flavor in specs.shared.flavors.items() if flavor}
    costs = costs_of(snapshot, clusters, queues.values())
    unused = (name for name, each in flavors.items() if not any(each.selects(node.labels) for node in snapshot.nodes))
    return Policy(
        queues=queues,
        declared=frozenset(specs.queues),
        parents=frozenset(queue.parent for queue in specs.queues.values() if queue.parent),
        recorded={name: record.spec.cluster for name, record in records.queues.items()},
        frozen_queues=specs.frozen_queues,
        renames=renames,
        new_renames=new,
        clusters=clusters,
        cluster_prices=_cluster_prices(specs, records),
        flavors=flavors,
        flavors_with_no_node=frozenset(() if costs.autoscaled else unused),
        reservations=tuple(sorted(reservations, key=lambda each: (each.start, each.name))),
        halted=bool(specs.halted),
        stale=specs.stale,
        identities=snapshot.identities,
        outages=snapshot.outages,
        unaccounted_clusters=snapshot.unaccounted_clusters,
        unserved=snapshot.unserved,
        unlisted=snapshot.unlisted,
        terminating_namespaces=snapshot.terminating_namespaces,
        costs=costs,
        verdicts=PodVerdicts(snapshot.limit_ranges, snapshot.pod_verdicts),
        tree=QuotaTree(queues, snapshot.resource_quotas),
    )


def _cluster_prices(specs: Specs, records: Records) -> Mapping[str, Prices]:
    recorded = records.summary.cluster_prices
    if specs.halted:
        return recorded
    stated = ((name, each.prices if each else None) for name, each in specs.shared.clusters.items())
    in_force = {name: recorded.get(name) if prices is None else prices for name, prices in stated}
    return {name: prices for name, prices in in_force.items() if prices}


def _new_renames(specs: Specs, records: Records) -> dict[str, str]:
    """The renames that the records lack, from the old name to the new. A split or a merge is not a rename.

    Git shows only that one name went and another came, so this goes by what the two share. The new name takes over the
    old one's jobs and past use. Otherwise it would start out with its whole quota, budget and fair share unspent.
    """
    if specs.halted:
        return {}
    former, declared = records.renames(), specs.queues.keys() - specs.vanished
    # One that was removed earlier, or whose own file cannot be read, did not go for the sake of a new one.
    gone = [
        each.spec
        for name, each in records.queues.items()
        if not (name in declared or name in former or each.removed or each.spec.file in specs.unreadable)
    ]
    new = [specs.queues[name] for name in sorted(declared) if name not in records.queues or name in former]
    pairs = [(old.name, queue.name) for old in gone for queue in new if _continues(queue, old, specs, records)]
    times = Counter(name for pair in pairs for name in pair)
    return {old: name for old, name in pairs if times[old] == times[name] == 1}


def _all_renames(specs: Specs, records: Records, new: dict[str, str]) -> dict[str, str]:
    """From each former name to the present one. A name that is declared again is no longer a former one."""
    declared = set() if specs.halted else specs.queues.keys() - specs.vanished
    return {old: new.get(name, name) for old, name in records.renames().items() if old not in declared} | new


def _continues(queue: Queue, old: Queue, specs: Specs, records: Records) -> bool:
    """True if a new queue has the old one's children, or its place with either its quota or one of its jobs."""
    children = (specs.queues.get(name) for name, each in records.queues.items() if each.spec.parent == old.name)
    if any(child and child.parent == queue.name for child in children):
        return True
    if (queue.namespace, queue.cluster) != (old.namespace, old.cluster):
        return False
    quota = queue.min, queue.max, queue.budget
    has_quota = any(quota) or any(each.min or each.max or each.budget for each in queue.flavors)
    is_alike = (queue.flavors, queue.node_selector) == (old.flavors, old.node_selector)
    if has_quota and is_alike and quota == (old.min, old.max, old.budget):
        return True
    jobs = (specs.jobs.get(record.time_of or record.id) for record in records.live.values() if record.queue == old.name)
    return any(rendered.queue == queue.name for job in jobs if job for rendered in job.renderings)
