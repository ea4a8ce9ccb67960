"""Chooses where archived files go.

The settings are never changed for that. They are the platform's to review, and a pull request is judged by the `ignore`
of its base. So the archive is a folder that is ignored already, or else a hidden one, which is never read.
"""

from collections.abc import Iterator
from itertools import count
from posixpath import commonpath, dirname, join, relpath

from reconciler.commands.archive.choice import Bundle
from reconciler.commands.changes.types import Base
from reconciler.model.specs import SETTINGS_FILE, Settings
from reconciler.specs.documents.settings import parse_settings
from reconciler.specs.folders import takes_from
from reconciler.specs.globs import matches


class Archive:
    """The archive folders of one commit."""

    def __init__(self, base: Base) -> None:
        self._base = base
        self._ignore = (parse_settings(base.read(SETTINGS_FILE) or b"")[0] or Settings()).ignore

    def paths_for(self, bundle: Bundle) -> dict[str, str]:
        """The new path of each file of a bundle. If one is taken, all go into a numbered folder, side by side."""
        parent, name = self._folder(bundle)
        folders = (join(parent, name, str(number)) if number > 1 else join(parent, name) for number in count(1))
        options = ({path: join(each, relpath(path, parent or ".")) for path in bundle.paths} for each in folders)
        return next(option for option in options if all(self._is_free(*move) for move in option.items()))

    def _folder(self, bundle: Bundle) -> tuple[str, str]:
        """The folder that holds the bundle's archive, and the archive's name.

        Among equals, the highest one within the paths of the bundle's queues wins, since that has the same owners.
        """
        parents = list(_from_the_root(commonpath([dirname(path) for path in bundle.paths])))
        places = [(parent, "archive") for parent in parents]
        ignored = [place for place in places if all(matches(self._ignore, each) for each in _moved(bundle, *place))]
        places = ignored or [(parent, ".archive") for parent in parents]
        queues = [queue for name in bundle.queues if (queue := self._base.specs.queues.get(name))]
        own = (each for each in places if all(takes_from(q, path) for q in queues for path in _moved(bundle, *each)))
        return next(own, places[0])

    def _is_free(self, path: str, new_path: str) -> bool:
        """False if the move would replace a folder, or a file with other content."""
        base = self._base
        if base.repository.clone.objects.find(base.commit, base.full_path(new_path)):
            return base.read(new_path) == base.read(path)
        return True


def _moved(bundle: Bundle, parent: str, name: str) -> Iterator[str]:
    return (join(parent, name, relpath(path, parent or ".")) for path in bundle.paths)


def _from_the_root(folder: str) -> Iterator[str]:
    """The root, and each folder on the way down to this one."""
    parts = folder.split("/") if folder else []
    return ("/".join(parts[:length]) for length in range(len(parts) + 1))
