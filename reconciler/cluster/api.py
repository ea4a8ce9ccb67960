"""The part of the Kubernetes API that this product uses, in plain JSON.

The real and the simulated cluster both implement it. Everything above it is shared, so the two cannot be observed or
acted on differently.
"""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, Protocol

from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.objects import Kind, Manifest, Ref

Propagation = Literal["Foreground", "Background"]

IN_FLIGHT_FOR = 120
"""For how many seconds a create that got no answer may still land: twice what the API server gives a request."""


class Rejected(ReconcilerError):
    """The API server's definite refusal: the request changed nothing. Where that is not known, `Unreachable` is raised.

    The message gives only the field and the reason, because the API server echoes the values that it was sent.
    """

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Outdated(Rejected):
    """The object changed after the snapshot, so the step was not applied. The next pass decides again."""


class Query(NamedTuple):
    """The objects to list or watch. An empty namespace means all of them."""

    kind: Kind
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    """Like `labels`, selectors of the forms `a=b` and `a!=b`, joined by commas. A label may also be just `a`."""
    metadata_only: bool = False
    """Whether a list may leave out all but the objects' metadata."""


class Listing(NamedTuple):
    """The objects that matched a query, and the resourceVersion from which a watch carries on."""

    items: list[Manifest]
    version: str


class EventHandler(Protocol):
    """Receives the changes that a watch reports, on any thread."""

    def replace(self, listing: Listing) -> None:
        """Takes a new full listing, after a gap in the watch. An object that it lacks has been deleted."""

    def update(self, manifest: Manifest) -> None:
        """Takes an object that was created or changed."""

    def remove(self, manifest: Manifest) -> None:
        """Takes an object that was deleted, or that no longer matches the query."""


class Watch(Protocol):
    """A running watch, which reports to its handler until it is closed."""

    def trouble(self) -> str | None:
        """Returns why the handler may have fallen behind the cluster, or None if it is current."""

    def close(self) -> None: ...


class Api(Protocol):
    """The requests that this product sends to a cluster.

    It is safe to call from several threads. Every manifest that it returns has its `apiVersion` and `kind`.
    """

    def list(self, query: Query) -> Listing:
        """Returns everything that matches, as of one moment no earlier than the call."""

    def watch(self, query: Query, since: str, handler: EventHandler, /) -> Watch:
        """Keeps a handler current from the version of a listing on, and lists again whenever there is a gap."""

    def get(self, ref: Ref) -> Manifest | None:
        """Returns the object of that name, whatever its UID, or None if there is none."""

    def create(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        """Creates an object and returns it. Validation is strict, so an unknown field is refused and not dropped."""

    def patch(self, ref: Ref, patch: Manifest) -> Manifest:
        """Applies a JSON merge patch, and returns the object.

        It is rejected with 409 unless the ref's UID, and its version if it has one, still match. A patch of nothing but
        `status` goes to the status subresource.
        """

    def delete(
        self, ref: Ref, propagation: Propagation, *, force: bool = False, if_unchanged: bool = False
    ) -> Manifest | None:
        """Deletes an object. Returns it if finalizers keep it, or None if it is gone.

        It is rejected with 409 if the name now has another UID, and with `if_unchanged` also if the ref has a version
        that is out of date. With `force`, a pod goes without its grace period, and without its kubelet's word that it
        has ended.
        """

    def close(self) -> None: ...


class LogApi(Api, Protocol):
    """An `Api` that can also read logs, which only a real cluster has."""

    def log(
        self, pod: Ref, container: str, *, follow: bool, tail: int | None, since: str
    ) -> Generator[bytes, None, None]:
        """Yields pieces of a log whose lines start with their time. `since` counts in whole seconds.

        The first piece is empty, and comes as soon as the request has been answered.
        """


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Leaves the block quietly if a request in it is rejected with one of these HTTP statuses."""
    try:
        yield
    except Rejected as rejection:
        if rejection.status not in statuses:
            raise


def read_object(api: Api, ref: Ref) -> Manifest | None:
    """Returns the object of that name, or None if there is none.

    A read that is refused raises `Unreachable`, because it says nothing about whether the object exists.
    """
    try:
        return api.get(ref)
    except Rejected as rejection:
        raise Unreachable(f"cannot read {ref}: {rejection}") from None


def list_or_empty(api: Api, query: Query, *statuses: int) -> list[Manifest]:
    """Returns the objects that match, or none if the list is rejected with one of these HTTP statuses.

    A 404 says that the cluster does not serve the kind, and a 403 that these credentials may not list it.
    """
    with ignoring(*statuses):
        return api.list(query).items
    return []
