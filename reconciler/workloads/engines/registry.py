"""The framework that renders each Job document."""

from reconciler.specs.documents.job import JobSpec
from reconciler.workloads.engines.framework import Framework
from reconciler.workloads.engines.operator import PADDLE_JOB, PYTORCH_JOB, TF_JOB
from reconciler.workloads.engines.paddle import Paddle
from reconciler.workloads.engines.pytorch import PyTorch
from reconciler.workloads.engines.single import Single
from reconciler.workloads.engines.tensorflow import TensorFlow

_BY_ENGINE: dict[str, dict[str, Framework]] = {
    "builtin": {"single": Single(), "pytorch": PyTorch(), "tensorflow": TensorFlow(), "paddle": Paddle()},
    "operator": {"pytorch": PYTORCH_JOB, "tensorflow": TF_JOB, "paddle": PADDLE_JOB},
}


def framework_for(spec: JobSpec) -> Framework:
    return _BY_ENGINE[spec.engine][spec.framework]
