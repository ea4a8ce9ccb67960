"""What the commands that edit share: their flags, the question that they ask, and how they report."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from reconciler.cli.options import not_empty
from reconciler.cli.output import emit, say
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.reports.absence import absence_json
from reconciler.reports.text import plain

if TYPE_CHECKING:
    from reconciler.commands.changes.types import Edit, Outcome

Clone = Annotated[
    str,
    Option(metavar="REPO", envvar="RECONCILER_REPO", callback=not_empty, help="A folder of your clone, or a Git URL."),
]
Yes = Annotated[bool, Option("--yes", help="Do not ask before ending a running job.")]
Pr = Annotated[bool, Option("--pr", help="Open a pull request, which merges once its checks pass.")]
DryRun = Annotated[bool, Option("--dry-run", help="Print the diff, and commit nothing.")]
Follow = Annotated[bool, Option("--follow", help="Go on to the logs, and exit with the outcome.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n|$)")


class Terminal:
    """Talks to the user on stderr, so that stdout holds the result alone."""

    def __init__(self, *, yes: bool) -> None:
        self._yes = yes

    def say(self, *lines: str) -> None:
        say(*lines)

    def confirm(self, questions: Sequence[str]) -> None:
        say(*questions)
        if self._yes:
            return
        if not (sys.stdin and sys.stdin.isatty()):
            raise ReconcilerError("nothing was committed, since there is no terminal to ask on. To go on, add --yes.")
        print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ReconcilerError("nothing was committed.")


def run_change(
    edit: "Edit",
    repo: str,
    *,
    yes: bool,
    pr: bool,
    dry_run: bool,
    follow: bool = False,
    output: str = "text",
    cluster: tuple[Path | None, str | None] = (None, None),
) -> None:
    """Make a change, and print what became of it. `cluster` has the kubeconfig and the context for `follow`."""
    from reconciler.commands.changes.making import make_change

    if follow and output == "json":
        raise UsageError("--follow prints logs. Leave out either it, or --format json.")
    terminal = Terminal(yes=yes)
    outcome = make_change(edit, repo, terminal, pr=pr, dry_run=dry_run)
    if output == "json":
        emit(_json(outcome))
    elif outcome.diff:
        emit(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], outcome.diff.removesuffix("\n")))
    else:
        (say if follow else emit)(_summary(outcome))
    if follow and not dry_run:
        raise Exit(_follow(outcome, terminal, cluster))


def _follow(outcome: "Outcome", terminal: Terminal, cluster: tuple[Path | None, str | None]) -> int:
    """Print the logs of the change's jobs, one after another. Returns 0 if all of them succeed, and else 1."""
    from reconciler.cli.logs import follow_job

    try:
        if outcome.is_proposed:
            from reconciler.commands.changes.proposing import await_merge

            await_merge(outcome, terminal)
        for job in outcome.scheduled:
            say(f"{job} has a schedule, so there is no one run to follow. For its next time: reconciler explain {job}")
        followed = (job for job in outcome.change.jobs if job not in outcome.scheduled)
        statuses = [follow_job(job, outcome.location, None, *cluster) for job in followed]
    except KeyboardInterrupt:
        say("Only the watching has ended. To end a job, use `reconciler stop`.")
        raise
    return max(statuses, default=0)


def _summary(outcome: "Outcome") -> str:
    if outcome.commit is None:
        return f"Nothing to change on {outcome.branch}."
    subject = outcome.change.message.partition("\n")[0]
    return plain(f"{subject}: commit {outcome.commit[:12]} is on {outcome.branch}. {outcome.request_url}".strip())


def _json(outcome: "Outcome") -> dict[str, object]:
    return {
        "version": 1,
        "jobs": list(outcome.change.jobs),
        "commit": outcome.commit,
        "branch": outcome.branch,
        "awaitsMerge": outcome.is_proposed,
        "pullRequest": outcome.request_url or None,
        "diff": outcome.diff or None,
        **absence_json(outcome.absence),
        **outcome.change.details,
    }
