"""Compiles a document that has a schedule: a Job, a native manifest with the annotation, or a CronJob.

Compiled specs know no clock. So such a document gives the jobs that it would give without its schedule, as templates,
each with a way to render it again under the name of a time. `planning/schedules/` makes the times from those.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from reconciler.compiler.declarations import JobDeclaration, Scheduled
from reconciler.compiler.jobs.matrix import under_name
from reconciler.model.adoption import ADOPT_ANNOTATION
from reconciler.model.cron import Cron
from reconciler.model.objects import BATCH_JOB, Manifest, dig
from reconciler.model.schedules import SUFFIX, Schedule, job_name_at, time_name
from reconciler.model.times import Instant
from reconciler.specs.documents import native
from reconciler.specs.documents.matrix import BY_TRIAL
from reconciler.specs.documents.schedule import CronJobSpec, ScheduleSpec, parse_cron, parse_overlap
from reconciler.specs.fields import API_VERSION
from reconciler.specs.names import MAX_NAME
from reconciler.specs.problems import Invalid, Path, Problem, below, refuse, texts_in
from reconciler.specs.validation import validate
from reconciler.specs.yaml.composing import Source
from reconciler.specs.yaml.reading import Document
from reconciler.workloads.live import mapping

JobsOf = Callable[[Document, JobDeclaration], list[JobDeclaration]]
"""Gives the jobs that a document stands for, from a declaration with only its name and queues. Raises Invalid."""

_NAME: Path = ("metadata", "name")
_ANNOTATIONS = ("metadata", "annotations")


def scheduled_or_not(jobs_of: JobsOf, document: Document, bare: JobDeclaration) -> list[JobDeclaration]:
    """The jobs of a document, which are templates if it has a schedule. Raises Invalid."""
    value = document.value
    if value.get("kind") == "CronJob":
        return _of_cron_job(jobs_of, document, bare)
    stated = dig(value, "spec", "schedule") if value.get("apiVersion") == API_VERSION else None
    if isinstance(stated, dict):
        _refuse_placeholders(stated)
    jobs = jobs_of(document, bare)
    schedule = _annotated(value) if stated is None else ScheduleSpec.model_validate(stated).as_schedule()
    if schedule is None:
        return jobs
    if any(job.job_template and job.job_template.handover for job in jobs):
        message = f'a manifest with a schedule cannot stand for a live object. Set {ADOPT_ANNOTATION} to "false"'
        raise Invalid([Problem((*_ANNOTATIONS, native.SCHEDULE_ANNOTATION), message)])
    return _as_templates(jobs, schedule, partial(_jobs_under, jobs_of, document, bare), bare.name)


def at_time(job: JobDeclaration, time: Instant) -> JobDeclaration:
    """A template's declaration under the name that it has at one time of its schedule."""
    assert job.scheduled is not None
    schedule = job.parent or job.name
    renamed = job.scheduled.jobs_under(time_name(schedule, time))[job.trial]
    name = job_name_at(schedule, time, job.name if job.trial else "")
    return replace(job, name=name, job_template=under_name(renamed, name)[0].job_template, scheduled=None)


def _refuse_placeholders(stated: Manifest) -> None:
    message = "all trials share their schedule. Write it out, or write a job for each"
    refuse(Problem(("spec", "schedule", *path), message) for path, text in texts_in(stated) if "${{" in text)


def _annotated(value: Manifest) -> Schedule | None:
    """The schedule in the annotations of a manifest, which must have been validated."""
    annotations = dig(value, *_ANNOTATIONS)
    if not annotations:
        return None
    if native.SCHEDULE_ANNOTATION not in annotations:
        idle = (key for key in (native.TIME_ZONE_ANNOTATION, native.OVERLAP_ANNOTATION) if key in annotations)
        refuse(Problem((*_ANNOTATIONS, key), f"{key} needs {native.SCHEDULE_ANNOTATION}. Add that") for key in idle)
        return None
    cron = Cron(
        parse_cron(annotations[native.SCHEDULE_ANNOTATION]), annotations.get(native.TIME_ZONE_ANNOTATION, "UTC")
    )
    return Schedule(cron, parse_overlap(annotations.get(native.OVERLAP_ANNOTATION, "skip")))


