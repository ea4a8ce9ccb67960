"""`explain`: why a job stands where it does, from Git alone."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cache
from math import inf

from reconciler.analysis.blockers import Blockers
from reconciler.analysis.forecast import forecast
from reconciler.analysis.remedies.subject import can_be_helped
from reconciler.commands.shared.absence import absence_of, without_starts
from reconciler.commands.shared.job_ids import resolve
from reconciler.commands.shared.offline import Offline, decide_offline, finished_records
from reconciler.commands.shared.remedies import remedies_for
from reconciler.commands.shared.result_order import ResultOrder
from reconciler.commands.shared.schedule_ids import jobs_at
from reconciler.commands.shared.trial_values import values_of
from reconciler.model.absence import Absence, why_no_start
from reconciler.model.clusters import cluster_key
from reconciler.model.errors import Unreachable
from reconciler.model.features import LOGS_NOT_KEPT
from reconciler.model.node_health import quarantines
from reconciler.model.phases import Action, Phase
from reconciler.model.plan import JobPlan, Plan, SchedulePlan, row_of
from reconciler.model.queues import Queue
from reconciler.model.records import Record
from reconciler.model.schedules import parse_time_name, time_name
from reconciler.planning.decide import Decision
from reconciler.planning.lifecycle.attempts.requeue import gave_way
from reconciler.planning.lifecycle.attempts.runs import attempts_of_run
from reconciler.planning.managed.disruption_budgets import job_blocks_drains
from reconciler.planning.nodes.domains import domains_in_use
from reconciler.reports.status.explanations import Blocker, Explained, Explanation, Guarantee
from reconciler.reports.status.kept_logs import LogKeeping
from reconciler.scheduling.cycle_state import CycleState
from reconciler.scheduling.quota import Charged, QuotaUsage
from reconciler.scheduling.types import Allocation
from reconciler.service.specs.source import Source
from reconciler.service.wiring import open_records, wall_clock

_UNPROTECTED = "this attempt is opportunistic, so neither a min nor minRuntime protects it from eviction"
MAX_BLOCKERS = 50


def read_explanation(
    repo: str, ref: str | None, wanted: str, *, simulated: bool, order: ResultOrder | None = None
) -> tuple[Explanation, Unreachable | None]:
    """The explanation of a job or a matrix, and the Git outage if it rests on an earlier fetch."""
    with open_records(repo, ref, simulated=simulated) as (source, store, simulated):
        offline = decide_offline(source, store, wall_clock())
        absence = absence_of(source, store, simulated=simulated)
        explanation = explain(offline, wanted, lambda: finished_records(store), simulated=simulated, absence=absence)
        explanation = with_remedies(explanation, offline.decision, source)
        specs, jobs = offline.decision.context.specs, explanation.jobs
        values = values_of(filter(None, (specs.jobs.get(job.row.id) or job.record for job in jobs)), source.tree())
    if order:
        jobs = order.applied_to(jobs, lambda job: job.record.result if job.record else {})
    return replace(explanation, jobs=jobs, values=values, is_sorted=bool(order)), source.outage


def explain(
    offline: Offline,
    wanted: str,
    finished: Callable[[], Iterable[Record]],
    *,
    simulated: bool = False,
    absence: Absence | None = None,
) -> Explanation:
    """`finished` reads all of history, so it is called only for a name that is found nowhere else."""
    decision = offline.decision
    context, plan = decision.context, forecast(decision)
    schedules = {row.id: row for row in plan.schedules}
    name, ids = resolve(wanted, (*decision.plan.jobs, *schedules), context.specs, context.records, finished)
    if name not in schedules and not any(key in plan.jobs or context.records.find(key) for key in ids):
        # It is a time that has no job, so its schedule is all that there is to tell of.
        name, _ = parse_time_name(name) or (name, 0)
        ids = [name]
    schedule = schedules.get(name)
    if schedule:
        ids = _latest_jobs(schedule, decision)
    explainer = Explainer(decision, plan, without_starts(plan, absence), simulated=simulated)
    jobs = list(filter(None, map(explainer.job, ids)))
    files = {explainer.file_of(job) for job in jobs} | ({schedule.file} if schedule else set())
    diagnostics = [each for each in plan.diagnostics if each.file in files]
    clusters = {link.queue.cluster for job in jobs for link in job.chain[:1]}
    nodes = quarantines((plan.changes.summary or context.records.summary).nodes)
    nodes = {node: each for node, each in nodes.items() if cluster_key(node) in clusters}
    return Explanation(
        name,
        plan.revision,
        jobs,
        diagnostics,
        offline.age,
        simulated,
        nodes,
        schedule=schedule,
        now=context.now,
        absence=absence,
    )


class Explainer:
    """Explains any number of jobs by one decision.

    `plan` is that decision's forecast, and `shown` is the same without the starts that nothing would make.
    """

    def __init__(self, decision: Decision, plan: Plan, shown: Plan, *, simulated: bool = False) -> None:
        self._decision, self._plan, self._shown, self._simulated = decision, plan, shown, simulated
        self._queues = {row.queue.name: row for row in plan.queues}
        self._allocations = {each.id: each for each in decision.scheduler.allocations}
        self._in_the_way, self._guarantees = Blockers(decision), _Guarantees(decision)
        self._nodes = {node.name: node for node in decision.context.snapshot.nodes}
        self._found: dict[Hashable, list[Blocker]] = {}

    def job(self, job_id: str) -> Explained | None:
        """All that is said of a job. None if it has neither a row in the plan nor a record."""
        decision, context = self._decision, self._decision.context
        record = context.records.find(job_id)
        # A plan leaves out a finished job that is no longer declared.
        row = self._plan.jobs.get(job_id) or (record and row_of(record))
        if not row:
            return None
        if row.phase is not Phase.QUEUED and job_id in decision.jobs:
            row = row._replace(domains=domains_in_use(decision.jobs[job_id], context.policy, self._nodes))
        chain = [self._queues[queue.name] for queue in context.policy.tree.chain(row.queue)]
        blockers, own = self._blockers(row), self._allocations.get(job_id)
        if row.action is Action.START:
            row = self._shown.jobs[job_id]
        return Explained(
            row=row,
            record=record,
            estimate=self._shown.estimates.get(job_id),
            chain=chain,
            blockers=blockers[:MAX_BLOCKERS],
            blocker_count=len(blockers),
            end=own.end if own and not own.terminating else None,
            guarantee=self._guarantees.of(row),
            flavors=_flavors(decision, job_id),
            logs=_log_keeping(decision, chain[0].queue) if chain and not self._simulated else None,
            blocks_drains=job_blocks_drains(job_id, context),
            gave_way=_waits_for_safe(decision, job_id),
        )

    def file_of(self, job: Explained) -> str:
        """The file that declares a job, or that last did."""
        specs = self._decision.context.specs
        if spec := specs.jobs.get(job.row.id):
            return spec.file
        return specs.frozen.get(job.row.id) or (job.record.file if job.record else "")

    def _blockers(self, row: JobPlan) -> list[Blocker]:
        if row.action is not Action.WAIT:
            return []
        alike = self._in_the_way.likeness(row)
        if alike not in self._found:
            ids = self._in_the_way.of(row)
            others = (_blocker(self._allocations.get(other), self._plan.jobs.get(other)) for other in ids)
            self._found[alike] = list(filter(None, others))
        return self._found[alike]


def with_remedies(explanation: Explanation, decision: Decision, source: Source) -> Explanation:
    """The explanation with the remedies for its job or, of several that wait, for the one that is next to start."""
    waiting = [job for job in explanation.jobs if can_be_helped(decision, job.row.id)]
    if not waiting or why_no_start(explanation.absence):
        return explanation
    first = min(waiting, key=lambda job: job.estimate.position if job.estimate else inf)
    expected = first.estimate.start if first.estimate else None
    return replace(explanation, remedies=remedies_for(decision, first.row.id, expected, source))


def _latest_jobs(row: SchedulePlan, decision: Decision) -> list[str]:
    """The ids of the jobs of a schedule's open times, of its latest time, and of the record of those skipped since."""
    specs, records = decision.context.specs, decision.context.records
    ids = {job.id for job in specs.jobs.values() if row.id in (job.time_of, job.parent, job.id)}
    if row.record.last:
        ids.update(jobs_at(row.id, row.record.last, specs, records))
    if row.record.skipped:
        ids.add(time_name(row.id, row.record.skipped))
    return sorted(ids)


