"""The rules for queues' guarantees and limits, plain and by flavor: within one queue, and between those of a tree."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from reconciler.compiler.declarations import QueueDeclaration
from reconciler.model.diagnostics import Diagnostic, warning
from reconciler.model.flavors import Flavor
from reconciler.model.quantities import Resources, describe, format_quantity, is_accelerator, total
from reconciler.model.queues import Queue, whole_guarantee
from reconciler.specs.problems import Problem


class Fault(NamedTuple):
    """Why a queue's declaration cannot be used."""

    field: str
    """The field of its spec whose line is reported."""
    message: str
    """Empty if the cause is reported with another queue."""


def quota_problems(queue: Queue) -> Iterator[Problem]:
    """The mistakes in a queue's quota that show without the other queues."""
    for resource, excess in _above(queue.min, queue.max):
        yield Problem(("spec", "min", resource), f"{excess}. Lower it")
    for index, quota in enumerate(queue.flavors):
        for resource, excess in _above(quota.min, quota.max):
            yield Problem(("spec", "flavors", index, "min", resource), f'in flavor "{quota.name}", {excess}. Lower it')
        for resource, excess in _above(quota.min, queue.max):
            message = f'in flavor "{quota.name}", {excess}, which is for all flavors together. Lower it'
            yield Problem(("spec", "flavors", index, "min", resource), message)


def _above(guarantee: Resources, limits: Resources) -> Iterator[tuple[str, str]]:
    """Each resource whose guarantee is above its limit, with a phrase that says so."""
    for resource, amount in guarantee.items():
        if amount > limits.get(resource, amount):
            yield (
                resource,
                f"min {describe(resource, amount)} is above max {format_quantity(resource, limits[resource])}",
            )


def quota_faults(
    queues: Mapping[str, Queue], declared: Collection[str], recorded: Mapping[str, Queue]
) -> dict[str, Fault]:
    """The queues at fault where the quotas of a tree do not go together: those that changed, or else all.

    Only those in `declared` can be at fault. The others already stand as they were recorded.
    """

    def to_blame(family: Sequence[Queue]) -> list[Queue]:
        suspects = [queue for queue in family if queue.name in declared]
        return [queue for queue in suspects if _quota(queue) != _quota(recorded.get(queue.name))] or suspects

    children = _children(queues)
    faults = {}
    for queue in queues.values():
        below = children.get(queue.name, [])
        for fault in _overcommitted(queue, below):
            faults.update({each.name: fault for each in to_blame([queue, *below])})
        if resource := _guaranteed_accelerator(queue):
            holders = [each for each in _subtree(queue, children) if _has_flavor_guarantee(each)]
            culprits = to_blame([queue, *holders]) if holders else []
            if queue in culprits:
                faults[queue.name] = Fault("min", _plain_min_message(queue, resource, holders[0]))
            else:
                faults.update(
                    {each.name: Fault("flavors", _plain_min_message(queue, resource, each)) for each in culprits}
                )
    return faults


def _quota(queue: Queue | None) -> object:
    """The settings that decide whether a queue fits in its tree, for comparing two versions of it."""
    return queue and (queue.parent, queue.min, queue.max, [(each.name, each.min, each.max) for each in queue.flavors])


def _children(queues: Mapping[str, Queue]) -> dict[str, list[Queue]]:
    children: dict[str, list[Queue]] = {}
    for queue in queues.values():
        if queue.parent:
            children.setdefault(queue.parent, []).append(queue)
    return children


def _subtree(top: Queue, children: Mapping[str, list[Queue]]) -> list[Queue]:
    """A queue and all below it. Recorded specs beside declared ones can form a circle, so each is taken once."""
    found, seen = [top], {top.name}
    for queue in found:
        new = [child for child in children.get(queue.name, ()) if child.name not in seen]
        seen.update(child.name for child in new)
        found += new
    return found


