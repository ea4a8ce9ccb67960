"""What one file declares, judged by its own text alone, so that the result can be kept until the file changes.

A document with errors still claims its name: that is what keeps a mistake from reading as a removal.
"""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from reconciler.compiler.queue_specs import queue_of
from reconciler.compiler.shared import Companion, SharedClaim, companion_manifest, companion_of, shared_value
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.objects import JOB_LABEL, QUEUE_LABEL, Manifest, dig
from reconciler.model.queues import Queue
from reconciler.model.specs import Unreadable
from reconciler.specs.documents.commands import doubtful_commands
from reconciler.specs.documents.companions import companion_kind
from reconciler.specs.documents.job import job_value
from reconciler.specs.documents.matrix import trial_hashes
from reconciler.specs.documents.native import declared_name
from reconciler.specs.kinds import is_meant_as_spec, kind_problems, meant_kind, mentions_product
from reconciler.specs.names import is_dns_label, is_job_name
from reconciler.specs.problems import Invalid, Path, Problem, quoted
from reconciler.specs.templates import sign_of_template
from reconciler.specs.yaml.reading import Document, Reading, may_hold_specs, read
from reconciler.workloads.blueprints import Blueprint, job_blueprints, native_blueprint
from reconciler.workloads.registry import adapter_for, adapters

_WORKLOAD = re.compile(r"(?i).*job|jobset|pod|deployment|statefulset|daemonset|replicaset|raycluster|workflow")
_QUEUE_KEY = re.compile(rb"(?m)^\s+queue:")
_JOB_LABEL = re.compile(re.escape(JOB_LABEL.encode()) + rb"[\s:\"']+([a-z0-9][a-z0-9.-]{0,62})")
_VOLUME_KIND = re.compile(rb"kind\W+Volume\b")
_NAME: Path = ("metadata", "name")


@dataclass(frozen=True, slots=True, eq=False)
class JobClaim:
    """Compared by identity, which makes it a cheap key for a cache."""

    name: str
    file: str
    line: int
    queues: tuple[str, ...]
    """Empty if they cannot be made out."""
    queue_line: int
    blueprint: Blueprint | None
    """None if the document has errors."""
    parent: str = ""
    """The name of its matrix."""
    trial: str = ""
    """For a trial, the long hash of its matrix values."""
    matrix: Document | None = field(default=None, repr=False)
    """For a trial, the document of its matrix, from which it can be rendered under another name."""


@dataclass(frozen=True, slots=True)
class QueueClaim:
    name: str
    file: str
    line: int
    lines: Mapping[str, int]
    """Of the fields of its spec."""
    queue: Queue | None
    """Before it inherits anything. None if the document has errors."""
    stated: frozenset[str]


@dataclass(frozen=True, slots=True)
class Declarations:
    blob: str
    jobs: tuple[JobClaim, ...] = ()
    queues: tuple[QueueClaim, ...] = ()
    unlabelled: tuple[str, ...] = ()
    """The names of workloads that have no queue label."""
    diagnostics: tuple[Diagnostic, ...] = ()
    bad: bool = False
    unreadable: bool = False
    """It may declare something whose name cannot be made out."""
    hides_queue: bool = False
    """That something looks like a Queue."""
    hides_volume: bool = False
    shared: tuple[SharedClaim, ...] = ()
    companions: tuple[Companion, ...] = ()
    foreign: bool = False
    """It cannot be parsed, and nothing in its text suggests a spec: a Helm template, say."""
    damage_error: Diagnostic | None = None
    """What suggests that some of its text is lost. It is an error only if something that it held is missing."""
    is_template: bool = False
    """It is the input of a tool that renders specs, and what it declares counts only to be frozen."""

    @property
    def holds_specs(self) -> bool:
        return bool(self.jobs or self.queues or self.shared or self.companions)


