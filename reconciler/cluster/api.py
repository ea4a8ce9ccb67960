"""The part of the Kubernetes API that this product uses, in plain JSON.

The real and the simulated cluster both implement it. Everything above it is shared, so the two cannot be observed or
acted on differently.
"""

from typing import Literal, NamedTuple, Protocol

from reconciler.model.errors import ReconcilerError
from reconciler.model.objects import Kind, Manifest, Ref

Propagation = Literal["Foreground", "Background"]


class Rejected(ReconcilerError):
    """A definite no: the request changed nothing. Where that is not known, `Unreachable` is raised.

    The message gives the field and the reason only, because the API server echoes the values it was sent.
    """

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Query(NamedTuple):
    kind: Kind
    namespace: str = ""
    labels: str = ""
    fields: str = ""
    """Selectors of the forms `a=b`, `a!=b` and (labels only) `a`, joined by commas."""


class Listing(NamedTuple):
    items: list[Manifest]
    version: str


class EventHandler(Protocol):
    """Receives a watch, on any thread."""

    def replace(self, listing: Listing) -> None: ...

    def update(self, manifest: Manifest) -> None: ...

    def remove(self, manifest: Manifest) -> None: ...


class Watch(Protocol):
    def trouble(self) -> str | None:
        """Why the sink may have fallen behind the cluster, if it may."""

    def close(self) -> None: ...


class Api(Protocol):
    """Safe to call from several threads. Every manifest handed out has its `apiVersion` and `kind`."""

    def list(self, query: Query) -> Listing:
        """Everything that matches, as of one moment no earlier than the call."""

    def watch(self, query: Query, since: str, sink: EventHandler, /) -> Watch:
        """Keep a sink current from the version of a listing on, listing again whenever there is a gap."""

    def get(self, ref: Ref) -> Manifest | None:
        """The object of that name, whatever its UID."""

    def create(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        """With strict field validation."""

    def patch(self, ref: Ref, patch: Manifest) -> Manifest:
        """A JSON merge patch. Rejected with 409 unless the ref's UID, and its version if it has one, still match.

        A patch of nothing but `status` goes to the status subresource.
        """

    def delete(self, ref: Ref, propagation: Propagation) -> Manifest | None:
        """The object if finalizers keep it, or None if it is gone. Rejected with 409 if the name has another UID."""

    def close(self) -> None: ...
