"""The adapter of each kind of workload that can be a job: the built-in ones, and those that plug-ins add."""

from collections.abc import Callable, Iterable

from reconciler.model.claims import CLAIM_TEMPLATE, RESOURCE_CLAIM
from reconciler.model.objects import (
    CLAIM,
    CONFIG_MAP,
    PERSISTENT_VOLUME,
    PLUGINS_POD_GROUP,
    SERVICE,
    VOLCANO_POD_GROUP,
    Kind,
    Manifest,
)
from reconciler.workloads.adapter import Adapter
from reconciler.workloads.kinds import batch, jobset, kubeflow, paddle, pod, ray, volcano
from reconciler.workloads.kinds.argo import workflow as argo
from reconciler.workloads.kinds.spark import application as spark
from reconciler.workloads.kinds.trainer.train_job import TrainJob

_BUILT_IN = (
    batch.BatchJob,
    pod.Pod,
    jobset.JobSet,
    TrainJob,
    kubeflow.PyTorchJob,
    kubeflow.TFJob,
    kubeflow.PaddleJob,
    kubeflow.XGBoostJob,
    kubeflow.MPIJobV1,
    kubeflow.MPIJobV2,
    paddle.PaddleOperatorJob,
    volcano.VolcanoJob,
    ray.RayJob,
    spark.SparkApplication,
    argo.Workflow,
)
_adapters: dict[tuple[str, str], Adapter] = {cls.kind[:2]: cls() for cls in _BUILT_IN}
"""The adapters by API version and kind."""
PLAIN_KINDS = {
    (kind.api_version, kind.kind): kind
    for kind in (
        CONFIG_MAP,
        SERVICE,
        CLAIM,
        PERSISTENT_VOLUME,
        VOLCANO_POD_GROUP,
        PLUGINS_POD_GROUP,
        RESOURCE_CLAIM,
        CLAIM_TEMPLATE,
    )
}
"""The kinds that a job can bring along and that run no pods, by API version and kind."""


def register(name: str, factory: Callable[[], object]) -> None:
    """Add a plug-in's adapter. Raises ValueError unless the factory makes an adapter for a kind that has none."""
    try:
        adapter = factory()
    except Exception as error:
        raise ValueError(f'the adapter "{name}" cannot be made: {type(error).__name__}: {error}') from None
    if not isinstance(adapter, Adapter) or not isinstance(getattr(adapter, "kind", None), Kind):
        raise ValueError(f'"{name}" is not an Adapter with a Kind as its kind')
    if adapter.kind[:2] in _adapters or adapter.kind[:2] in PLAIN_KINDS:
        raise ValueError(f"the kind {adapter.kind} is registered already")
    _adapters[adapter.kind[:2]] = adapter


def adapters() -> list[Adapter]:
    return list(_adapters.values())


def adapter_for(manifest: Manifest) -> Adapter | None:
    """The adapter of an object, or None if the object is no workload."""
    return _adapters.get((str(manifest.get("apiVersion")), str(manifest.get("kind"))))


def adapter_of(kind: Kind) -> Adapter:
    return _adapters[kind.api_version, kind.kind]


def workloads_in(manifests: Iterable[Manifest]) -> list[tuple[Adapter, Manifest]]:
    """The workloads among these objects, each with its adapter."""
    return [(adapter, manifest) for manifest in manifests if (adapter := adapter_for(manifest))]


def kind_of(manifest: Manifest) -> Kind:
    """The kind of any object that a job can have, whether a workload or not."""
    adapter = adapter_for(manifest)
    return adapter.kind if adapter else PLAIN_KINDS[manifest["apiVersion"], manifest["kind"]]
