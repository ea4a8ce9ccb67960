"""The life cycle of the `run` process: wait for Git and the cluster, run the loop, and stop on a signal."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from reconciler.model.errors import Unreachable
from reconciler.reports.text import SIMULATED
from reconciler.service.daemon.loop import Loop
from reconciler.service.daemon.pages import CloneState, Pages
from reconciler.service.daemon.workers import FIRST_RETRY, LAST_RETRY, Workers
from reconciler.service.records.installation import NoClusterAnswers
from reconciler.service.specs.source import Source
from reconciler.service.subscribers.metrics import Metrics
from reconciler.service.target import Target
from reconciler.service.wiring import open_reconciler

log = logging.getLogger(__name__)


class Daemon:
    """The `run` process. It exists before and after its loop, so that probes are answered while there is none."""

    def __init__(
        self,
        repo: str,
        ref: str | None,
        open_target: Callable[[], Target],
        *,
        interval: int,
        lease_duration: int,
        observe: bool,
    ) -> None:
        """The arguments are the flags of `run`, with durations in seconds."""
        self._repo, self._ref, self._open_target = repo, ref, open_target
        self._interval, self._lease_duration, self._observe = interval, lease_duration, observe
        self._workers = Workers()
        self._metrics = Metrics(self._workers.errors)
        self._loop: Loop | None = None
        self._source: Source | None = None
        self._has_webhook = False
        self._wake_pages: Callable[[], None] = lambda: None
        self._simulated = False
        self._state_before_loop: CloneState | None = None

    @contextmanager
    def listening(self, address: str, secret: bytes, pages: Pages | None = None) -> Iterator[int]:
        """Serve probes, metrics, the webhook and any pages at HOST:PORT. Only then is the HTTP library imported."""
        from reconciler.service.daemon.endpoints import Endpoints, listening

        self._has_webhook = bool(secret)
        if pages:
            self._wake_pages = pages.wake
        routes = Endpoints(self._workers.trouble, self._unready, self._metrics.text, self._on_delivery, secret, pages)
        with listening(address, routes) as port, pages.following(self._clone_state) if pages else nullcontext():
            yield port

    def stop(self) -> None:
        """Make `run` return after the present pass and a last push. Any thread may call this."""
        self._workers.stop()
        self._stop_fetching()

    def run(self) -> None:
        """Run the loop until `stop`. It waits for an unreachable Git host or cluster, and raises any other error."""
        pause, last_error = FIRST_RETRY, ""
        while not self._workers.stopping.is_set():
            asked = 0.0
            with ExitStack() as stack:
                try:
                    self._loop = self._open(stack)
                except Unreachable as error:
                    is_cluster = isinstance(error, NoClusterAnswers)
                    if is_cluster:
                        self._metrics.set_unreachable()
                    self._state_before_loop = CloneState(self._simulated, None, outage=not is_cluster)
                    if str(error) != last_error and not self._workers.stopping.is_set():
                        log.error("Cannot start yet, and keeps trying: %s", error)
                    last_error, asked = str(error), error.retry_after
                else:
                    self._loop.run()
            self._workers.stopping.wait(max(pause, asked))
            pause = min(2 * pause, LAST_RETRY)

    def _open(self, stack: ExitStack) -> Loop:
        """Open the repository, the records and the cluster, and leave it to the stack to close them."""
        pass_due = threading.Event()
        target = self._open_target()
        self._simulated = target.simulated
        try:
            self._source = source = Source(self._repo, self._ref, commits_only=True)
        except BaseException:
            target.close()
            raise
        if source.repository:
            source.repository.clone.git.on_progress.append(self._workers.note_transfer)
        if self._workers.stopping.is_set():
            self._stop_fetching()
        duration = None if self._observe else self._lease_duration
        reconciler = stack.enter_context(
            open_reconciler(source, target, writes=True, on_change=pass_due.set, lease_duration=duration)
        )
        reconciler.observing = self._observe
        name = source.repository.name if source.repository else self._repo
        doing = "Observing only, so no job is started or stopped" if self._observe else "Reconciling"
        log.info("%s: %s %s", doing, name, SIMULATED if target.simulated else "")
        leader = target.lease_holder(source.installation.known_name) if self._observe else ""
        if leader:
            log.warning("%s holds the lease. While both run, each rewrites the other's status: end one", leader)
        return Loop(
            reconciler,
            source,
            target,
            pass_due,
            self._interval,
            self._workers,
            self._metrics,
            has_webhook=self._has_webhook,
            on_commits=self._wake_pages,
        )

    def _clone_state(self) -> CloneState | None:
        """What the pages must know of the clone. None while the first attempt to open it is under way."""
        if self._loop is None:
            return self._state_before_loop
        return CloneState(self._simulated, self._loop.fetched_at, bool(self._workers.errors.get("fetch")))

    def _stop_fetching(self) -> None:
        """Cancel any fetch. One that makes progress has no time limit, and the last push would have to wait for it."""
        if self._source and self._source.repository:
            self._source.repository.clone.git.stop_fetching()

    def _unready(self) -> str:
        """Why the process is not ready, or nothing if it is."""
        if self._workers.stopping.is_set():
            return "stopping"
        if self._loop is None:
            return "waiting for Git or the cluster"
        return self._loop.unready()

    def _on_delivery(self) -> None:
        if self._loop:
            self._loop.on_delivery()
