"""Makes a Queue of each of Kueue's ClusterQueues and cohorts, with a child for each namespace if it has several.

A job has one flavor here, and has one by default only if it asks for an accelerator. So the quota of accelerators goes
under `flavors`. That of other resources goes there too, and its sum into the plain `min` and `max`, which also bind the
jobs with no flavor.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial

from reconciler.commands.init.imported import Imported
from reconciler.commands.init.kueue.flavors import ResourceFlavors
from reconciler.commands.init.kueue.objects import COHORTS, LOCAL_QUEUES, RESOURCE_FLAVORS, TOPOLOGIES, Objects
from reconciler.commands.init.kueue.policies import HOLDS, leave_priorities, rules_of, settings_of, state_of
from reconciler.commands.init.kueue.quota import Holder, Key, holders_of
from reconciler.model.objects import Kind, Manifest
from reconciler.model.quantities import is_accelerator
from reconciler.specs.documents.queue import RESERVED_NAMESPACES
from reconciler.specs.fields import MAX_FLAVORS


def import_kueue(kind: Kind, read: Callable[[Kind], list[Manifest]], into: Imported) -> None:
    """Add the queues and flavors. `kind` is the version of ClusterQueue that the cluster has."""
    objects = Objects(read)
    specs = objects.specs(RESOURCE_FLAVORS)
    topologies = objects.specs(TOPOLOGIES) if any(each.get("topologyName") for each in specs.values()) else {}
    flavors = ResourceFlavors(specs, topologies, into)
    holders = holders_of(objects.specs((kind,)), objects.specs(COHORTS), into)
    accelerators = sorted({resource for each in holders for _, resource in each.nominal if is_accelerator(resource)})
    names: dict[Holder, str] = {}
    for holder in holders:
        if not _queues_in(holder):
            into.leave(holder.origin, "no ClusterQueue with quota is in it, so it has no queue")
            continue
        spec = _quota(holder, flavors, accelerators, into)
        if not holder.children:
            spec |= _nodes(holder, flavors, into) | rules_of(holder, into) | _unless_active(holder, flavors, into)
        names[holder] = into.add(holder.name, spec | settings_of(holder, into))
    for holder, name in names.items():
        into.specs[name] = {"parent": holder.parent and names[holder.parent]} | into.specs[name]
        if not holder.children:
            _place(holder, name, objects.all(LOCAL_QUEUES), into)
    if into.specs:
        leave_priorities(objects, into)
        _leave_what_always_differs(into)


def _queues_in(holder: Holder) -> list[Holder]:
    """The ClusterQueues of a subtree."""
    return [each for each in holder.subtree() if each.kind == "ClusterQueue"]


def _choices(holder: Holder) -> list[str]:
    """The flavors that the jobs of a subtree choose among, in order. Those of accelerators come first.

    The only flavor of other resources is no choice: Kueue gives it to every pod that asks for them.
    """
    groups = [group for queue in _queues_in(holder) for group in queue.groups]
    groups = [group for group in groups if group.has_accelerators or len(group.flavors) > 1]
    groups.sort(key=lambda group: not group.has_accelerators)
    return list(dict.fromkeys(flavor for group in groups for flavor in group.flavors))


def _listed(holder: Holder, flavors: ResourceFlavors) -> list[str]:
    """The flavors that a queue is to list. A tree whose only one says nothing of nodes needs none."""
    *_, root = holder.lineage()
    only, *others = _choices(root) or [""]
    return [] if not others and flavors.is_bare(only) else _choices(holder)


def _quota(holder: Holder, flavors: ResourceFlavors, accelerators: Collection[str], into: Imported) -> Manifest:
    """A queue's `min`, `max` and `flavors`. Kueue refuses an accelerator with no quota, so that gets a max of 0."""
    listed = _listed(holder, flavors)
    if left_out := listed[MAX_FLAVORS:]:
        into.leave(holder.origin, f"a Queue lists at most {MAX_FLAVORS} flavors, so it lacks {', '.join(left_out)}")
    keys = _usable(holder)
    covered = {resource for _, resource in keys}
    entries = []
    for flavor in listed[:MAX_FLAVORS]:
        own = {resource for name, resource in keys if name == flavor}
        entry = _bounds(holder, partial(_is_of, flavor))
        if not holder.children:
            entry["max"] |= {each: 0 for each in accelerators if each in covered - own}
        entries.append({"name": flavors.listed(flavor), **entry})
    plain = _bounds(holder, lambda key: not (listed and is_accelerator(key[1])))
    if not holder.children:
        plain["max"] |= {each: 0 for each in accelerators if each not in covered}
    for resource in sorted(each for each in covered if not is_accelerator(each)):
        if len({flavor for flavor, each in keys if each == resource}) > 1:
            into.leave(holder.origin, "a job with no flavor is held only to the sum of all flavors' quota")
    return plain | {"flavors": entries or None}


def _is_of(flavor: str, key: Key) -> bool:
    return key[0] == flavor


def _usable(holder: Holder) -> list[Key]:
    """The flavors and resources that the ClusterQueues of a subtree have quota for. They can borrow no others."""
    return list(dict.fromkeys(key for queue in _queues_in(holder) for key in queue.nominal))


