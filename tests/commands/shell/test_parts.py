"""The parts of `shell` and `exec` that need no cluster: flags, signals, the warning, and the choice of a pod."""

import signal

import pytest

from reconciler.cluster.observe.pods.pod_causes import main_container
from reconciler.commands.changes.types import Base
from reconciler.commands.edit.targets import Selection
from reconciler.commands.shell.kubectl import Kubectl
from reconciler.commands.shell.pods import chosen_pod
from reconciler.commands.shell.presence import Heartbeat, Lookout
from reconciler.commands.shell.signals import Interrupted, interruptible, uninterrupted
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.objects import BATCH_JOB, POD, ROLE_LABEL, Ref
from reconciler.model.sessions import HEARTBEAT_ANNOTATION, last_heartbeat
from reconciler.model.times import HOUR, MINUTE
from tests.support.sessions import open_session
from tests.support.site import call
from tests.support.world import World


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("shell --queue a", "needs a queue and an image"),
        ("shell --queue a --image i bash", "goes after --"),
        ("shell --queue a --image i --port 0", "is no port"),
        ("shell --queue a --image i --port 80:65536", "is no port"),
        ("shell --queue a --image i --port 0.0.0.0:80", "is no port"),
        ("shell --queue a --image i --time 0s", "at least 1s"),
        ("shell --queue a --image i", "Go to your clone"),
        ("shell --end a/b --keep", "takes only"),
        ("exec a/b ls", "goes after --"),
        ("exec a/b,c=d", "is not the id of a job"),
        ("exec b", "Give NAMESPACE/b"),
    ],
)
def test_a_bad_command_line_says_how_to_fix_it(line, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = call(*line.split())
    assert (done.status, done.out) == (2, "") and advice in done.err


def test_a_missing_kubectl_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="kubectl is not on PATH"):
        Kubectl(None)


def test_a_signal_waits_for_a_request_and_a_second_one_does_not_cut_the_cleaning_up_short():
    done = []
    with pytest.raises(Interrupted) as interrupted, interruptible():
        try:
            with uninterrupted():
                signal.raise_signal(signal.SIGTERM)
                done.append("create")
            done.append("wait")
        finally:
            signal.raise_signal(signal.SIGINT)
            done.append("delete")
    assert (done, interrupted.value.exit_status) == (["create", "delete"], 143)


def test_the_terminal_is_warned_once_before_each_limit_and_told_of_the_end():
    world, alerts = World().queue("a").running("a", "train", timeLimit="1h"), []
    lookout = Lookout("ml/train", alerts.append)

    def after(seconds):
        world.advance(seconds)
        lookout.look(world.api, Ref(BATCH_JOB, "ml", "train"), world.clock.now)
        return [alerts.pop().partition(", at")[0] for _ in alerts[:]]

    assert after(50 * MINUTE - 1) == []
    assert after(1) == ["ml/train reaches its time limit in 10m"]
    assert after(MINUTE) == []
    world.edit("train", timeLimit="2h")
    assert after(MINUTE) == []
    assert after(HOUR) == ["ml/train reaches its time limit in 8m"]
    assert after(8 * MINUTE) == ["ml/train has reached its time limit."]
    assert after(MINUTE) == []


def pod(role, index, suffix="x", state="running"):
    labels = {ROLE_LABEL: role, "batch.kubernetes.io/job-completion-index": str(index)}
    status = {"phase": "Running" if state == "running" else "Failed"}
    return {
        "metadata": {"name": f"{role}-{index}-{suffix}", "labels": labels},
        "spec": {"containers": [{"name": "main"}]},
        "status": status | {"containerStatuses": [{"name": "main", "state": {state: {}}}]},
    }


GANG = [pod("worker", 10), pod("worker", 2, "y"), pod("worker", 2, state="terminated"), pod("ps", 0)]


@pytest.mark.parametrize(
    ("pods", "task", "index", "name"),
    [
        (GANG, None, None, "worker-2-y"),
        ([*GANG, pod("master", 0)], None, None, "master-0-x"),
        (GANG, "PS", None, "ps-0-x"),
        (GANG, None, 10, "worker-10-x"),
        (GANG, "worker", 2, "worker-2-y"),
        ([pod("worker", 0), pod("worker-head", 0)], None, None, "worker-head-0-x"),
        ([pod("worker", 0), pod("worker-head", 0)], "worker", 1, "worker-0-x"),
    ],
)
def test_exec_enters_the_first_running_pod_of_those_that_are_asked_for(pods, task, index, name):
    assert chosen_pod("ml/a", pods, task, index)["metadata"]["name"] == name


@pytest.mark.parametrize(
    ("pods", "task", "index", "message"),
    [
        (GANG, "chief", None, "one of: worker, ps"),
        (GANG, "worker", 0, "It has: 2"),
        ([pod("worker", 0, state="terminated"), pod("worker", 1)], None, 0, "worker-0-x of ml/a is not running"),
    ],
)
def test_exec_enters_no_other_pod_in_place_of_one_that_is_not_there(pods, task, index, message):
    with pytest.raises(ReconcilerError, match=message):
        chosen_pod("ml/a", pods, task, index)


def test_exec_enters_the_container_that_the_records_call_the_main_one():
    assert main_container({"metadata": {}, "spec": {"containers": [{"name": "proxy"}, {"name": "main"}]}}) == "main"


def test_the_warning_comes_although_the_job_can_no_longer_be_read():
    world, alerts = World().queue("a").running("a", "train", timeLimit="1h"), []
    lookout, ref = Lookout("ml/train", alerts.append), Ref(BATCH_JOB, "ml", "train")
    lookout.look(world.api, ref, world.clock.now)
    world.api.down = True
    lookout.look(world.api, ref, world.clock.now + 50 * MINUTE)
    assert len(alerts) == 1 and "reaches its time limit in 10m" in alerts[0]


def test_heartbeats_that_fail_are_warned_of_once_and_a_kept_session_gets_none():
    api, ref, alerts = World().api, Ref(BATCH_JOB, "ml", "s"), []
    open_session(api, "s")
    heart = Heartbeat(api, ref, 0, alerts.append)
    api.down = True
    assert [heart.renew() or len(alerts) for _ in range(4)] == [0, 0, 1, 1]
    assert "the request timed out" in alerts[0] and "is ended in about 12m" in alerts[0]
    api.down = False
    api.patch(ref, {"metadata": {"annotations": {HEARTBEAT_ANNOTATION: None}}})
    heart.renew()
    assert last_heartbeat(api.get(ref)) is None


def test_stop_names_the_command_that_ends_a_session():
    world = World().queue("a")
    open_session(world.api, "s")
    source, records = world.settle().reconciler.source, world.store.records()
    base = Base(None, "", None, source.specs(records), records, world.store, False, "", world.clock.now, None)
    with pytest.raises(ReconcilerError, match="reconciler shell --end ml/s"):
        Selection(base, ["s"])


@pytest.mark.parametrize(("name", "status"), [("PIPE", 128 + signal.SIGPIPE), ("KILL", None)])
def test_a_reader_that_has_had_enough_is_not_taken_for_a_lost_connection(name, status, tmp_path, monkeypatch):
    (tmp_path / "kubectl").write_text(f"#!/bin/sh\nkill -{name} $$\n")
    (tmp_path / "kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert Kubectl(None).execute(Ref(POD, "ml", "s"), "main", ["yes"]) == status
