"""Results go to stdout, and everything else to stderr.

GitHub's runner reads commands from both streams, so all that is written here is escaped for it.
"""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

import orjson

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.errors import ReconcilerError
from reconciler.model.times import format_instant
from reconciler.reports.escaping import log_line, log_quoted
from reconciler.reports.text import plain

_FIELDS = ("job", "queue", "action", "phase", "reason", "file", "work")


def emit(result: object) -> bool:
    """Write text, or anything else as JSON. False at the moment when the reader is found to have left."""
    if isinstance(result, str):
        return _write(log_line(result), sys.stdout)
    return emit_quoted(orjson.dumps(result, option=orjson.OPT_INDENT_2).decode())


def emit_quoted(text: str) -> bool:
    """As `emit`, for JSON or YAML that a program must read back to the same values."""
    return _write(log_quoted(text), sys.stdout)


def emit_commands(commands: Iterable[str]) -> None:
    """Workflow commands that GitHub's runner is meant to obey."""
    for command in commands:
        _write(command, sys.stdout)


def say(*messages: object) -> None:
    for message in messages:
        _write(log_line(plain(str(message))), sys.stderr)


def _write(text: str, stream: TextIO) -> bool:
    """A reader that leaves early, as `head` does, changes neither what a command does nor its exit status."""
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        # Python flushes the stream again as it exits, and would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise ReconcilerError(f"cannot write the output: {error.strerror}.") from None
        return False
    return True


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Simulating", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)


class _LogFormatter(logging.Formatter):
    def __init__(self, *, timed: bool, as_json: bool) -> None:
        super().__init__()
        self._timed, self._as_json = timed, as_json

    def format(self, record: logging.LogRecord) -> str:
        time = format_instant(int(record.created))
        level, message = record.levelname.lower(), record.getMessage().strip()
        if self._as_json:
            fields = {key: str(value) for key in _FIELDS if (value := getattr(record, key, ""))}
            return log_quoted(orjson.dumps({"time": time, "level": level, "message": message, **fields}).decode())
        line = log_line(f"{level}: {plain(message)}")
        return f"{time} {line}" if self._timed else line


def start_logging(*, timed: bool = False, as_json: bool = False) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_LogFormatter(timed=timed, as_json=as_json))
    logger = logging.getLogger("reconciler")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    # Where a library's warnings go.
    logging.lastResort = logging.StreamHandler(sys.stderr)
    logging.lastResort.setFormatter(handler.formatter)
    logging.lastResort.setLevel(logging.WARNING)
