"""What the tests of this folder do with a repository and its status branch."""

import os
from pathlib import Path

from reconciler.model.phases import Phase
from reconciler.model.records import Changes, Record


def configure(text):
    """As the user's own ~/.gitconfig."""
    (Path(os.environ["HOME"]) / ".gitconfig").write_text(text)


def contents(tree):
    return dict(tree.read(tree.files))


def latest(repository, ref=None):
    repository.fetch(ref)
    return repository.resolve(ref)


def record(job_id, phase=Phase.QUEUED):
    return Record(job_id, phase, 1, "queue", 100)


def current(branch):
    branch.fetch()
    return branch.read(branch.tip())


def put(branch, job_id, phase=Phase.QUEUED, base=None, files=()):
    changes = Changes({job_id: record(job_id, phase)})
    return branch.write(base or current(branch), changes, f"Record {job_id}", 100, dict(files))


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
