"""Whatever fails and when, a paused job stops, waits, and goes on once.

Each rule is also broken once, which shows that the oracle can fail.
"""

from dataclasses import replace

import pytest

from reconciler.model.phases import Phase
from reconciler.planning.lifecycle import pausing, pending
from tests.faults.injection import CRASHES
from tests.faults.memory_host import MemoryHost
from tests.faults.pausing import FIRST_PAUSE_SEED, PauseSchedule, pause_of
from tests.faults.scenarios import Job, Queue, Scenario
from tests.faults.schedule import ROUNDS
from tests.faults.seeds import play
from tests.faults.violation import Violation

LONG_JOB = Scenario("pause", (Queue("a", 2),), (Job("x", runtime=600, grace=30),))
UNTIL_THE_END = {number: {pause_of("x")} for number in range(1, ROUNDS)}


def as_if_active(decision, spec, *arguments, enqueued=pending.enqueued):
    return enqueued(decision, replace(spec, state="active"), *arguments)


def at_the_back(job, spec, record, policy, now, queued_record=pending.queued_record):
    return replace(queued_record(job, spec, record, policy, now), first_seen=now)


BROKEN = {
    "not paused": ("active.paused", lambda decision, *_: decision),
    "started while paused": ("pending.enqueued", as_if_active),
    "failed through": ("pausing._PAUSED", replace(pausing._PAUSED, phase=Phase.FAILED)),
    "place lost": ("pending.queued_record", at_the_back),
}


def test_no_seeded_schedule_of_faults_and_pauses_breaks_a_rule(shortcuts):
    tally = play(range(FIRST_PAUSE_SEED, FIRST_PAUSE_SEED + 66, 11))
    assert tally.violations == {} and tally.struck["attempt paused"]


@pytest.mark.long
def test_a_crash_before_or_after_any_write_leaves_a_pause_whole(shortcuts):
    for number in range(PauseSchedule(LONG_JOB, MemoryHost(), mishaps=UNTIL_THE_END).run().faults.writes):
        for crash in CRASHES:
            assert (
                len(PauseSchedule(LONG_JOB, MemoryHost(), {number: crash}, UNTIL_THE_END).run().oracle.attempts.of("x"))
                <= 2
            )


def test_the_oracle_reports_each_rule_only_once_it_is_broken(shortcuts):
    assert PauseSchedule(LONG_JOB, MemoryHost(), mishaps=UNTIL_THE_END).run().oracle.paused_attempts == {("x", 1, 1)}
    for reported, (name, replacement) in BROKEN.items():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(f"reconciler.planning.lifecycle.{name}", replacement)
            with pytest.raises(Violation, match=reported):
                PauseSchedule(LONG_JOB, MemoryHost(), mishaps=UNTIL_THE_END).run()
