"""Lists a user's files as Git sees them, and merges one with the version that the remote has."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from reconciler.git.plumbing.process import GitFailed, at


def unignored_files(folder: Path) -> Iterator[str]:
    """The path from a folder of each file and link in it that Git does not ignore. It need not be in a repository."""
    try:
        listing = at(folder).run("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate")
    except GitFailed:
        return _walk(folder)
    # Git also lists what was deleted, and a repository within the folder as one entry.
    paths = (path for path in os.fsdecode(listing).split("\0")[:-1] if os.path.lexists(folder / path))
    return (path for path in paths if (folder / path).is_symlink() or not (folder / path).is_dir())


def merged_text(ours: bytes, ancestor: bytes, theirs: bytes) -> bytes | None:
    """Git's merge of two versions of a file, or None if they conflict."""
    with tempfile.TemporaryDirectory(prefix="reconciler-") as name:
        for index, content in enumerate((ours, ancestor, theirs)):
            (Path(name) / str(index)).write_bytes(content)
        try:
            return at(Path(name)).run("merge-file", "--stdout", "0", "1", "2")
        except GitFailed:
            return None


def _walk(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        links = (name for name in folders if Path(parent, name).is_symlink())
        yield from (Path(parent, name).relative_to(folder).as_posix() for name in sorted((*files, *links)))
