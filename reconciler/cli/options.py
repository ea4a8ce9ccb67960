"""The arguments that commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, BadParameter, Option

from reconciler.model.errors import UsageError
from reconciler.model.times import parse_duration

ReviewFormat = Literal["text", "json", "markdown", "github"]
"""The formats of `plan` and `validate`."""


def not_empty(value: str | None) -> str | None:
    """Refuse an empty argument. An unset shell variable must not fall back on another repository, branch or cluster."""
    if value == "":
        raise BadParameter("it is empty. Give a value, or leave it out.")
    return value


Repo = Annotated[
    str, Argument(metavar="REPO", envvar="RECONCILER_REPO", callback=not_empty, help="A folder or a Git URL.")
]
RepoOption = Annotated[
    str, Option(metavar="REPO", envvar="RECONCILER_REPO", callback=not_empty, help="A folder or a Git URL.")
]
Ref = Annotated[
    str | None,
    Option(
        metavar="REF",
        envvar="RECONCILER_REF",
        callback=not_empty,
        help="The branch, tag or commit to read.",
        show_default=False,
    ),
]
State = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        envvar="RECONCILER_STATE",
        help="Simulate a cluster that starts from this output of kubectl get.",
    ),
]
Kubeconfig = Annotated[
    Path | None, Option(metavar="FILE", envvar="RECONCILER_KUBECONFIG", help="The kubeconfig, as for kubectl.")
]
Context = Annotated[
    str | None,
    Option(metavar="NAME", envvar="RECONCILER_CONTEXT", callback=not_empty, help="The kubeconfig's context to use."),
]
Queues = Annotated[
    list[str] | None, Option("--queue", metavar="NAME", help="Only this queue and those below it. Repeatable.")
]
Simulated = Annotated[bool, Option("--simulated", help="Read the records of simulated runs.")]
FORMAT = Option("--format", envvar="RECONCILER_FORMAT", case_sensitive=False, help="The form of the output.")
Output = Annotated[Literal["text", "json"], FORMAT]
ReviewOutput = Annotated[ReviewFormat, FORMAT]
LeaseDuration = Annotated[
    str,
    Option(
        metavar="DURATION",
        envvar="RECONCILER_LEASE_DURATION",
        help="How long others wait for a leader that has gone silent.",
    ),
]


def seconds_of(flag: str, duration: str) -> int:
    """The seconds in a flag's duration. Raises UsageError, naming the flag, unless it is at least 1s."""
    try:
        seconds = parse_duration(duration)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}.") from None
    if not seconds:
        raise UsageError(f"{flag} must be at least 1s.")
    return seconds


def given(invocation: typer.Context, *names: str) -> list[str]:
    """The names of those parameters that are on the command line, and do not come from a variable."""
    sources = {name: invocation.get_parameter_source(name) for name in names}
    return [name for name, source in sources.items() if source and source.name == "COMMANDLINE"]
