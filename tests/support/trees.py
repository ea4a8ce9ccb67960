"""Documents and trees in memory, for tests of the road from bytes to specs."""

import hashlib
import json

from reconciler.model.records import Records
from reconciler.service.specs.cache import SpecCache

API = "reconciler.gitops/v1"
UNREADABLE = f"apiVersion: {API}\nkind: Job\nmetadata: {{name: [\n"


class MemoryTree:
    def __init__(self, files, revision=None):
        self.revision = revision
        self.data = {path: (t if isinstance(t, str) else json.dumps(t, indent=1)).encode() for path, t in files.items()}
        self.files = {path: hashlib.sha1(data).hexdigest() for path, data in self.data.items()}

    def read(self, paths):
        return ((path, self.data[path]) for path in paths)


def document(kind, name, /, **spec):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def queue(name="a", **spec):
    return document("Queue", name, **spec)


def job(task=None, **spec):
    """The least that is valid, for tests of what a document may say. `site.job` is one to run."""
    return document("Job", "train", **{"queue": "a", "tasks": [{"image": "x", **(task or {})}], **spec})


def native(**pod):
    metadata = {"name": "train", "labels": {"reconciler.gitops/queue": "a"}}
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "x"}], **pod}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}}


def load(files, records=None):
    return SpecCache().specs(MemoryTree({"q.yaml": queue(), **files}), records or Records())


def errors(specs):
    return [str(diagnostic) for diagnostic in specs.diagnostics if diagnostic.severity == "error"]
