"""The `logs` command, and the following of a job for the commands that submit one."""

import logging
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from reconciler.cli.options import Context, Kubeconfig, Output, Ref, not_empty
from reconciler.cli.output import emit, emit_quoted, say
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.model.views import Line
from reconciler.reports.logs import line_json, line_text, logs_json

_PAGE_SIZE = 100


def logs(
    job: Annotated[str, Argument(metavar="ID", help="NAME or NAMESPACE/NAME of a job or a matrix.")],
    run: Annotated[int | None, Option(metavar="N", min=1, help="This run. Default: the latest.")] = None,
    attempt: Annotated[
        int | None, Option(metavar="N", min=1, help="This attempt of the run. Default: the latest.")
    ] = None,
    role: Annotated[str | None, Option(metavar="NAME", callback=not_empty, help="Only pods of this role.")] = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Wait for the job, and go on until it ends.")] = False,
    tail: Annotated[int | None, Option(metavar="N", min=0, max=10**9, help="The last lines of each container.")] = None,
    page: Annotated[
        int | None, Option(metavar="N", min=1, max=10**9, help="This page of each container's log.")
    ] = None,
    page_size: Annotated[
        int | None, Option(metavar="N", min=1, max=10_000, help=f"Lines on a page. Default: {_PAGE_SIZE}.")
    ] = None,
    start: Annotated[Literal["begin", "end"] | None, Option("--from", help="Where page 1 is. Default: begin.")] = None,
    repo: Annotated[
        str | None,
        Option(
            metavar="REPO",
            envvar="RECONCILER_REPO",
            callback=not_empty,
            help="Tells why the job waits, and where. Default: this folder, if a .reconciler.yaml is in or above it.",
        ),
    ] = None,
    ref: Ref = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Print the logs of every pod and container of a job's attempt, also after its pods are gone.

    Example: `reconciler logs vision/resnet --role worker --follow`
    """
    from reconciler.commands.logs import Where, follow_logs, read_logs
    from reconciler.commands.logs.choice import Choice
    from reconciler.commands.logs.reading import Page

    paging = Page(page or 1, page_size or _PAGE_SIZE, from_end=start == "end") if page or page_size or start else None
    if paging and (follow or tail is not None):
        raise UsageError("Leave out either --page, --page-size and --from, or --follow and --tail.")
    choice, where = Choice(job, role, run, attempt), Where(repo, ref, kubeconfig, context)
    with follow_logs(choice, where, tail) if follow else read_logs(choice, where, tail, paging) as (reader, lines):
        if output == "text":
            is_read = _print_text(lines)
        elif follow:
            is_read = all(emit_quoted(line_json(line)) for line in lines if not line.is_unfinished)
        else:
            texts = logs_json(reader.id, lines, lambda: reader.has_next_page, reader.may_be_rotated, reader.kept)
            is_read = all(map(emit_quoted, texts))
    if not is_read:
        return
    if paging and output == "text":
        say(f"There is more: --page {paging.number + 1}" if reader.has_next_page else "There is no next page.")
    say(*(f"error: {failure}" for failure in reader.failures))
    raise Exit(max((failure.exit_status for failure in reader.failures), default=0))


def follow_job(
    job: str, repo: str, ref: str | None = None, kubeconfig: Path | None = None, context: str | None = None
) -> int:
    """Print the logs of the run that a repository declares for a job or matrix, and then its outcome.

    Returns the exit status: 0 if it has succeeded, and else 1. Where the logs cannot be read, it says so and waits on.
    """
    from reconciler.commands.logs import Where, follow_logs
    from reconciler.commands.logs.choice import Choice
    from reconciler.commands.wait import wait_for
    from reconciler.reports.status.waiting import progress_text, waited_text

    try:
        with follow_logs(Choice(job), Where(repo, ref, kubeconfig, context), None) as (reader, lines):
            _print_text(lines)
        say(*(f"warning: {failure}" for failure in reader.failures))
    except ReconcilerError as error:
        say(f"warning: the logs are not shown, and only the outcome is waited for: {error}")
    waited = wait_for(repo, ref, [job], on_change=lambda waited: say(progress_text(waited)))
    say(*waited_text(waited).splitlines())
    return waited.exit_status


def _print_text(lines: Iterable[Line]) -> bool:
    """Print lines for people, and return False if the reader has left. Only a terminal gets unfinished ones."""
    if not (sys.stdout and sys.stdout.isatty()):
        return all(emit(line_text(line)) for line in lines if not line.is_unfinished)
    from reconciler.reports.log_screen import LogScreen

    screen, handlers = LogScreen(has_colour=not os.environ.get("NO_COLOR")), logging.getLogger("reconciler").handlers

    def make_room(_: object = None) -> bool:
        """Take a progress bar off the screen, or a note would be printed after it on the same row."""
        print(screen.cleared(), end="", flush=True)
        return True

    for handler in handlers:
        handler.addFilter(make_room)
    try:
        for line in lines:
            print(screen.text(line, shutil.get_terminal_size().columns), end="", flush=True)
        return True
    finally:
        make_room()
        for handler in handlers:
            handler.removeFilter(make_room)
