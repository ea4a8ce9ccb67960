"""The threads of `run`: each repeats one piece of work, backs off when it fails, and ends them all when it dies."""

import logging
import math
import threading
import time
from collections.abc import Callable

from reconciler.model.errors import ReconcilerError, Stopping, Unreachable

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 0.1, 10.0
"""The seconds before work that has failed is tried again. They double from the first to the last."""
STUCK_AFTER = 900.0
"""The seconds after which a round of work is stuck. Git and the API server time out well before, so no outage is."""

_MAX_RETRY_AFTER = 300

Work = Callable[[], float | None]
"""One round of work. It returns the seconds until the next round, or None to wait until it is woken."""


class Workers:
    """Starts, repeats and stops the threads' work, and knows enough of each for the health probe and the metrics."""

    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self.stopping = threading.Event()
        self.crash: BaseException | None = None
        """The unexpected exception that ended a thread, and with it all the others."""
        self.errors: dict[str, str] = {}
        """For each kind of work that has been tried, why its last round failed. It is empty if that succeeded."""
        self._monotonic = monotonic
        self._began: dict[str, float] = {}
        self._transfer_moved_at = -math.inf
        self._due_events: list[threading.Event] = []

    def stop(self) -> None:
        """Make every `repeat` return after its present round."""
        for event in (self.stopping, *self._due_events):
            event.set()

    def note_transfer(self) -> None:
        """Note that a long Git transfer makes progress, so that work which waits for it does not count as stuck."""
        self._transfer_moved_at = self._monotonic()

    def trouble(self) -> str:
        """Why the process needs a restart, or nothing if it does not."""
        if self.crash:
            return "a thread has died"
        long_ago = self._monotonic() - STUCK_AFTER
        stuck = [name for name, began in self._began.copy().items() if max(began, self._transfer_moved_at) < long_ago]
        return f"stuck: {', '.join(stuck)}" if stuck else ""

    def repeat(self, name: str, work: Work, due: threading.Event) -> None:
        """Do the work whenever it is due, or after the seconds that it returned. After a failure, back off."""
        self._due_events.append(due)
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
                self.stopping.wait(min(pause or 0, _MAX_RETRY_AFTER))
                pause, retry = retry, min(2 * retry, LAST_RETRY)
            due.wait(pause)

    def attempt(self, name: str, work: Work) -> tuple[bool, float | None]:
        """Do one round, and log a failure unless it is the same as the last.

        Returns whether it succeeded, and the pause that the work, or the server that failed it, has asked for.
        """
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

    def spawn(self, work: Callable[..., object], *arguments: object) -> threading.Thread:
        """Call `work` in a new thread. If it raises, all workers stop, since `run` cannot do without any of them."""

        def guarded() -> None:
            try:
                work(*arguments)
            except BaseException as error:
                self.crash = error
                self.stop()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread
