"""What `init --from-cluster` makes of Kueue's objects: what it writes, what that admits, and what it lists."""

import random
from types import SimpleNamespace

import pytest
import yaml

from reconciler.commands.init import importers
from reconciler.model.phases import Phase
from tests.support.site import GPU, call
from tests.support.world import World, node

AMD = "amd.com/gpu"


def group(**flavors):
    """A resource group. A flavor's quota is a number of GPUs or a map by resource, and an amount may be a whole row."""
    quotas = {name: each if isinstance(each, dict) else {GPU: each} for name, each in flavors.items()}

    def row(resource, amount):
        return {"name": resource, **(amount if isinstance(amount, dict) else {"nominalQuota": amount})}

    rows = [{"name": name, "resources": [row(*item) for item in each.items()]} for name, each in quotas.items()]
    return {"coveredResources": list(next(iter(quotas.values()))), "flavors": rows}


def gpus(nominal, borrows=None, lends=None):
    limits = {"nominalQuota": nominal, "borrowingLimit": borrows, "lendingLimit": lends}
    return {GPU: {key: value for key, value in limits.items() if value is not None}}


class Kueue:
    """A cluster's Kueue objects, in memory. It has the flavors h100, a100, spot and steady, and a bare one, plain."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.objects = folder, {}
        for name in ("h100", "a100", "spot", "steady"):
            self.add("ResourceFlavor", name, nodeLabels={"type": name})
        self.add("ResourceFlavor", "plain")
        monkeypatch.setattr(importers, "connect", lambda *_: SimpleNamespace(list=self._list, close=lambda: None))

    def add(self, kind, name, namespace=None, **spec):
        self.objects.setdefault(kind, {})[name] = {"metadata": {"name": name, "namespace": namespace}, "spec": spec}
        return self

    def queue(self, name, *groups, **spec):
        self.add("ClusterQueue", name, **{"resourceGroups": list(groups), "namespaceSelector": {}, **spec})
        return self.add("LocalQueue", name, "ml", clusterQueue=name)

    def run(self, warnings=0):
        """Import the objects, and require that the result is valid."""
        done = call("init", self.folder, "--from-cluster", "--format", "json")
        assert done.status == 0, done.err
        found = call("validate", self.folder, "--format", "json").json["diagnostics"]
        assert [each["severity"] for each in found] == ["warning"] * warnings, found
        self.left = done.json["notCarriedOver"]
        self.documents = {path: yaml.safe_load(path.read_text()) for path in self.folder.glob("platform/*/*")}
        self.queues, self.flavors = (
            {each["metadata"]["name"]: each["spec"] for each in self.documents.values() if each["kind"] == kind}
            for kind in ("Queue", "Flavor")
        )
        return self

    def world(self):
        """The imported specs on a cluster whose nodes are no limit."""
        nodes = [node(name, 1000) for name in ("h100", "a100", "spot", "steady")]
        for each in nodes:
            each["metadata"]["labels"] = {"type": each["metadata"]["name"]}
        world = World(nodes)
        for path, document in self.documents.items():
            world.write(f"{path.parent.name}/{path.stem}", document)
        return world

    def _list(self, query):
        is_served = query.kind.api_version == "kueue.x-k8s.io/v1beta2"
        return SimpleNamespace(items=list(self.objects.get(query.kind.kind, {}).values()) if is_served else [])


@pytest.fixture
def kueue(tmp_path, monkeypatch):
    return Kueue(tmp_path, monkeypatch)


def admitted(world, queue, count, resources, **spec):
    """The flavor of each job that starts, of this many that are added."""
    before = set(world.files)
    world.waiting(queue, count=count, task={"resources": resources}, **spec).settle()
    records = (world.record(file.removesuffix(".yaml")) for file in sorted(world.files.keys() - before))
    return [each.attempts[-1].flavor for each in records if each and each.phase is Phase.RUNNING]


def test_flavors_are_tried_in_kueues_order_each_up_to_its_quota(kueue):
    world = kueue.queue("a", group(h100=2, a100=3)).run().world()
    assert admitted(world, "a", 6, {GPU: 1}) == ["h100"] * 2 + ["a100"] * 3


def test_a_queue_borrows_only_the_flavors_that_it_lists_and_gives_them_back(kueue):
    kueue.queue("a", group(h100=gpus(1, borrows=2)), cohortName="lab")
    world = kueue.queue("b", group(h100=4, a100=8), cohortName="lab").run().world()
    assert admitted(world, "a", 5, {GPU: 1}) == ["h100"] * 3
    assert admitted(world, "b", 1, {GPU: 4}, flavors=["h100"]) == ["h100"]


def test_a_lone_flavor_that_says_nothing_of_nodes_needs_no_flavor(kueue):
    kueue.queue("a", group(plain={GPU: 4, "cpu": 8})).run()
    assert (kueue.flavors, kueue.queues["a"]["max"]) == ({}, {GPU: "4", "cpu": "8"})


def test_a_flavor_with_no_labels_beside_others_is_kept_and_listed(kueue):
    kueue.queue("a", group(h100=1, plain=2)).run(warnings=1)
    assert kueue.flavors["plain"] == {"nodeSelector": {}}
    assert any(line.startswith("ResourceFlavor plain: it has no nodeLabels") for line in kueue.left)


def test_the_quota_of_another_resource_group_binds_jobs_of_every_flavor_and_of_none(kueue):
    world = kueue.queue("a", group(plain={"cpu": 5}), group(h100=2, a100=8)).run().world()
    assert sorted(kueue.flavors) == ["a100", "h100"]
    assert admitted(world, "a", 3, {GPU: 1, "cpu": 1}) == ["h100", "h100", "a100"]
    assert admitted(world, "a", 3, {"cpu": 1}) == ["", ""]


def test_flavors_that_hold_only_cpu_take_no_gpu_job_and_bind_those_that_name_them(kueue):
    world = kueue.queue("a", group(spot={"cpu": 2}, steady={"cpu": 4}), group(h100=1)).run().world()
    assert admitted(world, "a", 2, {GPU: 1}) == ["h100"]
    assert admitted(world, "a", 3, {"cpu": 1}, flavors=["spot"]) == ["spot", "spot"]
    assert admitted(world, "a", 5, {"cpu": 1}) == [""] * 4


def test_cpu_quota_in_a_gpu_flavor_guarantees_no_gpus(kueue):
    kueue.queue("lends", group(h100={GPU: 2, "cpu": 8}), cohortName="lab")
    world = kueue.queue("borrows", group(h100={GPU: 0, "cpu": 8}), cohortName="lab").run().world()
    assert admitted(world, "borrows", 1, {GPU: 2, "cpu": 1}) == ["h100"]
    assert admitted(world, "lends", 1, {GPU: 2, "cpu": 1}) == ["h100"]


def test_an_accelerator_with_no_quota_is_refused_as_in_kueue(kueue):
    kueue.queue("cpus", group(plain={"cpu": 8}), cohortName="lab")
    kueue.queue("mixed", group(h100=8), group(a100={AMD: 8}), cohortName="lab").run()
    assert kueue.queues["cpus"]["max"] == {GPU: "0", AMD: "0"}
    assert [each["max"] for each in kueue.queues["mixed"]["flavors"]] == [{AMD: "0"}, {GPU: "0"}]
    assert admitted(kueue.world(), "cpus", 1, {GPU: 1}) == []


def test_the_only_flavor_of_a_queue_with_no_gpus_binds_all_its_pods(kueue):
    kueue.add("ResourceFlavor", "spot", nodeLabels={"type": "spot"}, tolerations=[{"key": "spot", "value": "yes"}])
    spec = kueue.queue("a", group(spot={"cpu": 8})).run().queues["a"]
    assert spec["nodeSelector"] == {"type": "spot"}
    assert spec["podDefaults"] == {"spec": {"tolerations": [{"key": "spot", "value": "yes"}]}}


def most_held(tree, name):
    """How many GPUs a ClusterQueue can get alone, by adding one at a time until a limit of Kueue's is passed."""

    def below(parent):
        return [child for child, each in tree.items() if each["parent"] == parent]

    def balance(at, used):
        """What is unused at a node, or else what it borrows as a negative number. None if a limit is passed."""
        left = tree[at]["nominal"] - (used if at == name else 0)
        for child in below(at):
            own, lends = balance(child, used), tree[child]["lends"]
            if own is None:
                return None
            left += own if lends is None else min(own, lends)
        borrows = tree[at]["borrows"] if tree[at]["parent"] else 0
        return None if borrows is not None and left < -borrows else left

    return next(used for used in range(1000) if balance("root", used + 1) is None)


