"""Renders the spec that a run started with, for a job that was edited since.

A retry or a restart after preemption often carries on from what the last attempt saved, so it must run the same
spec. Only a higher `run` takes up an edit. The fields that are updated in place follow Git all the same.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import orjson

from reconciler.compiler.declarations import Companion, JobDeclaration
from reconciler.compiler.jobs.rendering import Scope, render_job
from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.queues import Queue
from reconciler.workloads.registry import workloads_in


def as_started(
    job: Job,
    digest: str,
    declaration: JobDeclaration,
    companions: Sequence[Companion],
    queues: Mapping[str, Queue],
    scope: Scope,
) -> Job | None:
    """The job with the spec of an earlier declaration, or None if that spec does not have the given digest.

    It is rendered for the job's present queues, so their permissions and defaults apply as they are today.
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
        deadline=earlier.deadline,
        preemptible=earlier.preemptible,
        retries=earlier.retries,
        min_available=earlier.min_available,
        topology=earlier.topology,
        companion_files=earlier.companion_files,
    )


def _with_metadata_of(job: Job, earlier: Job, rendered: RenderedJob) -> RenderedJob:
    """The earlier rendering, with the labels and annotations that the job has now."""
    manifests = orjson.loads(rendered.objects)
    for _, workload in workloads_in(manifests):
        metadata = workload["metadata"]
        metadata["labels"] = _swapped(metadata.get("labels", {}), earlier.labels, job.labels)
        metadata["annotations"] = _swapped(metadata.get("annotations", {}), earlier.annotations, job.annotations)
    return replace(rendered, objects=orjson.dumps(manifests))


def _swapped(entries: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """The entries without the keys of `old`, and with those of `new`."""
    return {key: value for key, value in entries.items() if key not in old} | dict(new)
