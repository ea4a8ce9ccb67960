"""Prints a review, or the result of a validation, in the format asked for."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from reconciler.cli.options import ReviewFormat
from reconciler.cli.output import emit, emit_commands, say
from reconciler.model.diagnostics import Diagnostic
from reconciler.model.views.review import Review
from reconciler.reports.parts import validation_json
from reconciler.reports.review.annotations import diagnostic_annotations, review_annotations
from reconciler.reports.review.json_format import review_json
from reconciler.reports.review.markdown import review_markdown, validation_markdown
from reconciler.reports.review.terminal import review_text
from reconciler.reports.text import diagnostic_lines

_WIDEST, _NARROWEST = 100, 40


def show_review(review: Review, output: ReviewFormat, folder: str = "") -> None:
    """`folder` leads from the root of the repository to the specs."""
    if output is ReviewFormat.JSON:
        emit(review_json(review))
    elif output is ReviewFormat.MARKDOWN:
        emit(review_markdown(review))
    elif output is ReviewFormat.GITHUB:
        _tell_github(review_annotations(review, folder), review_text(review), review_markdown(review))
    else:
        emit(_text_for_stdout(review))


def show_validation(summary: str, diagnostics: Sequence[Diagnostic], output: ReviewFormat, folder: str) -> None:
    text = "\n".join([*diagnostic_lines(diagnostics), summary])
    if output is ReviewFormat.JSON:
        emit(validation_json(diagnostics))
    elif output is ReviewFormat.MARKDOWN:
        emit(validation_markdown(summary, diagnostics))
    elif output is ReviewFormat.GITHUB:
        _tell_github(diagnostic_annotations(diagnostics, folder), text, validation_markdown(summary, diagnostics))
    else:
        emit(text)


def _text_for_stdout(review: Review) -> str:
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
    emit_commands(annotations)
    emit(text)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8") as summary:
                summary.write(f"{markdown}\n\n")
        except OSError as error:
            say(f"warning: cannot write the step summary to {path} (GITHUB_STEP_SUMMARY): {error.strerror}.")
