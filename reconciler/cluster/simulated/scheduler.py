"""The simulated kube-scheduler. It counts each node's free resources itself, so a wrong plan leaves pods pending."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

from reconciler.cluster.observe.views import node_view
from reconciler.cluster.simulated import kubelet
from reconciler.cluster.simulated.devices import Allocator
from reconciler.cluster.simulated.pod_rules import PodRules
from reconciler.cluster.simulated.store import Store, is_a, is_deleting, owners_of, uid_of, was_created
from reconciler.model.matching import admits
from reconciler.model.objects import CLAIM, NODE, PERSISTENT_VOLUME, POD, ROLE_LABEL, Manifest, dig
from reconciler.model.pods import PodShape, pod_cost
from reconciler.model.quantities import UNIT, add_into
from reconciler.model.snapshot import Node
from reconciler.model.times import format_instant
from reconciler.workloads.shapes import shape_of

_Plan = Counter[tuple[str, str]]
"""How many more pods a workload's placement puts at each role and node."""


class Scheduler:
    """Binds pending pods to nodes and starts them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.start: Callable[[Manifest, str, str], Manifest] = kubelet.started
        """Returns what a node makes of a pod that is bound to it at a given time. A faulty one may not start it."""
        self.ignored: Collection[str] = ()
        """The resources that are left to an extender, which is taken to find room for them."""
        self.devices = Allocator(store)
        self._nodes: dict[str, Node] = {}
        self._rules = PodRules(store, self._nodes)
        self._used: dict[str, dict[str, int]] = defaultdict(dict)
        self._bound: dict[str, tuple[str, dict[str, int]]] = {}
        """The node and the cost of each live pod that has a node, by UID."""
        self._pending: dict[str, PodShape] = {}
        self._untried: set[str] = set()
        """The pending pods that are new or changed since the last run."""
        self._capacity_changed = False
        """Whether a node, a volume or a device has changed or a pod has ended, so every pending pod is tried again."""
        store.listeners.append(self._notice)

    def has_work(self) -> bool:
        return bool(self._untried or (self._capacity_changed and self._pending))

    def run(self) -> None:
        """Binds the pods that fit. Those with a planned node go first, so that no other pod takes their place."""
        uids = sorted(self._pending if self._capacity_changed else self._untried)
        self._capacity_changed = False
        time = format_instant(self._store.clock())
        plans: dict[str, _Plan] = {}
        for uid in uids:
            self._bind_as_planned(self._store.by_uid[uid], plans, time)
        unfit: set[PodShape] = set()
        for uid in [uid for uid in uids if uid in self._pending]:
            pod, shape = self._store.by_uid[uid], self._pending[uid]
            node, passes = dig(pod, "spec", "nodeName"), self._rules.filter_for(pod)
            if not node and shape not in unfit:
                node = self._first_fit(pod, self._nodes, passes)
            if not (node or passes or shape.claims):
                unfit.add(shape)
            if node:
                self._bind(pod, node, time)
            else:
                self._store.put(kubelet.unschedulable(pod, time))
        self._untried.clear()

    def _bind_as_planned(self, pod: Manifest, plans: dict[str, _Plan], time: str) -> None:
        """Binds a pod to a node that its workload's stamp plans for its role, if one of those has capacity."""
        owner = next(iter(owners_of(pod)), uid_of(pod) if kubelet.is_bare_pod(pod) else "")
        if owner not in self._store.by_uid or dig(pod, "spec", "nodeName"):
            return
        if owner not in plans:
            plans[owner] = self._plan(self._store.by_uid[owner])
        plan, role = plans[owner], _role(pod)
        planned = (node for (of, node), count in plan.items() if of == role and count > 0)
        node = self._first_fit(pod, planned, self._rules.filter_for(pod))
        if node:
            plan[role, node] -= 1
            self._bind(pod, node, time)

    def _bind(self, pod: Manifest, name: str, time: str) -> None:
        if name in self._nodes:
            self.devices.reserve(pod, self.devices.grants(pod, self._pending[uid_of(pod)], self._nodes[name]) or ())
        self._store.put(self.start(pod, name, time))

    def _plan(self, workload: Manifest) -> _Plan:
        placement = kubelet.script_of(workload).placement
        plan = Counter({(role, node): count for role, nodes in placement.items() for node, count in nodes.items()})
        plan.subtract((_role(pod), dig(pod, "spec", "nodeName")) for pod in self._store.dependents(uid_of(workload)))
        return plan

    def _first_fit(self, pod: Manifest, names: Iterable[str], passes: Callable[[Node], bool] | None) -> str | None:
        shape = self._pending[uid_of(pod)]
        cost = [each for each in _cost(shape).items() if each[0] not in self.ignored]
        for name in names:
            node, used = self._nodes.get(name), self._used[name]
            by_dra = self.devices.serving(node, shape) if node else {}
            if (
                node
                and node.usable
                and all(
                    used.get(resource, 0) + more <= node.allocatable.get(resource, 0)
                    for resource, more in cost
                    if resource not in by_dra
                )
                and admits(node, shape.rules)
                and (passes is None or passes(node))
                and (not (shape.claims or by_dra) or self.devices.grants(pod, shape, node) is not None)
            ):
                return name
        return None

    def _notice(self, old: Manifest | None, new: Manifest, gone: bool) -> None:
        """Keeps the counts current after a write."""
        if is_a(POD, new):
            self._notice_pod(new, live=not gone and kubelet.is_live(new))
        elif is_a(NODE, new):
            self._capacity_changed = True
            if gone:
                del self._nodes[new["metadata"]["name"]]
            else:
                self._nodes[new["metadata"]["name"]] = node_view(new)
        elif is_a(CLAIM, new) or is_a(PERSISTENT_VOLUME, new) or self.devices.notice(old, new, gone):
            self._capacity_changed = True

    def _notice_pod(self, pod: Manifest, *, live: bool) -> None:
        uid, node = uid_of(pod), dig(pod, "spec", "nodeName")
        shape = self._pending.pop(uid, None)
        if live and node and uid not in self._bound:
            self._bound[uid] = node, _cost(shape or shape_of(pod["spec"]))
            add_into(self._used[node], self._bound[uid][1])
            self._rules.add(pod)
        elif not live and uid in self._bound:
            node, cost = self._bound.pop(uid)
            add_into(self._used[node], cost, -1)
            self._rules.remove(uid)
            self.devices.release(pod)
            self._capacity_changed = True
        if live and was_created(uid) and not is_deleting(pod) and dig(pod, "status", "phase") == "Pending":
            self._pending[uid] = shape or shape_of(pod["spec"])
            self._untried.add(uid)
        else:
            self._untried.discard(uid)


def _role(pod: Manifest) -> str:
    return dig(pod, "metadata", "labels", ROLE_LABEL) or ""


def _cost(shape: PodShape) -> dict[str, int]:
    return dict(pod_cost(shape), pods=UNIT)
