"""What an owner sees of an opportunistic attempt, and what a simulation says of the work that evictions lose."""

import json

import pytest

from reconciler.reports.status.explanations import explanation_json, explanation_text
from tests.support.backfill import blocked
from tests.support.site import call, job, queue, scripted
from tests.support.world import node


def test_explain_says_that_nothing_protects_the_attempt_and_later_why_it_was_evicted(world):
    blocked(world, min=8, max=8).waiting("a", "long", gpus=4, timeLimit="9h")
    assert "The start is opportunistic. It could delay ml/big" in world.plan().jobs["ml/long"].message
    (long,) = explanation_json(world.settle().explain("long"))["jobs"]
    assert (long["opportunistic"], long["guaranteedIn"], long["attempts"][0]["opportunistic"]) == (True, None, True)
    assert "neither a min nor minRuntime protects it" in explanation_text(world.explain("long"))
    assert [each.id for each in world.explain("big").jobs[0].blockers] == ["ml/first"]
    explanation = world.waiting("a", "brief", gpus=4, timeLimit="1h").settle().explain("long")
    (long,) = explanation_json(explanation)["jobs"]
    assert (long["opportunistic"], long["gaveWay"]) == (False, True)
    assert "ml/brief needs its place, and the attempt was opportunistic" in explanation_text(explanation)
    assert "so it now waits until it delays nobody" in explanation_text(explanation)


@pytest.mark.parametrize(
    ("long", "flags", "lost"),
    [
        ({}, (), 100 * 4 / (100 * 4 + 100 * 8 + 500 * 4)),
        ({"resume": {"totalTime": "1h"}}, (), 0),
        ({}, ("--start", "2027-01-04T00:00Z", "--until", "2027-01-04T00:05Z"), 100 * 4 / (100 * 4 + 100 * 8)),
    ],
    ids=["it starts over", "it resumes", "it has not finished"],
)
def test_lost_work_is_the_evicted_gpu_time_over_the_finished(tmp_path, long, flags, lost):
    documents = [
        queue(backfill="opportunistic"),
        job("j1", 4, timeLimit="100s"),
        job("j2", 8, timeLimit="100s"),
        job("j3", 4, metadata=scripted("500s"), timeLimit="500s", **long),
    ]
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs" / "all.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
    (tmp_path / "node.json").write_text(json.dumps(node("n0", 8)))
    played = call("simulate", tmp_path / "specs", "--state", tmp_path / "node.json", *flags, "--format", "json").json
    assert (played["summary"]["evictions"], played["summary"]["lostWork"]) == (1, pytest.approx(lost, abs=1e-6))
