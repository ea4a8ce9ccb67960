"""A GitHub App's tokens. GitHub's API is a stand-in that keeps to its docs, and the Git transfers are real."""

import base64
import json
import os
import secrets
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from reconciler.forges import github_app
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.notifications import Message
from reconciler.model.times import MINUTE, format_instant
from reconciler.service.notifications.receivers import Receivers
from reconciler.service.specs.source import Source
from tests.git.steps import configure, script
from tests.support import ROOT
from tests.support.certificates import Authority, check_strictly, pem_of
from tests.support.deployment import pod_environment
from tests.support.git_http import answer_with_git
from tests.support.repos import git, write_files
from tests.support.site import call, job, queue
from tests.support.stand_in import serving

ID, KEY_FILE, HOST = (f"RECONCILER_GITHUB_APP_{name}" for name in ("ID", "KEY_FILE", "HOST"))


@pytest.fixture(scope="module")
def key():
    return rsa.generate_private_key(65537, 2048)


def decoded(part):
    return base64.urlsafe_b64decode(part + "==")


class GitHub:
    """An Enterprise Server with the App 41, installed as 7 on ml/remote. It is the product's clock as well."""

    def __init__(self, root, key):
        self.root, self.key, self.now, self.host = root, key, time.time(), ""
        self.permissions = {"contents": "write", "issues": "write"}
        self.tokens, self.asked, self.used, self.api_requests = {}, [], [], 0
        self.api_fault = self.git_fault = None
        self.reported = []
        """The paths of the API that were asked with an installation's token."""

    def time(self):
        return self.now

    @property
    def url(self):
        return f"https://{self.host}/ml/remote.git"

    def __call__(self, exchange):
        if exchange.path.startswith("/api/v3/"):
            self.api_requests += 1
            exchange.answer(*(self.api_fault or self._api(exchange)))
            return
        login = base64.b64decode(exchange.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        token = login.removeprefix("x-access-token:")
        if token == login or self.tokens.get(token, 0) <= self.now:
            exchange.answer(401, None, {"WWW-Authenticate": 'Basic realm="GitHub"'})
        elif self.git_fault:
            exchange.answer(*self.git_fault)
        else:
            self.used.append(token)
            answer_with_git(exchange, self.root, exchange.path.removeprefix("/ml"))

    def _api(self, exchange):
        signed = exchange.headers["Authorization"].removeprefix("Bearer ")
        if signed in self.tokens:
            self.reported.append(exchange.path)
            return 200, []
        if not self._is_the_app(signed):
            return 401, {"message": f"Bad credentials: {signed}"}
        request = exchange.command, exchange.path.removeprefix("/api/v3")
        if request == ("GET", "/repos/ml/renamed/installation"):
            return 301, {}, {"Location": f"https://{self.host}/api/v3/repositories/99/installation"}
        if request in (("GET", "/repos/ml/remote/installation"), ("GET", "/repositories/99/installation")):
            return 200, {"id": 7, "permissions": self.permissions}
        if request != ("POST", "/app/installations/7/access_tokens"):
            return 404, {"message": "Not Found"}
        self.asked.append(json.loads(exchange.body))
        token = f"ghs_{secrets.token_hex(18)}"
        self.tokens[token] = int(self.now) + 60 * MINUTE
        return 201, {"token": token, "expires_at": format_instant(self.tokens[token])}

    def _is_the_app(self, signed):
        header, claims, signature = signed.split(".")
        try:
            content = f"{header}.{claims}".encode()
            self.key.public_key().verify(decoded(signature), content, padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            return False
        claims = json.loads(decoded(claims))
        return claims["iss"] == "41" and claims["iat"] <= self.now < claims["exp"] <= self.now + 10 * MINUTE


@pytest.fixture
def authority(tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    for name in ("SSL_CERT_FILE", "GIT_SSL_CAINFO"):
        monkeypatch.setenv(name, str(authority.path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return authority


@pytest.fixture
def github(tmp_path, key, authority, monkeypatch):
    github = GitHub(tmp_path, key)
    (tmp_path / "app.pem").write_text(pem_of(key))
    monkeypatch.setattr(github_app, "time", github)
    with serving(github, authority.server_context()) as github.host:
        for name, value in {ID: "41\n", KEY_FILE: tmp_path / "app.pem", HOST: github.host}.items():
            monkeypatch.setenv(name, str(value))
        yield github


def test_apply_fetches_and_pushes_with_one_narrow_token_that_shows_nowhere(github, remote, tmp_path, monkeypatch):
    script(tmp_path / "bin/git", f'echo "$@" >>{tmp_path}/arguments; exec {shutil.which("git")} "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    check_strictly(monkeypatch)
    configure("[credential]\nhelper = store\n")
    remote.commit({"a.yaml": queue(), "train.yaml": job("train")})
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    done = call("apply", github.url)
    assert done.status == 0, done
    assert len(remote.git("branch").splitlines()) == 2
    assert github.asked == [{"repositories": ["remote"], "permissions": {"contents": "write"}}]
    files = [path.read_bytes() for top in (Path.home(), tmp_path) for path in top.rglob("*") if path.is_file()]
    assert b"credential." in (tmp_path / "arguments").read_bytes()
    assert b"git-remote-https" in (tmp_path / "trace").read_bytes()
    assert [text for text in (*files, repr(done).encode()) if github.used[0].encode() in text] == []


def test_a_job_is_reported_with_a_token_of_its_own_once_the_app_has_those_permissions(
    github, remote, tmp_path, monkeypatch
):
    monkeypatch.setenv("RECONCILER_SECRET_DIR", str(tmp_path))
    commit = remote.commit({"a.yaml": queue()})
    message = Message("ml/x", "success", "succeeded", commit=commit)
    with closing(Source(github.url, commits_only=True)) as source:
        source.fetch()
        with pytest.raises(Unreachable, match="statuses and pull_requests"):
            Receivers(source).send("pull-request", message)
        github.permissions |= {"statuses": "write", "pull_requests": "write"}
        Receivers(source).send("pull-request", message)
    assert github.asked[-1]["permissions"] == {"statuses": "write", "pull_requests": "write"}
    assert github.reported == [
        f"/api/v3/repos/ml/remote/{path}" for path in (f"statuses/{commit}", f"commits/{commit}/pulls")
    ]


def test_the_deployment_signs_in_with_the_secret_that_the_docs_describe(github, remote, key, tmp_path, monkeypatch):
    deployment = next(yaml.safe_load_all((ROOT / "deploy/base/deployment.yaml").read_text()))
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    secret = {"repo": github.url, "github-app-id": "41", "github-app-key": pem_of(key), "github-app-host": github.host}
    write_files(tmp_path / "var/run/secrets/git", secret)
    for name in (ID, KEY_FILE, HOST):
        monkeypatch.delenv(name)
    for name, value in pod_environment(container, secret).items():
        monkeypatch.setenv(name, value.replace("/var/", f"{tmp_path}/var/"))
    with closing(Source(os.environ["RECONCILER_REPO"])) as source:
        source.fetch()
    assert github.used


def test_a_clone_on_disk_uses_the_app_for_its_remote(github, remote):
    git(remote.work, "remote", "set-url", "origin", github.url)
    with closing(Source(str(remote.work), commits_only=True)) as source:
        source.fetch()
    assert github.used


def test_a_token_is_renewed_before_it_ends_and_outlasts_an_outage_of_the_api(github):
    tokens = github_app.tokens_for(github.url)
    first = tokens.token()
    github.now += 40 * MINUTE
    assert tokens.token() == first
    github.now += 10 * MINUTE
    second = tokens.token()
    assert (second != first, len(github.tokens)) == (True, 2)

    github.api_fault, github.api_requests = (502, {}), 0
    github.now += 55 * MINUTE
    assert [tokens.token() for _ in range(5)] == [second] * 5
    assert github.api_requests == 1
    github.now += 5 * MINUTE
    with pytest.raises(Unreachable, match="502"):
        tokens.token()
    github.api_fault = None
    assert github.tokens[tokens.token()] > github.now


def test_a_revoked_token_is_replaced_with_the_key_that_is_in_the_file_by_then(github, remote, tmp_path):
    with closing(Source(github.url)) as source:
        source.fetch()
        github.tokens.clear()
        github.key = rsa.generate_private_key(65537, 2048)
        (tmp_path / "app.pem").write_text(pem_of(github.key), newline="\r\n")
        with pytest.raises(Unreachable) as error:
            source.fetch()
        github.now += MINUTE
        source.fetch()
    assert len(set(github.used)) == 2
    assert "ghs_" not in str(error.value)


def test_a_rate_limit_is_kept_to(github):
    tokens, github.api_fault = github_app.tokens_for(github.url), (403, {}, {"Retry-After": 120})
    for _ in range(3):
        with pytest.raises(Unreachable, match="rate limit"):
            tokens.token()
        github.now += 40
    github.api_fault = None
    assert (tokens.token() in github.tokens, github.api_requests) == (True, 3)


@pytest.mark.parametrize("redirected", ["api", "git"])
def test_no_redirect_to_another_host_is_followed(github, authority, redirected):
    def elsewhere(exchange):
        received.append(exchange.headers.get("Authorization"))
        exchange.answer(401, None, {"WWW-Authenticate": 'Basic realm="other"'})

    received = []
    with serving(elsewhere, authority.server_context()) as other, closing(Source(github.url)) as source:
        path = {"api": "api/v3/repositories/99/installation", "git": "ml/remote.git/info/refs?service=git-upload-pack"}
        setattr(github, f"{redirected}_fault", (302, {}, {"Location": f"https://{other}/{path[redirected]}"}))
        with pytest.raises(Unreachable):
            source.fetch()
    assert received == []


def test_another_host_gets_neither_the_jwt_nor_a_token_even_by_gits_own_rewriting(github, authority):
    def elsewhere(exchange):
        received.append(exchange.headers.get("Authorization"))
        exchange.answer(401, None, {"WWW-Authenticate": 'Basic realm="other"'})

    received = []
    with serving(elsewhere, authority.server_context()) as other:
        configure(f'[url "https://{other}/"]\ninsteadOf = https://{github.host}/\n')
        for url in (f"https://{other}/ml/remote.git", github.url):
            with closing(Source(url)) as source, pytest.raises(Unreachable):
                source.fetch()
    assert set(received) == {None}


@pytest.mark.parametrize("url", ["git@{}:ml/remote.git", "http://{}/ml/remote", "https://me:own@{}/ml/remote"])
def test_a_deploy_key_or_a_password_in_the_url_is_left_to_git(github, url):
    assert github_app.tokens_for(url.format(github.host)) is None


def test_each_kind_of_host_has_its_api():
    assert list(map(github_app.api_url, ["github.com", "acme.ghe.com", "git.example:8443"])) == [
        "https://api.github.com",
        "https://api.acme.ghe.com",
        "https://git.example:8443/api/v3",
    ]


def test_a_renamed_repository_and_an_app_that_only_reads_get_a_token_to_match(github, monkeypatch):
    github.permissions = {"contents": "read"}
    monkeypatch.setenv(HOST, f"https://{github.host}/\n")
    github_app.tokens_for(f"https://{github.host}/ml/renamed/").token()
    assert github.asked == [{"repository_ids": [99], "permissions": {"contents": "read"}}]


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [("id", ID), ("repository", "Install the App on ml/other"), ("permission", "Contents"), ("tls", "SSL_CERT_FILE")],
)
def test_a_refusal_says_what_to_do_and_quotes_no_jwt(github, monkeypatch, mistake, advice):
    if mistake == "id":
        monkeypatch.setenv(ID, "7")
    elif mistake == "permission":
        github.permissions = {}
    elif mistake == "tls":
        monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(Unreachable, match=advice) as error:
        github_app.tokens_for(github.url.replace("remote", "other") if mistake == "repository" else github.url).token()
    assert "eyJ" not in str(error.value)


@pytest.mark.parametrize("mistake", ["unset", "the key itself", "empty", "a client secret", "another kind of key"])
def test_a_wrong_key_is_refused_at_once_and_not_shown(github, key, tmp_path, monkeypatch, mistake):
    if mistake in ("unset", "the key itself"):
        monkeypatch.setenv(KEY_FILE, "" if mistake == "unset" else pem_of(key))
    other = pem_of(ec.generate_private_key(ec.SECP256R1()))
    (tmp_path / "app.pem").write_text({"a client secret": "BEGIN", "another kind of key": other}.get(mistake, ""))
    with pytest.raises(UsageError, match="private key") as error:
        Source(github.url)
    assert ("BEGIN" in str(error.value), github.api_requests) == (False, 0)
