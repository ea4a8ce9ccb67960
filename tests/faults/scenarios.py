"""The worlds that schedules play: clusters, queues and jobs, as the oracle reads them and as spec files.

`SCENARIOS` are small enough to crash at every write. `drawn` makes any number of others.
"""

import random
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

from reconciler.model.objects import QUEUE_LABEL
from reconciler.model.times import format_instant
from tests.support import site
from tests.support.site import GPU
from tests.support.world import START

HOME, AWAY = "east", "west"
"""The names of the clusters. The first is the default context's."""
NODE_GPUS = 2
TIME_LIMIT = 3600
"""The time limit of each job under a budget, in seconds."""
PRIORITIES = ("low", "normal", "high")
FLAVORS, FLAVOR_LABEL = ("h100", "a100"), "gpu"
USERS = ("first", "second")
WINDOW = "window"
"""The name of a world's Reservation."""
_AT_ONCE = {"succeeded": "0s", "failed": "0s"}


def flavor_of(node):
    """Nodes take turns by the number in their names. A replacement has the number of the node that it replaces."""
    return FLAVORS[int(re.search(r"\d+", node)[0]) % len(FLAVORS)]


@dataclass(frozen=True)
class FlavorQuota:
    """One of a queue's flavors. Amounts count GPUs."""

    name: str
    min: int = 0
    max: int | None = None

    def entry(self):
        return {"name": self.name} | {key: {GPU: n} for key, n in (("min", self.min), ("max", self.max)) if n}


@dataclass(frozen=True)
class Window:
    """A Reservation of some nodes. Times are in seconds from the start, and `arrives` is the round of its commit."""

    nodes: tuple
    begins: int
    ends: int
    arrives: int = 0
    queues: tuple = ()
    evicts: bool = True

    def document(self, **more):
        times = {"from": format_instant(START + self.begins), "until": format_instant(START + self.ends)}
        spec = {"nodes": list(self.nodes), "queues": list(self.queues), "evict": self.evicts}
        return site.document("Reservation", WINDOW, **times, **spec, **more)


@dataclass(frozen=True)
class Queue:
    """A queue that takes jobs. Amounts count GPUs, and times are in seconds."""

    name: str
    max: int
    cluster: str = HOME
    preempts: bool = False
    budget: int | None = None
    """GPU-hours in a day."""
    node_loss_timeout: int | None = None
    flavors: tuple = ()
    user_gpus: int | None = None
    user_jobs: int | None = None
    """These two are its `perUser`."""
    user_share: bool = False
    backfill: str | None = None


@dataclass(frozen=True)
class Job:
    """One spec file. Its `form` is "task", "pytorch", which has an object for each pod, or "native"."""

    name: str
    form: str = "task"
    queues: tuple = ("a",)
    """At most one in each cluster."""
    pods: int = 1
    gpus: int = 1
    """Of each pod."""
    runtime: int = 60
    fails: bool = False
    retries: int = 0
    priority: str = "normal"
    arrives: int = 0
    """The round in which it is committed."""
    grace: int | None = None
    after: tuple = ()
    """Pairs of a job's name and "succeeded" or "finished"."""
    trials: int = 0
    """If it is a matrix, how many jobs it stands for."""
    max_parallel: int | None = None
    native: dict = field(default_factory=dict)
    """Fields of a native manifest's spec."""
    uneven: bool = False
    """Its first pod ends long before the others."""
    adopted: bool = False
    """It is running in the first of its queues' clusters before the reconciler first starts."""
    flavors: tuple = ()
    user: str = ""

    @property
    def replaces_terminating_pods(self):
        """Whether its own controller would run a pod beside one that may not have ended."""
        waits = self.native.get("backoffLimit") == 0 or self.native.get("podReplacementPolicy") == "Failed"
        return self.form == "native" and not waits

    def document(self):
        metadata = site.scripted(f"{self.runtime}s", self.fails)
        pod = {} if self.grace is None else {"terminationGracePeriodSeconds": self.grace}
        return self._manifest(metadata, pod) if self.form == "native" else self._spec(metadata, pod)

    def _manifest(self, metadata, pod):
        metadata["labels"] = {QUEUE_LABEL: self.queues[0]}
        if self.adopted:
            metadata["annotations"]["reconciler.gitops/adopt"] = "true"
        stated = {"reconciler.gitops/flavors": ",".join(self.flavors), "reconciler.gitops/user": self.user}
        metadata["annotations"] |= {key: value for key, value in stated.items() if value}
        manifest = site.native(self.name, metadata, parallelism=self.pods, completions=self.pods, **self.native)
        manifest["spec"]["template"]["spec"] |= pod
        manifest["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {GPU: self.gpus}}
        return manifest

    def _spec(self, metadata, pod):
        task = {"image": "train:1", "resources": {GPU: self.gpus}} | ({"podTemplate": {"spec": pod}} if pod else {})
        spec = {"queue": list(self.queues), "retries": self.retries, "priority": self.priority}
        spec |= {key: value for key, value in (("flavors", list(self.flavors)), ("user", self.user)) if value}
        if self.form == "pytorch":
            spec |= {"framework": "pytorch", "tasks": [task | {"role": role} for role in ("master", "worker")]}
        else:
            spec["tasks"] = [task | {"replicas": self.pods}]
        if self.after:
            spec["after"] = [{"job": name, "when": when} for name, when in self.after]
        if self.trials:
            spec |= {"matrix": {"seed": list(range(self.trials))}, "maxParallel": self.max_parallel}
            spec["tasks"][0]["args"] = ["${{ matrix.seed }}"]
        return site.job(self.name, metadata=metadata, **spec)


@dataclass(frozen=True)
class Scenario:
    """A repository and its clusters. Every queue has `onRemove: stop`, and keeps no finished workload."""

    name: str
    queues: tuple
    jobs: tuple
    nodes: int = 3
    """How many each cluster has. Every job fits on one fewer."""
    shared_max: int | None = None
    """The `max` of a parent of all the queues, if there is one."""
    quarantine_after: int | None = None
    """The failures that quarantine a node, if not the default."""
    resource_quota: int | None = None
    """How many GPUs a ResourceQuota allows the namespace in each cluster."""
    flavors_arrive: int | None = None
    """The round in which the Flavors are committed and the queues get theirs, if any."""
    window: Window | None = None

    @property
    def clusters(self):
        return sorted({queue.cluster for queue in self.queues})

    def job(self, name):
        """The job of that name, or the matrix that has a trial of that name."""
        return next(job for job in self.jobs if job.name == name.partition("-")[0])

    def queue_of(self, job, cluster):
        return next(queue for queue in self.queues if queue.cluster == cluster and queue.name in job.queues)

    def features(self):
        """The words for what this world has, to count how often each is played."""
        has = {
            "two clusters": AWAY in self.clusters,
            "a parent's max": self.shared_max,
            "a budget": any(queue.budget for queue in self.queues),
            "preemption": any(queue.preempts for queue in self.queues),
            "nodeLossTimeout": any(queue.node_loss_timeout for queue in self.queues),
            "a ResourceQuota": self.resource_quota,
            "a matrix": any(job.trials for job in self.jobs),
            "a dependency": any(job.after for job in self.jobs),
            "a job of several objects": any(job.form == "pytorch" for job in self.jobs),
            "a native manifest": any(job.form == "native" for job in self.jobs),
            "pods that end one by one": any(job.uneven for job in self.jobs),
            "flavors": self.flavors_arrive == 0,
            "flavors that are added later": self.flavors_arrive,
            "perUser": any(queue.user_gpus or queue.user_jobs for queue in self.queues),
            "opportunistic backfill": any(queue.backfill == "opportunistic" for queue in self.queues),
            "a reservation": self.window,
            "an adoption": any(job.adopted for job in self.jobs),
        }
        return [words for words, present in has.items() if present]

    def documents_of_round(self, number):
        jobs = [job.document() for job in self.jobs if job.arrives == number]
        platform = self._platform(number == self.flavors_arrive) if number in (0, self.flavors_arrive) else ()
        where = {"cluster": HOME} if AWAY in self.clusters else {}
        window = [self.window.document(**where)] if self.window and self.window.arrives == number else []
        return [*platform, *window, *jobs]

    def _platform(self, has_flavors):
        if has_flavors:
            yield from (site.document("Flavor", name, nodeSelector={FLAVOR_LABEL: name}) for name in FLAVORS)
        if AWAY in self.clusters or self.quarantine_after:
            for name in self.clusters:
                spec = {"context": name} if name == AWAY else {}
                if self.quarantine_after:
                    spec["quarantine"] = {"failures": self.quarantine_after}
                yield site.cluster(name, **spec)
        if self.shared_max:
            yield site.queue("all", self.shared_max)
        yield from (self._queue_document(queue, has_flavors) for queue in self.queues)

    def _queue_document(self, queue, has_flavors):
        spec = {"keepFinished": _AT_ONCE, "onRemove": "stop", "preemptLowerPriority": queue.preempts}
        if AWAY in self.clusters:
            spec["cluster"] = queue.cluster
        if self.shared_max:
            spec["parent"] = "all"
        if queue.budget:
            spec |= {
                "budget": {"period": "day", "hours": {GPU: queue.budget}},
                "defaultTimeLimit": f"{TIME_LIMIT}s",
            }
        if queue.node_loss_timeout:
            spec["nodeLossTimeout"] = f"{queue.node_loss_timeout}s"
        if has_flavors:
            spec["flavors"] = [each.entry() for each in queue.flavors]
        if queue.user_gpus or queue.user_jobs:
            limits = {"max": queue.user_gpus and {GPU: queue.user_gpus}, "maxJobs": queue.user_jobs}
            spec["perUser"] = {key: value for key, value in limits.items() if value}
        if queue.backfill:
            spec["backfill"] = queue.backfill
        if queue.user_share:
            spec["sortPolicies"] = ["priority", "user-share", "fifo"]
        return site.queue(queue.name, queue.max, **spec)


_EXPIRES = {"ttlSecondsAfterFinished": 0}
TTL = Scenario("ttl", (Queue("a", 1),), (Job("x", "native", native=_EXPIRES), Job("y", "native", native=_EXPIRES)))
RETRIES = Scenario("retries", (Queue("a", 1),), (Job("x", fails=True, retries=1),))
EVICTION = Scenario(
    "eviction",
    (Queue("a", 1, preempts=True),),
    (Job("low", runtime=90, priority="low"), Job("high", priority="high", arrives=1)),
)
GANG = Scenario("gang", (Queue("a", 2),), (Job("x", "pytorch", pods=2), Job("y", arrives=1)))
TWO_CLUSTERS = Scenario(
    "two clusters", (Queue("a", 1), Queue("b", 1, AWAY)), (Job("x", queues=("a", "b")), Job("y", queues=("a", "b")))
)
SCENARIOS = [TTL, RETRIES, EVICTION, GANG, TWO_CLUSTERS]


@lru_cache(maxsize=1)
def drawn(seed):
    """A world of two to four jobs, counting trials, in one or two queues that are too small to run them all at once."""
    dice = random.Random(f"world {seed}")
    homes = dice.choices(({"a": HOME}, {"a": HOME, "b": HOME}, {"a": HOME, "b": AWAY}), (5, 2, 2))[0]
    jobs, room = [], dice.choices((2, 3, 4), (6, 3, 1))[0]
    while room:
        jobs.append(_drawn_job(dice, homes, jobs, room))
        room -= jobs[-1].trials or 1
    largest = max(job.pods * job.gpus for job in jobs)
    queues = tuple(
        Queue(
            name,
            largest + dice.choice((0, 0, 1, 2)),
            cluster,
            preempts=dice.random() < 0.4,
            budget=largest + dice.choice((0, 1)) if dice.random() < 0.2 else None,
            node_loss_timeout=dice.choice((None, None, None, 60, 600)),
        )
        for name, cluster in homes.items()
    )
    return Scenario(
        f"world {seed}",
        queues,
        tuple(jobs),
        nodes=dice.randint(2 if largest <= NODE_GPUS else 3, 4),
        shared_max=max(queue.max for queue in queues) if len(queues) > 1 and dice.random() < 0.5 else None,
        quarantine_after=dice.choice((None, 2)),
        resource_quota=largest + dice.choice((0, 1)) if dice.random() < 0.15 else None,
    )


def _drawn_job(dice, homes, earlier, room):
    """One more job, or a matrix of no more than `room` trials."""
    job = Job(
        "wxyz"[len(earlier)],
        queues=(dice.choice(sorted(homes)),),
        pods=dice.choice((1, 1, 2)),
        gpus=dice.randint(1, NODE_GPUS),
        runtime=dice.choice((30, 60, 60, 90, 600)),
        fails=dice.random() < 0.2,
        arrives=earlier[-1].arrives + dice.choice((0, 0, 1)) if earlier else 0,
        grace=dice.choice((None, None, 30)),
    )
    form = dice.choices(("task", "native", "pytorch", "matrix"), (4, 3, 1, 2 if room > 1 else 0))[0]
    if form in ("task", "native") and job.pods > 1 and dice.random() < 0.4:
        job = replace(job, uneven=True)
    if form == "native":
        replacement = dice.choice(({"backoffLimit": 0}, {"backoffLimit": 1}, {"podReplacementPolicy": "Failed"}))
        if not earlier and dice.random() < 0.4:
            return replace(job, form="native", native=replacement, adopted=True)
        return replace(job, form="native", native=replacement | dice.choice(({}, _EXPIRES)))
    job = replace(job, retries=dice.choice((0, 1) if job.fails else (0, 1, 2)), priority=dice.choice(PRIORITIES))
    if AWAY in homes.values() and dice.random() < 0.7:
        job = replace(job, queues=tuple(dice.sample(sorted(homes), 2)))
    if earlier and dice.random() < 0.35:
        job = replace(job, after=((dice.choice(earlier).name, dice.choice(("succeeded", "finished"))),))
    if form == "matrix":
        trials = dice.randint(2, min(room, 3))
        return replace(job, pods=1, trials=trials, max_parallel=dice.randint(1, trials - 1))
    return replace(job, form="pytorch", pods=2) if form == "pytorch" else job
