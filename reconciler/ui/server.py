"""The pages over HTTP: their routes, their headers, and the check of the host that a request names."""

import asyncio
import hashlib
import ipaddress
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web

from reconciler.service.daemon.endpoints import one_request_per_connection
from reconciler.ui.reading import Options, Reading
from reconciler.ui.rendering import CONTENT_POLICY
from reconciler.ui.site import Response, respond

_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}
_AUTHORITY = re.compile(r"(\[[^]]*\]|[^:]*)(:\d*)?")


def is_loopback(authority: str) -> bool:
    """Whether HOST or HOST:PORT can only mean this machine. No name but `localhost` can, as DNS may give any."""
    found = _AUTHORITY.fullmatch(authority)
    host = found[1].strip("[]").lower() if found else ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class PageRoutes:
    """The routes of the pages."""

    answer: Callable[[str], Awaitable[Response]]
    """Gives what is at an address, without holding up the event loop."""
    loopback: bool
    """The server listens on loopback. A request that names another host then comes from a page of that host."""

    def application(self) -> web.Application:
        app = web.Application(middlewares=[one_request_per_connection])
        self.add_to(app)
        return app

    def add_to(self, app: web.Application) -> None:
        """Answer every path that the application's earlier routes leave."""
        app.router.add_get("/{address:.*}", self._get)

    async def _get(self, request: web.Request) -> web.Response:
        if self.loopback and not is_loopback(request.headers.get("Host", "")):
            return web.Response(status=403, text="these pages are served to localhost only\n", headers=_HEADERS)
        status, content_type, body = await self.answer(request.rel_url.raw_path.removeprefix("/"))
        headers = {**_HEADERS, "Content-Type": content_type}
        if status == 200:
            tag = hashlib.sha256(body).hexdigest()[:32]
            headers["ETag"] = f'"{tag}"'
            if any(each.value == tag for each in request.if_none_match or ()):
                return web.Response(status=304, headers=headers)
        return web.Response(status=status, body=body, headers=headers)


def in_threads(latest: Callable[[], Reading], options: Options) -> Callable[[str], Awaitable[Response]]:
    """An `answer` that renders the latest reading in a thread of this process."""
    return lambda address: asyncio.to_thread(respond, latest(), address, options)
