"""Compiles companions, the ConfigMaps, Services and claims that live and die with a job, and finds the job of each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from reconciler.compiler.confinement import paths_refusal
from reconciler.compiler.declarations import Companion, Files, JobDeclaration
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.jobs import namespace_of
from reconciler.model.objects import JOB_LABEL, dig
from reconciler.model.queues import Queue
from reconciler.specs.documents.claims import claim_problems
from reconciler.specs.documents.native import ClaimDocument, companion_kind
from reconciler.specs.problems import refuse
from reconciler.specs.validation import validated
from reconciler.specs.yaml.reading import Document
from reconciler.workloads.job_template import to_json
from reconciler.workloads.permissions.privileges import service_privileges

JobsById = Mapping[str, Sequence[JobDeclaration]]
"""The declarations of each job, by id. A job has several only by mistake."""


def companion_manifest(document: Document) -> bytes:
    """A companion as JSON, without the fields that the API server sets. Raises Invalid."""
    value = document.value
    model = companion_kind(value)
    assert model is not None
    validated(model, value)
    if model is ClaimDocument:
        refuse(claim_problems(value))
    metadata = {
        key: item for key, item in value["metadata"].items() if key in ("name", "labels", "annotations") and item
    }
    return to_json({key: item for key, item in value.items() if key != "status"} | {"metadata": metadata})


def companion_of(document: Document, manifest: bytes | None) -> Companion:
    """The companion that a document declares. `manifest` is None if the document has errors."""
    namespace = dig(document.value, "metadata", "namespace")
    privileges = service_privileges(document.value) if manifest else ()
    return Companion(
        job=str(dig(document.value, "metadata", "labels", JOB_LABEL)),
        file=document.file,
        line=document.line(("metadata", "labels", JOB_LABEL)),
        namespace=namespace if isinstance(namespace, str) else None,
        manifest=manifest,
        privileges=tuple((restriction, document.line(path)) for restriction, path in privileges),
    )


def assign_companions(
    files: Files, jobs: JobsById, names_without_id: set[str], queues: Mapping[str, Queue]
) -> tuple[dict[str, tuple[Companion, ...]], list[Diagnostic]]:
    """The companions of each job, by id, and an error for each companion that belongs to no job.

    A companion of a job that is declared and has no id is passed over, since that job does not start anyway.
    """
    companions = [each for declared in files.values() for each in declared.companions]
    if not companions:
        return {}, []
    namesakes: dict[str, dict[str, Sequence[JobDeclaration]]] = {each.job: {} for each in companions}
    for job_id, declarations in jobs.items():
        if declarations[0].name in namesakes:
            namesakes[declarations[0].name][job_id] = declarations
    matrices = {declarations[0].parent for declarations in jobs.values()}
    assigned: dict[str, tuple[Companion, ...]] = {}
    errors = []
    for companion in (each for each in companions if namesakes[each.job] or each.job not in names_without_id):
        ids = _nearest(companion, namesakes[companion.job])
        if len(ids) != 1 and companion.job in matrices:
            message: str | None = "the trials of a matrix cannot share a companion"
        elif len(ids) == 1 and any(each.scheduled for each in jobs[ids[0]]):
            message = "the times of a schedule cannot share a companion. Remove its label, and apply it another way"
        else:
            message = _refusal(companion, ids, jobs, queues)
        if message:
            errors.append(error(companion.file, companion.line, message))
        else:
            usable = replace(companion, manifest=None) if files[companion.file].bad else companion
            assigned[ids[0]] = (*assigned.get(ids[0], ()), usable)
    return assigned, errors


def _nearest(companion: Companion, namesakes: JobsById) -> list[str]:
    """The ids of the jobs that a companion may belong to: those of its namespace whose files are nearest to its own."""
    nearness = {
        job_id: max(_common_steps(companion.file, each.file) for each in declarations)
        for job_id, declarations in namesakes.items()
        if companion.namespace in (None, namespace_of(job_id))
    }
    return [job_id for job_id, steps in nearness.items() if steps == max(nearness.values())]


def _refusal(companion: Companion, ids: list[str], jobs: JobsById, queues: Mapping[str, Queue]) -> str | None:
    """Why a companion is given to none of these jobs, or None if there is one that takes it.

    A companion from a file that may not use the job's queue is refused alone, and so cannot freeze the job.
    """
    if not ids:
        where = f' in namespace "{companion.namespace}"' if companion.namespace else ""
        return f'no job "{companion.job}" is declared{where}. Fix the label'
    if len(ids) > 1:
        return f"this could be for {' or '.join(ids)}. Give it a namespace"
    for name in jobs[ids[0]][0].queues:
        refusal = paths_refusal(queues[name], companion.file, "objects") if name in queues else None
        if refusal:
            return f"{refusal}. Move the file"
    return None


def _common_steps(first: str, second: str) -> int:
    """How many leading parts two paths have in common."""
    pairs = list(zip(first.split("/"), second.split("/"), strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))
