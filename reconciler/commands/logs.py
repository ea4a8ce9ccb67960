"""`logs`: what a job's containers have printed.

Containers are read one after another, so that memory does not grow with the logs. With `--follow`, a thread for each
container feeds one bounded queue until the job has ended.
"""

import logging
import re
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from queue import Empty, Queue
from typing import NamedTuple

from reconciler.cluster.api import Rejected
from reconciler.cluster.kubernetes import connect
from reconciler.cluster.logs import Container, Found, LogApi, find, read
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError
from reconciler.model.times import format_duration
from reconciler.model.views import Line, Writer
from reconciler.workloads.live import instant

log = logging.getLogger(__name__)

_ID = re.compile(r"(?:([a-z0-9-]{1,63})/)?([a-z0-9](?:[a-z0-9.-]{0,61}[a-z0-9])?)")
_POLL_SECONDS = 2.0
_BUFFERED_LINES = 1000
_MAX_FAILED_POLLS = 15
_ROTATION_PERIOD = 10
"""How often the kubelet looks for logs to rotate, in seconds. A log that begins sooner than that is taken as whole."""


class Page(NamedTuple):
    """The part of each container's log that `--page` asks for. Pages are counted from 1."""

    number: int
    size: int
    from_end: bool


class Logs:
    """The logs of one job or matrix, or of one of its roles.

    `found` has the containers as they were at the start. `has_next_page`, `may_be_rotated` and `failures` are known
    once the lines have been read.
    """

    def __init__(self, api: LogApi, wanted: str, role: str | None) -> None:
        match = _ID.fullmatch(wanted)
        if not match:
            raise UsageError(f'"{wanted}" is not the id of a job. Give NAME or NAMESPACE/NAME.')
        self.api, self._role = api, role
        self.has_next_page = False
        self.may_be_rotated: list[Writer] = []
        """The containers whose log was read from its beginning, and began well after they had started."""
        self._opened = time.time()
        self.failures: list[ReconcilerError] = []
        self._noted: set[str] = set()
        try:
            found = find(api, match[1] or "", match[2])
        except Rejected as rejection:
            advice = "" if match[1] else " NAMESPACE/NAME needs rights in that namespace only."
            raise ReconcilerError(f"cannot look for the pods: {rejection}.{advice}") from None
        if len(found.ids) > 1:
            raise UsageError(f"Several jobs are named {wanted}. Give one of: {', '.join(sorted(found.ids))}.")
        record = f"`reconciler explain {wanted}` shows its record, with each pod's exit code and reason."
        if not found.ids:
            raise ReconcilerError(
                f"The cluster has no job {wanted}: it has not started, or its pods and their logs are gone. {record} "
                "If it runs in another cluster, name that with --context."
            )
        if found.over and not found.containers:
            raise ReconcilerError(f"The pods of {wanted} are gone, and their logs with them. {record}")
        (self.id,) = found.ids
        self.found = self._of_role(found)
        self._roles = ", ".join(sorted({each.writer.role for each in found.containers}))
        if not found.containers:
            log.info("%s has no pods yet", self.id)

    def require_role(self) -> None:
        """Raise UsageError if the job has pods, but none of the role asked for."""
        if self._roles and not self.found.containers:
            raise UsageError(f'{self.id} has no pod with the role "{self._role}". Give one of: {self._roles}.')

    def find_again(self) -> Found:
        """The containers as they are now."""
        namespace, _, name = self.id.partition("/")
        return self._of_role(find(self.api, namespace, name))

    def lines(self, tail: int | None, page: Page | None) -> Iterator[Line]:
        """The lines that are there now: all, the last `tail`, or one page of each container."""
        for container in self.started(self.found):
            try:
                yield from self._page(container, page) if page else self.read(container, tail=tail)
            except (Rejected, Unreachable) as error:
                self.fail(container, error)

    def started(self, found: Found) -> Iterator[Container]:
        """The containers that have started, and so have a log. Why each other one waits is logged once."""
        for container in found.containers:
            if container.waiting:
                self._note(f"{_name(container)} has not started: {container.waiting}")
            else:
                yield container

    def read(
        self, container: Container, *, follow: bool = False, tail: int | None = None, since: str = ""
    ) -> Generator[Line, None, None]:
        """The lines of one container. If they reach back to the beginning of its log, what that may lack is noted."""
        first, count = None, 0
        with closing(read(self.api, container, follow=follow, tail=tail, since=since)) as lines:
            for line in lines:
                count += 1
                if first is None:
                    first = instant(line.time)
                    # A line that is printed while the log is followed came after a silence, and not after a rotation.
                    if first and tail is None and not since and not (follow and first >= self._opened):
                        self._note_beginning(container, first)
                yield line
        if not (since or follow) and (count == 0 if tail is None else count < tail):
            self._note_beginning(container, first)

    def _note_beginning(self, container: Container, first: int | None) -> None:
        """Note what a log may lack, given the time of its first line.

        The kubelet serves only the latest of a log's files, and nothing marks one that has had a predecessor. So a
        rotation cannot be told from a silent start, and the note says both.
        """
        if container.restarts:
            self._note(f"{_name(container)} has restarted, and only the log of its latest run is shown")
        # It is usual for an init container to print nothing.
        if container.started is None or (first is None and container.is_init):
            return
        gap = (first or container.finished or int(self._opened)) - container.started
        if gap >= _ROTATION_PERIOD and container.writer not in self.may_be_rotated:
            self.may_be_rotated.append(container.writer)
            what = f"begins {format_duration(gap)} after it started" if first else "is empty"
            self._note(
                f"The log of {_name(container)} {what}. Any earlier lines were rotated away by the kubelet, "
                "which serves only the latest file"
            )

    def _note(self, note: str) -> None:
        """Log a note, unless that was done before."""
        if note not in self._noted:
            self._noted.add(note)
            log.info("%s", note)

    def fail(self, container: Container, error: ReconcilerError) -> None:
        """Note that a container's log cannot be read.

        It does not raise, as one lost node must not hide the logs on the others.
        """
        name = _name(container)
        if isinstance(error, Rejected):
            why = str(error) if error.status == 403 else "its pod is gone, or its node no longer has it"
            self.failures.append(ReconcilerError(f"cannot read the log of {name}: {why}"))
        else:
            self.failures.append(Unreachable(f"cannot read the log of {name} from its node: {error}"))

    def _page(self, container: Container, page: Page) -> Iterator[Line]:
        """One page of a container's log. It reads one line more, to learn whether a next page exists."""
        before, through = (page.number - 1) * page.size, page.number * page.size
        with closing(self.read(container, tail=through + 1 if page.from_end else None)) as lines:
            if not page.from_end:
                yield from islice(lines, before, through)
                self.has_next_page |= next(lines, None) is not None
                return
            oldest = list(islice(lines, page.size + 1))
            total = len(oldest) + sum(1 for _ in lines)
        self.has_next_page |= total > through
        yield from oldest[int(total > through) : max(0, total - before)]

    def _of_role(self, found: Found) -> Found:
        """Only the containers of the role asked for, and of the roles that start with it and a hyphen."""
        if not self._role:
            return found
        prefix = f"{self._role.lower()}-"
        chosen = [each for each in found.containers if f"{each.writer.role.lower()}-".startswith(prefix)]
        return found._replace(containers=chosen)


