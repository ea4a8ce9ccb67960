"""Two Git hosts with one interface: a real repository, and a stand-in in memory that is quick enough for thousands."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from reconciler.git.process import GitFailed
from reconciler.git.repository import Repository
from reconciler.git.snapshots import Difference
from reconciler.git.status import Raced, StatusBranch, Stored
from reconciler.model.errors import Unreachable
from reconciler.model.phases import FINAL
from reconciler.model.records import FinishedInMemory, Records
from tests.support.repos import Remote

_UNFETCHED = object()


class RealHost:
    def __init__(self, folder):
        self._remote, self._folder, self._stack = Remote(folder), folder, ExitStack()
        self._remote.commit({"README": "specs"})

    def branch(self, faults, wiped):
        """The status branch as a process that has just started has it."""
        self.close()
        if wiped:
            shutil.rmtree(self._folder / "cache", ignore_errors=True)
        repository = self._open("cache")
        remote = repository.remote
        refs, advance = remote.refs, remote.advance
        remote.refs = lambda *patterns: faults.reach("git") or refs(*patterns)
        remote.advance = lambda *arguments: faults.write("git", partial(advance, *arguments))
        return StatusBranch(repository, "status")

    def history(self):
        """Newest first."""
        return self._remote.git("rev-list", "status").split() if self._remote.tip("status") else []

    def force(self, commit):
        """None deletes the branch. Like a real host before its garbage collection, it still serves commits by id."""
        self._remote.git("update-ref", *(("refs/heads/status", commit) if commit else ("-d", "refs/heads/status")))

    def records(self):
        branch = StatusBranch(self._open("reader"), "status")
        branch.fetch()
        return branch.read(branch.tip()).records

    def close(self):
        self._stack.close()

    def _open(self, cache):
        return self._stack.enter_context(Repository.open(self._remote.url, self._folder / cache, 60))


class MemoryHost:
    """Its commits hold records alone: no snapshot and no dashboard."""

    def __init__(self):
        self.tip, self.fetched = None, _UNFETCHED
        self.ancestry, self.contents = {None: []}, {None: ({}, Records())}

    def branch(self, faults, wiped):
        if wiped:
            self.fetched = _UNFETCHED
        return _MemoryBranch(self, faults)

    def history(self):
        return self.ancestry[self.tip]

    def force(self, commit):
        self.tip = commit

    def records(self):
        return self.contents[self.tip][1]

    def close(self):
        pass

    def advance(self, old, new):
        if self.tip != old:
            raise GitFailed("the branch is not where the lease says")
        self.tip = new


class _NoSnapshots:
    def difference(self, commit, dated):
        return Difference({}, changed=False, nodes_changed=False, listing={})

    def wrote(self, commit, difference):
        pass


class _MemoryBranch:
    name, snapshots = "status", _NoSnapshots()

    def __init__(self, host, faults):
        self._host, self._faults = host, faults

    def fetch(self):
        self._faults.reach("git")
        self._host.fetched = self._host.tip

    def tip(self):
        if self._host.fetched is _UNFETCHED:
            raise Unreachable("the branch has not been fetched")
        return self._host.fetched

    def read(self, commit):
        return Stored(commit, self._host.contents[commit][1])

    def contains(self, tip, commit):
        return commit in self._host.ancestry[tip]

    def write(self, base, changes, message, now, files=None):
        host = self._host
        jobs, old = host.contents[base.commit]
        jobs = {key: job for key, job in {**jobs, **changes.jobs}.items() if job}
        records = replace(
            old,
            live={key: job for key, job in jobs.items() if job.phase not in FINAL},
            finished=FinishedInMemory(job for job in jobs.values() if job.phase in FINAL),
            queues={key: queue for key, queue in {**old.queues, **changes.queues}.items() if queue},
            summary=changes.summary or old.summary,
        )
        commit = f"{len(host.contents):040x}"
        host.contents[commit], host.ancestry[commit] = (jobs, records), [commit, *host.ancestry[base.commit]]
        self._advance(base.commit, commit)
        return Stored(commit, records)

    def restore(self, commit):
        self.fetch()
        tip = self.tip()
        if self.contains(tip, commit):
            return True
        if tip and not self.contains(commit, tip):
            return False
        self._advance(tip, commit)
        return True

    def _advance(self, old, new):
        try:
            self._faults.write("git", partial(self._host.advance, old, new))
        except GitFailed:
            if self._host.tip == old:
                raise
            if self._host.tip != new:
                raise Raced("the branch has moved") from None
        self._host.fetched = new
