"""The loop of `run`: a pass whenever the cluster, the specs or the clock call for one.

Fetching the specs and publishing the records have threads of their own, so that admission goes on while Git hangs.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from reconciler.cluster.api import Outdated
from reconciler.cluster.leader.lease import Lease
from reconciler.model.errors import Unreachable
from reconciler.model.snapshot import OFFLINE
from reconciler.service.daemon import stop_mark
from reconciler.service.daemon.relay import Relay
from reconciler.service.daemon.workers import FIRST_RETRY, LAST_RETRY, Workers
from reconciler.service.notifications.couriers import couriers_for
from reconciler.service.reconciler import Pass, Reconciler
from reconciler.service.specs.source import Source
from reconciler.service.subscribers.metrics import Metrics
from reconciler.service.subscribers.registry import Subscribers
from reconciler.service.target import Target

log = logging.getLogger(__name__)

BATCH_SECONDS = 1.0
"""How long changes are gathered before they are pushed as one commit."""
PUSH_GAP, PUSH_BURST = 10.0, 30
"""The seconds between pushes while the cluster stays busy, and how many may go at once after a quiet spell."""
SNAPSHOT_SECONDS = 300
"""The least time between commits that only change the snapshot, since others' pods come and go all day."""
HEARTBEAT = 60.0
"""An idle loop still makes a pass this often, so that the age of its snapshot tells of trouble."""
_OUTAGE_RETRY = 2.0
_LAST_NOTIFICATIONS = 5.0
"""The seconds that notifications get after the last push. The next leader sends the rest."""
_WEBHOOK_GAP = 1.0
"""However many deliveries arrive, they cause at most one fetch in this many seconds."""


