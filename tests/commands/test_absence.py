"""What Git alone tells of nothing reconciling: for certain after a stop, and as a suspicion after a crash."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from reconciler.commands.logs.standing import open_standings
from reconciler.commands.shared.absence import OVERDUE_AFTER, find_absence
from reconciler.git.repository import Repository
from reconciler.model.absence import Shutdown, why_no_start
from reconciler.model.records import Changes
from reconciler.model.times import DAY, HOUR, MINUTE, format_instant
from reconciler.service.wiring import wall_clock
from tests.support.edited_world import EditedWorld
from tests.support.repos import Remote
from tests.support.site import call, job, queue
from tests.support.world import node, write_state


def absence(world, after=0):
    """What a reader finds that much later, if the reconciler has done nothing meanwhile."""
    store = world.reader()
    with closing(Repository.open(str(world.remote.path), world.remote.path.parent / "cache")) as repository:
        return find_absence(store, repository, None, world.clock.now + after)


def test_after_a_stop_no_command_and_no_page_promises_a_start(tmp_path, monkeypatch):
    with closing(EditedWorld(tmp_path)) as world:
        for module in ("status", "explain", "logs.standing", "shared.absence", "changes.workspace"):
            monkeypatch.setattr(f"reconciler.commands.{module}.wall_clock", lambda: world.clock.now)
        world.queue("a", max=8).running("a", "runs", gpus=6, timeLimit="1h").waiting("a", "waits", gpus=8)
        world.waiting("a", "tick", schedule={"cron": "0 0 1 7 *"}).settle().command("archive")
        where = ("--repo", world.remote.work)
        assert call("explain", "waits", *where, "--format", "json").jobs["waits"]["expectedStart"]

        mark = Shutdown("stopped", world.clock.now)
        world.store.record(Changes(summary=replace(world.store.records().summary, shutdown=mark)))
        world.reconciler.publish()
        said = f"The reconciler was stopped at {format_instant(mark.at)}."
        status = call("status", world.remote.work, "--format", "json")
        assert status.json["notReconciling"]["since"] == format_instant(mark.at)
        assert (status.jobs["waits"]["expectedStart"], status.json["schedules"][0]["next"]) == (None, None)
        texts = [call("status", world.remote.work).out, world.remote.git("show", "status:README.md")]
        texts += [call("explain", name, *where).out for name in ("waits", "tick", "runs")]
        assert all(said in text and "-07-01" not in text for text in texts)
        assert "is not enforced" in texts[-1] and "| none: the reconciler was stopped |" in texts[1]

        flags = ("--queue", "a", "--image", "train:1", "--name", "fits", "--time", "1m", "--format", "json")
        submitted = call("submit", *where, *flags, "--", "true")
        assert submitted.json["notReconciling"]["state"] == "stopped"
        assert said in submitted.err and "starts now" not in submitted.err
        fits = call("explain", "fits", *where, "--format", "json").jobs["fits"]
        assert (fits["action"], fits["position"], fits["expectedStart"]) == ("wait", 1, None)
        waited = call("wait", "waits", *where, "--timeout", "1s", "--format", "json")
        assert (waited.status, waited.json["notReconciling"]["state"]) == (5, "stopped")
        assert said in call("wait", "waits", *where, "--timeout", "1s").out

        with open_standings(str(world.remote.work), None, "waits", None) as standings:
            assert said in standings.last.text and "Expected start" not in standings.last.text

        world.restart().settle()
        assert absence(world) is None and world.remote.subjects("status")[0].startswith("The reconciler is back")


@pytest.mark.parametrize("due", ["limit", "schedule", "start"])
def test_a_time_that_passes_with_no_commit_is_a_sign_once_it_is_long_past(world, due):
    world.advance(HOUR - world.clock.now % HOUR + 1).queue("a")
    at = world.clock.now + HOUR - 1
    if due == "limit":
        at = world.running("a", "x", timeLimit="1h").record("x").attempts[-1].start + HOUR
    else:
        world.waiting(
            "a",
            "x",
            **({"schedule": {"cron": "0 * * * *"}} if due == "schedule" else {"notBefore": format_instant(at)}),
        )
    left = at - world.settle().clock.now
    assert absence(world, left + OVERDUE_AFTER - 1) is None
    found = absence(world, left + OVERDUE_AFTER)
    assert (found.state, found.since, why_no_start(found)) == ("overdue", at, "") and "ml/x" in found.message


@pytest.mark.long
def test_a_reconciler_at_work_is_not_suspected_however_long_it_has_nothing_to_write(world):
    world.queue("a", max=8).running("a", "endless", gpus=4).running("a", "limited", gpus=4, timeLimit="20m")
    world.waiting("a", "blocked", gpus=8).waiting("a", "held", state="held")
    world.waiting("a", "tick", gpus=8, schedule={"cron": "0 * * * *", "overlap": "wait"})
    assert world.settle().messages("error") == []
    for _ in range(5):
        assert absence(world.advance(37 * MINUTE)) is None
    assert absence(world.remove("tick").advance(7 * DAY)) is None


def test_a_time_limit_in_an_offline_cluster_is_no_sign(world):
    world.cluster("only").queue("a").running("a", "x", timeLimit="1h").cluster("only", state="offline")
    assert absence(world.advance(3 * HOUR)) is None


@pytest.mark.long
def test_a_commit_that_stays_unread_is_a_sign_unless_another_branch_or_a_simulation_is_meant(tmp_path, monkeypatch):
    def told(after, *flags):
        monkeypatch.setattr("reconciler.commands.shared.absence.wall_clock", lambda: wall_clock() + after)
        return call("status", remote.url, "--format", "json", *flags).json["notReconciling"]

    remote = Remote(tmp_path)
    remote.commit({"a.yaml": json.dumps(queue())})
    assert call("apply", remote.work, "--state", write_state(tmp_path / "state.json", [node("n", 8)])).status == 0
    remote.git("branch", "status", "status-simulated")
    assert told(DAY) is None

    first = remote.commit({"x.yaml": json.dumps(job("x"))})
    remote.commit({"y.yaml": json.dumps(job("y"))})
    assert [told(0), told(DAY, "--simulated"), told(DAY, "--ref", "main")] == [None] * 3
    assert told(DAY)["message"].startswith(f"It may be that nothing is reconciling: commit {first[:12]}")
