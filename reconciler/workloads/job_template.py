"""The first stage of rendering: a job's document becomes a JobTemplate, which holds all that needs no queue.

A JobTemplate is what is cached of a file between passes. So it holds bytes and line numbers, and no part of the parse
tree.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import orjson

from reconciler.model.adoption import Handover
from reconciler.model.objects import POD, PREFIX, RESOURCES_ANNOTATION, Manifest, dig
from reconciler.model.runtimes import TRAIN_JOB, RuntimeRef
from reconciler.model.specs import SharedSpecs, Volume
from reconciler.model.topology import BrokenRule
from reconciler.specs.documents import native
from reconciler.specs.documents.files import ANNOTATION_PATH, FILES_ANNOTATION, FILES_PATH, FileEntry, parse_files
from reconciler.specs.documents.job import JobDocument, JobMetadata, JobSpec, Mount, Task, job_value
from reconciler.specs.documents.matrix import BY_TRIAL, unknown_placeholders, without_values
from reconciler.specs.fields import SIMULATE
from reconciler.specs.names import MAX_NAME, shortened
from reconciler.specs.problems import Invalid, Path, Problem, refuse
from reconciler.specs.validation import validate, validated
from reconciler.specs.yaml.reading import Document
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.engines.builtin import Single
from reconciler.workloads.engines.distributed import Paddle, PyTorch, TensorFlow
from reconciler.workloads.engines.framework import Framework
from reconciler.workloads.engines.operator import PADDLE_JOB, PYTORCH_JOB, TF_JOB
from reconciler.workloads.exports import handover_of, without_live_state
from reconciler.workloads.files import WORKSPACE, mount_problems
from reconciler.workloads.kinds.trainer.outlines import runtime_ref
from reconciler.workloads.merging import MAIN, added_to, merge, within
from reconciler.workloads.permissions.restrictions import Restriction
from reconciler.workloads.registry import workloads_in
from reconciler.workloads.run_options import RunOptions, job_run_options, native_run_options
from reconciler.workloads.topology import POD_SET, broken_rules, may_state_rules, named_levels, rules_of_metadata

MAX_MANIFEST_BYTES = 2**20

_NOT_IN_DIGEST = (
    "queue",
    "flavors",
    "run",
    "state",
    "priority",
    "timeLimit",
    "resume",
    "notBefore",
    "maxParallel",
    "schedule",
    "user",
    "notify",
    "files",
    *BY_TRIAL,
)
"""The fields of a Job that can change without the job counting as edited. What `files` stand for is added later."""
_ANNOTATIONS_IN_DIGEST = (
    native.AFTER_ANNOTATION,
    native.RETRIES_ANNOTATION,
    native.PREEMPTIBLE_ANNOTATION,
    native.TOPOLOGY_ANNOTATION,
    native.PREFERRED_TOPOLOGY_ANNOTATION,
    RESOURCES_ANNOTATION,
)
"""The annotations of a native manifest that count as part of its spec."""
_EXPORTED = ("kubectl.kubernetes.io/last-applied-configuration", "batch.kubernetes.io/job-tracking")
"""Annotations that a manifest has if it was exported from a cluster. The first holds a copy of the env values."""
_KUEUE = "kueue.x-k8s.io/"
_NONE: Mapping[str, str] = {}
"""One empty map for all jobs with no labels or annotations, which saves memory in a backlog."""
_BY_ENGINE: dict[str, dict[str, Framework]] = {
    "builtin": {"single": Single(), "pytorch": PyTorch(), "tensorflow": TensorFlow(), "paddle": Paddle()},
    "operator": {"pytorch": PYTORCH_JOB, "tensorflow": TF_JOB, "paddle": PADDLE_JOB},
}


@dataclass(frozen=True, slots=True)
class JobTemplate:
    """A whole job, checked and rendered as far as it can be without its queue. `render_for_queue` finishes it."""

    text: bytes = field(repr=False)
    """The job's objects as a JSON list.

    If it names a Size or a Volume, this is its document, to be rendered with them.
    """
    digest: str
    """A hash of the spec, by which an edit is noticed."""
    run_options: RunOptions
    labels: Mapping[str, str]
    annotations: Mapping[str, str] = field(repr=False)
    namespace: tuple[str, int] | None
    """The namespace that the document states, and its line."""
    privileges: tuple[tuple[Restriction, int], ...]
    """What the job's queue must allow, each with the line that asks for it."""
    claims: tuple[str, ...] = ()
    """The PersistentVolumeClaims that the job mounts directly, and not through a Volume."""
    references: tuple[tuple[str, str, int], ...] = ()
    """The kind, name and line of each Size and Volume that the job names."""
    files: tuple[FileEntry, ...] = ()
    distributed: bool = False
    """Whether the job's framework has its pods find each other by name."""
    handover: Handover | None = None
    """The live object that a native manifest stands for."""
    runtime: tuple[RuntimeRef, int] | None = None
    """For a TrainJob, the runtime that it names, and the line of that name."""
    pod_templates: int = 1
    """How many pod templates it has, each of which gets its queue's podDefaults."""
    broken_rules: tuple[BrokenRule, ...] = ()
    topology_lines: Mapping[str, int] = field(default_factory=dict)
    """These two are as in `RenderedJob` and `Job`."""


