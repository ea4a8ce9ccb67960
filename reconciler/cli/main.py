"""The `reconciler` program: its list of commands, and how an error becomes an exit status."""

import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from reconciler.cli import (
    authoring,
    draining,
    editing,
    extending,
    inspecting,
    logs,
    operating,
    pages,
    shell,
    submitting,
)
from reconciler.cli.output import emit, say, start_logging
from reconciler.model.errors import ReconcilerError
from reconciler.reports.escaping import log_line

GC_THRESHOLDS = (50_000, 20, 100)
"""The garbage collector's thresholds.

Specs and records are many small objects with no cycles, which the default thresholds would scan over and over.
"""


@contextmanager
def _escaped_errors() -> Iterator[None]:
    """Escape the message of any of Typer's errors that passes, so that a CI runner finds no command in it."""
    try:
        yield
    except Exception as error:
        # Typer's releases differ in where the class of these errors comes from.
        if hasattr(error, "format_message") and hasattr(error, "message"):
            error.message = log_line(error.message)
        raise


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """The parameters, with no value named after a flag that takes none. Some releases of Typer print `<bool>` there."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    """One verb of the program."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


class _Commands(TyperGroup):
    """Escapes what Typer says of a wrong argument, since that repeats the argument."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))

    @_escaped_errors()
    def make_context(self, *args: Any, **kwargs: Any) -> Any:
        return super().make_context(*args, **kwargs)

    @_escaped_errors()
    def invoke(self, ctx: Any) -> Any:
        return super().invoke(ctx)


app = typer.Typer(cls=_Commands, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown")
for command in (
    authoring.validate,
    authoring.plan,
    authoring.render,
    submitting.submit,
    editing.rerun,
    editing.stop,
    editing.hold,
    editing.pause,
    editing.release,
    extending.extend,
    editing.archive,
    operating.apply,
    operating.run,
    inspecting.status,
    inspecting.wait,
    inspecting.explain,
    inspecting.usage,
    pages.ui,
    logs.logs,
    shell.shell,
    shell.exec,
    inspecting.nodes,
    draining.drain,
    draining.undrain,
    authoring.simulate,
    authoring.init,
    authoring.demo,
    operating.uninstall,
):
    app.command(cls=_Command)(command)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        emit(f"reconciler {version('gitops-reconciler')}")
        raise typer.Exit


@app.callback()
def root(
    _: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Run ML and batch jobs on Kubernetes from Git: once each, under quota, with outcomes written back as commits."""
    from reconciler.cli.plugins import load_plugins

    start_logging()
    load_plugins()


def main() -> None:
    """Run the command on the command line. An expected failure ends it with one line and an exit status."""
    gc.set_threshold(*GC_THRESHOLDS)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="reconciler")
    except (ReconcilerError, OSError) as error:
        say(f"error: {error}")
        sys.exit(error.exit_status if isinstance(error, ReconcilerError) else ReconcilerError.exit_status)
