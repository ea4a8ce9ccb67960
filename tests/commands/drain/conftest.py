"""A world that `drain` can steer, in which `nodes --jobs` reads the same clock."""

import pytest

from tests.support.edited_world import world

__all__ = ["world"]


@pytest.fixture(autouse=True)
def _virtual_clock(request, monkeypatch):
    if "world" in request.fixturenames:
        clock = request.getfixturevalue("world").clock
        for module in ("node_jobs", "shared.absence"):
            monkeypatch.setattr(f"reconciler.commands.{module}.wall_clock", lambda: clock.now)
