"""The simulated controller manager: garbage collection, namespace deletion, and the workloads' timers.

Only objects that a write or a timer has woken are looked at, so idle ones cost nothing.
"""

import heapq

from reconciler.cluster.simulated.bare_pods import is_bare_pod, run_bare_pod, workload_adapter
from reconciler.cluster.simulated.store import (
    FOREGROUND,
    Store,
    grace_ends,
    is_a,
    is_deleting,
    owners_of,
    uid_of,
    was_created,
    with_metadata,
)
from reconciler.cluster.simulated.workloads import WorkloadController
from reconciler.model.objects import NAMESPACE, NODE, POD, RUNTIME_CLASS, Manifest, dig
from reconciler.model.times import format_instant
from reconciler.workloads.registry import adapters


class Controllers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._woken: set[str] = set()
        self._due: dict[str, int] = {}
        self._timers: list[tuple[int, str]] = []
        store.listeners.append(self._notice)

    def next_event(self) -> int | None:
        return self._store.clock() if self._woken else self._next_timer()

    def run(self) -> None:
        now = self._store.clock()
        while (due := self._next_timer()) is not None and due <= now:
            uid = heapq.heappop(self._timers)[1]
            del self._due[uid]
            self._woken.add(uid)
        while self._woken:
            for uid in sorted(self._woken):
                self._woken.discard(uid)
                if manifest := self._store.by_uid.get(uid):
                    self._look_at(manifest)

    def _next_timer(self) -> int | None:
        while self._timers and self._due.get(self._timers[0][1]) != self._timers[0][0]:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else None

    def _look_at(self, manifest: Manifest) -> None:
        uid = uid_of(manifest)
        if (deadline := grace_ends(manifest)) is not None:
            self._let_stop(manifest, deadline)
        elif FOREGROUND in (manifest["metadata"].get("finalizers") or ()) and is_deleting(manifest):
            self._due.pop(uid, None)
            self._collect_dependents(manifest)
        elif is_a(NAMESPACE, manifest) and is_deleting(manifest):
            for content in self._store.content(manifest["metadata"]["name"]):
                if not is_deleting(content):
                    self._store.delete(content, "Background")
            self._store.put(manifest)
        elif not is_deleting(manifest) and self._is_abandoned(manifest):
            self._store.delete(manifest, "Background")
        elif was_created(uid) and (adapter := workload_adapter(manifest)):
            bare = is_bare_pod(manifest)
            due = (
                run_bare_pod(self._store, manifest)
                if bare
                else WorkloadController(self._store, adapter, manifest).run()
            )
            self._set_timer(uid, due)

    def _set_timer(self, uid: str, due: int | None) -> None:
        if due is None:
            self._due.pop(uid, None)
        elif self._due.get(uid) != due:
            self._due[uid] = due
            heapq.heappush(self._timers, (due, uid))

    def _let_stop(self, pod: Manifest, deadline: int) -> None:
        """At the end of its grace period the kubelet deletes a pod again, with none. That dates the request back."""
        if self._store.clock() < deadline:
            self._set_timer(uid_of(pod), deadline)
            return
        asked = deadline - pod["metadata"]["deletionGracePeriodSeconds"]
        self._store.put(with_metadata(pod, deletionTimestamp=format_instant(asked), deletionGracePeriodSeconds=0))

    def _collect_dependents(self, owner: Manifest) -> None:
        uid = uid_of(owner)
        for dependent in self._store.dependents(uid):
            if not is_deleting(dependent):
                self._store.delete(
                    dependent, "Foreground" if self._store.dependents(uid_of(dependent)) else "Background"
                )
        references = (ref for left in self._store.dependents(uid) for ref in left["metadata"]["ownerReferences"])
        if not any(ref.get("uid") == uid and ref.get("blockOwnerDeletion") for ref in references):
            finalizers = [name for name in owner["metadata"]["finalizers"] if name != FOREGROUND]
            self._store.put(with_metadata(owner, finalizers=finalizers or None))

    def _is_abandoned(self, manifest: Manifest) -> bool:
        """Whether its owners or its node are gone. A starting state leaves out its pods' owners, which live on."""
        owners = owners_of(manifest)
        if owners and all(was_created(owner) and owner not in self._store.by_uid for owner in owners):
            return True
        node = dig(manifest, "spec", "nodeName") if is_a(POD, manifest) and was_created(uid_of(manifest)) else None
        return bool(node) and self._store.get(NODE, "", str(node)) is None

    def _notice(self, _: Manifest | None, new: Manifest, gone: bool) -> None:
        uid, owners = uid_of(new), owners_of(new)
        self._woken.update(owner for owner in owners if owner in self._store.by_uid)
        if gone:
            self._due.pop(uid, None)
            self._woken.discard(uid)
            self._woken.update(map(uid_of, self._affected_by_removal(new)))
        elif is_deleting(new) or workload_adapter(new) or self._is_abandoned(new):
            self._woken.add(uid)
        elif is_a(RUNTIME_CLASS, new):
            self._woken.update(uid_of(waiting) for a in adapters() for waiting in self._store.of_kind(a.kind))

    def _affected_by_removal(self, manifest: Manifest) -> list[Manifest]:
        affected = self._store.dependents(uid_of(manifest))
        namespace = self._store.get(NAMESPACE, "", manifest["metadata"].get("namespace", ""))
        if namespace and is_deleting(namespace):
            affected.append(namespace)
        if is_a(NODE, manifest):
            name = manifest["metadata"]["name"]
            affected += (pod for pod in self._store.of_kind(POD) if dig(pod, "spec", "nodeName") == name)
        return affected
