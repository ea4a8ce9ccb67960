"""The user's way into a cluster: which cluster it is, and whether the user has the rights that a command needs."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from reconciler.cluster.api import Api
from reconciler.cluster.kubernetes import connect
from reconciler.commands.shell.kubectl import Kubectl
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.objects import TEAM_ROLE, Kind, dig

log = logging.getLogger(__name__)

_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", namespaced=False)


class Right(NamedTuple):
    """One verb on one resource, as a Role's rule gives it."""

    verb: str
    resource: str
    group: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {'.'.join(filter(None, (self.resource, self.group)))}"


TO_ENTER = (Right("get", "pods"), Right("list", "pods"), Right("create", "pods/exec"))
TO_FORWARD = (Right("create", "pods/portforward"),)
TO_END = (Right("get", "jobs", "batch"), Right("delete", "jobs", "batch"))
TO_OPEN = (Right("create", "jobs", "batch"), Right("patch", "jobs", "batch"), *TO_END, *TO_ENTER)


class Access(NamedTuple):
    """One cluster, as both this program and kubectl reach it."""

    api: Api
    kubectl: Kubectl

    @property
    def name(self) -> str:
        """The words for the cluster in a message."""
        return f'the cluster of context "{self.kubectl.context}"' if self.kubectl.context else "this cluster"

    def require(self, rights: Sequence[Right], namespace: str) -> None:
        """Raise ReconcilerError, with the rights that are missing and the Role that has them, unless all are held."""
        missing = [str(right) for right in rights if not self._may(right, namespace)]
        if missing:
            raise ReconcilerError(
                f"In namespace {namespace} of {self.name}, you may not: {', '.join(missing)}. Ask to be bound there "
                f"to the Role {TEAM_ROLE}, which `reconciler init --team` writes. If the queue is in another cluster, "
                "name that with --context."
            )

    def _may(self, right: Right, namespace: str) -> bool:
        resource, _, subresource = right.resource.partition("/")
        asked = {"verb": right.verb, "group": right.group, "resource": resource, "subresource": subresource}
        spec = {"resourceAttributes": asked | {"namespace": namespace}}
        review = self.api.create(_REVIEW, {"apiVersion": _REVIEW.api_version, "kind": _REVIEW.kind, "spec": spec})
        return bool(dig(review, "status", "allowed"))


@contextmanager
def open_access(kubeconfig: Path | None, context: str | None, declared: str | None = None) -> Iterator[Access]:
    """The cluster of `context`, or else of the context that Git has `declared`, or else the current one.

    The context is fixed here, so that a `kubectl config use-context` during a long wait changes nothing.
    """
    kubectl = Kubectl(kubeconfig)
    if context is None and declared and declared not in kubectl.contexts():
        log.warning("Git names the context %s, which your kubeconfig lacks. The current one is used", declared)
        declared = None
    context = context or declared or kubectl.current_context()
    api = connect(kubeconfig, context)
    if api is None:
        raise UsageError("This command needs a real cluster. Name one with --kubeconfig.")
    with closing(api):
        yield Access(api, Kubectl(kubeconfig, context))
