"""One cluster of several, with threads of its own, so that nobody waits for it when it is slow."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, TypeVar

from reconciler.cluster.execute.creates import IN_FLIGHT_FOR, placeholder
from reconciler.cluster.execute.executor import Applied, Cluster
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.plan import Start, Step
from reconciler.model.snapshot import Outage, Snapshot

T = TypeVar("T")

FRESH_FOR = 2.0
"""For how many seconds a look that came too late for its own pass may serve the next."""
BUSY_FOR = 30.0
"""After how many seconds a cluster that has not answered counts as unreachable, and no longer as slow."""


class Look(NamedTuple):
    snapshot: Snapshot
    commit: str | None
    """The status commit that the cluster remembers."""


class ClusterConnection:
    def __init__(self, connect: Callable[[], Cluster], wake: Callable[[], None], clock: Callable[[], int]) -> None:
        self._connect, self._wake, self._clock = connect, wake, clock
        self._cluster: Cluster | None = None
        self._lane, self._publisher = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self.looking: Future[tuple[Look | ReconcilerError, float]] | None = None
        self.applying: Future[Applied] | None = None
        self.publishing: Future[bool] | None = None
        self._asked = 0.0
        self._slow = False
        self._failure = ""
        self._awaited: object = None
        self._closed = False
        self._lock = threading.Lock()
        self.commit: str | None = None
        self.last: Snapshot | None = None
        """As last seen, with the starts sent since. None until this process has seen it."""

    @property
    def cluster(self) -> Cluster:
        if self._cluster:
            return self._cluster
        cluster = self._connect()
        with self._lock:
            if not self._closed:
                self._cluster = cluster
                return cluster
        # Otherwise its lease would be renewed for ever.
        cluster.close()
        raise Unreachable("it was given up while it was being connected to")

    def look(self) -> Look:
        snapshot = self.cluster.snapshot()
        # Read after the snapshot: a workload that was released before it implies a checkpoint that says so.
        return Look(snapshot, self.cluster.checkpoint().commit)

    def begin_look(self) -> "Future[tuple[Look | ReconcilerError, float]] | None":
        """The look to wait for. A cluster that was slow the last time is not waited for again."""
        if self.looking is None or (self.looking.done() and self._is_outdated(*self.looking.result())):
            self._asked = time.monotonic()
            self.looking = self._lane.submit(self._timed_look)
        return None if self._slow or (self.applying and not self.applying.done()) else self.looking

    def end_look(self) -> Look | Outage:
        future, seen = self.looking, self.last is not None
        assert future is not None
        if not future.done():
            self._slow = True
            self._wake_after(future)
            # One that failed stays failed until it answers, or the records would change with every try.
            busy = not self._failure and time.monotonic() - self._asked < BUSY_FOR
            return Outage(self._failure or "it has not answered yet", seen, busy)
        look, answered = future.result()
        # Also after a failure: two clusters that fail at once and are not waited for would wake passes in turn.
        self.looking, self._slow = None, answered - self._asked > FRESH_FOR / 4
        if isinstance(look, ReconcilerError):
            self._failure = str(look)
            return Outage(self._failure, seen)
        self.commit, self.last, self._failure = look.commit, look.snapshot, ""
        return look

    def begin_apply(self, steps: Sequence[Step]) -> "Future[Applied] | None":
        """The writes to wait for. Until the next look, the starts among them stand in the last snapshot."""
        assert self.last is not None
        sent = {step.stamp.id: placeholder(step, self._clock()) for step in steps if isinstance(step, Start)}
        self.last = replace(self.last, workloads={**self.last.workloads, **sent})
        self.applying = self._lane.submit(self.cluster.apply, steps)
        return None if self._slow else self.applying

    def end_apply(self) -> Applied | None:
        """What the last writes came to, once."""
        if self.applying is None or not self.applying.done():
            return None
        future, self.applying = self.applying, None
        return future.result()

    def begin_publish(self, work: Callable[[], bool]) -> "Future[bool] | None":
        """Called by another thread than the rest."""
        with self._lock:
            if self._closed or (self.publishing and not self.publishing.done()):
                return None
            self.publishing = self._publisher.submit(work)
            return self.publishing

    def expire(self) -> None:
        self.looking = None
        if self._cluster:
            self._cluster.expire()

    def is_idle(self) -> bool:
        """Whether it can be replaced without forgetting a write that may yet commit."""
        return (self.applying is None or self.applying.done()) and (not self._cluster or self._cluster.is_settled())

    def unconfirmed_creates(self, *, leaving: bool = False) -> dict[str, int]:
        """Until when a lost create of each job may land. Once it is `leaving`, no answer still to come is heard."""
        unconfirmed_creates = self._cluster.unconfirmed_creates() if self._cluster else {}
        if leaving and self.last and not self.is_idle():
            sent = (job_id for job_id, workload in self.last.workloads.items() if not workload.ref.uid)
            unconfirmed_creates |= dict.fromkeys(sent, self._clock() + IN_FLIGHT_FOR)
        return unconfirmed_creates

    def begin_close(self) -> "Future[None] | None":
        """Giving up a lease takes requests, which a cluster that hangs does not answer."""
        with self._lock:
            self._closed = True
        closer = ThreadPoolExecutor(1)
        closing = closer.submit(self._cluster.close) if self._cluster else None
        closer.shutdown(wait=False)
        self._lane.shutdown(wait=False, cancel_futures=True)
        self._publisher.shutdown(wait=False)
        return closing

    def _timed_look(self) -> tuple[Look | ReconcilerError, float]:
        try:
            return self.look(), time.monotonic()
        except ReconcilerError as error:
            return error, time.monotonic()
        finally:
            if self._closed and self._cluster:
                # The look may have opened watches since.
                self._cluster.close()

    def _is_outdated(self, answer: Look | ReconcilerError, at: float) -> bool:
        return isinstance(answer, Look) and time.monotonic() - at > FRESH_FOR

    def _wake_after(self, future: "Future[T]") -> None:
        if self._awaited is not future:
            self._awaited = future
            future.add_done_callback(lambda _: self._wake())
