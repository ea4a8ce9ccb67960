"""The results of one pass, kept for the next, so that a job about which nothing has changed costs almost nothing.

Each stage is given its own last result. It takes over an entry if that entry's inputs are the very same objects.
Tests make their passes both with these results and without them, and require the same plan.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from reconciler.model.times import Instant
from reconciler.planning.context import Context
from reconciler.planning.lifecycle.types import JobDecision, Observation
from reconciler.planning.policy import Policy
from reconciler.scheduling.ordering.within_queue import OrderCache

_SPARE_SHAPES = 128
"""How many shapes of jobs may be kept beyond twice the number that a pass needs."""


@dataclass(frozen=True, slots=True)
class Reuse:
    """What a pass leaves for the next. Drop it when the records are replaced by another process's."""

    policy: Policy
    now: Instant
    observed: Mapping[str, Observation] = field(default_factory=dict)
    decided: Mapping[str, JobDecision] = field(default_factory=dict)
    admitted: Mapping[str, JobDecision] = field(default_factory=dict)
    """These three are the results of `observe_jobs`, `decide_jobs` and `admit`."""
    taken: frozenset[str] = frozenset()
    """As in the last snapshot. A name that has been taken since may stand in a pending job's way."""
    orders: OrderCache = field(default_factory=OrderCache)
    shapes_needed: int | None = None
    """How many shapes of jobs were priced by the first pass, which had nothing to reuse."""

    def followed_by(
        self,
        context: Context,
        observed: Mapping[str, Observation],
        decided: Mapping[str, JobDecision],
        admitted: Mapping[str, JobDecision],
    ) -> "Reuse":
        """What the pass that was given these results leaves in its turn."""
        needed = _shapes(self.policy) if self.shapes_needed is None else self.shapes_needed
        return Reuse(self.policy, context.now, observed, decided, admitted, context.snapshot.taken, self.orders, needed)


def still_valid(last: Reuse | None, policy: Policy, now: int) -> Reuse:
    """The last results under the given policy, or no results if the policy is another or the clock has gone back."""
    if last is None or last.policy != policy or now < last.now:
        return Reuse(policy, now)
    # The shapes of jobs that are long gone cannot be told from the others, so all are dropped once there are too many.
    if _shapes(last.policy) > 2 * (last.shapes_needed or 0) + _SPARE_SHAPES:
        return Reuse(policy, now)
    # Equal queues can still differ in their line numbers, so only the caches come from the last policy.
    return replace(last, policy=replace(policy, costs=last.policy.costs, known_options=last.policy.known_options))


def _shapes(policy: Policy) -> int:
    return len(policy.known_options) + len(policy.costs.gangs)
