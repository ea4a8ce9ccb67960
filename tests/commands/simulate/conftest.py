"""Traces and repositories to simulate."""

import json

import pytest

from tests.support.site import call
from tests.support.trees import queue


@pytest.fixture
def swf(tmp_path):
    """Writes a trace of four processors. A row is (submit, run time, processors, limit), or a line as it is."""

    def write(*rows):
        lines = [
            row if isinstance(row, str) else "{} {} -1 {} -1 -1 -1 {} {}".format(number, *row) + " -1" * 9
            for number, row in enumerate(rows, 1)
        ]
        (path := tmp_path / "log.swf").write_text("\n".join(["; MaxProcs: 4", *lines, ""]))
        return path

    return write


@pytest.fixture
def simulate(tmp_path):
    """Simulates jobs in the queue `a`, on the default cluster."""

    def run(*documents, flags=("--format", "json")):
        (folder := tmp_path / "specs").mkdir(exist_ok=True)
        (folder / "all.yaml").write_text("\n---\n".join(map(json.dumps, (queue(), *documents))))
        return call("simulate", folder, *flags)

    return run
