"""All the files of the specs' folder in one commit, listed once, since an archive may move thousands."""

from posixpath import dirname

from reconciler.commands.changes.types import Base


class CommittedFiles:
    """Answers for any path from the root of the specs, without walking the commit's trees again."""

    def __init__(self, base: Base) -> None:
        self._clone, folder = base.repository.clone, base.repository.folder
        found = self._clone.files(base.commit, folder)
        self.entries = {path.removeprefix(f"{folder}/") if folder else path: entry for path, entry in found}
        self._folders = {folder for path in self.entries for folder in folders_above(path)}

    def read(self, path: str) -> bytes | None:
        """The content of a file, or None if no regular file is there."""
        entry = self.entries.get(path)
        return next(self._clone.objects.read([entry.id])) if entry and entry.is_file else None

    def can_move(self, path: str, new_path: str) -> bool:
        """True if nothing is lost by the move: the new path is free, or has the very same file."""
        if new_path in self._folders or any(folder in self.entries for folder in folders_above(new_path)):
            return False
        return self.entries.get(new_path) in (None, self.entries[path])


def folders_above(path: str) -> list[str]:
    """The folders that a path lies in, from the root, which is the empty text, down."""
    parts = dirname(path).split("/") if "/" in path else []
    return ["/".join(parts[:length]) for length in range(len(parts) + 1)]
