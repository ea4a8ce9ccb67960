"""The threads that send notifications: one for each receiver that has any, so that one which hangs delays no other."""

import logging
import threading
import time
from contextlib import suppress

from reconciler.model.errors import ReconcilerError
from reconciler.reports.text import count
from reconciler.service.notifications.notifier import Notifier
from reconciler.service.notifications.receivers import Receivers
from reconciler.service.reconciler import Reconciler
from reconciler.service.specs.source import Source

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 1.0, 60.0
"""The seconds before a receiver is tried again. They double from the first to the last."""
_LAST_TRIES = 3
"""How many refusals in a row make a process that is ending give up on a receiver."""


class Couriers:
    """Starts and ends the threads. None of them outlives the process, since what is unsent stays in the outbox."""

    def __init__(self, notifier: Notifier) -> None:
        self.notifier = notifier
        self._threads: dict[str, threading.Thread] = {}
        self._lock = threading.Lock()
        self._ending, self._ended = threading.Event(), threading.Event()

    def dispatch(self) -> None:
        """Have the notices of the last push sent. It waits for no receiver, and raises Unreachable for the cluster."""
        self.notifier.refresh()
        with self._lock:
            for receiver in self.notifier.backlogs().keys() - self._threads.keys():
                self._threads[receiver] = threading.Thread(target=self._deliver, args=(receiver,), daemon=True)
                self._threads[receiver].start()
        self.notifier.save_receipts()

    def finish(self, seconds: float) -> None:
        """Send what can be sent within that time, as the process ends, and warn of what is left for the next one."""
        deadline = time.monotonic() + seconds
        self._ending.set()
        try:
            try:
                self.dispatch()
            finally:
                for thread in list(self._threads.values()):
                    thread.join(max(0.0, deadline - time.monotonic()))
                self._ended.set()
            self.notifier.save_receipts()
        except ReconcilerError as error:
            log.warning("Notifications may be late or repeated: %s", error)
        for receiver, backlog in sorted(self.notifier.backlogs().items()):
            waiting = count(backlog.notices, "notification")
            log.warning("Receiver %s is still to get %s, from the next `apply` or `run`", receiver, waiting)

    def _deliver(self, receiver: str) -> None:
        """Send to one receiver until nothing is left for it."""
        refusals = 0
        while not self._ended.is_set() and not (self._ending.is_set() and refusals >= _LAST_TRIES):
            match self.notifier.send_next(receiver):
                case True:
                    refusals = 0
                    # `dispatch` tries again, and reports a failure.
                    with suppress(ReconcilerError):
                        self.notifier.save_receipts()
                case False:
                    refusals += 1
                    self._ending.wait(min(FIRST_RETRY * 2 ** min(refusals - 1, 10), LAST_RETRY))
                case None:
                    with self._lock:
                        # A push may have come since, which found this thread still here.
                        if receiver not in self.notifier.backlogs():
                            del self._threads[receiver]
                            return


def couriers_for(reconciler: Reconciler, source: Source) -> Couriers | None:
    """The couriers of a process that acts on a real cluster. An observer sends nothing, and nor does a simulation."""
    outbox = reconciler.store.outbox
    if outbox is None or reconciler.observing:
        return None
    return Couriers(Notifier(reconciler, outbox, Receivers(source).send))
