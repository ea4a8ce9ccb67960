"""A small HTTP server on loopback, with or without TLS, from which stand-ins for outside systems are made."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Exchange(BaseHTTPRequestHandler):
    """One request, with its `body`, and the means to answer it."""

    def handle(self):
        # A client that does not trust the certificate hangs up.
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.act(self)

    do_POST = do_CONNECT = do_GET

    def answer(self, status, body=None, headers=None):
        data = json.dumps(body).encode()
        self.send_response(status)
        for key, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(data)


@contextmanager
def serving(act, tls=None, handler=Exchange):
    """Calls `act` with the `Exchange` of each request, and yields the server's HOST:PORT."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.act = act
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