def template_of_job(document: Document) -> JobTemplate:
    """The template of a Job document that has no matrix. Raises Invalid."""
    value = job_value(document)
    spec = value.get("spec")
    job_template = _checked_template(document, value)
    refuse(unknown_placeholders(value, {}))
    for_trials = (key for key in ("maxParallel", *BY_TRIAL) if spec and spec.get(key))
    refuse(Problem(("spec", key), f"{key} is for the trials of a matrix. Add one") for key in for_trials)
    return job_template


def template_of_trial(document: Document, value: Manifest, trial: Manifest) -> JobTemplate:
    """The template of one trial of the matrix `value`. Raises Invalid, with no matrix value in the messages."""
    try:
        return _checked_template(document, trial)
    except Invalid as invalid:
        raise Invalid(list(without_values(invalid.problems, value, trial))) from None


def _checked_template(document: Document, value: Manifest) -> JobTemplate:
    """The template of a Job that has no matrix, or of one trial. Raises Invalid."""
    job = validated(JobDocument, value)
    framework = _framework_for(job.spec)
    refuse(framework.problems(job))
    manifests = framework.render(job)
    source = partial(framework.source, job)
    found = ((manifest, each) for adapter, manifest in workloads_in(manifests) for each in adapter.problems(manifest))
    refuse(Problem(source(manifest, path), message) for manifest, (path, message) in found)
    if job.spec.min_available:
        pods = sum(template.count for template in _pod_templates(manifests))
        if job.spec.min_available > pods:
            raise Invalid([Problem(("spec", "minAvailable"), f"minAvailable is above the job's {pods} pods. Lower it")])
    run_options = job_run_options(document, job.spec)
    digest = _digest(value, {key: item for key, item in value["spec"].items() if key not in _NOT_IN_DIGEST})
    job_template = _assemble(
        manifests,
        job.metadata,
        digest,
        run_options,
        lambda manifest, path: document.line(source(manifest, path)),
        distributed=job.spec.framework != "single",
    )
    if job.spec.files:
        job_template = replace(job_template, files=_file_entries(document, job.spec, manifests))
    references = tuple(_references(document, job))
    return replace(job_template, text=to_json(value), references=references) if references else job_template


def _file_entries(document: Document, spec: JobSpec, manifests: list[Manifest]) -> tuple[FileEntry, ...]:
    """The entries of a Job's `files`. Raises Invalid if its pods have no place for them."""
    refuse(mount_problems(workloads_in(manifests), FILES_PATH))
    refuse(
        Problem(("spec", "tasks", index, "mounts", number), f"files are mounted at {WORKSPACE}. Use another path")
        for index, task in enumerate(spec.tasks)
        for number, mount in enumerate(task.mounts)
        if mount.path.rstrip("/") == WORKSPACE
    )
    return tuple(FileEntry(path, document.line((*FILES_PATH, index))) for index, path in enumerate(spec.files))


def _references(document: Document, job: JobDocument) -> Iterator[tuple[str, str, int]]:
    for index, task in enumerate(job.spec.tasks):
        if task.size:
            yield "Size", task.size, document.line(("spec", "tasks", index, "size"))
        for number, mount in enumerate(task.mounts):
            yield "Volume", mount.volume, document.line(("spec", "tasks", index, "mounts", number))


def manifests_of(job_template: JobTemplate, shared_specs: SharedSpecs) -> list[Manifest]:
    """A fresh copy of a template's objects.

    `shared_specs` must have every Size and Volume that it names. Raises Invalid.
    """
    if not job_template.references:
        manifests: list[Manifest] = orjson.loads(job_template.text)
        return manifests
    job = JobDocument.model_validate(orjson.loads(job_template.text))
    spec = job.spec.model_copy(update={"tasks": [_with_shared_specs(task, shared_specs) for task in job.spec.tasks]})
    manifests = _framework_for(spec).render(job.model_copy(update={"spec": spec}))
    refuse(problem for adapter, manifest in workloads_in(manifests) for problem in adapter.problems(manifest))
    _add_metadata(manifests, job.metadata)
    _prepare(manifests)
    return manifests


