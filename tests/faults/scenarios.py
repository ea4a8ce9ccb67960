"""Tiny repositories, each with the end that its jobs must come to whatever goes wrong on the way."""

from dataclasses import dataclass

from tests.support import site
from tests.support.site import GPU

AT_ONCE = {"succeeded": "0s", "failed": "0s"}


@dataclass
class Scenario:
    """One queue with a `max` of `quota` GPUs. Each of `commits` is added to the ones before it, a round later."""

    name: str
    quota: int
    commits: list
    phases: dict
    retries: int = 0
    evicted: tuple = ()
    """The jobs that may be stopped before they end."""

    def documents_of_round(self, number):
        queue = site.queue(gpus=self.quota, keepFinished=AT_ONCE, preemptLowerPriority=True, onRemove="stop")
        jobs = self.commits[number] if number < len(self.commits) else []
        return [queue, *jobs]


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
        evicted=("low",),
    ),
    Scenario("gang", 2, [[gang("x")], [job("y")]], {"x": "Succeeded", "y": "Succeeded"}),
]
