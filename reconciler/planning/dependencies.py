"""Whether the jobs that a job runs `after` let it start."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from reconciler.model.diagnostics import first_few
from reconciler.model.jobs import Dependency, Job, name_of
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Record
from reconciler.model.specs import Specs
from reconciler.planning.lifecycle.attempts.runs import has_started
from reconciler.planning.lifecycle.matrix_runs import is_passed_over
from reconciler.planning.lifecycle.types import DependencyStatus
from reconciler.planning.namesakes import freezing_file, may_run_again
from reconciler.scheduling.types import Awaited
from reconciler.specs.problems import closest

_MAX_GUESSES = 10


class _Standing(NamedTuple):
    """How the jobs stand that one name in `after` stands for."""

    pending: Awaited | None
    called: str
    """What a message calls those that are pending."""
    unsuccessful: Record | None
    """The first that has ended without success."""


class Dependencies:
    """Answers for one pass. Ask about a job only once the jobs that it depends on have been decided on."""

    def __init__(self, specs: Specs, record_of: Callable[[str], Record | None]) -> None:
        self._specs, self._record_of = specs, record_of
        self._known: dict[tuple[str, tuple[Dependency, ...]], DependencyStatus] = {}
        """By namespace and `after`, which the trials of a matrix share."""
        self._by_name: dict[str, _Standing | None] = {}
        self._guesses: dict[str, dict[str, str | None]] = {}
        """What each unknown name may have been meant as, by namespace."""

    def status(self, spec: Job, record: Record | None) -> DependencyStatus:
        """How a job's dependencies stand, if that matters: only a run that has yet to start waits for them."""
        skip_is_undone = record is not None and record.phase is Phase.SKIPPED and self._may_succeed(record.skipped_for)
        if record and record.run >= spec.run and not record.submitted:
            is_waiting = record.phase is Phase.QUEUED or skip_is_undone
            if has_started(record) or not is_waiting:
                return DependencyStatus(skip_is_undone=skip_is_undone)
        key = spec.namespace, spec.after
        if key not in self._known:
            self._known[key] = self._status(spec)
        status = self._known[key]._replace(skip_is_undone=skip_is_undone)
        if status.unknown:
            return status._replace(message=self._no_such_job(spec, status.unknown))
        return status

    def _may_succeed(self, job_id: str) -> bool:
        record = self._record_of(job_id)
        return record is not None and (record.phase not in FINAL or record.phase is Phase.SUCCEEDED)

    def _status(self, spec: Job) -> DependencyStatus:
        pending: dict[Awaited, str] = {}
        failed = None
        for dependency in spec.after:
            key = f"{spec.namespace}/{dependency.name}"
            if key not in self._by_name:
                self._by_name[key] = self._standing(key)
            standing = self._by_name[key]
            if standing is None:
                return DependencyStatus(unknown=dependency)
            if standing.pending:
                pending[standing.pending] = standing.called
            if dependency.when == "succeeded":
                failed = failed or standing.unsuccessful
        message = f"it runs after {first_few(sorted(pending.values()), 3)}"
        return DependencyStatus(tuple(pending), failed, message=message)

    def _standing(self, name: str) -> _Standing | None:
        """How the jobs stand that a name in `after` stands for. None if there are none."""
        specs, pending, unsuccessful = self._specs, [], None
        match specs.absent_times.get(name):
            case "coming":
                return _Standing(Awaited(name, frozenset({name})), name, None)
            case "passed":
                return _Standing(None, "", Record(name, Phase.SKIPPED, 1, "", 0))
        targets = list(self._targets(name))
        for target in targets:
            record, declared = self._record_of(target), specs.jobs.get(target)
            outdated = declared and record and (declared.run > record.run or is_passed_over(declared, record))
            if record is None or record.phase not in FINAL or outdated or may_run_again(target, record, specs):
                pending.append(target)
            elif record.phase is not Phase.SUCCEEDED:
                unsuccessful = unsuccessful or record
        awaited = Awaited(min(pending), frozenset(pending)) if pending else None
        return _Standing(awaited, named(pending, specs), unsuccessful) if targets else None

    def _targets(self, target: str) -> Iterator[str]:
        """The ids that a name in `after` stands for: a matrix's trials, or one job that is declared or recorded."""
        trials = self._specs.matrices.get(target, ())
        yield from trials
        # A namesake has no say over a matrix that is in force. One whose queue is unknown lists only its ended trials.
        is_in_force = target not in self._specs.frozen and any(trial in self._specs.jobs for trial in trials)
        is_frozen = not is_in_force and freezing_file(target, None, self._specs)
        if target in self._specs.jobs or is_frozen or (not trials and self._record_of(target)):
            yield target

    def _no_such_job(self, spec: Job, dependency: Dependency) -> str:
        if any(
            job.schedule and (job.parent or job.id) == f"{spec.namespace}/{dependency.name}" for job in self._templates
        ):
            return (
                f'it is to run after "{dependency.name}", which has a schedule and so never ends. Give this job a '
                f"schedule too, or name one time, like {dependency.name}-YYYYMMDD-HHMM"
            )
        # Each guess reads every name, so only a namespace's first few unknown names get one.
        guesses = self._guesses.setdefault(spec.namespace, {})
        if dependency.name not in guesses and len(guesses) < _MAX_GUESSES:
            own = name_of(spec.parent or spec.id)
            guesses[dependency.name] = closest(
                dependency.name, (name for name in self._names.get(spec.namespace, ()) if name != own)
            )
        match = guesses.get(dependency.name)
        advice = (
            f'Did you mean "{match}"?' if match and match != dependency.name else "Declare it, or remove it from after"
        )
        return f'it is to run after "{dependency.name}", and namespace {spec.namespace} has no such job. {advice}'

    @cached_property
    def _templates(self) -> list[Job]:
        return [job for job in (self._specs.declared or self._specs).jobs.values() if job.schedule]

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        """The names of the jobs and matrices of each namespace, sorted."""
        names: dict[str, set[str]] = {}
        for job in self._specs.jobs.values():
            names.setdefault(job.namespace, set()).add(name_of(job.parent or job.id))
        return {namespace: sorted(each) for namespace, each in names.items()}


def named(ids: Iterable[str], specs: Specs) -> str:
    """The first few of the jobs, for a message. The trials of a matrix are named as one, with how many are left."""
    jobs, matrices = specs.jobs, specs.matrices
    groups = Counter(jobs[key].parent or key if key in jobs else key for key in ids)
    names = [f"{key} ({n:,} of {len(matrices[key]):,} left)" if key in matrices else key for key, n in groups.items()]
    return first_few(sorted(names), 3)
