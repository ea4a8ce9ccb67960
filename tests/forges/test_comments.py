"""The comment, against stand-ins for GitHub and GitLab."""

import json
import socket
import ssl
import subprocess
import threading
from base64 import b64encode

import pytest

from reconciler.forges import client
from reconciler.forges.comments import post_comment
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError
from tests.forges.stand_in import PREFIX, STRANGER, TOKEN, Host


@pytest.fixture
def web_proxy(host, monkeypatch):
    """A second server, for the proxy variables to name. It forwards nothing, and answers 407."""
    monkeypatch.delenv("no_proxy")
    with Host(host.kind) as server:
        server.mishaps = [(407, {}, {})]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A file with a self-signed certificate for 127.0.0.1, and its key."""
    path = tmp_path_factory.mktemp("tls") / "host.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", path]
    names = ["-subj", "/CN=host", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", "-x509", *key, *names, "-out", path], check=True, capture_output=True)
    return path


def test_each_key_has_one_comment_that_is_updated_in_place_on_any_page(host):
    for _ in range(230):
        host.add("chat", STRANGER)
    host.post("one")
    host.post("other", key="elsewhere")
    host.post("two")
    assert host.texts[230:] == ["two", "other"]


def test_an_unchanged_comment_is_not_written(host):
    host.post("one\n")
    host.write_status = 500
    assert "up to date" in host.post("one\n")


def test_a_comment_taken_for_spam_is_not_blamed_on_the_token(host):
    host.write_status = 422
    with pytest.raises(ReconcilerError, match="spam"):
        host.post("one")


@pytest.mark.parametrize("host", ["gitlab"], indirect=True)
def test_no_line_is_a_quick_action(host):
    host.post("/merge\n/close")
    assert host.texts == ["\\/merge\n\\/close"]


def test_a_token_that_is_read_only_or_absent_is_no_failure(host):
    host.write_status = 403
    assert "read-only" in host.post("one")
    assert "is not set" in host.post("one", **{host.token_variable: ""})


@pytest.mark.parametrize(
    ("mishap", "wait"),
    [
        ((429, {"Retry-After": "7"}, {}), 7),
        ((403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1"}, {}), 1),
        ((403, {}, {"message": "You have exceeded a secondary rate limit."}), 60),
        ((502, {}, {}), 1),
    ],
)
def test_a_rate_limit_or_a_failed_read_is_waited_out(host, mishap, wait):
    host.mishaps = [mishap]
    host.post("one")
    assert (host.texts, host.slept) == (["one"], [wait])


@pytest.mark.parametrize("seconds", ["0", "100", "3600"])
def test_waiting_is_bounded(host, seconds):
    host.mishaps = [(429, {"Retry-After": seconds}, {})] * 10
    with pytest.raises(Unreachable, match="rate limit"):
        host.post("one")
    assert sum(host.slept) <= 180


@pytest.mark.parametrize("host", ["github"], indirect=True)
def test_a_renamed_repository_gets_its_comment(host):
    host.post("one", GITHUB_REPOSITORY="lab/old-name")
    host.post("two", GITHUB_REPOSITORY="lab/old-name")
    assert host.texts == ["two"]


@pytest.mark.parametrize("path", ["/elsewhere", f"{PREFIX}-elsewhere"])
def test_a_redirect_that_leaves_the_api_is_not_followed(host, path):
    host.mishaps = [(302, {"Location": host.origin + path}, {})]
    with pytest.raises(ReconcilerError, match="redirect"):
        host.post("one")
    assert path not in host.paths


def test_a_redirect_that_never_ends_is_an_error(host):
    host.mishaps = [(302, {"Location": f"{host.url}/again"}, {})] * 10
    with pytest.raises(ReconcilerError, match="redirect"):
        host.post("one")


@pytest.mark.parametrize("token", ["wrong-s3cret", "s3cret\nx"])
def test_a_bad_token_is_an_error_that_does_not_show_it(host, token):
    with pytest.raises(ReconcilerError, match=host.token_variable) as raised:
        host.post("one", **{host.token_variable: token})
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("body", ["<html>", [1], [{"body": 1}]])
def test_an_answer_of_another_shape_is_a_clear_error(host, body):
    host.mishaps = [(200, {}, body)]
    with pytest.raises(ReconcilerError, match="API address"):
        host.post("one")


@pytest.mark.parametrize("mishap", [(502, {}, {}), (503, {"Retry-After": "1"}, {}), (None, {}, b"")])
def test_a_post_that_may_have_been_carried_out_is_not_sent_again(host, mishap):
    host.mishaps = [(200, {}, []), mishap]
    with pytest.raises(Unreachable):
        host.post("one")
    assert len(host.paths) == 2


def test_a_redirect_to_another_server_is_not_followed(host, web_proxy):
    host.mishaps = [(307, {"Location": f"{web_proxy.url}/user"}, {})]
    with pytest.raises(ReconcilerError, match="redirect"):
        host.post("one")
    assert web_proxy.paths == []


@pytest.mark.parametrize("raw", [f"{TOKEN}\r\n\r\n", f"HTTP/1.0 200 OK\r\nno header {TOKEN}\r\n\r\n"])
def test_a_broken_answer_that_echoes_the_token_puts_it_in_no_message_or_log(host, caplog, raw):
    host.mishaps = [(None, {}, raw.encode())]
    with pytest.raises(ReconcilerError) as raised:
        host.post("one")
    assert TOKEN not in str(raised.value) + caplog.text


def test_a_host_that_refuses_or_never_answers_is_unreachable(host, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT", 0.05)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = {host.url_variable: f"http://127.0.0.1:{silent.getsockname()[1]}"}
        with pytest.raises(Unreachable, match="Connection refused"):
            host.post("one", **address)
        silent.listen()
        with pytest.raises(Unreachable, match="TimeoutError"):
            host.post("one", **address)


def test_netrc_does_not_replace_the_token(host, tmp_path, monkeypatch):
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login someone password other")
    (tmp_path / ".netrc").chmod(0o600)
    monkeypatch.setenv("HOME", str(tmp_path))
    host.post("one")
    assert {each["Authorization"] for each in host.headers} == {f"Bearer {TOKEN}"}


def test_a_certificate_is_trusted_only_if_the_systems_store_has_it(host, certificate, monkeypatch):
    serve_tls(host, certificate)
    with pytest.raises(Unreachable, match="certificate verify failed"):
        host.post("one")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    host.post("one")
    assert host.texts == ["one"]


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """A folder with a private authority's certificate, and one for 127.0.0.1 that it has signed, each with its key."""
    folder = tmp_path_factory.mktemp("private")
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    for name, options in (("ca", []), ("host", signed)):
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run([*new, *files, *options], cwd=folder, check=True, capture_output=True)
    return folder


