"""Every command that gives an expected start gives the likely one beside it."""

from contextlib import closing
from dataclasses import replace

from reconciler.commands.logs.standing import open_standings
from reconciler.commands.shell.outlook import _of_a_wait
from reconciler.model.absence import Shutdown
from reconciler.model.records import Changes
from reconciler.model.times import HOUR, format_instant
from reconciler.reports.text import minute
from tests.support.edited_world import EditedWorld
from tests.support.site import call

CLOCKS = ("status", "plan", "logs.standing", "shared.absence", "changes.workspace", "simulate.history")


def test_the_likely_start_is_shown_wherever_a_job_waits_and_the_records_score_it(tmp_path, monkeypatch):
    with closing(EditedWorld(tmp_path)) as world:
        for module in CLOCKS:
            monkeypatch.setattr(f"reconciler.commands.{module}.wall_clock", lambda: world.clock.now)
        job, repo = {"runtime": "1h", "timeLimit": "10h", "user": "first"}, world.remote.work
        world.queue("a", max=8).waiting("a", "old", count=3, **job).advance(HOUR)
        likely = world.clock.now + HOUR
        world.running("a", "runs", gpus=8, **job).waiting("a", "waits", gpus=8, **job).settle()
        flags = ("--queue", "a", "--image", "train:1", "--name", "waits-too", "--gpus", "1", "--time", "1m")
        world.remote.commit(world.files)
        submitted = call("submit", "--repo", repo, *flags, "--", "true")
        assert f"Likely start in 2h ({minute(likely + HOUR)} UTC)" in submitted.out + submitted.err

        for command in (("status", repo), ("plan", repo, "--offline")):
            assert call(*command, "--format", "json").jobs["waits"]["likelyStart"] == format_instant(likely)
        assert f"Likely start {format_instant(likely)}" in call("status", repo).out
        for output in ("text", "markdown"):
            assert "Likely start in 1h" in call("plan", repo, "--offline", "--format", output).out
        with open_standings(str(repo), None, "waits", None) as standings:
            assert f"Likely start: {minute(likely)} UTC." in standings.last.text
        decision = world.offline().decision
        assert f"Likely start: {minute(likely)} UTC." in _of_a_wait(decision.plan.jobs["ml/waits"], decision, None).text

        mark = Shutdown("stopped", world.clock.now)
        world.store.record(Changes(summary=replace(world.store.records().summary, shutdown=mark)))
        world.reconciler.publish()
        assert call("status", repo, "--format", "json").jobs["waits"]["likelyStart"] is None
        assert "Likely start" not in world.remote.git("show", "status:README.md")

        world.restart().advance(2 * HOUR)
        summary = call("simulate", repo, "--history", "--score-estimates", "--format", "json").json["summary"]
        assert summary["medianStartError"] == {"expected": 9 * HOUR, "likely": 0}
