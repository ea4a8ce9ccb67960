"""The tree of queues, and what each of them uses. A queue's use includes that of the queues below it."""

from collections.abc import Iterable, Mapping

from reconciler.model.phases import Reason
from reconciler.model.quantities import Resources, add_into, describe, format_quantity, is_accelerator
from reconciler.model.queues import Queue
from reconciler.scheduling.types import Wait

_NOTHING: Resources = {}


class QuotaTree:
    def __init__(self, queues: Mapping[str, Queue]) -> None:
        self.queues = queues
        self.has_budgets = any(queue.budget for queue in queues.values())
        self._chains: dict[str, tuple[Queue, ...]] = {}

    def chain(self, name: str) -> tuple[Queue, ...]:
        """The queue and its ancestors, nearest first. Empty for a queue that nobody remembers."""
        if name not in self._chains:
            chain: dict[str, Queue] = {}
            queue = self.queues.get(name)
            while queue and queue.name not in chain:
                chain[queue.name] = queue
                queue = self.queues.get(queue.parent or "")
            self._chains[name] = tuple(chain.values())
        return self._chains[name]

    def below_common_ancestor(self, name: str, other: str) -> list[Queue]:
        """The queues of the first one's chain that the other's does not share."""
        shared = {queue.name for queue in self.chain(other)}
        return [queue for queue in self.chain(name) if queue.name not in shared]


def excess(limits: Resources, used: Resources, requests: Resources) -> str | None:
    """The first resource that the requests would take over its limit."""
    for resource, limit in limits.items():
        if (amount := requests.get(resource)) and used.get(resource, 0) + amount > limit:
            return resource
    return None


def deciding_min(queue: Queue, requests: Resources) -> Resources:
    """The amounts in a queue's `min` that decide whether a job is guaranteed there. With none, it is not.

    Those are the accelerators that the job asks for, or else the other resources that it asks for.
    """
    asked = {resource: amount for resource, amount in queue.min.items() if requests.get(resource)}
    return {resource: amount for resource, amount in asked.items() if is_accelerator(resource)} or asked


class QuotaUsage:
    def __init__(self, tree: QuotaTree) -> None:
        self.tree = tree
        self._used: dict[str, dict[str, int]] = {}

    def copy(self) -> "QuotaUsage":
        copy = QuotaUsage(self.tree)
        copy._used = {name: dict(used) for name, used in self._used.items()}
        return copy

    def of(self, queue: str) -> Resources:
        return self._used.get(queue, _NOTHING)

    def add(self, queue: str, requests: Resources, sign: int = 1) -> None:
        for link in self.tree.chain(queue):
            add_into(self._used.setdefault(link.name, {}), requests, sign)

    def over_max(self, queue: str, requests: Resources) -> Queue | None:
        for link in self.tree.chain(queue):
            if link.max and excess(link.max, self.of(link.name), requests):
                return link
        return None

    def guarantor(self, among: Iterable[Queue], requests: Resources, *, counted: bool = False) -> Queue | None:
        """The first of the queues in which a job is guaranteed. `counted`: its requests are part of the use already."""
        for queue in among:
            if queue.min and (least := deciding_min(queue, requests)):
                used, more = self.of(queue.name), _NOTHING if counted else requests
                if all(used.get(name, 0) + more.get(name, 0) <= amount for name, amount in least.items()):
                    return queue
        return None

    def guaranteed(self, queue: str, requests: Resources) -> Queue | None:
        return self.guarantor(self.tree.chain(queue), requests)

    def explain_max(self, queue: Queue, requests: Resources) -> Wait:
        resource = excess(queue.max, self.of(queue.name), requests) or ""
        return Wait(Reason.QUOTA_EXCEEDED, self._numbers(queue, "max", queue.max, resource, requests))

    def explain_min(self, name: str, requests: Resources) -> Wait:
        why = self.why_not_guaranteed(name, requests)
        return Wait(Reason.QUOTA_EXCEEDED, f"it is not preemptible, so it starts only within a guarantee: {why}")

    def why_not_guaranteed(self, name: str, requests: Resources) -> str:
        """The numbers of each `min` that a job would go over. The use must not include the job itself."""
        chain, parts = self.tree.chain(name), []
        for queue in chain:
            if resource := excess(deciding_min(queue, requests), self.of(queue.name), requests):
                parts.append(self._numbers(queue, "min", queue.min, resource, requests))
        if parts:
            return "; ".join(parts)
        queues = f"neither queue {name} nor one above it has a" if len(chain) > 1 else f"queue {name} has no"
        return f"{queues} min of anything that it asks for"

    def _numbers(self, queue: Queue, bound: str, limits: Resources, resource: str, requests: Resources) -> str:
        used, limit = (format_quantity(resource, each.get(resource, 0)) for each in (self.of(queue.name), limits))
        needs = describe(resource, requests.get(resource, 0))
        return f"it needs {needs}, and queue {queue.name} uses {used} of its {bound} {limit}"
