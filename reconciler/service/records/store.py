"""The records in hand: the status branch as last pushed, under the changes that are yet to be.

Unpushed changes live in memory only. Each of them can be derived again, because a finalizer holds every workload until
its outcome is pushed. So when someone else has moved the branch, they are dropped and the next pass redoes them.
"""

import logging
import threading
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from reconciler.cluster.leader.checkpoint import Checkpoint
from reconciler.git.status.branch import Raced, StatusBranch, Stored
from reconciler.git.status.snapshots import Dated
from reconciler.git.status.writer import merged
from reconciler.model.errors import BadRecords
from reconciler.model.ids import name_of
from reconciler.model.phases import FINAL
from reconciler.model.records import Changes, Finished, Record, Records
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.reports.commits import commit_message, snapshot_message
from reconciler.service.publishing.dashboard import Commit, dashboard_files
from reconciler.service.publishing.redaction import redact

log = logging.getLogger(__name__)

T = TypeVar("T")


class Observation(NamedTuple):
    """What a pass saw. It is redacted and serialised when it is pushed, which no admission waits for."""

    specs: Specs
    snapshot: Snapshot
    at: int


class RecordStore:
    def __init__(self, branch: StatusBranch | None, base: Stored | None = None) -> None:
        """Without a branch, records are kept in memory alone."""
        self.branch = branch
        self.place = ""
        """Says to a cluster which repository its checkpoint is of. Empty if no cluster needs to know."""
        self.lock = threading.RLock()
        """Held from reading the records to recording what was decided from them. Never held while Git is waited for."""
        self.generation = 0
        """Rises whenever the records are replaced by someone else's."""
        self._git = threading.RLock()
        self._base = base or (branch.read(branch.tip()) if branch else Stored(None, Records()))
        self._pending = Changes()
        self._records = self._base.records
        self._observed: Observation | None = None
        self._stored: Observation | None = None
        """The last observation that the branch was found or made to agree with."""
        self._committed_at = 0

    def records(self) -> Records:
        return self._records

    def pushed(self) -> Stored:
        return self._base

    def record(self, changes: Changes, observed: Observation | None = None) -> None:
        """`observed` is what the changes were decided from. One commit holds both."""
        with self.lock:
            self._observed = observed or self._observed
            if not changes:
                return
            old = self._pending
            jobs, queues = {**old.jobs, **changes.jobs}, {**old.queues, **changes.queues}
            self._hold(Changes(jobs, queues, changes.summary or old.summary))

    def contains(self, *commits: str | None) -> bool:
        """Whether the history of the pushed records has all of these status commits. None stands for no commit."""
        branch, tip = self.branch, self._base.commit
        return all(each is None or each == tip or (branch and branch.contains(tip, each)) for each in commits)

    def sync(self, checkpoints: Collection[str], *, restore: bool = True) -> None:
        """Fetch the branch, and bring it back if it has lost what was pushed. BadRecords if it lacks a checkpoint."""
        with self._git:
            if branch := self.branch:
                branch.fetch()
                for commit in (self._base.commit, *checkpoints):
                    if restore and commit and not branch.contains(branch.tip(), commit):
                        _restore(branch, commit)
                if (tip := branch.tip()) != self._base.commit:
                    self._rebase(branch.read(tip))
        for checkpoint in checkpoints:
            if not self.contains(checkpoint):
                raise BadRecords(_lost(self.branch.name if self.branch else "status", checkpoint, restore))

    def noted_in(self, checkpoint: Checkpoint, commit: str | None) -> Checkpoint:
        """The checkpoint with what would stand in for the records of a pushed commit, if they were lost."""
        if not (self.branch and self.place and commit):
            return checkpoint
        if checkpoint.runs_commit != commit:
            checkpoint = checkpoint.remembering(self.branch.runs_at(commit, checkpoint.remembered()))
        return checkpoint._replace(place=self.place)

    def drop_unpushed(self) -> None:
        self._rebase(self._base)

    def move_to(self, branch: StatusBranch, place: str) -> None:
        """Go on under another branch name. The next sync carries the records over."""
        with self._git:
            self.branch, self.place = branch, place

    def push(self, now: int, patience: int = 0) -> bool:
        """Whether every change up to the call is now pushed. If not, the branch had moved: sync, and decide again.

        A change of the snapshot alone waits until `patience` seconds after the last commit, unless it is of the nodes.
        """
        with self._git:
            with self.lock:
                base, batch, records, observed = self._base, self._pending, self._records, self._observed
            if not batch and (self.branch is None or observed is None or observed is self._stored):
                return True
            if self.branch is None:
                stored = Stored(None, replace(records, finished=_FinishedUnder.flattened(records.finished)))
            else:
                try:
                    stored = self._write(self.branch, base, batch, records, observed, now, patience)
                except Raced:
                    return False
            with self.lock:
                self._base, later = stored, self._pending
                summary = None if later.summary is batch.summary else later.summary
                self._hold(Changes(_since(batch.jobs, later.jobs), _since(batch.queues, later.queues), summary))
            return True

    def _write(
        self,
        branch: StatusBranch,
        base: Stored,
        batch: Changes,
        records: Records,
        observed: Observation | None,
        now: int,
        patience: int,
    ) -> Stored:
        commit = Commit(base, batch, records, observed, now, continuous=patience > 0)
        if observed is None:
            pages = dashboard_files(branch, commit) if _alters(base.records, batch) else {}
            return branch.write(base, batch, commit_message(base.records, batch), now, pages)
        dated = Dated(redact(observed.snapshot, observed.specs, records), observed.at)
        difference = branch.snapshots.difference(base.commit, dated)
        if difference.nodes_changed:
            # No commit may follow this one, and estimates for other nodes are simply wrong.
            commit = commit._replace(continuous=False)
        if _alters(base.records, batch):
            message = commit_message(base.records, batch)
        elif not difference.changed:
            self._stored = observed
            return base
        elif difference.nodes_changed or abs(now - self._committed_at) >= patience:
            message = snapshot_message(base.records, nodes_changed=difference.nodes_changed)
        else:
            return base
        stored = branch.write(base, batch, message, now, {**difference.files, **dashboard_files(branch, commit)})
        branch.snapshots.wrote(stored.commit, difference)
        self._stored, self._committed_at = observed, now
        return stored

    def _rebase(self, stored: Stored) -> None:
        with self.lock:
            # A job that only waits keeps the time at which it was first seen, which is its place in line.
            waiting = {
                job_id: record
                for job_id, record in self._pending.jobs.items()
                if record and not record.attempts and record.phase not in FINAL and not stored.records.find(job_id)
            }
            self._base, self._observed = stored, None
            self._hold(Changes(waiting))
            self.generation += 1

    def _hold(self, pending: Changes) -> None:
        base = self._base.records
        self._pending = pending
        live = {job_id: job if job and job.phase not in FINAL else None for job_id, job in pending.jobs.items()}
        self._records = Records(
            live=merged(base.live, live),
            finished=_FinishedUnder(base.finished, pending.jobs) if pending.jobs else base.finished,
            queues=merged(base.queues, pending.queues),
            summary=pending.summary or base.summary,
        )


