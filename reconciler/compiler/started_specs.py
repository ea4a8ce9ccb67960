"""The spec that a run started with, for a job that was edited since.

A retry or a restart after an eviction often carries on from what the last attempt saved, so it must run the same
spec. Only a higher `run` takes up an edit. The fields that are updated in place follow Git all the same.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import orjson

from reconciler.compiler.file import JobClaim
from reconciler.compiler.jobs import Scope, bind
from reconciler.compiler.shared import Companion
from reconciler.model.jobs import Job, RenderedJob
from reconciler.model.specs import Specs
from reconciler.scheduling.quota import QuotaTree
from reconciler.workloads.registry import workloads_in


def as_started(job: Job, digest: str, claim: JobClaim, companions: Sequence[Companion], specs: Specs) -> Job | None:
    """The job with the spec of an earlier declaration, or None if that spec does not have the given digest.

    It is rendered for the job's present queues, so their permissions and defaults apply as they are today.
    """
    tree = QuotaTree(specs.queues)
    queues = [specs.queues[rendered.queue] for rendered in job.renderings]
    scope = Scope(specs.shared, {queue.name: tuple(link.name for link in tree.chain(queue.name)) for queue in queues})
    earlier = bind(replace(claim, file=job.file), queues, scope, tuple(companions))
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
    """The earlier variant, with the labels and annotations that the job has now."""
    manifests = orjson.loads(rendered.objects)
    for _, workload in workloads_in(manifests):
        metadata = workload["metadata"]
        metadata["labels"] = _swapped(metadata.get("labels", {}), earlier.labels, job.labels)
        metadata["annotations"] = _swapped(metadata.get("annotations", {}), earlier.annotations, job.annotations)
    return replace(rendered, objects=orjson.dumps(manifests))


def _swapped(entries: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in entries.items() if key not in old} | dict(new)
