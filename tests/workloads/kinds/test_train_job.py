"""A TrainJob on the simulated cluster: its cost, its runtime, its patches and its life."""

import json

import pytest
import yaml

from reconciler.cluster.api import Query, Rejected
from reconciler.cluster.logs.finding import find
from reconciler.model.objects import JOB_LABEL, OWNER_LABEL, POD, PREFIX, ROLE_LABEL, Ref
from reconciler.model.phases import Cause, Phase, Reason
from reconciler.model.quantities import format_resources
from reconciler.model.runtimes import CLUSTER_TRAINING_RUNTIME, RUNTIME_ANNOTATION, TRAIN_JOB
from reconciler.planning import runtimes
from reconciler.workloads.kinds.jobset import JobSet
from tests.support.flavors import flavor, mixed_world, typed_node
from tests.support.site import GPU, call, document, queue
from tests.support.stored_world import StoredWorld
from tests.support.train_jobs import (
    FIELDS,
    crd_of,
    fragile_runtime,
    gpus,
    install,
    mpi_runtime,
    patch,
    replicated,
    runtime,
    submitted,
    train_job,
    with_initializer,
)
from tests.support.world import World, node, write_state

NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}}
TORCH = Ref(CLUSTER_TRAINING_RUNTIME, "", "torch")
HOST_PATH = [{"name": "host", "hostPath": {"path": "/"}}]
OWN_RUNTIME = {"name": "torch", "kind": "TrainingRuntime"}
every_release = pytest.mark.parametrize("release", FIELDS)


def cluster_with(*objects, nodes=(8, 8), **settings):
    return World([*nodes, NAMESPACE, *objects]).queue("a", **settings)


def live(world, name="train"):
    return world.api.get(Ref(TRAIN_JOB, "ml", name))


def pods(world):
    listed = world.api.list(Query(POD)).items
    return [each for each in listed if each["status"]["phase"] in ("Pending", "Running")]


def charge(world):
    return format_resources(world.record("train").attempts[-1].requests)


def row(world):
    return world.plan().jobs["ml/train"]


def the_error(world):
    (message,) = world.messages("error")
    assert live(world.settle()) is None
    return message


def replace_runtime(world, new):
    world.api.delete(TORCH, "Background")
    if new:
        install(world.api, new)
    return world.settle()


def refuse_lists(world, monkeypatch, kind):
    listing = world.api.list

    def list_or_refuse(query):
        if query.kind == kind:
            raise Rejected(403, "forbidden")
        return listing(query)

    monkeypatch.setattr(world.api, "list", list_or_refuse)
    return world.restart()


PER_NODE = {"resourcesPerNode": gpus(2)}
WITH_CPU = runtime(replicated(resources={"limits": {GPU: 1, "cpu": "3"}}))


@pytest.mark.parametrize(
    ("objects", "job", "roles", "cost"),
    [
        ([runtime()], train_job(nodes=3), ["node"] * 3, {GPU: "3"}),
        ([runtime(policy={"numNodes": 4})], train_job(nodes=None), ["node"] * 4, {GPU: "4"}),
        ([WITH_CPU], train_job(trainer=PER_NODE), ["node"] * 2, {GPU: "4", "cpu": "6"}),
        ([WITH_CPU, crd_of("2.3")], train_job(trainer=PER_NODE), ["node"] * 2, {GPU: "4", "cpu": "6"}),
        ([WITH_CPU, crd_of("2.2")], train_job(trainer=PER_NODE), ["node"] * 2, {GPU: "4"}),
        ([with_initializer()], train_job(), ["dataset-initializer", "node", "node"], {GPU: "2", "cpu": "2"}),
        ([mpi_runtime(True)], train_job(nodes=3, trainer=PER_NODE), ["launcher", "node", "node"], {GPU: "6"}),
        ([mpi_runtime(True)], train_job(nodes=1, trainer=PER_NODE), ["launcher", "node"], {GPU: "4"}),
        ([mpi_runtime(False)], train_job(nodes=3, trainer=PER_NODE), ["launcher", *["node"] * 3], {GPU: "5"}),
        ([runtime(namespace="ml"), WITH_CPU], train_job(runtimeRef=OWN_RUNTIME), ["node"] * 2, {GPU: "2"}),
    ],
)
def test_a_job_costs_the_pods_that_the_operator_makes(objects, job, roles, cost):
    world = cluster_with(*objects).write("train", job).settle()
    assert (world.phase("train"), charge(world)) == (Phase.RUNNING, cost)
    assert sorted(each["metadata"]["labels"][ROLE_LABEL] for each in pods(world)) == roles