class Loop:
    """The work of `run`'s threads. `_pass`, `_fetch` and `_publish` each do one round, and return the next pause."""

    def __init__(
        self,
        reconciler: Reconciler,
        source: Source,
        target: Target,
        pass_due: threading.Event,
        interval: float,
        workers: Workers,
        metrics: Metrics,
        *,
        has_webhook: bool,
        on_commits: Callable[[], None],
    ) -> None:
        """The cluster's watches set `pass_due`. `interval` is the seconds between polls of the remote.

        `on_commits` is called when the clone may have new specs or records. It must return at once.
        """
        self._on_commits = on_commits
        self.fetched_at: int | None = None
        """When the specs were last fetched."""
        self._reconciler, self._source, self._target, self._interval = reconciler, source, target, interval
        self._pass_due, self._fetch_due, self._publish_due = pass_due, threading.Event(), threading.Event()
        source.missing_commits.on_wanted = self._fetch_due.set
        self._workers, self._metrics = workers, metrics
        self._subscribers = Subscribers(reconciler, metrics, simulated=target.simulated)
        self._couriers, self._notify_due = couriers_for(reconciler, source), threading.Event()
        metrics.notifier = self._couriers.notifier if self._couriers else None
        self._published: int | None = None
        """The generation of the records that this process last pushed, or found to be the branch's newest."""
        self._push_limit = PushRateLimit()
        self._synced_at = time.monotonic()
        """When the status branch was last fetched. Minus infinity asks for a fetch before the next push."""
        self._was_leading, self._term, self._lease_trouble = False, 0, ""
        self._delivery_waits, self._delivered_at = False, -math.inf
        self._relay: Relay | None = None
        if has_webhook and reconciler.leadership:
            self._relay = Relay(target.home(), source.installation.known_name, reconciler.leads, self._fetch_soon)
        self._has_begun = False
        """Whether it has made a pass, or seen that another process leads."""
        self._cluster_failed = False
        """Whether the last pass failed because the only cluster could not be read."""
        self._has_acted = False
        """Whether the last pass applied a step. Only the next one records what came of that."""

    def run(self) -> None:
        """Run until the workers stop, then push the records and a mark if Git answers. Raises what ends a thread."""
        workers, source, watcher = self._workers, self._source, None
        publisher = workers.spawn(workers.repeat, "publish", self._publish, self._publish_due)
        workers.spawn(workers.repeat, "fetch", self._fetch, self._fetch_due)
        workers.spawn(workers.repeat, "events", self._subscribers.events.send, threading.Event())
        workers.spawn(workers.repeat, "notify", self._notify, self._notify_due)
        workers.spawn(self._tick)
        if self._relay:
            workers.spawn(workers.repeat, "relay", self._relay.exchange, threading.Event())
        if source.path and source.repository:
            watcher = workers.spawn(self._watch_refs, source.repository.git_dir)
        try:
            workers.repeat("pass", self._pass, self._pass_due)
        finally:
            workers.stop()
            if watcher:
                watcher.join()
        if not workers.crash:
            if self._has_acted:
                # A job that has just started would otherwise be shown as one that waits, and never will.
                workers.attempt("pass", self._pass)
            publisher.join()
        if workers.crash:
            raise workers.crash
        if self._reconciler.leads():
            is_pushed, _ = workers.attempt("publish", self._reconciler.publish)
            if self._couriers and self._published == self._reconciler.store.generation:
                self._couriers.finish(_LAST_NOTIFICATIONS)
            # After a failed pass the branch may have lost commits, and a mark on top would keep those from coming back.
            if is_pushed and not workers.errors.get("pass"):
                self._resign_and_mark()

    def _resign_and_mark(self) -> None:
        """Free the lease for a standby, and if none takes it, say on the status branch that nothing is reconciling."""
        self._reconciler.resign()
        mark = partial(stop_mark.mark_stop, self._reconciler, self._target)
        marking = self._workers.spawn(self._workers.attempt, "publish", mark)
        marking.join(stop_mark.PUSH_SECONDS)
        if marking.is_alive():
            log.warning("The stop could not be recorded in time, so `status` may not tell of it")

    def on_delivery(self) -> None:
        """Have the specs fetched for a webhook, by this process and by the leader."""
        self._fetch_soon()
        if self._relay:
            self._relay.on_delivery()

    def _fetch_soon(self) -> None:
        """Ask for a fetch: at once, or with the next tick if a delivery caused one a moment ago."""
        now = time.monotonic()
        self._delivery_waits = now - self._delivered_at < _WEBHOOK_GAP
        if not self._delivery_waits:
            self._delivered_at = now
            self._fetch_due.set()

    def unready(self) -> str:
        """Why this process can neither make passes nor take them over, or nothing if it can."""
        lease = self._reconciler.leadership.lease if self._reconciler.leadership else None
        if self._cluster_failed or (lease and lease.is_failing and not lease.is_held()):
            return "the cluster does not answer, or does not accept this process: see the log"
        return "" if self._has_begun else "no pass has been made, and no other leader seen"

    def _pass(self) -> float:
        """Make a pass if this process leads, and tell the subscribers once the records' lock is free again."""
        reconciler = self._reconciler
        leads = reconciler.leads()
        if reconciler.leadership:
            self._follow_lease(reconciler.leadership.lease, leads=leads)
        self._metrics.set_leading(leads)
        if not leads:
            self._cluster_failed = False
            return self._interval
        self._target.advance()
        began, last_snapshot = time.monotonic(), reconciler.fleet.snapshot()
        try:
            result = reconciler.reconcile()
        except Unreachable:
            # With no new snapshot and no named cluster, it was the only cluster that failed, and not Git.
            is_alone = not last_snapshot.identities.keys() - {""}
            self._cluster_failed = is_alone and reconciler.fleet.snapshot() is last_snapshot
            if self._cluster_failed:
                self._metrics.set_unreachable()
            raise
        self._publish_due.set()
        self._subscribers.notify(result, time.monotonic() - began)
        self._has_begun, self._cluster_failed, self._has_acted = True, False, bool(result.applied.done)
        return self._pause_after(result)

    def _follow_lease(self, lease: Lease, *, leads: bool) -> None:
        """Log a change of leadership, and treat the specs as stale after an election until they are fetched again.

        The last leader may have acted on a commit that this process has not seen.
        """
        if leads != self._was_leading:
            log.info("Leading" if leads else f"Standing by: {lease.holder or lease.trouble or 'the lease has run out'}")
        self._was_leading = leads
        if leads and self._term != lease.term:
            self._term, self._synced_at = lease.term, -math.inf
            self._source.outage = Unreachable("the specs have not been fetched since this process took the lease")
            self._fetch_due.set()

    def _pause_after(self, result: Pass) -> float:
        """The seconds until the next pass, unless something wakes the loop sooner."""
        pauses = [HEARTBEAT, self._reconciler.fleet.next_retry()]
        pauses += [at - time.time() for at in (result.plan.wake_at, self._target.next_event()) if at is not None]
        pauses += [_OUTAGE_RETRY for outage in result.snapshot.outages.values() if outage.why != OFFLINE]
        pauses += [FIRST_RETRY if isinstance(why, Outdated) else LAST_RETRY for why in result.applied.failures.values()]
        return max(0.0, min(pause for pause in pauses if pause is not None))

    def _fetch(self) -> float:
        """Fetch the specs, and any earlier commits that a pass found missing. Ask for a pass if anything came."""
        source = self._source
        outage, fetched = source.outage, False
        try:
            source.fetch()
            fetched, self.fetched_at = True, int(time.time())
            self._metrics.succeeded("fetch")
        finally:
            # A local commit counts even while the remote is down.
            changed = self._refresh_specs()
            # An outage that was set during this fetch, by an election, needs a fetch of its own.
            if fetched and outage and outage is source.outage:
                source.outage, changed = None, True
            if changed:
                self._pass_due.set()
                self._on_commits()
        if source.missing_commits.fetch_wanted():
            with self._reconciler.store.lock:
                source.forget_results()
            self._pass_due.set()
        return self._interval

    def _refresh_specs(self) -> bool:
        """Move to the newest commit in the clone, and to the status branch that it names. True if it is a new one."""
        source, store, simulated = self._source, self._reconciler.store, self._target.simulated
        with store.lock:
            changed = source.refresh()
            branch = source.status_branch(simulated=simulated) if changed else None
        if branch and store.branch and branch.name != store.branch.name:
            store.move_to(branch, "" if simulated else source.installation.place(branch))
            self._synced_at = -math.inf
        return changed

    def _publish(self) -> float:
        """Gather changes for a moment, fetch the status branch if that is due, and push if this process leads."""
        reconciler, store = self._reconciler, self._reconciler.store
        if self._workers.stopping.wait(max(BATCH_SECONDS, self._push_limit.delay(time.monotonic()))):
            return 0
        self._publish_due.clear()
        generation = store.generation
        if time.monotonic() - self._synced_at >= self._interval:
            reconciler.sync()
            self._synced_at = time.monotonic()
            self._on_commits()
        if reconciler.leads():
            self._push()
        if generation == store.generation:
            self._metrics.succeeded("push")
        else:
            # Another process's records have replaced ours, so the changes have to be worked out again.
            self._pass_due.set()
        return self._interval

    def _push(self) -> None:
        """Publish the records. A commit counts against the rate limit even if a later part of publishing fails."""
        store = self._reconciler.store
        before, generation = store.pushed().commit, store.generation
        try:
            if self._reconciler.publish(SNAPSHOT_SECONDS):
                self._pass_due.set()
            self._published = generation
        finally:
            if store.pushed().commit != before:
                self._push_limit.count(time.monotonic())
                self._published = generation
                self._on_commits()
            self._notify_due.set()

    def _notify(self) -> None:
        """Hand the pushed notifications to their receivers' threads. Older records would repeat what was sent."""
        if self._couriers and self._reconciler.leads() and self._published == self._reconciler.store.generation:
            self._couriers.dispatch()

    def _tick(self) -> None:
        """Each second, check the lease's thread, notice another leader, and fetch for a delivery that was put off."""
        lease = self._reconciler.leadership.lease if self._reconciler.leadership else None
        while not self._workers.stopping.wait(_WEBHOOK_GAP):
            if lease and not lease.is_kept() and not self._workers.stopping.is_set():
                raise RuntimeError("the thread that keeps the lease has ended")
            if lease and not self._has_begun and lease.holder not in ("", lease.identity):
                log.info("Standing by: %s leads", lease.holder)
                self._has_begun = True
            if lease:
                self._log_lease_trouble(lease)
            if self._delivery_waits:
                self._delivery_waits, self._delivered_at = False, time.monotonic()
                self._fetch_due.set()

    def _log_lease_trouble(self, lease: Lease) -> None:
        """Log why the lease cannot be reached, once for each cause. A standby makes no pass that would tell."""
        trouble = lease.trouble if lease.is_failing else ""
        if trouble and trouble != self._lease_trouble:
            log.error("The lease cannot be taken or renewed, and is tried again: %s", trouble)
        elif self._lease_trouble and not trouble:
            log.info("The lease can be reached again")
        self._lease_trouble = trouble

    def _watch_refs(self, git_dir: Path) -> None:
        """Ask for a fetch whenever a ref of a local repository changes, so that a commit is applied at once."""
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


class PushRateLimit:
    """A token bucket for pushes. GitHub asks for at most six a minute, and may throttle beyond that.

    The burst means that only a cluster that stays busy has to wait.
    """

    def __init__(self) -> None:
        self._full_at = -math.inf
        """When a whole burst is allowed again."""

    def delay(self, now: float) -> float:
        """The seconds until the next push is allowed."""
        return max(0.0, self._full_at - (PUSH_BURST - 1) * PUSH_GAP - now)

    def count(self, now: float) -> None:
        """Note that a push was made."""
        self._full_at = max(self._full_at, now) + PUSH_GAP
