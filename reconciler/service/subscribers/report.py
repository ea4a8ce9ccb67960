"""What a subscriber is, and the report of a pass that it is given."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from reconciler.model.phases import Phase
from reconciler.model.plan import Evict, Start, Step, Stop
from reconciler.model.transitions import Change, Transition, transitions
from reconciler.service.reconciler import Pass

_Key = tuple[str, int, int, Change, str]
"""What identifies a transition of an attempt: the job's id, the run, the attempt, the change and its reason."""


@dataclass(frozen=True, kw_only=True)
class PassReport:
    """A finished pass, and what happened to the jobs in it. All subscribers get the same report."""

    result: Pass
    seconds: float
    """How long it took to decide and to act."""
    transitions: tuple[Transition, ...]
    """Every transition of the records. A new leader finds again those that the last one did not push."""
    own_transitions: tuple[Transition, ...]
    """Those that show the effect of a start or a stop by this process. None is reported twice, by any replica."""
    other_stops: tuple[Stop, ...]
    """The stops that cause no transition, as of a duplicate workload, or of pods that outlive their job's outcome."""


class Subscriber(Protocol):
    """Something that reports on passes. It can change nothing in them, and an exception of its own stops nothing."""

    def on_pass(self, report: PassReport) -> None:
        """Take note of a pass. The records' lock is free, but the next pass waits, so leave slow work to a thread."""


class Reporter:
    """Makes the report of each pass.

    A transition alone does not say whether it is news: after a restart or a failover, the records that were not pushed
    are rebuilt from the cluster, with hours of transitions if Git was down. So this remembers each start and stop that
    the process has applied, until the record shows its effect. That is usually in the next pass.
    """

    def __init__(self) -> None:
        self._expected: set[_Key] = set()
        """The transitions that applied steps are yet to cause."""

    def report(self, result: Pass, seconds: float) -> PassReport:
        """The report of a pass. Call this once for every pass, in their order."""
        found = [
            transition
            for job_id, record in result.plan.changes.jobs.items()
            for transition in transitions(result.records_before.find(job_id), record)
        ]
        # A slow cluster's steps are reported late, in the very pass that sees their effect. So they are added first.
        steps = dict(_starts_and_stops(result.applied.done))
        self._expected.update(steps)
        by_key = {(t.record.id, t.attempt.run, t.attempt.number, t.change, t.reason): t for t in found if t.attempt}
        own = {key: transition for key, transition in by_key.items() if key in self._expected}
        other_stops = {
            key: step
            for key, step in steps.items()
            if isinstance(step, Stop) and key not in own and not _is_active(result, step.workload.stamp.id)
        }
        still_expected = self._expected - own.keys() - other_stops.keys()
        self._expected = {key for key in still_expected if key[0] in result.records.live}
        return PassReport(
            result=result,
            seconds=seconds,
            transitions=tuple(found),
            own_transitions=tuple(own.values()),
            other_stops=tuple(other_stops.values()),
        )


def _starts_and_stops(steps: Iterable[Step]) -> Iterator[tuple[_Key, Start | Stop]]:
    """Each start and each first stop of a workload, with the key of the transition that it should cause."""
    for step in steps:
        if isinstance(step, Evict):
            yield from _starts_and_stops(step.stops)
        elif isinstance(step, Start):
            yield (step.stamp.id, step.stamp.run, step.stamp.attempt, Change.ATTEMPT_STARTED, ""), step
        elif isinstance(step, Stop) and step.workload.mark is None:
            stamp = step.workload.stamp
            yield (stamp.id, stamp.run, stamp.attempt, Change.ATTEMPT_ENDING, step.mark.reason), step


def _is_active(result: Pass, job_id: str) -> bool:
    """Whether the job's record has an attempt whose end is still open, so that a stop will change the record."""
    record = result.records.live.get(job_id)
    return record is not None and record.phase in (Phase.STARTING, Phase.RUNNING)
