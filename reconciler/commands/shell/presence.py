"""What a client does in the background: it renews a session's heartbeat, and watches a job's time limit."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from reconciler.cluster.api import Api
from reconciler.cluster.observe.released import limit_ends, mark_of
from reconciler.model.diagnostics import with_detail
from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import Manifest, Ref
from reconciler.model.phases import FINAL
from reconciler.model.sessions import HEARTBEAT_EVERY, heartbeat
from reconciler.model.times import MINUTE, format_duration
from reconciler.reports.text import minute
from reconciler.workloads.registry import adapter_for

WARN_BEFORE = 10 * MINUTE
LOOK_EVERY = 5
"""How many seconds pass between two reads of a job that the user is in."""


@contextmanager
def repeating(work: Callable[[], object], seconds: float) -> Iterator[None]:
    """Do some work on another thread, at once and then every so often. A request that fails is just left out."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.is_set():
            with suppress(ReconcilerError):
                work()
            stopped.wait(seconds)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


@contextmanager
def beating(api: Api, session: Ref, age: float) -> Iterator[None]:
    """Renew the heartbeat of a session that is `age` seconds old. The wall clock runs on while a laptop sleeps."""
    created, ref = time.time() - age, replace(session, version="")

    def beat() -> None:
        api.patch(ref, {"metadata": {"annotations": heartbeat(time.time() - created)}})

    with repeating(beat, HEARTBEAT_EVERY):
        yield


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

    def see(self, workload: Manifest | None, now: float) -> None:
        """Take in the workload as it is now, or None if it is gone. Each limit is told of once, and so is the end."""
        if self.is_over:
            return
        ends = self._ends = limit_ends(workload) if workload else self._ends
        if ending := self._ending(workload, now):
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
