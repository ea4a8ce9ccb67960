"""What the status branch remembers: a record of each job and each queue, and a summary of the repository.

The functions at the end read from those what attempts have used over time, for budgets, fair share and `usage`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from reconciler.model.absence import Shutdown
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.flavors import Flavor
from reconciler.model.jobs import name_of
from reconciler.model.money import PriceList, Prices
from reconciler.model.node_health import Blame, NodeRecord, QuarantineRules
from reconciler.model.notifications import Notify
from reconciler.model.phases import FINAL, Phase
from reconciler.model.quantities import Resources, add_into
from reconciler.model.queues import Queue
from reconciler.model.recorded_runs import RecordedRun
from reconciler.model.reservations import Reservation
from reconciler.model.results import Result
from reconciler.model.run_times import RunTimes
from reconciler.model.schedules import ScheduleRecord
from reconciler.model.stamps import Nomination
from reconciler.model.times import Duration, Instant, Period, overlap

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class PodRecord:
    """One pod of an attempt, as it was last seen. It is stored with the attempt."""

    name: str
    phase: str
    """Kubernetes' own phase of the pod."""
    role: str = ""
    node: str = ""
    reason: str = ""
    """Why it waits or failed, such as `OOMKilled`."""
    exit_code: int | None = None
    has_run: bool = False
    """One of its init containers has run, although its phase is still Pending."""
    detail: str = ""
    """What is wrong with it, in fixed wording."""


@dataclass(frozen=True, slots=True)
class Stage:
    """What an attempt held, and for whom, until its size, its labels, its user or its queue changed.

    It is stored with the attempt, so that hours already used are not counted on the new terms.
    """

    until: Instant
    """When the stage ended. It began when the stage before it ended, or with the attempt."""
    queue: str
    requests: Resources = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    user: str = ""


@dataclass(frozen=True, slots=True)
class Attempt:
    """One start of a job, from admission until its pods are gone. It is stored in the job's record."""

    run: int
    """The run that it belongs to."""
    number: int
    """Its place among the attempts of that run, from 1."""
    queue: str
    start: Instant
    uid: str = ""
    """The UID of its workload."""
    cluster: str = ""
    """The identity of its cluster, which outlasts a change of the cluster's name."""
    end: Instant | None = None
    """None while the attempt still holds resources."""
    outcome: Phase | None = None
    """The phase that it ended in."""
    reason: str = ""
    """A `Cause`, or the workload's own reason for failing."""
    message: str = ""
    evicted_by: str = ""
    """The id of the job that it was evicted for."""
    unstarted: bool = False
    """It was stopped before any of its pods had run, so its run may still take an edited spec."""
    stopped: Instant | None = None
    """When its pods were told to stop, if that was after its workload had been deleted."""
    overstayed: bool = False
    """A pod was still there after its grace period, so that does not tell when the attempt ended."""
    stranded: bool = False
    """It has ended, but when its cluster last answered, one of its pods could still be running on a lost node."""
    noticed: Instant | None = None
    """When its end was first seen, if that was later and another attempt is to follow."""
    adopted: bool = False
    """Its workload was not created by the reconciler, but taken over."""
    opportunistic: bool = False
    """It started although it could delay a backfill reservation, so nothing protects it from eviction."""
    gave_way: bool = False
    """An earlier attempt of its run was opportunistic, and was evicted for another job."""
    blame: Blame | None = None
    """The nodes on which it went wrong."""
    running_since: Instant | None = None
    """When it was first seen running. That is kept only after an attempt with `blame`, to compare how far they got."""
    time_limit: Duration | None = None
    unrecorded_time: Duration = 0
    """If its job resumes, what earlier attempts of its run count for whose records were lost."""
    unrecorded_free: int = 0
    """How many earlier attempts of its run used no retry, of those whose outcomes were lost."""
    flavor: str = ""
    """The flavor that it is charged to, if any."""
    prices: PriceList | None = None
    """The prices that were in force when it started, if there were any."""
    user: str = ""
    """The user that it is counted for, if that is known."""
    author: str | None = None
    """Who its hours are counted for. With None, the record's author stands in."""
    labels: Mapping[str, str] | None = None
    """The labels that its hours are counted under. With None, the record's labels stand in."""
    requests: Resources = field(default_factory=dict)
    """What it holds now, or held at its end."""
    written_off: Resources = field(default_factory=dict)
    """What it will hold again beside that, once its controller can replace the pods that are stranded on lost nodes."""
    earlier: tuple[Stage, ...] = ()
    """The stages before the present one, oldest first."""
    resource_hours: Mapping[str, float] = field(default_factory=dict)
    """What it used in all, once it has ended. Bytes count in GiB."""
    result: Result = field(default_factory=dict)
    """The numbers that its pods have reported."""
    result_note: str = ""
    """Why something that they reported is left out, in fixed wording."""
    pods: tuple[PodRecord, ...] = ()


