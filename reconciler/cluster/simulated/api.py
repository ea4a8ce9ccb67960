"""The simulated cluster's front: requests as the API server answers them, and a step that lets time take effect."""

import builtins
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from threading import RLock
from typing import Any

import orjson

from reconciler.cluster.api import EventHandler, Listing, Propagation, Query, Rejected, Watch
from reconciler.cluster.simulated.admission import admitted_spec
from reconciler.cluster.simulated.bare_pods import workload_adapter
from reconciler.cluster.simulated.controllers import Controllers
from reconciler.cluster.simulated.scheduler import Scheduler
from reconciler.cluster.simulated.script import script_of
from reconciler.cluster.simulated.selectors import matcher
from reconciler.cluster.simulated.store import Listener, Store, is_a, is_deleting, key_of, uid_of, with_metadata
from reconciler.model.objects import POD, PREFIX, SIMULATE_RUNTIME, Kind, Manifest, Ref, dig

_SERVER_FIELDS = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp", "deletionTimestamp")


@dataclass(frozen=True, slots=True)
class _Watch:
    stop: Callable[[], None]

    def trouble(self) -> str | None:
        return None

    def close(self) -> None:
        self.stop()


class SimulatedApi:
    """Between steps, nothing happens but the writes themselves.

    A watch calls its sink during the write, under this cluster's lock. So a sink must not wait for a thread that is
    calling the cluster.
    """

    def __init__(self, objects: Iterable[Manifest], clock: Callable[[], int]) -> None:
        self._lock = RLock()
        self._clock = clock
        # Time stands still within a request or a step, even on a clock that runs.
        self._now = clock()
        self._store = Store(lambda: self._now)
        self._controllers = Controllers(self._store)
        self._scheduler = Scheduler(self._store)
        self._watchers: list[Listener] = []
        self._store.load(map(_copy, objects))
        self._store.listeners.append(self._tell_watchers)

    def step(self) -> None:
        """Let the controllers, the scheduler and the kubelets do all that is due."""
        with self._lock:
            self._now = self._clock()
            self._controllers.run()
            while self._scheduler.has_work():
                self._scheduler.run()
                self._controllers.run()

    def next_event(self) -> int | None:
        """When a step next has something to do, which is no later than now if it has work already."""
        with self._lock:
            return self._now if self._scheduler.has_work() else self._controllers.next_event()

    def objects(self) -> builtins.list[Manifest]:
        """Everything. A cluster made from it carries on where this one is."""
        with self._lock:
            return self._store.dump()

    def list(self, query: Query) -> Listing:
        with self._lock:
            items = sorted(filter(matcher(query), self._store.of_kind(query.kind)), key=key_of)
            return Listing(items, str(self._store.version))

    def watch(self, query: Query, since: str, sink: EventHandler, /) -> Watch:
        matches = matcher(query)

        def tell(old: Manifest | None, new: Manifest, gone: bool) -> None:
            if not is_a(query.kind, new):
                return
            if not gone and matches(new):
                sink.update(new)
            elif old and matches(old):
                # Like the API server, give the last state that matched, at the version of the write.
                version = new["metadata"]["resourceVersion"]
                sink.remove(new if matches(new) else with_metadata(old, resourceVersion=version))

        def stop() -> None:
            with self._lock:
                self._watchers = [watcher for watcher in self._watchers if watcher is not tell]

        with self._lock:
            if since != str(self._store.version):
                sink.replace(self.list(query))
            self._watchers = [*self._watchers, tell]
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
            return self._store.create(kind, new, dry_run=dry_run)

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
            if ref.kind != POD:
                _check_workload(new)
            return self._store.put(with_metadata(new, finalizers=finalizers))

    def delete(self, ref: Ref, propagation: Propagation) -> Manifest | None:
        with self._lock:
            self._now = self._clock()
            manifest = self._addressed(ref)
            return manifest and self._store.delete(manifest, propagation)

    def close(self) -> None:
        """Holds no connection. Each watch ends by its own `close`."""

    def _addressed(self, ref: Ref) -> Manifest | None:
        manifest = self.get(ref)
        if manifest and ref.uid and ref.uid != uid_of(manifest):
            raise Rejected(409, f"{ref.kind.kind} {ref.name} has another UID")
        return manifest

    def _tell_watchers(self, old: Manifest | None, new: Manifest, gone: bool) -> None:
        for watcher in self._watchers:
            watcher(old, new, gone)


def _check_workload(manifest: Manifest) -> bool:
    """Whether it is a workload. One that could not be simulated is refused now, and not in the middle of a step."""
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


def _copy(manifest: Manifest) -> Manifest:
    copy: Manifest = orjson.loads(orjson.dumps(manifest))
    return copy


def _merged(target: Any, patch: Any) -> Any:
    """RFC 7386, changing neither argument."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value)
    return result
