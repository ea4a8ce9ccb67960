"""What goes into the decision about one job, and what comes out of it."""

from collections.abc import Iterable
from functools import reduce
from typing import Literal, NamedTuple

from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.jobs import Dependency, Job
from reconciler.model.phases import Action, Phase
from reconciler.model.plan import JobPlan, Step, row_of
from reconciler.model.pods import Amounts
from reconciler.model.quantities import Resources
from reconciler.model.records import Record
from reconciler.model.snapshot import Adoptable, Refusal, SentStart, Submission, Workload
from reconciler.model.specs import Origin
from reconciler.model.stamps import Mark, Nomination
from reconciler.model.times import Instant
from reconciler.model.users import user_of
from reconciler.planning.accounts.charges import Charge
from reconciler.planning.lifecycle.matrix_runs import MatrixRuns
from reconciler.scheduling.types import Allocation, Awaited, PendingJob, Upcoming, Wait


class Observation(NamedTuple):
    """What the cluster shows of one job, and what that makes of its record."""

    recorded: Record | None
    """The record as it is stored."""
    record: Record | None
    """The record, up to date with the workload. It is the very same object if nothing has changed."""
    workload: Workload | None = None
    charge: Charge | None = None
    """What the workload holds. None if there is no workload, or if it is over."""
    unreachable: bool = False
    """True if the record's open attempt is in a cluster that does not answer, so that nothing new is known of it."""
    elsewhere: tuple[tuple[str, Amounts], ...] = ()
    """As in `Allocation`."""


class DependencyStatus(NamedTuple):
    """How the jobs that a job runs `after` stand."""

    pending: tuple[Awaited, ...] = ()
    """Those that have yet to end."""
    failed: Record | None = None
    """One that had to succeed, and has ended otherwise."""
    unknown: Dependency | None = None
    """One that is neither declared nor recorded."""
    message: str = ""
    """What to say about the unknown one, or else about those that are pending."""
    skip_is_undone: bool = False
    """True if the job was Skipped for another, which runs again or has succeeded since."""


class MissingSpec(NamedTuple):
    """What is known about why Git has no usable spec for a job."""

    is_named: bool = False
    """True if a file declares a job of this id or name, and a mistake keeps that from being used."""
    is_listed: bool = False
    """True if it is declared under this very id, so that the plan lists it even without a record."""
    frozen_because: str = ""
    """Why nothing may be done about the job. Empty if it was removed on purpose."""
    suspects: tuple[str, ...] = ()
    """The unreadable files that it may have moved into."""
    damage: Diagnostic | None = None
    """The error for its file, if that looks as if it lost the job by accident."""


class Adoption(NamedTuple):
    """What is to become of the live object that a job takes over."""

    verdict: Literal["adopt", "release", "await", "refuse"]
    """It is adopted as it is, or waits in line as it is suspended, or is being deleted, or has an obstacle."""
    found: Adoptable
    queue: str
    """The first of the job's queues that is in the object's cluster."""
    is_followed: bool = False
    """True if the object is among the snapshot's workloads already, so that its pods do not count as another's."""


class DeadEnd(NamedTuple):
    """A pod that its job cannot do without, and that only lost nodes may take, although others could hold it."""

    pod: str
    since: Instant
    """Since when it has found no node."""
    is_final: bool
    """Those nodes are deleted or out of service. Otherwise they are cordoned or not ready, and may come back."""


class JobState(NamedTuple):
    """All that is known of one job. `planning/jobs.py` gathers it.

    A decision is reused while the job's spec, record and workload are the same. So when you add a field that can
    change apart from those, see that such a job is among `ids_with_news` there.
    """

    id: str
    observed: Observation
    spec: Job | None = None
    """Its spec, if Git declares it without errors."""
    missing: MissingSpec = MissingSpec()
    origin: Origin = Origin()
    """The last commit that changed its file."""
    default_user: str = ""
    """Its user if neither its spec nor its record has one."""
    dependencies: DependencyStatus = DependencyStatus()
    dependency_change: str = ""
    """The start of a warning, if its dependencies have changed since it started or was skipped."""
    matrix: MatrixRuns | None = None
    """For a trial, the runs that the other trials of its matrix have had."""
    predecessor: Record | None = None
    """For a new job, the record of the same job under another id, which it would repeat."""
    submissions: tuple[Submission, ...] = ()
    """The suspended workloads of its name that were submitted outside Git, oldest first."""
    refusal: Refusal | None = None
    """The API server's latest no to its objects."""
    taken: tuple[str, ...] = ()
    """The names that its workload would have, and that other owners' workloads have already."""
    adoption: Adoption | None = None
    """The live object that it takes over, until that is stamped."""
    unsearched: str | None = None
    """One of its queues, if the object that its manifest stands for has not been looked up in that queue's cluster."""
    has_victims: bool = False
    """True if jobs that it preempted are still terminating."""
    nomination: Nomination | None = None
    """Where the marks of those jobs say that it is to start."""
    dead_end: DeadEnd | None = None
    unrecorded: SentStart | None = None
    """An attempt that was sent to a cluster which does not answer, and that its record does not have."""
    sent_to: str = ""
    """The key of that cluster, if it is known."""
    is_old_time: bool = False
    """True if so many later times of its schedule have workloads that its own is not kept once it has ended."""
    extension_refused: str = ""
    """Why it may not have the longer time limit that it asks for, in words that follow "the new one"."""

    def user(self, record: Record | None) -> str:
        """Whose job it is: by its spec, else by this record of it, else by default."""
        if self.spec and self.spec.user:
            return self.spec.user
        # A job from Git that takes the name of one from outside Git is another job.
        is_anothers = record and record.submitted and self.spec and not self.submissions and not self.spec.handover
        return (user_of(record) if record and not is_anothers else "") or self.default_user


