"""Reads the logs of a job's containers one after another, so that memory does not grow with the logs."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from reconciler.cluster.api import LogApi, Rejected
from reconciler.cluster.kubernetes import connect
from reconciler.cluster.logs.containers import Container
from reconciler.cluster.logs.finding import Found, find
from reconciler.cluster.logs.kept import KeptContainer, KeptLog
from reconciler.cluster.logs.lines import read_kept, read_live
from reconciler.commands.logs.choice import Choice
from reconciler.model.diagnostics import first_few
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError
from reconciler.model.times import format_duration
from reconciler.model.views import KeptCopy, Line, Writer
from reconciler.workloads.live import instant

log = logging.getLogger(__name__)

_ROTATION_PERIOD = 10
"""How often the kubelet looks for logs to rotate, in seconds. A log that begins sooner than that is taken as whole."""


class Page(NamedTuple):
    """The part of each container's log that `--page` asks for. Pages are counted from 1."""

    number: int
    size: int
    from_end: bool


class NoLogs(ReconcilerError):
    """The cluster has neither the pods nor a kept log of what was asked for."""


class Clusters:
    """The cluster that logs are read from: that of the flags, or without `--context` the one that Git names."""

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self._kubeconfig, self._is_fixed, self._context = kubeconfig, context is not None, context
        self._opened: list[LogApi] = []

    @property
    def api(self) -> LogApi:
        if not self._opened:
            self._open(self._context)
        return self._opened[-1]

    def move_to(self, context: str | None) -> bool:
        """Use that context from now on, if the kubeconfig has it. Returns whether that is a change."""
        if self._is_fixed or context in (None, self._context):
            return False
        before, self._context = self._context, context
        try:
            self._open(context)
        except UsageError:
            log.info("The job's cluster has the context %s, which your kubeconfig lacks. Give --context", context)
            if not self._opened:
                self._open(before)
            return False
        return True

    def close(self) -> None:
        for api in self._opened:
            api.close()

    def _open(self, context: str | None) -> None:
        api = connect(self._kubeconfig, context)
        if api is None:
            raise UsageError("Logs come from a real cluster. Name one with --kubeconfig.")
        self._opened.append(api)


