"""Loads a simulated cluster's starting state from what `kubectl get ... -o yaml` or `-o json` prints.

Every field that the simulation reads is checked here, where the file and the place can still be named. The models below
list those fields, under Kubernetes' own names.
"""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    StrictBool,
    ValidationError,
)

from reconciler.model.claims import CLAIM_TEMPLATE, RESOURCE_CLAIM
from reconciler.model.devices import DEVICE_CLASS, RESOURCE_SLICE
from reconciler.model.diagnostics import abridged, with_detail
from reconciler.model.errors import UsageError
from reconciler.model.objects import (
    BATCH_JOB,
    CLAIM,
    LIMIT_RANGE,
    NODE,
    PERSISTENT_VOLUME,
    POD,
    RUNTIME_CLASS,
    Manifest,
    dig,
)
from reconciler.model.quantities import Resources
from reconciler.model.resource_quotas import RESOURCE_QUOTA
from reconciler.model.runtimes import TRAINING_RUNTIME
from reconciler.service.state_fields.base import Part, StateObject
from reconciler.service.state_fields.devices import (
    ClaimTemplateObject,
    DeviceClassObject,
    ResourceClaimObject,
    ResourceSliceObject,
)
from reconciler.service.state_fields.pod_rules import Affinity, ContainerPort, VolumeClaimObject, VolumeObject
from reconciler.specs.problems import closest, quoted
from reconciler.specs.yaml.reading import read_values
from reconciler.workloads.registry import adapter_for
from reconciler.workloads.shapes import rules_of

_ADVICE = "Make it with: kubectl get nodes,pods,limitranges,resourcequotas,runtimeclasses,namespaces,pvc,pv -A -o json"


class _Taint(Part):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str | None = None


def _condition_type(name: str) -> str:
    if name != "Ready" and name.strip(" .").lower() == "ready":
        raise ValueError('it must be written "Ready"')
    return name


class _Condition(Part):
    type: Annotated[str, AfterValidator(_condition_type)]
    status: Literal["True", "False", "Unknown"]


class _NodeSpec(Part):
    taints: list[_Taint] | None = None
    unschedulable: StrictBool | None = None


class _Requirements(Part):
    requests: Resources | None = None
    limits: Resources | None = None


class _Container(Part):
    name: str = ""
    resources: _Requirements | None = None
    ports: list[ContainerPort] | None = None


class _ContainerStatus(_Container):
    allocated_resources: Resources | None = None


class _Status(Part):
    """The status of a Node or a Pod."""

    phase: Literal["Pending", "Running", "Succeeded", "Failed", "Unknown", "Terminated", ""] | None = None
    allocatable: Resources | None = None
    capacity: Resources | None = None
    conditions: list[_Condition] | None = None
    container_statuses: list[_ContainerStatus] | None = None
    init_container_statuses: list[_ContainerStatus] | None = None


class _Node(StateObject):
    spec: _NodeSpec | None = None
    status: _Status | None = None


class _Scheduling(Part):
    """The node constraints that a pod and a RuntimeClass both have."""

    node_selector: dict[str, str] | None = None
    tolerations: list[dict[str, str | int | None]] | None = None


class _PodSpec(_Scheduling):
    containers: list[_Container]
    init_containers: list[_Container] | None = None
    resources: _Requirements | None = None
    overhead: Resources | None = None
    node_name: str | None = None
    runtime_class_name: str | None = None
    host_network: StrictBool | None = None
    affinity: Affinity | None = None


class _Pod(StateObject):
    spec: _PodSpec
    status: _Status | None = None


class _Template(Part):
    spec: _PodSpec


class _JobSpec(Part):
    template: _Template
    completions: int | None = None


class _BatchJob(StateObject):
    spec: _JobSpec


class _Limit(Part):
    min: Resources | None = None
    max: Resources | None = None
    default: Resources | None = None
    default_request: Resources | None = None


class _Limits(Part):
    limits: list[_Limit] | None = None


class _LimitRange(StateObject):
    spec: _Limits | None = None


class _Overhead(Part):
    pod_fixed: Resources | None = None


class _RuntimeClass(StateObject):
    overhead: _Overhead | None = None
    scheduling: _Scheduling | None = None


class _Scope(Part):
    scope_name: str
    operator: str
    values: list[str] | None = None


class _ScopeSelector(Part):
    match_expressions: list[_Scope] | None = None


class _QuotaSpec(Part):
    hard: Resources | None = None
    scopes: list[str] | None = None
    scope_selector: _ScopeSelector | None = None


class _QuotaStatus(Part):
    hard: Resources | None = None
    used: Resources | None = None


class _ResourceQuota(StateObject):
    spec: _QuotaSpec | None = None
    status: _QuotaStatus | None = None


_MODELS: dict[str, type[StateObject]] = {
    NODE.kind: _Node,
    POD.kind: _Pod,
    LIMIT_RANGE.kind: _LimitRange,
    RESOURCE_QUOTA.kind: _ResourceQuota,
    RUNTIME_CLASS.kind: _RuntimeClass,
    PERSISTENT_VOLUME.kind: VolumeObject,
    CLAIM.kind: VolumeClaimObject,
    DEVICE_CLASS.kind: DeviceClassObject,
    RESOURCE_SLICE.kind: ResourceSliceObject,
    RESOURCE_CLAIM.kind: ResourceClaimObject,
    CLAIM_TEMPLATE.kind: ClaimTemplateObject,
}

