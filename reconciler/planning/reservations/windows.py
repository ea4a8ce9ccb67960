"""Turns each Reservation into a window on the cluster as it is, and warns where the two do not agree."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from reconciler.model.clusters import CLUSTER_LABEL, called, cluster_key, unqualified
from reconciler.model.diagnostics import Diagnostic, first_few, warning
from reconciler.model.pods import amounts
from reconciler.model.quantities import Resources, describe, format_quantity, is_accelerator, total
from reconciler.model.queues import Queue
from reconciler.model.reservations import FOREVER, Reservation, Window
from reconciler.model.snapshot import Node
from reconciler.planning.context import Context
from reconciler.planning.policy import Policy
from reconciler.scheduling.reservations.displacement import whole_resources
from reconciler.scheduling.reservations.pools import Pools, Use
from reconciler.scheduling.types import Allocation

_NAMED = 4


class Windows(NamedTuple):
    """The windows of the Reservations that are in force and not over, the earliest first."""

    windows: Sequence[Window] = ()
    diagnostics: Sequence[Diagnostic] = ()


def windows_of(context: Context, allocations: Sequence[Allocation]) -> Windows:
    """The windows of a pass, in which these jobs run."""
    coming = context.policy.reservations
    if not coming:
        return Windows()
    sizes, windows = whole_resources(context.snapshot.nodes), []
    found: list[Diagnostic] = []
    for reservation in coming:
        window = _window(reservation, context)
        problems = _problems(reservation, window, sizes, context)
        found += (warning(reservation.file, line, f"reservation {window.name} {text}") for line, text in problems)
        doubt = _doubt_about(window, sizes, context) or _queue_in_doubt(reservation, window, allocations, context)
        windows.append(window._replace(evict=False, doubt=doubt) if doubt else window)
    by_name = {each.name: each for each in coming}
    for name, text in (*_shared_nodes(windows), *_overbooked(windows, sizes)):
        found.append(warning(by_name[name].file, by_name[name].line, f"reservation {name} {text}"))
    return Windows(windows, found)


def _doubt_about(window: Window, sizes: Mapping[str, Resources], context: Context) -> str:
    """Why a reservation evicts nobody whatever it says, or nothing. A newer or a fixed file may say something else."""
    specs = context.specs
    if window.name in specs.shared.reservations_in_doubt or specs.halted:
        return "the specs have an error, and its last good spec stands in"
    if specs.stale:
        return "the newest specs could not be fetched"
    if len(_clusters_of(window)) > 1:
        return "it does not say which cluster it is for"
    if unseen := _unseen_cluster(window, context):
        return f"{called(unseen)} is out of reach, and it may be for that one too"
    # That is likelier a slip of a digit than a wish to evict every job.
    return "it asks for more than there is" if _excesses(window, sizes) else ""


def _unseen_cluster(window: Window, context: Context) -> str:
    """The key of a cluster in which the window may have nodes, and whose nodes are not known, or nothing."""
    reservation, outages = context.specs.shared.reservations[window.name], context.policy.outages
    if not outages or (reservation and reservation.cluster):
        return ""
    return min(outages.keys() - {cluster_key(node.name) for node in context.snapshot.nodes}, default="")


def _queue_in_doubt(
    reservation: Reservation, window: Window, allocations: Sequence[Allocation], context: Context
) -> str:
    """The words for a queue whose error hides who may use the window, or nothing.

    That is one of its own, or the queue of a job on its nodes, whose new name or parent may be among its own.
    """
    if not reservation.queues:
        return ""
    tree, in_doubt = context.policy.tree, context.specs.queues_in_doubt
    suspects = (job for job in allocations if job.preemptible and (in_doubt or job.queue not in tree.queues))
    there = {job.queue for job in suspects if any(each.node in window.nodes for each in job.assignments)}
    if unknown := there - tree.queues.keys() - in_doubt:
        return f"queue {min(unknown)} is not known"
    above = (queue.name for name in there for queue in tree.chain(name))
    broken = in_doubt.intersection((*reservation.queues, *window.queues, *there, *above))
    return f"queue {min(broken)} has an error" if broken else ""


def _clusters_of(window: Window) -> list[str]:
    """The keys of the clusters in which a window takes whole nodes. Two may have nodes or racks of the same name."""
    return [] if window.resources else sorted({cluster_key(name) for name in window.nodes})


def _excesses(window: Window, sizes: Mapping[str, Resources]) -> list[str]:
    """The words for each resource of which a window asks for more than its nodes have."""
    has = total(sizes[name] for name in window.nodes) if window.resources else {}
    return [
        f"{describe(name, amount)}, and the nodes that it can use have only {format_quantity(name, has.get(name, 0))}"
        for name, amount in window.resources
        if amount > has.get(name, 0)
    ]


def _window(reservation: Reservation, context: Context) -> Window:
    policy, key = context.policy, _key_of(reservation, context)
    own = {name for name in (*policy.queues, *policy.renames) if policy.may_use(name, reservation)}
    nodes = [node for node in context.snapshot.nodes if not key or cluster_key(node.name) == key]
    if reservation.resources:
        leaves = [policy.queues[name] for name in own - policy.parents - policy.renames.keys()]
        nodes = [node for node in nodes if cluster_key(node.name) not in policy.costs.autoscaled]
        nodes = _pool(reservation, nodes, leaves, policy)
    else:
        nodes = [node for node in nodes if reservation.takes(unqualified(node.name), node.labels)]
    is_new = context.records.summary.reservations.get(reservation.name) != reservation
    is_cleared = not is_new and reservation.name in context.records.summary.cleared_reservations
    return Window(
        name=reservation.name,
        start=reservation.start,
        end=reservation.end or FOREVER,
        nodes=frozenset(node.name for node in nodes),
        resources=amounts(reservation.resources),
        queues=frozenset(own),
        evict=reservation.evict,
        heeded_from=reservation.start if is_cleared else max(reservation.start, context.now + 1),
        is_cleared=is_cleared,
        is_drain=reservation.is_drain,
    )


def _key_of(reservation: Reservation, context: Context) -> str:
    """The key of the reservation's cluster. It is empty if there is only one, or if it may be in any."""
    return reservation.cluster if len(context.specs.shared.clusters) > 1 else ""


