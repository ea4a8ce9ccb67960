"""The schedules in a review: the sentences on each, and its JSON. The jobs of their times are listed with the jobs."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from reconciler.model.quantities import format_resources
from reconciler.model.times import Instant
from reconciler.model.views import ScheduleChange, SpecChange
from reconciler.reports.money import CostJson, cost_json, priced_at
from reconciler.reports.parts import hours_json
from reconciler.reports.review.effects import hours
from reconciler.reports.schedules import PlannedScheduleJson, next_time_sentence, planned_json, terms
from reconciler.reports.text import amounts


class ScheduleRowJson(PlannedScheduleJson):
    """A schedule, with what each of its times asks for."""

    change: SpecChange
    """What the change does to its spec. One that is removed is shown as it was."""
    file: str
    line: int
    requests: dict[str, str]
    """What its job asks for, or the largest of its trials."""
    maxCostHours: dict[str, Annotated[float, Field(ge=0)]] | None
    """The most that one attempt of each job of a time can use together, in resource-hours."""
    maxCost: CostJson | None
    """The same in money. Null if there are no prices."""


def schedule_row_json(change: ScheduleChange, now: Instant) -> ScheduleRowJson:
    row = change.row
    result: ScheduleRowJson = {
        **planned_json(row, now),
        "change": change.change,
        "file": row.file,
        "line": row.line,
        "requests": format_resources(row.requests),
        "maxCostHours": None if row.cost is None else hours_json(row.cost),
        "maxCost": cost_json(change.price),
    }
    if change.change == "removed":
        result.update({"state": "removed", "next": None, "nextJob": None})
    return result


def schedule_sentences(change: ScheduleChange) -> Iterator[str]:
    """When the schedule runs, what that was before, its next time, and what a time may cost."""
    row, before = change.row, change.before
    if change.change == "removed":
        yield f"It was {terms(row.schedule)}. No further time comes."
        return
    yield f"{terms(row.schedule)}."
    if before and before.schedule != row.schedule:
        yield f"It was {terms(before.schedule)}."
    yield next_time_sentence(row)
    if row.requests:
        yield f"Each {'trial asks for up to' if row.trials else 'time asks for'} {amounts(row.requests)}."
    if cost := hours(row.cost or {}):
        yield f"A time costs at most {cost}{priced_at(change.price)}."
    if change.raises_run:
        yield "Its higher run repeats no time."
