"""The real reconciler over the simulated cluster, in virtual time, with specs and records in memory.

Changes to the specs take effect at the next `plan`, `settle` or `advance`, so several of them make one commit.
"""

import hashlib
import json
from dataclasses import replace

from reconciler.analysis.forecast import forecast
from reconciler.cluster.simulated import SimulatedApi
from reconciler.commands.virtual_time import VirtualClock, instants
from reconciler.model.errors import Unreachable, UsageError
from reconciler.model.objects import BATCH_JOB, RUN_LABEL, Ref, ref_of
from reconciler.model.phases import Phase
from reconciler.service.reconciler import Reconciler
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.cache import SpecCache
from reconciler.service.specs.started_specs import StartedSpecs
from reconciler.service.target import Simulation
from tests.support import site
from tests.support.trees import MemoryTree

START = 1_800_000_000


def node(name, gpus):
    room = {"cpu": "64", "memory": "512Gi", "pods": "110", site.GPU: str(gpus)}
    status = {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {}, "status": status}


def pass_time(api, clock, seconds):
    """In a simulated cluster that nobody reconciles meanwhile."""
    until = clock.now + seconds
    while (due := api.next_event()) is not None and due <= until:
        clock.now = max(clock.now, due)
        api.step()
    clock.now = until


def write_state(path, objects):
    """A file for `--state`."""
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return path


def _nodes(nodes):
    return [node(f"n{i}", each) if isinstance(each, int) else each for i, each in enumerate(nodes)]


class _Source:
    """The real one's catalog, over commits in memory."""

    outage = None

    def __init__(self, files, commits):
        self._files, self._commits = files, commits
        self._catalog, self._started = SpecCache(commits.get, self._versions), StartedSpecs(commits.get)

    def specs(self, records, generation=0):
        tree = self._commit()
        return self._started.applied_to(self._catalog.specs(tree, records, generation=generation), tree, records)

    def _versions(self, _revision, path):
        return [tree.data.get(path) for tree in reversed(self._commits.values())]

    def _commit(self):
        tree = MemoryTree(self._files)
        tree.revision = hashlib.sha1(repr(sorted(tree.files.items())).encode()).hexdigest()
        return self._commits.setdefault(tree.revision, tree)

    def identity(self, recorded):
        return replace(recorded, installation="world")


class _Api(SimulatedApi):
    """Remembers each Job that was created. While `silent`, such creates time out. While `down`, so does a look."""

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
    """As with a kubeconfig, the context decides which cluster is reached, whatever the Cluster's name."""

    def open(self, key, spec):
        if spec.context and spec.context not in self._named:
            raise UsageError(f'there is no context "{spec.context}"')
        return self._named[spec.context] if spec.context else self.api


class World:
    """Each node is a number of GPUs, or a manifest. Queues share the namespace `ml`; a document lies in NAME.yaml."""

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
        """A number for `min` or `max` is of GPUs."""
        spec |= {key: {site.GPU: spec[key]} for key in ("min", "max") if isinstance(spec.get(key), int)}
        return self.write(name, site.queue(name, **spec))

    def waiting(self, queue, name=None, gpus=1, count=1, runtime="30d", fails=False, **spec):
        """Declare jobs. Without a name, they are QUEUE-0, QUEUE-1 and so on."""
        for index in range(count):
            each = name if name and count == 1 else self._unused(name or queue, index)
            self.write(each, site.job(each, gpus, metadata=site.scripted(runtime, fails), queue=queue, **spec))
        return self

    def running(self, queue, name=None, **job):
        return self._declare_until(Phase.RUNNING, 0, queue, name, **job)

    def finished(self, queue, name=None, fails=False, **job):
        """Takes a minute."""
        phase = Phase.FAILED if fails else Phase.SUCCEEDED
        return self._declare_until(phase, 60, queue, name, runtime="1m", fails=fails, **job)

    def edit(self, name, **spec):
        self.files[f"{name}.yaml"]["spec"] |= spec
        return self

    def write(self, name, content):
        """A document, or any text."""
        self.files[f"{name}.yaml"] = content
        return self

    def remove(self, *names):
        for name in names:
            del self.files[f"{name}.yaml"]
        return self

    def move(self, name, to):
        return self.write(to, self.files.pop(f"{name}.yaml"))

    def plan(self):
        return forecast(self.reconciler.decision())

    def settle(self):
        """Reconcile until nothing more happens at this instant."""
        self._play(self.clock.now)
        return self

    def advance(self, seconds):
        until = self.clock.now + seconds
        self._play(until)
        self.clock.now = until
        return self.settle()

    def sleep(self, seconds):
        """Time passes in the cluster while the reconciler is down."""
        pass_time(self.api, self.clock, seconds)
        return self.restart()

    def restart(self):
        self.reconciler.fleet.close()
        self.store = RecordStore(None, self.store.pushed())
        self._connect()
        return self

    def delete(self, name, propagation="Background"):
        """As `kubectl delete job` does."""
        self.api.delete(ref_of(BATCH_JOB, self.workload(name)), propagation)
        return self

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
        return [each.message for each in self.plan().diagnostics if each.severity == severity]

    def _play(self, until):
        """As under `run`, a cluster that is out of reach stops nothing."""
        for _, failures in instants(self.reconciler, self._target, self.clock, until):
            outages = tuple(f"cluster {key}: " for key in self.reconciler.fleet.snapshot().outages)
            for failure in failures:
                if not str(failure).startswith(outages):
                    raise failure

    def _connect(self):
        cluster = self._target.fleet("world", lambda: None)
        self.reconciler = Reconciler(_Source(self.files, self.commits), self.store, cluster, self.clock)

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
