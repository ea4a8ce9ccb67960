"""Chooses the files that can be archived with no effect on any job that stays.

It starts from all the jobs that have ended, and takes out those that something which stays still needs. That may keep
further jobs, so it goes on until nothing more is taken out.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, partial
from posixpath import dirname
from typing import NamedTuple

from reconciler.commands.archive.committed import CommittedFiles, folders_above
from reconciler.commands.archive.entries import Entry, entries_of
from reconciler.commands.changes.types import Base
from reconciler.commands.edit.controls import queues_of
from reconciler.model.jobs import name_of
from reconciler.model.objects import JOB_LABEL, dig
from reconciler.reports.status.lineage import lineage
from reconciler.specs.documents.native import companion_kind
from reconciler.specs.yaml.reading import read


class Bundle(NamedTuple):
    """The files that move together, since their jobs share some of them."""

    ids: list[str]
    paths: list[str]
    queues: set[str]


class Choice(NamedTuple):
    bundles: list[Bundle]
    kept: dict[str, str]
    """Why each job stays that has ended long enough ago, by id."""


def choose(base: Base, committed: CommittedFiles, older_than: int, queues: Collection[str]) -> Choice:
    """The bundles of the jobs that ended that many seconds ago, in these queues and those below them, or in all."""
    entries = entries_of(base)
    # With no age asked for, it must not matter whether this machine's clock is behind the cluster's.
    ended_by = base.now - older_than if older_than else math.inf
    going = {
        each.id: each
        for each in entries
        if each.ended is not None and each.ended <= ended_by and (not queues or _is_in(base, each, queues))
    }
    in_doubt = _InDoubt(base)
    other_content = cache(partial(_other_content, committed))
    kept = {}
    for entry in going.values():
        reasons = (in_doubt.needs(entry), *map(other_content, entry.spec_files))
        if why := next(filter(None, reasons), None):
            kept[entry.id] = why
    needs = _Needs(entries)
    staying = [each for each in entries if each.id not in going or each.id in kept]
    for entry in staying:
        for other, why in needs.of(entry):
            if other.id in going and other.id not in kept:
                kept[other.id] = why
                staying.append(other)
    still_listed = {path for entry in staying for path in entry.listed_files}
    moved = [each for each in going.values() if each.id not in kept]
    stays = {path for entry in moved for path in entry.listed_files if path in still_listed or in_doubt.may_list(path)}
    return Choice(_bundles(moved, stays), dict(sorted(kept.items())))


def _is_in(base: Base, entry: Entry, queues: Collection[str]) -> bool:
    return any(name in queues for queue in entry.queues for name in (queue, *lineage(base.records, queue)))


class _Needs:
    """Tells which other jobs have to stay with one that stays."""

    def __init__(self, entries: list[Entry]) -> None:
        self._by_name = {name: entry for entry in entries for name in entry.names}
        self._by_file: dict[str, list[Entry]] = defaultdict(list)
        self._skipped_after: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            for file in entry.spec_files:
                self._by_file[file].append(entry)
            if entry.is_skipped:
                for name in entry.after:
                    self._skipped_after[name].append(entry)

    def of(self, entry: Entry) -> Iterator[tuple[Entry, str]]:
        """Each job that has to stay, with the reason. The jobs of one file are given only once."""
        for file in entry.spec_files:
            for other in self._by_file.pop(file, ()):
                yield other, f"it shares {file} with {entry.id}, which stays"
        for name in sorted(entry.after):
            named = self._by_name.get(name)
            if named and (entry.ended is None or entry.is_skipped or named.is_group):
                yield named, f"{entry.id} names it in after"
        for name in sorted(entry.names):
            for other in self._skipped_after.get(name, ()):
                yield other, f"it was skipped, and comes back if {entry.id} runs again"


class _InDoubt:
    """The files whose jobs are not known as Git has them: those with errors, and those edited since their run began.

    Such a file may need whatever its text names.
    """

    def __init__(self, base: Base) -> None:
        specs = base.specs
        files = {*specs.bad_files, *specs.frozen.values()}
        files.update(stray.file for strays in specs.strays.values() for stray in strays)
        self._broken = frozenset(files)
        files.update(job.file for job in specs.jobs.values() if job.edited_digest)
        self._by_word: dict[str, str] = {}
        self._texts: dict[str, str] = defaultdict(str)
        """The text of all such files in each folder."""
        for file, data in base.tree.read(sorted(files & base.tree.files.keys())):
            # Without its zero bytes, ASCII text in UTF-16 reads as in UTF-8.
            text = (data if isinstance(data, bytes) else data.text).replace(b"\0", b"").decode(errors="replace")
            self._by_word |= dict.fromkeys(re.findall(r"[\w.-]+", text), file)
            self._texts[dirname(file)] += text

    def needs(self, entry: Entry) -> str | None:
        """Why such a file keeps this job, if one does."""
        if broken := self._broken.intersection(entry.spec_files):
            return f"{min(broken)} has an error"
        file = next(filter(None, (self._by_word.get(name_of(each)) for each in sorted(entry.names))), None)
        return file and f"{file} mentions it, and has an error or an edit that its job has not taken up"

    def may_list(self, path: str) -> bool:
        """True if such a file may have this one in its `files`, which start from its own folder."""
        first_steps = zip(folders_above(path), path.split("/"), strict=True)
        return any(step in self._texts.get(folder, "") for folder, step in first_steps)


def _other_content(committed: CommittedFiles, file: str) -> str | None:
    """Why the file stays, if it holds more than jobs and their companions, or is a link."""
    data = committed.read(file)
    if data is None:
        return f"{file} is no regular file"
    for document in read(file, data).documents:
        value = document.value
        is_companion = companion_kind(value) and dig(value, "metadata", "labels", JOB_LABEL) is not None
        if not (is_companion or queues_of(value)):
            return f"{file} also holds something other than a job, on line {document.line()}"
    return None


def _bundles(entries: Iterable[Entry], stays: Collection[str]) -> list[Bundle]:
    """The entries' files, but for those that stay, in groups that share none."""
    by_path: dict[str, Bundle] = {}
    for entry in entries:
        paths = [path for path in {*entry.spec_files, *entry.listed_files} if path not in stays]
        joined = sorted({id(by_path[p]): by_path[p] for p in paths if p in by_path}.values(), key=lambda b: len(b.ids))
        bundle = joined.pop() if joined else Bundle([], [], set())
        for other in (*joined, Bundle([entry.id], [path for path in paths if path not in by_path], entry.queues)):
            bundle.ids.extend(other.ids)
            bundle.paths.extend(other.paths)
            bundle.queues.update(other.queues)
            by_path |= dict.fromkeys(other.paths, bundle)
    bundles = {id(bundle): bundle for bundle in by_path.values()}.values()
    return sorted(Bundle(sorted(each.ids), sorted(each.paths), each.queues) for each in bundles)
