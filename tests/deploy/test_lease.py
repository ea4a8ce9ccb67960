"""The Lease and the fence, on a real API server."""

from contextlib import closing, nullcontext

import pytest

from reconciler.cluster.fence import Fenced
from reconciler.cluster.kubernetes import connect
from reconciler.cluster.lease import Lease, NotLeader
from reconciler.model.errors import Unreachable
from reconciler.model.objects import CONFIG_MAP, LEASE, STAMP_ANNOTATION, SYSTEM_NAMESPACE
from tests.support import eventually

NOTE = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default", "name": "note"}}


@pytest.fixture
def api(proxy):
    with closing(connect(proxy.kubeconfig, None)) as api:
        yield api


def rivals(api, duration):
    return (Lease(api, "owner", name, duration, lambda: None) for name in ("first", "second"))


def take(lease):
    eventually(lambda: lease.claim() or lease.is_held())


def test_a_takeover_whose_reply_is_lost_still_begins_a_term(api, proxy):
    first, second = rivals(api, 1)
    take(first)
    proxy.drop_reply("PATCH", "/leases")
    with pytest.raises(Unreachable):
        take(second)
    take(second)
    assert (second.term, second.deposed_another, second.in_quarantine()) == (1, True, True)


@pytest.mark.parametrize("lost", [False, True])
def test_a_holder_that_leaves_with_a_create_unanswered_warns_the_next(api, proxy, lost):
    first, second = rivals(api, 15)
    take(first)
    stamped = NOTE | {
        "metadata": {"namespace": "default", "generateName": "x", "annotations": {STAMP_ANNOTATION: "{}"}}
    }
    if lost:
        proxy.drop_reply("POST", "/configmaps")
    with pytest.raises(Unreachable) if lost else nullcontext():
        Fenced(api, [first]).create(CONFIG_MAP, stamped)
    first.close()
    take(second)
    assert (second.in_quarantine(), second.deposed_another) == (lost, False)


def test_what_was_decided_in_an_earlier_term_is_not_written(api):
    first, second = rivals(api, 1)
    take(first)
    fenced, name = Fenced(api, [first]), first.identity
    take(second)
    second.close()
    take(first)
    with pytest.raises(NotLeader):
        fenced.create(CONFIG_MAP, NOTE)
    assert first.identity != name


@pytest.mark.parametrize("mishap", ["deleted", "slow clock"])
def test_two_never_hold_it_at_once(api, kube, mishap):
    first, second = rivals(api, 2)
    take(first)
    second.claim()
    if mishap == "deleted":
        kube.delete(LEASE, SYSTEM_NAMESPACE, "reconciler-owner")
    else:
        kube.patch(LEASE, SYSTEM_NAMESPACE, "reconciler-owner", {"spec": {"renewTime": "2001-01-01T00:00:00.000000Z"}})
    take(second)
    assert not first.is_held()
    assert second.in_quarantine()
