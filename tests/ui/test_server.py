"""`reconciler ui` serves the pages to this machine, follows Git, and ends cleanly."""

import re
import subprocess
from contextlib import closing
from http.client import HTTPConnection

import pytest

from reconciler.git.status.layout import live_path
from reconciler.ui.command import is_private
from reconciler.ui.server import is_loopback
from tests.support import eventually
from tests.support.rich_site import VALUE
from tests.support.site import command, daemon
from tests.support.stories import change_status


def get(port, path="/", method="GET", **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, headers={key.replace("_", "-"): value for key, value in headers.items()})
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "127.0.0.1:8080", "[::1]:8080"])
def test_these_hosts_are_this_machine(host):
    assert is_loopback(host)


@pytest.mark.parametrize("host", ["", ":80", "0.0.0.0:80", "localhost.example", "127.0.0.1.example", "localhost:1@a"])
def test_these_hosts_may_be_another(host):
    assert not is_loopback(host)


def test_a_server_is_private_only_on_loopback_and_with_no_proxy():
    assert is_private("127.0.0.1:8080", ())
    assert not is_private("0.0.0.0:8080", ()) and not is_private("127.0.0.1:8080", ["jobs.example"])


def test_the_command_serves_the_pages_and_follows_git(own_repo, tmp_path):
    arguments = command("ui", own_repo, "--listen", "127.0.0.1:0", "--interval", "1s")
    with daemon(arguments, tmp_path / "log", stdout=subprocess.PIPE, text=True) as process:
        port = int(re.search(r"http://127.0.0.1:(\d+)/", process.stdout.readline())[1])
        status, headers, body = get(port)
        assert status == 200 and "GPUs free" in body and "Damaged record" not in body
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert VALUE in get(port, "/matrix/vision/sweep.html")[2]
        assert get(port, If_None_Match=headers["ETag"])[0] == 304
        status, _, body = get(port, Host="pages.example")
        assert status == 403 and "GPUs" not in body
        assert (get(port, method="POST")[0], get(port, "/nothing")[0]) == (405, 404)
        change_status(own_repo, {live_path("vision/parked"): "{"})
        eventually(lambda: "Damaged record" in get(port)[2])
