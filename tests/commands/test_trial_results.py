"""Trials in `status` and `explain`: their values from the specs, beside their results from the records."""

import json

import pytest

from tests.support.results import finish
from tests.support.site import call

LOSSES = {"0.1": 0.9, "0.01": 0.2, "3e-4": 0.5}


@pytest.fixture
def repo(world):
    """A sweep of four trials that have ended. One has reported nothing."""
    shapes = [{"lr": lr, "key": "hunter2"} for lr in (*LOSSES, "1")]
    world.queue("a").running("a", "warm-up", runtime="1m").advance(60)
    world.waiting("a", "sweep", runtime="1m", matrix={"shape": shapes}, task={"args": ["${{ matrix.shape.lr }}"]})
    for name, _ in world.settle().started[1:]:
        (lr,) = world.workload(name)["spec"]["template"]["spec"]["containers"][0]["args"]
        finish(world, name, json.dumps({"loss": LOSSES[lr]}) if lr in LOSSES else "diverged")
    world.advance(60).remote.commit(
        {".reconciler.yaml": "installation: world"} | {path: json.dumps(each) for path, each in world.files.items()}
    )
    return world.remote


@pytest.mark.parametrize("command", [("status",), ("explain", "sweep", "--repo")], ids=lambda each: each[0])
def test_trials_are_shown_by_their_values_and_sorted_by_a_result(repo, command):
    def rates(order):
        jobs = call(*command, repo.url, "--sort", order, "--format", "json").json["jobs"]
        return [(job["values"]["shape.lr"], job["result"]) for job in jobs if job["values"]]

    best_first = [("0.01", {"loss": 0.2}), ("3e-4", {"loss": 0.5}), ("0.1", {"loss": 0.9})]
    assert rates("result.loss") == [*best_first, ("1", None)]
    assert rates("-result.loss") == [*best_first[::-1], ("1", None)]
    text = call(*command, repo.url).out
    (line,) = [line for line in text.splitlines() if "shape.lr=3e-4" in line]
    assert "loss=0.5" in line
    assert "(left out: it is not JSON" in text

    for order, cause in (("result.los", '"loss"'), ("loss", "Write result.KEY")):
        done = call(*command, repo.url, "--sort", order)
        assert (done.status, done.out) == (2, "")
        assert cause in done.err


def test_no_status_commit_has_a_matrix_value(repo):
    history = repo.git("log", "--patch", "--text", "status")
    assert '"loss": 0.2' in history or "loss: 0.2" in history
    assert "hunter2" not in history
    assert "diverged" not in history
