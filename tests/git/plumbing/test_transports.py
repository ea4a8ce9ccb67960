"""Fetching and pushing over HTTP and SSH: credentials stay secret, and a hung transfer ends with its children."""

import base64
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from reconciler.git.plumbing.process import NoAnswer, at
from reconciler.git.status.branch import StatusBranch
from reconciler.model.errors import Unreachable
from reconciler.model.records import Changes, Summary
from tests.git.steps import configure
from tests.support.git_http import answer_with_git


class Host(BaseHTTPRequestHandler):
    """`git http-backend` behind basic authentication."""

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Authorization") != "Basic " + base64.b64encode(b"bot:s3cr@t").decode():
            self.wfile.write(b'HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
            return
        answer_with_git(self, self.server.root, self.path)

    do_POST = do_GET


@pytest.fixture
def host(remote, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.root = remote.path.parent
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def ssh(monkeypatch, tmp_path):
    def stand_in(text):
        (tmp_path / "ssh").write_text(text)
        monkeypatch.setenv("GIT_SSH_COMMAND", f"sh {tmp_path}/ssh")
        monkeypatch.setenv("GIT_SSH_VARIANT", "simple")

    stand_in('exec sh -c "$2"')
    return stand_in


def fetch_and_push(repository):
    repository.fetch(None)
    branch = StatusBranch(repository, "status")
    branch.fetch()
    return branch.write(branch.read(branch.tip()), Changes(summary=Summary("one")), "Begin", 100).commit


def test_a_password_in_the_url_works_and_is_not_stored(remote, opened, host, tmp_path):
    repository = opened(f"http://bot:s3cr%40t@{host}/remote.git")
    assert fetch_and_push(repository) == remote.tip("status")
    assert repository.name == f"http://{host}/remote.git"
    assert not [file for file in (tmp_path / "cache").rglob("*") if file.is_file() and b"s3cr" in file.read_bytes()]


def test_gits_own_credential_helper_is_used(remote, opened, host, tmp_path):
    (tmp_path / "credentials").write_text(f"http://bot:s3cr%40t@{host}\n")
    configure(f"[credential]\nhelper = store --file {tmp_path}/credentials\n")
    assert fetch_and_push(opened(f"http://{host}/remote.git")) == remote.tip("status")


@pytest.mark.parametrize("credential", ["bot:hunter2@", "hunter2@", "bot:hun/ter2@", ""])
def test_a_wrong_or_missing_credential_fails_and_is_not_shown(opened, host, credential):
    with pytest.raises(Unreachable) as failure:
        opened(f"http://{credential}{host}/remote.git").fetch(None)
    assert "ter2" not in str(failure.value)


@pytest.mark.parametrize("start", ["git@git.invalid:", "ssh://git@git.invalid"])
def test_ssh_works(remote, opened, ssh, start):
    assert fetch_and_push(opened(f"{start}{remote.path}")) == remote.tip("status")


def test_a_hung_fetch_blocks_no_look_up_and_ends_with_its_children(remote, opened, ssh, tmp_path):
    repository = opened(f"git@git.invalid:{remote.path}", timeout=2)
    repository.fetch(None)
    os.mkfifo(tmp_path / "alive")
    ssh(f"sleep 600 3>{tmp_path}/alive")
    with ThreadPoolExecutor() as pool:
        fetch = pool.submit(repository.fetch, None)
        with (tmp_path / "alive").open() as alive:
            assert dict(repository.tree(repository.resolve(None)).read(["a.yaml"])) == {"a.yaml": b"a: 1"}
            assert not fetch.done()
            # The pipe ends only when the child that holds it has.
            assert alive.read() == ""
    assert isinstance(fetch.exception(), Unreachable)


def test_a_command_that_is_ended_by_closing_is_no_sign_of_damage(tmp_path):
    os.mkfifo(tmp_path / "alive")
    git = at(tmp_path)
    with ThreadPoolExecutor() as pool:
        command = pool.submit(git.run, "-c", "alias.wait=!sleep 600 3>alive", "wait")
        with (tmp_path / "alive").open():
            while not wait([command], timeout=0.01).done:
                git.close()
    assert isinstance(command.exception(), NoAnswer)
