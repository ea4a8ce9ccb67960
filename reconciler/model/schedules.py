"""A job's schedule, what is remembered of it, and the names of its times."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

from reconciler.model.cron import Cron
from reconciler.model.times import Instant

Overlap = Literal["skip", "wait", "replace", "allow"]
"""What a time does while an earlier one has yet to end. Only a CronJob can allow them to run side by side."""
ScheduleState = Literal["active", "held", "paused", "stopped", "removed"]

SUFFIX = len("-20270104-0200")
"""How many characters a time adds to the name of its schedule."""
TRIAL_SUFFIX = 8
"""How many characters at the end of a trial's name tell it from the other trials of its time."""
_TIME = re.compile(rf"(.+)-([0-9]{{8}})-([0-9]{{4}})(-[0-9a-f]{{{TRIAL_SUFFIX}}})?")


@dataclass(frozen=True, slots=True)
class Schedule:
    """When a job runs. The job itself is then only the template of its times."""

    cron: Cron
    overlap: Overlap = "skip"
    suspended: bool = False
    """No new time comes, and those that have come go on."""
    starting_deadline: int | None = None
    """How many seconds after a time it may still be noticed, and run."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduleRecord:
    """All that is remembered of one schedule. It is stored in the summary, in one commit with its times' records."""

    cron: Cron
    settled: Instant
    """Every time up to this one has become a job, or never will. It only rises, so no time comes twice."""
    last: Instant | None = None
    """The latest time that has become a job."""
    skipped: Instant | None = None
    """The first of the times that have been skipped in a row since. Its record stands for all of them."""
    not_before: Instant = 0
    """The `notBefore` of its spec. Earlier times do not come, and are not skipped either."""
    state: ScheduleState = "active"
    frozen: bool = False
    """An error keeps its times from coming."""
    file: str = ""
    queue: str = ""
    user: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)

    def first_after(self, now: Instant) -> Instant:
        """The first unsettled time that is still to come."""
        return self.cron.after(max(now, self.settled, self.not_before - 1))

    def next_time(self, now: Instant) -> Instant | None:
        """The same, or None while no time would run."""
        return self.first_after(now) if self.state == "active" and not self.frozen else None


def time_name(schedule: str, time: Instant) -> str:
    """The name of one time of a schedule, or its id if the schedule is given by id."""
    return f"{schedule}-{datetime.fromtimestamp(time, UTC):%Y%m%d-%H%M}"


def job_name_at(schedule: str, time: Instant, trial: str = "") -> str:
    """The name or id of a time's job. For a matrix, `trial` is the name or id of one of the schedule's trials."""
    return f"{time_name(schedule, time)}-{trial[-TRIAL_SUFFIX:]}" if trial else time_name(schedule, time)


@lru_cache(maxsize=16_384)
def parse_time_name(name: str) -> tuple[str, Instant] | None:
    """The schedule and the time, for a name or an id that has the form of a time's or of one of its trials'."""
    match = _TIME.fullmatch(name)
    if not match:
        return None
    try:
        return match[1], int(datetime.fromisoformat(f"{match[2]}T{match[3]}Z").timestamp())
    except ValueError:
        return None
