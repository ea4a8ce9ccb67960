"""Which file with a mistake may be meant to declare a job, and so freezes it.

A stray has only a name to go by, and another team may use the same one. So it counts for a job only where its file
could hold that job.
"""

from collections.abc import Iterator, Mapping

from reconciler.model.jobs import name_of, namespace_of
from reconciler.model.records import Record, Summary
from reconciler.model.specs import Specs, Stray
from reconciler.specs.folders import is_another_teams, takes_from


def freezing_file(job_id: str, record: Record | None, specs: Specs) -> str:
    """The file with a mistake that declares this job or matrix, or may be meant to. Empty if there is none."""
    if not specs.frozen and not specs.strays:
        return ""
    return _declaring_file(job_id, specs) or next((each.file for each in _own_strays(job_id, record, specs)), "")


def may_run_again(job_id: str, record: Record, specs: Specs) -> bool:
    """Whether a job that has ended may be asked for again, by a file that has a mistake."""
    strays = _own_strays(job_id, record, specs)
    is_asked = any(each.file == record.file or each.run is None or each.run > record.run for each in strays)
    return is_asked or bool(_declaring_file(job_id, specs))


def moved_into(record: Record, specs: Specs, summary: Summary) -> set[str]:
    """The files that may not use the job's queue, and that it seems to have been moved into by mistake.

    That takes a stray which came just as the job vanished. One that was there before is a copy.
    """
    return {
        stray.file
        for job_id in (record.id, record.parent, record.time_of)
        for stray in _strays(job_id, record, specs)
        if stray.file in record.frozen_by or stray.name not in summary.strays.get(stray.file, ())
        if record.queue in stray.queues or not is_out_of_reach(stray.file, record, specs)
        if not record.removed
    }


def namesake_in(file: str, job_id: str, files: Mapping[str, str]) -> bool:
    """Whether the file has a job of this name in any namespace. `files` has the file of some jobs, by id."""
    name = name_of(job_id)
    return any(each == file and name_of(key) == name for key, each in files.items())


def is_out_of_reach(file: str, record: Record, specs: Specs) -> bool:
    """Whether a file is another team's than the job, so that no mistake in it bears on that job."""
    queue = specs.queues.get(record.queue)
    return queue is not None and is_another_teams(file, queue, specs.queues.values())


def _declaring_file(job_id: str, specs: Specs) -> str:
    """The file under which the job is frozen, unless that is only a stray's, which a plan lists under this id."""
    file = specs.frozen.get(job_id, "")
    return "" if any(each.file == file for each in specs.strays.get(name_of(job_id), ())) else file


def _own_strays(job_id: str, record: Record | None, specs: Specs) -> Iterator[Stray]:
    """The strays in the job's own file, or in one that may use its queue."""
    for stray in _strays(job_id, record, specs):
        if record:
            queue = specs.queues.get(record.queue)
            is_own = stray.file == record.file or queue is None or takes_from(queue, stray.file)
        else:
            queues = [each for each in specs.queues.values() if each.namespace == namespace_of(job_id)]
            is_own = not queues or any(takes_from(each, stray.file) for each in queues)
        if is_own:
            yield stray


def _strays(job_id: str, record: Record | None, specs: Specs) -> Iterator[Stray]:
    """The strays of the job's name, less those that are known to be for another namespace."""
    if job_id not in specs.jobs:
        for stray in specs.strays.get(name_of(job_id), ()):
            if stray.namespace in ("", namespace_of(job_id)) or (record and record.file == stray.file):
                yield stray