@dataclass(frozen=True, slots=True)
class Outcome:
    """How an earlier run of a job ended. It is stored in the job's record, whose fields of the same names it keeps."""

    run: int
    phase: Phase
    reason: str = ""
    digest: str = ""
    commit: str = ""
    author: str = ""


@dataclass(frozen=True, slots=True)
class Record:
    """All that is remembered of one job. It is stored as one file on the status branch."""

    id: str
    """`NAMESPACE/NAME`."""
    phase: Phase
    run: int
    """The run that `phase` is about."""
    queue: str
    first_seen: Instant
    """When this run was first seen, which is how long it has waited."""
    reason: str = ""
    """Why it waits or how it ended: a `Reason`, a `Cause`, or the workload's own reason."""
    message: str = ""
    status: str = ""
    """The word that its workload's kind has for the phase."""
    file: str = ""
    """The file that declares it."""
    commit: str = ""
    """The last commit that changed that file."""
    author: str = ""
    """The author of that commit."""
    user: str = ""
    """Whose job it is, if that is known. A colleague who fixes or repeats the job does not change this."""
    revision: str = ""
    """The commit of the specs that its latest attempt was rendered from."""
    digest: str = ""
    """The `Job.digest` of its spec, which shows when the spec is edited."""
    submitted: str = ""
    """The UID of its workload, if that was submitted outside Git."""
    session: bool = False
    """That workload is an interactive session."""
    silent_since: Instant | None = None
    """When the session's client was found to be silent, for as long as it is."""
    unadopted: str = ""
    """The UID in its manifest, if that object was seen and could not be adopted. The job is then never created."""
    kind: str = ""
    """The kind of its workload, if that comes from a CRD."""
    unserved_since: Instant | None = None
    """Since when its workload cannot be seen, because the cluster does not serve that kind."""
    log_url: str = ""
    """The link to its logs, from its cluster's `logUrl`."""
    parent: str = ""
    """The id of the matrix that it is a trial of."""
    trial: str = ""
    """For a trial, a hash of its matrix values that is too long to be shared by chance, as its name can be."""
    time_of: str = ""
    """The id of the schedule that it is a time of."""
    skipped_until: Instant | None = None
    """For a time that never had a job, the last of the times in a row that this record stands for."""
    matrix_run: int = 0
    """For a trial whose run was asked for through `trialRuns`, the lower `run` that its matrix had then."""
    labels: Mapping[str, str] = field(default_factory=dict)
    attempts: tuple[Attempt, ...] = ()
    """The attempts of every run, oldest first."""
    runs: tuple[RecordedRun, ...] = ()
    """What a replay needs of each run, oldest first. The runs that an earlier release saw to their end are missing."""
    previous: Outcome | None = None
    """What the record goes back to if this run is dropped before it starts."""
    restrained: bool = False
    """It was evicted, and no job has finished nor any queue changed since. Until then it evicts nobody."""
    nomination: Nomination | None = None
    """Where it is to start once the jobs that it has evicted are gone."""
    skipped_for: str = ""
    """For a Skipped job, the id of the job whose outcome it was skipped for."""
    companion_files: tuple[str, ...] = ()
    """The files that declare the objects it brings along. While one of them cannot be read, the job is frozen."""
    frozen_by: tuple[str, ...] = ()
    """The unreadable or misplaced files that appeared when the job vanished from Git."""
    notify: Notify | None = None
    """What its spec last said of notifications, which holds on if its file is broken or removed."""
    removed: bool = False
    """It was removed from Git on purpose. Another team's file that declares its name later is then no move."""

    @property
    def result(self) -> Result:
        """The numbers that the latest attempt of this run has reported."""
        return self.attempts[-1].result if self.attempts and self.attempts[-1].run == self.run else {}

    @property
    def result_note(self) -> str:
        """Why something that this attempt reported is left out."""
        return self.attempts[-1].result_note if self.attempts and self.attempts[-1].run == self.run else ""

    @property
    def is_opportunistic(self) -> bool:
        """Whether it has an opportunistic attempt that has not ended."""
        return bool(self.attempts) and self.attempts[-1].opportunistic and self.attempts[-1].end is None

    def has_reached(self, run: int, attempt: int) -> bool:
        """Whether the record holds that attempt of that run, or a later one."""
        return any((each.run, each.number) >= (run, attempt) for each in self.attempts)


