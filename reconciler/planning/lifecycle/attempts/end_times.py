"""When an attempt stopped holding its resources.

The next pass may come hours later, so the cluster's own times are used wherever it tells them. Pods that are deleted
leave none. They are taken to have used their whole grace period, unless a pass has seen them stay for longer.
"""

from dataclasses import replace

from reconciler.model.objects import POD
from reconciler.model.pods import DEFAULT_GRACE
from reconciler.model.records import Attempt
from reconciler.model.snapshot import Workload
from reconciler.planning.lifecycle.attempts.outcomes import has_own_outcome


def ended_at(workload: Workload, attempt: Attempt, now: int) -> int:
    """When a workload that is over stopped holding its resources. If nothing tells, that is the present time."""
    pods = [pod.ended for pod in workload.pods if pod.ended]
    if any(pod.written_off and pod.ended for pod in workload.pods):
        # A stalled workload is stopped only after that, and its other pods have held their nodes until then.
        return min(now, max(workload.deleted or 0, *pods))
    if workload.ref.kind == POD and pods:
        # The time of a Pod's deletion is the end of its grace period, which it need not have used.
        return min(now, *pods)
    if has_own_outcome(workload) and workload.progress.ended is not None:
        return _end_of_work(workload, workload.progress.ended, now)
    told = _told_to_stop(workload, attempt)
    if told is None or attempt.overstayed:
        return now
    if workload.progress.freed and not workload.stamp.parts:
        return min(now, max(workload.progress.freed, *pods, attempt.start))
    timed = {pod.name for pod in workload.pods if pod.ended}
    untimed = any(pod.node and pod.name not in timed for pod in attempt.pods)
    return min(now, max([told + _grace(workload) if untimed else told, *pods]))


def while_stopping(attempt: Attempt, workload: Workload, now: int) -> tuple[Attempt, int | None]:
    """The attempt of a workload that is being stopped, with what `ended_at` has to know, and when to look again."""
    told, live = _told_to_stop(workload, attempt), [pod for pod in workload.pods if pod.live]
    if told is None or not live or attempt.overstayed:
        return attempt, None
    # A plain delete stops nothing while the finalizer is on, so it is this pass that stops the pods.
    if attempt.stopped is None and told < now and not workload.collecting and not any(pod.terminating for pod in live):
        attempt, told = replace(attempt, stopped=now), now
    if now > told + _grace(workload):
        return replace(attempt, overstayed=True), None
    return attempt, told + _grace(workload) + 1


def _end_of_work(workload: Workload, decided: int, now: int) -> int:
    """When the last pod ended of a workload whose own outcome was decided at that time."""
    cut_off_at = workload.halted.at if workload.halted and workload.halted.cut_off else None
    pods = (pod.ended for pod in workload.pods if pod.role not in workload.server_roles)
    later = (workload.progress.freed, workload.parts_ended, cut_off_at, *pods)
    return max([decided, *(min(time, now) for time in later if time)])


def _told_to_stop(workload: Workload, attempt: Attempt) -> int | None:
    """When the workload's pods were told to stop, or None if they were not or nothing tells."""
    return max(filter(None, (workload.deleted, workload.suspended_at, attempt.stopped)), default=None)


def _grace(workload: Workload) -> int:
    return workload.stamp.grace or DEFAULT_GRACE
