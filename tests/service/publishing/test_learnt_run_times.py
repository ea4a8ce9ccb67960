"""The learnt run times on a real status branch, and the likely starts that its readers show."""

import json

import pytest

from reconciler.analysis.forecast import forecast
from reconciler.git.status import run_times
from reconciler.git.status.reader import Reader
from reconciler.git.status.run_times import RUN_TIMES_FILE
from reconciler.model.times import HOUR, MINUTE, format_instant
from reconciler.reports.status.explanations import explanation_json, explanation_text
from tests.service.publishing.test_dashboard import page, rows
from tests.support.repos import git


def taught(world, jobs=3):
    return world.queue("a", max=8).waiting("a", "old", count=jobs, runtime="1h", timeLimit="10h").advance(HOUR)


def test_readers_show_the_likely_start_without_reading_history_and_it_makes_no_commit(world, monkeypatch):
    taught(world).restart()
    monkeypatch.setattr(Reader, "finished", lambda *_: pytest.fail("the finished records were read"))
    world.running("a", "first", gpus=8, timeLimit="10h").waiting("a", "second").settle()
    likely, tip = format_instant(world.clock.now + HOUR), world.tip()
    explanation = world.explain("second")
    assert explanation_json(explanation)["jobs"][0]["likelyStart"] == likely
    assert f"Likely start: {likely}" in explanation_text(explanation)
    assert rows(page(world), "Waiting")[0][3:] == ["2027-01-15 19:00", "2027-01-15 10:00"]

    world.advance(HOUR + MINUTE).restart().settle()
    assert forecast(world.offline().decision).estimates["ml/second"].likely is None
    assert world.tip() == tip
    (commit,) = world.remote.git("log", "--format=%H", "status", "--", RUN_TIMES_FILE).split()
    assert "finished/" in world.remote.git("show", "--name-only", commit)


@pytest.mark.parametrize("damage", [None, '{"attempts": [[1]]}'])
def test_a_missing_or_damaged_file_is_made_up_for_by_a_sample_of_the_records(world, damage, monkeypatch):
    monkeypatch.setattr(run_times, "MAX_SAMPLED", 3)
    work = taught(world, 5).remote.work
    git(work, "fetch", "origin", "status")
    git(work, "switch", "--detach", "FETCH_HEAD")
    if damage:
        (work / RUN_TIMES_FILE).write_text(damage)
    else:
        (work / RUN_TIMES_FILE).unlink()
    git(work, "commit", "--all", "--message", "Damage")
    git(work, "push", "origin", "HEAD:status")
    world.restart().waiting("a", "first", gpus=8, runtime="2h", timeLimit="10h").waiting("a", "second")
    assert world.plan().estimates["ml/second"].likely == world.clock.now + HOUR
    stored = json.loads(world.advance(2 * HOUR).remote.git("show", f"status:{RUN_TIMES_FILE}"))
    assert [seconds for seconds, _ in stored["attempts"]] == [HOUR, HOUR, HOUR, 2 * HOUR]
