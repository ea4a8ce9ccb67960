"""`logs --follow`: waits for a job, and follows its containers through all the attempts of its run.

A thread for each container feeds one bounded queue. Git is asked how the job stands only while nothing of it runs.
"""

import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from queue import Empty, Queue
from typing import NamedTuple

from reconciler.cluster.api import Rejected
from reconciler.cluster.logs.containers import Container
from reconciler.cluster.logs.finding import Found, Numbers, is_submitted
from reconciler.commands.logs.reading import Logs, NoLogs
from reconciler.commands.logs.standing import Standing, Standings
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.views import Line

log = logging.getLogger(__name__)

_POLL_SECONDS = 2.0
_QUICK_POLLS, _SLOW_POLL_SECONDS = 30, 10.0
"""After so many polls in which nothing of a job runs, the next ones come slowly. A wait may last for days."""
_BUFFERED_LINES = 1000
_MAX_FAILED_POLLS = 15
_LOOKS_FOR_A_KEPT_LOG = 3
"""A log is stored a moment after its pod has gone, so it may be missing when the job's end is first seen."""
_NOT_HERE = "This cluster has no pod or log of it. If it runs in another, name that with --context."
_WITHOUT_GIT = "Give --repo to be told why, and to stop waiting if it is stopped."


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
    unfinished: Line | None = None
    """The line that the container is still writing, if it is."""

    def advance(self, line: Line) -> bool:
        """Move the stream past a line. Returns False if the line was shown before the stream was opened again."""
        if line.is_unfinished:
            is_new = line.time > self.time and line != self.unfinished
            self.unfinished = line if is_new else self.unfinished
            return is_new
        if self.unfinished and line.time >= self.unfinished.time:
            self.unfinished = None
        if line.time > self.time:
            self.time, self.shown, self.repeats = line.time, 0, 0
        elif self.repeats:
            # A line with no time is then the kubelet's word that it has dropped the log since.
            self.repeats -= line.time == self.time
            return False
        self.shown += line.time == self.time
        return True

    def has_more(self, now: Container) -> bool:
        """Whether opening the stream again could bring more lines, given the container as it is now."""
        return bool(self.failure) or not self.container.ended or now != self.container


class _View(NamedTuple):
    """What the cluster has of the attempts that are followed."""

    found: Found
    containers: list[Container]
    is_active: bool
    """Whether one of them has yet to end."""
    is_complete: bool
    """Whether, by the cluster alone, some have been seen and no further one is to come."""


