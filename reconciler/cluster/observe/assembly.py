"""Joins the roles of a job into one workload: which role decides its outcome, and which go on after that."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.model.phases import FINAL, Phase
from reconciler.model.snapshot import Workload


def with_parts(workload: Workload, parts: Sequence[Workload]) -> Workload:
    """Returns a job's first workload, which holds the pods of all, joined with the workloads that it owns.

    The job succeeds if the first workload does. Until then, a failure of any of them fails the job.
    """
    workload = replace(workload, deciding_role=_role(workload))
    deleted = [part for part in parts if part.deleted is not None and part.progress.phase is not Phase.SUCCEEDED]
    # A part that is deleted in the foreground reads as failed, which is not its own doing.
    failed = [
        part
        for part in parts
        if part.progress.phase is Phase.FAILED and (part.deleted is None or (part.progress.ended or 0) < part.deleted)
    ]
    progress = workload.progress
    # Workers often fail because their master has exited, and their controller may be the first to report.
    if failed and progress.phase not in FINAL and not workload.pods_have_succeeded:
        progress = failed[0].progress
    workloads = (workload, *parts)
    going = [each for each in workloads if progress.phase in FINAL and _goes_on(each)]
    missing = len(parts) < workload.stamp.parts
    return replace(
        workload,
        pod_sets=tuple(pod_set for each in workloads for pod_set in each.pod_sets),
        traits=tuple(traits for each in workloads for traits in each.traits),
        progress=progress,
        pods_left={role: left for each in workloads for role, left in each.pods_left.items()},
        run_once_roles=tuple(role for each in workloads for role in each.run_once_roles),
        pods_to_start=sum(each.pods_to_start for each in workloads if each.deleted is None),
        unfinished=tuple(each.ref for each in going),
        unfinished_servers=tuple(each.ref for each in going if _is_server(each)),
        working_roles=tuple(_role(each) for each in going if not _is_server(each)),
        failed_roles=tuple(_role(part) for part in failed if not (_is_server(part) or part.suspended)),
        parts_ended=max((part.progress.ended for part in parts if part.progress.ended), default=None),
        suspended_by_kueue=any(each.suspended_by_kueue for each in workloads),
        lacking=missing and workload.incomplete,
        broken=bool(deleted) or (missing and not workload.incomplete and _lost_a_running_part(workload, workloads)),
        trouble=next((each.trouble for each in workloads if each.trouble), ""),
    )


def with_leftover_pods(workload: Workload) -> Workload:
    """Returns a single workload with the roles that failed, or whose pods go on, after its outcome was decided."""
    if workload.progress.phase not in FINAL or not (workload.leaves_pods or workload.deciding_role):
        return workload
    # The only pods with no role are those of a Ray cluster from outside Git, which serve the job.
    others = [pod for pod in workload.pods if pod.role not in ("", *workload.server_roles) and not pod.interrupted]
    failed = {pod.role for pod in others if pod.phase == "Failed" and pod.role != workload.deciding_role}
    workload = replace(workload, failed_roles=tuple(sorted(failed)))
    if not workload.leaves_pods or not any(pod.live and not pod.interrupted for pod in workload.pods):
        return workload
    working = {pod.role for pod in others if pod.live}
    return replace(workload, unfinished=(workload.ref,), working_roles=tuple(sorted(working)))


def _role(workload: Workload) -> str:
    return workload.pod_sets[0].role if workload.pod_sets else ""


def _is_server(workload: Workload) -> bool:
    return _role(workload) in workload.server_roles


def _goes_on(workload: Workload) -> bool:
    return workload.progress.phase not in FINAL and not workload.suspended and not workload.collecting


def _lost_a_running_part(workload: Workload, workloads: Sequence[Workload]) -> bool:
    """True if a part that is gone is known not to have succeeded.

    A part that has succeeded can be deleted at any moment, and leaves no trace. So it takes a sign to the contrary to
    end the job: a pod that was deleted while it ran, or a role that never ends by itself.
    """
    gone = {*workload.stamp.placement, *(pod.role for pod in workload.pods)} - {_role(each) for each in workloads}
    cut_short = (pod.role for pod in workload.pods if pod.interrupted and pod.phase != "Succeeded")
    return not gone.isdisjoint((*workload.server_roles, *cut_short))
