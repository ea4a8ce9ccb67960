"""A Job's `schedule`, and the fields of a CronJob that say the same.

The docstrings and descriptions of the models here are published in the JSON Schema.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from reconciler.model.cron import Cron, checked_line, zone_names
from reconciler.model.objects import Manifest
from reconciler.model.schedules import Overlap, Schedule
from reconciler.specs.problems import closest, hint, quoted
from reconciler.specs.validation import Model

_OVERLAPS = ("skip", "wait", "replace")
_CONCURRENCY: dict[str, Overlap] = {"Allow": "allow", "Forbid": "skip", "Replace": "replace"}


def parse_cron(value: object) -> str:
    """A cron line as five plain fields. Raises ValueError."""
    try:
        return checked_line(str(value))
    except ValueError as cause:
        raise ValueError(f"{quoted(value)} {cause}") from None


def parse_zone(value: object) -> str:
    """The name of a time zone. Raises ValueError."""
    name, zones = str(value), zone_names()
    if name in zones:
        return name
    by_city = {zone.rpartition("/")[2]: zone for zone in zones if zone.count("/") and not zone.startswith("Etc/")}
    match = closest(name, zones) or by_city.get(closest(name, by_city) or "")
    advice = f'Did you mean "{match}"?' if match else "Use a name like Europe/Berlin, or UTC"
    raise ValueError(f"{quoted(name)} is not a known time zone. {advice}")


def parse_overlap(value: object) -> Overlap:
    """What a time does while an earlier one has yet to end. Raises ValueError."""
    match value:
        case "skip" | "wait" | "replace":
            return value
    raise ValueError(f"cannot be {quoted(value)}. {hint(str(value), _OVERLAPS)}")


class ScheduleSpec(Model):
    cron: Annotated[str, AfterValidator(parse_cron)] = Field(
        description='Minute, hour, day of the month, month and day of the week, like "0 2 * * *".'
    )
    time_zone: Annotated[str, AfterValidator(parse_zone)] = Field("UTC", description="A name like Europe/Berlin.")
    overlap: Literal["skip", "wait", "replace"] = Field(
        "skip", description="What a time does while an earlier one has yet to end."
    )

    def as_schedule(self) -> Schedule:
        return Schedule(Cron(self.cron, self.time_zone), self.overlap)


def _as_map(value: object) -> object:
    if isinstance(value, str):
        raise ValueError('must be a map. Write it like {cron: "0 2 * * *"}')
    return value


ScheduleField = Annotated[ScheduleSpec, BeforeValidator(_as_map)]


class CronJobTemplate(Model):
    metadata: dict[str, Any] = Field(default_factory=dict)
    spec: Manifest


class CronJobSpec(Model):
    schedule: Annotated[str, AfterValidator(parse_cron)]
    time_zone: Annotated[str, AfterValidator(parse_zone)] = "UTC"
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    suspend: bool = False
    starting_deadline_seconds: int | None = Field(None, ge=0)
    successful_jobs_history_limit: int | None = Field(None, ge=0)
    failed_jobs_history_limit: int | None = Field(None, ge=0)
    job_template: CronJobTemplate

    def as_schedule(self) -> Schedule:
        cron = Cron(_as_kubernetes_reads(self.schedule), self.time_zone)
        return Schedule(cron, _CONCURRENCY[self.concurrency_policy], self.suspend, self.starting_deadline_seconds)


def _as_kubernetes_reads(line: str) -> str:
    """The line with the same times as in Kubernetes, where a day such as `*/2` counts as a stated one.

    Where both the day of the month and the day of the week are stated, either one is enough.
    """
    minute, hour, day, month, weekday = line.split()
    if {day, weekday} & {"*", "*/1"}:
        return line
    return " ".join((minute, hour, day.replace("*", "1-31"), month, weekday.replace("*", "0-6")))
