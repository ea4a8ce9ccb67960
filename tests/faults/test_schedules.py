"""Whatever fails and when: nothing starts twice, no outcome is lost, no quota is exceeded, and it converges.

FAULT_SEEDS=FIRST:END chooses the schedules. `make test-faults` runs 0:10000.
"""

import os
from collections import Counter
from contextlib import closing

import pytest

from reconciler.cluster.api import Rejected
from reconciler.git.status import Raced, Stored
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.objects import BATCH_JOB
from reconciler.model.phases import Phase
from reconciler.model.records import Changes, Record, Records
from reconciler.workloads.launch import launch
from tests.faults.hosts import MemoryHost, RealHost
from tests.faults.injection import CRASHES, Faults
from tests.faults.oracle import Violation
from tests.faults.scenarios import SCENARIOS
from tests.faults.schedule import LONGEST_SEQUENCE, Schedule
from tests.support.world import World

SEEDS = range(*map(int, os.environ.get("FAULT_SEEDS", "0:200").split(":")))
[EVICTION] = (each for each in SCENARIOS if each.name == "eviction")


@pytest.fixture
def undrawn(monkeypatch):
    """No decision reads the dashboard, and the host in memory keeps no files."""
    monkeypatch.setattr("reconciler.service.ledger.dashboard_files", lambda *_: {})


def violations(seeds):
    found, struck = {}, Counter()
    for seed in seeds:
        schedule = Schedule.seeded(seed, MemoryHost())
        try:
            schedule.run()
        except (Violation, ReconcilerError) as violation:
            found[seed] = f"{schedule.scenario.name}: {violation}"
            print(seed, found[seed])
        struck += schedule.faults.struck
    print(f"\n{len(seeds)} schedules, {len(found)} violations. Faults that struck: {dict(sorted(struck.items()))}")
    return found


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_a_crash_before_or_after_any_write_breaks_no_promise(undrawn, scenario):
    writes = Schedule(scenario, MemoryHost()).run().faults.writes
    print(f"\n{scenario.name}: {writes} writes")
    assert 0 < writes <= LONGEST_SEQUENCE
    for number in range(writes):
        for crash in CRASHES:
            assert Schedule(scenario, MemoryHost(), {number: crash}).run().faults.struck.total() == 1


def test_the_eviction_scenario_evicts(undrawn):
    assert Schedule(EVICTION, MemoryHost()).run().oracle.attempts == [("high", 1, 1), ("low", 1, 1), ("low", 1, 2)]


@pytest.mark.timeout(1200)
def test_no_mix_of_faults_breaks_a_promise(undrawn):
    assert violations(SEEDS) == {}


@pytest.mark.parametrize("seed", range(len(SCENARIOS)))
def test_no_mix_of_faults_breaks_a_promise_on_real_git(tmp_path, seed):
    with closing(RealHost(tmp_path)) as host:
        assert Schedule.seeded(seed, host).run().faults.struck


def test_without_the_finalizer_jobs_start_twice_and_outcomes_are_lost(undrawn, monkeypatch):
    def bare(*arguments):
        manifests = launch(*arguments)
        del manifests[0]["metadata"]["finalizers"]
        return manifests

    monkeypatch.setattr("reconciler.cluster.starts.launch", bare)
    assert any("outcome lost" in each for each in violations(range(len(SCENARIOS))).values())
    with pytest.raises(Violation, match="started twice"):
        Schedule(SCENARIOS[0], MemoryHost(), mishaps={0: {"no push", "long gap"}, 1: {"killed"}}).run()


def _reconnect(world):
    world.reconciler.fleet.close()


def _pause(world):
    world.cluster("east", state="offline").settle().edit("east", state="online")


@pytest.mark.parametrize("meanwhile", [lambda _: None, _reconnect, _pause])
def test_a_create_that_lands_a_minute_late_does_not_start_a_short_job_again(meanwhile):
    world = World().queue("a", keepFinished={"succeeded": "0s"}).waiting("a", "short", runtime="1s")
    lost, create = [], world.api.create

    def losing(kind, manifest, **options):
        if kind == BATCH_JOB and not lost:
            lost.append(manifest)
            raise Unreachable("the create timed out")
        return create(kind, manifest, **options)

    world.api.create = losing
    meanwhile(world.settle())
    assert world.advance(60).phase("short") == "Succeeded"
    with pytest.raises(Rejected):
        create(BATCH_JOB, lost[0])
    assert world.advance(120).workload("short") is None
    assert world.started == [("short", 1)]


def test_without_the_checkpoint_a_rewound_branch_starts_jobs_twice(undrawn, monkeypatch):
    monkeypatch.setattr("reconciler.cluster.cluster.write_checkpoint", lambda *_: None)
    with pytest.raises(Violation, match="started twice"):
        Schedule(SCENARIOS[0], MemoryHost(), mishaps={6: {"deleted", "killed"}}).run()


def test_if_an_unanswered_create_is_not_charged_the_quota_is_exceeded(undrawn, monkeypatch):
    def late_creates():
        # Write 0 makes the namespace. The seed decides whether the creates land before the next job comes, or after.
        for seed in range(8):
            Schedule(EVICTION, MemoryHost(), {1: "late", 2: "late"}, {0: {"no push"}}, seed).run()

    late_creates()
    monkeypatch.setattr("reconciler.cluster.starts.Starts.unanswered", lambda _: [])
    with pytest.raises(Violation, match="over quota"):
        late_creates()


@pytest.mark.parametrize("real", [False, True], ids=["memory", "git"])
def test_both_hosts_refuse_a_stale_push_and_restore_only_forwards(tmp_path, request, real):
    def write(base, phase):
        return branch.write(base, Changes({"ml/x": Record("ml/x", phase, 1, "a", 0)}), "Record", 1)

    host = RealHost(tmp_path) if real else MemoryHost()
    request.addfinalizer(host.close)
    branch = host.branch(Faults({}), wiped=True)
    branch.fetch()
    first = write(Stored(None, Records()), Phase.RUNNING)
    second = write(first, Phase.SUCCEEDED)
    with pytest.raises(Raced):
        write(first, Phase.FAILED)

    host.force(None)
    branch = host.branch(Faults({}), wiped=True)
    assert branch.restore(second.commit)
    assert host.history() == [second.commit, first.commit]
    assert (host.records().live, host.records().find("ml/x").phase) == ({}, Phase.SUCCEEDED)

    host.force(first.commit)
    write(first, Phase.FAILED)
    assert not branch.restore(second.commit)
