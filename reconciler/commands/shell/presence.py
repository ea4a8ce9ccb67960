"""What a client does in the background: it renews a session's heartbeat, and watches a job's time limit."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace

from reconciler.cluster.api import Api
from reconciler.cluster.observe.released import limit_ends, mark_of
from reconciler.model.diagnostics import with_detail
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import Manifest, Ref
from reconciler.model.phases import FINAL
from reconciler.model.sessions import ABANDONED_AFTER, HEARTBEAT_EVERY, SILENT_AFTER, heartbeat, last_heartbeat
from reconciler.model.times import MINUTE, format_duration
from reconciler.reports.text import minute
from reconciler.workloads.registry import adapter_for

WARN_BEFORE = 10 * MINUTE
LOOK_EVERY = 5
"""How many seconds pass between two reads of a job that the user is in."""


@contextmanager
def repeating(work: Callable[[], object], seconds: float) -> Iterator[None]:
    """Do some work on another thread, at once and then every so often."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.is_set():
            work()
            stopped.wait(seconds)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


class Heartbeat:
    """Tells the reconciler that a session's client is there, and warns the terminal if it cannot."""

    def __init__(self, api: Api, session: Ref, age: float, alert: Callable[[str], None]) -> None:
        """The session is `age` seconds old now. That grows by the wall clock, which runs on while a laptop sleeps."""
        self._api, self._ref, self._alert = api, replace(session, version=""), alert
        self._created, self._failures = time.time() - age, 0

    def running(self) -> AbstractContextManager[None]:
        """Renew the heartbeat for the length of a block."""
        return repeating(self.renew, HEARTBEAT_EVERY)

    def renew(self) -> None:
        """Renew the heartbeat, unless the session is gone or has come to be kept."""
        try:
            found = self._api.get(self._ref)
            if found and last_heartbeat(found) is not None:
                self._api.patch(self._ref, {"metadata": {"annotations": heartbeat(time.time() - self._created)}})
            self._failures = 0
        except ReconcilerError as error:
            # An open terminal outlasts the credentials that it was opened with, so its user would not notice.
            self._failures += 1
            if self._failures == SILENT_AFTER // HEARTBEAT_EVERY:
                job_id, left = f"{self._ref.namespace}/{self._ref.name}", ABANDONED_AFTER - SILENT_AFTER
                self._alert(
                    f"The heartbeat of {job_id} cannot be renewed: {str(error).rstrip('.')}. If that lasts, it is "
                    f"ended in about {format_duration(left)}. If your login has expired, log in again and run "
                    f"`reconciler exec {job_id}` in another terminal."
                )


def has_ended(workload: Manifest) -> bool:
    """True if a workload is being deleted, or its controller says that it is over."""
    adapter = adapter_for(workload)
    return "deletionTimestamp" in workload["metadata"] or bool(adapter and adapter.progress(workload).phase in FINAL)


class Lookout:
    """Warns the terminal before a job's time limit, which `extend` may move, and when the job is being stopped."""

    def __init__(self, job_id: str, alert: Callable[[str], None]) -> None:
        self._id, self._alert = job_id, alert
        self._warned_of: int | None = None
        self._ends: int | None = None
        self.is_over = False
        """Whether the job has ended, or is being stopped."""

    def look(self, api: Api, ref: Ref, now: float) -> None:
        """Tell once of each limit, and of the end. While the workload cannot be read, its last limit counts."""
        if self.is_over:
            return
        ending = ""
        with suppress(ReconcilerError):
            workload = api.get(ref)
            self._ends = limit_ends(workload) if workload else self._ends
            ending = self._ending(workload, now)
        ends = self._ends
        if ending:
            self.is_over = True
            self._alert(f"{self._id} {ending}.")
        elif ends and 0 < ends - now <= WARN_BEFORE and ends != self._warned_of:
            self._warned_of, left = ends, ends - int(now)
            self._alert(
                f"{self._id} reaches its time limit in {format_duration(left)}, at {minute(ends)} UTC. "
                f"For more time: reconciler extend {self._id} 1h"
            )

    def _ending(self, workload: Manifest | None, now: float) -> str:
        """How the job is ending, as the rest of a sentence. Empty if it is not."""
        mark = mark_of(workload) if workload else None
        if workload and not mark and not has_ended(workload):
            return ""
        if self._ends and self._ends <= now:
            return "has reached its time limit"
        return f"is being stopped: {with_detail(mark.reason, mark.message).rstrip('.')}" if mark else "is ending"
