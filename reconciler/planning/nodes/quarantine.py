"""Quarantine: a node that keeps failing jobs gets no new ones for a while.

It is kept in the records, and changes no Node object. Its guards see to it that a team's own mistakes, or a fault that
all nodes share, cannot take much of a cluster out of use.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from reconciler.model.clusters import cluster_key, qualified, unqualified
from reconciler.model.node_health import (
    LONGEST_QUARANTINE,
    NodeFailure,
    NodeRecord,
    Quarantine,
    QuarantineRules,
    quarantines,
)
from reconciler.model.phases import NodeFault
from reconciler.model.quantities import is_accelerator
from reconciler.model.snapshot import Node
from reconciler.model.times import DAY, Instant
from reconciler.planning.context import Context
from reconciler.planning.nodes.avoidance import PATIENCE
from reconciler.planning.nodes.evidence import evidence_in
from reconciler.planning.observations import Observed

REMEMBERED_FOR = 7 * DAY
"""For how long after its quarantine a node's next one is twice as long."""
SUSPECTED_FOR = DAY
"""For how long retries avoid a node for a failure. A large gang would else meet the bad nodes one retry at a time."""
_ONE_NODE_IN = 10
_MOST_OWNERS = 20
"""Of how many jobs a node's failures are kept, unless the rules ask for more failures than that."""
FAULT_WORDS = {
    NodeFault.REFUSED: "refused by its kubelet",
    NodeFault.UNSUPPORTED: "refused by its kubelet",
    NodeFault.PRESSURE: "evicted by its kubelet",
    NodeFault.RESTARTED: "ended by a restart",
    NodeFault.LOST: "lost with it",
    NodeFault.NO_START: "never started",
    NodeFault.CRASH: "crashed",
}


class NodeHealth(NamedTuple):
    """What a pass makes of the nodes' failures."""

    nodes: Mapping[str, NodeRecord]
    """The record of each node against which anything is held, by name."""
    rules: Mapping[str, QuarantineRules]
    """The rules of each cluster that does not have the default ones, by the cluster's name."""
    wake_at: Instant | None = None


def assess_nodes(observed: Observed, context: Context) -> NodeHealth:
    """The nodes' records with the new evidence, and with quarantines begun and ended."""
    rules, recorded = _rules_in_force(context), _recorded_nodes(context)
    found, wake_times = defaultdict[str, set[NodeFailure]](set), []
    for job in observed.jobs.values():
        if job.record and not job.unreachable and any(attempt.blame for attempt in job.record.attempts):
            for node, failure, counts_from in evidence_in(job.record, job.workload):
                if counts_from <= context.now:
                    found[node].add(failure)
                else:
                    wake_times.append(counts_from)
    if not (recorded or found):
        return NodeHealth({}, rules, min(wake_times, default=None))
    nodes: dict[str, NodeRecord] = {}
    for key, spec in context.policy.clusters.items():
        records = {name: recorded.get(name, NodeRecord()) for name in {*recorded, *found} if cluster_key(name) == key}
        if spec is None or key in context.policy.outages or context.policy.halted:
            nodes |= {name: record for name, record in records.items() if name in recorded}
        elif (own := rules.get(spec.name, QuarantineRules())).enabled:
            nodes |= _Cluster(key, own, context).assessed(records, found)
    wake_times += [record.quarantine.until for record in nodes.values() if record.quarantine]
    wake_at = min((time for time in wake_times if time > context.now), default=None)
    return NodeHealth(dict(sorted(nodes.items())), rules, wake_at)


def with_quarantine(context: Context, health: NodeHealth) -> Context:
    """The context, with the end of its quarantine on each node of the snapshot that is in one."""
    ends = {name: each.until for name, each in quarantines(health.nodes).items() if each.until > context.now}
    if not ends:
        return context
    nodes = (replace(n, quarantined_until=ends[n.name]) if n.name in ends else n for n in context.snapshot.nodes)
    return context._replace(snapshot=replace(context.snapshot, nodes=tuple(nodes)))


def _recorded_nodes(context: Context) -> Mapping[str, NodeRecord]:
    """The nodes' records under their present names, which change as Clusters are renamed, added or removed."""
    summary = context.records.summary
    keys = {identity: key for key, identity in context.policy.identities.items() if identity}
    records = {}
    for name, record in summary.nodes.items():
        key, node = cluster_key(name), unqualified(name)
        records[qualified(keys.get(summary.clusters.get(key, ""), key), node)] = record
    return records


def _rules_in_force(context: Context) -> Mapping[str, QuarantineRules]:
    """The declared rules, or the recorded ones where a mistake hides those."""
    recorded = context.records.summary.quarantine_rules
    if context.specs.halted:
        return recorded
    declared = context.specs.shared.clusters.items()
    rules = {name: (spec and spec.quarantine) or recorded.get(name) for name, spec in declared}
    return {name: each for name, each in rules.items() if each and each != QuarantineRules()}


