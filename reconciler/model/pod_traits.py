"""What ties a pod's node to other pods and to storage: its labels, host ports, anti-affinity and claims.

These differ from job to job, so they are kept apart from a pod's shape, which many jobs share. Selectors only compare
the values of labels, so each value is kept as a hash. No name or matrix value in a label can then be stored or shown.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from reconciler.model.pods import Requirement

Labels = tuple[tuple[str, str], ...]
"""The key of each label with its `hashed` value, sorted."""

VARIES = "*"
"""Stands in for the value of a label that differs among the pods of a role, such as their index."""

NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"


@lru_cache(maxsize=65_536)
def hashed(value: str) -> str:
    """The form in which the value of a label is kept and compared."""
    return value if value == VARIES else hashlib.blake2s(value.encode(errors="replace"), digest_size=6).hexdigest()


@dataclass(frozen=True, slots=True, order=True)
class HostPort:
    """A port of the node that a pod takes. It is stored in the snapshot."""

    port: int
    protocol: str = "TCP"
    ip: str = ""
    """The address that it is bound to. It is empty for all of the node's addresses."""

    def __str__(self) -> str:
        return f"host port {self.port}/{self.protocol}"

    def clashes_with(self, other: "HostPort") -> bool:
        is_the_same_port = (self.port, self.protocol) == (other.port, other.protocol)
        return is_the_same_port and (self.ip == other.ip or not self.ip or not other.ip)


@dataclass(frozen=True, slots=True)
class AntiAffinityTerm:
    """One term of a pod's required anti-affinity, with `hashed` values. It is stored in the snapshot."""

    topology: str
    """The node label. The pod shares no value of it with a pod that the term selects."""
    selector: tuple[Requirement, ...] = ()
    namespaces: tuple[str, ...] = ()
    namespace_selector: tuple[Requirement, ...] | None = None
    """With neither this nor `namespaces`, the term is about the pod's own namespace."""
    match_keys: tuple[str, ...] = ()
    mismatch_keys: tuple[str, ...] = ()
    """These two are `matchLabelKeys` and `mismatchLabelKeys`."""

    @property
    def keys(self) -> list[str]:
        """The labels of pods that it looks at, sorted."""
        return sorted({*(each.key for each in self.selector), *self.match_keys, *self.mismatch_keys})

    def of_pod(self, namespace: str, labels: Mapping[str, str]) -> "AntiAffinityTerm":
        """The term of a pod with these labels, with its namespace and the values of its label keys written out."""
        same = (Requirement(key, "In", (labels[key],)) for key in self.match_keys if key in labels)
        other = (Requirement(key, "NotIn", (labels[key],)) for key in self.mismatch_keys if key in labels)
        selector = tuple(dict.fromkeys((*self.selector, *same, *other)))
        return AntiAffinityTerm(self.topology, selector, self.namespaces_from(namespace), self.namespace_selector)

    def namespaces_from(self, namespace: str) -> tuple[str, ...]:
        """The namespaces that it names, for a pod in this one."""
        return self.namespaces if self.namespaces or self.namespace_selector is not None else (namespace,)

    def reaches(self, namespace: str, labels: Labels) -> bool:
        """Whether a term that `of_pod` gave is about the pods of a namespace with these labels."""
        if namespace in self.namespaces:
            return True
        if self.namespace_selector is None or not namespace:
            return False
        return selects(self.namespace_selector, {**dict(labels), NAMESPACE_NAME_LABEL: hashed(namespace)})


@dataclass(frozen=True, slots=True)
class PodTraits:
    """The traits of one role's pods, or of one pod that belongs to no job. They are stored in the snapshot."""

    role: str = ""
    labels: Labels = ()
    """For a job, the labels of its template and its controller. Those of the attempt are in its stamp."""
    ports: tuple[HostPort, ...] = ()
    anti_affinity: tuple[AntiAffinityTerm, ...] = ()
    claims: tuple[str, ...] = ()
    """The names of the PersistentVolumeClaims that it mounts."""
    has_unseen_rules: bool = False
    """kube-scheduler holds it to a rule that placement does not follow, such as a required pod affinity."""
    namespace: str = ""
    """Only a pod that belongs to no job has this. It is left out where the pod's labels are, so no term selects it."""
    of_daemon_set: bool = False
    """It belongs to a DaemonSet, so its node is never without it."""


def selects(selector: tuple[Requirement, ...], labels: Mapping[str, str]) -> bool:
    """Whether the labels meet every requirement of a label selector."""
    return all(_meets(each, labels.get(each.key)) for each in selector)


def _meets(requirement: Requirement, value: str | None) -> bool:
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    return False
