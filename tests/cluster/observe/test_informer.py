"""A kind whose CRD stops being served, for a moment or for good."""

import pytest

from reconciler.cluster.api import Listing, Query, Rejected
from reconciler.cluster.observe.informer import Informer
from reconciler.model.errors import Unreachable
from reconciler.model.objects import ASK_AGAIN_AFTER
from reconciler.workloads.kinds.kubeflow import PyTorchJob

TRAIN = {"metadata": {"namespace": "ml", "name": "train", "uid": "1", "resourceVersion": "7"}}


class Server:
    served = True

    def list(self, query):
        if not self.served:
            raise Rejected(404, "not found")
        return Listing([TRAIN], "7")


@pytest.fixture
def server():
    return Server()


@pytest.fixture
def informer(server):
    return Informer(server, Query(PyTorchJob.kind), lambda manifest: manifest, None)


def test_each_passing_404_is_an_outage_that_forgets_no_workload(server, informer):
    for now in (0, 3600):
        server.served = True
        informer.refresh(now)
        server.served = False
        for later in (now, now + ASK_AGAIN_AFTER - 1):
            with pytest.raises(Unreachable):
                informer.refresh(later)
            assert informer.get("ml", "train") == TRAIN
            assert informer.is_due(later)


def test_a_lasting_404_empties_the_kind_until_it_is_served_again(server, informer):
    informer.refresh(0)
    server.served = False
    with pytest.raises(Unreachable):
        informer.refresh(1)
    informer.refresh(1 + ASK_AGAIN_AFTER)
    assert (informer.served, informer.values()) == (False, {})
    server.served = True
    informer.refresh(60)
    assert (informer.served, informer.get("ml", "train")) == (True, TRAIN)


def test_a_kind_that_had_no_objects_is_missing_at_once(server, informer):
    server.served = False
    informer.refresh(0)
    assert not informer.served