def _pool(reservation: Reservation, nodes: list[Node], leaves: Sequence[Queue], policy: Policy) -> list[Node]:
    """The nodes on which reserved resources are of use: those that have them, and that one of its queues may run on."""
    accelerators = [name for name in reservation.resources if is_accelerator(name)]
    if accelerators:
        nodes = [node for node in nodes if any(node.allocatable.get(a) or node.devices.get(a) for a in accelerators)]
    if reservation.flavor:
        flavor = policy.flavors.get(reservation.flavor)
        nodes = [node for node in nodes if flavor and flavor.selects(node.labels)]
    if not leaves:
        return nodes
    selectors = {each for queue in leaves for each in _selectors(queue, policy, with_flavors=bool(accelerators))}
    return [node for node in nodes if any(node.labels.items() >= selector for selector in selectors)]


def _selectors(queue: Queue, policy: Policy, *, with_flavors: bool) -> Iterator[frozenset[tuple[str, str]]]:
    """Each set of labels that lets a node take the queue's jobs."""
    own = frozenset(queue.node_selector.items())
    if queue.cluster:
        own |= {(CLUSTER_LABEL, queue.cluster)}
    names = policy.tree.flavors_of(queue.name)
    if not (with_flavors and names):
        yield own
        return
    for flavor in filter(None, map(policy.flavors.get, names)):
        yield own.union(flavor.node_selector.items())


def _problems(
    reservation: Reservation, window: Window, sizes: Mapping[str, Resources], context: Context
) -> Iterator[tuple[int, str]]:
    """The line and the rest of the sentence for each thing that the reservation names, and that its cluster lacks."""
    key = _key_of(reservation, context)
    keys = {key} if key else context.policy.clusters.keys()
    if len(clusters := _clusters_of(window)) > 1:
        yield (
            reservation.line,
            f"has nodes in {first_few(clusters, _NAMED)}, and evicts nobody until it names a cluster",
        )
    if not context.policy.outages.keys().isdisjoint(keys):
        return
    if context.policy.costs.autoscaled.issuperset(keys):
        if reservation.resources:
            yield reservation.line_of("resources"), "keeps nothing free, since its cluster adds nodes on demand"
        return
    present = {unqualified(name) for name in window.nodes}
    if missing := [(index, name) for index, name in enumerate(reservation.nodes) if name not in present]:
        names = first_few([name for _, name in missing], _NAMED)
        yield reservation.line_of(f"nodes.{missing[0][0]}"), f"names nodes that the cluster does not have: {names}"
    if reservation.node_selector and not present:
        labels = ", ".join(f"{label}={value}" for label, value in reservation.node_selector.items())
        yield reservation.line_of("nodeSelector"), f"reserves nothing, since no node has the labels {labels}"
    for text in _excesses(window, sizes):
        yield reservation.line_of("resources"), f"asks for {text}. It keeps other jobs from starting, and evicts nobody"


def _shared_nodes(windows: Iterable[Window]) -> Iterator[tuple[str, str]]:
    """The name of each window that takes a node which an earlier one has for other queues, with what to say."""
    for first, second in combinations((window for window in windows if not window.resources), 2):
        if second.start < first.end and first.queues != second.queues and (both := first.nodes & second.nodes):
            where = first_few(sorted(both), _NAMED)
            yield second.name, f"overlaps {first.name} on {where}. Only a queue that both list may run there then"


def _overbooked(windows: Sequence[Window], sizes: Mapping[str, Resources]) -> Iterator[tuple[str, str]]:
    """The name of each window whose resources do not fit beside the other windows, with what to say."""
    found: dict[str, str] = {}
    for time in sorted({window.start for window in windows}):
        together = [window for window in windows if window.is_open(time)]
        if len(together) < 2:
            continue
        pools = Pools(together, sizes)
        for (name, resource), amount in pools.lacking(Use()).items():
            nodes = next(window.nodes for window in together if window.name == name)
            if others := [each.name for each in together if each.name != name and not each.nodes.isdisjoint(nodes)]:
                text = f"overlaps {first_few(others, _NAMED)}, and together they need {describe(resource, amount)}"
                found.setdefault(name, f"{text} more than there is. Move one, or lower an amount")
    yield from found.items()
