"""The spec files that merging a branch into its base would give.

The merge works file by file, so that the branch may be a working tree, and nothing is written to the repository.
"""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from reconciler.git.plumbing.process import GitFailed, at
from reconciler.git.specs.trees import blob_id
from reconciler.model.files import ListedFile, Listing, Refused
from reconciler.model.specs import Listings, Tree, Unreadable

CONFLICT = Unreadable("the base has changed, moved or removed this file too. Merge the base into this branch")


@dataclass(frozen=True)
class EditedTree:
    """A `Tree` such as a merge gives: those files of `base` that `files` lists, with `edits` in place of some."""

    revision: str | None
    files: Mapping[str, str]
    base: Tree
    edits: Mapping[str, bytes | Unreadable]
    merged_listings: Listings | None = None

    @property
    def listings(self) -> Listings:
        return self.merged_listings or self.base.listings

    @property
    def touched(self) -> set[str]:
        """The paths that are added, changed or deleted."""
        return self.edits.keys() | (self.base.files.keys() - self.files.keys())

    def only(self, paths: Collection[str]) -> "EditedTree":
        """The base with just these of the touched paths as they are here. What jobs list is as in the base."""
        files = {path: blob for path, blob in self.base.files.items() if path not in paths}
        edits = {path: content for path, content in self.edits.items() if path in paths}
        return EditedTree(self.revision, files | {path: self.files[path] for path in edits}, self.base, edits)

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
    return EditedTree(head.revision, files, base, edits | dict(head.read(taken)), _MergedListings(ancestor, base, head))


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
    return _merge_texts([_with_line_feeds(dict(tree.read([path]))[path]) for tree in trees])


def _merge_texts(contents: Sequence[object]) -> bytes | Unreadable:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for index, content in enumerate(contents):
            if not isinstance(content, bytes):
                return CONFLICT
            (folder / str(index)).write_bytes(content)
        try:
            return at(folder).run("merge-file", "--stdout", "0", "1", "2")
        except GitFailed:
            return CONFLICT


class _MergedListings:
    """The files that jobs list, as the merge would leave them."""

    def __init__(self, ancestor: Tree, base: Tree, head: Tree) -> None:
        self._trees = head, ancestor, base
        self.asked: dict[str, Listing] = {}
        self._sources: dict[ListedFile, Tree | bytes] = {}
        """The tree that has each file, or its content if that is a merge of two."""

    def of(self, path: str) -> Listing:
        if path not in self.asked:
            self.asked[path] = self._merge(path)
        return self.asked[path]

    def read(self, files: Sequence[ListedFile]) -> list[bytes | Refused]:
        sources = ((file, self._sources[file]) for file in files)
        return [source if isinstance(source, bytes) else source.listings.read([file])[0] for file, source in sources]

    def _merge(self, path: str) -> Listing:
        head, _, base = self._trees
        ours, old, theirs = listings = [tree.listings.of(path) for tree in self._trees]
        if ours == old or theirs == old:
            tree, listing = (base, theirs) if ours == old else (head, ours)
            if not isinstance(listing, Refused):
                self._sources.update(dict.fromkeys(listing, tree))
            return listing
        if refused := next((each for each in (ours, theirs) if isinstance(each, Refused)), None):
            return refused
        by_path = [{} if isinstance(each, Refused) else {file.path: file for file in each} for each in listings]
        files = []
        for name in sorted({name for each in by_path for name in each}):
            file = self._merge_one(name, [each.get(name) for each in by_path])
            if isinstance(file, Refused):
                return file
            files += [file] if file else []
        return tuple(files)

    def _merge_one(self, path: str, versions: list[ListedFile | None]) -> ListedFile | Refused | None:
        """The file after the merge, or None if it is deleted. Contents are compared, as ids may be of two kinds."""
        pairs = zip(self._trees, versions, strict=True)
        ours, old, theirs = contents = [file and tree.listings.read([file])[0] for tree, file in pairs]
        content: object = theirs if ours in (old, theirs) else ours if theirs == old else _merge_texts(contents)
        if content is None or isinstance(content, Refused):
            return content
        if not isinstance(content, bytes):
            return Refused(path, "was changed by the base too. Merge the base into this branch")
        our_bit, old_bit, their_bit = (bool(file and file.is_executable) for file in versions)
        merged = ListedFile(path, blob_id(content), len(content), their_bit if our_bit == old_bit else our_bit)
        self._sources[merged] = content
        return merged
