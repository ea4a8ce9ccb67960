"""`after`: the order that it puts jobs in, and whether a job's dependencies let it start."""

from collections import Counter
from collections.abc import Iterable, Iterator

from reconciler.model.ids import name_of
from reconciler.model.jobs import Dependency, Job
from reconciler.model.phases import FINAL, Phase
from reconciler.model.words import first_few
from reconciler.planning.draft import Draft, Standing
from reconciler.planning.trial_runs import is_passed_over
from reconciler.specs.problems import closest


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
