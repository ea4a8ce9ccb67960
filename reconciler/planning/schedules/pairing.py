"""What a schedule's name means in `after`: one of its times, which may have yet to come or may never have had a job."""

from collections.abc import Mapping
from dataclasses import replace

from reconciler.model.jobs import Dependency, name_of
from reconciler.model.phases import FINAL, Phase
from reconciler.model.records import Records
from reconciler.model.schedules import ScheduleRecord, parse_time_name, time_name
from reconciler.model.specs import AbsentTime, Specs
from reconciler.model.times import DAY, Instant
from reconciler.planning.schedules.known_times import KnownTimes
from reconciler.planning.schedules.templates import Templates

_LONGEST_PERIOD = 50 * 366 * DAY


class Pairing:
    """Answers for one pass. `matrices` and `absent` collect what `Specs` has to say of the times that were named."""

    def __init__(self, specs: Specs, schedules: Mapping[str, Templates], known: KnownTimes, records: Records) -> None:
        self._specs, self._schedules, self._known, self._records = specs, schedules, known, records
        self._named: set[tuple[str, Instant]] = set()

    def at(self, time: Instant, namespace: str, after: tuple[Dependency, ...]) -> tuple[Dependency, ...]:
        """A template's `after` at one time. Each schedule in it gives way to its latest time up to that one."""
        return tuple(self._paired(each, f"{namespace}/{each.name}", time) for each in after)

    def note(self, job_id: str) -> None:
        """Note an entry of `after`, in case it names a time."""
        parsed = parse_time_name(job_id)
        if parsed and parsed[0] in self._schedules and job_id == time_name(*parsed):
            self._named.add(parsed)

    def undeclared(
        self, declared: Mapping[str, object], settled: Mapping[str, ScheduleRecord]
    ) -> tuple[dict[str, tuple[str, ...]], dict[str, AbsentTime]]:
        """Of the named times that are not `declared`: the trials of those that have ended, and those with no job."""
        matrices: dict[str, tuple[str, ...]] = {}
        absent: dict[str, AbsentTime] = {}
        for schedule, time in sorted(self._named):
            key = time_name(schedule, time)
            if key in declared or self._records.find(key):
                continue
            if trials := self._recorded_trials(schedule, time):
                matrices[key] = trials
            else:
                absent[key] = "coming" if self._is_coming(schedule, time, settled.get(schedule)) else "passed"
        return matrices, absent

    def without_success(self, job_id: str, settled: Mapping[str, ScheduleRecord]) -> bool:
        """Whether an entry of `after` is a time that has ended without success, or that never will have a job."""
        parsed = parse_time_name(job_id)
        if parsed is None or parsed not in self._named:
            return False
        schedule, time = parsed
        records = list(filter(None, map(self._records.find, (job_id, *self._recorded_trials(schedule, time)))))
        if records:
            return any(each.phase in FINAL and each.phase is not Phase.SUCCEEDED for each in records)
        return not self._is_coming(schedule, time, settled.get(schedule))

    def _recorded_trials(self, schedule: str, time: Instant) -> tuple[str, ...]:
        templates = self._schedules.get(schedule)
        return tuple(filter(self._records.find, templates.at(time))) if templates else ()

    def _is_coming(self, schedule: str, time: Instant, record: ScheduleRecord | None) -> bool:
        """Whether a time that has no record may yet get one."""
        if time in self._known.by_schedule.get(schedule, ()):
            return True
        if record is None or record.state in ("stopped", "removed"):
            return False
        return max(record.settled, record.not_before - 1) < time

    def _paired(self, dependency: Dependency, target: str, time: Instant) -> Dependency:
        templates, record = self._schedules.get(target), self._records.summary.schedules.get(target)
        is_plain_now = templates is None and (target in self._specs.jobs or target in self._specs.matrices)
        cron = templates.schedule.cron if templates else record.cron if record else None
        has_that_time = time in self._known.by_schedule.get(target, ()) or (record and record.last == time)
        if cron is None or (is_plain_now and not has_that_time):
            self.note(target)
            return dependency
        # Both cron lines may have been edited since the time came.
        paired = (
            time if has_that_time or cron.after(time - 1) == time else cron.latest(max(0, time - _LONGEST_PERIOD), time)
        )
        self._named.add((target, paired or time))
        return replace(dependency, name=name_of(time_name(target, paired or time)))
