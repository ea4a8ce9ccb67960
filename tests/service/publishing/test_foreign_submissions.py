"""What others submit to queues of the same name stays off the status branch."""

import pytest

from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, NAMESPACE
from tests.support.repos import git
from tests.support.submissions import batch


def submit(api, name, namespace, suspend=True):
    api.create(NAMESPACE, {"metadata": {"name": namespace}})
    SimulatedApi.create(api, BATCH_JOB, batch(name, namespace=namespace, suspend=suspend))


def history(world):
    return git(world.remote.path, "log", "--patch", "status")


@pytest.mark.parametrize("suspend", [True, False])
def test_only_a_submission_in_its_queues_namespace_is_stored(world, suspend):
    submit(world.api, "their-secret", "their-namespace", suspend)
    submit(world.api, "our-probe", "ml")
    world.queue("a", state="held").advance(60)
    assert "our-probe" in history(world)
    assert "their-" not in history(world)


def test_only_a_submission_in_its_queues_cluster_is_stored(world):
    east, west = world.context("east"), world.context("west")
    submit(east, "our-probe", "ml")
    submit(west, "their-secret", "ml")
    world.cluster("east", context="east").cluster("west", context="west")
    world.queue("a", cluster="east", state="held").advance(60)
    assert "our-probe" in history(world)
    assert "their-" not in history(world)
