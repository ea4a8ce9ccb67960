"""What has changed about a job's dependencies since the job started, or was skipped for one of them.

Such a change never starts the job again, since only its own `run` may do that. So its owner is told.
"""

import math
from collections.abc import Callable, Iterator

from reconciler.model.jobs import Job
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Record
from reconciler.model.specs import Specs
from reconciler.planning.lifecycle.attempts.runs import withdrawn
from reconciler.planning.namesakes import freezing_file

_WITHOUT_RESULT = FINAL - {Phase.SUCCEEDED}


class DependencyChanges:
    """Answers for one pass. What is found of each dependency is kept, as many jobs may run after one matrix."""

    def __init__(self, specs: Specs, record_of: Callable[[str], Record | None]) -> None:
        self._specs, self._record_of = specs, record_of
        self._last_starts: dict[str, float] = {}
        self._failures: dict[str, Record | None] = {}

    def of(self, spec: Job, record: Record | None) -> str:
        """The start of a warning, which the advice to raise `run` completes. It is empty if there is nothing to say."""
        if record is None or spec.run > record.run or record.submitted:
            return ""
        if record.digest != spec.digest or spec.edited_digest:
            # An edited spec has a warning of its own, with the same advice.
            return ""
        if record.phase is Phase.SKIPPED:
            return self._skipped_for_good(spec, record.skipped_for)
        return "" if record.phase in _WITHOUT_RESULT else self._outdated(spec, record)

    def _outdated(self, spec: Job, record: Record) -> str:
        first = next((attempt for attempt in record.attempts if attempt.run == record.run), None)
        if first is None or first.adopted:
            return ""
        for dependency in spec.after:
            target = f"{spec.namespace}/{dependency.name}"
            if target not in self._last_starts:
                self._last_starts[target] = max(self._starts(target), default=0)
            if self._last_starts[target] > first.start:
                return f"it is out of date, as it started before the latest run of {target}. To run it again,"
        return ""

    def _starts(self, target: str) -> Iterator[float]:
        """When each job that the id stands for last started. It is infinite for one that is yet to start again."""
        for job_id in self._specs.matrices.get(target, (target,)):
            declared, record = self._specs.jobs.get(job_id), self._record_of(job_id)
            if declared and record:
                record = withdrawn(declared, record) or record
            is_asked_for = declared and (record is None or declared.run > record.run)
            if is_asked_for or (record and record.phase not in FINAL):
                yield math.inf
            elif record and record.attempts:
                yield record.attempts[-1].start

    def _skipped_for_good(self, spec: Job, cause: str) -> str:
        """A job comes back with the one that it was skipped for. That cannot happen once Git no longer declares it."""
        specs = self._specs
        failed = (
            None if cause in specs.jobs or freezing_file(cause, None, specs) or specs.halted else self._record_of(cause)
        )
        # A job from outside Git was never declared, and can be submitted again.
        if failed is None or failed.phase not in _WITHOUT_RESULT or failed.submitted or failed.file in specs.bad_files:
            return ""
        problem = f"it was skipped for {cause}, which is no longer declared"
        needed = [f"{spec.namespace}/{each.name}" for each in spec.after if each.when == "succeeded"]
        if failed.parent not in specs.matrices:
            return f"{problem}. To run it, take {failed.parent or cause} out of after, and"
        if other := next(filter(None, map(self._failure, needed)), None):
            return f"{problem}, and {other.id} is {other.phase}. To run it, repeat or remove that one, and"
        return f"{problem}. To run it,"

    def _failure(self, target: str) -> Record | None:
        """A job that the id stands for, which has ended with no success and is not asked to run again."""
        if target not in self._failures:
            self._failures[target] = None
            for job_id in self._specs.matrices.get(target, (target,)):
                declared, record = self._specs.jobs.get(job_id), self._record_of(job_id)
                if record and record.phase in _WITHOUT_RESULT and not (declared and declared.run > record.run):
                    self._failures[target] = record
                    break
        return self._failures[target]
