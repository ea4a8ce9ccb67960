"""Sets aside the files that make the compiler raise an exception in a stage that looks at all files at once."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from reconciler.compiler.file import not_compiled
from reconciler.model.containment import Causes, Suspect, isolated
from reconciler.model.specs import SETTINGS_FILE, Listings, Specs, Tree, Unreadable


def compiled_in_isolation(tree: Tree, compile_tree: Callable[[Tree], Specs]) -> Specs:
    """The specs of the tree. A file that is set aside counts as one that cannot be read, so its jobs are frozen."""
    return isolated(lambda causes: compile_tree(_Without(tree, causes) if causes else tree), lambda: _suspects(tree))


def _suspects(tree: Tree) -> list[Suspect]:
    """The files, with those that may hold queues first: a job that fails with its queue is at fault, not the queue."""
    contents = tree.read([path for path in tree.files if path != SETTINGS_FILE and not path.endswith("/")])
    ranks = {path: "1" if isinstance(data, bytes) and b"Queue" in data else "2" for path, data in contents}
    return sorted((rank + posixpath.dirname(path), path) for path, rank in ranks.items())


class _Without:
    """A tree in which some files cannot be read."""

    def __init__(self, tree: Tree, causes: Causes) -> None:
        self._tree, self._causes, self.revision = tree, causes, tree.revision

    @cached_property
    def files(self) -> Mapping[str, str]:
        return {
            path: f"{blob} {self._causes[path]}" if path in self._causes else blob
            for path, blob in self._tree.files.items()
        }

    @property
    def listings(self) -> Listings:
        return self._tree.listings

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | Unreadable]]:
        for path, data in self._tree.read(paths):
            if path in self._causes:
                data = Unreadable(not_compiled(self._causes[path]), text=data if isinstance(data, bytes) else b"")
            yield path, data
