"""A stand-in for the Git host and the clone, quick enough for thousands of schedules. `real_host` is the real thing.

The product's own `Source` runs on it. Its status commits hold records and the outbox: no snapshot and no dashboard.
"""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from reconciler.git.plumbing.process import GitFailed
from reconciler.git.specs.history import folders_holding
from reconciler.git.status.branch import Raced, Stored
from reconciler.git.status.snapshots import Difference
from reconciler.model.errors import Unreachable
from reconciler.model.jobs import name_of
from reconciler.model.phases import FINAL
from reconciler.model.records import Records, RememberedRuns, last_run
from reconciler.model.snapshot import Snapshot
from reconciler.model.specs import Origin
from reconciler.service.specs.source import Source
from tests.support.trees import MemoryTree


class MemoryHost:
    def __init__(self):
        self.branches = {"main": None, "status": None}
        self.ancestry, self.contents = {None: []}, {None: {}}
        """By commit. It holds texts by path on `main`, and the jobs and their Records on `status`."""
        self.files = {None: {}}
        """The files of each status commit that are no records."""
        self.served = set()
        self._pushed, self._clone = set(), _Clone()

    def commit(self, texts):
        if texts != self.contents[self.branches["main"]]:
            self._set("main", self.new_commit(self.branches["main"], texts))

    def head(self):
        return self.branches["main"]

    def squash(self):
        self._set("main", self.new_commit(None, self.contents[self.branches["main"]]))

    def force(self, commit):
        self._set("status", commit)

    def collect_garbage(self):
        self.served = {commit for tip in self.branches.values() for commit in self.ancestry[tip]}

    def history(self):
        return self.ancestry[self.branches["status"]]

    def records(self):
        return self.contents[self.branches["status"]][0]

    def served_records(self):
        """The records of every status commit that was ever pushed, the newest first."""
        return (self.contents[commit][0] for commit in reversed(self.files) if commit in self._pushed)

    def source(self, folder, faults, wiped):
        if wiped:
            self._clone = _Clone()
        repository = _Repository(self, self._clone, folder, faults)
        with patch("reconciler.service.specs.source.Repository.open", lambda *_: repository):
            source = Source(_Repository.URL, "main")
        branch = _StatusBranch(repository, self, faults)
        with_branch = patch("reconciler.service.specs.source.StatusBranch", lambda *_: branch)
        source.status_branch = with_branch(source.status_branch)
        return source

    def new_commit(self, parent, content):
        commit = f"{len(self.contents):040x}"
        self.contents[commit], self.ancestry[commit] = content, [commit, *self.ancestry[parent]]
        return commit

    def advance(self, old, new):
        if self.branches["status"] != old:
            raise GitFailed("the branch is not where the lease says")
        self._set("status", new)
        self._pushed.add(new)

    def _set(self, branch, commit):
        self.branches[branch] = commit
        self.served.update(self.ancestry[commit])


class _Clone:
    def __init__(self):
        self.branches, self.commits = {}, set()


