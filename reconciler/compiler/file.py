"""Finds what one file declares.

A file is judged by its own text alone, so that the result can be cached until the file changes.
"""

import posixpath
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from reconciler.compiler.declarations import (
    Companion,
    Declarations,
    JobDeclaration,
    QueueDeclaration,
    SharedDeclaration,
    Unmanaged,
)
from reconciler.compiler.jobs.companions import companion_manifest, companion_of
from reconciler.compiler.jobs.matrix import trials_of
from reconciler.compiler.jobs.schedules import scheduled_or_not
from reconciler.compiler.limits.footprint import Measured, of_documents
from reconciler.compiler.queues import lines_of, queue_of
from reconciler.compiler.runtimes import is_runtime, runtime_of
from reconciler.compiler.shared import cluster_but_for_slips, shared_value
from reconciler.compiler.templates import as_template, template_error
from reconciler.model.containment import contain
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.objects import JOB_LABEL, QUEUE_LABEL, Manifest, dig
from reconciler.model.runtimes import DeclaredRuntime
from reconciler.model.specs import Unreadable
from reconciler.specs.documents.files import stated_files
from reconciler.specs.documents.job import suspicious_commands
from reconciler.specs.documents.native import companion_kind, declared_name
from reconciler.specs.kinds import DOCUMENTS, is_meant_as_spec, kind_problem, meant_kind, mentions_product
from reconciler.specs.names import is_dns_label, is_job_name
from reconciler.specs.pasted import pasted_values
from reconciler.specs.problems import Invalid, Problem, quoted
from reconciler.specs.yaml.reading import Document, Reading, may_hold_specs, scan
from reconciler.workloads.job_template import template_of_job, template_of_manifest
from reconciler.workloads.references import NAMED_KINDS
from reconciler.workloads.registry import adapter_for, adapters

_WORKLOAD = re.compile(r"(?i).*job|jobset|pod|deployment|statefulset|daemonset|replicaset|raycluster|workflow")
_QUEUE_KEY = re.compile(rb"(?m)^[ \t]++queue:")
_JOB_LABEL = re.compile(re.escape(JOB_LABEL.encode()) + rb"[\s:\"']+([a-z0-9][a-z0-9.-]{0,62})")
_KIND = re.compile(rf"kind\W+({'|'.join(DOCUMENTS)})\b".encode())
_NO_KINDS = frozenset[str]()
_NAME = ("metadata", "name")

T = TypeVar("T")


def declarations_of(file: str, blob: str, data: bytes | Unreadable, expand: bool = True) -> Declarations:
    """What a file declares, and the errors in its own text.

    Without `expand`, a file whose aliases or matrices would cost far more than its text gives only an outline.
    """
    if isinstance(data, bytes):
        try:
            return _parsed(file, blob, data, expand)
        except Exception as failure:
            data = Unreadable(not_compiled(contain(failure, file)), text=data)
    diagnostics = (error(file, 1, data.message),)
    if data.text:
        return replace(unread(file, blob, data.text), diagnostics=diagnostics, is_refused=False)
    return Declarations(blob=blob, diagnostics=diagnostics, bad=True, unreadable=True)


def not_compiled(cause: str) -> str:
    """The message for a file or a document that has raised an exception. `cause` is what `contain` gave."""
    return f"this cannot be compiled, because of {cause}. The log has its traceback"


def _parsed(file: str, blob: str, data: bytes, expand: bool) -> Declarations:
    reading = scan(file, data)
    measured = of_documents(file, reading, len(data))
    is_outline = measured.error is not None or (measured.multiplies and not expand)
    found = _Collector(diagnostics=list(reading.errors), is_outline=is_outline)
    declared = _collected(file, blob, data, reading if is_outline else reading.unshared(), found, measured)
    if is_outline:
        return replace(declared, is_outline=False).refused(measured.error) if measured.error else declared
    sign = template_error(file, data, found.specs, reading.errors)
    return as_template(declared, sign) if sign else declared