class _FinishedUnder:
    """Finished records, as some changes leave them."""

    def __init__(self, base: Finished, changes: Mapping[str, Record | None]) -> None:
        self._base = base
        self._changes: dict[str, dict[str, Record | None]] = {}
        for job_id, record in changes.items():
            finished = record if record and record.phase in FINAL else None
            self._changes.setdefault(name_of(job_id), {})[job_id] = finished

    @staticmethod
    def flattened(finished: Finished) -> Finished:
        """The same records in one layer, so that look-ups do not slow down with every change."""
        if not (isinstance(finished, _FinishedUnder) and isinstance(below := finished._base, _FinishedUnder)):
            return finished
        for name, changes in finished._changes.items():
            below._changes.setdefault(name, {}).update(changes)
        return below

    def named(self, name: str) -> Mapping[str, Record]:
        return merged(self._base.named(name), self._changes.get(name, {}))


def _alters(records: Records, changes: Changes) -> bool:
    """Changes may cancel out before they are pushed."""
    return (
        changes.summary not in (None, records.summary)
        or any(records.queues.get(name) != queue for name, queue in changes.queues.items())
        or any(records.find(job_id) != record for job_id, record in changes.jobs.items())
    )


def _since(batch: Mapping[str, T], later: Mapping[str, T]) -> dict[str, T]:
    return {key: value for key, value in later.items() if key not in batch or batch[key] is not value}


def _restore(branch: StatusBranch, commit: str) -> None:
    found = branch.tip()
    if branch.restore(commit):
        was = f"had been set back to {found[:12]}" if found else "was missing"
        log.warning("The branch %s %s. Restored it to status commit %s", branch.name, was, commit[:12])


def _lost(branch: str, commit: str | None, tried: bool) -> str:
    lacks = f"The cluster remembers status commit {commit}, and the branch {branch} does not contain it"
    if not tried:
        return f"{lacks}. `reconciler apply` or `run` restores the branch if that commit can still be fetched."
    return (
        f"{lacks}. Finished jobs could run again, so nothing is done. Push that commit to the branch from a clone that "
        "has it, or go on without it: `reconciler apply --accept-loss` starts no job that may have run. If the commit "
        "belongs to another repository with the same first commit, set `installation` in .reconciler.yaml."
    )
