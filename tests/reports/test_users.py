"""Users in the plan, `status`, `explain`, `usage`, `simulate`, the dashboard and the metrics."""

import pytest

from reconciler.commands.usage import measure
from reconciler.service.subscribers.user_metrics import MAX_USERS
from tests.service.subscribers.process import Process
from tests.support.repos import Remote
from tests.support.site import GPU, call, job, queue
from tests.support.world import World, node, write_state

ODD = '=1 | <b>@all</b> "x"'
"""A name that is a formula, a table cell, markup and a mention."""


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """A repository in which one user runs two jobs under two spellings, and waits at the limit with a third."""
    folder = tmp_path_factory.mktemp("team")
    remote, state = Remote(folder), write_state(folder / "state.json", [node("n0", 8)])
    users = {"x1": "First", "x2": "first", "x3": "first", "y": ODD}
    jobs = {f"{name}.yaml": job(name, 2, user=user, timeLimit="1h") for name, user in users.items()}
    remote.commit({"a.yaml": queue(perUser={"max": {GPU: 4}, "maxJobs": 5}), **jobs})
    assert call("apply", remote.work, "--state", state).status == 0
    return remote, state


def test_status_sums_up_each_user_and_can_show_one(team):
    remote, _ = team
    status = call("status", remote.work, "--format", "json")
    assert [(each["user"], each["running"], each["waiting"], each["used"]) for each in status.json["users"]] == [
        ("First", 2, 1, {GPU: "4"}),
        (ODD, 1, 0, {GPU: "2"}),
    ]
    assert list(call("status", remote.work, "--user", "FIRST", "--format", "json").jobs) == ["x1", "x2", "x3"]
    lines = [" ".join(line.split()) for line in call("status", remote.work).out.splitlines()]
    assert f"First a 4 of 4 {GPU} 2 of 5 1" in lines
    assert any(line.startswith("ml/x3 Queued 1 a first ") for line in lines)


def test_explain_names_the_user_and_only_that_users_jobs_as_in_the_way(team):
    remote, _ = team
    (row,) = call("explain", "x3", "--repo", remote.work, "--format", "json").json["jobs"]
    assert (row["user"], [each["id"] for each in row["inTheWay"]]) == ("first", ["ml/x1", "ml/x2"])
    assert row["expectedStart"]
    assert "User: first." in call("explain", "x3", "--repo", remote.work).out


def test_usage_has_one_row_for_each_user():
    world = World().queue("a")
    for user in ("First", "first", None):
        world.finished("a", user=user)
    records = [world.record(f"a-{number}") for number in range(3)]
    used = measure(records, "user", None, world.clock.now, world.clock.now).subtotals
    assert [(each.key, each.attempts) for each in used] == [("", 1), ("First", 2)]


def test_the_dashboard_lists_users_and_keeps_their_names_text(team):
    page = team[0].git("show", "status-simulated:README.md")
    assert f"| First | a | 4 of 4 {GPU} | 2 of 5 | 1 |" in page
    assert "<b>" not in page and "@all" not in page and page.count("all&#60;/b&#62;") == 2


def test_the_offline_plan_of_a_change_says_whose_job_it_becomes_and_what_that_lets_start(team, tmp_path):
    remote, _ = team
    remote.git("clone", "--quiet", ".", tmp_path / "clone")
    (tmp_path / "clone/x2.yaml").write_text((remote.work / "x2.yaml").read_text().replace("first", "second"))
    text = call("plan", tmp_path / "clone", "--base", "origin/main", "--offline").out
    rows = {line.split("ml/")[1].split()[0]: line for line in text.splitlines() if " ml/" in line}
    assert rows["x2"].startswith("updated") and "User: second, in place of first." in rows["x2"]
    assert rows["x3"].startswith("starts now")


def test_simulate_gives_the_waits_of_each_user(team):
    remote, state = team
    lines = [" ".join(line.split()) for line in call("simulate", remote.work, "--state", state).out.splitlines()]
    assert "First 3 20m 1h 0" in lines


def test_the_users_of_a_trace_take_turns(tmp_path):
    rows = [f"{number} 0 0 60 1 -1 -1 1 60 -1 1 {user} -1 -1 -1 -1 -1 -1" for number, user in enumerate("778", 1)]
    (tmp_path / "log.swf").write_text("\n".join(["; MaxProcs: 1", *rows]))
    played = call("simulate", "--trace", tmp_path / "log.swf", "--sort-policy", "user-share", "--format", "json")
    assert [each["attempts"][0]["start"] for each in played.json["jobs"]] == [0, 120, 60]


def test_the_metrics_name_only_the_largest_users_of_queues_that_tell_users_apart():
    world = World([32]).queue("a", perUser={"max": {GPU: 4}}).queue("b").running("b", user="private")
    world.running("a", gpus=4, user=ODD).waiting("a", user=ODD).waiting("a")
    for number in range(MAX_USERS + 1):
        world.waiting("a", user=f"user-{number:02}")
    found = Process(world.settle()).passes().scrape()
    running = {key[1:]: value for key, value in found.items() if key[0] == "user_running_jobs"}
    assert (len(running), running["a", ""]) == (MAX_USERS + 1, 3)
    assert (found["user_used", "a", GPU, ODD], found["user_waiting_jobs", "a", ODD]) == (4, 1)
    assert found["queue_per_user_max", "a", GPU] == 4
