"""The records that passes work from: the status branch as it was last pushed, with the unpushed changes on top.

Unpushed changes live in memory only. Each of them can be derived again, because a finalizer holds every workload until
its outcome is pushed. So when someone else has moved the branch, they are dropped and the next pass redoes them.
"""

import logging
import threading
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from reconciler.cluster.leader.status_anchor import StatusAnchor
from reconciler.git.status.branch import Raced, StatusBranch, Stored
from reconciler.git.status.run_times import RUN_TIMES_FILE, run_times_text
from reconciler.model.containment import Culprits, contain
from reconciler.model.ended_attempts import new_run_times
from reconciler.model.errors import BadRecords, ReconcilerError
from reconciler.model.jobs import name_of
from reconciler.model.phases import FINAL
from reconciler.model.records import Changes, Finished, Record, Records, merged
from reconciler.planning.schedules.history import of_older_times
from reconciler.reports.commits import commit_message, snapshot_message
from reconciler.service.notifications.outbox import OutboxFile
from reconciler.service.publishing.dashboard import Commit, PassInputs, dashboard_files
from reconciler.service.publishing.stored_snapshot import snapshot_difference

log = logging.getLogger(__name__)

T = TypeVar("T")


class RecordStore:
    """The records of one installation. Passes change them in memory, and `push` writes the changes as one commit."""

    def __init__(self, branch: StatusBranch | None, base: Stored | None = None) -> None:
        """Without a branch, records are kept in memory alone."""
        self.branch = branch
        self.place = ""
        """A hash that tells which repository a status anchor belongs to. It is empty if no cluster needs to know."""
        self.outbox: OutboxFile | None = None
        """What adds notifications to each commit. Simulated records have none."""
        self.lock = threading.RLock()
        """Held from reading the records to recording what was decided from them. Never held while Git is waited for."""
        self.generation = 0
        """Rises whenever the records are replaced by someone else's."""
        self._git = threading.RLock()
        """Held while the branch is fetched or pushed. It is always taken before `lock`."""
        self._base = base or (branch.read(branch.tip()) if branch else Stored(None, Records()))
        self._pending = Changes()
        self._records = self._base.records
        self._inputs: PassInputs | None = None
        self._stored_inputs: PassInputs | None = None
        """The last inputs whose snapshot the branch was found or made to agree with."""
        self._committed_at = 0

    def records(self) -> Records:
        """The records with every change, pushed or not."""
        return self._records

    def pushed(self) -> Stored:
        """The records as they are on the branch, and their commit."""
        return self._base

    def record(self, changes: Changes, inputs: PassInputs | None = None) -> None:
        """Make the changes in memory. `inputs` is what they were decided from, and one commit holds both."""
        with self.lock:
            self._inputs = inputs or self._inputs
            if not changes:
                return
            old = self._pending
            jobs, queues = {**old.jobs, **changes.jobs}, {**old.queues, **changes.queues}
            self._set_pending(Changes(jobs, queues, changes.summary or old.summary))

    def contains(self, *commits: str | None) -> bool:
        """Whether the history of the pushed records has all of these status commits. None stands for no commit."""
        branch, tip = self.branch, self._base.commit
        return all(each is None or each == tip or (branch and branch.contains(tip, each)) for each in commits)

    def sync(self, anchor_commits: Collection[str], *, restore: bool = True) -> None:
        """Fetch the branch, and go on from its records if another process has moved it.

        With `restore`, a branch that has lost what was pushed is brought back. Raises BadRecords if it still lacks one
        of the commits that the status anchors name.
        """
        with self._git:
            if branch := self.branch:
                branch.fetch()
                for commit in (self._base.commit, *anchor_commits):
                    if restore and commit and not branch.contains(branch.tip(), commit):
                        _restore(branch, commit)
                tip = branch.tip()
                if tip != self._base.commit:
                    self._rebase(branch.read(tip))
        for commit in anchor_commits:
            if not self.contains(commit):
                raise BadRecords(_lost_message(self.branch.name if self.branch else "status", commit, tried=restore))

    def noted_in(self, anchor: StatusAnchor, commit: str | None) -> StatusAnchor:
        """The status anchor with the last run of each job at a pushed commit, in case those records are lost."""
        if not (self.branch and self.place and commit):
            return anchor
        if anchor.runs_commit != commit:
            remembered = self.branch.runs_at(commit, anchor.remembered())
            older = of_older_times(remembered.runs, self._base.records.summary.schedules)
            runs = {job_id: last for job_id, last in remembered.runs.items() if job_id not in older}
            anchor = anchor.remembering(replace(remembered, runs=runs))
        return anchor.noting_quarantine(self._base.records.summary)._replace(place=self.place)

    def drop_unpushed(self) -> None:
        """Forget the changes that are not pushed. The next pass derives them again from the cluster."""
        self._rebase(self._base)

    def move_to(self, branch: StatusBranch, place: str) -> None:
        """Go on under another branch name. The next sync carries the records over."""
        with self._git:
            self.branch, self.place = branch, place

    def push(self, now: int, snapshot_delay: int = 0) -> bool:
        """Push every change made so far. False if the branch had moved: then sync, and decide again.

        A change of the snapshot alone waits until `snapshot_delay` seconds after the last commit, unless the nodes have
        changed. Raises Culprits for the jobs whose records cannot be written: then set those aside, and decide again.
        """
        with self._git:
            with self.lock:
                batch, inputs = self._pending, self._inputs
                commit = Commit(self._base, batch, self._records, inputs, now, continuous=snapshot_delay > 0)
            if not batch and (self.branch is None or inputs is None or inputs is self._stored_inputs):
                return True
            commit, learnt = _with_run_times(commit)
            if self.branch is None:
                stored = Stored(None, replace(commit.records, finished=_flattened(commit.records.finished)))
            else:
                try:
                    stored = self._write(self.branch, commit, learnt, snapshot_delay)
                except Raced:
                    return False
                except Culprits as unwritable:
                    # The queues' past use goes with those records, so all is derived again without their jobs.
                    self._rebase(self._base, without=unwritable.causes)
                    raise
            with self.lock:
                self._base, later = stored, self._pending
                summary = None if later.summary is batch.summary else later.summary
                self._set_pending(
                    Changes(_changed_since(batch.jobs, later.jobs), _changed_since(batch.queues, later.queues), summary)
                )
            return True

    def _write(self, branch: StatusBranch, commit: Commit, learnt: Mapping[str, bytes], snapshot_delay: int) -> Stored:
        """Push the commit with its snapshot and dashboard, unless it holds nothing that is worth one yet."""
        base, batch, inputs, now = commit.base, commit.changes, commit.inputs, commit.now
        if inputs is None:
            is_news = _alters(base.records, batch)
            files = {**learnt, **dashboard_files(branch, commit), **self._notices(branch, commit)} if is_news else {}
            return branch.write(base, batch, _message(base.records, batch), now, files)
        difference = snapshot_difference(branch.snapshots, commit, inputs)
        if difference.nodes_changed:
            # No commit may follow this one, and estimates for other nodes are simply wrong.
            commit = commit._replace(continuous=False)
        if _alters(base.records, batch):
            message = _message(base.records, batch)
        elif not difference.changed:
            self._stored_inputs = inputs
            return base
        elif difference.nodes_changed or abs(now - self._committed_at) >= snapshot_delay:
            message = snapshot_message(base.records, nodes_changed=difference.nodes_changed)
        else:
            return base
        files = {**difference.files, **learnt, **dashboard_files(branch, commit), **self._notices(branch, commit)}
        stored = branch.write(base, batch, message, now, files)
        branch.snapshots.wrote(stored.commit, difference)
        self._stored_inputs, self._committed_at = inputs, now
        return stored

    def _notices(self, branch: StatusBranch, commit: Commit) -> dict[str, bytes | None]:
        return self.outbox.files(branch, commit, self.generation) if self.outbox else {}

    def _rebase(self, stored: Stored, without: Collection[str] = ()) -> None:
        """Go on from these records, and drop the unpushed changes."""
        with self.lock:
            # A job that only waits keeps the time at which it was first seen, which is its place in the queue.
            waiting = {
                job_id: record
                for job_id, record in self._pending.jobs.items()
                if record and not record.attempts and record.phase not in FINAL and not stored.records.find(job_id)
                if job_id not in without
            }
            self._base, self._inputs = stored, None
            self._set_pending(Changes(waiting))
            self.generation += 1

    def _set_pending(self, pending: Changes) -> None:
        """Replace the unpushed changes, and build the records that they lead to."""
        base = self._base.records
        self._pending = pending
        self._records = base.after(
            pending, _FinishedOverlay(base.finished, pending.jobs) if pending.jobs else base.finished
        )


