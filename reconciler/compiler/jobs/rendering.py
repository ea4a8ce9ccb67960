"""Renders one job for its queues, after checking that each of them permits it.

`render_job` renders the declared spec, and `as_started` the one that a run started with before the job was edited.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import orjson

from reconciler.compiler.confinement import paths_refusal
from reconciler.compiler.declarations import Companion, JobDeclaration
from reconciler.compiler.jobs.schedules import at_time
from reconciler.compiler.runtimes import nearest_runtimes
from reconciler.model.diagnostics import Diagnostic, error
from reconciler.model.jobs import Job, RenderedJob, RuntimeUse
from reconciler.model.queues import Queue
from reconciler.model.specs import SharedSpecs, Volume
from reconciler.scheduling.quota import QuotaTree
from reconciler.specs.documents.queue import RESERVED_NAMESPACES
from reconciler.specs.problems import Invalid, hint
from reconciler.workloads.files import config_map_for
from reconciler.workloads.job_template import JobTemplate
from reconciler.workloads.registry import workloads_in
from reconciler.workloads.rendering import render_for_queue
from reconciler.workloads.runtimes import template_with_runtime

JobOrErrors = Job | tuple[Diagnostic, ...]
"""The job, or its errors. There are no errors where the fault was reported with its file or its queue."""


class Scope(NamedTuple):
    """What a job is rendered with, beside its own queues."""

    shared: SharedSpecs
    ancestors: Mapping[str, tuple[str, ...]]
    """Each queue's name, with those of the queues above it."""


Render = Callable[[JobDeclaration, Sequence[Queue], Scope, tuple[Companion, ...]], JobOrErrors]


def scope_of(queues: Mapping[str, Queue], shared: SharedSpecs) -> Scope:
    tree = QuotaTree(queues)
    return Scope(shared, {name: tuple(queue.name for queue in tree.chain(name)) for name in queues})


def render_inputs(queue: Queue) -> object:
    """All that `render_job` reads of a queue, as a key for a cache. A change of quota or state leaves it equal."""
    pods = queue.has_pod_defaults, queue.pod_defaults, queue.node_selector, queue.max_grace_period, queue.backend
    return queue.name, queue.namespace, queue.permissions, pods


def render_job(
    job: JobDeclaration, queues: Sequence[Queue], scope: Scope, companions: tuple[Companion, ...]
) -> JobOrErrors:
    """The job with the objects that it becomes in each of its queues, or the errors that keep it from running."""
    result = _rendered(job, queues, scope, companions)
    if job.scheduled and isinstance(result, Job):
        render_at = partial(_rendered_at, job, queues, scope)
        result = replace(result, schedule=job.scheduled.schedule, render_at=render_at)
    if not (isinstance(result, Job) and job.job_template and job.job_template.runtime):
        return result
    (ref, line), renderings = job.job_template.runtime, []
    for queue, rendered in zip(queues, result.renderings, strict=True):
        declared = nearest_runtimes(scope.shared.runtimes.get(ref, ()), job.file, queue)
        render = partial(_under_runtime, job, queue, scope, companions)
        renderings.append(replace(rendered, runtime=RuntimeUse(ref=ref, line=line, declared=declared, render=render)))
    return replace(result, renderings=tuple(renderings))


def _rendered_at(job: JobDeclaration, queues: Sequence[Queue], scope: Scope, time: int) -> tuple[RenderedJob, ...]:
    """A schedule's template under the name of one time. It has passed every check under a name as long as that."""
    result = render_job(at_time(job, time), queues, scope, ())
    assert isinstance(result, Job)
    return result.renderings