def _as_templates(
    jobs: list[JobDeclaration], schedule: Schedule, jobs_under: Callable[[str], Mapping[str, JobDeclaration]], name: str
) -> list[JobDeclaration]:
    """The jobs with their schedule. Raises Invalid if the names of its times would be too long."""

    def problems_with(stem: str) -> list[Problem]:
        try:
            jobs_under(time_name(stem, 0))
        except Invalid as invalid:
            return invalid.problems
        return []

    if problems := problems_with(name):
        most = bisect_left(range(1, MAX_NAME + 1), True, key=lambda length: bool(problems_with("n" * length)))
        message = f"each time adds {SUFFIX} characters to the name, which is then too long. Use at most {most}"
        raise Invalid([Problem(_NAME, message)] if 0 < most < len(name) else problems)
    # All trials of a time are rendered in a row, and share one expansion of their matrix.
    scheduled = Scheduled(schedule, lru_cache(maxsize=1)(jobs_under))
    return [replace(job, scheduled=scheduled) for job in jobs]


def _jobs_under(jobs_of: JobsOf, document: Document, bare: JobDeclaration, name: str) -> dict[str, JobDeclaration]:
    """The jobs that a document would give under another name, by the hashes of their trials. Raises Invalid."""
    if len(name) > MAX_NAME:
        raise Invalid([Problem(_NAME, "the name is too long")])
    value = document.value
    spec = {key: item for key, item in value["spec"].items() if key not in BY_TRIAL}
    renamed = replace(document, value=value | {"metadata": value["metadata"] | {"name": name}, "spec": spec})
    return {job.trial: job for job in jobs_of(renamed, replace(bare, name=name))}


def _of_cron_job(jobs_of: JobsOf, document: Document, bare: JobDeclaration) -> list[JobDeclaration]:
    """The batch Job in a CronJob, as a template. The CronJob itself is never created."""
    value = document.value
    if value.get("apiVersion") != BATCH_JOB.api_version:
        raise Invalid([Problem(("apiVersion",), f"a CronJob's apiVersion is {BATCH_JOB.api_version}. Set that")])
    spec, problems = validate(CronJobSpec, value.get("spec") or {})
    if spec is None:
        raise Invalid(below(("spec",), problems))
    job = _JobOfCronJob(document.file, _batch_job(value, spec), document._packed)
    own = (native.SCHEDULE_ANNOTATION, native.TIME_ZONE_ANNOTATION, native.OVERLAP_ANNOTATION)
    try:
        stated = (key for key in own if key in mapping(dig(job.value, *_ANNOTATIONS)))
        refuse(Problem((*_ANNOTATIONS, key), f"a CronJob has its own field for {key}. Remove this") for key in stated)
        jobs_under = partial(_jobs_under, jobs_of, job, bare)
        return _as_templates(jobs_of(job, bare), spec.as_schedule(), jobs_under, bare.name)
    except Invalid as invalid:
        raise Invalid([Problem(_in_cron_job(path), message) for path, message in invalid.problems]) from None


def _batch_job(cron_job: Manifest, spec: CronJobSpec) -> Manifest:
    """The Job in a CronJob, with the labels and annotations of both. An exported one stands for no live object."""
    metadata = {key: item for key, item in mapping(cron_job.get("metadata")).items() if key != "uid"}
    for part in ("labels", "annotations"):
        if inner := mapping(spec.job_template.metadata.get(part)):
            metadata[part] = {**inner, **mapping(metadata.get(part))}
    if ADOPT_ANNOTATION in mapping(metadata.get("annotations")):
        raise Invalid([Problem((*_ANNOTATIONS, ADOPT_ANNOTATION), "a CronJob cannot be adopted. Remove this")])
    return cron_job | {"kind": BATCH_JOB.kind, "metadata": metadata, "spec": spec.job_template.spec}


def _in_cron_job(path: Path) -> Path:
    """Where a path of the batch Job lies in its CronJob."""
    return ("spec", "jobTemplate", *path) if path[:1] == ("spec",) else path


@dataclass(frozen=True, slots=True)
class _JobOfCronJob(Document):
    """The batch Job in a CronJob, with the lines that its values have there."""

    def _nearest(self, path: Path) -> tuple[Source, bool]:
        return Document._nearest(self, _in_cron_job(path))