class _FinishedOverlay:
    """Finished records with some changes on top. They are too many to be copied for each change."""

    def __init__(self, base: Finished, changes: Mapping[str, Record | None]) -> None:
        self.base = base
        self.by_name: dict[str, dict[str, Record | None]] = {}
        for job_id, record in changes.items():
            finished = record if record and record.phase in FINAL else None
            self.by_name.setdefault(name_of(job_id), {})[job_id] = finished

    def named(self, name: str) -> Mapping[str, Record]:
        return merged(self.base.named(name), self.by_name.get(name, {}))


def _flattened(finished: Finished) -> Finished:
    """The same records with the top overlay merged into the one below, so that look-ups do not get ever slower."""
    if not (isinstance(finished, _FinishedOverlay) and isinstance(finished.base, _FinishedOverlay)):
        return finished
    for name, changes in finished.by_name.items():
        finished.base.by_name.setdefault(name, {}).update(changes)
    return finished.base


def _with_run_times(commit: Commit) -> tuple[Commit, dict[str, bytes]]:
    """The commit with what its ended attempts teach, and the file of that. Their records make a commit in any case."""
    old = commit.base.records
    changed = (job for job in commit.changes.jobs.values() if job and any(each.end for each in job.attempts))
    try:
        ended = new_run_times((old.find(job.id), job) for job in changed)
        if not ended:
            return commit, {}
        known = old.run_times().after(ended)
        text = run_times_text(known)
    except ReconcilerError:
        raise
    except Exception as error:
        contain(error, "learning run times")
        return commit, {}
    # The records after the push are derived from those of its base, and so get the new run times too.
    base = replace(commit.base, records=replace(old, run_times=lambda: known))
    records = replace(commit.records, run_times=lambda: known)
    return commit._replace(base=base, records=records), {RUN_TIMES_FILE: text}


