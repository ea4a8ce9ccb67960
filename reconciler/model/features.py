"""Features that are off in a cluster, because it refuses a request that only they need.

An installation that upgrades keeps its old roles until someone applies the new ones. All else goes on meanwhile.
"""

from dataclasses import dataclass

from reconciler.model.clusters import called
from reconciler.model.objects import Kind

LOGS_NOT_KEPT = "logs are not kept after their pods are gone"
"""The `effect` of the missing rights for kept logs, by which `explain` knows of them."""


@dataclass(frozen=True, slots=True, order=True)
class DisabledFeature:
    """One feature that is off in one cluster. It is stored in the snapshot, and each plan warns of it."""

    effect: str
    """What does not happen, as a clause: `jobs are not checked against ResourceQuotas`."""
    cause: str
    """What the cluster refuses, and how to fix that."""
    cluster: str = ""
    """The key of its cluster."""

    def __str__(self) -> str:
        return f"{self.effect} in {called(self.cluster)}: {self.cause}"


def missing_rule(kind: Kind, *verbs: str) -> str:
    """The cause of a feature that is off for want of a right, with the RBAC rule that grants it."""
    group = kind.api_version.rpartition("/")[0] or '""'
    rule = f"{{apiGroups: [{group}], resources: [{kind.plural}], verbs: [{', '.join(verbs)}]}}"
    return f"these credentials may not {verbs[0]} {kind.plural}. Add this rule to their ClusterRole: {rule}"
