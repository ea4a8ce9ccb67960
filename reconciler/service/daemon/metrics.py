"""Prometheus metrics. A pass hands over its frozen plan, and whatever needs a walk over the jobs waits for a scrape.

Labels name queues, resources, reasons and clusters, and never a job, so the series do not grow with the backlog.
"""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from reconciler.cluster.execute.executor import Outdated
from reconciler.cluster.execute.retries import Deferred
from reconciler.model.phases import Action, Cause
from reconciler.model.plan import Evict, Plan, Start
from reconciler.model.records import Records
from reconciler.model.snapshot import OFFLINE, Snapshot
from reconciler.service.daemon.workers import Workers
from reconciler.service.reconciler import Pass

Labels = TypeVar("Labels", bound=tuple[str, ...])

_UNNAMED = "default"
_PASS_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_WAIT_BUCKETS = (10, 60, 600, 3600, 4 * 3600, 86400, 7 * 86400)
_AGES = {
    "fetch": "Since the specs were last fetched.",
    "push": "Since the status branch was last brought, or found to be, up to date.",
    "snapshot": "Since a pass last observed the clusters.",
}


class Metrics:
    def __init__(self, workers: Workers, clock: Callable[[], float] = time.time) -> None:
        self._workers, self._clock = workers, clock
        self._registry = registry = CollectorRegistry()
        self._last = Plan(), Records()
        self._reachable: Mapping[str, bool] = {}
        self._succeeded = dict.fromkeys(_AGES, clock())
        self._leads = False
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

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def lead(self, leads: bool) -> None:
        """A standby says nothing of queues and clusters, so that sums over the replicas hold."""
        if leads != self._leads:
            self._last, self._reachable = (Plan(), Records()), {}
            self.succeeded("push")
            self.succeeded("snapshot")
        self._leads = leads

    def succeeded(self, what: Literal["fetch", "push", "snapshot"]) -> None:
        self._succeeded[what] = self._clock()

    def unseen(self) -> None:
        """The only cluster did not answer, which fails the whole pass."""
        self._reachable = {_UNNAMED: False}

    def passed(self, done: Pass, records: Records, snapshot: Snapshot, seconds: float) -> None:
        names = {row.queue.name for row in done.plan.queues}
        gone = {row.queue.name for row in self._last[0].queues} - names
        self._last = done.plan, records
        outages = {key: each.busy for key, each in snapshot.outages.items() if each.why != OFFLINE}
        self._reachable = {key or _UNNAMED: True for key in snapshot.identities} | outages
        self.succeeded("snapshot")
        self._passes.observe(seconds)
        self._failed.inc(sum(not isinstance(error, Outdated | Deferred) for error in done.applied.failures.values()))
        for name in names:
            # A counter that first appears at 1 shows no increase.
            self._evictions.labels(name)
        for step in done.applied.done:
            if isinstance(step, Start) and step.stamp.attempt == 1:
                self._waits.labels(step.stamp.queue).observe(max(0, self._clock() - step.stamp.first_seen))
            for stop in step.stops if isinstance(step, Evict) else ():
                self._evictions.labels(stop.workload.stamp.queue).inc(stop.mark.reason == Cause.EVICTED)
        for name in gone:
            self._waits.remove(name)
            self._evictions.remove(name)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _gauge("leader", "1 in the process that makes the passes.", [], {(): self._leads})
        failing = {(name,): bool(error) for name, error in self._workers.errors.copy().items()}
        yield _gauge("work_failing", "1 while the last round of a work has failed.", ["work"], failing)
        reachable = {(key,): answered for key, answered in self._reachable.items()}
        yield _gauge("cluster_reachable", "1 if it answered for the last pass.", ["cluster"], reachable)
        for what, meaning in _AGES.items():
            age = self._clock() - self._succeeded[what]
            yield _gauge(f"{what}_age_seconds", meaning, [], {(): age} if self._leads or what == "fetch" else {})
        yield from _of_plan(*self._last, self._clock())


def _of_plan(plan: Plan, records: Records, now: float) -> Iterator[GaugeMetricFamily]:
    for field, amounts in (
        ("used", {row.queue.name: row.used for row in plan.queues}),
        ("min", {row.queue.name: row.queue.min for row in plan.queues}),
        ("max", {row.queue.name: row.queue.max for row in plan.queues}),
    ):
        values = {(name, key): amount / 1000 for name, each in amounts.items() for key, amount in each.items()}
        yield _gauge(f"queue_{field}", "In cores, bytes or devices.", ["queue", "resource"], values)
    longest = {(row.queue.name,): 0.0 for row in plan.queues}
    waiting: Tally[tuple[str, str]] = Tally()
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
    errors = sum(each.severity == "error" for each in plan.diagnostics)
    yield _gauge("spec_errors", "Errors in the specs.", [], {(): errors})


def _gauge(name: str, meaning: str, labels: Sequence[str], values: Mapping[Labels, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"reconciler_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, float(value))
    return family
