"""The results of one pass, kept for the next, so that a job about which nothing has changed costs almost nothing.

Each stage is given its own last result. It takes over an entry if that entry's inputs are the very same objects.
Tests make their passes both with these results and without them, and require the same plan.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from reconciler.model.records import Records
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.types import JobDecision, Observation
from reconciler.planning.policy import Policy
from reconciler.planning.runtimes import Resolved
from reconciler.planning.schedules.expansion import Expansion
from reconciler.scheduling.ordering.within_queue import OrderCache

_SPARE_SHAPES = 128
"""How many shapes of jobs may be kept beyond twice the number that a pass needs."""


@dataclass(frozen=True, slots=True)
class Reuse:
    """What a pass leaves for the next. Drop it when the records are replaced by another process's."""

    policy: Policy
    context: Context | None = None
    """The inputs that the results were made from. Of the records, only the live ones are kept."""
    observed: Mapping[str, Observation] = field(default_factory=dict)
    decided: Mapping[str, JobDecision] = field(default_factory=dict)
    admitted: Mapping[str, JobDecision] = field(default_factory=dict)
    """These three are the results of `observe_jobs`, `decide_jobs` and `admit`."""
    orders: OrderCache = field(default_factory=OrderCache)
    shapes_needed: int = 0
    """How many shapes of jobs were priced by the first pass, which had nothing to reuse."""
    resolved: Resolved | None = None
    """The result of `resolve`, which holds under any policy."""
    expansion: Expansion | None = None
    """The result of `expand`."""

    def changed_jobs(self, context: Context) -> set[str]:
        """The jobs whose spec, live record or workload is another object now.

        So are those whose workload's name was taken, or whose pods have another verdict. A finished record changes
        only with its job's spec or workload, which saves looking it up.
        """
        if self.context is None:
            return set()
        specs, snapshot, records = self.context.specs, self.context.snapshot, self.context.records
        changed = _differing(specs.jobs, context.specs.jobs) | _differing(records.live, context.records.live)
        if taken := {name.rpartition(" ")[2] for name in context.snapshot.taken - snapshot.taken}:
            jobs = context.specs.jobs.values()
            changed |= {job.id for job in jobs for each in job.renderings if f"{job.namespace}/{each.name}" in taken}
        if snapshot.pod_verdicts != context.snapshot.pod_verdicts:
            changed |= _with_another_verdict(self.context, context)
        return changed | _differing(snapshot.workloads, context.snapshot.workloads)

    def followed_by(
        self,
        context: Context,
        observed: Mapping[str, Observation],
        decided: Mapping[str, JobDecision],
        admitted: Mapping[str, JobDecision],
        resolved: Resolved,
        expansion: Expansion,
    ) -> "Reuse":
        """What the pass that was given these results leaves in its turn."""
        needed = self.shapes_needed if self.context else _shapes(self.policy)
        inputs = context._replace(records=Records(context.records.live))
        return Reuse(self.policy, inputs, observed, decided, admitted, self.orders, needed, resolved, expansion)


def still_valid(last: Reuse | None, policy: Policy, now: int) -> Reuse:
    """The last results under the given policy, or no results if the policy is another or the clock has gone back."""
    if last is None or last.context is None or last.policy != policy or now < last.context.now:
        return Reuse(policy)
    # The shapes of jobs that are long gone cannot be told from the others, so all are dropped once there are too many.
    if _shapes(last.policy) > 2 * last.shapes_needed + _SPARE_SHAPES:
        return Reuse(policy)
    # Equal queues can still differ in their line numbers, so only the caches come from the last policy.
    return replace(last, policy=replace(policy, costs=last.policy.costs, known_options=last.policy.known_options))


def _with_another_verdict(before: Context, after: Context) -> set[str]:
    """The declared jobs whose pods are now known, or presumed, to fare otherwise."""
    differs: dict[tuple[str, str], bool] = {}
    changed = set()
    for job in after.specs.jobs.values():
        for rendered in job.renderings:
            key = rendered.queue, rendered.pod_key
            if key not in differs:
                asked = after.policy.queues[rendered.queue].cluster, job.namespace, rendered
                differs[key] = before.policy.verdicts.of(*asked) != after.policy.verdicts.of(*asked)
            if differs[key]:
                changed.add(job.id)
    return changed


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> set[str]:
    """The keys under which two frozen maps do not hold the very same object."""
    if old is new:
        return set()
    return {key for key, value in new.items() if old.get(key) is not value} | (old.keys() - new.keys())


def _shapes(policy: Policy) -> int:
    return len(policy.known_options) + len(policy.costs.gangs)