def _with_shared_specs(task: Task, shared_specs: SharedSpecs) -> Task:
    """The task as if it had spelt out its size and its mounts, so that frameworks need know of neither."""
    mounts = [(mount, volume) for mount in task.mounts if (volume := shared_specs.volumes[mount.volume])]
    resources = shared_specs.sizes[task.size] if task.size else task.resources
    patch = added_to(task.pod_template, _mounts_patch(mounts)) if mounts else task.pod_template
    return task.model_copy(update={"resources": resources, "pod_template": patch})


def _mounts_patch(mounts: list[tuple[Mount, Volume]]) -> Manifest:
    """The patch for a task's pod template that mounts these Volumes in its container."""
    volumes, entries = {}, []
    for mount, volume in mounts:
        name = shortened(f"volume-{volume.name}", MAX_NAME)
        volumes[name] = {"name": name, "persistentVolumeClaim": {"claimName": volume.claim}}
        extras = {"subPath": mount.sub_path, "readOnly": mount.read_only or volume.read_only}
        entries.append({"name": name, "mountPath": mount.path} | {key: value for key, value in extras.items() if value})
    return {"spec": {"containers": [{"name": MAIN, "volumeMounts": entries}], "volumes": list(volumes.values())}}


def template_of_manifest(document: Document, adapter: Adapter) -> JobTemplate:
    """The template of a native manifest, such as a PyTorchJob with the queue label. Raises Invalid."""
    handover = handover_of(document.value, adapter)
    value = without_live_state(document.value, adapter) if handover else document.value
    envelope, problems = validate(native.NativeDocument, value)
    manifest: Manifest = {"apiVersion": adapter.kind.api_version, "kind": adapter.kind.kind}
    manifest |= {"metadata": {"name": native.declared_name(value)}, "spec": value.get("spec")}
    if isinstance(value.get("spec"), dict):
        # Merging over nothing makes a copy with no nulls, which would otherwise delete the queue's defaults.
        manifest = merge({}, manifest)
        stated = dig(value, "metadata", "annotations", RESOURCES_ANNOTATION)
        if stated is not None:
            manifest["metadata"]["annotations"] = {RESOURCES_ANNOTATION: stated}
        problems += adapter.problems(manifest)
    if envelope is None or problems:
        raise Invalid(problems)
    annotations = envelope.metadata.annotations
    if adapter.kind == POD and (asked := {key: text for key, text in annotations.items() if key.startswith(POD_SET)}):
        within(manifest, "metadata", "annotations").update(asked)
    digest = _digest(
        value, value["spec"] | {key: annotations[key] for key in _ANNOTATIONS_IN_DIGEST if key in annotations}
    )
    if RESOURCES_ANNOTATION in annotations:
        refuse(_total_problems(annotations, pooled=any(pod_set.pooled for pod_set in adapter.pod_sets(manifest))))
    run_options = native_run_options(document, annotations)
    job_template = _assemble([manifest], envelope.metadata, digest, run_options, lambda _, path: document.line(path))
    if FILES_ANNOTATION in annotations:
        refuse(mount_problems([(adapter, manifest)], ANNOTATION_PATH))
        entries = (
            FileEntry(path, document.line(ANNOTATION_PATH)) for path in parse_files(annotations[FILES_ANNOTATION])
        )
        job_template = replace(job_template, files=tuple(entries))
    if adapter.kind == TRAIN_JOB:
        runtime = runtime_ref(manifest), document.line(("spec", "runtimeRef", "name"))
        job_template = replace(job_template, runtime=runtime)
    return replace(job_template, handover=handover) if handover else job_template


def _total_problems(annotations: Mapping[str, str], *, pooled: bool) -> Iterator[Problem]:
    """The annotations that would have no effect on a manifest that declares its total cost."""
    if not pooled:
        message = f"{RESOURCES_ANNOTATION} is for jobs whose cost cannot be worked out, and this one's can. Remove it"
        yield Problem(("metadata", "annotations", RESOURCES_ANNOTATION), message)
    elif native.TOPOLOGY_ANNOTATION in annotations:
        message = f"{native.TOPOLOGY_ANNOTATION} cannot be kept for pods that are not known ahead. Use a nodeSelector"
        yield Problem(("metadata", "annotations", native.TOPOLOGY_ANNOTATION), message)


def to_json(value: object) -> bytes:
    """A value as compact JSON. Raises Invalid for what no API server would take."""
    try:
        data = orjson.dumps(value)
    except orjson.JSONEncodeError:
        raise Invalid([Problem((), "this holds a number beyond 64 bits or broken Unicode. Fix or quote it")]) from None
    if len(data) > MAX_MANIFEST_BYTES:
        raise Invalid([Problem((), "this makes an object of more than 1 MiB. Move data into an image or a volume")])
    # orjson's result keeps the spare capacity of its buffer, which a backlog would hold on to for every job.
    return bytes(memoryview(data))


