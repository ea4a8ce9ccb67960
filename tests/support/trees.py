"""Documents and spec trees in memory, for tests of how files are compiled to specs."""

import hashlib
import json

from reconciler.model.files import ListedFile
from reconciler.model.records import Records
from reconciler.service.specs.cache import SpecCache

API = "reconciler.gitops/v1"
UNREADABLE = f"apiVersion: {API}\nkind: Job\nmetadata: {{name: [\n"


def text_of(content):
    """The text of a file. A document is written as JSON with one field to a line, so that errors can name lines."""
    return content if isinstance(content, str) else json.dumps(content, indent=1)


class _Listings:
    """The files of a MemoryTree, for the jobs that list them."""

    def __init__(self, data, ids):
        self._data, self._ids, self.asked = data, ids, {}

    def of(self, path):
        paths = sorted(each for each in self._data if f"{each}/".startswith(f"{path}/"))
        self.asked[path] = tuple(ListedFile(each, self._ids[each], len(self._data[each]), False) for each in paths)
        return self.asked[path]

    def read(self, files):
        return [self._data[file.path] for file in files]


class MemoryTree:
    """A spec tree in memory. `data` has the bytes of each file, and `files` has their hashes."""

    def __init__(self, files, revision=None):
        self.revision = revision
        self.data = {path: text_of(content).encode() for path, content in files.items()}
        self.files = {path: hashlib.sha1(data).hexdigest() for path, data in self.data.items()}
        self.listings = _Listings(self.data, self.files)

    def read(self, paths):
        return ((path, self.data[path]) for path in paths)


def document(kind, name, /, **spec):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def queue(name="a", **spec):
    return document("Queue", name, **spec)


def job(task=None, **spec):
    """The smallest valid Job, for tests of what a document may say. `site.job` is one to run."""
    return document("Job", "train", **{"queue": "a", "tasks": [{"image": "x", **(task or {})}], **spec})


def native(**pod):
    """The smallest valid batch Job in queue `a`. Keywords add fields to its pod."""
    metadata = {"name": "train", "labels": {"reconciler.gitops/queue": "a"}}
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "x"}], **pod}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}}


def load(files, records=None):
    """The specs of these files, beside a queue `a` in q.yaml unless they replace that file."""
    return SpecCache().specs(MemoryTree({"q.yaml": queue(), **files}), records or Records())


def errors(specs):
    """The text of each error in the specs."""
    return [str(diagnostic) for diagnostic in specs.diagnostics if diagnostic.severity == "error"]
