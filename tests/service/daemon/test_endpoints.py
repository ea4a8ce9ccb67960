"""What the HTTP server answers, and to whom."""

import gzip
import logging
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from reconciler.forges.webhooks import MAX_BYTES
from reconciler.model.errors import Unreachable, UsageError
from reconciler.service.daemon import endpoints
from reconciler.service.daemon.endpoints import Endpoints, listening
from reconciler.service.daemon.workers import STUCK_AFTER, Workers
from tests.service.daemon.probing import ask
from tests.support import eventually

# The example in GitHub's "Validating webhook deliveries".
SECRET, BODY = "It's a Secret to Everybody", b"Hello, World!"
SIGNED = {"X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
DIGEST = SIGNED["X-Hub-Signature-256"].removeprefix("sha256=")


@contextmanager
def serving(secret=SECRET, unhealthy=str, metrics=bytes, address="127.0.0.1:0"):
    woken = threading.Event()
    with listening(address, Endpoints(unhealthy, str, metrics, woken.set, secret.encode())) as port:
        yield port, woken


def connect(port, sent=b"", host="127.0.0.1"):
    connection = socket.create_connection((host, port), 20)
    connection.sendall(sent)
    return connection


def read_to_end(connection):
    received = b""
    with suppress(ConnectionResetError):
        while chunk := connection.recv(2**16):
            received += chunk
    return received


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


UNFINISHED = f"POST /webhook HTTP/1.1\r\nHost: x\r\nX-Gitlab-Token: {SECRET}\r\nContent-Length: 9999\r\n\r\n".encode()


@pytest.mark.parametrize(
    ("secret", "headers", "body", "status"),
    [
        (SECRET, SIGNED, BODY, 202),
        (SECRET, {"X-Gitlab-Token": SECRET}, b"{}", 202),
        (SECRET, {"X-Gitea-Signature": DIGEST}, BODY, 202),
        (SECRET, {"X-Forgejo-Signature": DIGEST}, BODY, 202),
        (SECRET, {"X-Gitea-Signature": DIGEST, "X-Forgejo-Signature": DIGEST}, b"Hello, World?", 401),
        (SECRET, SIGNED, b"Hello, World?", 401),
        (SECRET, {"X-Gitlab-Token": "é"}, b"{}", 401),
        (SECRET, {}, BODY, 401),
        ("", {"X-Gitlab-Token": ""}, b"", 404),
        (SECRET, SIGNED | {"Content-Length": str(MAX_BYTES + 1)}, b"", 413),
        (SECRET, SIGNED | {"Content-Length": "-1"}, b"", 400),
        (SECRET, SIGNED | {"Transfer-Encoding": "chunked"}, b"0\r\n\r\n", 411),
        (SECRET, SIGNED | {"Content-Encoding": "gzip"}, gzip.compress(BODY, mtime=0), 401),
        ("é", {"X-Gitlab-Token": "é".encode()}, b"{}", 202),
    ],
)
def test_only_an_authentic_delivery_of_a_bounded_size_wakes_the_fetch(secret, headers, body, status):
    with serving(secret) as (port, woken):
        assert ask(port, "/webhook", body, headers).status == status
        assert woken.is_set() == (status == 202)


def test_a_delivery_of_the_largest_size_is_taken():
    with serving() as (port, _):
        assert ask(port, "/webhook", bytes(MAX_BYTES), {"X-Gitlab-Token": SECRET}).status == 202


@pytest.mark.parametrize("start", [b"GET /healthz HTTP/1.1\r\nX-Slow: ", UNFINISHED], ids=["head", "body"])
def test_a_client_that_trickles_is_cut_off_and_gives_its_place_back(monkeypatch, caplog, start):
    monkeypatch.setattr(endpoints, "REQUEST_SECONDS", 0.3)
    monkeypatch.setattr(endpoints, "MAX_CONNECTIONS", 1)
    with serving() as (port, woken), connect(port, start) as slow:
        give_up = time.monotonic() + 15
        with suppress(ConnectionError):
            while not select.select([slow], [], [], 0.02)[0]:
                assert time.monotonic() < give_up
                slow.sendall(b"x")
        assert read_to_end(slow) == b""
        assert eventually(lambda: ask(port, "/healthz").status == 200)
    assert not woken.is_set()
    assert not [each for each in caplog.records if each.levelno > logging.INFO]


def test_a_client_that_does_not_read_its_answer_gives_its_place_back(monkeypatch):
    monkeypatch.setattr(endpoints, "REQUEST_SECONDS", 0.3)
    monkeypatch.setattr(endpoints, "MAX_CONNECTIONS", 1)
    with serving(metrics=lambda: bytes(2**25)) as (port, _), connect(port, get("/metrics")) as deaf:
        assert eventually(lambda: ask(port, "/healthz").status == 200)
        assert len(read_to_end(deaf)) < 2**25


def test_a_connection_beyond_the_limit_is_dropped(monkeypatch):
    monkeypatch.setattr(endpoints, "MAX_CONNECTIONS", 3)
    with serving() as (port, _), ExitStack() as connections:
        *within, beyond = (connections.enter_context(connect(port)) for _ in range(4))
        assert read_to_end(beyond) == b""
        for each in within:
            each.sendall(get("/healthz"))
            assert read_to_end(each).endswith(b"ok\n")


@pytest.mark.parametrize(("path", "body"), [("/healthz?verbose", b"ok\n"), ("/nowhere", b"not found\n")])
def test_no_connection_is_kept_for_another_request(path, body):
    with serving() as (port, _), connect(port, get(path)) as connection:
        answer = read_to_end(connection)
    assert b"Connection: close" in answer
    assert answer.endswith(body)


def test_a_probe_is_answered_while_a_scrape_takes_long():
    scraping, finish = threading.Event(), threading.Event()

    def metrics():
        scraping.set()
        finish.wait(30)
        return b"up 1\n"

    with serving(metrics=metrics) as (port, _), connect(port, get("/metrics")) as scrape:
        assert scraping.wait(20)
        assert ask(port, "/healthz").status == 200
        finish.set()
        assert read_to_end(scrape).endswith(b"up 1\n")


def test_a_malformed_request_is_not_logged_but_a_handler_that_fails_is(caplog):
    with serving(metrics=lambda: 1 / 0) as (port, _), connect(port, b"GET / HTTP/9\r\n\0\r\n\r\n") as malformed:
        assert b" 400 " in read_to_end(malformed)
        with connect(port, b"GET /healthz HTTP/1.1\r\nHost: x\r\nExpect: \xff\r\n\r\n") as undecodable:
            assert read_to_end(undecodable).startswith(b"HTTP/1.1 ")
        assert ask(port, "/metrics").status == 500
    assert [each.exc_info[0] for each in caplog.records if each.levelno > logging.INFO] == [ZeroDivisionError]


def test_stopping_closes_open_connections_and_frees_the_port():
    threads = set(threading.enumerate())
    with serving() as (port, _):
        unfinished = connect(port, UNFINISHED)
        assert ask(port, "/metrics").status == 200
        began = time.monotonic()
    with unfinished:
        assert read_to_end(unfinished) == b""
    assert time.monotonic() - began < endpoints.REQUEST_SECONDS / 2
    assert set(threading.enumerate()) <= threads
    with serving(address=f"127.0.0.1:{port}"):
        assert ask(port, "/healthz").status == 200


def test_it_listens_on_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6 loopback")
    with serving(address="[::1]:0") as (port, _), connect(port, get("/healthz"), "::1") as connection:
        assert read_to_end(connection).endswith(b"ok\n")


def test_the_http_library_is_imported_only_to_listen():
    code = "import sys, reconciler.cli.main, reconciler.service.daemon.daemon; print('aiohttp.web' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("address", ["8080", "127.0.0.1:http", "127.0.0.1:65536", "127.0.0.1:{taken}"])
def test_an_address_that_cannot_be_listened_on_is_wrong_usage(address):
    nothing = Endpoints(str, str, bytes, print, b"")
    with serving() as (port, _), pytest.raises(UsageError), listening(address.format(taken=port), nothing):
        pass


def test_health_fails_for_work_that_is_stuck_but_not_for_an_outage_or_for_idleness():
    now, statuses = [0.0], []
    workers = Workers(lambda: now[0])

    def outage():
        raise Unreachable("down")

    with serving(unhealthy=workers.trouble) as (port, _):

        def much_later():
            now[0] += STUCK_AFTER + 1
            statuses.append(ask(port, "/healthz").status)

        workers.attempt("fetch", outage)
        much_later()
        workers.attempt("pass", much_later)
        much_later()
    assert statuses == [200, 503, 200]


def test_work_is_not_stuck_while_a_transfer_moves():
    now, troubles = [0.0], []
    workers = Workers(lambda: now[0])

    def long_fetch():
        for moves in (True, False):
            now[0] += STUCK_AFTER + 1
            if moves:
                workers.note_transfer()
            troubles.append(workers.trouble())

    workers.attempt("fetch", long_fetch)
    assert troubles == ["", "stuck: fetch"]
