"""The threads of `run`: each repeats one piece of work, backs off when it fails, and ends them all when it dies."""

import logging
import math
import threading
import time
from collections.abc import Callable

from reconciler.model.errors import ReconcilerError, Stopping, Unreachable

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 0.1, 10.0
STUCK_AFTER = 900.0
"""Seconds in one round of work. Git and the API server time out well before, so an outage fails rounds instead."""

Work = Callable[[], float | None]

_LONGEST_PAUSE = 300


class Workers:
    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self.stopping = threading.Event()
        self.crash: BaseException | None = None
        self.errors: dict[str, str] = {}
        """Of each work that has been tried, why its last round failed. Empty if it did not."""
        self._monotonic = monotonic
        self._began: dict[str, float] = {}
        self._transfer_moved_at = -math.inf
        self._wakers: list[threading.Event] = []

    def stop(self) -> None:
        for event in (self.stopping, *self._wakers):
            event.set()

    def note_transfer(self) -> None:
        """A long transfer is moving, so the work that makes it or waits for it is not stuck."""
        self._transfer_moved_at = self._monotonic()

    def trouble(self) -> str:
        """What only a restart would mend, if anything."""
        if self.crash:
            return "a thread has died"
        long_ago = self._monotonic() - STUCK_AFTER
        stuck = [name for name, began in self._began.copy().items() if max(began, self._transfer_moved_at) < long_ago]
        return f"stuck: {', '.join(stuck)}" if stuck else ""

    def repeat(self, name: str, work: Work, due: threading.Event) -> None:
        """Do the work whenever it is due, or after the seconds that it returned. After a failure, back off."""
        self._wakers.append(due)
        retry = FIRST_RETRY
        while True:
            due.clear()
            if self.stopping.is_set():
                return
            succeeded, pause = self.attempt(name, work)
            if succeeded:
                retry = FIRST_RETRY
            else:
                # Being woken is no reason to ignore a server that asked for a pause.
                self.stopping.wait(min(pause or 0, _LONGEST_PAUSE))
                pause, retry = retry, min(2 * retry, LAST_RETRY)
            due.wait(pause)

    def attempt(self, name: str, work: Work) -> tuple[bool, float | None]:
        self._began[name] = self._monotonic()
        try:
            pause = work()
        except ReconcilerError as error:
            if self.errors.get(name) != str(error) and not isinstance(error, Stopping):
                then = "" if self.stopping.is_set() else ", and is tried again"
                log.error("%s failed%s: %s", name, then, error, extra={"work": name})
            self.errors[name] = str(error)
            return False, error.retry_after if isinstance(error, Unreachable) else None
        finally:
            del self._began[name]
        if self.errors.get(name):
            log.info("%s works again", name, extra={"work": name})
        self.errors[name] = ""
        return True, pause

    def spawn(self, work: Callable[..., None], *arguments: object) -> threading.Thread:
        def guarded() -> None:
            try:
                work(*arguments)
            except BaseException as error:
                self.crash = error
                self.stop()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread
