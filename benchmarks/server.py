"""A fresh API server for each measurement, and the instruments that read it.

It runs no controllers, so no pods are made and the two cores go to the server and to what is measured.
"""

import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.figures import QUEUES
from reconciler.model.objects import BATCH_JOB, NAMESPACE, Kind, Manifest
from tests.support.binaries import find_binaries
from tests.support.client import path_of
from tests.support.control_plane import SERVICE_ACCOUNT, ControlPlane

NODES = 40
_WRITE = re.compile(r'^apiserver_request_total\{(.*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*)\} (\S+)$', re.MULTILINE)
_UNCOUNTED = ('resource="leases"', 'resource="customresourcedefinitions"')


@contextmanager
def api_server() -> Iterator[ControlPlane]:
    """A new API server with the queues' namespaces and NODES nodes."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ControlPlane(find_binaries(), Path(folder), controllers=False) as kube,
    ):
        for number in range(QUEUES):
            kube.create(NAMESPACE, {"metadata": {"name": f"q{number}"}})
            kube.create(SERVICE_ACCOUNT, {"metadata": {"name": "default", "namespace": f"q{number}"}})
        for number in range(NODES):
            kube.add_node(f"node-{number}", gpus=0)
        yield kube


def create_all(kube: ControlPlane, kind: Kind, manifests: list[Manifest]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda manifest: kube.create(kind, manifest), manifests))


def count(kube: ControlPlane, kind: Kind) -> int:
    """The number of objects of a kind, found without listing them."""
    page = kube.request("GET", f"{path_of(kind)}?limit=1")
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


def writes(kube: ControlPlane, resource: str = "") -> int:
    """Write requests so far, as the server itself counts them, other than to leases and CRDs."""
    rows = _WRITE.findall(kube.request("GET", "/metrics"))
    wanted = f'resource="{resource}"' if resource else ""
    return sum(int(float(n)) for labels, n in rows if wanted in labels and not any(s in labels for s in _UNCOUNTED))


def until(done: Callable[[], object], pause: float = 0.05, timeout: float = 1200) -> None:
    deadline = time.monotonic() + timeout
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"not done after {timeout} s")
        time.sleep(pause)


def calm(kube: ControlPlane) -> None:
    """Wait until the writes that are still queued, such as Events, have been sent."""
    counts = [writes(kube)]

    def quiet() -> bool:
        counts.append(writes(kube))
        return len(counts) > 2 and counts[-1] - counts[-2] < 5

    until(quiet, pause=3)


def job_events(kube: ControlPlane) -> Iterator[tuple[str, Manifest]]:
    """Changes to batch Jobs from the time of this call."""
    version = kube.request("GET", f"{path_of(BATCH_JOB)}?limit=1")["metadata"]["resourceVersion"]
    path = f"{path_of(BATCH_JOB)}?watch=true&resourceVersion={version}"
    response = kube.open("GET", path, preload_content=False)
    return ((event["type"], event["object"]) for event in map(json.loads, response))


def complete(kube: ControlPlane, job: Manifest) -> None:
    """Write the status that the Job controller would."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    conditions = [
        {"type": name, "status": "True", "lastTransitionTime": now} for name in ("SuccessCriteriaMet", "Complete")
    ]
    status = {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}
    kube.patch(BATCH_JOB, job["metadata"]["namespace"], job["metadata"]["name"], {"status": status}, "status")


def handovers(kube: ControlPlane, running: list[Manifest], is_start: Callable[[str, Manifest], bool]) -> list[float]:
    """Seconds from each job's end to the next start. They follow so closely that status pushes overlap with them."""
    seconds, ended = [], {job["metadata"]["uid"] for job in running}
    for job in running:
        events = job_events(kube)
        complete(kube, job)
        began = time.monotonic()
        started = next(each for kind, each in events if is_start(kind, each) and each["metadata"]["uid"] not in ended)
        seconds.append(time.monotonic() - began)
        ended.add(started["metadata"]["uid"])
        time.sleep(0.3)
    return seconds


def peak_mebibytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process and of the children that it has waited for."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