@every_release
@pytest.mark.parametrize(("result", "phase"), [("succeeded", Phase.SUCCEEDED), ("failed", Phase.FAILED)])
def test_a_job_holds_its_quota_until_it_ends(release, result, phase):
    world = cluster_with(runtime(), crd_of(release), max=2)
    world.write("train", train_job(settings={"simulate-result": result})).settle().waiting("a", "next").settle()
    assert (world.phase("train"), world.phase("next")) == (Phase.RUNNING, Phase.QUEUED)
    assert len(world.record("train").attempts[0].pods) == 2
    assert (world.advance(3600).phase("train"), world.phase("next")) == (phase, Phase.RUNNING)


def test_a_job_is_suspended_before_it_is_deleted_since_its_operator_would_make_its_pods_again():
    world = cluster_with(runtime()).write("train", train_job()).settle()
    world.write("train", train_job(settings={"state": "stopped"})).reconciler.reconcile()
    assert live(world)["metadata"]["deletionTimestamp"]
    assert live(world)["spec"]["suspend"] is True
    assert (world.advance(60).record("train").reason, pods(world)) == (Cause.STOPPED, [])


def test_an_evicted_job_goes_on_with_the_spec_that_it_started_with():
    world = cluster_with(runtime(), nodes=[2], preemptLowerPriority=True).write("train", train_job()).settle()
    edited = train_job(nodes=1)
    edited["metadata"]["labels"]["team"] = "new"
    world.write("train", edited).waiting("a", "urgent", gpus=2, runtime="10m", priority="high").advance(300)
    assert (world.phase("train"), world.record("train").attempts[0].reason) == (Phase.QUEUED, Cause.EVICTED)
    assert (world.advance(1800).phase("train"), charge(world)) == (Phase.RUNNING, {GPU: "2"})
    assert live(world)["metadata"]["labels"]["team"] == "new"


@pytest.mark.parametrize("release", ["2.0", "2.3"])
def test_a_lost_node_costs_a_job_no_retry(release):
    world = cluster_with(fragile_runtime(4), crd_of(release)).write("train", train_job()).settle()
    lost = pods(world)[0]["spec"]["nodeName"]
    world.nodes.delete(lost)
    attempts = world.advance(900).record("train").attempts
    assert (world.phase("train"), len(attempts)) == (Phase.RUNNING, 2)
    assert lost not in [each["spec"]["nodeName"] for each in pods(world)]


@pytest.mark.parametrize("hard", [{f"requests.{GPU}": "1"}, {"count/jobs.batch": "0"}])
def test_a_job_waits_whole_for_a_resource_quota(hard):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "ml"}}
    world = cluster_with(runtime(), quota | {"spec": {"hard": hard}}).write("train", train_job()).settle()
    assert (live(world), "ResourceQuota" in row(world).message) == (None, True)


def test_its_own_deadline_is_its_time_limit():
    world = cluster_with(runtime(), defaultTimeLimit="5m").write("train", train_job(activeDeadlineSeconds=900))
    assert world.advance(800).phase("train") is Phase.RUNNING
    assert world.advance(300).phase("train") is Phase.FAILED


