"""The spec that a run started with, for a job that was edited since.

A retry or a restart after an eviction often carries on from what the last attempt saved, so it must run the same
spec. Only a higher `run` takes up an edit. The fields that are updated in place follow Git all the same.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import orjson

from reconciler.model.jobs import Job, Variant
from reconciler.model.phases import FINAL
from reconciler.model.records import Record
from reconciler.model.specs import Specs
from reconciler.planning.attachments import Companion
from reconciler.planning.binding import Scope, bind
from reconciler.planning.declarations import JobClaim
from reconciler.scheduling.quota import QuotaTree
from reconciler.workloads.registry import workloads_in


def has_run(record: Record) -> bool:
    """Whether a pod of the record's present run may have run. An attempt that is still open counts."""
    return any(attempt.run == record.run and not attempt.unstarted for attempt in record.attempts)


def is_edited(job: Job, record: Record | None) -> bool:
    """Whether the job has another spec than its unfinished run started with, and asks for no further run."""
    if record is None or record.phase in FINAL or record.submitted or job.run > record.run:
        return False
    return record.digest not in ("", job.digest) and has_run(record)


def as_started(job: Job, digest: str, claim: JobClaim, companions: Sequence[Companion], specs: Specs) -> Job | None:
    """The job with the spec of an earlier declaration, or None if that spec does not have the given digest.

    It is rendered for the job's present queues, so their permissions and defaults apply as they are today.
    """
    tree = QuotaTree(specs.queues)
    queues = [specs.queues[variant.queue] for variant in job.variants]
    scope = Scope(specs.library, {queue.name: tuple(link.name for link in tree.chain(queue.name)) for queue in queues})
    earlier = bind(replace(claim, file=job.file), queues, scope, tuple(companions))
    if not isinstance(earlier, Job) or earlier.digest != digest:
        return None
    return replace(
        job,
        variants=tuple(_with_metadata_of(job, earlier, variant) for variant in earlier.variants),
        digest=earlier.digest,
        edited_digest=job.digest,
        deadline=earlier.deadline,
        preemptible=earlier.preemptible,
        retries=earlier.retries,
        min_available=earlier.min_available,
        topology=earlier.topology,
        companion_files=earlier.companion_files,
    )


def _with_metadata_of(job: Job, earlier: Job, variant: Variant) -> Variant:
    """The earlier variant, with the labels and annotations that the job has now."""
    manifests = orjson.loads(variant.objects)
    for _, workload in workloads_in(manifests):
        metadata = workload["metadata"]
        metadata["labels"] = _swapped(metadata.get("labels", {}), earlier.labels, job.labels)
        metadata["annotations"] = _swapped(metadata.get("annotations", {}), earlier.annotations, job.annotations)
    return replace(variant, objects=orjson.dumps(manifests))


def _swapped(entries: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in entries.items() if key not in old} | dict(new)
