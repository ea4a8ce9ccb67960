"""Reading and writing durations and instants."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.times import format_duration, format_instant, parse_duration, parse_instant


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("1H 30M", 5400), ("2d", 172800)])
def test_durations_read_as_people_write_them(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "90", 90, "-1h", "1.5h", "30m1h", "5ms"])
def test_what_is_no_duration_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="Write it like"):
        parse_duration(text)


@given(st.integers(0, 2**33))
def test_durations_and_instants_survive_being_written_and_read(seconds):
    assert parse_duration(format_duration(seconds)) == seconds
    assert parse_instant(format_instant(seconds)) == seconds


def test_an_instant_is_utc_unless_it_says_otherwise():
    assert parse_instant("1970-01-02") == parse_instant("1970-01-02T02:00:00+02:00") == 86400
