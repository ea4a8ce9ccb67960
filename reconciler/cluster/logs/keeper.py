"""Decides which pods' logs are read in one cluster, and paces that reading.

A pod is read when the watch shows that it has ended or was deleted, and just before the reconciler itself has it
deleted. All reading is on other threads, so a node that hangs holds up no pass.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from reconciler.cluster.api import LogApi
from reconciler.cluster.logs.capture import Capture
from reconciler.cluster.logs.kept import KEPT_LOG, KeptLog, packed
from reconciler.cluster.logs.store import LogStore, lacks_a_right
from reconciler.cluster.observe.cache import ClusterCache
from reconciler.cluster.observe.pods.pod_views import PodView
from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError
from reconciler.model.features import LOGS_NOT_KEPT, DisabledFeature, missing_rule
from reconciler.model.objects import Kind
from reconciler.model.phases import ASKS_TO_RESUME, Phase
from reconciler.model.queues import Queue
from reconciler.model.snapshot import Pod, Workload
from reconciler.model.stamps import Mark

MAX_STREAMS = 256
"""How many containers are followed at once. Any others are read every few seconds instead."""
MOST_BYTES, LEAST_BYTES = 128 * 1024, 4 * 1024
"""The bounds of what is kept of one container."""
_SHARED_BYTES = 4 * 2**20
"""What the pods of one attempt, or of all the trials of a matrix, share among them within those bounds."""
_TICK, _VISITS_PER_TICK = 0.05, 4
_VISITS_AT_ONCE, _VISITS_PER_NODE = 64, 8
_TAKEN_FROM_BACKLOG = 256
_REMEMBERED_PODS = 200_000
_DEFAULT_KEEP = Queue("", "").keep_logs
_POD_LOGS = Kind("v1", "Pod", "pods/log")


class _Owner(NamedTuple):
    """The workload that a pod belongs to, and the pod's part in it."""

    workload: Workload
    rank: int
    size: int
    """The most bytes that are kept of each of its containers."""


