"""`simulate --start` and `--until`, and the nodes of each attempt."""

import pytest

from tests.commands.simulate.test_repositories import named
from tests.support.trees import queue

JSON = ("--format", "json")


def times(result):
    return {job["id"]: [(each["start"], each["end"]) for each in job["attempts"]] for job in result.json["jobs"]}


@pytest.mark.parametrize(("start", "wait"), [("2027-01-04T20:00:00Z", 4 * 3600), ("2027-01-04T20:00+02:00", 6 * 3600)])
def test_the_start_decides_when_a_budget_comes_back(simulate, start, wait):
    daily = queue("b", budget={"period": "day", "hours": {"cpu": 1}})
    jobs = [named(name, {"resources": {"cpu": 1}}, queue="b", timeLimit="1h") for name in "xy"]
    result = simulate(daily, *jobs, flags=("--start", start, *JSON))
    assert times(result) == {"b/x": [(0, 3600)], "b/y": [(wait, wait + 3600)]}


@pytest.mark.parametrize("until", ["2027-01-04T01:00Z", "1h"])
def test_nothing_happens_from_the_end_on(simulate, until):
    jobs = named("long", timeLimit="5h"), named("short"), named("late", notes={"submit": "1h"})
    result = simulate(*jobs, flags=("--start", "2027-01-04", "--until", until, *JSON))
    assert result.json["start"] == "2027-01-04T00:00:00Z"
    assert times(result) == {"a/late": [], "a/long": [(0, 3600)], "a/short": [(0, 600)]}
    assert [(job["phase"], job["reason"]) for job in result.json["jobs"][:2]] == [("Queued", None), ("Running", None)]


def test_a_job_that_comes_after_the_end_does_not_stretch_the_figures(simulate):
    jobs = named("long", {"resources": {"cpu": 32}}, timeLimit="5h"), named("late", notes={"submit": "9d"})
    text = simulate(*jobs, flags=("--until", "1h")).out
    assert "2 jobs in 1h: " in text
    assert "It was cut off after 1h." in text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--start", "monday"), '--start "monday" is not a time'),
        (("--start", "1999-01-01"), "is not in the years 2001 to 8999"),
        (("--until", "soon"), '--until "soon" is not a time'),
        (("--start", "2027-01-04", "--until", "2027-01-03"), "is not after the start, which is 2027-01-04T00:00:00Z"),
        (("--until", "0s"), "is not after the start"),
    ],
)
def test_a_time_that_cannot_be_used_is_refused(simulate, flags, cause):
    result = simulate(named("x"), flags=flags)
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


def test_an_attempt_names_all_of_its_nodes_although_its_record_lists_few_pods(simulate):
    wide = named(
        "wide",
        {
            "replicas": 40,
            "resources": {"nvidia.com/gpu": 4},
            "podTemplate": {"spec": {"tolerations": [{"operator": "Exists"}]}},
        },
    )
    (attempt,) = simulate(wide).json["jobs"][0]["attempts"]
    assert attempt["nodes"] == sorted(f"gpu-{index}" for index in range(20))