@dataclass(frozen=True, slots=True)
class Spent:
    """What the attempts that have ended used in one calendar period, for budgets. It is stored with the queue."""

    since: Instant
    """The start of the period."""
    amounts: Mapping[str, int]
    """Thousandths times seconds, by resource."""


@dataclass(frozen=True, slots=True)
class PastUse:
    """The use of a queue's attempts that have ended. It is stored with the queue, so that no history has to be read."""

    amounts: Mapping[str, float] = field(default_factory=dict)
    """The decayed average for fair share, in thousandths by resource."""
    at: Instant = 0
    """The time that the average is decayed to."""
    spent: Mapping[Period, Spent] = field(default_factory=dict)
    """The totals for budgets, in the latest period of each length."""
    flavors: Mapping[str, "PastUse"] = field(default_factory=dict)
    """The part of all this that was used in each flavor."""
    users: Mapping[str, "PastUse"] = field(default_factory=dict)
    """The decayed average of each recent user, by `user_key`. The jobs with no known user are under an empty key."""

    def of(self, flavor: str) -> "PastUse":
        """What was used in one flavor, or in all if `flavor` is empty."""
        return self.flavors.get(flavor, PastUse()) if flavor else self


@dataclass(frozen=True, slots=True)
class QueueRecord:
    """All that is remembered of one queue. It is stored as one file on the status branch."""

    spec: Queue
    """Its last spec that had no errors."""
    has_run: bool = False
    """A job has started in it, which fixes its namespace."""
    past: PastUse = PastUse()
    removed: bool = False
    """It is no longer declared, and stays until its jobs' workloads are gone."""
    former: Mapping[str, PastUse] = field(default_factory=dict)
    """Its former names, each with what was used under it. That goes back to a name that is declared again."""

    @property
    def state(self) -> str:
        """The state to show: `removed`, or else the declared one."""
        return "removed" if self.removed else self.spec.state