def unread(file: str, blob: str, data: bytes | Unreadable) -> Declarations:
    """What stands for a file that is not to be parsed. Its error is left for the caller to put in."""
    if isinstance(data, Unreadable):
        return declarations_of(file, blob, data)
    reading = Reading([], [error(file, 1, "")], complete=False)
    found = _Collector(diagnostics=list(reading.errors))
    return replace(_collected(file, blob, data, reading, found, of_documents(file, reading, 0)), is_refused=True)


def _collected(
    file: str, blob: str, data: bytes, reading: Reading, found: "_Collector", measured: Measured
) -> Declarations:
    """What the documents declare, once `found` has been given each of them."""
    for document in reading.documents:
        found.add(document)
    if not (data.isascii() or found.is_outline):
        found.diagnostics += (d for each in found.specs for d in each.diagnostics(pasted_values(each.value), "warning"))
    if not reading.complete:
        # The text still tells whose companions the file holds, and those jobs must not start without them.
        names = {name.decode() for name in _JOB_LABEL.findall(data)} - {each.job for each in found.companions}
        found.companions += [Companion(job=name, file=file, line=1) for name in sorted(names)]
    unreadable = found.nameless or not reading.complete
    found_specs = found.jobs or found.queues or found.nameless
    return Declarations(
        blob=blob,
        jobs=tuple(found.jobs),
        queues=tuple(found.queues),
        shared=tuple(found.shared),
        companions=tuple(found.companions),
        unlabelled=tuple(found.unlabelled),
        listed=tuple(posixpath.join(posixpath.dirname(file), path) for path in sorted(found.listed)),
        unmanaged=tuple(found.unmanaged),
        runtimes=tuple(found.runtimes),
        diagnostics=tuple(found.diagnostics),
        bad=any(each.severity == "error" and each not in found.contained for each in found.diagnostics),
        unreadable=unreadable,
        hides_queue=unreadable and b"Queue" in data,
        hidden_kinds=frozenset(kind.decode() for kind in _KIND.findall(data)) if unreadable else _NO_KINDS,
        foreign=bool(reading.errors) and not (found_specs or may_hold_specs(data) or _QUEUE_KEY.search(data)),
        damage_error=_damage_error(file, reading),
        footprint=measured.footprint,
        line=measured.line,
        is_outline=found.is_outline,
    )


