"""`shell`, `exec` and `extend` on a real kubelet, as a user who has only the Role that `init --team` has written."""

import json
import os
import pty
import re
import select
import signal
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from tests.node.on_a_kubelet import FOR_EVER, UNTIL_RELEASED, job
from tests.node.real_node import IN_SYSTEM, ToolError
from tests.support import eventually, site
from tests.support.repos import write_files

pytestmark = pytest.mark.timeout(900, func_only=True)

PATIENCE = 240
SHELL = ("shell", "--queue", "vision", "--image", "busybox:1")
SERVE = "echo served by $(hostname) > /tmp/index.html; httpd -p 8888 -h /tmp"


class Member:
    """A member of the team `vision`, who runs commands inside the node."""

    def __init__(self, node, kubeconfig):
        self._node, self.kubeconfig = node, kubeconfig

    def run(self, verb, *arguments):
        return self._node.as_user(verb, "--kubeconfig", self.kubeconfig, *arguments)

    @contextmanager
    def terminal(self, verb, *arguments):
        """Run a command on a real terminal for the length of the block."""
        ours, theirs = pty.openpty()
        line = site.command(verb, "--kubeconfig", self.kubeconfig, *arguments)
        announced = ("sh", "-c", 'echo "process $$."; exec "$@"', "sh", *line)
        with self._node.start(
            "setsid", "--ctty", "--wait", "env", "--default-signal", *announced, streams=theirs
        ) as process:
            os.close(theirs)
            try:
                yield Terminal(self._node, process, ours)
            finally:
                os.close(ours)


class Terminal:
    """The user's end of a terminal on which a command runs."""

    def __init__(self, node, process, descriptor):
        self._node, self._process, self._descriptor = node, process, descriptor
        self.shown, self._seen = "", 0
        self._id = self.expect(r"process (\d+)\.")[1]

    def expect(self, pattern):
        """Wait until the pattern is shown after the last one, and return its match."""
        deadline = time.monotonic() + PATIENCE
        while not (found := re.compile(pattern).search(self.shown, self._seen)):
            assert select.select([self._descriptor], [], [], max(0, deadline - time.monotonic()))[0], self.shown
            try:
                self.shown += os.read(self._descriptor, 4096).decode(errors="replace")
            except OSError:
                pytest.fail(f"The command has ended without showing {pattern}:\n{self.shown}")
        self._seen = found.end()
        return found

    def session(self):
        return self.expect(r"vision/(shell-\w+) is submitted")[1]

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def send(self, number):
        self._node.tool("exec", "kill", f"-{int(number)}", self._id)

    def status(self):
        print(self.shown)
        return self._process.wait(PATIENCE)


@pytest.fixture(scope="module")
def member(node, tmp_path_factory):
    """The queues and the objects that `init --team` writes, and a ServiceAccount in the place of a team's user."""
    folder = tmp_path_factory.mktemp("teams")
    done = site.call("init", folder, "--team", "vision=first", "--team", "speech=second", "--owner", "@platform")
    assert done.status == 0, done.err
    node.kubectl("apply", "--filename", folder / ".reconciler/teams")
    node.kubectl("create", "serviceaccount", "first")
    subject = {"kind": "ServiceAccount", "name": "first", "namespace": "default"}
    node.kubectl(
        "patch", "--namespace=vision", "rolebinding/reconciler-team", "-p", json.dumps({"subjects": [subject]})
    )
    config = json.loads(node.kubectl("config", "view", "--output=json"))
    config["users"][0]["user"] = {"token": node.kubectl("create", "token", "first", "--duration=2h").strip()}
    write_files(folder, {"kubeconfig": config})
    node.push(*(yaml.safe_load(path.read_text()) for path in Path(folder, "platform/queues").iterdir()))
    node.as_user("status")
    return Member(node, folder / "kubeconfig")


def declare(node, team, name, script, gpus=4, **spec):
    task = {"resources": {site.GPU: gpus}} | spec.pop("task", {})
    node.push(**{f"teams/{team}/{name}": job(name, script, task=task, queue=team, **spec)})


