"""What `plan`, `explain`, `status` and the dashboard all say of a schedule."""

from typing import Literal

from typing_extensions import TypedDict

from reconciler.model.plan import SchedulePlan
from reconciler.model.schedules import Overlap, Schedule, ScheduleRecord, time_name
from reconciler.model.times import Instant, format_duration, format_instant
from reconciler.reports.parts import Time, time_json
from reconciler.reports.text import count

COLUMNS = ("Schedule", "Cron", "Queue", "Last time", "Next time")
_OVERLAP = {
    "skip": "is skipped",
    "wait": "waits for it",
    "replace": "stops it",
    "allow": "runs beside it",
}


class ScheduleJson(TypedDict):
    """A schedule. Each of its times is a job of its own."""

    id: str
    cron: str
    timeZone: str
    state: Literal["active", "held", "paused", "stopped", "removed"]
    """A suspended CronJob is held."""
    queue: str
    last: Time | None
    """The latest time that has become a job."""
    next: Time | None
    """Null while it is held or stopped, or has an error."""
    nextJob: str | None
    """The id that the next time's job or matrix gets."""


class PlannedScheduleJson(ScheduleJson):
    """A schedule, as its spec has it."""

    overlap: Overlap
    trials: int | None
    """How many trials each time has, if it has a matrix."""


def schedule_json(key: str, record: ScheduleRecord, now: Instant, why_no_start: str = "") -> ScheduleJson:
    """With `why_no_start`, here and below, nothing is reconciling and so no time is promised."""
    time = None if why_no_start else record.next_time(now)
    return {
        "id": key,
        "cron": record.cron.line,
        "timeZone": record.cron.time_zone,
        "state": record.state,
        "queue": record.queue,
        "last": time_json(record.last),
        "next": time_json(time),
        "nextJob": time_name(key, time) if time else None,
    }


def planned_json(row: SchedulePlan, now: Instant, why_no_start: str = "") -> PlannedScheduleJson:
    recorded = schedule_json(row.id, row.record, now, why_no_start)
    return {**recorded, "overlap": row.schedule.overlap, "trials": row.trials or None}


def schedule_cells(key: str, record: ScheduleRecord, now: Instant, why_no_start: str = "") -> tuple[str, ...]:
    """A cell for each of `COLUMNS`."""
    time = record.next_time(now)
    why_none = why_no_start if time else _why_no_time(record)
    coming = format_instant(time) if time and not why_none else f"none: {why_none}"
    return key, str(record.cron), record.queue, format_instant(record.last) if record.last else "-", coming


def terms(schedule: Schedule) -> str:
    """The schedule in a few words: `"0 2 * * *" in UTC, overlap: skip`."""
    words = [f'"{schedule.cron.line}" in {schedule.cron.time_zone}', f"overlap: {schedule.overlap}"]
    if schedule.starting_deadline is not None:
        words.append(f"at most {format_duration(schedule.starting_deadline)} late")
    return ", ".join([*words, "suspended"] if schedule.suspended else words)


def next_time_sentence(row: SchedulePlan, why_no_start: str = "") -> str:
    if row.next is None:
        return f"It has no next time: {_why_no_time(row.record)}."
    if why_no_start:
        return f"It has no next time: {why_no_start}."
    trials = f", with {count(row.trials, 'trial')}" if row.trials else ""
    return f"Its next time is {format_instant(row.next)}, as {time_name(row.id, row.next)}{trials}."


def overlap_sentence(schedule: Schedule) -> str:
    return f"A time that comes while an earlier one waits or runs {_OVERLAP[schedule.overlap]}."


def _why_no_time(record: ScheduleRecord) -> str:
    return "its spec has an error" if record.frozen else f"it is {record.state}"
