"""Kubeflow's training jobs, which differ in their roles, their defaults and the containers that they add."""

from collections.abc import Iterator
from typing import ClassVar

from reconciler.model.objects import Kind, Manifest, dig
from reconciler.model.pods import PodSet
from reconciler.specs.fields import MAX_REPLICAS
from reconciler.specs.problems import Problem
from reconciler.workloads.adapter import Template
from reconciler.workloads.kinds import roles
from reconciler.workloads.kinds.kubeflow_common import TrainingJob
from reconciler.workloads.live import number


class PyTorchJob(TrainingJob):
    kind = Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
    field, container, single, default_restart = "pytorchReplicaSpecs", "pytorch", "Master", "OnFailure"
    default_replicas: ClassVar = {"Master": 1, "Worker": 1}

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        waits = "Master" in self._types(manifest)
        return tuple(
            roles.with_init_container(each, {"cpu": "50m", "memory": "10Mi"})
            if waits and each.role == "worker"
            else each
            for each in super().pod_sets(manifest)
        )

    def is_fragile(self, manifest: Manifest) -> bool:
        return dig(manifest, "spec", "elasticPolicy") is None and super().is_fragile(manifest)

    def _count(self, manifest: Manifest, name: str) -> int:
        return max(self._sizes(manifest, name))

    def _fewest(self, manifest: Manifest, name: str) -> int:
        return min(self._sizes(manifest, name))

    def _sizes(self, manifest: Manifest, name: str) -> list[int]:
        stated = super()._count(manifest, name)
        policy = dig(manifest, "spec", "elasticPolicy") if name == "Worker" else None
        return [stated, *(number(dig(policy, bound), stated) for bound in ("minReplicas", "maxReplicas"))]

    def _rule_problems(self, manifest: Manifest) -> Iterator[Problem]:
        yield from super()._rule_problems(manifest)
        policy = dig(manifest, "spec", "elasticPolicy")
        if number(dig(policy, "minReplicas"), 0) > number(dig(policy, "maxReplicas"), MAX_REPLICAS):
            yield Problem(("spec", "elasticPolicy", "minReplicas"), "minReplicas is above maxReplicas. Lower it")


class TFJob(TrainingJob):
    kind = Kind("kubeflow.org/v1", "TFJob", "tfjobs")
    field, container = "tfReplicaSpecs", "tensorflow"
    default_replicas: ClassVar = {"Chief": 1, "Master": 1, "PS": 1, "Worker": 1, "Evaluator": 1}
    deciding = ("Chief", "Master", "Worker")
    server_roles = ("ps",)

    def is_fragile(self, manifest: Manifest) -> bool:
        return not dig(manifest, "spec", "enableDynamicWorker") and super().is_fragile(manifest)

    def _fewest(self, manifest: Manifest, name: str) -> int:
        count = self._count(manifest, name)
        if name == "Evaluator":
            # Training goes on without it.
            return 0
        return min(count, 1) if name == "Worker" and dig(manifest, "spec", "enableDynamicWorker") else count

    def _rule_problems(self, manifest: Manifest) -> Iterator[Problem]:
        yield from super()._rule_problems(manifest)
        if {"Chief", "Master"} <= self._types(manifest).keys():
            yield Problem(("spec", self.field, "Master"), "a TFJob has a Chief or a Master, not both. Remove one")
        if not any(t.count for t in self.templates(manifest) if t.role in ("chief", "master", "worker")):
            yield Problem(("spec", self.field), "no role here can end the job. Add a Chief or a Worker")


class PaddleJob(TrainingJob):
    kind = Kind("kubeflow.org/v1", "PaddleJob", "paddlejobs")
    field, container, default_restart = "paddleReplicaSpecs", "paddle", "OnFailure"
    default_replicas: ClassVar = {"Master": 1, "Worker": 1}


class XGBoostJob(TrainingJob):
    kind = Kind("kubeflow.org/v1", "XGBoostJob", "xgboostjobs")
    field, container, single, required = "xgbReplicaSpecs", "xgboost", "Master", "Master"
    default_replicas: ClassVar = {"Master": 1, "Worker": 1}


class _MPIJob(TrainingJob):
    field, single, required = "mpiReplicaSpecs", "Launcher", "Launcher"
    default_replicas: ClassVar = {"Launcher": 1, "Worker": 0}
    deciding = ("Launcher",)
    # Its workers only host the ranks that the launcher starts and waits for.
    server_roles = ("worker",)
    default_clean_up = "Running"

    def _suffixes(self, templates: list[Template]) -> list[str]:
        return ["-launcher", *roles.numbered([each for each in templates if each.role == "worker"])]


class MPIJobV1(_MPIJob):
    kind = Kind("kubeflow.org/v1", "MPIJob", "mpijobs")

    def prepare(self, manifest: Manifest) -> None:
        super().prepare(manifest)
        # Releases of the operator differ in which of the two they read.
        manifest["spec"]["cleanPodPolicy"] = manifest["spec"]["runPolicy"]["cleanPodPolicy"]

    def halting(self) -> Manifest:
        return {"spec": super().halting()["spec"] | {"cleanPodPolicy": "Running"}}

    def pod_sets(self, manifest: Manifest) -> tuple[PodSet, ...]:
        delivery = {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}
        return tuple(
            roles.with_init_container(each, delivery) if each.role == "launcher" else each
            for each in super().pod_sets(manifest)
        )


class MPIJobV2(_MPIJob):
    kind = Kind("kubeflow.org/v2beta1", "MPIJob", "mpijobs")

    def pods_to_start(self, manifest: Manifest) -> int:
        staged = dig(manifest, "spec", "launcherCreationPolicy") == "WaitForWorkersReady"
        return 0 if staged else super().pods_to_start(manifest)

    def is_fragile(self, manifest: Manifest) -> bool:
        """Its launcher is a batch Job, which tries again."""
        return bool(dig(manifest, "spec", "runPolicy", "backoffLimit") == 0)
