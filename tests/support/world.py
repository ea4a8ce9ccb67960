"""The real reconciler over the simulated cluster, in virtual time, with specs and records in memory.

Changes to the specs take effect at the next `plan`, `settle` or `advance`, so several of them make one commit.
"""

import hashlib
import json
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

from reconciler.analysis.forecast import forecast
from reconciler.cluster.api import Query
from reconciler.commands.simulate.virtual_time import VirtualClock, instants
from reconciler.git.repository import Repository
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.objects import BATCH_JOB, JOB_LABEL, POD, RUN_LABEL, Ref, ref_of
from reconciler.model.phases import Phase
from reconciler.service.reconciler import Reconciler
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from reconciler.service.target import Simulation
from tests.support import site
from tests.support.failing_nodes import FailingCluster
from tests.support.trees import MemoryTree, text_of

START = 1_800_000_000


def node(name, gpus):
    """The manifest of a ready node with this many GPUs."""
    resources = {"cpu": "64", "memory": "512Gi", "pods": "110", site.GPU: str(gpus)}
    status = {"allocatable": resources, "capacity": resources, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {}, "status": status}


def pass_time(api, clock, seconds):
    """Advance the clock and a simulated cluster, with no pass of the reconciler meanwhile."""
    until = clock.now + seconds
    while (due := api.next_event()) is not None and due <= until:
        clock.now = max(clock.now, due)
        api.step()
    clock.now = until


def write_state(path, objects):
    """Write the objects as a file for `--state`, and return its path."""
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return path


def _nodes(nodes):
    return [node(f"n{i}", each) if isinstance(each, int) else each for i, each in enumerate(nodes)]


class _Repository:
    """A stand-in for `Repository` whose one branch always holds the World's files as they are now."""

    folder = ""

    def __init__(self, files, commits):
        self._files, self._commits = files, commits
        self.history = SimpleNamespace(versions=self._versions, origins=lambda *_: {}, changes=lambda *_: [])
        self._texts = {}
        """The text of each file in the newest commit, by the `repr` of its content."""
        self._state = self._newest = None

    def resolve(self, _ref):
        """The revision of the files as they are now. Tests edit documents in place, so `repr` detects a change."""
        state = {path: repr(content) for path, content in self._files.items()}
        if state != self._state:
            self._texts = {key: self._texts.get(key) or text_of(self._files[path]) for path, key in state.items()}
            tree = MemoryTree({path: self._texts[key] for path, key in state.items()})
            tree.revision = hashlib.sha1(repr(sorted(tree.files.items())).encode()).hexdigest()
            self._state, self._newest = state, tree
        self._commits.setdefault(self._newest.revision, self._newest)
        return self._newest.revision

    def tree(self, revision):
        return self._commits[revision]

    def tree_at(self, revision, _present):
        return self._commits.get(revision)

    def has(self, revision):
        return revision in self._commits

    def obtain(self, _revision):
        """Fetches nothing, because there is no remote that could have a lost commit."""

    def _versions(self, _revision, path):
        return [tree.data.get(path) for tree in reversed(self._commits.values())]


class _Source(Source):
    """The real source over commits in memory. It reads the files anew at each pass, so no test has to fetch."""

    def __init__(self, files, commits):
        with patch.object(Repository, "open", lambda *_: _Repository(files, commits)):
            super().__init__("https://git.invalid/specs.git", "main")

    def specs(self, records, generation=0):
        self.refresh()
        return super().specs(records, generation)

    def identity(self, recorded):
        return replace(recorded, installation="world")


class _Api(FailingCluster):
    """A simulated cluster that lists each created Job in `started`, and that can fail.

    While `silent` is set, creating a Job times out. While `down` is set, so does reading an object.
    """

    def __init__(self, objects, clock):
        super().__init__(objects, clock)
        self.started, self.silent, self.down = [], False, False

    def get(self, ref):
        if self.down:
            raise Unreachable("the request timed out")
        return super().get(ref)

    def create(self, kind, manifest, *, dry_run=False):
        if kind != BATCH_JOB or dry_run:
            return super().create(kind, manifest, dry_run=dry_run)
        if self.silent:
            raise Unreachable("the create timed out")
        created = super().create(kind, manifest)
        self.started.append((created["metadata"]["name"], int(created["metadata"]["labels"][RUN_LABEL])))
        return created


class _Target(Simulation):
    """The simulated clusters. As with a kubeconfig, the context chooses one, whatever the Cluster's name."""

    def open(self, key, spec):
        if spec.context and spec.context not in self._named:
            raise UsageError(f'there is no context "{spec.context}"')
        return self._named[spec.context] if spec.context else self.api


