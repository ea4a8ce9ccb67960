"""A kubeconfig's credential plug-in fails, hangs and recovers."""

import base64
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from reconciler.cluster.api import Query
from reconciler.cluster.kubernetes import connect
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.objects import NODE
from reconciler.model.times import format_instant
from tests.support import eventually
from tests.support.plugin import SECRET, VERSION, Plugin

FAILURES = {
    "exits": f"echo {SECRET}; exit 7",
    "prints no JSON": f"echo {SECRET}",
    "prints a list": "echo []",
    "prints no token": f"""echo '{{"apiVersion": "{VERSION}", "kind": "ExecCredential", "status": {{}}}}'""",
    "prints another version": f"""echo '{{"apiVersion": "v0", "status": {{"token": "{SECRET}"}}}}'""",
}


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


@pytest.fixture
def clock(monkeypatch):
    """The time that sessions go by. It stands still until a test moves it."""

    class Clock:
        now = time.time()

        def time(self):
            return self.now

        monotonic = time

    monkeypatch.setattr("reconciler.cluster.kubernetes.sessions.time", clock := Clock())
    return clock


@pytest.mark.parametrize("when", ["first", "renewal"])
@pytest.mark.parametrize("failure", FAILURES)
def test_a_plugin_that_fails_is_named_not_quoted_and_run_again(server, plugin, failure, when, caplog, capfd):
    plugin.gives("good") if when == "renewal" else plugin.does(FAILURES[failure])
    read = server.reader(server.kubeconfig(plugin.user))
    if when == "renewal":
        read()
        plugin.does(FAILURES[failure])
    server.accepted = {"next"}
    with pytest.raises(Unreachable, match="credential plug-in sh") as error:
        read()
    plugin.gives("next")
    assert read() == []
    assert "" not in server.seen
    assert SECRET not in f"{error.value} {caplog.text} {capfd.readouterr()}"


def test_a_plugin_that_hangs_ends_with_its_children_and_is_run_again(server, plugin, tmp_path):
    os.mkfifo(tmp_path / "alive")
    plugin.does(f"sleep 20 3>{tmp_path}/alive; echo survived >{tmp_path}/late")
    read = server.reader(server.kubeconfig(plugin.user), reply_seconds=1)
    with ThreadPoolExecutor() as pool:
        # The pipe ends only when the child that holds it has.
        ended = pool.submit((tmp_path / "alive").read_text)
        with pytest.raises(Unreachable, match="did not answer in 1 s"):
            read()
        assert ended.result() == ""
    plugin.gives("good")
    assert read() == []
    assert not (tmp_path / "late").exists()


def test_closing_ends_a_plugin_that_is_still_running(server, plugin):
    plugin.does("sleep 20")
    api = connect(server.kubeconfig(plugin.user), None)
    with ThreadPoolExecutor() as pool:
        listing = pool.submit(api.list, Query(NODE))
        eventually(lambda: plugin.runs)
        eventually(lambda: api.close() or listing.done())
    assert "exit status -9" in str(listing.exception())


def test_a_plugin_that_is_missing_gives_its_install_hint(server, tmp_path):
    user = {"exec": {"apiVersion": VERSION, "command": "./absent", "installHint": "Ask the\nplatform team."}}
    with pytest.raises(Unreachable, match=r"plug-in absent cannot be started.*Ask the platform team\."):
        server.reader(server.kubeconfig(user))()


@pytest.mark.parametrize("script", ["exit 1", None], ids=["fails", "gives a token that is refused"])
def test_many_requests_do_not_run_a_useless_plugin_many_times(server, plugin, clock, script):
    plugin.does(script) if script else plugin.gives("refused")
    read = server.reader(server.kubeconfig(plugin.user))
    for _ in range(12):
        with pytest.raises(Unreachable):
            read()
    assert plugin.runs == 3
    plugin.gives("good")
    clock.now += 10
    assert read() == []


def test_threads_that_need_credentials_share_one_run(server, plugin):
    plugin.gives("good")
    read = server.reader(server.kubeconfig(plugin.user))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: read(), range(8))) == [[]] * 8
    assert plugin.runs == 1


def test_the_connections_of_one_command_share_a_credential_so_that_nobody_is_prompted_twice(server, plugin):
    plugin.gives("good")
    readers = [server.reader(server.kubeconfig(plugin.user)) for _ in range(3)]
    assert ([read() for read in readers], plugin.runs) == ([[]] * 3, 1)
    plugin.gives("next", expirationTimestamp=format_instant(int(time.time()) + 3600))
    server.accepted = {"next"}
    assert ([read() for read in readers], plugin.runs) == ([[]] * 3, 2)
    plugin.user["exec"]["env"] = [{"name": "PROFILE", "value": "another"}]
    server.reader(server.kubeconfig(plugin.user))()
    assert plugin.runs == 3


def test_a_token_is_renewed_before_it_ends_and_serves_while_that_fails_or_waits(server, plugin, clock, tmp_path):
    plugin.gives("good", expirationTimestamp=format_instant(int(clock.now) + 1000))
    read = server.reader(server.kubeconfig(plugin.user))
    read()
    clock.now += 700
    read()
    assert plugin.runs == 1

    def ran_again(runs):
        clock.now += 10
        return read() == [] and plugin.runs >= runs

    plugin.does("exit 1")
    clock.now += 100
    eventually(lambda: ran_again(2))
    os.mkfifo(tmp_path / "gate")
    plugin.gives("next", first=f"touch {tmp_path}/waits; cat {tmp_path}/gate")
    eventually(lambda: ran_again(3) and (tmp_path / "waits").exists())
    assert read() == []
    assert set(server.seen) == {"good"}
    server.accepted.add("next")
    (tmp_path / "gate").write_text("")
    eventually(lambda: read() == [] and server.seen[-1] == "next")


def test_a_plugins_client_certificate_is_presented_and_left_in_no_file(server, plugin, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    certificate, key = server.authority.issue("alice")
    plugin.gives(clientCertificateData=certificate, clientKeyData=key)
    server.reader(server.kubeconfig(plugin.user))()
    assert server.seen == ["alice"]
    assert list((tmp_path / "temporary").iterdir()) == []


def test_a_plugin_gets_its_variables_and_the_cluster_as_from_kubectl(server, plugin, tmp_path):
    plugin.gives("good", first=f'echo "[\\"$PROFILE\\", $KUBERNETES_EXEC_INFO]" >{tmp_path}/told')
    plugin.user["exec"] |= {"env": [{"name": "PROFILE", "value": "ml"}], "provideClusterInfo": True}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    server.reader(server.kubeconfig(plugin.user, extensions=extensions))()
    authority = base64.b64encode(server.authority.path.read_bytes()).decode()
    cluster = {"server": server.url, "certificate-authority-data": authority, "config": {"audience": "a"}}
    request = {"apiVersion": VERSION, "kind": "ExecCredential", "spec": {"interactive": False, "cluster": cluster}}
    assert json.loads((tmp_path / "told").read_text()) == ["ml", request]


@pytest.mark.parametrize(
    "user",
    [{"tokenFile": "empty"}, {"auth-provider": {"name": "azure"}}, {"exec": {"command": "true"}}, {"exec": "true"}],
    ids=str,
)
def test_a_user_who_gives_no_credentials_is_never_sent_as_anonymous(server, tmp_path, user):
    (tmp_path / "empty").touch()
    with suppress(UsageError), pytest.raises(Unreachable, match="needs credentials"):
        server.reader(server.kubeconfig(user))()
    assert server.seen == []
