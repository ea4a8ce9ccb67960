"""`reconciler explain`."""

from contextlib import closing
from typing import Annotated

import typer

from reconciler.cli.options import Format, Output, Ref, RepoOption, Simulated, not_empty
from reconciler.cli.output import emit


def explain(
    job: Annotated[
        str, typer.Argument(metavar="ID", callback=not_empty, help="NAME or NAMESPACE/NAME of a job or a matrix.")
    ],
    repo: RepoOption = ".",
    simulated: Simulated = False,
    ref: Ref = None,
    output: Output = Format.TEXT,
) -> None:
    """Say why a job waits and when it should start, or how it ended. From Git alone.

    Example: `reconciler explain vision/resnet`
    """
    from reconciler.commands.explain import read_explanation
    from reconciler.reports.status.explanations import explanation_json, explanation_text
    from reconciler.service.specs.source import Source
    from reconciler.service.wiring import wall_clock

    with closing(Source(repo, ref, commits_only=True)) as source:
        result = read_explanation(source, job, wall_clock(), simulated=simulated)
    emit((explanation_json if output is Format.JSON else explanation_text)(result))
    if source.outage:
        raise source.outage
