"""The tree that Volcano's hierarchy annotations describe, as parents and weights.

Each Queue states a path such as `root/eng/prod`, with a weight for each level. Volcano has no object for a level, and
divides the cluster among levels by weight. So each level that several queues could share becomes a parent here.
"""

from collections import Counter
from collections.abc import Mapping

from reconciler.commands.init.imported import Imported
from reconciler.model.objects import Manifest, dig

_PREFIX = "volcano.sh/"
_PATH, _WEIGHTS = f"{_PREFIX}hierarchy", f"{_PREFIX}hierarchy-weights"

Levels = list[tuple[str, float]]
"""The name and the weight of each level below the root."""


def import_hierarchy(queues: Mapping[str, Manifest], names: Mapping[str, str], into: Imported) -> None:
    """Give the imported queues their parents and weights. `names` has what each of Volcano's Queues is called here."""
    levels = {name: _levels(name, queue, into) for name, queue in queues.items()}
    paths = {name: tuple(level for level, _ in each) for name, each in levels.items()}
    users = Counter(path[: depth + 1] for path in paths.values() for depth in range(len(path)))
    made: dict[tuple[str, ...], tuple[str, float]] = {}
    for name, path in paths.items():
        origin, spec, parent = f"Volcano Queue {name}", into.specs[names[name]], None
        for depth, (level, weight) in enumerate(levels[name], 1):
            if depth == len(path) and users[path] == 1:
                if spec.get("weight", 1) not in (1, weight):
                    into.leave(origin, f"its weight of {spec['weight']:g} gives way to the one in {_WEIGHTS}")
                spec |= into.weight(origin, weight)
                break
            if path[:depth] not in made:
                made[path[:depth]] = into.add(level, {"parent": parent, **into.weight(origin, weight)}), weight
            parent, given = made[path[:depth]]
            if given != weight:
                into.leave(
                    origin, f'it gives "{level}" the weight {weight:g}, and another queue has given it {given:g}'
                )
        if parent:
            spec["parent"] = parent


def _levels(name: str, queue: Manifest, into: Imported) -> Levels:
    """The levels in a Queue's annotations. Whatever else of Volcano's they hold is noted as left."""
    origin, annotations = f"Volcano Queue {name}", dig(queue, "metadata", "annotations") or {}
    for key in sorted(annotations.keys() - {_PATH, _WEIGHTS}):
        if key.startswith(_PREFIX):
            into.leave(origin, f"the annotation {key} has no counterpart")
    if not (annotations.get(_PATH) or annotations.get(_WEIGHTS)):
        return []
    try:
        # Volcano counts a weight below 1 as 1.
        weights = (max(float(each), 1) for each in annotations.get(_WEIGHTS, "").split("/"))
        levels = list(zip(annotations.get(_PATH, "").split("/"), weights, strict=True))
    except ValueError:
        levels = []
    if not levels or not all(any(char.isascii() and char.isalnum() for char in level) for level, _ in levels):
        into.leave(origin, f"{_PATH} and {_WEIGHTS} do not give a name and a number for each level")
        return []
    # Volcano's webhook adds the root to a path that lacks it.
    levels = levels[1:] if levels[0][0] == "root" else levels
    if levels and dig(queue, "spec", "parent") not in (None, "", "root"):
        into.leave(origin, f"it has a parent, so {_PATH} is left out")
        return []
    return [(level, int(weight) if float(weight).is_integer() else weight) for level, weight in levels]