class _Repository:
    URL = "https://git.example/specs.git"

    def __init__(self, host, clone, folder, faults):
        self._host, self.local, self.folder, self._faults = host, clone, folder, faults
        self.clone = SimpleNamespace(cut=lambda _: False)
        self.history = SimpleNamespace(changes=lambda *_: [], origins=self._origins, versions=self._versions)

    def fetch(self, branch):
        self._faults.reach("git")
        self.take(branch, self._host.branches[branch])

    def take(self, branch, commit):
        self.local.branches[branch] = commit
        self.local.commits.update(self._host.ancestry[commit])

    def obtain(self, commit):
        self._faults.reach("git")
        if commit in self._host.served:
            self.local.commits.update(self._host.ancestry[commit])

    def resolve(self, branch):
        if branch not in self.local.branches:
            raise Unreachable(f"{branch} has not been fetched")
        return self.local.branches[branch]

    def deepen(self, commit):
        pass

    def has(self, commit):
        return commit in self.local.commits

    def tree(self, commit):
        return self.tree_in(self.folder, commit)

    def tree_in(self, folder, commit):
        prefix, texts = f"{folder}/" if folder else "", self._host.contents[commit]
        return MemoryTree({path[len(prefix) :]: texts[path] for path in texts if path.startswith(prefix)}, commit)

    def tree_at(self, commit, present):
        """A schedule keeps all its files in one folder, so that is where they lay."""
        if not self.has(commit):
            return None
        tree = self.tree(commit)
        return tree if tree.files else self.tree_in(next(iter(self._host.contents[commit])).rpartition("/")[0], commit)

    def folders_holding(self, files, commit):
        return folders_holding(files, self._host.contents[commit])

    def root(self, commit):
        return self._host.ancestry[commit][-1]

    def _origins(self, commit, paths):
        return dict.fromkeys(paths, Origin(commit, "Tester"))

    def _versions(self, commit, path):
        return ()

    def address(self):
        return self.URL

    def close(self):
        pass


class _Finished:
    """The finished records of one commit, by name."""

    def __init__(self, records):
        self._by_name = {}
        for record in records:
            self._by_name.setdefault(name_of(record.id), {})[record.id] = record

    def named(self, name):
        return self._by_name.get(name, {})


class _NoSnapshots:
    def read_summary(self, commit):
        return Snapshot()

    def difference(self, commit, dated):
        return Difference({}, changed=False, nodes_changed=False, listing={})

    def wrote(self, commit, difference):
        pass


class _StatusBranch:
    name, snapshots = "status", _NoSnapshots()

    def __init__(self, repository, host, faults):
        self._repository, self._host, self._faults = repository, host, faults

    def fetch(self, history=True):
        self._repository.fetch("status")

    def tip(self):
        return self._repository.resolve("status")

    def read(self, commit):
        return Stored(commit, self._host.contents[commit][1] if commit else Records())

    def file(self, commit, path):
        return self._host.files[commit].get(path)

    def contains(self, tip, commit):
        return commit in self._host.ancestry[tip]

    def copy_of(self, commit):
        return self.read(commit).records if self._obtained(commit) else None

    def is_tip_of_another(self, commit):
        return False

    def runs_at(self, commit, before):
        runs = {job_id: last_run(record) for job_id, record in self._host.contents[commit][0].items()}
        return RememberedRuns(commit, {job_id: last for job_id, last in runs.items() if last}, complete=True)

    def write(self, base, changes, message, now, files=None):
        old = base.records
        jobs = self._host.contents[base.commit][0] if base.commit else {}
        jobs = {key: job for key, job in {**jobs, **changes.jobs}.items() if job}
        records = replace(
            old,
            live={key: job for key, job in jobs.items() if job.phase not in FINAL},
            finished=_Finished(job for job in jobs.values() if job.phase in FINAL),
            queues={key: queue for key, queue in {**old.queues, **changes.queues}.items() if queue},
            summary=changes.summary or old.summary,
        )
        commit = self._host.new_commit(base.commit, (jobs, records))
        self._host.files[commit] = self._host.files[base.commit] | (files or {})
        self._advance(base.commit, commit)
        return Stored(commit, records)

    def restore(self, commit):
        self.fetch()
        tip = self.tip()
        if self.contains(tip, commit):
            return True
        if not self._obtained(commit) or (tip and not self.contains(commit, tip)):
            return False
        self._advance(tip, commit)
        return True

    def _obtained(self, commit):
        if not self._repository.has(commit):
            self._repository.obtain(commit)
        return self._repository.has(commit)

    def _advance(self, old, new):
        try:
            self._faults.write("git", partial(self._host.advance, old, new))
        except GitFailed:
            if self._host.branches["status"] == old:
                raise
            if self._host.branches["status"] != new:
                raise Raced("the branch has moved") from None
        self._repository.take("status", new)
