"""The rules for links, submodules, Git LFS, large files and bad names among the specs.

They are in one place so that a folder and a commit of it read alike.
"""

import hashlib
import os
from collections.abc import Callable

from reconciler.model.specs import MAX_FILE_BYTES, Unreadable, is_spec_path

TOO_LARGE = Unreadable(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB. Split it, or list it under `ignore`")
BAD_NAME = Unreadable("the file's name is not UTF-8. Rename it")
BROKEN_LINK = Unreadable("the link does not lead to a file. Fix it or remove it")
OUTWARD_LINK = Unreadable("the link leads out of the specs' folder, so it is not followed. Put the file itself here")
IN_LFS = Unreadable("the file is kept in Git LFS, which is not read. Commit the file itself, or list it under `ignore`")
LINKED_FOLDER = Unreadable("a link in the place of a folder is not followed. Put the files there, or delete the link")
SUBMODULE = Unreadable("a submodule is not read. Commit the files themselves, or list it under `ignore`")

_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_MAX_LINKS = 40


def blob_id(content: bytes | Unreadable, object_format: str = "sha1") -> str:
    """The id that Git gives a file with this content. A file that cannot be read gets an id that no blob has."""
    data = content.message.encode() if isinstance(content, Unreadable) else b"blob %d\0%b" % (len(content), content)
    return hashlib.new(object_format, data, usedforsecurity=False).hexdigest()


def unless_lfs_pointer(content: bytes) -> bytes | Unreadable:
    """The content, or an error if it is a Git LFS pointer.

    A pointer is valid YAML that declares nothing, so it would read as the removal of the file's jobs.
    """
    return IN_LFS if content.startswith(_LFS_POINTER) else content


def listed_as(path: str) -> str | None:
    """The path under which a tree lists a link or a submodule, or None if it is hidden.

    Unless it has the name of a spec file, it may have taken the place of a folder, and the path ends in a slash.
    """
    if is_spec_path(path):
        return printable(path)
    return None if any(name.startswith(".") for name in path.split("/")) else f"{printable(path)}/"


def printable(path: str) -> str:
    """The path, with escapes for any bytes that are not UTF-8."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def resolve_links(path: str, target_of: Callable[[str], str | None]) -> str | Unreadable:
    """The path with every link resolved. `target_of` gives None for what is not a link."""
    reached: list[str] = []
    ahead = path.split("/")
    links = 0
    while ahead:
        name = ahead.pop(0)
        if name in ("", "."):
            continue
        if name == ".git" or (name == ".." and not reached):
            return OUTWARD_LINK
        if name == "..":
            reached.pop()
            continue
        target = target_of("/".join([*reached, name]))
        if target is None:
            reached.append(name)
        elif target.startswith("/"):
            return OUTWARD_LINK
        elif links == _MAX_LINKS:
            return BROKEN_LINK
        else:
            links += 1
            ahead[:0] = target.split("/")
    return "/".join(reached)
