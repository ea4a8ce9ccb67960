"""Finds the commit that a branch, a tag or an id stands for.

Fetching and resolving are apart, so that resolving works while the remote is unreachable.

An older branch lacks newer files, which would read as the removal of their jobs. So no branch may silently take the
place of another. Four checks see to that, since each has evidence that the others lack: `_fetch_default` has the
clone's last fetch of the default branch, `_fetch_named` its last fetch of a `--ref`, `_unless_switched` what this
process last read where there is no remote, and `default_branch` the records, which are all that a new clone has.
"""

import re
import shlex

from reconciler.git.plumbing.clone import Clone
from reconciler.git.plumbing.objects import Objects
from reconciler.git.plumbing.process import NoAnswer
from reconciler.git.plumbing.remote import Remote
from reconciler.git.specs.default_branch import DefaultBranchPoll
from reconciler.model.errors import Unreachable, UsageError

COMMIT_ID = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")

SUMMARY_FILE = "reconciler.yaml"
"""The file at the root of a status branch, by which such a branch is told from one that holds specs."""
# Fetched tags are kept apart, so that a user's own are never moved.
_TAGS = "refs/reconciler/tags/"
_USUAL = ("main", "master")
_PUSH_IT = "Push that branch again, or name a branch with --ref"


class Revisions:
    """The branches, tags and commits of one clone. A ref of None stands for the default branch."""

    def __init__(self, clone: Clone, remote: Remote | None, *, forked: bool = False) -> None:
        """If `forked`, the clone is of a fork of the remote, so its own branches say nothing of the remote's."""
        self._clone, self._remote, self._forked = clone, remote, forked
        self._answered: set[str | None] = set()
        """The refs that the remote has answered for. Until it has, a local branch is not taken for the remote's."""
        self._last_default: tuple[str, str] | None = None
        """The name and the commit of the default branch as it was last resolved."""
        self._poll = DefaultBranchPoll()
        self._head_is_absent = False
        """Whether the remote's HEAD named a branch that it did not have, at the last fetch."""

    def fetch(self, ref: str | None) -> None:
        """Bring the clone's copy of a ref up to date, if there is a remote."""
        _check_name(ref)
        if remote := self._remote:
            self._clone.change(lambda: self._fetch_named(remote, ref) if ref else self._fetch_default(remote))
            self._answered.add(ref)

    def resolve(self, ref: str | None) -> str:
        """The commit of a ref as last fetched. It is a UsageError only if the remote has said that there is none."""
        _check_name(ref)
        answered = self._remote is None or ref in self._answered
        commit = self._named(ref, answered) if ref else self._default(answered)
        if commit:
            return commit
        name = self._clone.name
        if not answered:
            raise Unreachable(f"{name}: {ref or 'the default branch'} has not been fetched from the remote yet")
        if ref:
            raise UsageError(f"{name} has no branch, tag or commit named {ref!r}.")
        raise UsageError(f"{name} has no commits on a default branch. Commit the specs, or name a branch with --ref.")

    def default_branch(self, applied_branch: str, applied_commit: str | None) -> str:
        """The default branch's name. Raises Unreachable if it is an old branch in place of the one last applied.

        A new clone has not seen that branch go, so only the records can tell. Older ones do not name it.
        """
        assert self._last_default is not None
        name, commit = self._last_default
        if applied_branch == name or applied_commit is None:
            return name
        if name == "master":
            may_be_old = applied_branch == "main" or self._head_names_none()
        else:
            may_be_old = bool(applied_branch) and self._head_is_absent
        if may_be_old and not self._clone.contains(commit, applied_commit):
            raise Unreachable(
                f"{self._clone.name}: {name} lacks commit {applied_commit[:12]}, which was applied last, so it is not "
                f"read in place of {applied_branch or 'the branch that had it'}. {_PUSH_IT}. If {name} is the default "
                f"branch from now on, apply once with `--ref {name}`."
            )
        return name

    def _head_names_none(self) -> bool:
        """Whether HEAD is not known to name a branch that exists, so that the default branch is a guess."""
        return not (self._noted_default(self._remote) if self._remote else self._clone.commit("HEAD"))

    def _fetch_default(self, remote: Remote) -> None:
        """Fetch the default branch, and note its name. Raises NoAnswer if an older one would take its place."""
        noted = self._noted_default(remote)
        tips, named = self._poll.poll(remote, (noted, *_USUAL))
        self._head_is_absent = named not in tips
        before = noted or (None if named in tips else self._usual_default(remote))
        last_tip = self._clone.ref(remote.tracking(before)) if before else None
        if last_tip and is_status_commit(self._clone.objects, last_tip):
            before = last_tip = None
        for branch in (named, before, *_USUAL):
            if branch not in tips:
                continue
            tracking = remote.tracking(branch)
            remote.sync_ref(f"refs/heads/{branch}", tracking, tips[branch])
            tip = self._clone.ref(tracking) or tips[branch]
            if is_status_commit(self._clone.objects, tip):
                continue
            # Where HEAD was left at `master`, pushing an old branch of that name is enough to make it the default.
            is_chosen = branch == named and (before, branch) != _USUAL and (before in tips or not last_tip)
            if before and before != branch and not is_chosen and not (last_tip and self._clone.contains(tip, last_tip)):
                raise NoAnswer(self._switch_refusal(remote, before, branch))
            is_guess = branch == "master" and branch != named and before in (None, branch)
            if not is_guess and self._noted_default(remote) != branch:
                self._clone.git.run("symbolic-ref", remote.tracking("HEAD"), tracking)
            return
        if before:
            raise NoAnswer(f"{self._clone.name}: the remote has no branch {before} any more. {_PUSH_IT}.")

    def _noted_default(self, remote: Remote) -> str | None:
        """The default branch as of the last fetch."""
        head = self._clone.git.ask("symbolic-ref", "--quiet", remote.tracking("HEAD"))
        return head.removeprefix(remote.tracking("")) if head else None

    def _usual_default(self, remote: Remote) -> str | None:
        """`main` or else `master`, if the clone has fetched one."""
        return next((name for name in _USUAL if self._clone.ref(remote.tracking(name))), None)

    def _switch_refusal(self, remote: Remote, before: str, offered: str) -> str:
        """The error for a default branch that is not followed, with the command that switches to it."""
        switch = ["git", f"--git-dir={self._clone.path}", "symbolic-ref", *map(remote.tracking, ("HEAD", offered))]
        return (
            f"{self._clone.name}: the remote offers {offered} in place of the default branch {before}, and {offered} "
            f"may lack commits of {before}, so it is not followed. {_PUSH_IT}. If {offered} is the default branch from "
            f"now on, run `{shlex.join(switch)}`, and then apply once with `--ref {offered}`."
        )

    def _fetch_named(self, remote: Remote, ref: str) -> None:
        """Fetch what `--ref` names, which may be a branch, a tag or a commit."""
        if COMMIT_ID.fullmatch(ref) and self._clone.commit(ref):
            return
        name = _short(ref.removeprefix("refs/remotes/")).removeprefix(f"{remote.name}/")
        if name == "HEAD":
            self._fetch_default(remote)
            return
        branch, tag = f"refs/heads/{name}", f"refs/tags/{name}"
        # A branch outranks a tag, so the tags, which may be many, are not listed while it is there.
        is_known_branch = not ref.startswith("refs/tags/") and self._clone.ref(remote.tracking(name))
        listed = remote.refs(branch) if is_known_branch else {}
        if branch not in listed:
            listed = remote.refs(branch, tag, f"{tag}^{{}}")
        is_absent = branch not in listed and not ref.startswith("refs/tags/")
        if is_absent and (last := self._clone.ref(remote.tracking(name))):
            local = self._clone.ref(branch)
            # A tag of its name, or a local branch that lags behind, would be read in its place.
            if tag in listed or (local and not self._clone.contains(local, last)):
                raise NoAnswer(f"{self._clone.name}: the remote has no branch {name} any more. {_PUSH_IT}.")
        remote.sync_ref(branch, remote.tracking(name), listed.get(branch))
        remote.sync_ref(tag, _TAGS + name, listed.get(f"{tag}^{{}}") or listed.get(tag))
        if not listed and re.fullmatch("[0-9a-f]{4,64}", ref):
            self._fetch_default(remote)
            if not self._clone.commit(ref):
                remote.obtain(ref)

    def _named(self, ref: str, answered: bool) -> str | None:
        """The commit that `--ref` names.

        Unlike Git, this puts a branch before a tag of its name: a tag must not stand in for a protected branch.
        """
        name = _short(ref)
        if name != "HEAD" and not ref.startswith("refs/tags/"):
            if commit := self._branch(name, answered):
                return commit
            if ref.startswith("refs/heads/") or self._clone.ref(f"refs/heads/{name}"):
                return None
        commit = self._clone.ref(_TAGS + name) or self._clone.commit(ref)
        return commit or (self._default(answered) if name == "HEAD" else None)

    def _branch(self, name: str, answered: bool) -> str | None:
        """The commit of a branch: the remote's as last fetched, unless the local one has commits to push."""
        local = self._clone.ref(f"refs/heads/{name}")
        tracking = self._remote.tracking(name) if self._remote else ""
        fetched = self._clone.ref(tracking) if tracking else None
        if not fetched:
            return local if answered else None
        # A clone that lags behind lacks newer files, which would read as their removal.
        if local is None or local == fetched or self._forked or not self._clone.contains(local, fetched):
            return fetched
        # Commits that the remote once had, and was forced to drop, are not commits that wait to be pushed.
        fork_point = self._clone.git.ask("merge-base", "--fork-point", tracking, local)
        return local if fork_point in (None, fetched) else fetched

    def _default(self, answered: bool) -> str | None:
        """The commit of the default branch, which is never a status branch."""
        if not self._clone.path.exists():
            return None
        git, names = self._clone.git, list(_USUAL)
        if self._remote and (noted := self._noted_default(self._remote)):
            if not self._clone.ref(self._remote.tracking(noted)):
                # The user has pruned it, which is no reason to read another.
                return None
            names.insert(0, noted)
        elif configured := git.ask("config", "init.defaultBranch"):
            names.append(configured)
        for name in names:
            if (commit := self._branch(name, answered)) and not is_status_commit(self._clone.objects, commit):
                return self._unless_switched(name, commit)
        commit = self._clone.commit("HEAD") if answered else None
        if commit is None or is_status_commit(self._clone.objects, commit):
            return None
        return self._unless_switched("HEAD", commit)

    def _unless_switched(self, name: str, commit: str) -> str:
        """Note a branch as the default, and return its commit.

        With no remote to name the default branch, this raises Unreachable for a new one that lacks commits of the last.
        """
        before, last_tip = self._last_default or (name, commit)
        if not self._remote and before != name and not self._clone.contains(commit, last_tip):
            raise Unreachable(
                f"{self._clone.name}: {name} lacks commits of the default branch {before}, so it is not read in "
                f"its place. Bring {before} back, or name a branch with --ref."
            )
        self._last_default = name, commit
        return commit


def _short(ref: str) -> str:
    return re.sub("^refs/(heads|tags)/", "", ref)


def _check_name(ref: str | None) -> None:
    """Raise UsageError for a ref that Git would read as an option, a pattern or a refspec."""
    if ref is not None and not re.fullmatch(r"(?![-^])[^\x00-\x20:*?\[\\]+", ref):
        raise UsageError(f"{ref!r} is not the name of a branch, tag or commit.")


def is_status_commit(objects: Objects, commit: str) -> bool:
    """Whether a commit belongs to a status branch, and not to the specs."""
    return bool(re.search(rb"^format: \d", objects.file(commit, SUMMARY_FILE) or b"", re.MULTILINE))
