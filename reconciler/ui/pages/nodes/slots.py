"""A node's GPUs as a row of slots. They are counts: Kubernetes does not say which device a pod has."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from reconciler.model.occupancy import NodeJobs
from reconciler.model.quantities import UNIT, is_accelerator, total
from reconciler.reports.status.nodes import NodeUse

_MOST_SLOTS = 16

Kind = Literal["job", "more", "other", "free", "reserved", "out", "unknown"]


class Share(NamedTuple):
    """A part of a node's GPUs that has one holder, or none for one reason."""

    kind: Kind
    amount: int
    text: str
    """The id of the job, or else words that follow the amount."""


class Row(NamedTuple):
    """One resource of a node, in shares."""

    resource: str
    shares: Sequence[Share]
    free: int
    """What a job could have now."""
    total: int

    @property
    def has_slots(self) -> bool:
        """Whether there are few enough whole devices to draw each."""
        is_whole = all(share.amount % UNIT == 0 for share in self.shares)
        return is_accelerator(self.resource) and is_whole and self.total <= _MOST_SLOTS * UNIT

    def width(self, share: Share) -> int:
        """A share's width, from 1 to 16. It is the number of its slots, if those are drawn."""
        return share.amount // UNIT if self.has_slots else max(2, round(_MOST_SLOTS * share.amount / self.total))


def rows_of(use: NodeUse, held: NodeJobs) -> list[Row]:
    """A row for each kind of accelerator that the node has, or else one for its CPUs."""
    known = total([use.node.allocatable, use.node.devices, *(job.held for job in held.jobs)])
    resources = sorted(name for name in known if known[name] and is_accelerator(name)) or ["cpu"]
    return [_row(resource, use, held) for resource in resources]


def _row(resource: str, use: NodeUse, held: NodeJobs) -> Row:
    shares = [Share("job", job.held[resource], job.id) for job in held.jobs if job.held.get(resource)]
    most = _MOST_SLOTS if is_accelerator(resource) else _MOST_SLOTS // 4
    if len(shares) > most:
        rest = shares[most - 1 :]
        shares[most - 1 :] = [Share("more", sum(each.amount for each in rest), f"for {len(rest):,} more jobs")]
    shares.append(Share("other", held.other_pods.get(resource, 0), "for other pods"))
    idle = _idle(use.idle.get(resource, 0), use, held)
    missing = use.node.devices.get(resource, 0) - idle.amount - sum(each.amount for each in shares)
    shares = [each for each in (*shares, idle, Share("out", missing, "not offered")) if each.amount > 0]
    return Row(resource, shares, idle.amount if idle.kind in ("free", "reserved") else 0, sum(s.amount for s in shares))


def _idle(amount: int, use: NodeUse, held: NodeJobs) -> Share:
    if held.unknown and not held.jobs:
        return Share("unknown", amount, "not known")
    if not use.takes_jobs:
        return Share("out", amount, "out of service")
    return Share("reserved", amount, "free, but reserved") if use.reserved_now else Share("free", amount, "free")
