"""The spec files that merging a branch into its base would give.

The merge works file by file, so that the branch may be a working tree, and nothing is written to the repository.
"""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from reconciler.git.plumbing.process import GitFailed, at
from reconciler.git.specs.trees import blob_id
from reconciler.model.specs import Tree, Unreadable

CONFLICT = Unreadable("the base has changed, moved or removed this file too. Merge the base into this branch")


@dataclass(frozen=True)
class EditedTree:
    """A `Tree` such as a merge gives: those files of `base` that `files` lists, with `edits` in place of some."""

    revision: str | None
    files: Mapping[str, str]
    base: Tree
    edits: Mapping[str, bytes | Unreadable]

    @property
    def touched(self) -> set[str]:
        """The paths that are added, changed or deleted."""
        return self.edits.keys() | (self.base.files.keys() - self.files.keys())

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | Unreadable]]:
        wanted = list(paths)
        kept = dict(self.base.read(path for path in wanted if path not in self.edits))
        return ((path, kept[path] if path in kept else self.edits[path]) for path in wanted)


def merge(ancestor: Tree, base: Tree, head: Tree) -> EditedTree:
    """What `head` has changed since `ancestor`, laid over `base`."""
    files, taken = dict(base.files), []
    edits: dict[str, bytes | Unreadable] = {}
    ids = _ids_by_content(head, (ancestor, base))
    for path in ancestor.files.keys() | ids.keys():
        old, theirs, ours = ancestor.files.get(path), base.files.get(path), ids.get(path)
        if ours in (old, theirs):
            continue
        if old != theirs:
            edits[path] = _merge_file(path, (head, ancestor, base)) if old and theirs and ours else CONFLICT
            files[path] = blob_id(edits[path])
        elif ours:
            files[path] = ours
            taken.append(path)
        else:
            del files[path]
    return EditedTree(head.revision, files, base, edits | dict(head.read(taken)))


def _ids_by_content(head: Tree, others: tuple[Tree, ...]) -> dict[str, str]:
    """The files of `head`, each under the id that it has in the first other tree that holds the same text.

    A working tree's ids differ from those of its own commit if Git converts line ends, or hashes with SHA-256.
    """
    ids, unmatched = dict(head.files), set(head.files)
    for other in others:
        unmatched = {path for path in unmatched if other.files.get(path) != ids[path]}
        paths = sorted(unmatched & other.files.keys())
        theirs = dict(other.read(paths))
        for path, content in head.read(paths):
            if _with_line_feeds(content) == _with_line_feeds(theirs[path]):
                ids[path] = other.files[path]
                unmatched.remove(path)
    return ids


def _with_line_feeds(content: bytes | Unreadable) -> bytes | Unreadable:
    return content if isinstance(content, Unreadable) else content.replace(b"\r\n", b"\n")


def _merge_file(path: str, trees: tuple[Tree, ...]) -> bytes | Unreadable:
    """Git's merge of one file, or CONFLICT. `trees` are the head, the ancestor and the base, in that order."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for index, tree in enumerate(trees):
            content = _with_line_feeds(dict(tree.read([path]))[path])
            if isinstance(content, Unreadable):
                return CONFLICT
            (folder / str(index)).write_bytes(content)
        try:
            return at(folder).run("merge-file", "--stdout", "0", "1", "2")
        except GitFailed:
            return CONFLICT
