"""Replaying SWF logs."""

import gzip

import pytest

from tests.support.site import call

BLOCKED = [(0, 100, 3, 100), (1, 100, 4, 100), (2, 500, 1, 500), (3, 50, 1, 50)]


def replay(path, *flags):
    return call("simulate", "--trace", path, "--format", "json", *flags).json


def starts(path, *flags):
    return [job["attempts"][0]["start"] for job in replay(path, *flags)["jobs"]]


@pytest.mark.parametrize(
    ("mode", "expected"), [("safe", [0, 100, 200, 3]), ("none", [0, 100, 200, 200]), ("any", [0, 502, 2, 100])]
)
def test_the_backfill_mode_says_who_passes_a_blocked_job(swf, mode, expected):
    assert starts(swf(*BLOCKED), "--backfill", mode) == expected


def test_an_opportunistic_start_in_a_trace_is_evicted_and_its_work_is_lost(swf):
    played = replay(swf((0, 100, 2, 100), (1, 100, 4, 100), (30, 500, 2, 500)), "--backfill", "opportunistic")
    assert [[each["start"] for each in job["attempts"]] for job in played["jobs"]] == [[0], [100], [30, 200]]
    assert played["summary"]["lostWork"] == 70 * 2 / (100 * 2 + 100 * 4 + 500 * 2)


def test_the_scheduler_goes_by_limits_and_not_by_true_run_times(swf):
    assert starts(swf(*BLOCKED[:2], (2, 5, 1, 500))) == [0, 100, 200]
    assert starts(swf((0, 1, 4, 90), (0, 20, 4, 30)), "--sort-policy", "shortest") == [20, 0]


def test_jobs_submitted_together_keep_the_order_of_their_rows(swf):
    rows = [f"{number} 0 -1 10 4 -1 -1 -1 10" + " -1" * 9 for number in range(12, 0, -1)]
    assert starts(swf(*rows)) == list(range(0, 120, 10))


def test_a_limit_caps_the_run_time(swf):
    jobs = replay(swf((0, 60, 1, 60), (0, 61, 1, 60)))["jobs"]
    assert [(job["phase"], job["attempts"][0]["end"]) for job in jobs] == [("Succeeded", 60), ("Failed", 60)]


def test_the_summary_counts_what_ran_and_what_could_not(swf):
    unusable = [(0, 0, 1, 9), (0, 9, -1, 9), (0, 9, 1, -1)]
    assert replay(swf((0, 96, 4, 100), (0, 4, 2, 100), (0, 9, 5, 9), *unusable))["summary"] == {
        "jobs": 3,
        "neverStarted": 1,
        "skippedRows": 3,
        "meanWait": 48,
        "maxWait": 96,
        "meanBoundedSlowdown": (1 + 100 / 10) / 2,
        "utilization": {"cpu": (96 * 4 + 4 * 2) / 400},
        "evictions": 0,
        "lostWork": 0,
    }


def test_gzip_is_told_by_content_and_damage_is_an_error(swf):
    expected = replay(path := swf(*BLOCKED))
    path.write_bytes(packed := gzip.compress(path.read_bytes()))
    assert replay(path) == expected
    path.write_bytes(packed[:-20])
    result = call("simulate", "--trace", path)
    assert (result.status, "gzip data is damaged" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1 2 3", "18 fields"),
        ((0, "nan", 1, 9), "run time"),
        ((-1, 9, 1, 9), "submit time"),
        ("1 0 -1 9 1 -1 -1 1 9" + " -1" * 9, "has a row already"),
        ("; MaxProcs: many", "MaxProcs"),
        pytest.param("9" * 70_000, "too long", id="endless"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(swf, row, cause):
    result = call("simulate", "--trace", path := swf((0, 9, 1, 9), row))
    assert result.status == 1
    assert f"{path}:3: " in result.err
    assert cause in result.err


@pytest.mark.parametrize(
    "flags", [("--sort-policy", "luck"), ("--backfill", "some"), ("--state", "x"), (".",), ("--chart", "x.png")]
)
def test_flags_that_cannot_apply_are_refused(swf, flags):
    assert call("simulate", "--trace", swf(*BLOCKED), *flags).status == 2


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.encode("utf-16-be")),
        lambda text: text.replace(" ", "\u00a0").encode(),
        lambda text: f"; Installation: Z\u00fcrich\n{text}\x1a".encode("latin-1"),
        lambda text: f"\ufeff; first part\n\ufeff{text}".encode(),
        lambda text: text.replace("\n", " (one partition)\n", 1).encode(),
    ],
    ids=["CR", "UTF-16", "gzipped UTF-16", "no-break spaces", "DOS", "joined", "a note"],
)
def test_a_trace_gives_the_same_result_however_it_was_saved(swf, saved):
    expected = replay(path := swf(*BLOCKED))
    path.write_bytes(saved(path.read_text()))
    assert replay(path) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("; MaxProcs: 1 024\n1 0 -1 9 4 -1 -1 4 9", ":1: MaxProcs must be one whole number"),
        ("; MaxProcs: 1.024\n1 0 -1 9 4 -1 -1 4 9", ":1: MaxProcs must be one whole number"),
        ("; MaxProcs: 8\n1 999999999999 -1 9 4 -1 -1 4 9", ":2: the submit time (field 2) is more than"),
        ("; MaxProcs: 8\n1 0 -1 999999999999 4 -1 -1 4 999999999999", ":2: the run time (field 4) is more than"),
        ("; MaxProcs: 8\n1 0 -1 9 4 -1 -1 1.024 9", ":2: the requested processors (field 8) is not a whole"),
        ("; MaxProcs: 8\n1,0,-1,9,4,-1,-1,4,9", ":2: this row has commas or semicolons"),
    ],
)
def test_what_could_be_misread_in_a_trace_is_named(tmp_path, text, cause):
    (tmp_path / "t.swf").write_text(text + " -1" * 9)
    assert cause in call("simulate", "--trace", tmp_path / "t.swf").err


def test_a_limit_that_stands_for_none_is_taken(swf):
    assert starts(swf((0, 10, 4, 999_999_999_999), (1, 10, 4, 999_999_999_999))) == [0, 10]
