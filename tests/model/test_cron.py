"""The times of cron lines, held to a walk through every minute."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from reconciler.model.cron import Cron, checked_line
from reconciler.model.times import DAY, MINUTE, format_instant, parse_instant

CHANGES_OF_CLOCKS = [
    ("Europe/Berlin", "2027-03-27T12:00"),
    ("Europe/Berlin", "2027-10-30T12:00"),
    ("America/Santiago", "2027-09-04T12:00"),
    ("Australia/Lord_Howe", "2027-04-03T00:00"),
    ("Pacific/Apia", "2011-12-29T20:00"),
]
LINES = {
    "30 2 * * *": lambda clock: (clock.hour, clock.minute) == (2, 30),
    "15,45 0-3 * * *": lambda clock: clock.hour <= 3 and clock.minute in (15, 45),
    "*/20 * * * *": lambda clock: clock.minute % 20 == 0,
}


def walked(matches, zone, start, end):
    """The minutes at which the wall clock first reaches or passes a reading that matches."""
    highest = datetime.fromtimestamp(start, zone).replace(tzinfo=None)
    for instant in range(start + MINUTE, end + 1, MINUTE):
        reading, fires = datetime.fromtimestamp(instant, zone).replace(tzinfo=None), False
        while highest < reading:
            highest += timedelta(minutes=1)
            fires |= matches(highest)
        if fires:
            yield instant


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize(("zone", "day"), CHANGES_OF_CLOCKS)
def test_a_repeated_time_fires_at_its_first_occurrence_and_a_skipped_one_at_the_end_of_the_gap(line, zone, day):
    cron, start = Cron(line, zone), parse_instant(day)
    expected = list(walked(LINES[line], ZoneInfo(zone), start, start + 2 * DAY))
    for instant in range(start, start + DAY, 1_003):
        assert cron.after(instant) == min(time for time in expected if time > instant)
        assert cron.latest(start, instant) == max((time for time in expected if time <= instant), default=None)


def test_a_time_in_the_spring_gap_fires_when_the_gap_ends():
    time = Cron("30 2 * * *", "America/New_York").after(parse_instant("2027-03-13T12:00"))
    assert format_instant(time) == "2027-03-14T07:00:00Z"


@pytest.mark.parametrize(
    ("typed", "line"),
    [("@daily", "0 0 * * *"), (" 0\t2  ? * mon-fri\n", "0 2 * * MON-FRI"), ("0 0 29 2 *", "0 0 29 2 *")],
)
def test_a_line_is_read_as_people_type_it(typed, line):
    assert checked_line(typed) == line