class World:
    """Spec files, a simulated cluster and the reconciler between them. Most methods return the World, to be chained.

    Each node is a number of GPUs, or a manifest. Queues share the namespace `ml`, and a document lies in NAME.yaml.
    """

    def __init__(self, nodes=(8,)):
        self.files, self.clock, self.store = {}, VirtualClock(START), RecordStore(None)
        self.commits = {}
        """Each state of the files that a pass has read, by revision. Clear it to rewrite the history."""
        self._target = _Target([], self.clock)
        self.api = self._target.api = _Api(_nodes(nodes), self.clock)
        self._connect()

    def context(self, name, nodes=(8,)):
        """Add a cluster beside the default one, `api`, and return it."""
        system = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": name}}
        self._target._named[name] = api = _Api([*_nodes(nodes), system], self.clock)
        return api

    def cluster(self, name, **spec):
        return self.write(name, site.cluster(name, **spec))

    def queue(self, name, **spec):
        """Declare a queue. A number for `min` or `max` counts GPUs."""
        spec |= {key: {site.GPU: spec[key]} for key in ("min", "max") if isinstance(spec.get(key), int)}
        return self.write(name, site.queue(name, **spec))

    def waiting(self, queue, name=None, gpus=1, count=1, runtime="30d", fails=False, **spec):
        """Declare jobs. Without a name, they are QUEUE-0, QUEUE-1 and so on."""
        for index in range(count):
            each = name if name and count == 1 else self._unused(name or queue, index)
            self.write(each, site.job(each, gpus, metadata=site.scripted(runtime, fails), queue=queue, **spec))
        return self

    def running(self, queue, name=None, **job):
        """Declare jobs as `waiting` does, and require that they run at once."""
        return self._declare_until(Phase.RUNNING, 0, queue, name, **job)

    def finished(self, queue, name=None, fails=False, **job):
        """Declare jobs as `waiting` does, and let them run to their end, which takes a minute."""
        phase = Phase.FAILED if fails else Phase.SUCCEEDED
        return self._declare_until(phase, 60, queue, name, runtime="1m", fails=fails, **job)

    def edit(self, name, **spec):
        """Change fields of a document's spec."""
        self.files[f"{name}.yaml"]["spec"] |= spec
        return self

    def write(self, name, content):
        """Set NAME.yaml to a document, or to any text."""
        self.files[f"{name}.yaml"] = content
        return self

    def remove(self, *names):
        for name in names:
            del self.files[f"{name}.yaml"]
        return self

    def move(self, name, to):
        return self.write(to, self.files.pop(f"{name}.yaml"))

    def plan(self):
        """What a pass would do now, with the forecast. It changes nothing in the cluster or the records."""
        return forecast(self.reconciler.decision())

    def settle(self):
        """Reconcile until nothing more happens at this instant."""
        self._play(self.clock.now)
        return self

    def advance(self, seconds):
        """Let time pass while the reconciler runs."""
        until = self.clock.now + seconds
        self._play(until)
        self.clock.now = until
        return self.settle()

    def sleep(self, seconds):
        """Let time pass in the cluster while the reconciler is down, and then restart it."""
        pass_time(self.api, self.clock, seconds)
        return self.restart()

    def restart(self):
        """Replace the reconciler with a new one, which knows only the records that were pushed."""
        self.reconciler.fleet.close()
        self.store = RecordStore(None, self.store.pushed())
        self._connect()
        return self

    def delete(self, name, propagation="Background"):
        """Delete a job's workload, as `kubectl delete job` does."""
        self.api.delete(ref_of(BATCH_JOB, self.workload(name)), propagation)
        return self

    @property
    def nodes(self):
        """The faults of the default cluster's nodes, as in `world.nodes.silence("n0")`. See `FailingNodes`."""
        return self.api.nodes

    def nodes_of(self, name, namespace="ml"):
        """The nodes of a job's pods that have not ended, sorted."""
        pods = self.api.list(Query(POD, namespace, f"{JOB_LABEL}={name}")).items
        live = (pod["spec"] for pod in pods if pod["status"]["phase"] in ("Pending", "Running"))
        return sorted(spec["nodeName"] for spec in live if "nodeName" in spec)

    @property
    def started(self):
        """The name and run of every workload that was ever created, in order."""
        return self.api.started

    def workload(self, name, namespace="ml"):
        return self.api.get(Ref(BATCH_JOB, namespace, name))

    def record(self, name, namespace="ml"):
        return self.store.records().find(f"{namespace}/{name}")

    def phase(self, name, namespace="ml"):
        record = self.record(name, namespace)
        return record and record.phase

    def messages(self, severity):
        """The messages of the plan's diagnostics of one severity."""
        return [each.message for each in self.plan().diagnostics if each.severity == severity]

    def _play(self, until):
        """Reconcile at each event up to `until`. As under `run`, an unreachable cluster stops nothing."""
        for _, failures in instants(self.reconciler, self._target, self.clock, until):
            outages = tuple(f"cluster {key}: " for key in self.reconciler.fleet.snapshot().outages)
            for failure in failures:
                if not str(failure).startswith(outages):
                    raise failure

    def _connect(self):
        fleet = self._target.fleet("world", lambda: None)
        self.reconciler = Reconciler(_Source(self.files, self.commits), self.store, fleet, self.clock)

    def _unused(self, prefix, index):
        while f"{prefix}-{index}.yaml" in self.files:
            index += 1
        return f"{prefix}-{index}"

    def _declare_until(self, phase, seconds, queue, name, **job):
        before = set(self.files)
        self.waiting(queue, name, **job).advance(seconds)
        namespace = self.store.records().queues[queue if isinstance(queue, str) else queue[0]].spec.namespace
        for file in self.files.keys() - before:
            assert self.phase(file.removesuffix(".yaml"), namespace) is phase, self.plan()
        return self
