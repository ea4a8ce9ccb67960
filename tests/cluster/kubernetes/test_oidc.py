"""The legacy OIDC auth-provider, with an issuer that accepts each refresh token once."""

import base64
import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import jwt
import pytest
import yaml

from reconciler.cluster.kubernetes import fingerprint
from reconciler.model.errors import Unreachable
from tests.support.certificates import check_strictly
from tests.support.stand_in import serving


def id_token(number, life):
    return jwt.encode({"exp": int(time.time()) + life, "jti": str(number)}, None, "none")


class Issuer:
    """Gives ID tokens that the server accepts. Each replaces the last, as each refresh token does."""

    def __init__(self, server):
        self._server = server
        self.url = self.endpoint = ""
        self.renewals = self.requests = 0
        self.left_out = ""
        self.secret_in = "header"

    def __call__(self, exchange):
        self.requests += 1
        if exchange.path == "/.well-known/openid-configuration":
            return exchange.answer(200, {"token_endpoint": self.endpoint or f"{self.url}/token"})
        form = dict(parse_qsl(exchange.body.decode()))
        logins = {
            "header": exchange.headers.get("Authorization") == f"Basic {base64.b64encode(b'cli:hunter2').decode()}",
            "form": (form.get("client_id"), form.get("client_secret")) == ("cli", "hunter2"),
            "nowhere": form.get("client_id") == "cli",
        }
        if not logins[self.secret_in]:
            return exchange.answer(401, {"error": "invalid_client"})
        if form["refresh_token"] != f"refresh-{self.renewals}":
            return exchange.answer(400, {"error": "invalid_grant", "error_description": form["refresh_token"]})
        self.renewals += self.left_out != "refresh_token"
        answer = {"id_token": id_token(self.requests, 3600), "refresh_token": f"refresh-{self.renewals}"}
        self._server.accepted = {answer["id_token"]}
        answer.pop(self.left_out, None)
        return exchange.answer(200, answer | {"access_token": "unused", "token_type": "Bearer"})

    def kubeconfig(self, **changed):
        """A kubeconfig whose ID token has expired. None leaves a key out."""
        config = {
            "idp-issuer-url": self.url,
            "idp-certificate-authority": str(self._server.authority.path),
            "client-id": "cli",
            "client-secret": "hunter2",
            "id-token": id_token(0, -60),
            "refresh-token": "refresh-0",
        } | {key.replace("_", "-"): value for key, value in changed.items()}
        provider = {"name": "oidc", "config": {key: value for key, value in config.items() if value}}
        return self._server.kubeconfig({"auth-provider": provider})


@pytest.fixture
def issuer(server):
    issuer = Issuer(server)
    with serving(issuer, server.authority.server_context()) as address:
        issuer.url = f"https://{address}"
        yield issuer


def saved(path):
    return yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]


def test_each_rotated_refresh_token_is_saved_and_nothing_else_changes(server, issuer, tmp_path):
    real = issuer.kubeconfig()
    real.chmod(0o640)
    before, path = yaml.safe_load(real.read_text()), tmp_path / "link"
    path.symlink_to(real)
    read = server.reader(path)
    read()
    first = fingerprint(path)
    server.accepted = set()
    read()
    tokens = {"refresh-token": "refresh-2", "id-token": server.seen[-1]}
    before["users"][0]["user"]["auth-provider"]["config"] |= tokens
    assert yaml.safe_load(real.read_text()) == before
    assert (path.is_symlink(), stat.S_IMODE(real.stat().st_mode), fingerprint(path)) == (True, 0o640, first)
    assert server.reader(path)() == []
    assert issuer.renewals == 2
    path.write_text(path.read_text().replace("cli", "another"))
    assert fingerprint(path) != first


def test_the_tokens_go_to_the_file_that_has_the_user(server, issuer, tmp_path, monkeypatch):
    path = issuer.kubeconfig()
    (tmp_path / "first").write_text("current-context: test")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'first'}{os.pathsep}{path}")
    server.reader(None)()
    assert (saved(path)["refresh-token"], (tmp_path / "first").read_text()) == ("refresh-1", "current-context: test")


