"""A flavor: one type of node, such as those with H100s, for which queues have quota of their own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from reconciler.model.pods import Toleration


@dataclass(frozen=True, slots=True)
class Flavor:
    """What a Flavor document says."""

    name: str
    file: str = ""
    """The file that declares it, at `line`."""
    line: Annotated[int, Field(exclude=True)] = field(default=1, compare=False)
    node_selector: Mapping[str, str] = field(default_factory=dict)
    """The labels of its nodes."""
    tolerations: tuple[Toleration, ...] = ()
    """What the pods that it binds are given, so that the taints of its nodes do not keep them out."""
    topology_levels: tuple[str, ...] = ()
    """The node labels that place its nodes in the network, the finest first."""
    levels_line: Annotated[int, Field(exclude=True)] = field(default=1, compare=False)
    prices: Mapping[str, float] = field(default_factory=dict)
    """What one unit of each resource costs for an hour."""

    def selects(self, labels: Mapping[str, str]) -> bool:
        """Whether a node with these labels is one of its nodes."""
        return self.node_selector.items() <= labels.items()
