"""The HTTP server of `run`: probes, metrics, the webhook and, if they are asked for, the pages.

It is an aiohttp application, on an event loop in a thread of its own. No request takes a lock of the reconcile loop, so
none can hold up a pass. A handler that computes for long does so in another thread, so that probes are still answered.
"""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from reconciler.forges.webhooks import MAX_BYTES, is_authentic
from reconciler.model.errors import UsageError
from reconciler.service.daemon.pages import Pages

log = logging.getLogger(__name__)
# aiohttp logs each request that is malformed or cut off. Anyone who can connect could flood the log that way.
_CLIENTS_FAULT = (HttpProcessingError, OSError, UnicodeError)
log.addFilter(lambda entry: not (entry.exc_info and isinstance(entry.exc_info[1], _CLIENTS_FAULT)))

MAX_CONNECTIONS = 64
REQUEST_SECONDS = 10.0
"""How long a connection may stay open, however slowly its client sends or reads."""
_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class Routes(Protocol):
    """What a server answers."""

    def application(self) -> web.Application: ...


@dataclass(frozen=True)
class Endpoints:
    """The routes of the server, and the functions of the daemon that answer them."""

    unhealthy: Callable[[], str]
    """Says why the process needs a restart, or nothing if it does not."""
    unready: Callable[[], str]
    """Says why the process is not ready, or nothing if it is."""
    metrics: Callable[[], bytes]
    on_delivery: Callable[[], None]
    """Called for each authentic delivery of the webhook."""
    secret: bytes
    """The webhook's secret. Without one, there is no webhook."""
    pages: Pages | None = None

    def application(self) -> web.Application:
        app = web.Application(middlewares=[one_request_per_connection])
        app.router.add_get("/healthz", partial(_probe, self.unhealthy))
        app.router.add_get("/readyz", partial(_probe, self.unready))
        app.router.add_get("/metrics", self._metrics)
        if self.secret:
            app.router.add_post("/webhook", self._webhook)
        if self.pages:
            self.pages.add_to(app)
        return app

    async def _metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=await asyncio.to_thread(self.metrics), headers={"Content-Type": _PROMETHEUS_TEXT})

    async def _webhook(self, request: web.Request) -> web.Response:
        """Check a delivery as it arrives. The body is never held whole, since anyone may send one."""
        if request.content_length is None:
            return web.Response(status=411, text="Content-Length is needed\n")
        if request.content_length > MAX_BYTES:
            return web.Response(status=413, text=f"the limit is {MAX_BYTES} bytes\n")
        if not await is_authentic(self.secret, request.headers, request.content.iter_any()):
            return web.Response(status=401, text="wrong signature or token\n")
        self.on_delivery()
        return web.Response(status=202, text="fetching\n")


async def _probe(trouble: Callable[[], str], _: web.Request) -> web.Response:
    why = trouble()
    return web.Response(status=503 if why else 200, text=f"{why or 'ok'}\n")


@web.middleware
async def one_request_per_connection(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turn keep-alive off, because the deadline of a connection that is used again could fall within any request."""
    try:
        response = await handler(request)
    except web.HTTPError as refusal:
        response = web.Response(status=refusal.status, text=f"{refusal.reason.lower()}\n", headers=refusal.headers)
    response.force_close()
    return response


@contextmanager
def listening(address: str, endpoints: Routes) -> Iterator[int]:
    """Serve the endpoints at HOST:PORT for as long as the context lasts, and give the port that was bound."""
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16 and host.isascii()):
        raise UsageError(f'--listen: "{address}" is not HOST:PORT. Try 127.0.0.1:8080.')
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        # asyncio's own socket would be for IPv6 alone on `[::]`, where this one also takes IPv4.
        listener = socket.create_server(
            (host.strip("[]"), int(port)), family=family, dualstack_ipv6=":" in host and socket.has_dualstack_ipv6()
        )
    except OSError as error:
        # The library adds the address in brackets, which the message has already.
        cause = str(error.strerror).partition(" (while")[0]
        raise UsageError(f"--listen: cannot listen on {address}: {cause}.") from None
    bound_port, stop = listener.getsockname()[1], Future[None]()
    thread = threading.Thread(target=asyncio.run, args=[_serve(listener, endpoints.application(), stop)], daemon=True)
    thread.start()
    log.info("Listening on %s:%s", host, bound_port)
    try:
        yield bound_port
    finally:
        stop.set_result(None)
        thread.join()


async def _serve(listener: socket.socket, app: web.Application, stop: Future[None]) -> None:
    # A signature is of the body as it was sent, and a body that is not unpacked cannot outgrow its limit.
    runner = web.AppRunner(app, logger=log, access_log=None, auto_decompress=False, shutdown_timeout=0.1)
    await runner.setup()
    assert runner.server is not None
    with closing(await asyncio.get_running_loop().create_server(partial(_Limits, runner.server), sock=listener)):
        await asyncio.wrap_future(stop)
    await runner.cleanup()


@dataclass
class _Limits(asyncio.Protocol):
    """Hands a new connection to aiohttp with a deadline, or drops it if too many are open. aiohttp limits neither."""

    server: web.Server

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        if len(self.server.connections) >= MAX_CONNECTIONS:
            transport.abort()
            return
        handler = self.server()
        transport.set_protocol(handler)
        handler.connection_made(transport)
        asyncio.get_running_loop().call_later(REQUEST_SECONDS, self._hang_up, handler, transport)

    def _hang_up(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        if handler in self.server.connections:
            transport.abort()
