"""The command that shows a repository as web pages: `ui`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Context as Invocation
from typer import Option

from reconciler.cli.options import Ref, Repo, Simulated, given, not_empty, seconds_of
from reconciler.cli.output import emit
from reconciler.model.errors import UsageError

PAGES_ADDRESS = "127.0.0.1:8080"


def _host_names(hosts: list[str] | None) -> list[str] | None:
    for host in hosts or ():
        if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?", host, re.ASCII):
            raise UsageError(f'--allow-host: "{host}" is not the name of a host. Give one such as jobs.example.')
    return hosts


AllowHost = Annotated[
    list[str] | None,
    Option(
        metavar="HOST",
        envvar="RECONCILER_ALLOW_HOST",
        callback=_host_names,
        help="On loopback, also serve the pages under this name, for a proxy. Repeatable.",
    ),
]


def ui(
    invocation: Invocation,
    repo: Repo = ".",
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to serve the pages. Port 0 takes a free one.")
    ] = PAGES_ADDRESS,
    allow_host: AllowHost = None,
    interval: Annotated[str, Option(metavar="DURATION", help="How often to ask Git for news.")] = "5s",
    out: Annotated[
        str | None, Option(metavar="DIR", callback=not_empty, help="Write the pages as static files, and end.")
    ] = None,
    show_values: Annotated[
        bool, Option("--show-values", help="Show matrix values also with --out or --allow-host, or beyond loopback.")
    ] = False,
    simulated: Simulated = False,
    ref: Ref = None,
) -> None:
    """Serve read-only pages of what is free, what runs and what runs next, until Ctrl-C. From Git alone.

    Example: `reconciler ui git@git.example:ml/jobs.git`
    """
    from reconciler.ui.command import export_pages, serve_pages

    if out is None:
        seconds = seconds_of("--interval", interval)
        serve_pages(
            repo, ref, listen, seconds, emit, hosts=allow_host or (), simulated=simulated, show_values=show_values
        )
    elif flags := given(invocation, "listen", "interval"):
        raise UsageError(f"--out serves nothing. Leave out either it, or --{flags[0]}.")
    else:
        export_pages(repo, ref, Path(out), emit, simulated=simulated, show_values=show_values)
