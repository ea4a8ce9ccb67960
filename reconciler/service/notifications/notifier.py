"""Sends the notices of the pushed outbox. This has no threads of its own: see `couriers.py`."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError
from reconciler.model.notifications import Message, Notice
from reconciler.service.notifications.outbox import OutboxFile
from reconciler.service.reconciler import Reconciler

log = logging.getLogger(__name__)

Send = Callable[[str, Message], None]
"""Gives a message to the receiver of that name. Raises ReconcilerError, with no secret in it, if it is not taken."""


class Backlog(NamedTuple):
    """What waits for one receiver."""

    notices: int
    since: int
    """The time of the oldest."""
    left_out: int
    """How many have been given up, which the receiver has yet to be told."""


class Notifier:
    """Knows what each receiver is still to get. One thread may call `refresh`, and one per receiver `send_next`."""

    def __init__(self, reconciler: Reconciler, outbox: OutboxFile, send: Send) -> None:
        self._reconciler, self._outbox, self._receipts, self._send = reconciler, outbox, outbox.receipts, send
        self._errors: dict[str, str] = {}
        """Why each receiver did not take the last message that it was given."""
        self._notices: tuple[Notice, ...] = ()
        self._generation: int | None = None
        """The generation of the records that the notices came with."""
        self._failures: dict[str, Counter[str]] = {}
        """For each receiver, how often it has refused a message about each job."""
        self._left_out: set[str] = set()
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Take the notices of the last pushed commit. Raises Unreachable if the receipts cannot be read or stored."""
        store = self._reconciler.store
        generation, commit = store.generation, store.pushed().commit
        notices = self._outbox.at(store.branch, commit).notices if store.branch else ()
        if notices:
            self._receipts.load(generation)
        with self._lock:
            self._notices, self._generation = notices, generation
            self._receipts.keep_only({each.key for each in notices})
        counts = {each.key: each for each in notices if each.left_out}
        for key in counts.keys() - self._left_out:
            log.warning("Receiver %s: %s", counts[key].to[0], counts[key].message.headline)
        self._left_out = set(counts)

    def save_receipts(self) -> None:
        """Store what has been sent, so that the next process does not send it again. Raises Unreachable."""
        self._receipts.save()

    def backlogs(self) -> dict[str, Backlog]:
        """What waits, by receiver."""
        pending = self._pending()
        return {
            name: Backlog(len(some), min(each.at for each in some), sum(each.left_out for each in some))
            for name, some in pending.items()
        }

    def send_next(self, receiver: str) -> bool | None:
        """Send a receiver one message, and return whether it was taken, or None if there is nothing to send.

        The messages about one job keep their order. After a refusal the other jobs have their turn, so that a message
        which can never be taken holds up no other.
        """
        failures = self._failures.setdefault(receiver, Counter())
        notice = min(self._pending().get(receiver, ()), key=lambda each: failures[each.message.topic], default=None)
        if notice is None:
            failures.clear()
            self._errors.pop(receiver, None)
            return None
        if error := self._error_of(receiver, notice.message):
            if self._errors.get(receiver) != error:
                log.warning("Receiver %s has not taken a notification, which is kept: %s", receiver, error)
            self._errors[receiver] = error
            failures[notice.message.topic] += 1
            return False
        self._receipts.add((receiver, notice.key))
        del failures[notice.message.topic]
        if self._errors.pop(receiver, None):
            log.info("Receiver %s takes notifications again", receiver)
        return True

    def _pending(self) -> dict[str, list[Notice]]:
        """The unsent notices of each receiver. There are none once another process may have taken over."""
        if not self._reconciler.leads():
            return {}
        with self._lock:
            notices, taken = self._notices, self._receipts.known
            if self._generation != self._reconciler.store.generation:
                return {}
        pending: dict[str, list[Notice]] = {}
        for notice in notices:
            for name in notice.to:
                if (name, notice.key) not in taken:
                    pending.setdefault(name, []).append(notice)
        return pending

    def _error_of(self, receiver: str, message: Message) -> str:
        """Send the message, and return why it was not taken, or nothing if it was."""
        try:
            self._send(receiver, message)
        except ReconcilerError as error:
            return str(error)
        except Exception as error:
            return contain(error, f"the receiver {receiver}")
        return ""
