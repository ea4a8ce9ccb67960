"""Every report shows a session as one, and nothing that its user runs reaches the status branch."""

import re

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB
from reconciler.model.times import HOUR
from tests.support.edited_world import world
from tests.support.sessions import leave, open_session, session
from tests.support.site import call

__all__ = ["world"]


@pytest.mark.long
def test_a_session_is_shown_as_one_with_its_hours_and_without_its_command(world, monkeypatch):
    monkeypatch.setattr("time.time", lambda: world.clock.now)
    url, waiting = world.remote.url, session("waits", keep=True)
    waiting["spec"]["template"]["spec"]["containers"][0]["command"] = ["login", "hunter2"]
    world.remote.commit(world.queue("a", max=8).files)
    open_session(world.api, "runs", keep=True)
    SimulatedApi.create(world.settle().api, BATCH_JOB, waiting)
    world.advance(HOUR)
    assert call("status", url).out.count("(session)") == 2
    assert "interactive session" in call("explain", "waits", "--repo", url).out
    assert call("plan", url, "--offline").out.count("An interactive session.") == 2
    leave(world.api, "runs")
    world.settle()
    assert re.search(r"ml/runs +1 .*\b8(\.0+)?\b", call("usage", "--by", "job", "--repo", url).out)
    assert "hunter2" not in world.remote.git("log", "-p", "status")
