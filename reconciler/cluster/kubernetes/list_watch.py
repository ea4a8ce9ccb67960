"""Lists the objects of a query page by page, and keeps a handler current from a watch of them."""

import contextlib
import random
import threading
import time
from collections.abc import Callable

import orjson
from urllib3 import BaseHTTPResponse

from reconciler.cluster.api import EventHandler, Listing, Query, Rejected, ignoring
from reconciler.cluster.kubernetes.pauses import LONGEST_PAUSE
from reconciler.cluster.kubernetes.transport import JSON, Transport, path_of, tidy
from reconciler.cluster.messages import safe_message
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.objects import Manifest, dig

_METADATA = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
_EXPIRED = 410
_LIST_TRIES = 3
_FIRST_DELAY = 0.05
_LONGEST_DELAY = 5.0
_STEADY_SECONDS = 0.5
"""A watch that ends sooner than this counts as a failure, so that it is not reopened in a tight loop."""


def list_all(transport: Transport, query: Query) -> Listing:
    """Returns all objects that match. It starts over if the API server lets the list expire between two pages."""
    for _ in range(_LIST_TRIES):
        with ignoring(_EXPIRED):
            return _read_pages(transport, query)
    raise Unreachable(f"The list of {query.kind.plural} expired {_LIST_TRIES} times before it could be read.")


def _read_pages(transport: Transport, query: Query) -> Listing:
    items: list[Manifest] = []
    parameters = _selectors(query) | {"limit": transport.limits.page_size}
    accept = _METADATA if query.metadata_only else JSON
    while True:
        page = transport.call("GET", path_of(query.kind, query.namespace), parameters, accept=accept)
        version = dig(page, "metadata", "resourceVersion")
        if not version or "items" not in page:
            raise Unreachable(f"The cluster's answer is not a list of {query.kind.plural}. Check the server's address.")
        items += (tidy(query.kind, item) for item in page["items"] or [])
        parameters["continue"] = page["metadata"].get("continue", "")
        if not parameters["continue"]:
            return Listing(items, version)


def _selectors(query: Query) -> dict[str, str | int]:
    return {"labelSelector": query.labels, "fieldSelector": query.fields}


class Watcher:
    """Keeps a watch open on a thread of its own, and says whenever its handler may have fallen behind.

    After any fault it lists again, because a watch that is resumed gives no sign of when it has caught up.

    A version that has expired is no fault. Events get no bookmarks, so theirs expires whenever etcd is compacted. The
    objects are listed again at once, and `trouble` waits for that list in place of reporting the gap.
    """

    def __init__(
        self,
        transport: Transport,
        query: Query,
        since: str,
        handler: EventHandler,
        on_close: Callable[["Watcher"], None],
    ) -> None:
        self._transport = transport
        self._query = query
        self._version = since
        self._handler = handler
        self._on_close = on_close
        self._trouble: str | None = None
        self._was_refused = False
        """Whether the server asked for a pause in answer to the last watch request."""
        self._settled = threading.Event()
        """Cleared while the objects are listed again after an expiry."""
        self._settled.set()
        self._response: BaseHTTPResponse | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"watch-{query.kind.plural}", daemon=True)
        self._thread.start()

    def trouble(self) -> str | None:
        if self._trouble is None and not self._settled.wait(self._transport.limits.reply_seconds):
            return f"The watch of {self._query.kind.plural} has expired, and they are still being listed again."
        if self._closed.is_set() or not self._thread.is_alive():
            return f"The watch of {self._query.kind.plural} has ended."
        return self._trouble

    def close(self) -> None:
        self._closed.set()
        self._settled.set()
        self._on_close(self)
        if response := self._response:
            # It may have ended by itself meanwhile.
            with contextlib.suppress(OSError, RuntimeError, ValueError):
                response.shutdown()

    def _run(self) -> None:
        """Opens one watch after another until it is closed, and backs off while they fail."""
        delay = _FIRST_DELAY
        while not self._closed.is_set():
            began, pause = time.monotonic(), 0.0
            try:
                self._follow_past_expiry()
            except ReconcilerError as error:
                self._trouble = str(error)
                pause = error.retry_after if isinstance(error, Unreachable) else 0
            except Exception as error:
                # Its text could quote an object.
                self._trouble = f"A change to {self._query.kind.plural} could not be read ({type(error).__name__})."
            else:
                if time.monotonic() - began > _STEADY_SECONDS:
                    delay = _FIRST_DELAY
                    continue
                self._trouble = f"The cluster ends each watch of {self._query.kind.plural} at once."
            self._settled.set()
            self._closed.wait(pause + delay * random.uniform(0.5, 1))
            delay = min(delay * 2, _LONGEST_DELAY)

    def _follow_past_expiry(self) -> None:
        """Runs one watch request, and another after a new list if its version has expired."""
        with ignoring(_EXPIRED):
            self._follow()
            return
        self._settled.clear()
        self._follow()

    def _follow(self) -> None:
        """Runs one watch request to its end, after a new listing if the last one failed or expired."""
        if self._was_refused:
            # A full list is far dearer than a watch, and is of no use until a watch is taken again.
            with ignoring(_EXPIRED):
                _hang_up(self._open())
        if self._trouble or not self._settled.is_set():
            listing = list_all(self._transport, self._query)
            if self._closed.is_set():
                return
            self._handler.replace(listing)
            self._version = listing.version
        response = self._response = self._open()
        self._trouble = None
        self._settled.set()
        try:
            self._read_events(response)
        finally:
            self._response = None
            _hang_up(response)

    def _open(self) -> BaseHTTPResponse:
        """Sends a watch request, from the version that the handler has reached."""
        parameters: dict[str, str | int] = {
            **_selectors(self._query),
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": self._transport.limits.watch_seconds,
        }
        self._was_refused = False
        try:
            return self._transport.stream(path_of(self._query.kind, self._query.namespace), parameters)
        except Unreachable as error:
            self._was_refused = error.retry_after > 0
            raise

    def _read_events(self, response: BaseHTTPResponse) -> None:
        """Delivers each line of the response as an event, until the response ends or this watch is closed."""
        chunks, rest = self._transport.chunks(response), b""
        while not self._closed.is_set() and (chunk := next(chunks, b"")):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                if line and not self._closed.is_set():
                    self._deliver(orjson.loads(line))

    def _deliver(self, event: Manifest) -> None:
        kind, manifest = self._query.kind, event["object"]
        if event["type"] == "ERROR":
            raise _error_in(manifest, kind.plural)
        self._version = manifest["metadata"]["resourceVersion"]
        if event["type"] == "DELETED":
            self._handler.remove(tidy(kind, manifest))
        elif event["type"] != "BOOKMARK":
            self._handler.update(tidy(kind, manifest))


def _error_in(status: Manifest, plural: str) -> ReconcilerError:
    """Returns the error for a status that came in a watch as an event, with any pause that it asks for."""
    message = f"The watch of {plural} failed: {safe_message(status)}"
    if status.get("code") == _EXPIRED:
        return Rejected(_EXPIRED, message)
    error = Unreachable(message)
    error.retry_after = min(float(dig(status, "details", "retryAfterSeconds") or 0), LONGEST_PAUSE)
    return error


def _hang_up(response: BaseHTTPResponse) -> None:
    response.close()
    response.release_conn()
