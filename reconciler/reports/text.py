"""What the text and Markdown reports share: safe text, tables that need no terminal, and common phrases."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.quantities import Resources, describe, is_extended
from reconciler.model.times import format_instant

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

_JOB = re.compile(r"^\S+/\S+: ")
_ALIKE = 5
SIMULATED = "The cluster is simulated."


def plain(text: str) -> str:
    """The text with its control characters escaped, so that it stays on one line and cannot steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str) -> str:
    """A number with its noun: `1 job`, `2,000 jobs`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The lines of a table with aligned columns. Cells are escaped here, and the header is not."""
    cells = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table in Markdown. The cells must be escaped already."""
    return "\n".join([markdown_row(header), "|---" * len(header) + "|", *map(markdown_row, rows)])


def markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def bar(before: int, after: int, limit: int, width: int) -> str:
    """A bar of use out of a limit.

    It is full for what stays in use, dark for what is taken, medium for what is freed and light for what is idle.
    """
    was, now = (min(width, -(-amount * width // limit)) for amount in (before, after))
    return ("█" * min(was, now) + "▓" * (now - was) + "▒" * (was - now)).ljust(width, "░")


def paragraphs(*blocks: Iterable[str]) -> str:
    """Blocks of lines with an empty line between them. A block with no lines is left out."""
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def footer(*sentences: str, simulated: bool) -> str:
    """A report's last line: the sentences that are not empty, and one more if the cluster is simulated."""
    return " ".join(filter(None, (*sentences, SIMULATED if simulated else "")))


def minute(instant: int) -> str:
    """An instant to the minute, in UTC: `2027-01-05 06:00`."""
    return format_instant(instant)[:16].replace("T", " ")


def by_interest(resources: Iterable[str]) -> list[str]:
    """Resource names in the order in which reports list them: GPUs and other devices first."""
    return sorted(resources, key=lambda resource: (not is_extended(resource), resource))


def amounts(resources: Resources) -> str:
    """Resources for a sentence: `8 nvidia.com/gpu, 48 cpu`."""
    return ", ".join(describe(name, resources[name]) for name in by_interest(resources))


def rolled_up(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """The diagnostics, with a warning that many places share given only once.

    It would otherwise bury the others. Errors all stay.
    """
    alike: dict[object, list[Diagnostic]] = {}
    for each in diagnostics:
        alike.setdefault(_JOB.sub("", each.message) if each.severity == "warning" else each, []).append(each)
    result = []
    for first, *others in alike.values():
        if len(others) < _ALIKE:
            result += [first, *others]
        else:
            more = f"Likewise in {len(others):,} more places: `--format json` lists them"
            result.append(replace(first, message=f"{first.message.rstrip('.')}. {more}"))
    return result


def diagnostic_lines(diagnostics: Sequence[Diagnostic]) -> list[str]:
    return [plain(str(diagnostic)) for diagnostic in rolled_up(diagnostics)]


def tally(diagnostics: Sequence[Diagnostic]) -> str:
    """The numbers of errors and warnings: `1 error, 0 warnings`."""
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    return f"{count(errors, 'error')}, {count(len(diagnostics) - errors, 'warning')}"
