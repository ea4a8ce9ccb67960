"""Which fields of a queue differ, spelt as in its spec. Inherited settings count, since its jobs feel them."""

import json
from collections.abc import Iterator
from dataclasses import fields, is_dataclass

from pydantic.alias_generators import to_camel

from reconciler.model.quantities import format_resources
from reconciler.model.queues import FlavorQuota, PolicyChoice, Queue
from reconciler.model.times import format_duration
from reconciler.model.views import FieldChange

_APART = ("file", "line", "has_pod_defaults", "pod_defaults")
_SPELLINGS = {"keep_succeeded": "keepFinished.succeeded", "keep_failed": "keepFinished.failed"}
_NOTIFY_SPELLINGS = {"notify_events": "notify.events", "notify_to": "notify.to"}
_AMOUNTS = ("min", "max", "hours")
_DURATIONS = (
    "reserve_after",
    "min_runtime",
    "max_grace_period",
    "default_time_limit",
    "max_time_limit",
    "start_timeout",
    "node_loss_timeout",
    "keep_logs",
    *_SPELLINGS,
)


def changed_fields(before: Queue | None, after: Queue) -> list[FieldChange]:
    """For a new queue, the fields that are not at their defaults."""
    old, new = dict(_spelt(before or Queue(after.name, after.name))), dict(_spelt(after))
    changes = [
        FieldChange(name, old.get(name) if before else None, new.get(name))
        for name in new | old
        if old.get(name) != new.get(name)
    ]
    # podDefaults may hold env values. A recorded queue has lost them, so then only their presence can be compared.
    had = before is not None and before.has_pod_defaults
    edited = before and before.pod_defaults and after.pod_defaults and before.pod_defaults != after.pod_defaults
    if edited or had != after.has_pod_defaults:
        now = ("changed" if had else "set") if after.has_pod_defaults else None
        changes.append(FieldChange("podDefaults", "set" if had else None, now))
    return changes


def _spelt(holder: object, prefix: str = "") -> Iterator[tuple[str, str]]:
    assert is_dataclass(holder)
    for name in (each.name for each in fields(holder) if each.name not in _APART):
        value, path = getattr(holder, name), prefix + (_SPELLINGS | _NOTIFY_SPELLINGS).get(name, to_camel(name))
        if value is None and name in ("reserve_after", "node_loss_timeout"):
            yield path, "never"
        if value is None:
            continue
        if name == "flavors":
            yield from _spelt_flavors(value)
        elif is_dataclass(value):
            yield from _spelt(value, f"{path}.")
        elif name in _AMOUNTS or isinstance(value, dict):
            items = format_resources(value) if name in _AMOUNTS else value
            yield from ((f"{path}.{key}", text) for key, text in items.items())
        else:
            yield path, format_duration(value) if name in _DURATIONS else _text(value)


def _spelt_flavors(quotas: tuple[FlavorQuota, ...]) -> Iterator[tuple[str, str]]:
    """The order of a queue's flavors, and then the limits of each, as in `flavors.h100.max.nvidia.com/gpu`."""
    if quotas:
        yield "flavors", _text(tuple(quota.name for quota in quotas))
    for quota in quotas:
        yield from ((f"flavors.{quota.name}.{path}", text) for path, text in _spelt(quota) if path != "name")


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, PolicyChoice):
        return f"{value.name} {json.dumps(value.arguments, sort_keys=True)}" if value.arguments else value.name
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.15g}" if isinstance(value, float) else str(value)
