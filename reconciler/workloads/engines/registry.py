"""The table of frameworks: which one renders a Job document, by its `engine` and its `framework`."""

from reconciler.specs.documents.job import JobSpec
from reconciler.workloads.engines.builtin import Single
from reconciler.workloads.engines.distributed import Paddle, PyTorch, TensorFlow
from reconciler.workloads.engines.framework import Framework
from reconciler.workloads.engines.operator import PADDLE_JOB, PYTORCH_JOB, TF_JOB

_BY_ENGINE: dict[str, dict[str, Framework]] = {
    "builtin": {"single": Single(), "pytorch": PyTorch(), "tensorflow": TensorFlow(), "paddle": Paddle()},
    "operator": {"pytorch": PYTORCH_JOB, "tensorflow": TF_JOB, "paddle": PADDLE_JOB},
}


def framework_for(spec: JobSpec) -> Framework:
    return _BY_ENGINE[spec.engine][spec.framework]
