"""Text from specs or the cluster, made to stay text on a Git host.

Character references mean the same in Markdown, in its table cells and in HTML, which backslashes do not. Hosts look for
mentions, references and addresses after they have decoded those, so these are also split by an invisible word joiner.
"""

import re

from reconciler.reports.text import plain

_JOINER = "\u2060"
# Only these four names have no letter. Other digits between colons are a time, and stay whole.
_EMOJI = r"[\w+-]*[a-z][\w+-]*|[+-]1|100|1234"
_LINKABLE = re.compile(rf"(?:[@#!%~&$]|\bwww(?=\.)|\bGH(?=-\d))(?=\S)|:(?=//|(?:{_EMOJI}):)", re.I)
# At the start of a line, a slash is a GitLab quick action, and the others begin a list, a rule or a code block.
_MARKUP = re.compile(rf"""[\\`*_{{}}\[\]<>|&~$#"'{_JOINER}]|^[-+=/: ]|^\d+[.)](?= |$)""")


def markdown_text(text: str) -> str:
    """One line with no markup, link, mention, reference, emoji or quick action."""
    unlinked = _LINKABLE.sub(rf"\g<0>{_JOINER}", plain(text))
    return _MARKUP.sub(lambda match: f"{match[0][:-1]}&#{ord(match[0][-1])};", unlinked)


def command_data(text: str) -> str:
    """The message of a GitHub workflow command."""
    return plain(text).replace("%", "%25")


def command_property(text: str) -> str:
    return command_data(text).replace(":", "%3A").replace(",", "%2C")


def log_line(text: str) -> str:
    """A line in which GitHub's runner finds no command: one starts with `::`, or in the older form holds `##[`."""
    return re.sub(r"^(\s*):(?=:)", r"\1\\:", text, flags=re.M).replace("##[", "##\\[")