def serve_tls(host, *files):
    """Has the host speak TLS with this certificate and key, and returns its context."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)
    host.get_request = lambda: (context.wrap_socket(host.socket.accept()[0], server_side=True), None)
    host.environ[host.url_variable] = host.url.replace("http:", "https:")
    return context


@pytest.mark.parametrize("host", ["gitlab"], indirect=True)
@pytest.mark.parametrize("passed", ["ca.crt", "host.crt"])
def test_the_certificates_that_gitlabs_runner_passes_are_trusted_also_without_their_root(host, private, passed):
    serve_tls(host, private / "host.crt", private / "host.key")
    host.post("one", CI_SERVER_TLS_CA_FILE=str(private / passed))
    assert host.texts == ["one"]


@pytest.mark.parametrize("host", ["gitlab"], indirect=True)
def test_the_runners_authority_adds_to_the_systems_store_and_trusts_no_other(host, private, certificate, monkeypatch):
    serve_tls(host, certificate)
    with pytest.raises(Unreachable, match="certificate"):
        host.post("one", CI_SERVER_TLS_CA_FILE=str(private / "ca.crt"))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    host.post("one", CI_SERVER_TLS_CA_FILE=str(private / "ca.crt"))
    assert host.texts == ["one"]


@pytest.mark.parametrize("host", ["gitlab"], indirect=True)
def test_the_runners_client_certificate_is_shown(host, private):
    context = serve_tls(host, private / "host.crt", private / "host.key")
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(private / "ca.crt")
    files = {"CA": "ca.crt", "CERT": "host.crt", "KEY": "host.key"}
    host.post("one", **{f"CI_SERVER_TLS_{part}_FILE": str(private / name) for part, name in files.items()})
    assert host.texts == ["one"]


@pytest.mark.parametrize("host", ["gitlab"], indirect=True)
@pytest.mark.parametrize("variable", ["CI_SERVER_TLS_CA_FILE", "CI_SERVER_TLS_CERT_FILE"])
@pytest.mark.parametrize("name", ["absent", "host.key"])
def test_a_file_of_the_runner_that_holds_no_certificate_is_named(host, private, variable, name):
    with pytest.raises(UsageError, match=variable):
        host.post("one", **{variable: str(private / name)})


def test_a_certificate_that_is_not_trusted_gets_advice_other_than_to_try_later(host, certificate):
    serve_tls(host, certificate)
    with pytest.raises(Unreachable, match="SSL_CERT_FILE") as raised:
        host.post("one")
    assert "later" not in str(raised.value)


@pytest.mark.parametrize("prefix", ["http://", ""])
@pytest.mark.parametrize(("typed", "password"), [("p%40%C3%9F", "p@ß"), ("12#x/y?z", "12#x/y?z")])
def test_the_proxy_is_used_with_its_credentials_unless_no_proxy_names_the_host(
    host, web_proxy, monkeypatch, prefix, typed, password
):
    monkeypatch.setenv("http_proxy", f"{prefix}me:{typed}@127.0.0.1:{web_proxy.server_port}")
    with pytest.raises(ReconcilerError, match="407"):
        host.post("one")
    assert web_proxy.paths[0].startswith(host.url)
    assert web_proxy.headers[0]["Proxy-Authorization"] == f"Basic {b64encode(f'me:{password}'.encode()).decode()}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    host.post("one")
    assert (host.texts, len(web_proxy.paths)) == (["one"], 1)


def test_the_proxy_for_https_is_asked_for_a_tunnel_and_sees_no_token(host, web_proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", web_proxy.origin)
    with pytest.raises(Unreachable):
        host.post("one", **{host.url_variable: host.url.replace("http:", "https:")})
    assert web_proxy.paths == [f"127.0.0.1:{host.server_port}"]
    assert TOKEN not in str(web_proxy.headers[0])


def test_a_job_for_a_push_posts_nothing(host, tmp_path):
    (tmp_path / "event.json").write_text('{"ref": "refs/heads/main"}')
    assert "No comment" in host.post("one", CI_MERGE_REQUEST_IID="")
    assert host.paths == []


@pytest.mark.parametrize("host", ["github"], indirect=True)
@pytest.mark.parametrize(("pull_request", "texts"), [(None, []), ({"merged": False}, ["one"])])
def test_a_job_for_a_comment_posts_on_a_pull_request_and_not_on_an_issue(host, tmp_path, pull_request, texts):
    """Gitea's events have the key for an issue too, with null."""
    (tmp_path / "event.json").write_text(json.dumps({"issue": {"number": 7, "pull_request": pull_request}}))
    host.post("one")
    assert host.texts == texts


@pytest.mark.parametrize("host", ["gitlab"], indirect=True)
def test_a_merge_train_leaves_the_comment_that_was_reviewed(host):
    host.post("first", CI_MERGE_REQUEST_EVENT_TYPE="detached")
    host.post("reviewed", CI_MERGE_REQUEST_EVENT_TYPE="merged_result")
    assert "merge train" in host.post("with those ahead", CI_MERGE_REQUEST_EVENT_TYPE="merge_train")
    assert host.texts == ["reviewed"]


@pytest.mark.parametrize("host", ["gitlab"], indirect=True)
def test_a_missing_token_is_blamed_on_a_protected_variable_but_not_in_a_fork(host):
    assert "Protect variable" in host.post("one", GITLAB_TOKEN="", CI_PROJECT_ID="42")
    assert "Protect variable" not in host.post("one", GITLAB_TOKEN="", CI_PROJECT_ID="43")


def test_no_host_is_assumed():
    with pytest.raises(UsageError, match="GITHUB_API_URL"):
        post_comment("one", "plan", {})
