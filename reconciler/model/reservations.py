"""A reservation: nodes or resources that are set aside for a time, for maintenance or for some queues.

It is not the backfill reservation that the scheduler makes for a blocked job. Where both occur, this one goes by its
`Window`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from pydantic import Field

from reconciler.model.objects import PREFIX
from reconciler.model.pods import Amounts
from reconciler.model.quantities import Resources
from reconciler.model.times import Instant, format_instant

DRAIN_ANNOTATION = PREFIX + "drain"
"""Marks a Reservation as one that `drain` wrote, with the value `true`."""
FOREVER = 2**60
"""The end of a window that has none. It is later than any time that the scheduler thinks of."""


@dataclass(frozen=True, slots=True)
class Reservation:
    """What a Reservation document says. It has exactly one of `node_selector`, `nodes` and `resources`."""

    name: str
    start: Instant
    end: Instant | None = None
    """None if it lasts until it is removed."""
    file: str = ""
    """The file that declares it, at `line`."""
    line: Annotated[int, Field(exclude=True)] = field(default=1, compare=False)
    node_selector: Mapping[str, str] = field(default_factory=dict)
    nodes: tuple[str, ...] = ()
    """The names of nodes, as their own cluster has them."""
    resources: Resources = field(default_factory=dict)
    flavor: str = ""
    """The flavor of the nodes that the resources have to be on, if any."""
    queues: tuple[str, ...] = ()
    """The queues that may use it, with those below them. With none, it is for maintenance."""
    evict: bool = True
    """Whether the jobs that are in its way are evicted. If not, they are left to end."""
    cluster: str = ""
    """The name of its cluster. If it is empty, its nodes may be in any."""
    lines: Annotated[Mapping[str, int], Field(exclude=True)] = field(default_factory=dict, compare=False)
    """The line of each field of its spec, and of each item of a list under a key like `queues.0`."""
    is_drain: bool = False
    """`drain` wrote it, so `drain` and `undrain` may change it."""

    def is_over(self, now: float) -> bool:
        return self.end is not None and self.end <= now

    def takes(self, node: str, labels: Mapping[str, str]) -> bool:
        """Whether it takes the whole of a node of its cluster."""
        return labels.items() >= self.node_selector.items() if self.node_selector else node in self.nodes

    def line_of(self, key: str) -> int:
        return self.lines.get(key, self.line)


class Window(NamedTuple):
    """A reservation as it applies to the cluster at present, with its nodes and its queues looked up."""

    name: str
    start: Instant
    end: int
    """The first instant that is not in it, or `FOREVER`."""
    nodes: frozenset[str]
    """The nodes that it takes whole. If it has `resources`, the nodes on which those are kept free."""
    resources: Amounts = ()
    queues: frozenset[str] = frozenset()
    """Every queue whose jobs may use it. The jobs of all others are its outsiders."""
    evict: bool = True
    """False also while there is a `doubt`."""
    doubt: str = ""
    """Why it evicts nobody whatever it says, such as an error in its file."""
    heeded_from: Instant = 0
    """The jobs that started from this time on were admitted with the window in view."""
    is_cleared: bool = False
    """An earlier pass saw it open, with no job left to evict for any reserved resources."""
    spared: frozenset[str] = frozenset()
    """The ids of the running jobs that evicting would not get out of its way."""
    is_drain: bool = False
    """`drain` wrote it, and has promised a time at which its nodes are empty."""

    def is_open(self, time: int) -> bool:
        return self.start <= time < self.end

    @property
    def period(self) -> str:
        """When it is, for a sentence."""
        end = "it is removed" if self.end == FOREVER else format_instant(self.end)
        return f"from {format_instant(self.start)} until {end}"
