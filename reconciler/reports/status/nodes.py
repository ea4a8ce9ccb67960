"""What `nodes` prints, as text and as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from reconciler.model.diagnostics import first_few
from reconciler.model.node_health import Quarantine, describe_quarantine
from reconciler.model.objects import SYSTEM_NAMESPACE
from reconciler.model.quantities import UNIT, Resources, format_quantity, format_resources, is_bytes, is_extended, total
from reconciler.model.reservations import Reservation
from reconciler.model.snapshot import Node
from reconciler.model.topology import Domain, describe_domains
from reconciler.reports.parts import VERSION, quarantine_json
from reconciler.reports.reservations import COLUMNS, reservation_cells, reservation_json
from reconciler.reports.text import amounts, by_interest, count, footer, paragraphs, plain, table

_GI = 2**30 * UNIT
_MOST_VALUES = 12
_NODES_NAMED = 4


class NodeUse(NamedTuple):
    """A node, and what no pod on it has asked for."""

    node: Node
    idle: Resources
    quarantine: Quarantine | None = None
    flavors: tuple[str, ...] = ()
    """The names of the Flavors that select it."""
    domain: Domain | None = None
    """Its topology domain, at the finest of its flavor's levels that is above single nodes."""
    reservations: Sequence[Reservation] = ()
    """The reservations that take it whole, now or later."""
    reserved_now: Sequence[Reservation] = ()
    """Those of them that have begun."""

    @property
    def takes_jobs(self) -> bool:
        is_in_maintenance = any(not each.queues for each in self.reserved_now)
        return self.node.usable and self.quarantine is None and not is_in_maintenance

    @property
    def state(self) -> str:
        if not self.node.usable:
            return "UNUSABLE"
        if self.quarantine:
            return "QUARANTINED"
        return "RESERVED" if self.reserved_now else "usable"


class Inventory(NamedTuple):
    """What a cluster's nodes have, and what of that is idle."""

    nodes: Sequence[NodeUse]
    total: Resources
    """What the usable nodes offer together."""
    idle: Resources
    """What is idle on the usable nodes together."""
    largest: Mapping[str, NodeUse]
    """For each resource, the node on which one more pod could have the most of it."""
    simulated: bool
    knows_quarantine: bool = True
    """False if the account may not read which nodes are in quarantine."""
    flavors: Sequence[str] = ()
    """The names of the repository's Flavors, if one was read."""
    reservations: Sequence[Reservation] = ()
    """Its Reservations for this cluster that are not over, the earliest first."""


def nodes_json(inventory: Inventory) -> dict[str, Any]:
    nodes = [
        {
            "name": use.node.name,
            "usable": use.node.usable,
            "flavors": list(use.flavors),
            "domain": use.domain,
            "quarantine": use.quarantine and quarantine_json(use.node.name, use.quarantine),
            "reservations": [each.name for each in use.reservations],
            "labels": dict(use.node.labels),
            "taints": _taints(use.node),
            "total": format_resources(use.node.allocatable),
            "idle": format_resources(use.idle),
        }
        for use in inventory.nodes
    ]
    flavors = [
        {
            "name": name,
            "nodes": len(uses),
            "total": format_resources(total(use.node.allocatable for use in uses)),
            "idle": format_resources(total(use.idle for use in uses)),
        }
        for name, uses in _by_flavor(inventory)
    ]
    return {
        "version": VERSION,
        "simulated": inventory.simulated,
        "nodes": nodes,
        "flavors": flavors,
        "reservations": [reservation_json(each) for each in inventory.reservations],
        "total": format_resources(inventory.total),
        "idle": format_resources(inventory.idle),
        "largestPod": {
            name: {"node": use.node.name, "requests": format_resources(_requestable(use.idle))}
            for name, use in inventory.largest.items()
        },
    }


