"""The pods that still run when a job's own outcome is decided.

After a success, workers may still be writing their shards and an evaluator its report, so they get time to finish.
Servers, which never end by themselves, get none. Nor does any role of a job that has failed.
"""

from reconciler.model.phases import Phase
from reconciler.model.plan import Halt, Stop
from reconciler.model.snapshot import Workload
from reconciler.model.stamps import Halted, Mark
from reconciler.model.times import MINUTE
from reconciler.planning.draft import Draft

TIME_TO_FINISH = 10 * MINUTE
LINGER = 60
"""How long pods may run on after they should have been told to stop, before their workload is deleted."""


def wind_down(draft: Draft, workload: Workload, mark: Mark) -> bool:
    """Take the next step towards freeing the job's room. Returns whether roles still have time to finish."""
    deadline = finishing_deadline(workload)
    if deadline is not None and not draft.is_due(deadline):
        if workload.unfinished_servers:
            draft.steps.append(Halt(workload, workload.unfinished_servers))
        return True
    if workload.unfinished and workload.halted is None:
        draft.steps.append(Halt(workload, workload.unfinished, Halted(draft.now, cut_off=workload.working_roles)))
    elif not draft.is_due((workload.halted.at if workload.halted else _decided(workload)) + LINGER):
        # Pods and their workload are watched apart, so pods that seem to outlive it may only be late to report.
        if workload.unfinished:
            draft.steps.append(Halt(workload, workload.unfinished))
    elif _ignores_its_end(workload):
        draft.steps.append(Stop(workload, mark))
    return False


def finishing_deadline(workload: Workload) -> int | None:
    """Until when the other roles of a job that has succeeded may work on. None if there are none to wait for."""
    if workload.progress.phase is not Phase.SUCCEEDED or not workload.working_roles or workload.halted:
        return None
    deadline, limit = _decided(workload) + TIME_TO_FINISH, workload.stamp.time_limit
    return deadline if limit is None else min(deadline, workload.created + limit)


def _decided(workload: Workload) -> int:
    return workload.progress.ended or workload.created


def _ignores_its_end(workload: Workload) -> bool:
    """Whether something goes on that a deletion would end. Pods that were told to stop have their grace period."""
    if workload.collecting or (workload.stamp.admitted and workload.suspended):
        return False
    running = (pod for pod in workload.pods if pod.live and not pod.interrupted)
    if workload.deleted is not None:
        return any(not pod.orphaned for pod in running)
    return bool(workload.unfinished) or any(running)