@pytest.mark.parametrize("seed", range(6))
def test_each_queue_of_a_tree_of_cohorts_can_hold_just_what_kueue_would_let_it(kueue, seed):
    rng = random.Random(seed)
    parents = {"root": None, "left": "root", "right": "root", "a": "left", "b": "left", "c": "right", "d": "root"}
    tree = {}
    for name, parent in parents.items():
        nominal = rng.randint(0, 6)
        borrows, lends = (rng.choice([None, rng.randint(0, most)]) if parent else None for most in (6, nominal))
        tree[name] = {"parent": parent, "nominal": nominal, "borrows": borrows, "lends": lends}
        quota = group(h100=gpus(nominal, borrows, lends))
        if len(name) > 1:
            kueue.add("Cohort", name, parentName=parent, resourceGroups=[quota])
        else:
            kueue.queue(name, quota, cohortName=parent)
    kueue.run()
    for name in "abcd":
        most = most_held(tree, name)
        assert admitted(kueue.world(), name, 1, {GPU: most + 1}) == []
        assert not most or admitted(kueue.world(), name, 1, {GPU: most}) == ["h100"]


def test_every_rule_that_is_not_kept_is_listed_with_its_object(kueue):
    taints = [{"key": key, "value": "yes", "effect": "NoSchedule"} for key in ("kept-out", "let-in")]
    tolerations = [{"key": "let-in", "operator": "Exists", "effect": "NoSchedule", "tolerationSeconds": 5}]
    tolerations.append({"key": "age", "operator": "Gt", "value": "3"})
    kueue.add("ResourceFlavor", "h100", nodeLabels={"type": "h100"}, nodeTaints=taints, tolerations=tolerations)
    rules = {
        "flavorFungibility": {"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "MayStopSearch"},
        "admissionChecksStrategy": {"admissionChecks": [{"name": "provisioning"}]},
        "admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"},
        "namespaceSelector": {"matchLabels": {"team": "a"}},
        "preemption": {"withinClusterQueue": "LowerOrNewerEqualPriority", "borrowWithinCohort": {"policy": "Lower"}},
        "fairSharing": {"weight": "0"},
        "stopPolicy": "HoldAndDrain",
        "ofALaterRelease": True,
    }
    kueue.queue("a", group(h100=gpus(4, lends=1) | {"pods": 5}, a100={GPU: 1, "pods": 5}), cohortName="lab", **rules)
    left = "\n".join(line for line in kueue.run().left if line.startswith(("ClusterQueue a:", "ResourceFlavor h100:")))
    expected = (
        *("whenCanBorrow", "whenCanPreempt", "provisioning", "admissionScope", "namespaceSelector", "lendingLimit"),
        *("withinClusterQueue", "reclaimWithinCohort", "borrowWithinCohort", "weight 0", "HoldAndDrain", "5 pods"),
        *("ofALaterRelease", "kept-out=yes:NoSchedule", "tolerationSeconds", "toleration of age"),
    )
    assert [words for words in expected if words not in left] == []
    assert "let-in" not in left


