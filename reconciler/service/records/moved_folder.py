"""Checks whether the records of one folder may follow the specs to another.

They may if the specs have left the first folder, and no third one matches the records better. This goes by what the
folders declare and not by the history, which may have been rewritten.
"""

from collections.abc import Callable, Collection, Iterable

from reconciler.git.specs.merging import EditedTree
from reconciler.model.errors import BadRecords
from reconciler.model.jobs import name_of
from reconciler.model.records import Record, Records
from reconciler.model.specs import SETTINGS_FILE, Specs, Tree
from reconciler.service.specs.cache import SpecCache


def require_moved(
    records: Records,
    folder: str,
    tree_in: Callable[[str], Tree | None],
    holding: Callable[[Collection[str]], Iterable[str]],
) -> None:
    """Raises BadRecords unless the specs that the records are of have been moved to `folder`.

    `tree_in` gives the files of any folder that exists. `holding` gives the folders with a file at one of some paths.
    """
    old, tree = records.summary.folder, tree_in(folder)
    inside = _prefix_within(folder, old)
    old_tree = tree_in(old)
    if old_tree and inside:
        # The specs were moved into a folder below their old one, so the files in there have not stayed.
        outside = {path: blob for path, blob in old_tree.files.items() if not path.startswith(inside)}
        old_tree = EditedTree(old_tree.revision, outside, base=old_tree, edits={})
    here, there = _declared(tree), _declared(old_tree)
    shared = _recorded_jobs(here, records)
    queues_here, queues_there = (specs.queues.keys() & records.queues.keys() for specs in (here, there))
    intro = f"The status branch holds the records of the folder /{old}, not of /{folder}."

    if not records.live and not any(queue.has_run for queue in records.queues.values()):
        # No job waits or has run, so the records can go with whichever folder is left.
        is_other = bool(there.queues or there.jobs)
    else:
        is_other = bool(here.jobs or here.frozen or queues_there or not queues_here)
    if is_other and not shared:
        raise BadRecords(
            f"{intro} No job that is declared here has a record there. If these are other specs, give them a "
            f"`statusBranch` of their own in {SETTINGS_FILE}. If they were moved here, keep one of the earlier jobs "
            "among them until they have been applied."
        )
    stayed = [
        *sorted(_recorded_jobs(there, records)),
        *(f"queue {name}" for name in sorted(queues_there - queues_here)),
    ]
    if inside and old_tree and tree and SETTINGS_FILE in old_tree.files.keys() - tree.files.keys():
        stayed.append(SETTINGS_FILE)
    if stayed:
        raise BadRecords(
            f"{intro} That folder still has {stayed[0]}. Name that folder, or move all of its specs here: the records "
            "then follow. To keep both folders, take the jobs that have records there out of this one."
        )
    for rival in sorted(set(holding({record.file for record in shared.values()})) - {folder, old}):
        if _similarity(_declared(tree_in(rival)), records) > _similarity(here, records):
            raise BadRecords(f"{intro} Its specs have been moved to /{rival}. Name that folder.")


def _declared(tree: Tree | None) -> Specs:
    """The specs in a tree, compiled as if nothing were recorded."""
    return SpecCache().specs(tree, Records()) if tree else Specs()


def _recorded_jobs(specs: Specs, records: Records) -> dict[str, Record]:
    """The records of the declared jobs, by id. A job whose namespace cannot be made out is matched by its name."""
    found = [records.find(job_id) for job_id in (*specs.jobs, *specs.frozen) if "/" in job_id]
    names = {name for name in specs.frozen if "/" not in name}
    found += [record for record in records.live.values() if name_of(record.id) in names]
    found += [record for name in names for record in records.finished.named(name).values()]
    return {record.id: record for record in found if record}


def _similarity(specs: Specs, records: Records) -> int:
    """How well the specs fit the records: a point for each recorded job, for its same spec, and for its same file."""
    pairs = ((job, records.find(job.id)) for job in specs.jobs.values())
    return sum(1 + int(record.digest == job.digest) + int(record.file == job.file) for job, record in pairs if record)


def _prefix_within(inner: str, outer: str) -> str:
    """The prefix that the files of `inner` have in `outer`, or "" if it does not lie there."""
    prefix = f"{outer}/" if outer else ""
    return f"{inner.removeprefix(prefix)}/" if inner.startswith(prefix) else ""
