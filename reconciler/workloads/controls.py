"""A job's controls, read from the fields of a Job document or from the annotations of a native manifest."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from reconciler.model.jobs import Dependency
from reconciler.model.objects import Manifest, dig
from reconciler.specs import fields
from reconciler.specs.documents import native
from reconciler.specs.documents.job import JobSpec
from reconciler.specs.fields import JobState, When
from reconciler.specs.yaml.reading import Document

_SECONDS = re.compile("[1-9][0-9]{0,8}")


@dataclass(frozen=True, slots=True)
class Controls:
    """What steers a job without changing what it runs."""

    priority: int
    priority_line: int
    run: int
    state: JobState
    time_limit: int | None
    preemptible: bool
    retries: int
    after: tuple[Dependency, ...]
    topology: str | None
    max_parallel: int | None = None
    min_available: int | None = None
    deadline: int | None = None
    matrix_run: int = 1
    trial_run: int = 0


def job_controls(document: Document, spec: JobSpec) -> Controls:
    return Controls(
        priority=spec.priority,
        priority_line=document.line(("spec", "priority")),
        run=max([spec.run, *spec.trial_runs.values()]),
        matrix_run=spec.run,
        trial_run=max(spec.trial_runs.values(), default=0),
        state=spec.state,
        time_limit=spec.time_limit,
        preemptible=spec.preemptible,
        retries=spec.retries,
        after=tuple(Dependency(a.job, a.when, document.line(("spec", "after", i))) for i, a in enumerate(spec.after)),
        topology=spec.topology.required if spec.topology else None,
        max_parallel=spec.max_parallel,
        min_available=spec.min_available,
    )


def native_controls(document: Document, notes: Mapping[str, str]) -> Controls:
    (priority, time_limit, preemptible), after = stated_controls(notes), notes.get(native.AFTER_ANNOTATION)
    line = document.line(("metadata", "annotations", native.AFTER_ANNOTATION))
    return Controls(
        priority=priority,
        priority_line=document.line(("metadata", "annotations", native.PRIORITY_ANNOTATION)),
        run=fields.parse_run(notes.get(native.RUN_ANNOTATION, 1)),
        state=cast(JobState, notes.get(native.STATE_ANNOTATION, "active")),
        time_limit=time_limit,
        deadline=own_deadline(document.value),
        preemptible=preemptible,
        retries=fields.parse_retries(notes.get(native.RETRIES_ANNOTATION, 0)),
        after=tuple(Dependency(n, cast(When, when), line) for n, when in fields.parse_after(after)) if after else (),
        topology=notes.get(native.TOPOLOGY_ANNOTATION),
    )


def own_deadline(manifest: Manifest) -> int | None:
    """The time that a manifest gives itself, or has Kueue give it. Its queue's default must not cut that short."""
    spec = manifest.get("spec")
    stated = (
        dig(spec, "activeDeadlineSeconds"),
        dig(spec, "runPolicy", "activeDeadlineSeconds"),
        dig(manifest, "metadata", "labels", "kueue.x-k8s.io/max-exec-time-seconds"),
    )
    return min((int(text) for text in map(str, stated) if _SECONDS.fullmatch(text)), default=None)


def stated_controls(notes: Mapping[str, str]) -> tuple[int, int | None, bool]:
    """The priority, time limit and `preemptible` in a workload's annotations. Raises ValueError for a bad one."""
    for key in notes.keys() & {native.PRIORITY_ANNOTATION, native.TIME_LIMIT_ANNOTATION, native.PREEMPTIBLE_ANNOTATION}:
        try:
            native.ANNOTATIONS[key](notes[key])
        except ValueError as error:
            raise ValueError(f"{key} {error}") from None
    limit = notes.get(native.TIME_LIMIT_ANNOTATION)
    priority = fields.parse_priority(notes.get(native.PRIORITY_ANNOTATION, "normal"))
    return (
        priority,
        fields.parse_time_limit(limit) if limit else None,
        notes.get(native.PREEMPTIBLE_ANNOTATION) != "false",
    )
