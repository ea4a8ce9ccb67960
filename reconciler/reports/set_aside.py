"""Renders a report also where one of its jobs cannot be rendered. That job is then shown by its id and the cause."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from reconciler.model.containment import Causes, isolated
from reconciler.model.diagnostics import warning
from reconciler.model.phases import Reason
from reconciler.model.plan import JobPlan
from reconciler.model.records import Record, Status
from reconciler.model.views import JobChange, Review
from reconciler.reports.status.records import Forecast

T = TypeVar("T")


def render_review(render: Callable[[Review], T], review: Review) -> T:
    def without(causes: Causes) -> T:
        if not causes:
            return render(review)
        jobs = [_bare_change(job, causes[job.row.id]) if job.row.id in causes else job for job in review.jobs]
        bare = (job for job in jobs if job.row.id in causes)
        warnings = {warning(job.file or ".", job.line, f"{job.row.id}: {job.row.message}") for job in bare}
        return render(replace(review, jobs=jobs, diagnostics=sorted({*review.diagnostics, *warnings})))

    return isolated(without, lambda: sorted((job.row.queue, job.file, job.row.id) for job in review.jobs))


def _bare_change(job: JobChange, cause: str) -> JobChange:
    """The job with nothing but what happens to it."""
    row = job.row
    bare = JobPlan(row.id, row.queue, row.phase, row.action, Reason.INTERNAL_ERROR, _message(cause), {}, row.other)
    return JobChange(bare, job.change, file=job.file, line=job.line)


def render_status(render: Callable[[Status, Forecast], T], status: Status, forecast: Forecast) -> T:
    def without(causes: Causes) -> T:
        if not causes:
            return render(status, forecast)
        bare = {job.id: _bare_record(job, causes[job.id]) for job in _all_of(status) if job.id in causes}
        live = {job_id: bare.get(job_id, job) for job_id, job in status.records.live.items()}
        jobs = [bare.get(job.id, job) for job in status.jobs]
        shown = replace(status, records=replace(status.records, live=live), jobs=jobs)
        rows = {job_id: row for job_id, row in forecast.plan.jobs.items() if job_id not in causes}
        estimates = {job_id: each for job_id, each in forecast.plan.estimates.items() if job_id not in causes}
        return render(shown, replace(forecast, plan=replace(forecast.plan, jobs=rows, estimates=estimates)))

    return isolated(without, lambda: sorted({(job.queue, job.file, job.id) for job in _all_of(status)}))


def _all_of(status: Status) -> tuple[Record, ...]:
    return (*status.records.live.values(), *status.jobs)


def _bare_record(job: Record, cause: str) -> Record:
    return Record(job.id, job.phase, job.run, job.queue, job.first_seen, Reason.INTERNAL_ERROR, _message(cause))


def _message(cause: str) -> str:
    return f"its details cannot be shown, because of {cause}. The log has its traceback"
