"""The filters with which templates put values into words."""

import re

from markupsafe import Markup, escape

from reconciler.model.quantities import UNIT, Resources, format_quantity, is_accelerator, is_bytes
from reconciler.model.times import DAY, HOUR, MINUTE, format_duration, format_instant
from reconciler.reports.text import by_interest, plain

_MARKED = re.compile(r"`([^`]+)`|\b(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)")
"""Matches a command or an instant in a message."""


def time_element(instant: int, form: str = "") -> Markup:
    """An instant in UTC, which the page's script puts into the reader's zone. `site.js` lists the forms."""
    return _time(format_instant(instant), form)


def _time(iso: str, form: str = "") -> Markup:
    attribute = Markup(' data-form="{}"').format(form) if form else ""
    return Markup('<time datetime="{}"{}>{} {} UTC</time>').format(iso, attribute, iso[:10], iso[11:16])


def prose(message: str) -> Markup:
    """A message of the command line as HTML, with its times in the reader's zone and its commands as code."""
    text, parts, done = plain(message), [], 0
    for found in _MARKED.finditer(text):
        marked = Markup("<code>{}</code>").format(found[1]) if found[1] else _time(found[2])
        parts += [escape(text[done : found.start()]), marked]
        done = found.end()
    return Markup().join([*parts, text[done:]])


def unit(resource: str) -> str:
    """What a resource is called after a number: `GPUs`, `CPUs`, or else its own name."""
    return {"nvidia.com/gpu": "GPUs", "cpu": "CPUs"}.get(resource, resource)


def quantity(amount: int, resource: str) -> str:
    """An amount in thousandths, as a number for people: `1,024`, `0.5`, `64Gi`."""
    if is_bytes(resource):
        return format_quantity(resource, amount)
    return f"{amount / UNIT:,.3f}".rstrip("0").rstrip(".")


def size(requests: Resources) -> str:
    """The size of a job in few words: its accelerators, or else its CPUs, or else all that it asks for."""
    asked = [name for name in by_interest(requests) if requests[name]]
    names = [name for name in asked if is_accelerator(name)] or [name for name in asked if name == "cpu"] or asked
    return ", ".join(_amount(name, requests[name]) for name in names)


def _amount(resource: str, amount: int) -> str:
    name = unit(resource)
    return f"{quantity(amount, resource)} {name[:-1] if amount == UNIT and name != resource else name}"


def span(seconds: int) -> str:
    """A length of time in its two largest units: `3d4h`, `2h5m`, `40s`."""
    step = HOUR if seconds >= DAY else MINUTE if seconds >= HOUR else 1
    return format_duration(seconds - seconds % step)


def number(value: float) -> str:
    return f"{value:,}"


def percent(part: float, whole: float) -> str:
    """A part of a whole as a length in SVG, from `0%` to `100%`."""
    return f"{max(0, min(100, 100 * part / whole)) if whole > 0 else 0:.4g}%"
