"""Packing, on the shapes of Alibaba's cluster-trace-gpu-v2023 and on made-up clusters.

Jobs arrive one at a time, and one that does not fit is dropped. So the product knows the running jobs and the one that
it places, which is the least that a pass ever knows.
"""

import csv
import gzip
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import mean
from typing import NamedTuple

from benchmarks.figures import Figure
from reconciler.model.pods import Demand, NodeRules, Requirement, amounts
from reconciler.model.quantities import UNIT
from reconciler.model.snapshot import Node
from reconciler.scheduling.placement.bin_packing import FreeResources, plus_pods
from reconciler.scheduling.placement.nodes import GPUS, NodeIndex, Vector, pods_that_fit
from reconciler.scheduling.placement.scoring import Contention
from reconciler.scheduling.types import Gang, NodeAssignment

GPU = "nvidia.com/gpu"
TRACE_SEEDS, MADE_UP_SEEDS = range(5), range(20)
LOAD = 0.85
"""Where jobs end, the share of all GPUs that those present ask for."""

Assignments = tuple[NodeAssignment, ...] | None
Strategy = Callable[[FreeResources, Gang, Iterable[NodeAssignment]], Assignments]
Case = tuple[list[Node], list[Gang]]


class Pool(NamedTuple):
    label: str
    nodes: int
    gpus: int
    asked_for: float = 0
    """The share of the jobs that insist on it, of those whose pods are small enough."""


MADE_UP = {
    "equal nodes": [Pool("a", 128, 8)],
    "mixed sizes": [Pool("a", 64, 8), Pool("a", 64, 4), Pool("a", 96, 2), Pool("a", 64, 1)],
    "two types": [Pool("a", 96, 8), Pool("b", 32, 8, 0.2)],
    "two types, the scarce one in small nodes": [Pool("a", 96, 8), Pool("b", 64, 4, 0.2)],
    "16 equal nodes in zones that few jobs ask for": [Pool(zone, 4, 8, 0.01) for zone in "abcd"],
}


def packing(folder: Path) -> Iterator[Figure]:
    yield from on_the_trace(folder)
    yield from on_made_up_clusters()


def on_the_trace(folder: Path) -> Iterator[Figure]:
    nodes, gangs = _trace(folder)
    orders = {
        "the trace": [(nodes, gangs)],
        "the trace, nodes shuffled": [(_renamed(nodes, Random(seed)), gangs) for seed in TRACE_SEEDS],
        "the trace, nodes and pods shuffled": [
            (_renamed(nodes, Random(seed)), Random(seed).sample(gangs, len(gangs))) for seed in TRACE_SEEDS
        ],
    }
    for name, strategy in STRATEGIES.items():
        began = time.process_time()
        for order, cases in orders.items():
            yield from _filled(f"{order}, {name}", cases, strategy)
        each = (time.process_time() - began) / len(gangs) / sum(map(len, orders.values()))
        yield Figure(f"placing one of {len(gangs):,} pods among {len(nodes):,} nodes, {name}", 1000 * each, "ms")


def on_made_up_clusters() -> Iterator[Figure]:
    for cluster, pools in MADE_UP.items():
        cases = [_made_up(pools, Random(seed), times_over=1.2) for seed in MADE_UP_SEEDS]
        streams = [_made_up(pools, Random(seed), times_over=6) for seed in MADE_UP_SEEDS]
        for name, strategy in STRATEGIES.items():
            yield from _filled(f"{cluster}, {name}", cases, strategy)
            placed = [_share_placed(stream, strategy) for stream in streams]
            yield _spread(f"{cluster}, {name}: GPUs placed on arrival where jobs end", placed)


def _filled(what: str, cases: Sequence[Case], strategy: Strategy) -> Iterator[Figure]:
    at_first, at_end = zip(*(_fill(case, strategy) for case in cases), strict=True)
    yield _spread(f"{what}: GPUs in use at the first misfit", at_first)
    yield _spread(f"{what}: GPUs in use at the end", at_end)


