"""Parses the files of a tree within the limits of their teams, and keeps each result until its file changes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from reconciler.compiler.declarations import Declarations, Files
from reconciler.compiler.file import unread
from reconciler.compiler.limits.teams import Survey, Teams, survey
from reconciler.compiler.record_facts import RecordFacts
from reconciler.model.diagnostics import error
from reconciler.model.specs import Settings, Tree, Unreadable

_MAX_HELD = 64 * 2**20
"""How many bytes of surveyed files are held until they are parsed. The others are read again."""

Parse = Callable[[str, str, bytes | Unreadable, bool], Declarations]
"""`declarations_of`."""


@dataclass(slots=True)
class _File:
    """What is known so far of one version of a file."""

    blob: str
    survey: Survey
    unread: Declarations | None = None
    """What stands for it while its team has too much text."""
    measured: Declarations | None = None
    expanded: Declarations | None = None
    """The whole of a file for which `measured` is only an outline."""


class ParsedFiles:
    """Takes each file through three steps, and leaves out the rest for one whose team is then over a limit."""

    def __init__(self) -> None:
        self._files: dict[str, _File] = {}

    def of(
        self, tree: Tree, paths: Sequence[str], settings: Settings, records: RecordFacts, parse: Parse
    ) -> tuple[Files, Teams]:
        """What each of these files declares, and their teams."""
        held = self._survey(tree, paths)
        files = self._files
        teams = Teams({path: each.survey for path, each in files.items()}, tree.read, settings, records)

        too_long = teams.refusals({path: each.survey.footprint for path, each in files.items()})
        result = dict(self._unread(tree, too_long))
        unparsed = [path for path, each in files.items() if each.measured is None and path not in too_long]
        for path, data in _contents(tree, unparsed, held):
            files[path].measured = parse(path, files[path].blob, data, False)
        measured = {path: each.measured for path, each in files.items() if each.measured}

        too_large = teams.refusals({path: each.footprint for path, each in measured.items() if not each.is_refused})
        for path, message in too_large.items():
            result[path], files[path].expanded = measured[path].refused(error(path, measured[path].line, message)), None
        outlines = [path for path, each in measured.items() if each.is_outline and path not in result]
        for path, data in _contents(tree, [path for path in outlines if files[path].expanded is None], held):
            files[path].expanded = parse(path, files[path].blob, data, True)
        return {path: result.get(path) or each.expanded or measured[path] for path, each in files.items()}, teams

    def _survey(self, tree: Tree, paths: Sequence[str]) -> dict[str, bytes | Unreadable]:
        """Bring the list of files up to date. Returns some of the contents that it read, by blob id."""
        blobs, known = tree.files, self._files
        new = {blobs[path]: path for path in paths if path not in known or known[path].blob != blobs[path]}
        surveys, held, room = {}, {}, _MAX_HELD
        # Copies of a file cost Git nothing, so each content is read once.
        for path, data in tree.read(list(new.values())):
            surveys[blobs[path]] = survey(data)
            room -= len(data) if isinstance(data, bytes) else 0
            if room >= 0:
                held[blobs[path]] = data
        self._files = {
            path: known[path]
            if path in known and known[path].blob == blobs[path]
            else _File(blobs[path], surveys[blobs[path]])
            for path in paths
        }
        return held

    def _unread(self, tree: Tree, messages: Mapping[str, str]) -> Iterator[tuple[str, Declarations]]:
        """What stands for each file that is not to be parsed, with its error."""
        files = self._files
        new = {files[path].blob: path for path in messages if files[path].unread is None}
        by_blob = {files[path].blob: unread(path, files[path].blob, data) for path, data in tree.read([*new.values()])}
        for path, message in messages.items():
            file = files[path]
            file.measured = file.expanded = None
            file.unread = file.unread or by_blob[file.blob]
            companions = tuple(replace(each, file=path) for each in file.unread.companions)
            yield path, replace(file.unread, diagnostics=(error(path, 1, message),), companions=companions)


def _contents(
    tree: Tree, paths: Sequence[str], held: Mapping[str, bytes | Unreadable]
) -> Iterable[tuple[str, bytes | Unreadable]]:
    blobs = tree.files
    yield from ((path, held[blobs[path]]) for path in paths if blobs[path] in held)
    yield from tree.read([path for path in paths if blobs[path] not in held])
