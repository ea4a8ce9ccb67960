"""Lists a user's files as Git sees them, and merges one with the version that the remote has."""

import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from reconciler.git.plumbing.process import GitFailed, at


def unignored_files(folder: Path) -> Iterator[str]:
    """The path from a folder of each file and link in it that Git does not ignore. It need not be in a repository."""
    try:
        listing = at(folder).run("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate")
    except GitFailed:
        return _walk(folder, _ignored(folder))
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


def _ignored(folder: Path) -> set[Path]:
    """What the `.gitignore` files keep out of a folder that is in no repository, or in one that Git does not trust."""
    real = folder.resolve()
    top = next((each for each in (real, *real.parents) if os.path.lexists(each / ".git")), real)
    with tempfile.TemporaryDirectory(prefix="reconciler-") as empty:
        at(Path(empty)).run("init", "--quiet", "--bare", "--template=")
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listing = at(real).run(f"--git-dir={empty}", f"--work-tree={top}", "ls-files", *options)
    return {folder / path for path in os.fsdecode(listing).split("\0")[:-1]}


def _walk(folder: Path, ignored: Collection[Path]) -> Iterator[str]:
    for parent, folders, every_file in os.walk(folder) if folder not in ignored else ():
        folders[:] = sorted(name for name in folders if not (name.startswith(".") or Path(parent, name) in ignored))
        files = (name for name in every_file if Path(parent, name) not in ignored)
        links = (name for name in folders if Path(parent, name).is_symlink())
        yield from (Path(parent, name).relative_to(folder).as_posix() for name in sorted((*files, *links)))
