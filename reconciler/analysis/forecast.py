"""When waiting jobs will start: the scheduler run forward, with every job taking its whole time limit.

No admission waits for this. It assumes that nothing new arrives, that dependencies succeed, that pods take the whole
grace period that they state, and that a victim's outcome is pushed at once.
"""

from collections import Counter
from dataclasses import replace

from reconciler.analysis.timeline import Timeline
from reconciler.model.phases import Action, Reason
from reconciler.model.plan import Estimate, Plan
from reconciler.model.words import first_few
from reconciler.planning.decide import Decision
from reconciler.planning.dependencies import named
from reconciler.scheduling.types import Allocation, PendingJob

MAX_STARTS = 500
MAX_WORK = 500_000
"""Jobs considered, summed over all passes. It bounds the time that a large backlog takes."""
_NAMED = 5


def forecast(decision: Decision) -> Plan:
    plan, draft = decision.plan, decision.draft
    if not (waiting := [row for row in plan.jobs.values() if row.action in (Action.WAIT, Action.EVICT)]):
        return plan
    timeline = _timeline(decision)
    starts, complete = _play(timeline, {row.id for row in waiting}, MAX_WORK)
    jobs = {job.id: job for job in (*decision.state.pending, *(each.job for each in draft.upcoming))}
    jobs |= {
        row.id: draft.requeues[row.id] for row in waiting if row.action is Action.EVICT and row.id in draft.requeues
    }
    after = {each.job.id: each.after for each in draft.upcoming}
    rank = {job_id: index for index, job_id in enumerate(starts)}
    unknown = _Unknown(decision, timeline, complete)
    positions: Counter[str] = Counter()
    estimates = {}
    for row in sorted((row for row in waiting if row.id in jobs), key=lambda row: _order(jobs[row.id], rank)):
        positions[row.queue] += 1
        why = "" if row.id in starts else unknown.why(jobs[row.id], after.get(row.id, frozenset()) - starts.keys())
        estimates[row.id] = Estimate(positions[row.queue], starts.get(row.id), why)
    return replace(plan, estimates=estimates)


def next_starts(decision: Decision, wanted: set[str], max_work: int) -> dict[str, int]:
    """The times alone, for a caller that cannot afford a position and a reason for every job of a backlog."""
    return _play(_timeline(decision), wanted, max_work)[0]


def in_the_way(decision: Decision, job: PendingJob, running: list[Allocation]) -> list[Allocation]:
    """The jobs that hold something it needs, on its nodes or under a quota of its own, soonest to end first."""
    tree, layout = decision.state.tree, decision.state.capacity.layout
    found: dict[str, Allocation] = {}
    for option in job.options:
        queue, gang = option.queue, option.gang
        nodes, bounded = layout.usable_by(gang), {q.name for q in tree.chain(queue) if q.max or not job.preemptible}
        quota = [other for other in running if any(q.name in bounded for q in tree.chain(other.queue))]
        room = [other for other in running if any(assignment.node in nodes for assignment in other.assignments)]
        over_quota = (row := decision.plan.jobs.get(job.id)) and row.reason == Reason.QUOTA_EXCEEDED and quota
        found |= {other.id: other for other in over_quota or room if other.requests.keys() & gang.requests.keys()}
    return sorted(found.values(), key=lambda other: (other.end is None, other.end or other.start, other.id))


def _timeline(decision: Decision) -> Timeline:
    draft = decision.draft
    return Timeline(decision.state, draft.now, draft.upcoming, draft.requeues, lambda job: job.end)


def _play(timeline: Timeline, wanted: set[str], max_work: int) -> tuple[dict[str, int], bool]:
    """The first start of each wanted job, in the order of starting, and whether the future was played to its end."""
    starts: dict[str, int] = {}
    if len(timeline.waiting) > max_work:
        return starts, False
    work = 0
    for started in timeline:
        for job in started:
            if job.id in wanted:
                starts.setdefault(job.id, job.start)
        work += 1 + len(timeline.waiting) + len(timeline.running)
        if len(starts) == len(wanted):
            break
        if len(starts) >= MAX_STARTS or work >= max_work:
            return starts, False
    return starts, True


def _order(job: PendingJob, rank: dict[str, int]) -> tuple[int, int, int, str]:
    return rank.get(job.id, len(rank)), -job.priority, job.first_seen, job.id


class _Unknown:
    def __init__(self, decision: Decision, timeline: Timeline, complete: bool) -> None:
        self._decision, self._complete = decision, complete
        self._endless = list(timeline.running.values())
        self._said: dict[object, str] = {}

    def why(self, job: PendingJob, unstarted: frozenset[str]) -> str:
        if all(self._decision.state.capacity.hopeless(option.gang) for option in job.options):
            return "it does not fit the cluster as it is"
        if self._decision.plan.jobs[job.id].reason == Reason.BUDGET_EXCEEDED and self._complete and not self._endless:
            return "it needs more than the budget allows"
        if not self._complete:
            return f"the forecast stops after {MAX_STARTS} starts, and sooner for a large backlog"
        if job.options not in self._said:
            blockers = in_the_way(self._decision, job, self._endless) or self._endless
            self._said[job.options] = _no_limit([other.id for other in blockers])
        if unstarted:
            return f"it runs after {named(self._decision.draft, unstarted)}, whose end is not known"
        return self._said[job.options]


def _no_limit(ids: list[str]) -> str:
    if not ids:
        return "it waits for a job that cannot start"
    return f"{first_few(ids, _NAMED)} {'has' if len(ids) == 1 else 'have'} no time limit"
