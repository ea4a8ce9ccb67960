"""Whatever fails and when: no job starts twice, is stopped or changes its spec, no outcome is lost, no quota is
exceeded, and it converges.

FAULT_SEEDS=FIRST:END chooses the schedules, and REAL_GIT_SEEDS those that also run on real Git.
"""

import os
from collections import Counter

import pytest

from reconciler.cluster.api import Rejected
from reconciler.git.status.branch import Raced, Stored
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.model.objects import BATCH_JOB
from reconciler.model.phases import Phase
from reconciler.model.records import Changes, Record, Records
from reconciler.model.snapshot import Workload
from reconciler.workloads.launch import launch
from tests.faults.injection import CRASHES, Faults
from tests.faults.memory_host import MemoryHost
from tests.faults.oracle import Violation
from tests.faults.real_host import RealHost
from tests.faults.scenarios import SCENARIOS
from tests.faults.schedule import LONGEST_SEQUENCE, Schedule
from tests.support.world import World

SEEDS = range(*map(int, os.environ.get("FAULT_SEEDS", "0:200").split(":")))
REAL_GIT_SEEDS = range(*map(int, os.environ.get("REAL_GIT_SEEDS", "0:4").split(":")))
TTL, RETRIES, EVICTION, _ = SCENARIOS
MISTAKES_AFTER_A_JOB_HAS_ENDED = {
    "mirrored": {6: {"mirrored", "killed"}},
    "mirrored for good": {6: {"mirrored", "collected", "killed"}},
    "moved": {1: {"moved"}, 6: {"moved", "squashed"}},
}


@pytest.fixture
def undrawn(monkeypatch):
    """No decision reads the dashboard, and the host in memory keeps no files."""
    monkeypatch.setattr("reconciler.service.records.store.dashboard_files", lambda *_: {})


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


def test_under_faults_a_pass_gives_the_same_plan_with_the_last_ones_results_and_without(undrawn, reuse_checked):
    assert violations(SEEDS[:100]) == {}


@pytest.mark.parametrize("seed", REAL_GIT_SEEDS)
def test_no_mix_of_faults_breaks_a_promise_on_real_git(tmp_path, seed):
    assert Schedule.seeded(seed, RealHost(tmp_path)).run().faults.writes


@pytest.mark.parametrize("mishaps", MISTAKES_AFTER_A_JOB_HAS_ENDED.values(), ids=MISTAKES_AFTER_A_JOB_HAS_ENDED)
def test_a_rewritten_history_or_a_moved_folder_repeats_no_job_on_real_git(tmp_path, mishaps):
    assert Schedule(TTL, RealHost(tmp_path), mishaps=mishaps, seed=1).run().oracle.attempts == [
        ("x", 1, 1),
        ("y", 1, 1),
    ]


def test_if_the_cluster_is_not_asked_for_the_installation_a_mirrored_history_starts_jobs_twice(undrawn, monkeypatch):
    monkeypatch.setattr("reconciler.service.wiring.find_installation", lambda *_, **__: None)
    with pytest.raises(Violation, match="started twice"):
        Schedule(TTL, MemoryHost(), mishaps=MISTAKES_AFTER_A_JOB_HAS_ENDED["mirrored"]).run()


def test_if_a_run_does_not_keep_its_spec_an_edit_reaches_its_retry(undrawn, monkeypatch):
    monkeypatch.setattr("reconciler.planning.lifecycle.runs.has_run", lambda _: False)
    with pytest.raises(Violation, match="spec changed"):
        Schedule(RETRIES, MemoryHost(), mishaps={1: {"edited"}}).run()


def test_if_a_damaged_file_is_taken_for_a_removal_its_job_is_stopped(undrawn, monkeypatch):
    monkeypatch.setattr("reconciler.compiler.tree.damage_errors_of", lambda *_: {})
    with pytest.raises(Violation, match="stopped"):
        for seed in range(20):
            Schedule(RETRIES, MemoryHost(), mishaps={1: {"damaged"}}, seed=seed).run()


def test_without_the_finalizer_jobs_start_twice_and_outcomes_are_lost(undrawn, monkeypatch):
    def bare(*arguments):
        manifests = launch(*arguments)
        del manifests[0]["metadata"]["finalizers"]
        return manifests

    monkeypatch.setattr("reconciler.cluster.execute.creates.launch", bare)
    # A pass would put the finalizer back if it saw that it is missing.
    monkeypatch.setattr(
        "reconciler.cluster.observe.views.Workload", lambda **fields: Workload(**fields | {"lacks_finalizer": False})
    )
    assert any("outcome lost" in each for each in violations(range(len(SCENARIOS))).values())
    with pytest.raises(Violation, match="started twice"):
        Schedule(TTL, MemoryHost(), mishaps={0: {"no push", "long gap"}, 1: {"killed"}}).run()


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


def test_without_the_status_anchor_a_rewound_branch_starts_jobs_twice(undrawn, monkeypatch):
    monkeypatch.setattr("reconciler.cluster.execute.executor.write_anchor", lambda *_: None)
    with pytest.raises(Violation, match="started twice"):
        Schedule(TTL, MemoryHost(), mishaps={6: {"deleted", "killed"}}).run()


def test_if_an_unanswered_create_is_not_charged_the_quota_is_exceeded(undrawn, monkeypatch):
    def late_creates():
        # The first four writes make two namespaces, the index and the anchor. The seed decides whether the
        # creates land before the next job comes, or after.
        for seed in range(8):
            Schedule(EVICTION, MemoryHost(), {4: "late", 5: "late"}, {0: {"no push"}}, seed).run()

    late_creates()
    monkeypatch.setattr("reconciler.cluster.execute.creates.Creates.unanswered", lambda _: [])
    with pytest.raises(Violation, match="over quota"):
        late_creates()


@pytest.mark.parametrize("real", [False, True], ids=["memory", "git"])
def test_both_hosts_refuse_a_stale_push_and_restore_only_forwards(tmp_path, request, real):
    def write(base, phase):
        return branch.write(base, Changes({"ml/x": Record("ml/x", phase, 1, "a", 0)}), "Record", 1)

    def new_branch():
        source = host.source("", Faults({}), wiped=True)
        request.addfinalizer(source.close)
        source.fetch()
        return source.status_branch(simulated=False)

    host = RealHost(tmp_path) if real else MemoryHost()
    host.commit({"README": "specs"})
    branch = new_branch()
    branch.fetch()
    first = write(Stored(None, Records()), Phase.RUNNING)
    second = write(first, Phase.SUCCEEDED)
    with pytest.raises(Raced):
        write(first, Phase.FAILED)

    host.force(None)
    branch = new_branch()
    assert branch.restore(second.commit)
    assert host.history() == [second.commit, first.commit]
    assert host.records()["ml/x"].phase is Phase.SUCCEEDED

    host.force(first.commit)
    write(first, Phase.FAILED)
    assert not branch.restore(second.commit)

    host.force(None)
    host.collect_garbage()
    assert not new_branch().restore(second.commit)