@dataclass(slots=True)
class _Collector:
    """Sorts the documents of one file by kind, and collects what they declare."""

    diagnostics: list[Diagnostic]
    is_outline: bool = False
    """Only names are collected, as they are for documents with errors."""
    jobs: list[JobDeclaration] = field(default_factory=list)
    queues: list[QueueDeclaration] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)
    listed: set[str] = field(default_factory=set)
    unmanaged: list[Unmanaged] = field(default_factory=list)
    runtimes: list[DeclaredRuntime] = field(default_factory=list)
    shared: list[SharedDeclaration] = field(default_factory=list)
    companions: list[Companion] = field(default_factory=list)
    contained: list[Diagnostic] = field(default_factory=list)
    """The errors that cost one setting alone, and freeze nothing that the file declares."""
    nameless: bool = False
    """One of the specs has no valid name."""
    specs: list[Document] = field(default_factory=list)
    """The documents that are meant for this product."""

    def add(self, document: Document) -> None:
        value = document.value
        has_job_label = dig(value, "metadata", "labels", JOB_LABEL) is not None
        if is_meant_as_spec(value):
            self.specs.append(document)
            kind = meant_kind(value)
            if kind is None or kind == "Job":
                self._add_jobs(document, ("spec", "queue"), _jobs_of_spec)
                if not self.is_outline:
                    self.diagnostics += document.diagnostics(suspicious_commands(value), "warning")
            else:
                self._add_platform_spec(document, kind)
        elif has_job_label and companion_kind(value):
            self.specs.append(document)
            manifest = self._unless_invalid(document, lambda: companion_manifest(document))
            self.companions.append(companion_of(document, manifest))
        elif is_runtime(value):
            self._add_runtime(document)
        elif _is_meant_as_native(value):
            self.specs.append(document)
            self._add_jobs(document, ("metadata", "labels", QUEUE_LABEL), _jobs_of_native)
        elif "apiVersion" in value and _WORKLOAD.fullmatch(str(value.get("kind"))):
            self._add_unlabelled(document)
        elif has_job_label:
            message = (
                f"this object is left alone: the label {JOB_LABEL} is for ConfigMaps, Services, ResourceClaims and "
                "their templates. Apply it another way"
            )
            self.diagnostics.append(warning(document.file, document.line(), message))
        elif value.get("apiVersion") == "v1" and value.get("kind") in NAMED_KINDS:
            name, namespace = str(declared_name(value)), dig(value, "metadata", "namespace")
            self.unmanaged.append(Unmanaged(value["kind"], name, str(namespace) if namespace else None))

    def _unless_invalid(self, document: Document, compile_document: Callable[[], T]) -> T | None:
        """The function's result. If it raises, its problems are reported and the result is None."""
        if self.is_outline:
            return None
        try:
            return compile_document()
        except Invalid as invalid:
            self.diagnostics += document.diagnostics(invalid.problems)
        except Exception as failure:
            message = not_compiled(contain(failure, document.file))
            self.diagnostics.append(error(document.file, document.line(), message))
        return None

    def _add_jobs(
        self,
        document: Document,
        queue_path: tuple[str, ...],
        jobs_of: Callable[[Document, JobDeclaration], list[JobDeclaration]],
    ) -> None:
        """Add the jobs that a document stands for. If it has errors, it declares only its name and its queues."""
        stated = dig(document.value, *queue_path)
        queues = stated if isinstance(stated, list) else [stated]
        bare = JobDeclaration(
            kind="Job",
            name=declared_name(document.value),
            file=document.file,
            line=document.line(_NAME),
            queues=tuple(map(sys.intern, queues)) if all(map(is_dns_label, queues)) else (),
            queue_line=document.line(queue_path),
        )
        jobs = self._unless_invalid(document, lambda: scheduled_or_not(jobs_of, document, bare))
        if not jobs:
            self.listed.update(stated_files(document))
        elif jobs[0].job_template and jobs[0].job_template.files:
            self.listed.update(each.path for job in jobs if job.job_template for each in job.job_template.files)
        if is_job_name(bare.name):
            self.jobs += jobs or [bare]
        else:
            self.nameless = True

    def _add_platform_spec(self, document: Document, kind: str) -> None:
        """Add a Queue, or another of the platform's documents."""
        name, line = dig(document.value, *_NAME), document.line(_NAME)
        has_name = is_dns_label(name)
        self.nameless |= not has_name
        if kind == "Queue":
            queue, stated = self._unless_invalid(document, lambda: queue_of(document)) or (None, frozenset[str]())
            lines = lines_of(document, queue) if queue else {}
            if has_name:
                self.queues.append(
                    QueueDeclaration(
                        kind=kind, name=name, file=document.file, line=line, lines=lines, queue=queue, stated=stated
                    )
                )
        else:
            known = len(self.diagnostics)
            value = self._unless_invalid(document, lambda: shared_value(document, kind))
            if value is None and kind == "Cluster" and not self.is_outline:
                value = cluster_but_for_slips(document)
                self.contained += self.diagnostics[known:] if value else []
            if has_name:
                self.shared.append(SharedDeclaration(kind=kind, name=name, file=document.file, line=line, value=value))

    def _add_runtime(self, document: Document) -> None:
        """Add a Trainer runtime, and warn if its labels show that it is expected to be created."""
        if not self.is_outline:
            self.runtimes.append(runtime_of(document))
        if any(dig(document.value, "metadata", "labels", key) is not None for key in (JOB_LABEL, QUEUE_LABEL)):
            message = "a runtime is only read, and never created. Remove its label, and apply it another way"
            self.diagnostics.append(warning(document.file, document.line(("metadata", "labels")), message))

    def _add_unlabelled(self, document: Document) -> None:
        """Warn of a workload with no queue label, and keep its name so that losing the label removes no job."""
        can_run = adapter_for(document.value) or document.value["kind"] == "CronJob"
        advice = "Add the label to run it" if can_run else "Its kind cannot be a job"
        message = (
            f"this {quoted(document.value['kind'])} has no label {QUEUE_LABEL}, so it is left alone. {advice}; "
            "list the file under ignore to silence this"
        )
        self.diagnostics.append(warning(document.file, document.line(), message))
        name = declared_name(document.value)
        if is_job_name(name):
            self.unlabelled.append(name)


