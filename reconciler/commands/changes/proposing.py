"""Takes a commit to the default branch by way of a pull request."""

import re
from dataclasses import replace

from reconciler.commands.changes.types import Console, Outcome
from reconciler.commands.changes.workspace import Workspace


def propose(workspace: Workspace, outcome: Outcome, console: Console) -> Outcome:
    """Push the outcome's commit as a branch of its own."""
    assert outcome.commit is not None
    subject = outcome.change.message.partition("\n")[0]
    words = re.sub(r"[^a-z0-9]+", "-", subject.lower())[:40].strip("-")
    branch = f"reconciler-{words}-{outcome.commit[:8]}"
    workspace.branch.push_aside(outcome.commit, branch)
    console.say(f"Open a pull request from {branch} into {outcome.branch}, and merge it.")
    return replace(outcome, branch=branch, is_proposed=True)
