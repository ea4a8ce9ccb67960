"""Pods that start together, where they sit, and why they do not."""

from typing import NamedTuple

from reconciler.model.phases import Reason
from reconciler.model.pods import Amounts, Demand, NodeRules, whole_cost
from reconciler.model.quantities import Resources


class Gang:
    """Pods that start together or not at all. Compared by identity: share one between equal jobs to save work."""

    __slots__ = ("demands", "requests", "topology")

    def __init__(self, demands: tuple[Demand, ...], topology: str | None = None) -> None:
        self.demands, self.topology = demands, topology
        self.requests: Resources = whole_cost(demands)


class NodeAssignment(NamedTuple):
    """Equal pods on one node."""

    node: str
    cost: Amounts
    pods: int
    role: str = ""
    rules: NodeRules | None = None
    """Where else the pods could have gone, if that is known."""


class Wait(NamedTuple):
    reason: Reason
    message: str
    behind: str = ""
    """The job whose turn or reservation holds it back."""
