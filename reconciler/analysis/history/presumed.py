"""What a run is taken to have asked for, if its record is from a release that did not store that."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from reconciler.analysis.history.assumptions import Assumed
from reconciler.model.jobs import Job
from reconciler.model.phases import Cause, Phase
from reconciler.model.pods import amounts
from reconciler.model.quantities import UNIT, Resources, is_extended, larger, times, total
from reconciler.model.recorded_jobs import CLOSE
from reconciler.model.recorded_runs import Asked, RecordedPods, RecordedRun
from reconciler.model.records import Attempt, QueueRecord, Record, Records, spans
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Specs
from reconciler.planning.lifecycle.asked import asked_by
from reconciler.planning.policy import policy_of

_MOST_PODS = 10_000


class Presumed(NamedTuple):
    """The note that a run would have today, and what was assumed for it. Its `asked` is None if nothing tells."""

    note: RecordedRun
    assumed: list[Assumed]


class Presumptions:
    """Fills in old runs from their attempts, and from the specs that still declare their jobs."""

    def __init__(self, specs: Specs, snapshot: Snapshot, queues: Mapping[str, QueueRecord]) -> None:
        self._specs, self._policy = specs, policy_of(specs, snapshot, Records(queues=queues))
        self._largest: Resources = {}
        """The most that any node has of each resource."""
        for node in snapshot.nodes:
            self._largest = larger(self._largest, node.allocatable)

    def of(self, record: Record, run: int, attempts: Sequence[Attempt]) -> Presumed:
        """One run of a record, given that run's attempts."""
        has_submit, spec = _tells_the_arrival(record, run, attempts), self._spec_of(record)
        assumed = [Assumed.FROM_SPEC if spec else Assumed.DEFAULTS, *([] if has_submit else [Assumed.NO_SUBMIT])]
        note = RecordedRun(run, record.first_seen if has_submit else attempts[0].start)
        asked = None
        if spec:
            asked = asked_by(spec, attempts[0].queue if attempts else record.queue, self._policy)
            # A time of a schedule runs after other times, whose names its template does not have.
            after = () if spec.schedule else tuple(each.name for each in spec.after)
            is_kept = not attempts or spec.not_before <= attempts[0].start
            note = replace(note, after=after, not_before=spec.not_before if is_kept else 0)
        if attempts:
            asked = self._as_it_ran(asked, attempts, assumed)
        return Presumed(replace(note, asked=asked), assumed)

    def _spec_of(self, record: Record) -> Job | None:
        """The job's spec, or its schedule's. A job from outside Git has none, whatever is declared under its name."""
        return None if record.submitted else self._specs.jobs.get(record.id) or self._specs.jobs.get(record.time_of)

    def _as_it_ran(self, declared: Asked | None, attempts: Sequence[Attempt], assumed: list[Assumed]) -> Asked:
        """What is declared, corrected wherever the attempts show that the run asked for something else."""
        first, limit = attempts[0], attempts[-1].time_limit
        held = next(spans(first, first.start)).requests
        queues = tuple(dict.fromkeys(span.queue for each in attempts for span in spans(each, each.start)))
        flavors = tuple(dict.fromkeys(each.flavor for each in attempts if each.flavor))
        asked = declared or Asked(queues, (), flavors=flavors, time_limit=limit)
        if not set(queues) <= set(asked.queues):
            asked = replace(asked, queues=queues)
        if not asked.pods or total(times(dict(each.requests), each.count) for each in asked.pods) != held:
            asked = replace(asked, pods=(self._equal_pods(first, held),), topology=None)
            assumed.append(Assumed.EQUAL_PODS)
        lengths = [(each.end or each.start) - each.start for each in attempts]
        turns = [length for each, length in zip(attempts, lengths, strict=True) if _has_resumed(each)]
        if turns and not asked.total_time:
            asked = replace(asked, time_limit=first.time_limit or max(turns), total_time=sum(lengths) + max(lengths))
        if not asked.total_time and not self._has_a_fitting_limit(asked, attempts[-1], max(lengths)):
            asked = replace(asked, time_limit=limit, deadline=None if limit else max(*lengths, 1))
            assumed += [] if limit else [Assumed.RUN_TIME_AS_LIMIT]
        return asked

    def _has_a_fitting_limit(self, asked: Asked, last: Attempt, longest: int) -> bool:
        """False if the run would be cut off where it was not, or be refused by a budget for want of a limit."""
        queue = self._policy.queues.get(self._policy.renames.get(last.queue, last.queue))
        if queue is None or (last.end is None and not last.time_limit):
            return True
        limit = asked.time_limit or asked.deadline or queue.default_time_limit or queue.max_time_limit
        if limit is None:
            return not any(each.budget for each in self._policy.tree.accounts(queue.name, last.flavor))
        return longest <= limit or last.reason == Cause.TIME_LIMIT

    def _equal_pods(self, attempt: Attempt, held: Resources) -> RecordedPods:
        """About as many equal pods as the record lists, each with whole devices and small enough for some node."""
        listed = sum(pod.phase in ("Running", "Succeeded") for pod in attempt.pods) or len(attempt.pods)
        parts = (-(-amount // self._largest[name]) for name, amount in held.items() if self._largest.get(name))
        fewest = min(max(parts, default=1) or 1, _MOST_PODS)
        devices = [amount for name, amount in held.items() if is_extended(name) and amount]
        counts = (*range(listed, fewest - 1, -1), *range(fewest, 2 * fewest + 1))
        count = next((n for n in counts if all(amount % (n * UNIT) == 0 for amount in devices)), fewest)
        return RecordedPods(amounts({name: amount // count for name, amount in held.items()}), count)


def _tells_the_arrival(record: Record, run: int, attempts: Sequence[Attempt]) -> bool:
    """Whether the record's `first_seen` is that of this run. A further run that was dropped leaves its own behind."""
    if run != record.run:
        return False
    # The start is by the cluster's clock, which may be a little behind.
    return not attempts or attempts[0].adopted or record.first_seen <= attempts[0].start + CLOSE


def _has_resumed(attempt: Attempt) -> bool:
    """True if the attempt ended in a way that only one of a job with `resume` does."""
    return attempt.outcome is Phase.TERMINATED and attempt.reason in (Cause.TIME_LIMIT, Cause.YIELDED)