@dataclass(frozen=True, slots=True)
class Summary:
    """What is remembered of the repository as a whole. It is stored as one file on the status branch."""

    installation: str = ""
    """The name that this repository's objects carry in their owner label."""
    folder: str = ""
    """Where the specs lie in their repository."""
    clusters: Mapping[str, str] = field(default_factory=dict)
    """The identity of each cluster, by key."""
    gone: tuple[str, ...] = ()
    """The identities of clusters whose loss was accepted."""
    revision: str | None = None
    """The commit of the specs that the records were last brought up to date with."""
    default_branch: str = ""
    """The branch that was last read without `--ref`."""
    takeovers: int = 0
    """How often a leader was deposed."""
    observing: bool = False
    """The reconciler only writes status: no job is started or stopped."""
    shutdown: Shutdown | None = None
    """The reconciler was stopped or uninstalled, and no pass has been made since."""
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """The blob id of each bad file that may declare a job whose name cannot be made out, by path."""
    last_readable: Mapping[str, str] = field(default_factory=dict)
    """For each file that held specs and is damaged now, the last commit in which it was whole."""
    strays: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of each file's `Stray`s, which tell a copy that was there before from a job that has just moved."""
    team_sizes: Mapping[str, str] = field(default_factory=dict)
    """The file of each Size that a team has declared, which keeps the name against a copy."""
    nodes: Mapping[str, NodeRecord] = field(default_factory=dict)
    """The nodes that have failed jobs lately, by name."""
    quarantine_rules: Mapping[str, QuarantineRules] = field(default_factory=dict)
    """The last good `quarantine` of each Cluster, by name, where that is not the default."""
    cluster_prices: Mapping[str, Prices] = field(default_factory=dict)
    """The last good `prices` of each Cluster that has some, by name."""
    flavors: Mapping[str, Flavor] = field(default_factory=dict)
    """The last good spec of each Flavor that is in force, by name."""
    reservations: Mapping[str, Reservation] = field(default_factory=dict)
    """The same for each Reservation."""
    cleared_reservations: tuple[str, ...] = ()
    """The open Reservations for which all evictions have been made. Kept only while one of `resources` is open."""
    schedules: Mapping[str, ScheduleRecord] = field(default_factory=dict)
    """How far each schedule has come, by id."""
    use_of_hidden_queues: Mapping[str, PastUse] = field(default_factory=dict)
    """What was used in each queue that has no record yet, and that a mistake in the specs may hide, by name."""
    diagnostics: tuple[Diagnostic, ...] = ()
    """The errors and warnings of that commit."""


class Finished(Protocol):
    """The records in a final phase. They grow without bound, so they are looked up and never loaded whole."""

    def named(self, name: str) -> Mapping[str, Record]:
        """The records of every namespace that have this job name, by id."""


class _NoneFinished:
    """`Finished` for records in which no job has finished."""

    def named(self, name: str) -> Mapping[str, Record]:
        return {}


@dataclass(frozen=True, slots=True)
class Records:
    """The whole status branch, as a pass reads it."""

    live: Mapping[str, Record] = field(default_factory=dict)
    """The records that are not in a final phase, by job id."""
    finished: Finished = field(default_factory=_NoneFinished)
    queues: Mapping[str, QueueRecord] = field(default_factory=dict)
    """The records of the queues, by name."""
    summary: Summary = Summary()
    run_times: Callable[[], RunTimes] = field(default=RunTimes, compare=False, repr=False)
    """Returns what the pushed records have taught, which is read on first use. Only estimates may ask."""

    def renames(self) -> dict[str, str]:
        """The present name of each renamed queue, by its former name."""
        return {former: name for name, record in self.queues.items() for former in record.former}

    def find(self, job_id: str) -> Record | None:
        """The record of a job, live or finished."""
        return self.live.get(job_id) or self.finished.named(name_of(job_id)).get(job_id)

    def after(self, changes: "Changes", finished: Finished) -> "Records":
        """The records with the changes made. `finished` must show them already, as those are too many to copy."""
        live = {job_id: job if job and job.phase not in FINAL else None for job_id, job in changes.jobs.items()}
        return Records(
            live=merged(self.live, live),
            finished=finished,
            queues=merged(self.queues, changes.queues),
            summary=changes.summary or self.summary,
            run_times=self.run_times,
        )


def merged(old: Mapping[str, T], changes: Mapping[str, T | None]) -> dict[str, T]:
    """A copy of a map with the changes applied. A value of None deletes its key."""
    new = dict(old)
    for key, value in changes.items():
        if value is None:
            new.pop(key, None)
        else:
            new[key] = value
    return new


@dataclass(frozen=True, slots=True)
class Changes:
    """The records to write, by job id and by queue name. None stands for a record to delete."""

    jobs: Mapping[str, Record | None] = field(default_factory=dict)
    queues: Mapping[str, QueueRecord | None] = field(default_factory=dict)
    summary: Summary | None = None
    """None if the summary stays as it is."""

    def __bool__(self) -> bool:
        return bool(self.jobs or self.queues or self.summary)


