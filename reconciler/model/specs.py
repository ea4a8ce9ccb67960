"""Everything that one revision of a repository declares, and what could not be made out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from reconciler.model.clusters import DeclaredCluster
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.files import ListedFile, Listing, Refused
from reconciler.model.flavors import Flavor
from reconciler.model.jobs import Job, name_of
from reconciler.model.objects import Manifest
from reconciler.model.queues import Queue
from reconciler.model.reservations import Reservation
from reconciler.model.runtimes import DeclaredRuntime, RuntimeRef
from reconciler.model.users import user_name

SETTINGS_FILE = ".reconciler.yaml"
MAX_FILE_BYTES = 16 * 2**20
"""The size of the largest spec file that is read."""
SOURCES = ("nfs", "csi", "hostPath", "local", "iscsi", "fc", "cephfs", "azureFile")
"""The fields of a PersistentVolume that say where its data is."""
AbsentTime = Literal["coming", "passed"]
"""Why a time of a schedule has no job."""


@dataclass(frozen=True, slots=True)
class Volume:
    """What a Volume document says: storage that jobs mount by name."""

    name: str
    claim: str
    """The name of its PersistentVolumeClaim, in each namespace that mounts it."""
    source: Manifest | None = field(default=None, repr=False)
    """The fields of the PersistentVolume to make. None means that the PersistentVolumeClaim exists already."""
    capacity: str = ""
    """The size of that PersistentVolume, as a Kubernetes quantity."""
    queues: tuple[str, ...] | None = None
    """The queues that may mount it, with those below them. None means all."""
    read_only: bool = False
    on_remove: Literal["keep", "delete"] = "keep"
    """What happens to its Kubernetes objects when it is no longer declared."""


@dataclass(frozen=True, slots=True)
class SharedSpecs:
    """The platform's documents other than Queues, each by name.

    None stands for one that is declared with errors.
    """

    sizes: Mapping[str, Mapping[str, str] | None] = field(default_factory=dict)
    """The Kubernetes quantities that each Size stands for."""
    volumes: Mapping[str, Volume | None] = field(default_factory=dict)
    has_unknown_volume: bool = False
    """Some Volume cannot be made out, so it is unknown which PersistentVolumeClaims are restricted."""
    clusters: Mapping[str, DeclaredCluster | None] = field(default_factory=dict)
    flavors: Mapping[str, Flavor | None] = field(default_factory=dict)
    """The last good spec stands in for a Flavor with errors, if there is one."""
    has_unknown_flavor: bool = False
    """A file that cannot be read seems to declare more Flavors."""
    reservations: Mapping[str, Reservation | None] = field(default_factory=dict)
    """The last good spec stands in for a Reservation with errors, if there is one."""
    reservations_in_doubt: frozenset[str] = frozenset()
    """The names of the Reservations with errors. They evict nobody, since the edit may have been to call that off."""
    team_sizes: Mapping[str, str] = field(default_factory=dict)
    """The file of each Size that a team has declared."""
    runtimes: Mapping[RuntimeRef, tuple[DeclaredRuntime, ...]] = field(default_factory=dict)
    """The Trainer runtimes that files hold, with all that share a kind and a name together."""


def damage_error_for(file: str, damage_errors: Mapping[str, Diagnostic]) -> Diagnostic | None:
    """The error to give if something that the file held is missing. None means that it was removed on purpose."""
    folders = (file[: index + 1] for index, char in enumerate(file) if char == "/")
    damage_error = next((damage_errors[path] for path in (file, *folders) if path in damage_errors), None)
    return damage_error and replace(damage_error, file=file)


@dataclass(frozen=True, slots=True)
class Unreadable:
    """Why a file's bytes cannot be had, and how to fix that."""

    message: str
    first_message: str = ""
    """The message as it was first released, if it has been reworded. The file's stored id is a hash of that."""
    may_hide_specs: bool = False
    """It stands for a folder in which there are, or may be, spec files that are not read."""
    text: bytes = field(default=b"", repr=False)
    """Its bytes, where those are there and must not be parsed. They still hint at what it declares."""


class Listings(Protocol):
    """The files of any kind in a commit or a folder, for the jobs that list them under `files`."""

    @property
    def asked(self) -> Mapping[str, Listing]:
        """Every answer that `of` has given, by path."""

    def of(self, path: str) -> Listing: ...

    def read(self, files: Sequence[ListedFile]) -> list[bytes | Refused]: ...


class Tree(Protocol):
    """The spec files of a commit or of a folder."""

    @property
    def revision(self) -> str | None:
        """The commit. For a folder, the commit that is checked out, if any."""

    @property
    def files(self) -> Mapping[str, str]:
        """The Git blob id of each spec file, by path. Equal ids mean equal results from `read`.

        A link or a submodule that stands where a folder could is listed too. Its path ends in a slash.
        """

    @property
    def listings(self) -> Listings: ...

    def read(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | Unreadable]]: ...


