"""Reads records out of status commits.

The latest listing of each folder is cached with the records parsed from it. So a new commit costs only what it changed,
and the cache never outgrows the branch.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.objects import Entry, Objects
from reconciler.git.specs.revisions import SUMMARY_FILE, is_status_commit
from reconciler.git.status.layout import FORMAT, from_yaml, queue_path, record_path, shard
from reconciler.git.status.run_times import read_run_times
from reconciler.model.errors import BadRecords
from reconciler.model.records import QueueRecord, Record, Records, RememberedRuns, Summary, last_run
from reconciler.model.stored import load

T = TypeVar("T", Record, QueueRecord)

MAX_READ = 30_000
"""The most records that are read for the status anchor, which cannot hold that many.

Reading all of a long history would hold up the push that follows.
"""


@dataclass
class _Folder:
    """One folder of a status commit: its tree's id, its entries, and the records parsed from it so far."""

    path: str
    id: str = ""
    entries: Mapping[str, Entry] = field(default_factory=dict)
    parsed: dict[str, Any] = field(default_factory=dict)
    """By file name."""


class Reader:
    """Parses the records of status commits. A damaged file raises BadRecords, and never reads as "no record"."""

    def __init__(self, objects: Objects, branch: str) -> None:
        self._objects, self._branch = objects, branch
        self._folders: dict[str, _Folder] = {}

    def records(self, commit: str) -> Records:
        """The records of a commit. Those of finished jobs are parsed only when they are looked up."""
        summary = self.summary(commit)
        root = self.root(commit)
        namespaces = list(self._children(self.child(root, "jobs")))
        live = {record.id: record for folder in namespaces for record in self._all(Record, folder)}
        queues = {record.spec.name: record for record in self._all(QueueRecord, self.child(root, "queues"))}
        current = {folder.path for folder in namespaces}
        for path in list(self._folders):
            if path.startswith("jobs/") and path not in current:
                self._folders.pop(path, None)
        run_times = cache(lambda: read_run_times(self._objects, commit, self.finished))
        return Records(live, FinishedOnBranch(self, commit), queues, summary, run_times)

    def finished(self, commit: str) -> Iterator[Record]:
        """The record of every finished job in a commit."""
        for group in self._children(self.child(self.root(commit), "finished")):
            for folder in self._children(group):
                # A copy, so that one listing does not leave all of history in memory.
                yield from self._all(Record, _Folder(folder.path, folder.id, folder.entries, dict(folder.parsed)))

    def root(self, commit: str) -> _Folder:
        return self._folder("", self._objects.root(commit))

    def child(self, parent: _Folder, name: str) -> _Folder:
        """A folder within another. One that does not exist is empty."""
        path = f"{parent.path}/{name}".removeprefix("/")
        entry = parent.entries.get(name)
        if entry and not entry.is_folder:
            raise self._damaged(path, "it should be a folder")
        return self._folder(path, entry.id) if entry else _Folder(path)

    def parse(self, cls: type[T], folder: _Folder, names: Sequence[str]) -> list[T]:
        """The records in these files of a folder. Each must be at the path that its content gives it."""
        new = [name for name in names if name not in folder.parsed]
        for name, content in zip(new, self._objects.read([folder.entries[name].id for name in new]), strict=True):
            path = f"{folder.path}/{name}"
            try:
                record = load(cls, from_yaml(content))
            except ValueError as error:
                raise self._damaged(path, str(error)) from None
            place = record_path(record) if isinstance(record, Record) else queue_path(record.spec.name)
            if place != path:
                raise self._damaged(path, f"what it holds belongs in {place}")
            folder.parsed[name] = record
        return [folder.parsed[name] for name in names]

    def _all(self, cls: type[T], folder: _Folder) -> list[T]:
        return self.parse(cls, folder, [name for name in folder.entries if name.endswith(".yaml")])

    def _children(self, parent: _Folder) -> Iterator[_Folder]:
        return (self.child(parent, name) for name, entry in parent.entries.items() if entry.is_folder)

    def _folder(self, path: str, tree: str) -> _Folder:
        """The folder with this tree id. It keeps the records of the files that are as they were last read."""
        old = self._folders.get(path) or _Folder(path)
        if old.id == tree:
            return old
        entries = self._objects.entries(tree)
        kept = {name: record for name, record in old.parsed.copy().items() if entries.get(name) == old.entries[name]}
        folder = self._folders[path] = _Folder(path, tree, entries, kept)
        return folder

    def summary(self, commit: str) -> Summary:
        """The content of the branch's summary file, whose format this release must know."""
        if not is_status_commit(self._objects, commit):
            raise BadRecords(
                f"The branch {self._branch} is not a status branch: it has no {SUMMARY_FILE} with a format version. "
                "Set `statusBranch` in .reconciler.yaml to a name that is not in use, or restore that file."
            )
        try:
            data = from_yaml(self._objects.file(commit, SUMMARY_FILE) or b"")
            version = data.pop("format", None) if isinstance(data, dict) else None
            if type(version) is not int or version < 1:
                raise ValueError("format: it should be a version number")
            if version > FORMAT:
                raise BadRecords(
                    f"{self._branch}:{SUMMARY_FILE} has format {version}, and this release reads format {FORMAT}. "
                    "Upgrade reconciler."
                )
            return load(Summary, data)
        except ValueError as error:
            raise self._damaged(SUMMARY_FILE, str(error)) from None

    def _damaged(self, path: str, cause: str) -> BadRecords:
        return BadRecords(f"{self._branch}:{path} is damaged: {cause}. Revert the commit that changed it.")


