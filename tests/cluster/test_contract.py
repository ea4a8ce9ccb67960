"""One suite for the real and the simulated cluster, so that they cannot drift apart. The real one is right."""

from contextlib import contextmanager
from dataclasses import replace

import pytest

from reconciler.cluster.api import Query, Rejected
from reconciler.cluster.kubernetes import connect
from reconciler.cluster.observe.resource_quotas import quota_view
from reconciler.cluster.simulated import default_objects
from reconciler.cluster.simulated.admission import SIMULATE_TOLERATIONS
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model import objects as o
from reconciler.model.objects import BATCH_JOB, CONFIG_MAP, FINALIZER, NAMESPACE, POD, Ref, dig, ref_of
from reconciler.model.phases import Phase
from reconciler.model.pods import amounts, pod_cost, toleration_for
from reconciler.model.quantities import parse_resources, total
from reconciler.model.resource_quotas import RESOURCE_QUOTA
from reconciler.workloads.kinds.batch import BatchJob
from reconciler.workloads.shapes import shape_of
from tests.cluster.handler import EventHandler
from tests.support import eventually
from tests.support.pod_rules import away_from, mounting, port, storage

HOME = "contract"
RELEASE = {"metadata": {"finalizers": None}}
SLOW = {"terminationGracePeriodSeconds": 60}


class Cluster:
    def create(self, kind, name, metadata=None, dry_run=False, **body):
        metadata = {"name": name} | ({"namespace": HOME} if kind.namespaced else {}) | (metadata or {})
        manifest = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **body}
        return self.api.create(kind, manifest, dry_run=dry_run)

    def make(self, kind, name, metadata=None, **body):
        return replace(ref_of(kind, self.create(kind, name, metadata, **body)), version="")

    def job(self, name="train", gpus=1, fails=False, pod=None, **spec):
        tolerant = {"tolerations": [{"operator": "Exists"}]}
        pod = pod_spec({"limits": {"nvidia.com/gpu": gpus}}) | tolerant | (pod or {})
        metadata = {"finalizers": [FINALIZER], "annotations": {o.SIMULATE_RESULT: "failed"} if fails else {}}
        template = {"metadata": {"labels": {o.JOB_LABEL: name}}, "spec": pod}
        return self.make(BATCH_JOB, name, metadata, spec={"backoffLimit": 0, "template": template, **spec})

    def running(self, **options):
        job = self.job(**options)
        self.until(lambda: self.phase(job) is Phase.RUNNING)
        return job

    def phase(self, job):
        return BatchJob().progress(self.api.get(job)).phase

    def pods(self, job):
        return self.api.list(Query(POD, HOME, f"{o.JOB_LABEL}={job.name}")).items

    def pod_phases(self, job):
        return sorted(pod["status"]["phase"] for pod in self.pods(job))

    def conditions(self, job):
        return [each["type"] for each in self.api.get(job)["status"].get("conditions", ())]

    def fail(self, pod):
        self.api.patch(replace(ref_of(POD, pod), version=""), {"status": {"phase": "Failed", "reason": "OutOfcpu"}})

    def unschedulable(self, job):
        conditions = [each for pod in self.pods(job) for each in pod["status"].get("conditions", ())]
        return sum(each.get("reason") == "Unschedulable" and each["status"] == "False" for each in conditions)


class Real(Cluster):
    def __init__(self, kube, nodes):
        self.kube = kube
        kube.add_namespace(HOME)
        for node in nodes:
            kube.create(o.NODE, node)
        self.api = connect(kube.kubeconfig, None)

    def until(self, check):
        return eventually(check)

    def finish(self, job):
        fails = dig(self.api.get(job), "metadata", "annotations", o.SIMULATE_RESULT)
        self.kube.kubelet.finish(HOME, job.name, exit_code=1 if fails else 0)

    def slow_to_stop(self):
        return self.kube.kubelet.linger()


class Simulated(Cluster):
    def __init__(self, nodes):
        self.now = 0
        self.api = SimulatedApi(nodes, lambda: self.now)
        self.make(NAMESPACE, HOME)

    def until(self, check):
        self.api.step()
        assert check()

    def finish(self, job):
        self.api.step()
        self.now += 600
        self.api.step()

    @contextmanager
    def slow_to_stop(self):
        yield
        self.now += SLOW["terminationGracePeriodSeconds"]


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.control_plane)])
def cluster(request):
    nodes = default_objects()[:2]
    cluster = Real(request.getfixturevalue("kube"), nodes) if request.param == "real" else Simulated(nodes)
    yield cluster
    cluster.api.close()


