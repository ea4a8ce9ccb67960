"""The adapters for Kubeflow's training jobs.

They share one layout of roles, one `runPolicy` and one status. They differ in their roles, their defaults and the
containers that the operator adds.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field

from reconciler.model.objects import SERVICE, Kind, Manifest, dig
from reconciler.model.phases import FINAL, Phase
from reconciler.model.pods import PodSet
from reconciler.model.snapshot import Progress
from reconciler.specs.fields import MAX_REPLICAS
from reconciler.specs.problems import Problem, below, hint, quoted
from reconciler.specs.validation import Model, Partial, validate
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.host_names import name_problems
from reconciler.workloads.kinds import roles
from reconciler.workloads.live import mapping, number, true_conditions, verdict

_ENDINGS = {Phase.FAILED: "Failed", Phase.SUCCEEDED: "Succeeded"}
_STAGES = {
    "Suspended": Phase.STARTING,
    "Restarting": Phase.RUNNING,
    "Running": Phase.RUNNING,
    "Created": Phase.STARTING,
}
"""The conditions of a job that has not ended, each with its phase. The first that is true decides."""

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
    """What the adapters of all Kubeflow kinds share. Kubeflow calls a role a replica type."""

    suspension = ("spec", "runPolicy", "suspend")
    pod_labels = ("training.kubeflow.org/job-name",)
    priority_class = ("spec", "runPolicy", "schedulingPolicy", "priorityClass")
    volcano_queue = ("spec", "runPolicy", "schedulingPolicy", "queue")
    ttl_field = ("spec", "runPolicy", "ttlSecondsAfterFinished")
    field: str
    """The field of the spec that maps replica types to their pods."""
    default_replicas: ClassVar[Mapping[str, int]] = {"Master": 1, "Worker": 1}
    """The replica types that the kind has, each with its number of pods where `replicas` is left out."""
    container = ""
    """The name that the operator looks for in every pod, if it looks for one."""
    single = ""
    """The replica type that has exactly one pod."""
    required = ""
    """The replica type that every job of the kind must have, if there is one."""
    deciding: tuple[str, ...] = ("Master", "Worker")
    """The job succeeds when all pods of the first of these replica types that it has do."""
    default_clean_up = "None"
    """The `cleanPodPolicy` of a manifest that states none. With `None`, other roles get time to finish."""
    default_restart = "Never"
    """The `restartPolicy` of a replica type that states none."""
    operator = "kubeflow.org/training-operator"
    """The one value of `managedBy` under which the kind's operator runs it."""
    default_port = "", 0
    """The name and the number of the port that the operator adds to a pod which has none of that name."""

    def problems(self, manifest: Manifest) -> list[Problem]:
        path, stated = ("spec", self.field), self._replica_specs(manifest)
        problems = below(("spec",), validate(_Spec, manifest.get("spec"))[1])
        if not stated:
            message = f"{self.field} must map roles to their pods. {hint('', self.default_replicas)}"
            return [*problems, Problem(path, message)]
        for name, replicas in stated.items():
            if name not in self.default_replicas:
                message = f"a {self.kind.kind} has no role {quoted(name)}. {hint(str(name), self.default_replicas)}"
                problems.append(Problem((*path, name), message))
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

    def added_labels(self, manifest: Manifest, template: Template) -> dict[str, str]:
        labels = {"job-name": manifest["metadata"]["name"], "replica-index": roles.index_label(template.count)}
        return {f"training.kubeflow.org/{key}": value for key, value in (labels | self._role_labels(template)).items()}

    def _role_labels(self, template: Template) -> dict[str, str]:
        labels = {"operator-name": f"{self.kind.kind.lower()}-controller", "replica-type": template.role}
        return labels | {"job-role": "master"} if template.role in ("master", "chief", "launcher") else labels

    def added_port(self, template: Template) -> int:
        return roles.default_port(template, *self.default_port)

    def templates(self, manifest: Manifest) -> list[Template]:
        return [
            template
            for name, replicas in self._replica_specs(manifest).items()
            for template in roles.role_template(
                name.lower(), self._most_pods(manifest, name), replicas, ("spec", self.field, name)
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
        pods = sum(self._fewest_pods(manifest, name) for name in self._replica_specs(manifest))
        return min(pods, number(dig(manifest, "spec", "runPolicy", "schedulingPolicy", "minAvailable"), 0) or pods)

    def deciding_role(self, manifest: Manifest) -> str:
        return self._deciding_type(manifest).lower()

    def pods_to_succeed(self, manifest: Manifest) -> int | None:
        name = self._deciding_type(manifest)
        return self._most_pods(manifest, name) if name else None

    def made_objects(self, manifest: Manifest) -> dict[Kind, int]:
        """A Service for each pod."""
        return {SERVICE: sum(self._fewest_pods(manifest, name) for name in self._replica_specs(manifest))}

    def leaves_pods(self, manifest: Manifest) -> bool:
        stated = dig(manifest, "spec", "runPolicy", "cleanPodPolicy") or dig(manifest, "spec", "cleanPodPolicy")
        return stated in (None, "None")

    def halting(self) -> Manifest:
        """The patch that has the operator remove the pods that still run.

        The operator ignores `suspend` once a job has ended, but goes on applying `cleanPodPolicy`.
        """
        return {"spec": {"runPolicy": {"cleanPodPolicy": "Running"}}}

    def is_fragile(self, manifest: Manifest) -> bool:
        policies = [
            dig(each, "restartPolicy") or self.default_restart for each in self._replica_specs(manifest).values()
        ]
        return bool(policies) and all(policy == "Never" for policy in policies)

    def vital_roles(self, manifest: Manifest) -> tuple[str, ...]:
        """Every role that needs all of its pods, since they train in lockstep."""
        names = self._replica_specs(manifest)
        return tuple(
            name.lower() for name in names if self._fewest_pods(manifest, name) == self._most_pods(manifest, name)
        )

    def makes_pods_later(self, manifest: Manifest) -> bool:
        return not self.is_fragile(manifest) or not self.pods_to_start(manifest)

    def _replica_specs(self, manifest: Manifest) -> Manifest:
        """The spec of each replica type that the manifest states."""
        return mapping(dig(manifest, "spec", self.field))

    def _deciding_type(self, manifest: Manifest) -> str:
        """The replica type whose success is the job's. Empty if the job has none."""
        return next(
            (
                name
                for name in self.deciding
                if name in self._replica_specs(manifest) and self._most_pods(manifest, name)
            ),
            "",
        )

    def _most_pods(self, manifest: Manifest, name: str) -> int:
        return number(dig(manifest, "spec", self.field, name, "replicas"), self.default_replicas.get(name, 1))

    def _fewest_pods(self, manifest: Manifest, name: str) -> int:
        """The fewest pods of a replica type that the job can work with."""
        return self._most_pods(manifest, name)

    def _rule_problems(self, manifest: Manifest) -> Iterator[Problem]:
        """The operator's rules that a well-formed manifest breaks."""
        path, stated, templates = ("spec", self.field), self._replica_specs(manifest), self.templates(manifest)
        if self.required and self.required not in stated:
            yield Problem(path, f"a {self.kind.kind} needs a {self.required}. Add one")
        if self.single in stated and self._most_pods(manifest, self.single) != 1:
            yield Problem((*path, self.single, "replicas"), f"there is only one {self.single}. Set replicas to 1")
        for template in templates:
            if self.container and all(c["name"] != self.container for c in template.pod["spec"]["containers"]):
                message = f'the operator looks for a container named "{self.container}". Rename the main one'
                yield Problem((*template.path, "spec", "containers"), message)
        if dig(manifest, "spec", "runPolicy", "managedBy") not in (None, self.operator):
            message = f"no operator would run this job. Remove managedBy, or set it to {self.operator}"
            yield Problem(("spec", "runPolicy", "managedBy"), message)
        yield from roles.size_problems(templates, path)
        yield from name_problems(dig(manifest, "metadata", "name"), self._suffixes(templates), has_service=True)

    def _suffixes(self, templates: list[Template]) -> list[str]:
        """What the operator appends to the job's name for the last pod of each role."""
        return roles.numbered(templates)


class PyTorchJob(TrainingJob):
    """The adapter for a PyTorchJob. Its workers may be elastic, and wait for a master in an init container."""

    kind = Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
    field, container, single, default_restart = "pytorchReplicaSpecs", "pytorch", "Master", "OnFailure"
    default_port = "pytorchjob-port", 23456

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        waits = "Master" in self._replica_specs(manifest)
        return tuple(
            roles.with_init_container(each, {"cpu": "50m", "memory": "10Mi"})
            if waits and each.role == "worker"
            else each
            for each in super().pod_sets(manifest)
        )

    def is_fragile(self, manifest: Manifest) -> bool:
        return dig(manifest, "spec", "elasticPolicy") is None and super().is_fragile(manifest)

    def _most_pods(self, manifest: Manifest, name: str) -> int:
        return max(self._sizes(manifest, name))

    def _fewest_pods(self, manifest: Manifest, name: str) -> int:
        return min(self._sizes(manifest, name))

    def _sizes(self, manifest: Manifest, name: str) -> list[int]:
        """A replica type's stated number of pods, and the bounds that an elastic policy puts on it."""
        stated = super()._most_pods(manifest, name)
        policy = dig(manifest, "spec", "elasticPolicy") if name == "Worker" else None
        return [stated, *(number(dig(policy, bound), stated) for bound in ("minReplicas", "maxReplicas"))]

    def _rule_problems(self, manifest: Manifest) -> Iterator[Problem]:
        yield from super()._rule_problems(manifest)
        policy = dig(manifest, "spec", "elasticPolicy")
        if number(dig(policy, "minReplicas"), 0) > number(dig(policy, "maxReplicas"), MAX_REPLICAS):
            yield Problem(("spec", "elasticPolicy", "minReplicas"), "minReplicas is above maxReplicas. Lower it")


class TFJob(TrainingJob):
    """The adapter for a TFJob. Its chief decides the outcome, or else its workers do."""

    kind = Kind("kubeflow.org/v1", "TFJob", "tfjobs")
    field, container = "tfReplicaSpecs", "tensorflow"
    default_port = "tfjob-port", 2222
    default_replicas: ClassVar = {"Chief": 1, "Master": 1, "PS": 1, "Worker": 1, "Evaluator": 1}
    deciding = ("Chief", "Master", "Worker")
    server_roles = ("ps",)

    def is_fragile(self, manifest: Manifest) -> bool:
        return not dig(manifest, "spec", "enableDynamicWorker") and super().is_fragile(manifest)

    def vital_roles(self, manifest: Manifest) -> tuple[str, ...]:
        """With parameter servers, each worker trains by itself."""
        roles = super().vital_roles(manifest)
        return tuple(role for role in roles if role != "worker") if "ps" in roles else roles

    def _fewest_pods(self, manifest: Manifest, name: str) -> int:
        count = self._most_pods(manifest, name)
        if name == "Evaluator":
            # Training goes on without it.
            return 0
        return min(count, 1) if name == "Worker" and dig(manifest, "spec", "enableDynamicWorker") else count

    def _rule_problems(self, manifest: Manifest) -> Iterator[Problem]:
        yield from super()._rule_problems(manifest)
        if {"Chief", "Master"} <= self._replica_specs(manifest).keys():
            yield Problem(("spec", self.field, "Master"), "a TFJob has a Chief or a Master, not both. Remove one")
        if not any(t.count for t in self.templates(manifest) if t.role in ("chief", "master", "worker")):
            yield Problem(("spec", self.field), "no role here can end the job. Add a Chief or a Worker")


class PaddleJob(TrainingJob):
    """The adapter for Kubeflow's PaddleJob. PaddlePaddle's own operator has another kind of that name."""

    kind = Kind("kubeflow.org/v1", "PaddleJob", "paddlejobs")
    field, container, default_restart = "paddleReplicaSpecs", "paddle", "OnFailure"
    default_port = "master", 36543


class XGBoostJob(TrainingJob):
    """The adapter for an XGBoostJob, which needs exactly one master."""

    kind = Kind("kubeflow.org/v1", "XGBoostJob", "xgboostjobs")
    field, container, single, required = "xgbReplicaSpecs", "xgboost", "Master", "Master"
    default_port = "xgboostjob-port", 9999


class _MPIJob(TrainingJob):
    """What both versions of MPIJob share: one launcher, which decides the outcome."""

    field, single, required = "mpiReplicaSpecs", "Launcher", "Launcher"
    default_replicas: ClassVar = {"Launcher": 1, "Worker": 0}
    deciding = ("Launcher",)
    # Its workers only host the ranks that the launcher starts and waits for.
    server_roles = ("worker",)
    default_clean_up = "Running"

    def made_objects(self, manifest: Manifest) -> dict[Kind, int]:
        """None that are counted. Its pods have no Service each, and the rest differs between releases."""
        return {}

    def _suffixes(self, templates: list[Template]) -> list[str]:
        return ["-launcher", *roles.numbered([each for each in templates if each.role == "worker"])]


class MPIJobV1(_MPIJob):
    """The adapter for the training operator's MPIJob, whose launcher gets an init container."""

    kind = Kind("kubeflow.org/v1", "MPIJob", "mpijobs")

    def prepare(self, manifest: Manifest) -> None:
        super().prepare(manifest)
        # Releases of the operator differ in which of the two they read.
        manifest["spec"]["cleanPodPolicy"] = manifest["spec"]["runPolicy"]["cleanPodPolicy"]

    def progress(self, manifest: Manifest) -> Progress:
        """The workload's phase. The operator writes the kind's name twice into the reason of some failures."""
        progress = super().progress(manifest)
        return replace(progress, word="MPIJobFailed") if progress.word == "MPIJobMPIJobFailed" else progress

    def halting(self) -> Manifest:
        return {"spec": super().halting()["spec"] | {"cleanPodPolicy": "Running"}}

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        delivery = {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}
        return tuple(
            roles.with_init_container(each, delivery) if each.role == "launcher" else each
            for each in super().pod_sets(manifest)
        )


class MPIJobV2(_MPIJob):
    """The adapter for the MPI operator's MPIJob."""

    kind = Kind("kubeflow.org/v2beta1", "MPIJob", "mpijobs")
    keeps_node_rules = True
    operator = "kubeflow.org/mpi-operator"

    def _role_labels(self, template: Template) -> dict[str, str]:
        return {"operator-name": "mpi-operator", "job-role": template.role}

    def progress(self, manifest: Manifest) -> Progress:
        """The workload's phase. After a slash, the operator adds the launcher pod's reason, which is mostly empty."""
        progress = super().progress(manifest)
        return replace(progress, word=progress.word.removesuffix("/"))

    def simulated_status(self, phase: Phase, time: str) -> Manifest:
        status = super().simulated_status(phase, time)
        if phase is Phase.FAILED:
            status["conditions"][0]["reason"] = "BackoffLimitExceeded/"
        return status

    def why_refused(self, manifest: Manifest) -> str:
        return next((problem.message for problem in self._refusals(manifest)), "")

    def pods_to_start(self, manifest: Manifest) -> int:
        staged = dig(manifest, "spec", "launcherCreationPolicy") == "WaitForWorkersReady"
        return 0 if staged else super().pods_to_start(manifest)

    def is_fragile(self, manifest: Manifest) -> bool:
        """Whether the launcher has no retries. It is a batch Job, which otherwise tries again."""
        return bool(dig(manifest, "spec", "runPolicy", "backoffLimit") == 0)

    def _rule_problems(self, manifest: Manifest) -> Iterator[Problem]:
        yield from super()._rule_problems(manifest)
        yield from self._refusals(manifest)

    def _refusals(self, manifest: Manifest) -> Iterator[Problem]:
        """What this operator refuses and the training operator takes. It has no webhook, and only writes an Event."""
        path, stated = ("spec", self.field), self._replica_specs(manifest)
        if "Worker" in stated and not self._most_pods(manifest, "Worker"):
            message = "the MPI operator needs at least one worker. Set replicas, or remove Worker"
            yield Problem((*path, "Worker", "replicas"), message)
        for name, replicas in stated.items():
            if dig(replicas, "restartPolicy") not in (None, "", "Never", "OnFailure"):
                message = "the MPI operator refuses this restartPolicy. Use Never or OnFailure"
                yield Problem((*path, name, "restartPolicy"), message)
        slots = dig(manifest, "spec", "slotsPerWorker")
        if isinstance(slots, int) and slots < 0:
            yield Problem(("spec", "slotsPerWorker"), "slotsPerWorker is negative. Raise it")
        if dig(manifest, "spec", "mpiImplementation") not in (None, "OpenMPI", "Intel", "MPICH"):
            yield Problem(("spec", "mpiImplementation"), "this is no MPI implementation. Use OpenMPI, Intel or MPICH")
