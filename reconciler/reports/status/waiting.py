"""What `wait` has found, and how it prints that."""

from collections import Counter
from typing import Any, NamedTuple

from reconciler.model.absence import Absence
from reconciler.model.phases import FINAL, Phase
from reconciler.model.reasons import reason_text
from reconciler.model.records import Record
from reconciler.model.results import describe_result
from reconciler.reports.absence import absence_json, absence_lines
from reconciler.reports.parts import VERSION
from reconciler.reports.text import count, plain, table

TIMED_OUT = 5
_LISTED = 20


class Awaited(NamedTuple):
    """One run of a job that is waited for."""

    id: str
    run: int
    record: Record | None
    """None until the records have that run."""
    why_never: str = ""
    """Why the run will not come to an end, as things are."""

    @property
    def phase(self) -> Phase | None:
        return self.record.phase if self.record else None

    @property
    def why(self) -> str:
        if self.why_never or self.record is None:
            return self.why_never or "the reconciler has not recorded this run yet"
        return reason_text(self.record.reason, self.record.message)


class Waited(NamedTuple):
    """How all the awaited runs stand."""

    jobs: tuple[Awaited, ...]
    revision: str | None
    simulated: bool
    has_records: bool
    """False if there is no status branch yet."""
    absence: Absence | None = None
    """The sign that nothing is reconciling, if there is one."""

    @property
    def is_over(self) -> bool:
        return all(job.phase in FINAL or job.why_never for job in self.jobs)

    @property
    def exit_status(self) -> int:
        if not self.is_over:
            return TIMED_OUT
        return int(any(job.phase is not Phase.SUCCEEDED for job in self.jobs))


def progress_text(waited: Waited) -> str:
    """One line on what is waited for, and on whether anything is there to bring that about."""
    if waited.absence and not waited.is_over:
        return f"{_progress(waited).rstrip('.')}. {waited.absence.message}"
    return _progress(waited)


def _progress(waited: Waited) -> str:
    if not waited.has_records:
        which = "simulated" if waited.simulated else "real"
        return f"There are no {which} records yet. Waiting for `reconciler apply` or `run` to write them."
    if len(waited.jobs) > 1:
        return f"{count(len(waited.jobs), 'job')}: {_by_phase(waited)}."
    (job,) = waited.jobs
    return f"{job.id}, run {job.run}: " + ". ".join(filter(None, (job.phase, job.why)))


def waited_text(waited: Waited) -> str:
    """The jobs that did not succeed come first, since a long list is cut."""
    jobs = sorted(waited.jobs, key=lambda job: job.phase is Phase.SUCCEEDED)[:_LISTED]
    results = [describe_result(job.record.result) if job.record else "" for job in jobs]
    rows = [
        (job.id, job.phase or "-", str(job.run), *([result] if any(results) else []), job.why)
        for job, result in zip(jobs, results, strict=True)
    ]
    lines = table(("JOB", "PHASE", "RUN", *(["RESULT"] if any(results) else []), "WHY"), rows)
    if len(waited.jobs) > _LISTED:
        lines.append(plain(f"and {len(waited.jobs) - _LISTED:,} more. In all: {_by_phase(waited)}."))
    if not waited.is_over:
        lines += ["The time to wait is over. The jobs go on.", *absence_lines(waited.absence)]
    return "\n".join(lines)


def waited_json(waited: Waited) -> dict[str, Any]:
    jobs = [
        {
            "id": job.id,
            "run": job.run,
            "phase": job.phase,
            "reason": (job.record and job.record.reason) or None,
            "message": job.why_never or (job.record.message if job.record else job.why),
            "result": dict(job.record.result) if job.record and job.record.result else None,
        }
        for job in waited.jobs
    ]
    return {
        "version": VERSION,
        "revision": waited.revision,
        "simulated": waited.simulated,
        "timedOut": not waited.is_over,
        **absence_json(waited.absence),
        "jobs": jobs,
    }


def _by_phase(waited: Waited) -> str:
    phases = Counter(job.phase or "not recorded" for job in waited.jobs)
    return ", ".join(f"{number:,} {phase}" for phase, number in sorted(phases.items()))
