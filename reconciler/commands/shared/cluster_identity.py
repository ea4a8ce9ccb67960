"""Tells whether a user's kubeconfig leads to the cluster that the records mean."""

from reconciler.cluster.api import Api, ignoring
from reconciler.model.objects import NAMESPACE, Ref, dig


def is_another_cluster(api: Api, identity: str | None) -> bool:
    """True if the cluster is known not to be the one of the recorded identity. Not every user may find that out."""
    found = None
    with ignoring(403):
        found = dig(api.get(Ref(NAMESPACE, "", "kube-system")), "metadata", "uid")
    return bool(identity and found and found != identity)
