"""Creates namespaces, and the objects that an installation keeps in the system namespace: anchor, lease and journal."""

from reconciler.cluster.api import Api, ignoring
from reconciler.model.objects import NAMESPACE, OWNER_LABEL, SYSTEM_NAMESPACE, Kind, Manifest, Ref


def create_namespace(api: Api, name: str) -> Manifest | None:
    """Creates a namespace and returns it, or returns None if someone else was quicker."""
    with ignoring(409):
        return api.create(NAMESPACE, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    return None


def own_ref(kind: Kind, owner: str) -> Ref:
    """Returns the ref of an installation's object of that kind: its anchor's ConfigMap, or its Lease."""
    return Ref(kind, SYSTEM_NAMESPACE, f"reconciler-{owner}")


def create_own(api: Api, kind: Kind, owner: str, body: Manifest) -> Manifest:
    """Creates the object that `own_ref` names, with the installation's label."""
    metadata = body.get("metadata", {}) | {"labels": {OWNER_LABEL: owner}}
    return create_in_system_namespace(api, own_ref(kind, owner), body | {"metadata": metadata})


def create_in_system_namespace(api: Api, ref: Ref, body: Manifest) -> Manifest:
    """Creates an object in the system namespace, and that namespace first if it is missing."""
    # Reading first means that no right to create namespaces is needed where this one exists.
    if api.get(Ref(NAMESPACE, "", SYSTEM_NAMESPACE)) is None:
        create_namespace(api, SYSTEM_NAMESPACE)
    kind, metadata = ref.kind, body.get("metadata", {}) | {"namespace": SYSTEM_NAMESPACE, "name": ref.name}
    return api.create(kind, {"apiVersion": kind.api_version, "kind": kind.kind, **body, "metadata": metadata})
