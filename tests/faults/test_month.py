"""A month of a fleet that fails costs no job its outcome and no queue its quota, and bad nodes cost little.

MONTH=NODES:DAYS:SEED gives the size. Without it a short form runs, on which nodes fail more often.
"""

import os
from collections import Counter

import pytest

from reconciler.model.times import DAY, HOUR, MINUTE
from tests.faults.month import Month
from tests.faults.month_workload import FAILURES_PER_NODE_DAY, TEAMS, Job, drawn_bad_nodes, drawn_failures, drawn_jobs

NODES, DAYS, SEED = map(int, os.environ.get("MONTH", "20:1:0").split(":"))
RATE = FAILURES_PER_NODE_DAY * (1 if "MONTH" in os.environ else 15)
REFUSALS_LAST = DAY
"""When the refusing nodes are repaired in the run with no quarantine and no avoidance, which spares it most refusals.

That run would otherwise never end: the nodes are always free, so ever more jobs are sent there again and again.
"""
NAMES = [f"n{index:03}" for index in range(NODES)]

if "MONTH" in os.environ:
    pytestmark = pytest.mark.timeout(0)


def played(guarded):
    refusing, crashing = drawn_bad_nodes(SEED, NAMES)
    failures = drawn_failures(SEED, NAMES, DAYS, RATE)
    with pytest.MonkeyPatch.context() as patch:
        if not guarded:
            patch.setattr("reconciler.planning.nodes.avoidance.avoided_nodes", lambda *_: frozenset())
            # Nothing reads the evidence then, and most of the time would go into collecting it.
            patch.setattr("reconciler.planning.nodes.quarantine.evidence_in", lambda *_: ())
        month = Month(NAMES, drawn_jobs(SEED, NODES, DAYS), refusing, crashing, failures, quarantine=guarded)
        month.repairing(() if guarded else refusing, REFUSALS_LAST).run()
    lost = month.gpu_hours_lost()
    print(f"\nQuarantine and avoidance {'on' if guarded else 'off'}: {len(month.jobs)} jobs, {month.days:.2f} days")
    print(f"  GPU-hours asked for: {sum(job.gpus * job.runtime for job in month.jobs.values()) // HOUR}")
    print(f"  GPU-hours lost: {lost.total():.1f}", {cause: round(hours) for cause, hours in sorted(lost.items())})
    print("  Attempts harmed:", dict(Counter(event for each in month.attempts for event in each.events)))
    print("  Sound jobs that failed, by retries:", dict(Counter(job.retries for job in failed_though_sound(month))))
    print(f"  Quarantines: {dict(month.quarantined)}, at most {month.most_in_quarantine} at once")
    return month


def failed_though_sound(month):
    started = (month.jobs[name] for name in month.attempts.by_job)
    return [job for job in started if not job.fails and month.record(job.name).phase == "Failed"]


@pytest.fixture(scope="module")
def month():
    return played(guarded=True)


def test_bad_nodes_and_silent_ones_harm_some_job(month):
    assert {"refused", "crashed", "lost"} <= {event for each in month.attempts for event in each.events}


def test_no_quota_stays_held(month):
    """The month itself checks at each instant that the queues are charged for no more than attempts hold."""
    records = [month.record(name) for name in month.jobs]
    assert {record.phase for record in records} == {"Succeeded", "Failed"}
    assert all(attempt.end for record in records for attempt in record.attempts)
    assert not any(attempt.objects for attempt in month.attempts)


def test_no_job_fails_or_uses_a_retry_through_a_refusal_or_a_lost_node(month):
    for name in month.jobs:
        for recorded, real in zip(month.record(name).attempts, month.attempts.of(name), strict=True):
            assert recorded.outcome != "Failed" or real.events.keys() & {"failed", "crashed"}, (recorded, real.events)


def test_no_job_with_two_retries_fails_through_crashes_that_nodes_caused(month):
    assert [month.record(job.name) for job in failed_though_sound(month) if job.retries == 2] == []


def test_only_nodes_that_harmed_jobs_are_quarantined_and_few_at_once(month):
    harms = (nodes for each in month.attempts for event, nodes in each.events.items() if event != "failed")
    assert month.quarantined.keys() <= set().union(*harms)
    assert 0 < month.most_in_quarantine <= max(1, NODES // 10)


@pytest.mark.long
def test_quarantine_and_avoidance_cut_the_gpu_hours_lost_to_a_third(month):
    assert month.gpu_hours_lost().total() <= played(guarded=False).gpu_hours_lost().total() / 3


def test_a_team_whose_program_always_fails_quarantines_nothing():
    broken, sound = list(TEAMS)[:2]
    jobs = [
        Job(
            f"job{index}", broken if index % 3 else sound, 8, (2 + index % 5) * MINUTE, index % 3 > 0, 2, index * MINUTE
        )
        for index in range(NODES)
    ]
    month = Month(NAMES, jobs).run()
    failures = Counter(node for each in month.attempts for node in each.events.get("failed", ()))
    assert max(failures.values()) >= 3
    assert not month.quarantined
