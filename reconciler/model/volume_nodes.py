"""The nodes from which the volume of a PersistentVolumeClaim can be reached, as kube-scheduler decides it."""

from dataclasses import dataclass

from reconciler.model.diagnostics import first_few
from reconciler.model.pods import NodeLimit, Requirement

ZONE_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
"""The labels that tie a volume to zones and regions, each with the label that answers for it on a node that lacks it.
"""

_IN_NO_ZONE = tuple(Requirement(label, "DoesNotExist") for label in ZONE_LABELS)
_VALUES_NAMED = 3


@dataclass(frozen=True, slots=True)
class VolumeNodes:
    """Where the volume of one claim is. It is stored in the snapshot."""

    affinity: tuple[tuple[Requirement, ...], ...] = ()
    """The volume's required node affinity."""
    zones: tuple[Requirement, ...] = ()
    """The values that the volume has of each of `ZONE_LABELS`."""
    is_bound: bool = True
    """If not, the claim has no volume yet, and kube-scheduler chooses where that will be."""

    def limits(self, claim: str) -> tuple[NodeLimit, ...]:
        """The limits on a pod that mounts the claim. A node that is in no zone at all suits a volume of any zone."""
        why = f"the volume of claim {claim} is"
        limits = [NodeLimit(f"{why} {_where(self.affinity)}", self.affinity)] if self.affinity else []
        for zone in self.zones:
            by_newer_label = (
                Requirement(zone.key, "DoesNotExist"),
                Requirement(ZONE_LABELS[zone.key], "In", zone.values),
            )
            limits.append(NodeLimit(f"{why} {_where(((zone,),))}", ((zone,), by_newer_label, _IN_NO_ZONE)))
        return tuple(limits)


def _where(affinity: tuple[tuple[Requirement, ...], ...]) -> str:
    """The nodes of an affinity, in words that follow "the volume is"."""
    terms = [" and ".join(map(_described, term)) for term in affinity]
    more = f" or {len(terms) - _VALUES_NAMED} more" if len(terms) > _VALUES_NAMED else ""
    return f"only on nodes with {' or '.join(terms[:_VALUES_NAMED])}{more}"


def _described(requirement: Requirement) -> str:
    key, operator, values = requirement.key, requirement.operator, requirement.values
    if operator == "In" and len(values) == 1:
        return f"{key}={values[0]}"
    return f"{key} {operator} ({first_few(list(values), _VALUES_NAMED)})" if values else f"{key} {operator}"