def _under_runtime(
    job: JobDeclaration,
    queue: Queue,
    scope: Scope,
    companions: tuple[Companion, ...],
    outline: str | None,
    release: str,
) -> RenderedJob | tuple[str, ...]:
    """A TrainJob in one queue with the pods that a runtime gives it, which face the same checks as any job's."""
    assert job.job_template is not None
    job_template = job.job_template
    try:
        if outline is not None:
            job_template = template_with_runtime(job_template, queue, outline, release)
    except Invalid as invalid:
        return tuple(dict.fromkeys(each.message for each in invalid.problems))
    result = _rendered(replace(job, job_template=job_template), [queue], scope, companions)
    if isinstance(result, Job):
        return result.renderings[0]
    return tuple(each.message for each in result) or ("it mounts a claim, and some Volume has an error. Fix that",)


def _rendered(
    job: JobDeclaration, queues: Sequence[Queue], scope: Scope, companions: tuple[Companion, ...]
) -> JobOrErrors:
    """The job as its own template gives it, or its errors."""
    job_template, first = job.job_template, queues[0]
    errors = tuple(_unusable_queues(job, queues))
    if job_template is None:
        return errors
    if other := next((queue for queue in queues if queue.namespace != first.namespace), None):
        message = f'queues "{first.name}" and "{other.name}" have different namespaces. List only queues that share one'
        return (error(job.file, job.queue_line, message),)
    errors += tuple(error(job.file, *refusal) for queue in queues for refusal in _refusals(job_template, queue))
    errors += tuple(_companion_refusals(companions, queues))
    volumes = _volumes(job_template, scope.shared)
    errors += (*_bad_references(job, job_template, scope.shared), *_forbidden_volumes(job, queues, scope, volumes))
    manifests = [each.manifest for each in companions if each.manifest]
    if errors or len(manifests) < len(companions) or _lacks_an_input(job_template, queues, scope.shared):
        return errors
    renderings, files = [], config_map_for(job.name, job.files) if job.files else None
    for queue in queues:
        try:
            renderings.append(render_for_queue(job_template, queue, scope.shared, volumes, manifests, files))
        except Invalid as invalid:
            lead = f'with the settings of queue "{queue.name}",'
            return tuple(error(job.file, job.queue_line, f"{lead} {each.message}") for each in invalid.problems)
    if clashes := tuple(_name_clashes(renderings, companions)):
        return clashes
    return _assembled(job, job_template, first.namespace, renderings, companions)


def _assembled(
    job: JobDeclaration,
    job_template: JobTemplate,
    namespace: str,
    renderings: list[RenderedJob],
    companions: Sequence[Companion],
) -> Job:
    run_options = job_template.run_options
    digest = _digest(job_template.digest, [each.manifest for each in companions if each.manifest])
    if job.files:
        digest = hashlib.sha256(f"{digest} {job.files.digest}".encode()).hexdigest()[:32]
    return Job(
        id=f"{namespace}/{job.name}",
        file=job.file,
        line=job.line,
        renderings=tuple(renderings),
        digest=digest,
        priority=run_options.priority,
        run=run_options.run,
        matrix_run=run_options.matrix_run,
        trial_run=run_options.trial_run,
        state=run_options.state,
        time_limit=run_options.time_limit,
        deadline=run_options.deadline,
        total_time=run_options.total_time,
        not_before=run_options.not_before,
        preemptible=run_options.preemptible,
        retries=run_options.retries,
        min_available=run_options.min_available,
        after=run_options.after,
        topology=run_options.topology,
        topology_lines=job_template.topology_lines,
        flavors=tuple(name for name, _ in run_options.flavors),
        parent=job.parent and f"{namespace}/{job.parent}",
        trial=job.trial,
        max_parallel=run_options.max_parallel,
        user=run_options.user,
        notify=run_options.notify,
        handover=job_template.handover,
        companion_files=tuple(sorted({each.file for each in companions})),
        files=job.files.paths if job.files else (),
        labels=job_template.labels,
        annotations=job_template.annotations,
    )


