"""What the text reports share: safe text, and tables that need no terminal."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from reconciler.model.diagnostics import Diagnostic
from reconciler.model.quantities import Resources, format_quantity, is_extended

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

_JOB = re.compile(r"^\S+/\S+: ")
_ALIKE = 5
SIMULATED = "The cluster is simulated."


def plain(text: str) -> str:
    """Text from specs or the cluster, on one line and unable to steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    cells = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]


def by_interest(resources: Iterable[str]) -> list[str]:
    return sorted(resources, key=lambda resource: (not is_extended(resource), resource))


def amounts(resources: Resources) -> str:
    return ", ".join(f"{format_quantity(name, resources[name])} {name}" for name in by_interest(resources))


def rolled_up(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """A warning that many places share is given once, so that it does not bury the others. Errors all stay."""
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
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    return f"{count(errors, 'error')}, {count(len(diagnostics) - errors, 'warning')}"
