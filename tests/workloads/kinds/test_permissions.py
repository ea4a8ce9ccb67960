"""What reaches beyond a job's own pods needs a grant from its queue, in every kind of workload."""

import copy
import json

import pytest

from reconciler.model.objects import JOB_LABEL
from reconciler.model.phases import Action, Phase
from reconciler.workloads.merging import merge
from tests.support import site
from tests.support.kinds import SPECS, manifest
from tests.support.trees import document
from tests.support.world import World, node

GRANTS = [
    "hostPath",
    "hostNamespaces",
    "hostPorts",
    "privileged",
    "capabilities",
    "inlineStorage",
    "externalServices",
    "priorityClassName",
]
WIDER = {"capabilities": ["privileged"], "hostPorts": ["hostNamespaces", "privileged"]}
NFS = {"server": "files.example", "path": "/datasets"}
EMPTY_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
CLONE = EMPTY_CLAIM | {"dataSource": {"kind": "PersistentVolumeClaim", "name": "datasets"}}
SYS_ADMIN = {"capabilities": {"add": ["SYS_ADMIN"]}}
HALF_A_GPU = {"annotations": {"gpu-fraction": "0.5"}}


def container(**fields):
    return {"spec": {"containers": [{"name": "main", **fields}]}}


def context(**fields):
    return container(securityContext=fields)


def volume(**source):
    return {"spec": {"volumes": [{"name": "data", **source}]}}


def ephemeral(claim):
    return volume(ephemeral={"volumeClaimTemplate": {"spec": claim}})


def job(pod, name="train", **spec):
    return site.job(name, task={"podTemplate": pod}, **spec)


def service(**spec):
    metadata = {"name": "board", "labels": {JOB_LABEL: "train"}}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 80}], **spec}}


def pod_templates(value):
    """Every map in a manifest that holds a pod spec."""
    if isinstance(value, dict) and "containers" in value.get("spec", ()):
        return [value]
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [template for child in children for template in pod_templates(child)]


def with_pod(kind, patch):
    """A manifest of the kind, in which the last role's pod has the patch."""
    whole = manifest(kind)
    if kind == "spark":
        whole["spec"]["executor"]["template"] = container()
    template, patch = pod_templates(whole)[-1], copy.deepcopy(patch)
    for each in patch.get("spec", {}).get("containers", ()):
        each["name"] = template["spec"]["containers"][0]["name"]
    template.update(merge(template, patch))
    return whole


def changed(kind, *path, **fields):
    """A manifest of the kind, with more fields at a path in its spec."""
    whole = manifest(kind)
    place = whole["spec"]
    for step in path:
        place = place[step]
    place.update(fields)
    return whole


def world_of(*documents, allow=(), **queue):
    roomy = node("n0", 8)
    roomy["status"]["allocatable"]["ephemeral-storage"] = "100Gi"
    world = World([roomy]).queue("a", permissions={"allow": list(allow)}, **queue)
    for index, each in enumerate(documents):
        world.write(f"file-{index}", each)
    return world


def assert_starts(world):
    assert world.messages("error") == []
    assert [row.action for row in world.plan().jobs.values()] == [Action.START]


def refusal(world):
    """The only error, and the text of the line that it names. Nothing may start."""
    plan = world.plan()
    (error,) = (each for each in plan.diagnostics if each.severity == "error")
    assert all(row.action is not Action.START for row in plan.jobs.values())
    return error.message, json.dumps(world.files[error.file], indent=1).splitlines()[error.line - 1]


def assert_needs(grant, cause, on_line, *documents):
    others = [each for each in GRANTS if each not in (grant, *WIDER.get(grant, ()))]
    message, line = refusal(world_of(*documents, allow=others))
    assert cause in message
    assert f"have {grant} added to the queue's permissions.allow" in message
    assert on_line in line
    assert_starts(world_of(*documents, allow=[grant]))


def side_container(field):
    return {"spec": {field: [{"name": "side", "image": "x", "securityContext": {"privileged": True}}]}}


APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/main"
RESTRICTED = [
    ("capabilities", "SYS_ADMIN", "add", context(**SYS_ADMIN)),
    ("capabilities", "ALL", "add", context(capabilities={"add": ["all"]})),
    ("capabilities", "SYS_ADMIN", "add", context(capabilities={"add": ["IPC_LOCK", "cap_sys_admin"]})),
    ("capabilities", "NET_RAW", "add", context(capabilities={"add": ["NET_RAW"], "drop": ["ALL"]})),
    ("capabilities", "a capability other than", "add", context(capabilities={"add": ["NOT_YET_INVENTED"]})),
    ("privileged", "privileged", "privileged", side_container("ephemeralContainers")),
    ("privileged", "privileged", "privileged", side_container("initContainers")),
    ("privileged", "hostProcess", "hostProcess", context(windowsOptions={"hostProcess": True})),
    ("privileged", "seccomp", "Unconfined", context(seccompProfile={"type": "Unconfined"})),
    (
        "privileged",
        "AppArmor",
        "Unconfined",
        {"spec": {"securityContext": {"appArmorProfile": {"type": "Unconfined"}}}},
    ),
    ("privileged", "AppArmor", "unconfined", {"metadata": {"annotations": {APP_ARMOR: "unconfined"}}}),
    ("privileged", "SELinux", "seLinuxOptions", context(seLinuxOptions={"type": "spc_t"})),
    ("privileged", "SELinux", "seLinuxOptions", context(seLinuxOptions={"role": "system_r"})),
    ("privileged", "procMount", "Unmasked", context(procMount="Unmasked")),
    ("privileged", "sysctl", "sem", {"spec": {"securityContext": {"sysctls": [{"name": "kernel.sem", "value": "1"}]}}}),
    ("hostNamespaces", "hostPID", "hostPID", {"spec": {"hostPID": True}}),
    ("hostPorts", "hostPort", "hostPort", container(ports=[{"containerPort": 80, "hostPort": 80}])),
    ("hostPorts", "hostPort", "hostPort", container(ports=[{"containerPort": 80, "hostPort": 10250}])),
    ("hostPorts", "names a host", "host", container(livenessProbe={"tcpSocket": {"host": "db.example", "port": 1}})),
    ("hostPath", "hostPath", "hostPath", volume(hostPath={"path": "/"})),
    ("inlineStorage", "nfs", "nfs", volume(nfs=NFS)),
    ("inlineStorage", "csi", "csi", volume(csi={"driver": "files.example"})),
    ("inlineStorage", "cephfs", "cephfs", volume(cephfs={"monitors": ["ceph.example"]})),
    ("inlineStorage", "gitRepo", "gitRepo", volume(gitRepo={"repository": "https://git.example/code"})),
    ("inlineStorage", "dataSource", "dataSource", ephemeral(CLONE)),
    ("inlineStorage", "dataSourceRef", "dataSourceRef", ephemeral({"dataSourceRef": CLONE["dataSource"]})),
    ("inlineStorage", "volumeName", "volumeName", ephemeral({"volumeName": "datasets"})),
    ("inlineStorage", "selector", "selector", ephemeral({"selector": {"matchLabels": {"team": "b"}}})),
]


@pytest.mark.parametrize(("grant", "cause", "on_line", "pod"), RESTRICTED, ids=[each[1] for each in RESTRICTED])
def test_what_reaches_the_node_or_existing_storage_needs_a_grant(grant, cause, on_line, pod):
    assert_needs(grant, cause, on_line, job(pod))


@pytest.mark.parametrize(
    "pod",
    [
        context(capabilities={"add": ["IPC_LOCK", "CAP_IPC_LOCK", "chown", "NET_BIND_SERVICE"], "drop": ["ALL"]}),
        context(runAsUser=0, privileged=False, seccompProfile={"type": "RuntimeDefault"}, procMount="Default"),
        context(seLinuxOptions={"type": "container_t", "level": "s0:c1"}),
        merge(context(procMount="Unmasked"), {"spec": {"hostUsers": False}}),
        {"spec": {"securityContext": {"sysctls": [{"name": "net/ipv4/tcp_rmem", "value": "1 2 3"}]}}},
        {"metadata": {"annotations": {APP_ARMOR: "runtime/default", "nvidia.com/use-gputype": "A100"}}},
        container(ports=[{"containerPort": 29500, "hostPort": 29500}]),
        container(ports=[{"containerPort": 80, "hostPort": 0}], readinessProbe={"httpGet": {"port": 80}}),
        volume(emptyDir={"medium": "Memory"}),
        volume(secret={"secretName": "token"}),
        volume(persistentVolumeClaim={"claimName": "own"}),
        ephemeral(EMPTY_CLAIM | {"storageClassName": "fast"}),
    ],
)
def test_what_an_ordinary_job_brings_needs_no_grant(pod):
    assert_starts(world_of(job(pod)))


def test_a_wider_grant_includes_a_narrower_one():
    port = job(container(ports=[{"containerPort": 80, "hostPort": 80}]))
    assert_starts(world_of(job(context(**SYS_ADMIN)), allow=["privileged"]))
    assert_starts(world_of(port, allow=["hostNamespaces"]))
    assert_starts(world_of(port, podDefaults={"spec": {"hostNetwork": True}}))


