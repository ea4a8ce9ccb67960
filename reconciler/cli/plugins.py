"""Loads the plug-ins that installed packages add through entry points.

The registries lie in packages that do no I/O, so they cannot look for plug-ins themselves.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from reconciler.model.errors import ReconcilerError

_REGISTRIES = {
    "reconciler.adapters": "reconciler.workloads.registry",
    "reconciler.sort_policies": "reconciler.scheduling.policies",
}
"""For each group, the module whose `register(name, factory)` takes its entries. It is imported only if there is one."""


@cache
def load_plugins() -> None:
    """Register every plug-in, once. Any failure ends the command, or the order of jobs could change unnoticed."""
    installed = entry_points()
    for group, module in _REGISTRIES.items():
        for entry in sorted(installed.select(group=group), key=_origin):
            _load(entry, import_module(module).register)


def _load(entry: EntryPoint, register: Callable[[str, Any], None]) -> None:
    advice = "Fix or uninstall that package."
    try:
        factory = entry.load()
    except (Exception, SystemExit) as error:
        raise ReconcilerError(f"{_origin(entry)} fails to load: {type(error).__name__}: {error}. {advice}") from None
    if not callable(factory):
        raise ReconcilerError(f"{_origin(entry)} is neither a class nor a function. {advice}")
    try:
        register(entry.name, factory)
    except ValueError as error:
        raise ReconcilerError(f"{_origin(entry)} cannot be added: {error}. {advice}") from None


def _origin(entry: EntryPoint) -> str:
    """The plug-in and its package, as an error names them."""
    package = f" of the package {entry.dist.name}" if entry.dist else ""
    return f'the plug-in "{entry.name} = {entry.value}"{package}'