@pytest.mark.parametrize("new", [None, fragile_runtime(8), runtime(replicated(volumes=HOST_PATH))])
def test_a_running_attempt_is_untouched_by_what_becomes_of_its_runtime(new):
    world = cluster_with(runtime()).write("train", train_job()).settle()
    before, uid = world.record("train"), live(world)["metadata"]["uid"]
    replace_runtime(world, new).restart().advance(60)
    assert (world.record("train"), live(world)["metadata"]["uid"], world.plan().diagnostics) == (before, uid, [])
    assert format_resources(row(world).requests) == {GPU: "2"}


def test_a_higher_run_does_not_end_an_attempt_while_its_runtime_is_gone():
    world = replace_runtime(cluster_with(runtime()).write("train", train_job()).settle(), None)
    world.write("train", train_job(settings={"run": 2})).advance(60)
    assert [each.outcome for each in world.record("train").attempts] == [None]
    install(world.api, runtime())
    assert [each.run for each in world.advance(60).record("train").attempts] == [1, 2]


def test_a_job_waits_until_its_runtime_is_there_and_blocks_nobody():
    world = cluster_with(max=2).write("train", train_job(trainer=PER_NODE)).advance(10).running("a", "other")
    assert (row(world).reason, live(world)) == (Reason.RUNTIME_UNKNOWN, None)
    assert 'ClusterTrainingRuntime "torch" is neither in the cluster nor in Git' in world.messages("warning")[0]
    install(world.api, runtime(name="torch2"))
    assert 'Did you mean "torch2"?' in row(world).message
    install(world.api, runtime())
    assert world.queue("a", max=8).settle().phase("train") is Phase.RUNNING


def test_a_runtime_in_git_stands_in_and_is_not_created():
    world = cluster_with().write("train", train_job()).write("torch", fragile_runtime(4))
    assert "apply torch.yaml" in row(world).message
    assert (charge(world.settle()), world.api.get(TORCH)) == ({GPU: "8"}, None)


def test_the_clusters_runtime_counts_and_a_plan_says_that_the_one_in_git_differs():
    world = cluster_with(fragile_runtime(4)).write("train", train_job()).write("torch", runtime())
    assert "gives it other pods than that at torch.yaml" in world.messages("warning")[0]
    assert f"needs 8 {GPU}" in the_error(world.queue("a", max=4))
    assert world.queue("a").write("torch", fragile_runtime(4)).messages("warning") == []


def test_a_runtime_in_git_does_not_stand_in_for_one_that_may_not_be_read(monkeypatch):
    world = cluster_with(fragile_runtime(8)).write("train", train_job()).write("torch", runtime())
    refuse_lists(world, monkeypatch, CLUSTER_TRAINING_RUNTIME).running("a", "other")
    assert (row(world).reason, live(world)) == (Reason.RUNTIME_UNKNOWN, None)
    assert "resources: [clustertrainingruntimes]" in world.messages("warning")[0]


def test_a_running_job_stays_charged_while_its_kind_may_not_be_listed(monkeypatch):
    world = cluster_with(runtime(), max=2).write("train", train_job()).settle()
    with monkeypatch.context() as patched:
        refuse_lists(world, patched, TRAIN_JOB).waiting("a", "next").advance(120)
        assert (world.phase("train"), world.phase("next")) == (Phase.RUNNING, Phase.QUEUED)
    assert [each.outcome for each in world.advance(3600).record("train").attempts] == [Phase.SUCCEEDED]


def test_a_teams_runtime_in_git_counts_for_no_other_team():
    world = cluster_with(permissions={"paths": ["a/**"]}).queue("b", permissions={"paths": ["b/**"]})
    world.write("a/train", train_job()).write("b/torch", runtime())
    assert row(world).reason is Reason.RUNTIME_UNKNOWN
    world.write("a/torch", fragile_runtime(2))
    assert format_resources(row(world).requests) == {GPU: "4"}
    world.write("torch", fragile_runtime(3))
    assert format_resources(row(world).requests) == {GPU: "6"}
    assert "could be that of other.yaml" in the_error(world.write("other", fragile_runtime(4)))


