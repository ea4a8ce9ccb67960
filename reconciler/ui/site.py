"""What is at each address of the site, as a plain function. The server and the export both go by it."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import orjson

from reconciler.model.containment import contain
from reconciler.model.errors import ReconcilerError
from reconciler.ui import addresses
from reconciler.ui.pages import all_pages, page_of
from reconciler.ui.reading import Options, Reading
from reconciler.ui.rendering import html

_HTML = "text/html; charset=utf-8"
_TYPES = {
    "html": _HTML,
    "css": "text/css; charset=utf-8",
    "js": "text/javascript; charset=utf-8",
    "json": "application/json",
    "svg": "image/svg+xml",
    "csv": "text/csv; charset=utf-8",
}
_IN_NAVIGATION = (addresses.OVERVIEW, addresses.timeline(), addresses.nodes(), addresses.jobs(), addresses.usage())


class Response(NamedTuple):
    """What is at an address, with its HTTP status."""

    status: int
    content_type: str
    body: bytes


def respond(reading: Reading, address: str, options: Options) -> Response:
    """What is at an address, which may be any text. A page that fails spoils only itself."""
    address = address or addresses.OVERVIEW
    try:
        body = _content(reading, address, options) if addresses.is_address(address) else None
    except Exception as error:
        is_foreseen = isinstance(error, ReconcilerError)
        cause = f"this: {str(error).removesuffix('.')}" if is_foreseen else contain(error, f"the page {address}")
        return Response(500, _HTML, html("failed.html", reading, address, options, cause=cause))
    if body is None:
        return Response(404, _HTML, html("missing.html", reading, address, options))
    return Response(200, _TYPES.get(address.rpartition(".")[2], "text/plain; charset=utf-8"), body)


def all_addresses(reading: Reading, options: Options) -> list[str]:
    """The addresses of an export, in the order to write them in. The one that announces news comes last."""
    listed = [address for page in all_pages() for address in page.addresses(reading, options)] if reading.commit else []
    return list(dict.fromkeys((*_static_files(), *(listed or _IN_NAVIGATION), addresses.STATE)))


def _content(reading: Reading, address: str, options: Options) -> bytes | None:
    if address == addresses.STATE:
        return orjson.dumps({"version": reading.version})
    if address in _static_files():
        return _static_files()[address]
    if reading.commit is None:
        return html("start.html", reading, address, options) if address in _IN_NAVIGATION else None
    page = page_of(address)
    return page.render(reading, address, options) if page else None


@cache
def _static_files() -> Mapping[str, bytes]:
    found = {addresses.static(each.name): each for each in files("reconciler.ui").joinpath("static").iterdir()}
    return {address: found[address].read_bytes() for address in sorted(found) if addresses.is_address(address)}
