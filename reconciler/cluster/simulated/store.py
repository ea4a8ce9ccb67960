"""The simulated API server's storage: versions, UIDs, finalizers and the indexes that keep a step's work small.

A stored manifest is never changed, only replaced, so it can be handed out with no copy.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from reconciler.cluster.api import Propagation, Rejected
from reconciler.model.objects import NAMESPACE, POD, PREFIX, STAMP_ANNOTATION, Kind, Manifest, dig
from reconciler.model.pods import DEFAULT_GRACE
from reconciler.model.times import format_instant, parse_instant

FOREGROUND = "foregroundDeletion"

_SYSTEM = "kube-system"
_SYSTEM_UID = "00000000-0000-4000-a000-000000000000"
_CREATED_UID = "00000000-0000-4000-8000-"
"""The prefix of the UIDs of objects that are made in the simulation."""
_GIVEN_UID = "00000000-0000-4000-9000-"
"""The prefix of the UIDs that objects of the starting state get if they have none."""
_LAST_VERSION = PREFIX + "simulate-version"

Listener = Callable[[Manifest | None, Manifest, bool], None]
"""A callback that takes an object before a write, the object after it, and whether the write removed it."""


class Key(NamedTuple):
    """What names an object: its kind, namespace and name."""

    api_version: str
    kind: str
    namespace: str
    name: str


def key_of(manifest: Manifest) -> Key:
    meta = manifest["metadata"]
    return Key(manifest["apiVersion"], manifest["kind"], meta.get("namespace", ""), meta["name"])


def is_a(kind: Kind, manifest: Manifest) -> bool:
    return bool(manifest["kind"] == kind.kind and manifest["apiVersion"] == kind.api_version)


def uid_of(manifest: Manifest) -> str:
    return str(manifest["metadata"]["uid"])


def owners_of(manifest: Manifest) -> list[str]:
    """Returns the UIDs of an object's owners."""
    return [owner["uid"] for owner in manifest["metadata"].get("ownerReferences") or () if "uid" in owner]


def is_deleting(manifest: Manifest) -> bool:
    return bool(manifest["metadata"].get("deletionTimestamp"))


def grace_ends(manifest: Manifest) -> int | None:
    """Returns when a deleted pod is killed, or None if it is not in a grace period."""
    meta = manifest["metadata"]
    if is_deleting(manifest) and meta.get("deletionGracePeriodSeconds") and was_created(meta["uid"]):
        return parse_instant(meta["deletionTimestamp"])
    return None


def was_created(uid: str) -> bool:
    """True if the object was made in the simulation. Those of the starting state are left as they were given."""
    return uid.startswith(_CREATED_UID)


def with_metadata(manifest: Manifest, **fields: object) -> Manifest:
    """Returns a copy with these metadata fields set. A field that is set to None is removed."""
    return manifest | {"metadata": {k: v for k, v in (manifest["metadata"] | fields).items() if v is not None}}


