"""The adapter for the PaddleJob of PaddlePaddle's own operator. Kubeflow has another kind of the same name."""

from typing import Literal

from pydantic import Field

from reconciler.model.objects import Kind, Manifest, dig
from reconciler.model.phases import FINAL, Phase
from reconciler.model.pods import PodSet
from reconciler.model.snapshot import Progress
from reconciler.specs.fields import MAX_REPLICAS
from reconciler.specs.problems import Problem, below, hint, quoted
from reconciler.specs.validation import Model, Partial, validate
from reconciler.workloads.adapter import Adapter, Asked, Template
from reconciler.workloads.host_names import name_problems
from reconciler.workloads.kinds import roles
from reconciler.workloads.live import number, progress_by_word
from reconciler.workloads.permissions.restrictions import Restriction

_ROLES = ("ps", "worker", "heter")
_WORDS = {Phase.STARTING: "Starting", Phase.RUNNING: "Running", Phase.SUCCEEDED: "Completed", Phase.FAILED: "Failed"}
_PHASES = {word: phase for phase, word in _WORDS.items()} | {
    **dict.fromkeys(("Restarting", "Completing", "Scaling", "Aborting", "Terminating"), Phase.RUNNING),
    "Succeed": Phase.SUCCEEDED,
    "Terminated": Phase.FAILED,
}


class _Role(Model):
    replicas: int = Field(ge=0, le=MAX_REPLICAS)
    requests: int | None = Field(None, ge=0, le=MAX_REPLICAS)
    limits: int | None = Field(None, ge=0, le=MAX_REPLICAS)
    template: Manifest


class _Spec(Partial):
    ps: _Role | None = None
    worker: _Role | None = None
    heter: _Role | None = None
    clean_pod_policy: Literal["Always", "Never", "OnFailure", "OnCompletion", ""] = ""
    intranet: Literal["PodIP", "Service", "Host", ""] = ""
    scheduling_policy: Manifest | None = None


def _sizes(role: object) -> list[int]:
    """A role's stated number of pods, and its bounds. For an elastic role, `requests` and `limits` are those bounds."""
    replicas = number(dig(role, "replicas"), 0)
    return [replicas, *(number(dig(role, bound), 0) or replicas for bound in ("requests", "limits"))]


class PaddleOperatorJob(Adapter):
    """The adapter for a PaddleJob of paddle-operator, which adds an init container to every pod."""

    kind = Kind("batch.paddlepaddle.org/v1", "PaddleJob", "paddlejobs")
    priority_class = ("spec", "schedulingPolicy", "priorityClass")
    volcano_queue = ("spec", "schedulingPolicy", "queue")

    def problems(self, manifest: Manifest) -> list[Problem]:
        spec, problems = validate(_Spec, manifest.get("spec"))
        if spec is None:
            return below(("spec",), problems)
        for name, value in manifest["spec"].items():
            if name in _ROLES:
                problems += roles.pod_problems(value, ("spec", name))
            elif dig(value, "template") is not None:
                problems.append(
                    Problem(("spec", name), f"a PaddleJob has no role {quoted(name)}. {hint(name, _ROLES)}")
                )
        templates = self.templates(manifest)
        return problems or [
            *roles.size_problems(templates, ("spec",)),
            *name_problems(
                dig(manifest, "metadata", "name"), roles.numbered(templates), has_service=spec.intranet == "Service"
            ),
        ]

    def prepare(self, manifest: Manifest) -> None:
        # It completes only when every pod has, so only a failure can leave pods running.
        keeps = manifest["spec"].get("cleanPodPolicy") in ("Never", "OnFailure")
        manifest["spec"]["cleanPodPolicy"] = "OnFailure" if keeps else "Always"

    def templates(self, manifest: Manifest) -> list[Template]:
        stated = {name: dig(manifest, "spec", name) for name in _ROLES}
        return [
            t
            for name, role in stated.items()
            for t in roles.role_template(name, max(_sizes(role)), role, ("spec", name))
        ]

    def privileges(self, manifest: Manifest) -> Asked:
        yield from super().privileges(manifest)
        if dig(manifest, "spec", "intranet") == "Host":
            yield Restriction("hostNamespaces", "intranet: Host, which is the node's network"), ("spec", "intranet")

    def added_labels(self, manifest: Manifest, template: Template) -> dict[str, str]:
        return {"paddle-res-type": template.role}

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        return tuple(roles.with_init_container(each, {"cpu": "10m"}) for each in super().pod_sets(manifest))

    def progress(self, manifest: Manifest) -> Progress:
        return progress_by_word(dig(manifest, "status", "phase"), _PHASES, dig(manifest, "status", "completionTime"))

    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        return {"phase": _WORDS[phase], **({"completionTime": time} if phase in FINAL else {})}

    def pods_to_start(self, manifest: Manifest) -> int:
        pods = sum(min(_sizes(dig(manifest, "spec", name))) for name in _ROLES)
        return min(pods, number(dig(manifest, "spec", "schedulingPolicy", "minAvailable"), 0) or pods)

    def pods_to_succeed(self, manifest: Manifest) -> int | None:
        return sum(number(dig(manifest, "spec", name, "replicas"), 0) for name in _ROLES) or None
