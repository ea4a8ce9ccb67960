"""What a review says of jobs, in words that the terminal and Markdown share. Trials fold into few entries."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from reconciler.model.phases import FINAL, Action, Phase, Reason
from reconciler.model.plan import Estimate, JobPlan
from reconciler.model.quantities import Resources, describe_hours, is_accelerator, total
from reconciler.model.times import DAY, HOUR, MINUTE, Instant, format_duration, format_instant
from reconciler.model.views.review import JobChange, Review
from reconciler.model.words import first_few, with_detail
from reconciler.reports.status.ages import Age, age_text
from reconciler.reports.text import SIMULATED, amounts, count, tally

_MOST_FINISHED = 10


class Fate(StrEnum):
    """In the order in which a reviewer should meet them."""

    EVICTED = "evicted"
    STOPPED = "stopped"
    EVICTS = "evicts others"
    NEVER = "can never run"
    STARTS = "starts now"
    UPDATED = "updated"
    MOVES = "start moves"
    WAITS = "waits"
    DROPPED = "dropped"
    CONTINUES = "continues"
    FINISHED = "finished"


DESTRUCTIVE = (Fate.EVICTED, Fate.STOPPED)
_PLURALS = {
    Fate.EVICTS: "evict others",
    Fate.STARTS: "start now",
    Fate.MOVES: "starts move",
    Fate.WAITS: "wait",
    Fate.CONTINUES: "continue",
}
_ACTS = {
    Action.EVICT: Fate.EVICTED,
    Action.STOP: Fate.STOPPED,
    Action.START: Fate.STARTS,
    Action.UPDATE: Fate.UPDATED,
}


@dataclass(frozen=True)
class Entry:
    """One job, or the trials of a matrix that share a fate. Its words are worked out only if it is shown."""

    fate: Fate
    jobs: Sequence[JobChange]
    victims: Sequence[JobChange]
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
        return amounts(requests) + " each" * (len(self.jobs) > 1 and bool(requests))

    @cached_property
    def details(self) -> str:
        row = min(self.jobs, key=lambda job: job.estimate.position if job.estimate else 0).row
        alike = all(job.row.message == row.message for job in self.jobs)
        message = row.message if alike else f"for {row.id}, {row.message}"
        why = "" if self.victims else with_detail(row.reason, message)
        why = why or f"{row.phase}" * (self.fate is Fate.FINISHED)
        return " ".join(map(_sentence, filter(None, (why, *self._harm(), *self._start(), *self._cost()))))

    def _harm(self) -> Iterator[str]:
        if lost := hours(total(job.lost for job in self.jobs)):
            yield f"loses {lost} of work"
        if repeats := sum(job.repeats for job in self.jobs):
            yield f"repeats {count(repeats, 'trial' if self.jobs[0].parent else 'job')} that succeeded"
        if self.victims:
            lost = hours(total(job.lost for job in self.victims))
            yield f"evicts {first_few([job.row.id for job in self.victims], 3)}" + f", at a loss of {lost}" * bool(lost)
            yield "starts when the evicted pods are gone"

    def _start(self) -> Iterator[str]:
        estimates = [job.estimate for job in self.jobs if job.estimate]
        if estimates and self.fate is not Fate.NEVER and not self.victims:
            positions = [estimate.position for estimate in estimates]
            yield "position " + _span(f"{min(positions):,}", f"{max(positions):,}")
            if starts := [estimate.start for estimate in estimates if estimate.start is not None]:
                first, last = min(starts), max(starts)
                delay = _span(*(_roughly(start - self.now) for start in (first, last)))
                event = "restart" if self.fate is Fate.EVICTED else "start"
                yield f"expected {event} in {delay} ({_span(_minute(first), _minute(last))} UTC)"
            if unknown := [estimate.unknown for estimate in estimates if estimate.start is None]:
                yield f"expected start unknown{f' for {len(unknown):,}' * bool(starts)}: {unknown[0]}"
        shifts = [seconds for job in self.jobs if (seconds := shift(job, self.now))]
        for word, sizes in (("later", [s for s in shifts if s > 0]), ("earlier", [-s for s in shifts if s < 0])):
            if sizes:
                who = "that is" if len(sizes) == len(self.jobs) else f"for {len(sizes):,}, that is"
                yield f"{who} {_span(_roughly(min(sizes)), _roughly(max(sizes)))} {word} than without this change"
        if self.fate is Fate.MOVES and not shifts:
            was = _expected(self.jobs[0].before, self.jobs[0].estimate_before, self.now)
            yield f"without this change: {'unknown' if was is None else f'{_minute(was)} UTC'}"

    def _cost(self) -> Iterator[str]:
        if self.fate not in (Fate.STARTS, Fate.EVICTS, Fate.WAITS):
            return
        costs = [job.cost for job in self.jobs if job.cost is not None]
        if len(costs) < len(self.jobs):
            if self.jobs[0].change in ("added", "changed"):
                yield "no time limit bounds the cost"
        elif cost := hours(total(costs)):
            yield f"costs at most {cost} " + ("an attempt" if len(costs) == 1 else "in all, at one attempt each")


def fate_of(job: JobChange, now: Instant) -> Fate:
    row = job.row
    if row.action in (Action.EVICT, Action.STOP):
        return _ACTS[row.action]
    if job.never:
        return Fate.NEVER
    if row.action in _ACTS:
        return _ACTS[row.action]
    if row.reason == Reason.AWAITING_EVICTION and job.change != "affected":
        return Fate.EVICTS
    if row.action is Action.WAIT:
        moved = _expected(row, job.estimate, now) != _expected(job.before, job.estimate_before, now)
        return Fate.MOVES if job.change == "affected" and moved else Fate.WAITS
    if row.phase in FINAL:
        return Fate.FINISHED
    return Fate.DROPPED if job.change == "removed" and row.phase is Phase.QUEUED else Fate.CONTINUES


def shift(job: JobChange, now: Instant) -> int | None:
    """By how many seconds the change delays the job's expected start, if both times are known."""
    before, after = _expected(job.before, job.estimate_before, now), _expected(job.row, job.estimate, now)
    return None if before is None or after is None else after - before


