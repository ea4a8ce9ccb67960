"""The commands that act on a cluster and write the status branch: `apply`, `run` and `uninstall`."""

from typing import Annotated

import typer

from reconciler.cli.options import Context, Kubeconfig, LeaseDuration, Output, Ref, Repo, State, given, seconds_of
from reconciler.cli.output import emit, has_errors, say, show_review, start_logging
from reconciler.cli.pages import PAGES_ADDRESS, AllowHost
from reconciler.model.errors import UsageError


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
    output: Output = "text",
) -> None:
    """Reconcile a commit once: observe, decide, act, and commit the status.

    Example: `reconciler apply git@git.example:ml/jobs.git`
    """
    from reconciler.commands.apply import apply_commit

    seconds = seconds_of("--lease-duration", lease_duration)
    review, failures = apply_commit(repo, ref, (state, kubeconfig, context), seconds, say, accept_loss=accept_loss)
    show_review(review, output)
    say(*(f"error: {failure}" for failure in failures))
    raise typer.Exit(max([int(has_errors(review.plan.diagnostics)), *(failure.exit_status for failure in failures)]))


def run(
    invocation: typer.Context,
    repo: Repo = ".",
    ref: Ref = None,
    interval: Annotated[
        str, typer.Option(metavar="DURATION", envvar="RECONCILER_INTERVAL", help="How often to poll the remote.")
    ] = "30s",
    observe: Annotated[
        bool,
        typer.Option(
            "--observe", envvar="RECONCILER_OBSERVE", help="Write status only, and change nothing in the cluster."
        ),
    ] = False,
    lease_duration: LeaseDuration = "15s",
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", envvar="RECONCILER_LISTEN", help="Serve probes, metrics and the webhook."),
    ] = None,
    ui: Annotated[
        bool,
        typer.Option(
            "--ui", envvar="RECONCILER_UI", help=f"Serve the pages too, with no login, at --listen or {PAGES_ADDRESS}."
        ),
    ] = False,
    show_values: Annotated[
        bool, typer.Option("--show-values", envvar="RECONCILER_SHOW_VALUES", help="Show matrix values on the pages.")
    ] = False,
    allow_host: AllowHost = None,
    state: State = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Reconcile continuously, until SIGTERM or Ctrl-C. Jobs go on running when it ends.

    Example: `reconciler run git@git.example:ml/jobs.git --interval 10s`
    """
    from reconciler.commands.run import run_until_stopped

    start_logging(timed=True, as_json=output == "json")
    pages = None
    if ui:
        from reconciler.ui.worker.front import WorkerPages

        listen = listen or PAGES_ADDRESS
        pages = WorkerPages(repo, ref, listen, allow_host or (), show_values=show_values)
    elif flags := given(invocation, "show_values", "allow_host"):
        raise UsageError(f"--{flags[0].replace('_', '-')} is for the pages. Add --ui, or leave it out.")
    run_until_stopped(
        repo,
        ref,
        (state, kubeconfig, context),
        interval=seconds_of("--interval", interval),
        lease_duration=seconds_of("--lease-duration", lease_duration),
        observe=observe,
        listen=listen,
        pages=pages,
    )


def uninstall(
    repo: Repo = ".",
    ref: Ref = None,
    force: Annotated[
        bool, typer.Option("--force", help="Go on although outcomes cannot be recorded, or a leader was just deposed.")
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Show what it would mean for each job, and change nothing."),
    ] = False,
    lease_duration: LeaseDuration = "15s",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Record outcomes, release every finalizer and remove the lease. Jobs go on running. Stop `run` first.

    Example: `reconciler uninstall git@git.example:ml/jobs.git --dry-run`
    """
    from reconciler.commands.uninstall import uninstall_dry_run, uninstall_from
    from reconciler.reports.uninstall import uninstall_json, uninstall_text

    seconds = seconds_of("--lease-duration", lease_duration)
    if dry_run:
        done = uninstall_dry_run(repo, ref, kubeconfig, context)
    else:
        done = uninstall_from(repo, ref, kubeconfig, context, seconds, force=force)
    emit((uninstall_json if output == "json" else uninstall_text)(done))
    say(*(f"error: {failure}" for failure in done.failures))
    raise typer.Exit(1 if done.failures else 0)
