"""The Prometheus metrics of `run`.

Labels name queues, flavors, resources, reasons, clusters, nodes and receivers.
None names a job, so no backlog adds series.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from reconciler.cluster.api import Outdated
from reconciler.cluster.execute.retries import Deferred
from reconciler.model.node_health import quarantines
from reconciler.model.phases import Action, Cause, Reason
from reconciler.model.plan import Plan
from reconciler.model.records import Records
from reconciler.model.snapshot import OFFLINE
from reconciler.model.transitions import Change
from reconciler.service.notifications.notifier import Notifier
from reconciler.service.subscribers.flavor_metrics import flavor_gauges
from reconciler.service.subscribers.notification_metrics import notification_gauges
from reconciler.service.subscribers.report import PassReport
from reconciler.service.subscribers.reservation_metrics import reservation_gauges
from reconciler.service.subscribers.user_metrics import user_gauges

_UNNAMED_CLUSTER = "default"
_PASS_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_WAIT_BUCKETS = (10, 60, 600, 3600, 4 * 3600, 86400, 7 * 86400)
_AGES = {
    "fetch": "Since the specs were last fetched.",
    "push": "Since the status branch was last brought, or found to be, up to date.",
    "snapshot": "Since a pass last observed the clusters.",
}


class Metrics:
    """Counts what each pass did, and keeps its plan. Gauges that need a walk over the jobs wait for a scrape."""

    def __init__(self, work_errors: dict[str, str], clock: Callable[[], float] = time.time) -> None:
        """`work_errors` is `Workers.errors`, which is read at each scrape."""
        self._work_errors, self._clock = work_errors, clock
        self._registry = registry = CollectorRegistry()
        self._last = Plan(), Records()
        self._reachable: Mapping[str, bool] = {}
        self._succeeded = dict.fromkeys(_AGES, clock())
        self._leads = False
        self.notifier: Notifier | None = None
        self._passes = Histogram("reconciler_pass_seconds", "Time of a pass.", buckets=_PASS_BUCKETS, registry=registry)
        self._waits = Histogram(
            "reconciler_wait_seconds",
            "From first seen to the first attempt's start.",
            ["queue"],
            buckets=_WAIT_BUCKETS,
            registry=registry,
        )
        self._evictions = Counter("reconciler_evictions", "By the victim's queue.", ["queue"], registry=registry)
        self._failed = Counter("reconciler_failed_writes", "Steps that a cluster refused or lost.", registry=registry)
        self.events = Counter("reconciler_events", "Kubernetes Events, by fate.", ["result"], registry=registry)
        self.deferred_events = Gauge("reconciler_events_deferred", "Events that are yet to be sent.", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def on_pass(self, report: PassReport) -> None:
        result, snapshot = report.result, report.result.snapshot
        queues = {row.queue.name for row in result.plan.queues}
        removed_queues = {row.queue.name for row in self._last[0].queues} - queues
        self._last = result.plan, result.records
        # A cluster that is only slow counts as reachable, and one that is declared offline is left out.
        outages = {key: each.busy for key, each in snapshot.outages.items() if each.why != OFFLINE}
        self._reachable = {key or _UNNAMED_CLUSTER: True for key in snapshot.identities} | outages
        self.succeeded("snapshot")
        self._passes.observe(report.seconds)
        self._failed.inc(sum(not isinstance(error, Outdated | Deferred) for error in result.applied.failures.values()))
        for name in queues:
            # A counter that first appears at 1 shows no increase.
            self._evictions.labels(name)
        for change, record, attempt, reason, _ in report.own_transitions:
            if attempt and change is Change.ATTEMPT_STARTED and attempt.number == 1:
                # The record may already be of a further run, which was first seen later.
                first_seen = snapshot.workloads[record.id].stamp.first_seen
                self._waits.labels(attempt.queue).observe(max(0, attempt.start - first_seen))
            elif attempt and reason == Cause.EVICTED:
                self._evictions.labels(attempt.queue).inc()
        for name in removed_queues:
            self._waits.remove(name)
            self._evictions.remove(name)

    def set_leading(self, leads: bool) -> None:
        """Note whether this process leads. A standby says nothing of queues and clusters, so that sums stay right."""
        if leads != self._leads:
            self._last, self._reachable = (Plan(), Records()), {}
            self.succeeded("push")
            self.succeeded("snapshot")
        self._leads = leads

    def succeeded(self, what: Literal["fetch", "push", "snapshot"]) -> None:
        """Set the age of the last fetch, push or snapshot back to zero."""
        self._succeeded[what] = self._clock()

    def set_unreachable(self) -> None:
        """Note that the only cluster did not answer. That fails the whole pass, so no report tells of it."""
        self._reachable = {_UNNAMED_CLUSTER: False}

    def text(self) -> bytes:
        """All metrics, in Prometheus's text format."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """The gauges as of now. The registry calls this for each scrape, on a thread of the HTTP server."""
        yield _gauge("leader", "1 in the process that makes the passes.", [], {(): self._leads})
        failing = {(name,): bool(error) for name, error in self._work_errors.copy().items()}
        yield _gauge("work_failing", "1 while the last round of a work has failed.", ["work"], failing)
        reachable = {(key,): answered for key, answered in self._reachable.items()}
        yield _gauge("cluster_reachable", "1 if it answered for the last pass.", ["cluster"], reachable)
        for what, meaning in _AGES.items():
            age = self._clock() - self._succeeded[what]
            yield _gauge(f"{what}_age_seconds", meaning, [], {(): age} if self._leads or what == "fetch" else {})
        yield from _plan_gauges(*self._last, self._clock())
        yield from (_gauge(*each) for each in flavor_gauges(self._last[0]))
        yield from (_gauge(*each) for each in notification_gauges(self.notifier, self._last[0], self._clock()))
        yield from (_gauge(*each) for each in user_gauges(self._last[1]))
        yield from (_gauge(*each) for each in reservation_gauges(self._last[0], self._clock()))


