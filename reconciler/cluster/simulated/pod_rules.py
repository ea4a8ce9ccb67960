"""The simulated kube-scheduler's filters that look beyond a pod and a node: host ports, anti-affinity and volumes."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from reconciler.cluster.simulated.store import Store, uid_of
from reconciler.model.matching import is_within
from reconciler.model.objects import CLAIM, NAMESPACE, PERSISTENT_VOLUME, Manifest, dig
from reconciler.model.pod_traits import AntiAffinityTerm, selects
from reconciler.model.pods import NodeLimit
from reconciler.model.snapshot import Node
from reconciler.workloads.live import mapping, text
from reconciler.workloads.traits import anti_affinity, claims_of, hashed_labels, host_ports, volume_nodes


class _Pod:
    """A pod, of which only what some rule asks for is read."""

    def __init__(self, manifest: Manifest) -> None:
        self._metadata, spec = manifest["metadata"], manifest["spec"]
        self.namespace, self.node = self._metadata.get("namespace", ""), spec.get("nodeName")
        self.ports = host_ports(spec)
        self.terms = [term.of_pod(self.namespace, self.labels) for term in anti_affinity(spec)]

    @cached_property
    def labels(self) -> dict[str, str]:
        return dict(hashed_labels(mapping(self._metadata.get("labels"))))


class PodRules:
    """Knows the pods that are on nodes, and tells which nodes those and a pod's volumes leave open to it."""

    def __init__(self, store: Store, nodes: Mapping[str, Node]) -> None:
        self._store, self._nodes = store, nodes
        self._bound: dict[str, _Pod] = {}
        self._with_terms: dict[str, _Pod] = {}

    def add(self, manifest: Manifest) -> None:
        pod = self._bound[uid_of(manifest)] = _Pod(manifest)
        if pod.terms:
            self._with_terms[uid_of(manifest)] = pod

    def remove(self, uid: str) -> None:
        del self._bound[uid]
        self._with_terms.pop(uid, None)

    def filter_for(self, manifest: Manifest) -> Callable[[Node], bool] | None:
        """Returns the test that a node must pass to take a pod now, or None if every node passes."""
        pod, limits = _Pod(manifest), list(self._limits(manifest))
        taken = set(self._with_its_ports(pod))
        closed = {
            (label, self._nodes[name].labels[label])
            for label, name in self._in_conflict(pod)
            if name in self._nodes and label in self._nodes[name].labels
        }
        if not (limits or taken or closed):
            return None
        return lambda node: (
            node.name not in taken and closed.isdisjoint(node.labels.items()) and is_within(node, limits)
        )

    def _with_its_ports(self, pod: _Pod) -> Iterator[str]:
        for port in pod.ports:
            yield from (other.node for other in self._bound.values() if any(map(port.clashes_with, other.ports)))

    def _in_conflict(self, pod: _Pod) -> Iterator[tuple[str, str]]:
        """Yields the label and the node for each pod that this one's terms select, or whose own terms select it."""
        for term in pod.terms:
            yield from ((term.topology, other.node) for other in self._bound.values() if self._selects(term, other))
        for other in self._with_terms.values():
            yield from ((term.topology, other.node) for term in other.terms if self._selects(term, pod))

    def _selects(self, term: AntiAffinityTerm, pod: _Pod) -> bool:
        if not selects(term.selector, pod.labels):
            return False
        labels = mapping(dig(self._store.get(NAMESPACE, "", pod.namespace), "metadata", "labels"))
        return term.reaches(pod.namespace, hashed_labels(labels))

    def _limits(self, pod: Manifest) -> Iterator[NodeLimit]:
        for name in claims_of(pod["spec"]):
            claim = self._store.get(CLAIM, pod["metadata"].get("namespace", ""), name)
            volume = self._store.get(PERSISTENT_VOLUME, "", text(dig(claim, "spec", "volumeName")))
            if nodes := volume and volume_nodes(volume):
                yield from nodes.limits(name)