def entries(review: Review) -> dict[Fate, list[Entry]]:
    """Finished jobs that the change leaves alone are only counted, in the headline."""
    victims = victims_by_job(review)
    groups: dict[Fate, dict[tuple[str, str], list[JobChange]]] = {each: {} for each in Fate}
    for job in review.jobs:
        fate = fate_of(job, review.now)
        if fate is not Fate.FINISHED or job.change != "none":
            groups[fate].setdefault((job.parent or job.row.id, job.row.reason), []).append(job)
    if len(finished := groups[Fate.FINISHED]) > _MOST_FINISHED:
        # Archiving, or its revert, touches hundreds of jobs to which nothing happens.
        groups[Fate.FINISHED] = {}
        for job in (job for jobs in finished.values() for job in jobs):
            groups[Fate.FINISHED].setdefault((job.row.phase, job.change), []).append(job)
    return {
        fate: [
            Entry(fate, jobs, [victim for job in jobs for victim in victims.get(job.row.id, ())], review.now)
            for jobs in group.values()
        ]
        for fate, group in groups.items()
        if group
    }


def victims_by_job(review: Review) -> dict[str, list[JobChange]]:
    victims: dict[str, list[JobChange]] = {}
    for job in review.jobs:
        if job.row.action is Action.EVICT:
            victims.setdefault(job.row.other, []).append(job)
    return victims


def headline(review: Review) -> str:
    fates = Counter(fate_of(job, review.now) for job in review.jobs)
    outcomes = Counter(job.row.phase for job in review.jobs if fate_of(job, review.now) is Fate.FINISHED)
    acts = [_counted(fate, fates[fate]) for fate in Fate if fates[fate] and fate is not Fate.FINISHED]
    finished = "".join(f"; {number:,} {phase}" for phase, number in sorted(outcomes.items()))
    return f"Jobs: {', '.join(acts) or 'nothing to do'}{finished}. {tally(review.diagnostics)}."


def provenance(review: Review) -> str:
    parts = [f"Compared with the base at {review.base[:12]}."] if review.base else []
    if age := snapshot_age(review):
        parts.append(age_text(age))
    return " ".join(parts + [SIMULATED] * review.simulated)


def snapshot_age(review: Review) -> Age | None:
    return None if review.snapshot_at is None else Age(review.snapshot_at, max(0, review.now - review.snapshot_at))


def hours(used: Resources) -> str:
    """In accelerators, or failing those in CPUs: what a reader weighs a job by."""
    names = [name for name in sorted(used) if is_accelerator(name) and used[name]] or ["cpu"] * bool(used.get("cpu"))
    units = {"cpu": "CPU", "nvidia.com/gpu": "GPU"}
    return ", ".join(f"{describe_hours(name, used[name])} {units.get(name, name)}-hours" for name in names)


def _counted(fate: Fate, number: int) -> str:
    return f"{number:,} {fate if number == 1 else _PLURALS.get(fate, fate)}"


def _sentence(text: str) -> str:
    """A name that comes first keeps its spelling."""
    first = text[0].upper() if text.split(" ", 1)[0].rstrip(",:").isalpha() else text[0]
    return f"{first}{text[1:].removesuffix('.')}."


def _expected(row: JobPlan | None, estimate: Estimate | None, now: Instant) -> Instant | None:
    return now if row and row.action is Action.START else estimate.start if estimate else None


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _minute(instant: Instant) -> str:
    return format_instant(instant)[:16].replace("T", " ")


def _roughly(seconds: int) -> str:
    unit = HOUR if seconds >= DAY else MINUTE if seconds >= MINUTE else 1
    return format_duration(max(0, round(seconds / unit) * unit))