_OF_DEVICES = (DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM, CLAIM_TEMPLATE)
_VERSIONS = {
    each.kind: each.api_version
    for each in (
        NODE,
        POD,
        LIMIT_RANGE,
        RESOURCE_QUOTA,
        RUNTIME_CLASS,
        BATCH_JOB,
        PERSISTENT_VOLUME,
        CLAIM,
        *_OF_DEVICES,
    )
}
"""The API version of each kind that takes up room, gives it or decides where a pod may go."""
_LOOK_ALIKES = ("PodTemplate", "CronJob")


def load_state(path: Path) -> list[Manifest]:
    """The Kubernetes objects in a state file. Raises UsageError, which names the place and the cause."""
    try:
        values, errors = read_values(str(path), path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: cannot read the state file: {error.strerror}. {_ADVICE}") from None
    if errors:
        raise UsageError(f"{path}:{errors[0].line}: {errors[0].message}. {_ADVICE}")
    documents = [value for value in values if isinstance(value, dict | list)]
    if not documents:
        raise UsageError(f"{path}: the state file holds no Kubernetes object. {_ADVICE}")
    items = _flattened(documents, implied={})
    return [_checked(item, f"{path}: object {number}") for number, item in enumerate(items, 1)]


def _flattened(value: Any, implied: Manifest) -> Iterator[Any]:
    """The value itself, or its items if it is a list or a Kubernetes List. `implied` has fields that items may omit."""
    kind = str(dig(value, "kind"))
    if isinstance(value, list):
        for item in value:
            yield from _flattened(item, implied)
    elif kind.endswith("List") and "spec" not in value and _misspelt_items(value) is None:
        # The API's own NodeList and PodList leave the kind off their items.
        of_items = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
        yield from _flattened(value.get("items") or [], {} if kind == "List" else of_items)
    else:
        yield implied | value if isinstance(value, dict) else value


def _misspelt_items(value: Manifest) -> str | None:
    return None if "items" in value else next((key for key in value if closest(key, ["items"])), None)


def _kind_fault(item: Manifest) -> str | None:
    """The slip in an object's kind or version for which the simulation would take no notice of it, or None."""
    kind, version = item.get("kind"), item.get("apiVersion")
    if dig(item, "metadata", "name") is None:
        if isinstance(item.get("items"), list):
            return 'it has items, and its kind is not that of a list. Write "kind: List"'
        if key := _misspelt_items(item):
            return f'{quoted(key)} is no field. Did you mean "items"?'
    if not (isinstance(kind, str) and isinstance(version, str)) or _VERSIONS.get(kind) == version:
        return None
    if not (kind.isascii() and kind.isalnum()) and _meant_kind(kind) is None:
        return "a kind has only plain letters and digits. Type it again"
    group = version.partition("/")[0]
    meant = _meant_kind(kind)
    # Other projects have kinds of the same names, and their groups have dots.
    if meant is None or ("." in group and not _VERSIONS[meant].startswith(f"{group}/")):
        return None
    if meant != kind:
        return f'unknown kind {quoted(kind)}. Did you mean "{meant}"?'
    return f'the apiVersion cannot be {quoted(version)}. Write "{_VERSIONS[kind]}"'


@lru_cache(maxsize=256)
def _meant_kind(kind: str) -> str | None:
    return None if kind in _LOOK_ALIKES else closest(kind, _VERSIONS)


def _checked(item: Any, place: str) -> Manifest:
    """The item as a manifest, in the namespace `default` if it needs one and states none. Raises UsageError."""
    if not isinstance(item, dict):
        raise UsageError(f"{place} is not a Kubernetes object. {_ADVICE}")
    kind = str(item.get("kind", "no kind"))
    name = dig(item, "metadata", "name")
    place += f" ({kind[:80]} {str(name)[:253]})" if name else f" ({kind[:80]})"
    if fault := _kind_fault(item):
        raise UsageError(f"{place}: {fault}")
    try:
        # Volcano has a kind of the same name.
        is_batch_job = (item.get("apiVersion"), kind) == (BATCH_JOB.api_version, BATCH_JOB.kind)
        (_BatchJob if is_batch_job else _MODELS.get(kind, StateObject)).model_validate(item)
    except ValidationError as error:
        first = error.errors()[0]
        cause = "it must be a map" if first["type"] == "model_type" else first["msg"].removeprefix("Value error, ")
        if first["type"] == "literal_error" and isinstance(first["input"], bool):
            cause += ", in quotes"
        path = ".".join(map(str, first["loc"]))
        raise UsageError(abridged(with_detail(place, path, cause))) from None
    if kind == POD.kind:
        try:
            hash(rules_of(item["spec"]))
        except (AttributeError, KeyError, TypeError):
            raise UsageError(f"{place}: spec.affinity: each requirement needs a key and an operator") from None
    is_namespaced = kind in (
        TRAINING_RUNTIME.kind,
        LIMIT_RANGE.kind,
        CLAIM.kind,
        RESOURCE_QUOTA.kind,
        RESOURCE_CLAIM.kind,
        CLAIM_TEMPLATE.kind,
    ) or adapter_for(item)
    if is_namespaced and not item["metadata"].get("namespace"):
        return item | {"metadata": item["metadata"] | {"namespace": "default"}}
    return item
