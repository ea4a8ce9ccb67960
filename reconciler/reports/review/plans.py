"""A plan, for people and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.phases import Action
from reconciler.model.plan import Estimate, JobPlan
from reconciler.model.quantities import Resources, format_resources
from reconciler.model.queues import Queue
from reconciler.model.times import format_instant

VERSION = 1


def diagnostics_json(diagnostics: Sequence[Diagnostic]) -> dict[str, Any]:
    return {"version": VERSION, "diagnostics": [asdict(diagnostic) for diagnostic in diagnostics]}


def estimate_json(estimate: Estimate | None) -> dict[str, Any]:
    position, start, unknown = estimate or (None, None, "")
    expected = None if start is None else format_instant(start)
    return {"position": position, "expectedStart": expected, "expectedStartUnknown": unknown or None}


def estimate_text(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    when = f"unknown: {estimate.unknown}" if estimate.start is None else format_instant(estimate.start)
    return f". Position {estimate.position}, expected start {when}"


def next_pass(row: JobPlan) -> str:
    """The row's message, for a reader who could take what is planned for what has happened."""
    if row.action in (Action.WAIT, Action.NONE):
        return row.message
    return f"the next pass would {row.action} it{' ' if row.action is Action.START else ': '}{row.message}"


def quota_json(queue: Queue, used: Resources) -> dict[str, Any]:
    return {
        "name": queue.name,
        "parent": queue.parent,
        "min": format_resources(queue.min),
        "max": format_resources(queue.max),
        "used": format_resources(used),
    }


def job_json(row: JobPlan) -> dict[str, Any]:
    return {
        "id": row.id,
        "queue": row.queue or None,
        "phase": row.phase,
        "action": row.action,
        "reason": row.reason or None,
        "message": row.message,
        "requests": format_resources(row.requests),
    }
