"""Chooses where archived files go.

The settings are never changed for that. They are the platform's to review, and a pull request is judged by the `ignore`
of its base. So the archive is a folder that is ignored already, or else a hidden one, which is never read.
"""

from collections.abc import Mapping
from itertools import count
from posixpath import join, relpath

from reconciler.commands.archive.choice import Bundle
from reconciler.commands.archive.committed import CommittedFiles, folders_above
from reconciler.model.errors import ReconcilerError
from reconciler.model.queues import Queue
from reconciler.model.specs import SETTINGS_FILE, Settings
from reconciler.specs.documents.settings import parse_settings
from reconciler.specs.folders import takes_from
from reconciler.specs.globs import matches


class Places:
    """The archive folders of one commit."""

    def __init__(self, files: CommittedFiles, queues: Mapping[str, Queue]) -> None:
        self._files, self._queues = files, queues
        self._ignore = (parse_settings(files.read(SETTINGS_FILE) or b"")[0] or Settings()).ignore

    def paths_for(self, bundle: Bundle) -> dict[str, str]:
        """The new path of each file of a bundle. If one is taken, they all go into a numbered folder."""
        parent, name = self._folder(bundle)
        if join(parent, name) in self._files.entries:
            raise ReconcilerError(f"{join(parent, name)} is a file or a link, where the archive has to be. Rename it.")
        options = (_moves(bundle, parent, join(name, str(number)) if number > 1 else name) for number in count(1))
        return next(moves for moves in options if all(self._files.can_move(*move) for move in moves.items()))

    def _folder(self, bundle: Bundle) -> tuple[str, str]:
        """The folder that holds the bundle's archive, and the archive's name.

        Among equals, the highest one within the paths of the bundle's queues wins, since that has the same owners.
        """
        parents = sorted(set.intersection(*(set(folders_above(path)) for path in bundle.paths)), key=len)
        ignored = [(parent, "archive") for parent in parents if self._is_ignored(bundle, parent)]
        places = ignored or [(parent, ".archive") for parent in parents]
        return next((place for place in places if self._is_own(bundle, *place)), places[0])

    def _is_ignored(self, bundle: Bundle, parent: str) -> bool:
        """True if the folder `archive` there is ignored, with the numbered folders in it."""
        paths = (path for name in ("archive", "archive/2") for path in _moves(bundle, parent, name).values())
        return all(matches(self._ignore, path) for path in paths)

    def _is_own(self, bundle: Bundle, parent: str, name: str) -> bool:
        queues = [self._queues[each] for each in bundle.queues]
        return all(takes_from(queue, path) for queue in queues for path in _moves(bundle, parent, name).values())


def _moves(bundle: Bundle, parent: str, name: str) -> dict[str, str]:
    """The path that each file gets in the folder of that name, which lies in `parent`."""
    return {path: join(parent, name, relpath(path, parent or ".")) for path in bundle.paths}
