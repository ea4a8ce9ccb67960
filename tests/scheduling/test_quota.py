"""Which resources decide whether a job is guaranteed."""

import pytest

from reconciler.model.times import HOUR, MINUTE
from tests.scheduling.plans import evicted
from tests.support.site import GPU
from tests.support.world import START, World, node

AMD = "amd.com/gpu"


def asking(**resources):
    names = {"gpus": GPU, "amd": AMD}
    return {"resources": {names.get(name, name): amount for name, amount in resources.items()}}


@pytest.mark.parametrize("more", [{"cpu": 20}, {"memory": "100Gi"}])
def test_a_job_within_its_gpus_is_not_evicted_for_being_over_in_something_else(more):
    world = World().queue("a", min=4).queue("b", min={GPU: 2, "cpu": 4, "memory": "8Gi"}).queue("c")
    world.running("c", "borrower", gpus=6).advance(MINUTE).running("b", "within", task=asking(gpus=2, **more))
    assert evicted(world.waiting("a", gpus=2)) == {"borrower"}


def test_a_queue_reclaims_its_gpus_though_its_cpus_are_used_up():
    world = World().queue("a", min={GPU: 8, "cpu": 4}).queue("b").running("b", "borrower", gpus=8)
    world.running("a", task=asking(cpu=30)).waiting("a", task=asking(gpus=2, cpu=2))
    assert evicted(world) == {"borrower"}


def test_a_job_with_no_gpu_is_guaranteed_though_its_queue_borrows_gpus():
    world = World().queue("a", min={GPU: 1, "cpu": 32}).queue("b").running("a", gpus=8)
    world.running("b", "borrower", task=asking(cpu=60)).waiting("a", task=asking(cpu=32))
    assert evicted(world) == {"borrower"}


def test_borrowing_one_kind_of_accelerator_costs_no_guarantee_of_another():
    both = node("n", 8)
    both["status"]["allocatable"][AMD] = "8"
    world = World([both]).queue("a", min={GPU: 4, AMD: 1}).queue("b").running("a", task=asking(amd=8))
    assert evicted(world.running("b", "borrower", gpus=8).waiting("a", gpus=4)) == {"borrower"}


def test_a_gpu_job_is_judged_by_its_other_resources_where_min_names_no_gpu():
    world = World().queue("a", min={"cpu": 8}).queue("b").running("b", "borrower", gpus=8)
    assert evicted(world.waiting("a", "x", task=asking(gpus=1, cpu=9))) == set()
    assert evicted(world.waiting("a", "x", task=asking(gpus=1, cpu=8))) == {"borrower"}


def test_every_amount_in_max_binds_a_guaranteed_job():
    world = World().queue("a", min=8, max={GPU: 8, "cpu": 8}).running("a", task=asking(cpu=8))
    assert world.waiting("a", "x", task=asking(gpus=1, cpu=1)).plan().jobs["ml/x"].reason == "QuotaExceeded"


def test_a_job_that_is_not_preemptible_needs_only_its_gpus_guaranteed_and_reserves_only_those():
    world = World().queue("a", min={GPU: 8, "cpu": 4}).running("a", gpus=4, runtime="1h", timeLimit="1h")
    world.waiting("a", "firm", task=asking(gpus=8, cpu=16), preemptible=False).advance(MINUTE)
    assert world.waiting("a", "beside", task=asking(cpu=16)).settle().phase("beside") == "Running"
    assert world.advance(HOUR).record("firm").attempts[0].start == START + HOUR
