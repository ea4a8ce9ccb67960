"""What the commands say of a schedule."""

import pytest

from reconciler.analysis.diff import Side, compare
from reconciler.analysis.forecast import forecast
from reconciler.commands.shared.job_ids import resolve
from reconciler.commands.wait import present_ids, standing_of
from reconciler.model.errors import UsageError
from reconciler.model.times import HOUR, MINUTE
from reconciler.reports.review.json_format import review_json
from reconciler.reports.review.markdown import review_markdown
from reconciler.reports.review.terminal import review_text
from reconciler.reports.status.explanations import explanation_json, explanation_text
from tests.support.repos import Remote, git
from tests.support.schedules import HOURLY, at, scheduled
from tests.support.site import GPU, call, job, queue, scripted
from tests.support.trees import text_of
from tests.support.world import World, node, write_state


def reviewed(world, change):
    def side():
        decision = world.reconciler.decision()
        return Side.of(decision, forecast(decision))

    base = side()
    change(world)
    return compare(side(), base, touched={"tick.yaml"})


def test_a_new_schedule_is_reviewed_with_its_next_time_and_its_cost():
    spec = {"gpus": 2, "timeLimit": "3h", "schedule": {"cron": HOURLY}, "matrix": {"seed": [1, 2]}}
    review = reviewed(World().queue("a").settle(), lambda world: world.waiting("a", "tick", **spec))
    (row,) = review_json(review)["schedules"]
    assert (row["change"], row["nextJob"], row["maxCostHours"][GPU]) == ("added", f"ml/{at('0900')}", 12)
    assert review.pending
    for text in (review_text(review), review_markdown(review).replace("\\", "")):
        assert "12 GPU-hours" in text
        assert "Schedules: 1 added" in text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda world: world.edit("tick", schedule={"cron": "0 12 * * *"}), "next time is 2027-01-15T12:00:00Z"),
        (lambda world: world.edit("tick", run=2), "repeats no time"),
        (lambda world: world.edit("tick", state="held"), "no next time: it is held"),
        (lambda world: world.remove("tick"), "No further time comes"),
        (lambda world: world.waiting("a", "tick", gpus=9, schedule={"cron": HOURLY}), "would not fit"),
    ],
)
def test_a_review_says_what_an_edit_does_to_a_schedule(change, words):
    assert words in review_text(reviewed(scheduled().advance(HOUR), change))


@pytest.mark.parametrize("change", [lambda world: world.waiting("a", "other"), lambda world: world.write("tick", "[")])
def test_a_review_leaves_out_a_schedule_that_is_unchanged_or_only_unreadable(change):
    assert not reviewed(scheduled().advance(HOUR), change).schedules


def test_explain_and_the_dashboard_show_the_next_time_and_the_latest(world):
    world.queue("a").waiting("a", "tick", runtime="90m", schedule={"cron": HOURLY}).advance(130 * MINUTE)
    for name in ("tick", at("1100")):
        explanation = world.explain(name)
        found = explanation_json(explanation)
        assert found["schedule"]["next"] == "2027-01-15T11:00:00Z"
        assert [each["phase"] for each in found["jobs"]] == ["Running", "Skipped"]
        assert f"as ml/{at('1100')}" in explanation_text(explanation)
    assert explanation_json(world.explain(at("0900")))["schedule"] is None
    assert "2027-01-15T11:00:00Z" in git(world.remote.path, "show", "status:README.md").replace("\\", "")


@pytest.mark.parametrize("spec", [{}, {"matrix": {"seed": [1, 2]}}])
def test_a_time_can_be_waited_for_and_a_schedule_cannot(spec):
    world = scheduled(**spec)

    def standing(name):
        records = world.store.records()
        specs = world.reconciler.source.specs(records)
        named = dict([resolve(name, present_ids(specs, records), specs, records, lambda: ())])
        return standing_of(named, specs, records, simulated=False)

    assert not standing(at("0900")).is_over
    world.advance(90 * MINUTE).sleep(3 * HOUR).settle()
    assert [standing(at(clock)).exit_status for clock in ("0900", "1000", "1100", "1200")] == [0, 1, 1, 5]
    with pytest.raises(UsageError, match=f"the latest is ml/{at('1200')}"):
        standing("tick")


def test_status_render_and_a_simulation_with_no_end(tmp_path):
    weekly = job("tick", 0, metadata=scripted("10m", False), queue="a", schedule={"cron": "0 2 * * MON,THU"})
    remote = Remote(tmp_path)
    remote.commit({"a.yaml": text_of(queue("a", 8)), "tick.yaml": text_of(weekly)})
    repo = f"file://{remote.path}"
    simulation = call("simulate", repo, "--start", "2027-01-03", "--format", "json").json
    assert [each["id"] for each in simulation["jobs"]] == ["ml/tick-20270104-0200", "ml/tick-20270107-0200"]
    assert "Set --until" in simulation["diagnostics"][0]["message"]
    assert "name: tick-20270107-0200" in call("render", repo, "--job", "tick-20270107-0200").out
    assert call("apply", repo, "--state", write_state(tmp_path / "state.json", [node("n0", 8)])).status == 0
    (row,) = call("status", repo, "--simulated", "--format", "json").json["schedules"]
    assert row["next"] in call("status", repo, "--simulated").out
    assert row["next"].endswith("T02:00:00Z")
