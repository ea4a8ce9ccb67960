"""Kueue's quota: the tree of cohorts and ClusterQueues, and what each may hold of a resource in a flavor.

Kueue has a nominal quota, and limits on what is borrowed and lent. A Queue has a guarantee and a ceiling. The guarantee
is the nominal quota of a whole subtree, and the ceiling is what Kueue would let it hold while all others are idle.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from reconciler.commands.init.imported import Imported
from reconciler.model.objects import Manifest
from reconciler.model.quantities import is_accelerator

Key = tuple[str, str]
"""The name of a ResourceFlavor and that of a resource."""


class Group(NamedTuple):
    """A resource group: resources that a pod gets from one flavor, and the flavors to try in order."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]

    @property
    def has_accelerators(self) -> bool:
        return any(map(is_accelerator, self.resources))


@dataclass(eq=False)
class Holder:
    """A ClusterQueue or a cohort. Amounts are in thousandths. Ask for sums only once the tree is whole."""

    kind: str
    name: str
    spec: Manifest
    groups: list[Group] = field(default_factory=list)
    nominal: dict[Key, int] = field(default_factory=dict)
    borrowing_limits: dict[Key, int] = field(default_factory=dict)
    lending_limits: dict[Key, int] = field(default_factory=dict)
    parent: "Holder | None" = None
    children: list["Holder"] = field(default_factory=list)
    in_a_circle: bool = False
    """Its parent is left out, because that lies below it."""

    @property
    def origin(self) -> str:
        return f"{self.kind} {self.name}"

    def lineage(self) -> Iterator["Holder"]:
        """Itself and the cohorts above it, nearest first."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def subtree(self) -> Iterator["Holder"]:
        """Itself and all below it."""
        yield self
        for child in self.children:
            yield from child.subtree()

    @cached_property
    def guarantees(self) -> dict[Key, int]:
        """The nominal quota of its subtree."""
        return _sum(self.nominal, *(child.guarantees for child in self.children))

    def ceiling(self, key: Key) -> int:
        """The most that its subtree can hold."""
        kept_below = self.guarantees.get(key, 0) - self._pool.get(key, 0)
        return kept_below + self._reach(key)

    @cached_property
    def _pool(self) -> dict[Key, int]:
        """Its own nominal quota, with what its children lend."""
        return _sum(self.nominal, *(child._lent for child in self.children))

    @cached_property
    def _lent(self) -> dict[Key, int]:
        """The part of its pool that others in its cohort may use."""
        return {key: min(amount, self.lending_limits.get(key, amount)) for key, amount in self._pool.items()}

    def _reach(self, key: Key) -> int:
        """Its pool, with all that it could borrow."""
        pool = self._pool.get(key, 0)
        if self.parent is None:
            return pool
        reach = pool - self._lent.get(key, 0) + self.parent._reach(key)
        return min(reach, pool + self.borrowing_limits.get(key, reach))


def _sum(*parts: Mapping[Key, int]) -> dict[Key, int]:
    result: dict[Key, int] = {}
    for part in parts:
        for key, amount in part.items():
            result[key] = result.get(key, 0) + amount
    return result


def holders_of(cluster_queues: Mapping[str, Manifest], cohorts: Mapping[str, Manifest], into: Imported) -> list[Holder]:
    """The ClusterQueues that have quota, and then the cohorts, joined into trees. A cohort needs no object."""
    queues = []
    for name, spec in cluster_queues.items():
        queue = _holder("ClusterQueue", name, spec, into)
        if queue.groups:
            queues.append(queue)
        else:
            into.leave(queue.origin, "it has no quota and admits nothing, so it has no queue")
    by_name = {name: _holder("Cohort", name, spec, into) for name, spec in cohorts.items()}
    for holder in (*queues, *by_name.values()):
        names = (holder.spec.get(key) for key in ("cohortName", "cohort", "parentName", "parent"))
        if above := next(filter(None, names), None):
            parent = by_name.setdefault(above, Holder("Cohort", above, {}))
            if holder in parent.lineage():
                holder.in_a_circle = True
            else:
                holder.parent = parent
                parent.children.append(holder)
    return [*queues, *by_name.values()]


def _holder(kind: str, name: str, spec: Manifest, into: Imported) -> Holder:
    """A holder with its own quota, and no place in a tree yet."""
    holder = Holder(kind, name, spec)
    for group in spec.get("resourceGroups") or []:
        flavors = group.get("flavors") or []
        if flavors:
            holder.groups.append(Group(tuple(group["coveredResources"]), tuple(each["name"] for each in flavors)))
        for flavor in flavors:
            for row in flavor["resources"]:
                _add_row(holder, flavor["name"], row, into)
    return holder


def _add_row(holder: Holder, flavor: str, row: Manifest, into: Imported) -> None:
    """Enter the quota of one resource in one flavor, as far as a Queue can count it."""
    columns = {
        "nominalQuota": holder.nominal,
        "borrowingLimit": holder.borrowing_limits,
        "lendingLimit": holder.lending_limits,
    }
    into.leave_others(holder.origin, row, ("name", *columns))
    stated = {"nominalQuota": 0} | {key: value for key, value in row.items() if value is not None}
    for column in filter(stated.__contains__, columns):
        for resource, amount in into.amounts(holder.origin, {row["name"]: stated[column]}).items():
            columns[column][flavor, resource] = amount
