"""For each kind of fault, the guard that keeps it harmless: a schedule passes, and fails once that is taken out.

This also shows that each rule of the oracle can fail.
"""

from dataclasses import replace
from typing import NamedTuple

import pytest

from reconciler.cluster.multicluster.connection import ClusterConnection
from reconciler.cluster.observe.pods.node_loss import with_node_loss
from reconciler.model.node_health import Quarantine
from reconciler.model.snapshot import Outage, Workload
from reconciler.planning.lifecycle.types import DependencyStatus
from reconciler.scheduling.gates import GATES
from reconciler.workloads.launch import launch
from tests.faults.memory_host import MemoryHost
from tests.faults.node_faults import NodeFault
from tests.faults.scenarios import EVICTION, RETRIES, TTL, TWO_CLUSTERS, FlavorQuota, Job, Queue, Scenario, Window
from tests.faults.schedule import Schedule
from tests.faults.violation import Violation


class Guard(NamedTuple):
    """`without` maps names below `reconciler` to what replaces them. The schedule is played with a few seeds."""

    without: dict
    reported: str
    scenario: Scenario
    planned: dict | None = None
    mishaps: dict | None = None
    node_faults: tuple = ()
    seeds: int = 1


def world(*jobs, max=2, nodes=3, budget=None, **more):
    return Scenario("guard", (Queue("a", max, budget=budget),), jobs, nodes, **more)


def as_if_seen(cluster, end_observe=ClusterConnection.end_observe):
    answer = end_observe(cluster)
    return replace(answer, seen=True) if isinstance(answer, Outage) else answer


def nothing(*_, **__):
    return None


def launch_without_finalizer(*arguments):
    manifests = launch(*arguments)
    del manifests[0]["metadata"]["finalizers"]
    return manifests


def disrupted_at_once(*arguments):
    pod = with_node_loss(*arguments)
    return replace(pod, disrupted=True) if pod.node_loss else pod


def gates_but(name):
    return {"scheduling.gates.GATES": [gate for gate in GATES if gate.__name__ != name]}


def quarantine_at_once(cluster, record):
    return Quarantine(cluster._now, cluster._now + 600, "one failure") if record.failures else None


NO_FINALIZER = {
    "cluster.execute.creates.launch": launch_without_finalizer,
    # A pass would put the finalizer back if it saw that it is missing.
    "cluster.observe.views.Workload": lambda **fields: Workload(**fields | {"lacks_finalizer": False}),
}
NO_NODE_FAULTS = {"workloads.live.node_fault": nothing, "cluster.observe.pods.pod_views.node_fault": nothing}
NO_AVOIDANCE = {"planning.nodes.avoidance.avoided_nodes": lambda *_: frozenset()}
ONE_JOB, LONG_JOB = world(Job("x")), world(Job("x", gpus=2, runtime=600), Job("y", gpus=2, arrives=1))
TWO_JOBS = world(Job("x"), Job("y"), quarantine_after=2)
FOUR_JOBS = world(*(Job(name) for name in "wxyz"), max=4, quarantine_after=2)
FLAVORED = Scenario(
    "guard",
    (Queue("a", 4, flavors=(FlavorQuota("h100", max=1), FlavorQuota("a100"))),),
    TWO_JOBS.jobs,
    4,
    flavors_arrive=0,
)
ONE_USER = Scenario("guard", (Queue("a", 2, user_jobs=1),), (Job("x", user="first"), Job("y", user="first")))
MAINTENANCE = world(Job("x", runtime=600), window=Window(("east0",), begins=300, ends=500))
REFUSES, CUT_OFF = NodeFault("refuses", 0), NodeFault("cut off", 1)

