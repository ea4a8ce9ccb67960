"""Plays a story with the real reconciler on the simulated cluster, and leaves it in a real Git repository."""

from pathlib import Path

from reconciler.model.records import Changes
from reconciler.service.reconciler import Reconciler
from reconciler.service.records.store import RecordStore
from reconciler.service.specs.source import Source
from tests.support.repos import git, write_files
from tests.support.world import World


class _NotingStore(RecordStore):
    """Records in memory, which also notes every change for one later commit."""

    def __init__(self):
        super().__init__(None)
        self.jobs, self.inputs = {}, None

    def record(self, changes, inputs=None):
        self.jobs |= changes.jobs
        self.inputs = inputs or self.inputs
        super().record(changes, inputs)


class Story(World):
    """A World whose specs are the commits of a repository at `path`, which has no remote.

    Its records stay in memory until `publish`, since a status commit for each pass would take most of the time.
    """

    def __init__(self, path, nodes, start):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        git(self.path, "init", "--initial-branch=main", "--template=")
        self._source = None
        super().__init__(nodes)
        self.clock.now, self.store = start, _NotingStore()

    def commit(self, files, author="first"):
        """Commit these files, and reconcile until nothing more happens at this instant."""
        write_files(self.path, files)
        git(self.path, "add", "--all")
        by, date = f"{author} <{author}@example.com>", f"@{self.clock.now} +0000"
        git(self.path, "commit", "--allow-empty", "--message", "Change the specs", "--author", by, "--date", date)
        if self._source is None:
            self._source = Source(str(self.path), commits_only=True)
            owner = self._source.identity(self.store.records().summary).installation
            self.reconciler = Reconciler(self._source, self.store, self._target.fleet(owner, lambda: None), self.clock)
        self._source.refresh()
        return self.settle()

    def publish(self, more=()):
        """Write the records and the snapshot to the branch `status` as one commit, with any further records."""
        records, store = self.store.records(), RecordStore(self._source.status_branch(simulated=False))
        jobs = {record.id: record for record in more} | self.store.jobs
        inputs = self.store.inputs._replace(now=self.clock.now)
        store.record(Changes(jobs, records.queues, records.summary), inputs)
        assert store.push(self.clock.now)
        return self

    def close(self):
        self.reconciler.fleet.close()
        self._source.close()

    def _connect(self):
        """Does nothing, as there are no specs to read before the first commit."""


def change_status(path, files, branch="status"):
    """Commit files to the status branch as a person might, and not as the reconciler would. None deletes one."""
    script = f"commit refs/heads/{branch}\ncommitter someone <someone@example.com> now\ndata 4\nEdit\n"
    script += f"from refs/heads/{branch}^0\n"
    for name, text in files.items():
        script += f"D {name}\n" if text is None else f"M 100644 inline {name}\ndata {len(text.encode())}\n{text}\n"
    git(path, "fast-import", "--quiet", "--date-format=now", stdin=script)
