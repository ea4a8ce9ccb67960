"""Decides which files may declare what.

A job counts only within its queue's `permissions.paths`. A Queue, a Cluster, a Size or a Volume counts only within the
`platformPaths`. Without that setting, the queues' `permissions.paths` say which files are a team's. A team may not
declare another Queue there, since it would escape every limit of its own.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from reconciler.compiler.declarations import AnyDeclaration, Files
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.queues import Permissions, Queue
from reconciler.model.specs import SETTINGS_FILE, Settings
from reconciler.specs.folders import takes_from
from reconciler.specs.globs import literal_parts, matches


def paths_refusal(queue: Queue, file: str, what: str) -> str | None:
    """Why the queue takes no jobs or objects from this file, or None if it does."""
    if takes_from(queue, file):
        return None
    places = ", ".join(queue.permissions.paths or ()) or "no file"
    return f'queue "{queue.name}" takes {what} only from {places}'


class _Team(NamedTuple):
    """A queue that takes jobs only from some files."""

    queue: str
    declared_in: str
    paths: tuple[str, ...]
    literal_parts: list[str]
    """Texts of which each matching path holds one. Looking for them is much quicker than matching."""


class Confinement:
    """Tells whether a file may declare a Queue, a Cluster, a Size or a Volume."""

    def __init__(
        self,
        files: Files,
        settings: Settings,
        records: RecordFacts,
        permissions: Mapping[str, Permissions],
    ) -> None:
        """`permissions` replace the queues' own."""
        self.platform_paths = settings.platform_paths
        self._teams = _teams(files, records, permissions) if settings.platform_paths is None else []

    def belongs_to_a_team(self, file: str) -> bool:
        return _team_of(file, "", self._teams) is not None

    def permitted(
        self, declarations: Iterable[AnyDeclaration]
    ) -> tuple[dict[tuple[str, str], list[AnyDeclaration]], list[Diagnostic]]:
        """The declarations whose files may hold them, by kind and name, and an error for each of the others."""
        by_name: dict[tuple[str, str], list[AnyDeclaration]] = {}
        errors = []
        for each in declarations:
            if message := self.refusal(each.kind, each.file, each.name):
                errors.append(error(each.file, each.line, message))
            else:
                by_name.setdefault((each.kind, each.name), []).append(each)
        return by_name, errors

    def refusal(self, kind: str, file: str, name: str = "") -> str | None:
        """Why the file may not declare this, or None if it may."""
        if self.platform_paths is not None:
            if matches(self.platform_paths, file):
                return None
            places = ", ".join(self.platform_paths) or "none"
            return f"a {kind} counts only in the platformPaths ({places}). Move it there"
        # A Size grants nothing that a job could not ask for itself.
        team = None if kind == "Size" else _team_of(file, name if kind == "Queue" else "", self._teams)
        if team is None:
            return None
        return (
            f'this file is within the permissions.paths of queue "{team.queue}", so it cannot declare '
            f"{'another' if kind == 'Queue' else 'a'} {kind}. Move it out, or set platformPaths in {SETTINGS_FILE}"
        )


def _team_of(file: str, declared_queue: str, teams: Sequence[_Team]) -> _Team | None:
    """The first team that the file belongs to. A queue may be declared within its own paths."""
    for team in teams:
        for part in team.literal_parts:
            if part in file and (team.queue, team.declared_in) != (declared_queue, file) and matches(team.paths, file):
                return team
    return None


def _teams(files: Files, records: RecordFacts, permissions: Mapping[str, Permissions]) -> list[_Team]:
    """The queues whose paths confine their files, the recorded ones first.

    A new Queue in the files of a recorded one confines nobody, or its paths could shut the platform's files out.
    """
    teams = []
    for name, file, own in _queues(files, records):
        paths = permissions.get(name, own).paths
        # Paths that take in the settings, as ** does, keep nobody from anything.
        if paths and not matches(paths, SETTINGS_FILE):
            teams.append(_Team(name, file, paths, literal_parts(paths)))
    recorded_file = {name: record.spec.file for name, record in records.queues().items()}
    recorded = [team for team in teams if recorded_file.get(team.queue) == team.declared_in]
    new = [team for team in teams if recorded_file.get(team.queue) != team.declared_in]
    return recorded + [team for team in new if not _team_of(team.declared_in, team.queue, recorded)]


def _queues(files: Files, records: RecordFacts) -> Iterator[tuple[str, str, Permissions]]:
    """The name, file and permissions of each Queue. One whose file has errors stands as it was recorded."""
    as_recorded = set()
    for name, record in records.queues().items():
        owner = files.get(record.spec.file)
        if owner and owner.bad and not record.removed:
            as_recorded.add((name, record.spec.file))
            yield name, record.spec.file, record.spec.permissions
    for declared in files.values():
        for declaration in declared.queues:
            if declaration.queue and (declaration.name, declaration.file) not in as_recorded:
                yield declaration.name, declaration.file, declaration.queue.permissions
