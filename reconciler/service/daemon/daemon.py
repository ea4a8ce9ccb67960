"""The life of the `run` process. It outlasts the loop at both ends, so probes are answered while there is none."""

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import NamedTuple

from reconciler.cluster.execute.namespaces import own_ref
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.objects import LEASE, dig
from reconciler.reports.text import SIMULATED
from reconciler.service.daemon.loop import Loop
from reconciler.service.daemon.metrics import Metrics
from reconciler.service.daemon.workers import FIRST_RETRY, LAST_RETRY, Workers
from reconciler.service.reconciler import Reconciler
from reconciler.service.records.installation import NoClusterAnswers
from reconciler.service.specs.source import Source
from reconciler.service.target import Target
from reconciler.service.wiring import open_reconciler

log = logging.getLogger(__name__)


class Options(NamedTuple):
    repo: str
    ref: str | None
    interval: int
    lease_duration: int
    observe: bool


class Daemon:
    def __init__(self, options: Options, open_target: Callable[[], Target]) -> None:
        self._options, self._open_target = options, open_target
        self._workers = Workers()
        self._metrics = Metrics(self._workers)
        self._loop: Loop | None = None
        self._source: Source | None = None

    def listening(self, address: str, secret: bytes) -> AbstractContextManager[int]:
        """Serve probes, metrics and the webhook at HOST:PORT. Only then is the HTTP library worth its import time."""
        from reconciler.service.daemon.endpoints import Endpoints, listening

        endpoints = Endpoints(self._workers.trouble, self._unready, self._metrics.text, self._wake, secret)
        return listening(address, endpoints)

    def stop(self) -> None:
        self._workers.stop()
        self._stop_fetching()

    def run(self) -> None:
        """Waits for what does not answer. A mistake that waiting would not mend is raised."""
        pause, said = FIRST_RETRY, ""
        while not self._workers.stopping.is_set():
            with ExitStack() as stack:
                try:
                    self._loop = self._open(stack)
                except Unreachable as error:
                    if isinstance(error, NoClusterAnswers):
                        self._metrics.unseen()
                    if str(error) != said and not self._workers.stopping.is_set():
                        log.error("Cannot start yet, and keeps trying: %s", error)
                    said = str(error)
                else:
                    self._loop.run()
            self._workers.stopping.wait(pause)
            pause = min(2 * pause, LAST_RETRY)

    def _open(self, stack: ExitStack) -> Loop:
        options, changed = self._options, threading.Event()
        target = self._open_target()
        try:
            source = Source(options.repo, options.ref, commits_only=True)
        except BaseException:
            target.close()
            raise
        self._source = source
        if source.repository:
            source.repository.clone.git.on_progress.append(self._workers.note_transfer)
        if self._workers.stopping.is_set():
            self._stop_fetching()
        duration = None if options.observe else options.lease_duration
        reconciler = stack.enter_context(
            open_reconciler(source, target, writes=True, on_change=changed.set, lease_duration=duration)
        )
        reconciler.observing = options.observe
        name = source.repository.name if source.repository else options.repo
        doing = "Observing only, so no job is started or stopped" if options.observe else "Reconciling"
        log.info("%s: %s %s", doing, name, SIMULATED * target.simulated)
        if options.observe and (leader := _leader(reconciler, target)):
            log.warning("%s holds the lease. While both run, each rewrites the other's status: end one", leader)
        return Loop(reconciler, source, target, changed, options.interval, self._workers, self._metrics)

    def _stop_fetching(self) -> None:
        """A fetch that moves has no time limit, and the last push would have to wait for it."""
        if self._source and self._source.repository:
            self._source.repository.clone.git.stop_fetching()

    def _unready(self) -> str:
        if self._workers.stopping.is_set():
            return "stopping"
        if self._loop is None:
            return "waiting for Git or the cluster"
        return "" if self._loop.ready else "no pass has been made, and no other leader seen"

    def _wake(self) -> None:
        if self._loop:
            self._loop.fetch_soon()


def _leader(reconciler: Reconciler, target: Target) -> str:
    """An observer needs no right to read the lease, nor a default context."""
    owner = reconciler.source.identity(reconciler.store.records().summary).installation
    try:
        return dig(target.home().get(own_ref(LEASE, owner)), "spec", "holderIdentity") or ""
    except ReconcilerError:
        return ""
