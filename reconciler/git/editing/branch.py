"""The default branch as a user's commands see it: where it stands on the remote, and how a commit gets onto it."""

import re
from contextlib import suppress
from enum import Enum, auto

from reconciler.git.editing.checkout import Submitted, fast_forward, folder_with_branch
from reconciler.git.editing.commits import PATIENCE
from reconciler.git.plumbing.process import GitFailed, NoAnswer
from reconciler.git.plumbing.remote import Remote
from reconciler.git.repository import Repository
from reconciler.model.errors import ReconcilerError, Unreachable, UsageError

_RESENDS = 3
_PROTECTED = re.compile(r"protected branch|declined|GH0(06|13)|(pull|merge) request", re.IGNORECASE)
"""Matches how hosts word the refusal of a branch, and how Git words that of any hook on the remote."""
_PASSING = re.compile(r"cannot lock ref|failed to (update ref|lock)|hung up|disconnect|RPC failed|gave no answer")
"""Matches the failures after which a push may yet arrive, or may succeed if it is sent again."""


class Pushed(Enum):
    """What became of a push."""

    ARRIVED = auto()
    RACED = auto()
    """Another commit came first, so this one can never arrive."""
    PROTECTED = auto()


class DefaultBranch:
    """The remote's default branch, or the clone's own if it has no remote. `fetch` has to come first."""

    def __init__(self, repository: Repository) -> None:
        self._repository, self._clone, self._remote = repository, repository.clone, repository.remote
        self.name = self.tip = ""
        self.refusal = ""
        """What the remote said when it last refused a push as PROTECTED."""

    def fetch(self) -> None:
        """Learn the branch's name and its tip. Commits that the user has not pushed are no part of it."""
        self._repository.fetch(None)
        try:
            self._repository.resolve(None)
        except UsageError:
            raise self._absent() from None
        name = self._repository.revisions.default_branch("", None)
        if name == "HEAD":
            name = self._clone.git.ask("symbolic-ref", "--quiet", "--short", "HEAD") or name
        tip = self._clone.ref(self._remote.tracking(name) if self._remote else f"refs/heads/{name}")
        if tip is None:
            raise self._absent()
        self.name, self.tip = name, tip

    def push(self, commit: str, submitted: Submitted) -> Pushed:
        """Move the branch from its tip to a child of that.

        Git's exit status does not tell a refusal from a lost reply, so after a failure the branch itself is asked.
        Until it has moved, only the same commit is sent again, so a change is never made twice.
        """
        if self._remote is None:
            return self._move_own(commit, submitted)
        parent, failure = self.tip, ""
        for _ in range(_RESENDS):
            try:
                self._send(self._remote, commit, self.name, parent)
            except (GitFailed, NoAnswer) as error:
                failure = str(error)
            else:
                # Git has done this already, unless the clone was made for another branch alone.
                with suppress(GitFailed):
                    self._clone.git.run("update-ref", self._remote.tracking(self.name), commit, parent)
                self.tip = commit
                return Pushed.ARRIVED
            try:
                self.fetch()
            except Unreachable:
                break
            if self.tip != parent:
                return Pushed.ARRIVED if self._clone.contains(self.tip, commit) else Pushed.RACED
            if _PROTECTED.search(failure) and "remote" in failure:
                self.refusal = failure.partition("failed: ")[2]
                return Pushed.PROTECTED
            if not _PASSING.search(failure):
                raise Unreachable(f"{failure}. Nothing was pushed.")
        raise Unreachable(f"{failure}. {self.doubt(commit)}")

    def doubt(self, commit: str) -> str:
        """What to tell a user whose push was cut short."""
        return (
            f"The commit may have arrived all the same. Before you repeat the command, run `git fetch` and "
            f"`git branch -r --contains {commit[:12]}`."
        )

    def push_aside(self, commit: str, branch: str) -> None:
        """Push the commit as a new branch, for a pull request."""
        assert self._remote is not None
        try:
            self._send(self._remote, commit, branch, "")
        except (GitFailed, NoAnswer):
            if self._remote.tip(branch) != commit:
                raise

    def _absent(self) -> UsageError:
        fix = "Push the queues' specs first" if self._remote else "Commit the queues' specs on a branch first"
        return UsageError(f"There is no default branch to commit on. {fix}.")

    def _send(self, remote: Remote, commit: str, branch: str, old: str) -> None:
        """Push as the user would, with any `pre-push` hook. The lease keeps dropped commits from coming back."""
        ref = f"refs/heads/{branch}"
        options = ("--no-follow-tags", "--recurse-submodules=no", f"--force-with-lease={ref}:{old}")
        command = ("-c", f"remote.{remote.name}.mirror=false", "push", "--progress", *options)
        self._clone.git.with_hooks().transfer(*command, "--", remote.address, f"{commit}:{ref}", silence=PATIENCE)

    def _move_own(self, commit: str, submitted: Submitted) -> Pushed:
        """Move the branch of a clone with no remote. Where it is checked out, the files have to move with it."""
        ref, parent = f"refs/heads/{self.name}", self.tip
        obstacle = None
        if folder := folder_with_branch(self._clone, self.name):
            obstacle = fast_forward(self._clone, folder, self.name, commit, submitted)
        else:
            try:
                self._clone.git.run("update-ref", ref, commit, parent)
            except GitFailed as error:
                obstacle = str(error)
        self.fetch()
        if obstacle is None:
            return Pushed.ARRIVED
        if self.tip != parent:
            return Pushed.RACED
        raise ReconcilerError(f"{self.name} cannot take the commit: {obstacle}. Commit or undo that, and try again.")
