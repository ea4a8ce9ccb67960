"""The commands `shell` and `exec`."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Exit, Option

from reconciler.cli.options import Context, Kubeconfig, Ref, given, not_empty, seconds_of
from reconciler.cli.output import say
from reconciler.model.errors import ReconcilerError, UsageError
from reconciler.reports.text import plain

if TYPE_CHECKING:
    from reconciler.commands.shell.visit import Terminal, Visit

Command = Annotated[
    list[str] | None,
    Argument(metavar="-- COMMAND", help="What to run. Default: bash, or else sh.", show_default=False),
]
Ports = Annotated[
    list[str] | None,
    Option("--port", metavar="[LOCAL:]PORT", help="Forward this port of 127.0.0.1 to the pod. Repeatable."),
]
SpecsRepo = Annotated[
    str | None,
    Option(metavar="REPO", envvar="RECONCILER_REPO", callback=not_empty, help="The specs. Default: this folder."),
]


def _text(metavar: str, description: str) -> object:
    return Option(metavar=metavar, callback=not_empty, help=description, show_default=False)


def shell(
    invocation: typer.Context,
    command: Command = None,
    queue: Annotated[str | None, _text("NAME", "The queue to wait in.")] = None,
    image: Annotated[str | None, _text("IMAGE", "The image. It needs sh.")] = None,
    gpus: Annotated[int | None, Option(metavar="N", min=0, help="How many GPUs it needs. Default: none.")] = None,
    cpu: Annotated[str | None, _text("AMOUNT", "How many CPUs it needs.")] = None,
    memory: Annotated[str | None, _text("AMOUNT", "How much memory it needs, like 16Gi.")] = None,
    flavor: Annotated[list[str] | None, Option(metavar="NAME", help="A flavor that it accepts. Repeatable.")] = None,
    time: Annotated[str | None, _text("DURATION", "Its time limit. Default: the queue's, or else 4h.")] = None,
    port: Ports = None,
    keep: Annotated[bool, Option("--keep", help="Keep it until its time limit. `exec` returns to it.")] = False,
    end: Annotated[str | None, _text("ID", "End this session now, and open none.")] = None,
    repo: SpecsRepo = None,
    ref: Ref = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Wait in a queue for an interactive session, and enter it.

    Example: `reconciler shell --queue vision --image python:3.12 --gpus 1 --time 2h --port 8888`
    """
    from reconciler.commands.logs import Where
    from reconciler.commands.shell.entering import end_session
    from reconciler.commands.shell.manifest import Request
    from reconciler.commands.shell.opening import run_session

    where = Where(repo, ref, kubeconfig, context)
    if end:
        if command or given(invocation, "queue", "image", "gpus", "cpu", "memory", "flavor", "time", "port", "keep"):
            raise UsageError("--end takes only the session's ID. Leave out what describes a new session.")
        say(end_session(end, where))
        return
    if queue is None or image is None:
        raise UsageError("A session needs a queue and an image: --queue Q --image I.")
    request = Request(
        queue=queue,
        image=image,
        gpus=gpus,
        cpu=cpu,
        memory=memory,
        flavors=flavor or (),
        time_limit=seconds_of("--time", time) if time else None,
        keep=keep,
    )
    visit = _visit(command, port)
    _exit_with(lambda terminal: run_session(request, visit, where, terminal))


def exec(
    job: Annotated[str, Argument(metavar="ID", help="NAME or NAMESPACE/NAME of a running job or session.")],
    command: Command = None,
    task: Annotated[str | None, _text("ROLE", "A pod of the task with this role.")] = None,
    index: Annotated[int | None, Option(metavar="N", min=0, help="The task's pod with this index, from 0.")] = None,
    port: Ports = None,
    repo: SpecsRepo = None,
    ref: Ref = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Enter a pod of a running job, or return to a session.

    Example: `reconciler exec vision/resnet --task worker --index 2 -- nvidia-smi`
    """
    from reconciler.commands.logs import Where
    from reconciler.commands.shell.entering import enter_job

    visit, where = _visit(command, port), Where(repo, ref, kubeconfig, context)
    _exit_with(lambda terminal: enter_job(job, task, index, visit, where, terminal))


def _visit(command: list[str] | None, ports: list[str] | None) -> "Visit":
    from reconciler.commands.shell.kubectl import Port
    from reconciler.commands.shell.visit import Visit

    # The parser drops the `--`, and would take a stray word for the command.
    if command and (not command[0] or sys.argv[-len(command) - 1 :] != ["--", *command]):
        raise UsageError("The command goes after --, and its first word cannot be empty.")
    return Visit(command or (), list(dict.fromkeys(map(Port.parse, ports or ()))))


def _exit_with(work: Callable[["Terminal"], int]) -> None:
    """End the program with the status that the work returns, or with that of the signal which has cut it short."""
    from reconciler.commands.shell.signals import Interrupted
    from reconciler.commands.shell.visit import Terminal

    try:
        status = work(Terminal(_say, _alert))
    except Interrupted as interrupted:
        status = interrupted.exit_status
    raise Exit(status)


def _say(line: str) -> None:
    """Say a line, if there is still a terminal to say it to."""
    with suppress(ReconcilerError):
        say(line)


def _alert(line: str) -> None:
    """Ring the bell, and put a warning on a row of its own. The terminal is raw, so each row needs a return."""
    if not sys.stderr.isatty():
        _say(f"warning: {line}")
        return
    with suppress(OSError):
        print(f"\a\r\nwarning: {plain(line)}\r", file=sys.stderr, flush=True)
