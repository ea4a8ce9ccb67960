"""The Lease that makes one process the only writer in a cluster.

It guards against two failures:

- Two processes write at once. The holder stops writing two thirds of a duration after its last renewal, and a rival
  takes over only once it has seen the Lease stand still for at least that long.
- An earlier holder's create lands late. While the job's workload exists, the create meets a 409 and does no harm. If
  the job had ended and its workload had gone, it would run again. So after a takeover no finalizer is released for a
  while, which is called the release delay.

The client library's own elector goes by the wall clock and does not tell its deadline, which every write here has to
check. Deadlines here are on this process's monotonic clock, so no two clocks need to agree.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.namespaces import create_own, own_ref
from reconciler.cluster.urgency import urgently
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.objects import LEASE, PREFIX, Manifest, dig, ref_of
from reconciler.model.times import format_instant, parse_instant

DURATION = 15
"""The default length of a lease, in seconds."""
RELEASE_DELAY = 8
"""The length of the release delay, in lease durations. By default, that is as long as a create can be in flight."""

_WRITABLE_SHARE = 2 / 3
"""For what share of the duration the holder may write. The rest is for a write that is already on its way."""
_TAKEN_OVER = PREFIX + "taken-over"
"""The annotation that says when the release delay began.

That is when a holder was deposed, or when one that then gave up the lease lost the answer to a create.
"""


class NotLeader(Unreachable):
    """This process does not hold the lease, so nothing was written."""


class Lease:
    """One process's side of one Lease object: it acquires, renews and gives up the lease, and knows its deadline."""

    def __init__(self, api: Api, owner: str, identity: str, duration: int, on_change: Callable[[], None]) -> None:
        self._api, self._owner, self.identity, self.duration = api, owner, identity, duration
        self._ref, self._on_change = own_ref(LEASE, owner), on_change
        self._deadline = self._release_delay_ends = 0.0
        """Until when this process may write, on the monotonic clock. The release delay ends by the wall clock."""
        self._version_seen, self._renewals_seen = ("", 0.0), -1
        """Another holder's last resourceVersion with the time that it was first seen, and how often it has changed."""
        self._closed, self._thread = threading.Event(), threading.Thread(target=self._keep, daemon=True)
        self._first_identity, self._taking = identity, False
        self._in_flight: set[object] = set()
        """A token for each create of a workload that is waiting for its answer."""
        self._create_lost_at = 0.0
        """When the last create of a workload failed with no answer, on the wall clock."""
        self.holder = self.uid = ""
        self.term = 0
        """A count that rises each time this process acquires the lease, and not when it renews it."""
        self.deposed_another = False
        """Whether this term began by taking the lease from a holder that had not given it up."""
        self.trouble = ""
        """The error of the last try to acquire or renew the lease that failed."""
        self.is_failing = False
        """Whether the latest try of the thread that keeps the lease has failed."""

    def is_held(self) -> bool:
        """True if this process may write now. It sends no request."""
        return time.monotonic() < self._deadline and not self._closed.is_set()

    def check(self) -> None:
        """Raises NotLeader unless this process may write now."""
        if not self.is_held():
            rival = self.holder not in ("", self.identity)
            raise NotLeader(f"{self.holder} holds the lease" if rival else f"the lease is not held: {self.trouble}")

    def is_renewed(self) -> bool:
        """True if another holder has been seen to renew the lease, and so is alive."""
        return self._renewals_seen > 0

    def delays_releases(self) -> bool:
        """True during the release delay, in which workloads must keep their finalizers and so their names."""
        return time.time() < self._release_delay_ends

    def keep(self) -> None:
        """Starts the thread that acquires the lease whenever it is free, and renews it while it is ours."""
        self._thread.start()

    def is_kept(self) -> bool:
        """True while that thread is alive."""
        return self._thread.is_alive()

    def try_acquire(self) -> None:
        """Makes one try to acquire or renew the lease. `is_held` tells the result. Raises Unreachable."""
        began = time.monotonic()
        try:
            found = self._api.get(self._ref)
            # Deleting the Lease does not stop its holder, so another process's term is waited out all the same.
            if found or self.holder == self.identity:
                self.holder = dig(found, "spec", "holderIdentity") or ""
            if self.holder != self.identity:
                self._deadline = 0
                if self.holder and not self._has_expired(found, began):
                    return
                self._begin_taking()
            written = self._write(found)
        except Rejected as rejection:
            # Another process wrote the Lease first.
            if rejection.status == 409:
                return
            raise Unreachable(f"cannot write {self._ref}: {rejection}") from None
        if self._taking:
            self.term, self._taking = self.term + 1, False
        self.uid = written["metadata"]["uid"]
        if taken_over := dig(written, "metadata", "annotations", _TAKEN_OVER):
            self._release_delay_ends = parse_instant(taken_over) + RELEASE_DELAY * self.duration
        # The deadline counts from before the request, since a rival may have seen the write from then on.
        self.holder, self._deadline = self.identity, began + self.duration * _WRITABLE_SHARE

    @contextmanager
    def creating(self) -> Iterator[None]:
        """Wraps the create of a workload, so that `close` can tell the next holder of one that may yet land."""
        token = object()
        self._in_flight.add(token)
        try:
            yield
        except Unreachable:
            self._create_lost_at = time.time()
            raise
        finally:
            self._in_flight.discard(token)

    def close(self) -> None:
        """Gives up the lease, so that the next holder need not wait for it to run out.

        If a create may still land, the next holder is left a release delay, unless one that ends later is under way.
        """
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join(self.duration / 3)
        held = time.monotonic() < self._deadline
        self._deadline = 0
        lost_at = time.time() if self._in_flight else self._create_lost_at
        prolongs = lost_at + RELEASE_DELAY * self.duration > max(self._release_delay_ends, time.time())
        annotations = {_TAKEN_OVER: format_instant(int(lost_at))} if prolongs else {}
        with suppress(ReconcilerError), urgently(self._request_limit()):
            if held and (found := self._api.get(self._ref)) and dig(found, "spec", "holderIdentity") == self.identity:
                patch = {"metadata": {"annotations": annotations}, "spec": {"holderIdentity": None}}
                self._api.patch(ref_of(LEASE, found), patch)

    def _keep(self) -> None:
        """Tries for the lease until it is closed."""
        was_held, term = self.is_held(), self.term
        pause = self._pause(None)
        while not self._closed.wait(pause):
            failure = None
            try:
                with urgently(self._request_limit()):
                    self.try_acquire()
            except Unreachable as error:
                failure, self.trouble = error, str(error)
            self.is_failing, pause = failure is not None, self._pause(failure)
            before = was_held, term
            was_held, term = self.is_held(), self.term
            if (was_held, term) != before:
                self._on_change()

    def _request_limit(self) -> float:
        """Returns the seconds that one request may take: half of the time to write, so a hung one can be sent again."""
        return max(1, self.duration * _WRITABLE_SHARE / 2)

    def _pause(self, failure: Unreachable | None) -> float:
        """Returns the seconds until the next try. A standby tries more often than a holder, so as to take over soon.

        A holder whose try has failed hurries too. If the server has asked for a pause, a holder only slows to its usual
        pace: to lose the lease would cost that server a new list of everything.
        """
        renewal, check = self.duration / 7.5, self.duration / 30
        if failure is None:
            return renewal if self.is_held() else check
        asked = max(check, failure.retry_after)
        return min(asked, renewal) if self.is_held() else asked

    def _begin_taking(self) -> None:
        """Notes that a new term is beginning. This comes before the write, whose reply may be lost.

        Each term has an identity of its own, so that the admission policy refuses a create left over from an earlier
        one.
        """
        self._taking, self.deposed_another = True, bool(self.holder)
        if self.term:
            self.identity = f"{self._first_identity}+{self.term}"

    def _has_expired(self, lease: Manifest | None, now: float) -> bool:
        """Notes the version of another holder's Lease, and returns whether it has stood still for its duration.

        A Lease that is overdue by its own `renewTime` is not taken at once, because clocks may differ. It is waited for
        until its holder must have stopped writing.
        """
        if self._version_seen[0] != (version := dig(lease, "metadata", "resourceVersion") or "deleted"):
            self._version_seen, self._renewals_seen = (version, time.monotonic()), self._renewals_seen + 1
        still, duration = now - self._version_seen[1], dig(lease, "spec", "leaseDurationSeconds") or self.duration
        renewed = dig(lease, "spec", "renewTime")
        overdue = renewed and parse_instant(renewed) + duration < time.time()
        return still >= duration * (_WRITABLE_SHARE if overdue else 1)

    def _write(self, found: Manifest | None) -> Manifest:
        """Writes this process in as the holder. The write carries the version that was read, so only one rival wins."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec: Manifest = {"holderIdentity": self.identity, "leaseDurationSeconds": self.duration, "renewTime": now}
        if self.holder != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": (dig(found, "spec", "leaseTransitions") or 0) + 1}
        annotations = {} if self.holder in ("", self.identity) else {_TAKEN_OVER: format_instant(int(time.time()))}
        body = {"metadata": {"annotations": annotations}, "spec": spec}
        if found:
            return self._api.patch(ref_of(LEASE, found), body)
        return create_own(self._api, LEASE, self._owner, body)