def _message(records: Records, changes: Changes) -> str:
    try:
        return commit_message(records, changes)
    except Exception as error:
        return f"Records changed\n\nThey are not listed, because of {contain(error, 'a commit message')}."


def _alters(records: Records, changes: Changes) -> bool:
    """Whether the changes make any difference, since they may cancel out before they are pushed."""
    return (
        changes.summary not in (None, records.summary)
        or any(records.queues.get(name) != queue for name, queue in changes.queues.items())
        or any(records.find(job_id) != record for job_id, record in changes.jobs.items())
    )


def _changed_since(batch: Mapping[str, T], later: Mapping[str, T]) -> dict[str, T]:
    """The changes in `later` that were made after `batch` was taken from them."""
    return {key: value for key, value in later.items() if key not in batch or batch[key] is not value}


def _restore(branch: StatusBranch, commit: str) -> None:
    found = branch.tip()
    if branch.restore(commit):
        was = f"had been set back to {found[:12]}" if found else "was missing"
        log.warning("The branch %s %s. Restored it to status commit %s", branch.name, was, commit[:12])


def _lost_message(branch: str, commit: str, *, tried: bool) -> str:
    lacks = f"The cluster remembers status commit {commit}, and the branch {branch} does not contain it"
    if not tried:
        return f"{lacks}. `reconciler apply` or `run` restores the branch if that commit can still be fetched."
    return (
        f"{lacks}. Finished jobs could run again, so nothing is done. Push that commit to the branch from a clone that "
        "has it, or go on without it: `reconciler apply --accept-loss` starts no job that may have run. If the commit "
        "belongs to another repository with the same first commit, set `installation` in .reconciler.yaml."
    )
