"""Quota: the tree of queues, what each queue uses, and whether its `min` and `max` let a job start.

A queue's usage includes that of the queues below it. Each queue has one account for all its jobs, and one for those of
each flavor, so a job with a flavor counts in two accounts of every queue above it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

from reconciler.model.phases import Reason
from reconciler.model.quantities import Resources, add_into, describe, format_quantity, is_accelerator
from reconciler.model.queues import Budget, FlavorQuota, Queue
from reconciler.model.resource_quotas import ResourceQuota
from reconciler.scheduling.resource_quotas import LimitUsage, limits_of
from reconciler.scheduling.types import Allocation, Option, PendingJob, Refusal, Wait

_NOTHING: Resources = {}


class Charged(Protocol):
    """A job as quota sees it. An `Option`, an `Allocation` and a plan's row all have these members."""

    @property
    def queue(self) -> str: ...
    @property
    def flavor(self) -> str: ...
    @property
    def requests(self) -> Resources: ...


@dataclass(frozen=True, slots=True, eq=False)
class Account:
    """The limits of one queue for its jobs of one flavor, or for all its jobs if `flavor` is empty.

    A tree has one object for each account, so accounts are compared by identity.
    """

    queue: str
    flavor: str
    min: Resources
    max: Resources
    budget: Budget | None

    def __str__(self) -> str:
        return f"flavor {self.flavor} of queue {self.queue}" if self.flavor else f"queue {self.queue}"


class Minimum(NamedTuple):
    """One amount that an account is guaranteed."""

    account: Account
    resource: str
    amount: int


class QuotaTree:
    """The queues by name, the way from each to the root of its tree, and the limits that their namespaces set."""

    def __init__(self, queues: Mapping[str, Queue], resource_quotas: Iterable[ResourceQuota] = ()) -> None:
        self.queues, self.limits = queues, limits_of(resource_quotas)
        self.unexplained = {key: limit.unexplained for key, limit in self.limits.items() if limit.unexplained}
        stated = [each for queue in queues.values() for each in queue.flavors]
        self.flavors = frozenset(each.name for each in stated)
        """The names of the flavors that some queue lists."""
        self.has_budgets = any(queue.budget for queue in queues.values()) or any(each.budget for each in stated)
        self.chain: Callable[[str], tuple[Queue, ...]] = cache(self._chain)
        self.account: Callable[[str, str], Account] = cache(self._account)
        self.accounts: Callable[[str, str], tuple[Account, ...]] = cache(self._accounts)
        self.below_common_ancestor: Callable[[str, str], list[Queue]] = cache(self._below_common_ancestor)
        self._minimums: Callable[[str, str], tuple[list[Minimum], list[Minimum]]] = cache(self._find_minimums)

    def flavors_of(self, name: str) -> tuple[str, ...]:
        """The flavors that a queue's jobs may use, best first: its own, or else those of its nearest ancestor."""
        return next((tuple(each.name for each in queue.flavors) for queue in self.chain(name) if queue.flavors), ())

    def deciding_min(self, queue: str, job: Charged) -> list[Minimum]:
        """The amounts that decide whether a job is guaranteed in a queue. If there are none, it is not.

        Those are the accelerators that the job asks for, or else the other resources that it asks for.
        """
        requests, (accelerators, others) = job.requests, self._minimums(queue, job.flavor)
        asked = [each for each in accelerators if requests.get(each.resource)]
        return asked or [each for each in others if requests.get(each.resource)]

    def _account(self, name: str, flavor: str) -> Account:
        """The account of a queue for one flavor, or for all. It has no limits where none are stated."""
        queue = self.queues.get(name) or Queue(name, "")
        if not flavor:
            return Account(name, "", queue.min, queue.max, queue.budget)
        stated = next((each for each in queue.flavors if each.name == flavor), FlavorQuota(flavor))
        return Account(name, flavor, stated.min, stated.max, stated.budget)

    def _accounts(self, name: str, flavor: str) -> tuple[Account, ...]:
        """Every account in which a job of this queue and flavor counts: the nearest first, and the flavor's first."""
        flavors = (flavor, "") if flavor else ("",)
        return tuple(self.account(queue.name, each) for queue in self.chain(name) for each in flavors)

    def _find_minimums(self, name: str, flavor: str) -> tuple[list[Minimum], list[Minimum]]:
        """What a queue guarantees to a job of this flavor: the amounts of accelerators, and the others.

        An accelerator that only other flavors have a `min` of has one of zero here. Otherwise a `min` of CPUs would
        protect its borrowing.
        """
        own, plain = self.account(name, flavor), self.account(name, "")
        found = [Minimum(each, *amount) for each in dict.fromkeys((own, plain)) for amount in each.min.items()]
        elsewhere = {resource for each in self.queues[name].flavors for resource in each.min}
        lacking = sorted(filter(is_accelerator, elsewhere - own.min.keys() - plain.min.keys()))
        accelerators = [each for each in found if is_accelerator(each.resource)]
        others = [each for each in found if not is_accelerator(each.resource)]
        return [*accelerators, *(Minimum(own, resource, 0) for resource in lacking)], others

    def _chain(self, name: str) -> tuple[Queue, ...]:
        """The queue and its ancestors, nearest first. It is empty for a queue that is not known."""
        chain: dict[str, Queue] = {}
        queue = self.queues.get(name)
        while queue and queue.name not in chain:
            chain[queue.name] = queue
            queue = self.queues.get(queue.parent or "")
        return tuple(chain.values())

    def _below_common_ancestor(self, name: str, other: str) -> list[Queue]:
        """The queues in the first queue's chain that are not in the other's."""
        common = {queue.name for queue in self.chain(other)}
        return [queue for queue in self.chain(name) if queue.name not in common]


