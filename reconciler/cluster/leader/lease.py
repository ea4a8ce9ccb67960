"""The Lease that makes one process the only writer in a cluster.

The client library's own elector goes by the wall clock and tells nobody its deadline, which every write here has to
check. Deadlines are on this process's monotonic clock, so no two clocks need to agree.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.execute.namespaces import create_own, own_ref
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.objects import LEASE, PREFIX, Manifest, dig, ref_of
from reconciler.model.times import format_instant, parse_instant

DURATION = 15
QUARANTINE = 8
"""For how many durations no finalizer is released while an earlier holder's create may land: it must meet a 409."""

_TRUSTED = 2 / 3
"""For what part of the duration its holder writes. The rest is for a write that is already on its way."""
_TAKEN_OVER = PREFIX + "taken-over"
"""When the quarantine began: a holder was deposed, or sent a create that it gave up the lease without an answer to."""


class NotLeader(Unreachable):
    """Nothing was written."""


class Lease:
    def __init__(self, api: Api, owner: str, identity: str, duration: int, on_change: Callable[[], None]) -> None:
        self._api, self._owner, self.identity, self.duration = api, owner, identity, duration
        self._ref, self._on_change = own_ref(LEASE, owner), on_change
        self._deadline = self._quarantine_ends = 0.0
        self._sighting, self._renewals_seen = ("", 0.0), -1
        self._closed, self._thread = threading.Event(), threading.Thread(target=self._keep, daemon=True)
        self._first_identity, self._taking = identity, False
        self._in_flight: set[object] = set()
        self._lost_at = 0.0
        self.holder = self.uid = ""
        self.term = 0
        """Rises each time it is taken from, or after, another holder."""
        self.deposed_another = False
        self.trouble = ""

    def is_held(self) -> bool:
        return time.monotonic() < self._deadline and not self._closed.is_set()

    def check(self) -> None:
        if not self.is_held():
            others = self.holder not in ("", self.identity)
            raise NotLeader(f"{self.holder} holds the lease" if others else f"the lease is not held: {self.trouble}")

    def is_renewed(self) -> bool:
        """Whether another holder has been seen to renew it, and so is alive."""
        return self._renewals_seen > 0

    def in_quarantine(self) -> bool:
        return time.time() < self._quarantine_ends

    def keep(self) -> None:
        """From now on, take it whenever it is free and renew it while it is ours."""
        self._thread.start()

    def is_kept(self) -> bool:
        return self._thread.is_alive()

    def claim(self) -> None:
        """One try to take or renew it. Raises Unreachable."""
        began = time.monotonic()
        try:
            found = self._api.get(self._ref)
            # Deleting the Lease does not stop its holder, so another's is waited out all the same.
            if found or self.holder == self.identity:
                self.holder = dig(found, "spec", "holderIdentity") or ""
            if self.holder != self.identity:
                self._deadline = 0
                if self.holder and not self._has_expired(found, began):
                    return
                self._begin_taking()
            written = self._write(found)
        except Rejected as rejection:
            if rejection.status == 409:
                return
            raise Unreachable(f"cannot write {self._ref}: {rejection}") from None
        if self._taking:
            self.term, self._taking = self.term + 1, False
        self.uid = written["metadata"]["uid"]
        if taken_over := dig(written, "metadata", "annotations", _TAKEN_OVER):
            self._quarantine_ends = parse_instant(taken_over) + QUARANTINE * self.duration
        self.holder, self._deadline = self.identity, began + self.duration * _TRUSTED

    @contextmanager
    def creating(self) -> Iterator[None]:
        """Around the create of a workload, so that the next holder learns of one that may yet land."""
        self._in_flight.add(token := object())
        try:
            yield
        except Unreachable:
            self._lost_at = time.time()
            raise
        finally:
            self._in_flight.discard(token)

    def close(self) -> None:
        """Give it up, so that the next holder need not wait."""
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join(self.duration / 3)
        held = time.monotonic() < self._deadline
        self._deadline = 0
        lost_at = time.time() if self._in_flight else self._lost_at
        prolongs = lost_at + QUARANTINE * self.duration > max(self._quarantine_ends, time.time())
        notes = {_TAKEN_OVER: format_instant(int(lost_at))} if prolongs else {}
        with suppress(ReconcilerError):
            if held and (found := self._api.get(self._ref)) and dig(found, "spec", "holderIdentity") == self.identity:
                patch = {"metadata": {"annotations": notes}, "spec": {"holderIdentity": None}}
                self._api.patch(ref_of(LEASE, found), patch)

    def _keep(self) -> None:
        was_held, term = self.is_held(), self.term
        while not self._closed.wait(self.duration / (7.5 if was_held else 30)):
            try:
                self.claim()
            except Unreachable as error:
                self.trouble = str(error)
            if (was_held, term) != (was_held := self.is_held(), term := self.term):
                self._on_change()

    def _begin_taking(self) -> None:
        """Noted before the write, whose reply may be lost.

        Each term has an identity of its own, so that the policy refuses a create left over from an earlier one.
        """
        self._taking, self.deposed_another = True, bool(self.holder)
        if self.term:
            self.identity = f"{self._first_identity}+{self.term}"

    def _has_expired(self, lease: Manifest | None, now: float) -> bool:
        """If it has stood still for its duration.

        One that is overdue by its own time is waited for only until its holder must have stopped: clocks may differ.
        """
        if self._sighting[0] != (version := dig(lease, "metadata", "resourceVersion") or "deleted"):
            self._sighting, self._renewals_seen = (version, time.monotonic()), self._renewals_seen + 1
        still, duration = now - self._sighting[1], dig(lease, "spec", "leaseDurationSeconds") or self.duration
        renewed = dig(lease, "spec", "renewTime")
        overdue = renewed and parse_instant(renewed) + duration < time.time()
        return still >= duration * (_TRUSTED if overdue else 1)

    def _write(self, found: Manifest | None) -> Manifest:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec: Manifest = {"holderIdentity": self.identity, "leaseDurationSeconds": self.duration, "renewTime": now}
        if self.holder != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": (dig(found, "spec", "leaseTransitions") or 0) + 1}
        notes = {} if self.holder in ("", self.identity) else {_TAKEN_OVER: format_instant(int(time.time()))}
        body = {"metadata": {"annotations": notes}, "spec": spec}
        if found:
            return self._api.patch(ref_of(LEASE, found), body)
        return create_own(self._api, LEASE, self._owner, body)
