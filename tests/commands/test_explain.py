"""`explain` and `status` say from Git alone why a job waits, for whom, and until when."""

import pytest

from reconciler.model.errors import UsageError
from reconciler.model.times import DAY, HOUR, format_instant
from reconciler.reports.status.explanations import explanation_json, explanation_text
from tests.support.repos import Remote, git
from tests.support.site import GPU, call, job, queue
from tests.support.world import START, node, write_state


def explained(world, name):
    explanation = world.explain(name)
    jobs = explanation_json(explanation)["jobs"]
    assert all(each["id"] in explanation_text(explanation) for each in jobs)
    return jobs


def test_a_waiting_job_has_its_quota_the_jobs_in_its_way_and_an_estimate(world):
    world.queue("all", max=8).queue("a", parent="all").queue("b", parent="all")
    world.running("b", "first", gpus=8, timeLimit="2h").waiting("a", "second", gpus=4).settle()
    (second,) = explained(world, "second")
    end = format_instant(START + 2 * HOUR)
    assert (second["reason"], second["position"], second["expectedStart"]) == ("QuotaExceeded", 1, end)
    assert [(each["name"], each["used"].get(GPU)) for each in second["queues"]] == [("a", None), ("all", "8")]
    assert [(each["id"], each["end"]) for each in second["inTheWay"]] == [("ml/first", end)]
    assert world.record("second").message == ""


def test_a_job_is_told_where_it_is_guaranteed_or_why_it_is_not(world):
    world.queue("all", min=6).queue("a", parent="all", min={GPU: 4}).queue("b")
    world.running("a", "first", gpus=4).running("b", "other", gpus=8).waiting("a", "second", gpus=8).settle()
    found = {name: explained(world, name)[0] for name in ("first", "second", "other")}
    assert [each["guaranteedIn"] for each in found.values()] == ["a", None, None]
    assert found["other"]["notGuaranteed"] == "queue b has no min of anything that it asks for"
    text = explanation_text(world.explain("second"))
    assert f"It is not guaranteed: it needs 8 {GPU}, and queue a uses 4 of its min 4" in text
    assert "queue all uses 4 of its min 6" in text


def test_a_blocker_with_no_time_limit_is_named_as_why_the_start_is_unknown(world):
    world.queue("a", max=8).running("a", "first", gpus=8).waiting("a", "second").settle()
    (second,) = explained(world, "ml/second")
    assert second["expectedStart"] is None
    assert "ml/first" in second["expectedStartUnknown"]


def test_a_finished_job_has_its_attempts_even_when_its_file_is_gone(world):
    world.queue("a").waiting("a", "train", runtime="1m", fails=True, retries=1).advance(HOUR)
    (train,) = explained(world.remove("train").advance(4 * DAY), "train")
    assert [attempt["outcome"] for attempt in train["attempts"]] == ["Failed", "Failed"]


def test_the_name_of_a_matrix_stands_for_its_trials_even_when_its_file_is_gone(world):
    world.queue("a", max=1).waiting("a", "sweep", runtime="1m", matrix={"lr": [1, 2]}).settle()
    assert sorted(each["phase"] for each in explained(world, "sweep")) == ["Queued", "Running"]
    world.advance(DAY).remove("sweep").settle()
    assert [each["phase"] for each in explained(world, "sweep")] == ["Succeeded", "Succeeded"]


def test_only_its_siblings_are_in_the_way_of_a_trial_at_max_parallel(world):
    world.queue("a", max=8).running("a").waiting("a", "sweep", matrix={"lr": [1, 2]}, maxParallel=1).settle()
    waiting, running = sorted(explained(world, "sweep"), key=lambda each: each["phase"])
    assert [each["id"] for each in waiting["inTheWay"]] == [running["id"]]


def test_a_misspelt_name_gets_a_suggestion_and_a_shared_one_a_choice(world):
    world.queue("a").queue("b", namespace="other").running("a", "train")
    world.write("twin", job("train", queue="b")).settle()
    with pytest.raises(UsageError, match="Did you mean ml/train"):
        world.explain("ml/trian")
    with pytest.raises(UsageError, match="ml/train, other/train"):
        world.explain("train")


def test_status_works_out_the_numbers_and_still_shows_the_records_if_the_snapshot_is_damaged(tmp_path):
    remote = Remote(tmp_path)
    documents = [queue("all", gpus=4), queue(parent="all"), job("first", 4, timeLimit="1h"), job("second", 4)]
    remote.commit({f"{each['metadata']['name']}.json": each for each in documents})
    state = write_state(tmp_path / "state.json", [node("n1", 8)])
    assert call("apply", remote.url, "--state", state).status == 0

    status = call("status", remote.url, "--format", "json")
    second = status.jobs["second"]
    assert (second["position"], bool(second["expectedStart"])) == (1, True)
    assert "4 of its max 4" in second["message"]
    assert [(each["parent"], each["used"][GPU]) for each in status.json["queues"]] == [("all", "4"), (None, "4")]
    told = call("explain", "second", "--repo", remote.url, "--format", "json").jobs["second"]
    assert (told["message"], told["expectedStart"]) == (second["message"], second["expectedStart"])

    git(remote.work, "fetch", "origin")
    git(remote.work, "switch", "status-simulated")
    git(remote.work, "rm", "snapshot/cluster.json")
    git(remote.work, "commit", "--message", "Damage")
    git(remote.work, "push", "origin", "status-simulated")
    damaged = call("status", remote.url, "--format", "json")
    assert (damaged.status, damaged.jobs["second"]["reason"]) == (1, "QuotaExceeded")
    assert call("explain", "second", "--repo", remote.url).status == 1


def test_a_running_job_is_told_when_its_queues_limit_ends_it(world):
    world.queue("a", defaultTimeLimit="2h").running("a", "train")
    assert explained(world, "train")[0]["end"] == format_instant(START + 2 * HOUR)


def test_only_those_that_draw_on_a_budget_are_in_the_way_of_a_job_that_exceeds_it(world):
    world.queue("a", budget={"period": "month", "hours": {GPU: 3}}, defaultTimeLimit="2h").queue("b")
    world.running("b", "stranger").running("a", "first").waiting("a", "second").settle()
    assert [each["id"] for each in explained(world, "second")[0]["inTheWay"]] == ["ml/first"]


def test_a_large_matrix_takes_a_few_lines(world):
    world.queue("a", max=1).waiting("a", "sweep", matrix={"x": list(range(100))}).settle()
    assert len(explanation_text(world.explain("sweep")).splitlines()) < 40
