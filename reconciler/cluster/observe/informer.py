"""The informer: a local copy of one query's objects, listed once or kept current by a watch.

It takes the replies to our own writes as well as the watch, which may be seconds behind them. So a pass never sees the
cluster as it was before the last pass acted.

A kind whose CRD is missing reads as empty until it appears. But a 404 can be brief, as while an API server starts, so a
kind that had objects counts as missing only once the 404 has lasted.

A kind that only one feature needs also reads as empty while the credentials may not list it. That feature is then off.

An object that cannot be reduced is noted as unread, and costs no other object its place.
"""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from reconciler.cluster.api import Api, Listing, Query, Rejected, Watch
from reconciler.model.containment import contain
from reconciler.model.errors import Unreachable
from reconciler.model.features import DisabledFeature, missing_rule
from reconciler.model.objects import ASK_AGAIN_AFTER, Manifest, dig

T = TypeVar("T")
Key = tuple[str, str]
"""An object's namespace and name."""

_REMEMBERED_DELETIONS = 10_000


class Unread(NamedTuple):
    """What is kept of an object for which `reduce` has raised an exception."""

    cause: str
    metadata: Manifest
    node: str
    """The node that it is bound to, if it is a pod that has not ended."""
    has_stand_in: bool


class Informer(Generic[T]):
    """Holds the objects of one query, each reduced to what decisions need.

    It is the `EventHandler` of its own watch.
    """

    def __init__(
        self,
        api: Api,
        query: Query,
        reduce: Callable[[Manifest], T | None],
        on_change: Callable[[], None] | None,
        if_refused: str = "",
        stand_in: Callable[[Manifest], T | None] = lambda _: None,
    ) -> None:
        """`reduce` returns None for an object to leave out. With `on_change`, the query is watched.

        `if_refused` makes the right to list optional. It says what does not happen without it, as a
        `DisabledFeature.effect`. `stand_in` gives the value of an object for which `reduce` raises.
        """
        self._api, self.query, self._reduce, self._on_change = api, query, reduce, on_change
        self._lock = threading.Lock()
        self._values: dict[Key, T] = {}
        self._stand_in = stand_in
        self._unread: dict[Key, Unread] = {}
        self._unread_lately: dict[Key, Unread] = {}
        """Those, and the ones that have been read or have gone since `forget_recovered` was last called."""
        self._versions: dict[Key, tuple[int, str]] = {}
        """The resourceVersion and UID of each object, so that an older report never replaces a newer one."""
        self._deleted: dict[str, float] = {}
        """The version at which each of the last objects went, by UID, so that a late report does not bring one back.

        One that had only stopped matching the query comes back with a later version.
        """
        self.generation = 0
        """A count that rises whenever a reduced value changes."""
        self._watch: Watch | None = None
        self._list_at: int | None = 0
        """When to list next, or None if no list is planned."""
        self._optional = "." in query.kind.api_version and not query.kind.api_version.startswith("node.k8s.io")
        """Whether the kind comes from a CRD, and so may not be served."""
        self._missing_since: int | None = None
        self.served = True
        self._if_refused = if_refused
        self.disabled: DisabledFeature | None = None
        """The feature that is off because the last list was refused, if it was."""

    def is_due(self, now: int) -> bool:
        """True if `refresh` has to be called before the values can be trusted."""
        return (self._list_at is not None and self._list_at <= now) or bool(self._watch and self._watch.trouble())

    def refresh(self, now: int) -> None:
        """Lists the objects, and starts the watch. Raises Unreachable rather than stay behind the cluster."""
        plural, trouble = self.query.kind.plural, self._watch.trouble() if self._watch else None
        if trouble and not (self._optional or self._if_refused):
            raise Unreachable(f"the watch on {plural} is behind: {trouble}")
        if trouble:
            self.close()
        try:
            listing = self._api.list(self.query)
        except Rejected as rejection:
            if rejection.status == 403 and self._if_refused:
                self._disable(now)
                return
            if rejection.status != 404 or not self._optional:
                raise Unreachable(f"cannot list {plural}: {rejection}") from None
            self.close()
            if self._missing_since is None:
                self._missing_since = now
            if self.values() and now < self._missing_since + ASK_AGAIN_AFTER:
                raise Unreachable(f"the cluster has stopped serving {plural}, perhaps only for a moment") from None
            self._clear()
            self.served, self._list_at = False, now + ASK_AGAIN_AFTER
            return
        self.replace(listing)
        self.served, self._list_at, self._missing_since, self.disabled = True, None, None, None
        if self._on_change and self._watch is None:
            self._watch = self._api.watch(self.query, listing.version, self)

    def _disable(self, now: int) -> None:
        """Drops every value and turns the feature off, until a later list is allowed."""
        self.close()
        self._clear()
        verbs = ("list", "watch") if self._on_change else ("list",)
        self.disabled = DisabledFeature(self._if_refused, missing_rule(self.query.kind, *verbs))
        self._list_at = now + ASK_AGAIN_AFTER

    def expire(self) -> None:
        """Makes a new list due."""
        self._list_at = 0

    def close(self) -> None:
        if self._watch:
            self._watch.close()
        self._watch, self._list_at = None, 0

    def values(self) -> dict[Key, T]:
        """Returns a copy of all values, which the watch's thread does not change."""
        with self._lock:
            return dict(self._values)

    def forget_recovered(self) -> None:
        """Call this before reading any values. `unread` then covers each stand-in among them, whatever comes since."""
        with self._lock:
            self._unread_lately = dict(self._unread)

    def unread(self) -> list[Unread]:
        """Returns the objects that could not be reduced at some time since `forget_recovered`."""
        with self._lock:
            return list(self._unread_lately.values())

    def get(self, namespace: str, name: str) -> T | None:
        return self._values.get((namespace, name))

    def version(self, namespace: str, name: str) -> tuple[int, str] | None:
        """Returns the resourceVersion and the UID of an object, also of one that `reduce` has left out."""
        return self._versions.get((namespace, name))

    def replace(self, listing: Listing) -> None:
        """Takes a full listing, and forgets the objects that it shows to be gone."""
        listed = {_key(manifest) for manifest in listing.items}
        for manifest in listing.items:
            self.update(manifest)
        with self._lock:
            # An object that is newer than the listing came as the reply to a write, and is not missing.
            missing = [
                (key, uid)
                for key, (version, uid) in self._versions.items()
                if key not in listed and version <= int(listing.version)
            ]
        for key, uid in missing:
            self.forget(*key, uid, int(listing.version))

    def _clear(self) -> None:
        """Drops every value. Nothing is remembered as deleted, so a later listing can bring the same objects back."""
        with self._lock:
            self._versions.clear()
            for key in {*self._values, *self._unread}:
                self._set(key, None)

    def update(self, manifest: Manifest) -> None:
        """Takes one object, unless it is known to be deleted or a later version of it is held."""
        key, uid = _key(manifest), manifest["metadata"]["uid"]
        # Versions of one resource are increasing integers. Kubernetes guarantees it from 1.35, and etcd always has.
        version = int(manifest["metadata"]["resourceVersion"])
        # Each of our own writes comes twice, as its reply and through the watch.
        if self._versions.get(key) == (version, uid):
            return
        value, unread = self._reduced(manifest)
        with self._lock:
            if version <= self._deleted.get(uid, -1) or version < self._versions.get(key, (0, ""))[0]:
                return
            self._versions[key] = (version, uid)
            self._set(key, value, unread)

    def _reduced(self, manifest: Manifest) -> tuple[T | None, Unread | None]:
        try:
            return self._reduce(manifest), None
        except Exception as error:
            cause = contain(error, f"{self.query.kind.kind} {'/'.join(filter(None, _key(manifest)))}")
        value, has_ended = None, dig(manifest, "status", "phase") in ("Succeeded", "Failed")
        # It may trip over the same field, which has just been reported.
        with suppress(Exception):
            value = self._stand_in(manifest)
        node = "" if has_ended else str(dig(manifest, "spec", "nodeName") or "")
        return value, Unread(cause, manifest["metadata"], node, has_stand_in=value is not None)

    def remove(self, manifest: Manifest) -> None:
        self.forget(*_key(manifest), manifest["metadata"]["uid"], int(manifest["metadata"]["resourceVersion"]))

    def forget(self, namespace: str, name: str, uid: str, version: float = math.inf) -> None:
        """Drops the object with that UID as of a version, or for good. A later object of the same name stays."""
        with self._lock:
            self._deleted[uid] = max(version, self._deleted.get(uid, 0))
            if len(self._deleted) > _REMEMBERED_DELETIONS:
                del self._deleted[next(iter(self._deleted))]
            held, held_uid = self._versions.get((namespace, name), (0, ""))
            if held_uid == uid and held <= version:
                del self._versions[namespace, name]
                self._set((namespace, name), None)

    def _set(self, key: Key, value: T | None, unread: Unread | None = None) -> None:
        was_unread = self._unread.pop(key, None)
        if unread:
            self._unread[key] = self._unread_lately[key] = unread
        elif not was_unread and self._values.get(key) == value:
            return
        if value is None:
            self._values.pop(key, None)
        else:
            self._values[key] = value
        self.generation += 1
        if self._on_change:
            self._on_change()


def _key(manifest: Manifest) -> Key:
    return manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]
