"""Reservations as users see them: in the plan of a change, in `explain`, `nodes`, `simulate` and the dashboard."""

import json
import re

import jsonschema
import yaml

from reconciler.analysis.diff import Side, whole
from reconciler.model.times import DAY, HOUR, format_instant
from reconciler.reports.review.json_format import plan_schema, review_json
from reconciler.reports.review.markdown import review_markdown
from reconciler.reports.review.terminal import review_text
from reconciler.reports.status.explanations import explanation_json, explanation_text
from reconciler.service.subscribers.reservation_metrics import reservation_gauges
from tests.analysis.test_diff import review
from tests.support.repos import git
from tests.support.reservations import reservation, reserve
from tests.support.site import GPU, call, job, queue, scripted
from tests.support.stored_world import world  # noqa: F401
from tests.support.world import START, World, node, write_state


def busy():
    busy = World([8, 8]).queue("a", min=8).running("a", "long", gpus=4).running("a", "short", timeLimit="90m")
    return busy.running("a", "firm", preemptible=False).running("a", "elsewhere", gpus=8).advance(HOUR)


def test_the_plan_of_a_change_names_the_jobs_in_the_way_with_the_time_and_the_work_at_stake():
    result = review(busy(), lambda each: reserve(each, "firmware", 2 * HOUR, 3 * HOUR, nodes=["n0"]))
    found, at = review_json(result), format_instant(START + 2 * HOUR)
    jsonschema.validate(json.loads(json.dumps(found)), plan_schema())
    (row,) = found["reservations"]
    assert (row["name"], row["change"], row["state"], result.pending) == ("firmware", "added", "upcoming", True)
    assert [(each["id"], each["evictedAt"], each["lostHours"].get(GPU)) for each in row["inTheWay"]] == [
        ("ml/firm", None, None),
        ("ml/long", at, 8),
    ]
    assert {each["id"]: each["evictedAt"] for each in found["jobs"]} == {"ml/firm": None, "ml/long": at}
    for text in (review_text(result), review_markdown(result).replace("\\", "")):
        assert f"Reservation firmware evicts it at {at}" in text and "Would lose 8 GPU-hours" in text
        assert "1 evicted later" in text and "ml/firm is left running" in text and "ml/short" not in text
    assert "This ends" not in review_markdown(result)


def test_a_change_shows_only_the_reservations_and_the_evictions_that_it_bears_on():
    def changes(change):
        result = review(reserve(busy(), "firmware", 2 * HOUR, 3 * HOUR, nodes=["n0"]).settle(), change)
        return [each.change for each in result.reservations], {each.row.id for each in result.jobs if each.evicted_at}

    assert changes(lambda each: each.move("firmware", "elsewhere-in-git")) == ([], set())
    assert changes(lambda each: each.edit("short", timeLimit="5h")) == (["affected"], {"ml/short"})
    assert changes(lambda each: each.edit("firmware", nodes=["n1"])) == (["changed"], {"ml/elsewhere"})
    assert changes(lambda each: each.remove("firmware")) == (["removed"], set())


def test_a_window_that_is_added_when_it_is_over_is_shown_as_such():
    result = review(busy(), lambda each: reserve(each, "firmware", -DAY, 0, nodes=["n0"]))
    assert "It is over, and has no effect" in review_text(result) and not result.jobs


def test_a_start_says_which_reservation_it_uses_and_which_would_evict_it():
    both = reserve(World().queue("a").waiting("a", "j"), "paper", 0, HOUR, gpus=8, queues=["a"])
    message = reserve(both, "firmware", 9 * DAY, nodes=["n0"]).plan().jobs["ml/j"].message
    assert "It is in reservation paper" in message and "Reservation firmware evicts it at" in message


def test_git_alone_tells_of_evictions_to_come_and_of_guarantees(world):  # noqa: F811
    world.queue("a").queue("b").running("a", "long", gpus=8)
    reserve(world, "firmware", HOUR, 2 * HOUR, nodes=["n0"])
    offline = world.offline().decision
    assert [each.row.id for each in whole(Side.of(offline, offline.plan)).jobs if each.evicted_at] == ["ml/long"]
    reserve(world, "paper", 0, DAY, nodes=["n1"], queues=["b"]).running("b", "own").waiting("a", "other").settle()
    assert "firmware evicts it at" in explanation_text(world.explain("long"))
    assert explanation_json(world.explain("own"))["jobs"][0]["guaranteedBy"] == "paper"
    assert "keep clear of reservation paper" in explanation_text(world.explain("other"))
    page = git(world.remote.path, "show", "status:README.md").replace("\\", "")
    assert "## Reservations" in page and "ml/long is evicted at" in page and "queue b" in page


def test_the_gauges_follow_a_reservation_until_it_is_over():
    plan = reserve(busy(), "firmware", 2 * HOUR, 3 * HOUR, nodes=["n0"]).plan()
    before, during, after = (
        {name: values for name, _, _, values in reservation_gauges(plan, START + hours * HOUR)} for hours in (1, 2, 3)
    )
    assert before["reservation_jobs_in_the_way"] == {("firmware", "evicted"): 1, ("firmware", "left"): 1}
    assert [each["reservation_open"] for each in (before, during)] == [{("firmware",): 0}, {("firmware",): 1}]
    assert not any(after.values())


def written(tmp_path, *documents):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo" / "specs.yaml").write_text(yaml.safe_dump_all([queue("a"), *documents]))
    return tmp_path / "repo", write_state(tmp_path / "state.json", [node("n0", 8), node("n1", 8)])


def test_nodes_marks_those_that_are_reserved_now_and_leaves_maintenance_out_of_the_sums(tmp_path):
    now, later = reservation("now", -START, nodes=["n0"]), reservation("later", 36500 * DAY, nodes=["n1"])
    repo, state = written(tmp_path, now, later, reservation("past", -START, 1 - START, nodes=["n1"]))
    found = call("nodes", "--repo", repo, "--state", state, "--format", "json").json
    assert [each["reservations"] for each in found["nodes"]] == [["now"], ["later"]]
    assert found["idle"][GPU] == "8"
    text = call("nodes", "--repo", repo, "--state", state).out
    assert text.count("RESERVED") == 1 and "maintenance" in text and "past" not in text


def test_simulate_plays_the_windows_and_says_when_they_lie_outside_its_time(tmp_path):
    train = job("train", 8, metadata=scripted("1h"), timeLimit="2h")
    repo, state = written(tmp_path, reservation("firmware", HOUR, 2 * HOUR, gpus=16), train)
    chart = tmp_path / "chart.svg"
    text = call("simulate", repo, "--state", state, "--start", format_instant(START), "--chart", chart).out
    assert re.search(r"firmware +1h +2h", text) and re.search(r"Succeeded +0s +2h +3h", text)
    assert "firmware" in chart.read_text()
    assert "outside the simulated time: firmware" in call("simulate", repo, "--state", state).out
