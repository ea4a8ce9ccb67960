"""Two replays of the same jobs, side by side for each queue, and how far they can be trusted."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from math import ceil
from statistics import fmean
from typing import NamedTuple

from reconciler.analysis.backtest.setups import Setups, queue_terms
from reconciler.analysis.backtest.use import Use
from reconciler.analysis.history.fidelity import fidelity, whole_wait
from reconciler.model.backtests import Comparison, Figures, QueueComparison, QueueFate, Trust
from reconciler.model.money import Cost, total_cost
from reconciler.model.phases import Phase, Reason
from reconciler.model.quantities import add_into
from reconciler.model.recorded_jobs import CLOSE, Fidelity, RecordedJobs
from reconciler.model.replays import ReplayJob
from reconciler.model.times import MINUTE
from reconciler.model.views import History, SimulatedJob

_TOLERATED_PART, _TOLERATED_SECONDS = 0.25, 2 * MINUTE
"""A replay is poor if its mean waits are off by more than this part of the real one, and by more than this time."""
_REFUSALS = frozenset({Reason.INVALID_SPEC, Reason.UNSCHEDULABLE, Reason.QUEUE_HELD})


class Replay(NamedTuple):
    """The result of one side."""

    history: History
    uses: Sequence[Use]


class _Fate(NamedTuple):
    """What became of one job in one replay."""

    job: SimulatedJob
    wait: int
    is_refused: bool
    resumes: bool


class _Pair(NamedTuple):
    """One job in both replays."""

    base: _Fate
    change: _Fate
    real_wait: int | None

    @property
    def is_within(self) -> bool:
        """Whether it came within the period."""
        return self.base.job.submit >= 0

    @property
    def is_comparable(self) -> bool:
        """Whether its waits count. One that a side refuses is left out of both, so both means are of the same jobs."""
        has_started = bool(self.base.job.attempts or self.change.job.attempts)
        return self.is_within and has_started and not (self.base.is_refused or self.change.is_refused)


def compare_replays(recorded: RecordedJobs, setups: Setups, base: Replay, change: Replay) -> Comparison:
    """Both replays are of the recorded jobs, of which at least one came within the period."""
    formers = _former_names(setups)
    present = {old: new for new, old in formers.items()}

    def row_of(queue: str) -> str:
        if queue not in setups.base.queues:
            queue = recorded.scenario.renames.get(queue, queue)
        return present.get(queue, queue)

    pairs = defaultdict[str, list[_Pair]](list)
    for job, pair in zip(recorded.scenario.jobs, _pairs(recorded, base.history, change.history), strict=True):
        pairs[row_of(next(iter(job.request.queues), pair.base.job.queue))].append(pair)
    before = _by_queue((each._replace(flavor=setups.renames.flavor(each.flavor)) for each in base.uses), row_of)
    after = _by_queue(change.uses, row_of)

    parents = {queue.parent for specs in (setups.base, setups.change) for queue in specs.queues.values()}
    fates = {
        name: _fate_of(name, setups, formers) for name in map(row_of, (*setups.base.queues, *setups.change.queues))
    }
    names = {*pairs, *before, *after, *(name for name, fate in fates.items() if fate != "none" and name not in parents)}
    rows = [
        replace(
            _compared(name, pairs[name], before[name], after[name]),
            fate=fates.get(name, "none"),
            former=formers.get(name, ""),
        )
        for name in sorted(names)
    ]
    everything = _compared("", [*chain(*pairs.values())], [*chain(*before.values())], [*chain(*after.values())])
    submits = [job.submit for job in recorded.scenario.jobs if job.submit >= recorded.scenario.start]
    closeness = fidelity(recorded, base.history)
    trust = _trust(closeness, pairs.values())
    return Comparison(sorted(rows, key=_interest), everything, min(submits), max(submits), recorded, closeness, trust)


def _former_names(setups: Setups) -> dict[str, str]:
    """The base's name for each queue that is new and takes the place of just one."""
    olds = defaultdict[str, list[str]](list)
    for old, new in setups.renames.queues.items():
        if old in setups.base.queues and new not in setups.base.queues:
            olds[new].append(old)
    return {new: names[0] for new, names in olds.items() if len(names) == 1}


