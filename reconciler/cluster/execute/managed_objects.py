"""Writes the managed objects, which outlive jobs: back-end queues, storage and QueueUnits."""

from collections.abc import Callable

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.observe.views import PVC_PROTECTION, command_ref
from reconciler.model.objects import CLAIM, OWNER_LABEL, Manifest, Ref, dig, object_reference, ref_of
from reconciler.model.plan import SyncStep
from reconciler.workloads.backends import holds


def sync(api: Api, owner: str, step: SyncStep, make_namespace: Callable[[str], None]) -> Manifest | None:
    """Applies one step, and returns the object as the step leaves it. To open or close a queue, returns the Command."""
    ref = step.ref
    match step.verb:
        case "create":
            return _create(api, owner, ref, step.body, make_namespace)
        case "update":
            return _update(api, ref, step.body)
        case "delete":
            return api.delete(ref, "Background")
        case "open" | "close":
            body = {"action": f"{step.verb.capitalize()}Queue", "target": object_reference(ref)}
            return _create(api, owner, command_ref(ref), body, make_namespace)
        case "release":
            claim = api.get(ref)
            if claim is None or claim["metadata"]["uid"] != ref.uid:
                raise Rejected(404, f"claim {ref.name} is gone")
            finalizers = [each for each in claim["metadata"].get("finalizers") or () if each != PVC_PROTECTION]
            return api.patch(ref_of(CLAIM, claim), {"metadata": {"finalizers": finalizers}})


def _update(api: Api, ref: Ref, patch: Manifest) -> Manifest:
    """Patches an object, and raises Rejected if the cluster did not keep the change.

    A webhook or an older CRD may undo it. If that counted as a success, the change would be made again without end.
    """
    updated = api.patch(ref, patch)
    for key, value in patch.get("spec", {}).items():
        wanted = {name: amount for name, amount in value.items() if amount} if isinstance(value, dict) else value
        if not holds(dig(updated, "spec", key), wanted):
            raise Rejected(422, f"the cluster does not keep spec.{key} as it was set. Check its CRD and its webhooks")
    if "status" in patch and not dig(updated, "status"):
        raise Rejected(422, "the cluster does not keep its status as it was set. Check its CRD and its webhooks")
    return updated


def _create(api: Api, owner: str, ref: Ref, body: Manifest, make_namespace: Callable[[str], None]) -> Manifest:
    metadata: Manifest = {"name": ref.name, "labels": {OWNER_LABEL: owner}, **body.get("metadata", {})}
    if ref.namespace:
        make_namespace(ref.namespace)
        metadata["namespace"] = ref.namespace
    return api.create(
        ref.kind, {"apiVersion": ref.kind.api_version, "kind": ref.kind.kind, **body, "metadata": metadata}
    )
