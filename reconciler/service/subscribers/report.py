"""What a subscriber is, and the report of a pass that it is given."""

from dataclasses import dataclass
from typing import Protocol

from reconciler.model.phases import Phase
from reconciler.model.plan import Evict, Start, Stop
from reconciler.model.transitions import Change, Transition, transitions
from reconciler.service.reconciler import Pass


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
        self._expected: set[tuple[str, int, int, Change, str]] = set()
        """The job id, run, attempt, change and reason of each transition that a step is yet to cause."""

    def report(self, result: Pass, seconds: float) -> PassReport:
        changed, live = result.plan.changes.jobs, result.records.live
        found = [
            each for job_id in changed for each in transitions(result.records_before.find(job_id), changed[job_id])
        ]

        # A slow cluster's steps are reported late, in the very pass that sees their effect. So they are added first.
        stops = {}
        for step in result.applied.done:
            for each in step.stops if isinstance(step, Evict) else [step]:
                if isinstance(each, Start):
                    self._expected.add((each.stamp.id, each.stamp.run, each.stamp.attempt, Change.ATTEMPT_STARTED, ""))
                elif isinstance(each, Stop) and each.workload.mark is None:
                    stamp = each.workload.stamp
                    stops[stamp.id, stamp.run, stamp.attempt, Change.ATTEMPT_ENDING, each.mark.reason] = each
        self._expected.update(stops)

        by_key = {(t.record.id, t.attempt.run, t.attempt.number, t.change, t.reason): t for t in found if t.attempt}
        own = {key: transition for key, transition in by_key.items() if key in self._expected}
        other_stops = {key: stop for key, stop in stops.items() if key not in own and not _is_active(result, key[0])}
        self._expected = {key for key in self._expected if key[0] in live} - own.keys() - other_stops.keys()
        return PassReport(
            result=result,
            seconds=seconds,
            transitions=tuple(found),
            own_transitions=tuple(own.values()),
            other_stops=tuple(other_stops.values()),
        )


def _is_active(result: Pass, job_id: str) -> bool:
    """Whether the job's record has an attempt whose end is still open, so that a stop will change the record."""
    record = result.records.live.get(job_id)
    return record is not None and record.phase in (Phase.STARTING, Phase.RUNNING)
