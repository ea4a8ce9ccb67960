"""What is wrong with a TrainJob by itself, and what is wrong with it under its runtime."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from reconciler.model.objects import Manifest, dig
from reconciler.specs.documents.pods import CONTAINER_LISTS, EnvVar, PodTemplate, Requirements
from reconciler.specs.fields import MAX_REPLICAS
from reconciler.specs.pasted import checked_image
from reconciler.specs.problems import Problem, below, closest, hint, quoted
from reconciler.specs.validation import Model, shown_key, validate
from reconciler.workloads.host_names import name_problems
from reconciler.workloads.kinds.trainer.job_sets import INITIALIZERS, NODE, jobs_of, pod_of
from reconciler.workloads.kinds.trainer.outlines import Attached
from reconciler.workloads.kinds.trainer.patches import BY_FIELD, FORMS, Form, Patch, patches_in
from reconciler.workloads.live import mapping, maps, text

RUNTIME_REF = ("spec", "runtimeRef")


class _Fields(Model):
    """A part of a TrainJob. A later release may add to it, so only a near miss of a known field is refused."""

    @classmethod
    def tolerates(cls, key: str) -> bool:
        return closest(key, [field.alias or name for name, field in cls.model_fields.items()]) is None


class _RuntimeRef(Model):
    name: str = Field(min_length=1, max_length=253, pattern=r"^[a-z0-9.-]*$")
    kind: Literal["ClusterTrainingRuntime", "TrainingRuntime"] = "ClusterTrainingRuntime"
    api_group: Literal["trainer.kubeflow.org"] = "trainer.kubeflow.org"


class _Trainer(_Fields):
    image: Annotated[str, AfterValidator(checked_image)] = ""
    command: list[str] = Field(default_factory=list)
    args: list[str] = Field(default_factory=list)
    env: list[EnvVar] = Field(default_factory=list)
    num_nodes: int | None = Field(None, ge=1, le=MAX_REPLICAS)
    num_proc_per_node: Any = None
    resources_per_node: Requirements | None = None


class _Initializer(_Fields):
    storage_uri: str = ""
    env: list[EnvVar] = Field(default_factory=list)
    secret_ref: Manifest | None = None


class _Initializers(_Fields):
    dataset: _Initializer | None = None
    model: _Initializer | None = None


class _Target(Model):
    name: str


class _PodSpecOverride(_Fields):
    target_jobs: list[_Target] = Field(min_length=1)


class _PodTemplateOverride(Model):
    target_jobs: list[_Target] = Field(min_length=1)
    metadata: Manifest | None = None
    spec: Manifest | None = None


class _JobSpecPatch(_Fields):
    template: Manifest | None = None


class _JobPatch(Model):
    metadata: Manifest | None = None
    spec: _JobSpecPatch | None = None


class _ReplicatedJobPatch(_Fields):
    name: str
    template: _JobPatch | None = None


class _JobSetSpecPatch(_Fields):
    replicated_jobs: list[_ReplicatedJobPatch] = Field(default_factory=list)


class _JobSetPatch(Model):
    metadata: Manifest | None = None
    spec: _JobSetSpecPatch | None = None


class _RuntimeSpecPatch(_Fields):
    template: _JobSetPatch | None = None


class _RuntimePatch(_Fields):
    manager: str = Field(min_length=1)
    training_runtime_spec: _RuntimeSpecPatch | None = None


class _Spec(_Fields):
    runtime_ref: _RuntimeRef
    trainer: _Trainer | None = None
    initializer: _Initializers | None = None
    pod_spec_overrides: list[_PodSpecOverride] = Field(default_factory=list, max_length=200)
    pod_template_overrides: list[_PodTemplateOverride] = Field(default_factory=list, max_length=200)
    runtime_patches: list[_RuntimePatch] = Field(default_factory=list, max_length=16)
    annotations: dict[str, str] = Field(default_factory=dict)
    suspend: bool = False
    active_deadline_seconds: int | None = Field(None, ge=1)
    managed_by: Literal["trainer.kubeflow.org/trainjob-controller"] | None = None


def own_problems(train_job: Manifest) -> list[Problem]:
    """The mistakes that a TrainJob has under any runtime."""
    spec = train_job.get("spec")
    if problems := validate(_Spec, spec)[1]:
        return below(("spec",), problems)
    used = [field for field in BY_FIELD if dig(spec, field)]
    if len(used) > 1:
        message = f"no release of Trainer takes both {used[0]} and {used[1]}. Keep the one that yours takes"
        return [Problem(("spec", used[1]), message)]
    problems = [problem for patch in patches_in(spec) for problem in _patch_problems(patch, BY_FIELD[patch.field])]
    return list(dict.fromkeys(problems)) + name_problems(dig(train_job, "metadata", "name"), (), has_service=True)


def mismatches(spec: Manifest, attached: Attached) -> Iterator[Problem]:
    """What the cluster's Trainer would refuse in a spec that has no problems of its own, under this runtime."""
    jobs = {text(job.get("name")): job for job in jobs_of(attached.runtime.get("template"))}
    form = FORMS.get(attached.release)
    for patch in patches_in(spec):
        if form and patch.field != form.field:
            yield Problem(patch.path, f"the cluster's Trainer takes {form.field}, and not {patch.field}. Rewrite them")
        elif patch.role not in jobs:
            yield Problem(patch.path, f"it has no job {quoted(patch.role)} to patch. {hint(patch.role, jobs)}")
        else:
            yield from _unknown_containers(patch, pod_of(jobs[patch.role]))
            yield from _unknown_fields(patch, form) if form else ()
    for name, field in INITIALIZERS.items():
        if dig(spec, "initializer", field) is not None and name not in jobs:
            message = f'it has no job "{name}". Remove initializer.{field}, or use another runtime'
            yield Problem(("spec", "initializer", field), message)


