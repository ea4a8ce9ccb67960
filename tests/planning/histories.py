"""Random histories of a repository and its clusters, in which people do everything that they can, in any order."""

from contextlib import suppress
from random import Random

from reconciler.cluster.api import Query, Rejected
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import BATCH_JOB, NAMESPACE, NODE, Ref, ref_of
from reconciler.model.times import HOUR, MINUTE
from tests.support.site import GPU
from tests.support.statuses import exit_pod, pods, report
from tests.support.submissions import batch
from tests.support.world import World

NAMES = ("j0", "j1", "j2", "j3", "j4", "j5")


class History:
    """Each `step` is one thing that someone does, followed by none, one or all of the passes that it calls for."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.world = world = World(nodes=(4, 4))
        world.api.create(NAMESPACE, {"metadata": {"name": "ml"}})
        self.queues = ["a", "b"]
        world.queue("a", min=4, preemptLowerPriority=True)
        self.far = world.context("far", nodes=(4,)) if self.random.random() < 0.3 else None
        if self.far:
            world.cluster("east").cluster("west", context="far").edit("a", cluster="east").queue("b", cluster="west")
        else:
            world.queue("b", defaultTimeLimit="2h", budget={"period": "day", "hours": {GPU: 20}}, onRemove="stop")

    def step(self):
        actions = [self.declare, self.edit, self.edit, self.remove, self.break_file, self.edit_queue, self.rename_queue]
        actions += [self.declare, self.hurt_pod, self.touch_workload, self.submit, self.cordon, self.cut_off]
        with suppress(Rejected):
            self.random.choice(actions)()
        if self.random.random() < 0.2:
            self.world.reconciler.reconcile()
        elif self.random.random() < 0.8:
            self.world.advance(self.random.choice([0, 0, 10, MINUTE, 20 * MINUTE, 2 * HOUR]))
        return self.world

    def declare(self):
        choice, name = self.random.choice, self.random.choice(NAMES)
        extras = [{}, {}, {"retries": 1}, {"timeLimit": "1h"}, {"priority": "high"}, {"after": [choice(NAMES)]}]
        extras += [{"matrix": {"x": [1, 2, 3]}, "maxParallel": 2}]
        extras += [{"task": {"podTemplate": {"spec": {"terminationGracePeriodSeconds": 120}}}}]
        self.world.waiting(
            self.random.sample(self.queues, choice([1, 1, 2])),
            name,
            gpus=choice([1, 2, 4]),
            runtime=choice(["5m", "90m", "1d"]),
            fails=self.random.random() < 0.3,
            **choice(extras) | choice(extras),
        )

    def edit(self):
        choice, name = self.random.choice, self.random.choice(NAMES)
        if not isinstance(self.world.files.get(f"{name}.yaml"), dict):
            return
        edits = [{"run": choice([1, 2, 3])}, {"state": choice(["active", "held", "stopped"])}, {"priority": "low"}]
        edits += [{"timeLimit": choice(["10m", "3h", "20h"])}, {"retries": 2}, {"queue": choice(self.queues)}]
        trials = [started for started, _ in self.world.started if started.startswith(f"{name}-")]
        if trials and "matrix" in self.world.files[f"{name}.yaml"]["spec"]:
            edits += [{"trialRuns": {choice(trials): choice([2, 3])}}, {"trialRuns": {}}]
        self.world.edit(name, **choice(edits))

    def remove(self):
        self.world.files.pop(f"{self.random.choice(NAMES)}.yaml", None)

    def break_file(self):
        self.world.write(self.random.choice([*NAMES, "other"]), self.random.choice(["kind: [", "", "{}"]))

    def edit_queue(self):
        edits = [{"state": self.random.choice(["open", "open", "held", "closed"])}, {"max": {GPU: 4}}]
        self.world.edit(self.random.choice(self.queues), **self.random.choice(edits))

    def rename_queue(self):
        old = self.queues.pop()
        self.queues.append(new := f"{old}x")
        self.world.move(old, new).files[f"{new}.yaml"]["metadata"]["name"] = new
        for document in self.world.files.values():
            if isinstance(document, dict) and old in document["spec"].get("queue", ()):
                document["spec"]["queue"] = new

    def hurt_pod(self):
        for pod in self._one_of([pod for pod in pods(self.world) if pod["status"]["phase"] == "Running"]):
            if self.random.random() < 0.5:
                exit_pod(self.world, pod, 1)
            else:
                report(self.world, pod, conditions=[{"type": "DisruptionTarget", "status": "True"}])

    def touch_workload(self):
        for workload in self._one_of(self.world.api.list(Query(BATCH_JOB, "ml")).items):
            ref = ref_of(BATCH_JOB, workload)
            if self.random.random() < 0.5:
                self.world.api.patch(ref, {"spec": {"suspend": not workload["spec"].get("suspend")}})
            else:
                self.world.api.delete(ref, self.random.choice(["Background", "Foreground"]))

    def submit(self):
        name = self.random.choice([*NAMES, "mine", "mine"])
        manifest = batch(name, gpus=2, queue=self.queues[0], suspend=self.random.random() < 0.7)
        if self.random.random() < 0.3:
            del manifest["metadata"]["labels"]
        SimulatedApi.create(self.world.api, BATCH_JOB, manifest)

    def cordon(self):
        self.world.api.patch(Ref(NODE, "", "n0"), {"spec": {"unschedulable": self.random.random() < 0.5}})

    def cut_off(self):
        if self.far:
            self.far.down = not self.far.down

    def _one_of(self, items):
        return self.random.sample(items, min(1, len(items)))
