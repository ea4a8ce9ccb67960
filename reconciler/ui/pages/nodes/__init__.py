"""Nodes: which job holds each GPU, by rack, and which nodes are down, reserved or in quarantine."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import orjson

from reconciler.model.clusters import called
from reconciler.reports.reservations import who_may_use
from reconciler.reports.status.occupancy import holds_text, stake_text, until_text, verdict
from reconciler.ui import addresses as to
from reconciler.ui.pages.nodes.harm import harm_on
from reconciler.ui.pages.nodes.racks import NodeView, colours_of, node_views, racks_of
from reconciler.ui.pages.nodes.trouble import actions_for
from reconciler.ui.paging import Paged, page_numbers
from reconciler.ui.reading import Options, Reading
from reconciler.ui.rendering import html

_NAMES = "nodes/names.json"
"""The name and the address of every node, which the search reads."""

_Renderer = Callable[[Reading, str, Options], bytes]


def addresses(reading: Reading, options: Options) -> Iterable[str]:
    return reading.cached(_renderers)


def render(reading: Reading, address: str, options: Options) -> bytes | None:
    renderer = reading.cached(_renderers).get(address)
    return renderer(reading, address, options) if renderer else None


def _renderers(reading: Reading) -> Mapping[str, _Renderer]:
    views = reading.cached(node_views)
    found: dict[str, _Renderer] = {_NAMES: _names}
    for flavor in ("", *(row.flavor.name for row in reading.plan.flavors)):
        own = [view for view in views if not flavor or flavor in view.use.flavors]
        for number in page_numbers(len(own)):
            paged = Paged(own, number, partial(_list_address, flavor))
            found[paged.address_of(number)] = partial(_list, flavor, paged)
    troubled = _troubled(views)
    for number in page_numbers(len(troubled)):
        found[_attention_address(number)] = partial(_attention, Paged(troubled, number, _attention_address))
    for index, view in enumerate(views):
        found[to.node(view.name)] = partial(_node, view, to.nodes(page=page_numbers(index + 1)[-1]))
    return found


def _list_address(flavor: str, number: int) -> str:
    return to.nodes(flavor=flavor, page=number)


def _attention_address(number: int) -> str:
    return "nodes/attention.html" if number == 1 else f"nodes/attention/{number}.html"


def _troubled(views: Iterable[NodeView]) -> list[NodeView]:
    """The nodes that need attention, the worst first."""
    return sorted((view for view in views if view.troubles), key=lambda view: view.troubles[0].rank)


def _names(reading: Reading, address: str, options: Options) -> bytes:
    return orjson.dumps([(view.name, to.node(view.name)) for view in reading.cached(node_views)])


def _list(flavor: str, paged: Paged[NodeView], reading: Reading, address: str, options: Options) -> bytes:
    outages = reading.decision.context.snapshot.outages if reading.decision else {}
    troubled, reserved = _troubled(paged.everything), dict[str, list[str]]()
    for view in paged.everything:
        for reservation in view.use.reservations:
            reserved.setdefault(reservation.name, []).append(view.name)
    reservations = (row.reservation for row in reading.plan.reservations)
    return html(
        "nodes.html",
        reading,
        address,
        options,
        flavor=flavor,
        paged=paged,
        colours=colours_of(paged.items),
        racks=racks_of(paged.everything),
        troubled=troubled,
        kinds=Counter(view.troubles[0].heading for view in troubled),
        all_troubled=_attention_address(1),
        unreachable=[called(key) for key in sorted(outages)],
        reserved=[(each, who_may_use(each), reserved[each.name]) for each in reservations if each.name in reserved],
        actions_for=actions_for,
    )


def _attention(paged: Paged[NodeView], reading: Reading, address: str, options: Options) -> bytes:
    return html("nodes-attention.html", reading, address, options, paged=paged, actions_for=actions_for)


def _node(view: NodeView, listed_at: str, reading: Reading, address: str, options: Options) -> bytes:
    return html(
        "node.html",
        reading,
        address,
        options,
        view=view,
        colours=colours_of([view]),
        listed_at=listed_at,
        jobs=[(job, holds_text(job.held), stake_text(job), until_text(job, reading.now)) for job in view.held.jobs],
        other_pods=holds_text(view.held.other_pods),
        verdict=list(verdict(view.held, reading.now)),
        reservations=[(each, who_may_use(each)) for each in view.use.reservations],
        harm=harm_on(view.name, reading),
        actions=actions_for(view.use, view.held, view.troubles),
    )
