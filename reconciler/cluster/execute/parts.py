"""The objects of a job beside its workload: storage made before it, and parts made after it that it owns.

Owned parts are deleted with the workload by Kubernetes itself, so they need no finalizer and no clean-up of ours.
"""

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.observe.cache import ClusterCache
from reconciler.cluster.observe.pod_views import attempt_key
from reconciler.model.errors import Unreachable
from reconciler.model.objects import OWNER_LABEL, PERSISTENT_VOLUME, Manifest, Ref, dig, ref_of
from reconciler.model.shared_specs import SOURCES
from reconciler.workloads.registry import kind_of


class Parts:
    def __init__(self, api: Api, mirror: ClusterCache, owner: str) -> None:
        self._api, self._mirror, self._owner = api, mirror, owner

    def provide(self, manifest: Manifest, *, dry_run: bool = False) -> None:
        """Make a PersistentVolume or a claim, unless it is there."""
        ref = ref_of(kind_of(manifest), manifest)
        if (found := self._api.get(ref)) is None:
            manifest["metadata"]["labels"][OWNER_LABEL] = self._owner
            try:
                created = self._api.create(ref.kind, manifest, dry_run=dry_run)
            except Rejected as rejection:
                # Another job that starts in this pass may mount it too.
                if rejection.status != 409:
                    raise
            else:
                if not dry_run:
                    self._mirror.note(ref, created)
        elif not self._is_ours(found):
            raise Rejected(409, f"{ref} exists and is not this repository's. Use claimName to mount it")
        elif found["metadata"].get("deletionTimestamp"):
            raise Rejected(409, f"{ref} is being deleted")
        elif any(not _says(found["spec"].get(key), manifest["spec"].get(key)) for key in SOURCES):
            raise Rejected(409, f"{ref} has another source than its Volume. Delete it and its claim")
        elif ref.kind == PERSISTENT_VOLUME and dig(found, "status", "phase") == "Released" and not dry_run:
            # It still names the claim that was deleted, and binds to no other until it forgets that.
            self._api.patch(ref_of(ref.kind, found), {"spec": {"claimRef": {"uid": None, "resourceVersion": None}}})

    def rehearse(self, manifest: Manifest) -> None:
        """Raises Rejected if a part would be refused, before the workload starts without it."""
        ref = ref_of(kind_of(manifest), manifest)
        try:
            self._api.create(ref.kind, manifest, dry_run=True)
        except Rejected as rejection:
            if rejection.status != 409:
                raise
            self._leftover(ref, manifest)

    def attach(self, manifest: Manifest, workload: Ref) -> None:
        ref, kind = ref_of(kind_of(manifest), manifest), workload.kind
        owner = {"apiVersion": kind.api_version, "kind": kind.kind, "name": workload.name, "uid": workload.uid}
        manifest["metadata"]["ownerReferences"] = [owner | {"blockOwnerDeletion": True}]
        for _ in range(2):
            try:
                self._mirror.note(ref, self._api.create(ref.kind, manifest))
                return
            except Rejected as rejection:
                if rejection.status != 409:
                    raise
            if (found := self._leftover(ref, manifest)) and _is_owned_by(found, workload):
                self._mirror.note(ref, found)
                return
            if found:
                old = ref_of(ref.kind, found)
                self._mirror.note(old, self._api.delete(old, "Background"))
        raise Unreachable(f"{ref} of the last attempt is not gone yet")

    def _leftover(self, ref: Ref, manifest: Manifest) -> Manifest | None:
        """What holds the name, if that is of the same job."""
        found = self._api.get(ref)
        if found and not (self._is_ours(found) and attempt_key(found)[0] == attempt_key(manifest)[0]):
            raise Rejected(409, f"{ref} exists and is not this job's")
        return found

    def _is_ours(self, manifest: Manifest) -> bool:
        return bool(dig(manifest, "metadata", "labels", OWNER_LABEL) == self._owner)


def _is_owned_by(manifest: Manifest, workload: Ref) -> bool:
    return any(owner["uid"] == workload.uid for owner in manifest["metadata"].get("ownerReferences") or ())


def _says(found: object, wanted: object) -> bool:
    """The API server adds defaults, and leaves out empty values."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        return all(_says(found.get(key), value) for key, value in wanted.items())
    return (found or None) == (wanted or None)
