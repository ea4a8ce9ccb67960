"""Keeps the ends of jobs' logs in each cluster that a pass acts on. The work itself is in `cluster/logs`."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from reconciler.cluster.api import LogApi
from reconciler.cluster.execute.executor import ClusterExecutor
from reconciler.cluster.logs.keeper import LogKeeper
from reconciler.model.containment import contain
from reconciler.model.plan import CleanUp, Evict, Halt, Start, Step, Stop
from reconciler.model.records import Records
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.model.stamps import Mark

PATIENCE = 2.0
"""The most seconds that a pass waits for logs before it has pods deleted, however many pods and clusters there are."""
_LAST_READS, _LAST_WRITES = 5.0, 3.0
"""The most seconds that a process which ends gives to the logs that are being read, and then to writing them."""


class KeptLogs:
    """One process's log keepers: one for each connection to a cluster."""

    def __init__(self, owner: str, clock: Callable[[], int]) -> None:
        self._owner, self._clock = owner, clock
        self._keepers: dict[str, tuple[ClusterExecutor, LogKeeper]] = {}

    def observe(
        self, snapshot: Snapshot, clusters: Mapping[str, ClusterExecutor], specs: Specs, records: Records
    ) -> Snapshot:
        """Tell the keepers what the clusters hold, and return the snapshot with the rights that they lack.

        `clusters` are those that answered. The keeper of one that did not goes on with what it has begun.
        """
        keep, new = _keep_by_queue(specs, records), []
        for key, (executor, keeper) in list(self._keepers.items()):
            if clusters.get(key) is not executor and (key in clusters or key not in snapshot.outages):
                keeper.close()
                del self._keepers[key]
        for key in clusters.keys() - self._keepers.keys():
            # Only real clusters get here, and those have logs.
            api, cache = cast(LogApi, clusters[key].api), clusters[key].cache
            self._keepers[key] = clusters[key], LogKeeper(api, cache, self._owner, self._clock, keep)
            new.append(self._keepers[key][1].store.has_tried)
        # The first plan can then warn of a missing right, as every later one does.
        _wait_for_all(new)
        for key in clusters:
            try:
                self._keepers[key][1].track(keep, specs.matrices)
            except Exception as error:
                contain(error, "the keeping of logs")
        off = [replace(each, cluster=key) for key in sorted(clusters) for each in self._keepers[key][1].disabled()]
        return replace(snapshot, disabled=(*snapshot.disabled, *off)) if off else snapshot

    def before(self, steps: Sequence[Step]) -> None:
        """Have the pods read or followed that the steps will remove, and wait a moment for that."""
        waits: list[threading.Event] = []
        for cluster, job_id, mark in _losing_pods(steps):
            if cluster in self._keepers:
                waits += self._keepers[cluster][1].before_deletion(job_id, mark)
        _wait_for_all(waits)

    def close(self) -> None:
        """Finish what can be finished in a few seconds, and store what has been read of the rest."""
        keepers = [keeper for _, keeper in self._keepers.values()]
        _wait_until_idle(keepers, _LAST_READS)
        for keeper in keepers:
            keeper.stop_reading()
        _wait_until_idle(keepers, _LAST_WRITES)
        for keeper in keepers:
            keeper.close()
        self._keepers = {}


def _keep_by_queue(specs: Specs, records: Records) -> dict[str, int]:
    """Each queue's `keepLogs`, also under its former names. A queue with an error counts as it was last recorded."""
    queues = {name: record.spec for name, record in records.queues.items()} | dict(specs.queues)
    keep = {name: queue.keep_logs for name, queue in queues.items()}
    return {former: keep[name] for former, name in records.renames().items()} | keep


def _losing_pods(steps: Iterable[Step]) -> Iterator[tuple[str, str, Mark | None]]:
    """The cluster's key and the id of each job whose pods the steps stop or delete, and why they stop them."""
    for step in steps:
        match step:
            case Evict():
                yield from _losing_pods(step.stops)
            case Stop(workload, mark):
                yield workload.cluster, workload.stamp.id, mark
            case Halt(workload) | CleanUp(workload):
                yield workload.cluster, workload.stamp.id, None
            case Start() if step.replaces:
                yield step.cluster, step.stamp.id, None


def _wait_for_all(events: Iterable[threading.Event]) -> None:
    deadline = time.monotonic() + PATIENCE
    for event in events:
        event.wait(max(0.0, deadline - time.monotonic()))


def _wait_until_idle(keepers: Sequence[LogKeeper], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(keeper.is_busy() for keeper in keepers) and time.monotonic() < deadline:
        time.sleep(0.02)
