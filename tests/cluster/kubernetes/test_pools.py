"""Proxies and certificates are treated as kubectl treats them."""

import base64
import select
import socket
from contextlib import closing, suppress
from socketserver import StreamRequestHandler

import pytest

from reconciler.cluster.api import Query
from reconciler.cluster.kubernetes import connect
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.objects import NODE
from tests.cluster.handler import EventHandler
from tests.support import eventually
from tests.support.certificates import Authority, check_strictly
from tests.support.client import write_kubeconfig
from tests.support.stand_in import serving


def splice(client, port):
    """Passes bytes between a client and a port on loopback, whatever host the client asked for."""
    with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
        other = {client: upstream, upstream: client}
        while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
            other[ready].sendall(data)


class Socks(StreamRequestHandler):
    """A SOCKS5 proxy, which tells `act` of each login and host."""

    def handle(self):
        login = None
        if 2 in self.rfile.read(self.rfile.read(2)[1]):
            self.wfile.write(b"\5\2")
            self.rfile.read(1)
            login = f"{self._text()}:{self._text()}"
            self.wfile.write(b"\1\0")
        else:
            self.wfile.write(b"\5\0")
        is_name = self.rfile.read(4)[3] == 3
        self.server.act((login, self._text() if is_name else socket.inet_ntoa(self.rfile.read(4))))
        port = int.from_bytes(self.rfile.read(2))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        splice(self.connection, port)

    def _text(self):
        return self.rfile.read(self.rfile.read(1)[0]).decode()


class Tunnels(list):
    """An HTTP proxy, which notes the login and the host of each CONNECT."""

    def __call__(self, exchange):
        login = base64.b64decode(exchange.headers.get("Proxy-Authorization", "").removeprefix("Basic ")).decode()
        host, _, port = exchange.path.rpartition(":")
        self.append((login, host))
        if "wrong" in login:
            exchange.answer(407)
        else:
            exchange.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            splice(exchange.connection, int(port))


def test_a_socks_proxy_carries_lists_and_watches_and_looks_up_the_name(kube, tmp_path):
    asked, seen = [], EventHandler()
    with serving(asked.append, handler=Socks) as address:
        url = kube.url.replace("127.0.0.1", "localhost")
        path = write_kubeconfig(tmp_path / "config", url, {"token": kube.token}, kube.authority)
        stated = f'"proxy-url": "socks5://me:p%40ss@{address}", "tls-server-name": "kubernetes", "server"'
        path.write_text(path.read_text().replace('"server"', stated))
        with closing(connect(path, None)) as api:
            api.watch(Query(NODE), api.list(Query(NODE)).version, seen)
            kube.add_node("a")
            eventually(lambda: "a" in seen)
    assert set(asked) == {("me:p@ss", "localhost")}


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"])
def test_the_environments_proxy_is_not_for_a_cluster_on_loopback(server, monkeypatch, variable):
    with serving(tunnels := Tunnels()) as address:
        monkeypatch.setenv(variable, f"http://{address}")
        assert server.reader(server.kubeconfig())() == []
    assert tunnels == []


@pytest.mark.parametrize("scheme", ["", "http://", "https://"])
def test_the_environments_proxy_is_used_for_another_cluster_with_its_password(server, monkeypatch, scheme):
    check_strictly(monkeypatch)
    with serving(tunnels := Tunnels(), server.authority.server_context() if scheme == "https://" else None) as address:
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}me:p%40ss@{address}")
        assert server.reader(server.kubeconfig(server=server.url.replace("127.0.0.1", "cluster.test")))() == []
    assert tunnels == [("me:p@ss", "cluster.test")]


def test_a_proxy_url_outranks_no_proxy_and_loopback(server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    with serving(tunnels := Tunnels()) as address:
        server.reader(server.kubeconfig(proxy_url=f"http://{address}"))()
    assert tunnels == [("", "127.0.0.1")]


def test_a_proxy_that_refuses_is_named_without_its_password(server):
    with serving(Tunnels()) as address, pytest.raises(Unreachable, match=f"proxy {address}") as error:
        server.reader(server.kubeconfig(proxy_url=f"http://me:wrong@{address}"))()
    assert "wrong" not in str(error.value)


@pytest.mark.parametrize(
    "url", ["ftp://me:hunter2@127.0.0.1", "http://me:hunter2/x@127.0.0.1", "http://", "http://[::"]
)
def test_a_proxy_url_that_is_none_is_named_and_not_quoted(server, url):
    with pytest.raises(UsageError, match="proxy-url") as error:
        connect(server.kubeconfig(proxy_url=url), None)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", ["localhost", "127.8.0.1:6443", "[::1]"], ["a.test", "192.0.2.1"]),
        ("*", ["a.test", "192.0.2.1"], []),
        ("A.test", ["a.test", "b.a.test:6443"], ["ba.test"]),
        (".a.test", ["b.a.test"], ["a.test"]),
        ("*.a.test", ["b.a.test"], ["a.test"]),
        ("a.test:443, 192.0.2.1:6443,", ["a.test", "192.0.2.1:6443"], ["a.test:6443", "192.0.2.1"]),
        ("192.0.2.0/25,2001:db8::/64", ["192.0.2.9:6443", "[2001:db8::1]"], ["192.0.2.200", "[2001:db8:1::1]"]),
        ("[2001:db8::1]:6443,2001:db8::2", ["[2001:db8::1]:6443", "[2001:db8::2]"], ["[2001:db8::1]"]),
    ],
)
def test_no_proxy_is_read_by_kubectls_rules(monkeypatch, no_proxy, direct, proxied):
    from reconciler.cluster.kubernetes.pools import proxy_for

    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.setenv("no_proxy", "*" if no_proxy else "")
    assert [host for host in (*direct, *proxied) if proxy_for(f"https://{host}")] == proxied


def test_an_authority_with_no_key_identifier_is_trusted_where_python_is_strict(server, monkeypatch):
    check_strictly(monkeypatch)
    assert server.reader(server.kubeconfig())() == []


def test_the_chain_and_the_name_are_still_checked_unless_the_kubeconfig_says_not_to(server, tmp_path):
    other = {"certificate_authority": str(Authority(tmp_path, "other").path)}
    for cluster in (other, {"tls_server_name": "another.test"}, {"certificate_authority": None}):
        with pytest.raises((Unreachable, UsageError), match=r"TLS|certificate"):
            server.reader(server.kubeconfig(**cluster))()
    assert server.seen == []
    assert server.reader(server.kubeconfig(tls_server_name="cluster.test"))() == []
    with pytest.warns(match="Unverified"):
        assert server.reader(server.kubeconfig(insecure_skip_tls_verify=True, **other))() == []


def test_a_client_certificate_in_the_kubeconfig_is_presented(server):
    certificate, key = (base64.b64encode(each.encode()).decode() for each in server.authority.issue("alice"))
    server.reader(server.kubeconfig({"client-certificate-data": certificate, "client-key-data": key}))()
    assert server.seen == ["alice"]
