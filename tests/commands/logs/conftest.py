"""A stand-in for the kubelet's log endpoint, which the real API server calls on loopback."""

import ssl
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit

import pytest

from reconciler.model.objects import NODE


class Endpoint(BaseHTTPRequestHandler):
    """It ends a followed stream at once, as a proxy may, so that following has to resume."""

    def do_GET(self):
        url = urlsplit(self.path)
        query, (pod, container) = dict(parse_qsl(url.query)), url.path.split("/")[-2:]
        lines = [line for line in self.server.logs[pod, container] if line[:19] >= query.get("sinceTime", "")[:19]]
        lines = lines[max(0, len(lines) - int(query.get("tailLines", len(lines)))) :]
        self.send_response(200)
        self.end_headers()
        self.wfile.write("".join(lines).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def prints(kube):
    """Adds a node, and gives a function that adds lines to a container's log."""
    tls, ticks = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), count()
    tls.load_cert_chain(kube.folder / "apiserver.crt", kube.folder / "apiserver.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.socket, server.logs = tls.wrap_socket(server.socket, server_side=True), defaultdict(list)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        kube.add_node("n1")
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        kube.patch(NODE, "", "n1", {"status": status}, "status")

        def add(pod, *texts, container="main"):
            server.logs[pod, container] += [f"2027-01-05T09:00:00.{next(ticks):09}Z {text}\n" for text in texts]

        yield add
        server.shutdown()
