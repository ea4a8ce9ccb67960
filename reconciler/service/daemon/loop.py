"""`run`: passes whenever the cluster, the specs or the clock call for one.

Fetching and publishing have threads of their own, so that admission goes on while Git hangs.
"""

import logging
import threading
import time
from dataclasses import replace
from pathlib import Path

from reconciler.cluster.execute.events import Events
from reconciler.cluster.execute.executor import Outdated
from reconciler.cluster.leader.lease import Lease
from reconciler.model.errors import Unreachable
from reconciler.model.snapshot import OFFLINE
from reconciler.service.daemon.metrics import Metrics
from reconciler.service.daemon.pace import Pace
from reconciler.service.daemon.pass_log import PassLog
from reconciler.service.daemon.workers import FIRST_RETRY, LAST_RETRY, Workers
from reconciler.service.reconciler import Pass, Reconciler
from reconciler.service.specs.source import Source
from reconciler.service.target import Target

log = logging.getLogger(__name__)

BATCH_SECONDS = 1.0
"""How long changes are gathered before they are pushed as one commit."""
SNAPSHOT_SECONDS = 300
"""Others' pods come and go all day. That alone makes a commit no more often than this."""
_OUTAGE_RETRY = 2.0
HEARTBEAT = 60.0
"""An idle loop still makes a pass this often, so that the age of its snapshot tells of trouble."""
_WEBHOOK_GAP = 1.0
"""However many deliveries arrive, they cause at most one fetch in this many seconds."""