class JobDecision(NamedTuple):
    """What is to happen to one job. Each rule takes the decision so far, and returns it with its own part added."""

    job: JobState
    record: Record | None
    """The record as it is to be stored. None if the job is to have none."""
    row: JobPlan | None = None
    """What the plan shows. A pending job gets its row from the scheduler's answer."""
    steps: tuple[Step, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    wake_at: Instant | None = None
    """The next time at which the clock alone changes this decision."""
    mark: Mark | None = None
    """How its attempt ends, once that is decided."""
    allocations: tuple[Allocation, ...] = ()
    """What it holds. There are two if it has both an open attempt and an unrecorded one in unreachable clusters."""
    pending: PendingJob | None = None
    """What it asks the scheduler for now."""
    upcoming: Upcoming | None = None
    """What it will ask for, once its dependencies have ended or its backoff is over. Only the forecast reads this."""
    if_requeued: PendingJob | None = None
    """What a running job would ask for after its attempt. Only the forecast reads this."""
    submission: Submission | None = None
    """The workload that a start would release, if the job was submitted outside Git."""
    wait: Wait | None = None
    """The scheduler's answer, if that is to wait."""
    reusable: bool = False
    """True if the decision has no step, diagnostic or change of the record, and rests on no other job.

    A later pass may then take it over, for the same spec, record and workload, and until `wake_at`.
    """

    def with_record(self, record: Record | None) -> "JobDecision":
        return self._replace(record=record, reusable=False)

    def with_step(self, step: Step) -> "JobDecision":
        return self._replace(steps=(*self.steps, step), reusable=False)

    def with_diagnostic(self, diagnostic: Diagnostic) -> "JobDecision":
        return self._replace(diagnostics=(*self.diagnostics, diagnostic), reusable=False)

    def with_error(self, message: str, line: int | None = None) -> "JobDecision":
        """With an error at the job's spec. The trials of a matrix go by its id, so that equal errors are one."""
        spec = self.job.spec
        assert spec is not None
        return self.with_diagnostic(error(spec.file, line or spec.line, f"{spec.parent or spec.id}: {message}"))

    def with_errors(self, messages: Iterable[str]) -> "JobDecision":
        return reduce(JobDecision.with_error, messages, self)

    def with_warning(self, message: str, line: int | None = None) -> "JobDecision":
        spec = self.job.spec
        assert spec is not None
        return self.with_diagnostic(warning(spec.file, line or spec.line, f"{spec.parent or spec.id}: {message}"))

    def waking_at(self, time: Instant) -> "JobDecision":
        """With a future time at which the job has to be decided on again."""
        return self._replace(wake_at=min(time, self.wake_at or time))

    def showing(
        self, record: Record, action: Action = Action.NONE, reason: str = "", message: str = ""
    ) -> "JobDecision":
        """With a row for the record. The row has the record's own reason, unless an action or a message is given."""
        row = row_of(record)
        if action is not Action.NONE or message:
            row = row._replace(action=action, reason=reason, message=message)
        if action is Action.UPDATE:
            row = row._replace(user=self.job.user(record))
        return self._replace(row=row)

    def showing_wait(
        self, queue: str, wait: tuple[str, str, str], requests: Resources, flavor: str = ""
    ) -> "JobDecision":
        """With the row of a job that waits. `wait` is a `Wait`, or the same three values with a recorded reason."""
        reason, message, behind = wait
        user = self.job.user(self.record)
        row = JobPlan(
            self.job.id, queue, Phase.QUEUED, Action.WAIT, reason, message, requests, behind, flavor=flavor, user=user
        )
        return self._replace(row=row)
