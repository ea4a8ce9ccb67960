"""What the operator applies for a team: a Namespace, a ResourceQuota, a Role and a RoleBinding."""

import re
from collections.abc import Iterator, Sequence

import orjson

from reconciler.commands.init.teams.flags import Team
from reconciler.model.objects import TEAM_ROLE, Manifest
from reconciler.model.quantities import SELECTION, format_resources, is_extended, total
from reconciler.model.queues import Queue
from reconciler.model.specs import Specs
from reconciler.reports.manifests import manifests_yaml
from reconciler.workloads.permissions.privileges import pod_privileges

_LEAST_PODS = 1000
_SUBJECT = re.compile(rb"kind: *(?:User|Group)\b")
_SYSTEM_CLASSES = ["system-cluster-critical", "system-node-critical"]
_GRANTS_BEYOND_BASELINE = ("privileged", "hostNamespaces", "hostPath", "hostPorts", "capabilities")
_FREE_BEYOND_BASELINE = re.compile(rb'"(IPC_LOCK)"|"(hostPort)":[1-9]')
"""What a job may have with no grant, and Pod Security's `baseline` refuses."""


def beyond_baseline(queue: Queue, specs: Specs) -> str | None:
    """Why Pod Security's `baseline` would refuse some of the queue's jobs, or None if nothing shows that it would."""
    if grants := [grant for grant in queue.permissions.allow if grant in _GRANTS_BEYOND_BASELINE]:
        return f"its permissions.allow has {grants[0]}"
    for restriction, _ in pod_privileges(orjson.loads(queue.pod_defaults or b"{}")):
        if restriction.grant in _GRANTS_BEYOND_BASELINE:
            return f"its podDefaults need {restriction.grant}"
    for file, text in _pod_texts(queue, specs):
        if found := _FREE_BEYOND_BASELINE.search(text):
            return f"{file} has {(found[1] or found[2]).decode()}"
    return None


def _pod_texts(queue: Queue, specs: Specs) -> Iterator[tuple[str, bytes]]:
    """The queue's podDefaults and the objects of each of its jobs as JSON, each with the file to look in."""
    for job in specs.jobs.values():
        yield from ((job.file, each.objects) for each in job.renderings if each.queue == queue.name)
    yield queue.file, queue.pod_defaults


def access_text(team: Team, chain: Sequence[Queue], specs: Specs, *, is_confined: bool) -> str:
    """The file for `kubectl apply`. `chain` is the team's queue, and those above it.

    Unless the namespace `is_confined` by Pod Security, the Role creates nothing, since a pod could take over its node.
    """
    namespace = chain[0].namespace
    modes = ("enforce", "warn") if is_confined else ("warn",)
    labels = {f"pod-security.kubernetes.io/{mode}": "baseline" for mode in modes}
    rbac, metadata = "rbac.authorization.k8s.io", {"name": TEAM_ROLE, "namespace": namespace}
    people = [("Group", group.removeprefix("@")) for group in team.groups] + [("User", user) for user in team.users]
    manifests: list[Manifest] = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}},
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": _hard(chain, specs)}},
        *_no_system_priority(chain[0], specs),
        {"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": _rules(is_confined)},
        {
            "apiVersion": f"{rbac}/v1",
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": TEAM_ROLE},
            "subjects": [{"apiGroup": rbac, "kind": kind, "name": name} for kind, name in people],
        },
    ]
    return (
        f"# What the team {team.name} may do in the cluster. This is no spec: apply it with `kubectl apply -f`.\n"
        "# Raise the ResourceQuota with the queue's max. Name the subjects as the cluster knows them, which\n"
        "# `kubectl auth whoami` shows. They can reach every job and every Secret of this namespace.\n"
        f"{manifests_yaml(manifests)}\n"
    )


def seems_to_bind(text: bytes, team: Team) -> bool:
    """Whether an earlier file names the team's people and no others, in whatever form the cluster knows them."""
    names = [each.removeprefix("@").rpartition("/")[2].lower().encode() for each in team.mentions]
    return len(_SUBJECT.findall(text)) == len(names) and all(name in text.lower() for name in names)


def _no_system_priority(queue: Queue, specs: Specs) -> list[Manifest]:
    """A quota of no pods in the PriorityClasses that every cluster has. One such pod would evict any team's job."""
    if any(name.encode() in text for _, text in _pod_texts(queue, specs) for name in _SYSTEM_CLASSES):
        return []
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": _SYSTEM_CLASSES}
    metadata = {"name": f"{TEAM_ROLE}-priority", "namespace": queue.namespace}
    spec = {"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": [scope]}}
    return [{"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec}]


def _rules(may_create: bool) -> list[Manifest]:
    """The rights that `logs`, `exec`, `shell` and `extend` use."""
    writes = ["create", "patch", "delete"] if may_create else []
    rules = [
        ("batch", ["jobs"], ["get", "list", *writes]),
        ("", ["pods"], ["get", "list"]),
        ("", ["pods/log"], ["get"]),
        # A WebSocket is opened with a GET, and SPDY with a POST.
        ("", ["pods/exec", "pods/portforward"], ["get", "create"]),
        ("", ["events"], ["list"]),
        ("apps", ["controllerrevisions"], ["get", "list"]),
    ]
    return [{"apiGroups": [group], "resources": resources, "verbs": verbs} for group, resources, verbs in rules]


def _hard(chain: Sequence[Queue], specs: Specs) -> dict[str, str]:
    """The most devices that the queue may use, and more pods than it needs.

    There is no limit on CPU or memory, since Kubernetes would then refuse every container that states no amount.
    """
    most: dict[str, int] = {}
    for queue in chain:
        in_flavors = total(quota.max for quota in queue.flavors)
        bounded = {name: n for name, n in in_flavors.items() if all(name in quota.max for quota in queue.flavors)}
        # A parent's flavors do not bound a child that has others.
        for name, amount in (*queue.max.items(), *(bounded if _has_flavors_of(chain, queue) else {}).items()):
            most[name] = min(amount, most.get(name, amount))
    devices = format_resources({name: n for name, n in most.items() if is_extended(name) and SELECTION not in name})
    own = (each for job in specs.jobs.values() for each in job.renderings if each.queue == chain[0].name)
    pods = sum(pod_set.count for each in own for pod_set in each.pod_sets)
    return {**{f"requests.{name}": amount for name, amount in devices.items()}, "pods": str(max(_LEAST_PODS, 2 * pods))}


def _has_flavors_of(chain: Sequence[Queue], queue: Queue) -> bool:
    """Whether the first queue of the chain takes its list of flavors from this one."""
    return queue is next((each for each in chain if each.flavors), None)