GUARDS = {
    "a crash: the finalizer": Guard(
        NO_FINALIZER, "started twice", TTL, mishaps={0: {"no push", "long gap"}, 1: {"killed"}}
    ),
    "Git is down: the finalizer": Guard(
        NO_FINALIZER, "started twice|outcome lost", TTL, mishaps={number: {"git down"} for number in range(1, 5)}
    ),
    # The first four writes make two namespaces, the index and the anchor. The seed decides when the creates land.
    "a late write: the charge for an unanswered create": Guard(
        {"cluster.execute.creates.Creates.unanswered": lambda _: []},
        "over quota",
        EVICTION,
        {4: "late", 5: "late"},
        {0: {"no push"}},
        seeds=8,
    ),
    "a lagging watch: the cache takes in replies": Guard(
        {"cluster.observe.cache.ClusterCache.note": nothing},
        "over quota",
        world(Job("x", arrives=1), Job("y", priority="high", arrives=2), max=1),
        mishaps={1: {"stale watch"}, 2: {"stale watch"}},
        seeds=8,
    ),
    "a cluster is down: waiting until it has answered once, and the journal of starts": Guard(
        {
            "service.records.journal_keeper.JournalKeeper.add_to": lambda _, snapshot, *__: snapshot,
            "service.records.journal_keeper.JournalKeeper.write_ahead": lambda *_: {},
            "cluster.multicluster.connection.ClusterConnection.end_observe": as_if_seen,
        },
        "started twice",
        TWO_CLUSTERS,
        mishaps={
            0: {"no push"},
            1: {"killed", "second cluster down"},
            2: {"second cluster down"},
            3: {"second cluster down"},
        },
    ),
    "a deleted branch: the status anchor": Guard(
        {"cluster.execute.executor.write_anchor": nothing}, "started twice", TTL, mishaps={6: {"deleted", "killed"}}
    ),
    "a rewritten history: asking the cluster for the installation": Guard(
        {"service.wiring.find_installation": nothing}, "started twice", TTL, mishaps={6: {"mirrored", "killed"}}
    ),
    "an edit: a run keeps its spec": Guard(
        {"planning.lifecycle.attempts.runs.has_run": lambda _: False}, "spec changed", RETRIES, mishaps={1: {"edited"}}
    ),
    "a damaged file: telling it from a removal": Guard(
        {"compiler.tree.damage_errors_of": lambda *_: {}}, "stopped", RETRIES, mishaps={1: {"damaged"}}, seeds=8
    ),
    "a refusal: reading it as the node's": Guard(
        NO_NODE_FAULTS, "failed through a node", ONE_JOB, node_faults=[REFUSES]
    ),
    "a restart: reading it as the node's": Guard(
        NO_NODE_FAULTS, "failed through a node", ONE_JOB, node_faults=[NodeFault("reboots", 1)]
    ),
    "a drain: reading it as a disruption": Guard(
        {"planning.lifecycle.attempts.outcomes._is_disrupted": lambda _: False},
        "failed through a node",
        ONE_JOB,
        node_faults=[NodeFault("drained", 1)],
    ),
    "a drain after the end: remembering that the pod had ended": Guard(
        {"cluster.observe.cache.as_first_seen": lambda view, _: view},
        "started twice",
        ONE_JOB,
        node_faults=[NodeFault("drained", 2)],
    ),
    "a node that keeps refusing: avoidance": Guard(NO_AVOIDANCE, "not converged", ONE_JOB, node_faults=[REFUSES]),
    "a node that crashes programs: avoidance": Guard(
        NO_AVOIDANCE, "not avoided", world(Job("x", retries=2)), node_faults=[NodeFault("crashes", 0)]
    ),
    "a node that starts no pod: avoidance": Guard(
        NO_AVOIDANCE, "not avoided", ONE_JOB, node_faults=[NodeFault("stalls", 0)]
    ),
    "a silent node: waiting for proof": Guard(
        {"planning.lifecycle.lost_nodes._removed_at": lambda *_: 0}, "two at once", LONG_JOB, node_faults=[CUT_OFF]
    ),
    "a silent node: writing its pods off": Guard(
        {"planning.context.with_pods_written_off": lambda workload, _: workload},
        "quota held",
        LONG_JOB,
        node_faults=[CUT_OFF],
    ),
    "a deleted node: removing its pods by force": Guard(
        {"cluster.execute.executor.ClusterExecutor._force_delete": nothing},
        "not converged",
        LONG_JOB,
        node_faults=[NodeFault("cut off", 1, proof="deleted, no collector")],
    ),
    "a flapping node: leaving its pods alone until they are evicted": Guard(
        {"cluster.observe.cache.with_node_loss": disrupted_at_once},
        "stopped",
        LONG_JOB,
        node_faults=[NodeFault("cut off", 1, lasts=200)],
    ),
    "quarantine: its evidence": Guard(
        {"planning.nodes.quarantine._Cluster._earned": quarantine_at_once}, "unearned", ONE_JOB, node_faults=[REFUSES]
    ),
    "quarantine: its limit": Guard(
        {"planning.nodes.quarantine._Cluster._can_spare": lambda *_: True},
        "too many in quarantine",
        FOUR_JOBS,
        node_faults=[REFUSES, NodeFault("refuses", 0, lasts=700)],
    ),
    "quarantine: the last usable node": Guard(
        {"planning.nodes.quarantine._stands_in": lambda *_: True},
        "the last node",
        replace(TWO_JOBS, nodes=2),
        node_faults=[NodeFault("drained", 0, lasts=700), REFUSES],
    ),
    "quarantine: keeping jobs off the node": Guard(
        {"planning.decide.with_quarantine": lambda context, _: context},
        "quarantine ignored",
        world(Job("x"), Job("y"), Job("z", arrives=6), quarantine_after=2),
        node_faults=[NodeFault("refuses", 0, lasts=45)],
    ),
    "a matrix: maxParallel": Guard(
        gates_but("MaxParallel"), "over maxParallel", world(Job("x", trials=2, max_parallel=1))
    ),
    "a budget: its gate": Guard(gates_but("Budgets"), "over budget", world(Job("x"), Job("y"), budget=1)),
    "a ResourceQuota: its gate": Guard(
        gates_but("ResourceQuotas") | {"scheduling.resource_quotas.LimitUsage.exceeded": lambda *_: []},
        "over the ResourceQuota",
        world(Job("x"), Job("y"), resource_quota=1),
    ),
    "a flavor: its own account": Guard(
        {"scheduling.quota.QuotaTree._accounts": lambda tree, name, _: (tree.account(name, ""),)},
        "over a flavor's max",
        FLAVORED,
    ),
    "a flavor: binding the pods": Guard({"workloads.launch.bind_to_flavor": nothing}, "wrong flavor", FLAVORED),
    "a user: the gate": Guard(gates_but("UserLimits"), "over perUser", ONE_USER),
    "a reservation: keeping jobs off its nodes": Guard(
        {"planning.reservations.evictions.windows_of": lambda *_: ((), ())}, "reservation ignored", MAINTENANCE
    ),
    "a reservation: evicting the jobs in its way": Guard(
        {"planning.reservations.evictions.displacements": lambda *_: []},
        "reservation not cleared",
        replace(MAINTENANCE, window=replace(MAINTENANCE.window, arrives=1)),
    ),
    "a dependency: waiting for it": Guard(
        {"planning.dependencies.Dependencies.status": lambda *_: DependencyStatus()},
        "too early",
        world(Job("x"), Job("y", after=(("x", "succeeded"),))),
    ),
}


def play(guard):
    for seed in range(guard.seeds):
        Schedule(guard.scenario, MemoryHost(), guard.planned, guard.mishaps, seed, guard.node_faults).run()


@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_the_oracle_reports_a_violation_only_once_the_guard_is_taken_out(shortcuts, monkeypatch, guard):
    play(guard)
    for name, replacement in guard.without.items():
        monkeypatch.setattr(f"reconciler.{name}", replacement)
    with pytest.raises(Violation, match=guard.reported):
        play(guard)