def pod_spec(*resources):
    containers = [{"name": f"c{i}", "image": "train", "resources": each} for i, each in enumerate(resources)]
    return {"restartPolicy": "Never", "containers": containers}


def refusal(call, *args, **options):
    with pytest.raises(Rejected) as error:
        call(*args, **options)
    return error.value.status


def test_a_name_is_taken_once_and_a_dry_run_takes_none(cluster):
    cluster.create(CONFIG_MAP, "a", dry_run=True)
    assert cluster.api.get(Ref(CONFIG_MAP, HOME, "a")) is None
    created = cluster.create(CONFIG_MAP, "a")
    assert cluster.api.get(Ref(CONFIG_MAP, HOME, "a", "any-uid")) == created
    assert refusal(cluster.create, CONFIG_MAP, "a") == 409
    assert refusal(cluster.create, CONFIG_MAP, "a", {"namespace": "missing"}) == 404
    assert refusal(cluster.job, pod={"restartPolicy": "Always"}) == 422
    assert cluster.api.get(Ref(NAMESPACE, "", "kube-system"))["metadata"]["uid"]


def test_a_write_never_reaches_a_later_object_of_the_same_name(cluster):
    first = cluster.make(CONFIG_MAP, "a")
    assert cluster.api.delete(first, "Background") is None
    assert cluster.api.delete(first, "Background") is None
    assert refusal(cluster.api.patch, first, {"data": {"a": "1"}}) == 404
    cluster.make(CONFIG_MAP, "a")
    assert refusal(cluster.api.patch, first, {"data": {"a": "1"}}) == 409
    assert refusal(cluster.api.delete, first, "Background") == 409


def test_a_patch_merges_and_moves_the_version_only_if_it_changes_something(cluster):
    old = ref_of(CONFIG_MAP, cluster.create(CONFIG_MAP, "a", data={"a": "1", "b": "2"}))
    assert ref_of(CONFIG_MAP, cluster.api.patch(old, {"data": {"a": "1"}})) == old
    new = cluster.api.patch(old, {"data": {"a": None, "c": "3"}})
    assert new["data"] == {"b": "2", "c": "3"}
    assert int(new["metadata"]["resourceVersion"]) > int(old.version)
    assert refusal(cluster.api.patch, old, {"data": {"d": "4"}}) == 409


def test_a_list_keeps_to_its_label_and_field_selectors(cluster):
    for name, labels in {"a": {"x": "1"}, "b": {"x": "2"}, "c": {}}.items():
        cluster.make(CONFIG_MAP, name, {"labels": labels})

    def names(**selectors):
        return [each["metadata"]["name"] for each in cluster.api.list(Query(CONFIG_MAP, HOME, **selectors)).items]

    assert names(labels="x=1") == ["a"]
    assert names(labels="x!=1") == ["b", "c"]
    assert names(labels="x") == ["a", "b"]
    assert names(labels="x,x!=1") == ["b"]
    assert names(fields="metadata.name!=b") == ["a", "c"]


def test_a_watch_misses_nothing_since_its_listing_and_drops_what_stops_matching(cluster):
    query, seen, ours = Query(CONFIG_MAP, HOME, "x"), EventHandler(), {"labels": {"x": "1"}}
    since = cluster.api.list(query).version
    early = cluster.make(CONFIG_MAP, "early", ours)
    watch = cluster.api.watch(query, since, seen)
    late = cluster.make(CONFIG_MAP, "late", ours)
    cluster.until(lambda: set(seen) == {"early", "late"})
    assert (seen["late"]["kind"], watch.trouble()) == ("ConfigMap", None)
    cluster.api.patch(early, {"metadata": {"labels": None}})
    cluster.api.delete(late, "Background")
    cluster.until(lambda: not seen)
    watch.close()


def test_a_finalizer_keeps_an_object_and_its_name(cluster):
    held = cluster.make(CONFIG_MAP, "a", {"finalizers": [FINALIZER]})
    assert cluster.api.delete(held, "Background")["metadata"]["deletionTimestamp"]
    assert refusal(cluster.create, CONFIG_MAP, "a") == 409
    assert refusal(cluster.api.patch, held, {"metadata": {"finalizers": [FINALIZER, "example.com/new"]}}) == 422
    cluster.api.patch(held, RELEASE)
    assert cluster.api.get(held) is None


