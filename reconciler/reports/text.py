"""What the text and Markdown reports share: tables that need no terminal, common phrases, and escaping.

Text from specs or the cluster is escaped, so that a Git host or its CI runner takes none of it for markup or a command.
"""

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
_JOINER = "\u2060"
# Only these four names have no letter. Other digits between colons are a time, and stay whole.
_EMOJI = r"[\w+-]*[a-z][\w+-]*|[+-]1|100|1234"
_LINKABLE = re.compile(rf"(?:[@#!%~&$]|\bwww(?=\.)|\bGH(?=-\d))(?=\S)|:(?=//|(?:{_EMOJI}):)", re.I)
# At the start of a line, a slash is a GitLab quick action, and the others begin a list, a rule or a code block.
_MARKUP = re.compile(rf"""[\\`*_{{}}\[\]<>|&~$#"'{_JOINER}]|^[-+=/: ]|^\d+[.)](?= |$)""")

# The runner compares by the rules of a culture, which pass over invisible characters. None of those is in ASCII.
_COMMAND = re.compile(r"^([^\n!-~]*):(?=[^\x00-\x7f]*:)", re.MULTILINE)
_OLDER_COMMAND = re.compile(r"(#[^\x00-\x7f]*#[^\x00-\x7f]*)\[")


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


def markdown_text(text: str) -> str:
    """The text as one line of Markdown with no markup, link, mention, reference, emoji or quick action.

    Character references mean the same in Markdown, in its table cells and in HTML, which backslashes do not. Hosts look
    for mentions, references and addresses after they have decoded those, so these are also split by an invisible word
    joiner.
    """
    unlinked = _LINKABLE.sub(rf"\g<0>{_JOINER}", plain(text))
    return _MARKUP.sub(lambda match: f"{match[0][:-1]}&#{ord(match[0][-1])};", unlinked)


def command_data(text: str) -> str:
    """The text, escaped as the message of a GitHub workflow command."""
    return log_line(plain(text)).replace("%", "%25")


def command_property(text: str) -> str:
    """The text, escaped as the value of a property of a GitHub workflow command."""
    return command_data(text).replace(":", "%3A").replace(",", "%2C")


def log_line(text: str) -> str:
    """Text in which GitHub's runner finds no command: one starts a line with `::`, or in the older form holds `##[`."""
    return _OLDER_COMMAND.sub(r"\1\\[", _COMMAND.sub(r"\1\\:", text))


def log_quoted(text: str) -> str:
    """JSON or YAML in which the runner finds no command, and which reads back to the same values.

    Every string with a `#` must be in double quotes.
    """
    return _OLDER_COMMAND.sub(r"\1\\u005b", text)
