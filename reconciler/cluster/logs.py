"""Finds the containers of a job's latest attempt by this product's labels, and reads their logs a line at a time.

Workloads describe themselves in labels and annotations, so this needs no repository.
"""

import contextlib
from collections.abc import Generator, Iterator
from typing import NamedTuple, Protocol

import orjson

from reconciler.cluster.api import Api, Query, list_or_empty
from reconciler.cluster.observe.pods.pod_views import attempt_key, container_statuses, role_of
from reconciler.model.jobs import name_of
from reconciler.model.objects import (
    ATTEMPT_LABEL,
    JOB_LABEL,
    OWNER_LABEL,
    POD,
    ROLE_LABEL,
    RUN_LABEL,
    STAMP_ANNOTATION,
    Manifest,
    Ref,
    dig,
)
from reconciler.model.phases import FINAL
from reconciler.model.views import Line, Writer
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.live import instant, mapping
from reconciler.workloads.registry import adapters

MAX_LINE_BYTES = 2**16
"""A longer line is cut, so that a log with no line breaks cannot fill the memory."""


class LogApi(Api, Protocol):
    """An `Api` that can also read logs, which only a real cluster has."""

    def log(
        self, pod: Ref, container: str, *, follow: bool, tail: int | None, since: str
    ) -> Generator[bytes, None, None]:
        """Yields pieces of a log whose lines start with their time. `since` counts in whole seconds."""


class Container(NamedTuple):
    """One container of a job's pod, and whether it has a log to read."""

    writer: Writer
    pod: Ref
    waiting: str
    """Why it has no log yet, if it has none."""
    ended: bool
    restarts: int
    started: int | None = None
    finished: int | None = None
    """When the run whose log is served began and ended, as far as its status tells."""
    is_init: bool = False


class Found(NamedTuple):
    """The containers of the latest attempt of a job, or of each trial of a matrix."""

    ids: frozenset[str]
    """The ids that the name can stand for. There are several if several namespaces have it."""
    containers: list[Container]
    over: bool
    """Whether the attempt has ended, so that no further container will appear."""


def find(api: Api, namespace: str, name: str) -> Found:
    """Returns the containers of the job or matrix of that name. An empty namespace means any."""
    labels = f"{OWNER_LABEL},{JOB_LABEL}={name}"
    # Workloads are read first: once one is seen to be over, the pods that are read after it are all that it had.
    workloads = list(_workloads(api, namespace, labels))
    pods = api.list(Query(POD, namespace, labels)).items
    ids = {attempt_key(each)[0] for each in (*pods, *(manifest for _, manifest in workloads))}
    if not ids:
        # No job has that name. It may be a matrix, which only the stamps of its trials name.
        owned = _workloads(api, namespace, OWNER_LABEL)
        workloads = [(adapter, each) for adapter, each in owned if name_of(_parent(each)) == name]
        ids = {_parent(each) for _, each in workloads}
        trials = {attempt_key(each)[0] for _, each in workloads}
        listed = api.list(Query(POD, namespace, OWNER_LABEL)).items if trials else []
        pods = [pod for pod in listed if attempt_key(pod)[0] in trials]
    pods += (pod for adapter, each in workloads for pod in _unlabelled_pods(api, adapter, each))
    # Of the sorted attempts of each job, the dict keeps the last.
    latest = dict(sorted(map(_attempt, (*pods, *(manifest for _, manifest in workloads)))))
    pods = [pod for pod in pods if _attempt(pod) in latest.items()]
    phases = [adapter.progress(each).phase for adapter, each in workloads if _attempt(each) in latest.items()]
    # Shorter names go first, so that worker-2 comes before worker-10.
    pods.sort(key=lambda pod: (attempt_key(pod)[0], len(pod["metadata"]["name"]), pod["metadata"]["name"]))
    containers = [container for pod in pods for container in _containers(pod)]
    over = all(phase in FINAL for phase in phases) if phases else all(each.ended for each in containers)
    return Found(frozenset(ids), containers, over)


def read(
    api: LogApi, container: Container, *, follow: bool = False, tail: int | None = None, since: str = ""
) -> Generator[Line, None, None]:
    """Yields the lines of one container's log."""
    pieces = api.log(container.pod, container.writer.container, follow=follow, tail=tail, since=since)
    with contextlib.closing(pieces):
        rest = b""
        for piece in pieces:
            *lines, rest = (rest + piece).split(b"\n")
            rest = rest[: MAX_LINE_BYTES + 1]
            yield from (_line(container.writer, line) for line in lines)
        if rest:
            yield _line(container.writer, rest)