@pytest.mark.parametrize("kind", [kind for kind in SPECS if kind != "argo"])
def test_the_pods_of_every_kind_are_held_to_the_same_rules(kind):
    assert_needs("capabilities", "SYS_ADMIN", "add", with_pod(kind, context(**SYS_ADMIN)))
    assert_needs("inlineStorage", "nfs", "nfs", with_pod(kind, volume(nfs=NFS)))
    message, line = refusal(world_of(with_pod(kind, {"metadata": HALF_A_GPU}), allow=GRANTS))
    assert "gpu-fraction" in message
    assert "gpu-fraction" in line


@pytest.mark.parametrize("engine", ["builtin", "operator"])
def test_the_pods_of_a_distributed_job_are_held_to_the_same_rules(engine):
    task = {"replicas": 2, "podTemplate": context(**SYS_ADMIN)}
    assert_needs("capabilities", "SYS_ADMIN", "add", site.job("train", task=task, framework="pytorch", engine=engine))


HEAD = ("rayClusterSpec", "headGroupSpec")
STEP = ("templates", 0)
SPARK_NFS = "spark.kubernetes.executor.volumes.nfs.data.options.server"
SIDECAR = {"name": "side", "image": "x", "securityContext": SYS_ADMIN}
INLINE_STEP = {"name": "outer", "steps": [[{"name": "inner", "inline": {"container": SIDECAR}}]]}
VARIABLE_CAPABILITY = {"capabilities": {"add": ["{{workflow.parameters.capability}}"]}}
CLAIM_TEMPLATES = [{"metadata": {"name": "work"}, "spec": CLONE}]
OWN_FIELDS = [
    ("capabilities", "add", changed("spark", "driver", securityContext=SYS_ADMIN)),
    ("capabilities", "add", changed("spark", "executor", sidecars=[SIDECAR])),
    (
        "privileged",
        "Unconfined",
        changed("spark", "driver", podSecurityContext={"seccompProfile": {"type": "Unconfined"}}),
    ),
    ("inlineStorage", "nfs", manifest("spark", volumes=[{"name": "data", "nfs": NFS}])),
    ("inlineStorage", SPARK_NFS, manifest("spark", sparkConf={SPARK_NFS: "files.example"})),
    ("externalServices", "NodePort", manifest("spark", sparkUIOptions={"serviceType": "NodePort"})),
    ("externalServices", "driverIngressOptions", manifest("spark", driverIngressOptions=[{"servicePort": 80}])),
    ("capabilities", "add", changed("argo", *STEP, "container", securityContext=SYS_ADMIN)),
    ("capabilities", "add", changed("argo", *STEP, "container", securityContext=VARIABLE_CAPABILITY)),
    ("capabilities", "add", changed("argo", *STEP, sidecars=[SIDECAR])),
    ("capabilities", "add", manifest("argo", templateDefaults={"initContainers": [SIDECAR]})),
    ("capabilities", "add", manifest("argo", entrypoint="outer", templates=[INLINE_STEP])),
    ("capabilities", "podSpecPatch", manifest("argo", podSpecPatch=json.dumps(context(**SYS_ADMIN)["spec"]))),
    ("inlineStorage", "nfs", manifest("argo", volumes=[{"name": "data", "nfs": NFS}])),
    ("inlineStorage", "dataSource", manifest("argo", volumeClaimTemplates=CLAIM_TEMPLATES)),
    ("capabilities", "add", changed("ray", "rayClusterSpec", autoscalerOptions={"securityContext": SYS_ADMIN})),
    ("externalServices", "NodePort", changed("ray", *HEAD, serviceType="NodePort")),
    ("externalServices", "LoadBalancer", changed("ray", *HEAD, headService={"spec": {"type": "LoadBalancer"}})),
    ("externalServices", "enableIngress", changed("ray", *HEAD, enableIngress=True)),
    ("inlineStorage", "dataSource", manifest("volcano", volumes=[{"mountPath": "/data", "volumeClaim": CLONE}])),
    ("inlineStorage", "dataSource", manifest("jobset", volumeClaimPolicies=[{"templates": CLAIM_TEMPLATES}])),
    ("hostNamespaces", "intranet", manifest("paddle2", intranet="Host")),
]


@pytest.mark.parametrize(
    ("grant", "on_line", "workload"), OWN_FIELDS, ids=[f"{each[2]['kind']}-{each[1]}" for each in OWN_FIELDS]
)
def test_an_operators_own_fields_need_the_same_grants(grant, on_line, workload):
    assert_needs(grant, "does not allow", on_line, workload)