def _lacks_an_input(job_template: JobTemplate, queues: Sequence[Queue], shared: SharedSpecs) -> bool:
    """Whether an error elsewhere hides something that the job needs: a Size, a Volume or its queue's podDefaults."""
    return (
        not all(_of_kind(kind, shared).get(name) for kind, name, _ in job_template.references)
        or (bool(job_template.claims) and shared.has_unknown_volume)
        or any(queue.has_pod_defaults and not queue.pod_defaults for queue in queues)
    )


def _name_clashes(renderings: Sequence[RenderedJob], companions: Sequence[Companion]) -> Iterator[Diagnostic]:
    """An error for each companion that has the kind and name of another object of its job.

    Of two such objects only the first would be created. The companions are the last objects of a rendered job.
    """
    if not companions:
        return
    for rendered in renderings:
        names = [f'{each["kind"]} "{each["metadata"]["name"]}"' for each in orjson.loads(rendered.objects)]
        for index, companion in enumerate(companions, len(names) - len(companions)):
            if names[index] in names[:index]:
                yield error(companion.file, companion.line, f"its job already has a {names[index]}. Rename this one")


def _digest(own: str, companions: list[bytes]) -> str:
    """The job's digest with its companions in it, so that editing a companion counts as editing the job."""
    if not companions:
        return own
    texts = sorted(orjson.dumps(orjson.loads(each), option=orjson.OPT_SORT_KEYS) for each in companions)
    return hashlib.sha256(b"".join([own.encode(), *texts])).hexdigest()[:32]


def _volumes(job_template: JobTemplate, shared: SharedSpecs) -> list[Volume]:
    """The Volumes that a job mounts. A pod that names a Volume's claim itself mounts that Volume too."""
    if not (job_template.references or job_template.claims):
        return []
    named = {name for kind, name, _ in job_template.references if kind == "Volume"}
    return [v for v in shared.volumes.values() if v and (v.name in named or v.claim in job_template.claims)]


def _bad_references(job: JobDeclaration, job_template: JobTemplate, shared: SharedSpecs) -> Iterator[Diagnostic]:
    """An error for each Size or Volume that the job names and that no file declares."""
    for kind, name, line in job_template.references:
        known = _of_kind(kind, shared)
        if name not in known:
            advice = hint(name, sorted(known)) if known else "Declare it"
            yield error(job.file, line, f'unknown {kind} "{name}". {advice}')


def _of_kind(kind: str, shared: SharedSpecs) -> Mapping[str, object]:
    """The Sizes or the Volumes, by name. None stands for one that is declared with errors."""
    return shared.sizes if kind == "Size" else shared.volumes


def _forbidden_volumes(
    job: JobDeclaration, queues: Sequence[Queue], scope: Scope, volumes: list[Volume]
) -> Iterator[Diagnostic]:
    """An error for each Volume that is neither for one of the job's queues nor for a queue above it."""
    for queue in queues:
        for volume in volumes:
            if volume.queues is not None and not set(volume.queues) & set(scope.ancestors[queue.name]):
                message = f'Volume "{volume.name}" is not for queue "{queue.name}". Have the queue added to its queues'
                yield error(job.file, job.queue_line, message)


def _unusable_queues(job: JobDeclaration, queues: Sequence[Queue]) -> Iterator[Diagnostic]:
    """An error for each queue that takes no jobs from this file, or none at all."""
    for queue in queues:
        if refusal := paths_refusal(queue, job.file, "jobs"):
            yield error(job.file, job.queue_line, f"{refusal}. Move the file, or use another queue")
        # The Queue has an error of its own, but a spec of it that was recorded earlier may still be in force.
        if queue.namespace in RESERVED_NAMESPACES:
            message = f'queue "{queue.name}" has the reserved namespace "{queue.namespace}". Use another queue'
            yield error(job.file, job.queue_line, message)


def _companion_refusals(companions: Sequence[Companion], queues: Sequence[Queue]) -> Iterator[Diagnostic]:
    """An error for each privilege that a companion needs and one of the queues does not grant."""
    for companion in companions:
        for restriction, line in companion.privileges:
            for queue in queues:
                if not restriction.is_allowed_in(queue):
                    yield error(companion.file, line, restriction.refusal(queue.name))