@pytest.mark.parametrize("borrowing", ["Borrow", "MayStopSearch"])
def test_defaults_that_hold_here_too_are_not_listed(kueue, borrowing):
    fungibility = {"whenCanBorrow": borrowing, "whenCanPreempt": "TryNextFlavor"}
    preemption = {"reclaimWithinCohort": "Any", "borrowWithinCohort": {"policy": "Never"}}
    rules = {"flavorFungibility": fungibility, "preemption": preemption, "stopPolicy": "None", "cohortName": "lab"}
    kueue.queue("a", group(h100=1, a100=1), **rules).run()
    assert [line for line in kueue.left if not line.startswith("Kueue:")] == []


def test_what_kueue_admits_nothing_to_is_held(kueue):
    kueue.add("ResourceFlavor", "a100", nodeLabels={"type": "a100"}, topologyName="gone")
    kueue.add("Cohort", "x", parentName="y").add("Cohort", "y", parentName="x").add("Cohort", "unused")
    kueue.queue("no-flavor", group(gone=1)).queue("no-topology", group(a100=1))
    kueue.queue("circle", group(h100=1), cohortName="x").queue("stopped", group(h100=1)).queue("open", group(h100=1))
    kueue.add("LocalQueue", "stopped", "ml", clusterQueue="stopped", stopPolicy="Hold")
    world = kueue.run().world()
    names = ("no-flavor", "no-topology", "circle", "stopped", "open")
    assert [name for name in names if admitted(world, name, 1, {GPU: 1})] == ["open"]
    assert "unused" not in kueue.queues


def test_names_that_are_taken_or_not_valid_here_are_changed_everywhere(kueue):
    for name in ("h100.80gb", "h100-80gb"):
        kueue.add("ResourceFlavor", name, nodeLabels={"type": name})
    kueue.queue("lab", group(**{"h100.80gb": 1, "h100-80gb": 2}), cohortName="lab")
    kueue.add("LocalQueue", "system", "kube-system", clusterQueue="lab").run()
    selectors = [kueue.flavors[each["name"]]["nodeSelector"]["type"] for each in kueue.queues["lab"]["flavors"]]
    assert (selectors, kueue.queues["lab"]["parent"]) == (["h100.80gb", "h100-80gb"], "lab-2")