class Store:
    """Holds every object of a simulated cluster, and tells its listeners of each write."""

    def __init__(self, clock: Callable[[], int]) -> None:
        self.clock = clock
        self.version = 0
        self.listeners: list[Listener] = []
        self.admission: list[Callable[[Manifest], None]] = []
        """The checks that a new object has to pass. Each raises Rejected to refuse it."""
        self.watchers: dict[tuple[str, str], list[Listener]] = defaultdict(list)
        """The listeners that are told only of one kind, by its API version and name."""
        self.by_uid: dict[str, Manifest] = {}
        self.silent_nodes: set[str] = set()
        """The nodes whose kubelet does not answer, so that no pod of theirs is reported as started, ended or gone."""
        self._by_kind: dict[tuple[str, str], dict[Key, Manifest]] = defaultdict(dict)
        self._by_namespace: dict[str, set[str]] = {}
        self._by_owner: dict[str, set[str]] = {}

    def load(self, objects: Iterable[Manifest]) -> None:
        """Adds the objects of the starting state, and the namespaces that they need."""
        given = list({key_of(manifest): manifest for manifest in objects}.values())
        versions = (
            str(dig(m, "metadata", _LAST_VERSION) or dig(m, "metadata", "resourceVersion") or "") for m in given
        )
        self.version = max((int(version) for version in versions if version.isdecimal()), default=0)
        present = {m["metadata"]["name"] for m in given if is_a(NAMESPACE, m)}
        needed = {_SYSTEM, "default", *(key_of(m).namespace for m in given)} - present - {""}
        implied = [{"apiVersion": "v1", "kind": NAMESPACE.kind, "metadata": {"name": name}} for name in sorted(needed)]
        for manifest in (*implied, *given):
            self._index(None, self._completed(manifest), gone=False)

    def dump(self) -> list[Manifest]:
        """Returns every object, in a form that `load` takes.

        kube-system carries the last version, which may be a removed object's, so that no UID is used again.
        """
        return [
            with_metadata(manifest, **{_LAST_VERSION: str(self.version)}) if _is_system(manifest) else manifest
            for manifest in self.by_uid.values()
        ]

    def get(self, kind: Kind, namespace: str, name: str) -> Manifest | None:
        key = Key(kind.api_version, kind.kind, namespace if kind.namespaced else "", name)
        return self._by_kind[key[:2]].get(key)

    def of_kind(self, kind: Kind) -> Iterable[Manifest]:
        return self._by_kind[kind.api_version, kind.kind].values()

    def content(self, namespace: str) -> list[Manifest]:
        """Returns the objects in a namespace."""
        return [self.by_uid[uid] for uid in sorted(self._by_namespace.get(namespace, ()))]

    def dependents(self, owner: str) -> list[Manifest]:
        """Returns the objects that the object with this UID owns."""
        return [self.by_uid[uid] for uid in sorted(self._by_owner.get(owner, ()))]

    def is_unattended(self, pod: Manifest) -> bool:
        """True if the pod is on a silent node."""
        return bool(self.silent_nodes) and dig(pod, "spec", "nodeName") in self.silent_nodes

    def create(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False, unchecked: bool = False) -> Manifest:
        meta = manifest["metadata"]
        namespace = meta.get("namespace", "default") if kind.namespaced else None
        if namespace is not None:
            home = self.get(NAMESPACE, "", namespace)
            if home is None:
                raise Rejected(404, f"namespace {namespace} is not found")
            if is_deleting(home):
                raise Rejected(403, f"namespace {namespace} is being terminated")
        if not (meta.get("name") or meta.get("generateName")):
            raise Rejected(422, "metadata.name: Required value")
        name = meta.get("name") or f"{meta['generateName'][:55]}{self.version + 1:05x}"
        created = with_metadata(
            manifest | {"apiVersion": kind.api_version, "kind": kind.kind},
            name=name,
            namespace=namespace,
            uid=f"{_CREATED_UID}{self.version + 1:012x}",
            creationTimestamp=format_instant(self.clock()),
            deletionTimestamp=None,
        )
        if not unchecked:
            for check in self.admission:
                check(created)
        if self.get(kind, namespace or "", name):
            raise Rejected(409, f"{kind.kind} {name} already exists")
        return created if dry_run else self.put(created)

    def put(self, manifest: Manifest) -> Manifest:
        """Writes an object, and returns it as stored. One that is being deleted goes as soon as nothing holds it."""
        old = self.by_uid.get(uid_of(manifest))
        gone = is_deleting(manifest) and not self._is_held(manifest)
        if old is not None and manifest == old and not gone:
            return old
        self.version += 1
        new = with_metadata(manifest, resourceVersion=str(self.version))
        self._index(old, new, gone=gone)
        return new

    def delete(self, manifest: Manifest, propagation: Propagation, grace: int | None = None) -> Manifest | None:
        """Marks an object as deleted. Returns it if something still holds it, or None if it is gone.

        `grace` replaces a pod's own grace period. A grace of 0 also ends one that has begun.
        """
        meta = manifest["metadata"]
        finalizers = [name for name in meta.get("finalizers") or () if name != FOREGROUND]
        if propagation == "Foreground":
            finalizers.append(FOREGROUND)
        if is_a(NAMESPACE, manifest):
            manifest = manifest | {"status": {"phase": "Terminating"}}
        if not is_deleting(manifest):
            seconds = self._time_to_stop(manifest) if grace is None else grace
            when = format_instant(self.clock() + seconds)
            manifest = with_metadata(manifest, deletionTimestamp=when, deletionGracePeriodSeconds=seconds or grace)
        elif grace == 0:
            manifest = _without_grace(manifest)
        self.put(with_metadata(manifest, finalizers=finalizers or None))
        return self.by_uid.get(meta["uid"])

    def _time_to_stop(self, manifest: Manifest) -> int:
        """Returns the grace period of an object that is being deleted.

        A running pod takes all of the period that it states, and stops at once if it states none. So does one that
        was given a second in place of its job's 0: that second is for a silent node, and not for the program. On a
        silent node, a pod that states none gets the default, because nobody reports that it has stopped.
        """
        if not (is_a(POD, manifest) and was_created(uid_of(manifest))):
            return 0
        phase, stated = dig(manifest, "status", "phase"), dig(manifest, "spec", "terminationGracePeriodSeconds")
        if self.is_unattended(manifest) and phase in ("Pending", "Running"):
            return DEFAULT_GRACE if stated is None else int(stated)
        if phase != "Running" or (stated == 1 and self._is_stamped_without_grace(manifest)):
            return 0
        return int(stated or 0)

    def _is_stamped_without_grace(self, manifest: Manifest) -> bool:
        """True if the stamp of the object, or of an owner above it, says that its job states no time to stop."""
        if stamp := dig(manifest, "metadata", "annotations", STAMP_ANNOTATION):
            return '"grace":' not in stamp
        owners = (self.by_uid[uid] for uid in owners_of(manifest) if uid in self.by_uid)
        return any(map(self._is_stamped_without_grace, owners))

    def _is_held(self, manifest: Manifest) -> bool:
        """True if a grace period, a finalizer or a namespace's content keeps a deleted object from going."""
        meta = manifest["metadata"]
        if grace_ends(manifest) is not None:
            return True
        return bool(meta.get("finalizers")) or (is_a(NAMESPACE, manifest) and meta["name"] in self._by_namespace)

    def _completed(self, manifest: Manifest) -> Manifest:
        """Returns an object of the starting state with what the API server would have filled in."""
        meta = manifest["metadata"]
        if not (meta.get("uid") and str(meta.get("resourceVersion")).isdecimal()):
            self.version += 1
            manifest = with_metadata(
                manifest,
                uid=meta.get("uid") or (_SYSTEM_UID if _is_system(manifest) else f"{_GIVEN_UID}{self.version:012x}"),
                resourceVersion=str(self.version),
                creationTimestamp=meta.get("creationTimestamp") or format_instant(self.clock()),
            )
        if is_a(POD, manifest) and not dig(manifest, "status", "phase"):
            phase = "Running" if dig(manifest, "spec", "nodeName") else "Pending"
            manifest = manifest | {"status": (manifest.get("status") or {}) | {"phase": phase}}
        return with_metadata(manifest, **{_LAST_VERSION: None})

    def _index(self, old: Manifest | None, new: Manifest, *, gone: bool) -> None:
        """Enters one write in the indexes, and tells the listeners."""
        key, uid = key_of(new), uid_of(new)
        for owner in owners_of(old) if old else ():
            _unindex(self._by_owner, owner, uid)
        if gone:
            del self.by_uid[uid], self._by_kind[key[:2]][key]
            _unindex(self._by_namespace, key.namespace, uid)
        else:
            self.by_uid[uid] = self._by_kind[key[:2]][key] = new
            self._by_namespace.setdefault(key.namespace, set()).add(uid)
            for owner in owners_of(new):
                self._by_owner.setdefault(owner, set()).add(uid)
        for listener in (*self.listeners, *self.watchers.get(key[:2], ())):
            listener(old, new, gone)


def _without_grace(pod: Manifest) -> Manifest:
    """Returns a deleted pod with its grace period ended, which dates the timestamp back to the first request."""
    meta = pod["metadata"]
    asked = parse_instant(meta["deletionTimestamp"]) - (meta.get("deletionGracePeriodSeconds") or 0)
    return with_metadata(pod, deletionTimestamp=format_instant(asked), deletionGracePeriodSeconds=0)


def _is_system(manifest: Manifest) -> bool:
    return is_a(NAMESPACE, manifest) and manifest["metadata"]["name"] == _SYSTEM


def _unindex(index: dict[str, set[str]], group: str, uid: str) -> None:
    uids = index.get(group, set())
    uids.discard(uid)
    if not uids:
        index.pop(group, None)
