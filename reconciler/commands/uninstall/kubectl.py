"""The kubectl commands with which an operator starts or removes what an uninstall leaves behind."""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

from reconciler.model.clusters import Clusters
from reconciler.model.objects import KUBE_QUEUE_SUSPEND, Ref
from reconciler.workloads.registry import adapter_of


class Kubectl(NamedTuple):
    """Writes commands that reach the same clusters as this process. `cluster` is always a key of `clusters`."""

    kubeconfig: Path | None
    context: str | None
    clusters: Clusters

    def start(self, ref: Ref, cluster: str, *, annotated: bool) -> str:
        """The command that lets a suspended workload run, or "" if no patch does.

        `annotated` says that it has kube-queue's annotation, which would still hold it back.
        """
        patch = adapter_of(ref.kind).resuming()
        if annotated:
            patch = {**patch, "metadata": {"annotations": {KUBE_QUEUE_SUSPEND: None}}}
        text = json.dumps(patch, separators=(",", ":"))
        return self._command("patch", ref, cluster, "--type", "merge", "--patch", text) if patch else ""

    def remove(self, ref: Ref, cluster: str) -> str:
        return self._command("delete", ref, cluster)

    def _command(self, verb: str, ref: Ref, cluster: str, *more: str) -> str:
        declared = self.clusters.get(cluster)
        flags = {
            "--kubeconfig": self.kubeconfig,
            "--context": (declared.context if declared else None) or self.context,
            "--namespace": ref.namespace,
        }
        # The group tells a batch Job from Volcano's.
        resource = ".".join(filter(None, (ref.kind.plural, ref.kind.api_version.rpartition("/")[0])))
        where = (word for flag, value in flags.items() if value for word in (flag, str(value)))
        return shlex.join(["kubectl", *where, verb, resource, ref.name, *more])
