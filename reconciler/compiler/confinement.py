"""Which files may declare a Queue, a Cluster, a Size or a Volume.

With `platformPaths`, only those may. Without it, the queues' own `permissions.paths` say which files are a team's, and
a team that could declare another Queue there would escape every limit of its own.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from reconciler.compiler.file import Declarations
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.queues import Permissions
from reconciler.model.specs import SETTINGS_FILE, Settings
from reconciler.specs.globs import literal_parts, matches


class _Team(NamedTuple):
    """A queue that takes jobs only from some files."""

    queue: str
    declared_in: str
    paths: tuple[str, ...]
    literal_parts: list[str]


class Confinement:
    def __init__(
        self,
        files: Mapping[str, Declarations],
        settings: Settings,
        records: RecordFacts,
        permissions: Mapping[str, Permissions],
    ) -> None:
        """`permissions` outrank the queues' own."""
        self._platform_paths = settings.platform_paths
        self._teams = _teams(files, records, permissions) if settings.platform_paths is None else []

    def belongs_to_a_team(self, file: str) -> bool:
        return _team_of(file, "", self._teams) is not None

    def objection(self, kind: str, file: str, name: str = "") -> str | None:
        """Why the file may not declare this, or None if it may."""
        if self._platform_paths is not None:
            if matches(self._platform_paths, file):
                return None
            places = ", ".join(self._platform_paths) or "none"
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


def _teams(
    files: Mapping[str, Declarations], records: RecordFacts, permissions: Mapping[str, Permissions]
) -> list[_Team]:
    """A new Queue in the files of a recorded one confines nobody, or its paths could shut the platform's files out."""
    recorded, new = [], []
    for name, file, own in _queues(files, records):
        paths = permissions.get(name, own).paths
        # Paths that take in the settings, as ** does, keep nobody from anything.
        if paths and not matches(paths, SETTINGS_FILE):
            record = records.queues().get(name)
            team = _Team(name, file, paths, literal_parts(paths))
            if record and record.spec.file == file:
                recorded.append(team)
            else:
                new.append(team)
    return recorded + [team for team in new if not _team_of(team.declared_in, team.queue, recorded)]


def _queues(files: Mapping[str, Declarations], records: RecordFacts) -> Iterator[tuple[str, str, Permissions]]:
    """The name, file and permissions of each Queue. One whose file has errors stands as it was recorded."""
    standing = set()
    for name, record in records.queues().items():
        home = files.get(record.spec.file)
        if home and home.bad and not record.removed:
            standing.add((name, record.spec.file))
            yield name, record.spec.file, record.spec.permissions
    for declared in files.values():
        for claim in declared.queues:
            if claim.queue and (claim.name, claim.file) not in standing:
                yield claim.name, claim.file, claim.queue.permissions
