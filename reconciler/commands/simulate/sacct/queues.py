"""Which of a repository's queues each Slurm job goes to: the one that has the name of its account or its partition."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from functools import cache

from reconciler.commands.simulate.sacct.jobs import Export, SlurmJob
from reconciler.commands.simulate.sacct.machine import OWNER
from reconciler.model.diagnostics import Diagnostic, error, first_few
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.objects import Manifest
from reconciler.model.queues import Queue
from reconciler.model.records import Records
from reconciler.model.specs import Specs
from reconciler.reports.text import count
from reconciler.service.own_objects import own_objects
from reconciler.service.specs.source import Source

_NAMED = 8
_MAX_ERRORS = 10


def read_queues(repo: str, ref: str | None, state: list[Manifest]) -> tuple[Specs, list[Manifest]]:
    """A repository's specs, and the objects that its own jobs have in the state. Those jobs take no part."""
    with closing(Source(repo, ref)) as source:
        source.fetch()
        specs = source.specs(Records())
        left_out = own_objects(state, source, lambda: specs, OWNER)
    if not specs.queues:
        first = next((f" {each}" for each in specs.diagnostics if each.severity == "error"), "")
        raise ReconcilerError(f"The repository has no usable Queue. Declare one, or leave out REPO.{first}")
    return specs, left_out


def assign_queues(
    export: Export, queues: Mapping[str, Queue], rules: Sequence[str]
) -> tuple[list[tuple[SlurmJob, str]], list[Diagnostic]]:
    """Each job that has a queue with that queue's name, and errors for the others. `rules` are those of `--queue-for`.

    A rule that names an account or a partition comes first, then a queue of the same name, and then a pattern.
    """
    leaves = sorted(queues.keys() - {queue.parent for queue in queues.values()})
    targets = dict(_rule(text, leaves) for text in rules)

    @cache
    def queue_for(account: str, partition: str) -> str | None:
        names = [_plain(name) for name in (account, partition)]
        found = [targets[name] for name in names if name in targets]
        found += [name for name in names if name in leaves]
        found += [queue for pattern, queue in targets.items() if any(fnmatchcase(name, pattern) for name in names)]
        return next(iter(found), None)

    assigned: list[tuple[SlurmJob, str]] = []
    strays: dict[tuple[str, str], list[int]] = {}
    for job in export.jobs:
        key = job.rows[-1].account, job.rows[-1].partition
        if queue := queue_for(*key):
            assigned.append((job, queue))
        else:
            strays.setdefault(key, []).append(job.line)
    errors = _errors(str(export.path), strays, leaves)
    if not assigned:
        raise ReconcilerError(f"{errors[0].file}:{errors[0].line}: no job has a queue: {errors[0].message}.")
    return assigned, sorted(errors)


def _plain(name: str) -> str:
    """A Slurm name as a queue would spell it."""
    return name.strip().lower().replace("_", "-")


def _rule(text: str, leaves: Sequence[str]) -> tuple[str, str]:
    name, _, queue = (part.strip() for part in text.rpartition("="))
    if not name:
        raise UsageError(f'--queue-for "{text}" is not NAME=QUEUE, where NAME is an account or a partition.')
    if queue not in leaves:
        raise UsageError(f'--queue-for: no queue "{queue}" takes jobs. Use one of: {first_few(leaves, _NAMED)}.')
    return _plain(name), queue


def _errors(file: str, strays: Mapping[tuple[str, str], list[int]], leaves: Sequence[str]) -> list[Diagnostic]:
    """An error for each account and partition with no queue, those with the most jobs first, and one for the rest."""
    groups = sorted(strays.items(), key=lambda group: -len(group[1]))
    errors = []
    for (account, partition), lines in groups[:_MAX_ERRORS]:
        names = [f'{kind} "{name}"' for kind, name in (("account", account), ("partition", partition)) if name]
        cause = f"no queue that takes jobs is named after {' or '.join(names)}" if names else "the row has no Account"
        message = (
            f"{cause}, which leaves out {count(len(lines), 'job')}. "
            f"Add --queue-for '{account or partition or '*'}=QUEUE', with one of: {first_few(leaves, _NAMED)}"
        )
        errors.append(error(file, min(lines), message))
    if rest := groups[_MAX_ERRORS:]:
        names = list(dict.fromkeys(account or partition for (account, partition), _ in rest))
        jobs = count(sum(len(lines) for _, lines in rest), "more job")
        message = f"no queue was found for {jobs}, of {first_few(names, _NAMED)}. Add --queue-for '*=QUEUE'"
        errors.append(error(file, min(rest[0][1]), message))
    return errors
