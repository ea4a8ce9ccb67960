"""Reads the end of each log of one pod that has ended, or is about to.

A kubelet drops a deleted pod's logs as soon as its containers have ended. So a container that still runs is followed:
the open stream brings what it prints after SIGTERM, however soon it exits.
"""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace

from reconciler.cluster.api import LogApi, Rejected
from reconciler.cluster.logs.containers import Container, containers_of, has_ended
from reconciler.cluster.logs.kept import MAX_POD_BYTES, KeptContainer, KeptLog
from reconciler.cluster.logs.tails import Tail
from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.jobs import namespace_of
from reconciler.model.objects import POD, Ref

_STOP_EXPECTED_WITHIN = 120
"""For how many seconds a pod is followed for a stop that has yet to reach it. The stop may have failed."""
_REOPEN_AFTER = 0.5
_POLL_EVERY = 2.0
"""The seconds between reads of a container that runs, while no stream is free for it."""
_CHECK_EVERY = 30.0
_MAX_FAILURES = 6
"""After this many failed visits in a row, which take half a minute, what has been read is all there will be."""


class _ContainerLog:
    """What has been read of one container."""

    def __init__(self, container: Container, size: int) -> None:
        self.container = container
        self.earlier, self.current = Tail(size), Tail(size)
        """What earlier requests have brought, and what the last one has."""
        self.was_read = False
        self.is_streaming = False
        self.reaches_end = False
        """Whether the last request that was answered went on until the container had ended."""
        self.is_final = False
        """Whether it was read after its pod had ended, so that nothing more can come."""

    def tail(self) -> Tail:
        return self.earlier.joined(self.current)


