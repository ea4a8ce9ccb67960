"""One query, listed once or kept current by a watch. A kind whose CRD is missing reads as empty, until it appears.

A 404 can pass, as while an API server starts. So a kind that had objects is missing only once the 404 has lasted.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

from reconciler.cluster.api import Api, Query, Rejected, Watch
from reconciler.cluster.observe.store import Store
from reconciler.model.errors import Unreachable
from reconciler.model.objects import ASK_AGAIN_AFTER, Manifest

T = TypeVar("T")


class Informer(Store[T], Generic[T]):
    def __init__(
        self, api: Api, query: Query, reduce: Callable[[Manifest], T | None], on_change: Callable[[], None] | None
    ) -> None:
        super().__init__(reduce, on_change or (lambda: None))
        self._api, self.query, self._watched = api, query, on_change is not None
        self._watch: Watch | None = None
        self._list_at: int | None = 0
        self._optional = "." in query.kind.api_version and not query.kind.api_version.startswith("node.k8s.io")
        self._missing_since: int | None = None
        self.served = True

    def is_due(self, now: int) -> bool:
        return (self._list_at is not None and self._list_at <= now) or bool(self._watch and self._watch.trouble())

    def refresh(self, now: int) -> None:
        """Raises Unreachable rather than leave the store behind the cluster."""
        plural, trouble = self.query.kind.plural, self._watch.trouble() if self._watch else None
        if trouble and not self._optional:
            raise Unreachable(f"the watch on {plural} is behind: {trouble}")
        if trouble:
            self.close()
        try:
            listing = self._api.list(self.query)
        except Rejected as rejection:
            if rejection.status != 404 or not self._optional:
                raise Unreachable(f"cannot list {plural}: {rejection}") from None
            self.close()
            if self._missing_since is None:
                self._missing_since = now
            if self.values() and now < self._missing_since + ASK_AGAIN_AFTER:
                raise Unreachable(f"the cluster has stopped serving {plural}, perhaps only for a moment") from None
            self.clear()
            self.served, self._list_at = False, now + ASK_AGAIN_AFTER
            return
        self.replace(listing)
        self.served, self._list_at, self._missing_since = True, None, None
        if self._watched and self._watch is None:
            self._watch = self._api.watch(self.query, listing.version, self)

    def expire(self) -> None:
        self._list_at = 0

    def close(self) -> None:
        if self._watch:
            self._watch.close()
        self._watch, self._list_at = None, 0
