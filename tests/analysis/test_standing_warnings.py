"""A review shows the warnings that its change causes or concerns, and not those that other teams live with."""

import pytest
import yaml

from reconciler.model.times import HOUR
from reconciler.reports.review.markdown import review_markdown
from tests.analysis.test_diff import review
from tests.support.site import job
from tests.support.world import World


@pytest.fixture
def world():
    """A sweep was edited, and two of its three trials have run again."""
    world = World().queue("a").waiting("a", "sweep", runtime="1m", matrix={"x": [1, 2, 3]}).advance(HOUR)
    world.edit("sweep", retries=1, trialRuns={name: 2 for name, _ in world.started[:2]}).advance(HOUR)
    assert "the spec has changed" in world.messages("warning")[0]
    return world


def test_another_teams_change_does_not_show_the_warning(world):
    result = review(world, lambda w: w.waiting("a", "other"))
    assert (result.diagnostics, result.inherited) == ([], [])
    assert "sweep" not in review_markdown(result)


def test_nor_does_a_job_that_is_added_above_it_in_the_same_file(world):
    both = yaml.safe_dump_all([job("other"), world.files["sweep.yaml"]], sort_keys=False)
    result = review(world, lambda w: w.write("sweep", both))
    assert (result.diagnostics, result.inherited) == ([], [])


def test_a_change_of_the_sweep_itself_shows_it(world):
    (found,) = review(world, lambda w: w.edit("sweep", priority="high")).diagnostics
    assert "the spec has changed" in found.message


def test_a_warning_about_the_cluster_is_still_shown_since_the_plan_rests_on_it():
    world = World()
    world.context("east")
    world.context("west")
    world.cluster("east", context="east").cluster("west", context="west").queue("a", cluster="west").settle()
    world.edit("east", context="gone")
    (found,) = review(world, lambda w: w.waiting("a", "other")).inherited
    assert "east" in found.message
