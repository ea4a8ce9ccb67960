"""A user's clone of a repository with one queue."""

import pytest

from tests.commands.submit.clones import QUEUE, Lab


@pytest.fixture
def lab(tmp_path, monkeypatch):
    lab = Lab(tmp_path)
    lab.remote.commit({"queue.yaml": QUEUE, "notes.txt": "one\n"})
    monkeypatch.chdir(lab.clone("first"))
    return lab
