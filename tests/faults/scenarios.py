"""Tiny repositories, each with the end that its jobs must come to whatever goes wrong on the way."""

from dataclasses import dataclass, field

from reconciler.service.catalog import Catalog
from tests.support import site
from tests.support.site import GPU
from tests.support.trees import MemoryTree

AT_ONCE = {"succeeded": "0s", "failed": "0s"}


@dataclass
class Scenario:
    """One queue with a `max` of `quota` GPUs. Each of `commits` is added to the ones before it, a round later."""

    name: str
    quota: int
    commits: list
    phases: dict
    retries: int = 0
    trees: list = field(init=False)
    catalogs: list = field(init=False)

    def __post_init__(self):
        files = {"a.yaml": site.queue(gpus=self.quota, keepFinished=AT_ONCE, preemptLowerPriority=True)}
        self.trees = []
        for documents in self.commits:
            files |= {f"{each['metadata']['name']}.yaml": each for each in documents}
            self.trees.append(MemoryTree(files))
        # Shared by all schedules, since parsing would otherwise take most of their time.
        self.catalogs = [Catalog() for _ in self.trees]


def job(name, runtime="1m", fails=False, **spec):
    return site.job(name, metadata=site.scripted(runtime, fails), **spec)


def expiring(name):
    """Kubernetes deletes it the moment it ends."""
    return site.native(name, site.scripted("1m"), ttlSecondsAfterFinished=0)


def gang(name):
    tasks = [{"role": role, "image": "train:1", "resources": {GPU: 1}} for role in ("master", "worker")]
    return job(name, framework="pytorch", tasks=tasks)


SCENARIOS = [
    Scenario("ttl", 1, [[expiring("x"), expiring("y")]], {"x": "Succeeded", "y": "Succeeded"}),
    Scenario("retries", 1, [[job("x", fails=True, retries=1)]], {"x": "Failed"}, retries=1),
    Scenario(
        "eviction",
        1,
        [[job("low", "90s", priority="low")], [job("high", priority="high")]],
        {"low": "Succeeded", "high": "Succeeded"},
    ),
    Scenario("gang", 2, [[gang("x")], [job("y")]], {"x": "Succeeded", "y": "Succeeded"}),
]