class Logs:
    """The logs of one job or matrix, or of one of its roles.

    `has_next_page`, `may_be_rotated`, `kept` and `failures` are known once the lines have been read.
    """

    def __init__(self, clusters: Clusters, choice: Choice) -> None:
        self.clusters, self.choice = clusters, choice
        self.id = choice.name
        """The name that was given, and once the job has been found its whole id."""
        self.has_next_page = False
        self.may_be_rotated: list[Writer] = []
        """The containers whose log was read from its beginning, and began well after they had started."""
        self.kept: dict[Writer, KeptCopy] = {}
        """The containers whose lines came from a kept log."""
        self.failures: list[ReconcilerError] = []
        self._containers: list[Container] = []
        self._opened = time.time()
        self._noted: set[str] = set()

    def find(self) -> Found:
        """What the cluster has of the job now."""
        namespace, _, name = self.id.rpartition("/")
        try:
            found = find(self.clusters.api, namespace, name)
        except Rejected as rejection:
            advice = "" if namespace else " NAMESPACE/NAME needs rights in that namespace only."
            raise ReconcilerError(f"cannot look for the pods: {rejection}.{advice}") from None
        if len(found.ids) > 1:
            raise UsageError(f"Several jobs are named {self.id}. Give one of: {', '.join(sorted(found.ids))}.")
        self.id = next(iter(found.ids), self.id)
        return found

    def require_some(self) -> None:
        """Find the containers of the attempt that is meant, for `lines`. Raises NoLogs if they are gone."""
        found = self.find()
        attempts = [own[each] for own in found.jobs.values() for each in self.choice.among(own)[-1:]]
        containers = [container for attempt in attempts for container in attempt.containers]
        if not containers and all(attempt.over for attempt in attempts):
            raise NoLogs(self.why_none(found))
        self.choice.require_role(self.id, containers)
        self._containers = self.choice.of_role(containers)
        if not containers:
            log.info("%s has no pods yet", self.id)

    def why_none(self, found: Found) -> str:
        """The sentences that say what may have become of logs that the cluster does not have."""
        asked = self.choice.numbers()
        what = f"{asked} of {self.id}" if asked else self.id
        if found.may_list_kept:
            kept = "no log is kept: see the queue's keepLogs, and the room that it has for logs."
        else:
            kept = "these credentials may not read kept logs: that takes get and list on controllerrevisions.apps."
        parts = [f"The cluster has no log of {what}. It has not started, or its pods are gone and {kept}"]
        others = {numbers for own in found.jobs.values() for numbers, attempt in own.items() if attempt.containers}
        if others:
            flags = [f"`--run {run} --attempt {attempt}`" for run, attempt in sorted(others, reverse=True)]
            parts.append(f"It has logs for {first_few(flags, 5)}.")
        parts.append(f"`reconciler explain {self.choice.name}` shows its record, with each pod's exit code and reason.")
        if not found.ids:
            parts.append("If it runs in another cluster, name that with --context.")
        return " ".join(parts)

    def lines(self, tail: int | None, page: Page | None) -> Iterator[Line]:
        """The lines that are there now: all, the last `tail`, or one page of each container."""
        for container in self.started(self._containers):
            try:
                yield from self._page(container, page) if page else self.read(container, tail=tail)
            except (Rejected, Unreachable) as error:
                self.fail(container, error)

    def started(self, containers: list[Container]) -> Iterator[Container]:
        """The containers that have started, and so have a log. Why each other one waits is logged once."""
        for container in containers:
            if container.waiting and not container.kept:
                self.note(f"{_name(container)} has not started: {container.waiting}")
            else:
                yield container

    def read(
        self, container: Container, *, follow: bool = False, tail: int | None = None, since: str = ""
    ) -> Generator[Line, None, None]:
        """The lines of one container: from its node, or from its kept log if the node does not have them."""
        kept = container.kept
        if kept is None:
            yield from self._read_live(container, follow=follow, tail=tail, since=since)
            return
        if not (container.is_gone or container.waiting):
            with closing(self._read_live(container, follow=follow, tail=tail, since=since)) as lines:
                try:
                    first = next(lines, None)
                except (Rejected, Unreachable):
                    first = None
                # A line with no time is the kubelet's word that it has lost the log.
                if first and first.time:
                    yield first
                    yield from lines
                    return
        lines_kept = read_kept(self.clusters.api, kept, container.writer, tail=tail, since=since)
        if lines_kept[1:] or not since:
            self._note_kept(container, kept, is_from_its_beginning=tail is None or len(lines_kept) < tail)
        yield from lines_kept

    def _note_kept(self, container: Container, kept: KeptLog, *, is_from_its_beginning: bool) -> None:
        """Note that lines come from a kept log, and what that lacks."""
        name = container.writer.container
        about = next((each for each in kept.containers if each.name == name), KeptContainer(name))
        self.kept[container.writer] = KeptCopy(about.is_cut, about.may_end_early)
        lost = "Pods that are gone" if container.is_gone else "Logs that their nodes do not give"
        self.note(f"{lost} are shown from what was kept of run {kept.run}, attempt {kept.attempt}")
        if about.is_cut and is_from_its_beginning:
            self.note(f"The log of {_name(container)} is cut: only its end was kept")
        if about.may_end_early:
            self.note(f"The log of {_name(container)} may lack its last lines: it could not be read to its end")
        if about.restarts:
            self.note(f"{_name(container)} has restarted, and only the log of its latest run is shown")

    def _read_live(
        self, container: Container, *, follow: bool, tail: int | None, since: str
    ) -> Generator[Line, None, None]:
        """The lines of one container. If they reach back to the beginning of its log, what that may lack is noted."""
        first, count = None, 0
        with closing(read_live(self.clusters.api, container, follow=follow, tail=tail, since=since)) as lines:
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
            self.note(f"{_name(container)} has restarted, and only the log of its latest run is shown")
        # It is usual for an init container to print nothing.
        if container.started is None or (first is None and container.is_init):
            return
        gap = (first or container.finished or int(self._opened)) - container.started
        if gap >= _ROTATION_PERIOD and container.writer not in self.may_be_rotated:
            self.may_be_rotated.append(container.writer)
            what = f"begins {format_duration(gap)} after it started" if first else "is empty"
            self.note(
                f"The log of {_name(container)} {what}. Any earlier lines were rotated away by the kubelet, "
                "which serves only the latest file"
            )

    def note(self, note: str) -> None:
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


def _name(container: Container) -> str:
    return f"{container.pod.name}/{container.writer.container}"
