"""Keeps the journal of starts: it is read into each snapshot, and written before any start is sent.

With several clusters, a job may be sent to one that then becomes unreachable. The journal keeps that job from starting
in another, even if this process crashes before the start is in a record.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from reconciler.cluster.leader.journal import (
    Journal,
    StoredJournal,
    brought_up_to_date,
    read_journal,
    sent_to_unreachable,
    with_starts,
    without_starts_in,
    write_journal,
)
from reconciler.cluster.multicluster.fleet import Fleet
from reconciler.model.clusters import Clusters
from reconciler.model.errors import NoContext, ReconcilerError, Unreachable
from reconciler.model.plan import Start, Step, job_of
from reconciler.model.records import Records
from reconciler.model.snapshot import Snapshot

log = logging.getLogger(__name__)

_EVERY_JOB = ""
"""The key of the only cluster. Where that one is unaccounted for, any job may have been started there."""


class JournalKeeper:
    """Reads and writes the journal, and caches it. Only the leader writes it, so the cache holds for a whole term."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._stored: StoredJournal | None = None
        self._failure: ReconcilerError | None = None
        """Why the journal could not be read at the last try."""
        self._several = False
        """Whether several clusters are declared. Only then are starts written down."""

    def forget(self) -> None:
        """Drop the cached journal, because another process may have written it."""
        self._stored = None

    def add_to(self, snapshot: Snapshot, owner: str, clusters: Clusters, recorded: Mapping[str, str]) -> Snapshot:
        """The snapshot, with what the journal says of the clusters that are unreachable.

        `recorded` has the identity of each cluster that the records know, by key.
        """
        self._several = len(clusters) > 1
        unreachable = {
            key: identity for key, identity in recorded.items() if identity not in snapshot.identities.values()
        }
        # The only cluster may have a context of its own, and a plan for it then has no other reason to ask the default.
        if self._stored is None and (self._several or unreachable or self._fleet.only_default_context()):
            self._read(owner)
        if self._stored is None and self._failure and not isinstance(self._failure, NoContext):
            return (
                replace(snapshot, unaccounted_clusters=(_EVERY_JOB,)) if unreachable or snapshot.outages else snapshot
            )
        journal = self._stored.journal if self._stored else Journal()
        starts = sent_to_unreachable(journal.starts, snapshot)
        unaccounted = tuple(sorted(key for key, identity in unreachable.items() if identity not in journal.clusters))
        if not starts and not unaccounted:
            return snapshot
        return replace(snapshot, unrecorded_starts=starts, unaccounted_clusters=unaccounted)

    def write_ahead(
        self, steps: Sequence[Step], snapshot: Snapshot, pushed: Records, now: int
    ) -> dict[str, ReconcilerError]:
        """Write down the starts among the steps. Returns why each that could not be must wait, by job id."""
        starts = [step for step in steps if isinstance(step, Start) and not step.submission and self._several]
        if self._stored is None:
            return {job_of(start): Unreachable(f"its start cannot be noted: {self._failure}") for start in starts}
        journal = brought_up_to_date(self._stored.journal, snapshot, pushed, now, several=self._several)
        early = _ahead_of_the_last_outcome(starts, pushed)
        starts = [start for start in starts if job_of(start) not in early]
        left_over: list[Start] = []
        if starts:
            journal, left_over = with_starts(journal, starts, snapshot, now)
        try:
            self._write(journal)
        except ReconcilerError as error:
            return early | {job_of(start): Unreachable(f"its start cannot be noted: {error}") for start in starts}
        return early | {job_of(start): Unreachable("too many starts have yet to be pushed") for start in left_over}

    def drop_unreachable(self, snapshot: Snapshot, owner: str, recorded: Mapping[str, str]) -> None:
        """Drop the starts that were sent to unreachable clusters, so that those jobs may start elsewhere."""
        self._read(owner)
        if self._stored is None:
            raise self._failure or Unreachable("the journal of starts cannot be read")
        journal = self._stored.journal
        starts = sent_to_unreachable(journal.starts, snapshot)
        lost = {*recorded.values(), *(start.cluster for start in starts)} - set(snapshot.identities.values())
        self._write(without_starts_in(journal, lost))
        for start in starts:
            log.warning("%s was sent to a cluster that does not answer, and may now start a second time", start.id)

    def _read(self, owner: str) -> None:
        self._stored = None
        try:
            self._stored, self._failure = read_journal(self._fleet.default_api(), owner), None
        except ReconcilerError as error:
            self._failure = error

    def _write(self, journal: Journal) -> None:
        before = self._stored
        if before and journal != before.journal:
            # A write that gets no answer may have landed, so after a failure the journal is read again.
            self._stored = None
            self._stored = write_journal(self._fleet.default_api(), before, journal)


def _ahead_of_the_last_outcome(starts: Sequence[Start], pushed: Records) -> dict[str, ReconcilerError]:
    """Why each start must wait whose job's last attempt is still open in the pushed records, by job id.

    That attempt's workload holds the next one back, but not once its cluster is out of reach.
    """
    records = (pushed.live.get(job_of(start)) for start in starts)
    return {
        record.id: Unreachable("the outcome of its last attempt has yet to be pushed")
        for record in records
        if record and record.attempts and record.attempts[-1].end is None
    }
