"""`reconciler apply`."""

import time
from dataclasses import replace
from typing import Annotated

import typer

from reconciler.cli.options import Context, Format, Kubeconfig, LeaseDuration, Output, Ref, Repo, State, seconds_of
from reconciler.cli.output import has_errors, say
from reconciler.cli.review_output import show_review
from reconciler.reports.review.reviews import ReviewFormat


def apply(
    repo: Repo = ".",
    ref: Ref = None,
    state: State = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    accept_loss: Annotated[
        bool,
        typer.Option("--accept-loss", help="Go on although records or their cluster are gone. No finished job reruns."),
    ] = False,
    lease_duration: LeaseDuration = "15s",
    output: Output = Format.TEXT,
) -> None:
    """Reconcile a commit once: observe, decide, act, and commit the status.

    Example: `reconciler apply git@git.example:ml/jobs.git`
    """
    from reconciler.analysis.diff import Side, whole
    from reconciler.commands import apply as applying
    from reconciler.commands.accept_loss import accept_loss as go_on_after_loss
    from reconciler.model.snapshot import Snapshot
    from reconciler.planning.draft import Draft
    from reconciler.service.specs.source import Source
    from reconciler.service.target import choose_target
    from reconciler.service.wiring import open_reconciler, wall_clock

    seconds = seconds_of("--lease-duration", lease_duration)
    target = choose_target(state, kubeconfig, context, wall_clock)
    source = Source(repo, ref, commits_only=True)
    with open_reconciler(source, target, writes=True, lease_duration=seconds, accept_loss=accept_loss) as reconciler:
        if accept_loss:
            go_on_after_loss(reconciler)
        before, now = reconciler.store.records(), reconciler.clock()
        plan, failures = applying.apply(reconciler, time.sleep)
        specs = reconciler.source.specs(before, reconciler.store.generation)
        if source.differs_from_folder():
            say(f"note: the folder differs from commit {(plan.revision or '')[:12]} as applied. Commit and push.")
    # Files, costs and lost work come from the specs and the records, so the cluster is not asked again.
    review = whole(Side(plan, Draft(specs, Snapshot(), before, now)))
    show_review(replace(review, simulated=target.simulated), ReviewFormat(output))
    for failure in failures:
        say(f"error: {failure}")
    raise typer.Exit(max([int(has_errors(plan.diagnostics)), *(failure.exit_status for failure in failures)]))
