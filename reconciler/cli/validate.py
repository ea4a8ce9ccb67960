"""`reconciler validate`."""

from contextlib import closing

import typer

from reconciler.cli.options import Ref, Repo, ReviewOutput
from reconciler.cli.output import has_errors
from reconciler.cli.review_output import show_validation
from reconciler.reports.review.reviews import ReviewFormat
from reconciler.reports.text import count, tally


def validate(repo: Repo = ".", ref: Ref = None, output: ReviewOutput = ReviewFormat.TEXT) -> None:
    """Check the specs, with no cluster.

    Example: `reconciler validate examples/repo`
    """
    from reconciler.commands import validate as validation
    from reconciler.service.specs.source import Source

    with closing(Source(repo, ref)) as source:
        specs, diagnostics = validation.validate(source)
        folder = source.repository.folder if source.repository else ""
    summary = f"{count(len(specs.queues), 'queue')}, {count(len(specs.jobs), 'job')}: {tally(diagnostics)}."
    show_validation(summary, diagnostics, output, folder)
    raise typer.Exit(has_errors(diagnostics))
