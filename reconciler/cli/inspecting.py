"""The commands that only read what has happened: `status`, `explain`, `usage`, `logs` and `nodes`."""

from collections.abc import Iterator
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from reconciler.cli.options import (
    FORMAT,
    Context,
    Kubeconfig,
    Output,
    Queues,
    Ref,
    Repo,
    RepoOption,
    Simulated,
    State,
    not_empty,
)
from reconciler.cli.output import emit, emit_quoted, say
from reconciler.model.errors import UsageError
from reconciler.model.phases import Phase
from reconciler.reports.logs import line_json, line_text, logs_json
from reconciler.reports.set_aside import render_status
from reconciler.reports.status.records import status_json, status_text

_PAGE_SIZE = 100


def status(
    repo: Repo = ".",
    labels: Annotated[
        list[str] | None, Option("--selector", "-l", metavar="KEY=VALUE", help="Only jobs with this label.")
    ] = None,
    queues: Queues = None,
    phases: Annotated[
        list[Phase] | None,
        Option(
            "--phase",
            metavar="PHASE",
            case_sensitive=False,
            help="Only jobs in this phase, such as Failed. Repeatable.",
        ),
    ] = None,
    users: Annotated[
        list[str] | None, Option("--user", metavar="NAME", help="Only this user's jobs. Repeatable.")
    ] = None,
    simulated: Simulated = False,
    ref: Ref = None,
    output: Output = "text",
) -> None:
    """Show every job's record, and when those that wait should start. From Git alone.

    Example: `reconciler status -l project=atlas`
    """
    from reconciler.commands.status import read_status

    result, forecast = read_status(
        repo, ref, simulated=simulated, labels=labels or (), queues=queues or (), phases=phases or (), users=users or ()
    )
    emit(render_status(status_json if output == "json" else status_text, result, forecast))
    if forecast.failure:
        raise forecast.failure


def explain(
    job: Annotated[
        str, Argument(metavar="ID", callback=not_empty, help="NAME or NAMESPACE/NAME of a job or a matrix.")
    ],
    repo: RepoOption = ".",
    simulated: Simulated = False,
    ref: Ref = None,
    output: Output = "text",
) -> None:
    """Say why a job waits and when it should start, or how it ended. From Git alone.

    Example: `reconciler explain vision/resnet`
    """
    from reconciler.commands.explain import read_explanation
    from reconciler.reports.status.explanations import explanation_json, explanation_text

    result, outage = read_explanation(repo, ref, job, simulated=simulated)
    emit((explanation_json if output == "json" else explanation_text)(result))
    if outage:
        raise outage


def usage(
    since: Annotated[
        str | None, Option(metavar="TIME", callback=not_empty, help="From this month, date or time, in UTC.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", callback=not_empty, help="The first instant left out. Default: now.")
    ] = None,
    month: Annotated[str | None, Option(metavar="YYYY-MM", help="One whole month.")] = None,
    by: Annotated[
        str, Option(metavar="KEY", help="Group by queue, namespace, job, flavor, user, author or label:KEY.")
    ] = "queue",
    queues: Queues = None,
    repo: RepoOption = ".",
    simulated: Simulated = False,
    ref: Ref = None,
    output: Annotated[Literal["text", "json", "csv"], FORMAT] = "text",
) -> None:
    """Add up the resource-hours that jobs have used. From Git alone.

    Example: `reconciler usage --month 2026-11 --by label:project --format csv`
    """
    from reconciler.commands.usage import read_usage
    from reconciler.reports.status.usage import usage_csv, usage_json, usage_text

    result, outage = read_usage(
        repo, ref, by, since=since, until=until, month=month, simulated=simulated, queues=queues or ()
    )
    if output == "csv" and result.simulated and not simulated:
        # The other formats say that they are simulated. A CSV has no place for that, and goes straight into a bill.
        raise UsageError(
            "There are only simulated records, so nothing has really run. Add --simulated to get their hours as CSV."
        )
    emit({"text": usage_text, "json": usage_json, "csv": usage_csv}[output](result))
    if outage:
        raise outage


def logs(
    job: Annotated[str, Argument(metavar="ID", help="NAME or NAMESPACE/NAME of a job or a matrix.")],
    role: Annotated[str | None, Option(metavar="NAME", callback=not_empty, help="Only pods of this role.")] = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the job ends.")] = False,
    tail: Annotated[int | None, Option(metavar="N", min=0, max=10**9, help="The last lines of each container.")] = None,
    page: Annotated[
        int | None, Option(metavar="N", min=1, max=10**9, help="This page of each container's log.")
    ] = None,
    page_size: Annotated[
        int | None, Option(metavar="N", min=1, max=10_000, help=f"Lines on a page. Default: {_PAGE_SIZE}.")
    ] = None,
    start: Annotated[Literal["begin", "end"] | None, Option("--from", help="Where page 1 is. Default: begin.")] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Print the logs of every pod and container of a job's latest attempt.

    Example: `reconciler logs vision/resnet --role worker --follow`
    """
    from reconciler.commands.logs import Page, open_logs

    paging = Page(page or 1, page_size or _PAGE_SIZE, from_end=start == "end") if page or page_size or start else None
    if paging and (follow or tail is not None):
        raise UsageError("Leave out either --page, --page-size and --from, or --follow and --tail.")
    with open_logs(job, role, kubeconfig, context, follow=follow, tail=tail, page=paging) as (reader, lines):
        texts: Iterator[str] = map(line_json if output == "json" else line_text, lines)
        if output == "json" and not follow:
            texts = logs_json(reader.id, lines, lambda: reader.has_next_page, reader.may_be_rotated)
        if not all(map(emit_quoted if output == "json" else emit, texts)):
            return
    if paging and output == "text":
        say(f"There is more: --page {paging.number + 1}" if reader.has_next_page else "There is no next page.")
    say(*(f"error: {failure}" for failure in reader.failures))
    raise Exit(max((failure.exit_status for failure in reader.failures), default=0))


def nodes(
    repo: Annotated[
        str | None,
        Option(
            metavar="REPO",
            envvar="RECONCILER_REPO",
            callback=not_empty,
            help="The specs whose Flavors are shown. Default: this folder, if a .reconciler.yaml is in or above it.",
        ),
    ] = None,
    state: State = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Show what each node has and has idle, and the largest pod that would still fit.

    Example: `reconciler nodes --context east`
    """
    from reconciler.commands.nodes import read_inventory
    from reconciler.reports.status.nodes import nodes_json, nodes_text

    emit((nodes_json if output == "json" else nodes_text)(read_inventory(repo, state, kubeconfig, context)))