def test_a_terminating_namespace_takes_nothing_new_and_deletes_its_content(cluster):
    namespace = cluster.make(NAMESPACE, "doomed")
    held = cluster.make(CONFIG_MAP, "a", {"namespace": "doomed", "finalizers": [FINALIZER]})
    assert cluster.api.delete(namespace, "Background")["status"]["phase"] == "Terminating"
    cluster.until(lambda: dig(cluster.api.get(held), "metadata", "deletionTimestamp"))
    assert refusal(cluster.create, CONFIG_MAP, "b", {"namespace": "doomed"}) == 403
    cluster.api.patch(held, RELEASE)
    cluster.until(lambda: cluster.api.get(namespace) is None)


@pytest.mark.parametrize(("fails", "phase"), [(False, Phase.SUCCEEDED), (True, Phase.FAILED)])
def test_a_job_ends_as_its_pods_do(cluster, fails, phase):
    job = cluster.running(fails=fails)
    cluster.finish(job)
    cluster.until(lambda: cluster.phase(job) is phase)
    (pod,) = cluster.pods(job)
    assert (pod["status"]["phase"], pod["metadata"]["ownerReferences"][0]["uid"]) == (phase, job.uid)
    assert pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == int(fails)


def test_a_pod_that_fits_no_node_waits_until_it_does(cluster):
    first = cluster.running(name="first", gpus=8)
    gang = cluster.job("gang", gpus=8, parallelism=2)
    cluster.until(lambda: cluster.pod_phases(gang) == ["Pending", "Running"] and cluster.unschedulable(gang))
    cluster.finish(first)
    cluster.until(lambda: cluster.pod_phases(gang) == ["Running", "Running"])


def test_pods_keep_to_taints_and_required_affinity(cluster):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gpu-1"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    # The API server gives the toleration to a pod that asks for a GPU.
    intolerant = cluster.job("intolerant", pod=pod_spec({"limits": {"cpu": 1}}) | {"tolerations": []})
    pinned = cluster.job("pinned", pod={"affinity": affinity}, parallelism=2)
    cluster.until(lambda: [pod["spec"].get("nodeName") for pod in cluster.pods(pinned)] == ["gpu-1", "gpu-1"])
    cluster.until(lambda: cluster.unschedulable(intolerant))


def test_a_deleted_pod_fails_a_job_with_no_retries_and_is_replaced_in_one_with_some(cluster):
    strict, patient = cluster.running(name="strict"), cluster.running(name="patient", backoffLimit=1)
    deleted = [ref_of(POD, cluster.pods(job)[0]) for job in (strict, patient)]
    for pod in deleted:
        cluster.api.delete(pod, "Background")
    cluster.until(lambda: cluster.phase(strict) is Phase.FAILED)
    cluster.until(lambda: any(ref_of(POD, pod).uid != deleted[1].uid for pod in cluster.pods(patient)))


def test_one_failed_pod_dooms_a_job_which_has_failed_once_the_others_have_stopped(cluster):
    job = cluster.job(parallelism=2, completions=2, pod=SLOW)
    cluster.until(lambda: cluster.pod_phases(job) == ["Running", "Running"])
    with cluster.slow_to_stop():
        cluster.fail(cluster.pods(job)[0])
        cluster.until(lambda: cluster.conditions(job) == ["FailureTarget"])
        deleted = [pod["status"]["phase"] for pod in cluster.pods(job) if "deletionTimestamp" in pod["metadata"]]
        assert deleted == ["Running"]
    cluster.until(lambda: cluster.conditions(job) == ["FailureTarget", "Failed"])
    cluster.until(lambda: cluster.pod_phases(job) == ["Failed"])


def test_a_terminating_pod_counts_as_failed_unless_the_job_waits_for_it_to_end(cluster):
    patient = cluster.running(name="patient", pod=SLOW, podReplacementPolicy="Failed")
    hasty = cluster.running(name="hasty", pod=SLOW)
    with cluster.slow_to_stop():
        for job in (patient, hasty):
            cluster.api.delete(ref_of(POD, cluster.pods(job)[0]), "Background")
        cluster.until(lambda: cluster.conditions(hasty) == ["FailureTarget"])
        assert (cluster.conditions(patient), cluster.pod_phases(patient)) == ([], ["Running"])
    cluster.until(lambda: cluster.conditions(patient) == ["FailureTarget", "Failed"])


def test_a_plain_delete_under_a_finalizer_stops_nothing_and_the_job_never_completes(cluster):
    job, witness = cluster.running(), cluster.running(name="witness")
    cluster.api.delete(job, "Background")
    cluster.finish(job)
    cluster.finish(witness)
    cluster.until(lambda: cluster.phase(witness) is Phase.SUCCEEDED)
    assert cluster.pod_phases(job) == ["Succeeded"]
    assert cluster.phase(job) is not Phase.SUCCEEDED
    cluster.api.patch(job, RELEASE)
    cluster.until(lambda: not cluster.pods(job))