def _bounds(holder: Holder, counts: Callable[[Key], bool]) -> Manifest:
    """The `min` and `max` over some flavors and resources. A `max` that the parent's implies is left out."""
    keys = list(filter(counts, _usable(holder)))
    least = _by_resource({key: holder.guarantees[key] for key in keys})
    most = _by_resource({key: holder.ceiling(key) for key in keys})
    if parent := holder.parent:
        above = _by_resource({key: parent.ceiling(key) for key in filter(counts, _usable(parent))})
        stated = {resource for _, resource in filter(counts, holder.borrowing_limits)}
        most = {name: amount for name, amount in most.items() if amount < above[name] or name in stated}
    return {"min": least, "max": most}


def _by_resource(amounts: Mapping[Key, int]) -> dict[str, int]:
    sums: dict[str, int] = {}
    for (_, resource), amount in amounts.items():
        sums[resource] = sums.get(resource, 0) + amount
    return sums


def _nodes(queue: Holder, flavors: ResourceFlavors, into: Imported) -> Manifest:
    """A queue's own node selector and tolerations, from the flavors that are no choice."""
    labels: Manifest = {}
    tolerations: list[Manifest] = []
    choices = _choices(queue)
    for group in queue.groups:
        name = group.flavors[0]
        if name not in choices:
            rules = flavors.node_rules(name)
            labels |= rules["nodeSelector"]
            tolerations += rules["tolerations"]
            if flavors.has_topology(name):
                message = f"its flavor {name} has no accelerators, so only a job that names it gets its topologyLevels"
                into.leave(queue.origin, message)
                flavors.listed(name)
        elif not group.has_accelerators and len(queue.groups) > 1:
            resources = ", ".join(group.resources)
            into.leave(queue.origin, f"a job has one flavor here, so none is chosen for its {resources} apart")
    if len({flavors.has_topology(name) for name in choices}) > 1:
        into.leave(
            queue.origin, "Kueue keeps flavors with a Topology for jobs that ask for one. Here any job gets them"
        )
    return {"nodeSelector": labels, "podDefaults": {"spec": {"tolerations": tolerations}} if tolerations else None}


def _unless_active(queue: Holder, flavors: ResourceFlavors, into: Imported) -> Manifest:
    """The state `held` for a ClusterQueue that Kueue admits nothing to, because an object is missing."""
    missing = [each for group in queue.groups for each in map(flavors.missing, group.flavors) if each]
    for each in missing:
        into.leave(queue.origin, f"{each} was not found, so Kueue admits nothing to it. Its queue is held")
    return {"state": "held"} if missing else {}


def _place(queue: Holder, name: str, local_queues: list[Manifest], into: Imported) -> None:
    """Give a queue the one namespace of its LocalQueues, or else a child for each."""
    places, spec = _namespaces(queue, local_queues, into), into.specs[name]
    if len(places) == 1:
        into.specs[name] = {"parent": spec["parent"], "namespace": None} | spec | places[0]
        return
    for place in places:
        into.add(f"{name}-{place['namespace']}", {"parent": name, **place})
    if not places:
        into.leave(queue.origin, "no LocalQueue gives it a namespace. Set one before jobs run")
    elif spec["backfill"] == "none" or spec.get("preemptLowerPriority"):
        into.leave(
            queue.origin, "it has a queue for each namespace, and order and eviction by priority stay within one"
        )


def _namespaces(queue: Holder, local_queues: list[Manifest], into: Imported) -> list[Manifest]:
    """Each namespace that has a LocalQueue for the ClusterQueue, with its state. It is held if all of those are."""
    found: dict[str, dict[str, Manifest]] = {}
    for each in local_queues:
        meta, spec = each["metadata"], each.get("spec") or {}
        origin = f"LocalQueue {meta['namespace']}/{meta['name']}"
        if spec.get("clusterQueue") != queue.name:
            continue
        into.leave_others(origin, spec, ("clusterQueue", "stopPolicy"))
        if meta["namespace"] in RESERVED_NAMESPACES:
            into.leave(origin, "no queue may run jobs in that namespace")
        else:
            found.setdefault(meta["namespace"], {})[origin] = spec
    places = []
    for namespace, specs in sorted(found.items()):
        held = {origin: spec for origin, spec in specs.items() if spec.get("stopPolicy") in HOLDS}
        place = {"namespace": namespace}
        for origin, spec in held.items():
            if len(held) == len(specs):
                place |= state_of(origin, spec, into)
            else:
                into.leave(origin, "its stopPolicy is left out, since it shares a queue with others of its namespace")
        places.append(place)
    return places


def _leave_what_always_differs(into: Imported) -> None:
    into.leave("Kueue", "it refuses a resource that has no quota, where a Queue leaves all but accelerators unbounded")
    into.leave(
        "Kueue",
        "its own configuration is not read: fair sharing with its preemption, waitForPodsReady, "
        "and resources that it excludes or transforms",
    )
    if into.flavors:
        into.leave(
            "Kueue",
            "it gives each pod set a flavor. Here a job has one, for its pods with accelerators, "
            "and a job with no accelerator has one only if it names it in `flavors`",
        )
