"""Sorts the declared jobs into the templates of each schedule, and finds what would keep a template from starting."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.jobs import Job
from reconciler.model.quantities import Resources, add_into, larger
from reconciler.model.schedules import TRIAL_SUFFIX, Schedule, ScheduleState, parse_time_name, time_name
from reconciler.model.times import Instant
from reconciler.planning.lifecycle.checks import options_of
from reconciler.planning.lifecycle.decide_job import decide_job
from reconciler.planning.lifecycle.types import JobState, Observation
from reconciler.planning.lifecycle.unreachable import outage_of
from reconciler.planning.policy import Policy
from reconciler.scheduling.types import Option


@dataclass(frozen=True)
class Templates:
    """What one schedule runs at each time: one job, or the trials of a matrix."""

    id: str
    schedule: Schedule
    jobs: tuple[Job, ...]

    @cached_property
    def state(self) -> ScheduleState:
        """It is active while any of its trials is."""
        states = {job.state for job in self.jobs}
        if states == {"stopped"}:
            return "stopped"
        if "paused" in states and "active" not in states:
            return "paused"
        return "active" if "active" in states and not self.schedule.suspended else "held"

    @cached_property
    def not_before(self) -> Instant:
        return min(job.not_before for job in self.jobs)

    def at(self, time: Instant) -> dict[str, Job]:
        """The templates, by the ids of their jobs at one time."""
        own = time_name(self.id, time)
        return {f"{own}-{job.id[-TRIAL_SUFFIX:]}" if job.trial else own: job for job in self.jobs}


class Declared(NamedTuple):
    """What the declared jobs have to do with schedules."""

    jobs: Mapping[str, Job]
    """The jobs that this was found in."""
    schedules: Mapping[str, Templates]
    """By id, each after those that it runs after."""
    namesakes: tuple[Job, ...] = ()
    """The other jobs whose names have the form of a time of one of those."""
    dependants: tuple[Job, ...] = ()
    """The other jobs that name one of those in `after`, or one of its times."""


def declared_in(jobs: Mapping[str, Job], last: Declared | None) -> Declared:
    """The schedules among the jobs. One whose templates are the same as last time stays the same object."""
    if last and last.jobs is jobs:
        return last
    by_id: dict[str, list[Job]] = {}
    for job in jobs.values():
        if job.schedule:
            by_id.setdefault(job.parent or job.id, []).append(job)
    if not by_id:
        return Declared(jobs, {})
    schedules = {}
    for key, own in by_id.items():
        assert own[0].schedule is not None
        found, known = Templates(key, own[0].schedule, tuple(own)), last.schedules.get(key) if last else None
        schedules[key] = known if known and known == found else found

    def is_time(job_id: str) -> bool:
        # Few names have a dash in one of these two places, and the test for that is quick.
        parsed = parse_time_name(job_id) if "-" in (job_id[-5:-4], job_id[-14:-13]) else None
        return parsed is not None and parsed[0] in schedules

    def is_dependant(job: Job) -> bool:
        return any(key in schedules or is_time(key) for key in (f"{job.namespace}/{each.name}" for each in job.after))

    others = [job for job in jobs.values() if not job.schedule]
    namesakes = tuple(job for job in others if is_time(job.id))
    return Declared(jobs, schedules, namesakes, tuple(job for job in others if job.after and is_dependant(job)))


class Checked(NamedTuple):
    """What the rules for a new job make of a schedule's templates, so that mistakes show before the first time."""

    templates: Templates
    diagnostics: frozenset[Diagnostic]
    options: tuple[tuple[Option, ...], ...]
    """The ways in which each could start, with equal ones given once. It is empty if all would be refused."""
    is_reachable: bool
    """A cluster that one of them may start in answers."""
    requests: Resources
    """What the largest asks for."""
    cost: Resources | None
    """The most that all can use at one time, in thousandths times seconds. None with no time limit."""


def checked(templates: Templates, policy: Policy, now: int, last: Checked | None) -> Checked:
    """The verdict on the templates. `last` must have been made under an equal policy."""
    if last and last.templates is templates:
        return last
    diagnostics: set[Diagnostic] = set()
    requests: Resources = {}
    cost: dict[str, int] = {}
    shapes: dict[int, tuple[Option, ...]] = {}
    is_bounded = True
    for job in templates.jobs:
        spec = replace(job, state="active")
        decision = decide_job(JobState(job.id, Observation(None, None), spec), policy, now)
        diagnostics.update(decision.diagnostics)
        options = options_of(spec, None, policy).usable if decision.record else ()
        if options:
            shapes[id(options)] = options
        if options and job.state != "stopped":
            requests = larger(requests, options[0].gang.requests)
            add_into(cost, options[0].gang.requests, options[0].time_limit or 0)
            is_bounded &= options[0].time_limit is not None
    is_reachable = any(outage_of(option.queue, policy) is None for options in shapes.values() for option in options)
    most = cost if is_bounded and requests else None
    return Checked(templates, frozenset(diagnostics), tuple(shapes.values()), is_reachable, requests, most)