def _patch_problems(patch: Patch, form: Form) -> Iterator[Problem]:
    problems = validate(PodTemplate, patch.pod)[1]
    yield from (Problem(patch.path_of(path), message) for path, message in problems)
    if problems:
        return
    yield from _unknown_fields(patch, form)
    for index, container in enumerate(maps(dig(patch.pod, "spec", "containers"))):
        name = container.get("name")
        if container.get("env") and name in (NODE, *INITIALIZERS):
            field = "trainer" if name == NODE else f"initializer.{INITIALIZERS[name]}"
            message = f'a patch cannot give variables to the container "{name}". Move them to {field}.env'
            yield Problem(patch.path_of(("spec", "containers", index, "env")), message)


def _unknown_fields(patch: Patch, form: Form) -> Iterator[Problem]:
    """A problem for each field that a patch of this form cannot set."""
    spec = mapping(patch.pod.get("spec"))
    found: list[tuple[tuple[str | int, ...], str]] = [((), key) for key in spec if key not in form.pod_fields]
    for field in CONTAINER_LISTS:
        for index, container in enumerate(maps(spec.get(field))):
            found += (((field, index), key) for key in container if key not in form.container_fields)
    for place, key in found:
        meant = closest(key, form.container_fields if place else form.pod_fields)
        advice = f'Did you mean "{meant}"?' if meant else "Set it in the runtime"
        if key == "resources":
            advice = "Use trainer.resourcesPerNode"
        yield Problem(patch.path_of(("spec", *place, key)), f"{form.field} cannot set {shown_key(key)}. {advice}")


def _unknown_containers(patch: Patch, pod: Manifest) -> Iterator[Problem]:
    for field in CONTAINER_LISTS:
        known = [text(each.get("name")) for each in maps(dig(pod, "spec", field))]
        for name in (text(each.get("name")) for each in maps(dig(patch.pod, "spec", field))):
            if name not in known:
                message = f"its job {quoted(patch.role)} has no {quoted(name)} in {field}. {hint(name, known)}"
                yield Problem(patch.path, message)
