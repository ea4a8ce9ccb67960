"""`reconciler uninstall`."""

from typing import Annotated

import typer

from reconciler.cli.options import Context, Format, Kubeconfig, LeaseDuration, Output, Ref, Repo, seconds_of
from reconciler.cli.output import emit, say


def uninstall(
    repo: Repo = ".",
    ref: Ref = None,
    force: Annotated[
        bool, typer.Option("--force", help="Go on although outcomes cannot be recorded, or a leader was just deposed.")
    ] = False,
    lease_duration: LeaseDuration = "15s",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.TEXT,
) -> None:
    """Record outcomes, release every finalizer and remove the lease. Jobs go on running. Stop `run` first.

    Example: `reconciler uninstall git@git.example:ml/jobs.git`
    """
    from reconciler.commands import uninstall as uninstalling
    from reconciler.service.specs.source import Source
    from reconciler.service.target import choose_target
    from reconciler.service.wiring import wall_clock

    seconds = seconds_of("--lease-duration", lease_duration)
    target = choose_target(None, kubeconfig, context, wall_clock)
    done = uninstalling.uninstall(Source(repo, ref, commits_only=True), target, seconds, force=force)
    verdict = "Not wholly uninstalled." if done.failures else "Uninstalled: no finalizer and no lease remains."
    text = "\n".join([f"{verdict} Unfinished workloads released: {done.released}.", *done.left])
    emit({"version": 1, **done._asdict()} if output is Format.JSON else text)
    for failure in done.failures:
        say(f"error: {failure}")
    raise typer.Exit(int(bool(done.failures)))
