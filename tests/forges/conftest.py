"""Offers each stand-in for a Git host, with the variables of a CI job on it."""

import os
import threading

import pytest

from reconciler.forges import client
from tests.forges.stand_in import ROUTES, TOKEN, Host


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
        if host.kind == "github":
            host.environ["GITHUB_GRAPHQL_URL"] = f"{host.origin}/api/graphql"
        monkeypatch.setattr(client.time, "sleep", host.slept.append)
        threading.Thread(target=host.serve_forever, args=(0.01,)).start()
        yield host
        host.shutdown()
