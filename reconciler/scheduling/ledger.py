"""What the running jobs hold, kept from one scheduling cycle to the next.

A timeline runs a cycle for every start and every end, and between two of those only a job or two change. Adding up all
the running jobs each time would cost more than deciding.
"""

from collections.abc import Iterator, Mapping, Sequence

from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.nodes import NodeIndex
from reconciler.scheduling.placement.scoring import Need, add_pods
from reconciler.scheduling.quota import Quota, QuotaTree, QuotaUsage
from reconciler.scheduling.types import Allocation


def added_up(index: NodeIndex, tree: QuotaTree, allocations: Sequence[Allocation]) -> tuple[FreeResources, Quota]:
    """What these jobs leave free on the nodes, and what they use of the queues."""
    free = FreeResources(index, index.available, (assignment for job in allocations for assignment in job.assignments))
    quota = Quota(QuotaUsage(tree), QuotaUsage(tree))
    for allocation in allocations:
        quota.add(allocation)
    return free, quota


class _Counted:
    """The allocations that a sum has in it. They are told apart by identity, since an allocation never changes."""

    def __init__(self, allocations: Sequence[Allocation] = ()) -> None:
        self._by_identity = dict(zip(map(id, allocations), allocations, strict=True))

    def change_to(self, allocations: Sequence[Allocation]) -> Iterator[tuple[Allocation, int]]:
        """Each allocation that has gone with a sign of -1, and each new one with 1."""
        old, new = self._by_identity, dict(zip(map(id, allocations), allocations, strict=True))
        self._by_identity = new
        yield from ((old[key], -1) for key in old.keys() - new.keys())
        yield from ((new[key], 1) for key in new.keys() - old.keys())


class Ledger:
    """Gives the same sums as adding up afresh, and works only on the jobs that differ from the last call's.

    It is for one tree of queues on one set of nodes.
    """

    def __init__(self, index: NodeIndex, tree: QuotaTree) -> None:
        self._index, self._tree = index, tree
        self._sums: tuple[FreeResources, Quota] | None = None
        self._in_sums, self._in_wanted = _Counted(), _Counted()
        self._wanted: dict[Need, int] = {}

    def sums(self, allocations: Sequence[Allocation]) -> tuple[FreeResources, Quota]:
        """The result of `added_up`, as copies that a cycle may change."""
        if self._sums is None:
            self._sums, self._in_sums = added_up(self._index, self._tree, allocations), _Counted(allocations)
        free, quota = self._sums
        for allocation, sign in self._in_sums.change_to(allocations):
            free.take(allocation.assignments, sign)
            quota.add(allocation, sign)
        return free.copy(), quota.copy()

    def wanted(self, allocations: Sequence[Allocation]) -> Mapping[Need, int]:
        """The GPUs of the jobs that are not terminating, by what each of their pods needs. Some are 0."""
        for job, sign in self._in_wanted.change_to(allocations):
            for _, cost, pods, _, rules in job.assignments:
                if rules and not job.terminating:
                    add_pods(self._wanted, self._index, cost, rules, sign * pods)
        return self._wanted
