"""The builtin environments on the real frameworks. Only `make test-frameworks` collects this file.

Each pod becomes a local process, with its rendered command and variables. The pods' names are mapped to loopback.
"""

import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest

from tests.workloads.engines.pods import POD_IP, distributed, processes

PYTORCH = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
value = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(value)
open(f"rank-{dist.get_rank()}", "w").write(str(int(value)))
dist.destroy_process_group()
"""
PADDLE = """
import paddle, paddle.distributed as dist
dist.init_parallel_env()
value = paddle.to_tensor([dist.get_rank() + 1.0])
dist.all_reduce(value)
open(f"rank-{dist.get_rank()}", "w").write(str(int(value.item())))
"""
TENSORFLOW = """
import tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
rank = strategy.cluster_resolver.task_id
step = tf.function(lambda: tf.distribute.get_replica_context().all_reduce("SUM", tf.constant(rank + 1.0)))
value = strategy.run(step)
open(f"rank-{rank}", "w").write(str(int(value)))
"""
TORCHRUN = ["torchrun", "train.py"]
PYTHON = ["python", "train.py"]
PADDLE_LAUNCH = ["python", "-m", "paddle.distributed.launch", "train.py"]


def free_port():
    with socket.socket() as probe:
        probe.bind((POD_IP, 0))
        return probe.getsockname()[1]


def on_loopback(pods):
    """Pods share one address here, so each port of each pod becomes a free port. Unknown names stay, and fail."""
    ports = {}

    def port(host, number):
        return ports.setdefault((host, number), free_port())

    for name, (command, env) in pods.items():
        mapped = dict(env)
        for key, value in env.items():
            if key.endswith("MASTER_PORT"):
                mapped[key] = str(port(env["MASTER_ADDR"], value))
                continue
            value = re.sub(rf"{re.escape(POD_IP)}:(\d+)", lambda m, own=name: f"{POD_IP}:{port(own, m[1])}", value)
            # A name and not an address, so that Paddle still tells the head from the others.
            for host in pods:
                value = re.sub(rf"{re.escape(host)}:(\d+)", lambda m, to=host: f"localhost:{port(to, m[1])}", value)
                value = value.replace(host, "localhost")
            mapped[key] = value
        yield command, mapped


def end(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@pytest.mark.parametrize(
    ("framework", "program", "command", "replicas"),
    [
        pytest.param("pytorch", PYTORCH, TORCHRUN, {"worker": 2}, id="torchrun"),
        pytest.param("pytorch", PYTORCH, TORCHRUN, {"master": 1, "worker": 2}, id="torchrun-with-master"),
        pytest.param("pytorch", PYTORCH, PYTHON, {"worker": 2}, id="pytorch-without-launcher"),
        pytest.param("paddle", PADDLE, PADDLE_LAUNCH, {"worker": 2}, id="paddle"),
        pytest.param("tensorflow", TENSORFLOW, PYTHON, {"worker": 2}, id="tensorflow"),
    ],
)
def test_every_rank_gets_the_sum_of_all(framework, program, command, replicas, tmp_path):
    (tmp_path / "train.py").write_text(program)
    pods = processes(distributed(framework, task={"command": command}, **replicas))
    path = f"{os.environ['FRAMEWORKS_BIN']}:{os.defpath}"
    # The last two keep the frameworks from choosing the machine's own address.
    machine = {"PATH": path, "HOME": str(tmp_path), "GLOO_SOCKET_IFNAME": "lo", "POD_IP": POD_IP}
    with ExitStack() as stack:
        started = []
        for words, env in on_loopback(pods):
            started.append(subprocess.Popen(words, env=machine | env, cwd=tmp_path, start_new_session=True))
            stack.callback(end, started[-1])
        assert [process.wait(150) for process in started] == [0] * len(pods)
    sums = {each.name: int(each.read_text()) for each in tmp_path.glob("rank-*")}
    assert sums == {f"rank-{rank}": sum(range(len(pods) + 1)) for rank in range(len(pods))}