def excess(limits: Resources, used: Resources, requests: Resources) -> str | None:
    """The first resource that the requests would take over its limit, or None."""
    for resource, limit in limits.items():
        amount = requests.get(resource)
        if amount and used.get(resource, 0) + amount > limit:
            return resource
    return None


class QuotaUsage:
    """The sum of some jobs' requests, for each account."""

    def __init__(self, tree: QuotaTree) -> None:
        self.tree = tree
        self._used: dict[Account, dict[str, int]] = {}
        self.namespaces = LimitUsage(tree.limits)
        """What the jobs that were counted with `hold` take of their namespaces' ResourceQuotas."""

    def copy(self) -> "QuotaUsage":
        copy = QuotaUsage(self.tree)
        copy._used = {account: dict(used) for account, used in self._used.items()}
        copy.namespaces = self.namespaces.copy()
        return copy

    def of(self, queue: str, flavor: str = "") -> Resources:
        """What the queue and those below it use, of one flavor or in all."""
        return self._used.get(self.tree.account(queue, flavor), _NOTHING)

    def add(self, job: Charged, sign: int = 1) -> None:
        """Count the job in its queue and its ancestors. A sign of -1 undoes that."""
        if isinstance(job, Allocation) and job.elsewhere:
            for part in job.by_flavor():
                self.add(part, sign)
            return
        requests = job.requests
        for account in self.tree.accounts(job.queue, job.flavor):
            add_into(self._used.setdefault(account, {}), requests, sign)

    def hold(self, allocation: Allocation, sign: int = 1) -> None:
        """Count a job in its queues and in its namespace. A sign of -1 undoes that."""
        self.add(allocation, sign)
        if allocation.namespace_use.pods:
            self.namespaces.add(allocation.namespace_use.pods, sign)

    def over_max(self, job: Charged, among: Iterable[Account] | None = None) -> Account | None:
        """The first of the job's accounts, or of the given ones, that a further job would take over its `max`."""
        for account in self.tree.accounts(job.queue, job.flavor) if among is None else among:
            if account.max and excess(account.max, self._used.get(account, _NOTHING), job.requests):
                return account
        return None

    def over_min(self, minimums: Iterable[Minimum], more: Resources) -> Minimum | None:
        """The first of the amounts that the usage would be over with so much more."""
        for each in minimums:
            if self._used.get(each.account, _NOTHING).get(each.resource, 0) + more.get(each.resource, 0) > each.amount:
                return each
        return None

    def guarantor(self, among: Iterable[Queue], job: Charged, *, counted: bool = False) -> Queue | None:
        """The first of the queues in which a job is guaranteed. `counted` says that the usage includes the job."""
        if isinstance(job, Allocation) and job.elsewhere:
            parts = job.by_flavor()
            return next((q for q in among if all(self.guarantor([q], part, counted=counted) for part in parts)), None)
        for queue in among:
            if queue.min or queue.flavors:
                least = self.tree.deciding_min(queue.name, job)
                if least and not self.over_min(least, _NOTHING if counted else job.requests):
                    return queue
        return None

    def guaranteed(self, job: Charged) -> Queue | None:
        """The nearest queue, from the job's own up, in which a further job would be guaranteed. None if it borrows."""
        return self.guarantor(self.tree.chain(job.queue), job)

    def why_not_guaranteed(self, job: Charged) -> str:
        """The numbers of each `min` that a job would go over. The usage must not include the job itself."""
        chain, name = self.tree.chain(job.queue), job.queue
        overruns = (self.over_min(self.tree.deciding_min(queue.name, job), job.requests) for queue in chain)
        numbers = [self._numbers(each.account, each.resource, "min", job) for each in overruns if each]
        queues = f"neither queue {name} nor one above it has a" if len(chain) > 1 else f"queue {name} has no"
        where = f" in flavor {job.flavor}" if job.flavor else ""
        return "; ".join(numbers) or f"{queues} min of anything that it asks for{where}"

    def why_over_max(self, account: Account, job: Charged) -> str:
        """The numbers of the first amount of the account's `max` that the job would go over, or nothing."""
        resource = excess(account.max, self._used.get(account, _NOTHING), job.requests)
        return self._numbers(account, resource, "max", job) if resource else ""

    def _numbers(self, account: Account, resource: str, bound: str, job: Charged) -> str:
        if bound == "min" and resource not in account.min:
            return f"{account} has no min of {resource}" + ("" if account.flavor else " for a job with no flavor")
        amounts = self._used.get(account, _NOTHING), account.min if bound == "min" else account.max
        used, limit = (format_quantity(resource, each.get(resource, 0)) for each in amounts)
        needs = describe(resource, job.requests[resource])
        return f"it needs {needs}, and {account} uses {used} of its {bound} {limit}"


