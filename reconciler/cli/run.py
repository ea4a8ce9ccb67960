"""`reconciler run`."""

import os
from contextlib import nullcontext
from typing import Annotated

import typer

from reconciler.cli.options import Context, Format, Kubeconfig, LeaseDuration, Output, Ref, Repo, State, seconds_of
from reconciler.cli.output import start_logging
from reconciler.cli.signals import stopped_by_signals


def run(
    repo: Repo = ".",
    ref: Ref = None,
    interval: Annotated[str, typer.Option(envvar="RECONCILER_INTERVAL", help="How often to poll the remote.")] = "30s",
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
    state: State = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.TEXT,
) -> None:
    """Reconcile continuously, until SIGTERM or Ctrl-C. Jobs go on running when it ends.

    Example: `reconciler run git@git.example:ml/jobs.git --interval 10s`
    """
    from reconciler.service.daemon.daemon import Daemon, Options
    from reconciler.service.target import choose_target
    from reconciler.service.wiring import wall_clock

    start_logging(timed=True, as_json=output is Format.JSON)
    seconds = seconds_of("--interval", interval), seconds_of("--lease-duration", lease_duration)
    daemon = Daemon(
        Options(repo, ref, *seconds, observe), lambda: choose_target(state, kubeconfig, context, wall_clock)
    )
    # No flag, since other users can read a command line. A Secret made from a file ends in a newline.
    secret = os.fsencode(os.environ.get("RECONCILER_WEBHOOK_SECRET", "").strip())
    with stopped_by_signals(daemon.stop), daemon.listening(listen, secret) if listen else nullcontext():
        daemon.run()
