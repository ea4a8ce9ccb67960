"""A loopback proxy in front of a real API server, which records requests and injects faults by rule."""

import contextlib
import json
import re
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import urllib3

from tests.support.client import write_kubeconfig


class Request(NamedTuple):
    """A request that the proxy received."""

    method: str
    path: str
    body: object


@dataclass
class Rule:
    """A fault: `act` handles the next `times` requests that match the method and the path."""

    method: str
    path: str
    times: float
    act: object


class Delayed:
    """A request that the proxy holds back until the test delivers it."""

    def __init__(self):
        self.arrived, self.released, self._answered = threading.Event(), threading.Event(), threading.Event()

    def deliver(self):
        """Let it reach the server, whether or not its sender still waits. Returns the status of the answer."""
        self.released.set()
        assert self._answered.wait(30)
        return self._status

    def __call__(self, handler):
        self.arrived.set()
        self.released.wait()
        response = handler._forward()
        self._status = response.status
        self._answered.set()
        handler.answer(response.status, response.json(), {})


class Proxy:
    """The proxy, to be used as a context manager. Its `kubeconfig` has the product's rights.

    Each fault takes a method ("" for any), a pattern for the path and query, and the number of requests to affect.
    """

    def __init__(self, plane, folder):
        self.requests = []
        self._plane = plane
        self._rules = []
        self._connections = set()
        self._silenced = set()
        self._lock = threading.Lock()
        self._pool = urllib3.PoolManager(ca_certs=str(plane.authority), maxsize=16, retries=False)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.kubeconfig = write_kubeconfig(folder / "proxy-kubeconfig", self.url, {"token": plane.product_token})

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self.cut()
        self._server.server_close()

    @property
    def writes(self):
        """The requests that would change something, other than those to the lease."""
        writes = (each for each in self.requests if each.method != "GET" and "dryRun" not in each.path)
        return [each for each in writes if "/leases" not in each.path]

    def fail(self, status, method="", path="", times=1, retry_after=None):
        """Answer with a status, and pass nothing on."""
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        return self._add(method, path, times, lambda handler: handler.answer(status, _status(status), headers))

    def drop_reply(self, method="", path="", times=1):
        """Let the server act, then hang up."""
        return self._add(method, path, times, _Handler.drop_reply)

    def hang(self, method="", path="", times=1):
        """Pass nothing on, and never answer."""
        return self._add(method, path, times, lambda handler: handler.rfile.read())

    @contextlib.contextmanager
    def delay(self, method="", path=""):
        """Hold one request back until it is told to `deliver`."""
        delayed = Delayed()
        self._add(method, path, 1, delayed)
        try:
            yield delayed
        finally:
            delayed.released.set()

    def expire_watch(self, path="", times=1, as_event=False):
        """Tell the next watch that its version is too old."""
        status, body = (200, {"type": "ERROR", "object": _status(410)}) if as_event else (410, _status(410))
        return self._add("GET", f"{path}.*watch=", times, lambda handler: handler.answer(status, body, {}))

    def silence_watches(self):
        """Keep the open watches open, but send them nothing more."""
        self._silenced |= self._connections.copy()

    def cut(self):
        """Hang up on every open connection."""
        for connection in self._connections.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def down(self):
        """Hang up on every connection and every request within the block."""
        rule = Rule("", "", float("inf"), _Handler.hang_up)
        self._rules.insert(0, rule)
        self.cut()
        try:
            yield
        finally:
            rule.times = 0

    def _add(self, *fields):
        rule = Rule(*fields)
        self._rules.append(rule)
        return rule

    def _action_for(self, request):
        with self._lock:
            self.requests.append(request)
            for rule in self._rules:
                if rule.times > 0 and rule.method in ("", request.method) and re.search(rule.path, request.path):
                    rule.times -= 1
                    return rule.act
        return _Handler.relay


def _status(code):
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "injected fault"}


class _Handler(BaseHTTPRequestHandler):
    """Serves one connection, by the proxy's rules or else by relaying to the API server."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.proxy = self.server.proxy
        self.proxy._connections.add(self.connection)
        with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):
            super().handle()
        self.proxy._connections.discard(self.connection)

    def log_message(self, *_):
        pass

    def dispatch(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.proxy._action_for(Request(self.command, self.path, json.loads(self.body or "null")))(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = dispatch

    def answer(self, status, body, headers):
        self._begin(status, {"Content-Type": "application/json", **headers})
        self._send(json.dumps(body).encode() + b"\n")
        self._send(b"")

    def hang_up(self):
        self.close_connection = True

    def drop_reply(self):
        self._forward().read()
        self.hang_up()

    def relay(self):
        response = self._forward()
        with contextlib.closing(response):
            kept = ("Content-Type", "Content-Encoding", "Retry-After")
            self._begin(response.status, {key: response.headers[key] for key in kept if key in response.headers})
            for chunk in response.stream(decode_content=False):
                self._send(chunk)
            self._send(b"")

    def _forward(self):
        url, headers = self.proxy._plane.url + self.path, dict(self.headers)
        return self.proxy._pool.urlopen(self.command, url, body=self.body, headers=headers, preload_content=False)

    def _begin(self, status, headers):
        self.send_response(status)
        for key, value in {**headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(key, value)
        self.end_headers()

    def _send(self, chunk):
        if "watch=" not in self.path or self.connection not in self.proxy._silenced:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
