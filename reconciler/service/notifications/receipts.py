"""Which notices each receiver has taken, as this process knows it, with the copy that outlives the process."""

import threading
from collections.abc import Callable, Collection

from reconciler.cluster.api import Api
from reconciler.cluster.leader.receipts import Receipt, read_receipts, write_receipts


class Receipts:
    """Any thread may use it. The cluster is not asked until there is a notice."""

    def __init__(self, home: Callable[[], Api], owner: str) -> None:
        self._home, self._owner = home, owner
        self._known: frozenset[Receipt] = frozenset()
        self._generation: int | None = None
        """The generation of the records for which the stored receipts have been read."""
        self._is_saved = True
        self._lock, self._writing = threading.Lock(), threading.Lock()

    @property
    def known(self) -> frozenset[Receipt]:
        return self._known

    def load(self, generation: int) -> None:
        """Add the stored receipts, if another process may have sent since they were read. Raises Unreachable."""
        if generation != self._generation:
            stored = read_receipts(self._home(), self._owner)
            with self._lock:
                self._known, self._generation = self._known | stored, generation

    def add(self, receipt: Receipt) -> None:
        with self._lock:
            self._known, self._is_saved = self._known | {receipt}, False

    def keep_only(self, keys: Collection[str]) -> None:
        """Forget the receipts of notices that have left the outbox."""
        with self._lock:
            self._known = frozenset(each for each in self._known if each[1] in keys)

    def save(self) -> None:
        """Store the receipts, if any is new. Raises Unreachable, and then the next call tries again."""
        with self._writing:
            with self._lock:
                if self._is_saved:
                    return
                known, self._is_saved = self._known, True
            try:
                write_receipts(self._home(), self._owner, known)
            except BaseException:
                self._is_saved = False
                raise
