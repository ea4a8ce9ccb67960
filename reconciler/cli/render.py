"""`reconciler render`."""

from contextlib import closing
from typing import Annotated

import typer

from reconciler.cli.options import Format, Output, Ref, Repo, not_empty
from reconciler.cli.output import emit, emit_quoted, has_errors, say


def render(
    repo: Repo = ".",
    job: Annotated[str | None, typer.Option(metavar="ID", callback=not_empty, help="Only this job or matrix.")] = None,
    ref: Ref = None,
    output: Output = Format.TEXT,
) -> None:
    """Print the Kubernetes objects that jobs become, env values included.

    Example: `reconciler render examples/repo --job vision/resnet`
    """
    from reconciler.commands import render as rendering
    from reconciler.commands import validate as validation
    from reconciler.reports.manifests import manifests_yaml
    from reconciler.service.specs.source import Source

    with closing(Source(repo, ref)) as source:
        specs, diagnostics = validation.validate(source)
    for diagnostic in diagnostics:
        say(diagnostic)
    manifests = rendering.render(specs, job)
    if output is Format.JSON:
        emit({"apiVersion": "v1", "kind": "List", "items": manifests})
    else:
        emit_quoted(manifests_yaml(manifests))
    raise typer.Exit(has_errors(diagnostics))
