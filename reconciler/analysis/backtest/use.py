"""What each queue used in a replay, and what that costs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from reconciler.model.money import Cost, PriceList, cost_of
from reconciler.model.quantities import Resources, add_into, is_accelerator
from reconciler.model.snapshot import Node
from reconciler.model.views import History, Span
from reconciler.planning.policy import Policy
from reconciler.planning.prices import has_prices, prices_in_force


class Use(NamedTuple):
    """What the attempts in one queue and flavor that hold the same kinds of resource have used."""

    queue: str
    flavor: str
    used: Resources
    """In thousandths times seconds."""
    cost: Cost | None
    """None if the policy has no prices at all."""


def uses_in(history: History, policy: Policy, nodes: Sequence[Node]) -> Iterator[Use]:
    """The use from the start of the replay on, at the policy's prices."""
    labels = {node.name: node.labels for node in nodes}

    @cache
    def flavor_of_node(name: str) -> str:
        return next((key for key, each in policy.flavors.items() if each.selects(labels.get(name, {}))), "")

    def flavor_of(span: Span) -> str:
        """As in the accounts, an attempt with accelerators that was started in no flavor has that of its nodes."""
        if span.flavor or not (policy.flavors and span.nodes and any(map(is_accelerator, span.requests))):
            return span.flavor
        return flavor_of_node(span.nodes[0])

    sums = defaultdict[tuple[str, str, tuple[str, ...]], dict[str, int]](dict)
    for job in history.jobs:
        for span in job.attempts:
            if span.end > max(0, span.start):
                key = span.queue, flavor_of(span), tuple(span.requests)
                add_into(sums[key], span.requests, span.end - max(0, span.start))
    is_priced = has_prices(policy)
    for (queue, flavor, _), used in sums.items():
        used.pop("pods", None)
        cluster = policy.queues[queue].cluster if queue in policy.queues else ""
        prices = prices_in_force(policy, cluster, flavor, used) or PriceList()
        yield Use(queue, flavor, used, cost_of(used, prices.of(flavor)) if is_priced else None)
