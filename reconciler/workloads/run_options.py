"""A job's run options, read from the fields of a Job document or from the annotations of a native manifest."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from reconciler.model.jobs import Dependency
from reconciler.model.notifications import Notify
from reconciler.model.objects import Manifest, dig
from reconciler.model.topology import Topology
from reconciler.specs import fields
from reconciler.specs.documents import native
from reconciler.specs.documents.job import JobSpec
from reconciler.specs.documents.notify import EVENTS_ANNOTATION, TO_ANNOTATION
from reconciler.specs.problems import Path
from reconciler.specs.yaml.reading import Document

_TOPOLOGY_ANNOTATIONS = (native.TOPOLOGY_ANNOTATION, native.PREFERRED_TOPOLOGY_ANNOTATION)
_SECONDS = re.compile("[1-9][0-9]{0,8}")
_NO_LINES: Mapping[str, int] = {}
"""One empty map for all jobs with no topology, which saves memory in a backlog."""


@dataclass(frozen=True, slots=True)
class RunOptions:
    """The options that say whether, when and for how long a job runs, as opposed to what it runs."""

    priority: int
    priority_line: int
    """The line that states the priority, for the error if the queue does not allow it."""
    run: int
    """The run that is asked for. For a trial, it is the greater of `matrix_run` and `trial_run`."""
    state: fields.JobState
    time_limit: int | None
    preemptible: bool
    retries: int
    after: tuple[Dependency, ...]
    topology: Topology | None
    topology_lines: Mapping[str, int]
    """The line that names each label of the topology."""
    flavors: tuple[tuple[str, int], ...] = ()
    """Each flavor that the job names, with its line."""
    max_parallel: int | None = None
    min_available: int | None = None
    deadline: int | None = None
    """The seconds that a native manifest gives itself. See `own_deadline`."""
    total_time: int | None = None
    not_before: int = 0
    matrix_run: int = 1
    trial_run: int = 0
    """The run that `trialRuns` asks of this trial, or 0."""
    user: str = ""
    notify: Notify | None = None
    notify_lines: tuple[int, ...] = ()
    """The line of `notify`, and then that of each of its receivers."""


def job_run_options(document: Document, spec: JobSpec) -> RunOptions:
    """The run options in the fields of a Job document."""
    return RunOptions(
        priority=spec.priority,
        priority_line=document.line(("spec", "priority")),
        run=max([spec.run, *spec.trial_runs.values()]),
        matrix_run=spec.run,
        trial_run=max(spec.trial_runs.values(), default=0),
        state=_state(spec),
        time_limit=spec.time_limit,
        total_time=spec.resume.total_time if spec.resume else None,
        not_before=spec.not_before or 0,
        preemptible=spec.preemptible,
        retries=spec.retries,
        after=tuple(Dependency(a.job, a.when, document.line(("spec", "after", i))) for i, a in enumerate(spec.after)),
        topology=Topology(spec.topology.required or "", tuple(spec.topology.preferred)) if spec.topology else None,
        topology_lines=_lines_of_levels(document, spec) if spec.topology else _NO_LINES,
        flavors=tuple((name, document.line(("spec", "flavors", i))) for i, name in enumerate(spec.flavors)),
        max_parallel=spec.max_parallel,
        min_available=spec.min_available,
        user=spec.user or "",
        notify=spec.notify.stated() if spec.notify else None,
        notify_lines=_lines_of_notify(document, spec.notify.to or []) if spec.notify else (),
    )


def _state(spec: JobSpec) -> fields.JobState:
    """The job's state. A trial's entry in `trialStates` takes the place of its matrix's, unless that is stopped."""
    if spec.state == "stopped" or not spec.trial_states:
        return spec.state
    return next(iter(spec.trial_states.values()))


def native_run_options(document: Document, annotations: Mapping[str, str]) -> RunOptions:
    """The run options in the annotations of a native manifest, which must have been validated."""
    priority, time_limit, preemptible = stated_run_options(annotations)
    after, topology = annotations.get(native.AFTER_ANNOTATION), stated_topology(annotations)
    line = document.line(("metadata", "annotations", native.AFTER_ANNOTATION))
    notify = stated_notify(annotations)
    return RunOptions(
        priority=priority,
        priority_line=document.line(("metadata", "annotations", native.PRIORITY_ANNOTATION)),
        run=fields.parse_run(annotations.get(native.RUN_ANNOTATION, 1)),
        state=cast(fields.JobState, annotations.get(native.STATE_ANNOTATION, "active")),
        time_limit=time_limit,
        deadline=own_deadline(document.value),
        total_time=_parsed(annotations, native.RESUME_ANNOTATION),
        not_before=_parsed(annotations, native.NOT_BEFORE_ANNOTATION) or 0,
        user=stated_user(annotations),
        notify=notify,
        notify_lines=_lines_of_annotated_notify(document, notify) if notify else (),
        preemptible=preemptible,
        flavors=tuple(
            (name, document.line(("metadata", "annotations", native.FLAVORS_ANNOTATION)))
            for name in stated_flavors(annotations)
        ),
        retries=fields.parse_retries(annotations.get(native.RETRIES_ANNOTATION, 0)),
        after=tuple(Dependency(n, cast(fields.When, when), line) for n, when in fields.parse_after(after))
        if after
        else (),
        topology=topology,
        topology_lines=_lines_of_annotated_levels(document, topology) if topology else _NO_LINES,
    )