def _flavors(decision: Decision, job_id: str) -> list[str]:
    """The flavors in which a waiting job could start."""
    decided = decision.jobs.get(job_id)
    options = decided.pending.options if decided and decided.pending else ()
    return list(dict.fromkeys(option.flavor for option in options if option.flavor))


def _log_keeping(decision: Decision, queue: Queue) -> LogKeeping:
    disabled = decision.context.snapshot.disabled
    is_refused = any((each.effect, each.cluster) == (LOGS_NOT_KEPT, queue.cluster) for each in disabled)
    return LogKeeping(queue.keep_logs, is_refused, decision.context.now)


def _waits_for_safe(decision: Decision, job_id: str) -> bool:
    """Whether a waiting job is barred from opportunistic starts because its run has been evicted from one."""
    job = decision.jobs.get(job_id)
    return bool(job and job.record and job.pending and job.pending.safe_only and gave_way(attempts_of_run(job.record)))


def _blocker(allocation: Allocation | None, row: JobPlan | None) -> Blocker | None:
    """A job that is in the way, as it runs or else as it waits."""
    if allocation:
        return Blocker(allocation.id, allocation.queue, allocation.requests, True, allocation.end)
    return Blocker(row.id, row.queue, row.requests, False) if row else None


class _Guarantees:
    """Judges each job against the other jobs that run. Those that are stopping do not count."""

    def __init__(self, decision: Decision) -> None:
        state = CycleState(decision.scheduler, decision.context.now)
        self._running = {job.id: job for job, _, _ in state.calendar.bookings.values() if not job.terminating}
        self._use, self._jobs = state.quota.usage_after_preemption, decision.jobs
        self._with_room = cache(lambda option: state.timetable.with_room(option, state.free))

    def of(self, row: JobPlan) -> Guarantee | None:
        if running := self._running.get(row.id):
            if running.opportunistic or running.uses_no_min:
                return Guarantee(None, _UNPROTECTED)
            if running.reservation:
                return Guarantee(None, reservation=running.reservation)
            others = self._use.copy()
            others.add(running, -1)
            return _guarantee(others, running)
        if row.opportunistic:
            return Guarantee(None, _UNPROTECTED)
        if row.phase is Phase.QUEUED and row.requests:
            pending = self._jobs[row.id].pending if row.id in self._jobs else None
            options = (option for option in pending.options if option.queue == row.queue) if pending else ()
            if windows := next(filter(None, map(self._with_room, options)), None):
                return Guarantee(None, reservation=windows[0].name)
            return _guarantee(self._use, row)
        return None


def _guarantee(others: QuotaUsage, job: Charged) -> Guarantee:
    if guarantor := others.guaranteed(job):
        return Guarantee(guarantor.name)
    return Guarantee(None, others.why_not_guaranteed(job))
