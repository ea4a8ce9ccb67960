"""What the HTTP server answers, and to whom."""

import socket
import threading
from contextlib import contextmanager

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


@contextmanager
def serving(secret=SECRET, unhealthy=str):
    woken = threading.Event()
    with listening("127.0.0.1:0", Endpoints(unhealthy, str, bytes, woken.set, secret.encode())) as port:
        yield port, woken


@pytest.mark.parametrize(
    ("secret", "headers", "body", "status"),
    [
        (SECRET, SIGNED, BODY, 202),
        (SECRET, {"X-Gitlab-Token": SECRET}, b"{}", 202),
        (SECRET, SIGNED, b"Hello, World?", 401),
        (SECRET, {"X-Gitlab-Token": "é"}, b"{}", 401),
        (SECRET, {}, BODY, 401),
        ("", {"X-Gitlab-Token": ""}, b"", 404),
        (SECRET, SIGNED | {"Content-Length": str(MAX_BYTES + 1)}, b"", 413),
        (SECRET, SIGNED | {"Content-Length": "-1"}, b"", 411),
    ],
)
def test_only_an_authentic_delivery_of_a_bounded_size_wakes_the_fetch(secret, headers, body, status):
    with serving(secret) as (port, woken):
        assert ask(port, "/webhook", body, headers).status == status
        assert woken.is_set() == (status == 202)


def test_a_delivery_that_never_ends_is_cut_off_and_gives_its_place_back(monkeypatch):
    monkeypatch.setattr(endpoints, "REQUEST_SECONDS", 0.3)
    monkeypatch.setattr(endpoints, "MAX_CONNECTIONS", 2)
    head = f"POST /webhook HTTP/1.1\r\nX-Gitlab-Token: {SECRET}\r\nContent-Length: 9\r\n\r\n"
    with serving() as (port, woken):
        for _ in range(2):
            with socket.create_connection(("127.0.0.1", port), 20) as slow:
                slow.sendall(head.encode())
                assert slow.recv(1) == b""
        assert eventually(lambda: ask(port, "/healthz").status == 200)
        assert not woken.is_set()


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