class _Cluster:
    """Applies one cluster's rules to its nodes."""

    def __init__(self, key: str, rules: QuarantineRules, context: Context) -> None:
        self._rules, self._records, self._now = rules, context.records, context.now
        self._nodes = {node.name: node for node in context.snapshot.nodes if cluster_key(node.name) == key}
        self._queues = [queue for queue in context.policy.queues.values() if queue.cluster == key]
        self._flavors = context.policy.flavors
        self._flavors_of = context.policy.tree.flavors_of

    def assessed(
        self, records: Mapping[str, NodeRecord], found: Mapping[str, Iterable[NodeFailure]]
    ) -> dict[str, NodeRecord]:
        """The records that are worth keeping. Quarantines that have begun have the first claim on the limit."""
        present = {name: self._updated(records[name], found.get(name, ())) for name in records if name in self._nodes}
        result, out_of_use = {}, set[str]()
        for name in sorted(present, key=lambda name: (_since(present[name], self._now), name)):
            record = present[name]
            if quarantine := record.quarantine or self._earned(record):
                if self._can_spare(self._nodes[name], out_of_use):
                    out_of_use.add(name)
                    record = _in_quarantine(record, quarantine)
                elif record.quarantine:
                    record = replace(record, quarantine=replace(quarantine, suspended=True))
            if record != NodeRecord():
                result[name] = record
        return result

    def _updated(self, record: NodeRecord, found: Iterable[NodeFailure]) -> NodeRecord:
        """The record with the new failures, and without all that has run out."""
        if record.quarantine:
            if self._now < record.quarantine.until:
                return record
            record = NodeRecord(offences=record.offences, released=record.quarantine.until)
        if record.released + REMEMBERED_FOR <= self._now:
            record = NodeRecord(record.failures)
        oldest = max(record.released, self._now - max(SUSPECTED_FOR, self._rules.within + PATIENCE))
        failures = sorted(each for each in {*record.failures, *found} if each.at >= oldest)
        return replace(record, failures=self._latest(failures))

    def _latest(self, failures: Sequence[NodeFailure]) -> tuple[NodeFailure, ...]:
        """As many of the latest failures as the rules can use. One job's failures do not crowd out another's."""
        counts, kept = Counter[str](), []
        for failure in reversed(failures):
            if failure.owner in counts or len(counts) < max(_MOST_OWNERS, self._rules.failures):
                counts[failure.owner] += 1
                if counts[failure.owner] <= self._rules.failures:
                    kept.append(failure)
        return tuple(reversed(kept))

    def _earned(self, record: NodeRecord) -> Quarantine | None:
        """The quarantine that a node's failures call for, if they call for one."""
        # The evidence comes with the job's next attempt, which may have had to wait for other nodes.
        recent = [each for each in record.failures if each.at >= self._now - self._rules.within - PATIENCE]
        for last in reversed(recent):
            window = [each for each in recent if 0 <= last.at - each.at <= self._rules.within]
            crashed_in = {each.queue for each in window if each.fault is NodeFault.CRASH}
            if len(crashed_in) == 1 and self._has_several_queues_in_use:
                window = [each for each in window if each.fault is not NodeFault.CRASH]
            owners = {each.owner for each in window}
            if len(window) >= self._rules.failures and len(owners) > 1:
                period = min(self._rules.period << min(record.offences, 20), LONGEST_QUARANTINE)
                counts = Counter(FAULT_WORDS[each.fault] for each in window).most_common()
                how = ", ".join(f"{number} {words}" for words, number in counts)
                why = f"{len(window)} attempts of {len(owners)} jobs failed on it ({how})"
                return Quarantine(self._now, self._now + period, why)
        return None

    @cached_property
    def _has_several_queues_in_use(self) -> bool:
        """True if more than one queue has a job that waits or runs, or has had one within a day."""
        recent = {name for name, each in self._records.queues.items() if each.past.at > self._now - DAY}
        in_use = recent.union(job.queue for job in self._records.live.values())
        return sum(queue.name in in_use for queue in self._queues) > 1

    @cached_property
    def _selectors(self) -> list[Mapping[str, str]]:
        """The selectors that must each keep a node: of the cluster, each flavor, each queue, and a queue's flavors."""
        selectors: list[Mapping[str, str]] = [{}, *(flavor.node_selector for flavor in self._flavors.values())]
        for queue in (each for each in self._queues if each.node_selector):
            flavors = (self._flavors[name] for name in self._flavors_of(queue.name) if name in self._flavors)
            selectors += [queue.node_selector, *({**each.node_selector, **queue.node_selector} for each in flavors)]
        return selectors

    def _can_spare(self, node: Node, out_of_use: set[str]) -> bool:
        """True if the limit has room for the node, and each queue and flavor that has it has another like it."""
        if len(out_of_use) >= max(1, len(self._nodes) // _ONE_NODE_IN):
            return False
        others = [each for each in self._nodes.values() if each.name not in out_of_use]
        return all(
            any(selector.items() <= other.labels.items() and _stands_in(other, node) for other in others)
            for selector in self._selectors
            if selector.items() <= node.labels.items()
        )


def _since(record: NodeRecord, now: int) -> Instant:
    return record.quarantine.since if record.quarantine else now + 1


def _in_quarantine(record: NodeRecord, quarantine: Quarantine) -> NodeRecord:
    """The record with a quarantine in force: its own, or a new one, which uses up its failures."""
    if record.quarantine:
        return replace(record, quarantine=replace(quarantine, suspended=False))
    return NodeRecord(quarantine=quarantine, offences=record.offences + 1, released=record.released)


def _stands_in(other: Node, node: Node) -> bool:
    """True if another node is usable, has the same kinds of accelerator, and has no further taint that bars pods."""
    if other is node or not other.usable:
        return False
    accelerators = (name for name, amount in node.allocatable.items() if amount and is_accelerator(name))
    barring = (taint for taint in other.taints if taint.effect != "PreferNoSchedule")
    return all(other.allocatable.get(name) for name in accelerators) and all(taint in node.taints for taint in barring)