def stated_topology(annotations: Mapping[str, str]) -> Topology | None:
    """The topology that a workload's annotations ask for all its pods. Raises ValueError for a bad one."""
    required, preferred = (_parsed(annotations, key) for key in _TOPOLOGY_ANNOTATIONS)
    return Topology(required or "", preferred or ()) if required or preferred else None


def _parsed(annotations: Mapping[str, str], key: str) -> Any:
    """The value of an annotation, or None if there is none. Raises ValueError, with the key, for a bad one."""
    try:
        return native.ANNOTATIONS[key](annotations[key]) if key in annotations else None
    except ValueError as error:
        raise ValueError(f"{key} {error}") from None


def _lines_of_levels(document: Document, spec: JobSpec) -> Mapping[str, int]:
    assert spec.topology is not None
    paths: dict[str, Path] = {label: ("preferred", index) for index, label in enumerate(spec.topology.preferred)}
    if spec.topology.required:
        paths[spec.topology.required] = ("required",)
    return {label: document.line(("spec", "topology", *path)) for label, path in paths.items()}


def _lines_of_annotated_levels(document: Document, topology: Topology) -> Mapping[str, int]:
    required, preferred = (document.line(("metadata", "annotations", key)) for key in _TOPOLOGY_ANNOTATIONS)
    return {label: required if label == topology.required else preferred for label in topology.labels}


def _lines_of_notify(document: Document, receivers: list[str]) -> tuple[int, ...]:
    lines = (document.line(("spec", "notify", "to", receivers.index(name))) for name in dict.fromkeys(receivers))
    return document.line(("spec", "notify")), *lines


def _lines_of_annotated_notify(document: Document, notify: Notify) -> tuple[int, ...]:
    events, to = (document.line(("metadata", "annotations", key)) for key in (EVENTS_ANNOTATION, TO_ANNOTATION))
    return events, *(to for _ in notify.to or ())


def stated_notify(annotations: Mapping[str, str]) -> Notify | None:
    """What a workload's annotations say of notifications, if anything. Raises ValueError for a bad one."""
    events, to = _parsed(annotations, EVENTS_ANNOTATION), _parsed(annotations, TO_ANNOTATION)
    return None if events is None and to is None else Notify(events, to)


def stated_flavors(annotations: Mapping[str, str]) -> tuple[str, ...]:
    """The flavors that a workload's annotation names. Raises ValueError if that is no list of names."""
    if native.FLAVORS_ANNOTATION not in annotations:
        return ()
    try:
        return fields.parse_flavors(annotations[native.FLAVORS_ANNOTATION])
    except ValueError as error:
        raise ValueError(f"{native.FLAVORS_ANNOTATION} {error}") from None


def own_deadline(manifest: Manifest) -> int | None:
    """The seconds that a manifest gives itself, or has Kueue give it. Its queue's default must not cut them short."""
    spec = manifest.get("spec")
    stated = (
        dig(spec, "activeDeadlineSeconds"),
        dig(spec, "runPolicy", "activeDeadlineSeconds"),
        dig(manifest, "metadata", "labels", "kueue.x-k8s.io/max-exec-time-seconds"),
    )
    return min((int(text) for text in map(str, stated) if _SECONDS.fullmatch(text)), default=None)


def stated_user(annotations: Mapping[str, str]) -> str:
    """The user in a workload's annotations, or "". Raises ValueError for a bad one."""
    try:
        return fields.parse_user(annotations[native.USER_ANNOTATION]) if native.USER_ANNOTATION in annotations else ""
    except ValueError as error:
        raise ValueError(f"{native.USER_ANNOTATION} {error}") from None


def stated_run_options(annotations: Mapping[str, str]) -> tuple[int, int | None, bool]:
    """The priority, time limit and `preemptible` in a workload's annotations. Raises ValueError for a bad one."""
    for key in annotations.keys() & {
        native.PRIORITY_ANNOTATION,
        native.TIME_LIMIT_ANNOTATION,
        native.PREEMPTIBLE_ANNOTATION,
    }:
        try:
            native.ANNOTATIONS[key](annotations[key])
        except ValueError as error:
            raise ValueError(f"{key} {error}") from None
    limit = annotations.get(native.TIME_LIMIT_ANNOTATION)
    return (
        fields.parse_priority(annotations.get(native.PRIORITY_ANNOTATION, "normal")),
        fields.parse_time_limit(limit) if limit else None,
        annotations.get(native.PREEMPTIBLE_ANNOTATION) != "false",
    )