class LogKeeper:
    """Keeps the logs of one installation's pods in one cluster."""

    def __init__(
        self, api: LogApi, cache: ClusterCache, owner: str, clock: Callable[[], int], keep: Mapping[str, int]
    ) -> None:
        """`keep` is each queue's `keepLogs`, by name."""
        self._api, self._cache, self._owner, self._clock, self._keep = api, cache, owner, clock, keep
        self.store = LogStore(api, owner, clock, keep)
        self._workloads: dict[str, Workload] = {}
        """The workloads as `track` last saw them, by job id."""
        self._owners: dict[tuple[str, str], _Owner] = {}
        """The owner of each of their pods, by namespace and name."""
        self._captures: dict[str, Capture] = {}
        """The pods that are being read, by UID."""
        self._backlog: dict[str, Capture] = {}
        """Those that have ended and are in no danger, and so wait their turn. A first start may find thousands."""
        self._finished: dict[str, None] = {}
        """The UIDs of the last pods that have been read."""
        self._may_read = True
        self._streams, self._lock = threading.Semaphore(MAX_STREAMS), threading.Lock()
        self._wake, self._closed = threading.Event(), threading.Event()
        cache.on_pod_ending = self._on_pod_ending
        threading.Thread(target=self._run, name="log keeper", daemon=True).start()

    def track(self, keep: Mapping[str, int], matrices: Mapping[str, Sequence[str]]) -> None:
        """Takes in the workloads of the last snapshot, and has those of their pods read that have ended or are ending.

        `matrices` has the trials of each matrix.
        """
        workloads, known = dict(self._cache.last.workloads), self._workloads
        if keep != self._keep:
            self._keep, known = keep, {}
            self.store.set_keep(keep)
        if "list" in self.store.refused:
            # Every pod is looked at again once the right is there.
            workloads = {}
        for job_id, before in self._workloads.items():
            if workloads.get(job_id) is not before:
                remaining = {pod.name for pod in workloads[job_id].pods} if job_id in workloads else set()
                for name in {pod.name for pod in before.pods} - remaining:
                    self._owners.pop((before.ref.namespace, name), None)
        for job_id, workload in workloads.items():
            if known.get(job_id) is not workload:
                self._take_in(workload, trials=len(matrices.get(workload.stamp.parent, ())) or 1)
        self._workloads = workloads

    def before_deletion(self, job_id: str, mark: Mark | None) -> list[threading.Event]:
        """Has all of a job's pods read or followed, and returns what to wait for. No pod is waited for twice."""
        workload, waits = self._workloads.get(job_id), []
        if workload is None:
            return []
        for pod in workload.pods:
            view = self._cache.pod(workload.ref.namespace, pod.name)
            capture = self._capture(workload.ref.namespace, view, expects_stop=True) if view else None
            if capture and mark:
                capture.log = replace(capture.log, is_requeued=mark.phase is Phase.QUEUED)
            if capture and not (capture.is_awaited or pod.node_loss):
                capture.is_awaited = True
                waits.append(capture.visited)
        return waits

    def disabled(self) -> list[DisabledFeature]:
        """Returns why logs are not kept, if the credentials lack a right and some queue wants them."""
        if not any(self._keep.values()):
            return []
        causes = [] if self._may_read else [missing_rule(_POD_LOGS, "get")]
        verbs = ("list", "create", "delete")
        if refused := [verb for verb in verbs if verb in self.store.refused]:
            causes.append(missing_rule(KEPT_LOG, refused[0], *(verb for verb in verbs if verb != refused[0])))
        return [DisabledFeature(LOGS_NOT_KEPT, cause) for cause in causes]

    def is_busy(self) -> bool:
        """True if a log is being read or written. What has failed, and waits for another try, does not count."""
        with self._lock:
            captures = self._captures.values()
            is_reading = bool(self._backlog) or any(not each.failures or each.is_done() for each in captures)
        return (is_reading and self.store.is_listed) or self.store.is_busy()

    def stop_reading(self) -> None:
        """Hands the store what has been read of the pods that are still to end."""
        self._closed.set()
        self._wake.set()
        with self._lock:
            for capture in list(self._captures.values()):
                self._finish(capture)

    def close(self) -> None:
        self.store.close()
        self.stop_reading()

    def _take_in(self, workload: Workload, trials: int) -> None:
        namespace = workload.ref.namespace
        pods = max(len(workload.pods), workload.pods_to_start, 1)
        size = max(LEAST_BYTES, min(MOST_BYTES, _SHARED_BYTES // (pods * trials)))
        for rank, pod in enumerate(workload.pods):
            self._owners[namespace, pod.name] = _Owner(workload, rank, size)
            view = self._cache.pod(namespace, pod.name)
            if view and (view.deleted or not view.pod.live):
                self._capture(namespace, view)
            elif view and workload.deleted:
                self._capture(namespace, view, expects_stop=True)

    def _on_pod_ending(self, namespace: str, view: PodView) -> None:
        """Has a pod read at once. The watch calls this, since the next pass may come too late."""
        if capture := self._capture(namespace, view):
            capture.due = 0
            self._wake.set()

    def _capture(self, namespace: str, view: PodView, *, expects_stop: bool = False) -> Capture | None:
        """Returns the reading of a pod, which is begun if need be, or None if there is nothing of it to keep."""
        owner, pod = self._owners.get((namespace, view.pod.name)), view.pod
        if owner is None or not (pod.node and view.uid) or self.store.has(namespace, view.uid):
            return None
        stamp = owner.workload.stamp
        keep = self._keep.get(stamp.queue, _DEFAULT_KEEP)
        is_of_attempt = view.attempt in (None, (stamp.id, str(stamp.run), str(stamp.attempt)))
        if not (keep and is_of_attempt) or (pod.ended and pod.ended + keep <= self._clock()):
            return None
        with self._lock:
            if view.uid in self._finished or self._closed.is_set():
                return None
            capture = self._captures.get(view.uid) or self._backlog.pop(view.uid, None)
            if capture is None:
                about = (stamp.id, stamp.run, stamp.attempt, stamp.queue, pod.name, view.uid)
                log = KeptLog(*about, role=pod.role, parent=stamp.parent, ended=pod.ended or 0, keep=keep)
                log = replace(log, time_of=stamp.time_of, is_requeued=_is_requeued(owner.workload, pod))
                capture = Capture(log, owner.size, pod.node, owner.rank)
            if expects_stop or view.deleted:
                capture.expect_stop()
            is_begun = capture.is_urgent or view.uid in self._captures
            (self._captures if is_begun else self._backlog)[view.uid] = capture
        self._wake.set()
        return capture

    def _run(self) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            try:
                with self._lock:
                    pause = self._dispatch()
            except Exception as error:
                contain(error, "the keeping of logs")
                pause = None
            self._closed.wait(_TICK)
            self._wake.wait(pause)

    def _dispatch(self) -> float | None:
        """Finishes what is done, and begins a few visits. Returns the seconds until more may be due, if any may."""
        for capture in [each for each in self._captures.values() if each.is_done()]:
            self._finish(capture)
        # Until the store has been listed, a pod that has long ended may turn out to have been read already.
        while self._backlog and self.store.is_listed and len(self._captures) < _TAKEN_FROM_BACKLOG:
            uid, capture = self._backlog.popitem()
            if not self.store.has(capture.log.ref.namespace, uid):
                self._captures[uid] = capture
        now, captures = time.monotonic(), self._captures.values()
        due = [each for each in captures if each.is_due(now)]
        for capture in _next_visits(due, Counter(each.node for each in captures if each.is_visiting)):
            capture.is_visiting = True
            threading.Thread(target=self._visit, args=(capture,), name="logs", daemon=True).start()
        if not (captures or self._backlog):
            return None
        return 0 if due else 5 * _TICK

    def _visit(self, capture: Capture) -> None:
        try:
            capture.visit(self._api, self._streams, self._wake.set)
            self._may_read = self._may_read or capture.has_read()
        except ReconcilerError as error:
            self._may_read = self._may_read and not lacks_a_right(error)
        except Exception as error:
            contain(error, f"the log of {capture.log.job}")
            capture.give_up()
        finally:
            capture.visits += 1
            capture.is_visiting = False
            capture.visited.set()
            self._wake.set()

    def _finish(self, capture: Capture) -> None:
        """Forgets a capture, and has what it has read stored. The caller holds the lock."""
        uid, now = capture.log.uid, self._clock()
        del self._captures[uid]
        capture.close()
        capture.visited.set()
        if not capture.is_spared:
            self._finished[uid] = None
            if len(self._finished) > _REMEMBERED_PODS:
                del self._finished[next(iter(self._finished))]
        if result := capture.result():
            log, texts = result
            self.store.add(*packed(replace(log, ended=min(log.ended or now, now)), texts, self._owner, now))


def _is_requeued(workload: Workload, pod: Pod) -> bool:
    """True if another attempt is to follow that of a pod, as far as that can be told without the job's record."""
    stamp = workload.stamp
    if workload.mark:
        return workload.mark.phase is Phase.QUEUED
    resumes = stamp.total_time is not None and pod.exit_code == ASKS_TO_RESUME
    return resumes or (pod.phase == "Failed" and stamp.attempt <= stamp.retries)


def _next_visits(due: Iterable[Capture], busy: Counter[str]) -> list[Capture]:
    """Returns the few captures to visit now, given how many visits each node is `busy` with.

    The first pods of each job go before the later pods of any, so that a huge gang does not cost small jobs their logs.
    """
    chosen: list[Capture] = []
    for capture in sorted(due, key=lambda each: (not each.is_urgent, each.visits, each.rank)):
        if len(chosen) == _VISITS_PER_TICK or busy.total() >= _VISITS_AT_ONCE:
            break
        if busy[capture.node] < _VISITS_PER_NODE:
            busy[capture.node] += 1
            chosen.append(capture)
    return chosen
