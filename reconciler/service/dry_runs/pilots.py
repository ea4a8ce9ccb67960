"""Where no dry run tells what pods become, one job of a queue starts ahead, and its pods tell the others their cost.

That is needed only if the cluster has a webhook or a policy that mutates pods, and the queue has a `max` to keep.
"""

from collections.abc import Iterable, Mapping

from reconciler.cluster.execute.pod_probe import Outcome
from reconciler.model.containment import contain
from reconciler.model.mutations import PodMutation, PodVerdict, amounts_beyond
from reconciler.model.plan import Start
from reconciler.model.pods import amounts
from reconciler.model.quantities import larger
from reconciler.model.snapshot import Workload
from reconciler.planning.decide import Decision
from reconciler.planning.lifecycle.attempts.outcomes import is_over
from reconciler.service.dry_runs.answers import Known
from reconciler.service.dry_runs.subjects import Key


def follow_pilots(known: Mapping[Key, Known], decision: Decision) -> None:
    """Takes in the cost of each pilot that has pods by now, and gives up each that is gone without any."""
    for each in known.values():
        if not (each.verdict and each.verdict.pilot and each.verdict.awaited):
            continue
        pilot = each.verdict.pilot
        workload = decision.context.snapshot.workloads.get(pilot)
        if workload and _has_its_pods(workload):
            try:
                each.verdict = PodVerdict(_measured(workload, decision), pilot=pilot)
            except Exception as error:
                # Another job then goes ahead in its place.
                contain(error, pilot)
                each.verdict = None
        elif workload is None or is_over(workload) or workload.mark:
            each.verdict = None


def choose_pilots(
    known: Mapping[Key, Known], starts: Iterable[tuple[Key, Start]], decision: Decision
) -> dict[Key, str]:
    """Makes a pilot of the first of these starts in each queue whose cost is not known.

    Returns the other shapes that have to wait for a pilot, with the reason.
    """
    pilots = {each.verdict.pilot for each in known.values() if each.verdict and each.verdict.awaited} - {""}
    rows, tree = decision.plan.jobs, decision.context.policy.tree

    def limiting(queue: str) -> str | None:
        """The highest queue with a `max` that this one counts against."""
        chain = tree.chain(queue) if queue in decision.context.policy.queues else ()
        return next((each.name for each in reversed(chain) if each.max or any(f.max for f in each.flavors)), None)

    ahead = {limiting(rows[pilot].queue): pilot for pilot in pilots if pilot in rows}
    held = {}
    for key, start in starts:
        each, limit = known.get(key), limiting(start.stamp.queue)
        if each is None or each.verdict or each.outcome is Outcome.NO_RIGHT or limit is None:
            continue
        pilot = ahead.setdefault(limit, start.stamp.id)
        why = f"no dry run tells what its pods will request ({each.why_untold}), so it waits until {pilot} has pods"
        if pilot == start.stamp.id:
            each.verdict = PodVerdict(awaited=why, pilot=pilot)
        else:
            held[key] = why
    return held


def _has_its_pods(workload: Workload) -> bool:
    """Whether there is a pod of each role, or of the first where the roles come in stages."""
    roles = {pod.role for pod in workload.pods}
    is_staged = not workload.pods_to_start or "" in roles
    return bool(roles) and (is_staged or all(each.role in roles for each in workload.pod_sets))


def _measured(workload: Workload, decision: Decision) -> tuple[PodMutation, ...]:
    """What a workload's pods request beyond the prediction. A role with no pod yet is given the most of the others."""
    workload = decision.context.policy.costs.running(workload)
    demands = decision.context.policy.costs.demands_in(workload.cluster, workload.ref.namespace, workload.pod_sets)
    # The pods of a workload from outside Git may not say which role is theirs.
    costs = {pod.role or (demands[0].role if len(demands) == 1 else ""): pod.cost for pod in workload.pods}
    beyond = {each.role: amounts_beyond(each.cost, costs[each.role]) for each in demands if each.role in costs}
    most: dict[str, int] = {}
    for each in beyond.values():
        most = larger(most, dict(each))
    mutations = (PodMutation(each.role, beyond.get(each.role, amounts(most))) for each in demands if not each.pooled)
    return tuple(each for each in mutations if each.requests)
