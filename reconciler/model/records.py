"""What the status branch remembers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.ids import name_of
from reconciler.model.periods import Period
from reconciler.model.phases import Phase
from reconciler.model.quantities import Resources
from reconciler.model.queues import Queue
from reconciler.model.times import Duration, Instant


@dataclass(frozen=True, slots=True)
class PodRecord:
    name: str
    phase: str
    role: str = ""
    node: str = ""
    reason: str = ""
    exit_code: int | None = None
    has_run: bool = False
    """One of its init containers has run, although its phase is still Pending."""


@dataclass(frozen=True, slots=True)
class Stage:
    """What an attempt held, and for whom, until its size, its labels or its queue changed."""

    until: Instant
    queue: str
    requests: Resources = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Attempt:
    run: int
    number: int
    queue: str
    start: Instant
    uid: str = ""
    cluster: str = ""
    """Its identity, which outlasts a change of its name."""
    end: Instant | None = None
    outcome: Phase | None = None
    reason: str = ""
    message: str = ""
    evicted_by: str = ""
    unstarted: bool = False
    """It was stopped before any of its pods had run, so it does not bind its run to a spec."""
    time_limit: Duration | None = None
    author: str | None = None
    labels: Mapping[str, str] | None = None
    """Who and what its hours are counted for. With None, the record's own author and labels stand in."""
    requests: Resources = field(default_factory=dict)
    """What it holds now, or held at its end."""
    earlier: tuple[Stage, ...] = ()
    """The stages before the present one, oldest first."""
    resource_hours: Mapping[str, float] = field(default_factory=dict)
    pods: tuple[PodRecord, ...] = ()


@dataclass(frozen=True, slots=True)
class Outcome:
    """How an earlier run ended."""

    run: int
    phase: Phase
    reason: str = ""
    digest: str = ""
    commit: str = ""
    author: str = ""


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    phase: Phase
    run: int
    queue: str
    first_seen: Instant
    reason: str = ""
    message: str = ""
    status: str = ""
    """The kind's own word for the phase."""
    file: str = ""
    commit: str = ""
    author: str = ""
    revision: str = ""
    """The commit of the specs that its latest attempt was rendered from. `commit` is the last to change its file."""
    digest: str = ""
    submitted: str = ""
    """The UID of its workload, if that was submitted outside Git."""
    log_url: str = ""
    parent: str = ""
    """The matrix that it is a trial of."""
    trial: str = ""
    """For a trial, a hash of its matrix values that is too long to be shared by chance, as its name can be."""
    matrix_run: int = 0
    """For a trial whose run was asked for through `trialRuns`, the lower `run` that its matrix had then."""
    labels: Mapping[str, str] = field(default_factory=dict)
    attempts: tuple[Attempt, ...] = ()
    """Of every run, oldest first."""
    previous: Outcome | None = None
    """What the record goes back to if this run is dropped before it starts."""
    restrained: bool = False
    """It was evicted, and no job has finished nor any queue changed since. Until then it evicts nobody."""
    skipped_for: str = ""
    companion_files: tuple[str, ...] = ()
    """While one of them cannot be read, the job is frozen."""
    frozen_by: tuple[str, ...] = ()
    """The unreadable files that appeared when the job vanished from Git."""

    def has_reached(self, run: int, attempt: int) -> bool:
        """Whether it holds that attempt, or a later one."""
        return any((each.run, each.number) >= (run, attempt) for each in self.attempts)


@dataclass(frozen=True, slots=True)
class Spent:
    """What attempts that have ended used in one period, in thousandths times seconds."""

    since: Instant
    amounts: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class PastUse:
    """The use of attempts that have ended: its decayed average at one time, in thousandths, and its totals."""

    amounts: Mapping[str, float] = field(default_factory=dict)
    at: Instant = 0
    spent: Mapping[Period, Spent] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class QueueRecord:
    spec: Queue
    """Its last good spec."""
    has_run: bool = False
    """A job has started in it, which fixes its namespace."""
    past: PastUse = PastUse()
    removed: bool = False
    """It is no longer declared, and stays until its jobs' workloads are gone."""
    former: Mapping[str, PastUse] = field(default_factory=dict)
    """Its former names, each with what was used under it. That goes back to a name that is declared again."""

    @property
    def state(self) -> str:
        return "removed" if self.removed else self.spec.state


@dataclass(frozen=True, slots=True)
class Summary:
    """What is remembered of the repository as a whole."""

    installation: str = ""
    folder: str = ""
    """Where the specs lie in their repository."""
    clusters: Mapping[str, str] = field(default_factory=dict)
    """The identity of each cluster, by key."""
    gone: tuple[str, ...] = ()
    """The identities of clusters whose loss was accepted."""
    revision: str | None = None
    default_branch: str = ""
    """The branch that was last read without `--ref`."""
    takeovers: int = 0
    """How often a leader was deposed."""
    observing: bool = False
    """The reconciler only writes status: no job is started or stopped."""
    unreadable: Mapping[str, str] = field(default_factory=dict)
    last_readable: Mapping[str, str] = field(default_factory=dict)
    """For each file that held specs and is damaged now, the last commit in which it was whole."""
    diagnostics: tuple[Diagnostic, ...] = ()


class Finished(Protocol):
    """The records in a final phase. They grow without bound, so they are looked up and never loaded whole."""

    def named(self, name: str) -> Mapping[str, Record]:
        """The records of every namespace that have this job name, by id."""


class FinishedInMemory:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._by_name: dict[str, dict[str, Record]] = {}
        for record in records:
            self._by_name.setdefault(name_of(record.id), {})[record.id] = record

    def named(self, name: str) -> Mapping[str, Record]:
        return self._by_name.get(name, {})


@dataclass(frozen=True, slots=True)
class Records:
    live: Mapping[str, Record] = field(default_factory=dict)
    finished: Finished = field(default_factory=FinishedInMemory)
    queues: Mapping[str, QueueRecord] = field(default_factory=dict)
    summary: Summary = Summary()

    def renames(self) -> dict[str, str]:
        """From each former name of a queue to its present one."""
        return {former: name for name, record in self.queues.items() for former in record.former}

    def find(self, job_id: str) -> Record | None:
        return self.live.get(job_id) or self.finished.named(name_of(job_id)).get(job_id)


@dataclass(frozen=True, slots=True)
class Changes:
    """Records to write. None stands for one to delete."""

    jobs: Mapping[str, Record | None] = field(default_factory=dict)
    queues: Mapping[str, QueueRecord | None] = field(default_factory=dict)
    summary: Summary | None = None

    def __bool__(self) -> bool:
        return bool(self.jobs or self.queues or self.summary)


@dataclass(frozen=True, slots=True)
class Status:
    """The records as `status` shows them."""

    records: Records
    jobs: Sequence[Record]
    simulated: bool = False
