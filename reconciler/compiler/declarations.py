"""What a file declares, before it is compared with the other files or with the records.

A document with errors still declares its name. That keeps a mistake from reading as a removal.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from reconciler.compiler.limits.footprint import Footprint
from reconciler.model.clusters import DeclaredCluster
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.files import JobFiles
from reconciler.model.flavors import Flavor
from reconciler.model.queues import Queue
from reconciler.model.reservations import Reservation
from reconciler.model.runtimes import DeclaredRuntime
from reconciler.model.schedules import Schedule
from reconciler.model.specs import Volume
from reconciler.specs.yaml.reading import Document
from reconciler.workloads.job_template import JobTemplate
from reconciler.workloads.permissions.restrictions import Restriction

SharedValue = Mapping[str, str] | Volume | DeclaredCluster | Flavor | Reservation
"""The resources of a Size, or what another of the platform's documents declares."""


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Declaration:
    """A name that a file declares. It is compared by identity, which makes it a cheap key for a cache."""

    kind: str
    name: str
    file: str
    line: int


class Scheduled(NamedTuple):
    """The schedule of a document, which all its trials share."""

    schedule: Schedule
    jobs_under: Callable[[str], Mapping[str, "JobDeclaration"]]
    """Gives the jobs that the document would stand for under another name, by the hashes of their trials."""


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class JobDeclaration(Declaration):
    """One job, or one trial of a matrix. Its kind is "Job", for a native manifest too."""

    queues: tuple[str, ...]
    """The names of its queues. Empty if one of them is not a valid name."""
    queue_line: int
    job_template: JobTemplate | None = None
    """The job, rendered as far as it can be without its queue. None if the document has errors."""
    parent: str = ""
    """For a trial, the name of its matrix."""
    trial: str = ""
    """For a trial, the full hash of its matrix values."""
    matrix: Document | None = field(default=None, repr=False)
    """For a trial, the document of its matrix, from which it can be rendered under another name."""
    scheduled: Scheduled | None = field(default=None, repr=False)
    files: JobFiles | None = field(default=None, repr=False)
    """The files that it lists. They are put in just before it is rendered, since they change without its own file."""


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class QueueDeclaration(Declaration):
    """One Queue document."""

    lines: Mapping[str, int]
    """The line of each field of its spec, and of each of its flavors under a key like `flavors.0`."""
    queue: Queue | None
    """The queue before it inherits anything. None if the document has errors."""
    stated: frozenset[str]
    """The names of the settings that the document states, and so does not inherit."""


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class SharedDeclaration(Declaration):
    """One of the platform's documents other than a Queue."""

    value: SharedValue | None
    """None if the document has errors."""


AnyDeclaration = TypeVar("AnyDeclaration", bound=Declaration)


@dataclass(frozen=True, slots=True, kw_only=True)
class Companion:
    """A ConfigMap, a Service, a ResourceClaim or a template for one, that is created and deleted with a job."""

    job: str
    """The name of the job, from the companion's label."""
    file: str
    line: int
    namespace: str | None = None
    manifest: bytes | None = field(default=None, repr=False)
    """The object as JSON. None if the document has errors."""
    privileges: tuple[tuple[Restriction, int], ...] = ()
    """What its job's queue must allow, each with the line that asks for it."""


class Unmanaged(NamedTuple):
    """An object that pods can name, and that is nobody's companion, so that this product does not create it."""

    kind: str
    name: str
    namespace: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Declarations:
    """Everything that one file declares, and what is wrong with the file."""

    blob: str = ""
    """The Git blob id of the file's contents."""
    jobs: tuple[JobDeclaration, ...] = ()
    queues: tuple[QueueDeclaration, ...] = ()
    shared: tuple[SharedDeclaration, ...] = ()
    companions: tuple[Companion, ...] = ()
    unlabelled: tuple[str, ...] = ()
    """The names of workloads that have no queue label."""
    listed: tuple[str, ...] = ()
    """The files and folders that its jobs list under `files`, from the root of the specs."""
    unmanaged: tuple[Unmanaged, ...] = ()
    runtimes: tuple[DeclaredRuntime, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    bad: bool = False
    """The file has an error, so nothing that it declares is acted on."""
    unreadable: bool = False
    """The file may declare something whose name is unknown."""
    hides_queue: bool = False
    """The file is unreadable, and its text suggests a Queue."""
    hidden_kinds: frozenset[str] = frozenset()
    """If the file is unreadable, the kinds of this product that its text names."""
    foreign: bool = False
    """The file cannot be parsed, and nothing in its text suggests a spec. A Helm template is an example."""
    damage_error: Diagnostic | None = None
    """A sign that some of the file's text is lost. It is reported only if something that the file held is missing."""
    is_template: bool = False
    """The file is the input of a tool that renders specs, so what it declares is only ever frozen."""
    footprint: Footprint = field(default_factory=Footprint)
    line: int = 1
    """The line to name if the file is refused for its footprint."""
    is_outline: bool = False
    """The file was not expanded, so only the names of what it declares are known."""
    is_refused: bool = False
    """The file is over a limit, or its team is."""

    @property
    def holds_specs(self) -> bool:
        return bool(self.jobs or self.queues or self.shared or self.companions)

    def refused(self, why: Diagnostic) -> "Declarations":
        """The file with this error, and with nothing left to render. A matrix then declares only its own name."""
        by_document = {(job.parent or job.name, job.line): job for job in self.jobs}
        jobs = tuple(
            replace(job, name=name, job_template=None, parent="", trial="", matrix=None, scheduled=None)
            for (name, _), job in by_document.items()
        )
        return replace(self, jobs=jobs, diagnostics=(*self.diagnostics, why), bad=True, is_refused=True)


Files = Mapping[str, Declarations]
"""What each file declares, by path."""
