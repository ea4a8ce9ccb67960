"""Finds what a change does to the jobs that cannot be compared, since they are frozen or no longer declared.

An edit of a frozen job takes effect once the error is fixed, which may be someone else's change. So these jobs are
judged by their files and their records.
"""

from collections.abc import Iterator, Mapping
from functools import cache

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
    trees = base, head

    @cache
    def outline(side: int, file: str) -> Declarations:
        tree = trees[side]
        if file not in tree.files:
            return Declarations()
        return declarations_of(file, tree.files[file], dict(tree.read([file]))[file], expand=False)

    @cache
    def has_other_files(side: int, file: str) -> bool:
        return any(base.listings.of(path) != head.listings.of(path) for path in outline(side, file).listed)

    companions = [each for side in (0, 1) for file in comparison.touched for each in outline(side, file).companions]
    for side, specs in enumerate((comparison.base, comparison.head)):
        for key, file in specs.frozen.items():
            if key in specs.frozen_trials:
                continue
            is_dropped = key in comparison.platform.frozen and not _is_declared(key, comparison)
            is_edited = is_dropped or file in comparison.touched or has_other_files(side, file)
            for job in outline(side, file).jobs:
                if key.rpartition("/")[2] == (job.parent or job.name):
                    queues = _taking(job.queues, file, comparison)
                    if not is_edited:
                        own = (each.file for each in companions if each.job == job.name)
                        queues = frozenset(name for path in own for name in _taking(tuple(queues), path, comparison))
                    if queues:
                        yield Alteration(file, job.line, key, _EDITS, queues)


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


def _is_declared(key: str, comparison: Comparison) -> bool:
    head = comparison.head
    return key in head.frozen or key in head.jobs or key in head.matrices


def _taking(queues: tuple[str, ...], file: str, comparison: Comparison) -> frozenset[str]:
    """Those of the queues that the file may use. A team's stray copy of another's job is its own to delete."""
    known = comparison.base.queues
    return frozenset(name for name in queues if name not in known or takes_from(known[name], file))
