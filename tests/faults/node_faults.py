"""The failures of nodes in one schedule, and what operators do about them."""

from typing import NamedTuple

from reconciler.cluster.api import Query
from reconciler.model.objects import NODE, POD
from tests.faults.attempts import CRASH
from tests.faults.scenarios import FLAVOR_LABEL, HOME, NODE_GPUS, flavor_of
from tests.support.world import node

LASTING = ("refuses", "crashes", "stalls", "drained", "cut off", "powered off")
"""The faults that may go on until nothing else is left to happen."""
KINDS = (*LASTING, "reboots", "flaps")
SILENT = ("cut off", "powered off")
PROOFS = ("returns", "tainted", "tainted, no collector", "deleted", "deleted, no collector")
"""How a silence ends. Where no garbage collector acts, only the reconciler can remove the node's pods."""
_NOTICED_AFTER = 50


class NodeFault(NamedTuple):
    """One failure. It strikes a node that has a pod, or else the first one, which is the first to get one."""

    kind: str
    round: int
    lasts: int | None = None
    """Its seconds, or None if it lasts until the standstill."""
    proof: str = "returns"
    cluster: str = HOME


def drawn_node_faults(dice, scenario):
    """Up to three faults. One in each cluster may last, since every job fits on the other nodes."""
    faults = []
    for _ in range(dice.choices((0, 1, 2, 3), (3, 4, 2, 1))[0]):
        kind, cluster = dice.choice(KINDS), dice.choice(scenario.clusters)
        may_last = kind in LASTING and not any(each.lasts is None and each.cluster == cluster for each in faults)
        lasts = None if may_last and dice.random() < 0.4 else dice.choice((45, 200, 320, 400, 700))
        first = dice.choice((0, 0, 1, 2) if kind in ("refuses", "crashes", "stalls") else (0, 1, 1, 1, 2, 2, 3, 4))
        faults.append(NodeFault(kind, first, lasts, dice.choice(PROOFS), cluster))
    return faults


class Breakdowns:
    """Lets the faults strike in their rounds, and ends each in its time. `struck` counts them."""

    def __init__(self, clusters, faults, dice, struck):
        self._clusters, self._faults, self._dice, self._struck = clusters, faults, dice, struck
        self.broken = {}
        """The fault of each node that has one now."""
        self.begun = 0

    def strike(self, number):
        for fault in self._faults:
            if fault.round == number and (name := self._victim(self._clusters[fault.cluster])):
                self._struck[f"node {fault.kind}"] += 1
                self.begun += 1
                self._begin(fault, name, self._clusters[fault.cluster].nodes)

    def is_any_silent(self):
        return any(fault.kind in SILENT for fault in self.broken.values())

    def end_all(self):
        for name in list(self.broken):
            self._end(name)

    def _victim(self, api):
        sound = [name for each in api.list(Query(NODE)).items if (name := each["metadata"]["name"]) not in self.broken]
        busy = {
            pod["spec"].get("nodeName") for pod in api.list(Query(POD)).items if pod["status"]["phase"] == "Running"
        }
        return self._dice.choice(sorted(busy.intersection(sound)) or sound[:1] or [None])

    def _begin(self, fault, name, nodes):
        lasts = fault.lasts
        match fault.kind:
            case "refuses":
                nodes.refuse(name, self._dice.choice(("OutOfcpu", "UnexpectedAdmissionError")))
            case "crashes":
                nodes.crash(name, after=10, exit_code=CRASH)
            case "stalls":
                nodes.stall(name)
            case "drained":
                nodes.drain(name)
            case "cut off" | "powered off":
                nodes.silence(name, self._dice.choice((0, _NOTICED_AFTER)), powered=fault.kind == "cut off")
            case "flaps":
                down = self._dice.choice((20, 70, 310))
                nodes.flap(name, down, up=40, times=3)
                lasts = 3 * (down + 40)
            case "reboots":
                nodes.reboot(name)
                return
        self.broken[name] = fault
        if lasts is not None:
            nodes.after(lasts, lambda: self._end(name))

    def _end(self, name):
        fault = self.broken[name]
        nodes = self._clusters[fault.cluster].nodes
        if fault.kind not in SILENT:
            nodes.repair(self._mended(name))
            return
        self._struck[f"silent node {fault.proof}"] += 1
        # The pods of a node that goes before it is found to be silent are never evicted, and only the collector acts.
        collected = "no collector" not in fault.proof or (fault.lasts or _NOTICED_AFTER) < _NOTICED_AFTER
        if fault.proof == "returns":
            nodes.recover(self._mended(name))
        elif fault.proof.startswith("tainted"):
            nodes.out_of_service(name, collected)
            nodes.after(600, lambda: nodes.reboot(self._mended(name)))
        else:
            nodes.delete(self._mended(name), collected)
            nodes.add(labelled_node(f"{name}-new"))

    def _mended(self, name):
        del self.broken[name]
        return name


def labelled_node(name, gpus=NODE_GPUS):
    """A node with the hostname label that a kubelet gives it, by which pods are kept off it, and its GPUs' type."""
    labels = {"kubernetes.io/hostname": name, FLAVOR_LABEL: flavor_of(name)}
    return node(name, gpus) | {"metadata": {"name": name, "labels": labels}}
