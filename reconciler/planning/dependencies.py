"""`after`: the order that it puts jobs in, and whether a job's dependencies let it start."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.ids import name_of
from reconciler.model.jobs import Dependency, Job
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Record
from reconciler.model.words import first_few
from reconciler.planning.draft import Draft, Standing
from reconciler.planning.record_facts import JobFacts
from reconciler.planning.trial_runs import is_passed_over
from reconciler.specs.problems import closest


def matrices_of(jobs: Iterable[Job | Record | JobFacts]) -> dict[str, tuple[str, ...]]:
    """The ids of the trials of each matrix."""
    trials: dict[str, list[str]] = {}
    for job in jobs:
        if job.parent:
            trials.setdefault(job.parent, []).append(job.id)
    return {parent: tuple(ids) for parent, ids in trials.items()}


def in_order(jobs: dict[str, Job]) -> tuple[dict[str, Job], list[Job], list[Diagnostic]]:
    """The jobs with each one after those that it depends on; and those that depend on themselves, with errors."""
    graph = {job.id: {f"{job.namespace}/{each.name}" for each in job.after} for job in jobs.values() if job.after}
    if not graph:
        return jobs, [], []
    for parent, trials in matrices_of(jobs.values()).items():
        graph.setdefault(parent, set()).update(trials)
    circular, errors = [], []
    while True:
        try:
            order = list(TopologicalSorter({key: sorted(graph[key]) for key in sorted(graph)}).static_order())
            break
        except CycleError as cycle:
            circle = cycle.args[1][::-1]
            members = [jobs[key] for key in circle[1:] if key in jobs]
            names = " > ".join(dict.fromkeys(name_of(job.parent or job.id) for job in members))
            errors += [error(j.file, j.after[0].line, f"after forms a circle: {names}. Remove one") for j in members]
            circular += [
                jobs[key] for member in circle for key in graph.get(member, ()) if _is_trial(jobs, key, member)
            ]
            circular += members
            for key in circle:
                graph.pop(key, None)
    out = {job.id for job in circular}
    ordered = {key: job for key, job in jobs.items() if not job.after} | {
        key: jobs[key] for key in order if key in jobs
    }
    return {key: job for key, job in ordered.items() if key not in out}, circular, errors


def standing(draft: Draft, job: Job) -> Standing:
    """The jobs that it depends on have been decided on already."""
    key = (job.namespace, job.after)
    if key not in draft.standings:
        draft.standings[key] = _standing(draft, job)
    return draft.standings[key]


def named(draft: Draft, pending: Iterable[str]) -> str:
    """The dependencies that have yet to end, with the trials of a matrix as one."""
    jobs = draft.specs.jobs
    groups = Counter(jobs[key].parent or key if key in jobs else key for key in pending)
    matrices = draft.specs.matrices
    names = [f"{key} ({n:,} of {len(matrices[key]):,} left)" if key in matrices else key for key, n in groups.items()]
    return first_few(sorted(names), 3)


def unknown_dependency(draft: Draft, job: Job, dependency: Dependency) -> str:
    names = {name_of(other.parent or other.id) for other in draft.specs.jobs.values() if other is not job}
    match = closest(dependency.name, sorted(names))
    advice = f'Did you mean "{match}"?' if match and match != dependency.name else "Declare it, or remove it from after"
    return f'it is to run after "{dependency.name}", and namespace {job.namespace} has no such job. {advice}'


def _is_trial(jobs: Mapping[str, Job], key: str, parent: str) -> bool:
    return key in jobs and jobs[key].parent == parent


def _standing(draft: Draft, job: Job) -> Standing:
    pending, doomed_by = set(), None
    for dependency in job.after:
        if not (targets := list(_targets(draft, f"{job.namespace}/{dependency.name}"))):
            return Standing(unknown=dependency)
        for target in targets:
            record, declared = draft.record(target), draft.specs.jobs.get(target)
            outdated = declared and record and (declared.run > record.run or is_passed_over(declared, record))
            if record is None or record.phase not in FINAL or outdated or draft.is_frozen(target):
                pending.add(target)
            elif dependency.when == "succeeded" and record.phase is not Phase.SUCCEEDED:
                doomed_by = doomed_by or record
    return Standing(frozenset(pending), doomed_by)


def _targets(draft: Draft, target: str) -> Iterator[str]:
    yield from (trials := draft.specs.matrices.get(target, ()))
    if target in draft.specs.jobs or draft.is_frozen(target) or (not trials and draft.record(target)):
        yield target
