"""Reads the files that a job brings along from the user's disk."""

import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from reconciler.git.editing.local_files import unignored_files
from reconciler.model.errors import UsageError
from reconciler.model.files import MAX_BYTES, MAX_FILES


class LocalFile(NamedTuple):
    """A file as it is on disk."""

    path: Path
    content: bytes
    is_executable: bool


class Bundle:
    """The files of one job, by the path that the job sees. Reading stops as soon as they are too large together."""

    def __init__(self) -> None:
        self.files: dict[str, LocalFile] = {}
        self._room = MAX_BYTES

    def add(self, name: str, path: Path) -> None:
        """Add a file, or what a folder holds but for hidden and ignored files. Raises UsageError."""
        if path.is_dir() and not path.is_symlink():
            for inner in visible_files(path):
                self._add_file(inner if name == "." else f"{name}/{inner}", path / inner)
        else:
            self._add_file(name, path)

    def _add_file(self, name: str, path: Path) -> None:
        if known := self.files.get(name):
            if known.path.resolve() != path.resolve():
                raise UsageError(f"{known.path} and {path} would both be {name} in the job. Rename one.")
            return
        if len(self.files) == MAX_FILES:
            raise UsageError(f"With {path}, the job has more than {MAX_FILES:,} files. Put them in the image.")
        file = read_file(path, self._room)
        if file is None:
            raise UsageError(
                f"With {path}, the job's files are larger than 1 MiB. Put large files in the image or on a Volume."
            )
        self.files[name] = file
        self._room -= len(file.content)


def visible_files(folder: Path) -> Iterator[str]:
    """The paths from a folder of the files in it that are neither hidden nor ignored by Git."""
    return (path for path in unignored_files(folder) if not any(name.startswith(".") for name in path.split("/")))


def read_file(path: Path, most: int) -> LocalFile | None:
    """A regular file, or None if it has more than `most` bytes. Raises UsageError for anything else."""
    try:
        facts = path.lstat()
        if not stat.S_ISREG(facts.st_mode):
            what = "a symbolic link" if stat.S_ISLNK(facts.st_mode) else "no regular file"
            raise UsageError(f"{path} is {what}, which a job cannot bring along. Use the file itself.")
        return LocalFile(path, path.read_bytes(), bool(facts.st_mode & stat.S_IXUSR)) if facts.st_size <= most else None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from None