def _fate_of(name: str, setups: Setups, formers: dict[str, str]) -> QueueFate:
    old, new = setups.base.queues.get(name), setups.change.queues.get(name)
    if name in formers:
        return "renamed"
    if old and new:
        return "none" if queue_terms(old) == queue_terms(new) else "changed"
    return "added" if new else "removed"


def _pairs(recorded: RecordedJobs, base: History, change: History) -> Iterable[_Pair]:
    scenario = recorded.scenario
    last = base.until or max(base.period[1], change.period[1])

    def fate(job: ReplayJob, result: SimulatedJob) -> _Fate:
        end = last if job.withdrawn is None else min(last, job.withdrawn - scenario.start)
        wait = whole_wait(result, end)
        # A replay with no end goes on until nothing more can start.
        is_given_up = result.phase is Phase.QUEUED and (scenario.until is None or result.reason in _REFUSALS)
        return _Fate(result, wait, is_given_up and not result.attempts, job.request.total_time is not None)

    for job, real, before, after in zip(scenario.jobs, recorded.real, base.jobs, change.jobs, strict=True):
        real_wait = None if job.id in recorded.unmeasured else fate(job, real).wait
        yield _Pair(fate(job, before), fate(job, after), real_wait)


def _by_queue(uses: Iterable[Use], row_of: Callable[[str], str]) -> defaultdict[str, list[Use]]:
    found = defaultdict[str, list[Use]](list)
    for use in uses:
        found[row_of(use.queue)].append(use)
    return found


def _compared(name: str, pairs: Sequence[_Pair], before: Sequence[Use], after: Sequence[Use]) -> QueueComparison:
    comparable = [pair for pair in pairs if pair.is_comparable]
    real = [pair.real_wait for pair in comparable if pair.real_wait is not None]
    shifts = [pair.change.wait - pair.base.wait for pair in comparable]
    return QueueComparison(
        name=name,
        jobs=sum(pair.is_within for pair in pairs),
        base=_figures([pair.base for pair in pairs], [pair.base.wait for pair in comparable], before),
        change=_figures([pair.change for pair in pairs], [pair.change.wait for pair in comparable], after),
        compared=len(comparable),
        sooner=sum(shift < -CLOSE for shift in shifts),
        later=sum(shift > CLOSE for shift in shifts),
        real_wait=fmean(real) if real else None,
    )


def _figures(fates: Sequence[_Fate], waits: list[int], uses: Sequence[Use]) -> Figures:
    waits = sorted(waits) or [0]
    evicted = [(span, fate.resumes) for fate in fates for span in fate.job.attempts if span.evicted]
    lost: dict[str, int] = {}
    for span, resumes in evicted:
        if not resumes:
            add_into(lost, span.requests, span.end - span.start)
    lost.pop("pods", None)
    used = defaultdict[str, dict[str, int]](dict)
    for use in uses:
        add_into(used[use.flavor], use.used)
    unstarted = [fate for fate in fates if fate.job.submit >= 0 and not fate.job.attempts]
    costs: list[Cost] = [use.cost for use in uses if use.cost is not None]
    return Figures(
        mean_wait=fmean(waits),
        p95_wait=waits[ceil(0.95 * len(waits)) - 1],
        max_wait=waits[-1],
        not_started=len(unstarted),
        refused=sum(fate.is_refused for fate in unstarted),
        evictions=len(evicted),
        lost=lost,
        used=dict(used),
        cost=total_cost(costs) if costs else None,
    )


def _interest(row: QueueComparison) -> tuple[object, ...]:
    """The order of the rows: by jobs that can no longer start or newly can, then by all the waiting that moves."""
    moved = abs(row.wait_shift) * row.compared
    return -abs(row.refusal_shift), -moved, -abs(row.eviction_shift), row.fate == "none", row.base == row.change


def _trust(closeness: Fidelity, by_queue: Iterable[Sequence[_Pair]]) -> Trust:
    """Whether the base's replay gives back the real mean waits. Each queue counts apart, so errors cannot cancel."""
    if not closeness.jobs:
        return "unchecked"
    errors = (
        sum(pair.base.wait - pair.real_wait for pair in pairs if pair.real_wait is not None and pair.is_within)
        for pairs in by_queue
    )
    error = max(sum(map(abs, errors)) / closeness.jobs, abs(closeness.replayed_mean_wait - closeness.real_mean_wait))
    return "poor" if error > max(_TOLERATED_SECONDS, _TOLERATED_PART * closeness.real_mean_wait) else "good"
