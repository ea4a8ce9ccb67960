"""Answers requests for pages in the process of `run`, at little cost and with a bound on how many may wait."""

import asyncio
import gc
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager

from aiohttp import web

from reconciler.service.daemon.endpoints import MAX_CONNECTIONS, REQUEST_SECONDS
from reconciler.service.daemon.pages import CloneState
from reconciler.ui.reading import Options
from reconciler.ui.server import PageRoutes, is_loopback
from reconciler.ui.site import Response
from reconciler.ui.worker.messages import Setup
from reconciler.ui.worker.supervisor import Supervisor

MAX_WAITING = MAX_CONNECTIONS // 2
"""How many requests may wait for the worker. The other connections are left to probes and webhooks."""
WAIT_SECONDS = 0.8 * REQUEST_SECONDS
_ASK_EVERY = 0.1
_NOT_READY = Response(
    503,
    "text/html; charset=utf-8",
    b'<!doctype html><html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1">'
    b'<meta name="color-scheme" content="light dark"><meta http-equiv="refresh" content="5">'
    b"<title>Not ready</title><main><h1>The pages are not ready</h1>"
    b"<p>They are busy, or Git has not been read yet. This page tries again by itself.</p>"
    b"<p>If this lasts, the reconciler's log says why. Jobs do not depend on the pages.</p></main></html>",
)


class WorkerPages:
    """The pages of a repository as `run` serves them."""

    def __init__(self, repo: str, ref: str | None, listen: str, hosts: Collection[str], *, show_values: bool) -> None:
        """`hosts` are the names that a proxy on loopback may pass on."""
        self._supervisor = Supervisor(Setup(repo, ref, Options(show_values), gc.get_threshold()))
        self._routes = PageRoutes(self._answer, is_loopback(listen), hosts)
        self._waiting = 0

    def add_to(self, app: web.Application) -> None:
        self._routes.add_to(app)

    def following(self, state: Callable[[], CloneState | None]) -> AbstractContextManager[None]:
        self._routes.warn_if_open()
        return self._supervisor.following(state)

    def wake(self) -> None:
        self._supervisor.wake()

    async def _answer(self, address: str) -> Response:
        if cached := self._supervisor.cache.get(address):
            return cached
        if self._waiting >= MAX_WAITING:
            return _NOT_READY
        self._waiting += 1
        try:
            return await asyncio.wait_for(self._rendered(address), WAIT_SECONDS)
        except TimeoutError:
            return _NOT_READY
        finally:
            self._waiting -= 1

    async def _rendered(self, address: str) -> Response:
        """The page, from this worker or from the next."""
        while True:
            answer = self._supervisor.render(address)
            response = await asyncio.wrap_future(answer) if answer else None
            if response:
                return response
            await asyncio.sleep(_ASK_EVERY)
