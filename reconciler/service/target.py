"""The cluster that a command works on: the one that kubectl would use, or a simulated one."""

import hashlib
import os
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path

import orjson

from reconciler.cluster.api import Api
from reconciler.cluster.execute.executor import ClusterExecutor
from reconciler.cluster.kubernetes import connect, fingerprint
from reconciler.cluster.leader.election import Leadership
from reconciler.cluster.multicluster.fleet import Fleet
from reconciler.cluster.namespaces import own_ref
from reconciler.cluster.simulated.admission import SIMULATE_TOLERATIONS
from reconciler.cluster.simulated.api import SimulatedApi
from reconciler.model.clusters import CLUSTER_LABEL, DeclaredCluster
from reconciler.model.errors import NoContext, ReconcilerError, Unreachable
from reconciler.model.objects import LEASE, NAMESPACE, Manifest, Ref, dig
from reconciler.service.state_file import load_state

WRITERS = 8
"""How many writes may be sent to one cluster at a time."""
SLOW_CLUSTER_SECONDS = 0.5
"""How long a pass of `run` waits for one cluster of several before it goes on without it."""


class Target:
    """The real clusters of a kubeconfig. A Cluster's `context` names one of them."""

    simulated = False

    def __init__(
        self,
        home: Api | NoContext,
        clock: Callable[[], int],
        kubeconfig: Path | None = None,
        context: str | None = None,
    ) -> None:
        self._home, self.clock, self._kubeconfig, self._context = home, clock, kubeconfig, context

    def home(self) -> Api:
        """The cluster that kubectl would use. A plan needs none if every Cluster names its context."""
        if isinstance(self._home, NoContext):
            raise self._home
        return self._home

    def fleet(
        self,
        owner: str,
        on_change: Callable[[], None] | None = None,
        leadership: Leadership | None = None,
        check: Callable[[str, Api], None] | None = None,
    ) -> Fleet:
        """A fleet of these clusters for the installation `owner`.

        With `on_change`, it watches them and calls that. With `leadership`, each write is fenced by the lease.
        `check` is given each cluster's key and new connection, and raises if that cluster must not be used.
        """

        def executor_for(key: str, spec: DeclaredCluster) -> ClusterExecutor:
            api = self.open(key, spec)
            if check:
                with ExitStack() as on_failure:
                    on_failure.callback(api.close)
                    check(key, api)
                    on_failure.pop_all()
            if isinstance(api, SimulatedApi):
                api.leave_to_an_extender(spec.ignored_resources)
                api.name_device_classes(spec.device_classes)
            if leadership:
                api = leadership.fence(key, api, home=spec.context is None)
            # One writer keeps a simulation deterministic.
            return ClusterExecutor(api, owner, self.clock, on_change, writers=1 if self.simulated else WRITERS)

        max_wait = SLOW_CLUSTER_SECONDS if on_change and not self.simulated else None
        return Fleet(executor_for, self.credentials, self.clock, on_change or (lambda: None), max_wait)

    def open(self, key: str, spec: DeclaredCluster) -> Api:
        """A new connection to one cluster, for the caller to close."""
        if api := connect(self._kubeconfig, spec.context or self._context):
            return api
        raise Unreachable("the kubeconfig is gone")

    def lease_holder(self, owner: str) -> str:
        """Who holds an installation's lease, if that can be read. It takes a right and a default context to read it."""
        try:
            return dig(self.home().get(own_ref(LEASE, owner)), "spec", "holderIdentity") or ""
        except ReconcilerError:
            return ""

    def credentials(self) -> object:
        """A value that changes whenever the kubeconfig does, so that the fleet knows when to connect again."""
        return fingerprint(self._kubeconfig)

    def advance(self) -> None:
        """Let the time that has passed take effect. A real cluster sees to that by itself."""

    def next_event(self) -> int | None:
        """When `advance` next has something to do."""
        return None

    def close(self) -> None:
        if not isinstance(self._home, NoContext):
            self._home.close()


class Simulation(Target):
    """Simulated clusters in memory. With several, each starts from the same objects, less the others' nodes.

    A node is another cluster's if its label says so.
    """

    simulated = True

    def __init__(self, objects: list[Manifest], clock: Callable[[], int]) -> None:
        self.api = SimulatedApi(objects, clock)
        super().__init__(self.api, clock)
        self._origin = hashlib.sha256(orjson.dumps(objects)).hexdigest()[:16]
        """A hash of the objects that it started from, which names the folder that it is saved in."""
        self.objects = objects
        """The objects that it started from."""
        self.left_out: Collection[Manifest] = ()
        """Those of them that are removed from a cluster as it is opened."""
        self._named: dict[str, SimulatedApi] = {}
        self.tolerating: Collection[str] = ()
        """The keys of the clusters whose API server is to add tolerations, besides those whose objects say so."""

    def open(self, key: str, spec: DeclaredCluster) -> Api:
        if key and key not in self._named:
            own = [each for each in self.objects if dig(each, "metadata", "labels", CLUSTER_LABEL) in (None, key)]
            system = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": key}}
            self._named[key] = SimulatedApi([*own, system], self.clock)
        api = self._named[key] if key else self.api
        api.leave_out(self.left_out)
        said = (
            dig(each, "metadata", "annotations", SIMULATE_TOLERATIONS)
            for each in self.objects
            if each["kind"] == NAMESPACE.kind
        )
        if key in self.tolerating or "true" in said:
            api.patch(Ref(NAMESPACE, "", "kube-system"), {"metadata": {"annotations": {SIMULATE_TOLERATIONS: "true"}}})
        return api

    def credentials(self) -> object:
        return None

    def advance(self) -> None:
        for api in self._apis().values():
            api.step()

    def next_event(self) -> int | None:
        times = (api.next_event() for api in self._apis().values())
        return min((time for time in times if time is not None), default=None)

    def resume(self, git_dir: Path) -> None:
        """Carry on from where the last command left a cluster that started from the same objects."""
        self._named = self.saved(git_dir)
        self._home = self.api = self._named.pop("", self.api)

    def saved(self, git_dir: Path) -> dict[str, SimulatedApi]:
        """The clusters that `resume` would carry on with, by key."""
        paths = sorted(self._folder(git_dir).glob("cluster-*.json"))
        return {path.stem.removeprefix("cluster-"): SimulatedApi(load_state(path), self.clock) for path in paths}

    def save(self, git_dir: Path) -> None:
        """Save the clusters for the next command. Their objects hold env values, so they are never pushed."""
        self.advance()
        self._folder(git_dir).mkdir(parents=True, exist_ok=True)
        for key, api in self._apis().items():
            partial = self._folder(git_dir) / str(os.getpid())
            partial.touch(0o600)
            partial.write_bytes(orjson.dumps({"apiVersion": "v1", "kind": "List", "items": api.objects()}))
            partial.replace(partial.with_name(f"cluster-{key}.json"))

    def _apis(self) -> dict[str, SimulatedApi]:
        return {"": self.api, **self._named}

    def _folder(self, git_dir: Path) -> Path:
        return git_dir / "reconciler" / f"simulated-{self._origin}"
