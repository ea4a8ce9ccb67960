"""Reads a clone's objects through two long-lived `git cat-file` processes, so that a look-up starts none.

An object that should be there and is not is always an error: it must never read as an absent file.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from reconciler.git.plumbing.process import Git, GitFailed

# A batch of requests has to fit in a pipe, or both sides would wait to write.
_BATCH = 100
_FOLDER = "40000"


class Entry(NamedTuple):
    """One entry of a Git tree: its file mode, and the id of its object."""

    mode: str
    id: str

    @property
    def is_folder(self) -> bool:
        return self.mode == _FOLDER

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"


class Objects:
    """The blobs, trees and commits of one clone. Any thread may read them. `on_damage` is told of a failed read."""

    def __init__(self, git: Git, name: str, on_damage: Callable[[], None]) -> None:
        self._git, self._name, self._on_damage = git, name, on_damage
        self._lock = threading.RLock()
        self._children: dict[str, Any] = {}

    def read(self, ids: Sequence[str]) -> Iterator[bytes]:
        """The content of each object, in the order of the ids."""
        return (content for _, content in self._answers("--batch", ids))

    def sizes(self, ids: Sequence[str]) -> Iterator[int]:
        """The size of each object in bytes, without reading its content."""
        return (size for size, _ in self._answers("--batch-check", ids))

    def root(self, commit: str) -> str:
        """The id of a commit's tree."""
        return next(self.read([commit])).partition(b"\n")[0].removeprefix(b"tree ").decode()

    def entries(self, tree: str) -> dict[str, Entry]:
        """The entries of a tree, by name."""
        # Some tools write a folder's mode with a leading zero.
        found = re.findall(rb"0?(\d+) ([^\0]+)\0(.{%d})" % (len(tree) // 2), next(self.read([tree])), re.DOTALL)
        return {os.fsdecode(name): Entry(mode.decode(), raw.hex()) for mode, name, raw in found}

    def find(self, commit: str, path: str) -> Entry | None:
        """The entry at a path in a commit, if there is one."""
        entry: Entry | None = Entry(_FOLDER, self.root(commit))
        for name in path.split("/"):
            entry = self.entries(entry.id).get(name) if entry and entry.is_folder else None
        return entry

    def file(self, commit: str, path: str) -> bytes | None:
        """The content of the file at a path in a commit. None if no regular file is there."""
        entry = self.find(commit, path)
        return next(self.read([entry.id])) if entry and entry.is_file else None

    def release(self) -> None:
        """End the `cat-file` processes, which hold old packs open. The next read starts new ones."""
        with self._lock:
            while self._children:
                _, child = self._children.popitem()
                with suppress(OSError), child.proc as process:
                    process.kill()

    def _answers(self, mode: str, ids: Sequence[str]) -> Iterator[tuple[int, bytes]]:
        """The size and content of each object. Raises GitFailed for one that is missing or damaged."""
        for start in range(0, len(ids), _BATCH):
            batch = ids[start : start + _BATCH]
            with self._lock:
                # The second try has a new child: the first may have died, or outlived its clone.
                answers = self._exchange(mode, batch) or self._exchange(mode, batch)
            if not answers:
                self._on_damage()
                raise GitFailed(f"{self._name}: an object is missing or damaged in the local copy of the repository")
            yield from answers

    def _exchange(self, mode: str, ids: Sequence[str]) -> list[tuple[int, bytes]]:
        """Ask one `cat-file` process about a batch of objects. Empty if any answer is bad."""
        answers: list[tuple[int, bytes]] = []
        try:
            if mode not in self._children:
                self._children[mode] = self._git.start("cat-file", mode)
            process = self._children[mode].proc
            process.stdin.write("\n".join([*ids, ""]).encode())
            process.stdin.flush()
            for _ in ids:
                _, _, digits = process.stdout.readline().split()
                size = int(digits)
                content = process.stdout.read(size) if mode == "--batch" else b""
                if mode == "--batch" and process.stdout.read(1) != b"\n":
                    return []
                answers.append((size, content))
        except (OSError, ValueError):
            return []
        finally:
            if len(answers) < len(ids):
                self.release()
        return answers