@dataclass(frozen=True, slots=True)
class Origin:
    """The last commit that changed a file, and its author."""

    commit: str = ""
    author: str = ""


_UNKNOWN = Origin()


@dataclass(frozen=True, slots=True)
class Settings:
    """What a repository's `.reconciler.yaml` says."""

    ignore: tuple[str, ...] = ()
    """Globs for the files that are not read."""
    platform_paths: tuple[str, ...] | None = None
    """Globs for the only files in which the platform's documents, such as a Queue, count. None if it is not stated."""
    status_branch: str = "status"
    installation: str | None = None
    """A name that tells apart two repositories that share a first commit."""


@dataclass(frozen=True, slots=True)
class Stray:
    """A declaration that has no say over any id: its queue is unknown or not for its file, or its name is taken."""

    file: str
    name: str
    """The name of its document, which for a trial is its matrix's."""
    namespace: str
    """The namespace that it is for, if that is known."""
    queues: tuple[str, ...]
    run: int | None
    """None if its document has errors."""


@dataclass(frozen=True, slots=True)
class Specs:
    """What one revision declares, checked and rendered.

    A job or a queue is frozen while an error keeps its spec from being known: nothing is then done to it.
    """

    revision: str | None = None
    """The commit. For a folder, the commit that is checked out, if any."""
    queues: Mapping[str, Queue] = field(default_factory=dict)
    """The declared queues, by name. One that a bad file declares stands here as it was last recorded."""
    vanished: frozenset[str] = frozenset()
    """Those of `queues` that no file names. They stay in force because one that cannot be read might."""
    frozen_queues: frozenset[str] = frozenset()
    """Recorded queues that are not in force and not removed either: a Queue with an error may be their new name."""
    queues_in_doubt: frozenset[str] = frozenset()
    """The queues whose declared spec an error keeps from being in force or from being known."""
    jobs: Mapping[str, Job] = field(default_factory=dict)
    """The jobs that are free of errors, by id. Each comes after those that it depends on."""
    matrices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The ids of the trials of each matrix."""
    shared: SharedSpecs = field(default_factory=SharedSpecs)
    frozen: Mapping[str, str] = field(default_factory=dict)
    """The file of each job that is declared but must not be acted on: by id, or by name if its queue is unknown."""
    frozen_trials: Mapping[str, str] = field(default_factory=dict)
    """The matrix of each frozen job that is a trial, by the job's id."""
    strays: Mapping[str, tuple[Stray, ...]] = field(default_factory=dict)
    """By name. One that is in `frozen` is there to be listed: `planning/namesakes.py` says which jobs it freezes."""
    bad_files: frozenset[str] = frozenset()
    """Files with an error in their own text. Whatever they are recorded to have declared is frozen."""
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """The blob id of each bad file that may declare a job whose name cannot be made out."""
    damage_errors: Mapping[str, Diagnostic] = field(default_factory=dict)
    """The error for each file, or folder with a slash at its end, from which a missing job may have been lost."""
    last_readable: Mapping[str, str] = field(default_factory=dict)
    """For each file that held specs and is damaged now, the last commit in which it was whole."""
    halted: str | None = None
    """Why nothing may be admitted or removed: bad settings, or a tree that declares nothing."""
    stale: bool = False
    """Another process may have acted on newer specs, which could not be fetched. So these stop and remove nothing."""
    diagnostics: tuple[Diagnostic, ...] = ()
    origins: Mapping[str, Origin] = field(default_factory=dict)
    """The last commit that changed each file, by path."""
    default_users: Mapping[str, str] = field(default_factory=dict)
    """The user of each job that has none by its spec or its record, by its id or by that of its matrix."""
    earlier_specs: Mapping[str, Job] = field(default_factory=dict)
    """The template that a job of a schedule came with, by the job's id, where Git now declares another or none."""
    absent_times: Mapping[str, AbsentTime] = field(default_factory=dict)
    """The times that some `after` names and that have no job, by id. Planning fills this in."""
    declared: "Specs | None" = field(default=None, compare=False, repr=False)
    """The specs as they were compiled, if planning has put the jobs of schedules' times in place of their templates."""

    @property
    def has_errors(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.diagnostics)

    def default_user(self, job: Job) -> str:
        """The user of a job that has none by its spec or its record, or "" if that is not known."""
        user = self.default_users.get(job.time_of or job.parent or job.id)
        return user or user_name(self.origins.get(job.file, _UNKNOWN).author)

    def is_frozen(self, job_id: str) -> bool:
        """True if a file with a mistake declares a job of this id, or of this name and an unknown queue."""
        return job_id in self.frozen or name_of(job_id) in self.frozen
