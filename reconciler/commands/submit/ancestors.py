"""Tells which version of a file the user's copy was edited from, so that the copy can be merged with the remote's.

That is the version where the checked-out commit and the default branch part. But a file that was submitted and not
pulled since was last in step with the remote at that submit, so the clone keeps a note of those.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from reconciler.commands.changes.types import Base

_NOTES = "reconciler/submitted"


class Ancestors:
    """The ancestors of the user's files, against one tip of the default branch. Paths are from the specs' root."""

    def __init__(self, base: Base) -> None:
        self._base, self._clone = base, base.repository.clone
        self._commit = self._merge_base()

    def content(self, file: Path, path: str) -> bytes | None:
        """The ancestor of a file on disk that is submitted as `path`. None if it has none."""
        pulled = self._pulled(file, path)
        with suppress(FileNotFoundError):
            parted_at, was_pulled, result, submitted = self._note(file, path).read_bytes().split(b"\n", 3)
            if was_pulled != _digest(pulled) or self._is_pulled_since(parted_at.decode(), file, path):
                return pulled
            # A note counts for nothing if its commit never got there, as when a pull request was closed.
            versions = self._base.repository.history.versions(self._base.commit, path)
            if any(_digest(each) == result for each in versions):
                return submitted
        return pulled

    def note(self, file: Path, path: str, submitted: bytes, result: bytes) -> None:
        """Note that a file's content was pushed, and what the merge made of it."""
        note = self._note(file, path)
        note.parent.mkdir(parents=True, exist_ok=True)
        parted_at = (self._commit or "").encode()
        note.write_bytes(b"\n".join((parted_at, _digest(self._pulled(file, path)), _digest(result), submitted)))

    def _is_pulled_since(self, commit: str, file: Path, path: str) -> bool:
        """Whether the user has pulled a change of the file since a commit, even one that was undone afterwards."""
        if not commit or self._commit in (None, commit) or file != self._base.root / path:
            return False
        since = f"{commit}..{self._commit}"
        return bool(self._clone.git.ask("rev-list", "--max-count=1", since, "--", self._base.full_path(path)))

    def _pulled(self, file: Path, path: str) -> bytes | None:
        if self._commit is None or file != self._base.root / path:
            return None
        return self._clone.objects.file(self._commit, self._base.full_path(path))

    def _note(self, file: Path, path: str) -> Path:
        return self._clone.path / _NOTES / _digest(f"{file}\0{path}".encode(errors="replace")).decode()

    def _merge_base(self) -> str | None:
        repository, tip = self._base.repository, self._base.commit
        head = repository.head() if self._base.top else None
        if head and not self._clone.contains(tip, head):
            # With part of the history, Git may find no common ancestor, or too old a one.
            repository.deepen(tip)
            repository.deepen(head)
        return repository.merge_base(head, tip) if head else None


def _digest(content: bytes | None) -> bytes:
    return b"none" if content is None else hashlib.sha256(content).hexdigest().encode()