def test_each_queue_has_the_runtime_of_its_own_cluster():
    world = World().cluster("east", context="east").cluster("west", context="west")
    for name, size in (("east", 1), ("west", 4)):
        world.context(name, [8, fragile_runtime(size)])
        world.queue(name[0], cluster=name).write(f"train-{name}", train_job(name, queue=name[0]))
    costs = [format_resources(world.settle().record(name).attempts[0].requests) for name in ("east", "west")]
    assert costs == [{GPU: "2"}, {GPU: "8"}]


BROKEN = [None, [], {"template": 3}, {"template": {"spec": {"replicatedJobs": [7, {"name": [], "template": {}}]}}}]


@pytest.mark.parametrize("spec", BROKEN)
def test_a_broken_runtime_in_git_holds_up_only_the_jobs_that_name_it(spec):
    world = cluster_with().write("torch", runtime() | {"spec": spec}).running("a", "other")
    assert world.plan().diagnostics == []
    assert "at torch.yaml:" in world.write("train", train_job(trainer={"image": "train:2"})).messages("error")[0]


@pytest.mark.parametrize(
    ("objects", "job", "words"),
    [
        ([runtime(replicated(volumes=HOST_PATH))], train_job(), "does not allow hostPath"),
        ([runtime(replicated(priorityClassName="top"))], train_job(), "does not allow priorityClassName"),
        *(([], train_job(**patch(each, volumes=HOST_PATH)), "does not allow hostPath") for each in FIELDS),
        ([runtime()], train_job(**patch("2.3", "nodes", nodeSelector={"a": "b"})), 'Did you mean "node"?'),
        ([runtime()], train_job(**patch("2.3", containers=[{"name": "extra"}])), 'has no "extra" in containers'),
        ([runtime()], train_job(initializer={"model": {}}), 'no job "model-initializer"'),
        ([runtime(), crd_of("2.3")], train_job(**patch("2.1", nodeSelector={"a": "b"})), "takes runtimePatches"),
        ([runtime()], train_job("t" * 50), "at most 48 characters"),
        ([runtime(replicated(nodeName="n0"))], train_job(), "bypass the scheduler"),
        ([runtime(replicated(container={"image": "x" * 60_000}))], train_job(), "more than 48 KiB"),
        ([], train_job(**patch("2.3", containers=[{"name": "node", "resources": gpus(1)}])), "resourcesPerNode"),
        ([], train_job(**patch("2.3", containers=[{"name": "node", "env": [{"name": "A"}]}])), "trainer.env"),
        ([], train_job(**patch("2.0", affinity={})), "podSpecOverrides cannot set"),
        ([], train_job(**patch("2.0"), **patch("2.1")), "takes both"),
        ([], train_job(nodes=0), "at least 1"),
        ([], train_job(trainer={"resourcePerNode": gpus(1)}), 'Did you mean "resourcesPerNode"?'),
        ([], train_job(runtimeRef={"name": "torch", "kind": "Runtime"}), "ClusterTrainingRuntime"),
        ([], train_job(managedBy="kueue.x-k8s.io/multikueue"), "managedBy"),
    ],
)
def test_what_could_never_run_is_an_error(objects, job, words):
    assert words in the_error(cluster_with(*objects).write("train", job))


def test_a_claim_in_the_runtime_follows_the_rules_of_its_volume():
    mounting = runtime(replicated(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))
    world = cluster_with(mounting).queue("b").write("train", train_job())
    world.write("data", document("Volume", "data", claimName="data", queues=["b"]))
    assert 'is not for queue "a"' in the_error(world)
    world.write("data", document("Volume", "data", claimName="data", readOnly=True)).settle()
    assert pods(world)[0]["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"] is True


