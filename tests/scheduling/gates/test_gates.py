"""A gate is one class and one entry in `GATES`, and every part of the scheduler then respects it."""

import pytest

from reconciler.model.phases import Reason
from reconciler.model.pods import Demand, NodeRules, amounts
from reconciler.model.queues import Queue
from reconciler.model.snapshot import Node
from reconciler.scheduling import gates
from reconciler.scheduling.scheduler import schedule
from reconciler.scheduling.types import Gang, Option, PendingJob, Wait
from tests.scheduling.scenarios import Scenario, units

LIFTED_AT = 500
REFUSED = Wait(Reason.QUOTA_EXCEEDED, "another job has its priority")


class OnePerPriority:
    """Until `LIFTED_AT`, only one job of each priority may run. No other gate or quota tells priorities apart."""

    job_fields = ("priority",)

    def __init__(self, tree, allocations, past, now):
        self._allocations, self._now = list(allocations), now

    def refusal(self, job, option):
        return (lambda: REFUSED) if self.holders(job, "") else None

    def add(self, allocation):
        self._allocations.append(allocation)

    def opens_at(self):
        return LIFTED_AT

    def holders(self, job, reason):
        return [each for each in self._allocations if each.priority == job.priority and self._now < LIFTED_AT] or None


@pytest.fixture(params=[False, True], ids=["without the gate", "with the gate"])
def gated(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(gates, "GATES", [*gates.GATES, OnePerPriority])
    return request.param


def asking(gpus, limit=1000):
    return (Option("a", Gang((Demand("worker", 1, amounts(units(gpus)), NodeRules()),)), limit),)


def job(name, priority, options):
    return PendingJob(name, options, priority, 0)


def cluster(running, pending, **queue):
    """One queue on one node of 8 GPUs, where the running jobs were admitted at time 0."""
    case = Scenario([Node("n", units(8, pods=110))], {}, {"a": Queue("a", "ml", **queue)}, [])
    allocations = [admission.allocation(0) for admission in schedule(case.state([], running), 0).admissions]
    assert len(allocations) == len(running)
    return case.state(allocations, pending)


def admitted(result):
    return {admission.job.id for admission in result.admissions}


def test_admission_counts_the_jobs_of_the_same_pass_and_tells_equal_jobs_apart(gated):
    options = asking(1)
    result = schedule(cluster([], [job("first", 2, options), job("second", 2, options), job("other", 1, options)]), 1)
    assert admitted(result) == ({"first", "other"} if gated else {"first", "second", "other"})


def test_nobody_is_preempted_for_a_job_at_a_gate(gated):
    running = [job("peer", 2, asking(4)), job("low", 1, asking(4))]
    result = schedule(cluster(running, [job("urgent", 2, asking(4))], preempt_lower_priority=True), 1)
    assert [victim.id for each in result.preemptions for victim in each.victims] == ([] if gated else ["low"])


def test_a_nominated_job_counts_at_a_gate(gated):
    running, options = [job("low", 1, asking(4)), job("lowest", 0, asking(4))], asking(4)
    result = schedule(cluster(running, [job("x", 2, options), job("y", 2, options)], preempt_lower_priority=True), 1)
    assert [each.admission.job.id for each in result.preemptions] == (["x"] if gated else ["x", "y"])


@pytest.mark.parametrize("backfill", ["safe", "none"])
def test_a_job_at_a_gate_reserves_nothing_and_blocks_nobody(gated, backfill):
    pending = [job("large", 2, asking(8)), job("long", 1, asking(4, limit=2000))]
    result = schedule(cluster([job("peer", 2, asking(4))], pending, backfill=backfill), 1)
    assert admitted(result) == ({"long"} if gated else set())


def test_a_job_does_not_backfill_past_a_gate(gated):
    options = asking(1, limit=10)
    pending = [job("large", 3, asking(8)), job("brief", 2, options), job("other", 1, options)]
    result = schedule(cluster([job("peer", 2, asking(4))], pending), 1)
    assert admitted(result) == ({"other"} if gated else {"brief", "other"})


def test_only_the_job_that_a_gate_refuses_is_told_of_it_and_of_its_holders(gated):
    options = asking(8)
    same, other = job("same", 2, options), job("other", 1, options)
    inputs = cluster([job("peer", 2, asking(4)), job("bystander", 3, asking(4))], [same, other])
    waits, all_gates = schedule(inputs, 1).waits, gates.Gates(inputs, 1)
    assert (waits["same"] == REFUSED, waits["other"].reason) == (gated, Reason.NO_CAPACITY)
    peer = [each for each in inputs.allocations if each.id == "peer"]
    assert all_gates.holders(same, waits["same"].reason) == (peer if gated else None)
    assert all_gates.holders(other, waits["other"].reason) is None


def test_a_pass_is_due_when_the_clock_opens_a_gate(gated):
    inputs = cluster([job("peer", 2, asking(4))], [job("next", 2, asking(4))])
    assert schedule(inputs, 1).wake_at == (LIFTED_AT if gated else None)
    assert admitted(schedule(inputs, LIFTED_AT)) == {"next"}
