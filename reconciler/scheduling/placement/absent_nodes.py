"""The nodes as they will be once those that are cordoned, restarting or under pressure are back."""

from dataclasses import replace

from reconciler.model.quantities import UNIT, is_extended
from reconciler.model.snapshot import Node
from reconciler.scheduling.placement.node_conditions import condition_of

_ANY_NUMBER = 2**20 * UNIT


def absence_of(node: Node) -> str:
    """Why a node, or a part of it, is out for now, in words that follow "the node is". Empty if it is not."""
    if node.down_since is not None:
        return "not ready"
    if not node.usable:
        return "cordoned"
    barring = (taint for taint in node.taints if taint.effect != "PreferNoSchedule")
    if condition := next(filter(None, map(condition_of, barring)), ""):
        return condition
    return f"short of {min(node.devices)}" if node.devices else ""


def when_back(node: Node) -> Node:
    """A node with no condition, and with all its devices.

    A kubelet that restarts may report none of a device until its plug-in runs, so how many it has is not known.
    """
    is_out = not node.usable or any(map(condition_of, node.taints))
    forgotten = {name: _ANY_NUMBER for name, amount in node.allocatable.items() if is_extended(name) and not amount}
    allocatable = {**node.allocatable, **(forgotten if is_out else {}), **node.devices}
    taints = tuple(taint for taint in node.taints if not condition_of(taint))
    return replace(node, allocatable=allocatable, taints=taints, usable=True, down_since=None)