def _refusals(job_template: JobTemplate, queue: Queue) -> Iterator[tuple[int, str]]:
    """The line and the message for each thing that the job asks for and the queue does not allow."""
    permissions, subject = queue.permissions, f'queue "{queue.name}"'
    priority, most = job_template.run_options.priority, permissions.max_priority
    if most is not None and priority > most:
        yield (
            job_template.run_options.priority_line,
            f"priority {priority} is above the {most} that {subject} allows. Lower it",
        )
    for restriction, line in job_template.privileges:
        if not restriction.is_allowed_in(queue):
            yield line, restriction.refusal(queue.name)
    if job_template.namespace and job_template.namespace[0] != queue.namespace:
        stated, line = job_template.namespace
        # Without its namespace, an export would be created a second time beside the object that still runs.
        advice = "To adopt it, name a queue of its namespace" if job_template.handover else "Remove the namespace"
        yield line, f'{subject} runs its jobs in namespace "{queue.namespace}", not "{stated}". {advice}'


def as_started(
    job: Job,
    digest: str,
    declaration: JobDeclaration,
    companions: Sequence[Companion],
    queues: Mapping[str, Queue],
    scope: Scope,
) -> Job | None:
    """The job with the spec of an earlier declaration, or None if that spec does not have the given digest.

    A retry or a restart after preemption often carries on from what the last attempt saved, so it must run the same
    spec. Only a higher `run` takes up an edit, and the fields that are updated in place follow Git all the same. The
    spec is rendered for the job's present queues, so their permissions and defaults apply as they are today.
    """
    own_queues = [queues[rendered.queue] for rendered in job.renderings]
    earlier = render_job(replace(declaration, file=job.file), own_queues, scope, tuple(companions))
    if not isinstance(earlier, Job) or earlier.digest != digest:
        return None
    return replace(
        job,
        renderings=tuple(_with_metadata_of(job, earlier, rendered) for rendered in earlier.renderings),
        digest=earlier.digest,
        edited_digest=job.digest,
        render_at=earlier.render_at and partial(_earlier_at, job, earlier),
        deadline=earlier.deadline,
        preemptible=earlier.preemptible,
        retries=earlier.retries,
        min_available=earlier.min_available,
        topology=earlier.topology,
        companion_files=earlier.companion_files,
    )


def _earlier_at(job: Job, earlier: Job, time: int) -> tuple[RenderedJob, ...]:
    """An earlier template under the name of one time, with the labels and annotations that the job has now."""
    assert earlier.render_at is not None
    return tuple(_with_metadata_of(job, earlier, rendered) for rendered in earlier.render_at(time))


def _with_metadata_of(job: Job, earlier: Job, rendered: RenderedJob) -> RenderedJob:
    """The earlier rendering, with the labels and annotations that the job has now."""
    manifests = orjson.loads(rendered.objects)
    for _, workload in workloads_in(manifests):
        metadata = workload["metadata"]
        metadata["labels"] = _swapped(metadata.get("labels", {}), earlier.labels, job.labels)
        metadata["annotations"] = _swapped(metadata.get("annotations", {}), earlier.annotations, job.annotations)
    use = rendered.runtime and replace(rendered.runtime, render=partial(_relabelled, job, earlier, rendered.runtime))
    return replace(rendered, objects=orjson.dumps(manifests), runtime=use)


def _relabelled(
    job: Job, earlier: Job, use: RuntimeUse, outline: str | None, release: str
) -> RenderedJob | tuple[str, ...]:
    """An earlier TrainJob under a runtime, with the labels and annotations that the job has now."""
    result = use.render(outline, release)
    return _with_metadata_of(job, earlier, result) if isinstance(result, RenderedJob) else result


def _swapped(entries: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """The entries without the keys of `old`, and with those of `new`."""
    return {key: value for key, value in entries.items() if key not in old} | dict(new)
