"""Applies strategic merge patches to pod templates, and merges a queue's podDefaults under a pod.

The `kubernetes` client cannot apply such a patch, so the merge keys of a pod template are listed here, as its schema
has them.
"""

from typing import Any

from reconciler.model.objects import Manifest, dig

MAIN = "main"
"""The name of a task's container. In podDefaults, it stands for a pod's first container."""

_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "ephemeralContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "schedulingGates": "name",
    "evictionResponders": "name",
    "resourceClaims": "name",
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "ports": "containerPort",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
    "ownerReferences": "uid",
}
"""For each list whose items are merged one by one, the field by which they are matched."""
_SETS = ("finalizers",)
"""Lists of plain values, to which a patch adds."""
_ONE_SOURCE = ("env", "volumes", "resourceClaims")
"""Items that have a name and one source. A new source takes the place of the old, as the two together are invalid."""
_ONE_HANDLER = ("livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop")
"""Fields that hold exactly one of `_HANDLERS`."""
_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc", "sleep")
_ADDED_TO_DEFAULTS = ("tolerations", "envFrom")
"""Lists in which a pod's items are added to those of podDefaults, where a patch would replace them."""


def merge(base: Manifest, patch: Manifest) -> Manifest:
    """The patch applied to the base, with no nulls or directives left. Neither is changed."""
    return _merge_map(base, patch, _SETS)


def added_to(patch: Manifest, more: Manifest) -> Manifest:
    """One patch that does what both do. Unlike `merge`, it keeps the nulls and directives of the first."""
    both = dict(patch)
    for field, value in more.items():
        if isinstance(value, dict):
            both[field] = added_to(both.get(field) or {}, value)
        elif field == "containers":
            own = {dig(item, "name"): item for item in both.get(field) or ()}
            both[field] = list((own | {c["name"]: added_to(own.get(c["name"], {}), c) for c in value}).values())
        else:
            both[field] = [*(both.get(field) or ()), *value] if isinstance(value, list) else value
    return both


def with_defaults(defaults: Manifest, pod: Manifest) -> Manifest:
    """A whole pod template with the defaults merged under it."""
    own = [container["name"] for container in pod["spec"]["containers"]]
    if containers := dig(defaults, "spec", "containers"):
        renamed = [c | {"name": own[0]} if c.get("name") == MAIN else c for c in containers]
        defaults = defaults | {"spec": defaults["spec"] | {"containers": renamed}}
    merged = _merge_map(defaults, pod, (*_SETS, *_ADDED_TO_DEFAULTS))
    # The job's containers stay in front: the first is the one whose logs kubectl shows.
    merged["spec"]["containers"].sort(key=lambda c: own.index(c["name"]) if c.get("name") in own else len(own))
    return merged


def within(parent: Manifest, *path: str) -> Manifest:
    """The map at a path, which is made if it is missing."""
    for key in path:
        parent[key] = parent.get(key) or {}
        parent = parent[key]
    return parent


def _directive(value: object) -> object:
    return value.get("$patch") if isinstance(value, dict) else None


def _merge_map(base: Any, patch: Manifest, additive: tuple[str, ...]) -> Manifest:
    """A map with a patch applied. The lists named in `additive` are added to, and not replaced."""
    merged = dict(base) if isinstance(base, dict) and _directive(patch) != "replace" else {}
    for field, value in patch.items():
        if value is None or field == "$patch" or _directive(value) == "delete":
            merged.pop(field, None)
        elif isinstance(value, dict):
            merged[field] = _merge_map(_without_alternatives(field, merged.get(field), value), value, additive)
        elif isinstance(value, list):
            merged[field] = _merge_list(field, merged.get(field), value, additive)
        else:
            merged[field] = value
    return merged


def _merge_list(field: str, base: Any, patch: list[Any], additive: tuple[str, ...]) -> list[Any]:
    items = [item for item in patch if item != {"$patch": "replace"}]
    kept = list(base) if isinstance(base, list) and len(items) == len(patch) else []
    key = _MERGE_KEYS.get(field)
    if key is None:
        own = [_merge_item(field, None, item, additive) for item in items if _directive(item) != "delete"]
        return [item for item in kept if field in additive and item not in own] + own
    # Each item of the base is matched once: a list may rightly repeat a key, as with one port for TCP and UDP.
    unmatched = {str(dig(item, key)): index for index, item in enumerate(kept) if dig(item, key) is not None}
    deleted = set()
    for item in items:
        index = unmatched.pop(str(dig(item, key)), None)
        if _directive(item) == "delete":
            deleted.add(index)
        elif index is None:
            kept.append(_merge_item(field, None, item, additive))
        elif field == "env" and _refers_to(item, kept[index + 1 :]):
            # $(NAME) expands only earlier variables, so this one cannot keep the place of the one that it overrides.
            deleted.add(index)
            kept.append(_merge_item(field, None, item, additive))
        else:
            kept[index] = _merge_item(field, kept[index], item, additive)
    return [item for index, item in enumerate(kept) if index not in deleted]


def _merge_item(field: str, base: Any, item: Any, additive: tuple[str, ...]) -> Any:
    if not isinstance(item, dict):
        return item
    return _merge_map(_same_source(base, item) if field in _ONE_SOURCE else base, item, additive)


def _without_alternatives(field: str, base: Any, patch: Manifest) -> Any:
    """The base without the source or handler that the patch gives another one for."""
    if field == "valueFrom":
        return _same_source(base, patch)
    if field in _ONE_HANDLER and isinstance(base, dict) and any(patch.get(name) for name in _HANDLERS):
        return {name: value for name, value in base.items() if name in patch or name not in _HANDLERS}
    return base


def _same_source(base: Any, patch: Manifest) -> Any:
    """The fields of the base that the patch has too, so that a source of another type is dropped."""
    return {name: value for name, value in base.items() if name in patch} if isinstance(base, dict) else None


def _refers_to(variable: object, others: list[Any]) -> bool:
    """Whether an env variable's value refers to one of the others as `$(NAME)`."""
    return any(f"$({dig(other, 'name')})" in str(dig(variable, "value")) for other in others)
