"""`reconciler plan`."""

import os
from contextlib import suppress
from typing import Annotated

import typer
from typer import Option

from reconciler.cli.options import Context, Kubeconfig, Ref, Repo, ReviewOutput, State, given, not_empty
from reconciler.cli.output import has_errors, say
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.reports.review.reviews import ReviewFormat

CHANGES_PENDING = 4

Base = Annotated[
    str | None,
    Option(metavar="REF", callback=not_empty, help="Show only what merging into this branch, tag or commit would do."),
]
Upstream = Annotated[
    str | None,
    Option(
        envvar="RECONCILER_UPSTREAM",
        callback=not_empty,
        help="In a fork: the remote or URL that has the base and the status branch.",
    ),
]


def plan(
    invocation: typer.Context,
    repo: Repo = ".",
    ref: Ref = None,
    base: Base = None,
    offline: Annotated[bool, Option("--offline", help="Use the snapshot on the status branch, not a cluster.")] = False,
    upstream: Upstream = None,
    state: State = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    watch: Annotated[bool, Option("--watch", help="Plan again on each save, until Ctrl-C.")] = False,
    comment: Annotated[bool, Option("--comment", help="Post the plan on the pull or merge request.")] = False,
    exit_code: Annotated[bool, Option("--exit-code", help="Exit with 4 if changes are pending.")] = False,
    output: ReviewOutput = ReviewFormat.TEXT,
) -> None:
    """Show what would start, wait or stop. Writes nothing.

    Example: `reconciler plan . --base main --offline`
    """
    from reconciler.cli.review_output import show_review
    from reconciler.commands.plan.proposal import Proposal
    from reconciler.commands.plan.review import live_reviewer, offline_reviewer
    from reconciler.service.specs.source import Source
    from reconciler.service.target import choose_target
    from reconciler.service.wiring import wall_clock

    if offline and (flags := given(invocation, "state", "kubeconfig", "context")):
        raise UsageError(f"--offline uses no cluster. Leave out either it or --{flags[0]}.")
    if watch and (comment or exit_code):
        raise UsageError("--watch has no final plan. Leave out either it, or --comment and --exit-code.")
    source = Proposal(repo, ref, base, upstream=upstream) if base else Source(repo, ref, upstream=upstream)
    if watch and source.on_disk is None:
        raise UsageError("--watch follows a working tree. Give a folder, and leave out --ref.")
    folder = source.repository.folder if source.repository else ""
    with (
        offline_reviewer(source, wall_clock)
        if offline
        else live_reviewer(source, choose_target(state, kubeconfig, context, wall_clock))
    ) as reviewer:
        if watch:
            from reconciler.commands.plan.watching import reviews

            with suppress(KeyboardInterrupt):
                for result in reviews(source, reviewer):
                    if isinstance(result, ReconcilerError):
                        say(f"error: {result}")
                    else:
                        show_review(result, output, folder)
                    say("Waiting for a save. Ctrl-C ends this.\n")
            return
        review = reviewer()
    show_review(review, output, folder)
    if comment:
        from reconciler.forges import post_comment
        from reconciler.reports.review.markdown import review_markdown

        say(post_comment(review_markdown(review), folder, os.environ))
    raise typer.Exit(has_errors(review.diagnostics) or (CHANGES_PENDING if exit_code and review.pending else 0))
