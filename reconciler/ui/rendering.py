"""Renders a template into the shared layout, with escaping on."""

import shlex
from contextvars import ContextVar
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from reconciler.model.times import format_instant
from reconciler.reports.text import amounts, count
from reconciler.ui import addresses, axes, wording
from reconciler.ui.reading import Options, Reading

CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'"
)

_root: ContextVar[str] = ContextVar("root")
"""The way to the site's root from the page that is being rendered. Macros see no variable of the page."""


def html(template: str, reading: Reading, address: str, options: Options, /, **values: object) -> bytes:
    """The page at an address. Its template also gets `reading`, `address` and `options`."""
    token = _root.set(addresses.root_from(address))
    try:
        text = _environment().get_template(template).render(values, reading=reading, address=address, options=options)
    finally:
        _root.reset(token)
    return text.encode(errors="replace")


def href(address: str) -> str:
    """The link to an address from the page that is being rendered. It is relative, so it holds under any sub-path."""
    return _root.get() + address


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("reconciler.ui"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(href=href, to=addresses, content_policy=CONTENT_POLICY)
    environment.filters.update(
        amounts=amounts,
        counted=count,
        iso=format_instant,
        number=wording.number,
        percent=wording.percent,
        prose=wording.prose,
        quantity=wording.quantity,
        shell=shlex.join,
        size=wording.size,
        span=wording.span,
        thinned=axes.thinned,
        time=wording.time_element,
        unit=wording.unit,
    )
    return environment
