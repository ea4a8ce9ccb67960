"""The command `submit`."""

import sys
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from reconciler.cli.changing import Clone, DryRun, Follow, Pr, Yes, run_change
from reconciler.cli.options import Context, Kubeconfig, Output, given, not_empty, seconds_of
from reconciler.model.errors import UsageError


def _text(metavar: str, description: str) -> object:
    return Option(metavar=metavar, callback=not_empty, help=description, show_default=False)


def submit(
    invocation: typer.Context,
    arguments: Annotated[
        list[str] | None,
        Argument(
            metavar="FILE... | - | -- COMMAND",
            help="Spec files or folders, or - for manifests on stdin. With --image, the command to run.",
        ),
    ] = None,
    queue: Annotated[str | None, _text("NAME", "The queue for a command, or for manifests on stdin.")] = None,
    image: Annotated[str | None, _text("IMAGE", "The image to run the command in.")] = None,
    name: Annotated[
        str | None, _text("NAME", "The job's name. An existing job is run again. Default: a new one.")
    ] = None,
    gpus: Annotated[int | None, Option(metavar="N", min=0, help="How many GPUs it needs.")] = None,
    cpu: Annotated[str | None, _text("AMOUNT", "How many CPUs it needs.")] = None,
    memory: Annotated[str | None, _text("AMOUNT", "How much memory it needs, like 16Gi.")] = None,
    flavor: Annotated[list[str] | None, Option(metavar="NAME", help="A flavor that it accepts. Repeatable.")] = None,
    time: Annotated[str | None, _text("DURATION", "Its time limit, like 2h.")] = None,
    file: Annotated[
        list[str] | None, Option(metavar="PATH", help="A file or folder to put in /workspace. Repeatable.")
    ] = None,
    repo: Clone = ".",
    yes: Yes = False,
    pr: Pr = False,
    dry_run: DryRun = False,
    follow: Follow = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Commit and push a job, from spec files or from a command.

    Example: `reconciler submit --queue vision --image python:3.12 --file train.py --follow -- python train.py`
    """
    words = arguments or []
    run = partial(
        run_change, yes=yes, pr=pr, dry_run=dry_run, follow=follow, output=output, cluster=(kubeconfig, context)
    )
    if image is None and "-" in words:
        from reconciler.commands.submit.piped import piped_change
        from reconciler.commands.submit.stream import sorted_stream
        from reconciler.model.specs import MAX_FILE_BYTES

        if stated := given(invocation, "name", "gpus", "cpu", "memory", "flavor", "time", "file"):
            raise UsageError(f"--{stated[0]} goes with a command. State it in the manifests.")
        if queue is None or len(words) > 1 or not sys.stdin or sys.stdin.isatty():
            raise UsageError("- takes manifests from a pipe, like: helm template CHART | reconciler submit --queue Q -")
        run(partial(piped_change, sorted_stream(sys.stdin.buffer.read(MAX_FILE_BYTES + 1)), queue), repo)
        return
    if image is None:
        from reconciler.commands.submit.spec_files import files_change, folder_to_open, read_specs

        if stated := given(invocation, "queue", "name", "gpus", "cpu", "memory", "flavor", "time", "file"):
            raise UsageError(f"--{stated[0]} goes with a command. Add --image, or state it in the spec file.")
        if not words:
            raise UsageError("Name a spec file, or give --queue Q --image I -- COMMAND.")
        specs = read_specs(words)
        run(partial(files_change, specs), folder_to_open(specs) if repo == "." else repo)
        return
    from reconciler.commands.submit.command_line import Request, checked_name, command_change, gather

    if queue is None or not words or not words[0]:
        raise UsageError("--image needs a queue and a command: --queue Q --image I -- COMMAND.")
    # The parser drops the `--`, and would take a second path after --file for the start of the command.
    if sys.argv[-len(words) - 1 :] != ["--", *words]:
        raise UsageError("The command goes after --, and only flags before that. Give each path a --file of its own.")
    if "" in (file or ()):
        raise UsageError("--file is empty. Give a path, or leave it out.")
    if any("\ud800" <= char <= "\udfff" for word in (*words, image, *(file or ())) for char in word):
        raise UsageError("An argument is not UTF-8, and a spec can hold nothing else. Put it in a script.")
    if time:
        seconds_of("--time", time)
    entries, files = gather(file or ())
    request = Request(
        queue=queue,
        image=image,
        command=words,
        name=checked_name(name, words, entries),
        is_named=name is not None,
        gpus=gpus,
        cpu=cpu,
        memory=memory,
        flavors=flavor or (),
        time_limit=time,
        entries=entries,
        files=files,
    )
    run(partial(command_change, request), repo)
