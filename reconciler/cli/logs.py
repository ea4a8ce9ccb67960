"""`reconciler logs`."""

from collections.abc import Iterator
from contextlib import closing
from enum import StrEnum
from typing import Annotated

import typer

from reconciler.cli.options import Context, Format, Kubeconfig, Output, not_empty
from reconciler.cli.output import emit, emit_quoted, say
from reconciler.model.errors import UsageError
from reconciler.reports.logs import line_json, line_text, logs_json

_PAGE_SIZE = 100


class End(StrEnum):
    BEGIN = "begin"
    END = "end"


def logs(
    job: Annotated[str, typer.Argument(metavar="ID", help="NAME or NAMESPACE/NAME of a job or a matrix.")],
    role: Annotated[str | None, typer.Option(callback=not_empty, help="Only pods of this role.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
    tail: Annotated[int | None, typer.Option(min=0, max=10**9, help="The last lines of each container.")] = None,
    page: Annotated[int | None, typer.Option(min=1, max=10**9, help="This page of each container's log.")] = None,
    page_size: Annotated[
        int | None, typer.Option(min=1, max=10_000, help=f"Lines on a page. Default: {_PAGE_SIZE}.")
    ] = None,
    start: Annotated[End | None, typer.Option("--from", help="Where page 1 is. Default: begin.")] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.TEXT,
) -> None:
    """Print the logs of every pod and container of a job's latest attempt.

    Example: `reconciler logs vision/resnet --role worker --follow`
    """
    from reconciler.cluster.kubernetes import connect
    from reconciler.commands.logs.following import Follower
    from reconciler.commands.logs.reading import Logs, Page

    paging = Page(page or 1, page_size or _PAGE_SIZE, start is End.END) if page or page_size or start else None
    if paging and (follow or tail is not None):
        raise UsageError("Leave out either --page, --page-size and --from, or --follow and --tail.")
    if (api := connect(kubeconfig, context)) is None:
        raise UsageError("Logs come from a real cluster. Name one with --kubeconfig.")
    with closing(api):
        reader = Logs(api, job, role)
        if not follow or reader.found.over:
            reader.require_role()
        lines = Follower(reader).lines(tail) if follow else reader.lines(tail, paging)
        texts: Iterator[str] = map(line_json if output is Format.JSON else line_text, lines)
        if output is Format.JSON and not follow:
            texts = logs_json(reader.id, lines, lambda: reader.has_next_page)
        if not all(map(emit_quoted if output is Format.JSON else emit, texts)):
            return
    if paging and output is Format.TEXT:
        say(f"There is more: --page {paging.number + 1}" if reader.has_next_page else "There is no next page.")
    for failure in reader.failures:
        say(f"error: {failure}")
    raise typer.Exit(max((failure.exit_status for failure in reader.failures), default=0))
