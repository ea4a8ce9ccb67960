"""`explain`: why a job stands where it does, from Git alone."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

from reconciler.analysis.forecast import forecast, in_the_way
from reconciler.commands.offline import Offline, decide_offline
from reconciler.commands.status import finished_records
from reconciler.compiler.dependencies import matrices_of
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.ids import name_of
from reconciler.model.phases import Action, Phase, Reason
from reconciler.model.plan import JobPlan, row_of
from reconciler.model.quantities import Resources
from reconciler.model.records import Record
from reconciler.planning.decide import Decision
from reconciler.reports.status.explanations import Blocker, Explained, Explanation, Guarantee
from reconciler.scheduling.quota import QuotaUsage
from reconciler.scheduling.types import Allocation, PendingJob
from reconciler.service.specs.source import Source
from reconciler.service.wiring import open_records, wall_clock
from reconciler.specs.problems import closest

MAX_BLOCKERS = 50


def read_explanation(
    repo: str, ref: str | None, wanted: str, *, simulated: bool
) -> tuple[Explanation, Unreachable | None]:
    """The explanation of a job or a matrix, and the Git outage if it rests on an earlier fetch."""
    with closing(Source(repo, ref, commits_only=True)) as source:
        now = wall_clock()
        store, simulated = open_records(source, simulated=simulated)
        offline = decide_offline(source, store, now)
        return explain(offline, wanted, lambda: finished_records(store), simulated=simulated), source.outage


def explain(
    offline: Offline, wanted: str, finished: Callable[[], Iterable[Record]], *, simulated: bool = False
) -> Explanation:
    """`finished` reads all of history, so it is called only for a name that is found nowhere else."""
    decision = offline.decision
    draft, plan = decision.draft, forecast(decision)
    name, ids = _resolve(decision, wanted, finished)
    queues, obstacles = {row.queue.name: row for row in plan.queues}, _Obstacles(decision)
    guarantees = _Guarantees(decision)
    jobs, files = [], set()
    for job_id in ids:
        record = draft.records.find(job_id)
        # A plan leaves out a finished job that is no longer declared.
        if not (row := plan.jobs.get(job_id) or (record and row_of(record))):
            continue
        chain = [queues[queue.name] for queue in draft.tree.chain(row.queue)]
        blockers = obstacles.of(row) if row.action is Action.WAIT else []
        estimate, ends = plan.estimates.get(job_id), obstacles.end_of(job_id)
        guarantee = guarantees.of(row)
        jobs.append(Explained(row, record, estimate, chain, blockers[:MAX_BLOCKERS], len(blockers), ends, guarantee))
        job = draft.specs.jobs.get(job_id)
        files.add(job.file if job else draft.specs.frozen.get(job_id) or (record.file if record else ""))
    diagnostics = [each for each in plan.diagnostics if each.file in files]
    return Explanation(name, plan.revision, jobs, diagnostics, offline.age, simulated)


def _resolve(decision: Decision, wanted: str, finished: Callable[[], Iterable[Record]]) -> tuple[str, list[str]]:
    """The id of the job or matrix that is meant, and the ids of its jobs."""
    specs, records, name = decision.draft.specs, decision.draft.records, wanted.rpartition("/")[2]
    known: dict[str, Sequence[str]] = {
        job_id: [job_id] for job_id in (*decision.plan.jobs, *records.finished.named(name))
    }
    known |= {**matrices_of(records.live.values()), **specs.matrices}
    if not _meant(known, wanted):
        if file := specs.frozen.get(name):
            problems = "; ".join(str(each) for each in specs.diagnostics if each.file == file)
            raise UsageError(f"{wanted} is declared in {file}, which has to be mended first: {problems}")
        history = list(finished())
        known = {**{record.id: [record.id] for record in history}, **matrices_of(history), **known}
    match _meant(known, wanted):
        case [one]:
            return one, sorted(known[one])
        case []:
            by_spelling = {key if "/" in wanted else name_of(key): key for key in known}
            close = closest(wanted, by_spelling)
            hint = f"Did you mean {by_spelling[close]}?" if close else "`reconciler status` lists the jobs."
            raise UsageError(f"No job {wanted} is committed or recorded. {hint}")
        case several:
            raise UsageError(f"Several jobs are named {wanted}. Give one of: {', '.join(several)}.")


def _meant(known: Iterable[str], wanted: str) -> list[str]:
    return sorted(key for key in known if wanted in (key, name_of(key)))


class _Guarantees:
    """Judges each job against the other jobs that run. Those that are stopping do not count."""

    def __init__(self, decision: Decision) -> None:
        self._running = {job.id: job for job in decision.state.allocations if not job.terminating}
        self._use = QuotaUsage(decision.state.tree)
        for job in self._running.values():
            self._use.add(job.queue, job.requests)

    def of(self, row: JobPlan) -> Guarantee | None:
        if running := self._running.get(row.id):
            others = self._use.copy()
            others.add(running.queue, running.requests, -1)
            return _guarantee(others, running.queue, running.requests)
        if row.phase is Phase.QUEUED and row.requests:
            return _guarantee(self._use, row.queue, row.requests)
        return None


def _guarantee(others: QuotaUsage, queue: str, requests: Resources) -> Guarantee:
    if guarantor := others.guaranteed(queue, requests):
        return Guarantee(guarantor.name)
    return Guarantee(None, others.why_not_guaranteed(queue, requests))


class _Obstacles:
    def __init__(self, decision: Decision) -> None:
        self._decision = decision
        self._running = {job.id: job for job in decision.state.allocations}
        self._waiting = {job.id: job for job in decision.state.pending}
        self._after = {each.job.id: each.after for each in decision.draft.upcoming}
        self._holders: dict[object, list[Allocation]] = {}

    def of(self, row: JobPlan) -> list[Blocker]:
        """The job that it waits behind, those that it runs after, and then those that hold what it needs."""
        ids = [row.other, *sorted(self._after.get(row.id, ()))]
        if (job := self._waiting.get(row.id)) and row.reason != Reason.UNSCHEDULABLE:
            ids += (other.id for other in self._holders_for(job, row.reason))
        return [blocker for job_id in dict.fromkeys(ids) if (blocker := self._blocker(job_id))]

    def end_of(self, job_id: str) -> int | None:
        running = self._running.get(job_id)
        return running.end if running and not running.terminating else None

    def _holders_for(self, job: PendingJob, reason: str) -> list[Allocation]:
        if (key := (job.options, job.preemptible, job.parent, reason)) not in self._holders:
            running = list(self._running.values())
            siblings = [other for other in running if other.parent == job.parent]
            capped = job.max_parallel is not None and len(siblings) >= job.max_parallel
            if reason == Reason.BUDGET_EXCEEDED:
                self._holders[key] = self._spenders(job)
            else:
                self._holders[key] = siblings if capped else in_the_way(self._decision, job, running)
        return self._holders[key]

    def _spenders(self, job: PendingJob) -> list[Allocation]:
        """Those that have reserved some of a budget that the job draws on."""
        chain = self._decision.state.tree.chain
        budgeted = {queue.name for option in job.options for queue in chain(option.queue) if queue.budget}
        return [each for each in self._running.values() if any(queue.name in budgeted for queue in chain(each.queue))]

    def _blocker(self, job_id: str) -> Blocker | None:
        if running := self._running.get(job_id):
            return Blocker(job_id, running.queue, running.requests, True, running.end)
        row = self._decision.plan.jobs.get(job_id)
        return Blocker(job_id, row.queue, row.requests, False) if row else None