def nodes_text(inventory: Inventory) -> str:
    offered = {name for use in inventory.nodes for name in _requestable(use.node.allocatable)}
    names = [*by_interest(offered), "pods"]

    def cells(idle: Resources, size: Resources) -> list[str]:
        return [f"{_short(n, idle[n])}/{_short(n, size[n])}" if size.get(n) else "-" for n in names]

    def flavor(text: str) -> list[str]:
        return [text] if inventory.flavors else []

    def sums(groups: list[tuple[str, list[NodeUse]]]) -> list[tuple[str, ...]]:
        return [
            (name, f"{len(uses):,}", *cells(total(u.idle for u in uses), total(u.node.allocatable for u in uses)))
            for name, uses in groups
        ]

    rows = [
        (
            use.node.name,
            use.state,
            *flavor(", ".join(use.flavors) or "-"),
            *cells(use.idle, use.node.allocatable),
            ", ".join(_taints(use.node)),
        )
        for use in inventory.nodes
    ]
    usable = sum(use.takes_jobs for use in inventory.nodes)
    rows.append(("(sum)", f"{usable:,} usable", *flavor(""), *cells(inventory.idle, inventory.total), ""))
    largest = [
        (name, use.node.name, amounts({key: _rounded(key, amount) for key, amount in _requestable(use.idle).items()}))
        for name, use in inventory.largest.items()
    ]
    by_flavor, by_label = sums(_by_flavor(inventory)), sums(_groups(inventory.nodes))
    by_domain = sums(_by_domain(inventory.nodes))
    legend = f"{count(len(inventory.nodes), 'node')}. Amounts are idle/total. Unusable: not ready, or cordoned."
    if not inventory.knows_quarantine:
        legend += f" Quarantine is not shown, as that takes `get` on configmaps in {SYSTEM_NAMESPACE}."
    return paragraphs(
        table(("NODE", "STATE", *flavor("FLAVOR"), *names, "TAINTS"), rows),
        [plain(describe_quarantine(use.node.name, use.quarantine)) for use in inventory.nodes if use.quarantine],
        _reservations(inventory),
        table(("FLAVOR", "NODES", *names), by_flavor) if by_flavor else [],
        table(("DOMAIN", "NODES", *names), by_domain) if by_domain else [],
        table(("LABEL", "NODES", *names), by_label) if by_label else [],
        table(("LARGEST POD BY", "NODE", "REQUESTS"), largest) if largest else ["No further pod would fit."],
        [footer(legend, simulated=inventory.simulated)],
    )


def _reservations(inventory: Inventory) -> list[str]:
    """The table of reservations, with the nodes that each takes whole."""
    rows = []
    for each in inventory.reservations:
        nodes = [use.node.name for use in inventory.nodes if each in use.reservations]
        rows.append((*reservation_cells(each), first_few(nodes, _NODES_NAMED) if nodes else "-"))
    return table((*map(str.upper, COLUMNS), "NODES"), rows) if rows else []


def _by_flavor(inventory: Inventory) -> list[tuple[str, list[NodeUse]]]:
    """The usable nodes of each flavor."""
    usable = [use for use in inventory.nodes if use.takes_jobs]
    return [(name, [use for use in usable if name in use.flavors]) for name in inventory.flavors]


def _by_domain(nodes: Sequence[NodeUse]) -> list[tuple[str, list[NodeUse]]]:
    """The usable nodes of each topology domain. No job spans flavors, so each flavor's part of one is apart."""
    groups: dict[str, list[NodeUse]] = {}
    for use in nodes:
        if use.domain and use.takes_jobs:
            groups.setdefault(f"{describe_domains([use.domain])} ({', '.join(use.flavors)})", []).append(use)
    return sorted(groups.items())


def _groups(nodes: Sequence[NodeUse]) -> list[tuple[str, list[NodeUse]]]:
    """The usable nodes by each label that tells them apart. One label stands for all that sort them alike."""
    by_key: dict[str, dict[str, list[NodeUse]]] = {}
    usable = [use for use in nodes if use.takes_jobs]
    for use in usable:
        for key, value in use.node.labels.items():
            by_key.setdefault(key, {}).setdefault(value, []).append(use)
    sortings: dict[frozenset[tuple[str, ...]], str] = {}
    for key in sorted(by_key.keys() - {"kubernetes.io/hostname"}, key=lambda key: (len(key), key)):
        sorting = frozenset(tuple(use.node.name for use in uses) for uses in by_key[key].values())
        if len(sorting) <= _MOST_VALUES and all(len(names) < len(usable) for names in sorting):
            sortings.setdefault(sorting, key)
    return [(f"{key}={value}", uses) for key in sortings.values() for value, uses in sorted(by_key[key].items())]


def _requestable(resources: Resources) -> dict[str, int]:
    """The resources that are worth showing as a pod's requests: CPU, memory and devices."""
    return {
        name: amount
        for name, amount in resources.items()
        if amount and (name in ("cpu", "memory") or is_extended(name))
    }


def _taints(node: Node) -> list[str]:
    return [f"{taint.key}{f'={taint.value}' if taint.value else ''}:{taint.effect}" for taint in node.taints]


def _rounded(name: str, amount: int) -> int:
    """A large amount in whole CPUs or GiB. It is rounded down, so that what is shown still fits."""
    if name == "cpu" and amount > 100 * UNIT:
        return amount - amount % UNIT
    return amount - amount % _GI if is_bytes(name) and amount > _GI else amount


def _short(name: str, amount: int) -> str:
    return format_quantity(name, _rounded(name, amount))