def _plan_gauges(plan: Plan, records: Records, now: float) -> Iterator[GaugeMetricFamily]:
    """The gauges of the queues and of the specs, from the last plan."""
    for field, amounts in (
        ("used", {row.queue.name: row.used for row in plan.queues}),
        ("min", {row.queue.name: row.queue.min for row in plan.queues}),
        ("max", {row.queue.name: row.queue.max for row in plan.queues}),
    ):
        values = {(name, key): amount / 1000 for name, each in amounts.items() for key, amount in each.items()}
        yield _gauge(f"queue_{field}", "In cores, bytes or devices.", ["queue", "resource"], values)
    longest = {(row.queue.name,): 0.0 for row in plan.queues}
    waiting: dict[tuple[str, str], int] = defaultdict(int)
    for row in plan.jobs.values():
        if row.action is Action.WAIT:
            # A job can name any queue that it likes, which must not become a label.
            known = (row.queue,) in longest
            waiting[row.queue if known else "", str(row.reason)] += 1
            if known and (record := records.live.get(row.id)):
                since = (record.attempts[-1].end or 0) if record.attempts else 0
                longest[row.queue,] = max(longest[row.queue,], now - max(since, record.first_seen))
    yield _gauge("queue_waiting_jobs", "Jobs that wait.", ["queue", "reason"], waiting)
    yield _gauge("queue_longest_wait_seconds", "Of the jobs that wait now.", ["queue"], longest)
    nodes = {(node,): 1 for node in quarantines(records.summary.nodes)}
    yield _gauge("node_quarantined", "1 for each node that gets no new jobs for a while.", ["node"], nodes)
    yield _gauge("nodes_quarantined", "How many nodes are in quarantine.", [], {(): len(nodes)})
    stranded = sum(job.reason == Reason.NODE_UNREACHABLE for job in records.live.values())
    yield _gauge("jobs_on_unreachable_nodes", "Jobs that wait for a node that does not answer.", [], {(): stranded})
    set_aside = sum(row.reason == Reason.INTERNAL_ERROR for row in plan.jobs.values())
    yield _gauge("jobs_set_aside", "Jobs that are left as they are after an internal error.", [], {(): set_aside})
    errors = sum(each.severity == "error" for each in plan.diagnostics)
    yield _gauge("spec_errors", "Errors in the specs.", [], {(): errors})


def _gauge(name: str, meaning: str, labels: Sequence[str], values: Mapping[Any, float]) -> GaugeMetricFamily:
    """A gauge with a sample for each of the `values`, whose keys are tuples of label values."""
    family = GaugeMetricFamily(f"reconciler_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, float(value))
    return family