@every_release
def test_the_queue_and_the_flavor_reach_the_pods_in_the_form_that_the_crd_takes(release):
    own = {"key": "own", "operator": "Exists"}
    nodes = [typed_node("h", "h100", pool="x"), typed_node("a", "a100", pool="x"), typed_node("b", "a100")]
    world = mixed_world([*nodes, fragile_runtime(), crd_of(release)])
    world.write("a100", flavor("a100", tolerations=[{"key": GPU, "operator": "Exists"}]))
    world.queue("a", nodeSelector={"pool": "x"}, flavors=["a100"])
    world.write("train", train_job(**patch(release, tolerations=[own]))).settle()
    assert live(world)["spec"].keys() == {"runtimeRef", "trainer", FIELDS[release]}
    pod = pods(world)[0]
    assert (pod["spec"]["nodeName"], pod["spec"]["nodeSelector"]) == ("a", {"pool": "x", "gpu": "a100"})
    assert [each["key"] for each in pod["spec"]["tolerations"]] == ["own", GPU]
    assert ("affinity" in pod["spec"], OWNER_LABEL in pod["metadata"]["labels"]) == (release != "2.0",) * 2
    assert {"name": "RECONCILER_ATTEMPT", "value": "1"} in live(world)["spec"]["trainer"]["env"]


def test_pod_defaults_lie_under_the_runtime_and_the_job():
    env = [{"name": name, "value": "default"} for name in ("A", "B", "C")]
    main = {"name": "main", "env": env, "resources": {"requests": {"cpu": "2"}}}
    main["volumeMounts"] = [{"name": "shm", "mountPath": "/dev/shm"}]
    defaults = {"spec": {"containers": [main], "volumes": [{"name": "shm", "emptyDir": {}}]}}
    own = runtime(replicated(resources=gpus(1), container={"env": [{"name": "A", "value": "runtime"}]}))
    world = cluster_with(own, podDefaults=defaults)
    world.write("train", train_job(trainer={"env": [{"name": "B", "value": "job"}]})).settle()
    stated = {each["name"]: each["value"] for each in live(world)["spec"]["trainer"]["env"]}
    assert {name: stated.get(name) for name in "ABC"} == {"A": None, "B": "job", "C": "default"}
    assert charge(world) == {GPU: "2", "cpu": "4"}
    assert pods(world)[0]["spec"]["containers"][0]["volumeMounts"] == main["volumeMounts"]


@pytest.mark.parametrize(
    ("release", "settings", "words"),
    [
        ("2.3", {"podDefaults": {"spec": {"priorityClassName": "low"}}}, "cannot set a pod's"),
        ("2.3", {"podDefaults": {"spec": {"containers": [{"name": "log", "image": "log:1"}]}}}, 'container "log"'),
        ("2.1", {"podDefaults": {"spec": {"securityContext": {"runAsUser": 5}}}}, "securityContext"),
        ("2.0", {"podDefaults": {"metadata": {"labels": {"team": "a"}}}}, "cannot set a pod's labels"),
        ("2.0", {"podDefaults": {"spec": {"affinity": {"podAffinity": {}}}}}, "affinity"),
        ("2.3", {"backend": "volcano"}, "schedulerName"),
    ],
)
def test_a_rule_of_the_queue_that_no_patch_can_keep_is_an_error(release, settings, words):
    assert words in the_error(cluster_with(runtime(), crd_of(release), **settings).write("train", train_job()))


def test_the_operators_own_pod_group_goes_into_the_queues_volcano_queue():
    grouped = runtime(replicated(resources=gpus(1), schedulerName="volcano"))
    grouped["spec"]["podGroupPolicy"] = {"volcano": {}}
    world = cluster_with(grouped, backend="volcano").write("train", train_job()).advance(60)
    metadata = live(world)["spec"]["runtimePatches"][0]["trainingRuntimeSpec"]["template"]["metadata"]
    assert metadata == {"annotations": {"scheduling.volcano.sh/queue-name": "a"}}


