"""One recorded run as the job that a replay plays, and as what really became of it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from reconciler.analysis.history.dependencies import Dependencies
from reconciler.analysis.history.runs import PastRun
from reconciler.model.phases import FINAL, Cause, Phase
from reconciler.model.pods import PodSet, PodShape
from reconciler.model.recorded_runs import Asked, Hold
from reconciler.model.records import Attempt, spans
from reconciler.model.replays import RealAttempt, ReplayJob, Request, Underway
from reconciler.model.views import SimulatedJob, Span
from reconciler.planning.lifecycle.attempts.requeue import gave_way, terms_after
from reconciler.planning.lifecycle.attempts.resuming import time_used


def replay_job(run: PastRun, dependencies: Dependencies, start: int, end: int) -> ReplayJob:
    """What is left of a run at `start`. An attempt that is still open has lasted until `end`, where the records end."""
    note, asked = run.note, run.note.asked
    assert asked is not None
    earlier, attempts = _split(run.attempts, start)
    request, holds, not_before = _request(asked), list(note.holds), note.not_before
    if not run.attempts and dependencies.lacks_one_of(run):
        holds.append(Hold(note.submit))
    if earlier:
        terms = terms_after(earlier)
        holds.append(Hold(note.submit, max(note.submit, terms.not_before)))
        not_before = max(not_before, terms.in_line_since)
        if asked.total_time:
            request = request._replace(total_time=max(1, asked.total_time - time_used(earlier)))
    is_underway = bool(attempts) and (attempts[0].start < start or (note.unqueued and not earlier))
    return ReplayJob(
        id=run.key,
        submit=note.submit,
        request=request,
        attempts=_real_attempts(run, attempts, end),
        shown_as=run.record.id,
        user=run.user,
        not_before=not_before,
        after=dependencies.of(run),
        parent=run.record.parent,
        max_parallel=asked.max_parallel,
        withdrawn=note.withdrawn,
        safe_only=run.record.session or (not asked.total_time and gave_way(earlier)),
        underway=_underway(attempts[0], asked) if is_underway else None,
        holds=_merged(_behind_starts(holds, attempts)),
    )


def real_job(run: PastRun, start: int, until: int | None) -> SimulatedJob:
    """What became of a run between two instants, in the form of a replay's result."""
    attempts = [each for each in _split(run.attempts, start)[1] if until is None or each.start < until]
    phase, reason = run.phase, run.reason
    if until is not None and run.last_time >= until:
        is_running = bool(attempts) and (attempts[-1].end or until) >= until
        phase, reason = Phase.RUNNING if is_running else Phase.QUEUED, ""
    played = [_span(each, start, until) for each in attempts]
    queue = played[-1].queue if played else run.record.queue
    resumes = bool(run.note.asked and run.note.asked.total_time)
    return SimulatedJob(run.record.id, queue, phase, run.note.submit - start, played, reason, run.user, resumes)


def _split(attempts: Sequence[Attempt], start: int) -> tuple[Sequence[Attempt], Sequence[Attempt]]:
    """The attempts that were over by `start`, and the others."""
    over = sum(each.start < start and each.end is not None and each.end <= start for each in attempts)
    return attempts[:over], attempts[over:]


@lru_cache(maxsize=4096)
def _request(asked: Asked) -> Request:
    """The request, as one object for equal jobs. Its pods have no container, so no LimitRange adds to them again."""
    pod_sets = tuple(
        PodSet(
            each.role, each.count, PodShape(pod_requests=each.requests, rules=each.rules), each.pooled, each.topology
        )
        for each in asked.pods
    )
    return Request(
        queues=asked.queues,
        pod_sets=pod_sets,
        flavors=asked.flavors,
        topology=asked.topology,
        priority=asked.priority,
        preemptible=asked.preemptible,
        time_limit=asked.time_limit,
        deadline=asked.deadline,
        total_time=asked.total_time,
        grace=asked.grace,
    )


def _real_attempts(run: PastRun, attempts: Sequence[Attempt], end: int) -> tuple[RealAttempt, ...]:
    """The attempts as they went. The last one ends the run, unless that waited on for a further attempt."""
    real = [RealAttempt(max(0, (each.end or end) - each.start), each.outcome, each.reason) for each in attempts]
    if real and run.phase is Phase.QUEUED:
        real.append(RealAttempt(0, None))
    elif real and run.phase in FINAL and not run.note.withdrawn:
        real[-1] = RealAttempt(real[-1].seconds, run.phase, "" if run.reason == Cause.EVICTED else run.reason)
    return tuple(real)


def _underway(attempt: Attempt, asked: Asked) -> Underway:
    """An attempt with the nodes of the pods that its record lists, less those that were replaced."""
    placement: dict[str, Counter[str]] = {}
    current = [pod for pod in attempt.pods if pod.phase in ("Running", "Succeeded")] or attempt.pods
    for pod in current:
        # The pods of a job from outside Git may have no label for their role, and presumed pods have no role.
        role = asked.pods[0].role if len(asked.pods) == 1 else pod.role
        placement.setdefault(role, Counter())[pod.node] += 1
    return Underway(attempt.start, attempt.queue, attempt.flavor, placement or None, attempt.opportunistic)


def _behind_starts(holds: Iterable[Hold], attempts: Sequence[Attempt]) -> Iterator[Hold]:
    """The holds, each a second later if an attempt had started in the second in which it came."""
    for hold in holds:
        if all(each.start != hold.since for each in attempts):
            yield hold
        elif hold.until is None or hold.until > hold.since + 1:
            yield Hold(hold.since + 1, hold.until)


def _merged(holds: Iterable[Hold]) -> tuple[tuple[int, int | None], ...]:
    """The holds in order, with those that overlap as one."""
    merged: list[tuple[int, int | None]] = []
    for hold in sorted(holds, key=lambda hold: hold.since):
        since, until = merged[-1] if merged else (0, -1)
        if until is None:
            break
        if hold.since > until:
            merged.append((hold.since, hold.until))
        else:
            merged[-1] = since, hold.until and max(until, hold.until)
    return tuple(merged)


def _span(attempt: Attempt, start: int, until: int | None) -> Span:
    end = min((time for time in (attempt.end, until) if time is not None), default=attempt.start)
    return Span(
        attempt.queue,
        attempt.start - start,
        max(end, attempt.start) - start,
        next(spans(attempt, end)).requests,
        evicted=attempt.reason == Cause.EVICTED and end == attempt.end,
        flavor=attempt.flavor,
        nodes=tuple(sorted({pod.node for pod in attempt.pods if pod.node})),
    )
