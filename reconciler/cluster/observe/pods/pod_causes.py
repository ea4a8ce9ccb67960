"""Why a pod waits, has failed or is in trouble while it runs, read from its status."""

from typing import NamedTuple

from reconciler.cluster.observe.pods.kubelet_messages import in_plain_words, storage_limit
from reconciler.model.objects import Manifest, dig
from reconciler.model.phases import EXIT_CODES_OF_A_KILL, NodeFault, PodReason
from reconciler.workloads.live import is_over_its_storage, node_fault, text

_ORDINARY_WAITS = ("PodInitializing", "ContainerCreating")
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_WORKFLOW_LABEL = "workflows.argoproj.io/workflow"
_EXIT_CODES = {
    126: "a shell gives that for a command that is not executable",
    127: "a shell gives that for a command that does not exist",
    129: "it was ended by SIGHUP",
    130: "it was interrupted by SIGINT",
    132: "it met an instruction that its node's CPU lacks (SIGILL)",
    134: "it aborted (SIGABRT)",
    135: "it had a bus error (SIGBUS), as when /dev/shm is too small",
    136: "it had an arithmetic error (SIGFPE)",
    137: "it was killed by SIGKILL",
    139: "it had a segmentation fault (SIGSEGV)",
    141: "it wrote to a closed pipe (SIGPIPE)",
    143: "it was ended by SIGTERM",
}
"""What an exit code means by convention. Above 128, it is 128 and the number of a signal."""
_NODE_FAULTS = {
    NodeFault.REFUSED: "its node's kubelet refused it",
    NodeFault.UNSUPPORTED: "its node's kubelet does not allow something in its spec",
    NodeFault.PRESSURE: "its node was short of memory, disk or process ids",
    NodeFault.RESTARTED: "its node shut down or restarted",
}


class PodCause(NamedTuple):
    """The fields of a `Pod` that tell what is wrong with it."""

    reason: str = ""
    exit_code: int | None = None
    detail: str = ""
    main_exit_code: int | None = None


class _Container(NamedTuple):
    """One container of a pod, with its spec and its status side by side."""

    spec: Manifest
    status: Manifest
    is_init: bool

    @property
    def is_sidecar(self) -> bool:
        return self.is_init and self.spec.get("restartPolicy") == "Always"

    @property
    def end(self) -> Manifest:
        """Its present state if that is `terminated`, and otherwise an empty map."""
        return dig(self.status, "state", "terminated") or {}


def cause_of(pod: Manifest, *, interrupted: bool) -> PodCause:
    """What is wrong with a pod, if anything. The exit code of one that was `interrupted` says nothing of its work."""
    status = pod.get("status") or {}
    if status.get("phase") == "Failed":
        return _failure(pod, _containers(pod), interrupted)
    if status.get("phase") == "Succeeded" or _runs_well(status):
        return PodCause()
    containers = _containers(pod)
    cause = _wait(pod, containers)
    if interrupted:
        return cause._replace(detail=_crashes(pod, containers, interrupted))
    if cause.detail:
        return cause
    main_exit_code, detail = _partial_end(pod, containers)
    return cause._replace(detail=detail or _crashes(pod, containers, interrupted), main_exit_code=main_exit_code)


def _runs_well(status: Manifest) -> bool:
    """True if all of a pod's containers run and have never failed. Most pods are told by this cheap test."""
    containers = status.get("containerStatuses")
    if not containers or status.get("initContainerStatuses"):
        return False
    return all("running" in (each.get("state") or ()) and not each.get("lastState") for each in containers)


def _containers(pod: Manifest) -> list[_Container]:
    """The pod's containers that have a status, init containers first."""
    found = []
    for declared, reported in (("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")):
        specs = {each.get("name"): each for each in pod["spec"].get(declared) or ()}
        for status in dig(pod, "status", reported) or ():
            found.append(_Container(specs.get(status.get("name"), {}), status, declared == "initContainers"))
    return found


def main_container(pod: Manifest) -> str:
    """The name of the container that does the job's work: the pod's default container, or `main`, or else the first.

    A service mesh that puts its proxy first sets the annotation for the default.
    """
    names = [each.get("name") for each in pod["spec"].get("containers") or ()]
    default = dig(pod, "metadata", "annotations", _DEFAULT_CONTAINER)
    return next((name for name in (default, "main", *names) if name in names), None) or ""


def _is_main(pod: Manifest, container: _Container) -> bool:
    return container.status.get("name") == main_container(pod)


def _about(pod: Manifest, container: _Container, detail: str) -> str:
    """The detail with the container that it is about, unless that is the main one."""
    if _is_main(pod, container) or not container.spec:
        return detail
    kind = "container"
    if container.is_init:
        kind = "sidecar" if container.is_sidecar else "init container"
    name = f"{kind} {container.spec['name']}"
    return f"in {name}, {detail}" if detail else f"its {name} failed"


