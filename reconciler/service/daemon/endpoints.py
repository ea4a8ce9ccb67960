"""HTTP for `run`: probes, metrics and the webhook. No request takes a lock of the loop, so none can hold up a pass."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

from reconciler.forges.webhooks import MAX_BYTES, is_authentic
from reconciler.model.errors import UsageError

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 64
REQUEST_SECONDS = 10.0
_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class Endpoints(NamedTuple):
    unhealthy: Callable[[], str]
    unready: Callable[[], str]
    """Each says why, or nothing if all is well."""
    metrics: Callable[[], bytes]
    wake: Callable[[], None]
    secret: bytes
    """Without one, there is no webhook."""


@contextmanager
def listening(address: str, endpoints: Endpoints) -> Iterator[int]:
    """Gives the port."""
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16 and host.isascii()):
        raise UsageError(f'--listen: "{address}" is not HOST:PORT. Try 127.0.0.1:8080.')
    try:
        server = _Server(host.strip("[]"), int(port), endpoints)
    except OSError as error:
        raise UsageError(f"--listen: cannot listen on {address}: {error.strerror}.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        log.info("Listening on %s:%s", host, server.server_address[1])
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, host: str, port: int, endpoints: Endpoints) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.endpoints, self._places = endpoints, threading.Semaphore(MAX_CONNECTIONS)
        super().__init__((host, port), _Handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        # A socket's own timeout starts again with each byte.
        deadline = threading.Timer(REQUEST_SECONDS, _hang_up, [request])
        deadline.daemon = True
        try:
            deadline.start()
            with suppress(OSError):
                super().finish_request(request, client_address)
        finally:
            deadline.cancel()
            self._places.release()


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        endpoints, path = self.server.endpoints, self.path.partition("?")[0]
        if path == "/metrics":
            self._answer(200, endpoints.metrics().decode())
        elif probe := {"/healthz": endpoints.unhealthy, "/readyz": endpoints.unready}.get(path):
            trouble = probe()
            self._answer(503 if trouble else 200, trouble or "ok")
        else:
            self._answer(404, "not found")

    def do_POST(self) -> None:
        endpoints, length = self.server.endpoints, self.headers.get("Content-Length", "")
        if self.path.partition("?")[0] != "/webhook" or not endpoints.secret:
            self._answer(404, "not found")
        elif not length.isdecimal():
            self._answer(411, "Content-Length is needed")
        elif len(length) > 20 or int(length) > MAX_BYTES:
            self._answer(413, f"the limit is {MAX_BYTES} bytes")
        elif is_authentic(endpoints.secret, self.headers, self._body(int(length))):
            endpoints.wake()
            self._answer(202, "fetching")
        else:
            self._answer(401, "wrong signature or token")

    def log_message(self, format: str, *args: Any) -> None:
        """Probes would flood the log, and a request line may hold anything."""

    def _body(self, left: int) -> Iterator[bytes]:
        while left:
            if not (chunk := self.rfile.read(min(left, 2**16))):
                raise ConnectionError("the body ended early")
            left -= len(chunk)
            yield chunk

    def _answer(self, status: int, text: str) -> None:
        body = text.removesuffix("\n").encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", _TEXT)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
