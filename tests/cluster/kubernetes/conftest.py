"""A stand-in for an API server, for the tests that turn on credentials and TLS and not on what Kubernetes does."""

import json
import os
import ssl
from contextlib import ExitStack, closing

import pytest

from reconciler.cluster.api import Query
from reconciler.cluster.kubernetes import Limits, connect
from reconciler.model.objects import NODE
from tests.support.certificates import Authority
from tests.support.client import write_kubeconfig
from tests.support.stand_in import serving


class Server:
    """Lists no nodes for the tokens in `accepted` and for client certificates. It refuses as Kubernetes does."""

    def __init__(self, folder, stack):
        self.folder, self.authority, self._stack = folder, Authority(folder), stack
        self.accepted = {"good"}
        self.seen = []
        """The token of each request, or the name in its client certificate."""
        context = self.authority.server_context("cluster.test")
        context.verify_mode = ssl.CERT_OPTIONAL
        context.load_verify_locations(self.authority.path)
        self.url = f"https://{stack.enter_context(serving(self._answer, context))}"

    def kubeconfig(self, user=None, **cluster):
        path = write_kubeconfig(self.folder / "config", self.url, user or {"token": "good"}, self.authority.path)
        config = json.loads(path.read_text())
        config["clusters"][0]["cluster"] |= {key.replace("_", "-"): value for key, value in cluster.items()}
        path.write_text(json.dumps(config))
        return path

    def reader(self, kubeconfig, **limits):
        """Connects, and returns a function that lists the nodes."""
        api = self._stack.enter_context(closing(connect(kubeconfig, None, Limits(**limits))))
        return lambda: api.list(Query(NODE)).items

    def _answer(self, exchange):
        token = exchange.headers.get("Authorization", "").removeprefix("Bearer ")
        certificate = exchange.connection.getpeercert()
        self.seen.append(certificate["subject"][0][0][1] if certificate else token)
        if certificate or token in self.accepted:
            exchange.answer(200, {"metadata": {"resourceVersion": "1"}, "items": []})
        else:
            exchange.answer(401 if token else 403, {})


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name == "XDG_STATE_HOME":
            monkeypatch.delenv(name)
    with ExitStack() as stack:
        yield Server(tmp_path, stack)
