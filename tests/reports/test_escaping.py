"""Users' text stays text in comments and in CI logs."""

import html
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from reconciler.reports.escaping import log_line, markdown_text
from reconciler.reports.text import plain

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@given(st.text("\\`*_[]()<>|&~#!:;/-+=.@\"' \n\x1ba1", min_size=1).filter(lambda text: not text.endswith(" ")))
@example("1. [a](b) <img src=x> **a** &amp;")
def test_text_renders_as_itself_in_a_paragraph_and_in_a_table_cell(text):
    escaped = markdown_text(text)
    paragraph = re.fullmatch("<p>([^<]*)</p>\n", MARKDOWN.render(escaped))[1]
    [cell] = re.findall("<td>([^<]*)</td>", MARKDOWN.render(f"| a |\n|---|\n| {escaped} |"))
    assert {html.unescape(each).replace("\u2060", "") for each in (paragraph, cell, escaped)} == {plain(text)}


@pytest.mark.parametrize(
    "token",
    ["@all", "#12", "GH-12", "!12", "~bug", "%v1", "&3", "https://a.example", "www.a.example", ":tada:", ":100:"],
)
def test_what_a_host_would_link_is_split_even_once_decoded(token):
    assert token not in html.unescape(markdown_text(f"see {token}"))


def test_no_line_is_a_quick_action():
    assert not re.search(r"^\s*/", markdown_text("/merge\n/close"), re.M)


def test_no_log_line_is_a_workflow_command():
    assert not re.search(r"^\s*::|##\[", log_line("::error::a\n  ::add-mask::b\nc ##[error]d"), re.M)
