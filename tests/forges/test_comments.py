"""The comment, against a Git host on loopback that pages, limits and refuses as GitHub and GitLab document."""

import json
import os
import socket
import ssl
import subprocess
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from reconciler.forges import client
from reconciler.forges.comments import post_comment
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError

TOKEN = "s3cret-token"
PREFIX = "/api/v3"
US, STRANGER = {"id": 1, "type": "Bot"}, {"id": 2, "type": "User"}
ROUTES = {
    "github": ("/repos/lab/jobs/issues/7/comments", "PATCH", "/repos/lab/jobs/issues/comments"),
    "gitlab": ("/projects/42/merge_requests/7/notes", "PUT", "/projects/42/merge_requests/7/notes"),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        self.server.headers.append(self.headers)
        status, headers, body = self.server.answer(self, json.loads(sent or "{}").get("body"))
        if status is None:
            self.wfile.write(body)
            return
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_PUT = do_PATCH = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


class Host(HTTPServer):
    def __init__(self, kind):
        super().__init__(("127.0.0.1", 0), Handler)
        self.kind, self.origin = kind, f"http://127.0.0.1:{self.server_port}"
        self.url, self.user = self.origin + PREFIX, US
        self.comments, self.paths, self.headers, self.slept, self.write_status = [], [], [], [], None
        self.mishaps = []
        """The next answers, as status, headers and body. With no status, the body is sent as raw bytes."""

    def add(self, body, user):
        role = "user" if self.kind == "github" else "author"
        self.comments.append({"id": len(self.comments), "body": body, role: user})

    def answer(self, request, body):
        url, (listing, edit, edited) = urlsplit(request.path.removeprefix(PREFIX)), ROUTES[self.kind]
        if self.mishaps:
            return self.mishaps.pop(0)
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}, {"message": request.headers["Authorization"]}
        if url.path == "/user":
            return (403, {}, {}) if self.kind == "github" and self.user["type"] == "Bot" else (200, {}, self.user)
        if url.path.startswith("/repos/lab/old-name/"):
            moved = self.origin + request.path.replace("old-name", "jobs")
            return 301 if request.command == "GET" else 307, {"Location": moved}, {}
        if (request.command, url.path) == ("GET", listing):
            size, page = (int(parse_qs(url.query)[name][0]) for name in ("per_page", "page"))
            more = {"Link": f'<{self.url}{listing}?page={page + 1}>; rel="next"'}
            return 200, more if self.comments[page * size :] else {}, self.comments[(page - 1) * size : page * size]
        if self.write_status:
            return self.write_status, {}, {}
        if (request.command, url.path) == ("POST", listing):
            self.add(body, self.user)
            return 201, {}, self.comments[-1]
        if (request.command, url.path.rpartition("/")[0]) == (edit, edited):
            self.comments[int(url.path.rpartition("/")[2])]["body"] = body
            return 200, {}, {}
        return 404, {}, {}

    def post(self, text, key="plan", **environ):
        return post_comment(text, key, self.environ | environ)

    @property
    def texts(self):
        return [each["body"].rpartition("-->\n\n")[2] for each in self.comments]


@pytest.fixture(params=ROUTES)
def host(request, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    event = tmp_path / "event.json"
    event.write_text('{"pull_request": {"number": 7}}')
    with Host(request.param) as host:
        host.token_variable = f"{host.kind.upper()}_TOKEN"
        host.url_variable = "GITHUB_API_URL" if host.kind == "github" else "CI_API_V4_URL"
        host.environ = {host.token_variable: TOKEN} | (
            {"GITHUB_API_URL": host.url, "GITHUB_EVENT_PATH": str(event), "GITHUB_REPOSITORY": "lab/jobs"}
            if host.kind == "github"
            else {"CI_API_V4_URL": host.url, "CI_MERGE_REQUEST_IID": "7", "CI_MERGE_REQUEST_PROJECT_ID": "42"}
        )
        monkeypatch.setattr(client.time, "sleep", host.slept.append)
        threading.Thread(target=host.serve_forever, args=(0.01,)).start()
        yield host
        host.shutdown()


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


def test_a_copy_of_the_comment_by_someone_else_is_left_alone(host):
    host.post("one")
    body = host.comments.pop()["body"]
    host.add(body, STRANGER)
    host.add(f"> {body}", US)
    host.post("two")
    assert host.texts == ["one", "one", "two"]


def test_an_unchanged_comment_is_not_written(host):
    host.post("one\n")
    host.write_status = 500
    assert "up to date" in host.post("one\n")


def test_a_personal_token_updates_its_own_comment_and_not_a_bots(host):
    host.post("by a bot")
    host.user = {"id": 3, "type": "User"}
    host.post("one")
    host.post("two")
    assert host.texts == ["by a bot", "two"]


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
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    host.get_request = lambda: (context.wrap_socket(host.socket.accept()[0], server_side=True), None)
    address = {host.url_variable: host.url.replace("http:", "https:")}
    with pytest.raises(Unreachable, match="certificate verify failed"):
        host.post("one", **address)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    host.post("one", **address)
    assert host.texts == ["one"]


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


def test_no_host_is_assumed():
    with pytest.raises(UsageError, match="GITHUB_API_URL"):
        post_comment("one", "plan", {})
