"""The parts that several reports share: a diagnostic, a job's row, an estimate, a quota and the snapshot's age.

The typed dictionaries are the one source of their public JSON keys. Their docstrings become the descriptions in the
published schema of a plan, so they are written for its users. A key that is inherited is described with `Field`, since
pydantic reads no docstring of a base's key.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Final, Literal, NamedTuple

from pydantic import Field, WithJsonSchema
from typing_extensions import TypedDict

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.node_health import Quarantine
from reconciler.model.phases import Action, Cause, Phase
from reconciler.model.plan import Estimate, FlavorUse, JobPlan
from reconciler.model.quantities import Resources, format_resources, in_hours, is_accelerator
from reconciler.model.queues import FlavorQuota, Queue
from reconciler.model.times import Instant, format_duration, format_instant
from reconciler.model.views import FieldChange
from reconciler.reports.text import by_interest

VERSION: Final = 1
"""The `version` of every command's JSON. Keys may be added without raising it."""

Time = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]


class DiagnosticJson(TypedDict):
    """An error or a warning about the specs."""

    file: str
    line: int
    severity: Literal["error", "warning"]
    message: str


class EstimateJson(TypedDict):
    """When a job is expected to start. All is null for a job that does not wait."""

    position: Annotated[int | None, Field(description="Its place among the waiting jobs of its queue, from 1.")]
    expectedStart: Time | None
    expectedStartUnknown: Annotated[str | None, Field(description="Why a waiting job has no expected start.")]
    likelyStart: Annotated[
        Time | None, Field(description="Its start by run times learnt from the records. Null with too little history.")
    ]


class RowJson(TypedDict):
    """What a plan does with a job, and why."""

    id: str
    queue: str | None
    session: Annotated[bool, Field(description="Whether it is an interactive session.")]
    opportunistic: Annotated[
        bool, Field(description="Whether the attempt that it starts or runs is opportunistic, and so unprotected.")
    ]
    user: Annotated[str | None, Field(description="Whose job it is, if that is known.")]
    flavor: Annotated[str | None, Field(description="The one that it starts or runs in, or the first it waits for.")]
    phase: Annotated[Phase, Field(description="Its phase before the action.")]
    action: Action
    reason: str | None
    message: str
    requests: Annotated[dict[str, str], Field(description="What the whole job asks for, as Kubernetes quantities.")]
    domains: Annotated[
        list[dict[str, str]], Field(description="The topology domains that it starts in, each as its nodes' labels.")
    ]


class QuotaJson(TypedDict):
    """A queue's bounds and use, as Kubernetes quantities by resource."""

    name: str
    parent: str | None
    min: dict[str, str]
    max: dict[str, str]
    used: dict[str, str]


class FlavorQuotaJson(TypedDict):
    """A queue's own bounds and its use in one flavor, as Kubernetes quantities by resource."""

    name: str
    min: dict[str, str]
    max: dict[str, str]
    used: dict[str, str]


class FieldJson(TypedDict):
    """A field of a queue or a Flavor that changes. Null stands for a field that is not set."""

    field: str
    before: str | None
    after: str | None


class AgeJson(TypedDict):
    """When the stored snapshot of the cluster was taken."""

    takenAt: Time
    ageSeconds: int


class Age(NamedTuple):
    """How old the snapshot is that an answer from Git alone rests on."""

    taken_at: Instant
    seconds: int


def time_json(instant: Instant | None) -> str | None:
    return None if instant is None else format_instant(instant)


def diagnostics_json(diagnostics: Sequence[Diagnostic]) -> list[DiagnosticJson]:
    return [{"file": d.file, "line": d.line, "severity": d.severity, "message": d.message} for d in diagnostics]


def validation_json(diagnostics: Sequence[Diagnostic]) -> dict[str, Any]:
    """The JSON of `validate`, which is also how that of `simulate` begins."""
    return {"version": VERSION, "diagnostics": diagnostics_json(diagnostics)}


def estimate_json(estimate: Estimate | None) -> EstimateJson:
    position, start, unknown, likely = estimate or (None, None, "", None)
    return {
        "position": position,
        "expectedStart": time_json(start),
        "expectedStartUnknown": unknown or None,
        "likelyStart": time_json(likely),
    }


def row_json(row: JobPlan) -> RowJson:
    return {
        "id": row.id,
        "queue": row.queue or None,
        "session": row.session,
        "opportunistic": row.opportunistic,
        "user": row.user or None,
        "flavor": row.flavor or None,
        "phase": row.phase,
        "action": row.action,
        "reason": row.reason or None,
        "message": row.message,
        "requests": format_resources(row.requests),
        "domains": list(map(dict, row.domains)),
    }


def quota_json(queue: Queue, used: Resources) -> QuotaJson:
    return {
        "name": queue.name,
        "parent": queue.parent,
        "min": format_resources(queue.min),
        "max": format_resources(queue.max),
        "used": format_resources(used),
    }


def flavor_quota_json(use: FlavorUse) -> FlavorQuotaJson:
    return {
        "name": use.quota.name,
        "min": format_resources(use.quota.min),
        "max": format_resources(use.quota.max),
        "used": format_resources(use.used),
    }


def resources_to_show(bounds: Queue | FlavorQuota, used: Resources) -> list[str]:
    """The resources that have bounds, or else the accelerators in use, or else all that are in use."""
    return by_interest({*bounds.min, *bounds.max} or {*filter(is_accelerator, used)} or used)


def fields_json(fields: Sequence[FieldChange]) -> list[FieldJson]:
    return [{"field": each.field, "before": each.before, "after": each.after} for each in fields]


def age_json(age: Age | None) -> AgeJson | None:
    return None if age is None else {"takenAt": format_instant(age.taken_at), "ageSeconds": age.seconds}


def age_text(age: Age | None) -> str:
    """The sentence that gives the snapshot's age. It is empty if no snapshot was used."""
    if age is None:
        return ""
    return f"The cluster is as it was recorded {format_duration(age.seconds)} ago, at {format_instant(age.taken_at)}."


def next_pass(row: JobPlan) -> str:
    """The row's message, worded as what the next pass would do.

    A reader could otherwise take what is planned for what has happened.
    """
    if row.action in (Action.WAIT, Action.NONE):
        return row.message
    if row.reason == Cause.PAUSED:
        return f"the next pass would pause it: {row.message}"
    return f"the next pass would {row.action} it{' ' if row.action is Action.START else ': '}{row.message}"


def quarantine_json(node: str, quarantine: Quarantine) -> dict[str, str | None]:
    return {
        "node": node,
        "since": time_json(quarantine.since),
        "until": time_json(quarantine.until),
        "why": quarantine.why,
    }


def hours_json(used: Resources) -> dict[str, float]:
    """Resource-hours by resource, in the order of the names."""
    return {name: in_hours(name, used[name]) for name in sorted(used)}