class FinishedOnBranch:
    """Looks up the finished jobs of one status commit by name, since there may be too many to load."""

    def __init__(self, reader: Reader, commit: str) -> None:
        self._reader, self._commit = reader, commit
        self._folders: dict[str, _Folder] = {}

    def named(self, name: str) -> Mapping[str, Record]:
        """The records of the finished jobs with this name, in any namespace, by id."""
        folder = self._folder(shard(name))
        ending = f"{name}.yaml"
        files = [file for file in folder.entries if file.partition(".")[2] == ending]
        return {record.id: record for record in self._reader.parse(Record, folder, files)} if files else {}

    def _folder(self, path: str) -> _Folder:
        if path not in self._folders:
            parent, _, name = path.rpartition("/")
            reader = self._reader
            self._folders[path] = reader.child(self._folder(parent), name) if path else reader.root(self._commit)
        return self._folders[path]


def updated_runs(commit: str, before: RememberedRuns, clone: Clone) -> RememberedRuns:
    """The runs for the status anchor to remember: `before`, with what the records of `commit` add.

    Only the records that have changed since `before` are read.
    """
    since = before.commit if before.commit and clone.contains(commit, before.commit) else None
    # Without an earlier commit, the difference is from the empty tree. Finished records sort first.
    start = since or clone.empty_tree()
    files = clone.diff(start, commit, "finished", "jobs", options=("--diff-filter=AM",))
    changed = [(path, entry.id) for path, entry in files if path.endswith(".yaml")]
    runs, complete = dict(before.runs), before.complete if since else True
    if len(changed) > MAX_READ:
        # What is remembered of a record that is not read could be out of date.
        runs, complete, changed = {}, False, changed[-MAX_READ:]
    for (path, _), text in zip(changed, clone.objects.read([blob for _, blob in changed]), strict=True):
        # Most jobs that wait have never started, and need not be parsed.
        if path.startswith("jobs/") and b"attempts" not in text:
            continue
        try:
            record = load(Record, from_yaml(text))
        except ValueError:
            complete = False
            continue
        if last := last_run(record):
            runs.pop(record.id, None)
            runs[record.id] = last
    return RememberedRuns(commit, runs, complete)
