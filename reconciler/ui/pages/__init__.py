"""The pages. Each is a module with the two functions of `Page`, and a line in `PAGES`."""

from collections.abc import Iterable
from importlib import import_module
from typing import Protocol, cast

from reconciler.ui.reading import Options, Reading

PAGES = {
    "index": "overview",
    "timeline": "timeline",
    "jobs": "jobs",
    "job": "job",
    "nodes": "nodes",
    "matrix": "matrix",
    "usage": "usage",
}
"""The module of this package that renders each address, by the address's first word."""


class Page(Protocol):
    """A kind of page. It is asked only about a reading that has records, which may still have no decision."""

    def addresses(self, reading: Reading, options: Options) -> Iterable[str]:
        """Every address that an export has of it, data files included, with no query or fragment."""

    def render(self, reading: Reading, address: str, options: Options) -> bytes | None:
        """What is at an address, or None if nothing is. The address's ending gives the type of the content."""


def page_of(address: str) -> Page | None:
    name = PAGES.get(address.partition("/")[0].partition(".")[0])
    return _module(name) if name else None


def all_pages() -> list[Page]:
    return [_module(name) for name in dict.fromkeys(PAGES.values())]


def _module(name: str) -> Page:
    return cast(Page, import_module(f"{__name__}.{name}"))
