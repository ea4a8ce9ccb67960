"""Keeps the specs and the records current, for the commands that go on reading until something happens."""

import logging
import time

from reconciler.model.errors import Unreachable
from reconciler.model.specs import Specs
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from reconciler.service.wiring import open_record_store

log = logging.getLogger(__name__)

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 15.0
_PART_OF_THE_WAIT = 0.1
"""A pause is this part of the time since the last change, so a short job is seen soon and a long one costs little."""


class Polling:
    """A source with its records, as of the last fetch. Git may be down for a while at any time but the first."""

    def __init__(self, source: Source, *, simulated: bool) -> None:
        self.source = source
        self.store = open_record_store(source, simulated=simulated, history=False)
        self.generation, self._changed_at = 0, time.monotonic()

    def specs(self) -> Specs:
        return self.source.specs(self.store.pushed().records, self.generation)

    def pause(self) -> float:
        """How many seconds to wait before the next fetch."""
        seconds = (time.monotonic() - self._changed_at) * _PART_OF_THE_WAIT
        asked = self.source.outage.retry_after if self.source.outage else 0
        return max(min(seconds, _LONGEST_PAUSE), _SHORTEST_PAUSE, asked)

    def fetch(self) -> bool:
        """Move on to the newest specs and records. Returns whether either has changed."""
        source, branch = self.source, self.store.branch
        try:
            # The specs come last, so they are never older than the records that were made from them.
            if branch:
                branch.fetch(history=False)
            source.fetch()
        except Unreachable as error:
            if source.outage is None:
                log.warning("Git does not answer, and is asked again: %s", error)
            source.outage = error
            return False
        source.outage = None
        if branch and branch.tip() != self.store.pushed().commit:
            self.store, self.generation, self._changed_at = RecordStore(branch), self.generation + 1, time.monotonic()
            source.refresh()
            return True
        return source.refresh()
