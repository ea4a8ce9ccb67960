"""A backtest in the JSON of `plan`."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from reconciler.model.backtests import Backtest, Figures, Outcome, QueueComparison, QueueFate, Trust
from reconciler.model.quantities import total
from reconciler.model.times import format_instant
from reconciler.reports.money import CostJson, cost_json
from reconciler.reports.parts import Time, hours_json
from reconciler.reports.replays import assumptions_json, fidelity_json
from reconciler.reports.review.backtests import caution, verdict

Hours = dict[str, Annotated[float, Field(ge=0)]]


class FiguresJson(TypedDict):
    """What a queue had in one replay. Waits are in seconds, and null if no job is compared."""

    meanWait: float | None
    p95Wait: int | None
    maxWait: int | None
    notStarted: int
    """The jobs that had no attempt by the end of the replay."""
    neverRuns: int
    """Those of them that could never start."""
    evictions: int
    lostHours: Hours
    usedHours: Hours
    """Resource-hours. Bytes count in GiB."""
    usedHoursByFlavor: dict[str, Hours]
    cost: CostJson | None


class SidesJson(TypedDict):
    """Some jobs under the base and under the change."""

    jobs: int
    compared: int
    """The jobs that the waits are of: those that start in either replay, and that neither refuses."""
    sooner: int
    later: int
    """The jobs that wait over a minute longer with the change."""
    gains: bool
    pays: bool
    realMeanWait: float | None
    base: FiguresJson
    change: FiguresJson


class QueueSidesJson(SidesJson):
    """One queue under the base and under the change."""

    name: str
    formerName: str | None
    spec: QueueFate
    """What the change does to the parts of its spec that a replay reads."""


class BacktestJson(TypedDict):
    """The recorded jobs, replayed without the change and with it. Only the outcome `compared` has figures."""

    outcome: Outcome
    message: str
    """Who gains and who pays, or why there is no comparison."""
    warning: str | None
    since: Time
    until: Time
    simulated: bool
    queues: list[QueueSidesJson]
    total: SidesJson | None
    notes: list[str]
    assumptions: list[dict[str, object]]
    fidelity: dict[str, object] | None
    """These two are as in `simulate --history`, for the base."""
    trust: Trust | None


def backtest_json(backtest: Backtest) -> BacktestJson:
    found = backtest.comparison
    return {
        "outcome": backtest.outcome,
        "message": verdict(backtest),
        "warning": (caution(found) or None) if found else None,
        "since": format_instant(backtest.since),
        "until": format_instant(backtest.until),
        "simulated": bool(found and found.recorded.simulated),
        "queues": [_queue_json(row) for row in sorted(found.queues, key=lambda row: row.name)] if found else [],
        "total": _sides_json(found.total) if found else None,
        "notes": list(backtest.notes),
        "assumptions": assumptions_json(found.recorded) if found else [],
        "fidelity": fidelity_json(found.fidelity) if found else None,
        "trust": found.trust if found else None,
    }


def _queue_json(row: QueueComparison) -> QueueSidesJson:
    return {"name": row.name, "formerName": row.former or None, "spec": row.fate, **_sides_json(row)}


def _sides_json(row: QueueComparison) -> SidesJson:
    return {
        "jobs": row.jobs,
        "compared": row.compared,
        "sooner": row.sooner,
        "later": row.later,
        "gains": row.gains,
        "pays": row.pays,
        "realMeanWait": None if row.real_wait is None else round(row.real_wait, 3),
        "base": _figures_json(row.base, has_waits=row.compared > 0),
        "change": _figures_json(row.change, has_waits=row.compared > 0),
    }


def _figures_json(side: Figures, *, has_waits: bool) -> FiguresJson:
    return {
        "meanWait": round(side.mean_wait, 3) if has_waits else None,
        "p95Wait": side.p95_wait if has_waits else None,
        "maxWait": side.max_wait if has_waits else None,
        "notStarted": side.not_started,
        "neverRuns": side.refused,
        "evictions": side.evictions,
        "lostHours": hours_json(side.lost),
        "usedHours": hours_json(total(side.used.values())),
        "usedHoursByFlavor": {name: hours_json(used) for name, used in sorted(side.used.items()) if name},
        "cost": cost_json(side.cost),
    }