def _spread(what: str, shares: Sequence[float]) -> Figure:
    seeds = f", mean of {len(shares)} ({100 * min(shares):.1f} to {100 * max(shares):.1f})" if shares[1:] else ""
    return Figure(what + seeds, 100 * mean(shares), "%")


def _fill(case: Case, strategy: Strategy) -> tuple[float, float]:
    used, at_first = 0, None
    for gpus, placed in _play(case, strategy, load=None):
        used += gpus * placed
        if at_first is None and not placed:
            at_first = used
    return (used if at_first is None else at_first) / _gpus(case[0]), used / _gpus(case[0])


def _share_placed(case: Case, strategy: Strategy) -> float:
    tries = list(_play(case, strategy, LOAD))
    return sum(gpus for gpus, placed in tries if placed) / sum(gpus for gpus, _ in tries)


def _play(case: Case, strategy: Strategy, load: float | None) -> Iterator[tuple[int, bool]]:
    """Each job's GPUs, and whether it fits. With a load, jobs end at random, the same ones for each strategy."""
    nodes, gangs = case
    node_index, random = NodeIndex(nodes, {}, ()), Random(0)
    resources, most, asked = FreeResources(node_index, node_index.sizes), load and load * _gpus(nodes), 0
    present: list[tuple[int, tuple[NodeAssignment, ...]]] = []
    running: Counter[NodeAssignment] = Counter()
    for gang in gangs:
        while most and asked > most:
            gpus, assignments = present.pop(random.randrange(len(present)))
            asked -= gpus
            resources.take(assignments, -1)
            running -= _shapes(assignments)
        assignments = strategy(resources, gang, (shape._replace(pods=pods) for shape, pods in running.items())) or ()
        resources.take(assignments)
        running.update(_shapes(assignments))
        present.append((gpus := gang.requests.get(GPU, 0), assignments))
        asked += gpus
        yield gpus, bool(assignments)


def _shapes(assignments: Iterable[NodeAssignment]) -> Counter[NodeAssignment]:
    return Counter(assignment._replace(node="", pods=1) for assignment in assignments for _ in range(assignment.pods))


def _product(resources: FreeResources, gang: Gang, running: Iterable[NodeAssignment]) -> Assignments:
    resources.contention = Contention(resources.node_index, running, [gang])
    return resources.place(gang)


def _tightest(resources: FreeResources, gang: Gang, _: Iterable[NodeAssignment]) -> Assignments:
    return resources.place(gang)


def _first_fit(resources: FreeResources, gang: Gang, _: Iterable[NodeAssignment]) -> Assignments:
    return _pod_by_pod(resources, gang, lambda fitting: next(fitting, None))


def _spreading(resources: FreeResources, gang: Gang, _: Iterable[NodeAssignment]) -> Assignments:
    """The node with the largest shares of CPU and memory free, as kube-scheduler's default score has it."""
    cpu, memory = (2 + resources.node_index.resources.index(resource) for resource in ("cpu", "memory"))

    def score(node: tuple[str, Vector]) -> float:
        free, size = node[1], resources.node_index.sizes[node[0]]
        return free[cpu] / size[cpu] + free[memory] / size[memory]

    return _pod_by_pod(resources, gang, lambda fitting: max(fitting, key=score, default=None))


def _pod_by_pod(
    resources: FreeResources, gang: Gang, choose: Callable[[Iterator[tuple[str, Vector]]], tuple[str, Vector] | None]
) -> Assignments:
    (demand,), free, assignments = gang.demands, dict(resources.by_node), []
    pod, allowed = resources.node_index.pod(demand.cost), resources.node_index.admitted(demand.rules)
    for _ in range(demand.count):
        candidates = (node for node in free.items() if node[1][GPUS] >= pod[GPUS] and node[0] in allowed)
        if not (node := choose(node for node in candidates if pods_that_fit(node[1], pod))):
            return None
        free[node[0]] = plus_pods(node[1], pod, -1)
        assignments.append(NodeAssignment(node[0], demand.cost, 1))
    return tuple(assignments)