def test_a_foreground_delete_stops_the_pods_even_after_a_plain_one(cluster):
    job = cluster.running()
    cluster.api.delete(job, "Background")
    assert "foregroundDeletion" in cluster.api.delete(job, "Foreground")["metadata"]["finalizers"]
    cluster.until(lambda: cluster.api.get(job)["metadata"]["finalizers"] == [FINALIZER])
    assert cluster.pods(job) == []


def test_a_ttl_takes_the_pods_and_a_finalizer_keeps_the_outcome(cluster):
    job = cluster.running(ttlSecondsAfterFinished=0)
    cluster.finish(job)
    cluster.until(lambda: not cluster.pods(job))
    assert cluster.phase(job) is Phase.SUCCEEDED
    assert cluster.api.get(job)["metadata"]["deletionTimestamp"]


def test_suspending_removes_the_pods_and_costs_no_retry(cluster):
    job = cluster.running()
    cluster.api.patch(job, {"spec": {"suspend": True}})
    cluster.until(lambda: not cluster.pods(job))
    cluster.api.patch(job, {"spec": {"suspend": False}})
    cluster.until(lambda: cluster.pod_phases(job) == ["Running"])


def test_a_job_whose_pods_are_refused_says_why_in_an_event(cluster):
    job = cluster.job(pod={"runtimeClassName": "missing"})
    query = Query(o.EVENT, HOME, fields=f"reason=FailedCreate,involvedObject.uid={job.uid}")
    cluster.until(lambda: any("RuntimeClass" in event["message"] for event in cluster.api.list(query).items))
    assert cluster.pods(job) == []


def test_a_template_costs_what_its_admitted_pod_does(cluster):
    limit = {"type": "Container", "default": {"memory": "1Gi"}, "defaultRequest": {"cpu": "100m"}}
    cluster.make(o.LIMIT_RANGE, "defaults", spec={"limits": [limit]})
    cluster.make(o.RUNTIME_CLASS, "sandbox", handler="sandbox", overhead={"podFixed": {"cpu": "250m"}})
    defaults, overhead = amounts(parse_resources({"cpu": "100m", "memory": "1Gi"})), (("cpu", 250),)
    one, sidecar = {"requests": {"cpu": "1"}}, {"name": "side", "image": "proxy", "restartPolicy": "Always"}
    specs = [
        pod_spec({}, {"limits": {"cpu": "2", "nvidia.com/gpu": "1"}}, {"requests": {"cpu": "0"}}),
        pod_spec({}) | {"initContainers": [sidecar, {"name": "init", "image": "fetch", "resources": one}]},
        pod_spec(one, {}) | {"resources": {"requests": {"cpu": "3"}}},
        pod_spec({}, {}) | {"resources": {"limits": {"cpu": "4"}}},
        pod_spec(one) | {"resources": {"limits": {"cpu": "4"}}},
        pod_spec(one) | {"resources": {"limits": {"memory": "8Gi"}}},
    ]
    for spec in specs:
        pod = cluster.create(POD, "probe", dry_run=True, spec=spec | {"runtimeClassName": "sandbox"})
        assert pod_cost(shape_of(pod["spec"])) == pod_cost(shape_of(spec), defaults, overhead), spec