def test_a_patch_of_a_workflow_cannot_hide_a_field_in_another_letter_case():
    patch = context(Capabilities={"Add": ["SYS_ADMIN"]})["spec"]
    world = world_of(manifest("argo", podSpecPatch=json.dumps(patch)))
    assert any('differs from "capabilities" only in case' in message for message in world.messages("error"))


@pytest.mark.parametrize(
    "workload",
    [
        manifest("jobset", volumeClaimPolicies=[{"templates": [{"metadata": {"name": "data"}, "spec": EMPTY_CLAIM}]}]),
        changed("ray", "rayClusterSpec", gcsFaultToleranceOptions={"storage": {"claimName": "data-jobset"}}),
        manifest(
            "spark", volumes=[{"name": "spark-local-dir-1", "persistentVolumeClaim": {"claimName": "data-jobset"}}]
        ),
    ],
    ids=lambda workload: workload["kind"],
)
def test_a_claim_that_an_operator_mounts_follows_the_rules_of_its_volume(workload):
    read_only = document("Volume", "data", claimName="data-jobset", readOnly=True)
    assert "is read-only" in refusal(world_of(workload, read_only))[0]
    of_others = document("Volume", "data", claimName="data-jobset", queues=["b"])
    assert 'is not for queue "a"' in refusal(world_of(workload, of_others).queue("b"))[0]


@pytest.mark.parametrize("service_type", ["NodePort", "LoadBalancer", "ExternalName"])
def test_a_companion_service_that_leads_out_of_the_cluster_needs_a_grant(service_type):
    assert_needs("externalServices", service_type, service_type, site.job("train"), service(type=service_type))


def test_a_companion_service_within_the_cluster_needs_no_grant():
    assert_starts(world_of(site.job("train"), service(type="ClusterIP", clusterIP="None")))


def test_no_grant_allows_external_ips():
    spec = {"externalIPs": ["192.0.2.1"]}
    for documents in ([site.job("train"), service(**spec)], [changed("ray", *HEAD, headService={"spec": spec})]):
        assert "externalIPs" in refusal(world_of(*documents, allow=GRANTS))[0]


@pytest.mark.parametrize(
    ("part", "key"),
    [
        ("annotations", "gpu-fraction"),
        ("annotations", "gpu-memory"),
        ("annotations", "gpu-fraction-num-devices"),
        ("annotations", "nvidia.com/mig-1g.5gb"),
        ("annotations", "nvidia.com/container.main.gpu-memory.request"),
        ("annotations", "hivedscheduler.microsoft.com/pod-scheduling-spec"),
        ("annotations", "tensor-fusion.ai/vram-request"),
        ("annotations", "cdi.k8s.io/gpus"),
        ("labels", "sharedgpu/gpu_request"),
    ],
)
def test_gpus_that_no_quota_counts_are_refused_whatever_the_queue_allows(part, key):
    message, line = refusal(world_of(job({"metadata": {part: {key: "1"}}}), allow=GRANTS))
    assert "asks for GPUs that no quota counts" in message
    assert key in line


@pytest.mark.parametrize(
    "workload",
    [
        changed("spark", "executor", **HALF_A_GPU),
        manifest("spark", sparkConf={"spark.kubernetes.executor.annotation.gpu-fraction": "0.5"}),
        manifest("argo", podMetadata=HALF_A_GPU),
        changed("argo", *STEP, metadata=HALF_A_GPU),
    ],
)
def test_an_operators_own_fields_cannot_ask_for_uncounted_gpus(workload):
    message, line = refusal(world_of(workload))
    assert "gpu-fraction" in message
    assert "gpu-fraction" in line


def test_a_label_that_only_shares_its_key_with_a_gpu_annotation_is_ordinary():
    assert world_of(job({"metadata": {"labels": {"gpu-memory": "80gb"}}})).messages("error") == []


def test_a_workflow_cannot_name_an_annotation_by_a_variable():
    workflow = manifest("argo", podMetadata={"annotations": {"{{workflow.parameters.key}}": "0.5"}})
    assert "named by a variable" in refusal(world_of(workflow))[0]


def test_pod_defaults_cannot_ask_for_uncounted_gpus():
    message, line = refusal(world_of(site.job("train"), podDefaults={"metadata": HALF_A_GPU}))
    assert "gpu-fraction" in message
    assert "gpu-fraction" in line


def test_pod_defaults_need_no_grant():
    assert_starts(world_of(site.job("train"), podDefaults=merge(context(**SYS_ADMIN), volume(nfs=NFS))))


