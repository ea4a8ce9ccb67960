"""The shape of a pod template, as far as this product reads or changes it. The models have Kubernetes' field names.

Nearly everything is optional, so that one model serves whole templates and patches. `whole_pod_problems` adds the rules
that hold only once everything is merged.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from reconciler.model import pods
from reconciler.model.objects import Manifest
from reconciler.model.quantities import format_quantity, is_extended, larger, parse_resources
from reconciler.specs.amounts import PatchAmounts
from reconciler.specs.names import Annotations, DnsLabel, Labels, Selector
from reconciler.specs.pasted import checked_image
from reconciler.specs.pod_schema import pod_schema_problems
from reconciler.specs.problems import Path, Problem, below, refuse
from reconciler.specs.validation import Model, Partial, validate

CONTAINER_LISTS = ("containers", "initContainers")


class Named(Partial):
    """An item of a list of which only the name is read, such as a volume."""

    name: str = ""


class EnvVar(Named):
    value: str = ""
    value_from: Manifest | None = None


class Requirements(Model):
    requests: PatchAmounts = Field(default_factory=dict)
    limits: PatchAmounts = Field(default_factory=dict)
    claims: list[Named] = Field(default_factory=list)


class WindowsOptions(Partial):
    host_process: bool = False


class SecurityContext(Partial):
    privileged: bool = False
    windows_options: WindowsOptions | None = None


class Mount(Named):
    mount_path: str = ""


class Port(Partial):
    container_port: int = 0


class Container(Partial):
    name: DnsLabel = ""
    image: Annotated[str, AfterValidator(checked_image)] = ""
    command: list[str] = Field(default_factory=list)
    args: list[str] = Field(default_factory=list)
    env: list[EnvVar] = Field(default_factory=list)
    env_from: list[Manifest] = Field(default_factory=list)
    ports: list[Port] = Field(default_factory=list)
    volume_mounts: list[Mount] = Field(default_factory=list)
    resources: Requirements | None = None
    restart_policy: str = ""
    security_context: SecurityContext | None = None


class Rule(Model):
    """One requirement of a node selector term."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[str] = Field(default_factory=list)


class Term(Model):
    match_expressions: list[Rule] = Field(default_factory=list)
    match_fields: list[Rule] = Field(default_factory=list)


class RequiredNodes(Model):
    node_selector_terms: list[Term] = Field(min_length=1)


class PreferredNodes(Model):
    weight: int = Field(ge=1, le=100)
    preference: Term


class NodeAffinity(Model):
    required_during_scheduling_ignored_during_execution: RequiredNodes | None = None
    preferred_during_scheduling_ignored_during_execution: list[PreferredNodes] = Field(default_factory=list)


class Affinity(Model):
    node_affinity: NodeAffinity | None = None
    pod_affinity: Manifest | None = None
    pod_anti_affinity: Manifest | None = None


class Toleration(Model):
    key: str = ""
    operator: Literal["Equal", "Exists", ""] = "Equal"
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute", ""] = ""
    toleration_seconds: int | None = None


def _no_node_name(name: object) -> object:
    if name != "":
        raise ValueError("would bypass the scheduler. Use nodeSelector with kubernetes.io/hostname")
    return name


class PodSpec(Partial):
    containers: list[Container] = Field(default_factory=list)
    init_containers: list[Container] = Field(default_factory=list)
    volumes: list[Named] = Field(default_factory=list)
    image_pull_secrets: list[Named] = Field(default_factory=list)
    resources: Requirements | None = None
    overhead: PatchAmounts = Field(default_factory=dict)
    node_name: Annotated[str, BeforeValidator(_no_node_name)] = ""
    node_selector: Selector = Field(default_factory=dict)
    affinity: Affinity | None = None
    tolerations: list[Toleration] = Field(default_factory=list)
    restart_policy: str = ""
    runtime_class_name: str = ""
    priority_class_name: str = ""
    scheduler_name: str = ""
    termination_grace_period_seconds: int = Field(30, ge=0)
    security_context: SecurityContext | None = None
    host_network: bool = False
    host_pid: bool = Field(False, alias="hostPID")
    host_ipc: bool = Field(False, alias="hostIPC")


class PodMetadata(Partial):
    labels: Labels = Field(default_factory=dict)
    annotations: Annotations = Field(default_factory=dict)
    finalizers: list[str] = Field(default_factory=list)


class PodTemplate(Model):
    metadata: PodMetadata | None = None
    spec: PodSpec | None = None


