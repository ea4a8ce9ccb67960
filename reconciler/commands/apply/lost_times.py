"""What accepting a loss of records means for schedules: no time that may have run is run again."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from reconciler.model.phases import Phase
from reconciler.model.records import LastRun, Records
from reconciler.model.schedules import ScheduleRecord, parse_time_name
from reconciler.model.times import Instant


def latest_times(ids: Iterable[str]) -> dict[str, Instant]:
    """The latest time among the jobs, by the id of its schedule."""
    return dict(sorted(filter(None, map(parse_time_name, ids))))


def times_in_doubt(records: Records, latest: Mapping[str, Instant], *, is_complete: bool) -> dict[str, LastRun]:
    """A Lost run for each time that is recorded as unfinished, and that a status anchor may have forgotten.

    Even a complete anchor has only a schedule's `latest` times.
    """
    times = ((record, parse_time_name(record.id)) for record in records.live.values() if record.time_of)
    return {
        record.id: LastRun(record.run, record.queue, Phase.LOST)
        for record, parsed in times
        if parsed and (not is_complete or parsed[1] < latest.get(record.time_of, 0))
    }


def settled_after_loss(
    schedules: Mapping[str, ScheduleRecord], latest: Mapping[str, Instant], now: Instant, *, is_complete: bool
) -> dict[str, ScheduleRecord]:
    """The schedules, settled up to the last time that has run, or up to now if that is not known."""
    return {
        key: replace(
            record,
            settled=max(record.settled, latest.get(key, 0), 0 if is_complete else now),
            last=max(record.last or 0, latest.get(key, 0)) or None,
            skipped=None,
        )
        for key, record in schedules.items()
    }
