"""The effect of a plan on each job and queue, in words that the terminal, Markdown and annotations share.

The trials of a matrix fold into few entries.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from reconciler.model.diagnostics import first_few
from reconciler.model.money import Cost, total_cost
from reconciler.model.phases import FINAL, Action, Cause, Phase, Reason
from reconciler.model.plan import Estimate, FlavorUse, JobPlan, QueuePlan
from reconciler.model.quantities import Resources, describe_hours, format_quantity, is_accelerator, total
from reconciler.model.queues import FlavorQuota, Queue
from reconciler.model.reasons import reason_text
from reconciler.model.times import DAY, HOUR, MINUTE, Instant, format_duration
from reconciler.model.views import FieldChange, JobChange, Review
from reconciler.reports.money import priced_at
from reconciler.reports.parts import Age, age_text, resources_to_show
from reconciler.reports.text import amounts, bar, by_interest, count, footer, minute, tally

_MOST_FINISHED = 10
BAR = 20
"""The width of a bar, in characters."""
UNITS = {"cpu": "CPU", "nvidia.com/gpu": "GPU"}
"""The short names of resources, as in "GPU-hours"."""


class Effect(StrEnum):
    """What a plan means for a job. The members are in the order in which a reviewer should meet them."""

    EVICTED = "evicted"
    STOPPED = "stopped"
    PAUSED = "paused"
    EVICTED_LATER = "evicted later"
    EVICTS = "evicts others"
    NEVER = "can never run"
    STARTS = "starts now"
    ADOPTED = "adopted"
    UPDATED = "updated"
    MOVES = "start moves"
    WAITS = "waits"
    DROPPED = "dropped"
    CONTINUES = "continues"
    FINISHED = "finished"


DESTRUCTIVE = (Effect.EVICTED, Effect.STOPPED, Effect.PAUSED, Effect.EVICTED_LATER)
"""The effects that end a running job, now or when a reservation begins."""
_PLURALS = {
    Effect.EVICTS: "evict others",
    Effect.STARTS: "start now",
    Effect.MOVES: "starts move",
    Effect.WAITS: "wait",
    Effect.CONTINUES: "continue",
}
_ACTS = {
    Action.EVICT: Effect.EVICTED,
    Action.STOP: Effect.STOPPED,
    Action.START: Effect.STARTS,
    Action.ADOPT: Effect.ADOPTED,
    Action.UPDATE: Effect.UPDATED,
}


@dataclass(frozen=True)
class Entry:
    """One line of a review: a job, or the trials of a matrix on which the plan has the same effect.

    Its words are worked out only if it is shown.
    """

    effect: Effect
    jobs: Sequence[JobChange]
    victims: Sequence[JobChange]
    """The jobs that are evicted for these."""
    now: Instant

    @property
    def name(self) -> str:
        first = self.jobs[0]
        if len(self.jobs) == 1:
            return first.row.id
        if any(job.parent != first.parent or not job.parent for job in self.jobs):
            return first_few([job.row.id for job in self.jobs], 2)
        return f"{first.parent} ({count(len(self.jobs), 'trial')})"

    @property
    def requests(self) -> str:
        requests = self.jobs[0].row.requests
        if any(job.row.requests != requests for job in self.jobs):
            return f"{amounts(total(job.row.requests for job in self.jobs))} in all"
        return f"{amounts(requests)} each" if len(self.jobs) > 1 and requests else amounts(requests)

    @cached_property
    def details(self) -> str:
        """The sentences that say why, what work is lost, when the jobs start and what they may cost."""
        row = min(self.jobs, key=lambda job: job.estimate.position if job.estimate else 0).row
        alike = all(job.row.message == row.message for job in self.jobs)
        message = row.message if alike else f"for {row.id}, {row.message}"
        why = "" if self.victims else reason_text(row.reason, message)
        if not why and self.effect is Effect.FINISHED:
            why = row.phase
        if row.session:
            why = f"an interactive session. {_sentence(why)}" if why else "an interactive session"
        return " ".join(
            map(
                _sentence,
                filter(None, (why, *self._flavors(), *self._users(), *self._harm(), *self._start(), *self._cost())),
            )
        )

    def _flavors(self) -> Iterator[str]:
        """The flavors that the jobs start or run in. The message of a job that waits or starts names its own."""
        flavors = sorted({job.row.flavor for job in self.jobs if job.row.action is not Action.WAIT} - {""})
        rows = (job.before for job in self.jobs if job.before and job.before.action is job.row.action is Action.START)
        before = sorted({row.flavor for row in rows} - {"", *flavors})
        if before or len(flavors) > 1 or (flavors and self.effect is not Effect.STARTS):
            change = f", in place of {first_few(before, 3)}" if before else ""
            yield f"{'flavor' if len(flavors) == 1 else 'flavors'}: {first_few(flavors, 3)}{change}"

    def _users(self) -> Iterator[str]:
        users = sorted({job.row.user for job in self.jobs if job.user_matters} - {""})
        before = sorted({job.before.user for job in self.jobs if job.before and job.before.user != job.row.user} - {""})
        if users:
            change = f", in place of {first_few(before, 3)}" if before else ""
            yield f"{'user' if len(users) == 1 else 'users'}: {first_few(users, 3)}{change}"

    def _harm(self) -> Iterator[str]:
        if lost := hours(total(job.lost for job in self.jobs)):
            price = _priced([job.lost_price for job in self.jobs if job.lost])
            yield f"{'would lose' if self.effect is Effect.EVICTED_LATER else 'loses'} {lost} of work{price}"
        if repeats := sum(job.repeats for job in self.jobs):
            yield f"repeats {count(repeats, 'trial' if self.jobs[0].parent else 'job')} that succeeded"
        starts = [job.row.opportunistic for job in self.jobs if job.row.action is Action.START]
        if any(starts) and not all(starts):
            yield f"starts {sum(starts):,} of them opportunistically"
        if self.victims:
            lost = hours(total(job.lost for job in self.victims))
            names = first_few([job.row.id for job in self.victims], 3)
            yield f"evicts {names}, at a loss of {lost}" if lost else f"evicts {names}"
            yield "starts when the evicted pods are gone"

    def _start(self) -> Iterator[str]:
        estimates = [job.estimate for job in self.jobs if job.estimate]
        if estimates and self.effect is not Effect.NEVER and not self.victims:
            positions = [estimate.position for estimate in estimates]
            yield "position " + _span(f"{min(positions):,}", f"{max(positions):,}")
            if starts := [estimate.start for estimate in estimates if estimate.start is not None]:
                yield f"expected {self._when(starts)}"
            if unknown := [estimate.unknown for estimate in estimates if estimate.start is None]:
                which = f" for {len(unknown):,}" if starts else ""
                yield f"expected start unknown{which}: {unknown[0]}"
            if likely := [estimate.likely for estimate in estimates if estimate.likely is not None]:
                which = f" for {len(likely):,}" if len(likely) < len(estimates) else ""
                yield f"likely {self._when(likely)}{which}"
        shifts = list(filter(None, (start_shift(job, self.now) for job in self.jobs)))
        for word, sizes in (("later", [s for s in shifts if s > 0]), ("earlier", [-s for s in shifts if s < 0])):
            if sizes:
                who = "that is" if len(sizes) == len(self.jobs) else f"for {len(sizes):,}, that is"
                yield f"{who} {_span(_roughly(min(sizes)), _roughly(max(sizes)))} {word} than without this change"
        if self.effect is Effect.MOVES and not shifts:
            was = _expected(self.jobs[0].before, self.jobs[0].estimate_before, self.now)
            yield f"without this change: {'unknown' if was is None else f'{minute(was)} UTC'}"

    def _when(self, starts: Sequence[Instant]) -> str:
        first, last = min(starts), max(starts)
        delay = _span(*(_roughly(start - self.now) for start in (first, last)))
        event = "restart" if self.effect is Effect.EVICTED else "start"
        return f"{event} in {delay} ({_span(minute(first), minute(last))} UTC)"

    def _cost(self) -> Iterator[str]:
        if self.effect not in (Effect.STARTS, Effect.EVICTS, Effect.WAITS):
            return
        costs = [job.cost for job in self.jobs if job.cost is not None]
        if len(costs) < len(self.jobs):
            if self.jobs[0].change in ("added", "changed"):
                yield "no time limit bounds the cost"
        elif cost := hours(total(costs)):
            cost += _priced([job.price for job in self.jobs])
            yield f"costs at most {cost} " + ("an attempt" if len(costs) == 1 else "in all, at one attempt each")


def effect_of(job: JobChange, now: Instant) -> Effect:
    """The one effect under which a job is listed. Where several apply, it is the gravest."""
    row = job.row
    if job.never and row.action not in (Action.EVICT, Action.STOP):
        return Effect.NEVER
    if job.evicted_at is not None and job.evicted_at > now:
        return Effect.EVICTED_LATER
    if row.action is Action.STOP and row.reason == Cause.PAUSED:
        return Effect.PAUSED
    if row.action in _ACTS:
        return _ACTS[row.action]
    if row.reason == Reason.AWAITING_EVICTION and job.change != "affected":
        return Effect.EVICTS
    if row.action is Action.WAIT:
        moved = _expected(row, job.estimate, now) != _expected(job.before, job.estimate_before, now)
        return Effect.MOVES if job.change == "affected" and moved else Effect.WAITS
    if row.phase in FINAL:
        return Effect.FINISHED
    return Effect.DROPPED if job.change == "removed" and row.phase is Phase.QUEUED else Effect.CONTINUES


def start_shift(job: JobChange, now: Instant) -> int | None:
    """By how many seconds the change delays the job's expected start, if both times are known."""
    before, after = _expected(job.before, job.estimate_before, now), _expected(job.row, job.estimate, now)
    return None if before is None or after is None else after - before


