"""`reconciler status`."""

from contextlib import closing
from typing import Annotated

import typer

from reconciler.cli.options import Format, Output, Queues, Ref, Repo, Simulated
from reconciler.cli.output import emit
from reconciler.model.phases import Phase
from reconciler.reports.status.records import status_json, status_text


def status(
    repo: Repo = ".",
    labels: Annotated[
        list[str] | None, typer.Option("--selector", "-l", metavar="KEY=VALUE", help="Only jobs with this label.")
    ] = None,
    queues: Queues = None,
    phases: Annotated[
        list[Phase] | None, typer.Option("--phase", case_sensitive=False, help="Only jobs in this phase. Repeatable.")
    ] = None,
    simulated: Simulated = False,
    ref: Ref = None,
    output: Output = Format.TEXT,
) -> None:
    """Show every job's record, and when those that wait should start. From Git alone.

    Example: `reconciler status -l project=atlas`
    """
    from reconciler.commands.status import read_status
    from reconciler.service.specs.source import Source

    with closing(Source(repo, ref, commits_only=True)) as source:
        result, outlook = read_status(
            source, simulated=simulated, labels=labels or (), queues=queues or (), phases=phases or ()
        )
    emit((status_json if output is Format.JSON else status_text)(result, outlook))
    if failure := outlook.failure or source.outage:
        raise failure
