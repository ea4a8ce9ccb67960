"""The JSON Schema of what `plan` and `apply` print. Objects stay open, as a version may gain keys."""

from typing import Any, get_args

from reconciler.model.phases import Action, Phase
from reconciler.model.plan import QueueAction
from reconciler.reports.review.plans import VERSION

Schema = dict[str, Any]


def plan_schema() -> Schema:
    text, time = {"type": "string"}, {"type": "string", "format": "date-time"}
    whole, flag = {"type": "integer"}, {"type": "boolean"}
    resources = _map(text, "Kubernetes quantities by resource.")
    hours = {"type": "number", "minimum": 0}
    action = _one_of(*Action)
    estimate = {
        "position": _nullable(whole, "Among the waiting jobs of its queue, from 1."),
        "expectedStart": _nullable(time),
        "expectedStartUnknown": _nullable(text, "Why a waiting job has no expected start."),
    }
    job = _record(
        id=text,
        queue=_nullable(text),
        phase=_one_of(*Phase) | {"description": "Before the action."},
        action=action,
        reason=_nullable(text),
        message=text,
        requests=resources,
        **estimate,
        change=_one_of("added", "changed", "removed", "affected", "none")
        | {"description": "What the change does to its spec. An affected job has the same spec and another fate."},
        matrix=_nullable(text, "The matrix that it is a trial of."),
        file=_nullable(text, "From the folder of the specs."),
        line=_nullable(whole),
        neverRuns=flag,
        lostHours=_map(hours, "Resource-hours of the attempt that is ended. Bytes count in GiB."),
        maxCostHours=_nullable(_map(hours, "The most that one attempt can use, in resource-hours.")),
        before=_nullable(_record(action=action, reason=_nullable(text), **estimate), "Without the change."),
        startShiftSeconds=_nullable(whole, "How much later the change makes it start. Negative if earlier."),
        evicts=_list(text),
    )
    queue = _record(
        name=text,
        parent=_nullable(text),
        min=resources,
        max=resources,
        used=resources,
        action=_one_of(*get_args(QueueAction)),
        usedAfter=resources,
        fields=_list(_record(field=text, before=_nullable(text), after=_nullable(text))),
    )
    sync_steps = _record(apiVersion=text, kind=text, namespace=_nullable(text), name=text, action=text, message=text)
    diagnostics = _list(_record(file=text, line=whole, severity=_one_of("error", "warning"), message=text))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Plan"} | _record(
        version={"const": VERSION},
        revision=_nullable(text),
        base=_nullable(text, "With a base, only the jobs that the change concerns are listed."),
        plannedAt=time,
        simulated=flag,
        snapshot=_nullable(_record(takenAt=time, ageSeconds=whole), "What an offline plan rests on."),
        jobs=_list(job),
        queues=_list(queue),
        objects=_list(sync_steps),
        diagnostics=diagnostics,
        inherited=diagnostics | {"description": "Those that the base has too. They do not count against the change."},
    )


def _record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _map(value: Schema, description: str) -> Schema:
    return {"type": "object", "additionalProperties": value, "description": description}


def _one_of(*words: str) -> Schema:
    return {"enum": list(words)}


def _nullable(schema: Schema, description: str = "") -> Schema:
    return schema | {"type": [schema["type"], "null"]} | ({"description": description} if description else {})
