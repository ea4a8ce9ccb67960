"""Reading and writing the objects that outlive jobs."""

from collections.abc import Callable
from dataclasses import replace

from reconciler.cluster.api import Api, Query, Rejected
from reconciler.model.objects import (
    CLAIM,
    ON_REMOVE_ANNOTATION,
    OWNER_LABEL,
    POD,
    QUEUE_UNIT,
    SYSTEM_NAMESPACE,
    VOLCANO_COMMAND,
    VOLUME_LABEL,
    Kind,
    Manifest,
    Ref,
    dig,
    ref_of,
)
from reconciler.model.plan import SyncStep
from reconciler.model.snapshot import ManagedObject
from reconciler.model.times import parse_instant
from reconciler.workloads.backends import SETTINGS, holds
from reconciler.workloads.live import maps, text

_PROTECTION = "kubernetes.io/pvc-protection"


def fixture_view(owner: str, kind: Kind, manifest: Manifest) -> ManagedObject:
    metadata, spec = manifest["metadata"], manifest.get("spec") or {}
    ref, ours = replace(ref_of(kind, manifest), version=""), dig(metadata, "labels", OWNER_LABEL) == owner
    deleted = parse_instant(time) if (time := metadata.get("deletionTimestamp")) else None
    if kind == QUEUE_UNIT:
        consumer = next((each.get("uid") for each in maps(metadata.get("ownerReferences"))), "")
        stated = {"consumer": consumer, "priority": dig(spec, "priority"), "resource": dig(spec, "resource")}
        return ManagedObject(ref, ours, stated if ours else {}, text(dig(manifest, "status", "phase")), deleted)
    if kind in SETTINGS:
        settings = {key: spec[key] for key in SETTINGS[kind] if key in spec and ours}
        return ManagedObject(ref, ours, settings, dig(manifest, "status", "state") or "", deleted)
    on_remove = dig(metadata, "annotations", ON_REMOVE_ANNOTATION)
    protected = "Protected" if deleted and _PROTECTION in (metadata.get("finalizers") or ()) else ""
    return ManagedObject(
        ref, ours, {"volume": dig(metadata, "labels", VOLUME_LABEL), "onRemove": on_remove}, protected, deleted
    )


def with_use(api: Api, fixture: ManagedObject) -> ManagedObject:
    """For a claim that Kubernetes' own finalizer holds, whether a pod that has not ended refers to it."""
    if fixture.ref.kind != CLAIM or fixture.state != "Protected":
        return fixture
    pods = api.list(Query(POD, fixture.ref.namespace, fields="status.phase!=Succeeded,status.phase!=Failed")).items
    volumes = (volume for pod in pods for volume in pod["spec"].get("volumes") or ())
    used = any(dig(volume, "persistentVolumeClaim", "claimName") == fixture.ref.name for volume in volumes)
    return replace(fixture, state="InUse" if used else "Unused")


def command_ref(queue: Ref) -> Ref:
    """One name for each queue, so that a command that Volcano has yet to take is not given again."""
    return Ref(VOLCANO_COMMAND, SYSTEM_NAMESPACE, f"queue-{queue.name}")


def keep_up(api: Api, owner: str, step: SyncStep, make_namespace: Callable[[str], None]) -> Manifest | None:
    """The object as the step leaves it. For a command, the command."""
    ref = step.ref
    match step.verb:
        case "create":
            return _create(api, owner, ref, step.body, make_namespace)
        case "update":
            return _update(api, ref, step.body)
        case "delete":
            return api.delete(ref, "Background")
        case "open" | "close":
            target = {"apiVersion": ref.kind.api_version, "kind": ref.kind.kind, "name": ref.name, "uid": ref.uid}
            body = {"action": f"{step.verb.capitalize()}Queue", "target": target}
            return _create(api, owner, command_ref(ref), body, make_namespace)
        case "release":
            claim = api.get(ref)
            if claim is None or claim["metadata"]["uid"] != ref.uid:
                raise Rejected(404, f"claim {ref.name} is gone")
            finalizers = [each for each in claim["metadata"].get("finalizers") or () if each != _PROTECTION]
            return api.patch(ref_of(CLAIM, claim), {"metadata": {"finalizers": finalizers}})


def _update(api: Api, ref: Ref, patch: Manifest) -> Manifest:
    """A change that a webhook or an older CRD undoes is a failure. As a success it would be made again without end."""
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
