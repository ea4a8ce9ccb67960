"""The three kinds of mischief in team b's part of a World: in its files, in the cluster, and in the product's code."""

import copy
from contextlib import suppress
from random import Random

import yaml

from reconciler.cluster.api import Query, Rejected
from reconciler.cluster.observe.informer import Informer
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.objects import JOB_LABEL, NAMESPACE, POD, PREFIX, QUEUE_LABEL
from reconciler.model.phases import Phase
from tests.fuzz.mutations import changed_data, changed_text
from tests.isolation.injection import POINTS, inject
from tests.isolation.teams import declare
from tests.support import kinds, site, submissions
from tests.support.trees import document, text_of

NAMES_OF_TEAM_A = ("train", "prep", "sweep", "long", "report", "notebook", "urgent")
_TEXTS = ["", "a", "b", "train", "True", "Failed", "1e102", "-1", "9" * 25, "8Ei", "999999999d", "1s", "never"]
_TEXTS += ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "{}", "\u202e", "x" * 300]
_NUMBERS = [0, 1, -1, 2, 100, 10**9, 2**31 - 1, 2**63 - 1, -(2**63)]
_QUEUE_SETTINGS = {
    "max": {site.GPU: 8, "memory": "1Ti"},
    "min": {site.GPU: 4},
    "weight": 2,
    "priority": 1,
    "budget": {"period": "day", "hours": {site.GPU: 1000}},
    "sortPolicies": [{"name": "shortest", "arguments": {"aging": "1h"}}],
    "keepFinished": {"succeeded": "1m", "failed": "1m"},
    "podDefaults": {"spec": {"terminationGracePeriodSeconds": 60}},
    **dict.fromkeys(("minRuntime", "reserveAfter", "maxGracePeriod", "startTimeout", "nodeLossTimeout"), "10m"),
    **dict.fromkeys(("defaultTimeLimit", "maxTimeLimit"), "2h"),
}


def _places(value):
    """Each map or list within the value, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def _with_odd_values(value, dice):
    """A copy in which a few values are odd ones of the same type, or are gone. An API server would store that."""
    value = copy.deepcopy(value)
    for _ in range(dice.choice([1, 1, 2, 4])):
        holder, key = dice.choice(list(_places(value)) or [({"": ""}, "")])
        if isinstance(holder[key], bool):
            holder[key] = not holder[key]
        elif isinstance(holder[key], str | int) and dice.random() < 0.85:
            holder[key] = dice.choice(_TEXTS if isinstance(holder[key], str) else _NUMBERS)
        elif dice.random() < 0.5:
            del holder[key]
    return value


class _Mischief:
    may_raise = True
    """Whether the product may meet an exception that it has not foreseen."""

    def __init__(self, world, dice, patch):
        self.world, self.dice, self.patch = world, dice, patch
        declare(declare(world, "b", "victim", 4, runtime="15m"), "b", "victim-next", 8, runtime="5m")

    def act(self):
        raise NotImplementedError

    def check(self):
        """Team b's own jobs have started at most once."""
        assert self.world.started.count(("victim", 1)) <= 1


class Files(_Mischief):
    """Writes changed specs in team b's folder, often under the names of team a's, and changes its queue."""

    may_raise = False

    def act(self):
        for _ in range(self.dice.randint(1, 4)):
            name = self.dice.choice(["one", "two", "three", "sub/kustomization", "Chart", "templates/four"])
            content = self._changed(self._sound())
            print(f"teams/b/{name}.yaml: {text_of(content)[:3000]}")
            self.world.write(f"teams/b/{name}", content)
        if self.dice.random() < 0.4:
            settings = _with_odd_values(dict(self.dice.sample(sorted(_QUEUE_SETTINGS.items()), 3)), self.dice)
            print(f"queue b: {settings}")
            self.world.edit("platform/b", **settings)

    def _changed(self, sound):
        how = self.dice.random()
        if how < 0.15:
            return sound
        if how < 0.75:
            return _with_odd_values(sound, self.dice)
        if how < 0.9:
            return yaml.safe_dump(changed_data(sound, self.dice))
        return changed_text(yaml.safe_dump(sound), self.dice)

    def _sound(self):
        dice, name = self.dice, self.dice.choice([*NAMES_OF_TEAM_A, "own", "own"])
        queue = dice.choice(["b", "b", "b", "b", "a", "bb"])
        how = dice.random()
        if how < 0.15:
            return copy.deepcopy(dice.choice([v for k, v in self.world.files.items() if "teams/b" not in k]))
        if how < 0.22:
            metadata = {"name": "settings", "labels": {JOB_LABEL: name}, "namespace": dice.choice("ab")}
            companion = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "2"}}
            return dice.choice([companion, {"resources": ["../../a", "../../../platform"], "namePrefix": "x"}])
        if how < 0.6:
            return _rich_job(name, queue, dice)
        options = {"priority": "high", "time-limit": "1h", "retries": "1", "run": "1", "simulate-runtime": "5m"}
        manifest = kinds.manifest(dice.choice(list(kinds.SPECS)), {PREFIX + key: options[key] for key in options})
        manifest["metadata"] |= {"name": name, "labels": {QUEUE_LABEL: queue}}
        if manifest["kind"] == "Pod" or manifest["apiVersion"] == "batch/v1":
            manifest["spec"]["activeDeadlineSeconds"] = 900
        return manifest


