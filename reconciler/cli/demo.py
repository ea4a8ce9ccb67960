"""`reconciler demo`."""

from pathlib import Path
from typing import Annotated

import typer

from reconciler.cli.options import Format, Output
from reconciler.cli.output import emit, say
from reconciler.reports.status.records import status_json


def demo(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Where to leave the repository.")] = None,
    output: Output = Format.TEXT,
) -> None:
    """Play a pull request through to its outcome, on a simulated cluster.

    Example: `reconciler demo /tmp/jobs`
    """
    from reconciler.commands.demo import play_demo

    repository, status = play_demo(
        folder, emit if output is Format.TEXT else lambda text: [*map(say, text.split("\n"))]
    )
    if output is Format.JSON:
        emit({**status_json(status), "repository": str(repository)})
