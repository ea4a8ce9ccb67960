"""What each pod of the builtin engine is told, and which pods decide that the job has succeeded."""

import json
import subprocess

import pytest

from reconciler.workloads.registry import adapter_for
from tests.support.manifests import objects, rendered
from tests.support.site import GPU
from tests.workloads.engines.pods import POD_IP, distributed, processes


def column(pods, name):
    return {host.removeprefix("train-").partition(".")[0]: pod.env.get(name) for host, pod in pods.items()}


def test_pytorch_workers_meet_at_worker_0_with_a_process_for_each_gpu():
    pods = processes(distributed("pytorch", task={"resources": {GPU: 8}}, worker=3))
    host = "train-worker-0.train-hosts"
    assert host in pods
    for name in ("RANK", "PET_NODE_RANK"):
        assert column(pods, name) == {"worker-0": "0", "worker-1": "1", "worker-2": "2"}
    shared = {"MASTER_ADDR": host, "PET_MASTER_ADDR": host, "MASTER_PORT": "23456", "PET_MASTER_PORT": "23456"}
    shared |= {"WORLD_SIZE": "3", "PET_NNODES": "3", "PET_NPROC_PER_NODE": "8", "PYTHONUNBUFFERED": "1"}
    assert all(shared.items() <= pod.env.items() for pod in pods.values())


@pytest.mark.parametrize("workers", [1, 3])
def test_pytorch_workers_rank_after_the_master_and_keep_their_arguments(workers):
    task = {"command": ["/bin/sh", "-c", 'echo "$RANK $PET_NODE_RANK $PET_MASTER_ADDR $1"', "-"], "args": ["a  *"]}
    pods = processes(distributed("pytorch", task=task, worker=workers, master=1))
    said = [subprocess.check_output(pod.command, env=pod.env, text=True) for pod in pods.values()]
    assert said == [f"{rank} {rank} train-master-0.train-hosts a  *\n" for rank in range(workers + 1)]


def test_a_tasks_own_variables_win_and_can_refer_to_the_frameworks():
    env = {"PET_NPROC_PER_NODE": "2", "SHARD": "$(RANK)/$(WORLD_SIZE)"}
    pods = processes(distributed("pytorch", task={"env": env}, worker=2))
    assert column(pods, "SHARD") == {"worker-0": "0/2", "worker-1": "1/2"}
    assert set(column(pods, "PET_NPROC_PER_NODE").values()) == {"2"}


@pytest.mark.parametrize("engine", ["builtin", "operator"])
@pytest.mark.parametrize("by", ["podTemplate", "podDefaults"])
def test_pods_on_the_hosts_network_can_still_resolve_each_other(engine, by):
    def policy(**pod):
        task, defaults = ({by: {"spec": pod}} if by == name else {} for name in ("podTemplate", "podDefaults"))
        document = distributed("tensorflow", {"engine": engine}, task, worker=2)
        workload = objects(document, permissions={"allow": ["hostNamespaces"]}, **defaults)[0]
        return adapter_for(workload).templates(workload)[0].pod["spec"].get("dnsPolicy")

    assert policy(hostNetwork=True) == "ClusterFirstWithHostNet"
    assert (policy(hostNetwork=True, dnsPolicy="None"), policy(hostNetwork=False)) == ("None", None)


def test_tf_config_lists_every_pod_and_says_which_this_is():
    replicas = {"ps": 1, "worker": 2, "chief": 1, "evaluator": 1}
    pods = processes(distributed("tensorflow", **replicas))
    cluster = {role: [f"train-{role}-{i}.train-hosts:2222" for i in range(n)] for role, n in replicas.items()}
    assert {f"{host}:2222": json.loads(pod.env["TF_CONFIG"]) for host, pod in pods.items()} == {
        host: {"cluster": cluster, "task": {"type": role, "index": index}, "environment": "cloud"}
        for role, hosts in cluster.items()
        for index, host in enumerate(hosts)
    }


def test_a_lone_tensorflow_pod_has_no_tf_config():
    assert column(processes(distributed("tensorflow", worker=1)), "TF_CONFIG") == {"worker-0": None}


def paddle_table(**replicas):
    names = ("PADDLE_JOB_ID", "PADDLE_MASTER", "PADDLE_NNODES", "PADDLE_SERVER_NUM", "PADDLE_TRAINER_NUM")
    pods = processes(distributed("paddle", **replicas))
    return {host.partition(".")[0]: tuple(map(pod.env.get, names)) for host, pod in pods.items()}


def test_only_paddles_head_is_given_its_own_address():
    other = ("train", "train-worker-head-0.train-hosts:36543", "3", None, None)
    assert paddle_table(worker=3) == {
        "train-worker-head-0": ("train", f"{POD_IP}:36543", "3", None, None),
        "train-worker-0": other,
        "train-worker-1": other,
    }


def test_with_parameter_servers_paddles_head_is_one_of_them():
    head = "train-pserver-head-0.train-hosts:36543"
    assert paddle_table(pserver=2, worker=3) == {
        "train-pserver-head-0": ("train", f"{POD_IP}:36543", "5", "1", None),
        "train-pserver-0": ("train", head, "5", "1", None),
        **{f"train-worker-{index}": ("train", head, "5", None, "1") for index in range(3)},
    }


@pytest.mark.parametrize(
    ("framework", "replicas", "deciding", "pods"),
    [
        ("pytorch", {"worker": 4}, "worker", 4),
        ("pytorch", {"worker": 4, "master": 1}, "master", 1),
        ("tensorflow", {"ps": 2, "worker": 4}, "worker", 4),
        ("tensorflow", {"ps": 2, "worker": 4, "chief": 1}, "chief", 1),
        ("paddle", {"worker": 4}, "worker-head", 1),
        ("paddle", {"pserver": 2, "worker": 4}, "worker", 4),
    ],
)
def test_one_role_decides_and_every_pod_is_charged(framework, replicas, deciding, pods):
    document = distributed(framework, **replicas)
    first = objects(document)[0]
    assert (first["metadata"]["name"], first["spec"]["completions"]) == (f"train-{deciding}", pods)
    by_role = {pod_set.role: pod_set.count for pod_set in rendered(document).pod_sets}
    assert sum(by_role.values()) == sum(replicas.values())
