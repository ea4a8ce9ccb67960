"""Kubeflow Trainer's runtimes, which hold the pod templates that a TrainJob only names."""

from dataclasses import dataclass
from typing import NamedTuple

from reconciler.model.objects import PREFIX, Kind

TRAINER_GROUP = "trainer.kubeflow.org"
TRAIN_JOB = Kind(f"{TRAINER_GROUP}/v1alpha1", "TrainJob", "trainjobs")
TRAINING_RUNTIME = Kind(TRAIN_JOB.api_version, "TrainingRuntime", "trainingruntimes")
CLUSTER_TRAINING_RUNTIME = Kind(
    TRAIN_JOB.api_version, "ClusterTrainingRuntime", "clustertrainingruntimes", namespaced=False
)
JOB_SET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
"""What the operator makes of a TrainJob, under the same name."""
RUNTIME_KINDS = {kind.kind: kind for kind in (CLUSTER_TRAINING_RUNTIME, TRAINING_RUNTIME)}

RUNTIME_ANNOTATION = PREFIX + "runtime"
"""Holds the outline of the runtime that an attempt started with, so that a later edit of the runtime changes nothing.
"""


class RuntimeRef(NamedTuple):
    """The runtime that a TrainJob names."""

    kind: str
    name: str

    def key(self, namespace: str) -> str:
        """The runtime's key in a snapshot, for a TrainJob of this namespace. It lacks the key of the cluster."""
        return f"{self.kind} {namespace if self.kind == TRAINING_RUNTIME.kind else ''}/{self.name}"

    def __str__(self) -> str:
        return f'{self.kind} "{self.name}"'


@dataclass(frozen=True, slots=True, kw_only=True)
class DeclaredRuntime:
    """A runtime that a file holds. It is only read, and stands in for one that the cluster does not have."""

    ref: RuntimeRef
    namespace: str
    """The namespace that it states, if any."""
    file: str
    line: int
    outline: str
    """Its spec as JSON, with no env value, command or argument."""
    is_the_platforms: bool = False
    """Its file may declare a Queue, so it counts for the jobs of every queue."""
