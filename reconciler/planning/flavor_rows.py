"""What a plan says of each Flavor: its nodes, what jobs hold of them, and whether its selector looks wrong."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.plan import FlavorPlan
from reconciler.model.quantities import total
from reconciler.model.snapshot import Node
from reconciler.planning.context import Context
from reconciler.scheduling.types import Allocation

NodesByFlavor = Mapping[str, Sequence[Node]]


def nodes_by_flavor(context: Context) -> NodesByFlavor:
    """The nodes that each Flavor selects, usable or not, in all clusters."""
    return {
        name: [node for node in context.snapshot.nodes if flavor.selects(node.labels)]
        for name, flavor in sorted(context.policy.flavors.items())
    }


def flavor_plans(nodes: NodesByFlavor, allocations: Sequence[Allocation], context: Context) -> list[FlavorPlan]:
    """A row for each Flavor that is in force."""
    rows = []
    parts = [part for each in allocations for part in (each.by_flavor() if each.elsewhere else [each])]
    for name, own in nodes.items():
        usable = [node for node in own if node.usable]
        used = total(each.requests for each in parts if each.flavor == name)
        rows.append(FlavorPlan(context.policy.flavors[name], len(usable), total(n.allocatable for n in usable), used))
    return rows


def flavor_warnings(nodes: NodesByFlavor, context: Context) -> Iterator[Diagnostic]:
    """A warning for each Flavor that has no node, and for each two that share one.

    A cluster that is autoscaled or out of reach may have the nodes that are missed.
    """
    flavors, snapshot = context.policy.flavors, context.snapshot
    sees_all = bool(snapshot.nodes) and not (snapshot.outages or context.policy.costs.autoscaled)
    for name, flavor in flavors.items():
        if sees_all and not nodes[name]:
            labels = ", ".join(f"{key}={value}" for key, value in flavor.node_selector.items())
            message = f'Flavor "{name}" matches no node, as none has {labels}. Check its nodeSelector'
            yield warning(flavor.file, flavor.line, message)
    # One with an empty selector has a warning of its own.
    names = {name: {node.name for node in own} for name, own in nodes.items() if flavors[name].node_selector}
    for first, second in combinations(names, 2):
        if shared := names[first] & names[second]:
            message = (
                f'the Flavors "{first}" and "{second}" both match node {min(shared)}, so the jobs of one can fill the '
                "nodes that the other's guarantees count on. Add a label that tells them apart"
            )
            yield warning(flavors[second].file, flavors[second].line, message)