def entries_by_effect(review: Review) -> dict[Effect, list[Entry]]:
    """The review's entries by effect. Finished jobs that the change leaves alone are only counted, in the headline."""
    victims = victims_by_job(review)
    groups: dict[Effect, dict[tuple[str, str], list[JobChange]]] = {each: {} for each in Effect}
    for job in review.jobs:
        effect = effect_of(job, review.now)
        if effect is not Effect.FINISHED or job.change != "none":
            groups[effect].setdefault((job.parent or job.row.id, job.row.reason), []).append(job)
    finished = groups[Effect.FINISHED]
    if len(finished) > _MOST_FINISHED:
        # Archiving, or its revert, touches hundreds of jobs to which nothing happens.
        groups[Effect.FINISHED] = {}
        for job in (job for jobs in finished.values() for job in jobs):
            groups[Effect.FINISHED].setdefault((job.row.phase, job.change), []).append(job)
    return {
        effect: [
            Entry(effect, jobs, [victim for job in jobs for victim in victims.get(job.row.id, ())], review.now)
            for jobs in group.values()
        ]
        for effect, group in groups.items()
        if group
    }


def victims_by_job(review: Review) -> dict[str, list[JobChange]]:
    """The jobs that are evicted, by the id of the job that they are evicted for."""
    victims: dict[str, list[JobChange]] = {}
    for job in review.jobs:
        if job.row.action is Action.EVICT:
            victims.setdefault(job.row.other, []).append(job)
    return victims


