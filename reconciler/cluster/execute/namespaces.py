"""Making namespaces, and the objects that an installation keeps for itself in its own: the checkpoint and the lease."""

from reconciler.cluster.api import Api, Rejected
from reconciler.model.objects import NAMESPACE, OWNER_LABEL, SYSTEM_NAMESPACE, Kind, Manifest, Ref


def create_namespace(api: Api, name: str) -> Manifest | None:
    """None if someone else was quicker."""
    try:
        return api.create(NAMESPACE, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    except Rejected as rejection:
        if rejection.status != 409:
            raise
        return None


def own_ref(kind: Kind, owner: str) -> Ref:
    return Ref(kind, SYSTEM_NAMESPACE, f"reconciler-{owner}")


def create_own(api: Api, kind: Kind, owner: str, body: Manifest) -> Manifest:
    metadata = body.get("metadata", {}) | {"labels": {OWNER_LABEL: owner}}
    return create_in_system_namespace(api, own_ref(kind, owner), body | {"metadata": metadata})


def create_in_system_namespace(api: Api, ref: Ref, body: Manifest) -> Manifest:
    # Looking first spares a right to create namespaces where this one was installed.
    if api.get(Ref(NAMESPACE, "", SYSTEM_NAMESPACE)) is None:
        create_namespace(api, SYSTEM_NAMESPACE)
    kind, metadata = ref.kind, body.get("metadata", {}) | {"namespace": SYSTEM_NAMESPACE, "name": ref.name}
    return api.create(kind, {"apiVersion": kind.api_version, "kind": kind.kind, **body, "metadata": metadata})
