"""What becomes of a simulation whose status branch is gone."""

import pytest

from tests.support.repos import git
from tests.support.site import call, job, queue, scripted


def actions(location):
    done = call("apply", location, "--format", "json")
    assert done.status == 0, done.err
    return {name: row["action"] for name, row in done.jobs.items()}


@pytest.fixture(params=["work", "url"])
def location(request, remote):
    """One job has finished, and one runs."""
    location = getattr(remote, request.param)
    jobs = {f"{name}.yaml": job(name, 0, metadata=scripted(time)) for name, time in (("done", "0s"), ("train", "10h"))}
    remote.commit({"a.yaml": queue(), **jobs})
    actions(location)
    actions(location)
    return location


def test_a_squashed_history_that_drops_the_branch_repeats_no_job(remote, location):
    remote.squash()
    assert actions(location) == {"done": "none", "train": "none"}


def test_deleting_the_branch_alone_starts_the_simulation_afresh(remote, location):
    git(remote.work, "push", "origin", ":status-simulated")
    assert actions(location) == {"done": "start", "train": "start"}
