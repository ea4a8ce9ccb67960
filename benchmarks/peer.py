"""The same work for a Kueue binary, with the concurrency and rate limits that it ships with, and no webhooks.

Kueue does not start without a `tls.crt` and a `tls.key` in /etc/kueue/metrics/certs. Any pair will do.
"""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import QUEUES
from benchmarks.server import api_server, calm, count, create_all, handovers, peak_mebibytes, until, writes
from reconciler.model.objects import BATCH_JOB, Kind, Manifest
from tests.support.control_plane import ControlPlane, free_ports

_API = "kueue.x-k8s.io/v1beta2"
_WORKLOAD = Kind(_API, "Workload", "workloads")
_CLUSTER_QUEUE = Kind(_API, "ClusterQueue", "clusterqueues", namespaced=False)
_CONCURRENCY = {
    "Job.batch": 5,
    "Workload.kueue.x-k8s.io": 10,
    "LocalQueue.kueue.x-k8s.io": 5,
    "ClusterQueue.kueue.x-k8s.io": 5,
}


class Peer(NamedTuple):
    """The Kueue manager binary to compare with, and the folder of its CRDs."""

    binary: Path
    crds: Path


class Result(NamedTuple):
    """Kueue's figures. `handover` is the median time from a job's end to the next start, if that was sampled."""

    seconds: float
    writes: int
    mebibytes: float
    handover: float | None


def measure(peer: Peer, manifests: list[Manifest], cpus: int, samples: int) -> Result:
    """Run Kueue on the manifests.

    The time runs from the first create until every job that fits is released and every other one has its Workload.
    """
    fit = min(len(manifests), cpus * QUEUES)
    with api_server() as kube, _running(peer, kube, cpus) as process:
        before, began = writes(kube), time.monotonic()
        create_all(kube, BATCH_JOB, [_suspended(manifest) for manifest in manifests])
        until(lambda: count(kube, _WORKLOAD) == len(manifests) and _admitted(kube) == fit, pause=1)
        until(lambda: len(_released(kube)) == fit, pause=2)
        seconds, written = time.monotonic() - began, writes(kube) - before
        median = None
        if samples:
            running = _released(kube)
            known = {job["metadata"]["uid"] for job in running}

            def is_start(_: str, job: Manifest) -> bool:
                return not job["spec"]["suspend"] and job["metadata"]["uid"] not in known

            calm(kube)
            median = statistics.median(handovers(kube, running[:: fit // samples], is_start))
        return Result(seconds, written, peak_mebibytes(process.pid), median)


def _suspended(manifest: Manifest) -> Manifest:
    metadata = manifest["metadata"] | {"labels": {"kueue.x-k8s.io/queue-name": "default"}}
    return manifest | {"metadata": metadata, "spec": manifest["spec"] | {"suspend": True}}


def _admitted(kube: ControlPlane) -> int:
    return sum(queue.get("status", {}).get("admittedWorkloads", 0) for queue in kube.list(_CLUSTER_QUEUE))


def _released(kube: ControlPlane) -> list[Manifest]:
    return [job for job in kube.list(BATCH_JOB) if not job["spec"]["suspend"]]


@contextmanager
def _running(peer: Peer, kube: ControlPlane, cpus: int) -> Iterator[subprocess.Popen[bytes]]:
    kube.kubectl("apply", "--server-side", "-f", peer.crds)
    kube.kubectl("wait", "--for=condition=Established", "crd", "--all")
    for suffix in ("crt", "key"):
        shutil.copy(kube.folder / f"apiserver.{suffix}", kube.folder / f"tls.{suffix}")
    settings = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": free_ports(1)[0], "certDir": str(kube.folder)},
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
        "controller": {"groupKindConcurrency": _CONCURRENCY},
        "clientConnection": {"qps": 300, "burst": 500},
        "integrations": {"frameworks": ["batch/job"]},
        "featureGates": {"VisibilityOnDemand": False},
    }
    (kube.folder / "kueue.json").write_text(json.dumps(settings))
    command = [peer.binary, f"--config={kube.folder / 'kueue.json'}", f"--kubeconfig={kube.kubeconfig}"]
    with (kube.folder / "kueue.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            _declare_queues(kube, cpus)
            until(
                lambda: process.poll() is not None or all(q.get("status") for q in kube.list(_CLUSTER_QUEUE)), 0.5, 60
            )
            if process.poll() is not None:
                raise RuntimeError((kube.folder / "kueue.log").read_text()[-2000:])
            yield process
        finally:
            process.kill()


def _declare_queues(kube: ControlPlane, cpus: int) -> None:
    kube.create(Kind(_API, "ResourceFlavor", "resourceflavors", namespaced=False), {"metadata": {"name": "any"}})
    quotas = [{"name": "cpu", "nominalQuota": cpus}, {"name": "memory", "nominalQuota": "1Pi"}]
    groups = [{"coveredResources": ["cpu", "memory"], "flavors": [{"name": "any", "resources": quotas}]}]
    for name in (f"q{number}" for number in range(QUEUES)):
        kube.create(
            _CLUSTER_QUEUE, {"metadata": {"name": name}, "spec": {"namespaceSelector": {}, "resourceGroups": groups}}
        )
        local = {"metadata": {"name": "default", "namespace": name}, "spec": {"clusterQueue": name}}
        kube.create(Kind(_API, "LocalQueue", "localqueues"), local)
