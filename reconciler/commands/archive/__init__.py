"""`archive`: moves the files of finished jobs to a folder that is not read.

Only whole files move, and their content stays, so moving one back gives the very same jobs. Their records stay too, and
so none runs again.
"""

from collections.abc import Collection

from reconciler.commands.archive.choice import choose
from reconciler.commands.archive.committed import CommittedFiles
from reconciler.commands.archive.places import Places
from reconciler.commands.changes.types import Base, Change
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.reports.text import count
from reconciler.specs.problems import hint

_MOST_SHOWN = 10
_ONLY_SIMULATED = "There are only simulated records, so no job has really run. To go by those, add --simulated."


def archive(base: Base, *, older_than: int = 0, queues: Collection[str] = (), simulated: bool = False) -> Change:
    """The change that archives the jobs which ended at least that many seconds ago, in these queues or in all.

    A job that has ended only in a simulation has yet to run, so such records count only with `simulated`.
    """
    if base.specs.halted and base.specs.has_errors:
        raise ReconcilerError(f"nothing is archived while {base.specs.halted}. Run `reconciler validate`.")
    for name in queues:
        if name not in base.specs.queues:
            raise UsageError(f'--queue: no queue "{name}" is declared. {hint(name, sorted(base.specs.queues))}')
    if simulated and not base.simulated and base.store.pushed().commit:
        raise UsageError(
            "There are real records, and a job that has ended in a simulation may still run. Leave out --simulated."
        )
    if base.simulated and not simulated:
        return Change("Archive no job", {}, notes=[_ONLY_SIMULATED])
    committed = CommittedFiles(base)
    choice, places = choose(base, committed, older_than, queues), Places(committed, base.specs.queues)
    files: dict[str, bytes | None] = {}
    moves, executable = [], []
    for bundle in choice.bundles:
        for path, new_path in places.paths_for(bundle).items():
            files |= {path: None, new_path: committed.read(path)}
            moves.append(f"{path} goes to {new_path}.")
            if committed.entries[path].mode == "100755":
                executable.append(new_path)
    notes = [*_first_lines(moves), *_first_lines([f"{name} stays: {why}." for name, why in choice.kept.items()])]
    if moves and base.simulated:
        notes.append("This goes by the records of a simulation.")
    ids = [job_id for bundle in choice.bundles for job_id in bundle.ids]
    message = f"Archive {count(len(ids), 'finished job')}"
    return Change(message, files, jobs=ids, notes=notes or ["No job is ready to be archived."], executable=executable)


def _first_lines(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _MOST_SHOWN else [*lines[:_MOST_SHOWN], f"and {len(lines) - _MOST_SHOWN:,} more"]
