"""Escapes text from specs or the cluster, so that a Git host or its CI runner takes none of it for markup or a command.

Character references mean the same in Markdown, in its table cells and in HTML, which backslashes do not. Hosts look for
mentions, references, addresses and `[[wiki links]]` after they have decoded those, so these are also split by an
invisible word joiner.
"""

import re

from reconciler.reports.text import plain

_JOINER = "\u2060"
# Only these four names have no letter. Other digits between colons are a time, and stay whole.
_EMOJI = r"[\w+-]*[a-z][\w+-]*|[+-]1|100|1234"
_LINKABLE = re.compile(rf"(?:[@#!%~&$]|\bwww(?=\.)|\bGH(?=-\d))(?=\S)|:(?=//|(?:{_EMOJI}):)|\[(?=\[)", re.I)
# At the start of a line, a slash is a GitLab quick action, and the others begin a list, a rule or a code block.
_MARKUP = re.compile(rf"""[\\`*_{{}}\[\]<>|&~$#"'{_JOINER}]|^[-+=/: ]|^\d+[.)](?= |$)""")

# The runner compares by the rules of a culture, which pass over invisible characters. None of those is in ASCII.
_COMMAND = re.compile(r"^([^\n!-~]*):(?=[^\x00-\x7f]*:)", re.MULTILINE)
_OLDER_COMMAND = re.compile(r"(#[^\x00-\x7f]*#[^\x00-\x7f]*)\[")


def markdown_text(text: str) -> str:
    """The text as one line of Markdown with no markup, link, mention, reference, emoji or quick action."""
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
