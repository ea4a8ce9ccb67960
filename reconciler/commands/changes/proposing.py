"""Takes a commit to the default branch by way of a pull request.

Once the branch is pushed, no failure of the host's API fails the command: its user would repeat it, and have two.
"""

import os
import re
import time
from contextlib import closing, suppress
from dataclasses import replace

from reconciler.commands.changes.types import Console, Outcome
from reconciler.commands.changes.workspace import Workspace
from reconciler.forges.discovery import find_pulls
from reconciler.forges.pulls import NotScheduled, Pulls
from reconciler.git.editing.branch import DefaultBranch
from reconciler.git.editing.login import login_for, remote_url
from reconciler.git.repository import Repository
from reconciler.model.errors import ReconcilerError, Unreachable
from reconciler.service.specs.source import cache_folder

_API_FAILURES = (ReconcilerError, KeyError, TypeError, ValueError, AttributeError)
"""All but the first come from an answer that lacks the shape which the host documents."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 10.0


def propose(workspace: Workspace, outcome: Outcome, console: Console) -> Outcome:
    """Push the outcome's commit as a new branch, open a pull request for it, and ask the host to merge that."""
    commit, base, remote = outcome.commit, outcome.branch, workspace.repository.remote
    assert commit and remote
    subject = outcome.change.message.partition("\n")[0]
    branch = f"reconciler-{re.sub('[^a-z0-9]+', '-', subject.lower())[:40].strip('-')}-{commit[:8]}"
    workspace.branch.push_aside(commit, branch)
    outcome = replace(outcome, branch=branch, is_proposed=True)
    url, pulls = remote_url(workspace.clone, remote), None
    try:
        pulls = find_pulls(url, lambda: login_for(workspace.clone, url), os.environ)
        pull = pulls.open(subject, branch, base, commit)
    except _API_FAILURES as error:
        console.say(
            f"No pull request was opened: {_cause(error, pulls)}.",
            f"Nothing changes until {branch} is merged into {base}. Open a pull request for it on your Git host.",
        )
        return outcome
    try:
        pulls.merge_when_ready(pull)
        console.say(f"{pulls.client.host} will merge the pull request once its checks pass. Run `git pull` after that.")
    except _API_FAILURES as error:
        console.say(f"The pull request will not merge by itself: {_cause(error, pulls)}. Have it merged on its page.")
    return replace(outcome, request=(pulls, pull))


def await_merge(outcome: Outcome, console: Console) -> None:
    """Return once the default branch has the change. Raises ReconcilerError if its request is closed instead."""
    commit, pause = outcome.commit, _FIRST_PAUSE
    repository = Repository.open(outcome.location, cache_folder())
    assert commit and repository
    console.say(f"Waiting for {outcome.request_url or outcome.branch} to be merged.")
    with closing(repository):
        clone, branch = repository.clone, DefaultBranch(repository)
        touched = {path for path, _ in clone.diff(f"{commit}^", commit)}
        while (state := _state(outcome)) != "merged":
            with suppress(Unreachable):
                branch.fetch()
                # A squash or a rebase gives the change another commit, but the same files.
                if clone.contains(branch.tip, commit) or touched.isdisjoint(dict(clone.diff(commit, branch.tip))):
                    return
            if state == "closed":
                raise ReconcilerError(f"{outcome.request_url} was closed without being merged.")
            time.sleep(pause)
            pause = min(_LONGEST_PAUSE, pause * 1.5)


def _state(outcome: Outcome) -> str:
    """The state of the request. One that cannot be asked about counts as open."""
    if outcome.request:
        pulls, pull = outcome.request
        with suppress(*_API_FAILURES):
            return pulls.state(pull)
    return "open"


def _cause(error: Exception, pulls: Pulls | None) -> str:
    """Why a call failed. The client's own messages are worded for a CI job."""
    if pulls is None or isinstance(error, NotScheduled):
        return str(error).rstrip(".")
    host, status, token = pulls.client.host, pulls.client.status, pulls.client.token_variable
    if status in (401, 403, 404):
        return f"{host} answered {status}: {token} is wrong, or may not do this"
    return f"{host} answered {status}" if status >= 300 else f"{host} gave no usable answer"
