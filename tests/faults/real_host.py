"""A real Git repository as the host of a schedule. `memory_host` has the same interface."""

import shutil
from contextlib import closing
from functools import partial

import pytest

from reconciler.git.repository import Repository
from reconciler.git.status.branch import StatusBranch
from reconciler.service.specs.source import Source
from tests.support.repos import Remote, git, write_files


class RealHost:
    def __init__(self, folder):
        self._remote, self._folder, self._texts = Remote(folder), folder, {}
        self._backup = folder / "backup.git"
        git(folder, "init", "--bare", "--template=", self._backup)

    def commit(self, texts):
        """Make these the files of `main`."""
        if texts != self._texts:
            self._remote.commit(dict.fromkeys(self._texts) | texts)
            self._texts = texts

    def head(self):
        return self._remote.tip("main")

    def squash(self):
        """Replace the history of `main` by one commit."""
        work = self._remote.work
        root = git(work, "commit-tree", "HEAD^{tree}", "-m", f"Squash {git(work, 'rev-parse', 'HEAD')}")
        git(work, "reset", "--soft", root)
        git(work, "push", "--force", "origin", "main")

    def force(self, commit):
        """Set the status branch. None deletes it."""
        if self._remote.tip("status"):
            git(self._backup, "fetch", self._remote.url, f"status:refs/seen/{self._remote.tip('status')}")
        if commit:
            git(self._backup, "push", "--force", self._remote.url, f"{commit}:refs/heads/status")
        else:
            self._remote.git("update-ref", "-d", "refs/heads/status")

    def collect_garbage(self):
        """Until this, the host still serves by its id a commit that no branch leads to."""
        self._remote.git("gc", "--quiet", "--prune=now")

    def history(self):
        """Of the status branch, newest first."""
        return self._remote.git("rev-list", "status").split() if self._remote.tip("status") else []

    def records(self):
        with closing(Repository.open(self._remote.url, self._folder / "reader")) as repository:
            branch = StatusBranch(repository, "status")
            branch.fetch()
            records = branch.read(branch.tip()).records
            return {record.id: record for record in (*records.live.values(), *branch.finished(branch.tip()))}

    def source(self, folder, faults, wiped):
        """The source of a process that has just started. Only a clone of the user's own can name a folder."""
        cache = self._folder / "cache"
        if wiped:
            shutil.rmtree(cache, ignore_errors=True)
        clone = cache / "clone"
        if folder and not clone.exists():
            clone.mkdir(parents=True)
            git(clone, "init", "--template=")
            git(clone, "remote", "add", "origin", self._remote.url)
        if folder:
            write_files(clone, {f"{folder}/README": ""})
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RECONCILER_CACHE", str(cache))
            source = Source(str(clone / folder) if folder else self._remote.url, "main", commits_only=True)
        remote = source.repository.remote
        refs, obtain, advance = remote.refs, remote.obtain, remote.advance
        remote.refs = lambda *patterns: faults.reach("git") or refs(*patterns)
        remote.obtain = lambda *arguments, **options: faults.reach("git") or obtain(*arguments, **options)
        remote.advance = lambda *arguments: faults.write("git", partial(advance, *arguments))
        return source
