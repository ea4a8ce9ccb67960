"""`reconciler usage`."""

from contextlib import closing
from enum import StrEnum
from typing import Annotated

from typer import Option

from reconciler.cli.options import FORMAT, Queues, Ref, RepoOption, Simulated, not_empty
from reconciler.cli.output import emit
from reconciler.model.errors import UsageError


class UsageFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def usage(
    since: Annotated[
        str | None, Option(metavar="TIME", callback=not_empty, help="From this month, date or time, in UTC.")
    ] = None,
    until: Annotated[
        str | None, Option(metavar="TIME", callback=not_empty, help="The first instant left out. Default: now.")
    ] = None,
    month: Annotated[str | None, Option(metavar="YYYY-MM", help="One whole month.")] = None,
    by: Annotated[str, Option(help="Group by queue, namespace, job, author or label:KEY.")] = "queue",
    queues: Queues = None,
    repo: RepoOption = ".",
    simulated: Simulated = False,
    ref: Ref = None,
    output: Annotated[UsageFormat, FORMAT] = UsageFormat.TEXT,
) -> None:
    """Add up the resource-hours that jobs have used. From Git alone.

    Example: `reconciler usage --month 2026-11 --by label:project --format csv`
    """
    from reconciler.commands.usage import parse_window, read_usage
    from reconciler.reports.status.usage import usage_csv, usage_json, usage_text
    from reconciler.service.specs.source import Source
    from reconciler.service.wiring import wall_clock

    now = wall_clock()
    window = parse_window(since, until, month, now)
    with closing(Source(repo, ref, commits_only=True)) as source:
        result = read_usage(source, by, window, now, simulated=simulated, queues=queues or ())
    if output is UsageFormat.CSV and result.simulated and not simulated:
        # The other formats say that they are simulated. A CSV has no place for that, and goes straight into a bill.
        raise UsageError(
            "There are only simulated records, so nothing has really run. Add --simulated to get their hours as CSV."
        )
    emit({UsageFormat.TEXT: usage_text, UsageFormat.JSON: usage_json, UsageFormat.CSV: usage_csv}[output](result))
    if source.outage:
        raise source.outage
