"""When waiting jobs will start: the scheduler run forward, with every job taking its whole time limit.

It assumes that nothing new arrives, that dependencies succeed, that pods take the whole grace period that they state,
and that an attempt's outcome is pushed at once. Where run times have been learnt, it is run a second time with those,
which gives the likely starts.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from reconciler.analysis.blockers import in_the_way
from reconciler.analysis.delays import delay_warnings
from reconciler.analysis.likely import LikelyEnds, traits_of
from reconciler.analysis.set_aside import foreseen
from reconciler.analysis.timeline import Run, Timeline
from reconciler.model.diagnostics import first_few
from reconciler.model.phases import Action, Reason
from reconciler.model.plan import Estimate, Plan
from reconciler.model.reservations import FOREVER
from reconciler.model.run_times import FEWEST, Predictor, Traits
from reconciler.planning.decide import Decision
from reconciler.planning.dependencies import named
from reconciler.planning.lifecycle.attempts.runs import attempts_of_run
from reconciler.planning.lifecycle.types import JobDecision
from reconciler.scheduling.gates.per_user import UserLimits
from reconciler.scheduling.gates.resource_quota import ResourceQuotas
from reconciler.scheduling.quota import QuotaTree
from reconciler.scheduling.reservations.waits import WindowWaits
from reconciler.scheduling.types import Allocation, Awaited, Option, PendingJob

MAX_STARTS = 500
MAX_WORK = 500_000
"""How many jobs may be considered, summed over all passes. It bounds the time that a large backlog takes."""
MAX_LIKELY_WORK = MAX_WORK // 5
"""The same for the likely starts, which then add little to the time of a large plan."""
MAX_PREEMPTIONS = 100
"""How many jobs may evict others at one instant. Each costs more to foresee than the one before."""
_NAMED = 5


def forecast(decision: Decision) -> Plan:
    """The plan, with a position, an expected start and a likely one for each job that waits or is being preempted."""
    played, warnings = foreseen(_played, decision)
    estimates, attempts = (played[0], played[1].attempts()) if played else ({}, {})
    if estimates and not warnings:
        warnings = list(delay_warnings(decision, estimates, lambda other: foreseen(_estimates, other)[0] or {}))
    if estimates:
        expected = {job_id: each.start for job_id, each in estimates.items() if each.start is not None}
        likely = likely_starts(decision, set(estimates), expected, MAX_LIKELY_WORK)
        estimates |= {job_id: estimates[job_id]._replace(likely=start) for job_id, start in likely.items()}
    plan = replace(decision.plan, estimates=estimates, attempts=attempts) if estimates else decision.plan
    return replace(plan, diagnostics=sorted({*plan.diagnostics, *warnings})) if warnings else plan


def _estimates(decision: Decision) -> dict[str, Estimate]:
    played = _played(decision)
    return played[0] if played else {}


def _played(decision: Decision) -> tuple[dict[str, Estimate], Timeline] | None:
    """The estimates, and the timeline that was played for them. None if no job waits."""
    plan = decision.plan
    waiting = {row.id for row in plan.jobs.values() if row.action in (Action.WAIT, Action.EVICT)}
    if not waiting:
        return None
    timeline = timeline_of(decision)
    starts, complete = play(timeline, waiting, MAX_WORK)
    rank = {job_id: index for index, job_id in enumerate(starts)}
    queued = list(filter(None, (_as_pending(decision.jobs[job_id]) for job_id in waiting)))
    queued.sort(key=lambda job: (rank.get(job.id, len(rank)), -job.priority, job.first_seen, job.id))
    unknown = _Unknown(decision, timeline, starts, complete)
    positions: Counter[str] = Counter()
    estimates = {}
    for job in queued:
        queue, upcoming = plan.jobs[job.id].queue, decision.jobs[job.id].upcoming
        positions[queue] += 1
        why = "" if job.id in starts else unknown.why(job, upcoming.after if upcoming else ())
        estimates[job.id] = Estimate(positions[queue], starts.get(job.id), why)
    return estimates, timeline


def next_starts(decision: Decision, wanted: set[str], max_work: int) -> dict[str, int]:
    """The times alone, for a caller that cannot afford a position and a reason for every job of a backlog."""
    starts, _ = foreseen(lambda usable: play(timeline_of(usable), wanted, max_work)[0], decision)
    return starts or {}


def likely_starts(decision: Decision, wanted: set[str], expected: Mapping[str, int], max_work: int) -> dict[str, int]:
    """The starts by learnt run times, of those wanted jobs of which they say more than the `expected` starts do."""
    known = decision.context.records.run_times()
    if len(known.attempts) < FEWEST:
        return {}
    predictor = Predictor(known)

    def traits(job: Allocation) -> Traits | None:
        record = decision.jobs[job.id].record if job.id in decision.jobs else None
        return None if record and record.session else traits_of(job, job.id, job.user)

    def look_ahead(usable: Decision) -> dict[str, int]:
        ends = LikelyEnds(predictor, usable.context.now, traits)
        return ends.informed(play(timeline_of(usable, ends), wanted, max_work)[0], expected)

    return foreseen(look_ahead, decision)[0] or {}


def _as_pending(job: JobDecision) -> PendingJob | None:
    """What a job asks for now, or will ask for. None if nothing that can be foreseen would let it start."""
    return job.pending or (job.upcoming.job if job.upcoming else job.if_requeued)


def timeline_of(decision: Decision, ends: Callable[[Allocation], int | None] = lambda job: job.end) -> Timeline:
    """The future of a decision, yet to be played. By default each job takes its whole time limit."""

    def run_of(job_id: str) -> Run:
        job = decision.jobs[job_id]
        attempts = attempts_of_run(job.record) if job.record else ()
        spec = job.job.spec
        if spec is None:
            return Run(attempts, mark=job.mark, if_requeued=job.if_requeued)
        awaits_release = spec.state in ("held", "paused")
        is_session = job.submission is not None and job.submission.session
        return Run(attempts, spec.retries, job.mark, job.if_requeued, spec.total_time, awaits_release, is_session)

    upcoming = (job.upcoming for job in decision.jobs.values() if job.upcoming)
    state = decision.scheduler
    if state.tree.unexplained:
        # A ResourceQuota's status catches up within moments.
        quotas = (replace(each, unexplained={}) for each in decision.context.snapshot.resource_quotas)
        state = replace(state, tree=QuotaTree(state.tree.queues, quotas))
    return Timeline(state, decision.context.now, upcoming, ends, run_of, MAX_PREEMPTIONS)


def play(timeline: Timeline, wanted: set[str], max_work: int) -> tuple[dict[str, int], bool]:
    """The first start of each wanted job, in the order of starting, and whether the future was played to its end."""
    starts: dict[str, int] = {}
    if len(timeline.pending) > max_work:
        return starts, False
    work = 0
    for started in timeline:
        for job in started:
            if job.id in wanted:
                starts.setdefault(job.id, job.start)
        work += 1 + len(timeline.pending) + len(timeline.running)
        if len(starts) == len(wanted):
            break
        if len(starts) >= MAX_STARTS or work >= max_work or (timeline.is_cut and not timeline.pending):
            return starts, False
    return starts, len(starts) == len(wanted) or not timeline.is_cut


class _Unknown:
    """Says why the timeline, which has been played, gave a job no start."""

    def __init__(self, decision: Decision, timeline: Timeline, started: Collection[str], complete: bool) -> None:
        self._decision, self._started, self._complete = decision, started, complete
        self._endless = list(timeline.running.values())
        self._resource_quotas = ResourceQuotas(decision.scheduler.tree, (), {}, decision.context.now)
        self._user_limits = UserLimits(decision.scheduler.tree, self._endless, {}, decision.context.now)
        endless = [window for window in decision.scheduler.windows if window.end == FOREVER]
        self._window_waits = WindowWaits(
            endless, decision.scheduler.capacity.node_index, decision.scheduler.tree, timeline.now
        )
        self._known: dict[tuple[Option, ...], str] = {}
        self._unstarted: dict[Awaited, str] = {}
        """What a message calls those of a group that got no start either, or "" if all did."""

    def why(self, job: PendingJob, after: tuple[Awaited, ...]) -> str:
        decision = self._decision
        if all(decision.scheduler.capacity.never_fits(option.gang) for option in job.options):
            return "it does not fit the cluster as it is"
        if all(self._resource_quotas.refusal(job, option) for option in job.options):
            return "a ResourceQuota would have no room for it even if every job had ended"
        if not self._complete:
            return f"the forecast stops after {MAX_STARTS} starts, and sooner for a large backlog or many evictions"
        if decision.plan.jobs[job.id].reason == Reason.BUDGET_EXCEEDED and not self._endless:
            return "it needs more than the budget allows"
        if not after and (own := self._user_limits.holders(job, Reason.QUOTA_EXCEEDED)):
            return f"user {job.user} is at a perUser limit, and {_without_limit(sorted({each.id for each in own}))}"
        if name := self._endless_window(job):
            return f"reservation {name} has no end"
        if job.options not in self._known:
            blockers = in_the_way(decision, job, self._endless) or self._endless
            self._known[job.options] = _without_limit([other.id for other in blockers])
        for group in after:
            if group not in self._unstarted:
                ids = [job_id for job_id in group.ids if job_id not in self._started]
                self._unstarted[group] = named(ids, decision.context.specs)
        if unstarted := sorted(filter(None, (self._unstarted[group] for group in after))):
            return f"it runs after {first_few(unstarted, 3)}, whose end is not known"
        return self._known[job.options]

    def _endless_window(self, job: PendingJob) -> str:
        """The name of a reservation that keeps the job out for as long as it is declared, or nothing."""
        windows = [self._window_waits.shutting_out(option) for option in job.options]
        return windows[0].name if windows[0] and all(windows) else ""


def _without_limit(ids: list[str]) -> str:
    if not ids:
        return "it waits for a job that cannot start"
    return f"{first_few(ids, _NAMED)} {'has' if len(ids) == 1 else 'have'} no time limit"
