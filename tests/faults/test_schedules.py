"""Whatever fails and when, the reconciler keeps the promises that `oracle` holds it to.

FAULT_SEEDS=FIRST:END:STEP chooses the schedules, and REAL_GIT_SEEDS those that also run on real Git.
"""

import os

import pytest

from reconciler.cluster.api import Rejected
from reconciler.git.status.branch import Raced, Stored
from reconciler.model.errors import Unreachable
from reconciler.model.objects import BATCH_JOB
from reconciler.model.phases import Phase
from reconciler.model.records import Changes, Record, Records
from tests.faults.injection import CRASHES, Faults
from tests.faults.memory_host import MemoryHost
from tests.faults.node_faults import NodeFault
from tests.faults.real_host import RealHost
from tests.faults.scenarios import EVICTION, SCENARIOS, TTL, Job, Queue, Scenario
from tests.faults.schedule import FIRST_FLEET_SEED, Schedule
from tests.faults.seeds import play
from tests.support.world import World

SEEDS = range(*map(int, os.environ.get("FAULT_SEEDS", "0:1800:9").split(":")))
FLEET_SEEDS = [FIRST_FLEET_SEED + seed for seed in SEEDS[:100]]
REAL_GIT_SEEDS = range(*map(int, os.environ.get("REAL_GIT_SEEDS", "10:40:10").split(":")))
LOST_NODE = (
    Scenario("lost node", (Queue("a", 1),), (Job("x", runtime=45),)),
    [NodeFault("cut off", 1, lasts=320, proof="deleted, no collector")],
)
MISTAKES_AFTER_A_JOB_HAS_ENDED = {
    "mirrored": {6: {"mirrored", "killed"}},
    "mirrored for good": {6: {"mirrored", "collected", "killed"}},
    "moved": {1: {"moved"}, 6: {"moved", "squashed"}},
}
RARE = {
    "an earlier attempt's workload is left in another cluster when the records are lost": 5059,
    "the history is rewritten while the only cluster whose anchor names a commit is down": 5250,
    "a job fails by itself on one node, and the only other starts no pod": 8631,
    "a damaged file is moved, and is then damaged in another way": 13344,
    "the record of a job's only attempt that ran is lost, and the job is edited": 15948,
    "a Job's last pod is stranded after its others have succeeded": 16266,
    "an attempt that was given up as lost turns up after the next has ended": 17802,
    "a lost node takes the pod that has succeeded while another has yet to start": 34599,
    "a job's first pod starts between the decision to evict it and the stop": 34828,
    "a node goes down between the end of a deleted pod and its removal": 37010,
    "a stranded pod is removed in the pass that would give its quota to another job": 38351,
    "an attempt's end is not pushed when its cluster goes out of reach": 41309,
    "a folder below the one that was read is named while a file in it is damaged": 46518,
    "an attempt ends while its queue can be read neither from Git nor from the records": 76328,
    "a Job fails and is stopping its pod before the watch of pods has shown that pod": 86532,
    "a pod succeeds and is drained unseen while another cannot start, and the job is edited": 95699,
    "a job is adopted in the pass in which another would start in the flavor of its nodes": 1000225,
}
"""Schedules with a mix of faults that few others have."""


def started_by(schedule):
    return sorted(attempt.key for attempt in schedule.run().oracle.attempts)


@pytest.mark.parametrize(
    ("scenario", "node_faults"),
    [*((each, ()) for each in SCENARIOS), LOST_NODE],
    ids=lambda each: getattr(each, "name", ""),
)
def test_a_crash_before_or_after_any_write_breaks_no_promise(shortcuts, scenario, node_faults):
    def faults_of(planned):
        return Schedule(scenario, MemoryHost(), planned, node_faults=node_faults).run().faults

    writes = faults_of({}).writes
    print(f"\n{scenario.name}: {writes} writes")
    assert writes
    for number in range(writes):
        for crash in CRASHES:
            assert any(fault.endswith(crash) for fault in faults_of({number: crash}).struck)


def test_the_eviction_scenario_evicts(shortcuts):
    assert started_by(Schedule(EVICTION, MemoryHost())) == [("high", 1, 1), ("low", 1, 1), ("low", 1, 2)]


def test_no_mix_of_faults_breaks_a_promise(shortcuts):
    assert play(SEEDS).violations == {}


def test_nor_with_flavors_users_and_reservations(shortcuts):
    tally = play(FLEET_SEEDS)
    assert tally.violations == {}
    assert all(tally.worlds[feature] for feature in ("flavors", "perUser", "a reservation"))


@pytest.mark.parametrize("seed", RARE.values(), ids=RARE)
def test_nor_does_a_rare_mix(shortcuts, seed):
    assert play([seed]).violations == {}


def test_under_faults_a_pass_gives_the_same_plan_with_the_last_ones_results_and_without(shortcuts, reuse_checked):
    assert play([*SEEDS[:50], *FLEET_SEEDS[:30]]).violations == {}


@pytest.mark.parametrize("seed", REAL_GIT_SEEDS)
def test_no_mix_of_faults_breaks_a_promise_on_real_git(one_thread, tmp_path, seed):
    assert Schedule.seeded(seed, RealHost(tmp_path)).run().faults.writes


@pytest.mark.parametrize("mishaps", MISTAKES_AFTER_A_JOB_HAS_ENDED.values(), ids=MISTAKES_AFTER_A_JOB_HAS_ENDED)
def test_a_rewritten_history_or_a_moved_folder_repeats_no_job_on_real_git(one_thread, tmp_path, mishaps):
    assert started_by(Schedule(TTL, RealHost(tmp_path), mishaps=mishaps, seed=1)) == [("x", 1, 1), ("y", 1, 1)]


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
