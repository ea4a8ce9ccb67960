"""Whatever fails and when, each time of a cron line runs once, or is recorded as skipped.

Each guard is also taken out once, which shows that the oracle can fail.
"""

from dataclasses import replace

import pytest

from reconciler.planning.schedules import jobs_of_times
from tests.faults.cron_schedule import FIRST_CRON_SEED, CronSchedule
from tests.faults.cron_worlds import CronJob, CronScenario
from tests.faults.memory_host import MemoryHost
from tests.faults.scenarios import Queue
from tests.faults.seeds import play
from tests.faults.test_guards import NO_FINALIZER, nothing
from tests.faults.violation import Violation

QUICK, SLOW = CronJob("w", runtime=20), CronJob("w", runtime=150, overlap="wait")
RARE = {"a schedule's folder is moved while its file is damaged": 2_000_802}
DOWN = {number: {"cluster down"} for number in range(3, 7)}


def with_the_run_of_its_spec(template, *arguments, as_time=jobs_of_times._as_time):
    return replace(as_time(template, *arguments), run=template.run)


def earliest(cron, after, until):
    return cron.after(after) if cron.after(after) <= until else None


GUARDS = {
    "a crash: the finalizer": (
        NO_FINALIZER,
        "started twice",
        replace(QUICK, form="native", every=3, native={"ttlSecondsAfterFinished": 0}),
        {4: {"no push"}, 5: {"killed"}},
    ),
    "a higher run: every time is run 1": (
        {"planning.schedules.jobs_of_times._as_time": with_the_run_of_its_spec},
        "stopped",
        SLOW,
        {3: {"run raised"}},
    ),
    "an outage: only the latest time": ({"model.cron.Cron.latest": earliest}, "not the latest", QUICK, DOWN),
    "an outage: the record of missed times": (
        {"planning.schedules.recording._Recorder._begun": nothing},
        "time lost",
        QUICK,
        DOWN,
    ),
    "a long time: the next one waits": ({"planning.schedules.expansion.is_open": nothing}, "overlap", SLOW, {}),
    "a later time: the earlier stays declared": (
        {"planning.schedules.known_times.KnownTimes._ids": lambda _: ()},
        "stopped|overlap",
        SLOW,
        {},
    ),
}


def test_no_seeded_schedule_of_faults_repeats_or_loses_a_time(shortcuts):
    assert play([*range(FIRST_CRON_SEED, FIRST_CRON_SEED + 110, 11), *RARE.values()]).violations == {}


@pytest.mark.parametrize(("without", "reported", "job", "mishaps"), GUARDS.values(), ids=GUARDS)
def test_the_oracle_reports_a_violation_only_once_the_guard_is_taken_out(
    shortcuts, monkeypatch, without, reported, job, mishaps
):
    scenario = CronScenario("guard", (Queue("a", 4),), (job,))
    assert CronSchedule(scenario, MemoryHost(), mishaps=mishaps).run().oracle.attempts.by_job
    for name, replacement in without.items():
        monkeypatch.setattr(f"reconciler.{name}", replacement)
    with pytest.raises(Violation, match=reported):
        CronSchedule(scenario, MemoryHost(), mishaps=mishaps).run()