def declarations_of(file: str, blob: str, data: bytes | Unreadable) -> Declarations:
    if isinstance(data, Unreadable):
        return Declarations(blob, diagnostics=(error(file, 1, data.message),), bad=True, unreadable=True)
    reading = read(file, data)
    found = _Found(diagnostics=list(reading.errors))
    for document in reading.documents:
        found.add(document)
    if not reading.complete:
        # The text still tells whose companions the file holds, and those jobs must not start without them.
        names = {name.decode() for name in _JOB_LABEL.findall(data)} - {each.job for each in found.companions}
        found.companions += [Companion(name, None, file, 1, None) for name in sorted(names)]
    suspect = found.jobs or found.queues or found.nameless
    declared = Declarations(
        blob,
        tuple(found.jobs),
        tuple(found.queues),
        tuple(found.unlabelled),
        tuple(found.diagnostics),
        bad=any(diagnostic.severity == "error" for diagnostic in found.diagnostics),
        unreadable=not reading.complete or found.nameless,
        hides_queue=(not reading.complete or found.nameless) and b"Queue" in data,
        hides_volume=(not reading.complete or found.nameless) and _VOLUME_KIND.search(data) is not None,
        shared=tuple(found.shared),
        companions=tuple(found.companions),
        foreign=bool(reading.errors) and not (suspect or may_hold_specs(data) or _QUEUE_KEY.search(data)),
        damage_error=_damage_error(file, reading),
    )
    sign = sign_of_template(data, found.specs, reading.errors)
    return as_template(declared, error(file, *sign)) if sign else declared


def as_template(declared: Declarations, diagnostic: Diagnostic) -> Declarations:
    """The file with one error in place of its own, whose advice would lead to running the template as it stands."""
    return replace(declared, diagnostics=(diagnostic,), bad=True, is_template=True)


def _damage_error(file: str, reading: Reading) -> Diagnostic | None:
    fragments = [each.line(()) for each in reading.documents if not _is_whole_object(each.value)]
    if len(fragments) == len(reading.documents):
        message = "the file held specs, and now holds none. Restore it, or delete it to remove what it declared"
        return error(file, 1, message)
    if line := reading.stray_line or next(iter(fragments), None):
        message = "a spec is gone from this file, and this document is not a whole one. Restore it, or delete the rest"
        return error(file, line, message)
    return None


def _is_whole_object(value: Manifest) -> bool:
    """False for what is no Kubernetes object, and for a workload or a companion that ends with its metadata."""
    if not (value.get("apiVersion") and str(value.get("kind") or "").isalnum() and declared_name(value)):
        return False
    if is_meant_as_spec(value) or not (_WORKLOAD.fullmatch(str(value["kind"])) or companion_kind(value)):
        return True
    return bool(value.keys() - {"apiVersion", "kind", "metadata"}) or mentions_product(value)