@dataclass
class _Stream:
    """How far one container's log has been shown.

    Proxies and the kubelet drop streams that are quiet or old, so each is opened again from the time of its last line.
    """

    container: Container
    """The container as it was when the stream was last opened."""
    is_open: bool = False
    failure: ReconcilerError | None = None
    time: str = ""
    """The time of the last line that was shown."""
    shown: int = 0
    """How many lines of that time have been shown."""
    repeats: int = 0
    """How many of those are still to come again."""

    def advance(self, line: Line) -> bool:
        """Move the stream past a line. Returns False if the line was shown before the stream was opened again."""
        if line.time > self.time:
            self.time, self.shown, self.repeats = line.time, 0, 0
        elif line.time and self.repeats:
            self.repeats -= line.time == self.time
            return False
        self.shown += line.time == self.time
        return True

    def has_more(self, now: Container) -> bool:
        """Whether opening the stream again could bring more lines, given the container as it is now."""
        return bool(self.failure) or not self.container.ended or now != self.container


class Follower:
    """Follows all containers of a job, those that appear later included."""

    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        self._streams: dict[tuple[str, str], _Stream] = {}
        self._queue: Queue[tuple[_Stream, Line | ReconcilerError | None]] = Queue(_BUFFERED_LINES)

    def lines(self, tail: int | None) -> Iterator[Line]:
        """The lines as they are printed, until the job has ended.

        With `tail`, only that many earlier ones come first.
        """
        found = self._logs.found
        if tail is not None:
            for container in self._logs.started(found):
                # Even for a tail of none, the last line tells where to go on from.
                last = self._catch_up(self._stream(container), container, max(tail, 1))
                yield from (line for line in last if tail)
        while not found.over:
            for container in self._logs.started(found):
                self._open(container)
            deadline = time.monotonic() + _POLL_SECONDS
            while time.monotonic() < deadline:
                yield from self._take(max(0, deadline - time.monotonic()))
            found = self._find_again()
        yield from self._finish(found)

    def _finish(self, found: Found) -> Iterator[Line]:
        """The lines that are left once the job has ended.

        A stream whose pod is gone is the only copy of its last lines, so it is read to its end.
        """
        present = {_key(container) for container in found.containers}
        gone = [stream for key, stream in self._streams.items() if key not in present]
        while any(stream.is_open for stream in gone):
            yield from self._take(_POLL_SECONDS)
        for container in self._logs.started(found):
            stream = self._stream(container)
            yield from self._catch_up(stream, container, None)
            if stream.failure:
                self._logs.fail(container, stream.failure)

    def _stream(self, container: Container) -> _Stream:
        return self._streams.setdefault(_key(container), _Stream(container._replace(ended=False)))

    def _catch_up(self, stream: _Stream, container: Container, tail: int | None) -> Iterator[Line]:
        """The lines that a container has now and that were not shown, read on this thread."""
        stream.repeats, stream.failure = stream.shown, None
        try:
            yield from filter(stream.advance, self._logs.read(container, tail=tail, since=stream.time))
        except (Rejected, Unreachable) as error:
            stream.failure = error

    def _open(self, container: Container) -> None:
        """Start a thread that follows the container, unless one does or nothing more can come."""
        stream = self._stream(container)
        if not stream.is_open and stream.has_more(container):
            stream.container, stream.is_open, stream.repeats = container, True, stream.shown
            threading.Thread(target=self._feed, args=(stream, stream.time), daemon=True).start()

    def _feed(self, stream: _Stream, since: str) -> None:
        """Put a container's lines on the queue, and then the failure or None that ended them."""
        failure = None
        try:
            for line in self._logs.read(stream.container, follow=True, since=since):
                self._queue.put((stream, line))
        except (Rejected, Unreachable) as error:
            failure = error
        finally:
            self._queue.put((stream, failure))

    def _take(self, seconds: float) -> Iterator[Line]:
        """Wait for one item of the queue, and yield it if it is a new line."""
        try:
            stream, item = self._queue.get(timeout=seconds)
        except Empty:
            return
        if isinstance(item, Line):
            if stream.advance(item):
                yield item
            return
        if isinstance(item, Rejected) and item.status == 403:
            raise ReconcilerError(f"cannot read the log of {stream.container.pod.name}: {item}")
        if item and not stream.failure:
            log.info("The log of %s broke off, and is tried again: %s", stream.container.pod.name, item)
        stream.is_open, stream.failure = False, item

    def _find_again(self) -> Found:
        """The containers as they are now. A cluster that is unreachable is asked again for a while."""
        for _ in range(_MAX_FAILED_POLLS):
            try:
                return self._logs.find_again()
            except Unreachable:
                time.sleep(_POLL_SECONDS)
        return self._logs.find_again()


def _name(container: Container) -> str:
    return f"{container.pod.name}/{container.writer.container}"


def _key(container: Container) -> tuple[str, str]:
    return container.pod.uid, container.writer.container


@contextmanager
def open_logs(
    job: str,
    role: str | None,
    kubeconfig: Path | None,
    context: str | None,
    *,
    follow: bool,
    tail: int | None,
    page: Page | None,
) -> Iterator[tuple[Logs, Iterator[Line]]]:
    """Find a job's pods, and yield their `Logs` with the lines asked for. The lines are read as they are consumed."""
    api = connect(kubeconfig, context)
    if api is None:
        raise UsageError("Logs come from a real cluster. Name one with --kubeconfig.")
    with closing(api):
        logs = Logs(api, job, role)
        # While a job is followed, a pod of the role may yet appear.
        if not follow or logs.found.over:
            logs.require_role()
        yield logs, Follower(logs).lines(tail) if follow else logs.lines(tail, page)
