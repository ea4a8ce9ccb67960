"""What Kubeflow's training jobs share: one layout of roles, one run policy and one status."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal

from pydantic import Field

from reconciler.model.objects import Manifest, dig
from reconciler.model.phases import FINAL, Phase
from reconciler.model.snapshot import Progress
from reconciler.specs.fields import MAX_REPLICAS
from reconciler.specs.problems import Problem, below, hint, quoted
from reconciler.specs.validation import Model, Partial, validate
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.host_names import name_problems
from reconciler.workloads.kinds import roles
from reconciler.workloads.live import number, true_conditions, verdict

_ENDINGS = {Phase.FAILED: "Failed", Phase.SUCCEEDED: "Succeeded"}
_STAGES = {
    "Suspended": Phase.STARTING,
    "Restarting": Phase.RUNNING,
    "Running": Phase.RUNNING,
    "Created": Phase.STARTING,
}

_CleanPodPolicy = Literal["None", "Running", "All"]


class _Replicas(Model):
    replicas: int = Field(1, ge=0, le=MAX_REPLICAS)
    restart_policy: Literal["Always", "OnFailure", "Never", "ExitCode"] | None = None
    template: Manifest


class _SchedulingPolicy(Partial):
    min_available: int | None = Field(None, ge=0)


class _RunPolicy(Partial):
    clean_pod_policy: _CleanPodPolicy | None = None
    backoff_limit: int | None = Field(None, ge=0)
    active_deadline_seconds: int | None = Field(None, ge=0)
    ttl_seconds_after_finished: int | None = Field(None, ge=0)
    scheduling_policy: _SchedulingPolicy | None = None
    managed_by: Literal["kubeflow.org/training-operator", "kubeflow.org/mpi-operator"] | None = None


class _ElasticPolicy(Partial):
    min_replicas: int | None = Field(None, ge=1, le=MAX_REPLICAS)
    max_replicas: int | None = Field(None, ge=1, le=MAX_REPLICAS)


class _Spec(Partial):
    run_policy: _RunPolicy | None = None
    elastic_policy: _ElasticPolicy | None = None
    clean_pod_policy: _CleanPodPolicy | None = None


class TrainingJob(Adapter):
    suspension = ("spec", "runPolicy", "suspend")
    pod_labels = ("training.kubeflow.org/job-name",)
    priority_class = ("spec", "runPolicy", "schedulingPolicy", "priorityClass")
    volcano_queue = ("spec", "runPolicy", "schedulingPolicy", "queue")
    field: str
    """The field of the spec that maps replica types to their pods."""
    default_replicas: ClassVar[Mapping[str, int]]
    """For each replica type that the kind has."""
    container = ""
    """The name that the operator looks for in every pod, if it looks for one."""
    single = ""
    """The replica type that has exactly one pod."""
    required = ""
    deciding: tuple[str, ...] = ("Master", "Worker")
    """The job succeeds when all pods of the first of these replica types that it has do."""
    default_clean_up = "None"
    """The `cleanPodPolicy` of a manifest that states none. With `None`, other roles get time to finish."""
    default_restart = "Never"

    def problems(self, manifest: Manifest) -> list[Problem]:
        path, stated = ("spec", self.field), self._types(manifest)
        problems = below(("spec",), validate(_Spec, manifest.get("spec"))[1])
        if not stated:
            return [*problems, Problem(path, f"{self.field} must map roles to their pods. {self._hint('')}")]
        for name, replicas in stated.items():
            if name not in self.default_replicas:
                problems.append(
                    Problem((*path, name), f"a {self.kind.kind} has no role {quoted(name)}. {self._hint(name)}")
                )
            problems += below((*path, name), validate(_Replicas, replicas)[1])
            problems += roles.pod_problems(replicas, (*path, name))
        return problems or list(self._rule_problems(manifest))

    def prepare(self, manifest: Manifest) -> None:
        spec = manifest["spec"]
        policy = spec["runPolicy"] = spec.get("runPolicy") or {}
        policy.pop("suspend", None)
        # MPIJob v1 has the field in both places, and refuses two that differ.
        stated = (spec.pop("cleanPodPolicy", None), policy.get("cleanPodPolicy"))
        strictest = (each for each in ("All", "Running", "None") if each in stated)
        policy["cleanPodPolicy"] = next(strictest, self.default_clean_up)
        if self.single in spec[self.field]:
            # The operator's webhook checks this before any default is applied.
            spec[self.field][self.single]["replicas"] = 1

    def templates(self, manifest: Manifest) -> list[Template]:
        return [
            template
            for name, replicas in self._types(manifest).items()
            for template in roles.role_template(
                name.lower(), self._count(manifest, name), replicas, ("spec", self.field, name)
            )
        ]

    def progress(self, manifest: Manifest) -> Progress:
        conditions = true_conditions(manifest)
        stages = (Progress(phase, name) for name, phase in _STAGES.items() if name in conditions)
        return verdict(manifest, _ENDINGS) or next(stages, Progress())

    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        name = _ENDINGS.get(phase) or ("Running" if phase is Phase.RUNNING else "Created")
        condition = {"type": name, "status": "True", "reason": self.kind.kind + name, "lastTransitionTime": time}
        return {"conditions": [condition], **({"completionTime": time} if phase in FINAL else {})}

    def pods_to_start(self, manifest: Manifest) -> int:
        pods = sum(self._fewest(manifest, name) for name in self._types(manifest))
        return min(pods, number(dig(manifest, "spec", "runPolicy", "schedulingPolicy", "minAvailable"), 0) or pods)

    def deciding_role(self, manifest: Manifest) -> str:
        return self._deciding_type(manifest).lower()

    def pods_to_succeed(self, manifest: Manifest) -> int | None:
        name = self._deciding_type(manifest)
        return self._count(manifest, name) if name else None

    def leaves_pods(self, manifest: Manifest) -> bool:
        stated = dig(manifest, "spec", "runPolicy", "cleanPodPolicy") or dig(manifest, "spec", "cleanPodPolicy")
        return stated in (None, "None")

    def halting(self) -> Manifest:
        """The operator ignores `suspend` once a job has ended, but goes on applying this policy."""
        return {"spec": {"runPolicy": {"cleanPodPolicy": "Running"}}}

    def is_fragile(self, manifest: Manifest) -> bool:
        policies = [dig(each, "restartPolicy") or self.default_restart for each in self._types(manifest).values()]
        return bool(policies) and all(policy == "Never" for policy in policies)

    def expires(self, manifest: Manifest) -> bool:
        return dig(manifest, "spec", "runPolicy", "ttlSecondsAfterFinished") is not None

    def _types(self, manifest: Manifest) -> Manifest:
        stated = dig(manifest, "spec", self.field)
        return stated if isinstance(stated, dict) else {}

    def _deciding_type(self, manifest: Manifest) -> str:
        return next(
            (name for name in self.deciding if name in self._types(manifest) and self._count(manifest, name)), ""
        )

    def _count(self, manifest: Manifest, name: str) -> int:
        return number(dig(manifest, "spec", self.field, name, "replicas"), self.default_replicas.get(name, 1))

    def _fewest(self, manifest: Manifest, name: str) -> int:
        return self._count(manifest, name)

    def _hint(self, name: str) -> str:
        return hint(str(name), self.default_replicas)

    def _rule_problems(self, manifest: Manifest) -> Iterator[Problem]:
        path, stated, templates = ("spec", self.field), self._types(manifest), self.templates(manifest)
        if self.required and self.required not in stated:
            yield Problem(path, f"a {self.kind.kind} needs a {self.required}. Add one")
        if self.single in stated and self._count(manifest, self.single) != 1:
            yield Problem((*path, self.single, "replicas"), f"there is only one {self.single}. Set replicas to 1")
        for template in templates:
            if self.container and all(c["name"] != self.container for c in template.pod["spec"]["containers"]):
                message = f'the operator looks for a container named "{self.container}". Rename the main one'
                yield Problem((*template.path, "spec", "containers"), message)
        yield from roles.size_problems(templates, path)
        yield from name_problems(dig(manifest, "metadata", "name"), self._suffixes(templates), has_service=True)

    def _suffixes(self, templates: list[Template]) -> list[str]:
        return roles.numbered(templates)
