"""Opportunistic backfill on a real control plane, with each pass made by a process that knows only what is stored."""

import pytest

from tests.support.site import job, queue


@pytest.mark.long
def test_an_opportunistic_attempt_is_shown_and_gives_way_to_the_reservation(site):
    site.kube.add_node("n0", gpus=8)
    site.push(queue(backfill="opportunistic", minRuntime="1h"), job("first", 4, timeLimit="1h"))
    site.settle(first="Running")
    site.push(job("big", 8, timeLimit="1h", priority="high"), job("long", 4, timeLimit="9h"))
    planned = site.plan().jobs["long"]
    assert (planned["action"], planned["opportunistic"]) == ("start", True)
    site.settle(long="Running", big="Queued")
    assert site.records()["long"]["opportunistic"]

    site.finish("first")
    site.settle(big="Running", long="Queued")
    (attempt,) = site.records()["long"]["attempts"]
    assert (attempt["opportunistic"], attempt["evictedBy"]) == (True, "ml/big")
