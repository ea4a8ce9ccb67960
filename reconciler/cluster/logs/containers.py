"""The containers of a pod, or of a pod that is gone and whose log was kept."""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.cluster.logs.kept import KeptLog
from reconciler.cluster.observe.pods.pod_views import attempt_key, container_statuses
from reconciler.model.jobs import namespace_of
from reconciler.model.objects import POD, ROLE_LABEL, Manifest, Ref, dig
from reconciler.model.views import Writer
from reconciler.workloads.live import instant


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
    exit_code: int | None = None
    is_init: bool = False
    kept: KeptLog | None = None
    """Its pod's kept log, if that has this container's."""
    is_gone: bool = False
    """Its pod is gone, so that the kept log is all there is."""


def attempt_of(manifest: Manifest) -> tuple[str, tuple[int, int]]:
    """Returns an object's job id, with its run and attempt as numbers that sort in order."""
    job_id, *numbers = attempt_key(manifest)
    run, attempt = (int(number) if number.isdecimal() else 0 for number in numbers)
    return job_id, (run, attempt)


def has_ended(pod: Manifest) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def containers_of(pod: Manifest, kept: KeptLog | None = None) -> Iterator[Container]:
    """Yields a pod's containers, init containers first."""
    meta, status = pod["metadata"], pod.get("status") or {}
    ref, role = Ref(POD, meta["namespace"], meta["name"], meta["uid"]), dig(meta, "labels", ROLE_LABEL) or ""
    job_id, numbers = attempt_of(pod)
    by_name = {report["name"]: report for report in container_statuses(status)}
    kept_names = {each.name for each in kept.containers} if kept else set()
    for spec in (*(pod["spec"].get("initContainers") or ()), *pod["spec"]["containers"]):
        report = by_name.get(spec["name"], {})
        stopped = bool(dig(report, "state", "terminated") or dig(report, "lastState", "terminated"))
        running = dig(report, "state", "running") is not None
        idle = f"its pod is {status.get('phase')}" if pod["spec"].get("nodeName") else "its pod has no node"
        waiting = "" if running or stopped else dig(report, "state", "waiting", "reason") or idle
        served = dig(report, "state", "running") or dig(report, "state", "terminated")
        served = served or dig(report, "lastState", "terminated") or {}
        yield Container(
            Writer(job_id, role, ref.name, spec["name"], *numbers),
            ref,
            waiting,
            ended=(stopped and not running) or has_ended(pod),
            restarts=report.get("restartCount", 0),
            started=instant(served.get("startedAt")),
            finished=instant(served.get("finishedAt")),
            exit_code=served.get("exitCode"),
            is_init=spec not in pod["spec"]["containers"],
            kept=kept if spec["name"] in kept_names else None,
        )


def kept_containers(log: KeptLog) -> Iterator[Container]:
    """Yields the containers of a pod that is gone."""
    ref = Ref(POD, namespace_of(log.job), log.pod, log.uid)
    for each in log.containers:
        writer = Writer(log.job, log.role, log.pod, each.name, log.run, log.attempt)
        yield Container(writer, ref, "", True, each.restarts, is_init=each.is_init, kept=log, is_gone=True)
