"""Attempts that are ended by the clock: a time limit, pods that do not start, and pods that find no node."""

from collections.abc import Callable
from itertools import takewhile

from reconciler.model.phases import Cause, Phase
from reconciler.model.records import Attempt, Record
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Mark
from reconciler.model.times import HOUR, MINUTE, format_duration
from reconciler.model.words import with_detail
from reconciler.planning.draft import Draft
from reconciler.planning.recording import trouble

UNSCHEDULABLE_FOR = MINUTE
START_TIMEOUTS = 3
_FIRST_BACKOFF, _LAST_BACKOFF = MINUTE, 32 * MINUTE
_STALLS = (Cause.START_TIMEOUT, Cause.UNSCHEDULABLE, Cause.INCOMPLETE)
_FREE_DISRUPTIONS = 2


def overdue(draft: Draft, record: Record, workload: Workload) -> Mark | None:
    stamp = draft.stamp(workload)
    if stamp.time_limit is not None and draft.is_due(workload.created + stamp.time_limit):
        return Mark(Phase.FAILED, Cause.TIME_LIMIT, f"it reached its time limit of {format_duration(stamp.time_limit)}")
    timeout = draft.queue_of(workload).start_timeout
    starting = record.phase is Phase.STARTING
    preparing = starting and _is_preparing(draft, workload, timeout)
    at_work = preparing or (not starting and any(pod.phase == "Running" or pod.initializing for pod in workload.pods))
    # A job that is at work on all of its nodes is not given up because one more pod has to wait.
    stalled = workload.lost_node or not at_work
    # Where nodes are made on demand, a pod with no node is what asks for one.
    if stalled and workload.cluster not in draft.costs.autoscaled:
        since = min((pod.unschedulable for pod in workload.pods if pod.unschedulable is not None), default=None)
        if since is not None and draft.is_due(since + UNSCHEDULABLE_FOR):
            return Mark(Phase.QUEUED, Cause.UNSCHEDULABLE, "a pod found no place on the nodes chosen for it")
    if starting and not preparing and draft.is_due(workload.created + timeout):
        last = _in_a_row(record, lambda attempt: attempt.reason == Cause.START_TIMEOUT) + 1 >= START_TIMEOUTS
        message = with_detail(f"its pods did not all start in {format_duration(timeout)}", trouble(workload))
        return Mark(Phase.FAILED if last else Phase.QUEUED, Cause.START_TIMEOUT, message)
    return None


def _is_preparing(draft: Draft, workload: Workload, timeout: int) -> bool:
    """Whether nothing but the work of init containers keeps the job from running.

    Workers that wait in an init container for a master that cannot start do no work, so as many pods as the job needs
    have to be under way, with one of each role. After an init container has succeeded, its pod has the whole timeout
    again for what comes next.
    """
    pods = [pod for pod in workload.pods if pod.phase != "Failed"]
    preparing = [
        pod for pod in pods if pod.initializing or (pod.initialized and not draft.is_due(pod.initialized + timeout))
    ]
    if not preparing or workload.lacking:
        return False
    names = {pod.name for pod in preparing}
    under_way = [pod for pod in pods if pod.name in names or (pod.phase != "Pending" and not pod.reason)]
    needed = workload.stamp.min_available or workload.pods_to_start
    if not needed:
        # Its pods come in stages, so only those that exist can be judged.
        return len(under_way) == len(pods) and not workload.trouble
    roles = {workload.deciding_role, *(pod.role for pod in pods)} - {""}
    return len(under_way) >= needed and roles <= {pod.role for pod in under_way}


def backoff_ends(record: Record) -> int | None:
    """When a job that could not start, or keeps losing its pods, may try again."""
    if not record.attempts:
        return None
    stalls = _in_a_row(record, lambda attempt: attempt.reason in _STALLS)
    count = stalls or _in_a_row(record, _is_cut_short) - _FREE_DISRUPTIONS
    return (record.attempts[-1].end or 0) + min(_FIRST_BACKOFF << (count - 1), _LAST_BACKOFF) if count > 0 else None


def was_misplaced(record: Record) -> bool:
    """Whether the nodes chosen for this run keep failing it. Once may be a race for the room.

    Then it has a rule that placement does not see, such as anti-affinity or a volume's zone, and the same choice would
    fail for ever.
    """
    return sum(each.run == record.run and each.reason == Cause.UNSCHEDULABLE for each in record.attempts) >= 2


def _is_cut_short(attempt: Attempt) -> bool:
    """A job may itself drive its node into evicting it. One that ran for long first is more likely unlucky."""
    return attempt.reason == Cause.DISRUPTED and (attempt.end or 0) - attempt.start < HOUR


def _in_a_row(record: Record, counts: Callable[[Attempt], bool]) -> int:
    ended = [attempt for attempt in record.attempts if attempt.run == record.run and attempt.end is not None]
    return sum(1 for _ in takewhile(counts, reversed(ended)))
