"""A SparkApplication: Spark's own sizing, and the two ways to describe a pod."""

import pytest

from reconciler.model.objects import JOB_LABEL, Kind
from reconciler.model.phases import Phase
from reconciler.workloads.kinds.spark.application import SparkApplication
from tests.support.crds import upstream_manifests
from tests.support.manifests import TOLERATION, accepted, costs, launched, named, read_all, refusal, total

UPSTREAM = upstream_manifests()
ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
SIDECAR = {"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "250m"}}}
TEMPLATE = {"spec": {"containers": [SIDECAR, {"name": "spark-kubernetes-executor"}]}}
CLAIM = "spark.kubernetes.driver.volumes.persistentVolumeClaim.d.options.claimName"
HOST_PATH = "spark.kubernetes.executor.volumes.hostPath.d.mount.path"


def spark(executor=None, conf=None, **spec):
    fixed = {"type": "Scala", "image": "spark", "sparkVersion": "4.0.0", "mainApplicationFile": "local:///a.jar"}
    spec = fixed | {"driver": {}, "executor": executor or {}, "sparkConf": conf or {}} | spec
    return named({"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "spec": spec})


@pytest.mark.parametrize(
    ("manifest", "memory"),
    [
        (spark({"memory": "512m"}), "896Mi"),
        (spark(), "1408Mi"),
        (spark({"memory": "8G"}), "9011Mi"),
        (spark({"memory": "1g"}, type="Python"), "1433Mi"),
        (spark({"memory": "4gb"}, type="Python"), "5734Mi"),
        (spark({"memoryOverhead": "100"}), "1124Mi"),
        (spark(memoryOverheadFactor="0.5"), "1536Mi"),
        (spark(conf={"spark.executor.memory": "8g"}), "9011Mi"),
        (spark({"memory": "512m"}, {"spark.executor.memory": "8g"}), "896Mi"),
        (spark(conf={"spark.executor.pyspark.memory": "100"}, type="Python"), "1533Mi"),
        (spark(conf={"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "1g"}), "2432Mi"),
    ],
)
def test_memory_is_the_heap_and_its_overhead_in_sparks_units(manifest, memory):
    assert costs(manifest)["executor"] == (1, {"cpu": "1", "memory": memory})


@pytest.mark.parametrize(
    ("manifest", "resource", "amount"),
    [
        (spark({"cores": 4, "coreRequest": "500m"}), "cpu", "500m"),
        (spark({"sidecars": [SIDECAR]}), "cpu", "1250m"),
        (spark({"template": TEMPLATE}), "cpu", "1250m"),
        (spark({"gpu": {"name": "nvidia.com/gpu", "quantity": 2}}), "nvidia.com/gpu", "2"),
        (
            spark(conf={"spark.executor.resource.gpu.amount": "2", "spark.executor.resource.gpu.vendor": "amd.com"}),
            "amd.com/gpu",
            "2",
        ),
    ],
)
def test_every_way_to_ask_for_a_resource_is_charged(manifest, resource, amount):
    assert costs(manifest)["executor"][1][resource] == amount


@pytest.mark.parametrize(
    "manifest",
    [
        spark(conf={"spark.executor.instances": "7"}),
        spark({"instances": 2}, dynamicAllocation={"enabled": True, "maxExecutors": 7}),
        spark(conf={"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": "7"}),
    ],
)
def test_executors_are_charged_at_their_most(manifest):
    assert costs(manifest)["executor"][0] == 7


@pytest.mark.parametrize(
    ("manifest", "cause", "line"),
    [
        (spark({"memory": "512Mi"}), "like 512m", "memory"),
        (spark(dynamicAllocation={"enabled": True}), "Set maxExecutors", "dynamicAllocation"),
        (spark(restartPolicy={"type": "Always"}), "Never", "Always"),
        (spark({"template": {"spec": {"nodeName": "n"}}}), "bypass the scheduler", "nodeName"),
        (spark({"template": TEMPLATE, "tolerations": []}), "Move it into the template", "tolerations"),
        (spark(conf={"spark.kubernetes.driver.podTemplateFile": "/t"}), "cannot be checked", "podTemplateFile"),
        (spark(conf={"spark.kubernetes.namespace": "other"}), "namespace", "spark.kubernetes.namespace"),
        (spark(conf={CLAIM: "data"}), "Use spec.volumes", CLAIM),
        (spark(conf={HOST_PATH: "/d"}), "hostPath", HOST_PATH),
        (spark(volumes=[{"name": "d", "hostPath": {"path": "/d"}}]), "hostPath", "hostPath"),
        (spark({"hostNetwork": True}), "hostNamespaces", "hostNetwork"),
        (spark({"sidecars": [SIDECAR | {"securityContext": {"privileged": True}}]}), "privileged", "privileged"),
        (spark(batchSchedulerOptions={"priorityClassName": "top"}), "priorityClassName", "priorityClassName"),
    ],
)
def test_a_fault_is_reported_at_its_line(manifest, cause, line):
    error, text = refusal(manifest)
    assert cause in error
    assert line in text


def test_spark_conf_cannot_leave_the_queues_nodes():
    manifest = spark(conf={"spark.kubernetes.executor.node.selector.pool": "b"})
    assert "confined" in refusal(manifest, nodeSelector={"pool": "a"})[0]


def test_a_default_that_only_a_template_can_hold_is_never_dropped():
    assert "driver.template" in refusal(spark(), podDefaults={"spec": {"runtimeClassName": "kata"}})[0]


def test_no_shape_raises():
    driver = {"memory": "1g", "sidecars": [SIDECAR], "nodeSelector": {"a": "b"}, "env": [{"name": "A"}]}
    assert read_all(SparkApplication(), spark({"template": TEMPLATE}, {"spark.executor.cores": "2"}, driver=driver))


@pytest.mark.parametrize("state", ["SUBMISSION_FAILED", "UNKNOWN", "PENDING_RERUN"])
def test_a_state_that_the_operator_may_leave_is_not_final(state):
    assert SparkApplication().progress({"status": {"applicationState": {"state": state}}}).phase is Phase.STARTING


@pytest.mark.parametrize("name", ["ours", *sorted(UPSTREAM.keys() & {"spark-pi", "spark-pi-python"})])
def test_every_pod_is_labelled_confined_and_pinned(kube, name):
    manifest = named(UPSTREAM.get(name) or spark({"template": TEMPLATE}, suspend=True))
    if (account := manifest["spec"]["driver"].get("serviceAccount")) and not kube.get(ACCOUNT, "default", account):
        kube.create(ACCOUNT, {"metadata": {"name": account}})
    spec = accepted(kube, launched(manifest))["spec"]
    for role in (spec["driver"], spec["executor"]):
        pod = role["template"]["spec"] if "template" in role else role
        assert role["labels"][JOB_LABEL] == "train"
        assert (pod.get("nodeSelector") or spec["nodeSelector"], pod["tolerations"]) == ({"pool": "a"}, [TOLERATION])
        assert "node-1" in str(pod["affinity"])
    assert (spec["imagePullSecrets"], spec.get("suspend")) == (["pull"], None)
    assert total(manifest)["memory"] == ("2816Mi" if name == "ours" else "1792Mi")
