"""The simulated API server: it answers requests as a real one does, and has a step that lets time take effect."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from threading import RLock
from typing import Any

import orjson

from reconciler.cluster.api import EventHandler, Listing, Propagation, Query, Rejected, Watch
from reconciler.cluster.simulated.admission import admitted_spec
from reconciler.cluster.simulated.controllers import Controllers
from reconciler.cluster.simulated.kubelet import script_of, workload_adapter
from reconciler.cluster.simulated.resource_quota import ResourceQuotas
from reconciler.cluster.simulated.scheduler import Scheduler
from reconciler.cluster.simulated.store import Store, is_deleting, key_of, uid_of, was_created, with_metadata
from reconciler.model.objects import POD, PREFIX, SIMULATE_RUNTIME, Kind, Manifest, Ref, dig

_SERVER_FIELDS = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp", "deletionTimestamp")


@dataclass(frozen=True, slots=True)
class _Watch:
    """A simulated watch, which is never behind."""

    close: Callable[[], None]

    def trouble(self) -> str | None:
        return None


class SimulatedApi:
    """Implements `Api` in memory. Between calls of `step`, nothing happens but the writes themselves.

    A watch calls its handler during the write, under this cluster's lock. So a handler must not wait for a thread that
    is calling the cluster.
    """

    def __init__(self, objects: Iterable[Manifest], clock: Callable[[], int]) -> None:
        self._lock = RLock()
        self._clock = clock
        # Time stands still within a request or a step, even on a clock that runs.
        self._now = clock()
        self._store = Store(lambda: self._now)
        self._controllers = Controllers(self._store)
        self._scheduler = Scheduler(self._store)
        self._store.load(map(_copy, objects))
        self._quotas = ResourceQuotas(self._store, self._controllers.wake)
        self._quotas.run()

    def step(self) -> None:
        """Lets the controllers, the scheduler and the kubelets do all that is due."""
        with self._lock:
            self._now = self._clock()
            self._controllers.run()
            while self._scheduler.has_work() or self._quotas.has_work():
                self._quotas.run()
                self._scheduler.run()
                self._controllers.run()

    def leave_to_an_extender(self, resources: Collection[str]) -> None:
        """Has the scheduler look for these resources on no node."""
        self._scheduler.ignored = resources

    def name_device_classes(self, names: Mapping[str, str]) -> None:
        """Has the scheduler give a class's devices to the pods that ask for the resource which a Cluster names."""
        self._scheduler.devices.names = names

    def next_event(self) -> int | None:
        """Returns when a step next has something to do, which is no later than now if it has work already."""
        with self._lock:
            if self._scheduler.has_work() or self._quotas.has_work():
                return self._now
            times = (self._controllers.next_event(), self._quotas.next_event())
            return min((time for time in times if time is not None), default=None)

    def objects(self) -> list[Manifest]:
        """Returns every object. A cluster that is made from them carries on where this one is."""
        with self._lock:
            self._quotas.run()
            return self._store.dump()

    def leave_out(self, given: Iterable[Manifest]) -> None:
        """Removes objects of the starting state, whatever their finalizers, and frees their share of quotas."""
        with self._lock:
            for each in given:
                meta = each["metadata"]
                kind = Kind(each["apiVersion"], each["kind"], "")
                found = self._store.get(kind, meta.get("namespace", ""), meta["name"])
                if found and not was_created(uid_of(found)):
                    self._store.delete(with_metadata(found, finalizers=None), "Background")
            self._quotas.run()

    def list(self, query: Query) -> Listing:
        with self._lock:
            items = sorted(filter(_matcher(query), self._store.of_kind(query.kind)), key=key_of)
            return Listing(items, str(self._store.version))

    def watch(self, query: Query, since: str, handler: EventHandler, /) -> Watch:
        matches, watchers = _matcher(query), self._store.watchers[query.kind.api_version, query.kind.kind]

        def tell(old: Manifest | None, new: Manifest, gone: bool) -> None:
            if not gone and matches(new):
                handler.update(new)
            elif old and matches(old):
                # Like the API server, give the last state that matched, at the version of the write.
                version = new["metadata"]["resourceVersion"]
                handler.remove(new if matches(new) else with_metadata(old, resourceVersion=version))

        def stop() -> None:
            with self._lock:
                if tell in watchers:
                    watchers.remove(tell)

        with self._lock:
            if since != str(self._store.version):
                handler.replace(self.list(query))
            watchers.append(tell)
        return _Watch(stop)

    def get(self, ref: Ref) -> Manifest | None:
        with self._lock:
            return self._store.get(ref.kind, ref.namespace, ref.name)

    def create(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        new = {"metadata": {}, **_copy(manifest), "apiVersion": kind.api_version, "kind": kind.kind}
        if _check_workload(new):
            new["status"] = {}
        with self._lock:
            self._now = self._clock()
            if kind == POD:
                spec = admitted_spec(self._store, new["metadata"].get("namespace", "default"), new["spec"])
                new |= {"spec": spec, "status": {"phase": "Pending"}}
            created = self._store.create(kind, new, dry_run=dry_run)
            # The API server enters a new object in its quotas' status before it answers.
            self._quotas.run()
            return created

    def patch(self, ref: Ref, patch: Manifest) -> Manifest:
        with self._lock:
            old = self._addressed(ref)
            if old is None:
                raise Rejected(404, f"{ref.kind.kind} {ref.name} is not found")
            meta = old["metadata"]
            if ref.version and ref.version != meta["resourceVersion"]:
                raise Rejected(409, f"{ref.kind.kind} {ref.name} has been modified")
            new = with_metadata(_merged(old, _copy(patch)), **{field: meta.get(field) for field in _SERVER_FIELDS})
            finalizers = dig(new, "metadata", "finalizers") or None
            if is_deleting(old) and set(finalizers or ()) - set(meta.get("finalizers") or ()):
                raise Rejected(422, "metadata.finalizers: Forbidden")
            # A pod that is bound has a nodeName, which a new one may not.
            if ref.kind != POD and not _only_holds_or_releases(patch):
                _check_workload(new)
            return self._store.put(with_metadata(new, finalizers=finalizers))

    def delete(
        self, ref: Ref, propagation: Propagation, *, force: bool = False, if_unchanged: bool = False
    ) -> Manifest | None:
        with self._lock:
            self._now = self._clock()
            manifest = self._addressed(ref)
            if manifest and if_unchanged and ref.version not in ("", manifest["metadata"]["resourceVersion"]):
                raise Rejected(409, f"{ref.kind.kind} {ref.name} has been modified")
            return manifest and self._store.delete(manifest, propagation, 0 if force else None)

    def close(self) -> None:
        """Does nothing, as there is no connection. Each watch ends by its own `close`."""

    def _addressed(self, ref: Ref) -> Manifest | None:
        """Returns the object that a write is for, if it exists. Raises Rejected if its name has another UID."""
        manifest = self.get(ref)
        if manifest and ref.uid and ref.uid != uid_of(manifest):
            raise Rejected(409, f"{ref.kind.kind} {ref.name} has another UID")
        return manifest


def _check_workload(manifest: Manifest) -> bool:
    """Returns whether the manifest is a workload, and raises Rejected if it is one that cannot be simulated.

    That way it is refused when it is written, and not in the middle of a step.
    """
    adapter = workload_adapter(manifest)
    if adapter is None:
        return False
    # A spec may not carry this product's own labels, but a launched workload does.
    if problems := [p for p in adapter.problems(manifest) if not any(str(step).startswith(PREFIX) for step in p.path)]:
        raise Rejected(422, f"{'.'.join(map(str, problems[0].path))}: {problems[0].message}")
    try:
        script_of(manifest)
    except ValueError as error:
        raise Rejected(422, f"metadata.annotations[{SIMULATE_RUNTIME}]: {error}") from None
    return True


def _only_holds_or_releases(patch: Manifest) -> bool:
    """True if a patch changes nothing but finalizers, so that the object need not be validated again."""
    return patch.keys() == {"metadata"} and patch["metadata"].keys() == {"finalizers"}


def _copy(manifest: Manifest) -> Manifest:
    return dict(orjson.loads(orjson.dumps(manifest)))


def _merged(target: Any, patch: Any) -> Any:
    """Returns the target with a JSON merge patch (RFC 7386) applied. Neither argument is changed."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value)
    return result


def _matcher(query: Query) -> Callable[[Manifest], bool]:
    """Returns a test of whether a manifest matches the query's namespace and selectors."""
    labels = _terms(query.labels)
    fields = [(key.split("."), equal, value) for key, equal, value in _terms(query.fields)]
    namespace = query.namespace if query.kind.namespaced else ""

    def matches(manifest: Manifest) -> bool:
        meta = manifest["metadata"]
        own = meta.get("labels") or {}
        return (
            (not namespace or meta.get("namespace") == namespace)
            and all(key in own if value is None else (own.get(key) == value) == equal for key, equal, value in labels)
            and all(((dig(manifest, *path) or "") == value) == equal for path, equal, value in fields)
        )

    return matches


def _terms(selector: str) -> list[tuple[str, bool, str | None]]:
    """Returns each term's key, whether it asks for equality, and its value: None if the key need only exist."""
    parts = (term.partition("=") for term in selector.split(",") if term)
    return [(key.removesuffix("!"), not key.endswith("!"), value if sign else None) for key, sign, value in parts]
