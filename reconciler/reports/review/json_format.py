"""A review as the JSON that `plan` and `apply` print, and the JSON Schema of that.

The typed dictionaries are the one source of the keys: mypy holds the functions to them, and pydantic makes the schema
from them and their docstrings. At run time they are plain dictionaries, so a large plan pays for no validation.
"""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from reconciler.model.phases import Action
from reconciler.model.plan import QueueAction, SyncStep
from reconciler.model.quantities import format_resources
from reconciler.model.times import format_instant
from reconciler.model.views import JobChange, QueueChange, Review, SpecChange
from reconciler.reports.money import CostJson, cost_json
from reconciler.reports.parts import (
    VERSION,
    AgeJson,
    DiagnosticJson,
    EstimateJson,
    FieldJson,
    FlavorQuotaJson,
    QuotaJson,
    RowJson,
    Time,
    age_json,
    diagnostics_json,
    estimate_json,
    fields_json,
    flavor_quota_json,
    hours_json,
    quota_json,
    row_json,
)
from reconciler.reports.review.backtest_json import BacktestJson, backtest_json
from reconciler.reports.review.costs import total_price
from reconciler.reports.review.effects import snapshot_age, start_shift, victims_by_job
from reconciler.reports.review.flavors import FlavorJson, flavor_json
from reconciler.reports.review.reservations import ReservationRowJson, reservation_row_json
from reconciler.reports.review.schedules import ScheduleRowJson, schedule_row_json

Hours = dict[str, Annotated[float, Field(ge=0)]]


class BeforeJson(EstimateJson):
    """What would happen to a job without the change."""

    action: Action
    reason: str | None


class JobJson(RowJson, EstimateJson):
    """What the plan does with a job, and when the job is expected to start."""

    change: SpecChange
    """What the change does to its spec. An affected job has the same spec, but something else happens to it."""
    matrix: str | None
    """The matrix that it is a trial of."""
    file: str | None
    """The path from the folder of the specs."""
    line: int | None
    neverRuns: bool
    lostHours: Hours
    """The resource-hours of the attempt that is ended, now or at `evictedAt`. Bytes count in GiB."""
    evictedAt: Time | None
    """When a reservation evicts it, unless it has ended by then."""
    maxCostHours: Hours | None
    """The most that one attempt can use, in resource-hours."""
    maxCost: CostJson | None
    """The same in money, in the dearest queue and flavor that it may start in. Null if there are no prices."""
    lostCost: CostJson | None
    """`lostHours` in money, at the prices that the attempt started with."""
    timeLimitEndsAt: Time | None
    """For a job that is adopted, when its time limit will end it."""
    before: BeforeJson | None
    startShiftSeconds: int | None
    """How much later the change makes it start. It is negative if the job starts earlier."""
    evicts: list[str]
    """The ids of the jobs that are evicted for it."""


class QueueFlavorJson(FlavorQuotaJson):
    """What the plan does with a queue's use of one flavor."""

    usedAfter: dict[str, str]


class QueueJson(QuotaJson):
    """What the plan does with a queue. Bounds and use are Kubernetes quantities by resource."""

    action: QueueAction
    usedAfter: dict[str, str]
    fields: list[FieldJson]
    flavors: list[QueueFlavorJson]
    """The flavors that it may use, in order of preference, and then any others that its jobs hold."""


class ObjectJson(TypedDict):
    """A change to an object that outlives jobs, such as a back-end queue or storage."""

    apiVersion: str
    kind: str
    namespace: str | None
    name: str
    action: str
    message: str


@with_config(ConfigDict(use_attribute_docstrings=True))
class PlanJson(TypedDict):
    """What `plan` and `apply` print. Objects stay open, as a version may gain keys."""

    version: Literal[1]
    revision: str | None
    base: str | None
    """With a base, only the jobs that the change concerns are listed."""
    plannedAt: Time
    simulated: bool
    snapshot: AgeJson | None
    """What an offline plan rests on."""
    jobs: list[JobJson]
    maxCost: CostJson | None
    """The sum over the jobs that start or wait. With a base, over those that the change adds or edits."""
    queues: list[QueueJson]
    flavors: list[FlavorJson]
    reservations: list[ReservationRowJson]
    schedules: list[ScheduleRowJson]
    objects: list[ObjectJson]
    diagnostics: list[DiagnosticJson]
    inherited: list[DiagnosticJson]
    """The diagnostics that the base has too. They do not count against the change."""
    backtest: NotRequired[BacktestJson]
    """Only with `--backtest`."""


def plan_schema() -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | TypeAdapter(PlanJson).json_schema() | {"title": "Plan"}


def review_json(review: Review) -> PlanJson:
    victims = victims_by_job(review)
    jobs = sorted(review.jobs, key=lambda job: job.row.id)
    result: PlanJson = {
        "version": VERSION,
        "revision": review.plan.revision,
        "base": review.base,
        "plannedAt": format_instant(review.now),
        "simulated": review.simulated,
        "snapshot": age_json(snapshot_age(review)),
        "jobs": [_job_json(job, victims.get(job.row.id, []), review.now) for job in jobs],
        "maxCost": cost_json(total_price(review)),
        "queues": [_queue_json(change) for change in review.queues],
        "flavors": [flavor_json(change) for change in review.flavors],
        "reservations": [reservation_row_json(change, review.now) for change in review.reservations],
        "schedules": [schedule_row_json(change, review.now) for change in review.schedules],
        "objects": [_object_json(step) for step in review.sync_steps],
        "diagnostics": diagnostics_json(review.diagnostics),
        "inherited": diagnostics_json(review.inherited),
    }
    if review.backtest:
        result["backtest"] = backtest_json(review.backtest)
    return result


def _job_json(job: JobChange, victims: list[JobChange], now: int) -> JobJson:
    before: BeforeJson | None = None
    if job.before:
        before = {
            "action": job.before.action,
            "reason": job.before.reason or None,
            **estimate_json(job.estimate_before),
        }
    return {
        **row_json(job.row),
        **estimate_json(job.estimate),
        "change": job.change,
        "matrix": job.parent or None,
        "file": job.file or None,
        "line": job.line if job.file else None,
        "neverRuns": job.never,
        "lostHours": hours_json(job.lost),
        "evictedAt": None if job.evicted_at is None else format_instant(job.evicted_at),
        "maxCostHours": None if job.cost is None else hours_json(job.cost),
        "maxCost": cost_json(job.price),
        "lostCost": cost_json(job.lost_price),
        "timeLimitEndsAt": None if job.row.ends is None else format_instant(job.row.ends),
        "before": before,
        "startShiftSeconds": start_shift(job, now),
        "evicts": [victim.row.id for victim in victims],
    }


def _queue_json(change: QueueChange) -> QueueJson:
    return {
        **quota_json(change.row.queue, change.row.used),
        "action": change.row.action,
        "usedAfter": format_resources(change.row.used_after),
        "fields": fields_json(change.fields),
        "flavors": [
            {**flavor_quota_json(use), "usedAfter": format_resources(use.used_after)} for use in change.row.flavors
        ],
    }


def _object_json(step: SyncStep) -> ObjectJson:
    return {
        "apiVersion": step.ref.kind.api_version,
        "kind": step.ref.kind.kind,
        "namespace": step.ref.namespace or None,
        "name": step.ref.name,
        "action": step.verb,
        "message": step.why,
    }