def _overcommitted(parent: Queue, children: Sequence[Queue]) -> Iterator[Fault]:
    """A fault for each bound of a parent that its children's guarantees exceed."""
    field = "flavors" if any(map(_has_flavor_guarantee, children)) else "min"
    bounds = [
        (field, "in all", "max", parent.max, total(map(whole_guarantee, children))),
        ("min", "in all", "min", parent.min, total(child.min for child in children)),
    ]
    for quota in parent.flavors:
        sums = total(each.min for child in children for each in child.flavors if each.name == quota.name)
        scope = f'in flavor "{quota.name}"'
        bounds += [("flavors", scope, "max", quota.max, sums), ("flavors", scope, "min", quota.min, sums)]
    for field, scope, bound, limits, guaranteed in bounds:
        for resource in (name for name, limit in limits.items() if guaranteed.get(name, 0) > limit):
            message = (
                f'the children of queue "{parent.name}" are guaranteed {describe(resource, guaranteed[resource])} '
                f"{scope}, and its {bound} is {format_quantity(resource, limits[resource])}. Make them fit"
            )
            yield Fault(field, message)


def _guaranteed_accelerator(queue: Queue) -> str | None:
    """An accelerator of which the queue's plain `min` guarantees some."""
    return next((resource for resource, amount in queue.min.items() if amount and is_accelerator(resource)), None)


def _has_flavor_guarantee(queue: Queue) -> bool:
    return any(amount for quota in queue.flavors for amount in quota.min.values())


def _plain_min_message(queue: Queue, resource: str, holder: Queue) -> str:
    where = "it also has" if holder is queue else f'queue "{holder.name}" below it has'
    return (
        f'queue "{queue.name}" has a plain min of {resource}, and {where} a min by flavor. The plain one would protect '
        "the borrowing of any flavor. Remove it, or state it for each flavor under flavors"
    )


def quota_warnings(
    queues: Mapping[str, Queue], declarations: Mapping[str, QueueDeclaration], flavors: Mapping[str, Flavor | None]
) -> Iterator[Diagnostic]:
    """A warning for each quota that is valid, and does not do what it seems to."""
    children = _children(queues)
    for name, declaration in declarations.items():
        if queue := queues.get(name):
            for field, message in (*_types_by_selector(queue, children), *_idle_flavor_quotas(queue, flavors)):
                yield warning(declaration.file, declaration.lines.get(field, declaration.line), message)


def _types_by_selector(queue: Queue, children: Mapping[str, list[Queue]]) -> Iterator[Fault]:
    """Finds a plain `min` above queues that each stand for a type of node by their `nodeSelector`."""
    resource = _guaranteed_accelerator(queue)
    below = _subtree(queue, children)[1:] if resource else []
    leaves = [each for each in below if each.name not in children]
    for typed in (each for each in below if each.node_selector and _guaranteed_accelerator(each)):
        if other := next(
            (each for each in leaves if not typed.node_selector.items() <= each.node_selector.items()), None
        ):
            message = (
                f'the min of {resource} in queue "{queue.name}" covers every nodeSelector below it, so what '
                f'"{typed.name}" leaves unused protects what "{other.name}" borrows. Remove that min, or use flavors'
            )
            yield Fault("min", message)
            return


def _idle_flavor_quotas(queue: Queue, flavors: Mapping[str, Flavor | None]) -> Iterator[Fault]:
    """Finds the flavors that a queue's own `nodeSelector` rules out, and the guarantees that its `max` cuts short."""
    for index, quota in enumerate(queue.flavors):
        flavor = flavors.get(quota.name)
        for key, value in flavor.node_selector.items() if flavor else ():
            if queue.node_selector.get(key, value) != value:
                message = (
                    f'flavor "{quota.name}" has nodes with {key}={value}, and the nodeSelector of queue "{queue.name}" '
                    f"asks for {key}={queue.node_selector[key]}, so no job can use it. Remove one of them"
                )
                yield Fault(f"flavors.{index}", message)
    for _, excess in _above(total(quota.min for quota in queue.flavors), queue.max):
        yield Fault(
            "flavors", f'in all flavors together, {excess}, so queue "{queue.name}" cannot use them all at once'
        )
