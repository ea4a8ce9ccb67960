"""A local copy of one query, reduced to what decisions need.

It takes the replies to our own writes as well as the watch, which may be seconds behind them: a pass never sees the
cluster as it was before the last pass acted.
"""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from reconciler.cluster.api import Listing
from reconciler.model.objects import Manifest

T = TypeVar("T")
Key = tuple[str, str]

_REMEMBERED_DELETIONS = 10_000


class Store(Generic[T]):
    def __init__(self, reduce: Callable[[Manifest], T | None], on_change: Callable[[], None]) -> None:
        self._reduce, self._on_change = reduce, on_change
        self._lock = threading.Lock()
        self._values: dict[Key, T] = {}
        self._versions: dict[Key, tuple[int, str]] = {}
        self._deleted: dict[str, None] = {}
        self.generation = 0
        """Rises whenever a reduced value changes."""

    def values(self) -> dict[Key, T]:
        with self._lock:
            return dict(self._values)

    def get(self, namespace: str, name: str) -> T | None:
        return self._values.get((namespace, name))

    def replace(self, listing: Listing) -> None:
        listed = {_key(manifest) for manifest in listing.items}
        for manifest in listing.items:
            self.update(manifest)
        with self._lock:
            missing = [
                (k, uid) for k, (v, uid) in self._versions.items() if k not in listed and v <= int(listing.version)
            ]
        for key, uid in missing:
            self.forget(*key, uid)

    def clear(self) -> None:
        """Nothing is remembered as deleted, so a later listing can bring the same objects back."""
        with self._lock:
            self._versions.clear()
            for key in list(self._values):
                self._set(key, None)

    def update(self, manifest: Manifest) -> None:
        key, uid = _key(manifest), manifest["metadata"]["uid"]
        # Versions of one resource are increasing integers. Kubernetes guarantees it from 1.35, and etcd always has.
        version = int(manifest["metadata"]["resourceVersion"])
        # Each of our own writes comes twice, as its reply and through the watch.
        if self._versions.get(key) == (version, uid):
            return
        value = self._reduce(manifest)
        with self._lock:
            if uid in self._deleted or version < self._versions.get(key, (0, ""))[0]:
                return
            self._versions[key] = (version, uid)
            self._set(key, value)

    def remove(self, manifest: Manifest) -> None:
        self.forget(*_key(manifest), manifest["metadata"]["uid"])

    def forget(self, namespace: str, name: str, uid: str) -> None:
        with self._lock:
            self._deleted[uid] = None
            if len(self._deleted) > _REMEMBERED_DELETIONS:
                del self._deleted[next(iter(self._deleted))]
            if self._versions.get((namespace, name), (0, ""))[1] == uid:
                del self._versions[namespace, name]
                self._set((namespace, name), None)

    def _set(self, key: Key, value: T | None) -> None:
        if self._values.get(key) == value:
            return
        if value is None:
            del self._values[key]
        else:
            self._values[key] = value
        self.generation += 1
        self._on_change()


def _key(manifest: Manifest) -> Key:
    return manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]
