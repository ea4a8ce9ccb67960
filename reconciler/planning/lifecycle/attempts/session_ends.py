"""How the attempt of a session ends, where that differs from any other job's."""

from dataclasses import replace

from reconciler.model.diagnostics import with_detail
from reconciler.model.phases import Cause, Phase
from reconciler.model.records import PodRecord, Record
from reconciler.model.sessions import NO_IMAGE
from reconciler.model.snapshot import Pod, Workload
from reconciler.model.stamps import Mark
from reconciler.model.times import format_duration

_CANNOT_START = (*NO_IMAGE, "ErrImagePull", "CreateContainerConfigError", "CreateContainerError")


def as_session(mark: Mark, workload: Workload) -> Mark:
    """The mark for a session that ends in the way of the given one. A mark that this has returned stays as it is.

    To be left, or to reach the time limit, is what a session is meant to do. And once its pod has run it is never
    queued again, since nobody would be attached to a further attempt.
    """
    if mark.phase is Phase.QUEUED:
        has_run = any(pod.phase in ("Running", "Succeeded") for pod in (*workload.pods, *workload.past_pods))
        return mark if mark.unstarted and not has_run else replace(mark, phase=Phase.TERMINATED)
    if mark.reason == Cause.DELETED or (mark.phase is Phase.SUCCEEDED and not mark.reason):
        return Mark(Phase.SUCCEEDED, Cause.SESSION_ENDED, "it was ended")
    if mark.phase is not Phase.FAILED:
        return mark
    if mark.reason == Cause.TIME_LIMIT or workload.progress.word == "DeadlineExceeded":
        limit = f" of {format_duration(workload.stamp.time_limit)}" if workload.stamp.time_limit else ""
        return Mark(Phase.SUCCEEDED, Cause.SESSION_ENDED, f"it reached its time limit{limit}")
    if mark.reason in (Cause.DISRUPTED, Cause.POD_DELETED):
        return replace(mark, phase=Phase.TERMINATED)
    if mark.reason == "Error":
        # Its user can end the container in any way, so the exit code says nothing of a program or of the node.
        return Mark(Phase.TERMINATED, Cause.SESSION_ENDED, mark.message.replace(" failed", " ended", 1))
    return mark


def unless_it_could_not_start(mark: Mark, before: Record | None, workload: Workload) -> Mark:
    """The mark, or a failure for a session that was ended while its container could not start.

    A pod that is deleted soon stops telling why it waited, so this also asks the record from `before` this pass.
    """
    if (mark.phase, mark.reason) != (Phase.SUCCEEDED, Cause.SESSION_ENDED):
        return mark
    pods: tuple[Pod | PodRecord, ...] = (*workload.pods, *workload.past_pods)
    if before and before.attempts and before.attempts[-1].uid == workload.ref.uid:
        if before.phase is Phase.STOPPING and before.reason in _CANNOT_START:
            return Mark(Phase.FAILED, before.reason, before.message)
        pods += before.attempts[-1].pods
    stuck = next((pod for pod in pods if pod.reason in _CANNOT_START), None)
    if stuck is None or any(pod.phase in ("Running", "Succeeded") for pod in pods):
        return mark
    return Mark(Phase.FAILED, stuck.reason, with_detail(f"pod {stuck.name} could not start", stuck.detail))
