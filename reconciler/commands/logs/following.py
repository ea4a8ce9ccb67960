"""`logs --follow`: a thread for each container, feeding one bounded queue, until the job has ended.

Proxies and the kubelet drop streams that are quiet or old. Each is opened again from the last line that was shown.
"""

import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from queue import Empty, Queue

from reconciler.cluster.api import Rejected
from reconciler.cluster.logs import Container, Found, read
from reconciler.commands.logs.reading import Logs
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.views.logs import Line

log = logging.getLogger(__name__)

POLL_SECONDS = 2.0
_BUFFERED_LINES = 1000
_FAILED_LOOKS = 15


@dataclass
class _Stream:
    container: Container
    """As it was when the stream was last opened."""
    is_open: bool = False
    failure: ReconcilerError | None = None
    time: str = ""
    shown: int = 0
    """How many lines of that time have been shown."""
    repeats: int = 0
    """How many of those are still to come again."""

    def is_new(self, line: Line) -> bool:
        if line.time > self.time:
            self.time, self.shown, self.repeats = line.time, 0, 0
        elif line.time and self.repeats:
            self.repeats -= line.time == self.time
            return False
        self.shown += line.time == self.time
        return True

    def has_more(self, now: Container) -> bool:
        return bool(self.failure) or not self.container.ended or now != self.container


class Follower:
    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        self._streams: dict[tuple[str, str], _Stream] = {}
        self._queue: Queue[tuple[_Stream, Line | ReconcilerError | None]] = Queue(_BUFFERED_LINES)

    def lines(self, tail: int | None) -> Iterator[Line]:
        found = self._logs.found
        if tail is not None:
            for container in filter(self._logs.has_log, found.containers):
                # Even for a tail of none, the last line tells where to go on from.
                last = self._catch_up(self._stream(container), container, max(tail, 1))
                yield from (line for line in last if tail)
        while not found.over:
            for container in filter(self._logs.has_log, found.containers):
                self._open(container)
            deadline = time.monotonic() + POLL_SECONDS
            while (left := deadline - time.monotonic()) > 0:
                yield from self._take(left)
            found = self._look_again()
        yield from self._finish(found)

    def _finish(self, found: Found) -> Iterator[Line]:
        """A stream whose pod is gone is the only copy of its last lines, so it is read to its end."""
        present = {_key(container) for container in found.containers}
        gone = [stream for key, stream in self._streams.items() if key not in present]
        while any(stream.is_open for stream in gone):
            yield from self._take(POLL_SECONDS)
        for container in filter(self._logs.has_log, found.containers):
            stream = self._stream(container)
            yield from self._catch_up(stream, container, None)
            if stream.failure:
                self._logs.fail(container, stream.failure)

    def _stream(self, container: Container) -> _Stream:
        return self._streams.setdefault(_key(container), _Stream(container._replace(ended=False)))

    def _catch_up(self, stream: _Stream, container: Container, tail: int | None) -> Iterator[Line]:
        stream.repeats, stream.failure = stream.shown, None
        try:
            yield from filter(stream.is_new, read(self._logs.api, container, tail=tail, since=stream.time))
        except (Rejected, Unreachable) as error:
            stream.failure = error

    def _open(self, container: Container) -> None:
        stream = self._stream(container)
        if not stream.is_open and stream.has_more(container):
            stream.container, stream.is_open, stream.repeats = container, True, stream.shown
            threading.Thread(target=self._feed, args=(stream, stream.time), daemon=True).start()

    def _feed(self, stream: _Stream, since: str) -> None:
        failure = None
        try:
            for line in read(self._logs.api, stream.container, follow=True, since=since):
                self._queue.put((stream, line))
        except (Rejected, Unreachable) as error:
            failure = error
        finally:
            self._queue.put((stream, failure))

    def _take(self, seconds: float) -> Iterator[Line]:
        try:
            stream, item = self._queue.get(timeout=seconds)
        except Empty:
            return
        if isinstance(item, Line):
            if stream.is_new(item):
                yield item
            return
        if isinstance(item, Rejected) and item.status == 403:
            raise ReconcilerError(f"cannot read the log of {stream.container.pod.name}: {item}")
        if item and not stream.failure:
            log.info("The log of %s broke off, and is tried again: %s", stream.container.pod.name, item)
        stream.is_open, stream.failure = False, item

    def _look_again(self) -> Found:
        for _ in range(_FAILED_LOOKS):
            try:
                return self._logs.look_again()
            except Unreachable:
                time.sleep(POLL_SECONDS)
        return self._logs.look_again()


def _key(container: Container) -> tuple[str, str]:
    return container.pod.uid, container.writer.container