def test_a_template_counts_in_resource_quotas_as_its_admitted_pod_does(cluster):
    cluster.make(o.LIMIT_RANGE, "defaults", spec={"limits": [{"type": "Container", "default": {"cpu": "2"}}]})
    cluster.make(o.RUNTIME_CLASS, "sandbox", handler="sandbox", overhead={"podFixed": {"cpu": "250m", "memory": "1Mi"}})
    hard = dict.fromkeys(("cpu", "limits.cpu", "limits.ephemeral-storage", "requests.nvidia.com/gpu", "pods"), "9T")
    scopes = ["Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "CrossNamespacePodAffinity"]
    selectors = [{"scopeName": name, "operator": "Exists"} for name in (*scopes, "PriorityClass")]
    selectors += [{"scopeName": "PriorityClass", "operator": "NotIn", "values": ["high"]}]
    specs = [{"hard": hard}, *({"hard": {"pods": "99"}, "scopeSelector": {"matchExpressions": [s]}} for s in selectors)]
    quotas = [cluster.make(RESOURCE_QUOTA, f"q{index}", spec=spec) for index, spec in enumerate(specs)]
    cluster.until(lambda: all(dig(cluster.api.get(each), "status", "used") for each in quotas))
    one, sidecar = {"requests": {"cpu": "1"}}, {"name": "side", "image": "proxy", "restartPolicy": "Always"}
    apart = {"topologyKey": "zone", "labelSelector": {}, "namespaceSelector": {}}
    pods = [
        pod_spec({}, {"limits": {"cpu": "3", "nvidia.com/gpu": "1", "ephemeral-storage": "1Gi"}}),
        pod_spec(one)
        | {"initContainers": [sidecar, {"name": "init", "image": "x", "resources": {"limits": {"cpu": 7}}}]},
        pod_spec(one) | {"runtimeClassName": "sandbox", "activeDeadlineSeconds": 600},
        pod_spec(one) | {"resources": {"limits": {"cpu": "4"}}},
        pod_spec(one) | {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}},
    ]
    defaults = (("cpu", 2000),)
    cluster.until(
        lambda: cluster.create(POD, "probe", dry_run=True, spec=pods[0])["spec"]["containers"][0]["resources"]
    )
    for index, spec in enumerate(pods):
        cluster.create(POD, f"p{index}", spec=spec)
    for view in (quota_view(cluster.api.get(each)) for each in quotas):
        quota, uses = replace(view.terms, default_limits=defaults), []
        for shape in map(shape_of, pods):
            overhead = amounts(parse_resources({"cpu": "250m", "memory": "1Mi"})) if shape.runtime_class else ()
            uses.append(quota.pod_use(shape, pod_cost(shape, defaults, overhead), overhead))
        assert {name: amount for name, amount in view.used.items() if amount} == total(uses), quota


def test_a_resource_quota_refuses_the_pods_that_do_not_fit_until_others_have_ended(cluster):
    quota = cluster.make(RESOURCE_QUOTA, "cap", spec={"hard": {"requests.nvidia.com/gpu": "1"}})
    cluster.until(lambda: dig(cluster.api.get(quota), "status", "used"))
    first, spec = cluster.running(), pod_spec({"limits": {"nvidia.com/gpu": 1}})
    with pytest.raises(Rejected, match=r"^exceeded quota: cap, requested: \S+=1, used: \S+=1, limited: \S+=1$"):
        cluster.create(POD, "second", spec=spec)
    cluster.finish(first)
    cluster.until(lambda: set(cluster.api.get(quota)["status"]["used"].values()) == {"0"})
    assert cluster.create(POD, "second", spec=spec)


def test_a_pod_gets_a_toleration_for_each_extended_resource_where_the_server_adds_them(cluster):
    if isinstance(cluster, Simulated):
        cluster.api.patch(
            Ref(NAMESPACE, "", "kube-system"), {"metadata": {"annotations": {SIMULATE_TOLERATIONS: "true"}}}
        )
    pod = cluster.create(POD, "probe", dry_run=True, spec=pod_spec({"limits": {"cpu": 1, "example.com/npu": 1}}))
    added = [each for each in shape_of(pod["spec"]).rules.tolerations if each.effect == "NoSchedule"]
    assert added == [toleration_for("example.com/npu")]


@pytest.mark.parametrize("rule", ["port", "anti-affinity", "volume"])
def test_a_host_port_an_anti_affinity_or_a_volume_keeps_a_pod_off_a_node(cluster, rule):
    nodes = [node["metadata"]["name"] for node in default_objects()[:2]]
    if rule == "volume":
        on_last = {"matchExpressions": [{"key": o.HOSTNAME_LABEL, "operator": "In", "values": nodes[1:]}]}
        volume, claim = storage("data", {"nodeAffinity": {"required": {"nodeSelectorTerms": [on_last]}}})
        cluster.create(o.PERSISTENT_VOLUME, "pv-data", spec=volume["spec"])
        cluster.create(o.CLAIM, "data", spec=claim["spec"])
    with_port = {"containers": [port()["containers"][0] | {"image": "train"}]}
    pod = {"port": with_port, "anti-affinity": away_from({"job-name": "train"}), "volume": mounting("data")}[rule]
    job = cluster.job(pod=pod, parallelism=3)
    expected = [nodes[1]] * 3 if rule == "volume" else ["", *nodes]
    cluster.until(lambda: sorted(pod["spec"].get("nodeName", "") for pod in cluster.pods(job)) == expected)
    cluster.until(lambda: cluster.unschedulable(job) == expected.count(""))
