"""What a command that edits is given, and what it hands back."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from reconciler.git.editing.commits import as_committed
from reconciler.git.repository import Repository
from reconciler.model.absence import Absence
from reconciler.model.records import Records
from reconciler.model.specs import Specs, Tree
from reconciler.service.records.store import RecordStore

if TYPE_CHECKING:
    from reconciler.forges.pulls import Pull, Pulls


@dataclass(frozen=True)
class Base:
    """The tip of the remote's default branch, on which a change is made. Paths are from the root of the specs."""

    repository: Repository
    commit: str
    tree: Tree
    specs: Specs
    records: Records
    store: RecordStore
    simulated: bool
    """The records are those of a simulation, since there are no real ones."""
    user: str
    """The name that the user's commits get, in the form of a job's `user`."""
    now: int
    top: Path | None
    """The top of the user's work tree. None if the clone is bare."""
    absence: Absence | None = None
    """The sign that nothing is reconciling, if there is one."""

    @property
    def root(self) -> Path:
        """The folder of the specs on disk, which need not exist on the branch that is checked out."""
        return (self.top or self.repository.git_dir) / self.repository.folder

    def full_path(self, path: str) -> str:
        """The path from the top of the repository."""
        return "/".join(filter(None, (self.repository.folder, path)))

    def read(self, path: str) -> bytes | None:
        """The content of any file, or None if no regular file is there."""
        return self.repository.clone.objects.file(self.commit, self.full_path(path))

    def files_in(self, folder: str) -> list[str]:
        """The paths of all files in a folder, at any depth."""
        found = self.repository.clone.files(self.commit, self.full_path(folder.rstrip("/")))
        return [os.path.relpath(path, self.repository.folder or ".") for path, _ in found]

    def is_executable(self, path: str) -> bool:
        entry = self.repository.clone.objects.find(self.commit, self.full_path(path))
        return entry is not None and entry.mode == "100755"

    def as_committed(self, path: str, content: bytes) -> bytes:
        """What `git add` would store for content from disk, whose line ends Git may convert."""
        return as_committed(self.repository.clone, self.full_path(path), content)


@dataclass(frozen=True)
class Change:
    """One commit that a command wants to make. Paths are from the root of the specs."""

    message: str
    files: Mapping[str, bytes | None]
    """The new content of each file. None deletes it."""
    jobs: Sequence[str] = ()
    """The ids of the jobs and matrices that it is about."""
    notes: Sequence[str] = ()
    """Lines for the user."""
    questions: Sequence[str] = ()
    """What the user has to agree to, each as a sentence."""
    executable: Collection[str] = ()
    """The files that are to be executable. Any other keeps its mode."""
    submitted: Mapping[str, bytes] = field(default_factory=dict)
    """The files on disk whose content it takes in, as `as_committed` gave them. A fast-forward may replace those."""
    on_pushed: Callable[[], None] = lambda: None
    """Called once the commit is on the remote."""
    details: Mapping[str, object] = field(default_factory=dict)
    """Further fields for the command's JSON."""


Edit = Callable[[Base], Change]
"""Makes a change for a tip. It is called again for the new tip whenever another push comes first."""


class Console(Protocol):
    """The user's terminal."""

    def say(self, *lines: str) -> None: ...

    def confirm(self, questions: Sequence[str]) -> None:
        """Return if the user agrees to all of these, and raise ReconcilerError if not."""


@dataclass(frozen=True)
class Outcome:
    """What became of a change."""

    change: Change
    branch: str
    """The branch that has the commit, or would have."""
    location: str
    """The specs, as other commands take them for REPO."""
    commit: str | None = None
    """None if nothing was pushed: there was nothing to change, or it was a dry run."""
    diff: str = ""
    """For a dry run, the change as a patch."""
    scheduled: Collection[str] = ()
    """Those of the change's jobs that have a schedule, and so no outcome of their own."""
    is_proposed: bool = False
    """The commit is on a branch of its own, and has yet to be merged."""
    request: "tuple[Pulls, Pull] | None" = None
    """Its pull request, if one was opened, and the API that has it."""
    absence: Absence | None = None
    """The sign that nothing is reconciling, if there is one."""

    @property
    def request_url(self) -> str:
        return self.request[1].url if self.request else ""
