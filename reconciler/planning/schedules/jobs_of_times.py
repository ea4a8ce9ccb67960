"""Makes the jobs of a schedule's times from its templates, or from the spec that a time started with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.jobs import Dependency, Job
from reconciler.model.records import Record
from reconciler.model.schedules import time_name
from reconciler.model.times import Instant
from reconciler.planning.lifecycle.attempts.runs import has_run

_GONE = "gone"
"""The digest of a job whose spec cannot be had. No record has it, so the job counts as edited, and cannot start."""
_DROPPED = "it is no longer in its schedule, and the spec that it came with cannot be had"


class Terms(NamedTuple):
    """What a job's place among the times adds to its template."""

    after: tuple[Dependency, ...]
    replaced_because: str = ""


class Made(NamedTuple):
    """A job of a time, and what it was made from."""

    template: Job
    terms: Terms
    job: Job


def template_for(declared: Job | None, record: Record | None, earlier: Job | None) -> Job | None:
    """The spec that a job of a time goes by: the declared one, unless it has started or is no longer declared."""
    if earlier and (declared is None or (record and has_run(record))):
        return earlier
    return declared


class Maker:
    """Makes the jobs of one pass. One that nothing has changed for stays the same object, so its decision is reused."""

    def __init__(self, last: Mapping[str, Made]) -> None:
        self._last = last
        self.made: dict[str, Made] = {}

    def job(self, job_id: str, schedule: str, time: Instant, template: Job, terms: Terms) -> Job:
        known = self._last.get(job_id)
        if known and known.template is template and known.terms == terms:
            self.made[job_id] = known
            return known.job
        assert template.render_at is not None
        is_rendered = known and known.template is template and known.job.digest != _GONE
        renderings = known.job.renderings if known and is_rendered else template.render_at(time)
        job = replace(_as_time(template, job_id, schedule, time, terms), renderings=renderings)
        self.made[job_id] = Made(template, terms, job)
        return job

    def stand_in(
        self, job_id: str, schedule: str, time: Instant, other: Job, record: Record | None, terms: Terms
    ) -> Job:
        """For a job whose spec cannot be had: a running attempt goes on, and a job that has yet to run is ended.

        `other` is any job that the schedule's document declares now. Nothing is started from its objects.
        """
        if record is None:
            return replace(_as_time(other, job_id, schedule, time, terms), digest=_GONE, state="held")
        if not has_run(record):
            terms = terms._replace(replaced_because=_DROPPED)
        job = _as_time(other, job_id, schedule, time, terms)
        return replace(job, digest=_GONE, parent=record.parent, trial=record.trial)

    def plain(self, template: Job, record: Record | None) -> Job:
        """A template as the plain job that it was before it got its schedule, for the run that has yet to end."""
        run = record.run if record else template.run
        known = self._last.get(template.id)
        if not (known and known.template is template and known.job.run == run):
            job = replace(template, schedule=None, render_at=None, run=run, matrix_run=1, trial_run=0)
            known = Made(template, Terms(job.after), job)
        self.made[template.id] = known
        return known.job

    def behind(self, job: Job, times: tuple[Dependency, ...]) -> Job:
        """A job that has lost its schedule, made to wait for the times that are left of that."""
        known, terms = self._last.get(job.id), Terms(job.after + times)
        if not (known and known.template is job and known.terms == terms):
            known = Made(job, terms, replace(job, after=terms.after))
        self.made[job.id] = known
        return known.job


def _as_time(template: Job, job_id: str, schedule: str, time: Instant, terms: Terms) -> Job:
    """The template as a job of one time. That is always run 1, so no `run` can repeat it."""
    return replace(
        template,
        id=job_id,
        parent=template.parent and time_name(schedule, time),
        time_of=schedule,
        schedule=None,
        render_at=None,
        run=1,
        matrix_run=1,
        trial_run=0,
        handover=None,
        after=terms.after,
        state="stopped" if terms.replaced_because else template.state,
        replaced_because=terms.replaced_because,
    )
