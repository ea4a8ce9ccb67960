"""The commands that only read what has happened: `status`, `wait`, `explain`, `usage` and `nodes`."""

from functools import partial
from typing import Annotated, Literal

from typer import Argument, Exit, Option
from typer import Context as Invocation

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
    given,
    not_empty,
    seconds_of,
)
from reconciler.cli.output import emit, say, show_each
from reconciler.model.errors import UsageError
from reconciler.model.phases import Phase
from reconciler.reports.set_aside import render_status
from reconciler.reports.status.records import status_json, status_text

Sort = Annotated[
    str | None,
    Option(
        metavar="result.KEY", callback=not_empty, help="Order by this number, or by -result.KEY for the highest first."
    ),
]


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
    mine: Annotated[bool, Option("--mine", help="Only your own jobs, going by your name in Git.")] = False,
    sort: Sort = None,
    watch: Annotated[bool, Option("--watch", help="Keep it current, until Ctrl-C.")] = False,
    simulated: Simulated = False,
    ref: Ref = None,
    output: Output = "text",
) -> None:
    """Show every job's record, and when those that wait should start. From Git alone.

    Example: `reconciler status --mine --watch`
    """
    from reconciler.commands.shared.result_order import ResultOrder
    from reconciler.commands.status import Choice, read_status, watch_status

    order = ResultOrder.parse(sort) if sort else None
    choice = Choice(labels or (), queues or (), phases or (), users or (), mine, order)
    render = partial(render_status, status_json if output == "json" else status_text)
    if watch:
        show_each(render(*each) for each in watch_status(repo, ref, simulated=simulated, choice=choice))
        return
    result, forecast = read_status(repo, ref, simulated=simulated, choice=choice)
    emit(render(result, forecast))
    if forecast.failure:
        raise forecast.failure


def wait(
    jobs: Annotated[list[str], Argument(metavar="ID...", help="NAME or NAMESPACE/NAME of a job or a matrix.")],
    timeout: Annotated[
        str | None, Option(metavar="DURATION", help="Give up after this long, with exit status 5. The jobs go on.")
    ] = None,
    repo: RepoOption = ".",
    simulated: Annotated[bool, Option("--simulated", help="Wait for the records of a simulated run.")] = False,
    ref: Ref = None,
    output: Output = "text",
) -> None:
    """Wait until the declared runs have ended. Exits with 0 if all have succeeded, and else with 1. From Git alone.

    Example: `reconciler wait vision/resnet --timeout 2h`
    """
    from reconciler.commands.wait import wait_for
    from reconciler.reports.status.waiting import progress_text, waited_json, waited_text

    seconds = None if timeout is None else seconds_of("--timeout", timeout)
    waited = wait_for(
        repo, ref, jobs, simulated=simulated, timeout=seconds, on_change=lambda each: say(progress_text(each))
    )
    emit((waited_json if output == "json" else waited_text)(waited))
    raise Exit(waited.exit_status)


def explain(
    job: Annotated[
        str, Argument(metavar="ID", callback=not_empty, help="NAME or NAMESPACE/NAME of a job or a matrix.")
    ],
    repo: RepoOption = ".",
    sort: Sort = None,
    simulated: Simulated = False,
    ref: Ref = None,
    output: Output = "text",
) -> None:
    """Say why a job waits and when it should start, or how it ended. From Git alone.

    Example: `reconciler explain vision/resnet`
    """
    from reconciler.commands.explain import read_explanation
    from reconciler.commands.shared.result_order import ResultOrder
    from reconciler.reports.status.explanations import explanation_json, explanation_text

    order = ResultOrder.parse(sort) if sort else None
    result, outage = read_explanation(repo, ref, job, simulated=simulated, order=order)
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
        list[str] | None,
        Option(
            metavar="KEY,...", help="Group by queue (the default), namespace, job, flavor, user, author or label:KEY."
        ),
    ] = None,
    queues: Queues = None,
    repo: RepoOption = ".",
    simulated: Simulated = False,
    ref: Ref = None,
    output: Annotated[Literal["text", "json", "csv"], FORMAT] = "text",
) -> None:
    """Add up the resource-hours that jobs have used, and their cost. From Git alone.

    Example: `reconciler usage --month 2026-11 --by user,flavor --format csv`
    """
    from reconciler.commands.usage import read_usage
    from reconciler.reports.status.usage import usage_csv, usage_json, usage_text

    result, outage = read_usage(
        repo, ref, by or ["queue"], since=since, until=until, month=month, simulated=simulated, queues=queues or ()
    )
    if output == "csv" and result.simulated and not simulated:
        # The other formats say that they are simulated. A CSV has no place for that, and goes straight into a bill.
        raise UsageError(
            "There are only simulated records, so nothing has really run. Add --simulated to get their hours as CSV."
        )
    emit({"text": usage_text, "json": usage_json, "csv": usage_csv}[output](result))
    if outage:
        raise outage


def nodes(
    invocation: Invocation,
    repo: Annotated[
        str | None,
        Option(
            metavar="REPO",
            envvar="RECONCILER_REPO",
            callback=not_empty,
            help="The specs whose Flavors are shown. Default: this folder, if a .reconciler.yaml is in or above it.",
        ),
    ] = None,
    jobs: Annotated[bool, Option("--jobs", help="Show which jobs hold each node, and until when.")] = False,
    offline: Annotated[bool, Option("--offline", help="With --jobs: answer from the status branch alone.")] = False,
    state: State = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Show what each node has and has idle, and the largest pod that would still fit. With --jobs, whose it is.

    Example: `reconciler nodes --context east`
    """
    if offline and not jobs:
        raise UsageError("--offline goes only with --jobs.")
    if offline and (flags := given(invocation, "state", "kubeconfig", "context")):
        raise UsageError(f"--offline asks no cluster. Leave out either it, or --{flags[0]}.")
    if jobs:
        from reconciler.commands.node_jobs import read_occupancy
        from reconciler.reports.status.occupancy import occupancy_json, occupancy_text

        occupancy = read_occupancy(repo or ".", state, kubeconfig, context, offline=offline)
        emit((occupancy_json if output == "json" else occupancy_text)(occupancy))
        return
    from reconciler.commands.nodes import read_inventory
    from reconciler.reports.status.nodes import nodes_json, nodes_text

    emit((nodes_json if output == "json" else nodes_text)(read_inventory(repo, state, kubeconfig, context)))