def headline(review: Review) -> str:
    """One line that counts the jobs by effect, and the errors and warnings."""
    counts = Counter(effect_of(job, review.now) for job in review.jobs)
    outcomes = Counter(job.row.phase for job in review.jobs if effect_of(job, review.now) is Effect.FINISHED)
    acts = [_counted(effect, counts[effect]) for effect in Effect if counts[effect] and effect is not Effect.FINISHED]
    finished = "".join(f"; {number:,} {phase}" for phase, number in sorted(outcomes.items()))
    changes = Counter(each.change for each in review.schedules if each.change != "none")
    edits = ", ".join(f"{number:,} {change}" for change, number in sorted(changes.items()))
    schedules = f" Schedules: {edits}." if edits else ""
    return f"Jobs: {', '.join(acts) or 'nothing to do'}{finished}.{schedules} {tally(review.diagnostics)}."


def provenance(review: Review) -> str:
    """One line that says what the plan rests on: a base, a stored snapshot or a simulated cluster."""
    base = f"Compared with the base at {review.base[:12]}." if review.base else ""
    return footer(base, age_text(snapshot_age(review)), simulated=review.simulated)


def snapshot_age(review: Review) -> Age | None:
    return None if review.snapshot_at is None else Age(review.snapshot_at, max(0, review.now - review.snapshot_at))