class Follower:
    """Follows all containers of a job, those that appear later included."""

    def __init__(self, logs: Logs, standings: Standings | None) -> None:
        self._logs, self._standings = logs, standings
        self._standing: Standing | None = None
        self._streams: dict[tuple[str, str], _Stream] = {}
        self._queue: Queue[tuple[_Stream, Line | ReconcilerError | None]] = Queue(_BUFFERED_LINES)
        self._first: dict[str, Numbers] = {}
        """The attempt of each job from which on it is followed."""
        self._latest: dict[str, tuple[Numbers, bool]] = {}
        """The latest attempt that was seen of each job, and whether another is to follow it."""
        self._said: object = None

    def lines(self, tail: int | None) -> Iterator[Line]:
        """The lines as they are printed, until the job has ended.

        With `tail`, only that many earlier ones come first.
        """
        self._take_standing()
        view, idle_polls = self._view(self._logs.find(), is_first=True), 0
        if tail is not None:
            for container in self._logs.started(view.containers):
                # Even for a tail of none, the last line tells where to go on from.
                last = self._catch_up(self._stream(container), container, max(tail, 1))
                yield from (line for line in last if tail)
        while view.is_active or not self._is_over(view):
            yield from self._follow(view.containers)
            idle_polls = 0 if view.is_active else idle_polls + 1
            deadline = time.monotonic() + (_POLL_SECONDS if idle_polls < _QUICK_POLLS else _SLOW_POLL_SECONDS)
            while time.monotonic() < deadline:
                yield from self._take(max(0, deadline - time.monotonic()))
            view = self._look_again()
        yield from self._finish(self._last_look(view))

    def _take_standing(self) -> None:
        """Go by what Git said last: for the job's whole id, its runs and its cluster."""
        self._standing = self._standings.last if self._standings else None
        if self._standing:
            self._logs.id = self._standing.id
            self._logs.clusters.move_to(self._standing.context)

    def _view(self, found: Found, *, is_first: bool = False) -> _View:
        """Choose among what was found: the latest attempt of each job at the first look, and all that come after."""
        choice, runs = self._logs.choice, self._standing.runs if self._standing else {}
        containers, is_active = [], False
        for job_id, attempts in found.jobs.items():
            first = self._first.get(job_id)
            # Git leaves out the trials that a matrix no longer has.
            is_meant = not runs or job_id in runs or first is not None
            fitting = choice.among(attempts, runs.get(job_id) or (first and first[0])) if is_meant else []
            if not fitting:
                continue
            first = self._first.setdefault(job_id, fitting[-1] if is_first else (fitting[0][0], 0))
            for numbers in (each for each in fitting if each >= first):
                attempt, before = attempts[numbers], self._latest.get(job_id, (numbers, False))
                containers += attempt.containers
                is_active |= not attempt.over and numbers == max(attempts)
                if numbers > before[0]:
                    self._logs.note(f"{job_id} goes on with attempt {numbers[1]}")
                self._latest[job_id] = max(before, (numbers, attempt.is_followed and not choice.attempt))
        is_complete = bool(self._latest) and not any(is_followed for _, is_followed in self._latest.values())
        is_passed = any(self._is_passed(max(attempts)) for attempts in found.jobs.values())
        if not is_active and is_complete:
            # While a job runs, a pod of the role may yet appear.
            choice.require_role(self._logs.id, containers)
        return _View(found, choice.of_role(containers), is_active, is_complete or is_passed)

    def _is_passed(self, latest: Numbers) -> bool:
        """Whether a job has got beyond the run or the attempt that was asked for."""
        choice = self._logs.choice
        run = choice.run or max((first[0] for first in self._first.values()), default=latest[0])
        if self._standing and not choice.run:
            run = max(self._standing.runs.values(), default=run)
        return latest[0] > run or (choice.attempt is not None and latest > (run, choice.attempt))

    def _is_over(self, view: _View) -> bool:
        """Whether nothing more is to come, now that nothing runs. If more is, it says what the job waits for."""
        if self._standings:
            self._standings.fetch()
        self._take_standing()
        standing, name = self._standing, self._logs.id
        is_one_attempt = self._logs.choice.attempt is not None and len(standing.runs if standing else ()) <= 1
        if view.is_complete and (standing is None or is_one_attempt):
            return True
        if standing:
            if not standing.is_over:
                is_elsewhere = standing.has_started and not (view.found.ids or self._latest)
                self._say(f"{standing.text} {_NOT_HERE}" if is_elsewhere else standing.text, standing.gist)
            return standing.is_over
        unknown = self._standings.unknown if self._standings else None
        if unknown and not is_submitted(self._logs.clusters.api, *name.rpartition("/")[::2]):
            raise unknown
        if self._latest:
            text = f"{name} waits for its next attempt."
        else:
            text = f"Waiting for {name} to start, as the cluster has no pod or log of it."
        self._say(text if self._standings else f"{text} {_WITHOUT_GIT}", (text, *self._latest.values()))
        return False

    def _say(self, text: str, gist: object) -> None:
        if gist != self._said:
            self._said = gist
            log.info("%s", text)

    def _last_look(self, view: _View) -> _View:
        """What the cluster has now that the job is known to have ended. If that is nothing, it is noted."""
        if self._standing:
            view = self._look_again()
            for _ in range(_LOOKS_FOR_A_KEPT_LOG):
                if view.containers or self._streams or not self._standing.has_started:
                    break
                time.sleep(_POLL_SECONDS)
                view = self._look_again()
        if not (view.containers or self._streams):
            how = f" {self._standing.text}" if self._standing else ""
            self._logs.failures.append(NoLogs(self._logs.why_none(view.found) + how))
        return view

    def _follow(self, containers: list[Container]) -> Iterator[Line]:
        """Have each container followed. The kept logs are read here, so that earlier attempts come first."""
        present = set(map(_key, containers))
        for key, stream in self._streams.items():
            if key not in present and not stream.is_open:
                yield from _last_words(stream)
        for container in self._logs.started(containers):
            stream = self._stream(container)
            if stream.is_open or not stream.has_more(container):
                continue
            stream.container = container
            if container.is_gone:
                yield from self._catch_up(stream, container, None)
            else:
                stream.is_open, stream.repeats = True, stream.shown
                threading.Thread(target=self._feed, args=(stream, stream.time), daemon=True).start()

    def _finish(self, view: _View) -> Iterator[Line]:
        """The lines that are left once the job has ended.

        A stream whose pod is gone may be the only copy of its last lines, so it is read to its end.
        """
        present = {_key(container) for container in view.containers if not container.is_gone}
        gone = [stream for key, stream in self._streams.items() if key not in present]
        while any(stream.is_open for stream in gone):
            yield from self._take(_POLL_SECONDS)
        failed = {}
        for container in self._logs.started(view.containers):
            stream = self._stream(container)
            yield from self._catch_up(stream, container, None)
            # The pod may have gone since it was seen. An open stream then has what the node no longer gives.
            while stream.failure and stream.is_open:
                yield from self._take(_POLL_SECONDS)
            if stream.failure:
                failed[_key(container)] = container
        if failed:
            # So has its kept log, in a moment.
            time.sleep(_POLL_SECONDS)
            for container in self._look_again().containers:
                if container.kept and _key(container) in failed:
                    yield from self._catch_up(self._stream(container), container, None)
        for key, container in failed.items():
            if failure := self._streams[key].failure:
                self._logs.fail(container, failure)
        for stream in self._streams.values():
            yield from _last_words(stream)

    def _stream(self, container: Container) -> _Stream:
        return self._streams.setdefault(_key(container), _Stream(container._replace(ended=False)))

    def _catch_up(self, stream: _Stream, container: Container, tail: int | None) -> Iterator[Line]:
        """The lines that a container has now and that were not shown, read on this thread."""
        stream.repeats, stream.failure = stream.shown, None
        try:
            yield from filter(stream.advance, self._logs.read(container, tail=tail, since=stream.time))
        except (Rejected, Unreachable) as error:
            stream.failure = error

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

    def _look_again(self) -> _View:
        """What the cluster has now. One that is unreachable is asked again for a while."""
        for _ in range(_MAX_FAILED_POLLS):
            try:
                return self._view(self._logs.find())
            except Unreachable:
                time.sleep(_POLL_SECONDS)
        return self._view(self._logs.find())


def _last_words(stream: _Stream) -> Iterator[Line]:
    """The line that a container was still writing when it went, if there is one."""
    if stream.unfinished:
        line = stream.unfinished._replace(is_unfinished=False)
        stream.advance(line)
        yield line


def _key(container: Container) -> tuple[str, str]:
    return container.pod.uid, container.writer.container
