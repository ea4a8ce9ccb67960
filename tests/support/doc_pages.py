"""The README and the pages under docs/, taken apart for the tests that keep them true."""

import re

from typer.main import get_command

from reconciler.cli.main import app
from tests.support import ROOT

PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))
}
PROGRAM = get_command(app)

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)


def blocks(text):
    """The language and the content of each fenced block."""
    return _BLOCK.findall(text)


def prose(text):
    """The text without its fenced blocks."""
    return _BLOCK.sub("", text)


def spans(text):
    """The pieces of inline code."""
    return re.findall(r"`([^`]+)`", prose(text))


def words_in_code(text):
    """The words in inline code and in fenced blocks.

    Words in prose do not count: a field named `path` is not documented by a sentence about paths.
    """
    return set(re.findall(r"[\w-]+", " ".join([*spans(text), *(content for _, content in blocks(text))])))