def _rich_job(name, queue, dice):
    task = {"image": "x", "replicas": 2, "resources": {site.GPU: 1, "cpu": "1", "memory": "1Gi"}, "env": {"A": "1"}}
    extras = {
        "mounts": [{"volume": "data", "path": "/data"}],
        "sharedMemory": "1Gi",
        "podTemplate": {"spec": {"terminationGracePeriodSeconds": 60, "activeDeadlineSeconds": 900}},
    }
    fields = {
        "priority": 1000,
        "run": 2,
        "state": dice.choice(["held", "stopped", "active"]),
        "timeLimit": "30m",
        "retries": 1,
        "after": [dice.choice([*NAMES_OF_TEAM_A, "victim", "own"])],
        "matrix": {"n": [1, 2]},
        "topology": {"required": "team"},
        "minAvailable": 1,
        "framework": "pytorch",
    }
    task |= dict(dice.sample(sorted(extras.items()), dice.randint(0, 2)))
    spec = document("Job", name, queue=queue, tasks=[task], **dict(dice.sample(sorted(fields.items()), 4)))
    spec["metadata"] |= site.scripted(dice.choice(["1m", "30d"]), fails=dice.random() < 0.3)
    return spec


class Objects(_Mischief):
    """Makes the watches show odd versions of team b's pods, workloads and nodes, and of a stranger's pod there."""

    def __init__(self, world, dice, patch):
        super().__init__(world, dice, patch)
        self._salt, self._first_versions, self._first_salts, update = None, {}, {}, Informer.update
        patch.setattr(Informer, "update", lambda informer, manifest: update(informer, self._as_shown(manifest)))
        for namespace in ("b", "other"):
            world.api.create(NAMESPACE, {"metadata": {"name": namespace}})
        spec = kinds.pod(nodeName="b1", tolerations=[{"key": "k", "operator": "Exists"}])["spec"]
        world.api.create(POD, {"metadata": {"name": "stranger", "namespace": "other"}, "spec": spec})

    def act(self):
        dice = self.dice
        kind = dice.choice([each for each in kinds.SPECS if each not in ("spark", "argo")])
        manifest = kinds.manifest(kind, {PREFIX + "simulate-runtime": "5m", PREFIX + "time-limit": "1h"})
        manifest["metadata"] |= {"name": dice.choice(NAMES_OF_TEAM_A), "namespace": "b", "labels": {QUEUE_LABEL: "b"}}
        if dice.random() < 0.4:
            kind, manifest = "batch", submissions.batch(f"sent-{dice.randrange(99)}", 1, "b", "b", time_limit="1h")
        for holder, key in list(_places(manifest)):
            if key == "containers":
                holder["nodeSelector"] = {"team": "b"}
        with suppress(Rejected):
            SimulatedApi.create(self.world.api, kinds.kind_named(kind), manifest)
        self._salt = dice.random()
        self.world.restart()

    def _as_shown(self, manifest):
        metadata = manifest["metadata"]
        is_theirs = metadata.get("namespace") in ("b", "other") or metadata["name"] in ("b0", "b1")
        dice = Random(f"{self._salt} {metadata['name']}")
        if self._salt is None or not is_theirs or dice.random() < 0.5:
            return manifest
        # A write to a workload puts it right. Otherwise the reconciler would write it again without end.
        first = self._first_versions.setdefault((self._salt, metadata["uid"]), metadata["resourceVersion"])
        if first != metadata["resourceVersion"] and (manifest["kind"] != POD.kind or "ownerReferences" not in metadata):
            return manifest
        parts = {key: manifest[key] for key in ("spec", "status") if key in manifest}
        # No schema need hold what a custom resource says.
        is_custom = "." in manifest["apiVersion"]
        odd = changed_data(parts, dice) if is_custom and dice.random() < 0.5 else _with_odd_values(parts, dice)
        shown = manifest | (odd if isinstance(odd, dict) else {})
        is_first = self._first_salts.setdefault(metadata["uid"], self._salt) == self._salt
        if dice.random() < 0.3 and is_first and metadata.get("annotations"):
            shown["metadata"] = metadata | {"annotations": _with_odd_values(metadata["annotations"], dice)}
        return shown

    def check(self):
        """Its own jobs may be told anything, so nothing holds of them."""


class Exceptions(_Mischief):
    """Makes one function after another raise for team b's jobs."""

    def act(self):
        self.patch.undo()
        place, name = self.dice.choice(list(POINTS)), self.dice.choice(["victim", "victim-next"])
        print(f"{place} raises for {name}")
        inject(self.patch, place, name)
        self.world.restart()

    def check(self):
        super().check()
        records = filter(None, (self.world.record(name, "b") for name in ("victim", "victim-next")))
        assert all(each.outcome in (None, Phase.SUCCEEDED) for record in records for each in record.attempts)
        running = self.world.api.list(Query(POD, "b", fields="status.phase=Running")).items
        assert len(running) <= 1, "its two jobs together are over its max"


KINDS = (Files, Files, Objects, Files, Exceptions)
