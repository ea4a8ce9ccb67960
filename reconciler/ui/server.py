"""The pages over HTTP: their routes, their headers, and the check of the host that a request names."""

import asyncio
import hashlib
import ipaddress
import logging
import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from aiohttp import web

from reconciler.service.daemon.endpoints import one_request_per_connection
from reconciler.ui.addresses import with_query
from reconciler.ui.reading import Options, Reading
from reconciler.ui.rendering import CONTENT_POLICY
from reconciler.ui.site import Response, respond

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}
_AUTHORITY = re.compile(r"(\[[^]]*\]|[^:]*)(:\d*)?")
_REFUSAL = "these pages are served to localhost only. For a proxy on this machine, name its host with --allow-host\n"


def is_loopback(authority: str) -> bool:
    """Whether HOST or HOST:PORT can only mean this machine. No name but `localhost` can, as DNS may give any."""
    host = _host_of(authority)
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _host_of(authority: str) -> str:
    found = _AUTHORITY.fullmatch(authority)
    return found[1].strip("[]").lower() if found else ""


@dataclass(frozen=True)
class PageRoutes:
    """The routes of the pages."""

    answer: Callable[[str], Awaitable[Response]]
    """Gives what is at an address, without holding up the event loop."""
    loopback: bool
    """The server listens on loopback. A request that names another host then comes from a page of that host."""
    hosts: Collection[str] = ()
    """The other hosts that may be named on loopback, since a proxy there passes them on."""

    def application(self) -> web.Application:
        app = web.Application(middlewares=[one_request_per_connection])
        self.add_to(app)
        return app

    def add_to(self, app: web.Application) -> None:
        """Answer every path that the application's earlier routes leave. The webhook's is never a page."""
        app.router.add_get("/{address:(?!webhook$).*}", self._get)

    def warn_if_open(self) -> None:
        if not self.loopback:
            log.warning("The pages have no login: anyone who can reach this port can read them")

    def _may_name(self, authority: str) -> bool:
        """Whether a request may name this host. A page can set X-Forwarded-Host itself, so that counts for nothing."""
        allowed = set(map(_host_of, self.hosts)) - {""}
        return not self.loopback or is_loopback(authority) or _host_of(authority) in allowed

    async def _get(self, request: web.Request) -> web.Response:
        if not self._may_name(request.headers.get("Host", "")):
            return web.Response(status=403, text=_REFUSAL, headers=_HEADERS)
        address = with_query(request.rel_url.raw_path.removeprefix("/"), request.query)
        status, content_type, body = await self.answer(address)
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