def _without_directives(value: Any, path: Path, problems: list[Problem]) -> Any:
    """A patch without its `$patch` keys. Each directive that is not supported is added to `problems`."""
    if isinstance(value, list):
        return [_without_directives(item, (*path, index), problems) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    for key, item in value.items():
        if str(key).startswith("$") and (key != "$patch" or item not in ("merge", "replace", "delete")):
            problems.append(Problem((*path, key), "the only directive is $patch, with merge, replace or delete"))
    return {k: _without_directives(v, (*path, k), problems) for k, v in value.items() if not str(k).startswith("$")}


def _patch(patch: Any) -> Any:
    """The patch as it was written, once its fields and directives are checked. Raises Invalid."""
    if isinstance(patch, dict):
        problems: list[Problem] = []
        fields = _without_directives(patch, (), problems)
        refuse((validate(PodTemplate, fields)[1] or pod_schema_problems(fields)) + problems)
    return patch


PodPatch = Annotated[
    Manifest,
    BeforeValidator(_patch),
    WithJsonSchema(
        {
            "type": "object",
            "properties": {"metadata": {"type": "object"}, "spec": {"type": "object"}, "$patch": {"type": "string"}},
            "additionalProperties": False,
        }
    ),
]
"""Part of a pod template, checked and kept as it was written."""


def whole_pod_problems(pod: object) -> list[Problem]:
    """What keeps a pod template from being costed, placed or created."""
    template, problems = validate(PodTemplate, pod)
    problems = problems or pod_schema_problems(pod)
    if template is None or problems:
        return problems
    if template.spec is None or not template.spec.containers:
        return [Problem(("spec", "containers"), "the pod has no containers. Add one")]
    return below(("spec",), _spec_problems(template.spec))


def _spec_problems(spec: PodSpec) -> Iterator[Problem]:
    seen = set()
    for field, containers in zip(CONTAINER_LISTS, (spec.containers, spec.init_containers), strict=True):
        for index, container in enumerate(containers):
            if container.name and container.name in seen:
                yield Problem((field, index, "name"), f'two containers are named "{container.name}". Rename one')
            seen.add(container.name)
            yield from below((field, index), _container_problems(container))
    if spec.resources:
        yield from below(("resources",), _resource_problems(spec.resources))
        yield from _too_little_for_containers(spec, spec.resources)
        for part, amounts in (("requests", spec.resources.requests), ("limits", spec.resources.limits)):
            for resource in amounts:
                if is_extended(resource) or resource == "ephemeral-storage":
                    yield Problem(
                        ("resources", part, resource), f"a pod cannot ask for {resource}. Move it to a container"
                    )


def _too_little_for_containers(spec: PodSpec, stated: Requirements) -> Iterator[Problem]:
    """The amounts for a whole pod that its containers exceed. The API server may take the job, and refuses its pods."""

    def counted(container: Container, init: bool) -> pods.Container:
        own = container.resources or Requirements()
        requests = pods.amounts(parse_resources(own.limits | own.requests))
        return pods.Container(requests, init=init, sidecar=init and container.restart_policy == "Always")

    containers = (*(counted(c, True) for c in spec.init_containers), *(counted(c, False) for c in spec.containers))
    needed = dict(pods.pod_cost(pods.PodShape(containers)))
    highest_limits: dict[str, int] = {}
    for container in spec.containers:
        highest_limits = larger(
            highest_limits, parse_resources(container.resources.limits if container.resources else {})
        )
    for part, amounts, least in (
        ("requests", stated.requests, needed),
        ("limits", stated.limits, larger(needed, highest_limits)),
    ):
        for resource, amount in parse_resources(amounts).items():
            if amount < least.get(resource, 0):
                asked = format_quantity(resource, least[resource])
                message = f"the pod's {part} have {amounts[resource]} of {resource}, and its containers need {asked}"
                yield Problem(("resources", part, resource), f"{message}. Raise the pod's")


def _container_problems(container: Container) -> Iterator[Problem]:
    if not container.name:
        yield Problem((), "this container has no name. Add one")
    elif not container.image.strip():
        yield Problem((), f'container "{container.name}" has no image. Add one, or fix the name')
    for index, variable in enumerate(container.env):
        if not variable.name:
            yield Problem(("env", index), f"item {index + 1} of env has no name. Add one")
    if container.resources:
        yield from below(("resources",), _resource_problems(container.resources))


def _resource_problems(stated: Requirements) -> Iterator[Problem]:
    """The requests that the API server would refuse beside their limits."""
    limits = parse_resources(stated.limits)
    for resource, request in parse_resources(stated.requests).items():
        limit, path, asked = limits.get(resource), ("requests", resource), stated.requests[resource]
        if (is_extended(resource) or resource.startswith("hugepages-")) and limit != request:
            yield Problem(path, f"{resource} needs a limit equal to its request. Set both to {asked}")
        elif limit is not None and request > limit:
            message = f"the {resource} request {asked} is above the limit {stated.limits[resource]}. Raise the limit"
            yield Problem(path, message)
