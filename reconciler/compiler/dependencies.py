"""The order that `after` puts jobs in, and the errors for jobs that depend on themselves."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from reconciler.compiler.record_facts import JobFacts
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.ids import name_of
from reconciler.model.jobs import Job
from reconciler.model.records import Record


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


def _is_trial(jobs: Mapping[str, Job], key: str, parent: str) -> bool:
    return key in jobs and jobs[key].parent == parent
