"""Asks the API server whether it lets a pod onto the nodes that are tainted with an extended resource that it asks for.

GKE and EKS do, through the admission plug-in ExtendedResourceToleration. Nothing in the API shows that, so a pod is
created in a dry run. It is asked only about a resource that some node both offers and is tainted with.

The dry runs of jobs' own pods would show it too. This answer also serves the jobs that have had none, in a pull request
or a simulation.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from reconciler.cluster.api import Api, Rejected
from reconciler.cluster.background import Background
from reconciler.model.errors import Unreachable
from reconciler.model.features import DisabledFeature, missing_rule
from reconciler.model.objects import POD, SYSTEM_NAMESPACE, Manifest
from reconciler.model.pods import toleration_for
from reconciler.model.quantities import is_extended
from reconciler.model.snapshot import Node
from reconciler.model.times import HOUR, MINUTE
from reconciler.workloads.shapes import rules_of

NOT_COUNTED_ON = "placement does not count on the tolerations that the API server may add for extended resources"
"""The `DisabledFeature.effect` of a question that got no answer."""

_NAMESPACES = (SYSTEM_NAMESPACE, "default")
"""Where the dry run is tried, in turn. The first may not exist yet, and a policy may keep pods out of the second."""


class _Answer(NamedTuple):
    is_added: bool | None
    """None if the server has never answered."""
    cause: str
    """Why it has not."""
    until: int
    """When to ask again."""


class TolerationProbe:
    """Remembers the server's answer for each resource. A failure to ask again leaves the last answer in force."""

    def __init__(self, api: Api, on_change: Callable[[], None] | None) -> None:
        self._api, self._background = api, Background(on_change)
        self._asking: dict[str, Future[_Answer]] = {}
        self._answers: dict[str, _Answer] = {}
        self._generation, self._resources = (-1, frozenset[str]()), list[str]()
        """The generation of the nodes that were last looked at, and the resources to ask about for them."""

    def ask(
        self, nodes: Iterable[Node], generation: int, now: int, of_classes: frozenset[str] = frozenset()
    ) -> dict[str, bool | None]:
        """Returns for each resource that matters whether its toleration is added, or None if that is not known.

        `of_classes` are the resources that a node may offer through DRA, without listing them.
        """
        if (generation, of_classes) != self._generation:
            self._generation, self._resources = (generation, of_classes), _tainting_resources(nodes, of_classes)
        for resource in self._resources:
            if self._answers.setdefault(resource, _Answer(None, "", now)).until <= now and resource not in self._asking:
                self._asking[resource] = self._background.submit("", partial(self._dry_run, resource, now))
                self._background.wait_a_moment([("", self._asking[resource])])
        for resource in [resource for resource, future in self._asking.items() if future.done()]:
            answer, last = self._asking.pop(resource).result(), self._answers[resource]
            self._answers[resource] = answer._replace(is_added=last.is_added) if answer.cause else answer
        return {resource: self._answers[resource].is_added for resource in self._resources}

    def disabled(self) -> DisabledFeature | None:
        """Returns why the last `ask` left a resource unknown, if it did."""
        answers = (self._answers[resource] for resource in self._resources if self._answers[resource].cause)
        return next((DisabledFeature(NOT_COUNTED_ON, each.cause) for each in answers if each.is_added is None), None)

    def _dry_run(self, resource: str, now: int) -> _Answer:
        cause = ""
        for namespace in _NAMESPACES:
            try:
                pod = self._api.create(POD, _probe(namespace, resource), dry_run=True)
            except Unreachable:
                cause = "the dry run of a pod, which would tell, got no answer"
                break
            except Rejected as rejection:
                cause = _why_refused(rejection)
            else:
                return _Answer(toleration_for(resource) in rules_of(pod["spec"]).tolerations, "", now + HOUR)
        return _Answer(None, cause, now + MINUTE)


def _tainting_resources(nodes: Iterable[Node], of_classes: frozenset[str]) -> list[str]:
    """Returns the extended resources that a node offers while it has a NoSchedule taint of the same name."""
    taints = ((node, taint.key) for node in nodes for taint in node.taints if taint.effect == "NoSchedule")
    keys = {key for node, key in taints if key in node.allocatable or key in of_classes}
    return sorted(filter(is_extended, keys))


def _why_refused(rejection: Rejected) -> str:
    if rejection.status == 403 and str(rejection).startswith('User "'):
        return missing_rule(POD, "create")
    return f"the dry run of a pod, which would tell, is refused ({rejection}). State them in the queue's podDefaults"


def _probe(namespace: str, resource: str) -> Manifest:
    """Returns a pod that asks for the resource, and that the strictest level of Pod Security admits."""
    container = {
        "name": "probe",
        "image": "pause",
        "resources": {"limits": {"cpu": "100m", "memory": "128Mi", resource: "1"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "containers": [container],
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    metadata = {"namespace": namespace, "name": "reconciler-toleration-probe"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