@dataclass(frozen=True, slots=True)
class Status:
    """The records as `status` shows them."""

    records: Records
    jobs: Sequence[Record]
    """The records that were asked for, finished ones included, sorted by id."""
    simulated: bool = False
    """They are the records of a simulated cluster."""
    hidden_queues: frozenset[str] = frozenset()
    hidden_files: frozenset[str] = frozenset()
    """The queues that were not asked for, and the files that declare nothing but those and their jobs."""
    values: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The matrix values of each trial, by id. They come from the specs, and are never stored."""
    is_sorted: bool = False
    """The jobs are in an order that was asked for, and not by id."""
    schedules: Mapping[str, ScheduleRecord] = field(default_factory=dict)
    """The schedules that were asked for, by id."""
    now: Instant = 0
    """The time from which their next times count."""


_DIGEST_LENGTH = 6


class LastRun(NamedTuple):
    """The latest run of a job that has started, or has been given up for good.

    It is stored in the status anchor, as a row with the fields in this order.
    """

    run: int
    queue: str
    phase: Phase
    """Its outcome, or Lost while it has none."""
    digest: str = ""
    """The start of its spec's digest, which tells it from another repository's job of the same name."""


@dataclass(frozen=True, slots=True)
class RememberedRuns:
    """The last runs that a cluster's status anchor holds, so that no job runs again if the status branch is lost."""

    commit: str | None = None
    """The status commit that these were last brought up to date with."""
    runs: Mapping[str, LastRun] = field(default_factory=dict)
    """The last run of each job by id, the least recently changed first."""
    complete: bool = False
    """Whether a job that is not among them had never started, as of that commit."""


def last_run(record: Record) -> LastRun | None:
    """The run to remember for a record.

    It is None for a job that has yet to start, and for one that was submitted outside Git.
    """
    if record.submitted:
        return None
    if record.phase in FINAL and record.phase is not Phase.SKIPPED:
        return LastRun(record.run, record.queue, record.phase, record.digest[:_DIGEST_LENGTH])
    if not record.attempts:
        return None
    attempt = record.attempts[-1]
    outcome, digest = None, record.digest
    if attempt.run < record.run:
        outcome, digest = attempt.outcome, record.previous.digest if record.previous else ""
    return LastRun(attempt.run, attempt.queue, outcome or Phase.LOST, digest[:_DIGEST_LENGTH])


class Span(NamedTuple):
    """A time during which an attempt held the same resources, for the same queue, labels and user."""

    start: int
    end: int
    queue: str
    requests: Resources
    labels: Mapping[str, str] | None
    """With None, the record's labels stand in."""
    user: str = ""


def spans(attempt: Attempt, now: int) -> Iterator[Span]:
    """The attempt from its start to its end, or to now, with a span for each of its stages."""
    start = attempt.start
    for stage in attempt.earlier:
        yield Span(start, stage.until, stage.queue, stage.requests, stage.labels, stage.user)
        start = stage.until
    end = now if attempt.end is None else attempt.end
    yield Span(start, end, attempt.queue, attempt.requests, attempt.labels, attempt.user)


def used(attempt: Attempt, window: tuple[int, int], now: int) -> dict[str, int]:
    """What the attempt used within a window, in thousandths times seconds."""
    amounts: dict[str, int] = {}
    for span in spans(attempt, now):
        add_into(amounts, span.requests, overlap(span.start, span.end, window))
    return amounts


def failed_on(attempts: Iterable[Attempt]) -> frozenset[str]:
    """The nodes on which these attempts went wrong."""
    return frozenset(node for attempt in attempts if attempt.blame for node in attempt.blame.nodes)


def author_of(record: Record, attempt: Attempt) -> str:
    """The author whom an attempt's hours are counted for."""
    if attempt.author is not None:
        return attempt.author
    previous = record.previous
    return previous.author if previous and attempt.run <= previous.run else record.author


def labels_of(record: Record, attempt: Attempt) -> Mapping[str, str]:
    """The labels that an attempt's hours are counted under."""
    return record.labels if attempt.labels is None else attempt.labels