@pytest.mark.parametrize("release", ["2.0", "2.3"])
@pytest.mark.parametrize("stated_in", ["runtime", "job"])
def test_a_required_topology_is_kept_or_is_an_error(release, stated_in):
    racks = [typed_node(f"n{index}", "h100", rack=rack) for index, rack in enumerate(("r1", "r2", "r3", "r2"))]
    own, job = fragile_runtime(8), train_job(settings={"topology": "rack"} if stated_in == "job" else {})
    if stated_in == "runtime":
        pod = own["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
        pod["metadata"] = {"annotations": {"kueue.x-k8s.io/podset-required-topology": "rack"}}
    world = cluster_with(own, crd_of(release), nodes=racks).write("train", job)
    if release == "2.0":
        assert "required topology" in the_error(world)
    else:
        assert world.settle().nodes_of("train") == ["n1", "n3"]


def test_a_job_waits_while_anothers_job_set_has_its_name():
    world = cluster_with(runtime())
    spec = {"suspend": True, "replicatedJobs": [replicated()]}
    world.api.create(JobSet.kind, {"metadata": {"name": "train", "namespace": "ml"}, "spec": spec})
    assert (row(world.write("train", train_job()).settle()).reason, live(world)) == (Reason.NAME_CONFLICT, None)
    world.api.delete(Ref(JobSet.kind, "ml", "train"), "Background")
    assert world.settle().phase("train") is Phase.RUNNING


def test_a_runtime_that_many_jobs_copy_holds_up_only_their_queue(monkeypatch):
    monkeypatch.setattr(runtimes, "MAX_BYTES_IN_A_QUEUE", 500)
    world = cluster_with(runtime()).queue("b").write("train", train_job())
    world.write("b1", train_job("b1", queue="b")).write("b2", train_job("b2", queue="b")).settle()
    assert world.phase("train") is Phase.RUNNING
    assert ["once for each TrainJob" in each for each in world.messages("error")] == [True, True]


def test_a_runtime_with_a_jobs_label_gets_a_warning_that_it_is_not_created():
    own = runtime(namespace="ml")
    own["metadata"]["labels"] = {JOB_LABEL: "train"}
    world = cluster_with().write("torch", own).write("train", train_job(runtimeRef=OWN_RUNTIME))
    assert "never created" in world.messages("warning")[0]


def test_a_suspended_job_whose_cost_is_not_known_is_not_adopted():
    world, suspended = cluster_with(), submitted()
    del suspended["metadata"]["labels"]
    world.api.create(TRAIN_JOB, suspended)
    world.write("train", train_job(settings={"adopt": "true"})).settle()
    assert (row(world).reason, pods(world)) == (Reason.ADOPTION_REFUSED, [])


@every_release
def test_logs_find_its_pods(release):
    world = cluster_with(runtime(), crd_of(release)).write("train", train_job()).settle()
    (attempt,) = find(world.api, "ml", "train").jobs["ml/train"].values()
    assert len(attempt.containers) == 2


def test_a_submitted_job_is_charged_by_the_clusters_runtime_whatever_it_claims():
    world, job = cluster_with(max=8).write("torch", runtime()), submitted()
    job["metadata"]["annotations"][RUNTIME_ANNOTATION] = json.dumps({"runtime": runtime()["spec"]})
    world.api.create(TRAIN_JOB, job)
    assert "its cost is not known" in world.settle().messages("warning")[0]
    assert live(world)["spec"]["suspend"] is True
    install(world.api, fragile_runtime(4))
    assert (world.settle().phase("train"), charge(world), len(pods(world))) == (Phase.RUNNING, {GPU: "8"}, 2)
    assert charge(replace_runtime(world, None).restart().settle()) == {GPU: "8"}


def test_a_submitted_job_costs_what_its_job_set_does_and_that_is_no_job_of_its_own():
    world = cluster_with(runtime(), state="held")
    created = world.api.create(TRAIN_JOB, submitted())["metadata"]
    owner = {"apiVersion": TRAIN_JOB.api_version, "kind": "TrainJob", "name": "train", "uid": created["uid"]}
    metadata = {"name": "train", "namespace": "ml", "labels": created["labels"], "ownerReferences": [owner]}
    jobs = [replicated(resources=gpus(4), job={"parallelism": 2, "completions": 2})]
    world.api.create(JobSet.kind, {"metadata": metadata, "spec": {"suspend": True, "replicatedJobs": jobs}})
    assert world.settle().plan().diagnostics == []
    assert (charge(world.queue("a").settle()), list(world.plan().jobs)) == ({GPU: "8"}, ["ml/train"])


@every_release
def test_a_submitted_job_is_bound_to_its_flavor_and_resumed_after_an_eviction(release):
    world = mixed_world([typed_node("h", "h100"), typed_node("a", "a100"), NAMESPACE, runtime(), crd_of(release)])
    world.queue("a", flavors=["a100"], preemptLowerPriority=True).api.create(TRAIN_JOB, submitted())
    assert [each["spec"]["nodeSelector"] for each in pods(world.settle())] == [{"gpu": "a100"}] * 2
    world.waiting("a", "urgent", gpus=8, runtime="10m", priority="high").advance(300)
    assert (world.phase("train"), live(world)["spec"]["suspend"]) == (Phase.QUEUED, True)
    assert (world.advance(1800).phase("train"), len(live(world)["spec"][FIELDS[release]])) == (Phase.RUNNING, 1)


def test_a_running_job_is_adopted_with_the_cost_of_its_runtime():
    world, running = cluster_with(fragile_runtime(2)), submitted(suspend=False)
    del running["metadata"]["labels"]
    uid = world.api.create(TRAIN_JOB, running)["metadata"]["uid"]
    world.write("train", train_job(settings={"adopt": "true"})).settle()
    assert (world.phase("train"), charge(world), live(world)["metadata"]["uid"]) == (Phase.RUNNING, {GPU: "4"}, uid)
    assert replace_runtime(world, None).advance(7200).phase("train") is Phase.SUCCEEDED


def test_the_offline_plan_knows_the_runtime_and_the_status_branch_holds_none_of_its_secrets(tmp_path):
    container = {
        "image": "SECRET",
        "command": ["SECRET"],
        "args": ["SECRET"],
        "env": [{"name": "TOKEN", "value": "SECRET"}],
        "readinessProbe": {"exec": {"command": ["SECRET"]}},
        "lifecycle": {"preStop": {"httpGet": {"path": "SECRET", "port": 80}}},
    }
    own = runtime(replicated(resources=gpus(4), container=container))
    own["spec"]["template"]["metadata"] = {"annotations": {"note": "SECRET"}}
    world = StoredWorld(tmp_path, [8, own, runtime(name="secret", namespace="others")])
    world.queue("a").running("a", "other").write("train", train_job())
    offline = world.offline().decision
    assert format_resources(offline.plan.jobs["ml/train"].requests) == {GPU: "8"}
    assert offline.plan.jobs["ml/train"].reason == row(world).reason
    assert "secret" not in str(offline.context.given).lower()
    world.close()


def test_the_commands_work_with_no_cluster_and_name_the_line(tmp_path):
    def write(name, value):
        (tmp_path / "repo").mkdir(exist_ok=True)
        (tmp_path / "repo" / f"{name}.yaml").write_text(yaml.safe_dump(value, sort_keys=False))

    repo, state = tmp_path / "repo", write_state(tmp_path / "state.json", [node("n0", 8), fragile_runtime(4)])
    write("a", queue(gpus=8, min={GPU: 8}))
    write("train", train_job(settings={"preemptible": "false"}))
    validated = call("validate", repo)
    assert (validated.status, "warning:" in validated.out + validated.err) == (0, False)
    assert call("plan", repo, "--state", state, "--format", "json").jobs["train"]["action"] == "start"
    write("torch", runtime())
    assert PREFIX + "role: node" in call("render", repo).out
    write("torch", runtime(replicated(volumes=HOST_PATH)))
    line = (repo / "train.yaml").read_text().splitlines().index("    name: torch") + 1
    validated = call("validate", repo)
    assert f"train.yaml:{line}: error" in validated.out + validated.err
