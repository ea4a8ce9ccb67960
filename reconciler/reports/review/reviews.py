"""The formats of a review, and the one for programs. `plan_schema` describes it."""

from dataclasses import asdict
from typing import Any

from reconciler.model.plan import SyncStep
from reconciler.model.quantities import Resources, format_resources, in_hours
from reconciler.model.times import format_instant
from reconciler.model.views.review import JobChange, QueueChange, Review
from reconciler.reports.review.consequences import shift, snapshot_age, victims_by_job
from reconciler.reports.review.plans import VERSION, estimate_json, job_json, quota_json
from reconciler.reports.status.ages import age_json


def review_json(review: Review) -> dict[str, Any]:
    victims = victims_by_job(review)
    return {
        "version": VERSION,
        "revision": review.plan.revision,
        "base": review.base,
        "plannedAt": format_instant(review.now),
        "simulated": review.simulated,
        **age_json(snapshot_age(review)),
        "jobs": [
            _job_json(job, review.now) | {"evicts": [victim.row.id for victim in victims.get(job.row.id, ())]}
            for job in sorted(review.jobs, key=lambda job: job.row.id)
        ],
        "queues": [_queue_json(change) for change in review.queues],
        "objects": [_object_json(step) for step in review.sync_steps],
        "diagnostics": [asdict(diagnostic) for diagnostic in review.diagnostics],
        "inherited": [asdict(diagnostic) for diagnostic in review.inherited],
    }


def _job_json(job: JobChange, now: int) -> dict[str, Any]:
    before = job.before
    return {
        **job_json(job.row),
        **estimate_json(job.estimate),
        "change": job.change,
        "matrix": job.parent or None,
        "file": job.file or None,
        "line": job.line if job.file else None,
        "neverRuns": job.never,
        "lostHours": _hours(job.lost),
        "maxCostHours": None if job.cost is None else _hours(job.cost),
        "before": before
        and {"action": before.action, "reason": before.reason or None} | estimate_json(job.estimate_before),
        "startShiftSeconds": shift(job, now),
    }


def _hours(used: Resources) -> dict[str, float]:
    return {name: in_hours(name, used[name]) for name in sorted(used)}


def _queue_json(change: QueueChange) -> dict[str, Any]:
    row = change.row
    return quota_json(row.queue, row.used) | {
        "action": row.action,
        "usedAfter": format_resources(row.used_after),
        "fields": [asdict(field) for field in change.fields],
    }


def _object_json(step: SyncStep) -> dict[str, Any]:
    ref = step.ref
    names = {"apiVersion": ref.kind.api_version, "kind": ref.kind.kind, "namespace": ref.namespace or None}
    return names | {"name": ref.name, "action": step.verb, "message": step.why}
