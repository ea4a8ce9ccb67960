"""The shortcuts that make a timeline fast change no decision."""

from itertools import islice

import pytest

from reconciler.scheduling.ledger import Ledger
from reconciler.scheduling.ordering.within_queue import OrderCache
from reconciler.scheduling.scheduler import SchedulingCycle
from tests.scheduling.scenarios import flavor_scenario, gated_scenario, moments, scenario


@pytest.mark.parametrize("make", [scenario, gated_scenario, flavor_scenario])
def test_a_cycle_that_carries_work_over_equals_one_that_starts_afresh(make):
    admitted = too_full = 0
    for seed in range(6):
        ledger, orders = None, OrderCache()
        for state, now, _ in islice(moments(make(seed)), 60):
            ledger = ledger or Ledger(state.capacity.node_index, state.tree)
            fresh, kept = SchedulingCycle(state, now), SchedulingCycle(state, now, orders, ledger)
            free = fresh.state.free
            assert kept.state.free.by_node == free.by_node
            assert kept.state.free.contention.tiers(free.by_node) == free.contention.tiers(free.by_node)
            for gang in (option.gang for job in state.pending for option in job.options):
                if free.is_too_full_for(gang):
                    too_full += 1
                    assert free.place(gang) is None
            assert kept.run() == fresh.run()
            admitted += len(fresh.result.admissions)
    assert min(admitted, too_full) > 20
