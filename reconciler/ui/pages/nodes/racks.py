"""Every node with all that the pages say of it, in the order of the racks."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from reconciler.commands.nodes import domain_of
from reconciler.model.clusters import cluster_key
from reconciler.model.objects import HOSTNAME_LABEL
from reconciler.model.occupancy import NodeJobs
from reconciler.model.quantities import total
from reconciler.model.topology import path_of
from reconciler.reports.status.nodes import NodeUse
from reconciler.ui.addresses import slug
from reconciler.ui.axes import natural
from reconciler.ui.capacity import node_uses, occupancy
from reconciler.ui.pages.nodes.slots import Row, rows_of
from reconciler.ui.pages.nodes.trouble import Trouble, troubles_of
from reconciler.ui.paging import page_numbers
from reconciler.ui.reading import Reading

_COLOURS = 7


class Place(NamedTuple):
    """Where a node is. No job spans flavors, so each flavor's part of a rack is apart, as in `nodes`."""

    cluster: str
    flavors: str
    rack: str
    """The path of its topology domain, or nothing if it is in none."""
    level: str
    """What such a domain is called, such as `rack`."""

    @property
    def anchor(self) -> str:
        return "rack." + ".".join(slug(part) for part in (self.cluster, self.flavors, self.rack) if part)


class NodeView(NamedTuple):
    """A node, with its jobs and its troubles."""

    use: NodeUse
    held: NodeJobs
    place: Place
    rows: Sequence[Row]
    troubles: Sequence[Trouble]

    @property
    def name(self) -> str:
        return self.use.node.name

    @property
    def jobs_in_no_row(self) -> int:
        """How many of its jobs hold nothing that is drawn, such as those with no GPU on a node that has some."""
        return sum(not any(job.held.get(row.resource) for row in self.rows) for job in self.held.jobs)


class Rack(NamedTuple):
    """The nodes of one place."""

    place: Place
    page: int
    """The page of the list that has its first node."""
    nodes: int
    troubled: int
    amounts: Sequence[tuple[str, int, int]]
    """Each resource that is drawn, with what is free of it and all that there is."""


def node_views(reading: Reading) -> list[NodeView]:
    """The index of the nodes. Those with accelerators come first, and then those that are in a rack."""
    flavors = {row.flavor.name: row.flavor for row in reading.plan.flavors}
    views = []
    for use, held in zip(reading.cached(node_uses), reading.cached(occupancy), strict=True):
        domain = domain_of(use.node, [flavors[name] for name in use.flavors]) or {}
        domain = {label: value for label, value in domain.items() if label != HOSTNAME_LABEL}
        level = list(domain)[-1].rpartition("/")[2] if domain else ""
        place = Place(cluster_key(use.node.name), ", ".join(use.flavors), path_of(domain), level)
        views.append(NodeView(use, held, place, rows_of(use, held), troubles_of(use, held, reading)))
    with_accelerators = {view.place for view in views if view.rows[0].resource != "cpu"}

    def order(view: NodeView) -> tuple[object, ...]:
        place = view.place
        of_place = (place.cluster, place not in with_accelerators, not place.rack, natural(place.rack), place)
        return *of_place, view.rows[0].resource == "cpu", natural(view.name)

    return sorted(views, key=order)


def colours_of(views: Sequence[NodeView]) -> dict[str, int]:
    """A series for each job, which it has on all its nodes. They go in turn, so that neighbours differ."""
    ids = dict.fromkeys(job.id for view in views for job in view.held.jobs)
    return {job_id: 1 + index % _COLOURS for index, job_id in enumerate(ids)}


def racks_of(views: Sequence[NodeView]) -> dict[Place, Rack]:
    racks, before = {}, 0
    for place, group in groupby(views, key=lambda view: view.place):
        own = list(group)
        rows = [row for view in own for row in view.rows]
        free, whole = total({row.resource: row.free} for row in rows), total({row.resource: row.total} for row in rows)
        amounts = [(resource, free[resource], whole[resource]) for resource in whole]
        troubled = sum(bool(view.troubles) for view in own)
        racks[place] = Rack(place, page_numbers(before + 1)[-1], len(own), troubled, amounts)
        before += len(own)
    return racks
