"""Writes kept logs to one cluster, and deletes those that are too old or have no room. It has a thread of its own.

The cluster is the only memory: a new process lists what is there, without the text.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from reconciler.cluster.api import Api, Rejected, ignoring
from reconciler.cluster.logs.kept import KEPT_LOG, LOG_LABEL, KeptLog, list_kept
from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.jobs import namespace_of
from reconciler.model.objects import OWNER_LABEL, Manifest
from reconciler.model.queues import KEPT_LOG_BYTES

log = logging.getLogger(__name__)

WRITES_PER_SECOND = 20
_SOURCE_BYTES = KEPT_LOG_BYTES // 2
"""The most that one job, matrix or schedule may take of its queue's room, so that it cannot push out all the rest."""
_BACKLOG_BYTES = 64 * 2**20
"""The most that waits in memory to be written."""
_LIST_EVERY = 3600
_RETRY_AFTER = 15
_MAX_TRIES = 4


def without_room(logs: Collection[KeptLog], source: str) -> list[KeptLog]:
    """Returns those of a queue's logs that have to go, now that one job, matrix or schedule has got another.

    Its own oldest go until it is within its part, and then the oldest of all.
    """
    newest_first = sorted(logs, key=lambda each: (each.ended, each.name), reverse=True)
    surplus, of_source, of_all = [], 0, 0
    for each in newest_first:
        if each.source == source:
            of_source += each.size
            if of_source > _SOURCE_BYTES:
                surplus.append(each)
                continue
        of_all += each.size
        if of_all > KEPT_LOG_BYTES:
            surplus.append(each)
    return surplus


def lacks_a_right(error: ReconcilerError) -> bool:
    """True if RBAC has refused a request. A quota, a policy and a namespace that is going also answer with 403."""
    return isinstance(error, Rejected) and error.status == 403 and str(error).startswith('User "')


@dataclass(slots=True)
class _Unwritten:
    log: KeptLog
    manifest: Manifest
    tries: int = 0


