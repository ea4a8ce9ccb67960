"""The threads of a fleet, with a cluster that hangs for as long as the test says."""

import threading

import pytest

from reconciler.cluster.execute.executor import ClusterExecutor
from reconciler.cluster.multicluster.fleet import Fleet
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.clusters import DeclaredCluster
from reconciler.model.errors import Unreachable
from tests.support import eventually

BOTH = {"east": DeclaredCluster("east"), "west": DeclaredCluster("west")}


class Gated(SimulatedApi):
    def __init__(self, name):
        system = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": name}}
        super().__init__([system], lambda: 0)
        self.answers, self.down, self.closed = threading.Event(), False, False
        self.answers.set()

    def get(self, ref):
        self.answers.wait(30)
        if self.down:
            raise Unreachable("refused")
        return super().get(ref)

    def close(self):
        self.answers.wait(30)
        self.closed = True


class Pair:
    def __init__(self):
        self.east, self.west = Gated("east"), Gated("west")
        self.woken = threading.Event()
        self.fleet = Fleet(self.connect, self.credentials, lambda: 0, self.woken.set, 0.05)

    def connect(self, key, _):
        return ClusterExecutor(getattr(self, key), "owner", lambda: 0, None, 1)

    def credentials(self):
        return None

    def observe(self, clusters=BOTH):
        return self.fleet.observe(clusters, {}).snapshot


@pytest.fixture
def pair():
    pair = Pair()
    eventually(lambda: not pair.observe().outages)
    yield pair
    pair.west.answers.set()
    pair.fleet.close()


def test_a_cluster_that_hangs_is_passed_over_and_wakes_a_pass_when_it_answers(pair):
    pair.west.answers.clear()
    eventually(lambda: list(pair.observe().identities) == ["east"])
    assert pair.observe().outages["west"].busy
    pair.woken.clear()
    pair.west.answers.set()
    assert pair.woken.wait(30)
    eventually(lambda: not pair.observe().outages)


def test_a_cluster_that_has_failed_does_not_pass_for_slow_while_it_is_tried_again(pair):
    pair.west.down = True
    eventually(lambda: (outage := pair.observe().outages.get("west")) and not outage.busy)
    pair.west.answers.clear()
    outage = pair.observe().outages["west"]
    assert (outage.why, outage.busy) == ("refused", False)


def test_taking_a_cluster_that_hangs_offline_holds_up_no_other(pair):
    pair.west.answers.clear()
    eventually(lambda: "east" in pair.observe(BOTH | {"west": DeclaredCluster("west", state="offline")}).identities)
    assert not pair.west.closed
    pair.west.answers.set()
    eventually(lambda: pair.west.closed)