def _jobs_of_spec(document: Document, bare: JobDeclaration) -> list[JobDeclaration]:
    """The jobs that a Job document stands for: itself, or the trials of its matrix. Raises Invalid."""
    if meant_kind(document.value) is None:
        raise Invalid([kind_problem(document.value)])
    if dig(document.value, "spec", "matrix") is not None and is_job_name(dig(document.value, *_NAME)):
        return trials_of(document, bare)
    return [replace(bare, job_template=template_of_job(document))]


def _jobs_of_native(document: Document, bare: JobDeclaration) -> list[JobDeclaration]:
    """The one job that a native manifest stands for. Raises Invalid."""
    value = document.value
    if adapter := adapter_for(value):
        return [replace(bare, job_template=template_of_manifest(document, adapter))]
    stated = quoted(f"{value.get('apiVersion', '(no apiVersion)')} {value.get('kind', '(no kind)')}")
    kinds = ", ".join(str(adapter.kind) for adapter in adapters())
    field_at_fault = "apiVersion" if any(a.kind.kind == value.get("kind") for a in adapters()) else "kind"
    raise Invalid([Problem((field_at_fault,), f"{stated} cannot be a job. The kinds that can are: {kinds}")])


def _is_meant_as_native(value: Manifest) -> bool:
    """Whether a manifest has the queue label, or is of a supported kind with a slip in its labels or its version."""
    labels = dig(value, "metadata", "labels")
    if isinstance(labels, dict) and QUEUE_LABEL in labels:
        return True
    if str(value.get("kind")).lower() not in (adapter.kind.kind.lower() for adapter in adapters()):
        return False
    is_other_project = "." in str(value.get("apiVersion")).partition("/")[0]
    return mentions_product(value) or not (adapter_for(value) or is_other_project or dig(value, "spec") is None)


def _damage_error(file: str, reading: Reading) -> Diagnostic | None:
    """The error to give if a spec turns out to be gone from this file. None if all its documents are whole objects."""
    fragment_lines = [each.line() for each in reading.documents if not _is_whole_object(each.value)]
    if len(fragment_lines) == len(reading.documents):
        message = "the file held specs, and now holds none. Restore it, or delete it to remove what it declared"
        return error(file, 1, message)
    if reading.stray_line or fragment_lines:
        message = "a spec is gone from this file, and this document is not a whole one. Restore it, or delete the rest"
        return error(file, reading.stray_line or fragment_lines[0], message)
    return None


def _is_whole_object(value: Manifest) -> bool:
    """False for what is no Kubernetes object, and for a workload or a companion that ends with its metadata."""
    if not (value.get("apiVersion") and str(value.get("kind") or "").isalnum() and declared_name(value)):
        return False
    if is_meant_as_spec(value) or not (_WORKLOAD.fullmatch(str(value["kind"])) or companion_kind(value)):
        return True
    return bool(value.keys() - {"apiVersion", "kind", "metadata"}) or mentions_product(value)
