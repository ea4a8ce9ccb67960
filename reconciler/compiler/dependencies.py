"""Puts jobs in the order that their `after` asks for, and finds those that depend on themselves."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import TopologicalSorter

from reconciler.compiler.record_facts import JobFacts
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.jobs import Job, name_of
from reconciler.model.records import Record

_SHOWN = 10


def matrices_of(jobs: Iterable[Job | Record | JobFacts]) -> dict[str, tuple[str, ...]]:
    """The ids of the trials of each matrix."""
    trials: dict[str, list[str]] = {}
    for job in jobs:
        if job.parent:
            trials.setdefault(job.parent, []).append(job.id)
    return {parent: tuple(ids) for parent, ids in trials.items()}


def in_order(jobs: dict[str, Job]) -> tuple[dict[str, Job], list[Job], list[Diagnostic]]:
    """The jobs in the order of their dependencies, the jobs that are left out for a cycle, and their errors.

    A matrix depends on its trials, so a cycle through a matrix leaves all of them out.
    """
    graph = {job.id: {f"{job.namespace}/{each.name}" for each in job.after} for job in jobs.values() if job.after}
    if not graph:
        return jobs, [], []
    matrices = matrices_of(jobs.values())
    for parent, trials in matrices.items():
        graph.setdefault(parent, set()).update(trials)
    edges = {key: sorted(graph[key]) for key in sorted(graph)}
    cyclic, errors = [], []
    for cycle in list(_cycles(edges)):
        # A job with no `after` is not at fault. Its id is in the cycle only as that of a matrix of the same name.
        in_cycle = [jobs[key] for key in cycle if key in jobs and jobs[key].after]
        names = list(dict.fromkeys(name_of(job.parent or job.id) for job in in_cycle))
        shown = " > ".join(names[:_SHOWN]) + (f" > … ({len(names):,} jobs)" if len(names) > _SHOWN else "")
        errors += [error(j.file, j.after[0].line, f"after forms a circle: {shown}. Remove one") for j in in_cycle]
        cyclic += [*(jobs[key] for node in cycle for key in matrices.get(node, ())), *in_cycle]
        for key in cycle:
            del edges[key]
    order = list(TopologicalSorter(edges).static_order())
    left_out = {job.id for job in cyclic}
    ids = [key for key, job in jobs.items() if not job.after] + order
    return {key: jobs[key] for key in ids if key in jobs and key not in left_out}, cyclic, errors


def _cycles(edges: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """Cycles that share no node, and without whose nodes the graph has none.

    One walk finds them all. `graphlib` stops at the first, and would start again for each.
    """
    done: set[str] = set()
    for start in edges:
        path = {} if start in done else {start: iter(edges[start])}
        while path:
            node = next(reversed(path))
            following = next((each for each in path[node] if each in edges and each not in done), None)
            if following is None:
                done.add(path.popitem()[0])
            elif following not in path:
                path[following] = iter(edges[following])
            else:
                cycle = []
                while following in path:
                    cycle.append(path.popitem()[0])
                done.update(cycle)
                yield cycle[::-1]
