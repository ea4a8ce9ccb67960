"""Finds what a change does to the jobs that cannot be compared, since they are frozen or no longer declared.

An edit of a frozen job takes effect once the error is fixed, which may be someone else's change. So these jobs are
judged by their files and their records.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

from reconciler.commands.permissions.alterations import Alteration, Comparison
from reconciler.compiler.declarations import Declarations
from reconciler.compiler.file import declarations_of
from reconciler.model.phases import Action
from reconciler.model.plan import JobPlan
from reconciler.model.specs import Tree
from reconciler.specs.folders import takes_from

_EDITS = "edits or removes it while an error has it frozen"


def altered_while_frozen(comparison: Comparison, base: Tree, head: Tree) -> Iterator[Alteration]:
    """The frozen jobs whose file, companions or `files` the change touches, or whose file it has ignored."""
    if not (comparison.base.frozen or comparison.head.frozen):
        return
    companion_files = _companion_files(comparison.touched, (base, head))
    for specs, tree in ((comparison.base, base), (comparison.head, head)):
        keys = {(file, key.rpartition("/")[2]): key for key, file in specs.frozen.items()}
        for file, declared in _outlines(set(specs.frozen.values()), tree):
            has_other_files = any(base.listings.of(path) != head.listings.of(path) for path in declared.listed)
            for job in declared.jobs:
                key = keys.get((file, job.parent or job.name))
                if key is None:
                    continue
                is_edited = has_other_files or file in comparison.touched or _is_dropped(key, comparison)
                for cause in [file] if is_edited else companion_files.get(job.name, ()):
                    yield Alteration(file, job.line, key, _EDITS, _taking(job.queues, (file, cause), comparison))


def altered_by_record(comparison: Comparison) -> Iterator[Alteration]:
    """The live jobs that only their records still tie to a broken file, which the change touches or has ignored."""
    base, head = comparison.base, comparison.head
    for record in comparison.records.live.values():
        if record.id in base.jobs or record.submitted or record.removed:
            continue
        key = record.time_of or record.parent or record.id
        is_broken = record.file in base.bad_files or base.frozen.get(key) == record.file
        is_unread = record.file in comparison.platform.bad_files and record.file not in head.bad_files
        if is_broken and (record.file in comparison.touched or is_unread):
            yield Alteration(record.file, 1, key, _EDITS, frozenset([record.queue]))


def altered_in_the_plan(
    comparison: Comparison, before: Mapping[str, JobPlan], after: Mapping[str, JobPlan]
) -> Iterator[Alteration]:
    """The live jobs that no file declares, and that one of the two plans stops and the other does not.

    A job that has vanished is frozen while a file may still hold it, so a change to any such file can end it.
    """
    if len(comparison.platform_files) == len(comparison.touched):
        return
    for job_id, record in comparison.records.live.items():
        if record.submitted or job_id in comparison.base.jobs or job_id in comparison.head.jobs:
            continue
        was_stopped, is_stopped = (job_id in rows and rows[job_id].action is Action.STOP for rows in (before, after))
        if was_stopped != is_stopped:
            how = "has it ended" if is_stopped else "keeps it from being ended"
            yield Alteration(record.file, 1, record.time_of or record.parent or job_id, how, frozenset([record.queue]))


def _outlines(files: Iterable[str], tree: Tree) -> Iterator[tuple[str, Declarations]]:
    """The names that each of the files declares, if the tree has it. No matrix is expanded."""
    for file, data in tree.read(sorted(file for file in files if file in tree.files)):
        yield file, declarations_of(file, tree.files[file], data, expand=False)


def _companion_files(files: Collection[str], trees: Iterable[Tree]) -> dict[str, set[str]]:
    """Those of the files that hold a companion in any of the trees, by the name of its job."""
    found: dict[str, set[str]] = {}
    for tree in trees:
        for file, declared in _outlines(files, tree):
            for companion in declared.companions:
                found.setdefault(companion.job, set()).add(file)
    return found


def _is_dropped(key: str, comparison: Comparison) -> bool:
    """Whether a frozen job is no longer declared at all, and that is not the doing of the platform's files."""
    head = comparison.head
    return key in comparison.platform.frozen and not (key in head.frozen or key in head.jobs or key in head.matrices)


def _taking(queues: Iterable[str], files: Collection[str], comparison: Comparison) -> frozenset[str]:
    """Those of the queues that all the files may use. A team's stray copy of another's job is its own to delete."""
    known = comparison.base.queues
    return frozenset(name for name in queues if name not in known or all(takes_from(known[name], f) for f in files))
