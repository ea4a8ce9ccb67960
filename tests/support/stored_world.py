"""A World whose records go to a real status branch, and the fixture that gives one."""

import pytest

from reconciler.commands.explain import explain
from reconciler.commands.shared.offline import decide_from, finished_records, stored_snapshot
from reconciler.git.repository import Repository
from reconciler.git.status.branch import StatusBranch
from reconciler.service.records.store import RecordStore
from tests.support.repos import Remote
from tests.support.world import World


class StoredWorld(World):
    """A World that pushes its records to the branch `status` of `remote`. Its specs are still in memory."""

    def __init__(self, folder, nodes):
        super().__init__(nodes)
        self.remote, self._cache, self._opened = Remote(folder), folder / "cache", []
        self.remote.commit({"README.md": "Specs"})
        self.restart()

    def restart(self):
        self.reconciler.fleet.close()
        self.store = self.reader()
        self._connect()
        return self

    def reader(self):
        """A new store on the status branch, as another process would open it."""
        self._opened.append(Repository.open(str(self.remote.path), self._cache))
        return RecordStore(StatusBranch(self._opened[-1], "status"))

    def offline(self):
        """The decision that the specs and the status branch give, without the cluster."""
        store = self.reader()
        specs = self.reconciler.source.specs(store.records())
        return decide_from(specs, stored_snapshot(store), store.records(), self.clock.now)

    def explain(self, name):
        return explain(self.offline(), name, lambda: finished_records(self.reader()))

    def tip(self):
        return self.remote.tip("status")

    def close(self):
        for repository in self._opened:
            repository.close()


@pytest.fixture
def world(tmp_path):
    world = StoredWorld(tmp_path, nodes=(8, 8))
    yield world
    world.close()
