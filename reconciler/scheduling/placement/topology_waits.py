"""Why no domain of a required level holds a gang, in one sentence with the level and the numbers."""

from collections import Counter

from reconciler.model.topology import domain_at, path_of
from reconciler.scheduling.placement.bin_packing import FreeResources
from reconciler.scheduling.placement.domain_room import NO_DOMAIN
from reconciler.scheduling.placement.topology import shapes_of
from reconciler.scheduling.types import Gang


def why_no_label(gang: Gang, free: FreeResources) -> str:
    """Names a label that some pods require, and that none of their nodes has. Empty if there is none."""
    index = free.node_index
    needs = [(rule.required[0], each) for rule in gang.domain_rules if rule.required for each in rule.demands]
    needs += [(each.rules.exclusive.label, each) for each in gang.demands if each.rules.exclusive]
    for label, demand in needs:
        if not index.domains(label):
            return f"no usable node has the label {label}, which its topology names"
        if index.admitted(demand.rules).isdisjoint(index.domain_numbers(label)):
            return (
                f"none of the nodes that its {demand.role} pods may use has the label {label}, which its topology names"
            )
    return ""


def why_no_domain(gang: Gang, free: FreeResources, holds: str) -> str:
    """Names a required level at which no domain has room, and the best one. Empty if counting shows no such level.

    `holds` is the end of the sentence, with a place for the numbers.
    """
    index = free.node_index
    for rule in gang.domain_rules:
        if not rule.required:
            continue
        room, pods = Counter[int](), sum(demand.count for demand in rule.demands)
        for shape in shapes_of(rule.demands):
            room.update(
                {number: min(fit, shape.count) for number, fit in free.room.at(rule.required, shape, {}).items()}
            )
        del room[NO_DOMAIN]
        best = max(sorted(room), key=room.__getitem__, default=None)
        if best is not None and room[best] == pods:
            continue
        whose = "its pods" if len(rule.demands) == len(gang.demands) else f"its {rule.demands[0].role} pods"
        start = f"{whose} must be in one {rule.required[0]}"
        if best is None:
            return f"{start}, and the best {holds.format(f'0 of the {pods}')}"
        domain = domain_at(rule.required, index.nodes[min(index.domains(*rule.required)[best])].labels) or {}
        return f"{start}, and the best ({path_of(domain)}) {holds.format(f'{room[best]} of the {pods}')}"
    return ""
