"""Reads and writes the status branch. It moves only forward, and only from the commit that the writer had read."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import quote

from reconciler.git.plumbing.process import GitFailed
from reconciler.git.plumbing.remote import Remote
from reconciler.git.repository import Repository
from reconciler.git.specs.revisions import COMMIT_ID
from reconciler.git.status.readable import readable_records
from reconciler.git.status.reader import FinishedOnBranch, Reader, updated_runs
from reconciler.git.status.snapshots import Snapshots
from reconciler.git.status.writer import changed_files, make_commit
from reconciler.model.errors import BadRecords, ReconcilerError, Stopping, Unreachable, UsageError
from reconciler.model.recorded_jobs import Readable
from reconciler.model.records import Changes, Record, Records, RememberedRuns, Summary

_BAD_NAME = re.compile(r"^(-|HEAD$|@$|$)|(^|/)[./]|\.\.|@\{|[\x00-\x20\x7f~^:?*\[\\]|\.lock(/|$)|[./]$")
"""Matches a name that Git does not allow for a branch."""


@dataclass(frozen=True)
class Stored:
    """A status commit, and the records that it holds."""

    commit: str | None
    """None while there is no branch."""
    records: Records


class Raced(ReconcilerError):
    """Someone else moved the branch first. The writer must fetch, read and write again."""


class StatusBranch:
    """The branch that holds the records: on the remote, or in the clone itself if that has no remote."""

    def __init__(self, repository: Repository, name: str) -> None:
        if _BAD_NAME.search(name):
            raise UsageError(f"{name!r} cannot be the name of a branch. Change `statusBranch` in .reconciler.yaml.")
        self.name = name
        self._clone, self._remote, self._may_be_shallow = repository.clone, repository.remote, repository.came_shallow
        self._ref = self._remote.tracking(name) if self._remote else f"refs/heads/{name}"
        # This file says that the remote was asked and had no such branch, which no ref can say.
        self._known_absent = self._clone.path / "reconciler" / f"no-{quote(name, safe='')}"
        self._last_seen = f"refs/reconciler/deleted/{quote(name, safe='')}"
        """The ref that keeps the commits of a branch that the remote has lost."""
        self._reader = Reader(self._clone.objects, name)
        self.snapshots = Snapshots(self._clone, name)
        self._latest = Stored(None, Records())

    def fetch(self, *, history: bool = True) -> None:
        """Bring the clone's copy of the branch up to date.

        `contains` and `restore` need the `history`. A clone that was not shallow when it was opened gets the history
        regardless, so that it does not become shallow.
        """
        if remote := self._remote:
            self._clone.change(lambda: self._fetch(remote, history=history or not self._may_be_shallow))

    def tip(self) -> str | None:
        """The branch's commit as last fetched or pushed, or None if there is no branch.

        Raises Unreachable if the remote was never asked, since "no records" would start every job again.
        """
        tip = self._clone.ref(self._ref)
        if tip is None and self._remote and not self._known_absent.exists():
            raise Unreachable(f"{self._clone.name}: the branch {self.name} has not been fetched from the remote yet")
        return tip

    def read(self, commit: str | None) -> Stored:
        """The records of a status commit. The last answer is cached."""
        stored = self._latest
        if stored.commit != commit:
            stored = self._latest = Stored(commit, self._reader.records(commit) if commit else Records())
        return stored

    def summary(self, commit: str) -> Summary:
        """The summary of a status commit, without the cost of reading its records."""
        return self._reader.summary(commit)

    def contains(self, tip: str | None, commit: str) -> bool:
        """Whether a commit, such as the one in a cluster's status anchor, is `tip` or one of its ancestors."""
        return tip is not None and bool(COMMIT_ID.fullmatch(commit)) and self._clone.contains(tip, commit)

    def file(self, commit: str, path: str) -> bytes | None:
        return self._clone.objects.file(commit, path)

    def finished(self, commit: str) -> Iterator[Record]:
        """The record of every finished job in a status commit."""
        return self._reader.finished(commit)

    def readable(self, commit: str, progress: Callable[[int, int], None] = lambda _done, _total: None) -> Readable:
        """Every record of a status commit that is not damaged, and the paths of the others. No pass may go by this."""
        return readable_records(self._clone, commit, progress)

    def write(
        self, base: Stored, changes: Changes, message: str, now: int, files: Mapping[str, bytes | None] = {}
    ) -> Stored:
        """Commit the changes and other files on top of `base`, push, and return the result.

        Returns `base` if no file would change, and raises Raced if the branch has moved. A file whose content is None
        is deleted.
        """
        if not changes and not files:
            return base
        old = base.records
        if base.commit is None:
            changes = replace(changes, summary=changes.summary or old.summary)
        contents = {**files, **changed_files(changes)}
        commit = self._clone.change(lambda: self._write(base.commit, contents, message, now))
        if commit == base.commit:
            return base
        stored = self._latest = Stored(commit, old.after(changes, FinishedOnBranch(self._reader, commit)))
        return stored

    def restore(self, commit: str) -> bool:
        """Bring a deleted or rewound branch forward to `commit`. False if that is gone, or the branch has diverged."""
        return bool(COMMIT_ID.fullmatch(commit)) and self._clone.change(lambda: self._restore(commit))

    def copy_of(self, commit: str) -> Records | None:
        """The records of any status commit that the clone has, or that the remote still serves by its id."""
        if not COMMIT_ID.fullmatch(commit):
            return None
        if (remote := self._remote) and not self._clone.commit(commit):
            with suppress(Unreachable):
                self._clone.change(lambda: remote.obtain(commit))
        if not self._clone.commit(commit):
            return None
        try:
            return Reader(self._clone.objects, self.name).records(commit)
        except BadRecords:
            return None

    def is_tip_of_another(self, commit: str) -> bool:
        """Whether some branch stands at the commit, while this one is absent."""
        if remote := self._remote:
            return commit in self._clone.change(lambda: remote.refs("refs/heads/*")).values()
        return bool(self._clone.git.lines("for-each-ref", f"--points-at={commit}", "refs/heads"))

    def runs_at(self, commit: str, before: RememberedRuns) -> RememberedRuns:
        """The runs for a cluster's status anchor to remember as of a commit, given those that it has now."""
        return updated_runs(commit, before, self._clone)

    def _fetch(self, remote: Remote, *, history: bool = True) -> None:
        tip = remote.tip(self.name)
        if tip is None and (last := self._clone.ref(self._ref)):
            self._clone.git.run("update-ref", self._last_seen, last)
        remote.sync_ref(f"refs/heads/{self.name}", self._ref, tip, history=history)
        self._note_absence(absent=tip is None)
        if tip and history:
            remote.deepen(self._ref)
        if tip and self._clone.is_partial():
            remote.complete(self._ref)

    def _note_absence(self, *, absent: bool) -> None:
        try:
            if absent:
                self._known_absent.parent.mkdir(exist_ok=True)
                self._known_absent.touch()
            else:
                self._known_absent.unlink(missing_ok=True)
        except OSError as error:
            raise Unreachable(f"{self._clone.name}: cannot write to {self._clone.path}: {error.strerror}") from None

    def _write(self, parent: str | None, files: Mapping[str, bytes | None], message: str, now: int) -> str:
        if parent and not self._clone.commit(parent):
            if self._remote:
                self._fetch(self._remote)
            if not self._clone.commit(parent):
                raise self._raced()
        commit = make_commit(self._clone, parent, files, message, now)
        if parent and self._clone.objects.root(commit) == self._clone.objects.root(parent):
            return parent
        self._advance(parent, commit)
        self._clone.note_new_objects()
        return commit

    def _restore(self, commit: str) -> bool:
        if self._remote:
            self._fetch(self._remote)
            if not self._clone.commit(commit):
                self._remote.obtain(commit)
        tip = self.tip()
        if self.contains(tip, commit):
            return True
        if not self._clone.commit(commit) or (tip and not self._clone.contains(commit, tip)):
            return False
        self._reader.records(commit)
        with suppress(Raced):
            self._advance(tip, commit)
            return True
        return self._restore(commit)

    def _advance(self, old: str | None, new: str) -> None:
        """Move the branch from `old` to `new`. Raises Raced if it is at neither."""
        git, remote = self._clone.git, self._remote
        if not remote and f"branch {self._ref}" in git.lines("worktree", "list", "--porcelain"):
            raise UsageError(f"The status branch {self.name} is checked out in {self._clone.name}. Switch to another.")
        try:
            if remote:
                remote.advance(self.name, old, new)
            else:
                git.run("update-ref", self._ref, new, old or "")
        except GitFailed:
            # Git's wording does not tell a lost race from a refusal, or from a push whose answer was lost.
            actual = old
            with suppress(Stopping):
                actual = remote.tip(self.name) if remote else self.tip()
            if actual == old:
                raise
            if actual != new:
                raise self._raced() from None
        if remote:
            git.run("update-ref", self._ref, new)
            self._note_absence(absent=False)

    def _raced(self) -> Raced:
        return Raced(f"{self._clone.name}: someone else moved the branch {self.name}")
