"""Fixtures for the tests of Git: a remote with one commit, and repositories that are closed after the test."""

from contextlib import ExitStack, closing

import pytest

from reconciler.git.repository import Repository


@pytest.fixture
def opened(tmp_path):
    with ExitStack() as stack:
        yield lambda location, cache="cache", timeout=60: stack.enter_context(
            closing(Repository.open(str(location), tmp_path / cache, timeout))
        )