class LogStore:
    """The kept logs of one installation in one cluster."""

    def __init__(self, api: Api, owner: str, clock: Callable[[], int], keep: Mapping[str, int]) -> None:
        """`keep` is each queue's `keepLogs`, by name."""
        self._api, self._owner, self._clock, self._keep = api, owner, clock, keep
        self._logs: dict[tuple[str, str], KeptLog] = {}
        """What is stored, by namespace and name."""
        self._unwritten: deque[_Unwritten] = deque()
        self._added, self._taken = 0, 0
        """The bytes that have gone into that backlog, and out of it. Each has one thread that changes it."""
        self._surplus: deque[KeptLog] = deque()
        """What has yet to be deleted."""
        self._list_at, self._expire_at = 0.0, 0.0
        self._refusing: set[str] = set()
        """The namespaces whose refusal has been logged."""
        self.refused: set[str] = set()
        """The verbs for which the last request lacked the right."""
        self.is_listed = False
        self.has_tried = threading.Event()
        """Set once the first list has succeeded or failed."""
        self._is_failing = False
        self._wake, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._run, name="kept logs", daemon=True).start()

    def set_keep(self, keep: Mapping[str, int]) -> None:
        self._keep, self._expire_at = keep, 0
        self._wake.set()

    def has(self, namespace: str, uid: str) -> bool:
        """True if the final log of the pod with that UID is stored."""
        return (namespace, f"log-{uid}") in self._logs

    def add(self, kept: KeptLog, manifest: Manifest) -> None:
        """Has a log written soon, unless too much waits already."""
        if self._added - self._taken < _BACKLOG_BYTES:
            self._added += kept.size
            self._unwritten.append(_Unwritten(kept, manifest))
            self._wake.set()

    def is_busy(self) -> bool:
        """True if there is work to do, and the cluster takes it."""
        has_work = self._unwritten or self._surplus or self._expire_at <= self._clock()
        return bool(has_work) and not self._is_failing

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    def _run(self) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            try:
                has_worked, self._is_failing = self._work(), False
            except Exception as error:
                if not isinstance(error, ReconcilerError):
                    contain(error, "the kept logs")
                self._is_failing = True
                self.has_tried.set()
                self._closed.wait(max(_RETRY_AFTER, error.retry_after if isinstance(error, Unreachable) else 0))
                continue
            if has_worked:
                self._closed.wait(1 / WRITES_PER_SECOND)
            else:
                self._wake.wait(min(self._list_at - time.monotonic(), self._expire_at - self._clock()))

    def _work(self) -> bool:
        """Sends the request that is next, and returns whether there was one. Room is made before more is written."""
        if self._list_at <= time.monotonic():
            self._list()
        if self._expire_at <= self._clock():
            self._expire()
        if self._surplus:
            ref = self._surplus[0].ref
            self._request("delete", lambda: self._api.delete(ref, "Background"))
            self._surplus.popleft()
        elif self._unwritten:
            self._write_next()
        else:
            return False
        return True

    def _list(self) -> None:
        try:
            found = list_kept(self._api, "", f"{OWNER_LABEL}={self._owner},{LOG_LABEL}")
        except Rejected as rejection:
            if lacks_a_right(rejection):
                self.refused.add("list")
            raise
        self.refused.discard("list")
        self._logs = {(each.ref.namespace, each.name): each for each in found}
        self._list_at, self._expire_at, self.is_listed = time.monotonic() + _LIST_EVERY, 0, True
        self.has_tried.set()

    def _expire(self) -> None:
        """Drops the logs whose time is over, and notes when the next one's is."""
        now, keep = self._clock(), self._keep
        for each in list(self._logs.values()):
            if self._expiry(each) <= now:
                self._drop(each)
        self._expire_at = min(map(self._expiry, self._logs.values()), default=now + _LIST_EVERY)
        if keep is not self._keep:
            self._expire_at = 0

    def _expiry(self, kept: KeptLog) -> int:
        return kept.ended + self._keep.get(kept.queue, kept.keep)

    def _drop(self, kept: KeptLog) -> None:
        if self._logs.pop((kept.ref.namespace, kept.name), None):
            self._surplus.append(kept)

    def _write_next(self) -> None:
        """Writes the log that has waited longest, unless it is the very one that its queue has no room for."""
        item = self._unwritten[0]
        new, namespace = item.log, namespace_of(item.log.job)
        beside = [each for (ns, _), each in self._logs.items() if ns == namespace and each.queue == new.queue]
        outdated = [each for each in beside if each.uid == new.uid and each.name != new.name]
        surplus = without_room([new, *(each for each in beside if each.uid != new.uid)], new.source)
        item.tries += 1
        is_wanted = new not in surplus and item.tries <= _MAX_TRIES and self._expiry(new) > self._clock()
        if is_wanted and self._request("create", lambda: self._api.create(KEPT_LOG, item.manifest), namespace):
            self._logs[namespace, new.name] = new
            self._expire_at = min(self._expire_at, self._expiry(new))
            for each in (*outdated, *surplus):
                self._drop(each)
        self._taken += self._unwritten.popleft().log.size

    def _request(self, verb: str, send: Callable[[], object], namespace: str = "") -> bool:
        """Sends a write, and returns whether it was taken. A refusal is noted, and no answer raises Unreachable."""
        try:
            # The name is the pod's own, so the object that has it is from an earlier try.
            with ignoring(409):
                send()
        except Rejected as rejection:
            if lacks_a_right(rejection):
                self.refused.add(verb)
            elif namespace and namespace not in self._refusing:
                self._refusing.add(namespace)
                # A webhook's message could quote the log.
                log.warning(
                    "A log is not kept: namespace %s refuses its ControllerRevision (%d)", namespace, rejection.status
                )
            return False
        self.refused.discard(verb)
        return True