STRATEGIES: dict[str, Strategy] = {
    "this product": _product,
    "tightest alone": _tightest,
    "first fit": _first_fit,
    "spreading": _spreading,
}


def _trace(folder: Path) -> Case:
    """A pod that shares a GPU in the trace takes a whole one here, as it would with the usual device plug-in."""
    nodes = [
        _node(row["sn"], row["model"], int(row["gpu"]), int(row["cpu_milli"]), int(row["memory_mib"]))
        for row in _rows(folder / "openb_node_list_all_node.csv.gz")
    ]
    pods = sorted(_rows(folder / "openb_pod_list_gpuspec33.csv.gz"), key=lambda row: int(row["creation_time"]))
    gangs = [_gang(1, p["gpu_spec"], int(p["num_gpu"]), int(p["cpu_milli"]), int(p["memory_mib"])) for p in pods]
    return _case(nodes, gangs)


def _made_up(pools: list[Pool], random: Random, times_over: float) -> Case:
    """A node has 12 CPUs and 96 GiB for each GPU. Some small pods want more CPUs than that; gangs take whole nodes."""
    each = (pool for pool in pools for _ in range(pool.nodes))
    nodes = [_node("", p.label, p.gpus, p.gpus * 12 * UNIT, p.gpus * 96 * 1024) for p in each]
    gangs, left = [], times_over * _gpus(nodes)
    while left > 0:
        ((gpus, pods),) = random.choices([(1, 1), (2, 1), (4, 1), (8, 1), (8, 4)], [60, 20, 10, 8, 2])
        shares = [pool.asked_for * (gpus <= pool.gpus) for pool in pools]
        (label,) = random.choices([*(pool.label for pool in pools), ""], [*shares, 1 - sum(shares)])
        cpus, gib = random.choice([2, 4, 8, 12] + [16] * (gpus < 8)), random.choice([16, 32, 64, 96])
        gangs.append(_gang(pods, label, gpus, gpus * cpus * UNIT, gpus * gib * 1024))
        left -= gangs[-1].requests[GPU]
    return _case(_renamed(nodes, random), gangs)


def _case(nodes: list[Node], gangs: list[Gang]) -> Case:
    """A job that does not fit the empty cluster says nothing about packing."""
    node_index = NodeIndex(nodes, {}, ())
    return nodes, list(filter(FreeResources(node_index, node_index.sizes).place, gangs))


def _renamed(nodes: list[Node], random: Random) -> list[Node]:
    return [replace(node, name=f"n{index:04}") for index, node in enumerate(random.sample(nodes, len(nodes)))]


def _gpus(nodes: list[Node]) -> int:
    return sum(node.allocatable.get(GPU, 0) for node in nodes)


def _rows(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt") as file:
        return list(csv.DictReader(file))


def _size(gpus: int, milli_cpus: int, mib: int) -> dict[str, int]:
    size = {GPU: gpus * UNIT, "cpu": milli_cpus, "memory": mib * 2**20 * UNIT}
    return {resource: amount for resource, amount in size.items() if amount}


def _node(name: str, label: str, gpus: int, milli_cpus: int, mib: int) -> Node:
    return Node(name, _size(gpus, milli_cpus, mib) | {"pods": 110 * UNIT}, {"pool": label})


def _gang(pods: int, labels: str, gpus: int, milli_cpus: int, mib: int) -> Gang:
    affinity = ((Requirement("pool", "In", tuple(labels.split("|"))),),) if labels else ()
    return Gang((Demand("worker", pods, amounts(_size(gpus, milli_cpus, mib)), NodeRules(affinity=affinity)),))