def test_a_job_cannot_put_its_own_command_in_a_privileged_container_of_the_defaults():
    defaults = side_container("initContainers")
    takeover = job({"spec": {"initContainers": [{"name": "side", "image": "own"}]}})
    assert_starts(world_of(site.job("train"), podDefaults=defaults))
    assert "would take over" in refusal(world_of(takeover, podDefaults=defaults))[0]
    assert_starts(world_of(takeover, podDefaults=defaults, allow=["privileged"]))


READ = {"name": "data", "mountPath": "/data", "readOnly": True}
WRITE = {"name": "data", "mountPath": "/out"}
SHARE = merge(volume(nfs=NFS), container(volumeMounts=[READ]))


@pytest.mark.parametrize(
    "workload",
    [
        job(container(volumeMounts=[WRITE])),
        job(container(volumeMounts=[READ | {"readOnly": False}])),
        job({"spec": {"initContainers": [{"name": "copy", "image": "x", "volumeMounts": [WRITE]}]}}),
        changed("spark", "driver", volumeMounts=[WRITE]),
        manifest("argo", podSpecPatch=json.dumps(container(volumeMounts=[WRITE])["spec"])),
        manifest("argo", templateDefaults={"container": {"volumeMounts": [WRITE]}}),
    ],
)
def test_a_job_cannot_write_to_a_share_that_the_defaults_give_it_to_read(workload):
    message, _ = refusal(world_of(workload, podDefaults=SHARE))
    assert 'volume "data" is mounted with more access' in message
    assert_starts(world_of(workload, podDefaults=SHARE, allow=["inlineStorage"]))


def test_a_job_cannot_mount_the_host_path_of_a_sidecar_of_the_defaults():
    agent = {"spec": {"containers": [{"name": "agent", "image": "x", "volumeMounts": [READ]}]}}
    defaults = merge(volume(hostPath={"path": "/var/log"}), agent)
    assert_starts(world_of(site.job("train"), podDefaults=defaults))
    assert "have hostPath added" in refusal(world_of(job(container(volumeMounts=[READ])), podDefaults=defaults))[0]


def test_a_job_may_mount_what_the_defaults_offer_it():
    assert_starts(world_of(job(container(volumeMounts=[READ | {"mountPath": "/again"}])), podDefaults=SHARE))
    assert_starts(world_of(job(container(volumeMounts=[WRITE])), podDefaults=volume(nfs=NFS)))
    assert_starts(world_of(job(merge(volume(emptyDir={}), container(volumeMounts=[WRITE]))), podDefaults=SHARE))


@pytest.mark.parametrize("namespace", ["reconciler-system", "kube-system"])
def test_no_queue_may_have_the_namespace_of_the_reconciler_or_the_cluster(namespace):
    message, line = refusal(world_of(site.job("train"), namespace=namespace))
    assert "Secrets and ServiceAccounts" in message
    assert namespace in line


def test_a_queue_that_was_recorded_with_a_reserved_namespace_starts_no_more_jobs():
    world = World().queue("a", namespace="kube-system")
    with pytest.MonkeyPatch.context() as patch:
        for module in ("queues", "jobs.rendering"):
            patch.setattr(f"reconciler.compiler.{module}.RESERVED_NAMESPACES", ())
        world.running("a", "old")
    world.restart().waiting("a", "new").advance(60)
    assert world.started == [("old", 1)]
    assert world.phase("old", "kube-system") is Phase.RUNNING
    assert any("reserved namespace" in message for message in world.messages("error"))


def test_a_running_job_that_loses_its_grant_is_frozen_and_not_stopped():
    train = job(merge(context(**SYS_ADMIN), volume(nfs=NFS)), metadata=site.scripted("2h"))
    world = world_of(train, service(type="NodePort"), allow=GRANTS, onRemove="stop").settle()
    uid = world.workload("train")["metadata"]["uid"]

    world.edit("a", permissions={"allow": []}).restart().advance(3600)
    assert len(world.messages("error")) == 3
    assert world.phase("train") is Phase.RUNNING
    assert world.workload("train")["metadata"]["uid"] == uid

    world.advance(3700).edit("a", permissions={"allow": GRANTS}).advance(60)
    assert world.phase("train") is Phase.SUCCEEDED
    assert world.started == [("train", 1)]


def test_an_error_does_not_repeat_a_value_that_is_no_known_word():
    matrix = job(context(capabilities={"add": ["${{ matrix.word }}"]}), matrix={"word": ["HUNTER2"]})
    assert "hunter2" not in refusal(world_of(matrix))[0].lower()
