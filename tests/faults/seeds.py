"""Plays seeded schedules, and counts what was in them."""

from collections import Counter
from typing import NamedTuple

from tests.faults.cron_schedule import FIRST_CRON_SEED, CronSchedule
from tests.faults.memory_host import MemoryHost
from tests.faults.notifying import FIRST_NOTIFYING_SEED, NotifyingSchedule
from tests.faults.opportunism import FIRST_OPPORTUNISTIC_SEED, OpportunisticSchedule
from tests.faults.pausing import FIRST_PAUSE_SEED, PauseSchedule
from tests.faults.schedule import Schedule
from tests.faults.session_schedule import FIRST_SESSION_SEED, SessionSchedule
from tests.faults.violation import Violation


class Tally(NamedTuple):
    violations: dict
    """What went wrong, by seed. An exception of the product's counts too."""
    struck: Counter
    """How often each fault struck."""
    worlds: Counter
    """How many schedules had each feature."""


def _kind_of(seed):
    if seed >= FIRST_OPPORTUNISTIC_SEED:
        return OpportunisticSchedule
    if seed >= FIRST_PAUSE_SEED:
        return PauseSchedule
    if seed >= FIRST_SESSION_SEED:
        return SessionSchedule
    if seed >= FIRST_NOTIFYING_SEED:
        return NotifyingSchedule
    return CronSchedule if seed >= FIRST_CRON_SEED else Schedule


def play(seeds):
    tally = Tally({}, Counter(), Counter())
    for seed in seeds:
        schedule = _kind_of(seed).seeded(seed, MemoryHost())
        try:
            schedule.run()
        except Violation as violation:
            tally.violations[seed] = str(violation)
        except Exception as error:
            tally.violations[seed] = f"raised {error!r}"
        tally.struck.update(schedule.faults.struck)
        tally.worlds.update(schedule.scenario.features())
    return tally
