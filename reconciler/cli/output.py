"""Prints results to stdout, and messages, logs and progress to stderr.

GitHub's runner reads commands from both streams, so all that is written here is escaped for it.
"""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import TextIO

import orjson

from reconciler.cli.options import ReviewFormat
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.errors import ReconcilerError
from reconciler.model.times import format_instant
from reconciler.model.views import Review
from reconciler.reports.escaping import log_line, log_quoted
from reconciler.reports.parts import validation_json
from reconciler.reports.review.annotations import diagnostic_annotations, review_annotations
from reconciler.reports.review.json_format import review_json
from reconciler.reports.review.markdown import review_markdown, validation_markdown
from reconciler.reports.review.terminal import review_text
from reconciler.reports.set_aside import render_review
from reconciler.reports.text import diagnostic_lines, plain

_FIELDS = ("job", "queue", "action", "phase", "reason", "file", "work")
"""The attributes of a log record that become keys of a JSON log line."""
_WIDEST, _NARROWEST = 100, 40
_PROGRESS_EVERY = 10
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def emit(result: object) -> bool:
    """Print a result: text as it is, and anything else as JSON.

    Returns False at the moment when the reader is found to have left.
    """
    if isinstance(result, str):
        return _write(log_line(result), sys.stdout)
    return emit_quoted(orjson.dumps(result, option=orjson.OPT_INDENT_2).decode())


def emit_quoted(text: str) -> bool:
    """Like `emit`, but for JSON or YAML that a program must read back to the same values."""
    return _write(log_quoted(text), sys.stdout)


def say(*messages: object) -> None:
    """Print each message on one line of stderr."""
    for message in messages:
        _write(log_line(plain(str(message))), sys.stderr)


def show_each(results: Iterable[object]) -> None:
    """Print each result that differs from the last, until Ctrl-C or until the reader leaves.

    On a terminal, text takes the place of the last. JSON comes as one line for each result.
    """
    last = None
    with suppress(KeyboardInterrupt):
        for result in results:
            if result == last:
                continue
            if not isinstance(result, str):
                is_read = emit_quoted(orjson.dumps(result).decode())
            elif sys.stdout.isatty():
                is_read = _write(_CLEAR_SCREEN + log_line(result), sys.stdout)
            else:
                is_read = emit(f"{result}\n")
            if not is_read:
                return
            last = result


def _write(text: str, stream: TextIO) -> bool:
    """Print a line, and return False if the reader has left.

    A reader that leaves early, as `head` does, changes neither what a command does nor its exit status.
    """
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
def progress_bar(label: str = "Simulating") -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar if stderr is a terminal. Yields a function that takes how much is done, and of how much."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def stage(label: str) -> Iterator[Callable[[int, int], None]]:
    """Like `progress_bar`, but a log gets lines: the label, and then how far the work is, every ten seconds."""
    if sys.stderr.isatty():
        with progress_bar(label) as progress:
            yield progress
        return
    say(f"{label} ...")
    said = monotonic()

    def now_and_then(done: int, total: int) -> None:
        nonlocal said
        if monotonic() - said >= _PROGRESS_EVERY:
            say(f"{label}: {done:,} of {total:,}")
            said = monotonic()

    yield now_and_then


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)


class _LogFormatter(logging.Formatter):
    """Formats a log record as one escaped line, of text or of JSON."""

    def __init__(self, *, timed: bool, as_json: bool) -> None:
        super().__init__()
        self._timed, self._as_json = timed, as_json

    def format(self, record: logging.LogRecord) -> str:
        time = format_instant(int(record.created))
        level, message = record.levelname.lower(), record.getMessage().strip()
        if self._as_json:
            fields = {key: str(getattr(record, key)) for key in _FIELDS if getattr(record, key, "")}
            return log_quoted(orjson.dumps({"time": time, "level": level, "message": message, **fields}).decode())
        line = log_line(f"{level}: {plain(message)}")
        return f"{time} {line}" if self._timed else line


def start_logging(*, timed: bool = False, as_json: bool = False) -> None:
    """Send the program's log, and the warnings of libraries, to stderr. A later call replaces an earlier one."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_LogFormatter(timed=timed, as_json=as_json))
    logger = logging.getLogger("reconciler")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    # Where a library's warnings go.
    logging.lastResort = logging.StreamHandler(sys.stderr)
    logging.lastResort.setFormatter(handler.formatter)
    logging.lastResort.setLevel(logging.WARNING)


def show_review(review: Review, output: ReviewFormat, folder: str = "") -> None:
    """Print a review in the format asked for. `folder` leads from the root of the repository to the specs."""
    if output == "json":
        emit(render_review(review_json, review))
    elif output == "markdown":
        emit(render_review(review_markdown, review))
    elif output == "github":
        annotations = render_review(lambda shown: list(review_annotations(shown, folder)), review)
        _tell_github(annotations, render_review(review_text, review), render_review(review_markdown, review))
    else:
        emit(render_review(_text_for_stdout, review))


def show_validation(summary: str, diagnostics: Sequence[Diagnostic], output: ReviewFormat, folder: str) -> None:
    """Print the result of `validate` in the format asked for."""
    text = "\n".join([*diagnostic_lines(diagnostics), summary])
    if output == "json":
        emit(validation_json(diagnostics))
    elif output == "markdown":
        emit(validation_markdown(summary, diagnostics))
    elif output == "github":
        _tell_github(diagnostic_annotations(diagnostics, folder), text, validation_markdown(summary, diagnostics))
    else:
        emit(text)


def _text_for_stdout(review: Review) -> str:
    """The review as text, wrapped and in colour as far as stdout is a terminal that wants it."""
    if not (sys.stdout and sys.stdout.isatty()):
        return review_text(review)
    from rich.console import Console
    from rich.style import Style

    console = Console()
    width = max(_NARROWEST, min(console.width, _WIDEST))
    if console.no_color or console.color_system is None:
        return review_text(review, width)
    return review_text(review, width, lambda text, style: Style.parse(style).render(text))


def _tell_github(annotations: Iterable[str], text: str, markdown: str) -> None:
    """Print annotations and text for a GitHub workflow, and add the Markdown to its step summary."""
    # These are the only commands that the runner is meant to obey, so they are not escaped.
    for command in annotations:
        _write(command, sys.stdout)
    emit(text)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8") as summary:
                summary.write(f"{markdown}\n\n")
        except OSError as error:
            say(f"warning: cannot write the step summary to {path} (GITHUB_STEP_SUMMARY): {error.strerror}.")
