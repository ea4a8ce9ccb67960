"""A World whose specs are also on a real default branch, so that the commands which edit can steer it."""

import pytest

from reconciler.model.times import MINUTE
from tests.support.repos import git
from tests.support.site import call
from tests.support.stored_world import StoredWorld


class EditedWorld(StoredWorld):
    """Its files are committed before each command, and are then read back from the user's clone."""

    def __init__(self, folder):
        super().__init__(folder, nodes=(8, 8))
        self._committed = {}
        git(self.remote.work, "config", "user.name", "someone")
        git(self.remote.work, "config", "user.email", "someone@example.com")

    def command(self, *arguments, status=0):
        """Run a command in the clone, and give the reconciler a minute to act on what it has pushed."""
        if self.files != self._committed:
            self.remote.commit(dict.fromkeys(self._committed.keys() - self.files.keys()) | self.files)
        done = call(*arguments, "--repo", self.remote.work)
        assert done.status == status, done.err
        paths = set(git(self.remote.work, "ls-files").splitlines()) - {"README.md"}
        self._committed = {path: (self.remote.work / path).read_bytes().decode() for path in paths}
        self.files.clear()
        self.files.update(self._committed)
        self.advance(MINUTE)
        return done


@pytest.fixture
def world(tmp_path, monkeypatch):
    world = EditedWorld(tmp_path)
    monkeypatch.setattr("reconciler.commands.changes.workspace.wall_clock", lambda: world.clock.now)
    yield world.queue("a")
    world.close()
