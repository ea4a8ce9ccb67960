"""Fixtures for the tests of Git: a remote with one commit, and repositories that are closed after the test."""

from contextlib import ExitStack

import pytest

from reconciler.git.repository import Repository
from tests.support.repos import Remote


@pytest.fixture
def remote(tmp_path):
    remote = Remote(tmp_path)
    remote.commit({"a.yaml": "a: 1"})
    return remote


@pytest.fixture
def opened(tmp_path):
    with ExitStack() as stack:
        yield lambda location, cache="cache", timeout=60: stack.enter_context(
            Repository.open(str(location), tmp_path / cache, timeout)
        )
