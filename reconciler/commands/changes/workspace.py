"""A user's clone, opened to read the remote's tip and the drafts of a change as specs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from reconciler.commands.changes.root import default_status_branch, specs_folder
from reconciler.commands.changes.types import Base, Console
from reconciler.commands.shared.absence import find_absence
from reconciler.git.editing.branch import DefaultBranch
from reconciler.git.editing.checkout import work_tree
from reconciler.git.editing.commits import author_name
from reconciler.git.plumbing.location import is_url
from reconciler.git.repository import Repository
from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import UsageError
from reconciler.model.records import Records
from reconciler.model.specs import Specs, Tree
from reconciler.model.users import user_name
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source, cache_folder
from reconciler.service.wiring import wall_clock


class _Commits(Source):
    """A source that reads whichever commit it is pointed at. A file is parsed once, however many commits have it."""

    commit = ""

    def specs_at(self, commit: str, records: Records) -> Specs:
        self.commit = commit
        self.refresh()
        return self.specs(records)

    def _read(self) -> Tree:
        assert self.repository is not None
        return self.repository.tree(self.commit)


class Workspace:
    """The specs' folder in a clone whose default branch has been fetched."""

    def __init__(self, opened: Repository, location: str, *, commits: bool = True) -> None:
        """`opened` is the repository as it was opened at `location`, which may be any of its folders.

        Without `commits` it is only read, so Git need not know who the user is.
        """
        self.clone = opened.clone
        self.branch = DefaultBranch(opened)
        self.branch.fetch()
        self._user = user_name(author_name(self.clone)) if commits else ""
        status = default_status_branch(opened)
        status.fetch(history=False)
        self._fresh: StatusBranch | None = status
        """A status branch that need not be fetched again for the first base."""
        self.repository = Repository(self.clone, opened.remote, specs_folder(opened, self.branch.tip, status))
        self.top = work_tree(self.clone)
        self.location = str(self.top / self.repository.folder) if self.top else location
        """The specs, as other commands take them for REPO."""
        self._source = _Commits(self.location, commits_only=True, opened=self.repository)

    def base(self) -> Base:
        """The default branch as it was last fetched, with the records as they are now."""
        source = self._source
        source.commit = self.branch.tip
        source.refresh()
        store, simulated = self._store(simulated=False), False
        if store.pushed().commit is None and (other := self._store(simulated=True)).pushed().commit:
            store, simulated = other, True
        records = store.records()
        if store.pushed().commit:
            summary = source.installation.confirmed(records.summary, store.branch, reads_default_branch=False)
            records = replace(records, summary=summary)
        now = wall_clock()
        return Base(
            repository=self.repository,
            commit=source.commit,
            tree=source.tree(),
            specs=source.specs(records),
            records=records,
            store=store,
            simulated=simulated,
            user=self._user,
            now=now,
            top=self.top,
            absence=find_absence(store, None if simulated else self.repository, source.commit, now),
        )

    def specs_at(self, commit: str, records: Records) -> Specs:
        return self._source.specs_at(commit, records)

    def _store(self, *, simulated: bool) -> RecordStore:
        branch, fresh = self._source.status_branch(simulated=simulated), self._fresh
        assert branch is not None
        self._fresh = None
        if fresh and fresh.name == branch.name:
            return RecordStore(fresh)
        branch.fetch(history=False)
        return RecordStore(branch)


@contextmanager
def open_workspace(location: str, console: Console, *, commits: bool = True) -> Iterator[Workspace]:
    """The clone around a folder, or the cached clone of a URL. Commands that share a clone take turns."""
    opened = Repository.open(location, cache_folder())
    if opened is None:
        raise UsageError(
            f"{Path(location).absolute()} is not in a Git clone. Go to your clone of the specs, or name it with --repo."
        )
    git_dir = opened.git_dir
    lock = FileLock(git_dir.with_suffix(".edit") if is_url(location) else git_dir / "reconciler" / "edit")
    with closing(opened):
        try:
            held = lock.acquire(timeout=1)
        except Timeout:
            console.say("Waiting for another command that edits in this clone.")
            held = lock.acquire()
        with held:
            yield Workspace(opened, location, commits=commits)