def _line(writer: Writer, data: bytes) -> Line:
    time, _, text = data[:MAX_LINE_BYTES].decode(errors="replace").removesuffix("\r").partition(" ")
    if not time[:1].isdigit():
        # The kubelet writes its own complaints into the log, with no time.
        time, text = "", f"{time} {text}"
    return Line(writer, time, f"{text} [cut]" if len(data) > MAX_LINE_BYTES else text)


def _workloads(api: Api, namespace: str, labels: str) -> Iterator[tuple[Adapter, Manifest]]:
    """Yields the stamped workloads that have these labels, without the parts that another workload owns."""
    for adapter in adapters():
        # Few clusters serve every kind, and few users may read them all.
        for each in list_or_empty(api, Query(adapter.kind, namespace, labels), 403, 404):
            if dig(each, "metadata", "annotations", STAMP_ANNOTATION) and not each["metadata"].get("ownerReferences"):
                yield adapter, each


def _unlabelled_pods(api: Api, adapter: Adapter, workload: Manifest) -> Iterator[Manifest]:
    """Yields the pods that lack our labels, such as those of a workload from outside Git, as if they had them."""
    if adapter.kind == POD or (adapter.labels_its_pods(workload) and not _stamp_of(workload).get("uid")):
        return
    meta, selectors = workload["metadata"], [f"{key}={value}" for key, value in adapter.pod_tags(workload)]
    ours = {key: meta["labels"].get(key, "") for key in (JOB_LABEL, RUN_LABEL, ATTEMPT_LABEL)}
    for selector in selectors or [""]:
        for pod in api.list(Query(POD, meta["namespace"], selector)).items:
            labels = pod["metadata"].get("labels") or {}
            is_owned = any(owner["uid"] == meta["uid"] for owner in pod["metadata"].get("ownerReferences") or ())
            if (selector or is_owned) and OWNER_LABEL not in labels:
                yield pod | {"metadata": pod["metadata"] | {"labels": ours | {ROLE_LABEL: role_of(labels)}}}


def _parent(workload: Manifest) -> str:
    """Returns the id of the matrix that a workload is a trial of, or an empty string."""
    return str(_stamp_of(workload).get("parent") or "")


def _stamp_of(workload: Manifest) -> Manifest:
    """Returns the fields of a workload's stamp, or none if it is damaged."""
    try:
        return mapping(orjson.loads(workload["metadata"]["annotations"][STAMP_ANNOTATION]))
    except orjson.JSONDecodeError:
        return {}


def _attempt(manifest: Manifest) -> tuple[str, tuple[int, ...]]:
    """Returns an object's job id, with its run and attempt as numbers that sort in order."""
    job_id, *numbers = attempt_key(manifest)
    return job_id, tuple(int(number) if number.isdecimal() else 0 for number in numbers)


def _containers(pod: Manifest) -> Iterator[Container]:
    meta, status = pod["metadata"], pod.get("status") or {}
    ref = Ref(POD, meta["namespace"], meta["name"], meta["uid"])
    by_name = {report["name"]: report for report in container_statuses(status)}
    for spec in (*(pod["spec"].get("initContainers") or ()), *pod["spec"]["containers"]):
        report = by_name.get(spec["name"], {})
        stopped = bool(dig(report, "state", "terminated") or dig(report, "lastState", "terminated"))
        running = dig(report, "state", "running") is not None
        idle = f"its pod is {status.get('phase')}" if pod["spec"].get("nodeName") else "its pod has no node"
        waiting = "" if running or stopped else dig(report, "state", "waiting", "reason") or idle
        ended = (stopped and not running) or status.get("phase") in ("Succeeded", "Failed")
        writer = Writer(attempt_key(pod)[0], meta["labels"].get(ROLE_LABEL, ""), ref.name, spec["name"])
        served = dig(report, "state", "running") or dig(report, "state", "terminated")
        served = served or dig(report, "lastState", "terminated") or {}
        yield Container(
            writer,
            ref,
            waiting,
            ended,
            report.get("restartCount", 0),
            started=instant(served.get("startedAt")),
            finished=instant(served.get("finishedAt")),
            is_init=spec not in pod["spec"]["containers"],
        )