def _digest(value: Manifest, spec: Manifest) -> str:
    """The hash of a job's kind and spec.

    Records keep it for ever, so a change here would make every job look edited.
    """
    text = json.dumps([value["apiVersion"], value["kind"], spec], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _without_reserved(entries: Mapping[str, str]) -> Mapping[str, str]:
    """The labels or annotations that go on to a job's objects: not ours, Kueue's or those of an export."""
    kept = {k: v for k, v in entries.items() if k in SIMULATE or not (k.startswith((PREFIX, _KUEUE)) or k in _EXPORTED)}
    return kept or _NONE


def _assemble(
    manifests: list[Manifest],
    metadata: JobMetadata | native.NativeMetadata,
    digest: str,
    run_options: RunOptions,
    line: Callable[[Manifest, Path], int],
    *,
    distributed: bool = False,
) -> JobTemplate:
    """The template of a job's checked objects. `line` gives the document's line for a path in one of them."""
    workloads = workloads_in(manifests)
    # A bare Pod's own annotations are those of its pod, so they must be there before it is judged.
    _add_metadata(manifests, metadata)
    asked = [(what, line(each, path)) for adapter, each in workloads for what, path in adapter.restrictions_in(each)]
    templates = _pod_templates(manifests)
    volumes = (volume for template in templates for volume in template.pod["spec"].get("volumes") or ())
    claims = [dig(volume, "persistentVolumeClaim", "claimName") for volume in volumes]
    claims += (claim for adapter, manifest in workloads for claim in adapter.added_claims(manifest))
    _prepare(manifests)
    text = to_json(manifests)
    broken, lines = _topology_rules(manifests, text, metadata, run_options, line)
    return JobTemplate(
        text=text,
        broken_rules=broken,
        topology_lines=lines,
        digest=digest,
        run_options=run_options,
        labels=_without_reserved(manifests[0]["metadata"].get("labels") or {}),
        annotations=_without_reserved(metadata.annotations),
        namespace=(metadata.namespace, line(manifests[0], ("metadata", "namespace"))) if metadata.namespace else None,
        privileges=tuple(dict.fromkeys(asked)),
        claims=tuple(sorted({claim for claim in claims if isinstance(claim, str)})),
        distributed=distributed,
        pod_templates=len(templates),
    )


def _topology_rules(
    manifests: list[Manifest],
    text: bytes,
    metadata: JobMetadata | native.NativeMetadata,
    run_options: RunOptions,
    line: Callable[[Manifest, Path], int],
) -> tuple[tuple[BrokenRule, ...], Mapping[str, int]]:
    """The rules of topology that cannot be kept, and the line that names each level. `text` is the manifests' JSON."""
    (adapter, first), lines = workloads_in(manifests)[0], run_options.topology_lines
    found = [(first, *each) for each in rules_of_metadata(metadata.annotations, adapter.kind)]
    if may_state_rules(text):
        for adapter, manifest in workloads_in(manifests):
            found += ((manifest, *each) for each in broken_rules(adapter, manifest))
            lines = {**{label: line(manifest, path) for path, label in named_levels(adapter, manifest)}, **lines}
    return tuple(replace(rule, line=line(manifest, path)) for manifest, path, rule in found), lines


def _pod_templates(manifests: list[Manifest]) -> list[Template]:
    return [template for adapter, manifest in workloads_in(manifests) for template in adapter.templates(manifest)]


def _add_metadata(manifests: list[Manifest], metadata: JobMetadata | native.NativeMetadata) -> None:
    """Copy the document's labels and annotations to each workload. A workload's own entries win."""
    for _, manifest in workloads_in(manifests):
        for part, entries in (("labels", metadata.labels), ("annotations", metadata.annotations)):
            if own := _without_reserved(entries):
                manifest["metadata"][part] = {**own, **manifest["metadata"].get(part, {})}


def _prepare(manifests: list[Manifest]) -> None:
    """Take reserved labels off the pod templates, and make each workload ready to be created."""
    for adapter, manifest in workloads_in(manifests):
        with adapter.editing(manifest) as templates:
            for template in templates:
                if labels := dig(template.pod, "metadata", "labels"):
                    template.pod["metadata"]["labels"] = dict(_without_reserved(labels))
        adapter.prepare(manifest)


def _framework_for(spec: JobSpec) -> Framework:
    """The framework that renders a Job document, by its `engine` and its `framework`."""
    return _BY_ENGINE[spec.engine][spec.framework]