def test_connections_that_start_together_spend_the_refresh_token_once(server, issuer):
    path = issuer.kubeconfig()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: server.reader(path)(), range(4))) == [[]] * 4
    assert issuer.requests == 2


def test_a_refresh_token_outlives_the_process_while_the_kubeconfig_cannot_be_written(server, issuer, monkeypatch):
    path = issuer.kubeconfig()
    # A file's mode would not stop root, but kubectl's lock does.
    path.with_name("config.lock").touch()
    monkeypatch.setattr("time.sleep", lambda _: None)
    for _ in range(2):
        server.accepted = set()
        assert server.reader(path)() == []
    (spare,) = (each for each in path.home().rglob("*.json"))
    assert (saved(path)["refresh-token"], stat.S_IMODE(spare.stat().st_mode)) == ("refresh-0", 0o600)
    path.with_name("config.lock").unlink()
    server.accepted = set()
    server.reader(path)()
    assert (saved(path)["refresh-token"], spare.exists()) == ("refresh-3", False)


def test_a_refresh_token_is_not_spent_where_its_successor_might_not_be_saved(server, issuer, monkeypatch):
    path = issuer.kubeconfig()
    monkeypatch.setenv("XDG_STATE_HOME", str(path))
    with pytest.raises(Unreachable, match="XDG_STATE_HOME"):
        server.reader(path)()
    assert issuer.renewals == 0


def test_a_refresh_token_that_comes_with_no_id_token_is_saved_too(server, issuer):
    issuer.left_out, path = "id_token", issuer.kubeconfig()
    with pytest.raises(Unreachable, match="no id_token"):
        server.reader(path)()
    assert saved(path)["refresh-token"] == "refresh-1"


def test_an_issuer_that_does_not_rotate_keeps_its_refresh_token(server, issuer):
    issuer.left_out, path = "refresh_token", issuer.kubeconfig()
    assert server.reader(path)() == []
    assert saved(path)["refresh-token"] == "refresh-0"


def test_with_no_authority_stated_the_issuers_certificate_is_checked_against_the_systems(server, issuer, monkeypatch):
    path = issuer.kubeconfig(idp_certificate_authority=None)
    with pytest.raises(Unreachable, match="idp-certificate-authority"):
        server.reader(path)()
    assert issuer.requests == 0
    monkeypatch.setenv("SSL_CERT_FILE", str(server.authority.path))
    assert server.reader(path)() == []


def test_no_token_is_sent_to_an_endpoint_without_tls(server, issuer):
    asked = []
    with serving(asked.append) as address, pytest.raises(Unreachable, match="https://"):
        issuer.endpoint = f"http://{address}/token"
        server.reader(issuer.kubeconfig())()
    assert asked == []


@pytest.mark.parametrize("form", ["no id-token", "no secret", "secret in the form", "relative path", "data"])
def test_the_forms_that_kubectl_takes_work(server, issuer, monkeypatch, form):
    check_strictly(monkeypatch)
    data = base64.b64encode(server.authority.path.read_bytes()).decode()
    changed, issuer.secret_in = {
        "no id-token": ({"id_token": None}, "header"),
        "no secret": ({"client_secret": None}, "nowhere"),
        "secret in the form": ({}, "form"),
        "relative path": ({"idp_certificate_authority": server.authority.path.name}, "header"),
        "data": ({"idp_certificate_authority": None, "idp_certificate_authority_data": data}, "header"),
    }[form]
    assert server.reader(issuer.kubeconfig(**changed))() == []


@pytest.mark.parametrize("refresh_token", ["spent-hunter2", None])
def test_a_login_that_has_ended_says_so_and_the_next_is_taken_up(server, issuer, refresh_token):
    read = server.reader(issuer.kubeconfig(refresh_token=refresh_token))
    with pytest.raises(Unreachable, match="Log in again") as error:
        read()
    assert "hunter2" not in str(error.value)
    issuer.kubeconfig()
    assert read() == []