class Quota(NamedTuple):
    """The usage of all queues, counted in the two ways that decide whether a job may start."""

    usage: QuotaUsage
    """Counts every job that still has pods. Each `max` is checked against this."""
    usage_after_preemption: QuotaUsage
    """Leaves out terminating jobs, and counts the jobs nominated in their place. Guarantees and shares go by this.

    It also leaves out the jobs that a reservation guarantees, and opportunistic attempts, which nothing does.
    """

    def copy(self) -> "Quota":
        return Quota(self.usage.copy(), self.usage_after_preemption.copy())

    def add(self, allocation: Allocation, sign: int = 1) -> None:
        """Count a job that has pods. A sign of -1 undoes that."""
        self.usage.hold(allocation, sign)
        if not (allocation.terminating or allocation.reservation or allocation.opportunistic or allocation.uses_no_min):
            self.usage_after_preemption.add(allocation, sign)

    def refusal(self, job: PendingJob, option: Option) -> Refusal | None:
        """Why quota does not let the job start in this queue, or None if it does.

        Every job must stay within each `max` above it, and within its namespace's ResourceQuotas. A job that cannot be
        preempted must also be guaranteed.
        """
        if full := self.usage.over_max(option):
            return lambda: Wait(Reason.QUOTA_EXCEEDED, self.usage.why_over_max(full, option))
        use = option.gang.namespace_use.pods
        if use and (keys := self.usage.namespaces.exceeded(use)):
            return lambda: self.usage.namespaces.wait(keys[0], use)
        if job.preemptible or self.usage_after_preemption.guaranteed(option):
            return None
        return lambda: Wait(
            Reason.QUOTA_EXCEEDED,
            "it is not preemptible, so it starts only within a guarantee: "
            + self.usage_after_preemption.why_not_guaranteed(option),
        )
