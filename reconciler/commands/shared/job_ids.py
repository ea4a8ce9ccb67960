"""Finds the job or the matrix that a user means by an ID, which is `NAMESPACE/NAME` or a name alone."""

from collections.abc import Callable, Iterable, Sequence

from reconciler.commands.shared.schedule_ids import times_named
from reconciler.compiler.dependencies import matrices_of
from reconciler.model.errors import UsageError
from reconciler.model.jobs import name_of
from reconciler.model.records import Record, Records
from reconciler.model.specs import Specs
from reconciler.specs.problems import closest


def resolve(
    wanted: str, present: Iterable[str], specs: Specs, records: Records, finished: Callable[[], Iterable[Record]]
) -> tuple[str, list[str]]:
    """The id of the job or matrix that is meant, and the ids of its jobs. Raises UsageError.

    `present` has the ids of the jobs that are declared or live. `finished` reads all of history, so it is called only
    for a name that is found nowhere else.
    """
    name = wanted.rpartition("/")[2]
    known: dict[str, Sequence[str]] = {job_id: [job_id] for job_id in (*present, *records.finished.named(name))}
    known |= {**matrices_of(records.live.values()), **specs.matrices, **times_named(wanted, specs, records)}
    if not _meant(known, wanted):
        if file := specs.frozen.get(name):
            problems = "; ".join(str(each) for each in specs.diagnostics if each.file == file)
            raise UsageError(f"{wanted} is declared in {file}, which has to be fixed first: {problems}")
        history = list(finished())
        known = {**{record.id: [record.id] for record in history}, **matrices_of(history), **known}
    match _meant(known, wanted):
        case [one]:
            return one, sorted(known[one])
        case []:
            by_spelling = {key if "/" in wanted else name_of(key): key for key in known}
            close = closest(wanted, by_spelling)
            hint = f"Did you mean {by_spelling[close]}?" if close else "`reconciler status` lists the jobs."
            raise UsageError(f"No job {wanted} is committed or recorded. {hint}")
        case several:
            raise UsageError(f"Several jobs are named {wanted}. Give one of: {', '.join(several)}.")


def _meant(known: Iterable[str], wanted: str) -> list[str]:
    return sorted(key for key in known if wanted in (key, name_of(key)))
