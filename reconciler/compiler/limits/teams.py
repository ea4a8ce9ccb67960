"""Finds which files are one team's, and which of them to refuse if together they are over a team's limits.

Files that lie within the same queues' `permissions.paths` are one team's. A file within no such paths counts for the
first queue that it names. So a team is known without parsing its files, and no file counts against a team whose folder
it is not in.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from reconciler.compiler.limits.footprint import MIB, Footprint, of_text, total
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import first_few
from reconciler.model.objects import dig
from reconciler.model.records import Records
from reconciler.model.specs import MAX_FILE_BYTES, SETTINGS_FILE, Settings, Unreadable
from reconciler.specs.globs import is_glob, literal_parts, matches
from reconciler.specs.yaml.reading import scan
from reconciler.specs.yaml.syntax import TextError, decode

TEAM_LIMITS = Footprint(
    files=100_000, documents=200_000, jobs=100_000, dependencies=500_000, values=20_000_000, size=256 * MIB
)
_SMALL = Footprint(files=1, documents=100, jobs=100, dependencies=1000, values=20_000, size=256 * 2**10)
"""The most that a file may come to, and still be kept where its team's large files are refused."""

_QUEUE_NAME = re.compile(r"""queue["']?:[\s\["'-]{0,99}([a-z0-9][a-z0-9-]{0,62})""")
_QUEUE_KIND = re.compile(r"kind\W{1,9}Queue\b")

Paths = tuple[str, ...]


class Survey(NamedTuple):
    """What a file's text shows at a glance."""

    footprint: Footprint
    queue: str = ""
    """The first queue that it seems to name for a job."""
    has_queues: bool = False
    """Whether it seems to declare a Queue."""


def survey(data: bytes | Unreadable) -> Survey:
    try:
        text = "" if isinstance(data, Unreadable) else decode(data)
    except TextError:
        text = ""
    named = _QUEUE_NAME.search(text)
    return Survey(of_text(text), named[1] if named else "", "Queue" in text and bool(_QUEUE_KIND.search(text)))


class Teams:
    """The teams of one tree. They are worked out only if all its files together are over one team's limits."""

    def __init__(
        self,
        surveys: Mapping[str, Survey],
        read: Callable[[list[str]], Iterable[tuple[str, bytes | Unreadable]]],
        settings: Settings,
        records: RecordFacts,
    ) -> None:
        self._surveys, self._read, self._platform, self._records = surveys, read, settings.platform_paths, records

    def refusals(self, footprints: Mapping[str, Footprint], counting: str = "") -> dict[str, str]:
        """The message for each file that is refused for its team's sake. `counting` says what else is in the sum."""
        if not total(footprints.values()).over(TEAM_LIMITS):
            return {}
        messages = {}
        for team, files in self._files_by_team.items():
            own = {file: footprints[file] for file in files if file in footprints}
            whole = total(own.values())
            if measure := whole.over(TEAM_LIMITS):
                most = TEAM_LIMITS.amount(measure).removesuffix(f" {measure}")
                for file in _refused(own, self._records.ask(_files_in_use), measure):
                    share = f", of which this one has {own[file].amount(measure)}" if measure != "files" else ""
                    messages[file] = (
                        f"{counting}{team} come to {whole.amount(measure)}, and a team's limit is {most}{share}. "
                        "Move finished specs and data files to a folder under `ignore`, or declare fewer at a time"
                    )
        return messages

    @cached_property
    def _files_by_team(self) -> dict[str, list[str]]:
        """The files of each team, by what a message calls them."""
        queues = [*self._declared_queues()]
        queues += ((name, each.spec.permissions.paths) for name, each in self._records.queues().items())
        names = {name for name, _ in queues}
        # Paths that take in the settings, as ** does, are nobody's own.
        confining = sorted({paths for _, paths in queues if paths and not matches(paths, SETTINGS_FILE)})
        parts = [(part, paths) for paths in confining for part in literal_parts(paths)]
        by_key: dict[tuple[Paths, ...] | str, list[str]] = {}
        for file, found in self._surveys.items():
            key: tuple[Paths, ...] | str
            if self._platform and matches(self._platform, file):
                key = "the files in the platformPaths"
            elif within := {paths: None for part, paths in parts if part in file and matches(paths, file)}:
                key = tuple(within)
            elif found.queue in names:
                key = f'the files of queue "{found.queue}"'
            elif found.has_queues:
                key = "the files that declare queues"
            else:
                key = "the files of unknown queues" if found.queue else "the files that name no queue"
            by_key.setdefault(key, []).append(file)
        return {key if isinstance(key, str) else _called(key): files for key, files in by_key.items()}

    def _declared_queues(self) -> Iterator[tuple[str, Paths | None]]:
        """The name and the paths of each Queue that may count. The smallest files are read, up to one file's limit."""
        found = [(each.footprint.size, file) for file, each in self._surveys.items() if each.has_queues]
        files, room = [], MAX_FILE_BYTES
        for size, file in sorted(found):
            if size <= room and (self._platform is None or matches(self._platform, file)):
                files.append(file)
                room -= size
        for file, data in self._read(files):
            documents = [] if isinstance(data, Unreadable) else scan(file, data).documents
            for value in (each.value for each in documents if each.value.get("kind") == "Queue"):
                name, paths = dig(value, "metadata", "name"), dig(value, "spec", "permissions", "paths")
                if isinstance(name, str):
                    yield name, tuple(paths) if isinstance(paths, list) and all(map(is_glob, paths)) else None


def _called(within: tuple[Paths, ...]) -> str:
    return "the files in " + " and also in ".join(first_few(paths, len(paths)) for paths in within)


def _files_in_use(records: Records) -> frozenset[str]:
    """The files that a queue, or a job that runs or waits, is recorded to need."""
    files = {each.spec.file for each in records.queues.values() if not each.removed}
    for record in records.live.values():
        files.add(record.file)
        files.update(record.companion_files)
    return frozenset(files)


def _refused(files: Mapping[str, Footprint], in_use: Collection[str], measure: str) -> list[str]:
    """The files to refuse of a team that is over its limit in that measure.

    The files in use are kept as far as they fit, the smallest first. Of the others the small ones are kept, if all of
    them fit. What room is left is not filled, so the refusal is quick and no new file wins by its name.
    """
    kept, refused = Footprint(), []
    for file in sorted(files.keys() & in_use, key=lambda file: (getattr(files[file], measure), file)):
        if kept.plus(files[file]).over(TEAM_LIMITS):
            refused.append(file)
        else:
            kept = kept.plus(files[file])
    others = [file for file in files if file not in in_use]
    small = {file: files[file] for file in others if not files[file].over(_SMALL)}
    if total([kept, *small.values()]).over(TEAM_LIMITS):
        return refused + others
    return refused + [file for file in others if file not in small]
