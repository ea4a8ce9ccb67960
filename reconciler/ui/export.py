"""Writes the site as static files.

A file in the folder lists what exports have written there. Nothing else is ever overwritten or deleted.
"""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from reconciler.model.errors import UsageError
from reconciler.ui.addresses import is_address
from reconciler.ui.reading import Options, Reading
from reconciler.ui.site import all_addresses, respond

LIST_FILE = ".reconciler-export"
_HEADING = "# `reconciler ui --out` wrote these files, and its next export replaces or deletes them."


class Exported(NamedTuple):
    """What an export has written."""

    files: int
    size: int
    """Their bytes, together."""
    failed: list[str]
    """The addresses whose files say that the page could not be made."""


def export(reading: Reading, folder: Path, options: Options) -> Exported:
    """Write every page into a folder that is new, empty or an earlier export. Raises UsageError for any other."""
    earlier, wanted = earlier_export(folder), all_addresses(reading, options)
    assert all(map(is_address, wanted))
    folders = _folders_of({*earlier, *wanted})
    _require_own(folder, folders, [address for address in wanted if address not in earlier])
    folder.mkdir(parents=True, exist_ok=True)
    # The new files are listed first, so that the export after an interrupted one knows them for its own.
    _write_list(folder, {*earlier, *wanted})
    for name in _folders_of(wanted):
        (folder / name).mkdir(exist_ok=True)
    size, failed = 0, []
    for address in wanted:
        response = respond(reading, address, options)
        _write(folder, address, response.body)
        size += len(response.body)
        if response.status != 200:
            failed.append(address)
    for address in earlier.difference(wanted):
        (folder / address).unlink(missing_ok=True)
    for name in reversed(folders):
        with suppress(OSError):
            (folder / name).rmdir()
    _write_list(folder, wanted)
    return Exported(len(wanted), size, failed)


def earlier_export(folder: Path) -> set[str]:
    """The addresses that exports have left in a folder. Hidden files, such as `.git`, do not make it another's."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--out: {folder} is not a folder. Name a new or empty one.")
    if (folder / LIST_FILE).exists():
        lines = (folder / LIST_FILE).read_text(errors="replace").splitlines()
        if lines[:1] == [_HEADING]:
            return set(filter(is_address, lines))
    elif not folder.exists() or all(each.name.startswith(".") for each in folder.iterdir()):
        return set()
    raise UsageError(f"--out: {folder} is neither empty nor an earlier export. Name a new or empty folder.")


def _folders_of(addresses: Iterable[str]) -> list[str]:
    """The folders that lead to these addresses, each after the one that it is in."""
    direct = {address.rpartition("/")[0] for address in addresses}
    return sorted({str(each) for name in direct for each in PurePosixPath(name, "file").parents} - {"."})


def _require_own(folder: Path, folders: Iterable[str], new: Iterable[str]) -> None:
    """Raise UsageError if something that no export wrote is in the way, or if a link would lead out of the folder."""
    paths = (folder / name for name in folders)
    in_the_way = [path for path in paths if path.is_symlink() or path.is_file()]
    in_the_way += [folder / address for address in new if os.path.lexists(folder / address)]
    if in_the_way:
        raise UsageError(f"--out: {in_the_way[0]} is in the way, and no export wrote it. Move it, or use a new folder.")


def _write_list(folder: Path, addresses: Collection[str]) -> None:
    _write(folder, LIST_FILE, "\n".join((_HEADING, *sorted(addresses), "")).encode())


def _write(folder: Path, name: str, content: bytes) -> None:
    """Replace a file at once, since the folder may be served meanwhile."""
    partial = folder / f"{LIST_FILE}.{os.getpid()}"
    try:
        partial.write_bytes(content)
        partial.replace(folder / name)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