def hours(used: Resources) -> str:
    """Use as accelerator-hours, or failing those as CPU-hours, which is what a reader weighs a job by."""
    names = [name for name in sorted(used) if is_accelerator(name) and used[name]]
    if not names and used.get("cpu"):
        names = ["cpu"]
    return ", ".join(f"{describe_hours(name, used[name])} {UNITS.get(name, name)}-hours" for name in names)


def _priced(prices: Sequence[Cost | None]) -> str:
    """The words for what some jobs' hours come to in money, or nothing if that is known for none of them."""
    return priced_at(total_cost(each or Cost() for each in prices)) if any(prices) else ""


def _counted(effect: Effect, number: int) -> str:
    return f"{number:,} {effect if number == 1 else _PLURALS.get(effect, effect)}"


def _sentence(text: str) -> str:
    """The text with a capital and a full stop. A name that comes first keeps its spelling."""
    first = text[0].upper() if text.split(" ", 1)[0].rstrip(",:").isalpha() else text[0]
    return f"{first}{text[1:].removesuffix('.')}."


def _expected(row: JobPlan | None, estimate: Estimate | None, now: Instant) -> Instant | None:
    """When a job is expected to start, which is now if the plan starts it."""
    return now if row and row.action is Action.START else estimate.start if estimate else None


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _roughly(seconds: int) -> str:
    """A duration, rounded to minutes, or to hours from a day on."""
    unit = HOUR if seconds >= DAY else MINUTE if seconds >= MINUTE else 1
    return format_duration(max(0, round(seconds / unit) * unit))


class Gauge(NamedTuple):
    """A queue's use of one resource, as a bar and in figures."""

    resource: str
    bar: str
    """Empty where the queue has no `max`."""
    figures: str


def gauges(row: QueuePlan) -> Iterator[Gauge]:
    """A gauge for each resource that the queue bounds, or for each that it uses if it bounds none.

    Each flavor's follow. Of a flavor with no bounds, they show the accelerators.
    """
    queue = row.queue
    for name in by_interest({*queue.max, *queue.min} or {*row.used, *row.used_after}):
        yield _gauge(name, name, queue, row)
    for use in row.flavors:
        for name in resources_to_show(use.quota, {**use.used, **use.used_after}):
            yield _gauge(f"{name} ({use.quota.name})", name, use.quota, use)


def _gauge(label: str, name: str, bounds: Queue | FlavorQuota, use: QueuePlan | FlavorUse) -> Gauge:
    before, after = use.used.get(name, 0), use.used_after.get(name, 0)
    figures = " → ".join(format_quantity(name, amount) for amount in dict.fromkeys((before, after)))
    figures += f" of {format_quantity(name, bounds.max[name])}" if name in bounds.max else ""
    figures += f", {format_quantity(name, bounds.min[name])} guaranteed" if bounds.min.get(name) else ""
    return Gauge(label, bar(before, after, bounds.max[name], BAR) if bounds.max.get(name) else "", figures)


def field_text(change: FieldChange) -> str:
    before, after = ("unset" if value is None else value for value in (change.before, change.after))
    return f"{change.field}: {before} → {after}"
