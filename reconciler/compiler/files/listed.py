"""Keeps the files that jobs list, such as conf/train.yaml, from being read as specs.

A file that is a spec, or was one until it was damaged, stays one. Otherwise listing it would remove its jobs.
"""

from collections.abc import Collection
from typing import NamedTuple

from reconciler.compiler.declarations import Declarations, Files
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.specs import SETTINGS_FILE, Tree

_GROUP = b"reconciler.gitops"


class Sorted(NamedTuple):
    files: Files
    """The files that are read as specs."""
    listed_specs: Collection[str]
    """Those of them that a job lists, which it may not."""


def without_listed(files: Files, damaged: Collection[str], tree: Tree, records: RecordFacts) -> Sorted:
    """The files without those that are only some job's data."""
    entries = {path for declared in files.values() for path in declared.listed}
    listed = {file for file in files if is_listed(file, entries)}
    ours = {file for file in listed if _declares_something(files[file]) or file in damaged}
    ours.update(records.live_files_among(frozenset(listed - ours)).values())
    ours.update(listed & {each.spec.file for each in records.queues().values() if not each.removed})
    in_doubt = [file for file in listed - ours if files[file].unreadable and not files[file].foreign]
    # Without its zeros, UTF-16 shows the word too.
    ours.update(
        file
        for file, data in tree.read([file for file in in_doubt if file in tree.files])
        if not isinstance(data, bytes) or _GROUP in data.replace(b"\0", b"")
    )
    kept = {file: declared for file, declared in files.items() if file in ours or file not in listed}
    return Sorted(kept, {*ours, SETTINGS_FILE})


def is_listed(file: str, entries: Collection[str]) -> bool:
    """Whether one of the entries is the file, or a folder above it."""
    return file in entries or any(file[:index] in entries for index, char in enumerate(file) if char == "/")


def _declares_something(declared: Declarations) -> bool:
    return declared.holds_specs or bool(declared.runtimes)