def sessions(node):
    """The names of the sessions' Jobs and pods."""
    names = node.kubectl("get", "jobs,pods", "--namespace=vision", "--output=name").split()
    return [name for name in names if "/shell-" in name]


def fetched(node, port):
    """What a port of the user's machine serves, or nothing."""
    script = f"import urllib.request as r; print(r.urlopen('http://127.0.0.1:{port}', timeout=30).read().decode())"
    with suppress(ToolError):
        return node.tool("exec", sys.executable, "-c", script)
    return ""


def test_a_session_waits_its_turn_serves_a_port_and_hands_its_gpus_on(node, member):
    declare(node, "vision", "ahead", UNTIL_RELEASED, timeLimit="1h")
    node.running("ahead")
    with member.terminal(*SHELL, "--gpus", "4", "--time", "2h", "--port", "8888") as terminal:
        terminal.expect(r"waits: QuotaExceeded.*Expected start: \d")
        name = terminal.session()
        node.record(name, lambda record: record["phase"] == "Queued")
        declare(node, "vision", "behind", "true")
        assert member.run("exec", "ahead", "--", "touch", "/tmp/go").status == 0
        terminal.expect(r"127.0.0.1:8888 leads to port 8888")
        terminal.expect("/ # ")
        # Nothing listens yet, and the port has to outlast that.
        assert fetched(node, 8888) == ""
        terminal.type(f"{SERVE}; tty; sleep 600\n")
        terminal.expect(r"/dev/pts/\d")
        terminal.type("\x03")
        terminal.expect("/ # ")
        assert f"served by {name}-" in eventually(lambda: fetched(node, 8888), PATIENCE)
        assert node.running(name)["user"] == "first" and node.record("behind", bool)["phase"] == "Queued"
        terminal.type("exit 7\n")
        terminal.expect(f"{name} has ended")
        assert terminal.status() == 7
    record = node.ended(name)
    assert (record["phase"], record["reason"]) == ("Succeeded", "SessionEnded")
    assert node.ended("behind")["phase"] == "Succeeded"
    rows = {row["key"]: row for row in node.ask("usage", "--by", "job", "--format", "json").json["rows"]}
    assert rows[f"vision/{name}"]["resourceHours"][site.GPU] > 0
    eventually(lambda: not sessions(node), PATIENCE)


def test_a_command_keeps_its_streams_apart_and_gives_its_status(node, member):
    done = member.run(*SHELL, "--", "sh", "-c", 'echo "out $0"; echo err >&2; exit 1', "$(HOME) $$")
    assert (done.status, done.out) == (1, "out $(HOME) $$\n") and "\nerr\n" in done.err, done
    assert member.run(*SHELL, "--", "no-such-program").status == 127
    eventually(lambda: not sessions(node), PATIENCE)


def test_a_kept_session_is_extended_entered_again_warned_and_ended(node, member):
    done = member.run(*SHELL, "--gpus", "1", "--time", "8m", "--keep", "--", "sh", "-c", SERVE)
    assert done.status == 0, done
    name = re.search(r"vision/(shell-\w+) is kept", done.err)[1]
    with member.terminal("exec", name, "--port", "8889:8888") as terminal:
        first = terminal.expect(r"reaches its time limit in \w+, at (.*?) UTC")[1]
        assert "served by" in fetched(node, 8889)
        done = member.run("extend", name, "2m")
        assert done.status == 0, done
        assert terminal.expect(r"reaches its time limit in \w+, at (.*?) UTC")[1] > first
        terminal.type("exit\n")
        assert terminal.status() == 0
    deadline = node.kubectl("get", "--namespace=vision", f"job/{name}", "-o=jsonpath={.spec.activeDeadlineSeconds}")
    assert deadline == "600"
    assert member.run("exec", f"vision/{name}", "--", "cat", "/tmp/index.html").out.startswith("served by")
    assert member.run("shell", "--end", name).status == 0
    assert node.ended(name)["phase"] == "Succeeded"
    eventually(lambda: not sessions(node), PATIENCE)


