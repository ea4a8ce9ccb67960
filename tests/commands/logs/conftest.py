"""A stand-in for the kubelet's log endpoint, which the real API server calls on loopback."""

import ssl
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit

import pytest

from reconciler.model.objects import NODE


class Endpoint(BaseHTTPRequestHandler):
    """It ends a followed stream at once, as a proxy may, so that following has to resume, unless it `streams`."""

    def do_GET(self):
        url, node = urlsplit(self.path), self.server.node
        query, key = dict(parse_qsl(url.query)), tuple(url.path.split("/")[-2:])
        with node.changed:
            node.changed.wait_for(lambda: not node.hangs)
            whole, is_dropped = node.logs[key], key[0] in node.dropped
        lines = [line for line in whole.splitlines(keepends=True) if line[:19] >= query.get("sinceTime", "")[:19]]
        lines = lines[max(0, len(lines) - int(query.get("tailLines", len(lines)))) :]
        with suppress(OSError):
            self.send_response(200)
            self.end_headers()
            if is_dropped:
                self.wfile.write(b"unable to retrieve container logs for containerd://0")
                return
            self.wfile.write("".join(lines).encode())
            if query.get("follow") and node.streams:
                self._stream(key, len(whole))

    def _stream(self, key, sent):
        node = self.server.node
        with node.changed:
            node.followed.append(key[0])
            while True:
                self.wfile.write(node.logs[key][sent:].encode())
                sent = len(node.logs[key])
                if key[0] in node.dropped or not node.streams:
                    return
                node.changed.wait()

    def log_message(self, *_):
        pass


class NodeLogs:
    """The logs on one node. Calling it adds lines to a container's."""

    def __init__(self):
        self.logs, self.changed, self._ticks = defaultdict(str), threading.Condition(), count()
        self.streams = self.hangs = False
        self.followed, self.dropped = [], set()
        """The pod of each stream that has been opened, and the pods whose logs are gone."""

    def __call__(self, pod, *texts, container="main", end="\n"):
        with self.changed:
            for text in texts:
                log = self.logs[pod, container]
                time = f"2027-01-05T09:00:00.{next(self._ticks):09}Z " if log[-1:] in ("", "\n") else ""
                self.logs[pod, container] = f"{log}{time}{text}{end}"
            self.changed.notify_all()

    def exits(self, pod, *last_words):
        """A deleted pod ends, and its log is dropped at once: only a stream that is open gets its last words."""
        with self.changed:
            self(pod, *last_words)
            self.dropped.add(pod)

    def release(self):
        """End every request that waits."""
        with self.changed:
            self.streams = self.hangs = False
            self.changed.notify_all()


@pytest.fixture
def prints(kube):
    """Adds a node, and gives its `NodeLogs`."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(kube.folder / "apiserver.crt", kube.folder / "apiserver.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.socket, server.node = tls.wrap_socket(server.socket, server_side=True), NodeLogs()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        kube.add_node("n1")
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        kube.patch(NODE, "", "n1", {"status": status}, "status")
        yield server.node
        server.node.release()
        server.shutdown()
