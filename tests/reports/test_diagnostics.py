"""Errors and warnings as people read them."""

from reconciler.reports.text import diagnostic_lines
from tests.support.world import World


def test_a_warning_that_many_jobs_share_is_given_once_and_every_error_stays():
    world = World().queue("a").finished("a", "old", count=6).finished("a", "other")
    for index in range(6):
        world.edit(f"old-{index}", retries=1).waiting("nowhere", f"new-{index}")
    world.edit("other", run=2).advance(60).edit("other", run=1)
    diagnostics = world.plan().diagnostics
    warnings = [line for line in diagnostic_lines(diagnostics) if ": warning: " in line]
    assert (len(diagnostics), len(diagnostic_lines(diagnostics))) == (13, 8)
    assert [(line.partition(":")[0], "5 more places" in line) for line in warnings] == [
        ("old-0.yaml", True),
        ("other.yaml", False),
    ]