class Capture:
    """The reading of one pod's logs. The keeper calls `visit` whenever it is `due`, until it `is_done`."""

    def __init__(self, log: KeptLog, size: int, node: str, rank: int) -> None:
        """`size` is the most bytes for each container, and `rank` the pod's place among those of its job."""
        self.log, self.node, self.rank, self._size = log, node, rank, size
        self.due = 0.0
        """When to visit next, on the monotonic clock."""
        self.visits = 0
        self.failures = 0
        """How many visits in a row have failed."""
        self.is_visiting = False
        self.is_urgent = False
        """Whether the pod is about to be deleted, or has been."""
        self.is_awaited = False
        """Whether a pass has waited for its first visit."""
        self.is_spared = False
        """Whether the pod runs on, as the stop that was expected never came. Nothing is kept of it then."""
        self.visited = threading.Event()
        """Set once each log has been read or is being followed, as far as it can be."""
        self._expected_until, self._is_over, self._is_closed = 0.0, False, False
        self._containers: dict[str, _ContainerLog] = {}

    def expect_stop(self) -> None:
        self.is_urgent, self._expected_until = True, time.monotonic() + _STOP_EXPECTED_WITHIN

    def is_done(self) -> bool:
        if self.is_visiting:
            return False
        return self.is_spared or (self._is_over and not any(each.is_streaming for each in self._containers.values()))

    def is_due(self, now: float) -> bool:
        return self.due <= now and not (self.is_visiting or self._is_over)

    def has_read(self) -> bool:
        return any(each.was_read for each in list(self._containers.values()))

    def give_up(self) -> None:
        self._is_over = True

    def close(self) -> None:
        """Has each stream end with its next piece, or its next silence."""
        self._is_closed = True

    def visit(self, api: LogApi, streams: threading.Semaphore, wake: Callable[[], None]) -> None:
        """Reads each container that has ended, and follows each that runs if one of the `streams` is free.

        It raises the first failure, once it has tried every container. `wake` is called when a stream has ended.
        """
        self.due = time.monotonic() + _CHECK_EVERY
        try:
            self._visit(api, streams, wake)
            self.failures = 0
        except ReconcilerError:
            self.due = time.monotonic() + 2**self.failures
            self.failures += 1
            self._is_over = self.failures >= _MAX_FAILURES
            raise

    def result(self) -> tuple[KeptLog, dict[str, bytes]] | None:
        """Returns the log with its text by container, or None if nothing could be read."""
        if self.is_spared or not self.has_read():
            return None
        is_interim = not self.is_done()
        containers, texts = [], {}
        for each in list(self._containers.values()):
            name, tail = each.container.writer.container, each.tail()
            texts[name] = b"\n".join(tail.lines())
            is_whole = each.is_final or (each.reaches_end and not is_interim)
            containers.append(
                KeptContainer(name, each.container.is_init, each.container.restarts, tail.is_cut, not is_whole)
            )
        return replace(self.log, containers=tuple(containers), is_interim=is_interim), texts

    def _visit(self, api: LogApi, streams: threading.Semaphore, wake: Callable[[], None]) -> None:
        # Logs are asked for by name, which a later attempt may have given to another pod.
        pod = api.get(Ref(POD, namespace_of(self.log.job), self.log.pod))
        if pod is None or pod["metadata"]["uid"] != self.log.uid:
            self._is_over = True
            return
        if not (has_ended(pod) or "deletionTimestamp" in pod["metadata"] or time.monotonic() < self._expected_until):
            self.is_spared = True
            return
        containers, failures = list(containers_of(pod)), []
        size = min(self._size, MAX_POD_BYTES // len(containers))
        for container in (each for each in containers if not each.waiting):
            log = self._containers.setdefault(container.writer.container, _ContainerLog(container, size))
            if log.is_streaming or log.is_final:
                continue
            log.container = container
            try:
                self._read(api, log, streams, wake)
                log.is_final = has_ended(pod)
            except (Rejected, Unreachable) as error:
                # It is usual for a log to be dropped once its stream has ended.
                log.is_final = isinstance(error, Rejected) and log.reaches_end and has_ended(pod)
                if not log.is_final:
                    failures.append(error)
        if failures:
            raise failures[0]
        self._is_over = has_ended(pod) and all(each.is_final for each in self._containers.values())

    def _read(self, api: LogApi, log: _ContainerLog, streams: threading.Semaphore, wake: Callable[[], None]) -> None:
        """Sends one request for what is new in a log. If that follows the log, a thread of its own reads the answer."""
        container, tail = log.container, log.tail()
        log.earlier, log.current = tail, Tail(tail.size)
        follows = not container.ended and streams.acquire(blocking=False)
        name, since = container.writer.container, tail.last_time()
        pieces = api.log(container.pod, name, follow=follows, tail=tail.max_lines, since=since)
        if not follows:
            self._take(log, pieces, reaches_end=container.ended)
            if not container.ended:
                self.due = min(self.due, time.monotonic() + _POLL_EVERY)
            return
        try:
            # The first piece is empty, and says that the kubelet has the log open.
            next(pieces)
        except BaseException:
            streams.release()
            raise
        log.is_streaming = True
        threading.Thread(target=self._follow, args=(log, pieces, streams, wake), name="logs", daemon=True).start()

    def _follow(
        self,
        log: _ContainerLog,
        pieces: Generator[bytes, None, None],
        streams: threading.Semaphore,
        wake: Callable[[], None],
    ) -> None:
        """Reads a stream to its end. One that breaks or falls silent is opened again by the next visit."""
        opened = time.monotonic()
        try:
            self._take(log, pieces, reaches_end=True)
        except ReconcilerError:
            pass
        except Exception as error:
            contain(error, f"the log of {self.log.job}")
        finally:
            log.is_streaming = False
            self.due = opened + _REOPEN_AFTER
            streams.release()
            wake()

    def _take(self, log: _ContainerLog, pieces: Generator[bytes, None, None], *, reaches_end: bool) -> None:
        """Reads one answer. Raises Rejected if that is the kubelet's word that it has no such log."""
        with closing(pieces):
            try:
                for piece in pieces:
                    log.current.add(piece)
                    if self._is_closed:
                        return
                    log.was_read = log.was_read or piece[:1].isdigit()
            except Unreachable:
                log.reaches_end = log.reaches_end and not log.current.lines()
                raise
        if log.current.is_complaint():
            raise Rejected(404, "the node no longer has the log")
        log.was_read, log.reaches_end = True, reaches_end
