"""Whatever fails and when, only an opportunistic attempt gives way, and a run does so only once.

One rule is also broken on purpose, which shows that the oracle can fail.
"""

import pytest

from tests.faults.injection import CRASHES
from tests.faults.memory_host import MemoryHost
from tests.faults.opportunism import FIRST_OPPORTUNISTIC_SEED, OpportunisticSchedule
from tests.faults.scenarios import Job, Queue, Scenario
from tests.faults.seeds import play
from tests.faults.violation import Violation

TWO_LARGE_JOBS = Scenario(
    "giving way",
    (Queue("a", 4, backfill="opportunistic"),),
    (
        Job("x", pods=3, runtime=60),
        Job("xl", pods=2, gpus=2, runtime=30),
        Job("xxl", pods=3, runtime=60),
        Job("xxxl", pods=2, gpus=2, runtime=30),
        Job("y", runtime=600, grace=30),
    ),
)


def test_no_seeded_schedule_of_faults_with_opportunistic_backfill_breaks_a_rule(shortcuts):
    tally = play(range(FIRST_OPPORTUNISTIC_SEED, FIRST_OPPORTUNISTIC_SEED + 44, 11))
    assert tally.violations == {} and tally.struck["opportunistic attempt evicted"]


@pytest.mark.long
def test_a_crash_before_or_after_any_write_lets_a_run_give_way_only_once(shortcuts):
    for number in range(OpportunisticSchedule(TWO_LARGE_JOBS, MemoryHost()).run().faults.writes):
        for crash in CRASHES:
            assert len(OpportunisticSchedule(TWO_LARGE_JOBS, MemoryHost(), {number: crash}).run().oracle.gave_way) <= 1


def test_the_oracle_reports_a_run_that_starts_opportunistically_again(shortcuts, monkeypatch):
    assert OpportunisticSchedule(TWO_LARGE_JOBS, MemoryHost()).run().oracle.gave_way == {("y", 1, 1)}
    monkeypatch.setattr("reconciler.planning.lifecycle.pending.gave_way", lambda _: False)
    with pytest.raises(Violation, match="opportunistic again"):
        OpportunisticSchedule(TWO_LARGE_JOBS, MemoryHost()).run()