def _failure(pod: Manifest, containers: list[_Container], interrupted: bool) -> PodCause:
    """The cause of a pod that has failed. A reason of the pod's own outranks those of the containers that it ended."""
    status = pod["status"]
    # Sidecars are killed when a pod ends, so they are asked last.
    failed = min(
        (each for each in containers if each.end.get("exitCode")),
        key=lambda each: (each.is_sidecar, not _is_main(pod, each), each.end.get("finishedAt") or "never"),
        default=None,
    )
    end = failed.end if failed else {}
    reason, exit_code = status.get("reason") or end.get("reason") or "", end.get("exitCode")
    if is_over_its_storage(pod):
        return PodCause(PodReason.STORAGE_LIMIT, exit_code, storage_limit(text(status.get("message"))))
    if reason == "Evicted":
        # That is this product's word for a preemption.
        return PodCause(PodReason.NODE_PRESSURE, exit_code, _NODE_FAULTS[NodeFault.PRESSURE])
    if fault := node_fault(pod):
        return PodCause(reason, exit_code, _NODE_FAULTS.get(fault, ""))
    if status.get("reason") or failed is None:
        return PodCause(reason, exit_code, in_plain_words(reason, ""))
    if interrupted:
        return PodCause(reason, exit_code, _crashes(pod, containers, interrupted))
    return PodCause(reason, exit_code, _about(pod, failed, _why_it_ended(failed, end)))


def _why_it_ended(container: _Container, end: Manifest) -> str:
    """The cause of a container's failure. It is empty for an exit code that only its program can explain."""
    if detail := in_plain_words(text(end.get("reason")), text(end.get("message"))):
        return detail
    if end.get("reason") in ("Unknown", "ContainerStatusUnknown"):
        return "its node lost track of it, as in a restart"
    detail = _EXIT_CODES.get(end["exitCode"], "")
    probes = " or ".join(name for name in ("livenessProbe", "startupProbe") if name in container.spec)
    return (
        f"{detail}, perhaps because its {probes} failed"
        if probes and end["exitCode"] in EXIT_CODES_OF_A_KILL
        else detail
    )


def _wait(pod: Manifest, containers: list[_Container]) -> PodCause:
    """The cause for which a pod, or one of its containers, has yet to start."""
    for container in containers:
        waiting = dig(container.status, "state", "waiting") or {}
        if (reason := waiting.get("reason")) and reason not in _ORDINARY_WAITS:
            detail = in_plain_words(reason, text(waiting.get("message")))
            return PodCause(reason, detail=_about(pod, container, detail) if detail else "")
    for condition in dig(pod, "status", "conditions") or ():
        if (condition.get("type"), condition.get("status")) == ("PodScheduled", "False"):
            reason = condition.get("reason") or ""
            return PodCause(reason, detail=in_plain_words(reason, text(condition.get("message"))))
    return PodCause()


def _is_restarted(pod: Manifest, container: _Container) -> bool:
    """True if the kubelet starts the container again after the exit that it has just had."""
    policy = container.spec.get("restartPolicy") or pod["spec"].get("restartPolicy")
    return policy == "Always" or (policy == "OnFailure" and bool(container.end.get("exitCode")))


def _crashes(pod: Manifest, containers: list[_Container], interrupted: bool) -> str:
    """The detail for a container that has failed and is restarted in place. Empty if there is none.

    It reads the same whether the container runs or waits just now, so that a crash loop does not change it.
    """
    for container in containers:
        if container.is_init and not container.is_sidecar and container.end.get("exitCode") == 0:
            continue
        has_just_failed = container.end.get("exitCode") and _is_restarted(pod, container) and not interrupted
        end = container.end if has_just_failed else dig(container.status, "lastState", "terminated") or {}
        # The kubelet makes up a last state for a container that it has removed.
        if end.get("exitCode") and end.get("reason") != "ContainerStatusUnknown":
            why = _why_it_ended(container, end)
            detail = f"it was restarted in place after exit code {end['exitCode']}" + (f": {why}" if why else "")
            return _about(pod, container, detail)
    return ""


def _partial_end(pod: Manifest, containers: list[_Container]) -> tuple[int | None, str]:
    """The main container's exit code and the detail, if some ordinary containers have ended for good and others run."""
    if dig(pod, "metadata", "labels", _WORKFLOW_LABEL):
        # Argo's own container saves a step's outputs after the main one has exited, and then ends.
        return None, ""
    ordinary = [each for each in containers if not each.is_init and each.spec]
    running = ", ".join(each.spec["name"] for each in ordinary if "running" in (each.status.get("state") or ()))
    ended = [each for each in ordinary if each.end and not _is_restarted(pod, each)] if running else []
    if main := next((each for each in ended if _is_main(pod, each)), None):
        code = main.end.get("exitCode") or 0
        why = _why_it_ended(main, main.end) if code else ""
        exited = f"its main container has exited with code {code}" + (f" ({why})" if why else "")
        return code, f"{exited}, but container {running} runs on"
    if other := next((each for each in ended if each.end.get("exitCode")), None):
        name, code = other.spec["name"], other.end["exitCode"]
        return None, f"its container {name} has exited with code {code}, so it will fail when the others end"
    return None, ""