class Loop:
    def __init__(
        self,
        reconciler: Reconciler,
        source: Source,
        target: Target,
        changed: threading.Event,
        interval: float,
        workers: Workers,
        metrics: Metrics,
    ) -> None:
        """`changed` is set by the cluster's watches."""
        self._reconciler, self._source, self._target, self._interval = reconciler, source, target, interval
        self._pass_due, self._fetch_due, self._publish_due = changed, threading.Event(), threading.Event()
        source.missing_commits.on_wanted = self._fetch_due.set
        self._workers, self._metrics, self._log = workers, metrics, PassLog()
        self._events = Events(lambda result: metrics.events.labels(result).inc())
        metrics.deferred_events.set_function(lambda: len(self._events))
        self._synced, self._pace = time.monotonic(), Pace()
        self._led, self._term = False, 0
        self._delivered, self._delivered_at = False, -_WEBHOOK_GAP
        self.ready = False
        """Whether it has made a pass, or seen that another process leads."""

    def fetch_soon(self) -> None:
        """At once, unless a delivery caused a fetch a moment ago: then with the next tick."""
        if time.monotonic() - self._delivered_at < _WEBHOOK_GAP:
            self._delivered = True
        else:
            self._delivered_at = time.monotonic()
            self._fetch_due.set()

    def run(self) -> None:
        """Returns when the workers stop, with the records pushed if Git answers. Raises whatever ends a thread."""
        workers, source = self._workers, self._source
        publisher = workers.spawn(workers.repeat, "publish", self._publish, self._publish_due)
        workers.spawn(workers.repeat, "fetch", self._fetch, self._fetch_due)
        workers.spawn(workers.repeat, "events", self._events.send, threading.Event())
        workers.spawn(self._tick)
        watcher = source.path and source.repository and workers.spawn(self._watch_refs, source.repository.git_dir)
        try:
            workers.repeat("pass", self._pass, self._pass_due)
        finally:
            workers.stop()
            if watcher:
                watcher.join()
        if not workers.crash:
            publisher.join()
        if workers.crash:
            raise workers.crash
        if self._reconciler.leads():
            workers.attempt("publish", self._reconciler.publish)

    def _tick(self) -> None:
        leadership = self._reconciler.leadership
        while not self._workers.stopping.wait(_WEBHOOK_GAP):
            if leadership and not leadership.lease.is_kept() and not self._workers.stopping.is_set():
                raise RuntimeError("the thread that keeps the lease has ended")
            if leadership and not self.ready and leadership.lease.holder not in ("", leadership.lease.identity):
                log.info("Standing by: %s leads", leadership.lease.holder)
                self.ready = True
            if self._delivered:
                self._delivered, self._delivered_at = False, time.monotonic()
                self._fetch_due.set()

    def _pass(self) -> float:
        reconciler = self._reconciler
        leads = reconciler.leadership is None or self._in_office(reconciler.leadership.lease)
        self._metrics.lead(leads)
        if not leads:
            return self._interval
        self._target.advance()
        done = self._reconcile()
        self._publish_due.set()
        fleet, failures = reconciler.fleet, done.applied.failures
        if not self._target.simulated:
            self._events.note(done.applied.done, fleet.snapshot().workloads, fleet.clusters(), reconciler.clock())
        self._log.write(done._replace(plan=replace(done.plan, jobs={})) if reconciler.observing else done)
        pauses = [at - time.time() for at in (done.plan.wake_at, self._target.next_event()) if at is not None]
        pauses += [_OUTAGE_RETRY] * any(each.why != OFFLINE for each in fleet.snapshot().outages.values())
        pauses += [FIRST_RETRY] * any(isinstance(failure, Outdated) for failure in failures.values())
        pauses += [LAST_RETRY] * bool(failures)
        pauses += [] if (retry := fleet.next_retry()) is None else [retry]
        return max(0.0, min([HEARTBEAT, *pauses]))

    def _reconcile(self) -> Pass:
        reconciler = self._reconciler
        began, before = time.monotonic(), reconciler.fleet.snapshot()
        try:
            done = reconciler.reconcile()
        except Unreachable:
            if reconciler.fleet.snapshot() is before and not before.identities.keys() - {""}:
                self._metrics.unseen()
            raise
        self._metrics.passed(done, reconciler.store.records(), reconciler.fleet.snapshot(), time.monotonic() - began)
        self.ready = True
        return done

    def _in_office(self, lease: Lease) -> bool:
        """A new leader fetches first: the last one may have acted on a commit that this one has not seen."""
        if (leads := lease.is_held()) != self._led:
            log.info("Leading" if leads else f"Standing by: {lease.holder or lease.trouble or 'the lease has run out'}")
        self._led = leads
        if leads and self._term != lease.term:
            self._term = lease.term
            self._source.outage = Unreachable("the specs have not been fetched since this process took the lease")
            self._synced = -self._interval
            self._fetch_due.set()
        return leads

    def _fetch(self) -> float:
        reconciler = self._reconciler
        outage, fetched = self._source.outage, False
        try:
            self._source.fetch()
            fetched = True
            self._metrics.succeeded("fetch")
        finally:
            # A local commit counts even while the remote is down.
            with reconciler.store.lock:
                changed = self._source.refresh()
                branch = self._source.status_branch(simulated=self._target.simulated) if changed else None
            if branch and reconciler.store.branch and branch.name != reconciler.store.branch.name:
                reconciler.store.move_to(
                    branch, "" if self._target.simulated else self._source.installation.place(branch)
                )
                self._synced = -self._interval
            if fetched and outage and outage is self._source.outage:
                self._source.outage, changed = None, True
            if changed:
                self._pass_due.set()
        if self._source.missing_commits.fetch_wanted():
            with reconciler.store.lock:
                self._source.forget_results()
            self._pass_due.set()
        return self._interval

    def _publish(self) -> float:
        reconciler = self._reconciler
        if self._workers.stopping.wait(max(BATCH_SECONDS, self._pace.delay(time.monotonic()))):
            return 0
        self._publish_due.clear()
        generation = reconciler.store.generation
        if time.monotonic() - self._synced >= self._interval:
            reconciler.sync()
            self._synced = time.monotonic()
        if (reconciler.leads() and self._push()) or generation != reconciler.store.generation:
            self._pass_due.set()
        if generation == reconciler.store.generation:
            self._metrics.succeeded("push")
        return self._interval

    def _push(self) -> bool:
        store = self._reconciler.store
        before = store.pushed().commit
        try:
            return self._reconciler.publish(SNAPSHOT_SECONDS)
        finally:
            if store.pushed().commit != before:
                self._pace.count(time.monotonic())

    def _watch_refs(self, git_dir: Path) -> None:
        from watchfiles import watch

        def is_ref(_: object, path: str) -> bool:
            return not path.endswith(".lock") and ("/refs/" in path or path.endswith(("packed-refs", ".list")))

        batches = watch(
            git_dir,
            watch_filter=is_ref,
            debounce=200,
            stop_event=self._workers.stopping,
            raise_interrupt=False,
            rust_timeout=1000,
            yield_on_timeout=True,
        )
        for number, changes in enumerate(batches):
            # The first batch stands for any commit made between the first fetch and the start of the watch.
            if changes or number == 0:
                self._fetch_due.set()
