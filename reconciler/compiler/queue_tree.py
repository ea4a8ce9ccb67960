"""Declared queues as a tree: the settings that each inherits, and the rules between a parent and its children."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from reconciler.compiler.file import QueueClaim
from reconciler.compiler.queue_specs import inherit
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.quantities import describe, format_quantity, total
from reconciler.model.queues import Queue
from reconciler.model.times import format_duration
from reconciler.specs.problems import hint


class TreeRules:
    """A queue with a fault falls back on its record. Without one it is left out, and so are the queues below it."""

    def __init__(
        self, claims: Mapping[str, QueueClaim], standing: Mapping[str, Queue], names: set[str], clusters: list[str]
    ) -> None:
        """`standing` has the recorded specs to fall back on, and `names` every declared name, sound or not."""
        self._claims, self._standing, self._names = dict(claims), standing, names
        self._clusters = clusters
        self.diagnostics: list[Diagnostic] = []
        self.queues: dict[str, Queue] = {}

    def grow(self, recorded: Mapping[str, Queue]) -> None:
        while True:
            self.queues = {name: queue for name, queue in self._standing.items() if name not in self._claims}
            faults: dict[str, tuple[str, str]] = {}
            for name in self._claims:
                self._resolve(name, (), faults)
            if not (faults := faults or dict(self._overpromised(recorded))):
                return
            for name, (field, message) in faults.items():
                claim = self._claims.pop(name)
                self.diagnostics += [error(claim.file, claim.lines.get(field, claim.line), message)] if message else []

    def _resolve(self, name: str, below: tuple[str, ...], faults: dict[str, tuple[str, str]]) -> Queue | None:
        if name in self.queues or name in faults or name not in self._claims:
            return self.queues.get(name)
        claim = self._claims[name]
        assert claim.queue is not None
        queue, parent_name = claim.queue, claim.queue.parent
        if parent_name in (*below, name):
            circle = (*below, name)[(*below, name).index(parent_name) :]
            message = f"the parents form a circle: {' > '.join((*circle, parent_name))}. Remove one"
            faults.update(dict.fromkeys(circle, ("parent", message)))
            return None
        if parent_name and (parent := self._resolve(parent_name, (*below, name), faults)):
            queue = inherit(queue, claim.stated, parent)
        elif parent_name:
            if parent_name not in self._claims:
                unknown = f'unknown parent "{parent_name}". {hint(parent_name, sorted(self._names - {name}))}'
                faults[name] = "parent", "" if parent_name in self._names else unknown
            return None
        if queue.default_time_limit and queue.max_time_limit and queue.default_time_limit > queue.max_time_limit:
            default, most = format_duration(queue.default_time_limit), format_duration(queue.max_time_limit)
            field = "defaultTimeLimit" if "defaultTimeLimit" in claim.lines else "maxTimeLimit"
            faults[name] = field, f"defaultTimeLimit {default} is above maxTimeLimit {most}. Set a lower default"
            return None
        if fault := self._cluster_fault(queue):
            faults[name] = "cluster", fault
            return None
        self.queues[name] = queue if len(self._clusters) > 1 else replace(queue, cluster="")
        return self.queues[name]

    def _cluster_fault(self, queue: Queue) -> str | None:
        if queue.cluster and queue.cluster not in self._clusters:
            advice = hint(queue.cluster, sorted(self._clusters)) if self._clusters else "Declare it as a Cluster"
            return f'unknown cluster "{queue.cluster}". {advice}'
        is_leaf = all(claim.queue is None or claim.queue.parent != queue.name for claim in self._claims.values())
        if not queue.cluster and len(self._clusters) > 1 and is_leaf:
            return f"there are several clusters. Add cluster, with one of: {', '.join(sorted(self._clusters))}"
        return None

    def _overpromised(self, recorded: Mapping[str, Queue]) -> Iterator[tuple[str, tuple[str, str]]]:
        """Of a family whose guarantees do not add up, those that changed are at fault."""
        for parent in self.queues.values():
            children = [queue for queue in self.queues.values() if queue.parent == parent.name]
            promised = total(child.min for child in children)
            for bound, limits in (("max", parent.max), ("min", parent.min)):
                for resource in (name for name, limit in limits.items() if promised.get(name, 0) > limit):
                    message = (
                        f'the children of queue "{parent.name}" are guaranteed '
                        f"{describe(resource, promised[resource])} "
                        f"in all, and its {bound} is {format_quantity(resource, limits[resource])}. Make them fit"
                    )
                    family = [q for q in (parent, *children) if q.name in self._claims]
                    changed = [q for q in family if _quota(q) != _quota(recorded.get(q.name))]
                    yield from ((queue.name, ("min", message)) for queue in changed or family)


def _quota(queue: Queue | None) -> object:
    return queue and (queue.parent, queue.min, queue.max)
