"""Random jobs with host ports, anti-affinity and volumes, judged by an oracle that reads only their manifests."""

import itertools
import random
from collections import Counter
from typing import NamedTuple

import pytest

from reconciler.cluster.api import Query
from reconciler.model.objects import JOB_LABEL, POD, dig
from reconciler.model.phases import Cause, Phase
from reconciler.model.times import HOUR, MINUTE
from tests.support.pod_rules import HOST, REQUIRED, ZONE, in_zone, mounting, outsider, port, ruled, storage, zoned
from tests.support.world import START, World

GPUS = 4
VOLUMES = {"left": ("a",), "right": ("b", "c")}


class Pod(NamedTuple):
    namespace: str
    labels: dict
    spec: dict
    gpus: int = 0


def host_ports(pod):
    stated = (each for container in pod.spec.get("containers", ()) for each in container.get("ports", ()))
    return [(each["hostPort"], each.get("protocol", "TCP"), each.get("hostIP", "0.0.0.0")) for each in stated]


def repels(pod, here, other, there):
    """Whether one of the pod's terms selects the other pod, and their nodes' labels agree in its topology."""
    for term in dig(pod.spec, "affinity", "podAntiAffinity", REQUIRED) or ():
        key, wanted = term["topologyKey"], term["labelSelector"]["matchLabels"]
        if (
            ("namespaceSelector" in term or other.namespace in term.get("namespaces", [pod.namespace]))
            and wanted.items() <= other.labels.items()
            and all(other.labels.get(k) == pod.labels[k] for k in term.get("matchLabelKeys", ()) if k in pod.labels)
            and all(other.labels.get(k) != pod.labels[k] for k in term.get("mismatchLabelKeys", ()) if k in pod.labels)
            and key in here
            and here[key] == there.get(key)
        ):
            return True
    return False


def is_sound(placed, others):
    """Whether these pods, each with its node's labels, may be where they are beside each other and the others."""
    for (one, here), (two, there) in (*itertools.combinations(placed, 2), *itertools.product(placed, others)):
        pairs = itertools.product(host_ports(one), host_ports(two))
        clash = any(a[:2] == b[:2] and (a[2] == b[2] or "0.0.0.0" in (a[2], b[2])) for a, b in pairs)
        if (clash and here == there) or repels(one, here, two, there) or repels(two, there, one, here):
            return False
    used = Counter()
    for pod, here in (*placed, *others):
        used[here[HOST]] += pod.gpus
    in_zones = all(here.get(ZONE) in VOLUMES[v["name"]] for pod, here in placed for v in pod.spec.get("volumes", ()))
    return in_zones and max(used.values(), default=0) <= GPUS


def random_rules(chance):
    spec = {}
    if chance.random() < 0.35:
        spec |= port(
            chance.choice([8080, 8080, 8081]), **chance.choice([{}, {}, {"hostIP": "10.0.0.1"}, {"protocol": "UDP"}])
        )
    if chance.random() < 0.5:
        term = {
            "topologyKey": chance.choice([HOST, HOST, ZONE]),
            "labelSelector": {"matchLabels": chance.choice([{}, {"app": "x"}, {"app": "y"}])},
            **chance.choice([{}, {}, {"matchLabelKeys": [JOB_LABEL]}, {"mismatchLabelKeys": [JOB_LABEL]}]),
            **chance.choice(
                [{}, {}, {"namespaces": ["ml", "other"]}, {"namespaces": ["other"]}, {"namespaceSelector": {}}]
            ),
        }
        spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
    return spec


class Case:
    """Four nodes, two pods of others and seven jobs, which all take their whole time limits."""

    def __init__(self, seed, backfill):
        chance = random.Random(seed)
        nodes = [zoned(f"n{index}", chance.choice(["a", "a", "b", "c", ""]), GPUS) for index in range(4)]
        self.nodes = {each["metadata"]["name"]: each["metadata"]["labels"] for each in nodes}
        objects, self.outsiders, self.jobs = [], [], {}
        for name in ("agent", "server"):
            pod = Pod(chance.choice(["ml", "other"]), {"app": chance.choice("xyz")}, random_rules(chance))
            node = chance.choice(list(self.nodes))
            objects.append(outsider(name, node, pod.spec, pod.labels, pod.namespace))
            self.outsiders.append((pod, self.nodes[node]))
        objects += (each for name, zones in VOLUMES.items() for each in storage(name, in_zone(*zones)))
        self.world = World([*nodes, *objects]).queue("a", min=8, backfill=backfill).queue("b", backfill=backfill)
        for name in (f"j{index}" for index in range(7)):
            spec = random_rules(chance) | (mounting(chance.choice(list(VOLUMES))) if chance.random() < 0.2 else {})
            labels, gpus, count = (
                {"app": chance.choice("xyz")},
                chance.choice([1, 1, 2, 4]),
                chance.choice([1, 1, 2, 3]),
            )
            self.jobs[name] = Pod("ml", labels | {JOB_LABEL: name}, spec, gpus), count
            limit, queue = f"{chance.choice([20, 40, 60])}m", "b" if len(self.jobs) < 5 else chance.choice("aab")
            self.world.write(name, ruled(name, spec, labels, count, gpus, limit, timeLimit=limit, queue=queue))
            if len(self.jobs) == 4:
                self.world.advance(MINUTE)

    def running(self):
        """The jobs' pods with their nodes' labels. Each must be on a node that its job's stamp names."""
        workloads, found = self.world.reconciler.fleet.snapshot().workloads, []
        for pod in self.world.api.list(Query(POD, "ml", JOB_LABEL)).items:
            if pod["status"]["phase"] in ("Pending", "Running"):
                name, node = pod["metadata"]["labels"][JOB_LABEL], pod["spec"].get("nodeName")
                assert node in workloads[f"ml/{name}"].stamp.placement["worker"]
                found.append((self.jobs[name][0], self.nodes[node]))
        return found

    def could_start(self, name, beside):
        pod, count = self.jobs[name]
        choices = itertools.combinations_with_replacement(self.nodes.values(), count)
        return any(is_sound([(pod, each) for each in nodes], [*beside, *self.outsiders]) for nodes in choices)


@pytest.mark.parametrize("seed", range(16))
def test_no_rule_is_broken_no_job_waits_for_nothing_and_the_forecast_holds(seed):
    backfill = "safe" if seed % 2 else "any"
    case = Case(seed, backfill)
    world = case.world.settle()
    expected = {job_id[3:]: each.start for job_id, each in world.plan().estimates.items()}
    earlier = {name: len(world.record(name).attempts) for name in expected}
    while world.clock.now < START + 12 * HOUR:
        running = case.running()
        assert is_sound(running, case.outsiders)
        if backfill == "any":
            assert not any(case.could_start(name, running) for name in case.jobs if world.phase(name) is Phase.QUEUED)
        if not running:
            break
        world.advance(20 * MINUTE)
    for name in case.jobs:
        record = world.record(name)
        assert record.phase is (Phase.SUCCEEDED if case.could_start(name, []) else Phase.QUEUED)
        assert {attempt.reason for attempt in record.attempts[:-1]} <= {Cause.EVICTED}
        if name in expected:
            assert expected[name] == next((each.start for each in record.attempts[earlier[name] :]), None)
