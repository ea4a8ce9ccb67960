"""Kubernetes Events on workloads, for `kubectl describe`. The records are the truth, so an Event may be late or lost.

A pass only adds Events to a backlog. Another thread sends them slowly, so that a burst of starts costs the API server
one write for each job at first, and not two.
"""

from collections import deque
from typing import NamedTuple

from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import EVENT, Manifest, object_reference
from reconciler.model.phases import Cause
from reconciler.model.snapshot import Workload
from reconciler.model.times import Instant, format_instant
from reconciler.model.transitions import Change
from reconciler.service.reconciler import Reconciler
from reconciler.service.subscribers.metrics import Metrics
from reconciler.service.subscribers.report import PassReport

BACKLOG = 1000
PER_SECOND = 5
_ADMITTED = "Admitted"
_NORMAL_REASONS = (_ADMITTED, Cause.STOPPED, Cause.PAUSED, Cause.REMOVED, Cause.REPLACED, Cause.SESSION_ENDED)
"""The reasons that a user has asked for. An Event with any other is a Warning."""


class _Event(NamedTuple):
    workload: Workload
    reason: str
    message: str
    at: Instant


class Events:
    """Gives a workload one Event when this process has started it, and one when this process has stopped it."""

    def __init__(self, reconciler: Reconciler, metrics: Metrics, *, enabled: bool) -> None:
        """A simulated cluster has nobody to read Events, so there they are not `enabled`."""
        self._fleet, self._clock, self._enabled = reconciler.fleet, reconciler.clock, enabled
        self._backlog: deque[_Event] = deque()
        self._results = metrics.events
        metrics.deferred_events.set_function(lambda: len(self._backlog))

    def on_pass(self, report: PassReport) -> None:
        if not self._enabled:
            return
        for change, record, attempt, reason, message in report.own_transitions:
            workload = report.result.snapshot.workloads.get(record.id)
            if workload is None or attempt is None or workload.ref.uid != attempt.uid:
                self._results.labels("dropped").inc()
            elif change is Change.ATTEMPT_STARTED:
                admitted = f"Admitted by queue {attempt.queue}: run {attempt.run}, attempt {attempt.number}"
                self._add(_Event(workload, _ADMITTED, admitted, attempt.start))
            else:
                self._add(_Event(workload, reason, message, self._clock()))
        for stop in report.other_stops:
            self._add(_Event(stop.workload, stop.mark.reason, stop.mark.message, self._clock()))

    def send(self) -> float:
        """Send the oldest Event of the backlog, with no retry. Returns the seconds until the next one may go."""
        if not self._backlog:
            return 1
        event = self._backlog.popleft()
        cluster = self._fleet.clusters().get(event.workload.cluster)
        if cluster is None:
            self._results.labels("dropped").inc()
            return 0
        try:
            cluster.api.create(EVENT, _manifest(event))
            self._results.labels("sent").inc()
        except ReconcilerError:
            self._results.labels("failed").inc()
        return 1 / PER_SECOND

    def _add(self, event: _Event) -> None:
        if len(self._backlog) < BACKLOG:
            self._backlog.append(event)
        else:
            self._results.labels("dropped").inc()


def _manifest(event: _Event) -> Manifest:
    about, at = event.workload.ref, format_instant(event.at)
    return {
        "apiVersion": EVENT.api_version,
        "kind": EVENT.kind,
        "metadata": {"namespace": about.namespace, "generateName": f"{about.name}-"},
        "involvedObject": object_reference(about) | {"namespace": about.namespace},
        "type": "Normal" if event.reason in _NORMAL_REASONS else "Warning",
        "reason": event.reason,
        "message": event.message,
        "source": {"component": "reconciler"},
        "firstTimestamp": at,
        "lastTimestamp": at,
        "count": 1,
    }
