"""Which commit a branch, tag or id stands for. Fetching and resolving are apart, so resolving works in an outage."""

import re

from reconciler.git.clone import Clone
from reconciler.git.layout import is_status_commit
from reconciler.git.remote import Remote
from reconciler.model.errors import Unreachable, UsageError

COMMIT_ID = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")

# Fetched tags are kept apart, so that a user's own are never moved.
_TAGS = "refs/reconciler/tags/"
_USUAL = ("main", "master")


class Revisions:
    def __init__(self, clone: Clone, remote: Remote | None, *, forked: bool = False) -> None:
        """If `forked`, the clone is of a fork of the remote, so its own branches say nothing of the remote's."""
        self._clone, self._remote, self._forked = clone, remote, forked
        self._answered: set[str | None] = set()

    def fetch(self, ref: str | None) -> None:
        _check(ref)
        if remote := self._remote:
            self._clone.change(lambda: self._fetch_named(remote, ref) if ref else self._fetch_default(remote))
            self._answered.add(ref)

    def resolve(self, ref: str | None) -> str:
        _check(ref)
        heard = self._remote is None or ref in self._answered
        commit = self._named(ref, heard) if ref else self._default(heard)
        if commit:
            return commit
        name = self._clone.name
        if not heard:
            raise Unreachable(f"{name}: {ref or 'the default branch'} has not been fetched from the remote yet")
        if ref:
            raise UsageError(f"{name} has no branch, tag or commit named {ref!r}.")
        raise UsageError(f"{name} has no commits on a default branch. Commit the specs, or name a branch with --ref.")

    def _fetch_default(self, remote: Remote) -> None:
        listed, head = remote.refs("HEAD", "refs/heads/*")
        names = [ref.removeprefix("refs/heads/") for ref in listed if ref.startswith("refs/heads/")]
        for branch in ((head or "").removeprefix("refs/heads/"), *_USUAL):
            if branch not in names:
                continue
            tracking, tip = remote.tracking(branch), listed[f"refs/heads/{branch}"]
            remote.mirror(f"refs/heads/{branch}", tracking, tip)
            if not is_status_commit(self._clone.objects, self._clone.ref(tracking) or tip):
                if self._clone.git.ask("symbolic-ref", "--quiet", remote.tracking("HEAD")) != tracking:
                    self._clone.git.run("symbolic-ref", remote.tracking("HEAD"), tracking)
                return

    def _fetch_named(self, remote: Remote, ref: str) -> None:
        if COMMIT_ID.fullmatch(ref) and self._clone.commit(ref):
            return
        name = _short(ref.removeprefix("refs/remotes/")).removeprefix(f"{remote.name}/")
        if name == "HEAD":
            self._fetch_default(remote)
            return
        branch, tag = f"refs/heads/{name}", f"refs/tags/{name}"
        listed, _ = remote.refs(branch, tag, f"{tag}^{{}}")
        remote.mirror(branch, remote.tracking(name), listed.get(branch))
        remote.mirror(tag, _TAGS + name, listed.get(f"{tag}^{{}}") or listed.get(tag))
        if not listed and re.fullmatch("[0-9a-f]{4,64}", ref):
            self._fetch_default(remote)
            if not self._clone.commit(ref):
                remote.obtain(ref)

    def _named(self, ref: str, heard: bool) -> str | None:
        """Unlike Git, this puts a branch before a tag of its name: a tag must not stand in for a protected branch."""
        name = _short(ref)
        if name != "HEAD" and not ref.startswith("refs/tags/"):
            if commit := self._branch(name, heard):
                return commit
            if ref.startswith("refs/heads/") or self._clone.ref(f"refs/heads/{name}"):
                return None
        commit = self._clone.ref(_TAGS + name) or self._clone.commit(ref)
        return commit or (self._default(heard) if name == "HEAD" else None)

    def _branch(self, name: str, heard: bool) -> str | None:
        local = self._clone.ref(f"refs/heads/{name}")
        if not (self._remote and (fetched := self._clone.ref(tracking := self._remote.tracking(name)))):
            return local if heard else None
        # A clone that lags behind lacks newer files, which would read as their removal.
        if local is None or local == fetched or self._forked or not self._clone.contains(local, fetched):
            return fetched
        # Commits that the remote once had, and was forced to drop, are not commits that wait to be pushed.
        return (
            local if self._clone.git.ask("merge-base", "--fork-point", tracking, local) in (None, fetched) else fetched
        )

    def _default(self, heard: bool) -> str | None:
        if not self._clone.path.exists():
            return None
        git, names = self._clone.git, list(_USUAL)
        if self._remote and (head := git.ask("symbolic-ref", "--quiet", self._remote.tracking("HEAD"))):
            names.insert(0, head.removeprefix(self._remote.tracking("")))
        elif configured := git.ask("config", "init.defaultBranch"):
            names.append(configured)
        for name in names:
            if (commit := self._branch(name, heard)) and not is_status_commit(self._clone.objects, commit):
                return commit
        commit = self._clone.commit("HEAD") if heard else None
        return commit if commit and not is_status_commit(self._clone.objects, commit) else None


def _short(ref: str) -> str:
    return re.sub("^refs/(heads|tags)/", "", ref)


def _check(ref: str | None) -> None:
    if ref is not None and not re.fullmatch(r"(?![-^])[^\x00-\x20:*?\[\\]+", ref):
        raise UsageError(f"{ref!r} is not the name of a branch, tag or commit.")
