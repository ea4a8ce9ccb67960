"""A job's document, rendered as far as it can be without its queue.

A blueprint is what is kept of a file between passes, so it holds bytes and line numbers, and no part of the parse tree.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import orjson

from reconciler.model.objects import PREFIX, RESOURCES_ANNOTATION, Manifest, dig
from reconciler.model.shared_specs import SharedSpecs
from reconciler.specs.documents import native
from reconciler.specs.documents.job import JobDocument, JobMetadata, Task, job_value
from reconciler.specs.documents.matrix import trials, unknown_placeholders, without_values
from reconciler.specs.documents.native import NativeDocument, NativeMetadata, declared_name
from reconciler.specs.fields import SIMULATE
from reconciler.specs.names import is_job_name
from reconciler.specs.problems import Invalid, Path, Problem, refuse
from reconciler.specs.validation import validate
from reconciler.specs.yaml.reading import Document
from reconciler.workloads.adapter import Adapter, Template
from reconciler.workloads.controls import Controls, job_controls, native_controls
from reconciler.workloads.engines.registry import framework_for
from reconciler.workloads.merging import added_to, merge
from reconciler.workloads.registry import workloads_in
from reconciler.workloads.restrictions import Restriction
from reconciler.workloads.volumes import mounts_patch

MAX_MANIFEST_BYTES = 2**20

_NOT_IN_DIGEST = ("queue", "run", "state", "priority", "timeLimit", "maxParallel", "trialRuns")
_NOTES_IN_DIGEST = (
    native.AFTER_ANNOTATION,
    native.RETRIES_ANNOTATION,
    native.PREEMPTIBLE_ANNOTATION,
    native.TOPOLOGY_ANNOTATION,
    RESOURCES_ANNOTATION,
)
# The first holds a copy of the env values.
_EXPORTED = ("kubectl.kubernetes.io/last-applied-configuration", "batch.kubernetes.io/job-tracking")
_KUEUE = "kueue.x-k8s.io/"
_NONE: Mapping[str, str] = {}


@dataclass(frozen=True, slots=True)
class Blueprint:
    text: bytes = field(repr=False)
    """Its objects as a JSON list. For a job that names a Size or a Volume, its document, to be rendered with them."""
    digest: str
    controls: Controls
    labels: Mapping[str, str]
    annotations: Mapping[str, str] = field(repr=False)
    namespace: tuple[str, int] | None
    """The namespace that the document states, and its line."""
    privileges: tuple[tuple[Restriction, int], ...]
    """What its queue must allow, each with the line that asks for it."""
    claims: tuple[str, ...] = ()
    """The PersistentVolumeClaims that its pods name themselves."""
    references: tuple[tuple[str, str, int], ...] = ()
    """The kind, name and line of each Size and Volume that it names."""
    distributed: bool = False
    """Its framework has its pods find each other by name."""


def job_blueprints(document: Document) -> dict[str, Blueprint]:
    """By name: one job, or the trials of a matrix. Raises Invalid."""
    value = job_value(document)
    name, spec = dig(value, "metadata", "name"), value.get("spec")
    if dig(spec, "matrix") is not None and is_job_name(name):
        return {trial["metadata"]["name"]: trial_blueprint(document, value, trial) for trial in trials(value)}
    blueprint = _job_blueprint(document, value)
    refuse(unknown_placeholders(value, {}))
    for_trials = (key for key in ("maxParallel", "trialRuns") if spec and spec.get(key))
    refuse(Problem(("spec", key), f"{key} is for the trials of a matrix. Add one") for key in for_trials)
    return {name: blueprint}


def trial_blueprint(document: Document, value: Manifest, trial: Manifest) -> Blueprint:
    try:
        return _job_blueprint(document, trial)
    except Invalid as invalid:
        raise Invalid([without_values(problem, value, trial) for problem in invalid.problems]) from None


def _job_blueprint(document: Document, value: Manifest) -> Blueprint:
    job, problems = validate(JobDocument, value)
    if job is None:
        raise Invalid(problems)
    framework = framework_for(job.spec)
    refuse(framework.problems(job))
    manifests = framework.render(job)

    def source(manifest: Manifest, path: Path) -> Path:
        return framework.source(job, manifest, path)

    found = ((manifest, each) for adapter, manifest in workloads_in(manifests) for each in adapter.problems(manifest))
    refuse(Problem(source(manifest, path), message) for manifest, (path, message) in found)
    if job.spec.min_available and job.spec.min_available > (pods := sum(t.count for t in _templates(manifests))):
        raise Invalid([Problem(("spec", "minAvailable"), f"minAvailable is above the job's {pods} pods. Lower it")])
    controls = job_controls(document, job.spec)
    digest = _digest(value, {key: item for key, item in value["spec"].items() if key not in _NOT_IN_DIGEST})
    blueprint = _blueprint(
        manifests, job.metadata, digest, controls, lambda manifest, path: document.line(source(manifest, path))
    )
    if job.spec.framework != "single":
        blueprint = replace(blueprint, distributed=True)
    references = tuple(_references(document, job))
    return replace(blueprint, text=to_json(value), references=references) if references else blueprint


def _references(document: Document, job: JobDocument) -> Iterator[tuple[str, str, int]]:
    for index, task in enumerate(job.spec.tasks):
        if task.size:
            yield "Size", task.size, document.line(("spec", "tasks", index, "size"))
        for number, mount in enumerate(task.mounts):
            yield "Volume", mount.volume, document.line(("spec", "tasks", index, "mounts", number))


def manifests_of(blueprint: Blueprint, shared: SharedSpecs) -> list[Manifest]:
    """The library must have all that the blueprint refers to. Raises Invalid."""
    if not blueprint.references:
        manifests: list[Manifest] = orjson.loads(blueprint.text)
        return manifests
    job = JobDocument.model_validate(orjson.loads(blueprint.text))
    spec = job.spec.model_copy(update={"tasks": [_resolved(task, shared) for task in job.spec.tasks]})
    manifests = framework_for(spec).render(job.model_copy(update={"spec": spec}))
    refuse(problem for adapter, manifest in workloads_in(manifests) for problem in adapter.problems(manifest))
    _add_metadata(manifests, job.metadata)
    _finish(manifests)
    return manifests


def _resolved(task: Task, shared: SharedSpecs) -> Task:
    """The task as if it had spelt out its size and its mounts, so that frameworks need know of neither."""
    mounts = [(mount, volume) for mount in task.mounts if (volume := shared.volumes[mount.volume])]
    resources = shared.sizes[task.size] if task.size else task.resources
    patch = added_to(task.pod_template, mounts_patch(mounts)) if mounts else task.pod_template
    return task.model_copy(update={"resources": resources, "pod_template": patch})


def native_blueprint(document: Document, adapter: Adapter) -> Blueprint:
    """Raises Invalid."""
    value = document.value
    envelope, problems = validate(NativeDocument, value)
    manifest: Manifest = {"apiVersion": adapter.kind.api_version, "kind": adapter.kind.kind}
    manifest |= {"metadata": {"name": declared_name(value)}, "spec": value.get("spec")}
    if isinstance(value.get("spec"), dict):
        # Merging over nothing makes a copy with no nulls, which would otherwise delete the queue's defaults.
        manifest = merge({}, manifest)
        if (stated := dig(value, "metadata", "annotations", RESOURCES_ANNOTATION)) is not None:
            manifest["metadata"]["annotations"] = {RESOURCES_ANNOTATION: stated}
        problems += adapter.problems(manifest)
    if envelope is None or problems:
        raise Invalid(problems)
    notes = envelope.metadata.annotations
    digest = _digest(value, value["spec"] | {key: notes[key] for key in _NOTES_IN_DIGEST if key in notes})
    if RESOURCES_ANNOTATION in notes:
        refuse(_total_problems(notes, pooled=any(pod_set.pooled for pod_set in adapter.pod_sets(manifest))))
    controls = native_controls(document, notes)
    return _blueprint([manifest], envelope.metadata, digest, controls, lambda _, path: document.line(path))


def _total_problems(notes: Mapping[str, str], *, pooled: bool) -> Iterator[Problem]:
    """For a manifest that declares its total: the annotations that would have no effect on it."""
    if not pooled:
        message = f"{RESOURCES_ANNOTATION} is for jobs whose cost cannot be worked out, and this one's can. Remove it"
        yield Problem(("metadata", "annotations", RESOURCES_ANNOTATION), message)
    elif native.TOPOLOGY_ANNOTATION in notes:
        message = f"{native.TOPOLOGY_ANNOTATION} cannot be kept for pods that are not known ahead. Use a nodeSelector"
        yield Problem(("metadata", "annotations", native.TOPOLOGY_ANNOTATION), message)


def to_json(value: object) -> bytes:
    """Raises Invalid for what no API server would take."""
    try:
        data = orjson.dumps(value)
    except orjson.JSONEncodeError:
        raise Invalid([Problem((), "this holds a number beyond 64 bits or broken Unicode. Mend or quote it")]) from None
    if len(data) > MAX_MANIFEST_BYTES:
        raise Invalid([Problem((), "this makes an object of more than 1 MiB. Move data into an image or a volume")])
    # orjson's result keeps the spare room of its buffer, which a backlog would hold on to for every job.
    return bytes(memoryview(data))


def _digest(value: Manifest, spec: Manifest) -> str:
    """Records keep this for ever: a change here would make every job look edited."""
    text = json.dumps([value["apiVersion"], value["kind"], spec], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _own(entries: Mapping[str, str]) -> Mapping[str, str]:
    own = {k: v for k, v in entries.items() if k in SIMULATE or not (k.startswith((PREFIX, _KUEUE)) or k in _EXPORTED)}
    return own or _NONE


def _blueprint(
    manifests: list[Manifest],
    metadata: JobMetadata | NativeMetadata,
    digest: str,
    controls: Controls,
    line: Callable[[Manifest, Path], int],
) -> Blueprint:
    workloads = workloads_in(manifests)
    # A bare Pod's own annotations are those of its pod, so they must be there before it is judged.
    _add_metadata(manifests, metadata)
    asked = [(what, line(each, path)) for adapter, each in workloads for what, path in adapter.restrictions_in(each)]
    volumes = (volume for template in _templates(manifests) for volume in template.pod["spec"].get("volumes") or ())
    claims = [dig(volume, "persistentVolumeClaim", "claimName") for volume in volumes]
    claims += (claim for adapter, manifest in workloads for claim in adapter.added_claims(manifest))
    named = tuple(sorted({claim for claim in claims if isinstance(claim, str)}))
    _finish(manifests)
    return Blueprint(
        to_json(manifests),
        digest,
        controls,
        _own(manifests[0]["metadata"].get("labels") or {}),
        _own(metadata.annotations),
        (metadata.namespace, line(manifests[0], ("metadata", "namespace"))) if metadata.namespace else None,
        tuple(dict.fromkeys(asked)),
        named,
    )


def _templates(manifests: list[Manifest]) -> list[Template]:
    return [template for adapter, manifest in workloads_in(manifests) for template in adapter.templates(manifest)]


def _add_metadata(manifests: list[Manifest], metadata: JobMetadata | NativeMetadata) -> None:
    for _, manifest in workloads_in(manifests):
        for part, entries in (("labels", metadata.labels), ("annotations", metadata.annotations)):
            if own := _own(entries):
                manifest["metadata"][part] = {**own, **manifest["metadata"].get(part, {})}


def _finish(manifests: list[Manifest]) -> None:
    for adapter, manifest in workloads_in(manifests):
        with adapter.editing(manifest) as templates:
            for template in templates:
                if labels := dig(template.pod, "metadata", "labels"):
                    template.pod["metadata"]["labels"] = dict(_own(labels))
        adapter.prepare(manifest)
