"""A plan in the making: the inputs of one pass, and all that has been decided so far."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from reconciler.model.clusters import by_key
from reconciler.model.diagnostics import Diagnostic, error, warning
from reconciler.model.ids import name_of
from reconciler.model.jobs import Dependency, Job
from reconciler.model.phases import Action, Phase
from reconciler.model.plan import JobPlan, Step, row_of
from reconciler.model.quantities import Resources
from reconciler.model.queues import Queue
from reconciler.model.records import Record, Records
from reconciler.model.snapshot import SentStart, Snapshot, Workload
from reconciler.model.specs import Specs
from reconciler.model.stamps import Stamp
from reconciler.planning.charges import Costs
from reconciler.planning.memo import Memo
from reconciler.planning.renames import all_renames, new_renames
from reconciler.scheduling.quota import QuotaTree
from reconciler.scheduling.types import Allocation, PendingJob, Upcoming


class Standing(NamedTuple):
    """How a job stands with its dependencies."""

    pending: frozenset[str] = frozenset()
    doomed_by: Record | None = None
    unknown: Dependency | None = None


class Draft:
    def __init__(self, specs: Specs, snapshot: Snapshot, records: Records, now: int, memo: Memo | None = None) -> None:
        self.specs, self.snapshot, self.records, self.now = specs, snapshot, records, now
        self.queues = {name: record.spec for name, record in records.queues.items()} | dict(specs.queues)
        """The declared queues, and the removed ones that are still in force."""
        self.new_renames = new_renames(specs, records)
        self.renames = all_renames(specs, records, self.new_renames)
        for name, queue in self.queues.items():
            if queue.parent in self.renames:
                self.queues[name] = replace(queue, parent=self.renames[queue.parent])
        self.tree = QuotaTree(self.queues)
        self.parents = {queue.parent for queue in specs.queues.values() if queue.parent}
        self.clusters = by_key(specs.shared.clusters)
        self.memo = memo or Memo()
        of_specs = specs.stale, self.queues, specs.queues.keys(), self.renames, self.clusters
        of_cluster = snapshot.default_requests, snapshot.runtime_classes, snapshot.unserved, snapshot.outages
        of_unseen = snapshot.identities, snapshot.unrecorded_starts, snapshot.unaccounted_clusters
        self.costs = self.memo.costs((of_specs, of_cluster, of_unseen), Costs(snapshot, self.clusters))
        self.rows: dict[str, JobPlan] = {}
        self.steps: list[Step] = []
        self.diagnostics: set[Diagnostic] = set(specs.diagnostics)
        self.said = 0
        """How often a job got an error or a warning. The trials of a matrix share theirs."""
        self.changed: dict[str, Record | None] = {}
        self.stamps: dict[str, Stamp] = {}
        """Those that this pass updates."""
        self.submitted: dict[str, Job] = {}
        """The waiting jobs from outside Git."""
        self.stopping: set[str] = set()
        self.evictors: set[str] = set()
        """The jobs whose victims are still leaving."""
        self.standings: dict[tuple[str, tuple[Dependency, ...]], Standing] = {}
        """By namespace and `after`, which the trials of a matrix share."""
        self.unrecorded: dict[str, SentStart] = {}
        """The jobs that were sent to a cluster that does not answer, and have no record of that attempt."""
        self.next_runs: dict[str, int] = {}
        self.run_objections: dict[str, str | None] = {}
        """By matrix: the `run` that would repeat every trial, and why its present one is an error."""
        self.running: list[Allocation] = []
        self.waiting: list[PendingJob] = []
        self.upcoming: list[Upcoming] = []
        self.requeues: dict[str, PendingJob] = {}
        """Running jobs, as they would wait after an eviction."""
        self.wake_at: int | None = None

    def record(self, job_id: str) -> Record | None:
        return self.changed[job_id] if job_id in self.changed else self.records.find(job_id)

    def job(self, job_id: str) -> Job:
        return self.submitted.get(job_id) or self.specs.jobs[job_id]

    def stamp(self, workload: Workload) -> Stamp:
        return self.stamps.get(workload.stamp.id, workload.stamp)

    def queue_of(self, workload: Workload) -> Queue:
        name = self.stamp(workload).queue
        return self.queues.get(name) or Queue(name, workload.ref.namespace)

    def charged_queue(self, job_id: str, queue: str) -> str:
        """For a job that runs in `queue`. If that is no longer declared, its new name or one that the job now lists."""
        if queue in self.specs.queues and queue not in self.renames:
            return queue
        present, job = self.renames.get(queue, queue), self.specs.jobs.get(job_id)
        names = [self.renames.get(each.queue, each.queue) for each in job.renderings] if job else [present]
        return present if present in names else next((n for n in names if n not in self.records.queues), names[0])

    def is_frozen(self, job_id: str) -> bool:
        return job_id in self.specs.frozen or name_of(job_id) in self.specs.frozen

    def mistake(self, file: str) -> str:
        """Why a job of that file is frozen."""
        return (
            f"{file} has a mistake"
            if file in self._faulty
            else f"a queue, Size or Volume that {file} names has a mistake"
        )

    @cached_property
    def _faulty(self) -> set[str]:
        return {*self.specs.bad_files, *(each.file for each in self.specs.diagnostics)}

    def write(self, job_id: str, record: Record | None) -> None:
        known = self.records.find(job_id)
        if record is known or record == known:
            self.changed.pop(job_id, None)
        else:
            self.changed[job_id] = record

    def show(self, record: Record, action: Action = Action.NONE, reason: str = "", message: str = "") -> None:
        """Give a job its row, with the record's own reason unless the action has one."""
        row, is_own = row_of(record), action is Action.NONE and not message
        self.rows[record.id] = row if is_own else row._replace(action=action, reason=reason, message=message)

    def show_waiting(
        self, job_id: str, queue: str, reason: str, message: str, requests: Resources, behind: str = ""
    ) -> None:
        self.rows[job_id] = JobPlan(job_id, queue, Phase.QUEUED, Action.WAIT, reason, message, requests, behind)

    def error(self, job: Job, message: str, line: int | None = None) -> None:
        self.said += 1
        self.diagnostics.add(error(job.file, line or job.line, f"{job.parent or job.id}: {message}"))

    def warn(self, job: Job, message: str) -> None:
        self.said += 1
        self.diagnostics.add(warning(job.file, job.line, f"{job.parent or job.id}: {message}"))

    def is_due(self, time: int) -> bool:
        """Whether a time has come. If not, the plan asks to be made again then."""
        if time > self.now:
            self.wake_at = min(time, self.wake_at or time)
        return time <= self.now
