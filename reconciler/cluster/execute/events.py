"""Kubernetes Events on workloads, for `kubectl describe`. The records are the truth, so an Event may be late or lost.

A pass only notes them. They are sent later and slowly, so that a burst of starts costs one write for each job.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from reconciler.cluster.execute.executor import Cluster
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import EVENT, Manifest, Ref
from reconciler.model.phases import Cause
from reconciler.model.plan import Evict, Start, Step, Stop
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Stamp
from reconciler.model.times import Instant, format_instant

BACKLOG = 1000
PER_SECOND = 5
_ASKED_FOR = (Cause.STOPPED, Cause.REMOVED, Cause.REPLACED)


class _Event(NamedTuple):
    cluster: str
    about: Ref
    type: str
    reason: str
    message: str
    at: Instant


class Events:
    def __init__(self, count: Callable[[str], None]) -> None:
        """`count` is told the fate of each: sent, failed or dropped."""
        self._count = count
        self._backlog: deque[_Event] = deque()
        self._started: list[tuple[Stamp, Instant]] = []
        """An Event names its object's UID, which only the next snapshot has."""
        self._clusters: Mapping[str, Cluster] = {}

    def __len__(self) -> int:
        return len(self._backlog)

    def note(
        self, done: Sequence[Step], workloads: Mapping[str, Workload], clusters: Mapping[str, Cluster], now: Instant
    ) -> None:
        """`workloads` are those that the steps were decided from."""
        self._clusters = clusters
        for stamp, at in self._started:
            found = workloads.get(stamp.id)
            if found and found.ref.uid and (found.stamp.run, found.stamp.attempt) == (stamp.run, stamp.attempt):
                message = f"Admitted by queue {stamp.queue}: run {stamp.run}, attempt {stamp.attempt}"
                self._add(_Event(found.cluster, found.ref, "Normal", "Admitted", message, at))
            else:
                self._count("dropped")
        self._started = [(step.stamp, now) for step in done if isinstance(step, Start)]
        for step in done:
            for stop in step.stops if isinstance(step, Evict) else [step]:
                if isinstance(stop, Stop) and stop.workload.mark is None:
                    workload, mark = stop.workload, stop.mark
                    severity = "Normal" if mark.reason in _ASKED_FOR else "Warning"
                    self._add(_Event(workload.cluster, workload.ref, severity, mark.reason, mark.message, now))

    def send(self) -> float:
        """Send the oldest, once. Returns the seconds until the next may go."""
        if not self._backlog:
            return 1
        event = self._backlog.popleft()
        if (cluster := self._clusters.get(event.cluster)) is None:
            self._count("dropped")
            return 0
        try:
            cluster.api.create(EVENT, _manifest(event))
        except ReconcilerError:
            self._count("failed")
        else:
            self._count("sent")
        return 1 / PER_SECOND

    def _add(self, event: _Event) -> None:
        if len(self._backlog) < BACKLOG:
            self._backlog.append(event)
        else:
            self._count("dropped")


def _manifest(event: _Event) -> Manifest:
    about, at = event.about, format_instant(event.at)
    return {
        "apiVersion": EVENT.api_version,
        "kind": EVENT.kind,
        "metadata": {"namespace": about.namespace, "generateName": f"{about.name}-"},
        "involvedObject": {
            "apiVersion": about.kind.api_version,
            "kind": about.kind.kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": about.uid,
        },
        "type": event.type,
        "reason": event.reason,
        "message": event.message,
        "source": {"component": "reconciler"},
        "firstTimestamp": at,
        "lastTimestamp": at,
        "count": 1,
    }
