"""GitHub workflow commands, which put an annotation on a file and line of a pull request.

GitHub shows only the first ten of each level from a step, so the gravest come first.
"""

import posixpath
from collections.abc import Sequence

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.views import Review
from reconciler.reports.escaping import command_data, command_property
from reconciler.reports.review.effects import DESTRUCTIVE, Effect, entries_by_effect

_SHOWN = 10


def diagnostic_annotations(diagnostics: Sequence[Diagnostic], folder: str) -> list[str]:
    """An annotation for each diagnostic. `folder` leads from the root of the repository to the specs."""
    return [_command(each.severity, folder, each.file, each.line, "reconciler", each.message) for each in diagnostics]


def review_annotations(review: Review, folder: str) -> list[str]:
    """Warnings for the jobs that lose work or can never run, the diagnostics, and notices for other changed jobs."""
    warnings: list[str] = []
    notices: list[str] = []
    for effect, found in entries_by_effect(review).items():
        for entry in found:
            job = entry.jobs[0]
            file = "" if job.change == "removed" else job.file
            annotation = folder, file, job.line, f"{entry.name}: {effect}", entry.details or effect
            if effect in (*DESTRUCTIVE, Effect.NEVER) or entry.victims:
                warnings.append(_command("warning", *annotation))
            elif job.change in ("added", "changed") and len(notices) < _SHOWN:
                notices.append(_command("notice", *annotation))
    return [*warnings, *diagnostic_annotations(review.diagnostics, folder), *notices]


def _command(level: str, folder: str, file: str, line: int, title: str, message: str) -> str:
    place = f"file={command_property(posixpath.join(folder, file))},line={max(line, 1)}," if file else ""
    return f"::{level} {place}title={command_property(title)}::{command_data(message)}"