def test_a_session_ends_at_its_limit_whether_its_client_is_there_or_dead(node, member):
    with member.terminal(*SHELL, "--time", "1m") as present, member.terminal(*SHELL, "--time", "1m") as dead:
        names = present.session(), dead.session()
        dead.expect("/ # ")
        dead.send(signal.SIGKILL)
        present.expect("reaches its time limit")
        present.expect("has reached its time limit")
        assert present.status() != 0
    assert [node.ended(name)["phase"] for name in names] == ["Succeeded", "Succeeded"]
    eventually(lambda: not sessions(node), PATIENCE)


def test_a_session_that_is_given_up_or_cannot_start_leaves_nothing(node, member):
    declare(node, "vision", "full", UNTIL_RELEASED)
    node.running("full")
    with member.terminal(*SHELL, "--gpus", "1", "--keep") as terminal:
        node.record(terminal.session(), bool)
        terminal.type("\x03")
        assert terminal.status() == 130
    with member.terminal(*SHELL) as terminal:
        terminal.expect("/ # ")
    done = member.run("shell", "--queue", "vision", "--image", "127.0.0.1:1/absent:1")
    assert done.status == 1 and "The image cannot be pulled" in done.err, done
    done = member.run(*SHELL, "--gpus", "5")
    assert done.status == 1 and "the max of queue vision is 4" in done.err, done
    eventually(lambda: not sessions(node), PATIENCE)
    assert member.run("exec", "full", "--", "touch", "/tmp/go").status == 0


def test_a_member_enters_any_pod_of_the_teams_jobs_and_none_of_another_teams(node, member):
    declare(node, "speech", "theirs", UNTIL_RELEASED, gpus=1)
    declare(node, "vision", "ours", FOR_EVER, gpus=1, task={"replicas": 2}, framework="pytorch")
    node.running("ours")
    node.running("theirs")
    for flags, host in (((), "ours-worker-0\n"), (("--task", "worker", "--index", "1"), "ours-worker-1\n")):
        assert member.run("exec", "ours", *flags, "--", "hostname").out == host
    for line in (("exec", "theirs", "--", "true"), ("shell", "--queue", "speech", "--image", "busybox:1")):
        done = member.run(*line)
        assert done.status == 1 and "create pods/exec" in done.err and "reconciler-team" in done.err, done
    pod = node.kubectl("get", "pods", "--namespace=speech", "--output=name").strip()
    with pytest.raises(ToolError, match="Forbidden"):
        node.kubectl("--kubeconfig", member.kubeconfig, "exec", "--namespace=speech", pod, "--", "true")
    assert member.run("shell", "--end", "vision/ours-worker").status == 2
    node.kubectl("exec", "--namespace=speech", pod, "--", "touch", "/tmp/go")
    declare(node, "vision", "ours", FOR_EVER, gpus=1, task={"replicas": 2}, framework="pytorch", state="stopped")
    assert (node.ended("ours")["phase"], node.ended("theirs")["phase"]) == ("Terminated", "Succeeded")


def test_a_session_frees_its_gpus_at_its_limit_and_on_leaving_while_the_reconciler_is_down(node, member):
    with member.terminal(*SHELL, "--gpus", "1") as left:
        left.expect("/ # ")
        assert member.run(*SHELL, "--gpus", "1", "--time", "1m", "--keep", "--", "true").status == 0
        node.kubectl(*IN_SYSTEM, "scale", "deployment/reconciler", "--replicas=0")
        try:
            eventually(lambda: not node.kubectl(*IN_SYSTEM, "get", "pods", "--output=name"), PATIENCE)
            left.type("exit\n")
            assert left.status() == 0
            eventually(lambda: not any(name.startswith("pod/") for name in sessions(node)), PATIENCE)
            with member.terminal(*SHELL) as late:
                late.expect("warning: The reconciler was stopped")
                late.session()
                late.send(signal.SIGTERM)
                assert late.status() == 128 + signal.SIGTERM
        finally:
            node.kubectl(*IN_SYSTEM, "scale", "deployment/reconciler", "--replicas=2")
    node.await_rollout()
    eventually(lambda: not sessions(node), PATIENCE)