@dataclass(slots=True)
class _Found:
    diagnostics: list[Diagnostic]
    jobs: list[JobClaim] = field(default_factory=list)
    queues: list[QueueClaim] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)
    shared: list[SharedClaim] = field(default_factory=list)
    companions: list[Companion] = field(default_factory=list)
    nameless: bool = False
    specs: list[Document] = field(default_factory=list)
    """The documents that are meant for this product."""

    def add(self, document: Document) -> None:
        value = document.value
        if is_meant_as_spec(value):
            self.specs.append(document)
            if meant_kind(value) == "Queue":
                self._add_queue(document)
            elif (kind := meant_kind(value)) in ("Size", "Volume", "Cluster"):
                self._add_shared(document, str(kind))
            else:
                self._add_job(document, ("spec", "queue"))
                doubts = doubtful_commands(value)
                self.diagnostics += [warning(document.file, document.line(path), message) for path, message in doubts]
        elif companion_kind(value) and dig(value, "metadata", "labels", JOB_LABEL) is not None:
            self.specs.append(document)
            self._add_companion(document)
        elif _is_meant_as_native(value):
            self.specs.append(document)
            self._add_job(document, ("metadata", "labels", QUEUE_LABEL))
        elif "apiVersion" in value and _WORKLOAD.fullmatch(str(value.get("kind"))):
            self._add_unlabelled(document)
        elif dig(value, "metadata", "labels", JOB_LABEL) is not None:
            message = (
                f"this object is left alone: the label {JOB_LABEL} is for ConfigMaps and Services. Apply it another way"
            )
            self.diagnostics.append(warning(document.file, document.line(()), message))

    def _report(self, document: Document, problems: list[Problem]) -> None:
        self.diagnostics += [error(document.file, document.line(path), message) for path, message in problems]

    def _add_job(self, document: Document, queue_path: tuple[str, ...]) -> None:
        blueprints: Mapping[str, Blueprint | None] = {}
        try:
            blueprints = _blueprints(document, native=queue_path[0] == "metadata")
        except Invalid as invalid:
            self._report(document, invalid.problems)
        name, stated = declared_name(document.value), dig(document.value, *queue_path)
        if not is_job_name(name):
            self.nameless = True
            return
        names = stated if isinstance(stated, list) else [stated]
        queues = tuple(map(sys.intern, names)) if all(map(is_dns_label, names)) else ()
        line, queue_line = document.line(_NAME), document.line(queue_path)
        claim = JobClaim(name, document.file, line, queues, queue_line, blueprints.get(name))
        if not blueprints or name in blueprints:
            self.jobs.append(claim)
            return
        for each, trial in trial_hashes(job_value(document)).items():
            self.jobs.append(
                replace(claim, name=each, blueprint=blueprints[each], parent=name, trial=trial, matrix=document)
            )

    def _add_queue(self, document: Document) -> None:
        queue, stated = None, frozenset[str]()
        try:
            queue, stated = queue_of(document)
        except Invalid as invalid:
            self._report(document, invalid.problems)
        if is_dns_label(name := dig(document.value, "metadata", "name")):
            lines = {key: document.line(("spec", key)) for key in document.value.get("spec") or ()} if queue else {}
            self.queues.append(QueueClaim(name, document.file, document.line(_NAME), lines, queue, stated))
        else:
            self.nameless = True

    def _add_shared(self, document: Document, kind: str) -> None:
        value = None
        try:
            value = shared_value(document, kind)
        except Invalid as invalid:
            self._report(document, invalid.problems)
        if is_dns_label(name := dig(document.value, "metadata", "name")):
            self.shared.append(SharedClaim(kind, name, document.file, document.line(_NAME), value))
        else:
            self.nameless = True

    def _add_companion(self, document: Document) -> None:
        manifest = None
        try:
            manifest = companion_manifest(document)
        except Invalid as invalid:
            self._report(document, invalid.problems)
        self.companions.append(companion_of(document, manifest))

    def _add_unlabelled(self, document: Document) -> None:
        advice = "Add the label to run it" if adapter_for(document.value) else "Its kind cannot be a job"
        message = f"this {quoted(document.value['kind'])} has no label {QUEUE_LABEL}, so it is left alone. {advice}"
        self.diagnostics.append(
            warning(document.file, document.line(()), f"{message}; list the file under ignore to silence this")
        )
        if is_job_name(name := declared_name(document.value)):
            self.unlabelled.append(name)


def _is_meant_as_native(value: Manifest) -> bool:
    labels = dig(value, "metadata", "labels")
    if isinstance(labels, dict) and QUEUE_LABEL in labels:
        return True
    if str(value.get("kind")).lower() not in (adapter.kind.kind.lower() for adapter in adapters()):
        return False
    is_other_project = "." in str(value.get("apiVersion")).partition("/")[0]
    return mentions_product(value) or not (adapter_for(value) or is_other_project or dig(value, "spec") is None)


def _blueprints(document: Document, native: bool) -> dict[str, Blueprint]:
    value = document.value
    if not native:
        if meant_kind(value) is None:
            raise Invalid(kind_problems(value))
        return job_blueprints(document)
    if adapter := adapter_for(value):
        return {declared_name(value): native_blueprint(document, adapter)}
    stated = quoted(f"{value.get('apiVersion', '(no apiVersion)')} {value.get('kind', '(no kind)')}")
    kinds = ", ".join(str(adapter.kind) for adapter in adapters())
    field_at_fault = "apiVersion" if any(a.kind.kind == value.get("kind") for a in adapters()) else "kind"
    raise Invalid([Problem((field_at_fault,), f"{stated} cannot be a job. The kinds that can are: {kinds}")])
