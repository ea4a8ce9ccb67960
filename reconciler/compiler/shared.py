"""What jobs refer to or bring along: Sizes, Volumes, and companion objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from reconciler.model.clusters import DeclaredCluster
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.ids import namespace_of
from reconciler.model.objects import JOB_LABEL, dig
from reconciler.model.shared_specs import Volume
from reconciler.specs.documents.companions import companion_kind
from reconciler.specs.documents.shared import ClusterDocument, SizeDocument, VolumeDocument
from reconciler.specs.kinds import DOCUMENTS
from reconciler.specs.problems import Invalid
from reconciler.specs.validation import validate
from reconciler.specs.yaml.reading import Document
from reconciler.workloads.blueprints import to_json
from reconciler.workloads.privileges import service_privileges
from reconciler.workloads.restrictions import Restriction


@dataclass(frozen=True, slots=True)
class SharedClaim:
    kind: str
    name: str
    file: str
    line: int
    value: Mapping[str, str] | Volume | DeclaredCluster | None
    """None if the document has errors."""


@dataclass(frozen=True, slots=True)
class Companion:
    job: str
    namespace: str | None
    file: str
    line: int
    manifest: bytes | None = field(repr=False)
    """None if the document has errors."""
    privileges: tuple[tuple[Restriction, int], ...] = ()
    """What its job's queue must allow, each with the line that asks for it."""


def shared_value(document: Document, kind: str) -> Mapping[str, str] | Volume | DeclaredCluster:
    """Raises Invalid."""
    parsed, problems = validate(DOCUMENTS[kind], document.value)
    if isinstance(parsed, SizeDocument):
        return parsed.spec.resources
    if isinstance(parsed, ClusterDocument):
        return DeclaredCluster(parsed.metadata.name, **parsed.spec.model_dump())
    if not isinstance(parsed, VolumeDocument):
        raise Invalid(problems)
    name, spec = parsed.metadata.name, parsed.spec
    queues = None if spec.queues is None else tuple(spec.queues)
    return Volume(
        name, spec.claim_name or name, spec.source, spec.capacity or "", queues, spec.read_only, spec.on_remove
    )


def companion_manifest(document: Document) -> bytes:
    """Raises Invalid."""
    value = document.value
    model = companion_kind(value)
    assert model is not None
    parsed, problems = validate(model, value)
    if parsed is None:
        raise Invalid(problems)
    metadata = {
        key: item for key, item in value["metadata"].items() if key in ("name", "labels", "annotations") and item
    }
    return to_json({key: item for key, item in value.items() if key != "status"} | {"metadata": metadata})


def companion_of(document: Document, manifest: bytes | None) -> Companion:
    value, line = document.value, document.line(("metadata", "labels", JOB_LABEL))
    namespace = dig(value, "metadata", "namespace")
    job = str(dig(value, "metadata", "labels", JOB_LABEL))
    found = service_privileges(value) if manifest else ()
    privileges = tuple((restriction, document.line(path)) for restriction, path in found)
    return Companion(job, namespace if isinstance(namespace, str) else None, document.file, line, manifest, privileges)


def owner_of(companion: Companion, files: Mapping[str, Sequence[str]]) -> str | Diagnostic:
    """The id of its job, given the files that declare each job of that name: the nearest, if there are several."""
    ids = [key for key in files if companion.namespace in (None, namespace_of(key))]
    if not ids:
        where = f' in namespace "{companion.namespace}"' if companion.namespace else ""
        return error(companion.file, companion.line, f'no job "{companion.job}" is declared{where}. Mend the label')
    nearness = {key: max(_shared_steps(companion.file, file) for file in files[key]) for key in ids}
    nearest = [key for key in ids if nearness[key] == max(nearness.values())]
    if len(nearest) > 1:
        return error(companion.file, companion.line, f"this could be for {' or '.join(nearest)}. Give it a namespace")
    return nearest[0]


def _shared_steps(first: str, second: str) -> int:
    pairs = list(zip(first.split("/"), second.split("/"), strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))
