"""Keeps a sink current from a watch, and says so whenever it may have fallen behind."""

import contextlib
import random
import threading
import time
from collections.abc import Callable, Iterator

import orjson
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from reconciler.cluster.api import EventHandler, Query
from reconciler.cluster.execute.messages import safe_message
from reconciler.cluster.kubernetes.resources import list_all, path_of, selectors, tidy
from reconciler.cluster.kubernetes.transport import Transport
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.objects import Manifest

_FIRST_DELAY = 0.05
_LONGEST_DELAY = 5.0
_STEADY_SECONDS = 0.5


class Watcher:
    """After any fault it lists again: a watch that is resumed gives no sign of when it has caught up."""

    def __init__(
        self, transport: Transport, query: Query, since: str, sink: EventHandler, on_close: Callable[["Watcher"], None]
    ) -> None:
        self._transport = transport
        self._query = query
        self._version = since
        self._sink = sink
        self._on_close = on_close
        self._trouble: str | None = None
        self._response: BaseHTTPResponse | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"watch-{query.kind.plural}", daemon=True)
        self._thread.start()

    def trouble(self) -> str | None:
        if self._closed.is_set() or not self._thread.is_alive():
            return f"The watch of {self._query.kind.plural} has ended."
        return self._trouble

    def close(self) -> None:
        self._closed.set()
        self._on_close(self)
        if response := self._response:
            # It may have ended by itself meanwhile.
            with contextlib.suppress(OSError, RuntimeError, ValueError):
                response.shutdown()

    def _run(self) -> None:
        delay = _FIRST_DELAY
        while not self._closed.is_set():
            began = time.monotonic()
            try:
                self._follow()
            except ReconcilerError as error:
                self._trouble = str(error)
            except Exception as error:
                # Its text could quote an object.
                self._trouble = f"A change to {self._query.kind.plural} could not be read ({type(error).__name__})."
            else:
                if time.monotonic() - began > _STEADY_SECONDS:
                    delay = _FIRST_DELAY
                    continue
                self._trouble = f"The cluster ends each watch of {self._query.kind.plural} at once."
            self._closed.wait(delay * random.uniform(0.5, 1))
            delay = min(delay * 2, _LONGEST_DELAY)

    def _follow(self) -> None:
        query = self._query
        if self._trouble:
            listing = list_all(self._transport, query)
            if self._closed.is_set():
                return
            self._sink.replace(listing)
            self._version = listing.version
        parameters: dict[str, str | int] = {
            **selectors(query),
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": self._transport.limits.watch_seconds,
        }
        response = self._response = self._transport.stream(path_of(query.kind, query.namespace), parameters)
        self._trouble = None
        try:
            for line in self._lines(response):
                self._take(orjson.loads(line))
        finally:
            self._response = None
            response.close()
            response.release_conn()

    def _lines(self, response: BaseHTTPResponse) -> Iterator[bytes]:
        rest = b""
        try:
            while not self._closed.is_set() and (chunk := response.read1(1 << 16)):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from (line for line in lines if line and not self._closed.is_set())
        except (HTTPError, OSError) as error:
            raise self._transport.lost(error) from None

    def _take(self, event: Manifest) -> None:
        kind, manifest = self._query.kind, event["object"]
        if event["type"] == "ERROR":
            raise Unreachable(f"The watch of {kind.plural} failed: {safe_message(manifest)}")
        self._version = manifest["metadata"]["resourceVersion"]
        if event["type"] == "DELETED":
            self._sink.remove(tidy(kind, manifest))
        elif event["type"] != "BOOKMARK":
            self._sink.update(tidy(kind, manifest))
